"""The recipe for the base networks, and for `everyday`, `car` and `pedestrian`, which share them.

The networks learn all of COCO's 80 classes, most of them from a teacher's labels. The three models
differ in their classes, their sizes and their boosted stages.
"""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from detector.annotations.scenes import Scene
from detector.inference.learned.cascade import Geometry, LearnedCascade
from detector.inference.learned.crops import CropNetwork
from detector.inference.learned.maps import EDGES, FIRST_CLASS
from detector.model import Model
from detector.training.augment import Variation
from detector.training.learned.heads import with_classes
from detector.training.learned.mosaics import View, mosaic, one_of, pieces
from detector.training.learned.phases import NetworkTraining, Plan
from detector.training.learned.photos import Photo, keep_scenes, size_of
from detector.training.learned.sources import ObjectDraw
from detector.training.learned.split import stage_samples
from detector.training.learned.stages import train_stages
from detector.training.report import log_report
from detector.training.settings import Settings, Trained
from detector.training.trainer import with_notes
from scripts.recipes import architectures, data, everyday_sets
from scripts.recipes.classes import COCO_CLASSES, VOC_CLASSES
from scripts.recipes.runs import Run
from scripts.recipes.starting import standardised
from scripts.recipes.teacher import known_labels
from taylorboost.media.spool import Spool, spooling
from taylorboost.network.training.loop import Example, TrainingConfig
from taylorboost.vision.boxes import area

SHIPPED_CLASSES = [COCO_CLASSES.index(name) for name in (*VOC_CLASSES, "truck")]
PERSON = COCO_CLASSES.index("person")
CAR = COCO_CLASSES.index("car")
GEOMETRY = Geometry(least_height=16, detail=32, largest=300)
SCANNING = TrainingConfig(
    examples=1_200_000,
    rate=0.005,
    passes=16,
    pictures=2,
    first_layer_rate=0.15,
    falling_share=0.6,
)
CROPPING = TrainingConfig(
    examples=2_000_000, rate=0.002, passes=8, pictures=16, first_layer_rate=0.3
)
VARIATION = Variation(
    tilt=2, warp=0.06, blur=0.7, light=0.28, hue=0.08, jpeg=0.08, grey_objects=0.07, shade=0.15
)
ZOOM = 0.8  # the same for all three models, so that they share one pass
_STAGE_PIXELS = 8e8
_HASTE = 2.0
_MEMORY_BYTES = 8_000_000_000
KEPT_LENGTH = 448  # pixels along a photo's longer side, at most
_MOSAIC_SIDE = 320
_SMALLEST_PIECE = 96
_CUT_CHANCE = 0.6
_SHOWN_LENGTHS = 180, 540  # pixels along a photo's longer side
_LEAST_FILL = 0.9  # of a piece's width and height, by its photo
_WIDEST_RANGE = 2.4  # of the zooms for one piece
_LARGEST_ZOOM = 1.6
_LARGEST_SHOWN = 1.4  # of its piece: the size to which an object in focus is shrunk
_SHIPPED_WEIGHT = 2.0  # their objects are drawn this much more often
_ANYWHERE_SHARE = 0.25  # of the views; the others are laid over an object
_DISTANT_SHARE = 0.14  # of the views show a person or a car as small as in a street scene...
_DISTANT_HEIGHTS = 22, 70  # ...between these heights in pixels...
_DISTANT_SOURCES = 28, 200  # ...from one between these
_WHOLE_BOTTOM = 0.99  # of a photo's height, above which a whole object ends
_LEAST_SIZE = 7  # pixels; the root of the area of an object that a mosaic asks for


def _shipped_first(photo: Photo) -> NDArray:
    return np.where(np.isin(photo.labels.class_id, SHIPPED_CLASSES), _SHIPPED_WEIGHT, 1.0)


def _could_be_distant(photo: Photo) -> NDArray:
    """The cars and the upright people that are in sight down to the ground."""
    boxes, class_id, _ = photo.labels
    is_whole = boxes[:, 1] + boxes[:, 3] < _WHOLE_BOTTOM * photo.image.shape[0]
    is_upright = (class_id == PERSON) & (boxes[:, 3] > 2 * boxes[:, 2])
    has_height = (boxes[:, 3] > _DISTANT_SOURCES[0]) & (boxes[:, 3] < _DISTANT_SOURCES[1])
    return is_whole & has_height & (is_upright | (class_id == CAR))


