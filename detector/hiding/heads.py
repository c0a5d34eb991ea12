"""Where people's heads are. The face model barely sees a small profile, but the body shows."""

from __future__ import annotations

import functools

import numpy as np

from detector.detector import Detector
from detector.hiding.suspects import Hints, Suspects
from detector.model import Model
from detector.stretching import detect_as_shown
from taylorboost.media.images import Image
from taylorboost.vision.boxes import area, around, intersection

HEAD_SIDE = 0.16  # of a standing person's height
_LEAST_BODY = 3.3  # a person's least height, over the least height of a face that is reported
_LEAST_SCORE = 0.2  # of a person whose head is worth a look
_SURE_SCORE = 0.5  # of a person on whose head a near miss is hidden
_ON_HEAD = 0.3  # share of a face's box that lies on the head


@functools.cache
def _people() -> Model:
    return Model.load("pedestrian")


def find_heads(image: Image, pixel_aspect: float, least_face: float, threads: int) -> Hints:
    people = Detector([_people()], threads)
    found = detect_as_shown(
        people, image, pixel_aspect, _LEAST_BODY * least_face, None, _LEAST_SCORE
    )
    x, y, width, height = found.boxes.T
    side = HEAD_SIDE * height
    middles = np.column_stack([x + width / 2, y + side / 2])
    boxes = around(middles, np.column_stack([side / pixel_aspect, side]))
    return Hints("a head without a patch", boxes, found.scores)


def backed_by_heads(faces: Suspects, heads: Hints) -> Suspects:
    """The faces, with each near miss that lies on a head raised to be hidden."""
    shared = intersection(faces.boxes[:, None], heads.boxes[heads.chances >= _SURE_SCORE])
    is_on_head = (shared > _ON_HEAD * area(faces.boxes)[:, None]).any(axis=1)
    return Suspects(faces.boxes, np.where(is_on_head, faces.sureness.clip(min=0), faces.sureness))
