"""The pictures and labels that training keeps, each no larger than the networks can use."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from detector.annotations.scenes import EVERY_CLASS, Scene, on_ignored_regions
from detector.training import groups
from taylorboost.compute.threads import stream, wait_for_room
from taylorboost.media.images import Image, image_size, read_reduced
from taylorboost.media.spool import Spool, SpooledImage
from taylorboost.vision.boxes import Boxes


class Labels(NamedTuple):
    boxes: Boxes
    class_id: NDArray[np.int64]
    is_ignored: NDArray[np.bool_]
    """Marks the regions in which a detection is neither right nor wrong."""

    @classmethod
    def of(cls, scene: Scene, size: tuple[int, int]) -> Labels:
        """A crop's surroundings are unlabelled, so they are ignored."""
        surroundings = np.tile([0, 0, *size], (int(scene.is_crop), 1))
        boxes = np.vstack([scene.boxes, scene.ignored, surroundings])
        class_id = np.full(len(boxes), EVERY_CLASS)
        known = [*scene.class_id, *scene.ignored_class_id]
        class_id[: len(known)] = known
        return cls(boxes, class_id, np.arange(len(boxes)) >= len(scene.boxes))

    def select(self, chosen: NDArray) -> Labels:
        return Labels(*(column[chosen] for column in self))

    def excuses(self, box: Boxes, classes: int) -> NDArray[np.bool_]:
        """For each class, whether this box lies at least half on one of its ignored regions."""
        regions = self.select(self.is_ignored)
        return on_ignored_regions(box[None], np.arange(classes), regions.boxes, regions.class_id)


class Photo(NamedTuple):
    image: Image | SpooledImage
    labels: Labels

    @property
    def has_objects(self) -> bool:
        return not self.labels.is_ignored.all()

    def as_scene(self, min_size: float = 0) -> Scene:
        """Objects less than `min_size` tall become ignored."""
        boxes, class_id, is_ignored = self.labels
        is_ignored = is_ignored | (boxes[:, 3] < min_size)
        return Scene(
            self.image[:, :],
            boxes[~is_ignored],
            boxes[is_ignored],
            class_id=class_id[~is_ignored],
            ignored_class_id=tuple(class_id[is_ignored].tolist()),
        )


class KeptScenes(NamedTuple):
    """One of each for every scene."""

    photos: list[Photo]
    scales: NDArray[np.float64]
    """The photo's pixels for one of the scene's."""
    thumbnails: NDArray[np.float32]


def size_of(scene: Scene) -> tuple[int, int]:
    """The picture's width and height."""
    if isinstance(scene.source, Path):
        return image_size(scene.source)
    return scene.source.shape[1], scene.source.shape[0]


def keep_scenes(
    scenes: Sequence[Scene], scales: NDArray[np.float64], spool: Spool, threads: int,
    advance: Callable[[], object] = lambda: None,
) -> KeptScenes:  # fmt: skip
    """Each scene times its scale, with every one of its boxes."""

    def read(index: int) -> tuple[Image, Labels]:
        scene, scale = scenes[index], scales[index]
        if isinstance(scene.source, Path):
            image, _, size = read_reduced(scene.source, 1 / scale)
        else:
            image, size = scene.source, size_of(scene)
        wanted = np.maximum(np.rint(np.multiply(size, scale)), 2).astype(int)
        wait_for_room(int(wanted.prod()))
        way = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
        image = np.asarray(cv2.resize(image, wanted.tolist(), interpolation=way), np.uint8)
        labels = Labels.of(scene, size)
        return image, labels._replace(boxes=labels.boxes * np.tile(wanted / size, 2))

    photos, thumbnails = [], []
    for image, labels in stream(read, range(len(scenes)), threads):
        photos.append(Photo(spool.keep(image), labels))
        thumbnails.append(groups.thumbnail(image))
        advance()
    return KeptScenes(photos, scales, np.array(thumbnails))
