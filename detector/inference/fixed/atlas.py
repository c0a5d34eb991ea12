"""Cutting the levels of a picture's pyramid into pieces, and packing those into atlases.

An atlas is one table that stays in the second-level cache. All its pieces are filled and scanned in
one call each, so a picture's many small levels cost little more than their cells.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from detector.inference.stage import Window
from taylorboost.compute.threads import spans
from taylorboost.vision.channels import Areas, table_pitch

LEVELS_PER_OCTAVE = 3
LEVEL_REACH = 2 ** (0.5 / LEVELS_PER_OCTAVE)
"""A level finds objects up to this factor larger or smaller than its window's."""
OVERHANG = 0.17  # the share of an object that may lie beyond the border
MAX_CELLS = 400_000_000
ATLAS_PITCH = 272  # cells in a row of the table on which the levels are laid out
ATLAS_ROWS = 145  # rows of that table
_FINER_LEVEL = 0.4  # levels; a least height further than this above a level starts at the next


class WindowSearch(NamedTuple):
    """A window, and the object heights in pixels that it is to find."""

    window: Window
    min_size: float
    max_size: float


class Atlas(NamedTuple):
    grids: NDArray[np.float64]
    areas: Areas
    windows: Areas
    """For each search and piece, the area in which its windows start."""


class _Run(NamedTuple):
    """A piece along one axis: its first cell, its length, and how many windows each search has."""

    start: int
    cells: int
    windows: tuple[int, ...]


@functools.lru_cache(maxsize=64)
def plan_atlases(searches: tuple[WindowSearch, ...], height: int, width: int) -> list[Atlas]:
    """Pieces go on shelves, from left to right. They come largest first, so little is wasted."""
    atlases: list[tuple[list, list, list]] = []
    top, left, bottom = 0, ATLAS_PITCH, ATLAS_ROWS
    for cell, across, down in _pieces(searches, height, width):
        pitch, rows = table_pitch(across.cells), down.cells + 1
        if left + pitch > ATLAS_PITCH:
            top, left = bottom, 0
        if top + rows > ATLAS_ROWS:
            top = left = bottom = 0
            atlases.append(([], [], []))
        grids, areas, windows = atlases[-1]
        grids.append((across.start * cell, down.start * cell, cell, 0, 0, cell))
        areas.append((top, left, across.cells, down.cells))
        windows.append([(top, left, *counts) for counts in zip(across.windows, down.windows)])
        left, bottom = left + pitch, max(bottom, top + rows)
    return [
        Atlas(np.array(grids, float), np.array(areas), np.array(list(zip(*windows))))
        for grids, areas, windows in atlases
    ]


def _pieces(
    searches: tuple[WindowSearch, ...], height: int, width: int
) -> Iterator[tuple[float, _Run, _Run]]:
    levels = [_levels(search, height, width) for search in searches]
    wide = tuple((search.window.columns, search.window.width) for search in searches)
    tall = tuple((search.window.rows, search.window.height) for search in searches)
    for level in sorted(set().union(*levels)):
        # Levels are fixed, so that all models share them and `min_size` does not move them.
        cell = 2 ** (level / LEVELS_PER_OCTAVE)
        active = tuple(level in each for each in levels)
        if height * width / cell**2 > MAX_CELLS:
            raise ValueError(f"min_size is too small for a picture of {width}×{height} pixels")
        for down in _cut(round(height / cell), tall, active, ATLAS_ROWS - 1):
            for across in _cut(round(width / cell), wide, active, ATLAS_PITCH - 1):
                yield cell, across, down


def _levels(search: WindowSearch, height: int, width: int) -> range:
    window = search.window
    fitting = min(height, width * window.height / window.width) * (1 + OVERHANG)
    if fitting < search.min_size:
        return range(0)
    first, last = (
        LEVELS_PER_OCTAVE * math.log2(size / window.height)
        for size in (search.min_size, min(search.max_size, fitting))
    )
    finest = math.ceil(first - _FINER_LEVEL)
    return range(finest, max(math.floor(last + 0.5), finest) + 1)


@functools.lru_cache(maxsize=4096)
def _cut(
    length: int, windows: tuple[tuple[int, float], ...], active: tuple[bool, ...], most: int
) -> list[_Run]:
    """`windows` holds each search's cells and its object's size, along this axis."""
    used = {
        index: (cells, round((cells - size) / 2 + OVERHANG * size))
        for index, (cells, size) in enumerate(windows)
        if active[index]
    }
    longest, margin = map(max, zip(*used.values()))
    totals = {i: max(length + margin + own - cells + 1, 1) for i, (cells, own) in used.items()}
    total, runs = max(totals.values()), []
    for first, stop in spans(total, -(-total // (most - longest + 1))):
        counts = tuple(min(totals.get(i, 0), stop) - first for i in range(len(windows)))
        needed = max(counts[i] + cells - 1 for i, (cells, _) in used.items())
        runs.append(_Run(first - margin, needed, counts))
    return runs
