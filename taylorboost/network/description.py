"""What a network is: layers of one kind with float weights, and names for the maps that matter.

A *map* is a grid of cells with so many channels each. Map 0 is the picture, and map n is the output
of the nth layer. Running, training and storing a network all start from this description.
"""

from __future__ import annotations

import dataclasses
import functools
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

COLOURS = 3
PIXEL_ZERO = 128  # the grey level that the network sees as 0
PIXEL_STEP = 1 / 64
"""Map 0 holds blue, green and red, each as (pixel − PIXEL_ZERO) × PIXEL_STEP."""
MAX_LAYERS = 200
MAX_CHANNELS = 2048
MAX_KERNEL = 7  # cells across
MAX_STRIDE = 128  # pixels between a map's cells


@dataclass(frozen=True, eq=False)
class Layer:
    """A convolution of one earlier map, plus perhaps another map, then perhaps a ReLU."""

    weights: Floats
    """`[row, column, input, output]`. With one input, each channel is filtered on its own."""
    bias: Floats
    source: int
    """The map that is convolved."""
    stride: int = 1
    relu: bool = False
    skip: int = 0
    """The map that is added, or 0 for none. One of half the size is enlarged."""
    padded: bool = True
    """Whether the source is ringed with zeros, so that a kernel can be centred on its rim."""

    @property
    def size(self) -> int:
        return len(self.weights)

    @property
    def padding(self) -> int:
        return self.size // 2 if self.padded else 0

    @property
    def is_depthwise(self) -> bool:
        return self.weights.shape[2] == 1

    def output_length(self, length: int) -> int:
        """The cells along one side of the output, for so many along the source."""
        return (length + 2 * self.padding - self.size) // self.stride + 1


@dataclass(frozen=True, eq=False)
class Network:
    layers: tuple[Layer, ...]
    outputs: Mapping[str, int]
    """The maps that callers read, by name."""
    peaks: tuple[Floats, ...] = ()
    """For each layer and channel, the largest size that its values usually reach.

    Running in integers needs them, and `measure_peaks` finds them."""
    fits_bytes: bool = True
    """Whether the peaks are tight enough for each value to be held in one byte."""

    def __post_init__(self) -> None:
        """Checks that the parts fit each other, because the kernels check nothing."""
        if not 0 < len(self.layers) <= MAX_LAYERS:
            raise ValueError(f"a network has from 1 to {MAX_LAYERS} layers")
        for number, layer in enumerate(self.layers, 1):
            if not self._fits(number, layer):
                raise ValueError(f"layer {number} does not fit the others")
        if not all(0 < index <= len(self.layers) for index in self.outputs.values()):
            raise ValueError("an output names no layer")
        shapes = [layer.bias.shape for layer in self.layers]
        if self.peaks and [peaks.shape for peaks in self.peaks] != shapes:
            raise ValueError("the peaks do not fit the layers")

    def _fits(self, number: int, layer: Layer) -> bool:
        rows, columns, inputs, outputs = layer.weights.shape
        if not (0 <= layer.source < number and 0 <= layer.skip < number and layer.stride >= 1):
            return False
        if layer.skip and (
            self.channels(layer.skip) != outputs
            or self.stride(layer.skip) / self.stride(number) not in (1, 2)
        ):
            return False
        if layer.is_depthwise and not layer.source:
            return False
        return (
            1 <= rows == columns <= MAX_KERNEL
            and (rows % 2 == 1 or not layer.padded)
            and 1 <= outputs <= MAX_CHANNELS
            and layer.bias.shape == (outputs,)
            and (outputs if layer.is_depthwise else inputs) == self.channels(layer.source)
            and self.stride(number) <= MAX_STRIDE
        )

    def channels(self, index: int) -> int:
        return len(self.layers[index - 1].bias) if index else COLOURS

    def stride(self, index: int) -> int:
        """How many of the picture's pixels lie between the cells of a map."""
        stride = 1
        while index:
            layer = self.layers[index - 1]
            stride, index = stride * layer.stride, layer.source
        return stride

    def lengths(self, pixels: int) -> list[int]:
        """The cells along one side of each map, for a picture with so many pixels along it."""
        lengths = [pixels]
        for layer in self.layers:
            length = layer.output_length(lengths[layer.source])
            fitting = (length, (length + 1) // 2)
            if length < 1 or (layer.skip and lengths[layer.skip] not in fitting):
                raise ValueError(f"the network cannot take a picture {pixels} pixels across")
            lengths.append(length)
        return lengths

    @functools.cached_property
    def checksum(self) -> int:
        """Equal for networks that compute the same, so that they can share one pass."""
        checksum = zlib.crc32(repr(dict(self.outputs)).encode())
        for layer in self.layers:
            wiring = repr((layer.source, layer.stride, layer.relu, layer.skip, layer.padded))
            for part in (wiring.encode(), layer.weights.tobytes(), layer.bias.tobytes()):
                checksum = zlib.crc32(part, checksum)
        return checksum

    def only(self, names: Iterable[str]) -> Network:
        """The network without the layers that these outputs do not need."""
        outputs = {name: self.outputs[name] for name in names}
        needed = {0, *outputs.values()}
        for number in range(len(self.layers), 0, -1):
            if number in needed:
                needed |= {self.layers[number - 1].source, self.layers[number - 1].skip}
        renumbered = {old: new for new, old in enumerate(sorted(needed))}
        kept = [number - 1 for number in renumbered if number]
        layers = [
            dataclasses.replace(layer, source=renumbered[layer.source], skip=renumbered[layer.skip])
            for layer in (self.layers[index] for index in kept)
        ]
        return Network(
            tuple(layers),
            {name: renumbered[index] for name, index in outputs.items()},
            tuple(self.peaks[index] for index in kept) if self.peaks else (),
            self.fits_bytes,
        )

    def with_layers(self, replacements: Mapping[int, Layer]) -> Network:
        """The network with other layers under these numbers. Its peaks must be measured again."""
        layers = (replacements.get(number, layer) for number, layer in enumerate(self.layers, 1))
        return Network(tuple(layers), self.outputs)
