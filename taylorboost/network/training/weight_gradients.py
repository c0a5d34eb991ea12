"""The kernel that sums the gradients of weights and biases over a map's cells.

A weight's gradient is a dot product along the cells: its input times the gradient of its output.
In bfloat16 a word holds two numbers, so the same cell of two pictures is first put side by side.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from taylorboost.compute import dots, simd
from taylorboost.compute.dots import BLOCK, TILE
from taylorboost.compute.jit import inlined, kernel
from taylorboost.network.kernels import (
    Floats,
    Records,
    place_of,
    row_pitch,
    store_block,
)

_CELLS_AT_ONCE = 128  # whose block of gradients stays in the first-level cache


@inlined
def _picture_length(layout: np.void) -> int:
    return (layout["height"] + 2 * layout["border"]) * row_pitch(layout)


@inlined
def _interleave_source(arena: NDArray, source: np.void, pictures: int, inputs: NDArray) -> None:
    """Copy the source with its border, so that a word holds one place of neighbouring pictures."""
    word, length = dots.word_length(arena), _picture_length(source)
    for picture in range(0, pictures, word):
        start = source["start"] + picture * length
        for at in range(0, length, BLOCK):
            words = dots.load_interleaved(arena, start + at, length)
            simd.store(inputs, picture * length + at * word, words)


@inlined
def _interleave_block(
    step: np.void, source: np.void, gradient: np.void, pictures: int, channel: int,
    arena: NDArray, outputs: NDArray, offsets: NDArray[np.int64],
) -> simd.Vector:  # fmt: skip
    """Copy one block of the output's gradients likewise, cell after cell. Returns their sums.

    `offsets` gets the place among the interleaved inputs where each cell's kernel starts.
    """
    word, length = dots.word_length(arena), _picture_length(gradient)
    total, cell = simd.full(np.float32(0), BLOCK), 0
    for group in range(pictures // word):
        for row in range(gradient["height"]):
            at = place_of(gradient, group * word, row, np.int64(0)) + channel
            reads = place_of(source, group, row * step["stride"] + step["top"], step["left"])
            for _ in range(gradient["width"]):
                words = dots.load_interleaved(arena, at, length)
                simd.store(outputs, cell * BLOCK * word, words)
                for member in range(word):
                    total += dots.load_floats(arena, at + member * length, BLOCK)
                offsets[cell] = (reads - source["start"]) * word
                at += gradient["channels"]
                reads += step["stride"] * source["channels"]
                cell += 1
    return total


@inlined
def _sum_block(
    step: np.void, source: np.void, cells: int, channel: int, channels: int, inputs: NDArray,
    outputs: NDArray, offsets: NDArray[np.int64], places: NDArray[np.int64], result: Floats,
    start: int,
) -> None:  # fmt: skip
    """Write the gradients of all weights that lead to one block of outputs."""
    word, pitch = dots.word_length(inputs), row_pitch(source)
    row_length = step["columns"] * source["channels"]
    spacing = source["channels"] if step["is_depthwise"] else 1
    count = step["rows"] * row_length // spacing
    for first_cell in range(0, cells, _CELLS_AT_ONCE):
        last_cell = first_cell + _CELLS_AT_ONCE if first_cell + _CELLS_AT_ONCE < cells else cells
        row, along = 0, 0
        for first in range(0, count, TILE):
            for member in range(TILE):
                places[0, member] = (row * pitch + along) * word
                if first + member + 1 < count:  # a last tile reads its end again
                    along += spacing
                    if along == row_length:
                        row, along = row + 1, 0
            sums = dots.zero_tile(inputs)
            if step["is_depthwise"]:
                for cell in range(first_cell, last_cell):
                    block = dots.load_block(outputs, cell * BLOCK * word)
                    offset = simd.item(offsets, cell) + channel * word
                    sums = dots.add_by_word(inputs, offset, places, block, sums)
            else:
                for cell in range(first_cell, last_cell):
                    block = dots.load_block(outputs, cell * BLOCK * word)
                    sums = dots.add_dense(inputs, simd.item(offsets, cell), places, block, sums)
            for member in range(TILE):
                if first + member == count:
                    break
                at, values = start + (first + member) * channels + channel, sums[member]
                if first_cell:
                    values += simd.load(result, at, BLOCK)
                store_block(result, at, values, channels - channel)


@kernel
def sum_weight_gradients(
    steps: Records, spans: NDArray[np.int64], maps: Records, to_gradient: int, pictures: int,
    arena: NDArray, inputs: NDArray, outputs: NDArray, offsets: NDArray[np.int64],
    places: NDArray[np.int64], result: Floats,
) -> None:  # fmt: skip
    """For each forward step, write its parameters' gradients into its span of `result`.

    The gradient of map n is map n + `to_gradient`. `inputs`, `outputs`, `offsets` and `places` are
    scratch space.
    """
    for index in range(len(steps)):
        step = steps[index]
        source, gradient = maps[step["source"]], maps[step["target"] + to_gradient]
        channels = gradient["channels"]
        groups = pictures // dots.word_length(arena)
        cells = groups * gradient["height"] * gradient["width"]
        _interleave_source(arena, source, pictures, inputs)
        for channel in range(0, channels, BLOCK):
            total = _interleave_block(
                step, source, gradient, pictures, channel, arena, outputs, offsets
            )
            store_block(result, spans[index, 1] - channels + channel, total, channels - channel)
            _sum_block(
                step, source, cells, channel, channels, inputs, outputs, offsets, places, result,
                spans[index, 0],
            )  # fmt: skip
