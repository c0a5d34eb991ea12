"""Which frames most need a keyframe."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tracker.keyframes.paths import Point

_DOUBT_LEFT = 0.25  # share of a stretch's doubt that stays on either side of a new keyframe


def frames_to_check(path: Sequence[Point], count: int = 3) -> list[int]:
    """The frames in which a further keyframe should help most, the best first.

    Example:
        >>> frames_to_check(follow_keyframes("clip.mp4", {0: (9, 9, 20, 20)})["object"])
    """
    doubts = np.array([point.doubt for point in path])
    return [path[index].frame for index in most_doubtful(doubts, count)]


class _Stretch(NamedTuple):
    """The frames between two keyframes."""

    doubt: float
    """Their sum."""
    start: int
    stop: int


def most_doubtful(doubts: np.ndarray, count: int) -> list[int]:
    """Indices into a path's doubts.

    A keyframe is followed both ways, so it helps most in the middle of a stretch's doubt.
    """
    keyframes = [-1, *np.flatnonzero(doubts == 0).tolist(), len(doubts)]
    stretches = [
        _Stretch(doubts[before + 1 : after].sum(), before + 1, after)
        for before, after in itertools.pairwise(keyframes)
    ]
    chosen: list[int] = []
    while len(chosen) < count and (worst := max(stretches)).doubt > 0:
        sums = doubts[worst.start : worst.stop].cumsum()
        middle = worst.start + int(sums.searchsorted(sums[-1] / 2))
        chosen.append(middle)
        stretches.remove(worst)
        for start, stop in ((worst.start, middle), (middle + 1, worst.stop)):
            doubt = _DOUBT_LEFT * worst.doubt if start < stop else 0
            stretches.append(_Stretch(doubt, start, stop))
    return chosen
