"""The boosting kernels against naive versions, and the special cases against their textbooks."""

import numpy as np
import pytest
from scipy.optimize import minimize_scalar

from taylorboost import TaylorBoostClassifier
from taylorboost.boosting.binning import Binning
from taylorboost.boosting.booster import Booster, padded
from taylorboost.boosting.linear import LineLearner
from taylorboost.boosting.losses import LOSSES, Laplace
from taylorboost.boosting.trees import TreeLearner


def table(seed, rows=300, columns=6, levels=12):
    rng = np.random.default_rng(seed)
    x = rng.integers(0, levels, (rows, columns))
    return x, np.where(x[:, 0] + x[:, 1] * (x[:, 2] > 5) + rng.normal(0, 4, rows) > 8, 1, -1)


def splits_of(x, with_missing=False):
    for column in x.T:
        for threshold in np.unique(column)[:-1]:
            yield column > threshold
            if with_missing:
                yield (column > threshold) | (column == 0)


def naive_tree(x, g, w, depth, damping, with_missing):
    def merit(rows):
        return g[rows].sum() ** 2 / (w[rows].sum() + damping)

    options = splits_of(x, with_missing) if depth else []
    right = max(options, key=lambda right: merit(right) + merit(~right), default=None)
    values = np.full(len(x), -g.sum() / (w.sum() + damping))
    if right is not None and merit(right) + merit(~right) > merit(slice(None)):
        for side in (right, ~right):
            values[side] = naive_tree(x[side], g[side], w[side], depth - 1, damping, with_missing)
    return values


@pytest.mark.parametrize("order", ["quad", "grad"])
@pytest.mark.parametrize(("depth", "missing"), [(1, False), (2, True), (3, False), (3, True)])
def test_trees_equal_an_exhaustive_search(order, depth, missing):
    x, y = table(depth)
    rng = np.random.default_rng(1)
    loss = Laplace()
    start = rng.normal(0, 1, len(y))
    importance = rng.uniform(0.2, 3, len(y))
    booster = Booster(loss, order, y, importance, start, tolerance=None)
    booster.step(
        TreeLearner(padded(x.T, np.uint8), 16, depth=depth, damping=2, has_missing=missing)
    )
    g = y * loss.gradient(y * start)
    w = loss.curvature(y * start) if order == "quad" else 1
    expected = naive_tree(x, g * importance, w * importance, depth, 2, missing)
    assert booster.scores - start == pytest.approx(expected, abs=1e-4)


def test_lines_equal_weighted_least_squares():
    (x, y), loss = table(0), Laplace()
    start = np.random.default_rng(1).normal(0, 1, len(y))
    booster = Booster(loss, "quad", y, scores=start, tolerance=None)
    line, _ = booster.step(LineLearner(padded(x.T), 0))
    g, w = y * loss.gradient(y * start), loss.curvature(y * start)
    fits = [np.polyval(np.polyfit(column, -g / w, 1, w=np.sqrt(w)), column) for column in x.T]
    best = np.argmax([(g @ h) ** 2 / (w @ h**2) for h in fits])
    assert line.feature == best
    assert booster.scores - start == pytest.approx(fits[best], abs=1e-3)


@pytest.mark.parametrize("order", ["quad", "grad"])
@pytest.mark.parametrize("name", [name for name in LOSSES if name != "tangent"])
def test_the_line_search_finds_the_minimum_and_the_risk_never_rises(name, order):
    (x, y), loss = table(2), LOSSES[name](0.7)
    booster = Booster(loss, order, y, tolerance=1e-3)
    learner = TreeLearner(padded(x.T, np.uint8), 16, depth=2)
    for _ in range(25):
        before, risk = booster.scores.astype(float), booster.risk()
        booster.step(learner)
        change = booster.scores - before
        best = minimize_scalar(
            lambda c, f=before, h=change: loss.value(y * (f + c * h)).mean(), (0.5, 1.5)
        )
        assert booster.risk() <= risk + 1e-9
        assert best.x == pytest.approx(1, abs=0.01) or np.abs(change).max() > 3.9 * loss.width


@pytest.mark.parametrize("name", LOSSES)
def test_steps_are_bounded_on_separable_data(name):
    x, _ = table(3)
    booster = Booster(LOSSES[name](), "quad", y := np.where(x[:, 0] > 5, 1, -1), learning_rate=0.5)
    learner = TreeLearner(padded(x.T, np.uint8), 16)
    for step in range(1, 60):
        booster.step(learner)
        assert np.abs(booster.scores).max() <= 2.001 * step
    assert (np.sign(booster.scores) == y).all()


