"""Model-made labels for what a training set leaves unlabelled, from DETR (Carion et al., 2020).

Making them needs PyTorch. They are kept in a file, so that it is needed only once.
"""

from __future__ import annotations

import itertools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from scripts.recipes.architectures import IMAGENET_DEVIATION, IMAGENET_MEAN
from scripts.recipes.classes import COCO_CLASSES
from taylorboost.jobs.progress import progress
from taylorboost.media.images import read_image

TEACHER = "facebook/detr-resnet-50"
REVISION = "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b"
_PIXELS = 280_000  # at which the teacher sees a photo...
_LARGEST_ZOOM = 1.9  # ...unless that enlarges it more than this
_DOUBT_POWER = 10  # DETR is too sure: its confidence to this power is about how often it is right
_LEAST_CERTAINTY = 0.03
_NORM_EPSILON = 1e-5


class TaughtLabel(NamedTuple):
    name: str
    certainty: float
    """The chance that such an object is there."""
    left: float
    top: float
    right: float
    bottom: float
    """As shares of the photo's width and height."""


def _load_teacher() -> Any:
    """With the frozen batch norms of its ResNet folded into the convolutions, which is faster."""
    import torch
    from transformers import DetrForObjectDetection

    model = DetrForObjectDetection.from_pretrained(TEACHER, revision=REVISION).eval()
    pairs = ("conv1", "bn1"), ("conv2", "bn2"), ("conv3", "bn3"), ("0", "1")
    for module, names in itertools.product(list(model.modules()), pairs):
        convolution, norm = (getattr(module, name, None) for name in names)
        if isinstance(convolution, torch.nn.Conv2d) and norm and hasattr(norm, "running_var"):
            gain = norm.weight * (norm.running_var + _NORM_EPSILON).rsqrt()
            convolution.weight.data *= gain[:, None, None, None]
            convolution.bias = torch.nn.Parameter(norm.bias - norm.running_mean * gain)
            setattr(module, names[1], torch.nn.Identity())
    return model.to(memory_format=torch.channels_last)


def _label(model: Any, path: Path) -> list[TaughtLabel]:
    import torch

    image = read_image(path)
    zoom = min((_PIXELS / (image.size / 3)) ** 0.5, _LARGEST_ZOOM)
    size = [32 * max(round(zoom * side / 32), 1) for side in image.shape[1::-1]]
    way = cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR
    colours = cv2.resize(image, size, interpolation=way)[..., ::-1] / 255
    pixels = torch.tensor((colours - IMAGENET_MEAN) / IMAGENET_DEVIATION, dtype=torch.float32)
    with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16):
        found = model(pixels.permute(2, 0, 1)[None])
    ids = {name: index for index, name in model.config.id2label.items()}
    chances = found.logits[0].float().softmax(-1).numpy()[:, [ids[name] for name in COCO_CLASSES]]
    certainties = chances * chances.sum(axis=1, keepdims=True) ** (_DOUBT_POWER - 1)
    middles, sides = np.hsplit(found.pred_boxes[0].float().numpy().astype(float), 2)
    corners = np.hstack([middles - sides / 2, middles + sides / 2]).clip(0, 1).round(4)
    return [
        TaughtLabel(
            COCO_CLASSES[kind], round(float(certainties[box, kind]), 3), *corners[box].tolist()
        )
        for box, kind in zip(*np.nonzero(certainties > _LEAST_CERTAINTY))
    ]


def known_labels(data: Path, cache: Path) -> dict[Path, list[TaughtLabel]]:
    lines = cache.read_text().split("\n")[:-1] if cache.exists() else []
    rows = map(json.loads, lines)
    return {data / row["image"]: [TaughtLabel(*label) for label in row["labels"]] for row in rows}


def teacher_labels(paths: Sequence[Path], data: Path, cache: Path) -> dict[Path, list[TaughtLabel]]:
    """Those of each of these pictures in the folder `data`. The file `cache` keeps them."""
    labels = known_labels(data, cache)
    if missing := [path for path in paths if path not in labels]:
        model = _load_teacher()
        with cache.open("a") as file:
            for path in progress(missing, desc="Labelling", unit="picture"):
                labels[path] = _label(model, path)
                row = {"image": path.relative_to(data).as_posix(), "labels": labels[path]}
                print(json.dumps(row), file=file, flush=True)
    return labels
