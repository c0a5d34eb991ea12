"""Integral images of grey, colour, edge and orientation channels, over any grid of cells.

A cell is 2×2 samples, and holds 0..255 in each channel. A table is `[row, channel, column]`, in
16 bits that wrap around: the sum of any rectangle of at most 257 cells still comes out right.
"""

from __future__ import annotations

import functools
import math

import numpy as np
from numpy.typing import NDArray

from taylorboost.compute import simd
from taylorboost.compute.jit import inlined, kernel
from taylorboost.vision.octaves import LANES, Octaves, octave_for, sample

Tables = NDArray[np.uint16]
Areas = NDArray[np.int64]
"""Parts of one large table, each a table of its own: first row, first column, columns and rows."""

# The fixed channels, in their order
GREY = 0
BLUENESS = 1
REDNESS = 2
EDGES = 3
FIRST_ORIENTATION = 4
CHANNELS = 10
CHANNEL_SETS = {
    "grey": (GREY,),
    "edges": (GREY, *range(EDGES, CHANNELS)),
    "colour": tuple(range(CHANNELS)),
}

EDGE_GAIN = 3.3  # the square root of the steepest gradient, four times over, just fits a byte
COLOUR_GAIN = 0.8
_PAIR = 2 * LANES
_LEAD = 2  # unused samples before each line, read for the table's first column
BLUE_LUMA = 0.114  # the share of blue in grey, by ITU-R BT.601
RED_LUMA = 0.299  # likewise of red


def directions(count: int, signed: bool) -> NDArray[np.float32]:
    """Orientation channels. Unsigned ones do not tell a dark-to-light edge from its opposite."""
    spacing = (2 if signed else 1) * math.pi / count
    angles = np.arange(count) * spacing
    opposite = np.full(count, 0 if signed else -1)
    columns = np.cos(angles), np.sin(angles), opposite, np.full(count, math.cos(spacing))
    return np.column_stack(columns).astype(np.float32)


ORIENTATIONS = directions(CHANNELS - FIRST_ORIENTATION, signed=False)


