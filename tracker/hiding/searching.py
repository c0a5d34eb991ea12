"""What finds the things to hide: our own careful search, or someone's own detector."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from detector.batch.options import DetectionOptions
from detector.detector import Detector
from detector.hiding.findings import SUREST, Findings, GradedDetections
from detector.hiding.search import HidingSearch
from taylorboost.media.images import Image

Finder = Detector | Callable[[Image], Any]
"""The function gives detections in any form that `MultiTracker.update` takes."""

_SURE_SCORE = 0.5  # of another detector, unless the user gives a threshold


class OwnSearch(NamedTuple):
    """Hides all that the function gives. Only scores from `threshold` up are followed far."""

    function: Callable[[Image], Any]
    threshold: float

    def find(self, image: Image, pixel_aspect: float = 1.0) -> Findings:
        from tracker.multiple.tracks import as_detections

        found = as_detections(self.function(image))
        return Findings(
            GradedDetections(found.boxes, np.minimum(found.scores / self.threshold, SUREST))
        )


def search_with(finder: Finder, options: DetectionOptions) -> HidingSearch | OwnSearch:
    if isinstance(finder, Detector):
        return options.search(finder)
    return OwnSearch(finder, options.threshold or _SURE_SCORE)
