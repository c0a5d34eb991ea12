"""Drawing fresh examples from labelled photos: mosaics for one network, and crops for the other."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from detector.inference.learned.crops import CONTEXT
from detector.inference.learned.maps import LEVEL_FACTOR
from detector.training.augment import Variation, cut_off, photograph
from detector.training.learned.losses import CropLabels
from detector.training.learned.mosaics import (
    Placement,
    mosaic,
    one_of,
    pieces,
    random_flips,
    warped,
)
from detector.training.learned.photos import Labels, Photo
from taylorboost.network.training.loop import Example
from taylorboost.vision.boxes import Boxes, area, around, centres

_RARITY_POWER = 0.5  # a class with a quarter as many objects has each drawn twice as often
_LEAST_SIZE = 5  # pixels; the root of the area of an object that a mosaic asks for
_SMALLEST_PIECE = 64  # pixels
_PIECE_OBJECTS = 1.2  # a piece is at least so many times as wide as a usual object
_LARGEST_SHOWN = 1.1  # of its piece: the size to which an object in focus is shrunk
_FREE_TURNS = 0.25  # of the views of things without an up; the others turn by right angles
_PROPOSED_SHARE = 0.55  # of the crops, which lie around the scanning network's boxes
_ANYWHERE_SHARE = 0.1  # of the crops; the rest lie around labelled objects
_PROPOSAL_JITTER = 0.04  # the standard deviation of an edge, in the box's size
_LABEL_JITTER = 0.11
_DEEPEST_CUT = 0.55  # of a box that the picture's edge cuts
_LEAST_CROP = 3  # pixels


class ObjectDraw:
    """Draws labelled objects, so that rare classes get their turn and crowds do not prevail.

    `weights_of` may give each of a photo's labels a further weight.
    """

    def __init__(
        self, photos: Sequence[Photo], weights_of: Callable[[Photo], NDArray] | None = None
    ) -> None:
        self._photos = photos
        labels = Labels(*map(np.concatenate, zip(*(photo.labels for photo in photos))))
        owners = np.repeat(np.arange(len(photos)), [len(photo.labels.boxes) for photo in photos])
        weights = (
            np.concatenate(list(map(weights_of, photos))) if weights_of else np.ones(len(owners))
        )
        is_drawn = ~labels.is_ignored & (weights > 0)
        self.boxes, class_id, _ = labels.select(is_drawn)
        self._owners = owners[is_drawn]
        pairs = self._owners * (class_id.max() + 1) + class_id
        _, crowd_of, crowd_sizes = np.unique(pairs, return_inverse=True, return_counts=True)
        shares = crowd_sizes[crowd_of] ** -_RARITY_POWER
        rarities = np.bincount(class_id, shares)[class_id] ** -_RARITY_POWER
        self._ends = np.cumsum(weights[is_drawn] * shares * rarities)

    def __call__(self, rng: np.random.Generator) -> tuple[Photo, Boxes]:
        index = self._ends.searchsorted(rng.random() * self._ends[-1])
        return self._photos[self._owners[index]], self.boxes[index]


@dataclass(frozen=True)
class MosaicConfig:
    zoom: float
    """The network's pixels for one of the photos'."""
    side: int = 256
    zoom_spread: float = 0.45
    """The logarithm of the zoom varies by up to this much."""
    cut_chance: float = 0.6
    """That a piece is cut in two."""
    anywhere_share: float = 0.3
    """Of the views. The others are laid over an object."""


class MosaicSource:
    def __init__(self, photos: Sequence[Photo], config: MosaicConfig, variation: Variation) -> None:
        self._photos, self._config, self._variation = photos, config, variation
        self._draw_object = ObjectDraw(photos)
        usual = config.zoom * math.sqrt(np.median(area(self._draw_object.boxes)))
        self._least_piece = max(round(_PIECE_OBJECTS * usual), _SMALLEST_PIECE)

    def view(self, width: int, height: int, rng: np.random.Generator) -> Placement:
        config = self._config
        zoom = config.zoom * math.exp(rng.uniform(-config.zoom_spread, config.zoom_spread))
        tilt = self._variation.random_tilt(rng)
        if self._variation.upend:
            tilt += rng.uniform(0, 360) if rng.random() < _FREE_TURNS else 90 * rng.integers(4)
        if rng.random() < config.anywhere_share:
            return Placement(one_of(self._photos, rng), zoom, None, tilt)
        photo, box = self._draw_object(rng)
        while zoom * math.sqrt(area(box)) > 2 * config.side:  # a coarser level would find it
            zoom /= LEVEL_FACTOR
        return Placement(
            photo, min(zoom, *(_LARGEST_SHOWN * np.array([width, height]) / box[2:])), box, tilt
        )

    def __call__(self, rng: np.random.Generator) -> Example:
        side = self._config.side
        layout = pieces(side, side, self._least_piece, self._config.cut_chance, rng)
        image, labels = mosaic(layout, self.view, self._variation, rng)
        is_ignored = labels.is_ignored | (area(labels.boxes) < _LEAST_SIZE**2)
        return Example(image, labels._replace(is_ignored=is_ignored))


class CropSource:
    """`proposals` are boxes that the scanning network found in the photos, rightly or wrongly."""

    def __init__(
        self, photos: Sequence[Photo], proposals: Sequence[tuple[Photo, Boxes]], classes: int,
        side: int, variation: Variation,
    ) -> None:  # fmt: skip
        self._photos, self._proposals, self._classes = photos, proposals, classes
        self._side, self._variation = side, variation
        self._draw_object = ObjectDraw(photos)

    def _box(self, rng: np.random.Generator) -> tuple[Photo, Boxes]:
        chance = rng.random()
        if self._proposals and chance < _PROPOSED_SHARE:
            photo, box = one_of(self._proposals, rng)
            jitter = _PROPOSAL_JITTER
        else:
            (photo, box), jitter = self._draw_object(rng), _LABEL_JITTER
        if chance > 1 - _ANYWHERE_SHARE:
            photo = one_of(self._photos, rng)
            box = around(rng.random(2) * photo.image.shape[1::-1], box[2:])
        before, after = jitter * box[2:] * rng.standard_normal((2, 2))
        sides = np.maximum(box[2:] + before + after, _LEAST_CROP)
        return photo, around(centres(box) + (after - before) / 2, sides)

    def __call__(self, rng: np.random.Generator) -> Example:
        (photo, box), variation = self._box(rng), self._variation
        labels = CropLabels.of(box, photo.labels, self._classes)
        before, after = labels.outward.reshape(2, 2)
        growth = (before + after) / 2
        turn: NDArray = np.diag(random_flips(variation, rng))
        if variation.upend and rng.random() < 0.5:
            growth, turn = growth[::-1], turn[::-1]
        turn = cv2.getRotationMatrix2D((0, 0), variation.random_tilt(rng), 1)[:, :2] @ turn
        shift, side = turn @ (after - before) / 2, np.full(2, self._side)
        linear = turn * (self._side / (CONTEXT * box[2:]))
        image = warped(photo, centres(box), linear, side, cv2.BORDER_REPLICATE)
        if rng.random() < variation.cut_off:
            cut_off(image, around(side / 2, side / CONTEXT), _DEEPEST_CUT, rng)
        image = photograph(image, variation, rng, variation.grey_objects, variation.blur)
        return Example(image, labels._replace(outward=np.append(growth - shift, growth + shift)))
