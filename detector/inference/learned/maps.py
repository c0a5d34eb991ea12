"""A network's outputs over a picture: a map for each stride and each level of a pyramid."""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from taylorboost.compute.threads import spans
from taylorboost.network import runtime
from taylorboost.network.description import Floats, Network
from taylorboost.vision.octaves import Octaves

EDGES = 4  # channels for the distances to a box's edges
INSIDE = 4
FIRST_CLASS = 5
"""A cell's channels: log(1 + the distance in cells) to the left, top, right and bottom of its
object; the log-odds that it lies inside one; and for each class, those that its box is good."""
FINEST_STRIDE = 8  # pixels
COARSEST_STRIDE = 32  # pixels a cell, on the coarsest map
LEVEL_FACTOR = 3  # each level of the pyramid is so many times smaller than the last
MAX_PIXELS = 400_000_000
_TILE = 2048  # pixels; a larger picture is cut up, which bounds the memory
_HALO = 128  # pixels that a tile sees beyond its own cells


class Maps(NamedTuple):
    cells: Floats
    """`[cell, channel]`: map after map, row after row."""
    layout: NDArray[np.int64]
    """Each map's first cell, rows and columns, and its level."""
    cell_sizes: NDArray[np.float64]
    """The side of each map's cells, in the picture's pixels."""

    @property
    def pixel_size(self) -> float:
        """The side of a pixel of the first level, in the picture's pixels."""
        return float(self.cell_sizes[0]) / FINEST_STRIDE

    def locate(self, cells: NDArray[np.int64]) -> tuple[NDArray[np.int64], ...]:
        """The map, row and column of each of these cells."""
        which = self.layout[:, 0].searchsorted(cells, "right") - 1
        return which, *np.divmod(cells - self.layout[which, 0], self.layout[which, 2])


def output_strides(network: Network) -> list[int]:
    return [network.stride(index) for index in network.outputs.values()]


class _Tile(NamedTuple):
    """Along one axis, in pixels: what a tile yields, and what it sees."""

    start: int
    stop: int
    first_seen: int
    last_seen: int

    def cells(self, stride: int) -> slice:
        """Those that it yields, among its own."""
        return slice(
            (self.start - self.first_seen) // stride, -(-(self.stop - self.first_seen) // stride)
        )


def _tiles(length: int) -> list[_Tile]:
    return [
        _Tile(start, stop, max(start - _HALO, 0), min(stop + _HALO, length))
        for start, stop in spans(length, -(-length // _TILE), COARSEST_STRIDE)
    ]


def _level(
    network: Network, octaves: Octaves, step: float, height: int, width: int, threads: int
) -> list[Floats]:
    """Each output as `[row, column, channel]`, for samples `step` pixels apart."""

    def run(down: _Tile, across: _Tile) -> list[Floats]:
        grid = np.array([(across.first_seen * step, down.first_seen * step, step, step)])
        size = down.last_seen - down.first_seen, across.last_seen - across.first_seen
        outputs = runtime.run(network, octaves, grid, *size, threads=threads).values()
        return [
            output[0, down.cells(stride), across.cells(stride)]
            for output, stride in zip(outputs, output_strides(network))
        ]

    tiles = [[run(down, across) for across in _tiles(width)] for down in _tiles(height)]
    if len(tiles) == len(tiles[0]) == 1:
        return tiles[0][0]
    return [
        np.vstack([np.hstack([tile[output] for tile in row]) for row in tiles])
        for output in range(len(network.outputs))
    ]


def pyramid(network: Network, octaves: Octaves, zoom: float, largest: float, threads: int) -> Maps:
    """The first level is the picture times `zoom`. The last is at most `largest` across."""
    height, width = octaves.layout[0, 1:].tolist()
    if height * width * zoom**2 > MAX_PIXELS:
        raise ValueError(f"min_size is too small for a picture of {width}×{height} pixels")
    steps = [1 / zoom]
    while min(height, width) / steps[-1] > largest:
        steps.append(steps[-1] * LEVEL_FACTOR)
    maps, levels, cell_sizes = [], [], []
    for level, step in enumerate(steps):
        rows, columns = (max(round(side / step), 1) for side in (height, width))
        maps += _level(network, octaves, step, rows, columns, threads)
        levels += [level] * len(network.outputs)
        cell_sizes += [step * stride for stride in output_strides(network)]
    starts = itertools.accumulate((each[..., 0].size for each in maps), initial=0)
    layout = [(start, *each.shape[:2], level) for start, each, level in zip(starts, maps, levels)]
    cells = np.concatenate([each.reshape(-1, each.shape[2]) for each in maps])
    return Maps(cells, np.array(layout), np.array(cell_sizes))
