"""Describing regions: SIFT, the opponent angle, the layout of edges and colours, learned features.

SIFT is from Lowe, "Distinctive Image Features from Scale-invariant Keypoints" (IJCV 2004), and the
opponent angle from van de Weijer and Schmid, "Coloring Local Feature Extraction" (ECCV 2006).
"""

from __future__ import annotations

import functools
import math
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np

from recognizer.regions import BELL, Regions, gradients, grid_squares, hessian_affine, patches_of
from taylorboost.compute import simd
from taylorboost.compute.jit import kernel
from taylorboost.compute.matrices import Floats
from taylorboost.media.images import Image, as_image, image_size, read_reduced
from taylorboost.network import runtime
from taylorboost.network.description import Network
from taylorboost.vision.channels import (
    EDGES,
    FIRST_ORIENTATION,
    LANES,
    Tables,
    directions,
    empty_tables,
    fill_tables,
)
from taylorboost.vision.octaves import Octaves, build_octaves

WORKING_PIXELS = 480 * 360  # a photo is scaled to this area
ANGLE_BINS = 37
SQUARES = (40.0, 64.0, 100.0, 160.0)  # pixels a side of the regions on the grid
OVERLAP = 4.0  # steps of the grid to a side
_DIRECTIONS = directions(8, signed=True)
_CHANNELS = FIRST_ORIENTATION + len(_DIRECTIONS)
_CELLS = 15  # along a side of a region
_PLACES = 4  # along a side, over which the cells are pooled
_BATCH = 64  # regions at a time
_SIFT_CLIP = 0.2  # the most that one entry of a unit vector counts, as in Lowe's paper
_COLOUR_WEIGHT = 0.15  # of a saturated colour, in the layout descriptor
_HALF_COLOUR = 20  # the distance from grey, in levels, that counts half as much
LENGTHS = {"sift": _PLACES**2 * 8, "opponent": ANGLE_BINS, "layout": _PLACES**2 * _CHANNELS}
LEARNED_ZOOMS = 0.7, 0.4


class Described(NamedTuple):
    """A photo's regions of one kind, and a descriptor for each."""

    regions: Regions
    """In the pixels of the photo as it was given."""
    vectors: Floats


@functools.cache
def _shares() -> Floats:
    """`[place, table line]`: each cell counts toward its two nearest places, by its distance."""
    middles = (np.arange(_PLACES) + 0.5) * _CELLS / _PLACES
    shares = np.maximum(
        1 - np.abs(np.arange(_CELLS) + 0.5 - middles[:, None]) * _PLACES / _CELLS, 0
    )
    return np.pad(shares / shares.sum(axis=1, keepdims=True), [(0, 0), (1, 0)]).astype(np.float32)


@kernel
def _pool(tables: Tables, shares: Floats, pooled: Floats) -> None:
    zero = simd.full(np.float32(0), LANES)
    for i in range(len(tables)):
        for channel in range(_CHANNELS):
            a = b = c = d = zero
            for row in range(1, LANES):
                sums = simd.load(tables[i, row, channel], 0, LANES) - simd.load(
                    tables[i, row - 1, channel], 0, LANES
                )
                cells = simd.cast(sums - simd.shifted(sums, sums), np.float32)
                a, b = a + cells * shares[0, row], b + cells * shares[1, row]
                c, d = c + cells * shares[2, row], d + cells * shares[3, row]
            for y, line in enumerate((a, b, c, d)):
                for x in range(_PLACES):
                    pooled[i, channel, y, x] = simd.total(line * simd.load(shares[x], 0, LANES))


def _pooled(octaves: Octaves, regions: Regions) -> Floats:
    """`[region, channel, row, column]`: the channels' means at 4×4 places."""
    grids = np.hstack(
        [regions[:, :2] - regions[:, 2:4] - regions[:, 4:], regions[:, 2:] * (2 / _CELLS)]
    )
    pooled = np.empty((len(regions), _CHANNELS, _PLACES, _PLACES), np.float32)
    space = empty_tables(_BATCH, _CELLS, _CELLS, _CHANNELS)
    for start in range(0, len(grids), _BATCH):
        tables = fill_tables(
            octaves, grids[start : start + _BATCH], _CELLS, _CELLS, space, _DIRECTIONS
        )
        _pool(tables, _shares(), pooled[start:])
    return pooled


def unit(vectors: Floats, floor: float = 1e-6) -> Floats:
    """The rows at length 1. `floor` keeps a row of zeros finite."""
    return vectors / (np.sqrt(np.einsum("nd,nd->n", vectors, vectors))[:, None] + np.float32(floor))


def sift(octaves: Octaves, regions: Regions) -> Floats:
    """Eight gradient directions at 4×4 places, weighted to the middle, and clipped as Lowe does."""
    fade = np.exp(-0.5 * ((np.arange(_PLACES, dtype=np.float32) - (_PLACES - 1) / 2) / 2) ** 2)
    vectors = _pooled(octaves, regions)[:, FIRST_ORIENTATION:] * np.outer(fade, fade)
    return unit(np.minimum(unit(vectors.reshape(-1, LENGTHS["sift"])), _SIFT_CLIP))


