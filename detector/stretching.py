"""Detecting in video whose pixels are not square, as on DVDs and from older cameras."""

from __future__ import annotations

import dataclasses

import cv2

from detector.detector import Detections, Detector
from taylorboost.media.images import Image


def detect_as_shown(
    detector: Detector, image: Image, pixel_aspect: float, *limits: float | None
) -> Detections:
    """`detector.detect(image, *limits)` on a frame in the shape in which it plays.

    `pixel_aspect` is a pixel's width over its height. The boxes refer to the stored pixels.
    """
    height, stored = image.shape[:2]
    if (shown := max(round(stored * pixel_aspect), 1)) == stored:
        return detector.detect(image, *limits)
    found = detector.detect(cv2.resize(image, (shown, height)), *limits)
    return dataclasses.replace(found, boxes=found.boxes * ((stored / shown, 1) * 2))
