"""What each stage of a learned cascade adds, in accuracy and in time."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from pathlib import Path

import numpy as np

from detector.detector import Detections, Detector
from detector.inference.learned.cascade import Verifier
from detector.inference.learned.summary import Summary
from detector.model import Model
from detector.training.boosting import blank_stage
from scripts.benchmark.detecting import tests
from scripts.pages import table
from taylorboost.media.images import Image


def _scored_by(model: Model, number: str, with_crops: bool) -> Model:
    """The model with one of the networks' own log-odds in place of its verifier's sum."""
    cascade = model.learned
    trees = cascade.verifier.trees
    slopes = np.array([name == number for name in Summary._fields], np.float32)
    plain = dataclasses.replace(
        cascade,
        crop_network=cascade.crop_network if with_crops else None,
        verifier=Verifier(slopes, blank_stage(trees.window, 1, 1, trees.channels)),
        area_weight=0.0,
    )
    return dataclasses.replace(model, cascade=plain)


def _finder(model: Model) -> Callable[[Image], Detections]:
    detector = Detector([model], 1)
    return lambda image: detector.detect_reduced(image, 1.0, None, None, 0.0)


def ablations(model: Model) -> dict[str, Callable[[Image], Detections]]:
    models = {
        "the scanning network's own score": _scored_by(model, "scan_logit", with_crops=False),
        "the mean of both networks' scores": _scored_by(model, "joint_logit", with_crops=True),
        "**the boosted verifier's score**": model,
    }
    return {title: _finder(each) for title, each in models.items()}


def stages(data: Path) -> str:
    every, columns = tests(data), []
    chosen = [*every[:3], *every[-2:]]
    for test in chosen:
        finders = ablations(Model.load(test.model))
        columns.append(["{:.3f}, {:.1f} ms".format(*test.run(find)) for find in finders.values()])
    heading = ["", *(f"`{test.model}`, {test.measure}" for test in chosen)]
    return table(heading, zip(finders, *columns))
