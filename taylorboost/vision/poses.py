"""Boxes in the form in which they are best averaged and filtered.

A *pose* is the x and y of a box's centre, and the logarithms of its width and height. Everything
here takes one, or a stack of them.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from taylorboost.vision.boxes import Boxes, centres

Floats = NDArray[np.float64]

CENTRE = np.s_[..., :2]
SIDES = np.s_[..., 2:]


def poses_of(boxes: Boxes) -> Floats:
    return np.concatenate([centres(boxes), np.log(boxes[SIDES])], axis=-1)


def boxes_of(poses: Floats) -> Boxes:
    sides = np.exp(poses[SIDES])
    return np.concatenate([poses[CENTRE] - sides / 2, sides], axis=-1)


def sizes_of(poses: Floats) -> Floats:
    """The square root of each box's area."""
    return np.exp((poses[..., 2] + poses[..., 3]) / 2)
