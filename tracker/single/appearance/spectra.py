"""Fourier transforms of the search window's maps, as products with small matrices.

A spectrum is `[real or imaginary, row frequency, channel, column frequency]`. With 31 points a
side, the 16 column frequencies fill one vector. Matrices also let a small template be transformed
without padding it.
"""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np

from taylorboost.compute import simd
from taylorboost.compute.jit import kernel
from taylorboost.compute.matrices import WIDTH, Floats, multiply_into
from tracker.single.appearance.features import POINTS, SIDE

_ROW_MULTIPLE = 4  # the rows of a matrix that `multiply_into` takes at once


class Basis(NamedTuple):
    """Transforms between spectra and maps that are cut to the points around the centre."""

    along: Floats
    """Forward, along each row."""
    down: Floats
    """Forward, down each column."""
    back_down: Floats
    back_along: Floats


def _waves(frequencies: int, points: int, multiple: int) -> np.ndarray:
    """`[frequency, point]`, padded with zeros to a multiple of so many points."""
    index = np.arange(math.ceil(points / multiple) * multiple)
    frequency = np.arange(frequencies)[:, None]
    waves = np.exp(-2j * np.pi * frequency * (index - points // 2) / POINTS)
    waves[:, points:] = 0
    waves[POINTS:] = 0  # the spare frequency
    return waves


@functools.cache
def basis(columns: int, rows: int) -> Basis:
    """For maps with an odd number of each."""
    along = _waves(WIDTH, columns, multiple=WIDTH)
    down = _waves(SIDE, rows, multiple=_ROW_MULTIPLE)
    along_parts = np.stack([along.real.T, along.imag.T])
    down_parts = np.block([[down.real, -down.imag], [down.imag, down.real]])
    # Every column frequency but the first also stands for its mirror image.
    shares = np.where(np.arange(WIDTH) > 0, 2, 1)[:, None] / POINTS**2
    as_floats = functools.partial(np.ascontiguousarray, dtype=np.float32)
    return Basis(
        along=as_floats(along_parts),
        down=as_floats(down_parts),
        back_down=as_floats(down_parts.T),
        back_along=as_floats(along_parts.swapaxes(1, 2) * shares),
    )


def empty_spectrum(channels: int) -> Floats:
    return np.zeros((2, SIDE, channels, WIDTH), np.float32)


@kernel
def forward(maps: Floats, along: Floats, down: Floats, scratch: Floats, spectrum: Floats) -> None:
    """From maps to their spectrum."""
    rows, channels, columns = maps.shape
    for part in range(2):
        half = scratch[part * rows * channels * WIDTH :]
        multiply_into(
            simd.flat(maps),
            simd.flat(along[part]),
            half,
            rows * channels,
            columns,
            np.int64(WIDTH),
        )
    multiply_into(
        simd.flat(down),
        scratch,
        simd.flat(spectrum),
        np.int64(2 * SIDE),
        2 * rows,
        channels * WIDTH,
    )


@kernel
def backward(spectrum: Floats, down: Floats, along: Floats, scratch: Floats, maps: Floats) -> None:
    """From a spectrum to maps."""
    rows, channels, columns = maps.shape
    half = rows * channels * WIDTH
    multiply_into(
        simd.flat(down),
        simd.flat(spectrum),
        scratch,
        2 * rows,
        np.int64(2 * SIDE),
        channels * WIDTH,
    )
    rest = scratch[2 * half :]
    multiply_into(
        scratch, simd.flat(along[0]), simd.flat(maps), rows * channels, np.int64(WIDTH), columns
    )
    multiply_into(
        scratch[half:], simd.flat(along[1]), rest, rows * channels, np.int64(WIDTH), columns
    )
    for i in range(0, maps.size, WIDTH):
        simd.store(maps, i, simd.load(maps, i, WIDTH) + simd.load(rest, i, WIDTH))
