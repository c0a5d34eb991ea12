"""What `MultiTracker` gives, and the detections that it takes from outside."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from detector.detector import Detections
from taylorboost.vision.boxes import Box, as_boxes

if TYPE_CHECKING:
    import supervision

ADDED_CLASS = -1  # the `class_id` of an object from `MultiTracker.add`


class Track(NamedTuple):
    id: int
    box: Box
    score: float
    """The detector's or tracker's, from this frame or the nearest in which the object was seen."""
    label: str
    detected: bool
    class_id: int = 0
    """An index into the detector's `names`; -1 for an object that was added by hand."""


class Tracks(list[Track]):
    """The objects in sight in one frame."""

    def to_supervision(self) -> supervision.Detections:
        """The same, with `tracker_id`, for the `supervision` package, which must be installed."""
        converted = Detections(
            as_boxes([track.box for track in self]),
            np.array([track.score for track in self], float),
            np.array([track.label for track in self], str),
            np.array([track.class_id for track in self], np.int64),
        ).to_supervision()
        converted.tracker_id = np.array([track.id for track in self], np.int64)
        return converted


class Moment(NamedTuple):
    """The tracks of one frame of a clip."""

    frame: int
    time: float
    size: tuple[int, ...]
    """The frame's width and height."""
    tracks: Tracks


def joined(parts: Sequence[Detections]) -> Detections:
    return Detections(
        boxes=np.concatenate([part.boxes for part in parts]),
        scores=np.concatenate([part.scores for part in parts]),
        labels=np.concatenate([part.labels for part in parts]),
        class_id=np.concatenate([part.class_id for part in parts]),
    )


def as_detections(given: Any) -> Detections:
    """From `Detections`, from supervision's, or from rows of x, y, w, h[, score[, class]]."""
    scores: Any
    labels: Any
    class_id: Any
    if isinstance(given, Detections):
        boxes, scores, labels, class_id = given.boxes, given.scores, given.labels, given.class_id
    elif hasattr(given, "xyxy") and hasattr(given, "confidence"):
        corners = as_boxes(given.xyxy)
        boxes = np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]])
        scores, class_id, labels = given.confidence, given.class_id, given.data.get("class_name")
    else:
        try:
            rows = np.array(given, float) if len(given) else np.empty((0, 4))
        except (TypeError, ValueError):
            rows = np.empty(0)
        if rows.ndim != 2 or not 4 <= rows.shape[1] <= 6:
            raise ValueError(
                "detections are a Detections, ours or supervision's, "
                "or rows of x, y, w, h and perhaps a score and a class number"
            )
        boxes, labels = rows[:, :4], None
        scores = rows[:, 4] if rows.shape[1] > 4 else None
        class_id = rows[:, 5] if rows.shape[1] > 5 else None
    scores = np.ones(len(boxes)) if scores is None else np.asarray(scores, float)
    if not (np.isfinite(boxes).all() and (boxes[:, 2:] >= 0).all()):
        raise ValueError("a detection's box is not finite, or has a negative size")
    if not ((scores >= 0) & (scores <= 1)).all():
        raise ValueError("the detections' scores must lie from 0 to 1")
    if class_id is not None and (np.mod(class_id, 1) != 0).any():
        raise ValueError("the detections' classes must be whole numbers")
    if labels is None:
        labels = ["object"] * len(boxes) if class_id is None else np.asarray(class_id, np.int64)
    class_id = np.zeros(len(boxes), np.int64) if class_id is None else class_id
    found = Detections(
        boxes, scores, np.asarray(labels).astype(str), np.asarray(class_id, np.int64)
    )
    return found[boxes[:, 2:].min(axis=1) > 0]
