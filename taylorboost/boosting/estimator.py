"""What the scikit-learn estimators share: checking input, one model a class, and predicting."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterator
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from taylorboost.compute.threads import thread_count

_ARRAYS: dict[str, Any] = {"dtype": [np.float64, np.float32], "ensure_all_finite": "allow-nan"}


class Rule(NamedTuple):
    """What a parameter may be. scikit-learn's own way to say it is private."""

    words: str
    allows: Callable[[Any], bool]


def whole(least: int, most: float = math.inf) -> Rule:
    words = f"a whole number from {least}"
    if most < math.inf:
        words += f" to {most}"
    return Rule(words, lambda value: isinstance(value, Integral) and least <= int(value) <= most)


def real(above: float, below: float = math.inf) -> Rule:
    words = f"a number above {above}"
    if below < math.inf:
        words += f" and below {below}"
    return Rule(words, lambda value: isinstance(value, Real) and above < float(value) < below)


def one_of(*choices: Any) -> Rule:
    return Rule(" or ".join(map(repr, choices)), lambda v: not np.ndim(v) and v in choices)


def either(first: Rule, second: Rule) -> Rule:
    return Rule(f"{first.words}, or {second.words}", lambda v: first.allows(v) or second.allows(v))


FLAG = one_of(True, False)
JOBS = Rule(
    "a whole number other than 0, or None",
    lambda v: v is None or (isinstance(v, Integral) and v != 0),
)


class BoostedClassifier(ClassifierMixin, BaseEstimator):
    """A subclass's `fit` sets `coding_`, and an entry of `ensembles_` and `intercepts_` a problem.

    Two classes are one problem. With more, each class is one, against the rest.
    """

    _rules: ClassVar[dict[str, Rule]]
    n_jobs: int | None
    coding_: Any
    ensembles_: list[Any]
    intercepts_: NDArray[np.float32]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @property
    def _threads(self) -> int:
        if self.n_jobs is None:  # this is how joblib and Dask tell a worker its share of the cores
            share = os.environ.get("OMP_NUM_THREADS", "")
            return (
                min(thread_count(None), int(share) or 1)
                if share.isdecimal()
                else thread_count(None)
            )
        if self.n_jobs < 0:
            return max(thread_count(None) + 1 + self.n_jobs, 1)
        return thread_count(self.n_jobs)

    def _checked(self, X: Any, y: Any) -> tuple[NDArray, NDArray[np.int64]]:
        """The table, and each row's index in `classes_`, once the parameters are checked too."""
        for name, rule in self._rules.items():
            if not rule.allows(value := getattr(self, name)):
                raise ValueError(f"the {name!r} parameter must be {rule.words}, not {value!r}")
        X, y = validate_data(self, X, y, **_ARRAYS)
        if y.dtype.kind not in "biu":  # the test is slow, and whole numbers pass it
            check_classification_targets(y)
        self.classes_ = np.unique(y)
        if len(self.classes_) < 2:
            raise ValueError("there is only one class; a classifier needs at least two")
        return X, self.classes_.searchsorted(y)

    def _problems(self, classes: NDArray[np.int64]) -> list[NDArray[np.float32]]:
        wanted = range(len(self.classes_)) if len(self.classes_) > 2 else [1]
        return [(classes == each) * np.float32(2) - np.float32(1) for each in wanted]

    def _stages(self, X: Any, staged: bool) -> Iterator[NDArray[np.float64]]:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, **_ARRAYS)
        used = np.unique(
            np.concatenate([ensemble.features.ravel() for ensemble in self.ensembles_])
        )
        table = self.coding_.transform(X, self._threads, used)
        scores = self.intercepts_[:, None].repeat(table.shape[1], axis=1)
        count = len(self.ensembles_[0].features)
        for rounds in (slice(i, i + 1) for i in range(count)) if staged else [slice(None)]:
            for ensemble, own in zip(self.ensembles_, scores):
                ensemble.add_to(own, table, rounds, self._threads)
            yield (scores[0] if len(scores) == 1 else scores.T)[: len(X)].astype(float)

    def _labels(self, scores: NDArray[np.float64]) -> NDArray:
        return self.classes_.take(scores > 0 if scores.ndim == 1 else scores.argmax(axis=1))

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """Each row's score f: for two classes the second's, and for more, one a class."""
        return next(self._stages(X, staged=False))

    def predict(self, X: Any) -> NDArray:
        """Each row's class, one of `classes_`."""
        return self._labels(self.decision_function(X))

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each feature's share of the gain that made the weak learners be chosen."""
        check_is_fitted(self)
        sums = np.zeros(self.n_features_in_)
        for ensemble in self.ensembles_:
            sums += np.bincount(ensemble.features.ravel(), ensemble.gains.ravel(), len(sums))
        return sums / (sums.sum() or 1)
