"""The data that training does not learn from, and trying a model on it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from detector.annotations.scenes import Scene
from detector.detector import Detector
from detector.evaluation.metrics import Outcome, match
from detector.model import Model
from detector.training import groups
from taylorboost.compute.threads import run_all

_MOST_SCENES = 400  # of each kind, that a model is tried on
_LEAST_SCENES = 6  # of a kind; of fewer, none is held out
_RUNS = 70  # neighbours are often frames of one video, so they are held out in so many runs
_LARGE_SET = 1000  # items, from which a smaller share is held out
_SHARE = 1 / 6  # that is held out
_LARGE_SET_SHARE = 1 / 10


def _held_out(class_ids: Sequence[NDArray[np.int64]]) -> NDArray[np.bool_]:
    """Which items to hold out, given the classes of each one's objects."""
    count = len(class_ids)
    if not count:
        return np.zeros(0, bool)
    classes = 1 + max(own.max(initial=0) for own in class_ids)
    counts = np.array([np.bincount(own, minlength=classes) for own in class_ids])
    runs = np.arange(count) // max(count // _RUNS, 1)
    return groups.divide(runs, counts, _SHARE if count < _LARGE_SET else _LARGE_SET_SHARE)


def split(scenes: Sequence[Scene]) -> tuple[list[Scene], list[Scene]]:
    """The scenes to learn from, and those to hold out."""
    training, held_out = [], []
    labelled = [scene for scene in scenes if len(scene.boxes)]
    empty = [scene for scene in scenes if not len(scene.boxes)]
    if len(labelled) < _LEAST_SCENES:  # too few pictures to spare one, so hold out some boxes
        is_box_held = _held_out([each for scene in labelled for each in scene.class_id[:, None]])
        ends = np.cumsum([len(scene.boxes) for scene in labelled])
        for scene, is_held in zip(labelled, np.split(is_box_held, ends)):
            training.append(scene.only(~is_held))
            held_out.append(scene.only(is_held))
        labelled = []
    for kind in (labelled, empty):
        for scene, is_held in zip(kind, _held_out([scene.class_id for scene in kind])):
            if is_held and len(kind) >= _LEAST_SCENES:
                held_out.append(scene)
            else:
                training.append(scene)
    if all(scene.is_crop for scene in held_out):
        held_out += empty  # false alarms must be counted somewhere
    return training, held_out


def try_out(model: Model, scenes: Sequence[Scene], threads: int) -> list[Outcome]:
    """Run a model on an even sample of the scenes."""
    detector = Detector([model], threads=1)
    kinds = ([scene for scene in scenes if scene.is_crop == is_crop] for is_crop in (False, True))
    sample = [scene for kind in kinds for scene in kind[:: len(kind) // _MOST_SCENES + 1]]
    return run_all(
        lambda scene: match(scene, detector.detect(scene.source, threshold=0)), sample, threads
    )
