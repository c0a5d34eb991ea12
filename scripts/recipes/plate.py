"""The recipe for `plate`: two small networks of its own, on number plates from a dozen countries.

Most sets label only the nearest plate of a photo. So a vehicle that `everyday` finds, and that has
no labelled plate, is ignored. The Romanian set is left out, because the figures come from it.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from detector import Detector
from detector.annotations import read_dataset
from detector.annotations.scenes import Scene
from detector.inference.learned.cascade import Geometry
from detector.training.augment import Variation
from detector.training.learned.mosaics import Placement, mosaic, one_of, pieces
from detector.training.learned.photos import Photo, size_of
from detector.training.learned.sources import ObjectDraw
from scripts.recipes import data
from scripts.recipes.runs import Run
from scripts.recipes.small import SmallRecipe, train_small
from taylorboost.compute.threads import run_all
from taylorboost.network.training.loop import Example
from taylorboost.vision.boxes import area, as_boxes, intersection

MIN_SIZE = 16  # pixels tall
GEOMETRY = Geometry(
    least_height=8, detail=24, largest=120, crops=8, same_object=0.3, part_of_object=0.8
)
_SETS = {
    "vietnam": 3,
    "vietnam-web": 1,
    "openlpr-web": 1,
    "iran": 2,
    "egypt-motorcycles": 2,
    "indonesia": 1,
    "tunisia": 1,
    "open-images": 1,
    "germany-poland": 1,
    "kaggle-web": 1,
    "bangladesh": 1,
    "india-web": 1,
    "india-road": 1,
    "colombia": 1,
}
"""Of each, every so manyth photo is used, since the large ones repeat themselves."""
_STAGE_SETS = "openlpr-web", "tunisia", "open-images", "germany-poland", "kaggle-web", "india-web"
"""Those without near duplicates, of which a part is held out for the boosted stages."""
_WITHOUT_PLATES = "photos/visual-genome", "photos/coco", "photos/osie", "backgrounds/no-people"
"""Ordinary photos, with signs and lettering. Their vehicles are ignored too."""
_HELD_OUT_EVERY = 6
_VEHICLES = "car", "truck", "bus", "motorcycle"
_LEAST_VEHICLE_SCORE = 0.25
_VEHICLE_SHARE = 25  # a vehicle is looked for from this fraction of the photo's height
_MOSAICS = 350_000
_CROPS = 800_000
_HASTE = 0.5  # plates of another country look fainter to it than the held-out ones do
_VARIATION = Variation(
    tilt=5,
    warp=0.12,
    blur=0.8,
    light=0.3,
    hue=0.6,
    shade=0.2,
    jpeg=0.2,
    grey_objects=0.15,
    cut_off=0.05,
)
_KEPT_HEIGHTS = 16, 48  # pixels; a photo is shrunk until its lowest plate lies between these
_KEPT_LENGTH = 640  # pixels along the longer side of a photo without plates
_MOSAIC_SIDE = 192
_SMALLEST_PIECE = 56
_CUT_CHANCE = 0.6
_SHOWN_HEIGHTS = 5, 70  # pixels
_SMALL_BIAS = 1.6  # a power that makes the small heights the more common
_LARGEST_ZOOM = 1.5
_ANYWHERE_SHARE = 0.35
_LEAST_SHOWN = 4  # pixels tall


class PlateMosaics:
    def __init__(self, photos: Sequence[Photo]) -> None:
        self._photos, self._draw_plate = photos, ObjectDraw(photos)

    def view(self, width: int, height: int, rng: np.random.Generator) -> Placement:
        tilt = _VARIATION.random_tilt(rng)
        if rng.random() < _ANYWHERE_SHARE:
            return Placement(
                one_of(self._photos, rng), math.exp(rng.uniform(-1.1, 0.2)), None, tilt
            )
        (photo, box), (least, most) = self._draw_plate(rng), _SHOWN_HEIGHTS
        zoom = least * (most / least) ** rng.random() ** _SMALL_BIAS / box[3]
        return Placement(
            photo, min(zoom, _LARGEST_ZOOM, width / box[2], height / box[3]), box, tilt
        )

    def __call__(self, rng: np.random.Generator) -> Example:
        layout = pieces(_MOSAIC_SIDE, _MOSAIC_SIDE, _SMALLEST_PIECE, _CUT_CHANCE, rng)
        image, labels = mosaic(layout, self.view, _VARIATION, rng)
        is_ignored = labels.is_ignored | (labels.boxes[:, 3] < _LEAST_SHOWN)
        return Example(image, labels._replace(is_ignored=is_ignored))


def _with_other_vehicles_ignored(scene: Scene, vehicles: Detector) -> Scene:
    least = max(size_of(scene)[1] / _VEHICLE_SHARE, vehicles.models[0].min_size)
    found = vehicles.detect(scene.source, min_size=least, threshold=_LEAST_VEHICLE_SCORE).boxes
    has_plate = (2 * intersection(found[:, None], scene.boxes) > area(scene.boxes)).any(axis=1)
    return dataclasses.replace(scene, ignored=as_boxes(found[~has_plate]))


def _scale(scene: Scene) -> float:
    if not len(scene.boxes):
        return min(_KEPT_LENGTH / max(size_of(scene)), 1)
    least, most = _KEPT_HEIGHTS
    height = least * (most / least) ** (data.lot(scene.name, 97) / 96)
    return min(height / scene.boxes[:, 3].min(), 1)


def train(run: Run) -> None:
    scenes, may_be_held_out = [], []
    for name, every in _SETS.items():
        own = read_dataset(run.data / "plates" / name, threads=run.threads).scenes[::every]
        scenes += own
        may_be_held_out += [name in _STAGE_SETS] * len(own)
    for name in _WITHOUT_PLATES:
        scenes += map(Scene, data.pictures(run.data / name))
    may_be_held_out += [True] * (len(scenes) - len(may_be_held_out))
    is_held_out = [
        may and data.lot(scene.name, _HELD_OUT_EVERY) == 0
        for scene, may in zip(scenes, may_be_held_out)
    ]
    vehicles = Detector.load("everyday", threads=1, label=_VEHICLES)
    scenes = run_all(
        lambda scene: _with_other_vehicles_ignored(scene, vehicles), scenes, run.threads
    )
    recipe = SmallRecipe(
        name="plate",
        min_size=MIN_SIZE,
        geometry=GEOMETRY,
        variation=_VARIATION,
        mosaics=PlateMosaics,
        mosaic_side=_MOSAIC_SIDE,
        mosaic_count=_MOSAICS,
        crop_count=_CROPS,
        haste=_HASTE,
    )
    train_small(recipe, scenes, list(map(_scale, scenes)), is_held_out, run)
