"""A network's output over a picture: a map of cells for each level of a coarse pyramid."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from taylorboost.compute.threads import run_all, spans
from taylorboost.vision.network import Network
from taylorboost.vision.octaves import Octaves

STRIDE = 8
"""A cell's side, in the network's pixels."""
COARSEST_STRIDE = 32
"""The same in the network's innermost maps."""
UNIT = 1 / 1024
INSIDE, FIRST_CLASS = 4, 5
"""A cell's channels, in `UNIT`s: log(1 + the distance in cells) to the left, top, right and bottom
of its object; the log-odds that it lies inside one; and those of a good box of each class."""
LEVEL_FACTOR = 3
MAX_PIXELS = 400_000_000
_TILE, _HALO = 640, 48  # pixels; a tile's maps stay in the last-level cache


class Maps(NamedTuple):
    cells: NDArray[np.int16]
    """`[cell, channel]`: map after map, row after row."""
    layout: NDArray[np.int64]
    """Each map's first cell, rows and columns."""
    grids: NDArray[np.float64]
    """Each map's corner in the picture, and the step from cell to cell in x and y."""

    @classmethod
    def of(cls, maps: list[NDArray[np.int16]], grids: NDArray[np.float64]) -> Maps:
        """From `[row, column, channel]` maps, and the grids that the network ran on."""
        starts = itertools.accumulate((each[..., 0].size for each in maps), initial=0)
        layout = np.array([(start, *each.shape[:2]) for start, each in zip(starts, maps)])
        cells = np.concatenate([each.reshape(-1, each.shape[2]) for each in maps])
        return cls(cells, layout, grids * (1, 1, STRIDE, STRIDE))

    def locate(self, cells: NDArray[np.int64]) -> tuple[NDArray[np.int64], ...]:
        """The map, row and column of each of these cells."""
        which = self.layout[:, 0].searchsorted(cells, "right") - 1
        return which, *np.divmod(cells - self.layout[which, 0], self.layout[which, 2])


def _tiles(length: int) -> Iterator[tuple[slice, int, int]]:
    """Along one axis: the cells that a tile yields, and the pixels that it runs from and to."""
    for start, stop in spans(length, -(-length // _TILE), COARSEST_STRIDE):
        cells = slice(start // STRIDE, -(-stop // STRIDE))
        first = max(start - _HALO, 0) // COARSEST_STRIDE * COARSEST_STRIDE
        yield cells, first, min(stop + _HALO, length)


def pyramid(network: Network, octaves: Octaves, zoom: float, largest: float, threads: int) -> Maps:
    """The first level is the picture times `zoom`. The last is at most `largest` across."""
    height, width = octaves.layout[0, 1:].tolist()
    if height * width * zoom**2 > MAX_PIXELS:
        raise ValueError(f"min_size is too small for a picture of {width}×{height} pixels")
    steps = [1 / zoom]
    while min(height, width) / steps[-1] > largest:
        steps.append(steps[-1] * LEVEL_FACTOR)
    maps, jobs, channels = [], [], network.channels(len(network.layers))
    for step in steps:
        rows, columns = (max(round(side / step), 1) for side in (height, width))
        maps.append(np.empty((-(-rows // STRIDE), -(-columns // STRIDE), channels), np.int16))
        jobs += [
            (maps[-1], step, *tile) for tile in itertools.product(_tiles(rows), _tiles(columns))
        ]

    def fill(job: tuple) -> None:
        cells, step, (rows, top, bottom), (columns, left, right) = job
        grid = np.array([(left * step, top * step, step, step)])
        [[tile]] = network.run(octaves, grid, bottom - top, right - left)
        part = cells[rows, columns]
        tile = tile[rows.start - top // STRIDE :, columns.start - left // STRIDE :]
        part[:] = tile[: part.shape[0], : part.shape[1]]

    run_all(fill, jobs, threads)
    return Maps.of(maps, np.array([(0, 0, step, step) for step in steps]))
