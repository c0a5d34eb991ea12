"""The training sets as photos. docs/data.md describes the folders."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from detector.annotations.scenes import Scene
from detector.training.learned.photos import Labels, Photo
from detector.training.learned.split import Split
from taylorboost.media.images import Image, read_image
from taylorboost.storage.files import IMAGE_SUFFIXES, files_in
from taylorboost.vision.boxes import as_boxes

_TILES_ACROSS = 10  # a sheet


def pictures(folder: Path) -> list[Path]:
    return sorted(map(Path, files_in(folder, IMAGE_SUFFIXES)))


def tiles(folder: Path) -> list[Image]:
    """From a folder of sheets."""
    rows = (row for path in pictures(folder) for row in np.vsplit(read_image(path), _TILES_ACROSS))
    return [tile for row in rows for tile in np.hsplit(row, _TILES_ACROSS)]


def crops(images: Sequence[Image], box: Sequence[float], class_id: int = 0) -> list[Photo]:
    """Pictures of one size, with one object each. Whatever else they show is unlabelled."""
    scene = Scene(images[0], as_boxes(box), is_crop=True, class_id=np.array([class_id]))
    labels = Labels.of(scene, (images[0].shape[1], images[0].shape[0]))
    return [Photo(image, labels) for image in images]


def lot(path: Path | str, lots: int) -> int:
    """A number below `lots` that depends on nothing but a photo's name."""
    return zlib.crc32(f"held out {Path(path).stem}".encode()) % lots


def split_by(photos: Sequence[Photo], is_held_out: Sequence[bool]) -> Split:
    held_out = {index: photo for index, photo in enumerate(photos) if is_held_out[index]}
    training = {index: photo for index, photo in enumerate(photos) if not is_held_out[index]}
    return Split(training, held_out, {index: rank % 2 for rank, index in enumerate(held_out)})
