"""The boosted classifier that tells the object's points from those of its surround and rivals.

This is ensemble tracking (Avidan, CVPR 2005) on Haar features (Viola and Jones, CVPR 2001), with
TaylorBoost as the learner (Saberian et al., CVPR 2011): on every frame the oldest trees are
dropped, and new ones are boosted in their place. Its labels are the tracker's own results, so
against drift it keeps examples for good from the keyframes, whose boxes a person gave.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from taylorboost.boosting.booster import Booster
from taylorboost.boosting.ensembles import Forest
from taylorboost.boosting.histograms import Bytes
from taylorboost.boosting.losses import Loss
from taylorboost.boosting.trees import TreeLearner
from taylorboost.compute import simd
from taylorboost.compute.jit import kernel
from taylorboost.compute.matrices import Floats
from taylorboost.vision import haar
from taylorboost.vision.channels import BLUENESS, CHANNELS, EDGES, GREY, REDNESS, Tables
from taylorboost.vision.groups import GROUP
from tracker.single.appearance.examples import (
    BATCH,
    LABELS,
    WEIGHTS,
    Examples,
    random_numbers,
)
from tracker.single.appearance.features import CELLS, MID_LEVEL, RIM, SPAN, Offset
from tracker.single.parameters import Parameters

WEIGHTINGS = ("boosted", "frozen", "equal")

_FEATURES = 64  # of a point: Haar features, and last its motion
_FEATURES_PER_TREE = 24  # among which a tree chooses
_SUBSET_COUNT = 61  # trees after which those subsets repeat
_BINS = 32  # of a feature's response
_HALF_RANGE = _BINS / 2 - 0.01  # in bins; a little less, so that no response leaves the last one
_DEPTH = 3  # of a tree
_KEYFRAME_TREES = 8  # that are boosted once the examples of further keyframes are in
_LARGEST_CHANGE = 3  # of an example's score by one tree
_STEP_TOLERANCE = 0.5  # of the line search, which need not be exact
_OWN_CELL = 2 * RIM + 1  # row and column of the cell at the first point that is judged
_REACHES = (6, 4, 2)  # cells from a point within which its random features lie
_FEATURES_PER_REACH = 17
_CONTRAST_SIDE = 11  # cells of the square around a point whose contrast divides its responses
_USUAL_CONTRAST = 30.0  # levels
_FIRST_BIN_SCALE = 25  # levels from a feature's centre that half of its bins cover, at first
_LEAST_BIN_SCALE = 8  # levels that are added to the scale once it is fitted
_SCALE_EXAMPLES = 8 * BATCH  # to which it is fitted

# Columns of a Haar feature's row of numbers
_CHANNEL = 0
_CORNERS = [1, 2, 7, 8]
_SIDES_AND_WEIGHT = slice(3, 6)
_SECOND_WEIGHT = 11
_CONTRAST_POWER = 12


class Method(NamedTuple):
    """How the classifier is boosted."""

    loss: Loss
    order: str
    weighting: str = "boosted"
    """One of `WEIGHTINGS`."""


def _channel_mean(channel: int, side: int) -> list[int]:
    """The feature that sums a square of cells around the point, and takes nothing off."""
    corner = _OWN_CELL - side // 2
    square, nothing = [channel, corner, corner, side, side, 1], [0, 0, 0, 0, 0, 0]
    contrast_power = 1 if channel > EDGES else 0  # only the oriented gradients are divided by it
    return [*square, *nothing, contrast_power]


def _haar_pool(rng: np.random.Generator) -> haar.Features:
    """Each channel's mean around a point, then random features of three reaches."""
    means = [
        _channel_mean(channel, side)
        for channel in range(CHANNELS)
        for side in ((1, 3) if channel <= EDGES else (3,))
    ]
    pool = [np.array(means, np.int16)]
    favoured = [GREY, BLUENESS, BLUENESS, REDNESS, REDNESS]
    channels = [*range(CHANNELS), *favoured, *favoured]
    for reach in _REACHES:
        side = 2 * reach + 1
        features = haar.random_features(rng, _FEATURES_PER_REACH, side, side, channels)
        features[:, _CORNERS] += _OWN_CELL - reach
        pool.append(features)
    return np.vstack(pool)[: _FEATURES - 1]


_rng = np.random.default_rng(0)
HAAR_POOL = _haar_pool(_rng)
_SUBSETS = [np.sort(_rng.permutation(_FEATURES)[:_FEATURES_PER_TREE]) for _ in range(_SUBSET_COUNT)]
_RANDOM = random_numbers(_rng)
_LOOKUPS = haar.lookups(HAAR_POOL, CELLS, 1)
_CONTRAST_CORNER = _OWN_CELL - _CONTRAST_SIDE // 2
_CONTRAST_LOOKUP = haar.core_lookup(
    (_CONTRAST_CORNER, _CONTRAST_CORNER, _CONTRAST_SIDE, _CONTRAST_SIDE), CELLS, 1
)


