"""Running a network in integers, on any upright grid of samples over a picture.

Each channel's values are held in steps of their own size, and each output's weights too, as in
Jacob et al., "Quantization and Training of Neural Networks for Efficient Integer-Arithmetic-Only
Inference" (CVPR 2018). Bytes are used where the processor multiplies them, else 16-bit integers.
"""

from __future__ import annotations

import functools
import math
import threading
import weakref
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from taylorboost.compute import dots, simd
from taylorboost.compute.jit import kernel
from taylorboost.compute.memory import aligned
from taylorboost.compute.threads import run_all
from taylorboost.network import steps
from taylorboost.network.description import COLOURS, PIXEL_STEP, PIXEL_ZERO, Floats, Layer, Network
from taylorboost.network.kernels import MAP, Records, empty_places, place_of, run_steps
from taylorboost.vision.octaves import LANES, Octaves, octave_for, sample

_TINY = 1e-20  # in place of a step of 0
_REMEMBERED_LAYOUTS = 256
_PIXELS_A_THREAD = 120_000  # with fewer, waking a thread for each step costs more than it saves


class IntegerFormat(NamedTuple):
    values: type
    weights: type
    lowest: int
    highest: int
    """The range of the values."""
    headroom: float
    """How many times its peak a value may be before it is clipped."""
    largest_weight: int

    @property
    def middle(self) -> int:
        """The number that stands for 0 in a map that has negative values."""
        return (self.lowest + self.highest + 1) // 2


BYTES = IntegerFormat(np.uint8, np.int8, 0, 255, headroom=1.0, largest_weight=127)
SHORTS = IntegerFormat(np.int16, np.int16, -32767, 32767, headroom=4.0, largest_weight=511)
_LARGEST_SUM = 2**31 - 2**24  # of 32-bit integers, with room for the weights' rounding


class _Scale(NamedTuple):
    """A map's real values are (its integers − `zero`) × each channel's `step`."""

    step: Floats
    zero: int


@kernel
def _sample_pictures(
    original: NDArray[np.uint8], halvings: NDArray[np.uint8], octaves: NDArray[np.int64],
    grids: NDArray[np.float64], maps: Records, arena: NDArray,
) -> None:  # fmt: skip
    """Fill map 0 with the picture's colours on each grid."""
    layout = maps[0]
    for picture in range(len(grids)):
        left, top = grids[picture, 0], grids[picture, 1]
        across, down = grids[picture, 2], grids[picture, 3]
        step = math.sqrt(abs(across * down))
        pixels, height, width, scale = octave_for(Octaves(original, halvings, octaves), step)
        for row in range(layout["height"]):
            y = simd.full(np.float32((top + (row + 0.5) * down) * scale - 0.5), LANES)
            for column in range(0, layout["width"], LANES):
                x = (simd.arange(LANES) + (column + 0.5)) * (across * scale) + (left * scale - 0.5)
                blue, green, red = sample(pixels, height, width, x, y)
                packed = simd.cast(blue + 0.5, np.int32) | simd.cast(green + 0.5, np.int32) << 8
                packed |= simd.cast(red + 0.5, np.int32) << 16
                values = dots.cast_for(arena, simd.reinterpret(packed, np.uint8))
                at = place_of(layout, picture, row, column)
                simd.store(arena, at, values + (layout["zero"] - PIXEL_ZERO))


class _Workspace(threading.local):
    def __init__(self) -> None:
        self.arena = np.empty(0, np.uint8)
        self.places = empty_places()


_workspace = _Workspace()


def _shared_slots(network: Network) -> list[int]:
    """Number the rooms of the arena, so that a map takes over one whose map is no longer read."""
    last_reader = list(range(len(network.layers) + 1))
    for number, layer in enumerate(network.layers, 1):
        last_reader[layer.source] = last_reader[layer.skip or layer.source] = number
    slots: list[int] = []
    tenants: list[int] = []
    for index in range(len(last_reader)):
        free = [slot for slot, tenant in enumerate(tenants) if last_reader[tenant] < index]
        # The room that was used last is the likeliest to be in the cache.
        slot = max(free, key=lambda slot: last_reader[tenants[slot]], default=len(tenants))
        tenants[slot : slot + 1] = [index]
        slots.append(slot)
    return slots


class _Layout(NamedTuple):
    maps: Records
    arena_length: int
    result_length: int


