"""Boosting a learned cascade's verifier, which gives each candidate its score.

Lines on the summary's numbers come first: a few dozen objects are enough to fit them, and they give
no ties. Trees then add what the lines cannot say, and the more of them, the more objects there are.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from detector.annotations.scenes import Scene
from detector.inference.learned.cascade import Candidates, Verifier
from detector.inference.learned.summary import BOX_CHANNELS, SUMMARY_LENGTH, Summary
from detector.inference.learned.windows import BOX_WINDOW, MAP_CHANNELS
from detector.training.boosting import Method, TreeConfig, boost, joined
from detector.training.settings import Settings
from taylorboost.boosting.booster import Booster, best_constant
from taylorboost.boosting.linear import LineLearner, Standardising
from taylorboost.boosting.losses import choose
from taylorboost.vision.boxes import iou
from taylorboost.vision.channels import Tables

_HIT = 0.5  # IoU
_MOST_EXAMPLES = 40_000
_LINE_RATE = 0.5  # the lines' learning rate
_LINE_ROUNDS = 2.0  # for each root of the number of objects
_TREES = 4.0  # likewise
_MOST_TREES = 160
_SCHEDULE = TreeConfig(depth=3, learning_rate=0.04, examples=30_000, features=60, trees_a_draw=16)
_LINE_INPUTS = (
    "scan_logit", "joint_logit", "crop_gain", "has_crop", "crop_agreement", "joint_lead",
    "log_support", "overlap", "nesting", "best_in_picture",
)  # fmt: skip
_FAINT_LOGITS = (-3.2, -2.0)  # of made-up false alarms
_LINE_CHANGE = 8.0  # the most that one line adds to a sum


class VerifierExamples(NamedTuple):
    summaries: NDArray[np.float64]
    """`[example, field of Summary]`"""
    tables: Tables
    is_object: NDArray[np.bool_]

    @classmethod
    def of(cls, candidates: Candidates, scene: Scene, same_object: float) -> VerifierExamples:
        """Each object's strongest candidate, and those that would be false alarms."""
        summary = candidates.summary
        overlaps = iou(candidates.boxes[:, None], scene.boxes)
        hits = (overlaps >= _HIT) & (candidates.class_id[:, None] == scene.class_id)
        is_object = np.zeros(len(hits), bool)
        if hits.any():
            strongest = np.where(hits, summary.joint_logit[:, None], -np.inf).argmax(axis=0)
            is_object[strongest[hits.any(axis=0)]] = True
        # It does not matter how these score: they are excused, or a better twin suppresses them.
        is_moot = scene.excuses(candidates.boxes, candidates.class_id)
        is_moot |= hits.any(axis=1) & (summary.overlap > same_object)
        kept = is_object | ~is_moot
        return cls(candidates.summaries.T, candidates.tables, is_object).select(kept)

    @classmethod
    def joined(cls, parts: Sequence[VerifierExamples]) -> VerifierExamples:
        return cls._make(map(np.concatenate, zip(*parts)))

    def select(self, chosen: NDArray) -> VerifierExamples:
        return VerifierExamples(self.summaries[chosen], self.tables[chosen], self.is_object[chosen])


def _with_both_kinds(examples: VerifierExamples) -> VerifierExamples:
    """A network that was never wrong leaves no negatives, so faint copies are added as such."""
    objects = np.flatnonzero(examples.is_object)
    if not len(objects):
        raise ValueError("no object was found again in other pictures: label more, or more alike")
    copied = objects[:: max(len(objects) // 8, 1)]
    summary = Summary(*examples.summaries[copied].T)
    faint = np.linspace(*_FAINT_LOGITS, len(copied))
    summary = summary._replace(scan_logit=faint, joint_logit=faint)
    added = VerifierExamples(
        np.array(summary).T, np.zeros_like(examples.tables[copied]), np.zeros(len(copied), bool)
    )
    return VerifierExamples.joined([examples, added])


def _lines(examples: VerifierExamples, method: Method, rounds: int) -> NDArray[np.float32]:
    """The sum of the boosted lines' slopes, for each of the summary's numbers."""
    columns = [Summary._fields.index(name) for name in _LINE_INPUTS]
    values, labels = examples.summaries[:, columns], np.where(examples.is_object, 1.0, -1.0)
    standardising = Standardising.fit(values)
    learner = LineLearner(standardising.transform(values), damping=1.0)
    offset = best_constant(method.loss, labels, np.ones(len(labels)), np.zeros(len(labels)))
    booster = Booster(
        method.loss,
        method.order,
        labels,
        1.0,
        offset,
        learning_rate=_LINE_RATE,
        max_change=_LINE_CHANGE,
    )
    slopes = np.zeros(SUMMARY_LENGTH, np.float32)
    for _ in range(rounds):
        line, factor = booster.step(learner)
        slopes[columns[line.feature]] += (
            factor * line.slope / standardising.deviations[line.feature]
        )
    return slopes


def train_verifier(
    pictures: Sequence[VerifierExamples], objects: int, settings: Settings, rng: np.random.Generator
) -> Verifier:
    """`objects` counts those that the pictures show, without their variants."""
    examples = VerifierExamples.joined(pictures)
    drawn = rng.permutation(len(examples.is_object))[:_MOST_EXAMPLES]
    examples = _with_both_kinds(examples.select(drawn))
    order = np.argsort(~examples.is_object, kind="stable")
    examples = examples.select(order)
    loss, boosting_order = choose(settings.loss, settings.order)
    flat = tuple(range(MAP_CHANNELS, BOX_CHANNELS))
    method = Method(
        loss,
        boosting_order,
        tuple(range(MAP_CHANNELS)),
        learned=True,
        flat_channels=flat,
        balanced=False,
    )
    slopes = _lines(examples, method, round(_LINE_ROUNDS * objects**0.5) + 4)
    scores = (examples.summaries @ slopes).astype(np.float32)
    labels = np.where(examples.is_object, 1.0, -1.0)
    offset = best_constant(loss, labels, np.ones(len(labels)), scores)
    count = min(round(_TREES * objects**0.5) + 1, _MOST_TREES)
    positives = int(np.count_nonzero(examples.is_object))
    trees = boost(examples.tables, scores, positives, BOX_WINDOW, count, _SCHEDULE, method, rng, 1)
    trees.leaves[0] += offset  # so that a sum of 0 means even odds
    return Verifier(slopes, trees)


def mean_of(first: Verifier, second: Verifier) -> Verifier:
    trees = joined(first.trees, second.trees)
    halved = dataclasses.replace(trees, leaves=trees.leaves / np.float32(2))
    return Verifier((first.slopes + second.slopes) / np.float32(2), halved)
