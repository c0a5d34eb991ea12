"""Haar features: one weighted rectangle of a channel, less another.

Edges, lines, centre against surround and distant pairs all have this form. A feature is a row of
13 numbers: channel, x, y, width, height and weight for each rectangle, then the power of the
window's contrast by which the response is divided.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from taylorboost.compute import simd
from taylorboost.compute.jit import inlined
from taylorboost.compute.memory import aligned
from taylorboost.vision.channels import CHANNELS, EDGES, GREY, Tables
from taylorboost.vision.groups import GROUP

Features = NDArray[np.int16]
Lookups = NDArray[np.uint32]
"""Features made ready for one table's shape: eight corner offsets, two weights, and where its
gains start."""

FEATURE_LENGTH = 13
_LOOKUP_LENGTH = 11
LARGEST_AREA = 128  # weight × cells, so that a response fits 16 signed bits
LARGEST_CONTRAST_AREA = 256
CONTRAST_FLOOR = 6.0  # keeps the noise in flat windows from being blown up
_LARGEST_SIDE = 0.55  # of a random rectangle, as a share of the window's
_SHAPE_CHANCES = (0.2, 0.22, 0.15, 0.08, 0.2, 0.03, 0.12)  # in the order of `shapes` below
_NORMALISED_SHARE = 0.85  # of the features on fixed channels, that are divided by contrast


def random_features(
    rng: np.random.Generator,
    count: int,
    columns: int,
    rows: int,
    channels: Sequence[int],
    learned: bool = False,
) -> Features:
    """Draw features that fit a window of so many cells. Small ones are the more likely.

    `learned` channels are not divided by the contrast, and any two of them may be compared.
    """
    found = np.empty((0, FEATURE_LENGTH), np.int16)
    while len(found) < count:
        drawn = _draw(rng, 3 * count, np.array([columns, rows]), np.array(channels), learned)
        found = np.concatenate(
            [found, drawn[fit_window(drawn, columns, rows, max(CHANNELS, max(channels) + 1))]]
        )
    return found[:count]


def single_cells(channels: Sequence[int]) -> Features:
    """For each channel, the feature that is the value of the window's first cell."""
    rows = [(channel, 0, 0, 1, 1, 1, channel, 0, 0, 1, 1, 0, 0) for channel in channels]
    return np.array(rows, np.int16).reshape(-1, FEATURE_LENGTH)


