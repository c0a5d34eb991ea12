"""The whole of `python -m detector.train`, as one call."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from detector.annotations import read_backgrounds, read_dataset
from detector.detector import Detector
from detector.evaluation.mistakes import mistakes_of, picture_of_mistakes, table_of_mistakes
from detector.training.report import log_report
from detector.training.settings import Settings, Trained
from detector.training.trainer import train
from taylorboost.media.images import write_image
from taylorboost.storage.files import MISTAKES_SUFFIX, MISTAKES_TABLE_SUFFIX, PathLike
from taylorboost.storage.outputs import Output, check_outputs
from taylorboost.storage.records import write_lines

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
    `effort`, `start` and `seed`. The held-out figures are in the result's `models[0].notes`.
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
    pictures = [beside_model(output, MISTAKES_SUFFIX), *pictures]
    check_outputs([beside_model(output, MISTAKES_TABLE_SUFFIX)], inputs, pictures, models=models)
    if Path(output).suffix.lower() != ".npz":
        raise ValueError(f"{output}: a model's name ends in .npz")


def _checkpoint_path(output: PathLike) -> Path:
    return Path(output).with_suffix(".partial")


def beside_model(output: PathLike, suffix: str) -> PathLike:
    """A further file of the run that writes this model, guarded as the model is."""
    path = Path(output).with_suffix(suffix)
    return output.beside(path, suffix.lstrip(".")) if isinstance(output, Output) else path


def report(trained: Trained, output: PathLike | None) -> None:
    """Log the held-out figures, and write the model and its mistakes."""
    model = trained.model
    log_report(model)
    if output:
        model.save(output)
        _checkpoint_path(output).unlink(missing_ok=True)
        mistakes = mistakes_of(trained.held_out, [model.threshold] * len(model.names), model.names)
        table, picture = (
            beside_model(output, each) for each in (MISTAKES_TABLE_SUFFIX, MISTAKES_SUFFIX)
        )
        write_lines(table_of_mistakes(mistakes), table)
        write_image(picture, picture_of_mistakes(mistakes), signed=True)
        log.info(
            "Wrote %s. Its mistakes on the held-out pictures are listed in %s, and the worst are "
            "shown in %s", output, table, picture,
        )  # fmt: skip
