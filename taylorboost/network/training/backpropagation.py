"""A network's outputs in floats, and the gradient of a loss by its parameters.

Both directions use the runtime's own kernel: the gradient of a convolution's input is a convolution
too, with the weights turned round. Maps are held in bfloat16 where the processor multiplies that
format, and sums always in float32.
"""

from __future__ import annotations

import itertools
import threading
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from taylorboost.compute import dots, simd
from taylorboost.compute.dots import BLOCK
from taylorboost.compute.jit import kernel
from taylorboost.compute.memory import aligned
from taylorboost.compute.threads import run_all, spans
from taylorboost.media.images import Image
from taylorboost.network import steps
from taylorboost.network.description import PIXEL_STEP, PIXEL_ZERO, Floats, Layer, Network
from taylorboost.network.kernels import MAP, NONE, empty_places, run_steps
from taylorboost.network.training.parameters import ONE, ZERO, ParameterLayout
from taylorboost.network.training.weight_gradients import sum_weight_gradients

FASTEST_FORMAT: type = dots.BFLOAT16 if dots.HAS_BFLOAT16_PRODUCTS else np.float32
_PIXEL_VALUES = (np.arange(256) - PIXEL_ZERO) * PIXEL_STEP


@kernel
def _gather(parameters: Floats, indices: NDArray[np.uint32], packed: NDArray) -> None:
    for index in range(len(indices)):
        value = simd.load(parameters, simd.item(indices, index), 1)
        simd.store(packed, index, dots.rounded_for(packed, value))


class _Phase(NamedTuple):
    """Along one axis: every `stride`th cell of a layer's source, which the same taps have read."""

    first_cell: int
    taps: slice
    """The kernel's taps, in the order in which they meet the output's cells."""
    offset: int
    """The output cell that the first of those taps meets at the first cell."""


def _phases(layer: Layer) -> list[_Phase]:
    phases = []
    for first_cell in range(layer.stride):
        last_output, first_tap = divmod(first_cell + layer.padding, layer.stride)
        taps = range(first_tap, layer.size, layer.stride)
        reversed_taps = slice(taps[-1], None, -layer.stride) if taps else slice(0, 0)
        phases.append(_Phase(first_cell, reversed_taps, last_output - len(taps) + 1))
    return phases


class _Workspace(threading.local):
    """One thread's arena and scratch space."""

    def __init__(self, arena: int, largest_map: int, cells: int, dtype: type) -> None:
        self.arena = aligned((arena,), dtype)
        self.arena.fill(0)  # nothing ever writes to the borders
        self.inputs = aligned((largest_map,), dtype)
        self.inputs.fill(0)
        self.outputs = aligned((cells * BLOCK,), dtype)
        self.offsets = np.empty(cells, np.int64)
        self.places = empty_places()