def table_pitch(columns: int) -> int:
    return -(-(columns + 1) // LANES) * LANES


def empty_tables(count: int, columns: int, rows: int, channels: int = CHANNELS) -> Tables:
    return np.empty((count, rows + 1, channels, table_pitch(columns)), np.uint16)


@kernel
def _lay_grids(
    boxes: NDArray, tilts: NDArray, columns: int, rows: int, width: float, height: float,
    grids: NDArray,
) -> None:  # fmt: skip
    for i in range(len(boxes)):
        box = boxes[i]
        grid = grids[i]
        cos = math.cos(tilts[i])
        sin = math.sin(tilts[i])
        across, down = box[2] / width, box[3] / height
        grid[2], grid[3], grid[4], grid[5] = across * cos, across * sin, -down * sin, down * cos
        grid[0] = box[0] + (box[2] - grid[2] * columns - grid[4] * rows) / 2
        grid[1] = box[1] + (box[3] - grid[3] * columns - grid[5] * rows) / 2


def lay_grids(
    boxes: NDArray, tilts: NDArray | None, columns: int, rows: int, width: float, height: float
) -> NDArray[np.float64]:
    """One grid of `columns` by `rows` cells around the centre of each box, for `fill_areas`.

    A box takes up `width` by `height` cells. A negative box width mirrors its grid, and a tilt
    turns it clockwise, in radians.
    """
    grids = np.empty((len(boxes), 6))
    tilts = np.zeros(len(boxes)) if tilts is None else np.ascontiguousarray(tilts, float)
    boxes = np.ascontiguousarray(boxes, float)
    _lay_grids(boxes, tilts, columns, rows, float(width), float(height), grids)
    return grids


@inlined
def _sample_line(
    octave: tuple, x: float, y: float, dx: float, dy: float, count: int, line: NDArray[np.float32]
) -> None:
    for i in range(0, count, LANES):
        steps = simd.arange(LANES) + i
        blue, green, red = sample(octave[0], octave[1], octave[2], steps * dx + x, steps * dy + y)
        grey = green + (blue - green) * BLUE_LUMA + (red - green) * RED_LUMA
        simd.store(line[GREY], _LEAD + i, grey)
        simd.store(line[BLUENESS], _LEAD + i, blue - grey)
        simd.store(line[REDNESS], _LEAD + i, red - grey)


@inlined
def _add_cells(
    table: Tables, row: int, channel: int, left: int, column: int,
    samples: simd.Vector, offset: float,
) -> None:  # fmt: skip
    """Pool a run of samples that lie in both lines of a row of cells, and integrate them."""
    pooled = simd.every(samples, 0, 2) + simd.every(samples, 1, 2) + (offset + 0.5)
    cells = simd.cast(simd.cast(simd.minimum(simd.maximum(pooled, 0), 255), np.int32), np.uint16)
    above = table[row, channel]
    here = table[row + 1, channel]
    at = left + column
    before = here[at - 1] - above[at - 1] if column else np.uint64(0)
    simd.store(here, at, simd.running_sum(cells) + before + simd.load(above, at, LANES))


@inlined
def _gradient(above: NDArray, line: NDArray, below: NDArray, i: int) -> tuple:
    """Both slopes and their length, scaled so that the length is the true length's square root."""
    dx = simd.load(line, i + 1, _PAIR) - simd.load(line, i - 1, _PAIR)
    dy = simd.load(below, i, _PAIR) - simd.load(above, i, _PAIR)
    length = simd.sqrt(dx * dx + dy * dy)
    scale = EDGE_GAIN / simd.sqrt(length + 1)
    return dx * scale, dy * scale, length * scale


@inlined
def _along(gradient: tuple, direction: NDArray[np.float32]) -> simd.Vector:
    """In proportion to the gradient's length if it points this way, and 0 at the next direction."""
    part = gradient[0] * direction[0] + gradient[1] * direction[1]
    return simd.maximum(simd.maximum(part, part * direction[2]) - gradient[2] * direction[3], 0)


@kernel
def _fill(
    original: NDArray[np.uint8],
    halvings: NDArray[np.uint8],
    layout: NDArray[np.int64],
    grids: NDArray[np.float64],
    areas: Areas,
    orientations: NDArray[np.float32],
    table: Tables,
    lines: NDArray[np.float32],
) -> None:
    octaves = Octaves(original, halvings, layout)
    for index in range(len(grids)):
        grid, area = grids[index], areas[index]
        top, left, columns, rows = area[0], area[1], area[2], area[3]
        width = (columns + LANES) // LANES * LANES
        octave = octave_for(octaves, math.sqrt(abs(grid[2] * grid[5] - grid[3] * grid[4])) / 2)
        step = octave[3] / 2
        across_x = grid[2] * step
        across_y = grid[3] * step
        down_x = grid[4] * step
        down_y = grid[5] * step
        # The samples begin one before the grid's corner, for the gradient.
        x = grid[0] * octave[3] - 0.5 - (across_x + down_x) / 2
        y = grid[1] * octave[3] - 0.5 - (across_y + down_y) / 2
        for channel in range(table.shape[1]):
            for column in range(left, left + width, LANES):
                simd.store(table[top, channel], column, simd.full(np.uint16(0), LANES))
        for line in range(2 * rows + 2):
            start_x, start_y = x + line * down_x, y + line * down_y
            _sample_line(
                octave, start_x, start_y, across_x, across_y, 2 * columns + 2, lines[line & 3]
            )
            if line < 3 or not line & 1:
                continue
            row = top + ((line - 3) >> 1)
            above, upper = lines[(line - 3) & 3], lines[(line - 2) & 3]
            lower, below = lines[(line - 1) & 3], lines[line & 3]
            for column in range(0, width, LANES):
                i = _LEAD + 2 * column - 1
                for channel in range(EDGES):
                    both = simd.load(upper[channel], i, _PAIR) + simd.load(lower[channel], i, _PAIR)
                    gain, offset = (0.25, 0.0) if channel == GREY else (COLOUR_GAIN / 4, 128.0)
                    _add_cells(table, row, channel, left, column, both * gain, offset)
                first = _gradient(above[GREY], upper[GREY], lower[GREY], i)
                second = _gradient(upper[GREY], lower[GREY], below[GREY], i)
                _add_cells(table, row, np.int64(EDGES), left, column, first[2] + second[2], 0.0)
                gain = 1 / (1 - orientations[0, 3])
                for k in range(len(orientations)):
                    both = (_along(first, orientations[k]) + _along(second, orientations[k])) * gain
                    _add_cells(table, row, FIRST_ORIENTATION + k, left, column, both, 0.0)


def fill_areas(
    octaves: Octaves,
    grids: NDArray[np.float64],
    areas: Areas,
    table: Tables,
    orientations: NDArray[np.float32] = ORIENTATIONS,
) -> None:
    """Fill one area for each grid. An area takes `rows + 1` by `table_pitch(columns)` entries.

    A grid is six numbers in pixels: its top left corner, a cell's step along a row, and a cell's
    step down a column. Entry `[r, channel, c]` sums the cells above row r and left of column c,
    plus an amount for each row that cancels in every rectangle.
    """
    lines = np.zeros((4, 3, 2 * table.shape[2] + LANES), np.float32)
    _fill(*octaves, grids, areas, orientations, table, lines)


@functools.lru_cache(maxsize=512)
def _stacked(count: int, height: int, columns: int, rows: int) -> Areas:
    areas = np.full((count, 4), (0, 0, columns, rows))
    areas[:, 0] = height * np.arange(count)
    return areas


def fill_tables(
    octaves: Octaves,
    grids: NDArray[np.float64],
    columns: int,
    rows: int,
    tables: Tables,
    orientations: NDArray[np.float32] = ORIENTATIONS,
) -> Tables:
    """Fill one table for each grid. The tables may be larger, and more, than needed."""
    count, height, channels, pitch = tables.shape
    if (
        count < len(grids)
        or height <= rows
        or pitch < table_pitch(columns)
        or channels != FIRST_ORIENTATION + len(orientations)
    ):
        raise ValueError("the tables are too small for the grids")
    areas = _stacked(len(grids), height, columns, rows)
    fill_areas(octaves, grids, areas, tables.reshape(-1, channels, pitch), orientations)
    return tables[: len(grids)]


def cell_values(tables: Tables, columns: int) -> NDArray[np.uint16]:
    """Undo the integration: `[table, row, channel, column]`."""
    return np.diff(np.diff(tables[..., : columns + 1], axis=1), axis=3)
