"""Learned channels: a small convolutional network, run on any upright grid over a picture."""

from __future__ import annotations

import functools
import threading
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from taylorboost.compute.memory import aligned
from taylorboost.vision import convolution
from taylorboost.vision.convolution import BLOCK, MAP, PIXEL_CHANNELS, STEP, Integers
from taylorboost.vision.octaves import LANES, Octaves

_LARGEST_WEIGHT = 511
_WEIGHT_SUM = 65_000  # so that no sum of products with 16-bit values overflows 32 bits
_ALIGNMENT = 32


class Layer(NamedTuple):
    """A convolution of one earlier map, plus perhaps another, then perhaps a ReLU.

    Map 0 is the picture, as BGR − 128, and map n is the output of the nth layer.
    """

    weights: Integers
    """`[row, column, input, output]`. With one input, each channel is filtered on its own."""
    gains: NDArray[np.float32]
    bias: NDArray[np.float32]
    source: int
    stride: int = 1
    relu: bool = False
    skip: int = 0
    """The map that is added, if any. One of half the size is enlarged."""
    skip_gain: float = 0.0

    @classmethod
    def rounded(cls, weights: NDArray, bias: NDArray, source: int, **options: object) -> Layer:
        """From real weights. The outputs are filled up to whole blocks with zeros."""
        spare = -len(bias) % BLOCK
        weights, bias = np.pad(weights, [(0, 0)] * 3 + [(0, spare)]), np.pad(bias, (0, spare))
        sizes = np.abs(weights).reshape(-1, len(bias))
        gains = np.maximum(sizes.max(axis=0) / _LARGEST_WEIGHT, sizes.sum(axis=0) / _WEIGHT_SUM)
        integers = np.rint(weights / np.maximum(gains, 1e-30)).astype(np.int16)
        return cls(integers, gains.astype("f"), bias.astype("f"), source, **options)  # type: ignore[arg-type]

    @property
    def is_depthwise(self) -> bool:
        return self.weights.shape[2] == 1

    def packed_weights(self) -> Integers:
        """In the order in which the kernel reads them."""
        blocks = len(self.bias) // BLOCK
        if self.is_depthwise:
            parities = np.arange(BLOCK) % 2 == [[0], [1]]
            return (self.weights.reshape(-1, blocks, 1, BLOCK) * parities).swapaxes(0, 1).ravel()
        pairs = self.weights.reshape(-1, 2, blocks, BLOCK)
        return pairs.transpose(2, 0, 3, 1).ravel()


class _Workspace(threading.local):
    def __init__(self) -> None:
        self.arena, self.places = np.empty(0, np.int16), convolution.empty_places()


_workspace = _Workspace()


