"""SoftBoost (Warmuth, Glocer and Rätsch, 2007): totally corrective boosting of the soft margin.

Row t of `agreements` is yᵢ·hₜ(xᵢ). A distribution d over the examples gives it the edge d·row.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linprog

from taylorboost.boosting.booster import Derivatives, Learner, padded
from taylorboost.compute.blas import single_threaded

Floats = NDArray[np.float64]
Weak = TypeVar("Weak")

NUS = (0.5, 0.3, 0.7, 0.1)
"""What cross-validation tries, as shares of the examples. Of equals it takes the first."""
_NEWTON_STEPS = 80  # the most for one projection
_FIRST_STEP = 0.2  # by which the bound on the edges is lowered at first


def _capped(logits: Floats, cap: float) -> tuple[Floats, float]:
    """dᵢ = min(cap, exp(logitᵢ) / Z), summing to 1; and its relative entropy to the uniform one."""
    falling = np.sort(logits)[::-1]
    tails = np.logaddexp.accumulate(falling[::-1])[::-1]
    count = min(math.ceil(1 / cap - 1e-9), len(logits))
    shifts = np.log(1 - cap * np.arange(count)) - tails[:count]  # −ln Z, if so many are capped
    capped = np.count_nonzero((falling[:count] + shifts > math.log(cap))[:-1])
    logs = np.minimum(logits + shifts[capped], math.log(cap))
    distribution = np.exp(logs)
    return distribution, float(distribution @ logs) + math.log(len(logits))


def project(
    agreements: Floats, limit: float, nu: float, start: Floats, accuracy: float = 1e-7
) -> tuple[Floats, Floats] | None:
    """The d ≤ 1/ν nearest to uniform whose edges are all ≤ `limit`, and its multipliers β.

    None if there is no such d. It takes damped Newton steps on the dual, from β = `start`.
    """
    cap, largest_entropy = 1 / nu, math.log(agreements.shape[1] / nu)

    def dual(beta: Floats) -> tuple[float, Floats, Floats]:
        distribution, entropy = _capped(-beta @ agreements, cap)
        excess = agreements @ distribution - limit
        return entropy + float(beta @ excess), excess, distribution

    beta, damping = start, 1e-4
    value, excess, distribution = dual(beta)
    for _ in range(_NEWTON_STEPS):
        if value > largest_entropy + 1e-9:  # the dual bounds from below what no capped d can reach
            return None
        active = (beta > 0) | (excess > 0)
        if np.abs(excess[active]).max(initial=0) < accuracy:
            break
        free = distribution * (distribution < cap * (1 - 1e-9))
        rows = agreements[active]
        means = rows @ free
        curvature = (rows * free) @ rows.T - np.outer(means, means) / max(free.sum(), 1e-300)
        trial = beta.copy()
        trial[active] += np.linalg.solve(curvature + damping * np.eye(len(rows)), excess[active])
        trial = np.maximum(trial, 0)
        if (outcome := dual(trial))[0] >= value:
            beta = trial
            value, excess, distribution = outcome
            damping = max(damping / 5, 1e-10)
        else:
            damping *= 8
    if excess.max() < 25 * accuracy:
        return distribution, beta
    # A start left by a tighter limit can be so far out that the steps stall.
    return project(agreements, limit, nu, 0 * start, accuracy) if start.any() else None


def soft_margin(agreements: Floats, nu: float) -> tuple[Floats, float]:
    """The convex weights with the largest soft margin, ρ − Σ slacks / ν, and that margin."""
    learners, examples = agreements.shape
    # The dual program is the smaller: the least largest edge. Its multipliers are the weights.
    solution = linprog(
        np.append(np.zeros(examples), 1),
        A_ub=np.column_stack([agreements, -np.ones(learners)]),
        b_ub=np.zeros(learners),
        A_eq=np.append(np.ones(examples), 0)[None],
        b_eq=[1],
        bounds=[(0, 1 / nu)] * examples + [(None, None)],
    )
    return np.maximum(-solution.ineqlin.marginals, 0), float(solution.fun)


@single_threaded()
def softboost(
    learners: Sequence[Learner[Weak]], labels: NDArray, nu: float, delta: float, rounds: int
) -> list[tuple[int, Weak, float]]:
    """Each round takes a ±1 hypothesis from every learner. Returns learner, hypothesis and weight.

    `nu` is a share of the examples. The smallest edge so far stands in for the guarantee g.
    Asking for only δ less than that would lower it by δ a round, so the demand starts larger, and
    is halved whenever no distribution meets it. As in the paper, it stops when none meets δ.
    """
    count, chosen, guarantee = len(labels), [], 1.0
    nu = min(max(nu * count, 1.0), count)
    step = max(_FIRST_STEP, delta)
    distribution, beta = np.full(count, 1 / count), np.empty(0)
    agreements, output = np.empty((0, count)), padded(np.zeros(count))
    for _ in range(rounds):
        derivatives = Derivatives(padded([-labels, np.ones(count), distribution]), 1.0, 1.0, 1.0)
        for index, learner in enumerate(learners):
            chosen.append((index, learner.fit(derivatives, output)))
            agreements = np.vstack([agreements, labels * output[:count]])
        guarantee = min(guarantee, float((agreements[-len(learners) :] @ distribution).max()))
        start = np.append(beta, np.zeros(len(learners)))
        while (projected := project(agreements, guarantee - step, nu, start, step / 50)) is None:
            if step <= delta:
                break
            step = max(step / 2, delta)
        if projected is None:
            break
        distribution, beta = projected
    weights = soft_margin(agreements, nu)[0]
    return [
        (index, weak, float(weight))
        for (index, weak), weight in zip(chosen, weights)
        if weight > 1e-9
    ]
