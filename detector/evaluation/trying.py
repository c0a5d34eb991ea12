"""Running a detector on a labelled set, whose classes may have other names and numbers."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Sequence

import numpy as np

from detector.annotations import Dataset
from detector.annotations.dataset import UNNAMED
from detector.annotations.records import folded
from detector.annotations.scenes import Scene
from detector.detector import Detector
from detector.evaluation.metrics import Outcome, match
from taylorboost.compute.threads import stream
from taylorboost.jobs.progress import progress
from taylorboost.vision.boxes import iou

log = logging.getLogger(__name__)


def pair_classes(known: Sequence[str], labelled: Sequence[str]) -> dict[int, int]:
    """For each labelled class that the detector knows, the detector's class id.

    Names match in any letter case. A single class on both sides is paired under any name.
    """
    numbers = {folded(name): number for number, name in enumerate(known)}
    pairs = {n: numbers[folded(name)] for n, name in enumerate(labelled) if folded(name) in numbers}
    if len(known) == len(labelled) == 1:
        if not pairs and labelled[0] != UNNAMED:
            log.warning("Scoring detections of %s against boxes of %s", known[0], labelled[0])
        return {0: 0}
    if not pairs:
        raise ValueError(
            f"the model finds {', '.join(known)}, and the boxes are of {', '.join(labelled)}:"
            " choose a class with --label"
        )
    if unknown := [name for number, name in enumerate(labelled) if number not in pairs]:
        log.warning("Not scored, as no model finds them: %s", ", ".join(unknown))
    return pairs


def renumbered(scene: Scene, pairs: dict[int, int]) -> Scene:
    """The scene with the detector's class ids, and without the classes that it does not know."""
    kept = np.isin(scene.class_id, [*pairs])
    return dataclasses.replace(
        scene,
        boxes=scene.boxes[kept],
        class_id=np.array([pairs[number] for number in scene.class_id[kept]], np.int64),
        ignored_class_id=tuple(({-1: -1} | pairs).get(n, -2) for n in scene.ignored_class_id),
    )


def try_on(
    detector: Detector,
    dataset: Dataset,
    sizes: tuple[float | None, float | None],
    least_iou: float,
    threads: int,
) -> list[Outcome]:
    """All that the detector finds between two heights, matched to the boxes of its classes."""
    pairs = pair_classes(detector.names, dataset.names)
    scenes = [renumbered(scene, pairs) for scene in dataset.scenes]
    if not any(len(scene.boxes) for scene in scenes):
        raise ValueError(f"no usable box is of {', '.join(detector.names)}")

    def judge(scene: Scene) -> Outcome:
        found = detector.detect(scene.source, *sizes, 0.0)
        # A class that the data does not label is known to be wrong only on a labelled object.
        on_object = (iou(found.boxes[:, None], scene.boxes) >= least_iou).any(axis=1)
        return match(
            scene, found[on_object | np.isin(found.class_id, [*pairs.values()])], least_iou
        )

    return list(progress(stream(judge, scenes, threads), total=len(scenes), unit="picture"))
