"""The kernels that run a stage's trees and its box regressor on integral tables.

Windows go through a tree 32 at a time, and all take every node. That is more work than walking one
path each, but vectors make it many times faster.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taylorboost.compute import simd
from taylorboost.compute.jit import inlined, kernel
from taylorboost.vision import haar
from taylorboost.vision.boxes import Boxes, clamp
from taylorboost.vision.channels import CHANNELS, EDGES, LANES, Areas, Tables
from taylorboost.vision.groups import GROUP, Places, gather_group

Floats = NDArray[np.float32]

CELL_POWERS = np.array([2, 0, 0] + [1] * (CHANNELS - EDGES))
"""The power of the contrast by which the box regressor divides each channel."""


@inlined
def _run_trees(
    table: Tables, at: int, trees: tuple, first: int, stop: int, score: simd.Vector, gains: Floats
) -> simd.Vector:
    """Add trees to the scores of the windows from `at` on. Rejected ones get minus infinity."""
    lookups, core, thresholds, leaves, cutoffs = trees
    haar.prepare_gains(table, at, core, gains)
    last = leaves.shape[1] >> 1
    for tree in range(first, stop):
        node = simd.full(np.int16(0), GROUP)
        width = np.int64(1)
        index = tree * (2 * last - 1)
        while width < last:
            for k in range(width):
                right = haar.response(table, at, lookups, index + k, gains) > simd.item(
                    thresholds, index + k
                )
                node = simd.where(right & (node == k), node + width, node)
            width, index = 2 * width, index + width
        leaf = score
        for k in range(last):
            right = haar.response(table, at, lookups, index + k, gains) > simd.item(
                thresholds, index + k
            )
            left = 2 * last * tree + k
            value = simd.where(
                right, simd.repeat(leaves, left + last, GROUP), simd.item(leaves, left)
            )
            leaf = simd.where(node == k, value, leaf)
        score += leaf
        alive = score >= simd.item(cutoffs, tree)
        score = simd.where(alive, score, -np.inf)
        if not simd.bits(alive):
            break
    return score


@inlined
def _keep(
    score: simd.Vector, starts: Places, origin: int, count: int, places: Places, scores: Floats
) -> int:
    survivors = simd.bits(score > -np.inf)
    while survivors:
        i = simd.lowest_bit(survivors)
        places[count] = origin + starts[i]
        scores[count] = simd.lane(score, i)
        count, survivors = count + 1, survivors & (survivors - 1)
    return count


@kernel
def scan(
    table: Tables, row_pitch: int, areas: Areas, trees: tuple, stop: int,
    gains: Floats, starts: Places, places: Places, scores: Floats,
) -> int:  # fmt: skip
    """Run the first trees on the windows that start in the areas. Writes and counts survivors."""
    count: Any = np.int64(0)
    for i in range(GROUP):
        starts[i] = i
    for k in range(len(areas)):
        top, left, columns = areas[k, 0], areas[k, 1], areas[k, 2]
        for row in range(top, top + areas[k, 3]):
            for column in range(0, columns, GROUP):
                at = row * row_pitch + left + column
                real = simd.arange(GROUP) < columns - column
                score = simd.where(real, simd.full(np.float32(0), GROUP), -np.inf)
                score = _run_trees(table, at, trees, np.int64(0), stop, score, gains)
                count = _keep(score, starts, at, count, places, scores)
    return count


@kernel
def sift(
    tables: Tables, pitch: int, count: int, trees: tuple, first: int, group: Tables,
    gains: Floats, starts: Places, places: Places, scores: Floats,
) -> int:  # fmt: skip
    """Run the trees from `first` on at `count` places, and keep only the survivors, in order.

    They are regrouped ever less often, as they thin out. `scores` has a group's room to spare.
    """
    total = len(trees[4])
    while first < total and count:
        stop = 3 * first + 96
        stop = total if stop > total or count <= GROUP else stop
        kept: Any = np.int64(0)
        for begin in range(0, count, GROUP):
            for i in range(GROUP):
                starts[i] = places[begin + i if begin + i < count else begin]
            gather_group(tables, pitch, starts, group)
            score = simd.where(
                simd.arange(GROUP) < count - begin, simd.load(scores, begin, GROUP), -np.inf
            )
            score = _run_trees(simd.flat(group), np.int64(0), trees, first, stop, score, gains)
            kept = _keep(score, starts, np.int64(0), kept, places, scores)
        first, count = stop, kept
    return count


@kernel
def refine(
    table: Tables,
    pitch: int,
    places: Places,
    core: haar.Lookups,
    regressor: Floats,
    bias: Floats,
    boxes: Boxes,
) -> None:
    down = CHANNELS * pitch
    for i in range(len(places)):
        gain = simd.lane(haar.contrast_gain(table, places[i], core, simd.arange(1)), 0)
        x = y = wider = taller = simd.full(np.float32(0), LANES)
        for channel in range(CHANNELS):
            power = CELL_POWERS[channel]
            scale = gain * gain if power == 2 else gain if power == 1 else np.float32(1)
            for row in range(len(regressor)):
                effects = regressor[row, channel]
                before = simd.full(np.uint16(0), LANES)
                for column in range(0, effects.shape[1], LANES):
                    at = places[i] + row * down + channel * pitch + column
                    sums = simd.load(table, at + down, LANES) - simd.load(table, at, LANES)
                    cells = simd.cast(sums - simd.shifted(sums, before), np.float32) * scale
                    before = sums
                    x += cells * simd.load(effects[0], column, LANES)
                    y += cells * simd.load(effects[1], column, LANES)
                    wider += cells * simd.load(effects[2], column, LANES)
                    taller += cells * simd.load(effects[3], column, LANES)
        for axis, (shift, growth) in enumerate(((x, wider), (y, taller))):
            size = boxes[i, axis + 2]
            new_size = size * math.exp(clamp(simd.total(growth) + bias[axis + 2], -0.5, 0.5))
            move = clamp(simd.total(shift) + bias[axis], -0.5, 0.5)
            boxes[i, axis] += size * move + (size - new_size) / 2
            boxes[i, axis + 2] = new_size
