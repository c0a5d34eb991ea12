"""The kernels that turn a network's maps into boxes, and into tables for Haar features.

They take the fields of `Maps`, and `first` and `classes`: where a model's channels start in a
cell, and how many classes it has. Inside them, `at` is where those channels of one cell start.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from detector.inference.learned.maps import FIRST_CLASS, INSIDE, UNIT
from detector.inference.stage import Window
from taylorboost.compute import simd
from taylorboost.compute.jit import inlined, kernel
from taylorboost.vision.boxes import Box, Boxes, box_at, clamp, shared_area
from taylorboost.vision.channels import LANES, Areas, Tables, table_pitch

Cells = NDArray[np.int16]
Indices = NDArray[np.int64]
Doubles = NDArray[np.float64]

SCAN_WINDOW, SCAN_CHANNELS = Window(3, 3, 1.0, 1.0), 6
"""The proposer sees a cell and its neighbours: the likeliest class, the inside, and the edges."""
BOX_WINDOW, LOOK_CHANNELS = Window(6, 6, 4.0, 4.0), 4
"""The verifier sees, over a box and its surround and for each look: the box's class, the likeliest
other one, the inside, and how well each cell's own box agrees."""
LEAST_LOGIT, LOGIT_LEVELS = -7.0, 24.0
"""A table holds 0..255: so many levels for each unit of log-odds over the least."""
_SIDE, _CORE = BOX_WINDOW.columns, BOX_WINDOW.width
_PITCH = table_pitch(_SIDE)
_AGREEMENT = 0.4  # the IoU from which a cell's box is of the same object


@inlined
def _byte(value: float) -> np.int64:
    return np.int64(clamp(value, 0.0, 255.0))


@kernel
def integrate(table: Tables, tops: Indices, heights: Indices) -> None:
    """Turn so many rows of cells under each top row, which start in column 1, into integrals."""
    _, channels, pitch = table.shape
    for index in range(len(tops)):
        top, rows = simd.item(tops, index) + 1, simd.item(heights, index)
        for line in range(top * channels, (top + rows) * channels):
            before = simd.full(np.uint16(0), LANES)
            for at in range(line * pitch, (line + 1) * pitch, LANES):
                sums = simd.running_sum(simd.load(table, at, LANES)) + before
                before = simd.full(simd.lane(sums, LANES - 1), LANES)
                simd.store(table, at, sums + simd.load(table, at - channels * pitch, LANES))


@inlined
def _channel(cells: Cells, at: int) -> float:
    return simd.item(cells, at) * UNIT


@inlined
def _level(logit: float) -> np.int64:
    return _byte((logit - LEAST_LOGIT) * LOGIT_LEVELS)


@inlined
def _likeliest(cells: Cells, at: int, classes: int, other_than: int) -> float:
    best = LEAST_LOGIT
    for kind in range(classes):
        logit = _channel(cells, at + FIRST_CLASS + kind)
        best = logit if kind != other_than and logit > best else best
    return best


@inlined
def _shape(layout: Indices, index: int) -> tuple[int, int, int]:
    at = 3 * index
    return simd.item(layout, at), simd.item(layout, at + 1), simd.item(layout, at + 2)


@inlined
def _cell_box(cells: Cells, at: int, grid: Box, row: int, column: int) -> Box:
    """In the picture."""
    left, top = math.exp(_channel(cells, at)) - 1, math.exp(_channel(cells, at + 1)) - 1
    right, bottom = math.exp(_channel(cells, at + 2)) - 1, math.exp(_channel(cells, at + 3)) - 1
    width, height = clamp(left + right, 0.1, 1e3), clamp(top + bottom, 0.1, 1e3)
    x = grid[0] + (column + 0.5 + (-left if grid[2] > 0 else right)) * grid[2]
    return x, grid[1] + (row + 0.5 - top) * grid[3], width * grid[3], height * grid[3]


@inlined
def _iou(own: Box, box: Box) -> float:
    shared = shared_area(own, box)
    return shared / (own[2] * own[3] + box[2] * box[3] - shared)


@inlined
def _nearest(place: float, count: int) -> np.int64:
    return np.int64(clamp(place, 0.0, count - 0.5))


@kernel
def fill_scan_table(
    cells: Cells, layout: Indices, first: int, classes: int, areas: Areas, table: Tables
) -> None:
    """Each map into its area of a table of zeros, with its rim repeated once all round."""
    for index in range(len(layout)):
        (start, rows, columns), top = _shape(layout, index), simd.item(areas, 4 * index)
        for row in range(rows + 2):
            line = start + (row - (row > 0) - (row > rows)) * columns
            for column in range(columns + 2):
                at = (line + column - (column > 0) - (column > columns)) * cells.shape[1] + first
                for channel in range(SCAN_CHANNELS):
                    if channel == 0:
                        level = _level(_likeliest(cells, at, classes, classes))
                    elif channel == 1:
                        level = _level(_channel(cells, at + INSIDE))
                    else:
                        level = _byte((_channel(cells, at + channel - 2) + 1) * 50)
                    table[top + row + 1, channel, column + 1] = level


