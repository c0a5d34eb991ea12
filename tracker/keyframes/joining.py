"""Joining the forward and the backward run between two keyframes into one path.

Where the runs agree, both are likely right, and their mean is better than either. Where they part,
one has slipped, and the path changes from the forward run to the backward one at the best frame.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import find_objects, label
from scipy.special import expit

from taylorboost.vision.boxes import Boxes, as_boxes, iou
from taylorboost.vision.poses import CENTRE, Floats, boxes_of, poses_of, sizes_of
from tracker.keyframes.runs import Estimate

_AGREEING = 0.25  # IoU above which two boxes are on one object
_LOG_ODDS_WEIGHT = 0.5  # of the log odds, in the logarithm of a box's weight in the mean
_LOG_ODDS_RANGE = (-4.0, 6.0)  # beyond which they tell nothing more
_JUMP_COST = 4.0  # log odds, for each unit of log(1 + sizes) by which the path jumps between runs
_AGREEMENT_GAIN = 3.0  # log odds that a box gains if the other run agrees
_DISAGREEMENT_LOSS = 2.0  # log odds that it loses if not
_LONGEST_BRIDGE = 30  # frames in which both runs are lost, over which the path is a straight line
_DRIFT = 0.15  # the usual error, 1 − IoU, after `_DRIFT_FRAMES` frames without a keyframe
_DRIFT_FRAMES = 100
_DISAGREEMENT_ERROR = 0.5  # of the path, for each unit of 1 − IoU between the runs
_EVEN_ERROR_LOG_ODDS = 2.0  # at which a box is taken to be half wrong


class Run(NamedTuple):
    """One object's estimates in a row of frames."""

    boxes: Boxes
    confidence: Floats
    log_odds: Floats

    @classmethod
    def of(cls, estimates: Sequence[Estimate]) -> Run:
        boxes, confidence, log_odds = zip(*estimates)
        return cls(as_boxes(boxes), np.array(confidence), np.array(log_odds))


def expected_errors(log_odds: Floats | float, frames_from_keyframe: NDArray | int) -> Floats:
    """A guess at each box's 1 − IoU, from one run. It serves to rank frames."""
    drift = _DRIFT * np.sqrt(frames_from_keyframe / _DRIFT_FRAMES)
    return np.minimum(expit(_EVEN_ERROR_LOG_ODDS - log_odds) + drift, 1)


def joined(forward: Run, backward: Run) -> tuple[Run, Floats]:
    """The path in the frames between two keyframes, and its `expected_errors`."""
    length = len(forward.boxes)
    progress = np.arange(1, length + 1) / (length + 1)
    ahead, behind = poses_of(forward.boxes), poses_of(backward.boxes)
    overlaps = iou(forward.boxes, backward.boxes)
    agree = overlaps > _AGREEING
    lead = backward.log_odds.clip(*_LOG_ODDS_RANGE) - forward.log_odds.clip(*_LOG_ODDS_RANGE)
    # The backward run's share. Each run is the better, the nearer it is to its keyframe.
    shares = expit(np.log(progress / (1 - progress)) + _LOG_ODDS_WEIGHT * lead)
    for (apart,) in find_objects(label(~agree)[0]):
        change = _best_change(ahead, behind, lead + np.log(progress / (1 - progress)), apart)
        shares[apart] = np.arange(apart.start, apart.stop) >= change
    poses = ahead + shares[:, None] * (behind - ahead)
    log_odds = forward.log_odds + shares * (backward.log_odds - forward.log_odds)
    log_odds += np.where(agree, _AGREEMENT_GAIN, -_DISAGREEMENT_LOSS)
    _bridge(poses, is_lost=log_odds < 0)
    confidence = forward.confidence + shares * (backward.confidence - forward.confidence)
    errors = expected_errors(log_odds, (length + 1) * progress * (1 - progress) / 2)
    errors = np.minimum(errors + _DISAGREEMENT_ERROR * (1 - overlaps), 1)
    return Run(boxes_of(poses), confidence, log_odds), errors


def _best_change(ahead: Floats, behind: Floats, lead: Floats, apart: slice) -> int:
    """The first frame to take from the backward run, whose log odds `lead` the forward one's."""
    changes = np.arange(apart.start, apart.stop + 1)
    before, after = ahead[(changes - 1).clip(min=0)], behind[changes.clip(max=len(behind) - 1)]
    jumps = np.hypot(*(after - before)[CENTRE].T) / sizes_of(before)
    jumps[(changes == 0) | (changes == len(behind))] = 0  # a keyframe lies on both runs
    costs = np.append(0, lead[apart].cumsum()) + _JUMP_COST * np.log1p(jumps)
    return int(changes[costs.argmin()])


def _bridge(poses: Floats, is_lost: NDArray[np.bool_]) -> None:
    """A lost tracker's box is a wild guess, so a short loss is crossed in a straight line."""
    for (lost,) in find_objects(label(is_lost)[0]):
        count = lost.stop - lost.start
        if lost.start > 0 and lost.stop < len(poses) and count <= _LONGEST_BRIDGE:
            poses[lost] = np.linspace(poses[lost.start - 1], poses[lost.stop], count + 2)[1:-1]
