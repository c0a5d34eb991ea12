"""The recognizer as users meet it."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from recognizer.descriptors import Described, describe
from recognizer.model import Model
from recognizer.regions import Regions
from recognizer.vocabulary import distances_to_words
from taylorboost.compute.blas import single_threaded
from taylorboost.compute.matrices import Floats
from taylorboost.compute.threads import stream, thread_count
from taylorboost.media.images import as_image, read_reduced
from taylorboost.storage.files import IMAGE_SUFFIXES, PathLike, files_in

log = logging.getLogger(__name__)

BOOSTERS = ("quadboost", "adaboost", "softboost")
LEAST_PHOTOS = 5  # in each folder
_DECIDING_REGIONS = 12  # the most that are drawn
_SUSPECT = 0.6  # of the usual size of a score, on the wrong side


class Prediction(NamedTuple):
    """What a recognizer says of one photo."""

    score: float
    """From 0 to 1."""
    present: bool
    regions: Regions
    """Those that spoke most for the thing, strongest first: a centre and two half axes each."""


class Recognizer:
    """Says whether a photo holds the thing that it was trained on. Threads may share it."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.suspects: list[Any] = []
        """After training: the photos that seem to be in the wrong folder, the surest first."""

    @classmethod
    def load(cls, path: PathLike) -> Recognizer:
        """Open a file that `save` or `recognizer.train` wrote. A damaged one is a `ValueError`."""
        return cls(Model.load(path))

    def save(self, path: PathLike) -> None:
        """Write the model as one `.npz` file, whole or not at all."""
        self.model.save(path)

    @property
    def accuracy(self) -> float:
        """Balanced, from five-fold cross-validation on the training photos."""
        return float(self.model.notes["accuracy"])

    @classmethod
    def train(
        cls,
        positives: PathLike | Iterable[Any],
        negatives: PathLike | Iterable[Any],
        *,
        booster: str = "quadboost",
        features: str = "learned",
        seed: int = 0,
        threads: int | None = None,
    ) -> Recognizer:
        """Learn from photos that have only a label.

        Args:
            positives: a folder, or a list of paths or images, with the thing.
            negatives: the same, without it.
            booster: "quadboost", "adaboost" or "softboost".
            features: "learned" for a network's, "layout" for edges and colours in squares on a
                grid, or "paper" for Hessian-affine regions.
            seed: the same seed gives the same model.
            threads: None uses every core.

        Returns:
            The recognizer, with its `accuracy` and `suspects`.
        """
        from recognizer import training

        if booster not in BOOSTERS or features not in training.FEATURES:
            raise ValueError(
                f"the booster is one of {BOOSTERS}, and the features one of {(*training.FEATURES,)}"
            )
        threads = thread_count(threads)
        with_it, without = (_readable(photos, threads) for photos in (positives, negatives))
        if shared := _files(with_it) & _files(without):
            raise ValueError(
                f"{min(shared)} is given as both classes; training needs two different ones"
            )
        photos = with_it + without
        labels = np.repeat([1, -1], (len(with_it), len(without)))
        model, scores = training.fit(
            training.measure(photos, features, seed, threads), labels, booster, seed, threads
        )
        trained, doubts = cls(model), -labels * scores / model.spread
        trained.suspects = [
            photos[index] for index in np.argsort(-doubts) if doubts[index] > _SUSPECT
        ]
        return trained

    def predict(self, image: Any) -> Prediction:
        """Score a photo, and find the regions that decided.

        `image` is a path, a PIL image, or an array as OpenCV gives it.
        """
        vocabularies = self.model.vocabularies
        described = describe(image, list(vocabularies), self.model.network)
        with single_threaded():
            distances = distances_to_words(vocabularies, described)
            regions = self._deciding_regions(described, distances)
        total = float(self.model.vote.scores(distances)) / self.model.spread
        return Prediction(0.5 + 0.5 * total / float(np.hypot(1, total)), total > 0, regions)

    def _deciding_regions(self, described: dict[str, Described], distances: Floats) -> Regions:
        evidence = self.model.vote.evidence(distances)
        best = np.argsort(-evidence)[: min(_DECIDING_REGIONS, np.count_nonzero(evidence > 0))]
        regions, first = np.empty((len(best), 6)), 0
        for kind, each in self.model.vocabularies.items():
            own = (first <= best) & (best < first + len(each.words))
            if own.any():
                nearest = each.nearest(described[kind].vectors, best[own] - first)
                regions[own] = described[kind].regions[nearest]
            first += len(each.words)
        return regions


def _files(photos: list[Any]) -> set[Path]:
    return {photo.resolve() for photo in photos if isinstance(photo, Path)}


def _readable(given: PathLike | Iterable[Any], threads: int) -> list[Any]:
    """Files that cannot be read are named and left out."""
    title = "one list"
    if isinstance(given, str | os.PathLike):
        if not Path(given).is_dir():
            raise ValueError(f"{given}: no such folder")
        title, given = str(given), files_in(given, IMAGE_SUFFIXES)
    photos = [Path(photo) if isinstance(photo, str) else photo for photo in given]

    def is_readable(photo: Any) -> bool:
        try:
            read_reduced(photo, 8) if isinstance(photo, Path) else as_image(photo)
        except ValueError as error:
            log.error("%s", error)
            return False
        return True

    photos = [
        photo for photo, is_good in zip(photos, stream(is_readable, photos, threads)) if is_good
    ]
    if len(photos) < LEAST_PHOTOS:
        raise ValueError(f"{title} has {len(photos)} photos; a class needs at least {LEAST_PHOTOS}")
    return photos
