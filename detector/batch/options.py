"""The options that every command with a detector takes."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from detector.detector import Detector
    from detector.hiding.search import HidingSearch
    from taylorboost.jobs.cli import PlacedBox

_ONE_CLASS_MODELS = "face", "plate", "pedestrian"


def add_detection(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        action="append",
        help="face, plate, everyday, car, pedestrian or a model file; may be repeated",
    )
    parser.add_argument(
        "--label", action="append", metavar="NAME", help="report only this class; may be repeated"
    )
    parser.add_argument("--min-size", type=float, metavar="N", help="the least height, in pixels")
    parser.add_argument(
        "--max-size", type=float, metavar="N", help="the greatest height, in pixels"
    )
    parser.add_argument("--threshold", type=float, metavar="T", help="the least score, from 0 to 1")


@dataclass(frozen=True)
class DetectionOptions:
    """What `add_detection` asks for."""

    model: Sequence[str] = ()
    label: Sequence[str] = ()
    min_size: float | None = None
    max_size: float | None = None
    threshold: float | None = None
    rate: float | None = None
    hide: Sequence[PlacedBox] = ()
    keep: Sequence[PlacedBox] = ()
    """What the user adds to a hidden copy's patches, and whom they leave visible."""

    @property
    def models(self) -> Sequence[str]:
        """Those that were named; or else the shipped ones that find the labels; or else faces."""
        if self.model or not self.label:
            return self.model or ("face",)
        labels = (label.lower() for label in self.label)
        return tuple(
            dict.fromkeys(each if each in _ONE_CLASS_MODELS else "everyday" for each in labels)
        )

    @property
    def model_files(self) -> list[Path]:
        from detector.model import model_path

        return [model_path(name) for name in self.models]

    @property
    def limits(self) -> tuple[float | None, float | None, float | None]:
        return self.min_size, self.max_size, self.threshold

    def search(self, detector: Detector) -> HidingSearch:
        """For `--blur`: all that the detector finds, and with the default one also plates."""
        from detector.hiding.search import HidingSearch, with_plates

        return HidingSearch(
            detector if self.model or self.label else with_plates(detector), *self.limits
        )

    def load(self, threads: int | None) -> Detector:
        """The detector. Bad options are refused here, once, and not for each file."""
        from detector.detector import Detector, check_threshold

        detector = Detector.load(self.models, threads, self.label)
        detector.size_ranges(self.min_size, self.max_size)
        check_threshold(self.threshold)
        return detector
