"""Where people's heads are. The face model barely sees a small profile, but the body shows."""

from __future__ import annotations

import numpy as np

from detector.detector import Detections, Detector
from detector.hiding.findings import GradedDetections, Hints
from detector.model import shipped_model
from detector.stretching import detect_as_shown
from taylorboost.media.images import Image
from taylorboost.vision.boxes import Boxes, area, intersection

HEAD_SIDE = 0.16  # of a standing person's height
_LEAST_BODY = 3.3  # a person's least height, over the least height of a face that is reported
_LEAST_SCORE = 0.2  # of a person whose head is worth a look
_SURE_SCORE = 0.5  # of a person on whose head a near miss is hidden
_SMALL_HEAD = 32  # pixels, below which the face model cannot tell which way a head is turned
_UPPER_BODY = 0.6  # share of a box from its top, in which the face of a close-up lies
_ON_HEAD = 0.3  # share of a face's box that lies on the head


def find_people(image: Image, pixel_aspect: float, least_face: float, threads: int) -> Detections:
    detector, least = Detector([shipped_model("pedestrian")], threads), _LEAST_BODY * least_face
    return detect_as_shown(detector, image, pixel_aspect, least, None, _LEAST_SCORE)


def _heads(bodies: Boxes) -> Boxes:
    x, y, width, height = bodies.T
    side = HEAD_SIDE * height
    return np.column_stack([x + (width - side) / 2, y, side, side])


def backed_by_heads(faces: GradedDetections, people: Detections) -> GradedDetections:
    """The faces, with each near miss on a head raised to be hidden; and every small head."""
    heads = _heads(people.boxes[people.scores >= _SURE_SCORE])
    shared = intersection(faces.boxes[:, None], heads)
    is_on_head = (shared > _ON_HEAD * area(faces.boxes)[:, None]).any(axis=1)
    sureness = np.where(is_on_head, faces.sureness.clip(min=0), faces.sureness)
    small = heads[heads[:, 3] < _SMALL_HEAD]
    return GradedDetections.of(
        [GradedDetections(faces.boxes, sureness), GradedDetections(small, np.zeros(len(small)))]
    )


def heads_to_check(faces: GradedDetections, people: Detections) -> Hints:
    """In a close-up the head is not where `_heads` puts it, but there the face itself is found."""
    heads, hidden = _heads(people.boxes), faces.boxes[faces.sureness >= 0][:, None]
    is_in_body = intersection(hidden, people.boxes * (1, 1, 1, _UPPER_BODY)) > area(hidden) / 2
    is_close_up = (is_in_body & (hidden[..., 3] > heads[:, 3])).any(axis=0)
    return Hints("a head without a patch", heads[~is_close_up], people.scores[~is_close_up])
