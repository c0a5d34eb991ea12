"""Boxes as rows of x, y, width, height: their overlap, and the merging of near duplicates."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from taylorboost.compute import simd
from taylorboost.compute.jit import inlined, kernel

Boxes = NDArray[np.float64]
Box = tuple[float, float, float, float]

# The states of a box during suppression
_FREE = 0
_KEPT = 1
_DROPPED = 2


def as_boxes(values: ArrayLike) -> Boxes:
    return np.array(values, dtype=float).reshape(-1, 4)


def centres(boxes: Boxes) -> NDArray[np.float64]:
    return boxes[..., :2] + boxes[..., 2:] / 2


def around(middles: NDArray, sizes: NDArray) -> Boxes:
    return np.concatenate(np.broadcast_arrays(middles - sizes / 2, sizes), axis=-1)


def clipped(boxes: Boxes, width: float, height: float) -> Boxes:
    corners = np.minimum(np.maximum(boxes[:, :2], 0), (width, height))
    ends = np.minimum(np.maximum(boxes[:, :2] + boxes[:, 2:], 0), (width, height))
    return np.concatenate([corners, ends - corners], axis=1)


def pixels_under(box: Sequence[float] | Boxes) -> tuple[slice, slice]:
    """The rows and columns of every pixel that a box touches."""
    x, y, width, height = box
    return (
        slice(max(math.floor(y), 0), max(math.ceil(y + height), 0)),
        slice(max(math.floor(x), 0), max(math.ceil(x + width), 0)),
    )


def area(boxes: Boxes) -> NDArray[np.float64]:
    return boxes[..., 2] * boxes[..., 3]


def intersection(first: Boxes, second: Boxes) -> NDArray[np.float64]:
    low = np.maximum(first[..., :2], second[..., :2])
    high = np.minimum(first[..., :2] + first[..., 2:], second[..., :2] + second[..., 2:])
    sides = np.maximum(high - low, 0)
    return sides[..., 0] * sides[..., 1]


def iou(first: Boxes, second: Boxes) -> NDArray[np.float64]:
    shared = intersection(first, second)
    return shared / np.maximum(area(first) + area(second) - shared, 1e-12)


@inlined
def _first_from(values: NDArray[np.float64], order: NDArray[np.int64], least: float) -> int:
    low, high = 0, len(values)
    while low < high:
        middle = (low + high) >> 1
        is_less = simd.item(values, simd.item(order, middle)) < least
        low, high = (middle + 1, high) if is_less else (low, middle)
    return low


@inlined
def clamp(value: float, low: float, high: float) -> float:
    return high if value > high else value if value > low else low


@inlined
def box_at(boxes: Boxes, index: int) -> Box:
    at = 4 * index
    x, y = simd.item(boxes, at), simd.item(boxes, at + 1)
    return x, y, simd.item(boxes, at + 2), simd.item(boxes, at + 3)


@inlined
def shared_area(first: Box, second: Box) -> float:
    """`intersection`, for kernels."""
    (x, y, width, height), (left, top, across, down) = first, second
    right, bottom = left + across, top + down
    return (clamp(x + width, left, right) - clamp(x, left, right)) * (
        clamp(y + height, top, bottom) - clamp(y, top, bottom)
    )


@kernel
def _merge(
    boxes: Boxes,
    weights: NDArray[np.float64],
    middles: NDArray[np.float64],
    downward: NDArray[np.int64],
    overlap: float,
    inside: float,
    state: NDArray[np.uint8],
    best_first: NDArray[np.int64],
    means: Boxes,
) -> int:
    """Moves the kept indices to the front of `best_first`, and counts them.

    A box meets only those whose `middles` in y lie within it, a run of the order `downward`.
    """
    count = 0
    for rank in range(len(boxes)):
        i = simd.item(best_first, rank)
        if simd.item(state, i) != _FREE:
            continue
        box, mass = box_at(boxes, i), simd.item(weights, i)
        band = range(
            _first_from(middles, downward, box[1]), _first_from(middles, downward, box[1] + box[3])
        )
        verdict = _KEPT
        for place in band:
            j = simd.item(downward, place)
            if simd.item(state, j) == _KEPT:
                other = box_at(boxes, j)
                if shared_area(box, other) > inside * other[2] * other[3]:
                    verdict = _DROPPED
                    break
        state[i] = verdict
        if verdict == _DROPPED:
            continue
        mean = simd.load(boxes, 4 * i, 4)
        for place in band:
            j = simd.item(downward, place)
            if simd.item(state, j) != _FREE:
                continue
            other = box_at(boxes, j)
            shared, other_area = shared_area(box, other), other[2] * other[3]
            union = box[2] * box[3] + other_area - shared
            if shared > overlap * union or shared > inside * other_area:
                state[j] = _DROPPED
                if 2 * shared > union:  # poor matches get no vote
                    mass += simd.item(weights, j)
                    mean += (simd.load(boxes, 4 * j, 4) - mean) * (simd.item(weights, j) / mass)
        simd.store(means, 4 * count, mean)
        best_first[count], count = i, count + 1
    return count


def merge(
    boxes: Boxes, weights: NDArray, overlap: float, inside: float = np.inf
) -> tuple[NDArray[np.int64], Boxes]:
    """Keep the heaviest of each group of boxes. Returns their indices, best first, and mean boxes.

    Boxes belong together if their IoU exceeds `overlap`, or if more than the share `inside` of one
    lies in the other. The weights are positive.
    """
    if len(boxes) < 2:
        return np.arange(len(boxes)), boxes.copy()
    boxes, weights = np.ascontiguousarray(boxes, float), np.ascontiguousarray(weights, float)
    middles = boxes[:, 1] + boxes[:, 3] / 2
    downward, best_first = middles.argsort(kind="stable"), (-weights).argsort(kind="stable")
    state, means = np.zeros(len(boxes), np.uint8), np.empty_like(boxes)
    count = _merge(boxes, weights, middles, downward, overlap, inside, state, best_first, means)
    return best_first[:count], means[:count]


_CLASS_DISTANCE = 1e7  # pixels


def apart_by_class(boxes: Boxes, class_id: NDArray) -> Boxes:
    """Each class moved so far from the others that `merge` joins no boxes of two classes."""
    apart = boxes.copy()
    apart[:, 1] += _CLASS_DISTANCE * class_id
    return apart
