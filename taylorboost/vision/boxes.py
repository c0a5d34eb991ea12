"""Boxes as rows of x, y, width, height: their overlap, and the merging of near duplicates."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from taylorboost.jit import inlined, kernel

Boxes = NDArray[np.float64]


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
def _first_from(values: NDArray[np.float64], least: float) -> int:
    low, high = 0, len(values)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if values[middle] < least else (low, middle)
    return low


@inlined
def _shared_length(boxes: Boxes, i: int, j: int, axis: int) -> float:
    start, other_start = boxes[i, axis], boxes[j, axis]
    end, other_end = start + boxes[i, axis + 2], other_start + boxes[j, axis + 2]
    length = (end if end < other_end else other_end) - (
        start if start > other_start else other_start
    )
    return length if length > 0 else 0.0


@kernel
def _merge(
    boxes: Boxes,
    middles: NDArray[np.float64],
    weights: NDArray[np.float64],
    best_first: NDArray[np.int64],
    overlap: float,
    inside: float,
    owner: NDArray[np.int64],
    sums: NDArray[np.float64],
) -> None:
    """`boxes` are sorted by their `middles` in y, so each meets only those in its own band."""
    for i in best_first:
        if owner[i] >= 0:
            continue
        owner[i], own_area = i, boxes[i, 2] * boxes[i, 3]
        top, bottom = boxes[i, 1], boxes[i, 1] + boxes[i, 3]
        band = range(_first_from(middles, top), _first_from(middles, bottom))
        for claiming in (False, True):  # first, a box gives way to a better one that it surrounds
            for j in band:
                if j == i or owner[j] != (-1 if claiming else j) or owner[i] != i:
                    continue
                shared = _shared_length(boxes, i, j, 0) * _shared_length(boxes, i, j, 1)
                other_area = boxes[j, 2] * boxes[j, 3]
                alike = shared > overlap * (own_area + other_area - shared)
                if not claiming:
                    owner[i] = j if shared > inside * other_area else i
                elif alike or shared > inside * other_area:
                    owner[j] = i
                    if 2 * shared > own_area + other_area - shared:  # poor matches get no vote
                        for k in range(4):
                            sums[i, k] += weights[j] * boxes[j, k]
                        sums[i, 4] += weights[j]


def merge(
    boxes: Boxes, weights: NDArray, overlap: float, inside: float = np.inf
) -> tuple[NDArray[np.int64], Boxes]:
    """Keep the heaviest of each group of boxes. Returns their indices, best first, and mean boxes.

    Boxes belong together if their IoU exceeds `overlap`, or if more than the share `inside` of one
    lies in the other. The weights are positive.
    """
    middles = boxes[:, 1] + boxes[:, 3] / 2
    order = middles.argsort(kind="stable")
    boxes, weights = boxes[order], weights[order].astype(float)
    best_first = (-weights).argsort(kind="stable")
    owner = np.full(len(boxes), -1)
    sums = np.column_stack([boxes * weights[:, None], weights])
    _merge(boxes, middles[order], weights, best_first, overlap, inside, owner, sums)
    kept = best_first[owner[best_first] == best_first]
    return order[kept], sums[kept, :4] / sums[kept, 4:]
