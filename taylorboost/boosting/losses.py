"""Losses φ(v) of the margin v = y·f(x), each with its gradient, curvature and link.

The canonical losses are from Masnadi-Shirazi and Vasconcelos, "Variable Margin Losses for
Classifier Design" (NIPS 2010), and the tangent loss from their "On the Design of Robust Classifiers
for Computer Vision", with Mahadevan (CVPR 2010). GentleBoost and LogitBoost are from Friedman,
Hastie and Tibshirani, "Additive Logistic Regression" (Annals of Statistics 28).
"""

from __future__ import annotations

import functools
import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

TABLE_KNOTS = 4096
TABLE_BEND = 4.0


@dataclass(frozen=True)
class Loss(ABC):
    """`margin` is the paper's `a`. The exponential, logistic and tangent losses ignore it."""

    margin: float = 1.0

    def __post_init__(self) -> None:
        if not (isinstance(self.margin, int | float | np.number) and 0 < self.margin < math.inf):
            raise ValueError(f"the margin must be a positive number, not {self.margin!r}")

    @property
    def width(self) -> float:
        """The span of margins over which the loss bends."""
        return 1.0

    @abstractmethod
    def value(self, v: Floats) -> Floats:
        """φ(v)."""

    @abstractmethod
    def gradient(self, v: Floats) -> Floats:
        """φ′(v)."""

    @abstractmethod
    def curvature(self, v: Floats) -> Floats:
        """φ″(v), or a positive stand-in."""

    @abstractmethod
    def probability(self, f: Floats) -> Floats:
        """P(y = +1) where the risk's minimiser has the value f."""

    @functools.cached_property
    def table(self) -> NDArray[np.float32]:
        """Slope, curvature and their rises to the next knot, so one kernel serves every loss.

        The knots are even in v / (|v| + TABLE_BEND · width): dense near zero, and unbounded.
        """
        warped = np.linspace(-1, 1, TABLE_KNOTS + 1).clip(-0.9999, 0.9999)
        v = TABLE_BEND * self.width * warped / (1 - np.abs(warped))
        knots = np.stack([self.gradient(v), self.curvature(v)], axis=1)
        knots[np.abs(knots) < 1e-25] = 0  # subnormal numbers are slow
        rises = np.diff(knots, axis=0, append=knots[-1:])
        return np.hstack([knots, rises]).astype(np.float32)


def _sigmoid(x: Floats) -> Floats:
    return np.exp(-np.logaddexp(0, -x))


class Exponential(Loss):
    """AdaBoost's and GentleBoost's loss, exp(−v)."""

    def value(self, v: Floats) -> Floats:
        return np.exp(-np.maximum(v, -40))  # far beyond any useful margin, and no overflow

    def gradient(self, v: Floats) -> Floats:
        return -self.value(v)

    def curvature(self, v: Floats) -> Floats:
        return self.value(v)

    def probability(self, f: Floats) -> Floats:
        return _sigmoid(2 * f)


class Logistic(Loss):
    """LogitBoost's loss, ln(1 + exp(−2v))."""

    def value(self, v: Floats) -> Floats:
        return np.logaddexp(0, -2 * v)

    def gradient(self, v: Floats) -> Floats:
        return -2 * _sigmoid(-2 * v)

    def curvature(self, v: Floats) -> Floats:
        return 4 * _sigmoid(2 * v) * _sigmoid(-2 * v)

    def probability(self, f: Floats) -> Floats:
        return _sigmoid(2 * f)


class Tangent(Loss):
    """TangentBoost's bounded loss, (2·arctan v − 1)², which outliers sway little."""

    def value(self, v: Floats) -> Floats:
        return (2 * np.arctan(v) - 1) ** 2

    def gradient(self, v: Floats) -> Floats:
        return 4 * (2 * np.arctan(v) - 1) / (1 + v * v)

    def curvature(self, v: Floats) -> Floats:
        """Gauss-Newton, because the true curvature is negative in both tails."""
        return 8 / (1 + v * v) ** 2

    def probability(self, f: Floats) -> Floats:
        return np.clip(0.5 + np.arctan(f), 0, 1)


class Canonical(Loss):
    """A loss whose link is a symmetric CDF F: its gradient is F − 1, its curvature the density."""

    def gradient(self, v: Floats) -> Floats:
        return -self.probability(-v)


