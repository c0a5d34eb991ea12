"""The recipe for the base networks, which needs PyTorch and a GPU with 40 GB.

They see five million pictures, which would take a CPU core more than a day. They learn all of
COCO's 80 classes, most of them from a teacher's labels. The `everyday` recipe then finishes them.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch

from detector.inference.learned.maps import EDGES, FIRST_CLASS
from scripts.recipes import architectures, everyday, everyday_sets
from scripts.recipes.classes import COCO_CLASSES
from scripts.recipes.pretraining.library import LabelledPhoto, Library
from scripts.recipes.pretraining.steps import CropPretraining, ScanningPretraining
from scripts.recipes.pretraining.teachers import Teachers
from scripts.recipes.runs import Run
from taylorboost.compute.threads import run_all
from taylorboost.media.images import read_image
from taylorboost.vision.boxes import as_boxes


class Schedule(NamedTuple):
    steps: int
    batch: int
    warm_up: int
    """Steps over which the rate rises."""
    time_share: float
    """For the progress bar."""


_SCANNING = Schedule(steps=20_800, batch=256, warm_up=400, time_share=0.7)
_CROPPING = Schedule(steps=6_100, batch=1024, warm_up=200, time_share=0.2)
_FINISHING_TIME_SHARE = 0.1
_FALLING_SHARE = 0.8  # the last part of the steps, over which the rate falls
_LAST_RATE = 0.005  # of the peak rate
_MOSAIC_SHARE = 0.6  # of the pictures; the others show one photo
_CLOSING_FROM = 0.9  # the share of the steps after which most pictures look like real ones
_CLOSING_MOSAIC_SHARE = 0.25
_KEPT_LENGTH = 448  # pixels along a photo's longer side, at most
_LEAST_SIDE = 64  # pixels; a smaller photo is left out
_PHOTOS_AT_ONCE = 2400
_LEAST_BATCH = 16


class _Entry(NamedTuple):
    path: Path
    own_labels: Sequence[everyday_sets.OwnLabel]
    labelled_classes: Sequence[str]


def _entries(folder: Path) -> list[_Entry]:
    """All photos but the held-out ones, in a random order."""
    entries = []
    for name, paths in everyday_sets.photo_paths(folder).items():
        classes = everyday_sets.LABELLED_SETS.get(name, ())
        own = everyday_sets.own_labels(folder / name) if classes else {}
        kept = (path for path in paths if not (classes and everyday_sets.is_held_out(path)))
        entries += [_Entry(path, own.get(path, []), classes) for path in kept]
    return [entries[index] for index in np.random.default_rng(0).permutation(len(entries))]


def _read(entry: _Entry) -> LabelledPhoto | None:
    image = read_image(entry.path)
    height, width = image.shape[:2]
    if min(height, width) < _LEAST_SIDE:
        return None
    zoom = min(_KEPT_LENGTH / max(height, width), 1)
    boxes = as_boxes([box for box, _ in entry.own_labels])
    corners = np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])
    return LabelledPhoto(
        image=cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA),
        corners=corners / (width, height, width, height),
        classes=np.array([kind for _, kind in entry.own_labels], np.int64),
        labelled_classes=[COCO_CLASSES.index(name) for name in entry.labelled_classes],
    )


def _library(run: Run, teachers: Teachers) -> Library:
    entries = _entries(run.data)
    entries = entries[: math.ceil(min(run.effort, 1) * len(entries))]
    photos = [photo for photo in run_all(_read, entries, run.threads) if photo]
    pixels = sum(photo.image[..., 0].size for photo in photos)
    library = Library(len(photos), pixels, teachers.device)
    for start in range(0, len(photos), _PHOTOS_AT_ONCE):
        library.add(photos[start : start + _PHOTOS_AT_ONCE], teachers)
    return library


def _batch(schedule: Schedule, effort: float) -> int:
    """A short trial has smaller batches too, so that a CPU can run it."""
    return max(round(schedule.batch * min(effort, 1) ** 0.5), _LEAST_BATCH)


def _follow(schedule: Schedule, step: Callable[[float, float], object], run: Run) -> None:
    """`step` is given the share of the peak rate, and the share of the steps that are done."""
    steps = math.ceil(run.effort * schedule.steps)
    for index in range(steps):
        done = index / steps
        rising, falling = (index + 1) / schedule.warm_up, (1 - done) / _FALLING_SHARE + _LAST_RATE
        step(min(rising, 1, falling), done)
        run.advance(schedule.time_share / steps)


def _as_it_is(function: Callable) -> Callable:
    return function


def train(run: Run) -> None:
    teachers = Teachers.download()
    compiled = functools.partial(torch.compile, dynamic=False)
    compiler = compiled if teachers.device.type == "cuda" else _as_it_is
    torch.backends.cuda.matmul.allow_tf32 = True
    library = _library(run, teachers)
    torch.backends.cudnn.benchmark = True  # from here on, every batch has one shape

    start, pretrained = architectures.scanning_network(FIRST_CLASS + len(COCO_CLASSES))
    batch = _batch(_SCANNING, run.effort)
    scanning = ScanningPretraining(start, pretrained, library, batch, compiler)

    def scanning_step(rate: float, done: float) -> None:
        scanning.step(rate, _MOSAIC_SHARE if done < _CLOSING_FROM else _CLOSING_MOSAIC_SHARE)

    _follow(_SCANNING, scanning_step, run)

    start = architectures.crop_network(EDGES + len(COCO_CLASSES))
    batch = _batch(_CROPPING, run.effort)
    cropping = CropPretraining(start, architectures.CROP_SIDE, library, teachers, batch, compiler)
    scanning.propose(cropping.proposals)
    _follow(_CROPPING, lambda rate, _: cropping.step(rate), run)
    finishing = run._replace(advance=lambda share: run.advance(_FINISHING_TIME_SHARE * share))
    everyday.finish(scanning.network.described(), cropping.network.described(), finishing)
