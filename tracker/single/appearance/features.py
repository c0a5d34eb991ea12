"""The feature maps that the tracker's templates see, pooled from the shared channels.

A window of the frame is sampled on a grid of cells. A point of a map pools 3×3 cells, and points
lie two cells apart. Maps are `[row, channel, column]`, with one spare row and column of zeros that
makes their sides a multiple of eight.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from taylorboost.compute import simd
from taylorboost.compute.jit import inlined, kernel
from taylorboost.compute.matrices import Floats
from taylorboost.media.images import to_bgr
from taylorboost.vision.channels import (
    CHANNELS,
    EDGES,
    GREY,
    Tables,
    empty_tables,
    fill_tables,
    lay_grids,
)
from taylorboost.vision.octaves import build_octaves
from tracker.single.pose import Pose

POINTS = 31  # along a side of the search window
SIDE = POINTS + 1  # points along a side of its maps, with the spare one
CELLS = 2 * SIDE  # along a side of its integral table
CENTRE = POINTS // 2  # index of the middle point
OFFSETS = np.arange(SIDE, dtype=np.float32) - CENTRE  # of each point from the middle one
RIM = 4  # points at the window's edge that the classifier reads, but does not judge
SPAN = SIDE - 2 * RIM  # points along a side of the part that it judges

MAPS = CHANNELS - 1  # all channels but that of the edges, which only measures contrast
CONTRAST_FLOOR = 18.0  # levels added to the contrast, so that noise in flat parts stays small
CEILING = 1.0  # the greatest value in a map
_COLOUR_GAIN = 1.25  # multiplies the maps of grey and colour
_GRADIENT_GAIN = 2.9  # multiplies the maps of oriented gradients
GAINS = np.array([_COLOUR_GAIN] * EDGES + [_GRADIENT_GAIN] * (MAPS - EDGES), np.float32)
MID_LEVEL = 128  # of mid-grey, and of a colour channel where there is no colour
_HALF_TINT = 25  # levels of colour at which a colour map reaches half of its range
_LONGEST_STEP = 1.68  # pixels between samples; for a longer step, the frame is first halved
_RUN = 8  # points that are pooled at once
_RUN_CELLS = 2 * _RUN  # cells under them

Grid = NDArray[np.float64]
"""Where cells lie in the frame, as `lay_grids` gives it."""


class Offset(NamedTuple):
    """A place in a search window, in points from its centre."""

    x: float
    y: float


AT_CENTRE = Offset(0.0, 0.0)


def grid_around(pose: Pose, across: float, down: float, points: int) -> Grid:
    """The cells of a square map of so many points, which spans so many times the pose's sides."""
    box = [pose.x - pose.width / 2, pose.y - pose.height / 2, pose.width, pose.height]
    cells = 2 * points + 1
    grids = lay_grids(
        np.array([box]),
        tilts=np.array([pose.angle]),
        columns=cells,
        rows=cells,
        width=2 * points / across,
        height=2 * points / down,
    )
    return grids[0]


def _covering_blocks(middle: float, reach: float, length: int, block: int) -> tuple[int, int]:
    """The first pixel and the number of blocks that cover `middle ± reach`, within `length`."""
    start = int(min(max(middle - reach - block, 0), max(length - 2 * block, 0)))
    pixels = int(min(max(middle + reach - start, 0) + 2 * block, length - start))
    return start, max(pixels // block, 1)


class Crop:
    """The part of a frame around a pose, no finer than needed. The frame's size costs nothing."""

    def __init__(
        self, frame: np.ndarray, pose: Pose, across: float, down: float, step: float
    ) -> None:
        """It spans so many times the pose's sides, and will be sampled `step` pixels apart."""
        cos, sin = abs(math.cos(pose.angle)), abs(math.sin(pose.angle))
        half_width, half_height = across * pose.width / 2, down * pose.height / 2
        reach_x = cos * half_width + sin * half_height
        reach_y = sin * half_width + cos * half_height
        reduction = 2 ** max(math.ceil(math.log2(step / _LONGEST_STEP)), 0)
        top, rows = _covering_blocks(pose.y, reach_y, frame.shape[0], reduction)
        left, columns = _covering_blocks(pose.x, reach_x, frame.shape[1], reduction)
        part = frame[top : top + rows * reduction, left : left + columns * reduction]
        if reduction > 1:
            part = cv2.resize(part, (columns, rows))
        self._corner = np.array([[left, top, 0, 0, 0, 0]], float)  # as a `Grid` states it
        self._reduction = reduction
        self._octaves = build_octaves(to_bgr(part), 1.0)

    def table(self, grid: Grid, points: int) -> Tables:
        """The integral channels on the grid of a map of so many points."""
        cells = 2 * points + 1
        grids = (grid - self._corner) / self._reduction
        # A spare row, because the spare column of the maps is read from past each row's end.
        tables = empty_tables(1, cells, cells + 1)
        return fill_tables(self._octaves, grids, cells, cells, tables)[0]


@inlined
def _point_means(tables: Tables, at: int) -> simd.Vector:
    """The mean of the 3×3 cells at every second column."""
    down = 3 * CHANNELS * tables.shape[2]
    sums = simd.load(tables, at + down + 3, _RUN_CELLS) - simd.load(tables, at + down, _RUN_CELLS)
    sums -= simd.load(tables, at + 3, _RUN_CELLS) - simd.load(tables, at, _RUN_CELLS)
    return simd.cast(simd.every(sums, 0, 2), np.float32) * (1 / 9)


@kernel
def _pool(
    tables: Tables, gains: Floats, floor: float, ceiling: float, edges: Floats, maps: Floats
) -> None:
    side, pitch = len(maps), tables.shape[2]
    down = CHANNELS * pitch
    # `edges` gets the map of edges, with its outermost points repeated all round.
    for row in range(side + 1):
        source_row = row - 1
        if row == 0:
            source_row = 0
        elif row == side:
            source_row = side - 2
        for column in range(0, side, _RUN):
            at = 2 * source_row * down + EDGES * pitch + 2 * column
            simd.store(edges[row], column + 1, _point_means(tables, at))
        edges[row, 0] = edges[row, 1]
        edges[row, side] = edges[row, side - 1]
        edges[row, side + 1] = 0
    for row in range(side - 1):
        for column in range(0, side, _RUN):
            at = 2 * row * down + 2 * column
            is_real = simd.arange(_RUN) < side - 1 - column  # and not the spare column
            contrast = simd.full(np.float32(0), _RUN)
            for neighbour in range(9):
                contrast += simd.load(edges[row + neighbour // 3], column + neighbour % 3, _RUN)
            scale = 1 / (contrast * (1 / 9) + floor)
            for channel in range(MAPS):
                source_channel = channel if channel < EDGES else channel + 1
                value = _point_means(tables, at + source_channel * pitch)
                if channel == GREY:
                    value = (value - MID_LEVEL) * (1 / MID_LEVEL)
                elif channel < EDGES:
                    tint = value - MID_LEVEL
                    value = tint / (simd.absolute(tint) + _HALF_TINT)
                else:
                    value *= scale
                value = simd.minimum(value * gains[channel], ceiling)
                simd.store(maps[row, channel], column, simd.where(is_real, value, 0))


def feature_maps(table: Tables) -> Floats:
    """The maps of what `Crop.table` gave."""
    side = len(table) // 2
    maps = np.zeros((side, MAPS, side), np.float32)
    edges = np.empty((side + 1, side + 2), np.float32)
    _pool(table, GAINS, CONTRAST_FLOOR, CEILING, edges, maps)
    return maps
