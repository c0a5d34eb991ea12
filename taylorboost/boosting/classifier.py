"""TaylorBoost as a scikit-learn classifier."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.model_selection import StratifiedKFold, train_test_split
from sklearn.utils import check_array

from taylorboost.boosting.binning import MAX_BINS, Binning
from taylorboost.boosting.booster import Booster, best_constant
from taylorboost.boosting.ensembles import Forest, Lines
from taylorboost.boosting.estimator import (
    FLAG,
    JOBS,
    BoostedClassifier,
    Rule,
    either,
    one_of,
    real,
    whole,
)
from taylorboost.boosting.linear import LineLearner, Standardising
from taylorboost.boosting.losses import choose
from taylorboost.boosting.multiclass import MultiTreeLearner
from taylorboost.boosting.splits import RULES
from taylorboost.boosting.trees import MAX_DEPTH, WORK_FOR_A_THREAD, TreeLearner
from taylorboost.compute.threads import run_all

MARGINS = (1.0, 0.25, 4.0, 0.0625, 16.0)
"""What `margin="cv"` tries. Of equally good ones it takes the first."""
_ROUNDS_AT_ONCE = 50  # for each thread, between which Ctrl-C is heard

Rounds = Callable[[int], list[Any]]
"""Runs so many more rounds, and gives each problem's ensemble of them."""
_FINE_SEARCH = 1e-3  # the line search's tolerance, where most of the step is taken
_ROUGH_SEARCH = 0.5


def _checked_weights(given: Any, count: int) -> NDArray[np.float64]:
    if given is None or np.isscalar(given):
        given = np.full(count, 1.0 if given is None else given)
    weights = check_array(
        given,
        ensure_2d=False,
        dtype=np.float64,
        ensure_non_negative=True,
        input_name="sample_weight",
    )
    if weights.shape != (count,):
        raise ValueError(f"sample_weight has the shape {weights.shape}, for {count} rows")
    return weights


