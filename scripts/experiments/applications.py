"""The paper's comparison of losses and orders, in the full face cascade and in the tracker."""

from __future__ import annotations

import dataclasses
from pathlib import Path

from detector.annotations import read_dataset
from detector.annotations.scenes import Scene
from detector.detector import Detector
from detector.evaluation.metrics import Curve, match
from detector.training.augment import Variation
from detector.training.settings import Settings
from detector.training.trainer import train
from scripts.pages import table
from scripts.recipes.data import pictures
from taylorboost.compute.threads import run_all, thread_count
from taylorboost.vision.boxes import as_boxes
from tracker.evaluation.clips import find_clips
from tracker.evaluation.harness import STARTS, difference, measure_clip, overall
from tracker.evaluation.job import PAPER_LEARNERS
from tracker.single.tracker import Tracker

CASCADE_EFFORT = 0.5
FACE_IOU = 0.4


def cascades(data: Path) -> str:
    crops = {"cuhk-web": (8, 8, 32, 32), "caltech-web": (6, 6, 24, 24)}
    scenes = [
        Scene(path, as_boxes(box), is_crop=True)
        for name, box in crops.items()
        for path in pictures(data / "faces/train" / name)
    ]
    scenes += map(Scene, pictures(data / "backgrounds"))
    variation = Variation(tilt=9, warp=0.06, occlusion=0.2, blur=1.5)
    recipe = Settings(variation=variation, min_size=24)
    photos = read_dataset(data / "faces/dev").scenes

    def recall(method: tuple[str, str]) -> float:
        settings = dataclasses.replace(
            recipe, loss=method[0], order=method[1], effort=CASCADE_EFFORT
        )
        detector = Detector([train(scenes, ["face"], settings, threads=1).model], threads=1)
        return Curve.of(
            [match(p, detector.detect(p.source, threshold=0), FACE_IOU) for p in photos]
        ).recall_at(0.1)

    losses = "exponential", "logistic", "cboost", "laplace"
    recalls = run_all(
        recall, [(loss, order) for loss in losses for order in ("grad", "quad")], thread_count(None)
    )
    return table(["loss", "GradBoost", "QuadBoost"], zip(losses, recalls[::2], recalls[1::2]))


def trackers(data: Path) -> str:
    learners = {name: Tracker(name, threads=1) for name in PAPER_LEARNERS}
    clips = [measure_clip(task, learners, STARTS) for task in find_clips(data / "tracking/single")]
    wins = [min(clip, key=lambda name: clip[name].figures["error"]) for clip in clips]
    rows = []
    for name in learners:
        own, laplace = ([clip[each] for clip in clips] for each in (name, "laplace"))
        gap = (
            ""
            if name == "laplace"
            else "{:+.1f} ± {:.1f}".format(*difference(own, laplace, "error"))
        )
        rows.append([name, overall(own)["error"], gap, overall(own)["auc"], wins.count(name)])
    return table(["learner", "tracking error, %", "less Laplace's", "AUC", "clips won"], rows)
