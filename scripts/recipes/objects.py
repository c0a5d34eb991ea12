"""What the network for cars and people learns from, and the general one.

A third head finds objects of any kind. No model reads it, but it teaches the layers before it
where any object ends.
"""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from detector.training.augment import Variation
from detector.training.learned.mosaics import Photo, Shot, mosaic, pieces
from scripts.recipes import data
from scripts.recipes.teacher import teacher_labels
from taylorboost.compute.threads import spans
from taylorboost.media.images import read_image

CAR, PERSON, ANYTHING = range(3)
_VARIATION = Variation(warp=0.07, blur=0.8, light=0.3, hue=0.25, jpeg=0.15, grey_objects=0.12)
_WIDTH, _HEIGHT = 288, 256
_SURE, _DOUBTFUL = 0.92, 0.45
_TAUGHT = {"car": CAR, "person": PERSON}
_SIZES = {CAR: (18, 130), PERSON: (28, 130), ANYTHING: (32, 200)}
_LEAST_LABEL = {CAR: 16, PERSON: 26, ANYTHING: 20}
"""Heights in pixels: of objects as they are shown, and of the least that is learned from."""


class Source(NamedTuple):
    share: float
    subjects: tuple[int, ...]
    """The classes that a view is centred on."""
    labelled: int | None = None
    """The class that the set itself labels."""


_SOURCES = {
    "cars/wild-train/photos": Source(0.27, (CAR, CAR, CAR, PERSON), CAR),
    "cars/wild-train/road": Source(0.12, (CAR, CAR, PERSON), CAR),
    "pedestrians/wild-train/scenes": Source(0.19, (PERSON, PERSON, PERSON, ANYTHING), PERSON),
    "faces/wild-train/scenes/images": Source(0.14, (PERSON,)),
    "graz02/train/car": Source(0.07, (CAR,)),
    "graz02/train/person": Source(0.05, (PERSON,)),
    "graz02/train/bike": Source(0.02, (ANYTHING,)),
}


def _merged(labels: list[data.Label], finds: list[list[Any]], labelled: int | None) -> list:
    """A set's own labels overrule the teacher, whose other finds of that class are ignored."""
    # The sets ignore people who sit or are cut off, but they are people all the same.
    labels = [(box, kind, is_ignored and kind != PERSON) for box, kind, is_ignored in labels]
    for name, score, *box in finds:
        kind = _TAUGHT.get(name)
        if score > _DOUBTFUL:
            labels.append((box, ANYTHING, score < _SURE))
            if kind is not None and (kind != labelled or score > _SURE):
                labels.append((box, kind, score < _SURE or kind == labelled))
            if name == "truck" and labelled != CAR:
                labels.append((box, CAR, True))
    return [(box, kind, ignored or box[3] < _LEAST_LABEL[kind]) for box, kind, ignored in labels]


def _layout(rng: np.random.Generator) -> list[tuple[int, int, int, int]]:
    """Most mosaics end in a row of narrow pieces, because small people are the hardest."""
    if rng.random() < 0.3:
        return list(pieces(_WIDTH, _HEIGHT, 40, 0.6, rng))
    height = int(rng.integers(44, 90))
    top, cuts = _HEIGHT - height, spans(_WIDTH, round(_WIDTH / (0.65 * height)))
    row = [(left, top, right - left, height) for left, right in cuts]
    return [*pieces(_WIDTH, top, 40, 0.5, rng), *row]


class Objects:
    """Scenes, crops and backgrounds: the part that the network learns from, or the rest."""

    def __init__(self, folder: Path, held_out: bool, work: Path) -> None:
        def read(name: str) -> list[np.ndarray]:
            return [read_image(p) for p in data.part(data.pictures(folder / name), held_out)]

        self.sets: list[list[Photo]] = []
        for name, (_, _, labelled) in _SOURCES.items():
            if labelled is None:
                labels = {path: list[data.Label]() for path in data.pictures(folder / name)}
            else:
                labels = data.scene_set(folder / name, labelled)
            paths = data.part(list(labels), held_out)
            finds = teacher_labels(paths, folder, work / "teacher.jsonl")
            merged = (_merged(labels[path], finds[path], labelled) for path in paths)
            self.sets.append(list(map(data.photo_of, map(read_image, paths), merged)))
        self.backgrounds = [
            data.photo_of(image, [(data.EVERYWHERE, kind, True) for kind in unknown])
            for name, unknown in (
                ("graz02/train/background", (ANYTHING,)),
                ("backgrounds/no-people", (CAR, ANYTHING)),
            )
            for image in read(name)
        ]
        tiles = data.part(data.tiles(folder / "pedestrians/wild-train/sheets"), held_out)
        self.people = data.crops(tiles, (21, 16, 38, 96), PERSON, 3)
        self.people += data.crops(read("pedestrians/train/positives"), (14, 15, 36, 98), PERSON, 3)
        # These were squeezed to squares.
        cars = [cv2.resize(image, (80, 64)) for image in read("cars/road-train/positives")[::2]]
        self.cars = data.crops(cars, (2, 2, 76, 60), CAR, 3)

    def shot(self, width: int, height: int, rng: np.random.Generator) -> Shot:
        tilt, chance = rng.normal(0, 3) * (rng.random() < 0.5), rng.random()
        crops = self.people if height > 1.15 * width else self.cars
        if height <= 170 and chance < (0.55 if crops is self.people else 0.2 * (width < 90)):
            photo = crops[rng.integers(len(crops))]
            zoom = height / len(photo.image) * rng.uniform(0.75, 1.1)
            return Shot(photo, zoom, photo.boxes[0], tilt)
        shares = np.cumsum([source.share for source in _SOURCES.values()])
        index = int(shares.searchsorted(rng.random()))
        photos = [*self.sets, self.backgrounds][index]
        photo = photos[rng.integers(len(photos))]
        filling = max(height / photo.image.shape[0], width / photo.image.shape[1])
        zoom = max(math.exp(rng.uniform(-0.9, 0.2)), 0.9 * filling)
        if photos is self.backgrounds or rng.random() < 0.15:
            return Shot(photo, zoom, None, tilt)
        kind = int(rng.choice(list(_SOURCES.values())[index].subjects))
        boxes = photo.boxes[(photo.class_id == kind) & ~photo.is_ignored]
        if kind == PERSON and (upright := boxes[:, 3] > 1.8 * boxes[:, 2]).any():
            boxes = boxes[upright]
        if not len(boxes):
            return Shot(photo, zoom, None, tilt)
        box = boxes[rng.integers(len(boxes))]
        if rng.random() < 0.5:
            zoom = min(math.exp(rng.uniform(*np.log(_SIZES[kind]))) / box[3], 1.5)
        zoom = min(zoom, 1.1 * width / box[2], 1.1 * height / box[3])
        return Shot(photo, max(zoom, 0.7 * filling), box, tilt)

    def batch(self, rng: np.random.Generator) -> list[Photo]:
        """Mosaics, as the scan meets objects; or single crops, as the second look does."""
        if rng.random() < 0.15:
            layouts = [[(0, 0, 96, 96)]] * 30
        else:
            layouts = [_layout(rng) for _ in range(4)]
        return [mosaic(each, self.shot, _VARIATION, rng) for each in layouts]
