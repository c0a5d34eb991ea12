"""Finding a network's false alarms in its own training photos, to show it those again."""

from __future__ import annotations

import numpy as np

from detector.inference.learned.cascade import Geometry, LearnedCascade
from detector.inference.learned.maps import FIRST_CLASS, UNIT
from detector.inference.learned.windows import SCAN_WINDOW
from detector.training.boosting import blank_stage
from detector.training.learned.mosaics import Photo
from taylorboost.vision.boxes import Boxes, area, intersection, iou, merge
from taylorboost.vision.network import Network
from taylorboost.vision.octaves import build_octaves

_LEAST_LOGIT, _MOST_A_PHOTO = -1.3, 6


def false_alarms(
    network: Network, geometry: Geometry, photos: list[Photo], zoom: float
) -> list[tuple[Photo, Boxes]]:
    blank = blank_stage(SCAN_WINDOW, 1)
    cascade, found = LearnedCascade(network, 0, 1, geometry, blank, blank), []
    for photo in photos:
        maps = cascade.maps(build_octaves(photo.image), zoom, 1)
        cells = np.flatnonzero(maps.cells[:, FIRST_CLASS] * UNIT > _LEAST_LOGIT)
        boxes, logits, _ = cascade.cell_boxes(maps, *maps.locate(cells))
        boxes = merge(boxes, np.exp(logits), 0.3)[1][:, None]
        excused = intersection(boxes, photo.boxes[photo.is_ignored]) > 0.3 * area(boxes)
        wrong = (iou(boxes, photo.boxes) < 0.3).all(axis=1) & ~excused.any(axis=1)
        found += [(photo, box) for box in boxes[wrong, 0][:_MOST_A_PHOTO]]
    return found
