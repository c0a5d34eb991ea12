"""The pixels that training keeps: cut-outs of the objects, and backdrops to mine for negatives.

Both are shrunk to what the windows can see, so large photos cost no more than small ones.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from detector.annotations.scenes import Scene
from taylorboost.compute.threads import spans, stream
from taylorboost.media.images import Image, read_reduced
from taylorboost.vision.boxes import Boxes, around, centres, pixels_under

CUTOUT_SIZE = 56
"""The square root of an object's area in a cut-out, at most."""
_NEEDED_SIZE = 36  # the same for the smallest object in a backdrop
_BACKDROP_PIXELS = 330_000  # of one backdrop
_ALL_BACKDROP_PIXELS = 330_000_000  # of all that are kept
_CUTOUT_REACH = 2.2  # times its box, that is cut out with an object
_TILES_FROM = 1.3  # times the scale of the whole backdrop, from which tiles are worth keeping


class Cutout(NamedTuple):
    image: Image
    box: Boxes
    is_grey: bool
    is_crop: bool


class Backdrop(NamedTuple):
    image: Image
    boxes: Boxes
    ignored: Boxes
    is_grey: bool


class Patches(NamedTuple):
    cutouts: list[Cutout]
    backdrops: list[Backdrop]


def _is_grey(image: Image) -> bool:
    probe = image[:: max(len(image) // 24, 1), :: max(image.shape[1] // 24, 1)]
    return bool(np.ptp(probe, axis=2).mean() < 2)


def _shrunk(image: Image, scale: float) -> tuple[Image, Boxes]:
    """A copy, never enlarged, and the factors for its boxes."""
    size = np.array(image.shape[1::-1])
    new_size = np.maximum(np.rint(size * min(scale, 1)), 1).astype(int)
    shrunk = cv2.resize(image, new_size.tolist(), interpolation=cv2.INTER_AREA)
    return np.asarray(shrunk, np.uint8), np.tile(new_size / size, 2)


def _cut_out(image: Image, box: Boxes, is_grey: bool, is_crop: bool) -> Cutout:
    rows, columns = pixels_under(around(centres(box), _CUTOUT_REACH * box[2:] + 2))
    shrunk, factors = _shrunk(image[rows, columns], CUTOUT_SIZE / np.sqrt(box[2] * box[3]))
    return Cutout(shrunk, (box - (columns.start, rows.start, 0, 0)) * factors, is_grey, is_crop)


def _backdrops(image: Image, scene: Scene, scale: float, is_grey: bool) -> list[Backdrop]:
    """The whole picture, small; and where small objects need more pixels, tiles of it."""
    whole_scale = np.sqrt(_BACKDROP_PIXELS / (image.shape[0] * image.shape[1]))
    found = []
    scales = [whole_scale]
    if min(scale, 1) > _TILES_FROM * whole_scale:
        scales.append(scale)
    for each in scales:
        shrunk, factors = _shrunk(image, each)
        side = np.sqrt(_BACKDROP_PIXELS) if each != whole_scale else np.inf
        cuts = (spans(length, max(round(length / side), 1)) for length in shrunk.shape[:2])
        for (top, bottom), (left, right) in itertools.product(*cuts):
            boxes, ignored = (b * factors - (left, top, 0, 0) for b in (scene.boxes, scene.ignored))
            found.append(Backdrop(shrunk[top:bottom, left:right].copy(), boxes, ignored, is_grey))
    return found


def gather(
    scenes: Sequence[Scene], smallest: float, seed: int, threads: int, advance: Callable[[], object]
) -> Patches:
    """Read the scenes once. `smallest` is the root of the smallest object's area in pixels."""

    def take(scene: Scene) -> Patches:
        image, reduction = scene.source, 1.0
        if isinstance(image, Path):
            image, reduction, _ = read_reduced(image, min(smallest / CUTOUT_SIZE, 4))
        scene = Scene(
            image, scene.boxes / reduction, scene.ignored / reduction, scene.is_crop, scene.class_id
        )
        grey, scale = _is_grey(image), _NEEDED_SIZE * reduction / smallest
        cutouts = [_cut_out(image, box, grey, scene.is_crop) for box in scene.boxes]
        return Patches(cutouts, [] if scene.is_crop else _backdrops(image, scene, scale, grey))

    rng = np.random.default_rng(seed)
    kept = Patches([], [])
    pixels = 0
    for seen, (cutouts, backdrops) in enumerate(stream(take, scenes, threads), 1):
        kept.cutouts.extend(cutouts)
        kept.backdrops.extend(backdrops)
        pixels += sum(backdrop.image.size // 3 for backdrop in backdrops)
        while pixels > _ALL_BACKDROP_PIXELS * (0.5 + 0.5 * seen / len(scenes)):
            pixels -= kept.backdrops.pop(rng.integers(len(kept.backdrops))).image.size // 3
        advance()
    return kept