@dataclass(frozen=True, eq=False)
class Network:
    layers: tuple[Layer, ...]

    def __post_init__(self) -> None:
        """Checks that the layers fit each other, because the kernel checks nothing."""
        for number, layer in enumerate(self.layers, 1):
            size, columns, inputs, outputs = layer.weights.shape
            if not (
                0 <= layer.source < number
                and 0 <= layer.skip < number
                and layer.stride in (1, 2)
                and size == columns in (1, 3, 5)
                and layer.gains.shape == layer.bias.shape == (outputs,)
                and outputs in range(BLOCK, 1025, BLOCK)
                and (outputs if inputs == 1 else inputs) == self.channels(layer.source)
                and self.stride(number) <= 64
                and (not layer.skip or self.channels(layer.skip) == outputs)
                and (not layer.skip or self.stride(layer.skip) / self.stride(number) in (1, 2))
            ):
                raise ValueError(f"layer {number} does not fit the others")

    def channels(self, index: int) -> int:
        return len(self.layers[index - 1].bias) if index else PIXEL_CHANNELS

    def stride(self, index: int) -> int:
        """How many of the picture's pixels lie between the cells of a map."""
        stride = 1
        while index:
            stride, index = stride * self.layers[index - 1].stride, self.layers[index - 1].source
        return stride

    @functools.cached_property
    def checksum(self) -> int:
        return zlib.crc32(b"".join(part.tobytes() for part in self._program))

    @functools.cached_property
    def _program(self) -> tuple[NDArray[np.void], Integers, NDArray[np.float32]]:
        weights = [layer.packed_weights() for layer in self.layers]
        factors = [
            np.hstack([layer.gains.reshape(-1, BLOCK), layer.bias.reshape(-1, BLOCK)]).ravel()
            for layer in self.layers
        ]
        starts = (np.cumsum([0, *map(len, part)]) for part in (weights, factors))
        steps = np.zeros(len(self.layers), STEP)
        for index, (layer, *start) in enumerate(zip(self.layers, *starts)):
            wiring = layer.source, layer.skip, len(layer.weights), layer.stride
            least = 0 if layer.relu else -32767
            steps[index] = (
                *wiring,
                *start,
                layer.is_depthwise,
                least,
                bool(layer.skip) * layer.skip_gain,
            )
        packed = aligned((sum(map(len, weights)),), np.int16)
        return steps, np.concatenate(weights, out=packed), np.concatenate(factors)

    def run(
        self, octaves: Octaves, grids: NDArray[np.float64], height: int, width: int,
        wanted: Sequence[int] = (),
    ) -> list[Integers]:  # fmt: skip
        """Run on pictures of `height` by `width` samples, one for each grid.

        A grid is the x and y of its top left corner, and the steps between samples in x and y; a
        negative step in x mirrors. Returns the `wanted` maps, or else the last, each as
        `[grid, row, column, channel]`.
        """
        wanted = tuple(wanted) or (len(self.layers),)
        maps, size, views = _plan(self, len(grids), height, width, wanted)
        space = _workspace
        if len(space.arena) < size:
            space.arena = aligned((size,), np.int16)
        steps, weights, factors = self._program
        convolution.run_layers(
            *octaves, grids, steps, maps, weights, factors, space.arena, space.places
        )
        return [space.arena[run].reshape(shape)[inner].copy() for run, shape, inner in views]


@functools.lru_cache(maxsize=256)
def _plan(
    network: Network, count: int, height: int, width: int, wanted: tuple[int, ...]
) -> tuple[NDArray[np.void], int, list[tuple]]:
    """Lay out the maps in an arena. Each takes the first gap that no map still needed is in."""
    layers = network.layers
    borders, last_uses = [0] * (len(layers) + 1), list(range(len(layers) + 1))
    for number, layer in enumerate(layers, 1):
        borders[layer.source] = max(borders[layer.source], len(layer.weights) // 2)
        for index in (layer.source, layer.skip or layer.source):
            last_uses[index] = number
    maps: list[tuple[int, ...]] = []
    views, end = [], 0
    taken: list[tuple[int, int, int]] = []
    for index, border in enumerate(borders):
        if index:
            _, rows, columns, *_ = maps[layers[index - 1].source]
            height, width = (-(-side // layers[index - 1].stride) for side in (rows, columns))
        shape = count, height + 2 * border, width + 2 * border, network.channels(index)
        size = count * shape[1] * shape[2] * shape[3]
        # Sampling writes whole vectors, also at the end of the picture's last row.
        room = -(-(size + LANES * PIXEL_CHANNELS) // _ALIGNMENT) * _ALIGNMENT
        taken, start = sorted(each for each in taken if each[2] >= index), 0
        for other_start, other_stop, _ in taken:
            if start + room > other_start:
                start = other_stop
        taken.append((start, start + room, len(borders) if index in wanted else last_uses[index]))
        maps.append((start, height, width, shape[3], border))
        inner = np.s_[:, border : border + height, border : border + width]
        views.append((slice(start, start + size), shape, inner))
        end = max(end, start + room)
    return np.array(maps, MAP), end, [views[index] for index in wanted]
