"""Running the tracker through a whole clip."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from taylorboost.media.images import Image
from taylorboost.media.video import Frame
from taylorboost.vision.boxes import Box, Boxes
from tracker.single.tracker import Tracker

log = logging.getLogger(__name__)


class Step(NamedTuple):
    frame: Frame
    box: Box
    confidence: float
    ok: bool
    seconds: float
    """That `update` took."""


def follow(
    tracker: Tracker, frames: Iterable[Frame], first_box: Callable[[Frame], Box | None]
) -> Iterator[Step]:
    """From the first frame for which `first_box` gives one."""
    started = False
    for frame in frames:
        if started:
            before = time.perf_counter()
            ok, box = tracker.update(frame.image)
            yield Step(frame, box, tracker.confidence, ok, time.perf_counter() - before)
        elif (start := first_box(frame)) is not None:
            tracker.init(frame.image, start)
            started = True
            yield Step(frame, start, 1.0, True, 0.0)
    if not started:
        raise ValueError("the truth has no box for any frame of the clip")


def truth_at(truth: Boxes, frame: Frame) -> Boxes:
    return truth[frame.number] if frame.number < len(truth) else np.full(4, np.nan)


def box_from_truth(truth: Boxes, frame: Frame) -> Box | None:
    x, y, width, height = truth_at(truth, frame).tolist()
    return None if np.isnan(x) else (x, y, width, height)


def box_from_picture(image: Image, threads: int | None) -> Box:
    """The best face; or else the box that the user drags."""
    from detector import Detector
    from taylorboost.media.display import dragged_box

    if len(faces := Detector.load("face", threads).detect(image)):
        log.info("Following the face at %s", ",".join(f"{value:.0f}" for value in faces.boxes[0]))
        x, y, width, height = faces.boxes[0].tolist()
        return x, y, width, height
    if box := dragged_box(image, "the object"):
        return box
    raise ValueError(
        "there is no truth file and no face in the first frame: give the object with --box X,Y,W,H"
    )
