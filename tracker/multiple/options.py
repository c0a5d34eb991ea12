"""The options that every command with a `MultiTracker` takes."""

from __future__ import annotations

import argparse
from dataclasses import dataclass
from typing import TYPE_CHECKING

from detector.batch.options import DetectionOptions, add_detection
from taylorboost.jobs import cli

if TYPE_CHECKING:
    from detector.detector import Detector
    from tracker.multiple.tracker import MultiTracker


def add_tracking(parser: argparse.ArgumentParser, detect_every: int | None = None) -> None:
    add_detection(parser)
    cli.add_rate(parser)
    parser.add_argument(
        "--detect-every",
        type=int,
        default=detect_every,
        metavar="N",
        help=f"detect on every Nth frame; default: {detect_every or 'as often as needed'}",
    )
    parser.add_argument(
        "--scan-all", action="store_true", help="also detect where a frame has not changed"
    )
    cli.add_loss(parser)


@dataclass(frozen=True)
class TrackingOptions(DetectionOptions):
    """What `add_tracking` asks for."""

    detect_every: int | None = None
    scan_all: bool = False
    loss: str = "laplace"
    order: str | None = None

    def load(self, threads: int | None) -> Detector:
        self.tracker(detector := super().load(threads))  # refuses bad options
        return detector

    def tracker(self, detector: Detector) -> MultiTracker:
        """A new tracker, for one clip."""
        from tracker.multiple.tracker import MultiTracker

        return MultiTracker(
            detector,
            loss=self.loss,
            order=self.order,
            min_size=self.min_size,
            max_size=self.max_size,
            threshold=self.threshold,
            detect_every=self.detect_every,
            scan_all=self.scan_all,
        )
