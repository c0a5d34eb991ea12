"""The recipe for `everyday`, `car` and `pedestrian`, on the shipped base networks.

The three models differ in their classes, their sizes and their boosted stages.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from detector.inference.learned.cascade import Geometry, LearnedCascade
from detector.inference.learned.crops import CropNetwork
from detector.model import Model
from detector.training.augment import Variation
from detector.training.learned.heads import starting_model
from detector.training.learned.photos import Photo, keep_scenes
from detector.training.learned.sources import CropSource, MosaicConfig, MosaicSource
from detector.training.learned.split import stage_samples
from detector.training.learned.stages import train_stages, unboosted
from detector.training.report import log_report
from detector.training.settings import Settings, Trained
from detector.training.trainer import with_notes
from scripts.recipes import architectures, data, everyday_sets
from scripts.recipes.classes import COCO_CLASSES, VOC_CLASSES
from scripts.recipes.runs import Run
from taylorboost.media.spool import spooling
from taylorboost.network.description import Network
from taylorboost.network.training.loop import Source
from taylorboost.network.training.peaks import with_peaks

SHIPPED_CLASSES = [COCO_CLASSES.index(name) for name in (*VOC_CLASSES, "truck")]
PERSON = COCO_CLASSES.index("person")
CAR = COCO_CLASSES.index("car")
GEOMETRY = Geometry(least_height=16, detail=32, largest=330)
VARIATION = Variation(
    tilt=2, warp=0.06, blur=0.7, light=0.28, hue=0.08, jpeg=0.08, grey_objects=0.07, shade=0.15
)
ZOOM = 0.8  # the same for all three models, so that they share one pass
_STAGE_PIXELS = 8e8
_HASTE = 2.0
_MEMORY_BYTES = 8_000_000_000
_PEAK_MOSAICS = 64  # on which the sizes of the networks' values are measured
_PEAK_CROPS = 256
_PEAK_MOSAIC_SIDE = 320  # pixels
_PEOPLE_ONLY = "photos/coco-people"
"""Its other classes are model-labelled, which is too unsure for the stages of `everyday`."""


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
        crops=5,
        shrunk_share=0,
    ),
    "car": Variant(("car",), [CAR], 32, crops=6, shrunk_share=0.3),
    "pedestrian": Variant(("pedestrian",), [PERSON], 50, crops=3, shrunk_share=0.4),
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
    settings = Settings(haste=_HASTE)
    cascade, outcomes = train_stages(cascade, samples, ZOOM, VARIATION, settings, run.threads)
    notes = {"network_classes": COCO_CLASSES}
    model = Model(variant.names, cascade, 0.5, variant.min_size, notes=notes)
    return with_notes(Trained(model, outcomes, np.arange(len(outcomes))), settings)


def _ready_to_run(
    network: Network, crop_network: Network, photos: Sequence[Photo], threads: int
) -> LearnedCascade:
    """A cascade without stages. Running in integers needs the peaks of the networks' values."""

    def measured(network: Network, source: Source, count: int) -> Network:
        images = [source(np.random.default_rng(seed)).image for seed in range(count)]
        return with_peaks(network, images, threads)

    mosaics = MosaicSource(photos, MosaicConfig(ZOOM, _PEAK_MOSAIC_SIDE), VARIATION)
    crops = CropSource(photos, [], len(COCO_CLASSES), architectures.CROP_SIDE, VARIATION)
    return unboosted(
        measured(network, mosaics, _PEAK_MOSAICS),
        CropNetwork(measured(crop_network, crops, _PEAK_CROPS), architectures.CROP_SIDE),
        range(len(COCO_CLASSES)),
        GEOMETRY,
    )


def finish(network: Network, crop_network: Network, run: Run) -> None:
    """Boost the three models' stages on these networks, and save all in one file."""
    scenes = everyday_sets.held_out_scenes(run.data, run.work / "teacher.jsonl")
    with spooling(run.work, _MEMORY_BYTES) as spool:
        photos = {
            name: keep_scenes(own, np.ones(len(own)), spool, run.threads).photos
            for name, own in scenes.items()
        }
        people = photos.pop(_PEOPLE_ONLY)
        general = list(itertools.chain(*photos.values()))
        networks, models = _ready_to_run(network, crop_network, general, run.threads), {}
        for name, variant in VARIANTS.items():
            held_out = general + people if name == "pedestrian" else general
            models[name] = boosted(networks, variant, held_out, run).model
            log_report(models[name])
            run.advance(1 / len(VARIANTS))
    models.pop("everyday").save(run.output, variants=models)


def train(run: Run) -> None:
    base = starting_model(None).learned
    assert base.crop_network is not None
    finish(base.network, base.crop_network.network, run)
