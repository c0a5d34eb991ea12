"""The boosting loop: GradBoost and QuadBoost, for any loss and any weak learner.

Saberian, Masnadi-Shirazi and Vasconcelos, "TaylorBoost: First and Second-order Boosting Algorithms
with Explicit Margin Control" (CVPR 2011).
"""

from __future__ import annotations

import functools
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from taylorboost.boosting.losses import TABLE_BEND, TABLE_KNOTS, Loss
from taylorboost.compute import simd
from taylorboost.compute.jit import inlined, kernel
from taylorboost.compute.threads import run_all, spans

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Weak_co = TypeVar("Weak_co", covariant=True)

BLOCK = 16  # examples in one vector
PADDING = 64
"""Per-example arrays are this multiple long, so kernels need no tail loop. Padding weighs 0."""
_CHUNK = 1 << 16  # sums are taken by chunks of one size, so that threads do not change them
_PROBES = 40  # the most steps of a line search
_SEARCHING = -1.0  # in place of a step


class Derivatives(NamedTuple):
    """What a weak learner is fitted to. For several problems, each sum is a list."""

    values: Floats
    """Three rows: gᵢ = yᵢ φ′(vᵢ); wᵢ = φ″(vᵢ) or 1; and the importance that multiplies both.

    For several problems, `[3, problem, row]`."""
    gradient_size: Any
    weight_sum: Any
    importance_sum: float


class Learner(Protocol[Weak_co]):
    """What `Booster.step` takes: a family of weak learners on one table."""

    def fit(self, derivatives: Derivatives, output: Floats) -> Weak_co:
        """Choose a weak learner h that lowers the risk, and write each h(xᵢ) to `output`."""


