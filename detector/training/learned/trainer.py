"""From a user's scenes to one learned cascade for all their classes."""

from __future__ import annotations

import dataclasses
import functools
import logging
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from detector.annotations.scenes import Scene
from detector.evaluation.metrics import Outcome
from detector.model import Model
from detector.training import folders, groups
from detector.training.augment import Variation
from detector.training.checkpoint import Checkpoint
from detector.training.learned import choices, heads, split
from detector.training.learned.phases import TrainingPlan, train_cascade
from detector.training.learned.photos import KeptScenes, keep_scenes, size_of
from detector.training.learned.sources import MosaicConfig, MosaicSource
from detector.training.settings import Settings, Trained
from taylorboost.compute.blas import single_threaded
from taylorboost.compute.threads import run_all
from taylorboost.jobs.progress import progress
from taylorboost.media.spool import spooling
from taylorboost.network.training.loop import TrainingConfig
from taylorboost.storage.files import fingerprint

log = logging.getLogger(__name__)

SCANNING = TrainingConfig(
    examples=0,
    rate=0.006,
    passes=8,
    pictures=2,
    frozen_stride=4,
    first_layer_rate=0.3,
    output_rate=5.0,
)
CROPS = TrainingConfig(examples=0, rate=0.006, passes=8, pictures=8, frozen_stride=8)
_FIRST_PHASE = 0.75  # share of the steps in which the held-out photos are not seen
_PROPOSAL_PIXELS = 0.5  # as a share of the stages' pixels


def _picture_key(scene: Scene) -> int:
    """Tells a picture from others, also after it has been moved or renamed."""
    source = scene.source
    return zlib.crc32(source.read_bytes() if isinstance(source, Path) else source.tobytes())


def _plan(
    start: Model, names: Sequence[str], sizes: choices.Sizes, work: choices.Work,
    variation: Variation, settings: Settings,
) -> TrainingPlan:  # fmt: skip
    config = MosaicConfig(sizes.zoom)
    return TrainingPlan(
        network=heads.scanning_start(start, names),
        crop_network=heads.crop_start(start, names),
        geometry=sizes.geometry,
        zoom=sizes.zoom,
        variation=variation,
        mosaics=functools.partial(MosaicSource, config=config, variation=variation),
        mosaic_side=config.side,
        scanning=dataclasses.replace(SCANNING, examples=work.mosaics, seed=settings.seed),
        cropping=dataclasses.replace(CROPS, examples=work.crops, seed=settings.seed),
        stage_pixels=work.stage_pixels,
        proposal_pixels=_PROPOSAL_PIXELS * work.stage_pixels,
        first_phase=_FIRST_PHASE if settings.learns_held_out else 1.0,
    )


def _in_own_pixels(outcome: Outcome, scene: Scene, scale: float) -> Outcome:
    """An outcome on a kept photo, as one on the scene that the photo came from."""
    kept, found = outcome.scene, outcome.found
    own = dataclasses.replace(
        kept,
        source=scene.source,
        title=scene.title,
        boxes=kept.boxes / scale,
        ignored=kept.ignored / scale,
    )
    return Outcome(own, dataclasses.replace(found, boxes=found.boxes / scale), outcome.matches)


def _groups_of(kept: KeptScenes, scenes: Sequence[Scene]) -> np.ndarray:
    has_objects = [photo.has_objects for photo in kept.photos]
    return groups.near_duplicates(kept.thumbnails, [scene.name for scene in scenes], has_objects)


def train_learned(
    scenes: Sequence[Scene], names: tuple[str, ...], settings: Settings, threads: int,
    checkpoint_path: Path | None,
) -> Trained:  # fmt: skip
    """A model of all the classes, and how it did on held-out pictures."""
    start = heads.starting_model(settings.start)
    if checkpoint_path:
        checkpoint_path.parent.mkdir(parents=True, exist_ok=True)
    sides = np.sqrt(np.prod(run_all(size_of, scenes, threads), axis=1))
    sizes = choices.choose_sizes(scenes, sides, settings)
    work = choices.choose_work(settings.effort, sum(len(scene.boxes) for scene in scenes))
    keys = run_all(_picture_key, scenes, threads)
    is_unseen = ~np.isin(keys, start.notes.get("pictures", []))
    labels = [
        (scene.boxes.tobytes(), scene.class_id.tobytes(), scene.ignored.tobytes())
        for scene in scenes
    ]
    key = fingerprint(repr(settings), names, keys, labels, start.learned.network.checksum)
    with (
        spooling(checkpoint_path and checkpoint_path.parent) as spool,
        single_threaded(),
        Checkpoint(checkpoint_path, key) as checkpoint,
    ):
        with progress(total=len(scenes), desc="Reading", unit="picture") as bar:
            kept = keep_scenes(scenes, sizes.scales, spool, threads, bar.update)
        variation = choices.choose_variation(settings.variation, kept.photos, len(names))
        group_of = _groups_of(kept, scenes)
        is_kept_back = np.array([folders.is_kept_back(scene) for scene in scenes])
        parts = split.split_photos(
            kept.photos, group_of, len(names), work.held_out_share, is_unseen, is_kept_back
        )
        turns = [
            text
            for text, is_used in (
                (", mirrored too", variation.mirror),
                (", at any angle", variation.upend),
            )
            if is_used
        ]
        log.info("Learning objects from %.0f pixels tall%s", sizes.least, "".join(turns))
        with progress(total=1.001, desc="Training", counts=False) as bar:
            plan = _plan(start, names, sizes, work, variation, settings)
            cascade, outcomes, fit = train_cascade(
                plan, parts, settings, checkpoint, threads, bar.update
            )
    outcomes = {
        i: each for i, each in outcomes.items() if not folders.is_made_up(scenes[i])
    } or outcomes
    learned = keys if settings.learns_held_out else [keys[index] for index in parts.training]
    notes = {
        "pictures": sorted({*learned, *start.notes.get("pictures", [])}),
        "held_out_were_seen": not is_unseen[list(outcomes)].all(),
    }
    model = Model(names, cascade, 0.5, sizes.least, sizes.most, notes, sizes.picture_side)
    held_out = [_in_own_pixels(each, scenes[i], kept.scales[i]) for i, each in outcomes.items()]
    return Trained(model, held_out, group_of[list(outcomes)], fit)
