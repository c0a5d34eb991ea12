"""Where to search for the object, away from where it was expected."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from tracker.single.pose import Pose

_STRIDE = 0.55  # between windows, as a share of their sides, because their rims are faded
_SWEEP_FRAMES = 5  # over which one sweep of the whole frame is spread, at the least
_MOST_WINDOWS = 64  # in one frame
_HOPEFUL_FRAMES = 90  # of a loss; an object that is gone for good must not cost as much for ever
_MOST_LATE_WINDOWS = 16  # in one frame after those
_SAME_SIZE_FRAMES = 60  # of a loss, in which only the object's last size is tried
_SCALES = (0.75, 1.0, 1.33, 1.0, 0.55, 1.0, 1.8, 1.0)  # of that size, for each later sweep in turn


def _window_centres(frame_side: int, window_side: float) -> NDArray[np.float64]:
    count = int(frame_side / (_STRIDE * window_side)) + 1
    return (np.arange(count) + 0.5) * frame_side / count


class Sweep:
    """Covers the frame with search windows again and again, the nearest first."""

    def __init__(self, span: tuple[float, float], frame_size: tuple[int, int]) -> None:
        """`span` is a window's sides as multiples of the object's."""
        self._span, self._frame_size = span, frame_size
        self._waiting: Iterator[Pose] = iter(())
        self._length = 1
        self._scales = itertools.cycle(_SCALES)

    def next_windows(self, last: Pose, lost_frames: int) -> list[Pose]:
        """This frame's share: one window at first, and soon more."""
        most = _MOST_WINDOWS if lost_frames < _HOPEFUL_FRAMES else _MOST_LATE_WINDOWS
        count = min(1 + 2 * lost_frames, self._length // _SWEEP_FRAMES + 1, most)
        poses = list(itertools.islice(self._waiting, count))
        if not poses:
            scale = next(self._scales) if lost_frames > _SAME_SIZE_FRAMES else 1
            self._start(last.scaled(scale, scale))
            poses = list(itertools.islice(self._waiting, count))
        return poses

    def _start(self, last: Pose) -> None:
        (frame_width, frame_height), (across, down) = self._frame_size, self._span
        xs = _window_centres(frame_width, across * last.width)
        ys = _window_centres(frame_height, down * last.height)
        nearest_first = np.add.outer((ys - last.y) ** 2, (xs - last.x) ** 2).argsort(axis=None)
        rows, columns = np.divmod(nearest_first, len(xs))
        self._length = len(nearest_first)
        self._waiting = (last.at(float(x), float(y)) for x, y in zip(xs[columns], ys[rows]))
