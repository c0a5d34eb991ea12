"""What a cascade gives, and the way from a verifier's sums to the scores that users see."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from taylorboost.vision.boxes import Boxes, apart_by_class, merge


class RawDetections(NamedTuple):
    """What one model detects, before its threshold. `class_id` indexes its own names."""

    boxes: Boxes
    scores: NDArray[np.float64]
    class_id: NDArray[np.int64]

    @staticmethod
    def joined(parts: Sequence[RawDetections]) -> RawDetections:
        return RawDetections(*map(np.concatenate, zip(*parts)))

    def suppressed(
        self,
        same_object: float,
        part_of_object: float = np.inf,
        *,
        by_class: bool = False,
        averages: bool = False,
    ) -> RawDetections:
        """Non-maximum suppression: the best detection of each object, best first.

        Args:
            same_object: The IoU from which the weaker of two is dropped.
            part_of_object: It is also dropped if more than this share of one lies in the other.
            by_class: Whether only detections of one class suppress each other.
            averages: Whether a kept box moves towards those that it suppresses. Not with
                `by_class`.
        """
        boxes = apart_by_class(self.boxes, self.class_id) if by_class else self.boxes
        kept, averaged = merge(boxes, vote_weights(self.scores), same_object, part_of_object)
        best = self.select(kept)
        return best._replace(boxes=averaged) if averages else best

    def select(self, chosen: NDArray) -> RawDetections:
        return RawDetections(*(column[chosen] for column in self))


def scores_of(sums: NDArray, centre: float, spread: float) -> NDArray[np.float64]:
    """In 0..1, with 0.5 at `centre`. The tails are too heavy for ties."""
    z = (sums.astype(float) - centre) / spread
    return 0.5 + 0.5 * z / np.hypot(1, z)


def sums_of(scores: NDArray[np.float64], centre: float, spread: float) -> NDArray[np.float64]:
    """The inverse of `scores_of`."""
    return centre + spread * (scores - 0.5) / np.sqrt(scores * (1 - scores))


def vote_weights(scores: NDArray[np.float64]) -> NDArray[np.float64]:
    """For averaging boxes: the squared odds, so that a clearly better box has most of the say."""
    return (scores / (1 - scores + 1e-12)) ** 2 + 1e-30
