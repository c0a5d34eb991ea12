"""A picture with its halvings, and bilinear sampling from them at any scale and angle."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from taylorboost.compute import simd
from taylorboost.compute.jit import inlined
from taylorboost.compute.threads import run_all, spans
from taylorboost.media.images import Image

LANES = 16  # numbers in one vector
_LARGEST_STEP = 1.68  # beyond it, bilinear sampling aliases and the next octave is sharp enough
_STRIP = 60_000  # OpenCV starts threads of its own for more pixels than this


class Octaves(NamedTuple):
    original: NDArray[np.uint8]
    halvings: NDArray[np.uint8]
    layout: NDArray[np.int64]
    """Each octave's first byte, height and width."""


def build_octaves(image: Image, coarsest_step: float = np.inf, threads: int = 1) -> Octaves:
    """Halve a picture as often as samples `coarsest_step` pixels apart need."""
    for axis in (0, 1):
        if image.shape[axis] == 1:
            image = image.repeat(2, axis)
    image = np.ascontiguousarray(image)
    height, width = image.shape[:2]
    layout, used = [(0, height, width)], 0
    while min(height, width) >= 4 and coarsest_step > _LARGEST_STEP:
        height, width, coarsest_step = height // 2, width // 2, coarsest_step / 2
        layout.append((used, height, width))
        used += 3 * height * width
    halvings, larger = np.empty(used, np.uint8), image
    for start, height, width in layout[1:]:
        smaller = halvings[start : start + 3 * height * width].reshape(height, width, 3)
        _halve(larger, smaller, threads)
        larger = smaller
    original = image.reshape(-1)
    # Callers' arrays may be read-only; making all so spares a second compilation.
    original.flags.writeable = halvings.flags.writeable = False
    return Octaves(original, halvings, np.array(layout))


def _halve(larger: Image, smaller: Image, threads: int) -> None:
    height, width = smaller.shape[:2]

    def strip(rows: tuple[int, int]) -> None:
        top, bottom = rows
        source = larger[2 * top : 2 * bottom, : 2 * width]
        size = width, bottom - top
        cv2.resize(source, size, smaller[top:bottom], interpolation=cv2.INTER_AREA)

    if height * width < _STRIP:
        strip((0, height))
    else:
        run_all(strip, spans(height, height * width // _STRIP + 1), threads)


@inlined
def octave_for(octaves: Octaves, step: float) -> tuple[NDArray[np.uint8], int, int, float]:
    """The pixels, height, width and scale of the octave to sample `step` pixels apart."""
    index, scale = 0, 1.0
    while step * scale > _LARGEST_STEP and index + 1 < len(octaves.layout):
        index, scale = index + 1, scale / 2
    start = octaves.layout[index, 0]
    height = octaves.layout[index, 1]
    width = octaves.layout[index, 2]
    return (octaves.halvings if index else octaves.original)[start:], height, width, scale


@inlined
def _blend(corners: tuple, shift: int, right: simd.Vector, down: simd.Vector) -> simd.Vector:
    a = simd.cast(simd.reinterpret((corners[0] >> shift) & 255, np.int32), np.float32)
    b = simd.cast(simd.reinterpret((corners[1] >> shift) & 255, np.int32), np.float32)
    c = simd.cast(simd.reinterpret((corners[2] >> shift) & 255, np.int32), np.float32)
    d = simd.cast(simd.reinterpret((corners[3] >> shift) & 255, np.int32), np.float32)
    top, bottom = simd.multiply_add(b - a, right, a), simd.multiply_add(d - c, right, c)
    return simd.multiply_add(bottom - top, down, top)


@inlined
def sample(
    pixels: NDArray[np.uint8], height: int, width: int, x: simd.Vector, y: simd.Vector
) -> tuple:
    """Blue, green and red at points whose pixel centres are whole numbers. The border repeats."""
    x = simd.minimum(simd.maximum(x, 0), width - 1)
    y = simd.minimum(simd.maximum(y, 0), height - 1)
    column = simd.minimum(simd.cast(x, np.int32), width - 2)
    row = simd.minimum(simd.cast(y, np.int32), height - 2)
    right, down = x - simd.cast(column, np.float32), y - simd.cast(row, np.float32)
    offsets = (row * width + column) * 3
    # Two pixels are six of a word's eight bytes. The spare two face into the picture.
    top = simd.gather_words(pixels, np.int64(0), offsets)
    bottom = simd.gather_words(pixels, 3 * width - 2, offsets)
    corners = (
        simd.cast(top, np.uint32),
        simd.cast(top >> 24, np.uint32),
        simd.cast(bottom >> 16, np.uint32),
        simd.cast(bottom >> 40, np.uint32),
    )
    return (
        _blend(corners, np.int64(0), right, down),
        _blend(corners, np.int64(8), right, down),
        _blend(corners, np.int64(16), right, down),
    )
