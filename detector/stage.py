"""One boosted stage of a detector, and the kernels that run it on integral tables."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from taylorboost import lanes
from taylorboost.jit import inlined, kernel
from taylorboost.vision import haar
from taylorboost.vision.boxes import Boxes
from taylorboost.vision.channels import (
    CHANNELS,
    EDGES,
    LANES,
    Tables,
    empty_tables,
    fill_tables,
    table_pitch,
)
from taylorboost.vision.octaves import Octaves

Singles = NDArray[np.float32]

SCAN_LANES = 32
SCAN_DEPTH = 2
CELL_POWERS = np.array([2, 0, 0] + [1] * (CHANNELS - EDGES))
"""The power of the contrast by which the box regressor divides each channel."""
TREES_AT_ONCE = 4
"""A stage's trees number a multiple of this, so that their walks overlap in the processor."""


class Window(NamedTuple):
    """A grid of cells, with the object's box in its middle. All four are in cells."""

    columns: int
    rows: int
    width: float
    height: float

    def grids(self, boxes: Boxes) -> NDArray[np.float64]:
        """The grids that put these boxes where the object belongs. Negative widths mirror."""
        steps = boxes[:, 2:] / (self.width, self.height)
        grids = np.zeros((len(boxes), 6))
        grids[:, :2] = boxes[:, :2] + (boxes[:, 2:] - steps * (self.columns, self.rows)) / 2
        grids[:, 2::3] = steps
        return grids

    def tables(self, octaves: Octaves, boxes: Boxes, out: Tables | None = None) -> Tables:
        out = empty_tables(len(boxes), self.columns, self.rows) if out is None else out
        return fill_tables(octaves, self.grids(boxes), self.columns, self.rows, out)

    @property
    def core(self) -> tuple[int, int, int, int]:
        """The whole cells under the object, over which contrast is measured."""
        x, y = int((self.columns - self.width) / 2 + 0.5), int((self.rows - self.height) / 2 + 0.5)
        return x, y, self.columns - 2 * x, self.rows - 2 * y

    def contrast_lookup(self, pitch: int) -> haar.Lookups:
        corners = haar.corner_offsets(np.array([EDGES, *self.core]), pitch)
        return np.append(corners, self.core[2] * self.core[3]).astype(np.int32)


@dataclass(frozen=True, eq=False)
class Stage:
    """A soft cascade of complete trees, laid out as `taylorboost.boosting.trees.Tree` is.

    A window goes right where a response exceeds the node's threshold, and is rejected as soon as
    its running score is below `floors[tree]`.
    """

    window: Window
    features: haar.Features
    thresholds: Singles
    leaves: Singles
    floors: Singles
    regressor: Singles
    """`[row, channel, output, column]`: the cells' effects on x, y, log width and log height."""
    regressor_bias: Singles

    @functools.cached_property
    def _prepared(self) -> dict[int, tuple[NDArray, ...]]:
        return {}

    def _cascade(self, pitch: int) -> tuple[NDArray, ...]:
        if pitch not in self._prepared:
            lookups = haar.lookups(self.features, pitch), self.window.contrast_lookup(pitch)
            self._prepared[pitch] = *lookups, self.thresholds, self.leaves, self.floors
        return self._prepared[pitch]

    @functools.cached_property
    def _padded_regressor(self) -> Singles:
        spare = table_pitch(self.window.columns) - self.window.columns
        return np.pad(self.regressor, [(0, 0)] * 3 + [(1, spare - 1)])

    def scan(
        self, table: Tables, columns: int, rows: int, places: NDArray[np.int64], scores: Singles
    ) -> int:
        """Try so many windows of one table. Writes the survivors' places and scores, and counts them."""
        return _scan(table, columns, rows, *self._cascade(table.shape[2]), places, scores)

    def score(self, tables: Tables, scores: Singles | None = None, first_tree: int = 0) -> Singles:
        """The score of each table's one window; minus infinity if rejected.

        Given the `scores` of the trees before `first_tree`, it goes on from there, in place.
        """
        scores = np.zeros(len(tables), np.float32) if scores is None else scores
        _score(tables, *self._cascade(tables.shape[3]), first_tree, scores)
        return scores

    def refine(self, tables: Tables, places: NDArray[np.int64], boxes: Boxes) -> None:
        """Move the boxes of the windows at these places in the tables onto their objects."""
        pitch, regressor = tables.shape[-1], self._padded_regressor
        contrast = self._cascade(pitch)[1]
        _refine(tables.reshape(-1), pitch, places, contrast, regressor, self.regressor_bias, boxes)


