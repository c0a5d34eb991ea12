"""What `track --blur` hides in a frame, and how much it doubts that this is enough."""

from __future__ import annotations

import numpy as np

from detector.detector import Detector
from detector.hiding.doubts import CERTAIN, Doubt
from detector.hiding.search import Search
from detector.hiding.suspects import Findings, Suspects
from taylorboost.vision.boxes import area, intersection
from tracker.single.run import Step

_UNSURE = 0.5  # confidence below which the tracker may be on something else
_WITHIN = 0.5  # share of a face that lies in the first box, if the object is a person


class ObjectHider:
    """While a person is lost, any face may be theirs, so all faces are hidden."""

    def __init__(self, first: Step, threads: int | None) -> None:
        self._search = Search(Detector.load("face", threads))
        self._has_face = self._shows_face(first)

    def _shows_face(self, step: Step) -> bool:
        faces = self._search.find(step.frame.image).to_hide
        boxes = faces.boxes[faces.sureness >= 1]
        return bool((intersection(boxes, np.array(step.box)) > _WITHIN * area(boxes)).any())

    def findings(self, step: Step, pixel_aspect: float) -> Findings:
        parts = [Suspects.one(step.box, is_sure=step.ok)]
        if self._has_face and not step.ok:
            faces = self._search.find(step.frame.image, pixel_aspect).to_hide
            # As weak detections they are not followed far into frames where the object is back.
            parts.append(Suspects(faces.boxes, np.zeros(len(faces.boxes))))
        return Findings(Suspects.of(parts))


def doubt_of(step: Step) -> Doubt | None:
    if not step.ok:
        return Doubt(CERTAIN, step.box, "the object is lost")
    if step.confidence < _UNSURE:
        return Doubt(_UNSURE - step.confidence, step.box, "the tracker is unsure")
    return None
