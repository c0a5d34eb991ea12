"""Training a model of one class on two small networks of its own, as `face` and `plate` are."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from detector.annotations.scenes import Scene
from detector.inference.learned.cascade import Geometry
from detector.inference.learned.crops import CropNetwork
from detector.inference.learned.maps import EDGES, FIRST_CLASS
from detector.model import Model
from detector.training.augment import Variation
from detector.training.learned.heads import starting_model, with_classes
from detector.training.learned.phases import TrainingPlan, train_cascade
from detector.training.learned.photos import Photo, keep_scenes
from detector.training.learned.sources import CropSource
from detector.training.report import log_report
from detector.training.settings import Settings, Trained
from detector.training.trainer import with_notes
from scripts.recipes import architectures, data
from scripts.recipes.runs import Run
from scripts.recipes.starting import standardised
from taylorboost.media.spool import spooling
from taylorboost.network.training.loop import Source, TrainingConfig

_SCANNING = TrainingConfig(
    examples=0,
    rate=0.006,
    passes=12,
    pictures=4,
    frozen_stride=4,
    first_layer_rate=0.5,
    falling_share=0.7,
)
_CROPPING = TrainingConfig(
    examples=0,
    rate=0.005,
    passes=4,
    pictures=32,
    frozen_stride=4,
    first_layer_rate=0.5,
    falling_share=0.7,
)
_MEMORY_BYTES = 5_000_000_000
_STAGE_PIXELS = 6e8
_PROPOSAL_PIXELS = 1e9


class SmallRecipe(NamedTuple):
    name: str
    min_size: float
    geometry: Geometry
    variation: Variation
    mosaics: Callable[[Sequence[Photo]], Source]
    mosaic_side: int
    mosaic_count: int
    crop_count: int
    haste: float
    """As in `Settings`."""


def _plan(recipe: SmallRecipe, photos: Sequence[Photo], effort: float) -> TrainingPlan:
    base = starting_model(None).learned
    assert base.crop_network is not None
    network, pretrained = architectures.small_scanning_network(base.network, FIRST_CLASS)
    network = standardised(network, pretrained, recipe.mosaics(photos))
    side = architectures.SMALL_CROP_SIDE
    crop_network, pretrained = architectures.small_crop_network(base.crop_network.network, EDGES)
    crop_network = standardised(
        crop_network, pretrained, CropSource(photos, [], 1, side, recipe.variation)
    )
    return TrainingPlan(
        network=with_classes(network, FIRST_CLASS, [None]),
        crop_network=CropNetwork(with_classes(crop_network, EDGES, [None]), side),
        geometry=recipe.geometry,
        zoom=recipe.geometry.least_height / recipe.min_size,
        variation=recipe.variation,
        mosaics=recipe.mosaics,
        mosaic_side=recipe.mosaic_side,
        scanning=dataclasses.replace(_SCANNING, examples=round(effort * recipe.mosaic_count)),
        cropping=dataclasses.replace(_CROPPING, examples=round(effort * recipe.crop_count)),
        stage_pixels=_STAGE_PIXELS * min(effort, 1) ** 0.5,
        proposal_pixels=_PROPOSAL_PIXELS * min(effort, 1),
        first_phase=1.0,  # the held-out photos are few, and the stages then fit the very networks
    )


def train_small(
    recipe: SmallRecipe, scenes: Sequence[Scene], scales: Sequence[float],
    is_held_out: Sequence[bool], run: Run,
) -> None:  # fmt: skip
    """Each scene is kept at its scale."""
    settings = Settings(effort=run.effort, haste=recipe.haste)
    with spooling(run.work, _MEMORY_BYTES) as spool:
        photos = keep_scenes(scenes, np.array(scales), spool, run.threads).photos
        split = data.split_by(photos, is_held_out)
        plan = _plan(recipe, list(split.training.values()), run.effort)
        result = train_cascade(plan, split, settings, run.checkpoint, run.threads, run.advance)
    model = Model((recipe.name,), result.cascade, 0.5, recipe.min_size)
    outcomes = list(result.held_out.values())
    model = with_notes(
        Trained(model, outcomes, np.arange(len(outcomes)), result.fit), settings
    ).model
    log_report(model)
    model.save(run.output)
