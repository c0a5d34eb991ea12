"""Boosting trees on the Haar features of tables, and setting a soft cascade's cutoffs."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from detector.inference.kernels import Floats
from detector.inference.stage import NEVER, Stage, Window
from taylorboost.boosting.booster import PADDING, Booster, best_constant
from taylorboost.boosting.losses import Loss
from taylorboost.boosting.splits import NO_SPLIT
from taylorboost.boosting.trees import TreeLearner
from taylorboost.compute.threads import run_all, spans
from taylorboost.vision import haar
from taylorboost.vision.channels import CHANNELS, Tables
from taylorboost.vision.responses import Responses

AnyStage = TypeVar("AnyStage", bound=Stage)

_BINS = 64  # into which a feature's values are sorted
_CUTOFF_SPACING = 4  # trees
_SUBSAMPLING = 2.5  # a draw of examples is so many times smaller than one class
_EVEN_SHARE = 0.1  # of a draw, that is made whatever the gradient


@dataclass(frozen=True)
class TreeConfig:
    """How a stage's trees are boosted."""

    depth: int
    learning_rate: float
    examples: int
    """Of each class."""
    features: int
    """How many a tree chooses from."""
    trees_a_draw: int
    """How many trees share one draw of features and examples."""


class Rejection(NamedTuple):
    """What the cutoffs of a run of trees aim at."""

    lost_objects: float
    """The share of held-out objects that they may reject."""
    kept_negatives: float
    """The share of the negatives that they need not reject."""


@dataclass(frozen=True)
class Method:
    loss: Loss
    order: str
    channels: tuple[int, ...]
    """Those that features are drawn from; a repeat makes one likelier."""
    learned: bool = False
    flat_channels: tuple[int, ...] = ()
    """Those that hold one number all over the window. Every tree is offered each of them."""
    balanced: bool = True
    """Whether the negatives together weigh as much as the positives."""


def blank_stage(window: Window, depth: int, trees: int = 0, channels: int = CHANNELS) -> Stage:
    """A stage that accepts every window."""
    nodes = (1 << depth) - 1
    return Stage(
        window,
        np.zeros((trees, nodes, haar.FEATURE_LENGTH), np.int16),
        np.zeros((trees, nodes), np.float32),
        np.zeros((trees, nodes + 1), np.float32),
        np.full(trees, -NEVER),
        channels=channels,
    )


def joined(first: AnyStage, second: Stage) -> AnyStage:
    """The first stage, followed by the second's trees."""
    names = "features", "thresholds", "leaves", "cutoffs"
    parts: dict[str, Any] = {
        name: np.concatenate([getattr(first, name), getattr(second, name)]) for name in names
    }
    return dataclasses.replace(first, **parts)


def some_trees(stage: Stage, start: int, stop: int | None = None) -> Stage:
    """Some of a stage's trees, without their cutoffs."""
    run = slice(start, stop)
    parts = {name: getattr(stage, name)[run] for name in ("features", "thresholds", "leaves")}
    return dataclasses.replace(stage, **parts, cutoffs=np.full_like(stage.cutoffs[run], -NEVER))


def add_scores(stage: Stage, tables: Tables, scores: Floats, threads: int) -> Floats:
    """Add the stage's sums to `scores`, in place."""
    runs = [slice(*run) for run in spans(len(tables), 4 * threads)]
    for run, sums in zip(
        runs, run_all(lambda run: stage.score(tables[run], scores[run]), runs, threads)
    ):
        scores[run] = sums
    return scores


def boost(
    tables: Tables,
    scores: Floats,
    positives: int,
    window: Window,
    tree_count: int,
    tree_config: TreeConfig,
    method: Method,
    rng: np.random.Generator,
    threads: int,
) -> Stage:
    """Fit more trees, and add them to `scores`. The positives come first in `tables`."""
    channels = tables.shape[2]
    labels = np.where(np.arange(len(tables)) < positives, 1.0, -1.0)
    negative_weight = positives / (len(tables) - positives) if method.balanced else 1.0
    balance = np.where(labels > 0, 1.0, negative_weight)
    flat = haar.single_cells(method.flat_channels)
    offset = best_constant(method.loss, labels, balance, scores)
    added = blank_stage(window, tree_config.depth, 0, channels)
    for first in range(0, tree_count, tree_config.trees_a_draw):
        # Most examples are easy by now. Draw by the size of the gradient, and weigh up to match.
        pull = balance * np.abs(method.loss.gradient(labels * (scores + offset))) + 1e-30
        wanted = tree_config.examples / _SUBSAMPLING
        chance = np.minimum((pull / pull.sum() + _EVEN_SHARE / len(pull)) * wanted, 1)
        chosen = np.flatnonzero(rng.random(len(pull)) < chance)
        importance = (balance / chance)[chosen] * (wanted / pull.sum())
        pool = haar.random_features(
            rng, 4 * tree_config.features, *window[:2], method.channels, method.learned
        )
        pool = np.concatenate([flat, pool])
        responses = Responses(tables, pool, window.core)
        bins, low, step = responses.binned(chosen, _BINS, PADDING, threads)
        booster = Booster(
            method.loss,
            method.order,
            labels[chosen],
            importance,
            scores[chosen] + offset,
            learning_rate=tree_config.learning_rate,
            max_change=2.0,
        )
        offered = np.arange(len(flat) + tree_config.features)
        learner = TreeLearner(
            bins,
            _BINS,
            depth=tree_config.depth,
            damping=wanted / 300,
            features=offered,
            threads=threads,
        )
        drawn = blank_stage(
            window, tree_config.depth, min(tree_config.trees_a_draw, tree_count - first), channels
        )
        for index in range(len(drawn.cutoffs)):
            some = rng.choice(len(pool) - len(flat), tree_config.features, replace=False)
            learner.features = np.append(offered[: len(flat)], len(flat) + np.sort(some))
            tree, factor = booster.step(learner)
            feature, last_bin = tree.splits[:, 0], tree.splits[:, 1]
            limits = low[feature] + last_bin * step[feature]
            drawn.features[index] = pool[feature]
            drawn.leaves[index] = factor * tree.leaves
            drawn.thresholds[index] = np.where(last_bin == NO_SPLIT, NEVER, limits)
        add_scores(drawn, tables, scores, threads)
        added = joined(added, drawn)
    return added


def choose_cutoffs(
    stage: Stage, added: Stage, objects: Tables, negatives: Tables, aim: Rejection
) -> Floats:
    """Reject as early as the held-out objects allow, but no more than speed needs."""
    traces: Sequence[Floats] = [stage.score(objects), stage.lenient.score(negatives)]
    allowance, lost = aim.lost_objects * len(objects), 0
    cutoffs = np.full(len(added.cutoffs), -NEVER)
    for end in range(_CUTOFF_SPACING, len(cutoffs) + 1, _CUTOFF_SPACING):
        group = some_trees(added, end - _CUTOFF_SPACING, end)
        progress = end / len(cutoffs)
        for tables, trace in zip((objects, negatives), traces):
            trace[:] = group.score(tables, trace)
        alive = np.sort(traces[0][traces[0] > -np.inf])
        safe = alive[min(max(int(allowance * progress) - lost, 0), len(alive) - 1)]
        enough = np.sort(traces[1])[int((1 - aim.kept_negatives**progress) * len(negatives))]
        cutoffs[end - 1] = cutoff = max(min(safe, enough) - np.float32(1e-4), -NEVER)
        lost += int(np.count_nonzero(alive < cutoff))
        for trace in traces:
            trace[trace < cutoff] = -np.inf
    return cutoffs
