"""A labelled picture, as training and evaluation take it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from taylorboost.media.images import Image
from taylorboost.vision.boxes import Boxes, area, as_boxes, intersection

EVERY_CLASS = -1
"""The class of a region that is ignored whatever is detected there."""


def on_ignored_regions(
    boxes: Boxes, class_id: NDArray[np.int64], regions: Boxes, region_class_id: NDArray[np.int64]
) -> NDArray[np.bool_]:
    """Which detections lie at least half on a region that is ignored for their class."""
    is_covered = 2 * intersection(boxes[:, None], regions) >= area(boxes)[:, None]
    applies = (region_class_id == EVERY_CLASS) | (region_class_id == class_id[:, None])
    return np.asarray((is_covered & applies).any(axis=1))


@dataclass(frozen=True, eq=False)
class Scene:
    """A picture or its path, and its objects as x, y, width and height in pixels."""

    source: Path | Image
    boxes: Boxes = field(default_factory=lambda: as_boxes([]))
    ignored: Boxes = field(default_factory=lambda: as_boxes([]))
    """Regions in which a detection is neither right nor wrong."""
    is_crop: bool = False
    """Cut around one object, so what else it shows is unlabelled."""
    class_id: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))
    """For each of `boxes`, an index into the data set's names. Zeros, if not given."""
    ignored_class_id: tuple[int, ...] = ()
    """The classes of the first of `ignored`. The others, and -1, hold for every class."""
    title: str = "(array)"
    """What to call a picture that is no file."""

    def __post_init__(self) -> None:
        if not len(self.class_id):
            object.__setattr__(self, "class_id", np.zeros(len(self.boxes), np.int64))
        if len(self.class_id) != len(self.boxes):
            raise ValueError(f"{len(self.class_id)} classes for {len(self.boxes)} boxes")

    def excuses(self, boxes: Boxes, class_id: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Which of these detections are neither right nor wrong."""
        region_class_id = np.full(len(self.ignored), EVERY_CLASS)
        known = self.ignored_class_id[: len(self.ignored)]
        region_class_id[: len(known)] = known
        return on_ignored_regions(boxes, class_id, self.ignored, region_class_id)

    def only(self, chosen: NDArray[np.bool_]) -> Scene:
        """The scene with its other boxes ignored."""
        ignored = np.vstack([self.ignored, self.boxes[~chosen]])
        return replace(
            self, boxes=self.boxes[chosen], ignored=ignored, class_id=self.class_id[chosen]
        )

    def of_class(self, class_id: int) -> Scene:
        """The scene as if this class, now number 0, were the only one."""
        own = self.class_id == class_id
        return replace(self, boxes=self.boxes[own], class_id=0 * self.class_id[own])

    @property
    def name(self) -> str:
        return str(self.source) if isinstance(self.source, Path) else self.title
