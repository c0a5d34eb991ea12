"""From photos with labels to a model, with cross-validation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import StratifiedKFold

from recognizer.boosters import BoostingProblem, boost
from recognizer.descriptors import describe
from recognizer.model import Model
from recognizer.vocabulary import (
    NOBODY,
    Vocabulary,
    distances_to_words,
    from_clusters,
    from_examples,
)
from recognizer.votes import Vote
from taylorboost.compute.blas import single_threaded
from taylorboost.compute.matrices import Floats
from taylorboost.compute.threads import run_all, stream
from taylorboost.jobs.progress import progress
from taylorboost.network.base import base_features
from taylorboost.network.description import Network

FOLDS = 5  # of cross-validation
FEATURES = {
    "learned": (("learned",), from_clusters, 3000),
    "paper": (("sift", "opponent"), from_examples, 12_000),
    "layout": (("layout",), from_clusters, 6000),
}
"""The kinds of descriptor, where the words come from, and how many there are of a kind."""
_SAMPLED_PHOTOS = 400  # the most that words are learned from
_SAMPLES = 140_000  # the most descriptors that are taken from them


class WordDistances(NamedTuple):
    """The words, and `distances[photo, word]`."""

    vocabularies: dict[str, Vocabulary]
    owners: NDArray[np.int64]
    """The photo that each word is from, or `NOBODY`."""
    distances: Floats
    network: Network | None = None


def distances_of(
    photo: Any, vocabularies: dict[str, Vocabulary], network: Network | None
) -> Floats:
    """A photo's smallest distance to each word."""
    return distances_to_words(vocabularies, describe(photo, list(vocabularies), network))


@single_threaded()
def measure(photos: Sequence[Any], features: str, seed: int, threads: int) -> WordDistances:
    """Two passes: one over some photos to find the words, and one over all to measure them.

    No photo's descriptors are kept, so memory holds little more than the matrix.
    """
    kinds, find_words, count = FEATURES[features]
    network = base_features() if "learned" in kinds else None
    rng = np.random.default_rng(seed)
    sampled = np.sort(rng.permutation(len(photos))[:_SAMPLED_PHOTOS])

    def sample(index: int) -> list[Floats]:
        own = np.random.default_rng((seed, index))
        described = describe(photos[index], kinds, network).values()
        return [
            own.permutation(each.vectors)[: _SAMPLES // len(sampled)].copy() for each in described
        ]

    samples = list(
        progress(
            stream(sample, sampled, threads), total=len(sampled), desc="Finding words", unit="photo"
        )
    )
    vocabularies, owners = {}, []
    for kind, of_kind in zip(kinds, zip(*samples)):
        if sum(len(np.unique(vectors[:20], axis=0)) > 1 for vectors in of_kind) < 2:
            raise ValueError("the photos are blank: they have no regions to learn from")
        vocabularies[kind], sources = find_words(of_kind, count, rng)
        owners.append(np.where(sources == NOBODY, NOBODY, sampled[sources]))
    rows = stream(lambda photo: distances_of(photo, vocabularies, network), photos, threads)
    distances = np.array(list(progress(rows, total=len(photos), desc="Measuring", unit="photo")))
    # A word lies at 0 from its own photo, which says nothing. It gets the usual distance there.
    sources = np.concatenate(owners)
    owned = np.flatnonzero(sources != NOBODY)
    distances[sources[owned], owned] = np.median(distances[:, owned], axis=0)
    return WordDistances(vocabularies, sources, distances, network)


def balanced_accuracy(scores: NDArray, labels: NDArray) -> float:
    """Of the scores' signs, against labels of ±1."""
    return float(balanced_accuracy_score(labels > 0, scores > 0))


def task_of(
    measured: WordDistances, labels: NDArray[np.int64], rows: NDArray[np.int64], seed: int
) -> BoostingProblem:
    """Photos that are left out offer no words."""
    offered = np.isin(measured.owners, rows) | (measured.owners == NOBODY)
    ends = np.cumsum([len(each.words) for each in measured.vocabularies.values()])
    kinds = [words[offered[words]] for words in np.split(np.arange(len(offered)), ends[:-1])]
    return BoostingProblem(
        measured.distances[rows], labels[rows], [words for words in kinds if len(words)], seed
    )


class Validated(NamedTuple):
    """The vote on all photos, and the setting that cross-validation chose."""

    vote: Vote
    setting: float
    scores: NDArray[np.float64]
    """Each photo's, from the fold that had not seen it."""


def _agreement(scores: NDArray, labels: NDArray) -> float:
    """A correlation, which is steadier than accuracy, above all when some labels are wrong."""
    return np.corrcoef(np.tanh(scores / scores.std()), labels)[0, 1] if scores.std() else 0.0


@single_threaded()
def cross_validate(
    measured: WordDistances, labels: NDArray[np.int64], booster: str, seed: int, threads: int
) -> Validated:
    """Choose the booster's setting on five folds, and train with it on all photos."""
    folds = StratifiedKFold(FOLDS, shuffle=True, random_state=seed % 2**32).split(labels, labels)

    def held_out_scores(fold: tuple[NDArray, NDArray]) -> dict[float, NDArray]:
        votes = boost(booster, task_of(measured, labels, fold[0], seed))
        is_held = np.isin(np.arange(len(labels)), fold[1])
        return {
            setting: vote.scores(measured.distances) * is_held for setting, vote in votes.items()
        }

    by_fold = run_all(held_out_scores, list(folds), threads)
    scores = {
        setting: np.sum([each[setting] for each in by_fold], axis=0) for setting in by_fold[0]
    }
    best = max(scores, key=lambda setting: _agreement(scores[setting], labels))
    vote = boost(booster, task_of(measured, labels, np.arange(len(labels)), seed), only=best)[best]
    return Validated(vote, best, scores[best])


def fit(
    measured: WordDistances, labels: NDArray[np.int64], booster: str, seed: int, threads: int
) -> tuple[Model, NDArray]:
    """The model, which keeps only the words that it uses, and the cross-validated scores."""
    vote, setting, scores = cross_validate(measured, labels, booster, seed, threads)
    used, renumbered = np.unique(vote.words, return_inverse=True)
    vocabularies = {}
    for kind, each in measured.vocabularies.items():
        own = used < len(each.words)
        vocabularies[kind] = each._replace(words=each.words[used[own]])
        used = used[~own] - len(each.words)
    notes = {"booster": booster, "nu" if booster == "softboost" else "rounds": setting}
    notes |= {"photos": len(labels), "accuracy": balanced_accuracy(scores, labels)}
    spread = max(float(np.abs(scores).mean()), 1e-6)
    return Model(
        vocabularies, vote._replace(words=renumbered), spread, notes, measured.network
    ), scores