class EverydayMosaics:
    def __init__(self, photos: Sequence[Photo]) -> None:
        self._photos = photos
        self._draw_object = ObjectDraw(photos, _shipped_first)
        self._draw_distant = ObjectDraw(photos, _could_be_distant)

    def view(self, width: int, height: int, rng: np.random.Generator) -> View:
        chance, tilt = rng.random(), VARIATION.random_tilt(rng) * rng.integers(2)
        is_distant = chance < _DISTANT_SHARE and min(width, height) < _MOSAIC_SIDE
        if chance > 1 - _ANYWHERE_SHARE:
            photo, box = one_of(self._photos, rng), None
        else:
            photo, box = self._draw_distant(rng) if is_distant else self._draw_object(rng)
        rows, columns = photo.image.shape[:2]
        least_zoom = _LEAST_FILL * max(width / columns, height / rows)
        if box is not None and is_distant:
            zoom = max(math.exp(rng.uniform(*np.log(_DISTANT_HEIGHTS))) / box[3], least_zoom)
            return View(photo, min(zoom, _LARGEST_ZOOM), box, tilt)
        # A small piece shows its photo small, so that it does not cut up every object.
        least = max(_SHOWN_LENGTHS[0] / max(rows, columns), least_zoom)
        most = max(min(_SHOWN_LENGTHS[1] / max(rows, columns), _WIDEST_RANGE * least_zoom), least)
        zoom = min(least * (most / least) ** rng.random(), _LARGEST_ZOOM)
        if box is not None:
            zoom = min(zoom, *(_LARGEST_SHOWN * np.array([width, height]) / box[2:]))
        return View(photo, zoom, box, tilt)

    def __call__(self, rng: np.random.Generator) -> Example:
        layout = pieces(_MOSAIC_SIDE, _MOSAIC_SIDE, _SMALLEST_PIECE, _CUT_CHANCE, rng)
        image, labels = mosaic(layout, self.view, VARIATION, rng)
        is_ignored = labels.is_ignored | (area(labels.boxes) < _LEAST_SIZE**2)
        return Example(image, labels._replace(is_ignored=is_ignored))


def read_scenes(folder: Path, work: Path) -> tuple[list[Scene], list[bool]]:
    """All the scenes, and which of them are held out."""
    paths, cache = everyday_sets.photo_paths(folder), work / "teacher.jsonl"
    taught = known_labels(folder, cache)
    scenes, is_held_out = [], []
    for name, own_paths in paths.items():
        labelled_classes = everyday_sets.LABELLED_SETS.get(name, ())
        own = everyday_sets.own_labels(folder / name) if labelled_classes else {}
        for path in filter(taught.__contains__, own_paths):
            scene = everyday_sets.scene_of(path, own.get(path, []), taught[path], labelled_classes)
            if len(scene.boxes) or labelled_classes or data.lot(path, 4) == 0:
                scenes.append(scene)
                is_held_out.append(bool(labelled_classes) and everyday_sets.is_held_out(path))
    return scenes, is_held_out


def plan_of(photos: Sequence[Photo], effort: float) -> Plan:
    new_classes = [None] * len(COCO_CLASSES)
    network, pretrained = architectures.scanning_network(FIRST_CLASS)
    network = standardised(network, pretrained, EverydayMosaics(photos))
    crop_network = architectures.crop_network(EDGES)
    return Plan(
        network=with_classes(network, FIRST_CLASS, new_classes),
        crop_network=CropNetwork(
            with_classes(crop_network, EDGES, new_classes), architectures.CROP_SIDE
        ),
        geometry=GEOMETRY,
        zoom=416 / KEPT_LENGTH,
        variation=VARIATION,
        mosaics=EverydayMosaics,
        mosaic_side=_MOSAIC_SIDE,
        scanning=dataclasses.replace(SCANNING, examples=round(effort * SCANNING.examples)),
        cropping=dataclasses.replace(CROPPING, examples=round(effort * CROPPING.examples)),
        stage_pixels=6e8 * min(effort, 1),
        proposal_pixels=4e9 * min(effort, 1),
        first_phase=1.0,
    )


