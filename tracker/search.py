"""Looking for the object away from where it was expected, and telling it from look-alikes."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Iterator

import numpy as np

from tracker.features import Pose

SURE, LEAST, OVER_CLUTTER = 0.8, 0.33, 0.17
"""A find needs the support `SURE` or, once the scene is known, this share more than all else in it."""
CLUTTER_FADING, LEARNING_FRAMES = 0.003, 16.0
_STRIDE = 0.55  # of the search window, whose rim is faded
_SWEEP_FRAMES, _MOST_WINDOWS = 5, 64
_SAME_SIZE_FRAMES = 60
_SCALES = (0.75, 1.0, 1.33, 1.0, 0.55, 1.0, 1.8, 1.0)
_CLUTTER_DELAY = 6  # frames, so that an object that comes out slowly is not taken for clutter


class Search:
    """Sweeps the frame, nearest windows first.

    An object that comes back has often changed, and matches poorly. What gives it away is that it
    matches better than anything did while it was gone.
    """

    def __init__(self, span: tuple[float, float], shape: tuple[int, ...]) -> None:
        self._span, self._shape = span, shape[1::-1]
        self._sweep: Iterator[Pose] = iter(())
        self._scales, self._sweep_length = itertools.cycle(_SCALES), 1
        self._clutter, self._recent = 0.0, deque([0.0] * _CLUTTER_DELAY)

    def needed_support(self, lost_frames: int) -> float:
        if lost_frames < LEARNING_FRAMES:
            return SURE
        return min(max(self._clutter * (1 + OVER_CLUTTER), LEAST), max(SURE, self._clutter))

    def note_clutter(self, support: float) -> None:
        """Once a frame: the best support of anything that was not taken for the object."""
        self._recent.append(support)
        self._clutter = max(self._clutter * (1 - CLUTTER_FADING), self._recent.popleft())

    def windows(self, last: Pose, lost_frames: int) -> list[Pose]:
        """This frame's share: one window at first, and more the longer the object is lost."""
        count = min(1 + 2 * lost_frames, self._sweep_length // _SWEEP_FRAMES + 1, _MOST_WINDOWS)
        poses = list(itertools.islice(self._sweep, count))
        if not poses:
            self._sweep = self._new_sweep(
                last, next(self._scales) if lost_frames > _SAME_SIZE_FRAMES else 1
            )
            poses = list(itertools.islice(self._sweep, count))
        return poses

    def _new_sweep(self, last: Pose, scale: float) -> Iterator[Pose]:
        width, height = last.width * scale, last.height * scale
        xs, ys = (
            (np.arange(count) + 0.5) * length / count
            for length, window in zip(self._shape, (self._span[0] * width, self._span[1] * height))
            for count in [int(length / (_STRIDE * window)) + 1]
        )
        order = np.add.outer((ys - last.y) ** 2, (xs - last.x) ** 2).argsort(axis=None)
        self._sweep_length = len(order)
        return (
            Pose(float(xs[i % len(xs)]), float(ys[i // len(xs)]), width, height, last.angle)
            for i in order
        )
