"""What `tracker.count` was asked for, and the checks of it."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, time
from pathlib import Path

from taylorboost.jobs.companions import in_users_folder
from taylorboost.jobs.inputs import Takes, find_inputs, with_lists_read
from taylorboost.media.footage import Footage, guessed_start
from taylorboost.media.sources import is_camera, is_stream
from taylorboost.media.video import Clip, Watch
from taylorboost.storage.files import IMAGE_SUFFIXES, PathLike, is_signed, resolved, suffix_of
from taylorboost.storage.outputs import Command, check_outputs, identity
from tracker.counting.bookmark import Bookmark
from tracker.counting.survey.clock import MINUTE, Clock, given_clock
from tracker.multiple.options import TrackingOptions

USUAL_INTERVAL = 15 * MINUTE


@dataclass(frozen=True)
class CountRequest:
    """What the command was asked for, under the names of its options."""

    sources: Sequence[str]
    output: PathLike | None = None
    occupancy: PathLike | None = None
    totals: PathLike | None = None
    every: int | None = None
    start: datetime | time | None = None
    layout: str | None = None
    save_layout: PathLike | None = None
    grid: PathLike | None = None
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
        if self.every and not (self.totals or self.plot):
            raise ValueError("--every sets the intervals of --totals and --plot: give one of those")
        if len(self.sources) > 1 and any(map(_is_remote, self.sources)):
            raise ValueError("a camera or stream is counted by itself, without other sources")

    @property
    def totals_every(self) -> int:
        return self.every or USUAL_INTERVAL

    @property
    def title(self) -> str:
        first, *others = (resolved(each).name for each in self.sources)
        return f"{first} and {len(others)} more" if others else first

    @property
    def bookmark(self) -> Bookmark | None:
        rows = self.output or self.occupancy
        return Bookmark(rows, self.sources[0]) if rows else None

    @property
    def checkpoint(self) -> Path:
        """Beside the first file of results; with none, in the user's own folder."""
        for path in filter(None, (self.output, self.totals, self.occupancy, self.plot)):
            if Path(path).is_file() or not Path(path).exists():  # and not a pipe or a device
                return Path(f"{resolved(path)}.partial")
        return in_users_folder(f"{resolved(self.sources[0])}.partial")

    def open_clip(self, threads: int, rate: float | None) -> Clip:
        """The camera or stream; or all the files, each once, as one recording."""
        if _is_remote(source := self.sources[0]):
            watch = Watch(self.give_up, self.bookmark.read() if self.bookmark else None)
            return Clip(source, threads, watch, rate, keeps_leaps=True)
        names = with_lists_read(self.sources)
        found = [each.name for name in names for each in find_inputs(name, Takes.CLIPS, Counter())]
        if len(found) > 1:  # an earlier run's drawn copy may lie among them
            found = [name for name in found if name in names or not is_signed(name)] or found
        return Footage.of(list({identity(name): name for name in found}.values()), threads, rate)

    def clock_of(self, clip: Clip) -> Clock:
        """Call it once a frame has been read."""
        if clip.feed:
            if self.start:
                raise ValueError("--start is for recordings: a live source has the time of day")
            return Clock(clip.feed.time_of_day(0).timestamp(), "this computer's clock")
        clock = Clock(datetime.now().timestamp(), "the time of this run", is_guess=True)
        if isinstance(clip, Footage):
            start = clip.starts[0] or guessed_start(clip.parts[0])
            clock = Clock(
                start.timestamp, f"the file's {start.source}", is_guess=not clip.starts[0]
            )
        return given_clock(self.start, clock.at(0).date()) if self.start else clock

    def with_outputs(self, clip: Clip, options: TrackingOptions) -> CountRequest:
        """With each file as a checked `Output`, except live rows, which replace nothing."""
        command = Command("live count" if clip.is_live else "count", self.overwrite)
        request = replace(
            self,
            totals=command.output(self.totals, "--totals"),
            save_layout=command.output(self.save_layout, "--save-layout"),
            grid=command.output(self.grid, "--grid"),
            draw=command.output(self.draw, "--draw"),
            plot=command.output(self.plot, "--plot"),
        )
        if not clip.is_live:
            occupancy = command.output(self.occupancy, "--occupancy")
            request = replace(request, output=command.output(self.output), occupancy=occupancy)
        check_outputs(
            [request.output, request.occupancy, request.totals, request.save_layout],
            [*self.sources, clip.source, *clip.files, request.layout, *options.model_files],
            [request.grid, request.draw, request.plot],
        )
        return request


def _is_remote(source: str) -> bool:
    return is_stream(source) or (is_camera(source) and not Path(source).is_dir())