@kernel
def _bin_responses(
    table: Tables,
    lookups: haar.Lookups,
    contrast_lookup: haar.Lookups,
    gains: Floats,
    centres: Floats,
    scales: Floats,
    bins: Bytes,
) -> None:
    """A feature's bins are narrow near its centre, and widen beyond its scale from there."""
    for row in range(SPAN):
        for column in (0, SPAN - GROUP // 2):
            at = 2 * (row * CHANNELS * CELLS + column)
            haar.prepare_gains(table, at, contrast_lookup, gains)
            for feature in range(len(lookups)):
                responses = haar.response(table, at, lookups, feature, gains)
                value = simd.every(responses, 0, 2) - centres[feature]
                place = value / (simd.absolute(value) + scales[feature]) * _HALF_RANGE
                place = simd.cast(simd.cast(place + _BINS // 2, np.int32), np.uint8)
                simd.store(bins[feature], row * SPAN + column, place)


class Classifier:
    """Boosted on a first window, whose centre holds an object with these sides in points."""

    def __init__(
        self, table: Tables, sides: tuple[float, float], parameters: Parameters, method: Method
    ) -> None:
        self.method, self._parameters = method, parameters
        self._rounds = 0
        self._examples = Examples(_FEATURES, sides, parameters, _RANDOM)
        self._fit_bins(table)
        self._examples.fill(self.binned(table))
        self.forest = Forest(
            splits=np.zeros((parameters.trees, 2**_DEPTH - 1, 3), np.int64),
            leaves=np.zeros((parameters.trees, 2**_DEPTH), np.float32),
            gains=np.empty(0, np.float32),
        )
        if method.weighting != "equal":
            self._boost(parameters.trees // 2)

    def binned(self, table: Tables, motion: Floats | None = None) -> Bytes:
        """`[feature, point]` for a window. In the last feature, bin 0 is unknown motion."""
        bins = np.empty((_FEATURES, SPAN * SPAN), np.uint8)
        gains = np.empty((3, GROUP), np.float32)
        _bin_responses(
            table.ravel(), _LOOKUPS, _CONTRAST_LOOKUP, gains, self._centres, self._scales, bins
        )
        bins[-1] = 0 if motion is None else cv2.blur(motion, (3, 3)).ravel() * (_BINS - 2) + 1
        return bins

    def probabilities(self, bins: Bytes) -> Floats:
        """`[row, column]`: the probability that each point shows the object."""
        scores: np.ndarray = np.zeros(SPAN * SPAN, np.float32)
        if self.method.weighting != "equal":
            self.forest.add_to(scores, bins)
            scores[:] = self.method.loss.probability(scores * self._parameters.sharpness)
        return scores.reshape(SPAN, SPAN)

    def learn(self, bins: Bytes, probabilities: Floats, place: Offset, rival: Offset) -> None:
        """Learn from a window that holds the object at `place`, and something else at `rival`."""
        if self.method.weighting == "boosted":
            self._examples.add(bins, probabilities, place, rival)
            self._boost(self._parameters.new_trees)

    def keep(self, keyframes: Sequence[Bytes], rivals: Sequence[Bytes]) -> None:
        """Learn for good from windows around the object, and from windows around other objects."""
        if self.method.weighting != "equal":
            self._examples.keep(keyframes, rivals)
            self._boost(_KEYFRAME_TREES)

    def _fit_bins(self, table: Tables) -> None:
        """Make each feature's bins finest around the object's own responses."""
        cells = HAAR_POOL[:, _SIDES_AND_WEIGHT].prod(axis=1)
        one_level = cells / _USUAL_CONTRAST ** HAAR_POOL[:, _CONTRAST_POWER]
        is_plain_mean = (HAAR_POOL[:, _SECOND_WEIGHT] == 0) & (HAAR_POOL[:, _CHANNEL] <= EDGES)
        self._centres = np.where(is_plain_mean, MID_LEVEL * one_level, 0).astype(np.float32)
        self._scales = (_FIRST_BIN_SCALE * one_level).astype(np.float32)
        self._examples.fill(self.binned(table))
        # The responses are read back from these first, coarse bins.
        places = (self._examples.bins[:-1, :_SCALE_EXAMPLES] + 0.5) * (2 / _BINS) - 1
        responses = places / (1 - np.abs(places)) * self._scales[:, None]
        median = np.median(responses[:, LABELS[:_SCALE_EXAMPLES] > 0], axis=1)
        spread = np.abs(responses - median[:, None]).mean(axis=1)
        self._centres += median
        self._scales[:] = spread + _LEAST_BIN_SCALE * one_level

    def _boost(self, rounds: int) -> None:
        """Boost so many trees in place of the oldest."""
        p, examples = self._parameters, self._examples.bins
        splits, leaves = self.forest.splits, self.forest.leaves
        slots = [(self._rounds + count) % p.trees for count in range(rounds)]
        leaves *= 1 - p.tree_decay
        for slot in slots:
            leaves[slot] = 0
        scores = np.zeros(len(LABELS), np.float32)
        self.forest.add_to(scores, examples)
        booster = Booster(
            self.method.loss,
            self.method.order,
            LABELS,
            WEIGHTS,
            scores,
            learning_rate=p.shrinkage,
            max_change=_LARGEST_CHANGE,
            tolerance=_STEP_TOLERANCE,
        )
        learner = TreeLearner(
            examples, _BINS, depth=_DEPTH, damping=p.damping, features=_SUBSETS[0]
        )
        for slot in slots:
            self._rounds += 1
            learner.features = _SUBSETS[self._rounds % _SUBSET_COUNT]
            tree, step = booster.step(learner)
            splits[slot], leaves[slot] = tree.splits, step * tree.leaves
