"""Motion between two frames, by Lucas and Kanade's optical flow on small grey copies.

A box moves by the median of its points, and points that do not flow back to where they came from
have no say: Kalal, Mikolajczyk and Matas, "Forward-Backward Error" (ICPR 2010).
"""

from __future__ import annotations

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from taylorboost.media.images import Image
from taylorboost.vision.boxes import Boxes, around, centres

Points = NDArray[np.float64]

_SEARCH: dict[str, Any] = {"winSize": (11, 11), "maxLevel": 3, "criteria": (3, 12, 0.03)}
_LEAST_POINTS = 6
_LOOK, _CLEARLY_ALIKE = 14, 0.75
_STILL = 0.15  # pixels of a sketch, below which a camera's shift is noise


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
    """Where the points of one sketch lie in the other, and which of them were found."""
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
        < 0.01 * is_free.size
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
    agree = np.hypot(*(shifts - shift).T) < 0.5 + 0.25 * length
    return shift / before.zoom if length > _STILL and agree.mean() > 0.5 else np.zeros(2)


def follow_boxes(
    before: Thumbnail, after: Thumbnail, boxes: Boxes
) -> tuple[Boxes, NDArray[np.bool_]]:
    """The boxes of one frame in the next, and which of them could be followed. The others stay."""
    growth = np.divide(after.grey.shape, before.grey.shape)[::-1]
    followed, held = boxes * np.tile(before.zoom * growth, 2), np.zeros(len(boxes), bool)
    if len(boxes) and before.grey.shape == after.grey.shape:
        points = followed[:, None, :2] + followed[:, None, 2:] * (0.1 + 0.8 * _grid(5))
        there, found = _flow(before, after, points.reshape(-1, 2))
        back, returned = _flow(after, before, there)
        errors = np.hypot(*(back - points.reshape(-1, 2)).T)
        errors = np.where(found & returned, errors, np.inf).reshape(len(boxes), -1)
        for index, (old, new) in enumerate(zip(points, there.reshape(points.shape))):
            box = followed[index]
            good = errors[index] < 1 + 0.03 * box[2:].max()
            if np.count_nonzero(good) >= _LEAST_POINTS:
                followed[index], held[index] = _moved(box, old[good], new[good]), True
    return followed / np.tile(after.zoom, 2), held


def _moved(box: Boxes, old: Points, new: Points) -> Boxes:
    spreads = [np.hypot(*(points - np.roll(points, 3, axis=0)).T) + 1e-6 for points in (old, new)]
    growth = min(max(float(np.median(spreads[1] / spreads[0])), 0.9), 1.1)
    return around(np.median(new - (old - centres(box)) * growth, axis=0), box[2:] * growth)


def look_of(sketch: Thumbnail, box: Boxes, rim: int = 0) -> NDArray[np.float32]:
    """A box's content at a small fixed size, with so many more samples on every side."""
    x, y, width, height = box * np.tile(sketch.zoom, 2)
    across, down, side = width / _LOOK / 2, height / _LOOK / 2, _LOOK + 2 * rim
    matrix = np.array([[across, 0, x - 2 * rim * across], [0, down, y - 2 * rim * down]])
    flags, border = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, cv2.BORDER_REPLICATE
    fine = cv2.warpAffine(sketch.grey, matrix, (2 * side, 2 * side), None, flags, border)
    return cv2.resize(fine, (side, side)).astype(np.float32)


def find_look(sketch: Thumbnail, box: Boxes, look: NDArray[np.float32]) -> tuple[Boxes, float]:
    """The box, or one nearby that is clearly more like `look`; and its correlation with it."""
    rim = 3 * _LOOK // 2
    likeness = cv2.matchTemplate(look_of(sketch, box, rim), look, cv2.TM_CCOEFF_NORMED)
    _, best, _, place = cv2.minMaxLoc(likeness)
    if best < max(_CLEARLY_ALIKE, likeness[rim, rim] + 0.15):
        return box, float(likeness[rim, rim])
    return box + np.append(np.subtract(place, rim) / _LOOK * box[2:], (0, 0)), best