class CanonicalLogistic(Canonical):
    """The canonical loss of the logistic distribution."""

    @property
    def width(self) -> float:
        return 1 / self.margin

    def value(self, v: Floats) -> Floats:
        return np.logaddexp(0, -self.margin * v) / self.margin

    def curvature(self, v: Floats) -> Floats:
        return self.margin * self.probability(v) * self.probability(-v)

    def probability(self, f: Floats) -> Floats:
        return _sigmoid(self.margin * f)


class CBoost(Canonical):
    """The canonical boosting loss, whose link is Student's t with two degrees of freedom."""

    @property
    def width(self) -> float:
        return 1 / self.margin

    def value(self, v: Floats) -> Floats:
        return (np.hypot(2, self.margin * v) - self.margin * v) / (2 * self.margin)

    def curvature(self, v: Floats) -> Floats:
        return 2 * self.margin / np.hypot(2, self.margin * v) ** 3

    def probability(self, f: Floats) -> Floats:
        return 0.5 + 0.5 * self.margin * f / np.hypot(2, self.margin * f)


class Laplace(Canonical):
    """The canonical loss of the Laplace distribution: the default."""

    @property
    def width(self) -> float:
        return self.margin

    def value(self, v: Floats) -> Floats:
        return (self.margin * np.exp(-np.abs(v) / self.margin) + np.abs(v) - v) / 2

    def curvature(self, v: Floats) -> Floats:
        return np.exp(-np.abs(v) / self.margin) / (2 * self.margin)

    def probability(self, f: Floats) -> Floats:
        tail = np.exp(-np.abs(f) / self.margin) / 2
        return np.where(f < 0, tail, 1 - tail)


@dataclass(frozen=True)
class FromDistribution(Canonical):
    """The canonical loss of a `scipy.stats` distribution, stretched by the margin."""

    distribution: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            probes = self.width * np.array([0.0, 0.3, 1.0, 3.0])
            sums = self.probability(probes) + self.probability(-probes)
            symmetric = np.allclose(sums, 1) and np.isfinite(self.curvature(probes)).all()
        except (TypeError, AttributeError) as error:
            raise ValueError(
                f"the loss is not a complete continuous distribution: {error}"
            ) from None
        if not symmetric:
            raise ValueError("the loss's distribution must be symmetric about 0, of finite density")

    @property
    def width(self) -> float:
        return self.margin * float(self.distribution.ppf(0.75)) / math.log(2)

    def value(self, v: Floats) -> Floats:
        """The area under 1 − F from v on. Heavy tails make it infinite, so it is cut far out."""
        beyond = np.linspace(0, math.log(1e6), 20_001)
        knots = self.width * np.expm1(beyond)
        tail = self.probability(-knots)
        strips = np.diff(knots) * (tail[1:] + tail[:-1]) / 2
        areas = np.append(np.cumsum(strips[::-1])[::-1], 0)
        return np.interp(np.abs(v), knots, areas) + np.maximum(-v, 0)

    def curvature(self, v: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return self.distribution.pdf(v / self.margin) / self.margin

    def probability(self, f: Floats) -> Floats:
        return self.distribution.cdf(f / self.margin)


LOSSES: dict[str, type[Loss]] = {
    "exponential": Exponential,
    "logistic": Logistic,
    "canonical-logistic": CanonicalLogistic,
    "cboost": CBoost,
    "laplace": Laplace,
    "tangent": Tangent,
}
CLASSIC_NAMES = {
    "adaboost": ("exponential", "grad"),
    "gentleboost": ("exponential", "quad"),
    "gradientboost": ("logistic", "grad"),
    "logitboost": ("logistic", "quad"),
    "tangentboost": ("tangent", "quad"),
}


@functools.lru_cache(maxsize=64)
def _named(name: str, margin: float) -> Loss:
    return LOSSES[name](margin)


def choose(loss: Any, order: str | None = None, margin: float = 1.0) -> tuple[Loss, str]:
    """The loss and order for a loss's name, a classic algorithm's name, or a distribution."""
    if order not in (None, "quad", "grad"):
        raise ValueError(f"the order must be 'quad' or 'grad', not {order!r}")
    if isinstance(loss, Loss):
        return loss, order or "quad"
    if not isinstance(loss, str):
        return FromDistribution(margin, loss), order or "quad"
    name = loss.strip().lower().replace("_", "-").replace(" ", "-")
    name, own_order = CLASSIC_NAMES.get(name, (name, order or "quad"))
    if name not in LOSSES:
        raise ValueError(f"unknown loss {loss!r}: use {', '.join([*LOSSES, *CLASSIC_NAMES])}")
    if order not in (None, own_order):
        raise ValueError(f"{loss} has the order {own_order}; for {order}, ask for the {name} loss")
    return _named(name, margin), own_order
