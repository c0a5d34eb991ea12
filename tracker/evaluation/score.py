"""The figures that compare a tracker's boxes with true ones (Wu, Lim and Yang: OTB, CVPR 2013)."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from taylorboost.vision.boxes import Boxes, area, centres, intersection, iou

IOU_THRESHOLDS = np.linspace(0, 1, 21)
RIGHT_IOU = 0.5  # above which a box is right, and `ok` should be true
WRONG_IOU = 0.1  # below which it is wrong, and `ok` should be false
_NEAR = 20  # pixels between centres that count as precise

COUNTS = ("right", "right_not_ok", "wrong", "wrong_ok")
"""The figures that count frames: right and wrong ones, and those of each where `ok` errs."""


class Score:
    """Sums over the frames that have truth. The boxes are not kept, so memory stays flat."""

    def __init__(self) -> None:
        self.frames = self._near_frames = 0
        self._error = self._uncovered = 0.0
        self._successes = np.zeros(len(IOU_THRESHOLDS))
        self._counts = dict.fromkeys(COUNTS, 0)

    def add(self, box: Sequence[float] | Boxes, truth: Boxes, ok: bool) -> float:
        """Returns the IoU, which is NaN where the object is absent."""
        if np.isnan(truth[0]):
            return np.nan
        found = np.array(box)
        overlap = float(iou(found, truth))
        self.frames += 1
        self._error += 1 - overlap
        self._uncovered += float(1 - intersection(found, truth) / area(truth))
        self._successes += overlap > IOU_THRESHOLDS
        if np.hypot(*(centres(found) - centres(truth))) <= _NEAR:
            self._near_frames += 1
        if overlap > RIGHT_IOU:
            self._counts["right"] += 1
            if not ok:
                self._counts["right_not_ok"] += 1
        elif overlap < WRONG_IOU:
            self._counts["wrong"] += 1
            if ok:
                self._counts["wrong_ok"] += 1
        return overlap

    @property
    def success_curve(self) -> NDArray[np.float64]:
        """The share of frames whose IoU exceeds each of `IOU_THRESHOLDS`."""
        return self._successes / max(self.frames, 1)

    def figures(self) -> dict[str, float]:
        """The error and the uncovered share are in percent."""
        frames = max(self.frames, 1)
        return {
            "error": 100 * (self._error / frames),
            "uncovered": 100 * (self._uncovered / frames),
            "auc": float(self.success_curve.mean()),
            "precision": self._near_frames / frames,
            **self._counts,
        }

    def summary(self) -> str:
        return (
            "tracking error {error:.1f} %, uncovered {uncovered:.1f} %, AUC {auc:.3f}, "
            "precision at 20 px {precision:.3f}; ok is false in {right_not_ok} of {right} right "
            "frames, and true in {wrong_ok} of {wrong} wrong ones"
        ).format(**self.figures())
