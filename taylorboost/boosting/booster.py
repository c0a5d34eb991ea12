"""The boosting loop: GradBoost and QuadBoost, for any loss and any weak learner."""

from __future__ import annotations

from typing import NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from taylorboost import lanes
from taylorboost.boosting.losses import TABLE_BEND, TABLE_KNOTS, Loss
from taylorboost.jit import inlined, kernel
from taylorboost.threads import run_all, spans

Singles = NDArray[np.float32]
Weak_co = TypeVar("Weak_co", covariant=True)

BLOCK = 16
PADDING = 64
"""Per-example arrays are this multiple long, so kernels need no tail loop. Padding weighs 0."""
_CHUNK = 1 << 16  # sums are taken by chunks of one size, so that threads do not change them


class Derivatives(NamedTuple):
    """What a weak learner is fitted to."""

    values: Singles
    """Three rows: gᵢ = yᵢ φ′(vᵢ); wᵢ = φ″(vᵢ) or 1; and the importance that multiplies both."""
    gradient_size: float
    weight_sum: float
    importance_sum: float


class Learner(Protocol[Weak_co]):
    def fit(self, derivatives: Derivatives, output: Singles) -> Weak_co:
        """Choose a weak learner h that lowers the risk, and write each h(xᵢ) to `output`."""