class TaylorBoostClassifier(BoostedClassifier):
    """Boosting of first or second order on any loss: by default, QuadBoost and Laplace on trees.

    Parameters
    ----------
    loss : a loss's name, a classic algorithm's name, or a symmetric `scipy.stats` distribution.
    order : "quad" or "grad". None is "quad", or a classic algorithm's own order.
    margin : the loss's `a`, or "cv" to choose it by three-fold cross-validation.
    weak_learner : "tree", "stump", or "linear" for the paper's regression on one feature.
    n_estimators, max_depth, learning_rate : the rounds, a tree's depth up to 8, and the shrinkage.
    cells : a leaf's value: "newton", "sign" or "log-odds". None is "sign" for AdaBoost.
    line_search : None searches, except for GentleBoost and LogitBoost, which take a fixed step.
    l2_regularization : λ, which damps each leaf and each split's score.
    min_child_weight : the sum of weights wᵢ that a leaf must exceed.
    max_bins : the most bins for a feature.
    fit_intercept : whether to start from the best constant, and not from 0.
    early_stopping : hold out `validation_fraction` of the rows, stop once their risk has not
        fallen by `tol` in `n_iter_no_change` rounds, and keep the best round.
    random_state : seeds that split, and the folds of `margin="cv"`.
    n_jobs : threads; None uses every core, or in a parallel search this worker's share of them.
        The result does not depend on it.

    After `fit`, `n_estimators_` and `margin_` hold what was chosen.
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "order": one_of("quad", "grad", None),
        "margin": either(real(0), one_of("cv")),
        "weak_learner": one_of("tree", "stump", "linear"),
        "n_estimators": whole(1),
        "max_depth": whole(1, MAX_DEPTH),
        "learning_rate": real(0),
        "cells": one_of(*RULES, None),
        "line_search": either(FLAG, one_of(None)),
        "l2_regularization": either(real(0), one_of(0)),
        "min_child_weight": either(real(0), one_of(0)),
        "max_bins": whole(2, MAX_BINS),
        "fit_intercept": FLAG,
        "early_stopping": FLAG,
        "validation_fraction": real(0, 1),
        "n_iter_no_change": whole(1),
        "tol": either(real(0), one_of(0)),
        "n_jobs": JOBS,
    }

    def __init__(
        self,
        loss: Any = "laplace",
        order: str | None = None,
        *,
        margin: float | str = 1.0,
        weak_learner: str = "tree",
        n_estimators: int = 100,
        max_depth: int = 3,
        learning_rate: float = 0.1,
        cells: str | None = None,
        line_search: bool | None = None,
        l2_regularization: float = 1.0,
        min_child_weight: float = 1e-3,
        max_bins: int = MAX_BINS,
        fit_intercept: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.loss, self.order, self.margin, self.weak_learner = loss, order, margin, weak_learner
        self.n_estimators = n_estimators
        self.max_depth = max_depth
        self.learning_rate = learning_rate
        self.cells, self.line_search, self.fit_intercept = cells, line_search, fit_intercept
        self.l2_regularization, self.min_child_weight = l2_regularization, min_child_weight
        self.early_stopping, self.validation_fraction = early_stopping, validation_fraction
        self.n_iter_no_change, self.tol, self.max_bins = n_iter_no_change, tol, max_bins
        self.random_state, self.n_jobs = random_state, n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> TaylorBoostClassifier:
        """Learn from the table `X`, its rows' classes `y`, and their weights. Returns itself."""
        X, classes = self._checked(X, y)
        weights = _checked_weights(sample_weight, len(X))
        if not weights.all():
            X, classes, weights = X[weights > 0], classes[weights > 0], weights[weights > 0]
            if len(np.unique(classes)) < 2:
                raise ValueError("all sample weights are zero, or all but one class's")
        self.margin_ = (
            self._best_margin(X, classes, weights) if self.margin == "cv" else float(self.margin)
        )
        self.loss_, self.order_ = choose(self.loss, self.order, self.margin_)
        held = None
        if self.early_stopping:
            options = {"test_size": self.validation_fraction, "random_state": self.random_state}
            parts = train_test_split(X, classes, weights, stratify=classes, **options)
            (X, classes, weights), held = parts[::2], parts[1::2]
        problems = np.array(self._problems(classes))
        self.intercepts_ = np.array(
            [self._intercept(labels, weights) for labels in problems], np.float32
        )
        if self.weak_learner == "linear":
            self.coding_ = Standardising.fit(X, None if sample_weight is None else weights)
        else:
            self.coding_ = Binning.fit(X, self.max_bins, None if sample_weight is None else weights)
        rounds = self._rounds(self.coding_.transform(X, self._threads), problems, weights)
        if held:
            blocks, self.n_estimators_ = self._until_no_gain(rounds, *held)
        else:
            self.n_estimators_ = total = self.n_estimators
            blocks = [
                rounds(min(_ROUNDS_AT_ONCE, total - n)) for n in range(0, total, _ROUNDS_AT_ONCE)
            ]
        self.ensembles_ = [
            self._kind(*(np.concatenate(parts)[: self.n_estimators_] for parts in zip(*own)))
            for own in zip(*blocks)
        ]
        return self

    @property
    def _kind(self) -> Any:
        return Lines if self.weak_learner == "linear" else Forest

    def _is_named(self, *names: str) -> bool:
        return isinstance(self.loss, str) and self.loss.strip().lower() in names

    def _rounds(self, table: NDArray, problems: NDArray, weights: NDArray) -> Rounds:
        """Threads share out the classes, or the rows where classes are few and rows many."""
        threads, count = self._threads, len(problems)
        is_large = threads > 1 and table.size >= threads * WORK_FOR_A_THREAD
        if count == 1 or self._kind is Lines or (is_large and count < 2 * threads):
            learner = self._learner(table, len(weights), TreeLearner, threads=threads)
            boosters = [
                self._booster(y, weights, f, threads) for y, f in zip(problems, self.intercepts_)
            ]
            return lambda rounds: [
                self._kind.of([booster.step(learner) for _ in range(rounds)])
                for booster in boosters
            ]
        groups = [
            (
                self._booster(problems[own], weights, self.intercepts_[own, None], 1),
                self._learner(table, len(weights), MultiTreeLearner),
            )
            for own in np.array_split(np.arange(count), min(threads, -(-count // 2)))
        ]

        def side_by_side(rounds: int) -> list[Forest]:
            def run(group: tuple[Booster, Any]) -> Forest:
                return Forest.of([group[0].step(group[1]) for _ in range(rounds)])

            forests = run_all(run, groups, threads)
            return [Forest(*own) for f in forests for own in zip(*(p.swapaxes(0, 1) for p in f))]

        return side_by_side

    def _learner(self, table: NDArray, rows: int, trees: type[TreeLearner], **options: Any) -> Any:
        if self.weak_learner == "linear":
            return LineLearner(table, float(self.l2_regularization))
        return trees(
            table,
            self.coding_.bin_count,
            depth=1 if self.weak_learner == "stump" else self.max_depth,
            rule=self.cells or ("sign" if self._is_named("adaboost") else "newton"),
            damping=self.l2_regularization,
            least_weight=self.min_child_weight,
            has_missing=not table[:, :rows].all(),
            **options,
        )

    def _intercept(self, labels: NDArray, weights: NDArray) -> float:
        masses = np.bincount(labels > 0, weights, 2)
        return (
            best_constant(self.loss_, np.array([-1, 1]), masses, np.zeros(2))
            if self.fit_intercept
            else 0
        )

    def _booster(self, labels: NDArray, weights: NDArray, start: Any, threads: int) -> Booster:
        searches = (
            not self._is_named("gentleboost", "logitboost")
            if self.line_search is None
            else self.line_search
        )
        # A step that is about to be shrunk need not be exact.
        tolerance = (
            (_FINE_SEARCH if self.learning_rate > 0.5 else _ROUGH_SEARCH) if searches else None
        )
        options = {
            "learning_rate": float(self.learning_rate),
            "tolerance": tolerance,
            "threads": threads,
        }
        return Booster(self.loss_, self.order_, labels, weights, start, **options)  # type: ignore[arg-type]

    def _until_no_gain(
        self, rounds: Rounds, X: NDArray, classes: NDArray, weights: NDArray
    ) -> tuple[list[list[Any]], int]:
        """The blocks of rounds that were run, and the best count of rounds."""
        table = self.coding_.transform(X)
        labels = np.array(self._problems(classes), float)
        scores = self.intercepts_[:, None].repeat(table.shape[1], axis=1)
        blocks, done, best_count, best_risk = [], 0, 1, np.inf
        while (
            count := min(
                best_count + self.n_iter_no_change, self.n_estimators, done + _ROUNDS_AT_ONCE
            )
            - done
        ):
            blocks.append(rounds(count))
            for index in range(count):
                for ensemble, own in zip(blocks[-1], scores):
                    ensemble.add_to(own, table, slice(index, index + 1))
                losses = self.loss_.value(labels * scores[:, : len(X)]).sum(axis=0)
                if (risk := np.average(losses, weights=weights)) < best_risk - self.tol:
                    best_count, best_risk = done + index + 1, risk
            done += count
        return blocks, best_count

    def _best_margin(self, X: NDArray, classes: NDArray, weights: NDArray) -> float:
        folds = list(
            StratifiedKFold(3, shuffle=True, random_state=self.random_state or 0).split(X, classes)
        )

        def accuracy(margin: float) -> float:
            trial = clone(self).set_params(margin=margin)
            return sum(
                trial.fit(X[fit], classes[fit], weights[fit]).score(
                    X[held], classes[held], weights[held]
                )
                for fit, held in folds
            )

        return max(MARGINS, key=accuracy)

    def _probabilities(self, scores: NDArray[np.float64]) -> NDArray[np.float64]:
        if scores.ndim == 1:
            return self.loss_.probability(scores[:, None] * (-1, 1))
        shares = self.loss_.probability(scores) + 1e-300
        return shares / shares.sum(axis=1, keepdims=True)

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """From the loss's own link; with more than two classes, scaled to sum to 1."""
        return self._probabilities(self.decision_function(X))

    def staged_decision_function(self, X: Any) -> Iterator[NDArray[np.float64]]:
        """`decision_function` after each round."""
        return self._stages(X, staged=True)

    def staged_predict(self, X: Any) -> Iterator[NDArray]:
        """`predict` after each round."""
        return map(self._labels, self.staged_decision_function(X))

    def staged_predict_proba(self, X: Any) -> Iterator[NDArray[np.float64]]:
        """`predict_proba` after each round."""
        return map(self._probabilities, self.staged_decision_function(X))
