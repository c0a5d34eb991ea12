"""TaylorBoost as a scikit-learn classifier."""

from __future__ import annotations

from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.model_selection import StratifiedKFold, train_test_split
from sklearn.utils._param_validation import HasMethods, Interval, StrOptions
from sklearn.utils.validation import _check_sample_weight

from taylorboost.boosting.binning import MAX_BINS, Binning
from taylorboost.boosting.booster import Booster, best_constant
from taylorboost.boosting.ensembles import Forest, Lines
from taylorboost.boosting.estimator import BoostedClassifier
from taylorboost.boosting.linear import LineLearner, Standardising
from taylorboost.boosting.losses import Loss, choose
from taylorboost.boosting.splits import RULES
from taylorboost.boosting.trees import MAX_DEPTH, TreeLearner

MARGINS = (1.0, 0.25, 4.0, 0.0625, 16.0)
"""What `margin="cv"` tries. Of equally good ones it takes the first."""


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
    n_jobs : threads; None uses every core. The result does not depend on it.

    After `fit`, `n_estimators_` and `margin_` hold what was chosen.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "loss": [str, Loss, HasMethods(["cdf", "pdf", "ppf"])],
        "order": [StrOptions({"quad", "grad"}), None],
        "margin": [Interval(Real, 0, None, closed="neither"), StrOptions({"cv"})],
        "weak_learner": [StrOptions({"tree", "stump", "linear"})],
        "n_estimators": [Interval(Integral, 1, None, closed="left")],
        "max_depth": [Interval(Integral, 1, MAX_DEPTH, closed="both")],
        "learning_rate": [Interval(Real, 0, None, closed="neither")],
        "cells": [StrOptions(set(RULES)), None],
        "line_search": ["boolean", None],
        "l2_regularization": [Interval(Real, 0, None, closed="left")],
        "min_child_weight": [Interval(Real, 0, None, closed="left")],
        "max_bins": [Interval(Integral, 2, MAX_BINS, closed="both")],
        "fit_intercept": ["boolean"],
        "early_stopping": ["boolean"],
        "validation_fraction": [Interval(Real, 0, 1, closed="neither")],
        "n_iter_no_change": [Interval(Integral, 1, None, closed="left")],
        "tol": [Interval(Real, 0, None, closed="left")],
        "random_state": ["random_state"],
        "n_jobs": [Integral, None],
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
        self._validate_params()
        X, classes = self._checked(X, y)
        weights = _check_sample_weight(sample_weight, X, dtype=np.float64, ensure_non_negative=True)
        if not weights.all():
            X, classes, weights = (part[weights > 0] for part in (X, classes, weights))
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
        learner = self._learner(X, None if sample_weight is None else weights)
        problems = self._problems(classes)
        self.intercepts_ = np.array(
            [self._intercept(labels, weights) for labels in problems], np.float32
        )
        boosters = [
            self._booster(labels, weights, f) for labels, f in zip(problems, self.intercepts_)
        ]
        rounds = ([booster.step(learner) for booster in boosters] for _ in range(self.n_estimators))
        kept = self._until_no_gain(rounds, *held) if held else list(rounds)
        self.n_estimators_ = len(kept)
        self.ensembles_ = [self._kind.of(steps) for steps in zip(*kept)]
        return self

    @property
    def _kind(self) -> Any:
        return Lines if self.weak_learner == "linear" else Forest

    def _is_named(self, *names: str) -> bool:
        return isinstance(self.loss, str) and self.loss.strip().lower() in names

    def _learner(self, X: NDArray, weights: NDArray | None) -> Any:
        if self.weak_learner == "linear":
            self.coding_ = Standardising.fit(X, weights)
            return LineLearner(self.coding_.transform(X), float(self.l2_regularization))
        self.coding_ = Binning.fit(X, self.max_bins, weights)
        bins = self.coding_.transform(X, self._threads)
        return TreeLearner(
            bins,
            self.coding_.bin_count,
            depth=1 if self.weak_learner == "stump" else self.max_depth,
            rule=self.cells or ("sign" if self._is_named("adaboost") else "newton"),
            damping=self.l2_regularization,
            least_weight=self.min_child_weight,
            has_missing=not bins[:, : len(X)].all(),
            threads=self._threads,
        )

    def _intercept(self, labels: NDArray, weights: NDArray) -> float:
        masses = np.bincount(labels > 0, weights, 2)
        return (
            best_constant(self.loss_, np.array([-1, 1]), masses, np.zeros(2))
            if self.fit_intercept
            else 0
        )

    def _booster(self, labels: NDArray, weights: NDArray, start: float) -> Booster:
        searches = (
            not self._is_named("gentleboost", "logitboost")
            if self.line_search is None
            else self.line_search
        )
        # A step that is about to be shrunk need not be exact.
        tolerance = (1e-3 if self.learning_rate > 0.5 else 0.5) if searches else None
        options = {
            "learning_rate": float(self.learning_rate),
            "tolerance": tolerance,
            "threads": self._threads,
        }
        return Booster(self.loss_, self.order_, labels, weights, start, **options)  # type: ignore[arg-type]

    def _until_no_gain(
        self, rounds: Iterator[list[Any]], X: NDArray, classes: NDArray, weights: NDArray
    ) -> list[Any]:
        table = self.coding_.transform(X)
        labels = np.array(self._problems(classes), float)
        scores = self.intercepts_[:, None].repeat(table.shape[1], axis=1)
        kept, best_count, best_risk = [], 1, np.inf
        for steps in rounds:
            kept.append(steps)
            for step, own in zip(steps, scores):
                self._kind.of([step]).add_to(own, table)
            risk = np.average(
                self.loss_.value(labels * scores[:, : len(X)]).sum(axis=0), weights=weights
            )
            if risk < best_risk - self.tol:
                best_count, best_risk = len(kept), risk
            if len(kept) - best_count >= self.n_iter_no_change:
                break
        return kept[:best_count]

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
        return self._stages(X, staged=True)

    def staged_predict(self, X: Any) -> Iterator[NDArray]:
        return map(self._labels, self.staged_decision_function(X))

    def staged_predict_proba(self, X: Any) -> Iterator[NDArray[np.float64]]:
        return map(self._probabilities, self.staged_decision_function(X))
