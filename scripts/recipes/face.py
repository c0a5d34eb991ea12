"""The recipe for `face`: two small networks of its own, on WIDER FACE and the CUHK web faces."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import cv2
import numpy as np

from detector.annotations import read_backgrounds, read_dataset
from detector.annotations.scenes import Scene
from detector.inference.learned.cascade import Geometry
from detector.training.augment import Variation, cover
from detector.training.learned.mosaics import Placement, mosaic, one_of, pieces
from detector.training.learned.photos import Photo
from scripts.recipes import data
from scripts.recipes.runs import Run
from scripts.recipes.small import SmallRecipe, train_small
from taylorboost.media.images import read_image
from taylorboost.network.training.loop import Example

MIN_SIZE = 24  # pixels
GEOMETRY = Geometry(
    least_height=12, detail=32, largest=120, crops=10, sure_logit=9, crop_trust=1, same_object=0.4
)
"""Sure faces get a crop too, because it costs little and makes their boxes tighter."""
_MOSAICS = 800_000
_CROPS = 1_500_000
_HASTE = 3.0
_VARIATION = Variation(
    tilt=6, leaning=0.12, cut_off=0.1, warp=0.05, blur=0.7, light=0.3, jpeg=0.15, grey_objects=0.2
)
_HELD_OUT_EVERY = 8
_KEPT_FACE = 44  # pixels; a photo is shrunk until a quarter of its faces are no larger
_LEAST_SCALE = 0.35
_LEAST_LABEL = 10  # pixels; a smaller face shows nothing to learn from, however it is enlarged
_LEAST_SHOWN = 7  # pixels; the same for a face in a mosaic
_MOSAIC_SIDE = 192
_SMALLEST_PIECE = 44
_CUT_CHANCE = 0.7
_SHOWN_SIZES = 9, 130  # pixels
_SMALL_BIAS = 1.7  # a power that makes the small sizes the more common
_LARGEST_ZOOM = 1.6
_LARGEST_TILE_PIECE = 100  # pixels; a tile shows too little to fill more
_TILE_SHARE = 0.12  # of the small pieces
_COVERED_SHARE = 0.15  # of the tiles
_BLURRED_SHARE = 0.1
_ANYWHERE_SHARE = 0.2
_NEARBY_SHARE = 0.25  # of the other views look beside a face, where hands, ears and necks are
_CUT_OFF_SHARE = 0.15  # of them have it at their edge
_CUHK_BOX = 8, 8, 32, 32


class FaceMosaics:
    def __init__(self, photos: Sequence[Photo], tiles: Sequence[Photo]) -> None:
        self._photos, self._tiles = photos, tiles
        faces = np.array([np.count_nonzero(~photo.labels.is_ignored) for photo in photos])
        self._ends = np.sqrt(faces).cumsum()  # a crowd counts for more than a portrait

    def _tile_view(self, side: int, tilt: float, rng: np.random.Generator) -> Placement:
        photo, chance = one_of(self._tiles, rng), rng.random()
        image, face = photo.image[:, :], photo.labels.boxes[0]
        if chance < _COVERED_SHARE:
            image = image.copy()
            cover(image, face, one_of(self._photos, rng).image[:128, :128], rng)
        elif chance < _COVERED_SHARE + _BLURRED_SHARE:
            image = np.asarray(cv2.GaussianBlur(image, (0, 0), rng.uniform(1, 2.2)), np.uint8)
        zoom = side / len(image) * rng.uniform(0.6, 1.2)
        return Placement(photo._replace(image=image), zoom, face, tilt, keeps_shape=True)

    def view(self, width: int, height: int, rng: np.random.Generator) -> Placement:
        side, tilt = max(width, height), _VARIATION.random_tilt(rng)
        if side <= _LARGEST_TILE_PIECE and rng.random() < _TILE_SHARE:
            return self._tile_view(side, tilt, rng)
        if rng.random() < _ANYWHERE_SHARE:
            photo = one_of(self._photos, rng)
            return Placement(photo, math.exp(rng.uniform(-1.2, 0.4)), None, tilt, keeps_shape=True)
        photo = self._photos[self._ends.searchsorted(rng.random() * self._ends[-1], "right")]
        faces = photo.labels.boxes[~photo.labels.is_ignored]
        face, (least, most) = faces[rng.integers(len(faces))].copy(), _SHOWN_SIZES
        size = least * (min(most, 0.9 * min(width, height)) / least) ** rng.random() ** _SMALL_BIAS
        zoom, chance = min(size / face[3], _LARGEST_ZOOM), rng.random()
        if chance < _NEARBY_SHARE:
            face[:2] += face[3] * rng.normal((0, 1.5), 2)
        elif chance < _NEARBY_SHARE + _CUT_OFF_SHARE:
            extent, axis = np.array([width, height]) / zoom, rng.integers(2)
            middle = face[:2] + face[2:] / 2
            middle[axis] += rng.choice((-1, 1)) * (
                extent[axis] / 2 - face[3] * rng.uniform(-0.1, 0.35)
            )
            return Placement(photo, zoom, None, 0.0, keeps_shape=True, centre=middle)
        return Placement(photo, zoom, face, tilt, keeps_shape=True)

    def __call__(self, rng: np.random.Generator) -> Example:
        layout = pieces(_MOSAIC_SIDE, _MOSAIC_SIDE, _SMALLEST_PIECE, _CUT_CHANCE, rng)
        image, labels = mosaic(layout, self.view, _VARIATION, rng)
        is_ignored = labels.is_ignored | (labels.boxes[:, 3] < _LEAST_SHOWN)
        return Example(image, labels._replace(is_ignored=is_ignored))


def _scale(scene: Scene) -> float:
    if not len(scene.boxes):
        return 1.0
    return float(np.clip(_KEPT_FACE / np.quantile(scene.boxes[:, 3], 0.25), _LEAST_SCALE, 1))


def train(run: Run) -> None:
    scenes = read_dataset(run.data / "photos/wider", threads=run.threads).scenes
    scenes = [scene.only(scene.boxes[:, 3] >= _LEAST_LABEL) for scene in scenes]
    for name in ("no-faces", "no-people"):
        scenes += read_backgrounds(run.data / "backgrounds" / name, run.threads)
    cuhk = data.pictures(run.data / "faces/train/cuhk-web")
    tiles = data.crops(list(map(read_image, cuhk)), _CUHK_BOX)
    recipe = SmallRecipe(
        name="face",
        min_size=MIN_SIZE,
        geometry=GEOMETRY,
        variation=_VARIATION,
        mosaics=functools.partial(FaceMosaics, tiles=tiles),
        mosaic_side=_MOSAIC_SIDE,
        mosaic_count=_MOSAICS,
        crop_count=_CROPS,
        haste=_HASTE,
    )
    is_held_out = [data.lot(scene.name, _HELD_OUT_EVERY) == 0 for scene in scenes]
    train_small(recipe, scenes, list(map(_scale, scenes)), is_held_out, run)