def opponent_angles(octaves: Octaves, regions: Regions) -> Floats:
    """A histogram of the angle between the two opponent colours' derivatives, by their strength."""
    blue, green, red = patches_of(octaves, regions)
    red_green = gradients((red - green) * 2**-0.5)
    yellow_blue = gradients((red + green - 2 * blue) * 6**-0.5)
    starts = ANGLE_BINS * np.arange(len(regions))[:, None, None]
    counts = np.zeros(len(regions) * ANGLE_BINS)
    for first, second in zip(red_green, yellow_blue):
        # A derivative's sign only tells from which side the edge was crossed.
        turns = np.arctan2(first, second) * np.float32(1 / np.pi)
        bins = np.minimum(((turns - np.floor(turns)) * ANGLE_BINS).astype(np.int32), ANGLE_BINS - 1)
        strengths = np.sqrt(first * first + second * second) * BELL
        counts += np.bincount((starts + bins).ravel(), strengths.ravel(), len(counts))
    # With roots, the distance between two histograms is Hellinger's.
    return unit(np.sqrt(counts.reshape(-1, ANGLE_BINS), dtype=np.float32))


def layouts(octaves: Octaves, regions: Regions) -> Floats:
    """All channels at 4×4 places, with the edges and the grey relative to the region's contrast."""
    pooled = _pooled(octaves, regions)
    contrast = pooled[:, EDGES].mean(axis=(1, 2))[:, None, None, None] + 10
    pooled[:, EDGES:] = np.sqrt(pooled[:, EDGES:] / contrast)
    pooled[:, :1] = (pooled[:, :1] - pooled[:, :1].mean(axis=(2, 3), keepdims=True)) / (
        4 * contrast
    )
    colours = pooled[:, 1:EDGES] - 128
    pooled[:, 1:EDGES] = _COLOUR_WEIGHT * colours / (np.abs(colours) + _HALF_COLOUR)
    return pooled.reshape(-1, LENGTHS["layout"])


def mirrored(layouts: Floats) -> Floats:
    """The layouts that the regions would have in a mirror."""
    turned = FIRST_ORIENTATION + (len(_DIRECTIONS) // 2 - np.arange(len(_DIRECTIONS))) % len(
        _DIRECTIONS
    )
    parts = np.arange(LENGTHS["layout"]).reshape(_CHANNELS, _PLACES, _PLACES)
    return layouts[:, parts[[*range(FIRST_ORIENTATION), *turned], :, ::-1].ravel()]


def learned(octaves: Octaves, network: Network) -> Described:
    """The network's one output over squares of 2×2 cells, at each zoom and in a mirror too."""
    height, width = octaves.layout[0, 1:].tolist()
    [last] = network.outputs.values()
    regions, vectors = [], []
    for zoom in LEARNED_ZOOMS:
        grids = np.array([(0, 0, 1 / zoom, 1 / zoom), (width, 0, -1 / zoom, 1 / zoom)])
        rows, columns = (
            max(round(side * zoom), 2 * network.stride(last)) for side in (height, width)
        )
        [outputs] = runtime.run(network, octaves, grids, rows, columns).values()
        for grid, cells in zip(grids, outputs):
            pooled = cells[1:, 1:] + cells[1:, :-1] + cells[:-1, 1:] + cells[:-1, :-1]
            step, places = network.stride(last) * grid[2:], np.indices(pooled.shape[:2])
            middles = grid[:2] + step * (places[::-1].reshape(2, -1).T + 0.5)
            regions.append(
                np.hstack([middles, np.tile((step[1], 0, 0, step[1]), (len(middles), 1))])
            )
            vectors.append(pooled.reshape(len(middles), -1))
    return Described(np.vstack(regions), unit(np.vstack(vectors)))


def _decoded(photo: Any) -> tuple[Image, np.ndarray]:
    """No larger than the work needs, where the decoder can shrink; and the full size."""
    if not isinstance(photo, str | os.PathLike):
        image = as_image(photo)
        return image, np.array(image.shape[1::-1])
    image, _, size = read_reduced(photo, math.sqrt(math.prod(image_size(photo)) / WORKING_PIXELS))
    return image, np.array(size)


def describe(
    photo: Any, kinds: Sequence[str], network: Network | None = None
) -> dict[str, Described]:
    """A photo's descriptors of each of `kinds`, once it is brought to a standard size.

    The kind "learned" needs the `network`.
    """
    image, size = _decoded(photo)
    working = np.clip(np.rint(size * np.sqrt(WORKING_PIXELS / size.prod())), 8, 2000).astype(int)
    if (working != image.shape[1::-1]).any():
        way = cv2.INTER_AREA if working[0] < size[0] else cv2.INTER_LINEAR
        image = np.asarray(cv2.resize(image, working.tolist(), interpolation=way), np.uint8)
    octaves, back = build_octaves(image), np.tile(size / working, 3)
    blobs = functools.cache(lambda: hessian_affine(image, octaves))
    found = {}
    for kind in kinds:
        if kind == "learned" and network:
            regions, vectors = learned(octaves, network)
            if image.min() == image.max():  # the vectors would describe only the border
                vectors[:] = 0
            found[kind] = Described(regions * back, vectors)
            continue
        regions = (
            grid_squares(len(image), image.shape[1], SQUARES, OVERLAP)
            if kind == "layout"
            else blobs()
        )
        method = {"sift": sift, "opponent": opponent_angles, "layout": layouts}[kind]
        regions, vectors = regions * back, method(octaves, regions)
        if kind == "layout":
            regions, vectors = np.vstack([regions] * 2), np.vstack([vectors, mirrored(vectors)])
        found[kind] = Described(regions, vectors)
    return found
