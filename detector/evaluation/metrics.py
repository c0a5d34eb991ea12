"""Matching detections to labelled boxes, and the figures that follow from it.

Average precision is that of Everingham et al., "The PASCAL Visual Object Classes (VOC) Challenge"
(IJCV 2010), over all points. Its mean over IoU 0.5 to 0.95 is COCO's. The log-average miss rate is
from Dollár et al., "Pedestrian Detection: An Evaluation of the State of the Art" (PAMI 2012).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from detector.annotations.scenes import Scene
from detector.detector import Detections
from taylorboost.vision.boxes import iou

FALSE_ALARM = -1  # in place of the index of the object that a detection hit
IGNORED = -2  # likewise, for a detection on an ignored region
COCO_IOUS = tuple(percent / 100 for percent in range(50, 100, 5))
_LEAST_MISS_RATE = 1e-3  # so that one perfect point does not make a geometric mean 0


class Outcome(NamedTuple):
    """One picture, its detections, and what each of them hit."""

    scene: Scene
    found: Detections
    matches: NDArray[np.int64]
    """For each detection, the index of its labelled box, or `FALSE_ALARM` or `IGNORED`."""


def match(scene: Scene, found: Detections, least_iou: float = 0.5) -> Outcome:
    """Best first, each detection takes the free labelled box of its class that it overlaps most."""
    excused = scene.excuses(found.boxes, found.class_id)
    overlaps = iou(found.boxes[:, None], scene.boxes) * (found.class_id[:, None] == scene.class_id)
    matches = _greedy(overlaps, least_iou)
    matches[(matches == FALSE_ALARM) & (excused | scene.is_crop)] = IGNORED
    return Outcome(scene, found, matches)


def _greedy(overlaps: NDArray[np.float64], least_iou: float) -> NDArray[np.int64]:
    """For each row in turn, its best free column. `overlaps` is used up."""
    matches = np.full(len(overlaps), FALSE_ALARM)
    for row in np.flatnonzero((overlaps >= least_iou).any(axis=1)):
        if overlaps[row, best := overlaps[row].argmax()] >= least_iou:
            matches[row], overlaps[:, best] = best, 0
    return matches


def confusion(
    outcomes: Sequence[Outcome], thresholds: Sequence[float], least_iou: float = 0.5
) -> NDArray[np.int64]:
    """Counts by labelled class (rows) and found class (columns), at each class's threshold.

    The last row holds the false alarms, and the last column the objects that were missed.
    """
    counts = np.zeros((len(thresholds) + 1,) * 2, np.int64)
    for scene, found, matches in outcomes:
        sure = found.scores >= np.take(thresholds, found.class_id)
        missed = np.ones(len(scene.boxes), bool)
        missed[matches[sure & (matches >= 0)]] = False
        wrong = sure & (matches == FALSE_ALARM)
        taken = matches.copy()
        taken[wrong] = _greedy(iou(found.boxes[wrong, None], scene.boxes) * missed, least_iou)
        missed[taken[wrong & (taken >= 0)]] = False
        counted = sure & (matches != IGNORED)
        truth = np.append(scene.class_id, -1)[taken[counted]]
        np.add.at(counts, (truth, found.class_id[counted]), 1)
        np.add.at(counts[:, -1], scene.class_id[missed], 1)
    return counts


@dataclass(frozen=True)
class Curve:
    """Running counts, as the threshold falls through each distinct score."""

    scores: NDArray[np.float64]
    hits: NDArray[np.int64]
    false_alarms: NDArray[np.int64]
    objects: int
    images: int

    @classmethod
    def of(cls, outcomes: Sequence[Outcome], class_id: int | None = None) -> Curve:
        """The curve of one class, or of all together."""
        scores = np.concatenate([outcome.found.scores for outcome in outcomes])
        matches = np.concatenate([outcome.matches for outcome in outcomes])
        objects = np.concatenate([outcome.scene.class_id for outcome in outcomes])
        if class_id is not None:
            own = np.concatenate([outcome.found.class_id for outcome in outcomes]) == class_id
            scores, matches, objects = scores[own], matches[own], objects[objects == class_id]
        order = np.argsort(-scores, kind="stable")
        scores, matches = scores[order], matches[order]
        ends = np.diff(scores, append=-1) != 0
        return cls(
            scores[ends],
            np.cumsum(matches >= 0)[ends],
            np.cumsum(matches == FALSE_ALARM)[ends],
            len(objects),
            sum(not outcome.scene.is_crop for outcome in outcomes),
        )

    @property
    def recall(self) -> NDArray[np.float64]:
        return self.hits / max(self.objects, 1)

    @property
    def precision(self) -> NDArray[np.float64]:
        return self.hits / np.maximum(self.hits + self.false_alarms, 1)

    @property
    def false_per_image(self) -> NDArray[np.float64]:
        return self.false_alarms / max(self.images, 1)

    def average_precision(self) -> float:
        """The area under the precision envelope, over all points as in Pascal VOC from 2010."""
        envelope = np.maximum.accumulate(self.precision[::-1])[::-1]
        return float(envelope @ np.diff(self.recall, prepend=0))

    def recall_at(self, false_per_image: float) -> float:
        """The best recall with at most that many false alarms an image."""
        return float(self.recall[self.false_per_image <= false_per_image].max(initial=0))

    def log_average_miss_rate(self) -> float:
        """The geometric mean at nine rates from 0.01 to 1 false alarm an image."""
        misses = [max(1 - self.recall_at(rate), _LEAST_MISS_RATE) for rate in np.logspace(-2, 0, 9)]
        return float(np.exp(np.log(misses).mean()))

    def at_threshold(self, threshold: float) -> tuple[float, float]:
        """Precision and recall."""
        last = np.count_nonzero(self.scores >= threshold) - 1
        return (float(self.precision[last]), float(self.recall[last])) if last >= 0 else (0.0, 0.0)
