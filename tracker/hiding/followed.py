"""What `track --blur` hides in a frame, and how much it doubts that this is enough."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from detector.detector import Detector
from detector.hiding.doubts import CERTAIN, Doubt
from detector.hiding.findings import Findings, GradedDetections
from detector.hiding.search import HidingSearch
from taylorboost.media.images import Image
from taylorboost.vision.boxes import area, intersection
from tracker.keyframes.paths import Point

_UNSURE = 0.5  # confidence below which the tracker may be on something else
_WITHIN = 0.5  # share of a face that lies in a keyframe's box, if the object is a person


class FollowedObjects:
    """While a person is lost, any face may be theirs, so all faces are hidden."""

    def __init__(self, threads: int | None) -> None:
        self._threads = threads
        self._has_face: dict[str, bool] = {}
        """By name. An object is taken to have one until its keyframes have shown none."""

    @functools.cached_property
    def _search(self) -> HidingSearch:
        return HidingSearch(Detector.load("face", self._threads))

    def to_hide(
        self, image: Image, points: Sequence[Point], pixel_aspect: float
    ) -> tuple[Findings, Doubt | None]:
        faces = functools.cache(lambda: self._search.find(image, pixel_aspect).to_hide)
        for point in points:
            if point.is_keyframe and not self._has_face.get(point.name):
                sure = faces().boxes[faces().sureness >= 1]
                within = intersection(sure, np.array(point.box)) / area(sure)
                self._has_face[point.name] = bool((within > _WITHIN).any())
        parts = [GradedDetections.one(point.box, is_sure=point.ok) for point in points]
        if any(self._has_face.get(point.name, True) and not point.ok for point in points):
            # As weak detections they are not followed far into frames where the object is back.
            parts.append(GradedDetections(faces().boxes, np.zeros(len(faces().boxes))))
        return Findings(GradedDetections.of(parts)), max(
            filter(None, map(_doubt_of, points)), default=None
        )


def _doubt_of(point: Point) -> Doubt | None:
    if not point.ok:
        return Doubt(CERTAIN, point.box, "the object is lost")
    if point.confidence < _UNSURE:
        return Doubt(_UNSURE - point.confidence, point.box, "the tracker is unsure")
    return None
