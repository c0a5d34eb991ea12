"""The boosted classifier that weighs the cues, retrained on every frame."""

from __future__ import annotations

import numpy as np

from taylorboost.boosting.booster import Booster
from taylorboost.boosting.linear import LineLearner
from taylorboost.boosting.losses import Loss
from taylorboost.matrices import Singles

WINDOWS = 8
"""That a frame adds to the pool: the object's, then its rivals'."""
FRAMES, ROUNDS = 48, 3
SEPARATION, USUAL_RATE, FRESH = 2.0, 0.03, 0.7
SHRINKAGE, FORGETTING, DAMPING = 0.2, 0.1, 0.3
WEIGHTINGS = ("boosted", "frozen", "equal")


class Ensemble:
    """Its examples are cues measured before the frame was learned, so no cue flatters itself."""

    def __init__(self, loss: Loss, order: str, weighting: str, first: Singles) -> None:
        """`first` is the first frame's `[cue, window]`, which stays in the pool for good."""
        self.method, self._weighting = (loss, order), weighting
        self.weights, self._bias = np.ones(len(first), np.float32), 0.0
        self._pool = np.zeros((len(first), FRAMES * WINDOWS), np.float32)
        self._labels = np.where(np.arange(FRAMES * WINDOWS) % WINDOWS, -1, 1).astype(np.float32)
        self._importance = np.zeros(FRAMES * WINDOWS, np.float32)
        self._frames = 0
        self._rival = first[:, 1:].mean(axis=1)
        # No new frame matches the templates as well as the one that they were fitted to.
        self._lead = np.float32(FRESH) * (first[:, 0] - self._rival)
        self.learn(first, 0.0)

    def score(self, cues: Singles) -> Singles:
        """Of the windows whose cues lie along the first axis: 0 as a usual rival, 1 as the object."""
        scale = 1 / max(self.weights @ self._lead, 1e-2)
        return np.einsum("k,k...->...", scale * self.weights, cues) - scale * (
            self.weights @ self._rival
        )

    def learn(self, cues: Singles, trust: float) -> None:
        first = WINDOWS * (1 + (self._frames - 1) % (FRAMES - 1)) if self._frames else 0
        self._frames += 1
        rate, rival = (
            np.float32(trust * max(USUAL_RATE, 1 / self._frames)),
            cues[:, 1:].mean(axis=1),
        )
        self._rival += rate * (rival - self._rival)
        self._lead += rate * (cues[:, 0] - rival - self._lead)
        if self._weighting == "equal" or (self._weighting == "frozen" and self._frames > 1):
            return
        self._pool[:, first : first + WINDOWS] = (
            cues - cues[:, :2].mean(axis=1, keepdims=True) * CENTRE
        )
        self._importance[first : first + WINDOWS] = 1 / (WINDOWS - 1)
        self._importance[first] = 1
        self._retrain()

    def _retrain(self) -> None:
        """Start from the last frame's ensemble, drawn back toward equal weights."""
        weights = self.weights + np.float32(FORGETTING) * (1 - self.weights)
        values = self._pool * np.float32(
            SEPARATION * self.method[0].width / max(weights @ self._lead, 1e-2)
        )
        booster = Booster(
            *self.method, self._labels, self._importance, np.einsum("k,kn->n", weights, values) + self._bias,
            learning_rate=SHRINKAGE, max_change=1.0, tolerance=0.3,
        )  # fmt: skip
        learner = LineLearner(values, DAMPING)
        for _ in range(ROUNDS):
            line, step = booster.step(learner)
            # No cue speaks against the object, whatever a few frames suggest.
            weights[line.feature] = max(weights[line.feature] + step * line.slope, 0)
            self._bias += step * line.intercept
        self.weights = weights / max(weights.mean(), 1e-3)


CENTRE = 1.0
