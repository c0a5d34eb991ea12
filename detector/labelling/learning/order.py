"""Which photos to show next: those that the model would learn most from.

A photo is worth more, the more unlabelled photos it stands for that no labelled one does (facility
location: Wei, Iyer and Bilmes, ICML 2015), and the less sure the model is of it.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from detector.detector import Detections

_POOL = 800  # unlabelled photos that are compared at a time
_NEAR_DUPLICATE = 0.9  # likeness of both the layout and the content
_VARIETY_POWER = 0.5  # the weight of standing for other photos, against that of doubt
_UNKNOWN_DOUBT = 0.5  # of a photo that the model has not looked at yet, as a share of the usual
_SURE_VALUE = 0.15  # of an object that is surely found, where one at even odds has 1
_NOTHING_FOUND = 0.5  # the doubt of a photo without a sure object, which may hold a new kind
_RARITY_RANGE = (0.3, 4.0)  # of the weight of a class, from the commonest to the rarest


class PhotoDescriptor(NamedTuple):
    content: NDArray[np.float32]
    """The base network's mean features."""
    layout: NDArray[np.float32]
    """Of light and dark, with length 1."""


def doubt_of(found: Detections, counts: Mapping[str, int]) -> float:
    """How much labelling these detections would teach. `counts` are the labels so far, by class."""
    usual = sum(counts.values()) / max(len(counts), 1)
    rarities = np.clip([usual / counts.get(name, 1) for name in found.labels], *_RARITY_RANGE)
    scores = found.scores
    values = rarities * (4 * scores * (1 - scores) + _SURE_VALUE * scores)
    # The root, because a crowded photo also takes longer to label.
    return float(np.sqrt(values.sum() + _NOTHING_FOUND * (1 - scores.max(initial=0))))


class Order:
    """For a set of so many photos. `descriptions` and `doubts` are filled as they become known."""

    def __init__(self, count: int) -> None:
        self.shuffled: list[int] = np.random.default_rng(0).permutation(count).tolist()
        self.descriptions: dict[int, PhotoDescriptor] = {}
        self.doubts: dict[int, float] = {}

    def pool(self, seen: Collection[int]) -> list[int]:
        """The photos among which the next are chosen."""
        return [index for index in self.shuffled if index not in seen][:_POOL]

    def next_photos(self, seen: Collection[int], count: int) -> list[int]:
        """`seen` are those that are labelled, skipped, or already on their way to the user."""
        pool, descriptions = self.pool(seen), dict(self.descriptions)
        described = [index for index in pool if index in descriptions]
        others = [index for index in pool if index not in descriptions]
        if len(described) <= count:
            return [*described, *others][:count]
        known = [descriptions[index] for index in seen if index in descriptions]
        chosen = _most_useful([descriptions[i] for i in described], known, self._doubts(described))
        return [described[next(chosen)] for _ in range(count)]

    def _doubts(self, photos: Sequence[int]) -> NDArray[np.float64]:
        doubts = np.array([self.doubts.get(index, np.nan) for index in photos])
        if np.isnan(doubts).all():
            return np.ones(len(photos))
        return np.nan_to_num(doubts, nan=_UNKNOWN_DOUBT * np.nanmean(doubts))


def _most_useful(
    candidates: Sequence[PhotoDescriptor],
    known: Sequence[PhotoDescriptor],
    doubts: NDArray[np.float64],
) -> Iterator[int]:
    """Indices into `candidates`, the best first. Near duplicates of earlier ones come last."""
    count = len(candidates)
    contents, layouts = (np.array(each) for each in zip(*candidates, *known))
    contents -= contents.mean(axis=0)
    contents /= np.linalg.norm(contents, axis=1, keepdims=True) + 1e-6
    likeness = contents[:count] @ contents.T
    is_duplicate = np.minimum(likeness, layouts[:count] @ layouts.T) > _NEAR_DUPLICATE
    covered = likeness[:, count:].max(axis=1, initial=0)
    rank = is_duplicate[:, count:].any(axis=1).astype(int)  # 0 is new, 1 a duplicate, 2 taken
    for _ in range(count):
        gains = np.maximum(likeness[:, :count] - covered, 0).sum(axis=1)
        merits = np.where(rank == rank.min(), gains**_VARIETY_POWER * doubts, -1)
        best = int(merits.argmax())
        yield best
        covered = np.maximum(covered, likeness[:, best])
        rank = np.maximum(rank, is_duplicate[:, best])
        rank[best] = 2
