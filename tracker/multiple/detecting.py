"""Where a `MultiTracker` gets its detections: from our detector, or from any function."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from detector.detector import Detections, Detector
from detector.stretching import detect_as_shown
from taylorboost.media.images import Image
from taylorboost.vision.boxes import Boxes
from taylorboost.vision.flow import Thumbnail
from taylorboost.vision.poses import Floats
from tracker.multiple.scanning import Scanner
from tracker.multiple.tracks import as_detections

OUTSIDE_THRESHOLD = 0.25  # for another detector's boxes, which have mostly passed its own threshold


@dataclass
class DetectionSource:
    model: Detector | Callable[[Image], Any] | None
    min_size: float | None
    max_size: float | None
    threshold: float | None
    weak_share: float
    """Of the threshold, down to which detections are wanted."""
    scan_all: bool
    _scanner: Scanner | None = field(default=None, init=False)

    def restart(self) -> None:
        """Scan all of the next frame, and assume nothing about it."""
        self._scanner = None

    def given(self, detections: Any) -> tuple[Detections, Floats]:
        """Another detector's, in any form that `as_detections` takes, and the threshold of each."""
        found = as_detections(detections)
        threshold = OUTSIDE_THRESHOLD if self.threshold is None else self.threshold
        found = found[found.scores >= self.weak_share * threshold]
        return found, np.full(len(found), threshold)

    def detect(
        self, image: Image, thumbnail: Thumbnail, expected: Boxes, pixel_aspect: float
    ) -> tuple[Detections, Floats]:
        """As `given`, from the model. Objects are `expected` in these boxes."""
        assert self.model
        if not isinstance(self.model, Detector):
            return self.given(self.model(image))
        # Parts of the frame must be searched for the sizes of the whole.
        detector = self.model.for_picture(image.shape[1] * pixel_aspect, image.shape[0])
        thresholds = np.array(detector.thresholds)
        if self.threshold is not None:
            thresholds[:] = self.threshold
        limits = self.min_size, self.max_size, self.weak_share * float(thresholds.min())

        def detect(part: Image) -> Detections:
            return detect_as_shown(detector, part, pixel_aspect, *limits)

        if self.scan_all:
            found = detect(image)
        else:
            if not self._scanner:
                sizes = [least for least, _ in detector.size_ranges(self.min_size, self.max_size)]
                grain = detector.models[np.argmin(sizes)].cascade.grain(min(sizes))
                self._scanner = Scanner(min(sizes), grain)
            found = self._scanner.scan(detect, image, thumbnail, expected)
        return found, thresholds[found.class_id]
