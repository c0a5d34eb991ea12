"""How much a few keyframes mend a path."""

from __future__ import annotations

import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from scripts.pages import table
from scripts.tune_tracker import single_clips
from tracker.evaluation.clips import LabelledFrame, labelled_frames, stored
from tracker.evaluation.score import Score
from tracker.keyframes.advice import frames_to_check
from tracker.keyframes.paths import Point, follow_keyframes

_FURTHER_KEYFRAMES = 3
_WAYS = (
    "one box",
    "true boxes at the start, middle and end",
    "the first box, and three more where it asks, one at a time",
)


def _path(frames: Sequence[LabelledFrame], numbers: Sequence[int]) -> list[Point]:
    keyframes = {number: frames[number].box for number in numbers}
    [path] = follow_keyframes([each.image for each in frames], keyframes, threads=1).values()
    return path


def _figures(frames: Sequence[LabelledFrame], numbers: Sequence[int]) -> dict[str, float]:
    start, score = time.process_time(), Score()
    path = _path(frames, numbers)
    seconds = time.process_time() - start
    for point, frame in zip(path, frames):
        score.add(point.box, frame.box, point.ok)
    return score.figures() | {"seconds": seconds, "frames": len(frames)}


def clip_figures(frames: Sequence[LabelledFrame]) -> list[dict[str, float]]:
    """For each way. Where the object is absent, the nearest frame that shows it is taken."""
    shown = np.flatnonzero([frame.shows_object for frame in frames])
    first, middle, last = shown[[0, len(shown) // 2, -1]].tolist()
    asked = [first]
    for _ in range(_FURTHER_KEYFRAMES):
        wanted = frames_to_check(_path(frames, asked))[0]
        asked.append(int(shown[np.abs(shown - wanted).argmin()]))
    return [_figures(frames, each) for each in ([first], [first, middle, last], asked)]


def keyframes(data: Path) -> str:
    clips = [clip_figures(stored(labelled_frames(each))) for each in single_clips(data)]
    rows = []
    for way, figures in zip(_WAYS, zip(*clips)):
        aucs = np.array([each["auc"] for each in figures])
        sums = {name: sum(each[name] for each in figures) for name in figures[0]}
        rows.append(
            [
                way,
                *(float(part.mean()) for part in (aucs, aucs[::2], aucs[1::2])),
                1 - sums["right_not_ok"] / sums["right"],
                f"{1 - sums['wrong_ok'] / max(sums['wrong'], 1):.3f} of {sums['wrong']}",
                1000 * sums["seconds"] / sums["frames"],
            ]
        )
    heading = ["", "AUC", "tuned half", "other half", "`ok` where IoU > 0.5"]
    return table([*heading, "not `ok` where IoU < 0.1", "ms a frame"], rows)
