"""Running a model on a photo for the page, and comparing what it finds with the labels."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from detector.detector import Detections, Detector
from detector.evaluation.metrics import FALSE_ALARM, match
from detector.labelling.table import PhotoLabels
from taylorboost.media.images import Image, image_size, read_reduced
from taylorboost.vision.boxes import as_boxes, iou

WORKING_SIDE = "working_side"
"""In a draft model's notes: the longest side, in pixels, of the copies that it has learned from."""
FAINT_SCORE = 0.05  # from which a detection is of interest
_SAME_OBJECT = 0.5  # IoU
_LOOSE_OBJECT = 0.2  # the IoU from which two boxes are of one object, but one fits badly
_WRONG_CLASS_WEIGHT = 1.5  # a label that is surely wrong is worse than one that may be


class Working(NamedTuple):
    """A photo, no larger than the background training needs it."""

    image: Image
    reduction: float

    @classmethod
    def read(cls, path: Path, side: float) -> Working:
        width, height = image_size(path)
        reduction = max(max(width, height) / side, 1)
        image, _, _ = read_reduced(path, reduction)
        size = max(round(width / reduction), 1), max(round(height / reduction), 1)
        small = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
        return cls(np.asarray(small, np.uint8), reduction)


def detections_in(path: Path, detector: Detector) -> Detections:
    """Down to faint ones, in the photo's own pixels."""
    if side := detector.models[0].notes.get(WORKING_SIDE):
        image, reduction = Working.read(path, side)
        found = detector.detect(image, threshold=FAINT_SCORE)
    else:
        allowed = detector.for_picture(*image_size(path)).harmless_reduction(None, None)
        image, reduction, _ = read_reduced(path, allowed)
        found = detector.detect_reduced(image, reduction, None, None, FAINT_SCORE)
    return dataclasses.replace(found, boxes=found.boxes * reduction)


class Disagreement(NamedTuple):
    weight: float
    """The worst are the heaviest."""
    box: list[float]
    reason: str


def disagreements(
    photo: PhotoLabels, found: Detections, detector: Detector
) -> Iterator[Disagreement]:
    """One for each object, about the classes that the model knows."""
    names = list(detector.names)
    scene = photo.as_scene(np.zeros((1, 1, 3), np.uint8), 1.0, names, "")
    matches = match(scene, found, _SAME_OBJECT).matches
    is_sure = found.scores >= np.take(detector.thresholds, found.class_id)
    extra = found[(matches == FALSE_ALARM) & is_sure]
    is_explained = np.zeros(len(extra), bool)
    for index, (box, class_id) in enumerate(zip(scene.boxes, scene.class_id)):
        if (is_sure & (matches == index)).any():
            continue
        own, score = names[class_id], float(found.scores[matches == index].max(initial=0))
        weight, reason = 1 - score, f"the model does not see this {own}"
        overlaps = iou(as_boxes(extra.boxes), box)
        if overlaps.max(initial=0) > _LOOSE_OBJECT:
            is_explained[rival := overlaps.argmax()] = True
            weight, reason = float(extra.scores[rival]), f"the model boxes this {own} otherwise"
            if extra.labels[rival] != own:
                weight *= _WRONG_CLASS_WEIGHT
                reason = f"the model takes this {own} for: {extra.labels[rival]}"
        yield Disagreement(weight, box.tolist(), reason)
    missing = extra[~is_explained]
    for box, score, name in zip(missing.boxes.tolist(), missing.scores.tolist(), missing.labels):
        yield Disagreement(score, box, f"the model sees an unlabelled {name}")
