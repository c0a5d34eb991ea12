"""Where a frame lies in the scene, which stays still as the camera turns."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from taylorboost.vision.boxes import Boxes


class CameraPose(NamedTuple):
    """The scene's coordinates are those of the first frame."""

    size: NDArray = np.ones(2)
    """The frame's width and height."""
    zoom: Boxes = np.ones(4)
    offset: Boxes = np.zeros(4)

    def in_frame(self, boxes: Boxes) -> Boxes:
        return (boxes + self.offset) * self.zoom

    def in_scene(self, boxes: Boxes) -> Boxes:
        return boxes / self.zoom - self.offset

    def shifted(self, pixels: NDArray) -> CameraPose:
        """After all that the frame shows has moved by so much in x and y."""
        return self._replace(offset=self.offset + np.append(pixels, (0, 0)) / self.zoom)

    def resized(self, size: NDArray) -> CameraPose:
        return CameraPose(size, self.zoom * np.tile(size / self.size, 2), self.offset)
