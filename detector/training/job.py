"""The whole of `python -m detector.train`, as one call."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from detector.annotations import read_backgrounds, read_dataset
from detector.detector import Detector
from detector.evaluation.mistakes import picture_of_mistakes
from detector.training.settings import Settings, Trained
from detector.training.trainer import train
from taylorboost.media.images import write_image
from taylorboost.storage.files import MISTAKES_SUFFIX, PathLike
from taylorboost.storage.outputs import check_outputs

log = logging.getLogger(__name__)


def train_detector(
    data: PathLike,
    output: PathLike | None = None,
    *,
    label: str | Sequence[str] | None = None,
    backgrounds: PathLike | None = None,
    threads: int | None = None,
    **settings: Any,
) -> Detector:
    """Train on annotations, and save the model to `output` if given.

    `label` picks one class or several; by default it learns all. `backgrounds` is a folder or a
    list of pictures without any. `settings` are the fields of `Settings`, such as `loss`, `order`,
    `effort` and `seed`. The held-out figures are in the result's `models[0].notes`.
    """
    checked = Settings(**settings)
    dataset = read_dataset(data, label or (), threads=threads)
    scenes = dataset.scenes + (read_backgrounds(backgrounds, threads) if backgrounds else [])
    if output:
        check_model_output(output, [backgrounds, *dataset.files, *(scene.name for scene in scenes)])
    trained = train(
        scenes, dataset.names, checked, threads, _checkpoint_path(output) if output else None
    )
    report(trained, output)
    return Detector([trained.model], threads)


def check_model_output(
    output: PathLike, inputs: Iterable[PathLike | None], pictures: Iterable[PathLike] = ()
) -> None:
    """As `check_outputs`, for a model and the files that training writes beside it."""
    models = output, _checkpoint_path(output)
    check_outputs([_picture_path(output)], inputs, pictures, models=models)
    if Path(output).suffix.lower() != ".npz":
        raise ValueError(f"{output}: a model's name ends in .npz")


def _checkpoint_path(output: PathLike) -> Path:
    return Path(output).with_suffix(".partial")


def _picture_path(output: PathLike) -> Path:
    return Path(output).with_suffix(MISTAKES_SUFFIX)


def report(trained: Trained, output: PathLike | None) -> None:
    """Log the held-out figures, and write the model and the picture of its mistakes."""
    model = trained.model
    for name, own in model.notes["classes"].items():
        log.info(
            "%s, on %d held-out objects: precision %.2f (%.2f to %.2f), "
            "recall %.2f (%.2f to %.2f), AP %.2f",
            *(name, own["held_out_objects"], own["precision"], *own["precision_range"]),
            *(own["recall"], *own["recall_range"], own["ap"]),
        )
    if output:
        model.save(output)
        _checkpoint_path(output).unlink(missing_ok=True)
        thresholds = [model.threshold] * len(model.names)
        sheet = picture_of_mistakes(trained.held_out, thresholds, model.names)
        write_image(_picture_path(output), sheet)
        log.info("Wrote %s, and its worst mistakes to %s", output, _picture_path(output))