class Variant(NamedTuple):
    """A model on the base's networks."""

    names: tuple[str, ...]
    classes: Sequence[int]
    min_size: float
    crops: float
    shrunk_share: float
    """Of its stages' samples, which show their photo at half size, as far things look."""


VARIANTS = {
    "everyday": Variant(
        tuple(COCO_CLASSES[each] for each in SHIPPED_CLASSES),
        SHIPPED_CLASSES,
        20,
        crops=6,
        shrunk_share=0,
    ),
    "car": Variant(("car",), [CAR], 32, crops=6, shrunk_share=0.3),
    "pedestrian": Variant(("pedestrian",), [PERSON], 50, crops=4, shrunk_share=0.4),
}


def _with_classes(photo: Photo, classes: Sequence[int]) -> Photo:
    """With only these classes' labels, numbered from 0."""
    labels = photo.labels.select(np.isin(photo.labels.class_id, classes))
    renumbered = np.array([list(classes).index(each) for each in labels.class_id], np.int64)
    return photo._replace(labels=labels._replace(class_id=renumbered))


def _shrunk(photo: Photo) -> Photo:
    image = cv2.resize(photo.image[:, :], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return Photo(np.asarray(image, np.uint8), photo.labels._replace(boxes=photo.labels.boxes / 2))


def boosted(
    networks: LearnedCascade, variant: Variant, held_out: Sequence[Photo], run: Run
) -> Trained:
    """One of the models, with stages from photos that the networks have never seen."""
    photos = [_with_classes(photo, variant.classes) for photo in held_out]
    samples, _ = stage_samples(
        data.split_by(photos, [True] * len(photos)), _STAGE_PIXELS * min(run.effort, 1), seed=0
    )
    is_shrunk = np.random.default_rng(0).random(len(samples)) < variant.shrunk_share
    samples = [
        sample._replace(photo=_shrunk(sample.photo)) if shrinks and sample.seed else sample
        for sample, shrinks in zip(samples, is_shrunk)
    ]
    geometry = dataclasses.replace(
        GEOMETRY,
        least_height=ZOOM * variant.min_size,
        detail=max(GEOMETRY.detail, variant.min_size),
        crops=variant.crops,
    )
    cascade = dataclasses.replace(networks, classes=tuple(variant.classes), geometry=geometry)
    settings = Settings(effort=run.effort, haste=_HASTE)
    cascade, outcomes = train_stages(cascade, samples, ZOOM, VARIATION, settings, run.threads)
    notes = {"network_classes": COCO_CLASSES}
    model = Model(variant.names, (), 0.5, variant.min_size, notes=notes, learned=cascade)
    return with_notes(Trained(model, outcomes, np.arange(len(outcomes))), settings)


def finish(networks: LearnedCascade, held_out: Sequence[Scene], spool: Spool, run: Run) -> None:
    """Boost the three models' stages, and save them in one file."""
    photos = keep_scenes(held_out, np.ones(len(held_out)), spool, run.threads).photos
    # The teacher's labels are too unsure for all but `pedestrian`, whose people every set labels.
    sure = [photo for photo, scene in zip(photos, held_out) if "coco-people" not in scene.name]
    models = {
        name: boosted(networks, variant, photos if name == "pedestrian" else sure, run).model
        for name, variant in VARIANTS.items()
    }
    for model in models.values():
        log_report(model)
    models.pop("everyday").save(run.output, variants=models)


def train(run: Run) -> None:
    scenes, is_held_out = read_scenes(run.data, run.work)
    training = [scene for scene, is_held in zip(scenes, is_held_out) if not is_held]
    scales = np.array([min(KEPT_LENGTH / max(size_of(scene)), 1) for scene in training])
    with spooling(run.work, _MEMORY_BYTES) as spool:
        photos = keep_scenes(training, scales, spool, run.threads).photos
        plan, split = plan_of(photos, run.effort), data.split_by(photos, [False] * len(photos))
        networks = NetworkTraining(
            plan, split, run.checkpoint, run.threads, run.advance
        ).first_phase()
        finish(networks, list(itertools.compress(scenes, is_held_out)), spool, run)
