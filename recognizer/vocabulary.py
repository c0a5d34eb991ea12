"""The descriptors that weak learners look for in a photo, and how near a photo comes to each."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recognizer.descriptors import Described, unit
from taylorboost.compute.matrices import Floats

NOBODY = -1
_WHITENED_LENGTH = 96  # principal axes that are kept
_WHITENING_FLOOR = 0.1  # share of the mean variance that is added to each, against noise
_OWN_WEIGHT = 0.01  # of a word in its cluster's mean, so that an empty cluster keeps it
_CLUSTERING_ROUNDS = 3  # of k-means
_BATCH = 512  # descriptors at a time


class Vocabulary(NamedTuple):
    """Words of one kind. A descriptor is compared after subtracting `mean` and projecting."""

    mean: Floats
    projection: Floats
    words: Floats

    def embed(self, vectors: Floats) -> Floats:
        """Descriptors as points on the unit sphere, where the words lie."""
        return unit(vectors @ self.projection - self.mean @ self.projection)

    def distances(self, vectors: Floats) -> Floats:
        """From each word to the nearest of a photo's descriptors."""
        points = self.embed(vectors)
        closeness = np.full(len(self.words), -1, np.float32)
        for start in range(0, len(points), _BATCH):
            np.maximum(
                closeness,
                (points[start : start + _BATCH] @ self.words.T).max(axis=0),
                out=closeness,
            )
        return np.sqrt(np.maximum(2 - 2 * closeness, 0))

    def nearest(self, vectors: Floats, words: NDArray[np.int64]) -> NDArray[np.int64]:
        """Which descriptor is nearest to each of these words."""
        return (self.embed(vectors) @ self.words[words].T).argmax(axis=0)


def distances_to_words(
    vocabularies: dict[str, Vocabulary], described: dict[str, Described]
) -> Floats:
    """One photo's, kind after kind."""
    return np.concatenate(
        [each.distances(described[kind].vectors) for kind, each in vocabularies.items()]
    )


def from_examples(
    samples: Sequence[Floats], count: int, rng: np.random.Generator
) -> tuple[Vocabulary, NDArray[np.int64]]:
    """The paper's: descriptors of the photos themselves. Also gives each one's sample.

    They are compared less their mean, so that what all regions have in common does not count.
    """
    vectors = np.vstack(samples)
    owners = np.repeat(np.arange(len(samples)), [len(sample) for sample in samples])
    chosen = np.sort(rng.permutation(len(vectors))[:count])
    mean = vectors.mean(axis=0)
    words = unit(vectors[chosen] - mean)
    return Vocabulary(mean, np.eye(len(mean), dtype="f"), words), owners[chosen]


def from_clusters(
    samples: Sequence[Floats], count: int, rng: np.random.Generator
) -> tuple[Vocabulary, NDArray[np.int64]]:
    """Means of similar descriptors, which belong to no one photo and never see a label.

    Descriptors are whitened first, so that the commonest variations do not decide the distance.
    """
    vectors = np.vstack(samples)
    variances, axes = (part[..., -_WHITENED_LENGTH:] for part in np.linalg.eigh(np.cov(vectors.T)))
    projection = axes / np.sqrt(variances.clip(0) + _WHITENING_FLOOR * variances.mean() + 1e-9)
    vocabulary = Vocabulary(vectors.mean(axis=0), projection.astype(np.float32), vectors[:0])
    points = vocabulary.embed(vectors)
    words = points[rng.permutation(len(points))[:count]]
    for _ in range(_CLUSTERING_ROUNDS):
        sums = _OWN_WEIGHT * words
        for batch in np.array_split(points, len(points) // _BATCH + 1):
            np.add.at(sums, (batch @ words.T).argmax(axis=1), batch)
        words = unit(sums)
    return vocabulary._replace(words=words), np.full(len(words), NOBODY)
