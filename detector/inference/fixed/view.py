"""The two stages that find one class at one aspect ratio."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from detector.inference.scores import scores_of
from detector.inference.stage import RefiningStage


class View(NamedTuple):
    """The object at one shape. A coarse stage scans for it, and a fine one verifies it."""

    proposer: RefiningStage
    verifier: RefiningStage
    symmetric: bool = False
    """Whether the verifier knows the object's mirror image too."""
    tilt: float = 0.0
    """The standard deviation of the tilts that it was trained on, in radians."""
    centre: float = 0.0
    spread: float = 1.0
    usual_height: float = 1.0
    height_weight: float = 0.0
    """Spreads that a detection loses for each squared logarithm of its height over the usual."""
    height_limit: float = 0.0
    """The most that it loses so, or a sure detection of an unusual size would not pass."""
    class_id: int = 0

    def size_penalty(self, heights: NDArray[np.float64]) -> NDArray[np.float64]:
        misfit = self.height_weight * np.log(heights / self.usual_height) ** 2
        return self.spread * np.minimum(misfit, self.height_limit)

    def scores(self, sums: NDArray) -> NDArray[np.float64]:
        return scores_of(sums, self.centre, self.spread)
