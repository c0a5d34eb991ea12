"""The kernel that runs convolutions, for detecting and for both directions of training.

All maps lie in one flat array, the *arena*, whose type is the number format (see `dots`). A map is
`[picture, row, column, channel]`, inside a border of zeros as wide as its readers need. A *step* is
one convolution. The kernel computes a *tile* at a time: `TILE` cells by `BLOCK` channels, whose
sums just fill the processor's registers.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from taylorboost.compute import dots, simd
from taylorboost.compute.dots import BLOCK, TILE
from taylorboost.compute.jit import inlined, kernel

Floats = NDArray[np.float32]
Records = NDArray[np.void]

CHANNEL_MULTIPLE = 16
"""The channels of a layer's map are filled up with zeros to a multiple of this."""
PIXEL_CHANNELS = 4
"""Those of map 0: the three colours and one more, which fills a word of bytes."""
NONE = -1
"""In place of a map's number, or of a position."""

MAP = np.dtype(
    [
        ("start", np.int64),  # in the arena, of the first picture's border
        ("height", np.int64),
        ("width", np.int64),
        ("channels", np.int64),
        ("border", np.int64),
        ("zero", np.int64),  # the number that stands for 0
        ("result", np.int64),  # where a copy in floats starts among the results, or NONE
    ]
)
STEP = np.dtype(
    [
        ("source", np.int64),  # the map that is convolved
        ("skip", np.int64),  # the map that is added, or NONE
        ("gate", np.int64),  # the target is 0 wherever this map is, or NONE
        ("target", np.int64),
        ("rows", np.int64),  # of the kernel
        ("columns", np.int64),
        ("top", np.int64),  # the source's row under the first kernel's first row
        ("left", np.int64),
        ("stride", np.int64),  # in the source
        ("first_row", np.int64),  # of the target
        ("first_column", np.int64),
        ("spacing", np.int64),  # between the cells of the target that this step writes
        ("weights", np.int64),  # where they start
        ("factors", np.int64),  # where the gains, biases and skip gains of its blocks start
        ("lowest", np.float32),  # the least value that is written
        ("highest", np.float32),
        ("is_depthwise", np.bool_),
        ("clears_border", np.bool_),  # of the source, whose room another map has used
    ],
    align=True,
)
FACTORS = 3
"""For each block: `BLOCK` gains of the sums, as many biases, and as many gains of the skip."""

_READS = 0
_ADDS = 1
_WRITES = 2
_COPIES = 3


def empty_places() -> NDArray[np.int64]:
    """For each cell of a tile: where it reads, adds from, writes, and writes its float copy."""
    return np.empty((4, TILE), np.int64)


@inlined
def place_of(layout: np.void, picture: int, row: int, column: int) -> int:
    """Where a cell starts in the arena."""
    border = layout["border"]
    line = picture * (layout["height"] + 2 * border) + row + border
    cell = line * (layout["width"] + 2 * border) + column + border
    return layout["start"] + cell * layout["channels"]


@inlined
def row_pitch(layout: np.void) -> int:
    return (layout["width"] + 2 * layout["border"]) * layout["channels"]


@inlined
def store_block(array: NDArray, at: int, values: simd.Vector, channels_left: int) -> None:
    """A map's last block may be only half used."""
    if channels_left >= BLOCK:
        simd.store(array, at, values)
    else:
        simd.store(array, at, simd.first_half(values))


