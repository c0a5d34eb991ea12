"""What has moved in the search window since the last frame, apart from the camera.

It singles out an object whose looks change fast, or that is too small to have any. For one that
stands still it says nothing, so boosting has to find out what it is worth in each clip.
"""

from __future__ import annotations

import math

import cv2
import numpy as np

from taylorboost.matrices import Singles
from tracker.features import Pose, Surroundings
from tracker.spectra import CELLS, POINTS

NOISE, CLUTTER, STILL_CAMERA = 1.5, 3.0, 2.0
"""In grey levels: a change counts half at `NOISE` plus `CLUTTER` times the window's mean change.
What is nearly as well explained by a still camera is not taken for motion either."""
_DISTANCES = (np.arange(CELLS) - POINTS) ** 2
_SURROUND = cv2.createHanningWindow((CELLS, CELLS), cv2.CV_32F) ** 0.3
_SURROUND *= -np.expm1(-(_DISTANCES + _DISTANCES[:, None]) / 200)
"""The camera's motion is measured around the object, not on it."""


class Snapshot:
    """A grey copy of the surroundings, which outlives the caller's frame."""

    def __init__(self, surroundings: Surroundings) -> None:
        self._grey = cv2.cvtColor(surroundings.pixels, cv2.COLOR_BGR2GRAY)
        self._placement = surroundings.placement

    def cells(self, window: Pose, shift: tuple[float, ...] = (0.0, 0.0)) -> Singles:
        """The window's cells, with the picture moved by `shift` cells."""
        left, top, reduction = self._placement
        across, down = (side / (4 * POINTS * reduction) for side in window[2:4])
        cos, sin = math.cos(window.angle), math.sin(window.angle)
        column, row = (2 * (POINTS + each) + 0.5 for each in shift)
        rows = [
            (dx, dy, middle / reduction - 0.5 - dx * column - dy * row)
            for dx, dy, middle in (
                (across * cos, -down * sin, window.x - left),
                (across * sin, down * cos, window.y - top),
            )
        ]
        samples = cv2.warpAffine(
            self._grey,
            np.array(rows),
            (2 * CELLS, 2 * CELLS),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        return cv2.resize(samples, (CELLS, CELLS), interpolation=cv2.INTER_AREA).astype(np.float32)


def motion(before: Snapshot, now: Snapshot, window: Pose) -> Singles:
    """For each cell of the window, from 0 to 1."""
    old, new = before.cells(window), now.cells(window)
    shift, _ = cv2.phaseCorrelate(*((each - cv2.mean(each)[0]) * _SURROUND for each in (old, new)))
    change = np.minimum(
        cv2.absdiff(new, before.cells(window, shift)), cv2.absdiff(new, old) + STILL_CAMERA
    )
    return change / (change + (NOISE + CLUTTER * cv2.mean(change)[0]))
