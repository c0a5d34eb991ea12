"""The figure of `--plot`: counts over time, and a heat map of where the objects stood."""

from __future__ import annotations

from collections import defaultdict

import cv2
import numpy as np

from detector.detector import Detector
from detector.hiding.search import Search, with_plates
from taylorboost.media.images import Image
from taylorboost.storage.files import PathLike
from taylorboost.vision.drawing import hide
from taylorboost.vision.sheets import tile_of
from tracker.counting.counter import Counter, Event, place_of
from tracker.multiple.hindsight import Moment

_CELLS = 160  # along the heat map's longer side


def _anonymous(frame: Image) -> Image:
    """A plot gets passed around. Shrinking the frame also wipes out what is too small to find."""
    search = Search(with_plates(Detector.load("face", threads=1)))
    hide(image := frame.copy(), search.find(frame).to_hide.boxes)
    return tile_of(image)


class History:
    """It keeps only the changes, so that it stays small over days."""

    def __init__(self, backdrop: Image) -> None:
        self._backdrop, self._end = backdrop, 0.0
        shape = np.array(backdrop.shape[:2])
        self._heat = np.zeros(np.ceil(shape * _CELLS / shape.max()).astype(int))
        self._crossings = defaultdict[str, list[float]](list)
        self._occupancy = defaultdict[str, list[tuple[float, int]]](list)

    def add(self, moment: Moment, occupancy: dict[str, int]) -> None:
        seconds, self._end = min(moment.time - self._end, 1.0), moment.time
        cells = np.array(self._heat.shape[::-1])
        for track in moment.tracks:
            column, row = (cells * place_of(track.box) / moment.size).clip(0, cells - 1).astype(int)
            self._heat[row, column] += seconds
        for name, count in occupancy.items():
            if not (steps := self._occupancy[name]) or steps[-1][1] != count:
                steps.append((moment.time, count))

    def note(self, event: Event) -> None:
        if event.direction:
            self._crossings[f"{event.name}, {event.direction}"].append(event.time)

    def plot(self, path: PathLike, counter: Counter) -> None:
        from taylorboost.media.plots import figure, plain

        lines, zones, size = counter.layout
        crossings = {
            name: [(0, 0), *((time, count) for count, time in enumerate(sorted(times), 1))]
            for name, times in sorted(self._crossings.items())
        }
        charts = [("crossings so far", crossings)] * bool(lines)
        charts += [("objects in the zone", self._occupancy)] * bool(zones)  # type: ignore[list-item]
        unit, span = ("hours", 3600) if self._end > 7200 else ("seconds", 1)
        with figure(path, len(charts) + 1) as (*panels, scene):
            for panel, (title, series) in zip(panels, charts):
                curves = []
                for steps in series.values():
                    times, counts = np.array([*steps, (self._end, steps[-1][1])]).T
                    curves += panel.step(times / span, counts, where="post")
                panel.set(xlabel=unit, ylabel=title)
                panel.yaxis.get_major_locator().set_params(integer=True)
                panel.legend(curves, list(map(plain, series)))
            assert size is not None
            extent, heat = (0, *size, 0), cv2.GaussianBlur(self._heat, (0, 0), 1.5)
            scene.imshow(_anonymous(self._backdrop).mean(axis=2), "gray", extent=extent)
            opacity = 0.85 * np.minimum(np.sqrt(8 * heat / max(heat.max(), 1e-9)), 1)
            scene.imshow(np.sqrt(heat), "inferno", alpha=opacity, extent=extent)
            for name, points in (lines | zones).items():
                scene.plot(*np.transpose([*points, points[0]]), "c", scalex=False, scaley=False)
                scene.annotate(plain(name), np.mean(points, axis=0), color="c")
            scene.set_title("where the objects stood")
            scene.grid(False)
