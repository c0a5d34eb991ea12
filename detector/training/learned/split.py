"""Choosing the photos that are held out from the networks, for the boosted stages."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from detector.annotations.scenes import EVERY_CLASS
from detector.training import groups
from detector.training.learned.photos import Labels, Photo
from detector.training.learned.stages import Sample
from taylorboost.vision.boxes import centres

_LEAST_PICTURES = 4  # with objects; with fewer, each is cut in two
_MOST_VARIANTS = 12  # of one photo


class Split(NamedTuple):
    """Photos by the index of their scene. One that was cut in two is in both."""

    training: dict[int, Photo]
    held_out: dict[int, Photo]
    folds: dict[int, int]
    """Of the held-out ones: 0 or 1."""


def _halves(photo: Photo) -> tuple[Photo, Photo]:
    """The photo with all right of its middle object ignored, and with all left of it ignored."""
    boxes, class_id, is_ignored = photo.labels
    middles, (height, width) = centres(boxes)[:, 0], photo.image.shape[:2]
    cut = float(np.median(middles[~is_ignored]))

    def without(region: tuple[float, ...], hidden: NDArray[np.bool_]) -> Photo:
        labels = np.vstack([boxes, region]), np.append(class_id, EVERY_CLASS)
        return Photo(photo.image, Labels(*labels, np.append(is_ignored | hidden, True)))

    return without((cut, 0, width - cut, height), middles > cut), without(
        (0, 0, cut, height), middles <= cut
    )


def split_photos(
    photos: Sequence[Photo], group_of: NDArray[np.int64], classes: int, share: float,
    is_unseen: NDArray[np.bool_], is_kept_back: NDArray[np.bool_],
) -> Split:  # fmt: skip
    """About this share of each class is held out: from the unseen photos, if they are enough.

    Where the data has kept back some of the labelled photos itself, it is those.
    """
    counts = np.array(
        [np.bincount(p.labels.class_id[~p.labels.is_ignored], minlength=classes) for p in photos]
    )
    unseen_shares = counts[is_unseen].sum(axis=0) / np.maximum(counts.sum(axis=0), 1)
    is_held = np.zeros(len(photos), bool)
    if counts[is_kept_back].any() and counts[~is_kept_back].any():
        is_held = is_kept_back
    elif unseen_shares.min() >= share:
        own_share = min(share / unseen_shares.mean(), 0.5)
        is_held[is_unseen] = groups.divide(group_of[is_unseen], counts[is_unseen], own_share)
    else:
        is_held = groups.divide(group_of, counts, share)
    training = {index: photos[index] for index in np.flatnonzero(~is_held).tolist()}
    held_out = {index: photos[index] for index in np.flatnonzero(is_held).tolist()}
    labelled = np.flatnonzero(counts.any(axis=1))
    if len(labelled) < _LEAST_PICTURES or len(set(is_held[labelled])) < 2:
        for index in labelled.tolist():
            training[index], held_out[index] = _halves(photos[index])
    indices = list(held_out)
    folds = groups.divide(group_of[indices], counts[indices], 0.5)
    return Split(training, held_out, dict(zip(indices, folds.astype(int).tolist())))


def within_pixels(photos: dict[int, Photo], pixels: float, rng: np.random.Generator) -> list[int]:
    """Some of the photos, at random, with about so many pixels. Rare classes come first."""
    indices = list(photos)
    class_ids = [p.labels.class_id[~p.labels.is_ignored] for p in photos.values()]
    counts = np.bincount(np.concatenate(class_ids))
    rarest = np.array([counts[own].min(initial=counts.max(initial=1)) for own in class_ids])
    is_empty = [not len(own) for own in class_ids]
    order = np.argsort(rng.random(len(indices)) * np.sqrt(rarest), kind="stable")
    first_labelled = next((i for i in order.tolist() if not is_empty[i]), order[0])
    order = np.array([first_labelled, *order[order != first_labelled]])
    sizes = np.array([np.prod(photos[indices[i]].image.shape[:2]) for i in order])
    return [indices[i] for i in order[sizes.cumsum() - sizes < pixels]]


def stage_samples(split: Split, pixels: float, seed: int) -> tuple[list[Sample], list[int]]:
    """The held-out photos and then variants, up to so many pixels; and the photos' indices."""
    indices = within_pixels(split.held_out, pixels, np.random.default_rng(seed))
    samples = [Sample(split.held_out[index], split.folds[index]) for index in indices]
    own_pixels = sum(np.prod(sample.photo.image.shape[:2]) for sample in samples)
    count = min(round(len(samples) * pixels / own_pixels), len(samples) * (1 + _MOST_VARIANTS))
    variants = [
        samples[i % len(indices)]._replace(seed=(seed, i)) for i in range(len(samples), count)
    ]
    return samples + variants, indices
