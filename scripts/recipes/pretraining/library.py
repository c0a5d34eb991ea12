"""All photos in the GPU's memory, with their labels and their descriptions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from scripts.recipes.classes import COCO_CLASSES
from scripts.recipes.pretraining.teachers import DESCRIPTION_LENGTH, PATCHES, Labels, Teachers

LABELS_A_PHOTO = 40
_LEAST_CERTAINTY = 0.05
_SAME_OBJECT = 0.7  # IoU
_COMMON = 0.06  # a class in a smaller share of the photos has them drawn more often
_WEIGHT_RANGE = 0.6, 2.5  # of an object, from the commonest class to the rarest
_EMPTY_WEIGHT = 0.35  # of a photo without objects


class LabelledPhoto(NamedTuple):
    image: np.ndarray
    corners: np.ndarray
    """Of the set's own labels, as shares of the width and height."""
    classes: np.ndarray
    labelled_classes: Sequence[int]
    """Those of which the set labels every object."""


def areas(corners: Tensor) -> Tensor:
    return (corners[..., 2] - corners[..., 0]).clamp(min=0) * (
        corners[..., 3] - corners[..., 1]
    ).clamp(min=0)


def intersection(first: Tensor, second: Tensor) -> Tensor:
    """As corners, which may enclose nothing."""
    low = torch.maximum(first[..., :2], second[..., :2])
    return torch.cat([low, torch.minimum(first[..., 2:], second[..., 2:])], -1)


def iou(first: Tensor, second: Tensor) -> Tensor:
    shared = areas(intersection(first, second))
    return shared / (areas(first) + areas(second) - shared + 1e-9)


def picked(labels: Labels, indices: Tensor) -> Labels:
    """For each photo, the labels with these indices."""
    return Labels(*(column.take_along_dim(indices[..., None], 1) for column in labels))


def _merged(photos: Sequence[LabelledPhoto], taught: Labels) -> Labels:
    """A set's own labels overrule the teacher's. Of the teacher's duplicates the surest stays."""
    corners = np.zeros((len(photos), LABELS_A_PHOTO, 4), np.float32)
    classes = np.zeros((len(photos), LABELS_A_PHOTO, 2), np.int64)
    certainties = np.zeros((len(photos), LABELS_A_PHOTO, 2), np.float32)
    is_open = np.ones((len(photos), len(COCO_CLASSES)), bool)
    for index, photo in enumerate(photos):
        count = min(len(photo.classes), LABELS_A_PHOTO)
        corners[index, :count] = photo.corners[:count]
        classes[index, :count] = photo.classes[:count, None]
        certainties[index, :count, 0] = 1
        is_open[index, list(photo.labelled_classes)] = False
    device = taught.corners.device
    own = Labels(*(torch.from_numpy(each).to(device) for each in (corners, classes, certainties)))
    counts = torch.from_numpy(is_open).to(device).gather(1, taught.classes.flatten(1))
    taught = taught._replace(certainties=taught.certainties * counts.view_as(taught.classes))
    both = Labels(*(torch.cat(columns, 1) for columns in zip(own, taught)))
    total = both.certainties.sum(-1)
    overlaps = iou(both.corners[:, :, None], both.corners[:, None])
    is_rival = both.classes[:, :, None, 0] == both.classes[:, None, :, 0]
    is_rival[:, LABELS_A_PHOTO:, :LABELS_A_PHOTO] = True
    is_beaten = is_rival & (overlaps > _SAME_OBJECT) & (total[:, None] > total[:, :, None])
    is_kept = ~is_beaten.any(-1) & (total > _LEAST_CERTAINTY)
    both = both._replace(certainties=both.certainties * is_kept[..., None])
    return picked(both, (total * is_kept).topk(LABELS_A_PHOTO).indices)


class Library:
    """Has room for so many photos, with so many pixels in all."""

    def __init__(self, photos: int, pixels: int, device: torch.device) -> None:
        def zeros(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
            return torch.zeros(shape, dtype=dtype, device=device)

        self.pixels = zeros(pixels, dtype=torch.int32)
        """Blue, green and red in the low bytes; photo after photo, row after row."""
        self.starts = zeros(photos, dtype=torch.int64)
        self.sizes = zeros(photos, 2)
        """Width and height."""
        self.labels = Labels(
            zeros(photos, LABELS_A_PHOTO, 4),
            zeros(photos, LABELS_A_PHOTO, 2, dtype=torch.int64),
            zeros(photos, LABELS_A_PHOTO, 2),
        )
        """With corners in pixels."""
        self.descriptions = zeros(photos, PATCHES, PATCHES, DESCRIPTION_LENGTH, dtype=torch.float16)
        self.label_weights = zeros(photos, LABELS_A_PHOTO)
        """How much each object deserves to be in view: sure ones of rare classes most."""
        self._chance_ends = zeros(photos)
        self.count, self._pixel_count = 0, 0

    def add(self, photos: Sequence[LabelledPhoto], teachers: Teachers) -> None:
        device, rows = self.pixels.device, slice(self.count, self.count + len(photos))
        colours = torch.from_numpy(np.concatenate([p.image.reshape(-1, 3) for p in photos]))
        colours = colours.to(device)
        sizes = torch.tensor([photo.image.shape[1::-1] for photo in photos])
        counts = sizes.prod(1)
        stored = self.pixels[self._pixel_count : self._pixel_count + len(colours)]
        stored.view(torch.uint8).view(-1, 4)[:, :3] = colours
        self.starts[rows] = self._pixel_count + counts.cumsum(0) - counts
        self.sizes[rows] = sizes
        images = [
            part.view(photo.image.shape)
            for part, photo in zip(colours.split(counts.tolist()), photos)
        ]
        labels = _merged(photos, teachers.label(images))
        labels = labels._replace(corners=labels.corners * self.sizes[rows, None].repeat(1, 1, 2))
        for column, values in zip(self.labels, labels):
            column[rows] = values
        self.descriptions[rows] = teachers.describe(images)
        self.count, self._pixel_count = rows.stop, self._pixel_count + len(colours)
        self._weigh()

    def _weigh(self) -> None:
        """The repeat factors of Gupta, Dollár and Girshick, "LVIS" (CVPR 2019)."""
        classes, certainty = self.labels.classes[..., 0], self.labels.certainties[..., 0]
        present = certainty.new_zeros(len(classes), len(COCO_CLASSES))
        present.scatter_reduce_(1, classes, certainty, "amax")
        shares = (present.sum(0) + 1) / self.count
        self.label_weights[:] = certainty * (_COMMON / shares).sqrt().clamp(*_WEIGHT_RANGE)[classes]
        chances = self.label_weights.amax(1).clamp(min=_EMPTY_WEIGHT)
        chances[self.count :] = 0
        self._chance_ends[:] = chances.cumsum(0) / chances.sum()

    def draw(self, *shape: int) -> Tensor:
        """Random photos."""
        places = torch.rand(shape, device=self.pixels.device)
        return torch.searchsorted(self._chance_ends, places).clamp(max=self.count - 1)

    def labels_of(self, photos: Tensor) -> Labels:
        return Labels(*(column[photos] for column in self.labels))
