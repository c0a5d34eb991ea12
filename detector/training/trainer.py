"""From scenes to a model: choosing the classes and the channels, and giving its figures."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from detector.annotations.scenes import Scene
from detector.training.fixed.trainer import train_fixed
from detector.training.learned.trainer import train_learned
from detector.training.report import held_out_figures
from detector.training.settings import LEAST_OBJECTS, Settings, Trained
from taylorboost.boosting.losses import choose
from taylorboost.compute.threads import thread_count

log = logging.getLogger(__name__)


def train(
    scenes: Sequence[Scene],
    names: Sequence[str],
    settings: Settings,
    threads: int | None = None,
    checkpoint: Path | None = None,
) -> Trained:
    """Learn the classes `names`, which the scenes' `class_id` index.

    The same scenes and settings give the same model, with any number of threads. A run that was
    stopped goes on from the file `checkpoint`.
    """
    if all(scene.is_crop for scene in scenes):
        raise ValueError(
            "the pictures have no labels: add them with python -m detector.label FOLDER. "
            "If they are crops of one object each, give --backgrounds without the object"
        )
    scenes, names = _without_rare_classes(scenes, names)
    # A crop shows too little around its object for the network's wide view.
    has_scenes = any(len(scene.boxes) and not scene.is_crop for scene in scenes)
    is_learned = (
        settings.channels == "learned" if settings.channels else has_scenes or settings.start
    )
    trainer = train_learned if is_learned else train_fixed
    trained = trainer(scenes, names, settings, thread_count(threads), checkpoint)
    return with_notes(trained, settings, objects=sum(len(scene.boxes) for scene in scenes))


def with_notes(trained: Trained, settings: Settings, **more: object) -> Trained:
    """Note in the model how it was trained, and its held-out figures."""
    loss, order = choose(settings.loss, settings.order)
    notes = {"loss": type(loss).__name__, "order": order, "seed": settings.seed, **more}
    notes |= {"effort": settings.effort or 1} | trained.model.notes
    return trained._replace(
        model=dataclasses.replace(trained.model, notes=notes | held_out_figures(trained))
    )


def _without_rare_classes(
    scenes: Sequence[Scene], names: Sequence[str]
) -> tuple[list[Scene], tuple[str, ...]]:
    """Their boxes become ignored, because they may well look like another class."""
    counts = np.bincount(np.concatenate([scene.class_id for scene in scenes]), minlength=len(names))
    kept = counts >= LEAST_OBJECTS
    if not kept.any():
        of_which = " of one class" if len(names) > 1 else ""
        raise ValueError(
            f"{counts.max()} objects{of_which} are too few: label at "
            f"least {LEAST_OBJECTS - counts.max()} more; 30 or more work well"
        )
    if rare := [f"{name} ({count})" for name, count in zip(names, counts) if count < LEAST_OBJECTS]:
        log.warning("Left out, with fewer than %d objects: %s", LEAST_OBJECTS, ", ".join(rare))
    # The last entry serves the class -1, which like a rare one is ignored for every class.
    renumbered = np.append(np.where(kept, kept.cumsum() - 1, -1), -1)
    chosen = (scene.only(kept[scene.class_id]) for scene in scenes)
    return [
        dataclasses.replace(
            scene,
            class_id=renumbered[scene.class_id],
            ignored_class_id=tuple(renumbered[list(scene.ignored_class_id)].tolist()),
        )
        for scene in chosen
    ], tuple(name for name, is_kept in zip(names, kept) if is_kept)
