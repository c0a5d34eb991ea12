"""Sliding the proposers over every scale of a picture, tile by tile, on shared channels."""

from __future__ import annotations

import functools
import math
import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from detector.stage import Stage, Window
from taylorboost.jit import kernel
from taylorboost.threads import run_all, spans
from taylorboost.vision.boxes import Boxes
from taylorboost.vision.channels import CHANNELS, empty_tables, fill_tables
from taylorboost.vision.octaves import Octaves

LEVELS_PER_OCTAVE = 3
LEVEL_REACH = 2 ** (0.5 / LEVELS_PER_OCTAVE)
"""A level finds objects up to this factor larger or smaller than its window's."""
OVERHANG = 0.17  # the share of an object that may lie beyond the border
MAX_CELLS = 400_000_000
_TILE_COLUMNS, _TILE_ROWS = 271, 144  # a tile's table stays in the second-level cache


class Search(NamedTuple):
    """A window, and the object heights in pixels that it is to find."""

    window: Window
    min_size: float
    max_size: float


class _Part(NamedTuple):
    """The windows of one search in one tile."""

    search: int
    columns: int
    rows: int
    first_box: tuple[float, float, float, float]


class _Tile(NamedTuple):
    grid: NDArray[np.float64]
    columns: int
    rows: int
    parts: tuple[_Part, ...]


def _cell_size(level: int) -> float:
    """Levels are fixed, so that all models share them and `min_size` does not move them."""
    return 2 ** (level / LEVELS_PER_OCTAVE)


def _levels(search: Search, height: int, width: int) -> range:
    window = search.window
    fitting = min(height, width * window.height / window.width) * (1 + OVERHANG)
    if fitting < search.min_size:
        return range(0)
    first, last = (
        LEVELS_PER_OCTAVE * math.log2(size / window.height)
        for size in (search.min_size, min(search.max_size, fitting))
    )
    return range(math.ceil(first - 0.4), max(math.floor(last + 0.5), math.ceil(first - 0.4)) + 1)


@functools.lru_cache(maxsize=64)
def _plan(searches: tuple[Search, ...], height: int, width: int) -> list[_Tile]:
    levels = [_levels(search, height, width) for search in searches]
    tiles = []
    for level in sorted(set().union(*levels)):
        cell = _cell_size(level)
        if height * width / cell**2 > MAX_CELLS:
            raise ValueError(f"min_size is too small for a picture of {width}×{height} pixels")
        active = {i: search.window for i, search in enumerate(searches) if level in levels[i]}
        across = _cut(width / cell, [(w.columns, w.width) for w in active.values()], _TILE_COLUMNS)
        down = _cut(height / cell, [(w.rows, w.height) for w in active.values()], _TILE_ROWS)
        for top, rows, row_counts in down:
            for left, columns, column_counts in across:
                parts = tuple(
                    _Part(index, counts[0], counts[1], _object_box(window, left, top, cell))
                    for (index, window), *counts in zip(active.items(), column_counts, row_counts)
                    if min(counts) > 0
                )
                grid = cell * np.array([[left, top, 1, 0, 0, 1]], float)
                tiles.append(_Tile(grid, columns, rows, parts))
    return tiles


def _cut(
    length: float, windows: list[tuple[int, float]], most: int
) -> list[tuple[int, int, list[int]]]:
    """Along one axis: each tile's first cell, its length, and its windows of each kind."""
    margins = [round((cells - size) / 2 + OVERHANG * size) for cells, size in windows]
    start, longest = -max(margins), max(cells for cells, _ in windows)
    totals = [
        max(round(length) + margin - cells + 1 - start, 1)
        for margin, (cells, _) in zip(margins, windows)
    ]
    pieces = []
    for first, stop in spans(max(totals), -(-max(totals) // (most - longest + 1))):
        counts = [min(total, stop) - first for total in totals]
        needed = max(count + cells - 1 for count, (cells, _) in zip(counts, windows))
        pieces.append((start + first, needed, counts))
    return pieces


def _object_box(
    window: Window, left: int, top: int, cell: float
) -> tuple[float, float, float, float]:
    x, y = left + (window.columns - window.width) / 2, top + (window.rows - window.height) / 2
    return x * cell, y * cell, window.width * cell, window.height * cell


class _Workspace(threading.local):
    def __init__(self) -> None:
        # A spare row, because the last vector of windows reads past the end of its own.
        self.tables = empty_tables(1, _TILE_COLUMNS, _TILE_ROWS + 1)
        self.places = np.empty(_TILE_COLUMNS * _TILE_ROWS, np.int64)
        self.scores = np.empty(_TILE_COLUMNS * (_TILE_ROWS + 1), np.float32)


_workspace = _Workspace()


@kernel
def _place_boxes(
    places: NDArray[np.int64], row_pitch: int, first: tuple[float, ...], cell: float, boxes: Boxes
) -> None:
    for i in range(len(boxes)):
        boxes[i, 0] = first[0] + places[i] % row_pitch * cell
        boxes[i, 1] = first[1] + places[i] // row_pitch * cell
        boxes[i, 2], boxes[i, 3] = first[2], first[3]


def propose(
    octaves: Octaves,
    proposers: Sequence[Stage],
    sizes: Sequence[tuple[float, float]],
    threads: int = 1,
    refine: bool = True,
) -> list[tuple[Boxes, NDArray[np.float32]]]:
    """For each proposer and its range of heights, the boxes and scores of the surviving windows."""
    searches = tuple(Search(stage.window, *size) for stage, size in zip(proposers, sizes))

    def scan(tile: _Tile) -> list[tuple[int, Boxes, NDArray[np.float32]]]:
        space, found = _workspace, []
        table = fill_tables(octaves, tile.grid, tile.columns, tile.rows, space.tables)[0]
        for index, columns, rows, first_box in tile.parts:
            count = proposers[index].scan(table, columns, rows, space.places, space.scores)
            if count:
                places, boxes = space.places[:count], np.empty((count, 4))
                _place_boxes(places, CHANNELS * table.shape[2], first_box, tile.grid[0, 2], boxes)
                if refine:
                    proposers[index].refine(table, places, boxes)
                found.append((index, boxes, space.scores[:count].copy()))
        return found

    boxes: list[list[Boxes]] = [[np.empty((0, 4))] for _ in proposers]
    scores: list[list[NDArray[np.float32]]] = [[np.empty(0, np.float32)] for _ in proposers]
    for found in run_all(scan, _plan(searches, *octaves.layout[0, 1:].tolist()), threads):
        for index, tile_boxes, tile_scores in found:
            boxes[index].append(tile_boxes)
            scores[index].append(tile_scores)
    return [(np.concatenate(b), np.concatenate(s)) for b, s in zip(boxes, scores)]
