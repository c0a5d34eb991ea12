"""The kernels that turn a network's maps into boxes, and into tables for Haar features.

They take the fields of `Maps`, and `classes`: the channel of each of a model's classes. Inside
them, `at` is where one cell's channels start.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from detector.inference.learned.maps import INSIDE
from detector.inference.stage import Window
from taylorboost.compute import simd
from taylorboost.compute.jit import inlined, kernel
from taylorboost.network.description import Floats
from taylorboost.vision.boxes import Box, Boxes, box_at, clamp, shared_area
from taylorboost.vision.channels import LANES, Areas, Tables, table_pitch

Indices = NDArray[np.int64]
Doubles = NDArray[np.float64]

SCAN_WINDOW = Window(3, 3, 1.0, 1.0)
SCAN_CHANNELS = 6
"""The proposer sees a cell and its neighbours: the likeliest class, the inside, and the edges."""
BOX_WINDOW = Window(6, 6, 4.0, 4.0)
MAP_CHANNELS = 4
"""The verifier sees, over a box and its surround: the box's class, the likeliest other one, the
inside, and how well each cell's own box agrees."""
LEAST_LOGIT = -7.0  # log-odds below this are all alike
LOGIT_LEVELS = 24.0
"""A table holds 0..255: so many levels for each unit of log-odds over the least."""
_EDGE_LEVELS = 50.0  # the same for the logarithm of an edge's distance, from −1
_SIDE = BOX_WINDOW.columns
_CORE = BOX_WINDOW.width
_PITCH = table_pitch(_SIDE)
_AGREEMENT = 0.4  # the IoU from which a cell's box is of the same object
_FULL_AGREEMENT = 0.8  # below this IoU, a cell's log-odds count for less...
_DISCOUNT = 10.0  # ...by so much for each unit of IoU, so that a loose box gets no borrowed score
_POLLED = 0.25  # of a box's size: how far from its centre cells have a vote
_MOST_CELLS_ACROSS = 12  # a map on which a box is larger did not learn to find it
_LAYOUT_COLUMNS = 4
_SHORTEST_SIDE = 0.1  # cells, of a box
_LONGEST_SIDE = 1e3  # cells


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
def _channel(cells: Floats, at: int) -> float:
    return float(simd.item(cells, at))


@inlined
def _level(logit: float) -> np.int64:
    return _byte((logit - LEAST_LOGIT) * LOGIT_LEVELS)


@inlined
def _likeliest(cells: Floats, at: int, classes: Indices, other_than: int) -> float:
    """The highest log-odds of the classes, but for the one in the channel `other_than`."""
    best = LEAST_LOGIT
    for index in range(len(classes)):
        channel = simd.item(classes, index)
        logit = _channel(cells, at + channel)
        best = logit if (channel != other_than) & (logit > best) else best
    return best


@inlined
def _shape(layout: Indices, index: int) -> tuple[int, int, int]:
    at = _LAYOUT_COLUMNS * index
    return simd.item(layout, at), simd.item(layout, at + 1), simd.item(layout, at + 2)


@inlined
def _cell_box(cells: Floats, at: int, size: float, row: int, column: int) -> Box:
    """In the picture, for a cell of this size."""
    left, top = math.exp(_channel(cells, at)) - 1, math.exp(_channel(cells, at + 1)) - 1
    right, bottom = math.exp(_channel(cells, at + 2)) - 1, math.exp(_channel(cells, at + 3)) - 1
    width = clamp(left + right, _SHORTEST_SIDE, _LONGEST_SIDE)
    height = clamp(top + bottom, _SHORTEST_SIDE, _LONGEST_SIDE)
    return (column + 0.5 - left) * size, (row + 0.5 - top) * size, width * size, height * size


@inlined
def _iou(own: Box, box: Box) -> float:
    shared = shared_area(own, box)
    return shared / (own[2] * own[3] + box[2] * box[3] - shared)


@inlined
def _nearest(place: float, count: int) -> np.int64:
    return np.int64(clamp(place, 0.0, count - 0.5))


@kernel
def fill_scan_table(
    cells: Floats, layout: Indices, classes: Indices, areas: Areas, table: Tables
) -> None:
    """Each map into its area of a table of zeros, with its rim repeated once all round."""
    _, channels, pitch = table.shape
    for index in range(len(layout)):
        (start, rows, columns), top = _shape(layout, index), simd.item(areas, 4 * index)
        for row in range(rows + 2):
            line = start + _nearest(row - 1.0, rows) * columns
            for column in range(columns + 2):
                at = (line + _nearest(column - 1.0, columns)) * cells.shape[1]
                target = (top + row + 1) * channels * pitch + column + 1
                best = _level(_likeliest(cells, at, classes, np.int64(-1)))
                simd.store(table, target, simd.full(np.uint16(best), 1))
                inside = _level(_channel(cells, at + INSIDE))
                simd.store(table, target + pitch, simd.full(np.uint16(inside), 1))
                for edge in range(4):
                    level = _byte((_channel(cells, at + edge) + 1) * _EDGE_LEVELS)
                    simd.store(table, target + (2 + edge) * pitch, simd.full(np.uint16(level), 1))


@kernel
def read_boxes(
    cells: Floats, layout: Indices, cell_sizes: Doubles, classes: Indices,
    which: Indices, rows: Indices, columns: Indices, boxes: Boxes, logits: Doubles,
) -> None:  # fmt: skip
    """The box and the best log-odds of each of these cells, of the maps `which`."""
    for i in range(len(which)):
        index, row, column = which[i], rows[i], columns[i]
        start, _, width = _shape(layout, index)
        at = (start + row * width + column) * cells.shape[1]
        size = simd.item(cell_sizes, index)
        simd.store(boxes, 4 * i, simd.of(_cell_box(cells, at, size, row, column)))
        logits[i] = _likeliest(cells, at, classes, np.int64(-1))


