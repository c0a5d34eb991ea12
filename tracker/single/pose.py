"""Where an object lies, as the tracker sees it: a box that may be turned."""

from __future__ import annotations

import math
from typing import NamedTuple

from taylorboost.vision.boxes import Box


class Pose(NamedTuple):
    """A box by its centre and sides in pixels, turned clockwise by an angle in radians."""

    x: float
    y: float
    width: float
    height: float
    angle: float = 0.0

    def at(self, x: float, y: float) -> Pose:
        """The same shape, with its centre elsewhere."""
        return Pose(x, y, self.width, self.height, self.angle)

    def shifted(self, step: complex) -> Pose:
        """Moved by x + iy pixels."""
        return self.at(self.x + step.real, self.y + step.imag)

    def moved(self, across: float, down: float) -> Pose:
        """Moved along its own sides, by shares of them."""
        dx, dy = across * self.width, down * self.height
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        return self.at(self.x + cos * dx - sin * dy, self.y + sin * dx + cos * dy)

    def scaled(self, wider: float, taller: float) -> Pose:
        """With its sides multiplied by these factors."""
        return Pose(self.x, self.y, self.width * wider, self.height * taller, self.angle)

    def turned(self, angle: float) -> Pose:
        return Pose(self.x, self.y, self.width, self.height, self.angle + angle)

    def sizes_from(self, other: Pose) -> float:
        """The distance between their centres, in its own sizes."""
        return math.hypot(self.x - other.x, self.y - other.y) / self.size

    @property
    def centre(self) -> complex:
        """As x + iy, so that centres and velocities can be added and scaled."""
        return complex(self.x, self.y)

    @property
    def size(self) -> float:
        """The root of its area."""
        return math.sqrt(self.width * self.height)

    @property
    def box(self) -> Box:
        """The upright box around the ellipse that it holds."""
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        width = math.hypot(self.width * cos, self.height * sin)
        height = math.hypot(self.width * sin, self.height * cos)
        return self.x - width / 2, self.y - height / 2, width, height