def _draw(
    rng: np.random.Generator, count: int, window: NDArray, channels: NDArray, learned: bool
) -> Features:
    # Grey is drawn three times as often as another channel: it alone knows light from dark.
    channel = rng.choice(np.append(channels, [GREY, GREY]), count)
    size = 1 + (rng.random((count, 2)) ** 2 * window * _LARGEST_SIDE).astype(int)
    corner = (rng.random((count, 2)) * (window - size + 1)).astype(int)
    axis = np.eye(2, dtype=int)[rng.integers(2, size=count)]
    one = np.ones((count, 1), int)

    def rectangle(
        corner: NDArray, size: NDArray, weight: NDArray, of: NDArray = channel
    ) -> NDArray:
        return np.hstack([of[:, None], corner, size, weight])

    own = rectangle(corner, size, one)
    mirrored = np.stack([window[0] - corner[:, 0] - size[:, 0], corner[:, 1]], axis=1)
    other_edges = np.where(channel >= EDGES, rng.integers(EDGES, CHANNELS, count), channel)
    if learned:
        other_edges = rng.choice(channels, count)
    shapes = [
        (own, rectangle(corner, size, 0 * one)),
        (own, rectangle(corner + axis * size, size, one)),
        (
            rectangle(corner - axis * size, size * (1 + 2 * axis), one),
            rectangle(corner, size, 3 * one),
        ),
        (rectangle(corner - size, 3 * size, one), rectangle(corner, size, 9 * one)),
        (
            own,
            rectangle(corner + rng.integers(-window // 2, window // 2 + 1, (count, 2)), size, one),
        ),
        (own, rectangle(mirrored, size, one)),
        (own, rectangle(corner, size, one, other_edges)),
    ]
    shape = rng.choice(len(shapes), count, p=_SHAPE_CHANCES)
    pairs = np.array([np.hstack(pair) for pair in shapes])[shape, np.arange(count)]
    # The edge channels hold square roots of contrast, and grey holds contrast itself.
    power = np.select([(channel == GREY) & (shape > 0), channel >= EDGES], [2, 1])
    power[rng.random(count) >= (0 if learned else _NORMALISED_SHARE)] = 0
    useful = (pairs[:, :6] != pairs[:, 6:]).any(axis=1)
    return np.column_stack([pairs, power])[useful].astype(np.int16)


def fit_window(
    features: Features, columns: int, rows: int, channels: int = CHANNELS
) -> NDArray[np.bool_]:
    """Which features are well formed and read nothing outside the window."""
    rectangles = features[..., :12].reshape(*features.shape[:-1], 2, 6).astype(np.int64)
    channel, x, y, width, height, weight = np.moveaxis(rectangles, -1, 0)
    inside = (channel < channels) & (x + width <= columns) & (y + height <= rows)
    small = weight * width * height <= LARGEST_AREA
    return (inside & small).all(axis=-1) & (features >= 0).all(axis=-1) & (features[..., 12] <= 2)


def corner_offsets(
    rectangles: NDArray, pitch: int, stride: int, channels: int
) -> NDArray[np.int32]:
    """Where the corners of `channel, x, y, width, height` lie: two to add, then two to take away.

    A table's lines are `pitch` columns apart, and its columns `stride` elements.
    """
    channel, x, y, width, height = np.moveaxis(rectangles.astype(np.int32), -1, 0)
    first, down = (y * channels + channel) * pitch + x, height * channels * pitch
    return stride * np.stack([first, first + down + width, first + width, first + down], axis=-1)


def lookups(features: Features, pitch: int, stride: int, channels: int = CHANNELS) -> Lookups:
    first, second = (
        corner_offsets(features[..., i : i + 5], pitch, stride, channels) for i in (0, 6)
    )
    parts: list[NDArray] = [first, second, features[..., [5, 11]], GROUP * features[..., 12:]]
    return np.concatenate(parts, axis=-1).astype(np.uint32, order="C")


def core_lookup(
    core: tuple[int, int, int, int], pitch: int, stride: int, channels: int = CHANNELS
) -> Lookups:
    """For the rectangle over which a window's contrast is measured: its corners, and its area."""
    corners = corner_offsets(np.array([EDGES, *core]), pitch, stride, channels)
    return np.append(corners, core[2] * core[3]).astype(np.uint32)


def empty_gains() -> NDArray[np.float32]:
    return aligned((3, GROUP), np.float32)


@inlined
def _rectangle(
    table: Tables, at: int, corners: Lookups, first: int, like: simd.Vector
) -> simd.Vector:
    return (
        simd.load_like(table, at + simd.item(corners, first), like)
        + simd.load_like(table, at + simd.item(corners, first + 1), like)
        - simd.load_like(table, at + simd.item(corners, first + 2), like)
        - simd.load_like(table, at + simd.item(corners, first + 3), like)
    )


@inlined
def contrast_gain(table: Tables, at: int, core: Lookups, like: simd.Vector) -> simd.Vector:
    """One over the mean edge strength, in as many windows from `at` on as `like` has lanes."""
    edges = simd.cast(_rectangle(table, at, core, np.int64(0), like), np.float32)
    return core[4] / (edges + CONTRAST_FLOOR * core[4])


@inlined
def prepare_gains(table: Tables, at: int, core: Lookups, gains: NDArray[np.float32]) -> None:
    gain = contrast_gain(table, at, core, simd.arange(GROUP))
    simd.store(gains, 0, simd.full(np.float32(1), GROUP))
    simd.store(gains, GROUP, gain)
    simd.store(gains, 2 * GROUP, gain * gain)


@inlined
def response(
    table: Tables, at: int, lookups: Lookups, index: int, gains: NDArray[np.float32]
) -> simd.Vector:
    """One feature's response in the group of windows whose first corner is `at`."""
    start = index * _LOOKUP_LENGTH
    gain = simd.load(gains, simd.item(lookups, start + 10), GROUP)
    first = _rectangle(table, at, lookups, start, gain) * simd.item(lookups, start + 8)
    second = _rectangle(table, at, lookups, start + 4, gain) * simd.item(lookups, start + 9)
    return simd.cast(simd.reinterpret(first - second, np.int16), np.float32) * gain
