"""What a search for things to hide gives: boxes to hide, and hints at what it may have missed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from taylorboost.vision.boxes import Boxes, as_boxes, merge

SUREST = 1.5  # the greatest sureness
_SAME_OBJECT = 0.6  # IoU of two detections


@dataclass(frozen=True, eq=False)
class GradedDetections:
    """Detections in one picture. Several boxes may show one object."""

    boxes: Boxes
    sureness: NDArray[np.float64]
    """1 at the threshold, 0 at the least score that is hidden, and down to -1 for a near miss."""

    @classmethod
    def of(cls, parts: Sequence[GradedDetections]) -> GradedDetections:
        boxes = np.vstack([as_boxes([]), *(part.boxes for part in parts)])
        return cls(boxes, np.concatenate([[], *(part.sureness for part in parts)]))

    @classmethod
    def one(cls, box: Sequence[float], is_sure: bool) -> GradedDetections:
        return cls(as_boxes(box), np.array([SUREST if is_sure else 0.0]))

    def __getitem__(self, index: NDArray) -> GradedDetections:
        return GradedDetections(self.boxes[index], self.sureness[index])

    def merged(self) -> GradedDetections:
        """The surest box of each object, surest first."""
        weights = self.sureness + 2  # which must be positive
        return self[merge(self.boxes, weights, _SAME_OBJECT)[0]]


class Hints(NamedTuple):
    """Boxes that are not hidden, but that a person should look at if no patch covers them."""

    reason: str
    boxes: Boxes
    chances: NDArray[np.float64]
    """Roughly how likely each is to show an object, from 0 to 1."""


class Findings(NamedTuple):
    to_hide: GradedDetections
    hints: Sequence[Hints] = ()
