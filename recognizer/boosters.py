"""AdaBoost, SoftBoost and QuadBoost on the matrix of smallest distances.

The weak learners are those of Opelt et al., "Generic Object Recognition with Boosting" (PAMI 2006),
as Hegazy and Denzler use them in "Performance Comparison and Evaluation of AdaBoost and SoftBoost
Algorithms on Generic Object Recognition".
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recognizer.votes import Vote
from taylorboost.boosting.binning import Binning
from taylorboost.boosting.booster import Booster
from taylorboost.boosting.linear import LineLearner, Standardising
from taylorboost.boosting.losses import Exponential, Laplace
from taylorboost.boosting.softboost import NUS, softboost
from taylorboost.boosting.splits import NO_SPLIT
from taylorboost.boosting.trees import Tree, TreeLearner
from taylorboost.compute.matrices import Floats

PAPER_ROUNDS = 150  # of AdaBoost, as in the paper
DELTA = 1e-4  # how near SoftBoost must come to the best soft margin
QUADBOOST_ROUNDS = (600, 200, 60, 20)
_QUADBOOST_RATE = 0.025  # the learning rate
_QUADBOOST_CHOICES = 60  # words that one round chooses from
_TRIAL_DELTA = 0.01  # near enough to compare values of ν, and several times as fast
_BINS = 63  # into which a word's distances are sorted


class BoostingProblem(NamedTuple):
    """What a booster learns from. The labels are ±1."""

    distances: Floats
    """`[photo, word]`."""
    labels: NDArray[np.int64]
    kinds: list[NDArray[np.int64]]
    """The words of each kind that may be used."""
    seed: int

    @property
    def balance(self) -> NDArray[np.float64]:
        """Weights under which both classes count alike."""
        positive = self.labels > 0
        return 0.5 / np.where(positive, positive.mean(), 1 - positive.mean())


class _Stumps:
    """One learner of word and threshold for each kind."""

    def __init__(self, task: BoostingProblem, rule: str) -> None:
        self._binning = Binning.fit(task.distances, _BINS)
        bins = self._binning.transform(task.distances)
        count = self._binning.bin_count
        self.learners = [
            TreeLearner(bins, count, rule=rule, damping=0.25, features=words)
            for words in task.kinds
        ]

    def row(self, stump: Tree, step: float) -> tuple[float, ...]:
        word, last_bin, _ = stump.splits[0]
        threshold = 1e9 if last_bin == NO_SPLIT else self._binning.edges[word, last_bin]
        return word, threshold, *(step * stump.leaves), 0.0


def adaboost(task: BoostingProblem) -> dict[float, Vote]:
    """With confidence-rated predictions."""
    stumps = _Stumps(task, "log-odds")
    booster = Booster(Exponential(), "quad", task.labels, task.balance, tolerance=None)
    return {
        PAPER_ROUNDS: Vote.of(
            [stumps.row(*booster.step(each)) for each in stumps.learners * PAPER_ROUNDS]
        )
    }


def _softboost(
    task: BoostingProblem, settings: tuple[float, ...], delta: float
) -> dict[float, Vote]:
    stumps = _Stumps(task, "sign")
    votes = {
        nu: softboost(stumps.learners, task.labels, nu, delta, PAPER_ROUNDS) for nu in settings
    }
    return {nu: Vote.of([stumps.row(*step[1:]) for step in steps]) for nu, steps in votes.items()}


def quadboost(task: BoostingProblem) -> dict[float, Vote]:
    """Small steps on lines, each the best of a few random words. With few photos and many words,
    such a broad vote does better than the best words do, and wrong labels sway it less."""
    scaling = Standardising.fit(task.distances)
    rng = np.random.default_rng(task.seed)
    values, rows = scaling.transform(task.distances), []
    booster = Booster(Laplace(), "quad", task.labels, task.balance, learning_rate=_QUADBOOST_RATE)
    for index in range(max(QUADBOOST_ROUNDS)):
        offered = rng.choice(task.kinds[index % len(task.kinds)], _QUADBOOST_CHOICES)
        line, step = booster.step(LineLearner(values[offered], 1.0))
        word = offered[line.feature]
        slope = step * line.slope / scaling.deviations[word]
        constant = step * line.intercept - slope * scaling.means[word]
        rows.append((word, scaling.means[word], constant, constant, slope))
    return {rounds: Vote.of(rows[:rounds]) for rounds in QUADBOOST_ROUNDS}


def boost(name: str, task: BoostingProblem, only: float | None = None) -> dict[float, Vote]:
    """A vote for each setting (rounds, or ν) that cross-validation tries, or for `only` one."""
    if name == "softboost":
        return (
            _softboost(task, NUS, _TRIAL_DELTA)
            if only is None
            else _softboost(task, (only,), DELTA)
        )
    return adaboost(task) if name == "adaboost" else quadboost(task)