def padded(values: ArrayLike, dtype: type = np.float32) -> np.ndarray:
    """A copy whose last axis is filled with zeros to a multiple of `PADDING`."""
    values = np.asarray(values)
    *outer, length = values.shape
    result = np.zeros((*outer, -(-length // PADDING) * PADDING), dtype)
    result[..., :length] = values
    return result


@inlined
def _four_rows(table: Floats, rows: simd.Vector, first: int) -> simd.Vector:
    return simd.join(
        simd.join(
            simd.load(table, simd.lane(rows, first), 4),
            simd.load(table, simd.lane(rows, first + 1), 4),
        ),
        simd.join(
            simd.load(table, simd.lane(rows, first + 2), 4),
            simd.load(table, simd.lane(rows, first + 3), 4),
        ),
    )


@inlined
def _gradient_and_curvature(table: Floats, bend: float, v: simd.Vector) -> tuple:
    place = (v / (simd.absolute(v) + bend) + 1) * (TABLE_KNOTS // 2)
    place = simd.minimum(simd.maximum(place, 0), TABLE_KNOTS)
    knot = simd.cast(place, np.int32)
    part = place - simd.cast(knot, np.float32)
    rows = knot * 4
    found = simd.join(
        simd.join(_four_rows(table, rows, 0), _four_rows(table, rows, 4)),
        simd.join(_four_rows(table, rows, 8), _four_rows(table, rows, 12)),
    )
    return (
        simd.every(found, 0, 4) + part * simd.every(found, 2, 4),
        simd.every(found, 1, 4) + part * simd.every(found, 3, 4),
    )


@inlined
def _weighted(importance: Floats, i: int, values: simd.Vector) -> simd.Vector:
    own = simd.cast(simd.load(importance, i, BLOCK), np.float64)
    return own * simd.cast(values, np.float64)


@kernel
def _probe(
    table: Floats,
    bend: float,
    state: Floats,
    start: int,
    stop: int,
    sums: Doubles,
    steps: Doubles,
    brackets: Doubles,
) -> None:
    """By problem: the risk's gradient and curvature along h at f + c·h, and the largest |h|."""
    for p in range(len(steps)):
        if steps[p] != _SEARCHING:
            continue
        labels, scores, output, importance = state[0, p], state[1, p], state[2, p], state[5, p]
        risk_gradients = curvatures = simd.full(np.float64(0), BLOCK)
        peaks, c = simd.full(np.float32(0), BLOCK), brackets[p, 0]
        for i in range(start, stop, BLOCK):
            y = simd.load(labels, i, BLOCK)
            gain = y * simd.load(output, i, BLOCK)
            margin = y * simd.load(scores, i, BLOCK) + gain * c
            gradient, curvature = _gradient_and_curvature(table, bend, margin)
            risk_gradients += _weighted(importance, i, gradient * gain)
            curvatures += _weighted(importance, i, curvature * gain * gain)
            peaks = simd.maximum(peaks, simd.absolute(gain))
        sums[0, p], sums[1, p] = simd.total(risk_gradients), simd.total(curvatures)
        sums[2, p] = simd.largest(peaks)


@kernel
def _narrow(
    sums: Doubles,
    steps: Doubles,
    brackets: Doubles,
    max_change: float,
    tolerance: float,
    rate: float,
) -> bool:
    """A step of Newton's method on the true risk, inside each bracket of c, low and high.

    A search that ends sets its step, and leaves its c as the next round's start, which is often
    near enough to need one probe only. True once all have ended.
    """
    ended = True
    for p in range(len(steps)):
        if steps[p] != _SEARCHING:
            continue
        gradient = curvature = peak = 0.0
        for chunk in range(len(sums)):
            gradient, curvature = gradient + sums[chunk, 0, p], curvature + sums[chunk, 1, p]
            peak = sums[chunk, 2, p] if sums[chunk, 2, p] > peak else peak
        if not peak:
            steps[p] = 0.0
            continue
        c, low, high = brackets[p, 0], brackets[p, 1], brackets[p, 2]
        low, high = (c, high) if gradient < 0 else (low, c)
        guess = c - gradient / curvature if curvature > 0 else np.inf
        guess = guess if low <= guess <= high else (low + high) / 2
        guess = guess if guess < max_change / peak else max_change / peak
        if guess <= low or abs(guess - c) <= tolerance * (c if c < guess else guess):
            steps[p] = rate * guess
            guess, low, high = guess if guess > 1e-3 else 1e-3, 0.0, np.inf
        else:
            ended = False
        brackets[p, 0], brackets[p, 1], brackets[p, 2] = guess, low, high
    return ended


@kernel
def _move(
    table: Floats,
    bend: float,
    state: Floats,
    start: int,
    stop: int,
    sums: Doubles,
    steps: Doubles,
    second_order: bool,
) -> None:
    """Move each problem's scores by c·h and renew the derivatives there. Sums |g| and w."""
    for p in range(len(steps)):
        labels, scores, output, importance = state[0, p], state[1, p], state[2, p], state[5, p]
        gradients, weights, c = state[3, p], state[4, p], steps[p]
        gradient_size = weight_sum = simd.full(np.float64(0), BLOCK)
        for i in range(start, stop, BLOCK):
            y = simd.load(labels, i, BLOCK)
            f = simd.load(scores, i, BLOCK) + simd.load(output, i, BLOCK) * c
            gradient, curvature = _gradient_and_curvature(table, bend, y * f)
            weight = curvature if second_order else simd.full(np.float32(1), BLOCK)
            simd.store(scores, i, f)
            simd.store(gradients, i, y * gradient)
            simd.store(weights, i, weight)
            gradient_size += _weighted(importance, i, simd.absolute(gradient))
            weight_sum += _weighted(importance, i, weight)
        sums[0, p], sums[1, p] = simd.total(gradient_size), simd.total(weight_sum)


def best_constant(loss: Loss, labels: NDArray, importance: NDArray, scores: NDArray) -> float:
    """The number that, added to the scores, makes the two classes pull equally hard."""
    from scipy.optimize import brentq  # slow to import, and the trackers do without

    def pull(constant: float) -> float:
        return (importance * labels * loss.gradient(labels * (scores + constant))).sum()

    reach = float(np.abs(scores).max()) + 16 * loss.width
    if pull(-reach) >= 0 or pull(reach) <= 0:  # a class is missing, or nearly so
        return reach if pull(reach) < 0 else -reach
    return brentq(pull, -reach, reach, xtol=1e-6 * loss.width)


class Booster:
    """Holds the training scores f(xᵢ), and adds one weak learner a step.

    Args:
        loss: φ.
        order: "quad" or "grad".
        labels: ±1 for each row; or `[problem, row]`, to boost several problems side by side.
        importance: each row's weight in the risk.
        scores: f at the start.
        learning_rate: the shrinkage of each step.
        max_change: bounds |c·h| before shrinkage, in widths of the loss: on separable data the line
            search has no minimum.
        tolerance: of c, relative. With None there is no search, and c is 1.
        threads: they do not change the result.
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
        *problems, self._count = np.shape(labels)
        length = -(-self._count // PADDING) * PADDING
        self._state = state = np.zeros((6, *(problems or [1]), length), np.float32)
        for row, values in ((0, labels), (1, scores), (5, importance)):
            state[row, :, : self._count] = values
        self._given = slice(None) if problems else 0  # the problems, as the caller sees them
        self._output, self._derivatives = state[2, self._given], state[3:, self._given]
        self._is_second_order = order == "quad"
        chunks = spans(length, -(-length // _CHUNK), PADDING)
        self._sums = np.zeros((len(chunks), 3, state.shape[1]))
        constants = loss.table, TABLE_BEND * loss.width, state
        self._chunks = [(*constants, *chunk, sums) for chunk, sums in zip(chunks, self._sums)]
        self._mass = float(state[5, 0].sum(dtype=float))
        self._brackets = np.array([[1.0, 0.0, np.inf]] * state.shape[1])
        self._by_chunks(_move, np.zeros(state.shape[1]), self._is_second_order)

    @property
    def scores(self) -> Floats:
        """f(xᵢ), in the shape of the labels."""
        return self._state[1, self._given, : self._count]

    def risk(self) -> float:
        """The weighted mean of the loss."""
        labels, scores, importance = self._state[[0, 1, 5], :, : self._count].astype(np.float64)
        return float(np.average(self.loss.value(labels * scores), weights=importance))

    def step(self, learner: Learner[Weak_co]) -> tuple[Weak_co, Any]:
        """One round. Returns the weak learner h and the c of f ← f + c·h, or a c a problem."""
        sums = self._sums[0] if len(self._sums) == 1 else functools.reduce(np.add, self._sums)
        gradient_size, weight_sum, _ = sums[:, self._given].tolist()
        derivatives = Derivatives(self._derivatives, gradient_size, weight_sum, self._mass)
        weak = learner.fit(derivatives, self._output)
        steps = np.empty(len(self._brackets))
        steps.fill(self.learning_rate if self.tolerance is None else _SEARCHING)
        if self.tolerance is not None:
            self._search(steps, self.tolerance)
        self._by_chunks(_move, steps, self._is_second_order)
        return weak, steps.tolist()[self._given]

    def _by_chunks(self, sweep: Any, *arguments: Any) -> None:
        run_all(lambda chunk: sweep(*chunk, *arguments), self._chunks, self._threads)

    def _search(self, steps: Doubles, tolerance: float) -> None:
        limits = float(self._max_change), float(tolerance), float(self.learning_rate)
        for _ in range(_PROBES):
            self._by_chunks(_probe, steps, self._brackets)
            if _narrow(self._sums, steps, self._brackets, *limits):
                return
        unended = steps == _SEARCHING
        steps[unended] = self.learning_rate * self._brackets[unended, 1]
        self._brackets[unended] = 1.0, 0.0, np.inf
