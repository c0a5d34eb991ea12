"""The choices that training makes from the data: sizes, variations and amounts of work."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from detector.annotations.scenes import Scene
from detector.inference.learned.cascade import Geometry
from detector.inference.learned.maps import LEVEL_FACTOR
from detector.training.augment import Variation
from detector.training.learned.photos import Photo
from detector.training.settings import Settings, size_range, smallest_class
from detector.training.symmetry import flips_allowed
from taylorboost.vision.boxes import area

_PICTURE_PIXELS = 160_000  # what the network sees of a usual picture, unless its objects are tiny
_SMALL_OBJECT = 11  # pixels; the network sees three quarters of every class at least this large
_COSTLY_PIXELS = 1_200_000  # it sees no more of a usual picture than this...
_TINY_OBJECT = 8  # pixels; ...unless those objects would then be smaller than this
_USUAL_OBJECT = 150  # pixels; it sees the usual object no larger than this
_LARGEST_ZOOM = 2.0  # unless the objects are tiny
_KEPT_DETAIL = 1.5  # photos are kept this much larger than the network sees them, if they are
_LARGEST_KEPT = 600  # pixels; a photo with only larger objects is kept as a coarser level sees it
_VARIED_PICTURES = 0.08  # the least standard deviation of the logarithm of the pictures' sides...
_GROWS_WITH_PICTURE = 0.5  # ...and the least slope of the objects' on it, for sizes to be relative

_MOSAICS = 11_000  # at an effort of 1, for a set with `_FULL_OBJECTS` or more
_CROPS = 36_000
_STAGE_PIXELS = 1.5e8  # of the network's, in the held-out pictures and their variants
_FULL_OBJECTS = 450
_LEAST_WORK = 0.25
_HELD_OUT_OBJECTS = 150  # wanted, within the next two shares of all
_HELD_OUT_SHARES = 0.15, 0.35
_SMALL_QUANTILE = 0.25  # of a class's sizes, which counts as its small objects'
_BLUR = 0.7  # share of the blur that the fixed channels are trained with
_GREY_SHARE = 0.04  # of the variants
_COMPRESSED_SHARE = 0.1  # of the variants


class Sizes(NamedTuple):
    least: float
    most: float | None
    picture_side: float | None
    """As the model's `min_size`, `max_size` and `picture_side`."""
    geometry: Geometry
    scales: NDArray[np.float64]
    """For each scene, the pixels that training keeps for one of its own."""
    zoom: float
    """The network's pixels for one of those."""


class Work(NamedTuple):
    mosaics: int
    crops: int
    stage_pixels: float
    held_out_share: float


def _grows_with_picture(scenes: Sequence[Scene], sides: NDArray[np.float64]) -> bool:
    """Whether the pictures differ in size, and their objects with them."""
    pictures = np.log(np.repeat(sides, [len(scene.boxes) for scene in scenes]))
    objects = np.log(area(np.vstack([scene.boxes for scene in scenes]))) / 2
    if pictures.std() < _VARIED_PICTURES or any(scene.is_crop for scene in scenes):
        return False
    return bool(np.polyfit(pictures, objects, 1)[0] > _GROWS_WITH_PICTURE)


def choose_sizes(scenes: Sequence[Scene], sides: NDArray[np.float64], settings: Settings) -> Sizes:
    """`sides` are the roots of the pictures' areas."""
    usual_side = float(np.median(sides[[len(scene.boxes) > 0 for scene in scenes]]))
    is_relative = not settings.min_size and _grows_with_picture(scenes, sides)
    growth = usual_side / sides if is_relative else np.ones(len(scenes))
    scenes = [dataclasses.replace(s, boxes=s.boxes * factor) for s, factor in zip(scenes, growth)]
    least = size_range(scenes, settings)[0]
    sizes = np.sqrt(area(np.vstack([scene.boxes for scene in scenes])))
    affordable = min(
        math.sqrt(_PICTURE_PIXELS) / usual_side,
        _USUAL_OBJECT / float(np.median(sizes)),
        _LARGEST_ZOOM,
    )
    small = smallest_class(scenes, sizes, _SMALL_QUANTILE)
    wanted = min(_SMALL_OBJECT / small, math.sqrt(_COSTLY_PIXELS) / usual_side)
    zoom = max(affordable, wanted, _TINY_OBJECT / small)
    least = max(least, 1 / zoom)
    scale = min(_KEPT_DETAIL * zoom, 1)
    scales = growth * scale
    for index, scene in enumerate(scenes):
        smallest = zoom * math.sqrt(area(scene.boxes).min()) if len(scene.boxes) else 0
        while smallest > _LARGEST_KEPT:
            smallest, scales[index] = smallest / LEVEL_FACTOR, scales[index] / LEVEL_FACTOR
    geometry = Geometry(least_height=least * zoom, detail=_KEPT_DETAIL * least * zoom)
    return Sizes(least, None, usual_side if is_relative else None, geometry, scales, zoom / scale)


def choose_variation(base: Variation, photos: Sequence[Photo], classes: int) -> Variation:
    """A flip that turns any one class into something else is used for none."""
    examples: list[list] = [[] for _ in range(classes)]
    for image, labels in photos:
        for box, kind, _ in zip(*labels.select(~labels.is_ignored)):
            examples[kind].append((image, box))
    mirror, upend = np.all([flips_allowed(own) for own in examples if own], axis=0).tolist()
    return dataclasses.replace(
        base,
        mirror=mirror,
        upend=upend,
        blur=_BLUR * base.blur,
        grey_objects=_GREY_SHARE,
        jpeg=_COMPRESSED_SHARE,
        tilt=base.tilt,
    )


def share_of_work(objects: int) -> float:
    """Of a large set's work, that a set with so many objects gets."""
    return float(np.clip(math.sqrt(objects / _FULL_OBJECTS), _LEAST_WORK, 1))


def choose_work(effort: float | None, objects: int) -> Work:
    """It depends on how many objects there are, and never on how hard they turn out to be."""
    work = (effort or 1) * share_of_work(objects)
    return Work(
        mosaics=math.ceil(_MOSAICS * work),
        crops=math.ceil(_CROPS * work),
        stage_pixels=_STAGE_PIXELS * min(work, math.sqrt(work)),
        held_out_share=float(np.clip(_HELD_OUT_OBJECTS / objects, *_HELD_OUT_SHARES)),
    )