@kernel
def _scan(
    table: Tables,
    columns: int,
    rows: int,
    lookups: haar.Lookups,
    contrast: haar.Lookups,
    thresholds: Singles,
    leaves: Singles,
    floors: Singles,
    places: NDArray[np.int64],
    scores: Singles,
) -> int:
    """Neighbouring windows go through all three nodes of each tree together, until none is left."""
    count, one = 0, np.int64(1)
    for row in range(rows):
        for column in range(0, columns, SCAN_LANES):
            at = row * CHANNELS * table.shape[2] + column
            score = lanes.full(np.float32(0), SCAN_LANES)
            gain = haar.contrast_gain(table, at, contrast, one, score)
            alive = lanes.arange(SCAN_LANES) < columns - column
            for tree in range(len(floors)):
                nodes, limit, leaf = lookups[tree], thresholds[tree], leaves[tree]
                root = haar.response(table, at, nodes[0], one, gain) > limit[0]
                left = haar.response(table, at, nodes[1], one, gain) > limit[1]
                right = haar.response(table, at, nodes[2], one, gain) > limit[2]
                score += lanes.where(
                    root,
                    lanes.where(right, lanes.full(leaf[3], SCAN_LANES), leaf[1]),
                    lanes.where(left, lanes.full(leaf[2], SCAN_LANES), leaf[0]),
                )
                alive &= score >= floors[tree]
                if not lanes.bits(alive):
                    break
            survivors = lanes.bits(alive)
            while survivors:
                i = lanes.lowest_bit(survivors)
                places[count], scores[count] = at + i, lanes.lane(score, i)
                count, survivors = count + 1, survivors & (survivors - 1)
    return count


@inlined
def _child(
    table: Tables, lookups: haar.Lookups, limits: Singles, width: int, node: int, gain: lanes.Lanes
) -> int:
    index = np.uint64(width - 1 + node)
    value = haar.response(table, np.int64(0), lookups[index], np.int64(1), gain)
    return node + width * lanes.bits(value > limits[index])


@kernel
def _score(
    tables: Tables,
    lookups: haar.Lookups,
    contrast: haar.Lookups,
    thresholds: Singles,
    leaves: Singles,
    floors: Singles,
    first_tree: int,
    scores: Singles,
) -> None:
    trees = len(floors)
    for i in range(len(tables)):
        table, score = tables[i], scores[i]
        gain = haar.contrast_gain(table, np.int64(0), contrast, np.int64(1), lanes.full(score, 1))
        for tree in range(first_tree, trees, TREES_AT_ONCE):
            a = b = c = d = np.int64(0)
            width = np.int64(1)
            while width < leaves.shape[1]:
                a = _child(table, lookups[tree], thresholds[tree], width, a, gain)
                b = _child(table, lookups[tree + 1], thresholds[tree + 1], width, b, gain)
                c = _child(table, lookups[tree + 2], thresholds[tree + 2], width, c, gain)
                d = _child(table, lookups[tree + 3], thresholds[tree + 3], width, d, gain)
                width *= 2
            for k, node in enumerate((a, b, c, d)):
                score += leaves[tree + k, node]
                score = score if score >= floors[tree + k] else np.float32(-np.inf)
            if score == -np.inf:
                break
        scores[i] = score


@kernel
def _refine(
    table: Tables,
    pitch: int,
    places: NDArray[np.int64],
    contrast: haar.Lookups,
    regressor: Singles,
    bias: Singles,
    boxes: Boxes,
) -> None:
    down = CHANNELS * pitch
    for i in range(len(places)):
        one_gain = haar.contrast_gain(table, places[i], contrast, np.int64(1), lanes.arange(1))
        gain = lanes.full(lanes.lane(one_gain, 0), LANES)
        x = y = wider = taller = lanes.full(np.float32(0), LANES)
        for row in range(len(regressor)):
            for channel in range(CHANNELS):
                effects, before = regressor[row, channel], lanes.full(np.uint16(0), LANES)
                for column in range(0, effects.shape[1], LANES):
                    at = places[i] + row * down + channel * pitch + column
                    sums = lanes.load(table, at + down, LANES) - lanes.load(table, at, LANES)
                    cells = lanes.cast(sums - lanes.shifted(sums, before), np.float32)
                    cells, before = haar.scaled(cells, gain, CELL_POWERS[channel]), sums
                    x += cells * lanes.load(effects[0], column, LANES)
                    y += cells * lanes.load(effects[1], column, LANES)
                    wider += cells * lanes.load(effects[2], column, LANES)
                    taller += cells * lanes.load(effects[3], column, LANES)
        for axis, (shift, growth) in enumerate(((x, wider), (y, taller))):
            size = boxes[i, axis + 2]
            new_size = size * math.exp(_bounded(lanes.total(growth) + bias[axis + 2]))
            boxes[i, axis] += size * _bounded(lanes.total(shift) + bias[axis]) + (size - new_size) / 2
            boxes[i, axis + 2] = new_size


@inlined
def _bounded(change: float) -> float:
    return 0.5 if change > 0.5 else change if change > -0.5 else -0.5