@kernel
def vote(
    cells: Floats, layout: Indices, cell_sizes: Doubles, classes: Indices,
    which: Indices, boxes: Boxes, voted: Boxes, peaks: Doubles, support: Doubles,
) -> None:  # fmt: skip
    """Poll the cells in the middle of each box whose own boxes agree with it.

    They are those of its map `which`, and of the other maps of that level that suit its size.
    `voted` becomes the mean of their boxes, weighted by the squared odds and by their agreement.
    `support` becomes the sum of those weights. `peaks[box, class]` starts low and becomes their
    highest log-odds, each discounted by its disagreement.
    """
    for i in range(len(which)):
        box, mass = box_at(boxes, i), 1e-5
        mean, own_map = simd.of(box), simd.item(which, i)
        for index in range(len(layout)):
            (start, rows, columns), size = _shape(layout, index), simd.item(cell_sizes, index)
            suits = box[2] * box[3] < (_MOST_CELLS_ACROSS * size) ** 2
            if index != own_map and not (suits and layout[index, 3] == layout[own_map, 3]):
                continue
            row = _nearest((box[1] + box[3] / 2) / size, rows)
            column = _nearest((box[0] + box[2] / 2) / size, columns)
            down = np.int64(_POLLED * box[3] / size + 1)
            across = np.int64(_POLLED * box[2] / size + 1)
            for y in range(row - down, row + down + 1):
                for x in range(column - across, column + across + 1):
                    if not ((y >= 0) & (y < rows) & (x >= 0) & (x < columns)):
                        continue
                    at = (start + y * columns + x) * cells.shape[1]
                    own = _cell_box(cells, at, size, y, x)
                    overlap = _iou(own, box)
                    if overlap < _AGREEMENT:
                        continue
                    best = LEAST_LOGIT
                    discount = _DISCOUNT * clamp(_FULL_AGREEMENT - overlap, 0.0, 1.0)
                    for kind in range(len(classes)):
                        logit = _channel(cells, at + simd.item(classes, kind))
                        best = logit if logit > best else best
                        if logit - discount > simd.item(peaks, i * len(classes) + kind):
                            peaks[i, kind] = logit - discount
                    weight = math.exp(2 * best) * (overlap * overlap) * (overlap * overlap)
                    mass += weight
                    mean += (simd.of(own) - mean) * (weight / mass)
        simd.store(voted, 4 * i, mean)
        support[i] = mass


@kernel
def fill_box_tables(
    cells: Floats, layout: Indices, cell_sizes: Doubles, classes: Indices,
    which: Indices, boxes: Boxes, class_id: Indices, levels: Doubles, tables: Tables,
) -> None:  # fmt: skip
    """Into tables of zeros: each box's view of its map, then a flat channel for each level."""
    count, height, channels, pitch = tables.shape
    down = channels * pitch
    for i in range(count):
        box, corner = box_at(boxes, i), (i * height + 1) * down + 1
        for flat in range(len(levels)):
            line = simd.full(np.uint16(_byte(simd.item(levels, flat * count + i))), _SIDE)
            for row in range(_SIDE):
                simd.store(tables, corner + row * down + (MAP_CHANNELS + flat) * pitch, line)
        index, channel = simd.item(which, i), simd.item(classes, simd.item(class_id, i))
        (start, rows, columns), size = _shape(layout, index), simd.item(cell_sizes, index)
        for row in range(_SIDE):
            y = _nearest((box[1] + box[3] * (0.5 + (row + 0.5 - _SIDE / 2) / _CORE)) / size, rows)
            seen, last_x = simd.full(np.uint16(0), MAP_CHANNELS), -1
            for column in range(_SIDE):
                place = box[0] + box[2] * (0.5 + (column + 0.5 - _SIDE / 2) / _CORE)
                x = _nearest(place / size, columns)
                if x != last_x:  # a small box meets each cell several times
                    at = (start + y * columns + x) * cells.shape[1]
                    own = _level(_channel(cells, at + channel))
                    rival = _level(_likeliest(cells, at, classes, channel))
                    inside = _level(_channel(cells, at + INSIDE))
                    agreement = _byte(255 * _iou(_cell_box(cells, at, size, y, x), box))
                    seen, last_x = simd.cast(simd.of((own, rival, inside, agreement)), np.uint16), x
                simd.scatter(tables, corner + row * down + column, _PITCH, 1, seen)


@kernel
def compare_with_stronger(
    boxes: Boxes, class_id: Indices, logits: Doubles, downward: Indices, results: Doubles
) -> None:
    """How each box lies to the stronger ones of its class. `downward` orders them by their tops.

    `results` starts at zero. Its rows become the highest IoU with one, and the highest share of the
    smaller of the two boxes that they have in common.
    """
    count = len(boxes)
    for rank in range(count):
        upper = simd.item(downward, rank)
        first = box_at(boxes, upper)
        for later in range(rank + 1, count):
            lower = simd.item(downward, later)
            second = box_at(boxes, lower)
            if second[1] >= first[1] + first[3]:
                break
            if simd.item(class_id, upper) != simd.item(class_id, lower):
                continue
            weaker = upper if simd.item(logits, upper) < simd.item(logits, lower) else lower
            areas = first[2] * first[3], second[2] * second[3]
            shared = shared_area(first, second)
            overlap = shared / (areas[0] + areas[1] - shared)
            nesting = shared / (areas[0] if areas[0] < areas[1] else areas[1])
            if overlap > simd.item(results, weaker):
                results[0, weaker] = overlap
            if nesting > simd.item(results, count + weaker):
                results[1, weaker] = nesting