@inlined
def _run_tile(
    step: np.void, maps: Records, weights: NDArray, factors: Floats, arena: NDArray,
    results: Floats, places: NDArray[np.int64], cells: int,
) -> None:  # fmt: skip
    """Compute every channel of the first `cells` cells of a tile."""
    source, target = maps[step["source"]], maps[step["target"]]
    inputs, outputs, pitch = source["channels"], target["channels"], row_pitch(source)
    rows, row_length = step["rows"], step["columns"] * inputs
    word = dots.word_length(arena)
    lowest, highest = step["lowest"], step["highest"]
    has_skip, has_gate, has_copy = step["skip"] >= 0, step["gate"] >= 0, target["result"] >= 0
    to_gate = maps[step["gate"]]["start"] - target["start"]
    weight, factor = step["weights"], step["factors"]
    for channel in range(0, outputs, BLOCK):
        sums = dots.zero_tile(arena)
        for row in range(rows):
            offset, stop = row * pitch, row * pitch + row_length
            if step["is_depthwise"]:
                while offset < stop:
                    block = dots.load_block(weights, weight)
                    sums = dots.add_by_number(arena, offset + channel, places, block, sums)
                    offset, weight = offset + inputs, weight + BLOCK * word
            else:
                while offset < stop:
                    block = dots.load_block(weights, weight)
                    sums = dots.add_dense(arena, offset, places, block, sums)
                    offset, weight = offset + word, weight + BLOCK * word
        gains, bias = simd.load(factors, factor, BLOCK), simd.load(factors, factor + BLOCK, BLOCK)
        skip_gains = simd.load(factors, factor + 2 * BLOCK, BLOCK)
        factor += FACTORS * BLOCK
        for cell in range(TILE):
            if cell == cells:
                break
            values = simd.multiply_add(simd.cast(sums[cell], np.float32), gains, bias)
            written = simd.item(places, _WRITES * TILE + cell) + channel
            if has_skip:
                added = simd.item(places, _ADDS * TILE + cell) + channel
                values = simd.multiply_add(
                    dots.load_floats(arena, added, BLOCK), skip_gains, values
                )
            if has_gate:
                is_open = dots.load_floats(arena, written + to_gate, BLOCK) > 0
                values = simd.where(is_open, values, 0)
            if has_copy:
                copied = simd.item(places, _COPIES * TILE + cell) + channel
                store_block(results, copied, values, outputs - channel)
            values = simd.minimum(simd.maximum(values, lowest), highest)
            store_block(arena, written, dots.rounded_for(arena, values), outputs - channel)


@inlined
def _clear_border(arena: NDArray, layout: np.void, pictures: int) -> None:
    """The right border of one row and the left border of the next are one run."""
    border, height = layout["border"], layout["height"]
    zeros = dots.rounded_for(arena, simd.full(np.float32(layout["zero"]), CHANNEL_MULTIPLE))
    for picture in range(pictures):
        for row in range(height + 1):
            start = place_of(layout, picture, row - 1, layout["width"])
            stop = place_of(layout, picture, row, np.int64(0))
            if row == 0:
                start = place_of(layout, picture, -border, -border)
            if row == height:
                stop = place_of(layout, picture + 1, -border, -border)
            while start + CHANNEL_MULTIPLE <= stop:
                simd.store(arena, start, zeros)
                start += CHANNEL_MULTIPLE
            while start < stop:
                simd.store(arena, start, simd.first_half(simd.first_half(zeros)))
                start += PIXEL_CHANNELS


@kernel
def run_steps(
    steps: Records, maps: Records, pictures: int, weights: NDArray, factors: Floats,
    arena: NDArray, results: Floats, places: NDArray[np.int64], part: int, parts: int,
) -> None:  # fmt: skip
    """Run the steps in turn on so many pictures, on one of so many bands of each target's rows.

    A dense step's weights are `[block, kernel row, word along that row, channel, number in the
    word]`. A depthwise step's have a word for each kernel column, of which only the first number
    is used. Float copies are taken before the values are clipped and rounded.
    """
    for index in range(len(steps)):
        step = steps[index]
        source, skip, target = maps[step["source"]], maps[step["skip"]], maps[step["target"]]
        if step["clears_border"]:
            _clear_border(arena, source, pictures)
        spacing, first_column, channels = step["spacing"], step["first_column"], target["channels"]
        height = (target["height"] - step["first_row"] + spacing - 1) // spacing
        width = (target["width"] - first_column + spacing - 1) // spacing
        halved = np.int64((skip["height"] < target["height"]) | (skip["width"] < target["width"]))
        read_step = step["stride"] * source["channels"]
        first_y, last_y = height * part // parts, height * (part + 1) // parts
        filled, left = 0, pictures * (last_y - first_y) * width
        for picture in range(pictures):
            for y in range(first_y, last_y):
                row = step["first_row"] + y * spacing
                reads = place_of(source, picture, y * step["stride"] + step["top"], step["left"])
                adds = place_of(skip, picture, row >> halved, np.int64(0))
                writes = place_of(target, picture, row, np.int64(0))
                copies = target["result"] + (picture * height + y) * width * channels
                for x in range(width):
                    column = first_column + x * spacing
                    places[_READS, filled] = reads + x * read_step
                    places[_ADDS, filled] = adds + (column >> halved) * channels
                    places[_WRITES, filled] = writes + column * channels
                    places[_COPIES, filled] = copies + x * channels
                    filled, left = filled + 1, left - 1
                    if filled == TILE or not left:
                        for spare in range(filled, TILE):  # a last tile reads its end again
                            places[_READS, spare] = reads + x * read_step
                        _run_tile(step, maps, weights, factors, arena, results, places, filled)
                        filled = 0
