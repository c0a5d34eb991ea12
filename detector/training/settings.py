"""What a user may choose about training, and what training gives back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from detector.annotations.scenes import Scene
from detector.evaluation.metrics import Outcome
from detector.model.model import MIN_SIZE_LIMIT, Model
from detector.training.augment import Variation
from taylorboost.boosting.losses import choose
from taylorboost.storage.files import PathLike
from taylorboost.vision.channels import CHANNEL_SETS

LEAST_OBJECTS = 12  # of a class, to learn it
LEAST_EFFORT = 0.01
MOST_EFFORT = 1000
SMALLEST_SHARE = 0.02  # of the labelled objects, which may be too small to learn
_SIZE_MARGIN = 0.75  # the least height that is searched, as a share of those objects'


@dataclass(frozen=True)
class Settings:
    """What is left at None is chosen from the data."""

    loss: Any = "laplace"
    order: str | None = None
    channels: str | None = None
    """"learned", or fixed ones: "colour", "edges" (no colour) or "grey" (the paper's setting)."""
    effort: float | None = None
    haste: float = 1.0
    """Multiplies the share of objects that early rejection may cost, for a faster detector."""
    context: float = 1.5
    """The most cells around the object that the verifier sees."""
    seed: int = 0
    variation: Variation = field(default_factory=Variation)
    min_size: float | None = None
    start: PathLike | None = None
    """An earlier model whose networks go on learning."""
    learns_held_out: bool = True
    """Whether the networks end by learning from the held-out pictures too."""
    aspects: tuple[float, ...] | None = None
    """The views' widths over their heights."""

    def __post_init__(self) -> None:
        choose(self.loss, self.order)
        if self.channels not in (None, "learned", *CHANNEL_SETS):
            raise ValueError(f"the channels must be one of learned, {', '.join(CHANNEL_SETS)}")
        if self.effort is not None and not LEAST_EFFORT <= self.effort <= MOST_EFFORT:
            raise ValueError(
                f"the effort must lie from {LEAST_EFFORT} to {MOST_EFFORT}, not {self.effort}"
            )
        if not 0 < self.haste <= 10:
            raise ValueError(f"the haste must lie above 0 and up to 10, not {self.haste}")
        if not 0 <= self.context <= 4:
            raise ValueError(f"the context must lie from 0 to 4 cells, not {self.context}")
        if self.start and self.channels not in (None, "learned"):
            raise ValueError("only training on learned channels can go on from an earlier model")
        if self.seed < 0:
            raise ValueError("the seed must not be negative")


class Trained(NamedTuple):
    model: Model
    held_out: list[Outcome]
    groups: NDArray[np.int64]
    """For each outcome, a number that it shares with its near duplicates."""
    fit: Sequence[Outcome] = ()
    """Outcomes on some of the pictures that it learned from."""


def smallest_class(scenes: Sequence[Scene], sizes: NDArray, quantile: float) -> float:
    """The least of the classes' quantiles of `sizes`, so that a rare, small class counts too."""
    class_id = np.concatenate([scene.class_id for scene in scenes])
    return min(float(np.quantile(sizes[class_id == each], quantile)) for each in set(class_id))


def size_range(scenes: Sequence[Scene], settings: Settings) -> tuple[float, float | None]:
    """The least and greatest height to look for. Crops do not tell the greatest."""
    boxes = np.vstack([scene.boxes for scene in scenes])
    if any(scene.is_crop for scene in scenes):
        usual = 30 * float(np.median(np.sqrt(boxes[:, 3] / boxes[:, 2])))
        smallest = float(np.quantile(boxes[:, 3], SMALLEST_SHARE))
        return settings.min_size or max(min(usual, smallest), MIN_SIZE_LIMIT), None
    smallest = smallest_class(scenes, boxes[:, 3], SMALLEST_SHARE)
    least = settings.min_size or max(_SIZE_MARGIN * smallest, MIN_SIZE_LIMIT)
    return least, 2 * max(float(boxes[:, 3].max()), least)