class FloatNetwork:
    """A network made ready for passes over `pictures` pictures of one size.

    The layers from `first_trained` on get gradients. Threads may run passes side by side: each has
    maps of its own, and `backward` belongs to the same thread's last `forward`.
    """

    def __init__(
        self,
        network: Network,
        *,
        pictures: int,
        height: int,
        width: int,
        first_trained: int = 1,
        dtype: type = FASTEST_FORMAT,
    ) -> None:
        if pictures % dots.numbers_in_word(dtype):
            raise ValueError("bfloat16 takes pictures in pairs")
        self.network, self.layout = network, ParameterLayout(network)
        self.pictures, self.first_trained = pictures, first_trained
        self._dtype, self._shape = dtype, (height, width, 3)
        self._to_gradient = len(network.layers) + 1
        maps = np.zeros(self._to_gradient, MAP)
        maps["height"], maps["width"] = network.lengths(height), network.lengths(width)
        maps["channels"], maps["border"] = steps.stored_channels(network), steps.borders(network)
        self._maps = maps

        # The steps are packed from the parameters' indices, which `load` then looks up.
        self._indices = np.arange(self.layout.length, dtype=np.uint32)
        listed = steps.StepList()
        self._add_forward_steps(listed)
        self._add_backward_steps(listed)
        self._forward_steps, self._backward_steps = np.split(listed.steps(), [len(network.layers)])
        self._weight_indices = listed.weights(np.uint32)
        self._factor_indices = listed.factors(np.uint32)
        self._weights = aligned(self._weight_indices.shape, dtype)
        self._factors = aligned(self._factor_indices.shape, np.float32)
        trained = (self.layout.span(n) for n in range(first_trained, self._to_gradient))
        self._spans = np.array([(span.start, span.stop) for span in trained]).reshape(-1, 2)

        # A gradient has the layout of its map, so that a step finds its gate at a fixed distance.
        self._maps = np.concatenate([maps, maps])
        rooms = steps.room_needed(self._maps, pictures)
        rooms[self._to_gradient : self._to_gradient + first_trained] = 0
        self._maps["start"] = rooms.cumsum() - rooms
        wanted = list(network.outputs.values())
        self._result_length = steps.place_results(self._maps, pictures, wanted)
        cells = pictures * int((maps["height"] * maps["width"])[1:].max())
        self._workspace = _Workspace(int(rooms.sum()), int(rooms.max()), cells, dtype)
        self._pixel_values = dots.to_format(_PIXEL_VALUES, dtype)
        self.load(self.layout.vector())

    def _add_step(
        self, listed: steps.StepList, weights: NDArray, bias: NDArray | None, **fields: float
    ) -> None:
        inputs = int(self._maps["channels"][int(fields["source"]) % self._to_gradient])
        ones = np.full(weights.shape[3], ONE)
        listed.add(
            steps.packed_weights(weights, inputs, dots.numbers_in_word(self._dtype)),
            steps.packed_factors(ones, np.full_like(ones, ZERO) if bias is None else bias, ones),
            **fields,
        )

    def _add_forward_steps(self, listed: steps.StepList) -> None:
        for number, layer in enumerate(self.network.layers, 1):
            fields = steps.forward_wiring(number, layer) | ({"lowest": 0} if layer.relu else {})
            weights = self.layout.weights(self._indices, number)
            self._add_step(listed, weights, self.layout.bias(self._indices, number), **fields)

    def _add_backward_steps(self, listed: steps.StepList) -> None:
        """A map's gradient is taken before its ReLU, and is the sum over all that read the map."""
        reached = set(self.network.outputs.values())
        for number in range(len(self.network.layers), self.first_trained - 1, -1):
            layer = self.network.layers[number - 1]
            if number not in reached:
                raise ValueError(f"layer {number} leads to no output")
            if layer.source >= self.first_trained:
                self._add_source_steps(listed, number, adds=layer.source in reached)
                reached.add(layer.source)
            if layer.skip >= self.first_trained:
                self._add_skip_step(listed, number, adds=layer.skip in reached)
                reached.add(layer.skip)

    def _backward_wiring(self, number: int, index: int, adds: bool) -> dict[str, int]:
        """The fields of a step from the gradient of map `number` to that of map `index`."""
        target = index + self._to_gradient
        return {
            "source": number + self._to_gradient,
            "target": target,
            "skip": target if adds else NONE,
            "gate": index if self.network.layers[index - 1].relu else NONE,
        }

    def _widen_border(self, number: int, needed: int) -> None:
        self._maps["border"][number] = max(self._maps["border"][number], needed)

    def _add_source_steps(self, listed: steps.StepList, number: int, adds: bool) -> None:
        layer = self.network.layers[number - 1]
        for side in ("height", "width"):
            last_read = (self._maps[side][layer.source] - 1 + layer.padding) // layer.stride
            self._widen_border(number, last_read + 1 - self._maps[side][number])
        weights = self.layout.weights(self._indices, number)
        turned = weights if layer.is_depthwise else weights.swapaxes(2, 3)
        for down, across in itertools.product(_phases(layer), repeat=2):
            self._widen_border(number, -down.offset)
            part = turned[down.taps, across.taps]
            self._add_step(
                listed,
                part,
                None,
                **self._backward_wiring(number, layer.source, adds),
                rows=part.shape[0],
                columns=part.shape[1],
                top=down.offset,
                left=across.offset,
                stride=1,
                first_row=down.first_cell,
                first_column=across.first_cell,
                spacing=layer.stride,
                is_depthwise=layer.is_depthwise,
            )

    def _add_skip_step(self, listed: steps.StepList, number: int, adds: bool) -> None:
        """A skipped cell gets the gradients of the one or four cells that it was added to."""
        skip = self.network.layers[number - 1].skip
        size = self.network.stride(skip) // self.network.stride(number)
        self._widen_border(number, size - 1)
        self._add_step(
            listed,
            np.full((size, size, 1, self._maps["channels"][number]), ONE),
            None,
            **self._backward_wiring(number, skip, adds),
            rows=size,
            columns=size,
            stride=size,
            is_depthwise=True,
        )

    def load(self, parameters: Floats, threads: int = 1) -> None:
        """Use these parameters from now on. No pass may be under way."""
        parts = [slice(*span) for span in spans(len(self._weights), threads, BLOCK)]
        indices = self._weight_indices
        run_all(
            lambda part: _gather(parameters, indices[part], self._weights[part]), parts, threads
        )
        self._factors[:] = parameters[self._factor_indices]

    def _cells(self, index: int) -> NDArray:
        """A view of a map in this thread's arena, without its border."""
        start, height, width, channels, border, _, _ = self._maps[index].item()
        shape = self.pictures, height + 2 * border, width + 2 * border, channels
        whole = self._workspace.arena[start : start + np.prod(shape)].reshape(shape)
        return whole[:, border : border + height, border : border + width]

    def _run(self, listed: NDArray[np.void], results: Floats) -> None:
        space = self._workspace
        run_steps(
            listed, self._maps, self.pictures, self._weights, self._factors, space.arena, results,
            space.places, 0, 1,
        )  # fmt: skip

    def forward(self, images: Sequence[Image]) -> dict[str, Floats]:
        """The outputs, each as `[picture, row, column, channel]`, before any ReLU of their own."""
        if [image.shape for image in images] != [self._shape] * self.pictures:
            raise ValueError(f"a pass takes {self.pictures} pictures of the shape {self._shape}")
        for image, cells in zip(images, self._cells(0)):
            # The fourth channel must be 0, or its unused weights would get gradients.
            pixels = cv2.merge([image, np.full(image.shape[:2], PIXEL_ZERO, np.uint8)])
            cells[:] = cv2.LUT(pixels, self._pixel_values)
        results = np.empty(self._result_length, np.float32)
        self._run(self._forward_steps, results)
        return {
            name: steps.result_of(results, self._maps[index], self.pictures)[
                ..., : self.network.channels(index)
            ]
            for name, index in self.network.outputs.items()
        }

    def map(self, index: int) -> Floats:
        """Any map of this thread's last forward pass."""
        return dots.from_format(self._cells(index)[..., : self.network.channels(index)])

    def backward(self, output_gradients: Mapping[str, Floats], gradient: Floats) -> None:
        """From a loss's gradient by each output, write that by the trained parameters."""
        for name, index in self.network.outputs.items():
            cells = self._cells(index + self._to_gradient)
            cells[..., : self.network.channels(index)] = dots.to_format(
                output_gradients[name], self._dtype
            )
        self._run(self._backward_steps, np.empty(0, np.float32))
        space = self._workspace
        sum_weight_gradients(
            self._forward_steps[self.first_trained - 1 :], self._spans, self._maps,
            self._to_gradient, self.pictures, space.arena, space.inputs, space.outputs,
            space.offsets, space.places, gradient,
        )  # fmt: skip
