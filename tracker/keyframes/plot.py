"""The figure of `track --plot`: the paths, and their speeds over time."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from taylorboost.media.plots import figure, plain
from taylorboost.storage.files import PathLike
from tracker.keyframes.measuring import Measured, Ruler


def plot_paths(
    path: PathLike, by_frame: Sequence[list[Measured]], ruler: Ruler, size: tuple[int, ...]
) -> None:
    """`size` is the frame's, in pixels. The frame is not shown, since a plot gets passed around."""
    with figure(path, columns=2) as (places, speeds):
        lines = []
        for rows in zip(*by_frame):
            centres = np.array([row.centre if row.point.ok else (np.nan, np.nan) for row in rows])
            lines += places.plot(*centres.T, linewidth=1.2, marker="o", markevery=[0])
            times = [row.point.time for row in rows]
            speeds.plot(times, np.array([row.speed for row in rows], float), linewidth=1.2)
        places.set(
            title="paths, from the dot",
            xlabel=f"x, {ruler.unit}",
            ylabel=f"y, {ruler.unit}",
            xlim=(0, size[0] * ruler.across),
            ylim=(size[1] * ruler.down, 0),
            aspect="equal",
        )
        speeds.set(title="speeds", xlabel="time, s", ylabel=f"{ruler.unit}/s", ylim=(0, None))
        speeds.legend(lines, [plain(row.point.name) for row in by_frame[0]])