@kernel
def read_boxes(
    cells: Cells, layout: Indices, grids: Doubles, first: int, classes: int,
    which: Indices, rows: Indices, columns: Indices, boxes: Boxes, logits: Doubles,
) -> None:  # fmt: skip
    """The box and the best log-odds of each of these cells, of the maps `which`."""
    for i in range(len(which)):
        index, row, column = which[i], rows[i], columns[i]
        start, _, width = _shape(layout, index)
        at = (start + row * width + column) * cells.shape[1] + first
        simd.store(boxes, 4 * i, simd.of(_cell_box(cells, at, box_at(grids, index), row, column)))
        logits[i] = _likeliest(cells, at, classes, classes)


@kernel
def vote(
    cells: Cells, layout: Indices, grids: Doubles, first: int, classes: int,
    which: Indices, boxes: Boxes, voted: Boxes, peaks: Doubles,
) -> None:  # fmt: skip
    """Poll the cells in the middle of each box whose own boxes agree with it.

    `voted` becomes the mean of their boxes, weighted by the squared odds.
    `peaks[box, class]` starts low and becomes their highest log-odds.
    """
    for i in range(len(which)):
        (start, rows, columns), grid = _shape(layout, which[i]), box_at(grids, which[i])
        box, mass = box_at(boxes, i), 1e-5
        mean = simd.of(box)
        row = _nearest((box[1] + box[3] / 2 - grid[1]) / grid[3], rows)
        column = _nearest((box[0] + box[2] / 2 - grid[0]) / grid[2], columns)
        down, across = np.int64(0.25 * box[3] / grid[3] + 1), np.int64(0.25 * box[2] / grid[3] + 1)
        for y in range(row - down, row + down + 1):
            for x in range(column - across, column + across + 1):
                if not ((y >= 0) & (y < rows) & (x >= 0) & (x < columns)):
                    continue
                at = (start + y * columns + x) * cells.shape[1] + first
                own = _cell_box(cells, at, grid, y, x)
                overlap = _iou(own, box)
                if overlap < _AGREEMENT:
                    continue
                for kind in range(classes):
                    logit = _channel(cells, at + FIRST_CLASS + kind)
                    if logit > simd.item(peaks, i * classes + kind):
                        peaks[i, kind] = logit
                best = _likeliest(cells, at, classes, classes)
                weight = math.exp(2 * best) * (overlap * overlap) * (overlap * overlap)
                mass += weight
                mean += (simd.of(own) - mean) * (weight / mass)
        simd.store(voted, 4 * i, mean)


@kernel
def fill_box_tables(
    cells: Cells, layout: Indices, grids: Doubles, first: int, classes: int,
    which: Indices, boxes: Boxes, class_id: Indices, summary: Doubles, tables: Tables,
) -> None:  # fmt: skip
    """Into tables of zeros: a flat channel for each of `summary[box]`, then each look's channels.

    `which[box, look]` is the map of that look.
    """
    count, height, channels, pitch = tables.shape
    flats, down = summary.shape[1], channels * pitch
    for i in range(count):
        box, kind, corner = box_at(boxes, i), simd.item(class_id, i), (i * height + 1) * down + 1
        for channel in range(flats):
            flat = simd.full(np.uint16(_byte(simd.item(summary, i * flats + channel))), _SIDE)
            for row in range(_SIDE):
                simd.store(tables, corner + row * down + channel * pitch, flat)
        for look in range(which.shape[1]):
            index = simd.item(which, i * which.shape[1] + look)
            (start, rows, columns), grid = _shape(layout, index), box_at(grids, index)
            for row in range(_SIDE):
                y = box[1] + box[3] * (0.5 + (row + 0.5 - _SIDE / 2) / _CORE)
                line, last = _nearest((y - grid[1]) / grid[3], rows), -1
                target = corner + row * down + (flats + LOOK_CHANNELS * look) * pitch
                levels = simd.full(np.uint16(0), LOOK_CHANNELS)
                for column in range(_SIDE):
                    x = box[0] + box[2] * (0.5 + (column + 0.5 - _SIDE / 2) / _CORE)
                    across = _nearest((x - grid[0]) / grid[2], columns)
                    if across != last:  # a small box meets each cell several times
                        at = (start + line * columns + across) * cells.shape[1] + first
                        own = _level(_channel(cells, at + FIRST_CLASS + kind))
                        rival = _level(_likeliest(cells, at, classes, kind))
                        inside = _level(_channel(cells, at + INSIDE))
                        agreement = _byte(255 * _iou(_cell_box(cells, at, grid, line, across), box))
                        levels = simd.cast(simd.of((own, rival, inside, agreement)), np.uint16)
                        last = across
                    simd.scatter(tables, target + column, _PITCH, 1, levels)