class _Program:
    """A network's steps and integer weights. It keeps no reference to the network."""

    def __init__(self, network: Network, numbers: IntegerFormat) -> None:
        if not network.peaks:
            raise ValueError("the network's peaks have not been measured")
        self.numbers = numbers
        self.scales = [_Scale(np.full(COLOURS, PIXEL_STEP, np.float32), numbers.middle)]
        for layer, peaks in zip(network.layers, network.peaks):
            zero = 0 if layer.relu else numbers.middle
            step = peaks * (numbers.headroom / (numbers.highest - zero))
            self.scales.append(_Scale(np.maximum(step, _TINY), zero))
        self._maps = np.zeros(len(self.scales), MAP)
        self._maps["channels"] = steps.stored_channels(network)
        self._maps["border"] = steps.borders(network)
        self._maps["zero"] = [scale.zero for scale in self.scales]
        self._slots = np.array(_shared_slots(network))
        self._layouts: dict[tuple[int, int, int], _Layout] = {}
        listed = steps.StepList()
        for number, layer in enumerate(network.layers, 1):
            self._add_step(listed, number, layer)
        self.steps = listed.steps()
        self.weights, self.factors = listed.weights(numbers.weights), listed.factors()

    def _add_step(self, listed: steps.StepList, number: int, layer: Layer) -> None:
        numbers = self.numbers
        source, skip, target = (self.scales[index] for index in (layer.source, layer.skip, number))
        weights = layer.weights * (source.step if layer.is_depthwise else source.step[:, None])
        sizes = np.abs(weights).reshape(-1, len(layer.bias))
        weight_step = np.maximum(
            sizes.max(axis=0) / numbers.largest_weight,
            sizes.sum(axis=0) * (numbers.highest / _LARGEST_SUM),
        ).clip(_TINY)
        integers = np.rint(weights / weight_step)
        skip_gains = skip.step if layer.skip else np.zeros_like(layer.bias)
        # The kernel multiplies the stored integers, so what their zeros add is taken off the bias.
        excess = source.zero * integers.sum(axis=(0, 1, 2)) * weight_step + skip.zero * skip_gains
        bias = (layer.bias - excess) / target.step + target.zero
        inputs = int(self._maps["channels"][layer.source])
        word = dots.numbers_in_word(numbers.values)
        listed.add(
            steps.packed_weights(integers.astype(numbers.weights), inputs, word),
            steps.packed_factors(weight_step / target.step, bias, skip_gains / target.step),
            **steps.forward_wiring(number, layer),
            lowest=0 if layer.relu else numbers.lowest,
            highest=numbers.highest,
            clears_border=layer.padding > 0,
        )

    def layout(self, network: Network, pictures: int, height: int, width: int) -> _Layout:
        """Where the maps lie for so many pictures of this size."""
        if known := self._layouts.get((pictures, height, width)):
            return known
        maps = self._maps.copy()
        maps["height"], maps["width"] = network.lengths(height), network.lengths(width)
        rooms = np.zeros(self._slots.max() + 1, np.int64)
        np.maximum.at(rooms, self._slots, steps.room_needed(maps, pictures))
        maps["start"] = (rooms.cumsum() - rooms)[self._slots]
        results = steps.place_results(maps, pictures, list(network.outputs.values()))
        if len(self._layouts) > _REMEMBERED_LAYOUTS:
            self._layouts.clear()
        layout = self._layouts[pictures, height, width] = _Layout(maps, int(rooms.sum()), results)
        return layout


_programs: weakref.WeakKeyDictionary[Network, _Program] = weakref.WeakKeyDictionary()


def fastest_format(network: Network) -> IntegerFormat:
    return BYTES if network.fits_bytes and dots.HAS_BYTE_PRODUCTS else SHORTS


def run(
    network: Network,
    octaves: Octaves,
    grids: NDArray[np.float64],
    height: int,
    width: int,
    numbers: IntegerFormat | None = None,
    threads: int = 1,
) -> dict[str, Floats]:
    """Run on pictures of `height` by `width` samples, one for each grid.

    A grid is the x and y of its top left corner, and the steps between samples in x and y; a
    negative step in x mirrors. Returns the outputs, each as `[grid, row, column, channel]`.
    """
    numbers = numbers or fastest_format(network)
    program = _programs.get(network)
    if program is None or program.numbers is not numbers:
        program = _programs[network] = _Program(network, numbers)
    maps, arena_length, result_length = program.layout(network, len(grids), height, width)
    arena_bytes = arena_length * np.dtype(numbers.values).itemsize
    if len(_workspace.arena) < arena_bytes:
        _workspace.arena = aligned((arena_bytes,), np.uint8)
    arena: NDArray = _workspace.arena[:arena_bytes].view(numbers.values)
    results = np.empty(result_length, np.float32)
    _sample_pictures(*octaves, grids, maps, arena)
    bands = max(min(threads, len(grids) * height * width // _PIXELS_A_THREAD), 1)

    def run_band(listed: Records, band: int) -> None:
        run_steps(
            listed, maps, len(grids), program.weights, program.factors, arena, results,
            _workspace.places, band, bands,
        )  # fmt: skip

    # A band reads its neighbours' rows, so threads must all finish a step before the next.
    for listed in program.steps[:, None] if bands > 1 else [program.steps]:
        run_all(functools.partial(run_band, listed), range(bands), bands)
    outputs = {}
    for name, index in network.outputs.items():
        step, zero = program.scales[index]
        values = steps.result_of(results, maps[index], len(grids))[..., : len(step)] - zero
        values *= step
        outputs[name] = values.clip(0) if network.layers[index - 1].relu else values
    return outputs
