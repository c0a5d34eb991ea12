"""What `tracker.count` was asked for, and the checks of it."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from taylorboost.media.video import Clip
from taylorboost.storage.files import IMAGE_SUFFIXES, PathLike, suffix_of
from taylorboost.storage.outputs import Command, check_outputs
from tracker.multiple.options import TrackingOptions


@dataclass(frozen=True)
class Request:
    """What the command was asked for, under the names of its options."""

    source: str
    output: PathLike | None = None
    occupancy: PathLike | None = None
    layout: str | None = None
    save_layout: PathLike | None = None
    draw: PathLike | None = None
    plot: PathLike | None = None
    show: bool = False
    overwrite: bool = False
    give_up: float = math.inf
    threads: int | None = None

    def __post_init__(self) -> None:
        if not self.give_up >= 0:
            raise ValueError(f"--give-up is a number of seconds from 0, not {self.give_up}")
        if self.plot and suffix_of(self.plot) not in IMAGE_SUFFIXES | {".svg", ".pdf"}:
            raise ValueError(f"{self.plot}: give the plot a suffix such as .png, .svg or .pdf")

    def with_outputs(self, clip: Clip, options: TrackingOptions) -> Request:
        """With each file as a checked `Output`, except live rows, which replace nothing."""
        command = Command("live count" if clip.is_live else "count", self.overwrite)
        request = replace(
            self,
            save_layout=command.output(self.save_layout, "--save-layout"),
            draw=command.output(self.draw, "--draw"),
            plot=command.output(self.plot, "--plot"),
        )
        if not clip.is_live:
            occupancy = command.output(self.occupancy, "--occupancy")
            request = replace(request, output=command.output(self.output), occupancy=occupancy)
        check_outputs(
            [request.output, request.occupancy, request.save_layout],
            [request.source, request.layout, *options.model_files, *clip.files],
            [request.draw, request.plot],
        )
        return request
