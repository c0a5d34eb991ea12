"""The choices that training makes from the data: scales, variations, views and amounts of work."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from detector.annotations.scenes import Scene
from detector.inference.learned.cascade import Geometry
from detector.inference.learned.maps import LEVEL_FACTOR
from detector.training.augment import Variation
from detector.training.learned.mosaics import Photo, Shot
from detector.training.settings import Settings, size_range, smallest_class
from detector.training.symmetry import flips_allowed
from taylorboost.media.images import image_size
from taylorboost.vision.boxes import area

MOST_VARIANTS = 6
_PICTURE_PIXELS = 140_000  # what the network sees of a usual picture, unless objects are tiny
_SMALL, _USUAL = 15, 80  # pixels: the least for the small objects, and the most for the usual ones
_LOOK_PIXELS = 35_000
_MOST_MOSAICS = 1200  # of each fold, which bounds the memory


class Sizes(NamedTuple):
    least: float
    most: float | None
    """The model's range of heights."""
    zoom: float
    """The network's pixels for one of the pictures'."""
    scale: float
    """The same for the copies that training keeps."""
    geometry: Geometry


class Work(NamedTuple):
    mosaics: int
    """Of each fold."""
    steps: int
    trial_pixels: float


def choose_sizes(scenes: Sequence[Scene], settings: Settings) -> Sizes:
    least, most = size_range(scenes, settings)
    sides = np.sqrt(area(np.vstack([scene.boxes for scene in scenes])))
    small, usual = smallest_class(scenes, sides, 0.25), float(np.median(sides))
    labelled = [scene.source for scene in scenes if len(scene.boxes)]
    pixels = [
        math.prod(image_size(each) if isinstance(each, Path) else each.shape[:2])
        for each in labelled[:: len(labelled) // 30 + 1]
    ]
    affordable = min(math.sqrt(_PICTURE_PIXELS / np.median(pixels)), _USUAL / usual, 2)
    zoom = max(affordable, _SMALL / small)
    look = min(max(1.3 * usual * zoom, 40), _USUAL)
    side = 32 * round(look / 20)
    largest = 1.8 * look
    geometry = Geometry(least * zoom, largest, look, side, _LOOK_PIXELS / side**2, False)
    return Sizes(least, most, zoom, min(max(1.4 * zoom, look / small), 1), geometry)


def choose_variation(base: Variation, photos: Sequence[Photo], classes: int) -> Variation:
    """A flip that turns any one class into something else is used for none."""
    examples = [
        [(p.image, box) for p in photos for box in p.boxes[(p.class_id == kind) & ~p.is_ignored]]
        for kind in range(classes)
    ]
    mirror, upend = np.all([flips_allowed(own) for own in examples if own], axis=0).tolist()
    return dataclasses.replace(
        base, mirror=mirror, upend=upend, blur=0.7 * base.blur, grey_objects=0.08, jpeg=0.1
    )


def choose_work(effort: float | None, photos: Sequence[Photo]) -> Work:
    """It depends on how many objects there are, and never on how hard they turn out to be."""
    objects = sum(np.count_nonzero(~photo.is_ignored) for photo in photos)
    work = (effort or 1) * min(max(math.sqrt(objects / 200), 1), 1.7)
    return Work(min(math.ceil(400 * work), _MOST_MOSAICS), math.ceil(2200 * work), 2.2e7 * work)


class Shooter:
    """Draws views of photos for mosaics. Most show an object, and rare classes get their turn."""

    def __init__(
        self, photos: list[Photo], zoom: float, geometry: Geometry, variation: Variation
    ) -> None:
        self._photos, self._zoom = photos, zoom
        self._geometry, self._variation = geometry, variation
        self._objects = [(p, i) for p in photos for i in np.flatnonzero(~p.is_ignored)]
        classes = np.array([photo.class_id[i] for photo, i in self._objects])
        self._ends = np.cumsum(np.bincount(classes)[classes] ** -0.5)

    def shot(self, width: int, height: int, rng: np.random.Generator) -> Shot:
        zoom, chance = self._zoom * math.exp(rng.uniform(-0.45, 0.35)), rng.random()
        tilt = rng.normal(0, self._variation.tilt)
        if self._variation.upend:
            tilt += rng.uniform(0, 360) if rng.random() < 0.25 else 90 * rng.integers(4)
        if chance < 0.25:
            photo = self._photos[rng.integers(len(self._photos))]
            return Shot(photo, zoom * (2 if chance < 0.04 else 1), None, tilt)
        photo, index = self._objects[self._ends.searchsorted(rng.random() * self._ends[-1])]
        box = photo.boxes[index]
        size = math.sqrt(area(box))
        if chance < 0.45:
            zoom *= self._geometry.look_size / (size * self._zoom)
        while zoom * size > 1.2 * self._geometry.largest:
            zoom /= LEVEL_FACTOR
        return Shot(photo, min(zoom, *(1.15 * np.array([width, height]) / box[2:])), box, tilt)
