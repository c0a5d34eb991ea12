"""A search window, the boxes at its points, and the best of them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from taylorboost.boosting.histograms import Bytes
from taylorboost.compute.matrices import Floats
from taylorboost.vision.boxes import Box, around, iou
from taylorboost.vision.channels import Tables
from tracker.single.appearance.cues import Cues, Moments
from tracker.single.appearance.features import CENTRE, OFFSETS, POINTS, Crop, Grid, Offset
from tracker.single.appearance.motion import GreyWindow
from tracker.single.pose import Pose

_PEAK_FLOOR = 0.05  # share of a peak's height that is added before its logarithm is taken


class SearchWindow(NamedTuple):
    """The part of one frame around a pose, as the appearance model sees it."""

    pose: Pose
    crop: Crop
    grid: Grid
    table: Tables
    grey: GreyWindow | None
    """Kept only if motion was measured, since most windows of a search never need it."""
    maps: Floats
    spectrum: Floats
    bins: Bytes
    probabilities: Floats
    scores: Floats
    """Of the box at each point. The object's usual score is 1."""


class Candidate(NamedTuple):
    """The best box in one window."""

    window: SearchWindow
    pose: Pose
    offset: Offset
    score: float
    cues: Cues
    motion: float
    """How much more has moved in the box than in the whole window; 0 if that is unknown."""
    visible_share: float
    """From 0 to 1. It falls when fewer points are likely than at first, as under partial cover."""
    moments: Moments
    """Of the likely points, less those of the first frame."""
    patch: Floats
    """The maps under the correlation filters."""


class Rival(NamedTuple):
    """A box of the window that is not the object."""

    offset: Offset
    score: float


def _subpixel_peak(before: float, at: float, after: float) -> float:
    """How far from the middle one of three scores their peak lies."""
    if at > 0:  # a peak is more like a bell than a parabola, which would cling to whole points
        before, at, after = (
            math.log(max(score / at, 0) + _PEAK_FLOOR) for score in (before, at, after)
        )
    curvature = before - 2 * at + after
    if curvature >= 0:
        return 0.0
    return min(max(0.5 * (before - after) / curvature, -1.0), 1.0)


def best_point(scores: Floats) -> tuple[int, int]:
    """The row and column of the highest score that has neighbours all round."""
    row, column = divmod(int(scores[1 : POINTS - 1, 1 : POINTS - 1].argmax()), POINTS - 2)
    return row + 1, column + 1


def peak_near(scores: Floats, row: int, column: int) -> Offset:
    """Where between the points the peak at this point lies."""
    return Offset(
        column - CENTRE + _subpixel_peak(*scores[row, column - 1 : column + 2].tolist()),
        row - CENTRE + _subpixel_peak(*scores[row - 1 : row + 2, column].tolist()),
    )


def best_rival(scores: Floats, place: Offset, reach_x: float, reach_y: float) -> Rival:
    """The best box that lies more than so many points from a place, along either axis."""

    def within(middle: float, reach: float) -> slice:
        first, last = math.ceil(CENTRE + middle - reach), math.floor(CENTRE + middle + reach)
        return slice(max(first, 0), last + 1)

    clear = scores.copy()
    clear[within(place.y, reach_y), within(place.x, reach_x)] = -np.inf
    row, column = best_point(clear)
    return Rival(Offset(float(column - CENTRE), float(row - CENTRE)), float(clear[row, column]))


def points_on(
    boxes: Sequence[Box], pose: Pose, sides: tuple[float, float], least_iou: float
) -> NDArray[np.bool_]:
    """`[row, column]`: whether the box at that point of the window overlaps any of these boxes.

    The window lies around `pose`, whose `sides` are given in points.
    """
    across, down = OFFSETS * pose.width / sides[0], OFFSETS[:, None] * pose.height / sides[1]
    centres = pose.centre + (across + 1j * down) * np.exp(1j * pose.angle)
    _, _, width, height = pose.box
    own = around(np.dstack([centres.real, centres.imag]), np.array([width, height]))
    return np.any([iou(own, np.array(box)) > least_iou for box in boxes], axis=0)
