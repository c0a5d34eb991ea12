"""Following one object from frame to frame."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from taylorboost.boosting.losses import choose
from taylorboost.compute.threads import run_all, thread_count
from taylorboost.media.images import as_array, to_bgr
from taylorboost.vision.boxes import Box
from tracker.single.appearance import Appearance, Sighting
from tracker.single.classifier import WEIGHTINGS
from tracker.single.features import POINTS, Pose
from tracker.single.parameters import Parameters
from tracker.single.search import Search
from tracker.single.shape import Shape
from tracker.single.visibility import Visibility

_VELOCITY_RATE = 0.4
_RECENTRE = 3.2
"""Points from the window's centre, beyond which it looks again: the window fades toward its rim."""
_LEAST_SIDE, _THINNEST = 8.0, 8.0
_WINDOWS_FOR_THREADS = 8


class Tracker:
    """Follows one object, with the calls of OpenCV's trackers.

    Parameters
    ----------
    loss, order, margin
        The boosting that retrains the classifier on every frame.
    threads
        They serve only the search for a lost object.
    weighting
        How the classifier weighs a box's points. It is "boosted" or, to measure what that gains,
        "frozen" after the first frame, or "equal": no classifier at all.
    parameters
        The tuned numbers, for the script that tunes them.
    """

    def __init__(
        self,
        loss: Any = "laplace",
        order: str | None = None,
        *,
        margin: float = 1.0,
        threads: int | None = None,
        weighting: str = "boosted",
        parameters: Parameters | None = None,
    ) -> None:
        self._parameters = parameters or Parameters()
        if weighting not in WEIGHTINGS:
            raise ValueError(f"the weighting must be one of {', '.join(WEIGHTINGS)}")
        self._method = *choose(loss, order, margin), weighting
        self._threads, self._frame_size = thread_count(threads), (0, 0)
        self.confidence = 0.0
        """From 0 to 1. It is near 1 when the last box looks as the object usually does."""

    def init(self, frame: Any, box: Any) -> None:
        """Start on the object in the box `x, y, w, h`, and forget any earlier one."""
        frame = _as_frame(frame)
        x, y, width, height = _checked_box(box, frame.shape)
        # A thin box is followed with some of its surround, and reported without it.
        least = max(_LEAST_SIDE, max(width, height) / _THINNEST)
        self._shares = min(width / least, 1), min(height / least, 1)
        self._frame_size = frame.shape[1], frame.shape[0]
        self._pose = self._last_sure = self._pose_of((x, y, width, height))
        self._appearance = Appearance(frame, self._pose, self._parameters, *self._method)
        first = self._appearance.look(frame, self._pose)
        self._settle(self._pose, first)
        self._shape = Shape(self._appearance, first, self._parameters)
        self._visibility = Visibility(self._parameters)
        self._peeked: np.ndarray | None = None
        self._velocity = 0.0, 0.0
        self.confidence = 1.0
        self._search: Search | None = None

    def update(self, frame: Any) -> tuple[bool, Box]:
        """Whether the object is in sight, and its box. If it is not, the box is the best guess."""
        frame = self._checked(frame)
        sighting = self._look_ahead(frame)
        p, before = self._parameters, self._pose
        visibility = self._visibility
        visibility.judge(sighting.cues)
        if not visibility.is_doubted:
            self._search = None
        elif visibility.prefers((elsewhere := self._look_elsewhere(frame)).cues, sighting.cues):
            sighting, before = elsewhere, elsewhere.pose
        pose = sighting.pose if visibility.in_sight or sighting.cues.strength > p.guess else before
        vx, vy = self._velocity
        self._velocity = (
            vx + _VELOCITY_RATE * (pose.x - before.x - vx),
            vy + _VELOCITY_RATE * (pose.y - before.y - vy),
        )
        if visibility.may_learn:
            trust = min(sighting.cues.match, 1.0) ** p.caution
            pose = self._shape.follow(sighting)
            self._appearance.learn(sighting, trust)
        self._settle(pose, sighting)
        if visibility.may_learn and not visibility.is_doubted:
            self._last_sure = self._pose
        return visibility.in_sight, self._box()

    def peek(self, frame: Any, box: Box) -> Box:
        """Where near this box the object lies. Sets `confidence`, and learns nothing."""
        self._peeked = self._checked(frame)
        sighting = self._appearance.look(self._peeked, self._pose_of(box))
        self._settle(sighting.pose, sighting)
        return self._box()

    def confirm(self, box: Box) -> None:
        """Learn that in the frame of the last `peek`, the object lay at this box's centre."""
        if self._peeked is None:
            raise ValueError("call peek(frame, box) before confirm(box)")
        # Looking again spares each of many trackers from keeping its window.
        sighting = self._appearance.look(self._peeked, self._pose_of(box))
        self._appearance.learn(self._appearance.centred(sighting), 1.0)
        self._peeked = None

    def use_method(self, loss: Any, order: str | None = None) -> None:
        """Go on with another loss and order."""
        self._method = *choose(loss, order), self._method[2]
        if any(self._frame_size):
            self._appearance.classifier.method = self._method[:2]

    def score_map(self) -> tuple[np.ndarray, Box]:
        """The score of a box at each point of the last window, and that window's own box."""
        return self._scores[:POINTS, :POINTS], self._window.scaled(*self._appearance.span).box

    def _checked(self, frame: Any) -> np.ndarray:
        if not any(self._frame_size):
            raise ValueError("call init(frame, box) before update(frame)")
        frame = _as_frame(frame)
        if frame.shape[1::-1] != self._frame_size:
            sizes = "{}×{} to {}×{}".format(*self._frame_size, *frame.shape[1::-1])
            raise ValueError(f"the frame size changed from {sizes}; call init again")
        return frame

    def _pose_of(self, box: Box) -> Pose:
        x, y, width, height = box
        return Pose(
            x + width / 2, y + height / 2, width / self._shares[0], height / self._shares[1]
        )

    def _box(self) -> Box:
        return self._pose.scaled(*self._shares).box

    def _settle(self, pose: Pose, sighting: Sighting) -> None:
        right, bottom = self._frame_size
        longest = 4.0 * max(right, bottom)
        width, height = (min(max(side, _LEAST_SIDE / 2), longest) for side in pose[2:4])
        x, y = min(max(pose.x, 0.0), right), min(max(pose.y, 0.0), bottom)
        self._pose, self._scores = Pose(x, y, width, height, pose.angle), sighting.window.scores
        self._window, self._before = sighting.window.pose, sighting.window.snapshot
        self.confidence = min(sighting.cues.strength, 1.0)

    def _look_ahead(self, frame: np.ndarray) -> Sighting:
        look = functools.partial(self._appearance.look, frame, before=self._before)
        (vx, vy), last, momentum = self._velocity, self._pose, self._parameters.momentum
        sighting = look(Pose(last.x + momentum * vx, last.y + momentum * vy, *last[2:]))
        return look(sighting.pose) if max(map(abs, sighting.offset)) > _RECENTRE else sighting

    def _look_elsewhere(self, frame: np.ndarray) -> Sighting:
        look, lost = self._appearance.look, self._visibility.lost_frames
        if not self._search or lost == 1:
            self._search = Search(self._appearance.span, self._frame_size)
        poses = self._search.windows(self._last_sure, max(lost, 2 * self._visibility.is_wary))
        threads = self._threads if len(poses) > _WINDOWS_FOR_THREADS else 1
        best = max(
            run_all(lambda pose: look(frame, pose, False), poses, threads),
            key=lambda each: each.cues.match if lost else each.cues.support,
        )
        is_promising = lost or best.cues.support > self._parameters.doubt
        return look(frame, best.pose, False) if is_promising else best


def _as_frame(frame: Any) -> np.ndarray:
    """Grey and BGRA stay as they are, so that only the part around the object is converted."""
    array = as_array(frame)
    return array if array.dtype == np.uint8 else to_bgr(array)


def _checked_box(box: Any, shape: tuple[int, ...]) -> Box:
    try:
        x, y, width, height = map(float, box)
    except (TypeError, ValueError):
        raise ValueError(f"a box is four numbers, x, y, w, h, not {box!r}") from None
    text = f"the box {x:g},{y:g},{width:g},{height:g}"
    if not (math.isfinite(x + y + width + height) and min(width, height) >= 0.01):
        raise ValueError(f"{text} has no size")
    if x >= shape[1] or y >= shape[0] or x + width <= 0 or y + height <= 0:
        raise ValueError(f"{text} lies outside the frame of {shape[1]}×{shape[0]} pixels")
    if max(width, height) > 4 * max(shape[:2]):
        raise ValueError(f"{text} is far larger than the frame of {shape[1]}×{shape[0]} pixels")
    return x, y, width, height
