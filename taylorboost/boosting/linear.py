"""The paper's weak learner: a regression line on one feature."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from taylorboost import lanes
from taylorboost.boosting.booster import BLOCK, Derivatives, Singles
from taylorboost.jit import kernel


class Line(NamedTuple):
    feature: int
    slope: float
    intercept: float
    gain: float


@kernel
def _fit(values: Singles, derivatives: Singles, damping: float, output: Singles) -> tuple:
    zero = lanes.full(np.float64(0), BLOCK)
    best, slope, intercept, best_gain = 0, 0.0, 0.0, -1.0
    for feature in range(len(values)):
        g = w = gx = wx = wxx = zero
        for i in range(0, len(output), BLOCK):
            x = lanes.cast(lanes.load(values[feature], i, BLOCK), np.float64)
            own = lanes.cast(lanes.load(derivatives[2], i, BLOCK), np.float64)
            gradient = lanes.cast(lanes.load(derivatives[0], i, BLOCK), np.float64) * own
            weight = lanes.cast(lanes.load(derivatives[1], i, BLOCK), np.float64) * own
            g, gx = g + gradient, gx + gradient * x
            w, wx, wxx = w + weight, wx + weight * x, wxx + weight * x * x
        # Newton's step for the line (slope, intercept), solved about the weighted mean of x.
        gradient_sum, weight_sum = lanes.total(g), lanes.total(w) + damping
        mean = lanes.total(wx) / weight_sum
        tilt = lanes.total(gx) - mean * gradient_sum
        spread = lanes.total(wxx) - mean * lanes.total(wx) + damping
        gain = tilt * tilt / spread + gradient_sum * gradient_sum / weight_sum
        if gain > best_gain:
            best, best_gain, slope = feature, gain, -tilt / spread
            intercept = -gradient_sum / weight_sum - slope * mean
    for i in range(0, len(output), BLOCK):
        lanes.store(output, i, lanes.load(values[best], i, BLOCK) * slope + intercept)
    return best, slope, intercept, best_gain


class LineLearner:
    """Fits lines to `values[feature, row]`, whose rows are padded. Damping suits values near 1."""

    def __init__(self, values: Singles, damping: float = 1e-3) -> None:
        self.values, self._damping = values, max(damping, 1e-9)

    def fit(self, derivatives: Derivatives, output: Singles) -> Line:
        if self.values.shape[1] != len(output):
            raise ValueError("the table and the labels differ in length")
        return Line(*_fit(self.values, derivatives.values, self._damping, output))
