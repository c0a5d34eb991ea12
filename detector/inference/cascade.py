"""What a detector needs of a cascade, whether its channels are fixed or learned."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple, Protocol, Self

from detector.inference.scores import RawDetections
from taylorboost.vision.octaves import Octaves

SIZE_TOLERANCE = 0.8
"""A box's height is an estimate, so it may miss the wanted range by this factor."""


class HeightRange(NamedTuple):
    """The heights of the objects to detect, in the pixels of the picture that is searched."""

    least: float
    most: float

    def filter(self, detections: RawDetections) -> RawDetections:
        heights = detections.boxes[:, 3]
        least, most = self.least * SIZE_TOLERANCE, self.most / SIZE_TOLERANCE
        return detections.select((heights >= least) & (heights <= most))


class Cascade(Protocol):
    @property
    def detail(self) -> float:
        """The height in pixels beyond which an object shows this cascade nothing more."""

    def grain(self, min_size: float) -> float:
        """A picture that is cut at multiples of so many pixels is sampled as the whole one is."""

    def scan_key(self, min_size: float) -> Hashable:
        """Cascades with equal keys need only one pass of a network between them."""

    @classmethod
    def detect_together(
        cls,
        cascades: Sequence[tuple[Self, HeightRange]],
        octaves: Octaves,
        reduction: float,
        threads: int,
    ) -> list[RawDetections]:
        """Each cascade's detections in one picture, which has been shrunk by `reduction`.

        Cascades of one kind run together, because they can share the costly channels.
        """
