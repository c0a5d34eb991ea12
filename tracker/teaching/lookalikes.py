"""Finding the other objects of the kind in the taught frames, which must not become background.

A quick model learns from collages alone, and searches the frames. What it takes for the object
nearly as surely as the object itself is ignored in training: it may be another one, or it may not.
"""

from __future__ import annotations

import contextlib
import logging
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from detector.training.job import train_detector
from taylorboost.vision.boxes import area, intersection, iou
from tracker.teaching.collages import collages
from tracker.teaching.frames import TaughtFrame
from tracker.teaching.labels import write_set

_COLLAGES = 80  # pictures that the quick model learns from
_EFFORT_SHARE = 0.4  # of the real model's effort
_LEAST_EFFORT = 0.1  # as in `detector.train --effort`
_SAME_OBJECT = 0.5  # the intersection over union from which a detection is the followed object
_MOST_ON_OBJECT = 0.3  # the share of a look-alike that may lie on a followed object, or the reverse
_LOW_PERCENTILE = 10  # of the followed object's scores, which stands for its hard views


def with_lookalikes(examples: Sequence[TaughtFrame], options: dict[str, Any]) -> list[TaughtFrame]:
    """The examples, each with its look-alikes as ignored. `options` are for `train_detector`."""
    effort = max(_EFFORT_SHARE * options["effort"], _LEAST_EFFORT)
    quick: dict[str, Any] = options | {"effort": effort, "backgrounds": None}
    with tempfile.TemporaryDirectory() as folder, _quiet_training():
        write_set(Path(folder), collages(examples, _COLLAGES), "object")
        scout = train_detector(folder, **quick)
    detections = [scout.detect(example.image) for example in examples]
    own_scores = [
        score
        for example, found in zip(examples, detections)
        for box, score in zip(found.boxes, found.scores)
        if iou(box, example.boxes).max() >= _SAME_OBJECT
    ]
    if not own_scores:  # a model that misses the object says nothing about its like
        return list(examples)
    # The model has learned the followed object itself, so a look-alike scores somewhat lower.
    least_score = (scout.thresholds[0] + np.percentile(own_scores, _LOW_PERCENTILE)) / 2
    marked = []
    for example, found in zip(examples, detections):
        boxes = found.boxes[found.scores >= least_score]
        smaller = np.minimum(area(boxes)[:, None], area(example.boxes))
        shared = intersection(boxes[:, None], example.boxes)
        is_apart = (shared <= _MOST_ON_OBJECT * smaller).all(axis=1)
        marked.append(example._replace(ignored=boxes[is_apart]))
    return marked


@contextlib.contextmanager
def _quiet_training() -> Iterator[None]:
    """The quick model's figures would pass for those of the real one."""
    logger = logging.getLogger("detector")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)
