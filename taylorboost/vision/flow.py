"""The camera's motion between two frames, by Lucas and Kanade's optical flow on small copies."""

from __future__ import annotations

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from taylorboost.media.images import Image
from taylorboost.vision.boxes import Boxes

Points = NDArray[np.float64]

_SEARCH: dict[str, Any] = {"winSize": (11, 11), "maxLevel": 3, "criteria": (3, 12, 0.03)}
_LEAST_POINTS = 6  # from which a shift is taken
_STILL = 0.15  # pixels of a thumbnail, below which a camera's shift is noise
_LEAST_CHANGED = 0.01  # share of the pixels that change, if the camera moves
_SHIFT_TOLERANCE = 0.25  # share of the median shift by which a point may differ from it


class Thumbnail(NamedTuple):
    """A small grey copy of a frame."""

    grey: NDArray[np.uint8]
    zoom: Points
    """Its width and height over the frame's."""

    @classmethod
    def of(cls, image: Image, longest: int = 384) -> Thumbnail:
        """At most `longest` pixels across."""
        size = np.array(image.shape[1::-1])
        wanted = np.maximum(np.rint(size * min(longest / size.max(), 1)), 1).astype(int)
        small: Any = image
        if size[0] > 2 * wanted[0]:  # four samples a pixel are smooth enough, and quick
            small = cv2.resize(small, (2 * wanted).tolist())
        small = cv2.resize(cv2.cvtColor(small, cv2.COLOR_BGR2GRAY), wanted.tolist())
        return cls(small, wanted / size)


def _grid(side: int) -> Points:
    """Points spread over the unit square."""
    return (np.indices((side, side)).reshape(2, -1).T + 0.5) / side


def _flow(before: Thumbnail, after: Thumbnail, points: Points) -> tuple[Points, NDArray[np.bool_]]:
    """Where the points of one thumbnail lie in the other, and which of them were found."""
    flow: Any = cv2.calcOpticalFlowPyrLK
    moved, found, _ = flow(before.grey, after.grey, points.astype(np.float32), None, **_SEARCH)
    return moved.astype(float), found.ravel() > 0


def camera_shift(before: Thumbnail, after: Thumbnail, objects: Boxes) -> Points:
    """By how many of the frame's pixels the scene around these objects has moved."""
    is_free = np.ones(before.grey.shape, bool)
    for x, y, width, height in np.ceil(objects * np.tile(before.zoom, 2)).astype(int).tolist():
        is_free[max(y - 2, 0) : max(y + height + 2, 0), max(x - 2, 0) : max(x + width + 2, 0)] = 0
    if (
        np.count_nonzero((cv2.absdiff(before.grey, after.grey) > 10) & is_free)
        < _LEAST_CHANGED * is_free.size
    ):
        return np.zeros(2)
    points = _grid(7) * before.grey.shape[::-1]
    points = points[is_free[tuple(points.astype(int).T[::-1])]]
    if len(points) < _LEAST_POINTS:
        return np.zeros(2)
    moved, found = _flow(before, after, points)
    shifts = (moved - points)[found]
    if len(shifts) < _LEAST_POINTS:
        return np.zeros(2)
    shift = np.sort(shifts, axis=0)[len(shifts) // 2]
    length = np.hypot(*shift)
    agree = np.hypot(*(shifts - shift).T) < 0.5 + _SHIFT_TOLERANCE * length
    return shift / before.zoom if length > _STILL and agree.mean() > 0.5 else np.zeros(2)
