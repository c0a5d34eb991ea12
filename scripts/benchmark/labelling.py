"""What the labelling page saves: a simulated labeller's actions, and the page's own speed."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from detector.annotations import read_dataset
from detector.annotations.scenes import Scene
from detector.detector import Detections, Detector
from detector.labelling.learning.background import FIRST_OBJECTS
from detector.labelling.learning.learner import ProposalLearner
from detector.labelling.learning.options import LearningOptions
from detector.labelling.learning.order import Order
from detector.labelling.learning.proposals import detections_in
from detector.labelling.table import Label, PhotoLabels, class_counts
from detector.training.settings import Settings
from detector.training.trainer import train
from scripts.benchmark.detecting import class_aps, outcomes_of, scenes_for
from scripts.pages import table
from taylorboost.compute.threads import thread_count
from taylorboost.vision.boxes import iou

_SETS = "fruit", "signs", "cards"
_BUDGET = 1 / 3  # of the actions that drawing every box takes
_PHOTOS_A_ROUND = 8  # that are labelled while one round of training runs
_GOOD_BOX = 0.7  # IoU from which the labeller leaves a proposal's box as it is
_MENDABLE_BOX = 0.3  # IoU from which one drag mends it


class Labelled(NamedTuple):
    scenes: list[Scene]
    """With the boxes as the labeller left them."""
    actions: int


def corrected(scene: Scene, proposals: Detections, names: Sequence[str]) -> tuple[Scene, int]:
    """The labeller's boxes, and their actions: one for each drag, key or removal, and Enter."""
    boxes, is_open, actions = scene.boxes.copy(), np.ones(len(scene.boxes), bool), 1
    for box, name in zip(proposals.boxes, proposals.labels):
        overlaps = iou(scene.boxes, box) * is_open
        if overlaps.max(initial=0) < _MENDABLE_BOX:
            actions += 1
            continue
        is_open[nearest := overlaps.argmax()] = False
        if overlaps[nearest] >= _GOOD_BOX:
            boxes[nearest] = box
        else:
            actions += 1
        if name != names[scene.class_id[nearest]]:
            actions += 1
    labelled = Scene(scene.source, boxes, scene.ignored, class_id=scene.class_id)
    return labelled, actions + int(is_open.sum())


def _drawing(scene: Scene) -> int:
    return len(scene.boxes) + 1


def _within(budget: float, steps: Iterator[tuple[Scene, int]]) -> Labelled:
    scenes, spent = [], 0
    for scene, actions in steps:
        if spent + actions > budget:
            break
        scenes.append(scene)
        spent += actions
    return Labelled(scenes, spent)


def _with_the_page(
    scenes: Sequence[Scene], names: Sequence[str], draft: Path
) -> Iterator[tuple[Scene, int]]:
    """By the page's own order and learner, without a browser."""
    paths, learner = (
        [s.name for s in scenes],
        ProposalLearner(Path(), draft, LearningOptions(thread_count(None))),
    )
    order, photos, seen = Order(len(scenes)), dict[str, PhotoLabels](), set[int]()
    described = enumerate(learner.describe(paths, math.inf))
    order.descriptions = {index: each for index, each in described if each}
    while batch := order.next_photos(seen, _PHOTOS_A_ROUND):
        detector = Detector.load(draft, threads=1) if draft.exists() else None
        for index in batch:
            scene, actions = scenes[index], _drawing(scenes[index])
            if detector:
                found = detections_in(Path(paths[index]), detector)
                scene, actions = corrected(scene, found[found.scores >= 0.5], names)
            labels = (Label.of(b, names[kind]) for b, kind in zip(scene.boxes, scene.class_id))
            photos[paths[index]] = PhotoLabels(tuple(labels), is_finished=True)
            seen.add(index)
            yield scene, actions
        if (counts := class_counts(photos.values())).total() >= FIRST_OBJECTS:
            learner.train(photos)
            pool = order.pool(seen)
            doubts = learner.doubts([paths[index] for index in pool], counts, math.inf)
            order.doubts = dict(zip(pool, doubts))


def _mean_ap(scenes: Sequence[Scene], names: tuple[str, ...], tests: Path) -> float:
    """A class that has too few labels to be learned counts as 0."""
    detector = Detector([train(scenes, names, Settings()).model], threads=1)

    def find(image: np.ndarray) -> Detections:
        return detector.detect(image, threshold=0.0)

    outcomes, _ = outcomes_of(find, scenes_for(tests, detector.names))
    aps = class_aps(outcomes)
    return sum(aps.get(index, 0) for index in range(len(detector.names))) / len(names)


def simulated(data: Path) -> str:
    rows = []
    for name in _SETS:
        dataset, tests = read_dataset(data / "own" / name / "train"), data / "own" / name / "test"
        scenes, names = dataset.scenes, dataset.names
        everything = Labelled(scenes, sum(map(_drawing, scenes)))
        shuffled = (scenes[index] for index in Order(len(scenes)).shuffled)
        budget = _BUDGET * everything.actions
        with tempfile.TemporaryDirectory() as folder:
            ways = {
                "every box drawn": everything,
                "the page": _within(budget, _with_the_page(scenes, names, Path(folder, "m.npz"))),
                "random order, no proposals": _within(budget, ((s, _drawing(s)) for s in shuffled)),
            }
        aps = [_mean_ap(way.scenes, names, tests) for way in ways.values()]
        for (title, way), ap in zip(ways.items(), aps):
            rows.append([name, title, way.actions, len(way.scenes), ap, ap / aps[0]])
    return table(["set", "labelled by", "actions", "photos", "mean AP", "share of the first"], rows)
