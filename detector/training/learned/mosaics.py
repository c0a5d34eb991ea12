"""Training pictures pieced together from random views of labelled photos.

The mosaic augmentation of Bochkovskiy, Wang and Liao ("YOLOv4", 2020), with pieces of any shape.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

from detector.training.augment import Variation, photograph
from detector.training.learned.photos import Labels, Photo
from taylorboost.media.images import Image
from taylorboost.vision.boxes import area, around, centres, clipped, pixels_under

Item = TypeVar("Item")

LEAST_VISIBLE = 0.35  # of an object that still counts
_ROUNDNESS = 0.6  # between an object that fills its box's corners (0) and an ellipse (1)
_LEAST_ZOOM = 0.6  # below it a photo is halved first, as detection does
_OVERHANG = 0.12  # of its size, by which the object in focus may leave a view
_GREY = 128, 128, 128
_WIDTH_BIAS = (0.8, 1.4)  # a factor for a piece's width, in choosing which side to cut
_VARIANT_ZOOMS = (-0.3, 0.25)  # as logarithms


class Placement(NamedTuple):
    """How a photo is laid on a piece of a mosaic."""

    photo: Photo
    zoom: float
    focus: NDArray[np.float64] | None = None
    """A box of the photo that must be in sight."""
    tilt: float = 0.0
    """In degrees."""
    keeps_shape: bool = False
    """Whether a box keeps its shape when it is tilted or cut off, as a face's does."""
    centre: NDArray[np.float64] | None = None
    """The point of the photo in the middle of the view, if that is not left to chance."""


def one_of(items: Sequence[Item], rng: np.random.Generator) -> Item:
    return items[int(rng.integers(len(items)))]


def pieces(
    width: int, height: int, least: int, chance: float, rng: np.random.Generator
) -> Iterator[tuple[int, int, int, int]]:
    """Cut a rectangle in two with this chance, and its parts likewise, down to `least` pixels."""
    waiting = [(0, 0, width, height)]
    while waiting:
        x, y, width, height = waiting.pop()
        is_wide = width * rng.uniform(*_WIDTH_BIAS) > height
        length = width if is_wide else height
        if length < 2 * least or rng.random() > chance:
            yield x, y, width, height
            continue
        cut = int(rng.integers(max(least, length // 4), min(length - least, 3 * length // 4) + 1))
        if is_wide:
            waiting += [(x, y, cut, height), (x + cut, y, width - cut, height)]
        else:
            waiting += [(x, y, width, cut), (x, y + cut, width, height - cut)]


def _view_centre(view: Placement, extent: NDArray, rng: np.random.Generator) -> NDArray[np.float64]:
    """The point of the photo in the middle of a view of this size, which stays inside if it can."""
    size = np.array(view.photo.image.shape[1::-1])
    if view.focus is None:
        wanted = size * rng.random(2)
    else:
        room = np.maximum(extent - view.focus[2:], 0) / 2 + _OVERHANG * view.focus[2:]
        wanted = centres(view.focus) + room * rng.uniform(-1, 1, 2)
    slack = np.abs(size - extent) / 2
    return np.clip(wanted, size / 2 - slack, size / 2 + slack)


def random_flips(variation: Variation, rng: np.random.Generator) -> NDArray[np.int64]:
    """For x and y: −1 to flip it, or else 1."""
    return np.where((rng.random(2) < 0.5) & (variation.mirror, variation.upend), -1, 1)


def warped(photo: Photo, centre: NDArray, linear: NDArray, size: NDArray, border: int) -> Image:
    """A picture of this size around a point of the photo, whose offsets `linear` transforms."""
    rows, columns = pixels_under(around(centre, np.abs(np.linalg.inv(linear)) @ (size + 4)))
    part: Any = photo.image[rows, columns]
    if not part.size:
        return np.full((*size[::-1], 3), _GREY, np.uint8)
    zoom, step = math.sqrt(abs(np.linalg.det(linear))), 1
    while zoom * step < _LEAST_ZOOM and min(part.shape[:2]) >= 4:
        width, height = part.shape[1] // 2, part.shape[0] // 2
        part = cv2.resize(
            part[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA
        )
        step *= 2
    shift = size / 2 - 0.5 + linear @ (np.array([columns.start, rows.start]) + step / 2 - centre)
    matrix = np.column_stack([linear * step, shift])
    result = cv2.warpAffine(part, matrix, size.tolist(), borderMode=border, borderValue=_GREY)
    return np.asarray(result, np.uint8)


def render(
    view: Placement, width: int, height: int, variation: Variation, rng: np.random.Generator
) -> Photo:
    """A view of this size through another camera, with the boxes that it shows."""
    photo, size = view.photo, np.array([width, height])
    stretch = math.exp(variation.warp * rng.standard_normal())
    zoom = view.zoom * np.array([stretch, 1 / stretch])
    centre = _view_centre(view, size / zoom, rng) if view.centre is None else view.centre
    turn = cv2.getRotationMatrix2D((0, 0), view.tilt, 1)[:, :2]
    linear = (zoom * random_flips(variation, rng))[:, None] * turn
    image = warped(photo, centre, linear, size, cv2.BORDER_CONSTANT)
    image = photograph(image, variation, rng, variation.grey_objects, variation.blur)

    boxes, class_id, is_ignored = photo.labels
    sides = boxes[:, 2:]
    bounds = sides @ np.abs(turn).T
    turned = bounds + _ROUNDNESS * (np.sqrt(sides**2 @ (turn**2).T) - bounds)
    sides = np.where(is_ignored[:, None], bounds, sides if view.keeps_shape else turned)
    boxes = around((centres(boxes) - centre) @ linear.T + size / 2, sides * zoom)
    visible = clipped(boxes, width, height)
    is_ignored = is_ignored | (area(visible) < LEAST_VISIBLE * area(boxes))
    boxes = np.where((view.keeps_shape & ~is_ignored)[:, None], boxes, visible)
    return Photo(image, Labels(boxes, class_id, is_ignored).select(area(visible) > 0))


def mosaic(
    layout: Iterable[tuple[int, int, int, int]],
    choose: Callable[[int, int, np.random.Generator], Placement],
    variation: Variation,
    rng: np.random.Generator,
) -> tuple[Image, Labels]:
    """Fill each piece of a layout with the view that `choose(width, height, rng)` gives."""
    layout = list(layout)
    width, height = np.max([(x + w, y + h) for x, y, w, h in layout], axis=0)
    image, labels = np.empty((height, width, 3), np.uint8), []
    for x, y, width, height in layout:
        piece = render(choose(width, height, rng), width, height, variation, rng)
        image[y : y + height, x : x + width] = piece.image[:, :]
        labels.append(piece.labels._replace(boxes=piece.labels.boxes + np.array([x, y, 0, 0])))
    return image, Labels(*map(np.concatenate, zip(*labels)))


def variant(photo: Photo, variation: Variation, rng: np.random.Generator) -> Photo:
    """The whole photo at a slightly other size, and through another camera."""
    zoom = math.exp(rng.uniform(*_VARIANT_ZOOMS))
    width, height = (max(round(zoom * side), 2) for side in photo.image.shape[1::-1])
    return render(Placement(photo, zoom), width, height, variation, rng)