def least_squares_stump(x, z, w):
    def fitted(right):
        return np.where(right, *(np.average(z[side], weights=w[side]) for side in (right, ~right)))

    return min(map(fitted, splits_of(x)), key=lambda h: w @ (z - h) ** 2)


def adaboost(x, y, f):
    w = np.exp(-y * f) / np.exp(-y * f).sum()
    stumps = [np.ones(len(y)), *(np.where(right, 1, -1) for right in splits_of(x))]
    h = min((sign * stump for stump in stumps for sign in (1, -1)), key=lambda h: w[h != y].sum())
    return 0.5 * np.log(w[h == y].sum() / w[h != y].sum()) * h


def confidence_rated_adaboost(x, y, f):
    w = np.exp(-y * f)

    def masses(side):
        return w[side & (y > 0)].sum() + 1e-9, w[side & (y < 0)].sum() + 1e-9

    right = min(
        splits_of(x), key=lambda r: np.sqrt(np.prod(masses(r))) + np.sqrt(np.prod(masses(~r)))
    )
    return np.where(right, *(0.5 * np.log(np.divide(*masses(side))) for side in (right, ~right)))


def gentleboost(x, y, f):
    return least_squares_stump(x, y, np.exp(-y * f))


def logitboost(x, y, f):
    p = 1 / (1 + np.exp(-2 * f))
    return least_squares_stump(x, ((y > 0) - p) / (p * (1 - p)), p * (1 - p)) / 2


@pytest.mark.parametrize(
    ("textbook", "options"),
    [
        (adaboost, {"loss": "AdaBoost"}),
        (gentleboost, {"loss": "GentleBoost"}),
        (logitboost, {"loss": "LogitBoost"}),
        (
            confidence_rated_adaboost,
            {"loss": "exponential", "cells": "log-odds", "line_search": False},
        ),
    ],
)
def test_named_algorithms_equal_their_textbook_versions(textbook, options):
    x, y = table(5, rows=800, levels=8)
    plain = {
        "weak_learner": "stump",
        "learning_rate": 1,
        "l2_regularization": 0,
        "fit_intercept": False,
    }
    model = TaylorBoostClassifier(n_estimators=12, **plain, **options).fit(x, y)
    f = np.zeros(len(y))
    for ours in model.staged_decision_function(x):
        f = f + textbook(x, y, f)
        assert ours == pytest.approx(f, abs=2e-4)


def test_binning_equals_searchsorted():
    x = np.random.default_rng(0).normal(size=(3000, 3)) * (1, 1, 1e-3) + (0, 0, 1.7e9)
    x[:, 1], x[::7, 0] = np.round(x[:, 1]), np.nan
    binning = Binning.fit(x)
    for column, edges, bins in zip(x.T, binning.edges, binning.transform(x)):
        assert (
            bins[: len(x)] == np.where(np.isnan(column), 0, edges[:256].searchsorted(column))
        ).all()
        assert len(np.unique(bins[: len(x)][~np.isnan(column)])) == min(len(np.unique(column)), 255)


def test_bins_hold_equal_weights():
    x, weights = np.arange(400.0)[:, None], np.repeat([3.0, 1.0], [100, 300])
    [bins] = Binning.fit(x, 4, weights).transform(x)
    assert np.bincount(bins[:400], weights).tolist() == [0, 150, 150, 150, 150]


def test_no_leaf_is_lighter_than_the_least_weight():
    x, y = np.arange(100.0)[:, None], np.arange(100) < 5
    model = TaylorBoostClassifier("logistic", "grad", max_depth=1, n_estimators=1)
    for least, rows in ((0, 5), (20, 21)):  # in GradBoost each row weighs 1
        scores = model.set_params(min_child_weight=least).fit(x, y).decision_function(x)
        assert (scores == scores[0]).sum() == rows


def test_a_featureless_table_gives_the_classes_shares_from_the_start():
    model = TaylorBoostClassifier(n_estimators=1).fit(np.zeros((100, 1)), np.arange(100) < 20)
    assert model.predict_proba([[0]])[0] == pytest.approx([0.8, 0.2], abs=1e-3)
