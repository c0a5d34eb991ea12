"""Model-made labels for what a training set leaves unlabelled, from DETR (Carion et al., 2020).

Making them needs PyTorch. They are kept in a file, so that it is needed only once.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from scripts.recipes.classes import COCO_CLASSES
from taylorboost.jobs.progress import progress
from taylorboost.media.images import read_image

_LEAST_CERTAINTY = 0.03
_PHOTOS_AT_ONCE = 256


class TaughtLabel(NamedTuple):
    name: str
    certainty: float
    """The chance that such an object is there."""
    left: float
    top: float
    right: float
    bottom: float
    """As shares of the photo's width and height."""


def _label(paths: Sequence[Path]) -> Iterator[list[TaughtLabel]]:
    import torch

    from scripts.recipes.pretraining.teachers import Teachers

    teachers = Teachers.download()
    for start in progress(range(0, len(paths), _PHOTOS_AT_ONCE), desc="Labelling", unit="batch"):
        photos = map(read_image, paths[start : start + _PHOTOS_AT_ONCE])
        labels = teachers.label([torch.tensor(photo, device=teachers.device) for photo in photos])
        for corners, classes, certainties in zip(*(column.tolist() for column in labels)):
            yield [
                TaughtLabel(COCO_CLASSES[kind], certainty, *box)
                for box, own_classes, own_certainties in zip(corners, classes, certainties)
                for kind, certainty in zip(own_classes, own_certainties)
                if certainty > _LEAST_CERTAINTY
            ]


def teacher_labels(paths: Sequence[Path], data: Path, cache: Path) -> dict[Path, list[TaughtLabel]]:
    """Those of each of these pictures in the folder `data`. The file `cache` keeps them."""
    lines = cache.read_text().split("\n")[:-1] if cache.exists() else []
    labels = {
        data / row["image"]: [TaughtLabel(*label) for label in row["labels"]]
        for row in map(json.loads, lines)
    }
    if missing := [path for path in paths if path not in labels]:
        with cache.open("a") as file:
            for path, own in zip(missing, _label(missing)):
                labels[path] = own
                row = {"image": path.relative_to(data).as_posix(), "labels": own}
                print(json.dumps(row), file=file, flush=True)
    return labels
