"""The clips with many labelled objects, and TrackEval's figures for tracks in them."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from scripts.benchmark.detecting import read_mot
from taylorboost.media.images import Image
from taylorboost.media.video import Clip, Frame
from taylorboost.vision.boxes import Boxes, area, as_boxes, intersection, iou
from tracker.multiple.offline import OfflineTracker
from tracker.multiple.tracker import MultiTracker
from tracker.multiple.tracks import Track

Run = Sequence[Sequence[Track]]
"""The tracks of each frame."""

FILMED_AT = {"PETS09-S2L1": 7.0, "TUD-Campus": 25.0, "TUD-Stadtmitte": 25.0}
"""Frames a second of the clips whose files say 30."""
_MATCH = 0.5  # IoU from which a box shows a labelled object
_ON_IGNORED = 0.5  # share of any other box on an ignored region, from which it is dropped


class LabelledClip(NamedTuple):
    name: str
    model: str
    """The shipped one that finds its objects."""
    rate: float
    images: Sequence[Image]
    truth: Run
    ignored: Sequence[Boxes]

    @classmethod
    def read(cls, folder: Path) -> LabelledClip:
        """MOT15's rows with the flag 0 are left out. In `tracking/moving` they are ignored."""
        clip, rows = Clip(folder / "clip.mp4"), read_mot(folder)
        images, model = [frame.image for frame in clip], "pedestrian"
        if folder.name.startswith("car"):
            model = "car"
        truth: list[list[Track]] = [[] for _ in images]
        ignored: list[list[list[float]]] = [[] for _ in images]
        for frame, identity, *box, counts in rows.tolist():
            if counts:
                truth[int(frame)].append(Track(int(identity), tuple(box), 1.0, model, True))
            elif folder.parent.name == "moving":
                ignored[int(frame)].append(box)
        rate = FILMED_AT.get(folder.name, float(clip.rate))
        return cls(folder.name, model, rate, images, truth, list(map(as_boxes, ignored)))

    @property
    def frames(self) -> list[Frame]:
        return [Frame(image, n, n / self.rate) for n, image in enumerate(self.images)]

    @property
    def size(self) -> tuple[int, ...]:
        return self.images[0].shape[1::-1]

    def part(self, frames: slice) -> LabelledClip:
        """A step thins the frames out, and a negative one plays them backward."""
        return self._replace(
            rate=self.rate / abs(frames.step or 1),
            images=self.images[frames],
            truth=self.truth[frames],
            ignored=self.ignored[frames],
        )

    def mirrored(self) -> LabelledClip:
        def flipped(boxes: Any) -> Boxes:
            x, y, width, height = as_boxes(boxes).T
            return np.column_stack([self.size[0] - x - width, y, width, height])

        return self._replace(
            images=[np.ascontiguousarray(image[:, ::-1]) for image in self.images],
            truth=[[t._replace(box=tuple(flipped(t.box)[0])) for t in each] for each in self.truth],
            ignored=list(map(flipped, self.ignored)),
        )


def folders_in(data: Path, kind: str) -> list[Path]:
    """`kind` is "multi" or "moving"."""
    return sorted(path.parent for path in (data / "tracking" / kind).glob("*/gt.txt"))


def tuning_folders(data: Path) -> list[Path]:
    return folders_in(data, "multi") + folders_in(data, "moving")[::2]


def offline(tracker: MultiTracker, clip: LabelledClip) -> Run:
    return [moment.tracks for moment in OfflineTracker(tracker).follow(clip.frames)]


def online(tracker: MultiTracker, clip: LabelledClip) -> Run:
    """Without times, so that the detector runs on every frame."""
    return [tracker.update(image) for image in clip.images]


def online_with_times(tracker: MultiTracker, clip: LabelledClip) -> Run:
    return [tracker.update(frame.image, time=frame.time) for frame in clip.frames]


def _boxes(tracks: Sequence[Track]) -> Boxes:
    return as_boxes([track.box for track in tracks])


def _counted(tracks: Sequence[Track], truth: Sequence[Track], ignored: Boxes) -> Sequence[Track]:
    if not len(ignored):
        return tracks
    boxes = _boxes(tracks)
    is_match = iou(boxes[:, None], _boxes(truth)).max(axis=1, initial=0) >= _MATCH
    is_ignored = intersection(boxes[:, None], ignored).max(axis=1) >= _ON_IGNORED * area(boxes)
    return [track for track, counts in zip(tracks, is_match | ~is_ignored) if counts]


def figures(clip: LabelledClip, found: Run, names: Sequence[str] = ("MOTA", "IDF1")) -> list[float]:
    """By TrackEval's names for them, such as "HOTA" or "IDSW"."""
    from trackeval import metrics

    found = list(map(_counted, found, clip.truth, clip.ignored))
    data: dict[str, Any] = {"num_timesteps": len(found)}
    for side, run in (("gt", clip.truth), ("tracker", found)):
        identities = sorted({track.id for tracks in run for track in tracks})
        data[f"{side}_ids"] = [np.searchsorted(identities, [t.id for t in each]) for each in run]
        data |= {f"num_{side}_ids": len(identities), f"num_{side}_dets": sum(map(len, run))}
    data["similarity_scores"] = [
        iou(_boxes(wanted)[:, None], _boxes(tracks))
        for wanted, tracks in zip(clip.truth, found, strict=True)
    ]
    results: dict[str, Any] = {}
    with contextlib.redirect_stdout(io.StringIO()):
        for metric in (metrics.CLEAR(), metrics.Identity(), metrics.HOTA()):
            if set(names) & set(metric.fields):
                results |= metric.eval_sequence(data)
    return [float(np.mean(results[name])) for name in names]
