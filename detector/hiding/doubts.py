"""The doubtful places: where a hidden copy most likely still shows an object, worst first.

Nothing here knows how patches are made. It takes one doubt for each frame, and ranks them.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from detector.hiding.findings import Hints
from taylorboost.storage.records import Record, rounded
from taylorboost.vision.boxes import Box, Boxes, area, intersection
from taylorboost.vision.drawing import patches_over

CERTAIN = 1.0  # the weight of a doubt that is always listed
LISTED_SHARE = 0.25  # of a clip's frames, at most, beside those with a certain doubt
LEAST_WEIGHT = 0.01  # below which a doubt is not listed
_RECOGNISABLE = 60.0  # pixels of height at which an object counts half as much as a large one
_COVERED = 0.6  # share of a box under one patch, from which it is no longer doubtful
_SPREAD = 5.0  # frames; the standard deviation over which a doubt extends to its neighbours


class Doubt(NamedTuple):
    """The worst place in one picture or frame."""

    weight: float
    """From 0 to 1. It grows with the chance that an object shows, and with the object's size."""
    box: Box
    reason: str

    def record(self) -> Record:
        return {"doubt": round(self.weight, 3), "box": rounded(self.box), "reason": self.reason}


class DoubtfulSpan(NamedTuple):
    """A run of doubtful frames."""

    first: int
    last: int
    frame: int
    """The worst of them, to which `doubt` belongs."""
    doubt: Doubt

    def record(self) -> Record:
        return {"first": self.first, "last": self.last, "frame": self.frame, **self.doubt.record()}

    def __str__(self) -> str:
        return f"{self.first}-{self.last}" if self.first < self.last else str(self.first)


def uncovered(hints: Hints, hidden: Boxes) -> Hints:
    """The hints that the patches over these boxes leave in view."""
    covered = intersection(hints.boxes[:, None], patches_over(hidden)).max(axis=1, initial=0)
    is_open = covered < _COVERED * area(hints.boxes)
    return Hints(hints.reason, hints.boxes[is_open], hints.chances[is_open])


def worst_of(all_hints: Iterable[Hints]) -> Doubt | None:
    doubts = []
    for reason, boxes, chances in all_hints:
        if len(boxes):
            weights = chances * boxes[:, 3] ** 2 / (boxes[:, 3] ** 2 + _RECOGNISABLE**2)
            worst = weights.argmax()
            doubts.append(Doubt(float(weights[worst]), tuple(boxes[worst].tolist()), reason))
    return max((doubt for doubt in doubts if doubt.weight >= LEAST_WEIGHT), default=None)


def ranked_places(doubts: Mapping[int, Doubt], length: int) -> list[DoubtfulSpan]:
    """The places of a clip of `length` frames, from the doubts of those frames that have one."""
    from scipy.ndimage import find_objects, gaussian_filter1d, label

    weights = np.zeros(length)
    weights[list(doubts)] = [doubt.weight for doubt in doubts.values()]
    is_listed = weights >= CERTAIN
    # A hint comes and goes from frame to frame, while the object that it points at stays.
    spread = (weights + gaussian_filter1d(weights, _SPREAD)) / 2
    spread[is_listed] = 0
    worst_frames = (-spread).argsort(kind="stable")[: max(int(LISTED_SHARE * length), 1)]
    is_listed[worst_frames[spread[worst_frames] >= LEAST_WEIGHT / 2]] = True
    places = []
    for (run,) in find_objects(label(is_listed)[0]):
        if (frame := run.start + int(weights[run].argmax())) in doubts:
            places.append(DoubtfulSpan(run.start, run.stop - 1, frame, doubts[frame]))
    return sorted(places, key=lambda place: -place.doubt.weight)
