"""Following one object from frame to frame."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from taylorboost.boosting.losses import choose
from taylorboost.compute.threads import run_all, thread_count
from taylorboost.media.images import as_array, to_bgr
from taylorboost.vision.boxes import Box, iou
from tracker.single.appearance.classifier import WEIGHTINGS, Method
from tracker.single.appearance.features import POINTS
from tracker.single.appearance.model import AppearanceModel, View
from tracker.single.appearance.motion import GreyWindow
from tracker.single.appearance.window import Candidate
from tracker.single.parameters import Parameters
from tracker.single.pose import Pose
from tracker.single.shape import ShapeEstimator
from tracker.single.sweep import Sweep
from tracker.single.verdict import Evidence, Verdict, VerdictWeights
from tracker.single.visibility import Visibility

_LEAST_GIVEN_SIDE = 0.01  # pixels; a box with a shorter side has no size
_LEAST_FIRST_SIDE = 8.0  # pixels; a smaller box is followed with some of its surround
_LONGEST_FIRST_ASPECT = 8.0  # and so is a box that is longer than this for its width
_LEAST_SIDE = 4.0  # pixels, to which a followed box may shrink
_MOST_FRAME_SIDES = 4.0  # a box is at most so many times as long as the frame
_WARY_EFFORT = 2  # a wary tracker searches as much as one that has been lost for so many frames
_WINDOWS_FOR_THREADS = 8  # up to so many, threads cost more than they gain


class Proposal(NamedTuple):
    """Where a tracker would go in a frame, if no other had a better claim to that place."""

    frame: np.ndarray
    candidate: Candidate
    box: Box
    claim: float
    """High for a good match that lies where the object was heading."""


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
        if weighting not in WEIGHTINGS:
            raise ValueError(f"the weighting must be one of {', '.join(WEIGHTINGS)}")
        self._method = Method(*choose(loss, order, margin), weighting=weighting)
        self._parameters = parameters or Parameters()
        self._threads = thread_count(threads)
        self._frame_size = 0, 0  # until `init`
        self.confidence = 0.0
        """From 0 to 1. It is near 1 when the last box looks as the object usually does."""

    def init(
        self,
        frame: Any,
        box: Any,
        *,
        keyframes: Sequence[tuple[Any, Box]] = (),
        others: Sequence[tuple[Any, Box]] = (),
    ) -> None:
        """Start on the object in the box `x, y, w, h`, and forget any earlier one.

        `keyframes` are further pairs of a frame and the object's box. `others` are such pairs for
        objects that it must not be taken for. The classifier keeps examples of both for good.
        """
        frame = _as_frame(frame)
        box = checked_box(box, frame.shape)
        _, _, width, height = box
        least_side = max(_LEAST_FIRST_SIDE, max(width, height) / _LONGEST_FIRST_ASPECT)
        # The shares of the followed box's sides that are reported
        self._width_share = min(width / least_side, 1)
        self._height_share = min(height / least_side, 1)
        self._frame_size = frame.shape[1], frame.shape[0]
        self._last_sure_pose = self._last_learned_pose = pose = self._pose_of(box)
        self._model = AppearanceModel(frame, pose, self._parameters, self._method)
        if keyframes or others:
            self._model.keep(
                first=(frame, pose),
                keyframes=[self._view(*each) for each in keyframes],
                others=[self._view(*each) for each in others],
            )
        first = self._model.locate(frame, pose)
        self._move_to(pose, first)
        self._shape = ShapeEstimator(self._model, first, self._parameters)
        self._visibility = Visibility(self._parameters)
        self.verdict = Verdict(VerdictWeights())
        """Whether the last box is on the object, and how surely."""
        self._velocity = self._course = 0j  # pixels a frame: of late, and over a longer time
        self._sweep: Sweep | None = None
        self._peeked_frame: np.ndarray | None = None
        self.confidence = 1.0

    def update(self, frame: Any) -> tuple[bool, Box]:
        """Whether the box is on the object, and the box. If it is not, it is the best guess."""
        return self.settle(self.propose(frame))

    def propose(self, frame: Any) -> Proposal:
        """The first half of `update`, which changes nothing. It lets trackers share a frame."""
        frame = self._checked(frame)
        candidate = self._locate_nearby(frame)
        claim = candidate.cues.match - candidate.pose.sizes_from(self._pose.shifted(self._course))
        if not self._visibility.in_sight:
            claim -= self._parameters.return_margin
        return Proposal(frame, candidate, self._box_of(candidate.pose), claim)

    def settle(
        self,
        proposal: Proposal,
        *,
        taken: Sequence[Box] = (),
        others: Sequence[Box] = (),
        may_search: bool = True,
    ) -> tuple[bool, Box]:
        """The second half of `update`.

        `others` are the boxes of the other followed objects. The object cannot lie on those that
        are `taken`, whose trackers have the better claim. Unless it `may_search`, a lost object is
        looked for only where it was.
        """
        p, visibility, origin = self._parameters, self._visibility, self._pose
        frame, candidate = proposal.frame, proposal.candidate
        if taken:
            ahead = origin.shifted(self._course)
            if self._lies_on(ahead, taken):
                return self._pass_behind(ahead, candidate)
            if self._lies_on(candidate.pose, taken):
                candidate = self._model.locate(frame, ahead, previous=self._grey, taken=taken)
        visibility.judge(candidate.cues)
        if visibility.needs_search and may_search:
            elsewhere = self._locate_elsewhere(frame, others)
            if visibility.should_jump(elsewhere.cues, candidate.cues):
                candidate, origin = elsewhere, elsewhere.pose  # a jump is no velocity
        else:
            self._sweep = None
        is_plausible = visibility.in_sight or candidate.cues.short_term > p.least_guess
        pose = candidate.pose if is_plausible else origin
        step = pose.centre - origin.centre
        self._velocity += p.velocity_rate * (step - self._velocity)
        self._course += p.course_rate * (step - self._course)
        rival, unknown_rival = self._model.rivals(candidate, others)
        if visibility.may_learn:
            self._last_learned_pose = pose
            pose = self._shape.follow(candidate)
            trust = min(candidate.cues.match, 1.0) ** p.learning_power
            self._model.learn(candidate, rival, trust)
        evidence = Evidence.of(
            candidate,
            unknown_rival,
            step=pose.sizes_from(self._pose),
            stray=pose.sizes_from(self._last_learned_pose),
            in_sight=visibility.in_sight,
        )
        self.verdict.judge(evidence)
        self._move_to(pose, candidate)
        if visibility.may_learn and not visibility.needs_search:
            self._last_sure_pose = self._pose
        return self.verdict.ok, self._box_of(self._pose)

    def peek(self, frame: Any, box: Box) -> Box:
        """Where near this box the object lies. Sets `confidence`, and learns nothing."""
        self._peeked_frame = self._checked(frame)
        candidate = self._model.locate(self._peeked_frame, self._pose_of(box))
        self._move_to(candidate.pose, candidate)
        return self._box_of(self._pose)

    def confirm(self, box: Box) -> None:
        """Learn that in the frame of the last `peek`, the object lay at this box's centre."""
        if self._peeked_frame is None:
            raise ValueError("call peek(frame, box) before confirm(box)")
        # Locating it again spares each of many trackers from keeping its window.
        candidate = self._model.locate(self._peeked_frame, self._pose_of(box))
        candidate = self._model.centred(candidate)
        rival, _ = self._model.rivals(candidate)
        self._model.learn(candidate, rival, trust=1.0)
        self._peeked_frame = None

    def use_method(self, loss: Any, order: str | None = None) -> None:
        """Go on with another loss and order."""
        self._method = Method(*choose(loss, order), weighting=self._method.weighting)
        if self._has_started:
            self._model.classifier.method = self._method

    def score_map(self) -> tuple[np.ndarray, Box]:
        """The score of a box at each point of the last window, and that window's own box."""
        return self._scores[:POINTS, :POINTS], self._window_pose.scaled(*self._model.span).box

    @property
    def _has_started(self) -> bool:
        return self._frame_size != (0, 0)

    def _checked(self, frame: Any) -> np.ndarray:
        if not self._has_started:
            raise ValueError("call init(frame, box) before update(frame)")
        frame = _as_frame(frame)
        height, width = frame.shape[:2]
        if (width, height) != self._frame_size:
            first_width, first_height = self._frame_size
            raise ValueError(
                f"the frame size changed from {first_width}×{first_height} to {width}×{height}; "
                "call init again"
            )
        return frame

    def _pose_of(self, box: Box) -> Pose:
        x, y, width, height = box
        return Pose(
            x + width / 2, y + height / 2, width / self._width_share, height / self._height_share
        )

    def _box_of(self, pose: Pose) -> Box:
        return pose.scaled(self._width_share, self._height_share).box

    def _view(self, frame: Any, box: Box) -> View:
        frame = self._checked(frame)
        return frame, self._pose_of(checked_box(box, frame.shape))

    def _lies_on(self, pose: Pose, boxes: Sequence[Box]) -> bool:
        overlaps = iou(np.array(self._box_of(pose)), np.array(boxes))
        return bool(overlaps.max() > self._parameters.same_place)

    def _pass_behind(self, ahead: Pose, candidate: Candidate) -> tuple[bool, Box]:
        """Another object hides this one, which keeps its course and learns nothing."""
        self._move_to(ahead, candidate)
        self._last_sure_pose = self._last_learned_pose = self._pose
        self.confidence = 0.0
        self.verdict.note_hidden()
        return self.verdict.ok, self._box_of(self._pose)

    def _move_to(self, pose: Pose, candidate: Candidate) -> None:
        """Take the pose, within limits, and keep what the next frame needs of the window."""
        frame_width, frame_height = self._frame_size
        longest_side = _MOST_FRAME_SIDES * max(self._frame_size)
        self._pose = Pose(
            x=min(max(pose.x, 0.0), frame_width),
            y=min(max(pose.y, 0.0), frame_height),
            width=min(max(pose.width, _LEAST_SIDE), longest_side),
            height=min(max(pose.height, _LEAST_SIDE), longest_side),
            angle=pose.angle,
        )
        window = candidate.window
        self._window_pose, self._scores = window.pose, window.scores
        self._grey = window.grey or GreyWindow.of(window.table, window.grid)
        self.confidence = min(candidate.cues.short_term, 1.0)

    def _locate_nearby(self, frame: np.ndarray) -> Candidate:
        p = self._parameters
        locate = functools.partial(self._model.locate, frame, previous=self._grey)
        candidate = locate(self._pose.shifted(p.momentum * self._velocity))
        # The window fades toward its rim, so a box found there is found again from nearer by.
        if max(abs(candidate.offset.x), abs(candidate.offset.y)) > p.recentre_distance:
            return locate(candidate.pose)
        return candidate

    def _locate_elsewhere(self, frame: np.ndarray, others: Sequence[Box]) -> Candidate:
        lost_frames = self._visibility.lost_frames
        if not self._sweep or lost_frames == 1:
            self._sweep = Sweep(self._model.span, self._frame_size)
        effort = max(lost_frames, _WARY_EFFORT) if self._visibility.is_wary else lost_frames
        poses = self._sweep.next_windows(self._last_sure_pose, effort)
        locate = functools.partial(self._model.locate, frame, is_expected=False, taken=others)
        threads = self._threads if len(poses) > _WINDOWS_FOR_THREADS else 1
        candidates = run_all(locate, poses, threads)
        if lost_frames:
            return locate(max(candidates, key=lambda each: each.cues.match).pose)
        best = max(candidates, key=lambda each: each.cues.long_term)
        return locate(best.pose) if best.cues.long_term > self._parameters.search_below else best


def _as_frame(frame: Any) -> np.ndarray:
    """Grey and BGRA stay as they are, so that only the part around the object is converted."""
    array = as_array(frame)
    return array if array.dtype == np.uint8 else to_bgr(array)


def checked_box(box: Any, shape: tuple[int, ...]) -> Box:
    """The box as floats, if it can be followed in a frame of this shape."""
    try:
        x, y, width, height = map(float, box)
    except (TypeError, ValueError):
        raise ValueError(f"a box is four numbers, x, y, w, h, not {box!r}") from None
    frame_height, frame_width = shape[:2]
    this_box = f"the box {x:g},{y:g},{width:g},{height:g}"
    the_frame = f"the frame of {frame_width}×{frame_height} pixels"
    if not (math.isfinite(x + y + width + height) and min(width, height) >= _LEAST_GIVEN_SIDE):
        raise ValueError(f"{this_box} has no size")
    if x >= frame_width or y >= frame_height or x + width <= 0 or y + height <= 0:
        raise ValueError(f"{this_box} lies outside {the_frame}")
    if max(width, height) > _MOST_FRAME_SIDES * max(frame_width, frame_height):
        raise ValueError(f"{this_box} is far larger than {the_frame}")
    return x, y, width, height