def padded(values: ArrayLike, dtype: type = np.float32) -> np.ndarray:
    """A copy whose last axis is filled with zeros to a multiple of `PADDING`."""
    values = np.asarray(values)
    *outer, length = values.shape
    result = np.zeros((*outer, -(-length // PADDING) * PADDING), dtype)
    result[..., :length] = values
    return result


@inlined
def _four_rows(table: Singles, rows: lanes.Vector, first: int) -> lanes.Vector:
    return lanes.join(
        lanes.join(
            lanes.load(table, lanes.lane(rows, first), 4),
            lanes.load(table, lanes.lane(rows, first + 1), 4),
        ),
        lanes.join(
            lanes.load(table, lanes.lane(rows, first + 2), 4),
            lanes.load(table, lanes.lane(rows, first + 3), 4),
        ),
    )


@inlined
def _slope_and_curvature(table: Singles, bend: float, v: lanes.Vector) -> tuple:
    place = (v / (lanes.absolute(v) + bend) + 1) * (TABLE_KNOTS // 2)
    place = lanes.minimum(lanes.maximum(place, 0), TABLE_KNOTS)
    knot = lanes.cast(place, np.int32)
    part = place - lanes.cast(knot, np.float32)
    rows = knot * 4
    found = lanes.join(
        lanes.join(_four_rows(table, rows, 0), _four_rows(table, rows, 4)),
        lanes.join(_four_rows(table, rows, 8), _four_rows(table, rows, 12)),
    )
    return (
        lanes.every(found, 0, 4) + part * lanes.every(found, 2, 4),
        lanes.every(found, 1, 4) + part * lanes.every(found, 3, 4),
    )


@kernel
def _sweep(
    table: Singles,
    bend: float,
    second_order: bool,
    state: Singles,
    start: int,
    stop: int,
    c: float,
    are_known: bool,
) -> tuple[float, float, float, float, float]:
    """Move the scores by c·h and renew the derivatives there, unless they `are_known`.

    Returns the risk's slope and curvature along h, the largest |h|, Σ|g| and Σw.
    """
    labels, scores, output, importance = state[0], state[1], state[2], state[5]
    zero = lanes.full(np.float64(0), BLOCK)
    slope_sum, curvature_sum, gradient_size, weight_sum = zero, zero, zero, zero
    peaks = lanes.full(np.float32(0), BLOCK)
    for i in range(start, stop, BLOCK):
        y, h = lanes.load(labels, i, BLOCK), lanes.load(output, i, BLOCK)
        if are_known:
            gradient = lanes.load(state[3], i, BLOCK)
            weight = curvature = lanes.load(state[4], i, BLOCK)
        else:
            f = lanes.load(scores, i, BLOCK) + h * c
            slope, curvature = _slope_and_curvature(table, bend, y * f)
            gradient = y * slope
            weight = curvature if second_order else lanes.full(np.float32(1), BLOCK)
            lanes.store(scores, i, f)
            lanes.store(state[3], i, gradient)
            lanes.store(state[4], i, weight)
        own = lanes.cast(lanes.load(importance, i, BLOCK), np.float64)
        slope_sum += own * lanes.cast(gradient * h, np.float64)
        curvature_sum += own * lanes.cast(curvature * h * h, np.float64)
        gradient_size += own * lanes.cast(lanes.absolute(gradient), np.float64)
        weight_sum += own * lanes.cast(weight, np.float64)
        peaks = lanes.maximum(peaks, lanes.absolute(h) * lanes.absolute(y))
    return (
        lanes.total(slope_sum),
        lanes.total(curvature_sum),
        np.float64(lanes.largest(peaks)),
        lanes.total(gradient_size),
        lanes.total(weight_sum),
    )


def best_constant(loss: Loss, labels: NDArray, importance: NDArray, scores: NDArray) -> float:
    """The number that, added to the scores, makes the two classes pull equally hard."""
    reach = float(np.abs(scores).max()) + 16 * loss.width
    low, high = -reach, reach
    while high - low > 1e-3 * loss.width:
        middle = (low + high) / 2
        pull = (importance * labels * loss.slope(labels * (scores + middle))).sum()
        low, high = (middle, high) if pull < 0 else (low, middle) if pull > 0 else (middle, middle)
    return (low + high) / 2


class Booster:
    """Holds the training scores f(xᵢ), and adds one weak learner a step.

    `labels` are ±1. `max_change` bounds |c·h| before shrinkage, in widths of the loss: on separable
    data the line search has no minimum. With `tolerance=None` there is no search, and c is 1.
    """

    def __init__(
        self,
        loss: Loss,
        order: str,
        labels: ArrayLike,
        importance: ArrayLike = 1.0,
        scores: ArrayLike = 0.0,
        *,
        learning_rate: float = 1.0,
        max_change: float = 4.0,
        tolerance: float | None = 0.05,
        threads: int = 1,
    ) -> None:
        self.loss, self.learning_rate, self.tolerance = loss, learning_rate, tolerance
        self._max_change, self._threads = max_change * loss.width, threads
        self._count = count = np.size(labels)
        length = -(-count // PADDING) * PADDING
        self._state = state = np.zeros((6, length), np.float32)
        state[0, :count], state[1, :count], state[5, :count] = labels, scores, importance
        self._output, self._derivatives = state[2], state[3:]
        self._is_second_order = order == "quad"
        self._constants = loss.table, TABLE_BEND * loss.width, self._is_second_order, state
        self._chunks = spans(length, -(-length // _CHUNK), PADDING)
        self._mass = float(state[5].sum(dtype=float))
        self._move(0.0)

    @property
    def scores(self) -> Singles:
        return self._state[1, : self._count]

    def risk(self) -> float:
        labels, scores, importance = self._state[[0, 1, 5], : self._count].astype(np.float64)
        return float(np.average(self.loss.value(labels * scores), weights=importance))

    def step(self, learner: Learner[Weak_co]) -> tuple[Weak_co, float]:
        """One round. Returns the weak learner h and the c of f ← f + c·h."""
        gradient_size, weight_sum = self._sums
        derivatives = Derivatives(self._derivatives, gradient_size, weight_sum, self._mass)
        weak = learner.fit(derivatives, self._output)
        reached, best = (0.0, 1.0) if self.tolerance is None else self._search(self.tolerance)
        step = self.learning_rate * best
        self._move(step - reached)
        return weak, step

    def _move(self, change: float, are_known: bool = False) -> tuple[float, float, float]:
        def sweep(run: tuple[int, int]) -> tuple[float, ...]:
            return _sweep(*self._constants, *run, change, are_known)

        if len(self._chunks) == 1:
            slope, curvature, peak, *self._sums = sweep(self._chunks[0])
            return slope, curvature, peak
        parts = np.array(run_all(sweep, self._chunks, self._threads))
        slope, curvature, _, *self._sums = parts.sum(axis=0).tolist()
        return slope, curvature, float(parts[:, 2].max())

    def _search(self, tolerance: float) -> tuple[float, float]:
        """Newton's method on the true risk along h, inside a shrinking bracket.

        Returns the c at which it left the scores, and the best c.
        """
        # At second order, the stored weights are the curvatures.
        slope, curvature, peak = self._move(0.0, are_known=self._is_second_order)
        if not slope < 0 < peak:
            return 0.0, 0.0
        c, low, high = 0.0, 0.0, self._max_change / peak
        limit_tried = False
        for _ in range(40):
            low, high = (c, high) if slope < 0 else (low, c)
            limit_tried |= c == high
            guess = c - slope / curvature if curvature > 0 else np.inf
            if not low <= guess <= high:
                guess = (low + high) / 2 if limit_tried else high
            if abs(guess - c) <= tolerance * c:
                return c, guess
            slope, curvature, _ = self._move(guess - c)
            c = guess
        return c, c
