"""Groups of near-duplicate pictures. A figure holds only if whole groups are held out."""

from __future__ import annotations

import re
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from taylorboost.media.images import Image

_THUMBNAIL = 12  # pixels a side
_ALIKE = 0.9  # the correlation from which two thumbnails are near duplicates
_LARGEST_SHARE = 0.5  # of the pictures, that one group may hold
_EXPORTED_COPY = re.compile(r"\.rf\.[0-9a-f]{32}.*")  # Roboflow's variants of one picture


def thumbnail(image: Image) -> NDArray[np.float32]:
    """The layout of light and dark, with unit length, less what a mere sky and ground explain."""
    small = cv2.resize(image, (_THUMBNAIL,) * 2, interpolation=cv2.INTER_AREA).mean(2, np.float32)
    small -= small.mean(axis=1, keepdims=True)
    return small / (np.linalg.norm(small) + 1e-3)


def near_duplicates(
    thumbnails: NDArray[np.float32], names: Sequence[str], counted: ArrayLike = True
) -> NDArray[np.int64]:
    """Each picture's group: those that look alike, also mirrored, or are copies by their names.

    A group with most of the `counted` pictures, such as one video, is cut into its earlier and
    later half.
    """
    count = len(thumbnails)
    plain, mirrored = thumbnails.reshape(count, -1), thumbnails[..., ::-1].reshape(count, -1)
    firsts: dict[str, int] = {}
    pairs = [
        np.array([[index], [firsts.setdefault(_EXPORTED_COPY.sub("", name), index)]])
        for index, name in enumerate(names)
        if _EXPORTED_COPY.search(name)
    ]
    for start in range(0, count, 256):
        part = plain[start : start + 256]
        alike = np.maximum(part @ plain.T, part @ mirrored.T) > _ALIKE
        # Linking each to its first and last match keeps a long video from costing its square.
        found = np.flatnonzero(alike.any(axis=1))
        for other in (alike.argmax(axis=1), count - 1 - alike[:, ::-1].argmax(axis=1)):
            pairs.append(np.array([start + found, other[found]]))
    links = np.hstack(pairs)
    groups = connected_components(coo_array((np.ones(links.shape[1]), links), (count, count)))[1]
    counted = np.broadcast_to(counted, count)
    largest = np.flatnonzero(counted & (groups == np.bincount(groups, counted).argmax()))
    if len(largest) > _LARGEST_SHARE * counted.sum():
        groups[largest[len(largest) // 2 :]] = count
    return np.unique(groups, return_inverse=True)[1]


def divide(groups: NDArray[np.int64], counts: NDArray[np.int64], share: float) -> NDArray[np.bool_]:
    """Choose whole groups that hold about this share of each class of `counts[picture, class]`."""
    counts = np.column_stack([counts, counts.sum(axis=1) == 0])
    groups = np.unique(groups, return_inverse=True)[1]
    shares = np.zeros((groups.max() + 1, counts.shape[1]))
    np.add.at(shares, groups, counts / np.maximum(counts.sum(axis=0), 1))
    is_chosen = np.zeros(len(shares), bool)
    lack = np.zeros(counts.shape[1])  # of the chosen groups, among those dealt out so far
    for group in np.argsort(-shares.sum(axis=1), kind="stable"):
        lack += share * shares[group]
        is_chosen[group] = (lack - shares[group] / 2) @ shares[group] > 0
        if is_chosen[group]:
            lack -= shares[group]
    return is_chosen[groups]
