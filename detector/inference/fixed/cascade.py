"""The paper's own detector: a boosted cascade on Haar features of fixed channels."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from detector.inference.cascade import HeightRange
from detector.inference.fixed.pyramid import propose
from detector.inference.fixed.verify import verify
from detector.inference.fixed.view import View
from detector.inference.scores import RawDetections
from taylorboost.vision.octaves import Octaves

_SAME_OBJECT = 0.35  # IoU from which the weaker of two detections is dropped
_PART_OF_OBJECT = 0.7  # it is also dropped if this share of one lies in the other
_DETAIL = 2  # pixels for each cell of the verifier's window, beyond which it sees no more


@dataclass(frozen=True, eq=False)
class FixedCascade:
    """A `Cascade` with one view for each class and aspect ratio."""

    views: tuple[View, ...]

    @property
    def detail(self) -> float:
        return max(_DETAIL * view.verifier.window.height for view in self.views)

    def grain(self, min_size: float) -> float:
        return 1.0

    def scan_key(self, min_size: float) -> Hashable:
        return self

    @classmethod
    def detect_together(
        cls,
        cascades: Sequence[tuple[FixedCascade, HeightRange]],
        octaves: Octaves,
        reduction: float,
        threads: int,
    ) -> list[RawDetections]:
        proposers = [view.proposer for cascade, _ in cascades for view in cascade.views]
        ranges = [heights for cascade, heights in cascades for _ in cascade.views]
        proposals = iter(propose(octaves, proposers, ranges, threads))
        results = []
        for cascade, heights in cascades:
            by_view = []
            for view in cascade.views:
                boxes, scores = verify(octaves, view, next(proposals), reduction, threads)
                by_view.append(RawDetections(boxes, scores, np.full(len(boxes), view.class_id)))
            detections = heights.filter(RawDetections.joined(by_view))
            results.append(detections.suppressed(_SAME_OBJECT, _PART_OF_OBJECT, averages=True))
        return results
