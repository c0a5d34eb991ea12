"""What the face network learns from."""

from __future__ import annotations

import math
from pathlib import Path

import cv2
import numpy as np

from detector.training.augment import Variation, cover
from detector.training.learned.mosaics import Photo, Shot, mosaic, pieces
from scripts.recipes import data
from taylorboost.media.images import read_image
from taylorboost.vision.boxes import Boxes

_VARIATION = Variation(warp=0.05, blur=0.7, light=0.3, jpeg=0.15, grey_objects=0.2)
_SIZES = 9, 60
_LEAST_LABEL = 11  # a smaller face shows nothing to learn from, however it is enlarged


class Faces:
    """Scenes, crops and backgrounds: the part that the network learns from, or the rest."""

    def __init__(self, folder: Path, held_out: bool) -> None:
        def read(name: str) -> list[np.ndarray]:
            return [read_image(p) for p in data.part(data.pictures(folder / name), held_out)]

        self.scenes = [
            data.photo_of(
                read_image(path), [(b, c, i or b[3] < _LEAST_LABEL) for b, c, i in labels]
            )
            for name in ("scenes", "close-ups")
            for path, labels in data.part(
                list(data.scene_set(folder / "faces/wild-train" / name, 0).items()), held_out
            )
        ]
        wild = data.part(data.tiles(folder / "faces/wild-train/sheets"), held_out)
        self.crops = data.crops(wild, (16, 16, 32, 32), 0, 1)
        self.crops += data.crops(read("faces/train/cuhk-web")[::2], (8, 8, 32, 32), 0, 1)
        self.backgrounds = [
            data.photo_of(image, [])
            for name in ("no-faces", "no-people")
            for image in read(f"backgrounds/{name}")
        ]
        self.false_alarms: list[tuple[Photo, Boxes]] = []
        """Once it is filled, many shots are of these."""

    def shot(self, width: int, height: int, rng: np.random.Generator) -> Shot:
        tilt = rng.uniform(-50, 50) if rng.random() < 0.15 else rng.normal(0, 6)
        chance, side = rng.random(), max(width, height)
        size = _SIZES[0] * (_SIZES[1] / _SIZES[0]) ** rng.random() ** 1.4
        if self.false_alarms and rng.random() < 0.2:
            photo, box = self.false_alarms[rng.integers(len(self.false_alarms))]
            return Shot(photo, min(max(size, side / 5), side / 1.7) / box[3], box, tilt, True)
        if side <= 100 and chance < (0.55 if side <= 64 else 0.3):
            photo = self.crops[rng.integers(len(self.crops))]
            if rng.random() < 0.15:
                photo = photo._replace(image=photo.image.copy())
                other = self.scenes[rng.integers(len(self.scenes))]
                cover(photo.image, photo.boxes[0], other.image, rng)
            elif rng.random() < 0.1:
                blurred = cv2.GaussianBlur(photo.image, (0, 0), rng.uniform(1, 2.2))
                photo = photo._replace(image=np.asarray(blurred, np.uint8))
            zoom = max(side / len(photo.image) * rng.uniform(0.85, 1.3), 0.3)
            return Shot(photo, zoom, photo.boxes[0], tilt, True)
        if chance > 0.88:
            photo = self.backgrounds[rng.integers(len(self.backgrounds))]
            return Shot(photo, math.exp(rng.uniform(-1.2, 0.4)), None, tilt)
        photo = self.scenes[rng.integers(len(self.scenes))]
        faces = photo.boxes[~photo.is_ignored]
        if not len(faces):
            return Shot(photo, math.exp(rng.uniform(-0.9, 0.5)), None, tilt, True)
        face = faces[rng.integers(len(faces))]
        zoom = max(min(size / face[3], 1.6), side / min(photo.image.shape[:2]) / 1.2)
        if rng.random() < (0.55 if side <= 64 else 0.3):  # hands, ears and necks lie near faces
            face = face + face[3] * np.append(rng.normal((0, 1.5), 2), (0, 0))
        return Shot(photo, zoom, face, tilt, True)

    def batch(self, rng: np.random.Generator) -> list[Photo]:
        """Mosaics, as the scan meets faces; or single crops, as the second look does."""
        if rng.random() < 0.25:
            layouts = [[(0, 0, 48, 48)]] * 80
        else:
            layouts = [list(pieces(160, 160, 28, 0.72, rng)) for _ in range(8)]
        return [mosaic(each, self.shot, _VARIATION, rng) for each in layouts]
