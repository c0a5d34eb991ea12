"""The whole of `python -m tracker.count`, as one call."""

from __future__ import annotations

import contextlib
import datetime
import itertools
import logging
import math
import shlex
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from taylorboost.jobs import cli
from taylorboost.jobs.progress import progress
from taylorboost.media.camera import Feed, LiveSource
from taylorboost.media.display import Display, has_display
from taylorboost.media.images import Image
from taylorboost.media.playback import late_output
from taylorboost.media.video import Frame
from taylorboost.storage.files import IMAGE_SUFFIXES, PathLike, suffix_of
from taylorboost.storage.outputs import Command, check_outputs
from taylorboost.storage.records import csv_line
from tracker.counting.counter import Counter, Event
from tracker.counting.drawing import draw_counts
from tracker.counting.editor import Editor
from tracker.counting.layout import Layout
from tracker.counting.plot import History
from tracker.counting.report import OCCUPANCY_HEADING, STYLES, record_of, rows_to, summary
from tracker.multiple.drawing import Trails
from tracker.multiple.hindsight import Moment, follow_frames
from tracker.multiple.options import TrackingOptions

log = logging.getLogger(__name__)

_BREAK = 5.0  # seconds without a live frame, after which nobody is known again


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


def count(request: Request, options: TrackingOptions, layout: Layout, style: str) -> None:
    """Count in a clip, stream or camera. An empty layout is drawn with the mouse."""
    detector = options.load(request.threads)
    feed = Feed(request.source, request.give_up, detector.threads)
    _check(request)
    window = cli.window(request.show)
    if not any(layout[:2]) and not has_display():
        raise ValueError("give a --line, a --zone or a --layout: there is no display to draw on")
    frames: Iterator[Frame] = iter(feed if feed.can_wait else LiveSource(feed, has_backlog=True))
    first = next(frames)
    request = _with_outputs(request, feed, options)  # only now is a stream known to be live
    clock = _Clock(feed.is_live)
    if not any(layout[:2]):
        layout = _drawn(first.image)
    layout = layout.fitted(first.image.shape[1::-1])
    if request.save_layout:
        layout.save(request.save_layout)
    counter, trails, history = Counter(*layout), Trails(), History(first.image)
    broken: list[ValueError] = []

    def read() -> Iterator[Frame]:
        """A clip that is cut short still gives its counts."""
        counted: Iterable[Frame] = itertools.chain([first], frames)
        if feed.clip and feed.is_file and request.output:
            counted = progress(counted, total=feed.clip.length, unit="frame")
        try:
            for frame in counted:
                drawn.expect(frame)
                yield frame
        except ValueError as error:
            broken.append(error)

    def draw(image: Image) -> None:
        trails.draw(image)
        draw_counts(image, counter)

    def report(events: list[Event]) -> None:
        for event in events:
            write(STYLES[style].row(record_of(event, clock.at(event.time))))
            if request.plot:
                history.note(event)

    with contextlib.ExitStack() as stack:
        write = stack.enter_context(rows_to(request.output, STYLES[style].heading, feed.is_live))
        note_occupancy = stack.enter_context(_occupancy_rows(request.occupancy, clock))
        drawn = stack.enter_context(late_output(feed.clip, request.draw, window))
        last_time, stopped = 0.0, None
        try:
            for moment in follow_frames(options.tracker(detector), read(), feed.clip, feed.is_live):
                has_paused = feed.is_live and moment.time - last_time > _BREAK
                if has_paused or moment.size != counter.layout.size:
                    report(counter.finish())
                    counter.use(layout.fitted(moment.size))
                report(counter.update(moment.tracks, last_time := moment.time, moment.frame))
                note_occupancy(moment, counter.occupancy)
                if request.plot:
                    history.add(moment, counter.occupancy)
                trails.add(moment.tracks)
                drawn.emit(moment.frame, draw)
        except KeyboardInterrupt as error:
            if not feed.is_live:
                raise
            stopped = error  # which is how a live run ends
        report(counter.finish())
    say = print if style == "text" and not request.output else log.info
    for line in summary(counter):
        say(cli.printable(line))
    if request.plot:
        history.plot(request.plot, counter)
    if ending := stopped or next(iter(broken), None):
        raise ending


def _check(request: Request) -> None:
    if not request.give_up >= 0:
        raise ValueError(f"--give-up is a number of seconds from 0, not {request.give_up}")
    if request.plot and suffix_of(request.plot) not in IMAGE_SUFFIXES | {".svg", ".pdf"}:
        raise ValueError(f"{request.plot}: give the plot a suffix such as .png, .svg or .pdf")


def _with_outputs(request: Request, feed: Feed, options: TrackingOptions) -> Request:
    """With each file as a checked `Output`, except live rows, which replace nothing."""
    command = Command("live count" if feed.is_live else "count", request.overwrite)
    request = replace(
        request,
        save_layout=command.output(request.save_layout, "--save-layout"),
        draw=command.output(request.draw, "--draw"),
        plot=command.output(request.plot, "--plot"),
    )
    if not feed.is_live:
        occupancy = command.output(request.occupancy, "--occupancy")
        request = replace(request, output=command.output(request.output), occupancy=occupancy)
    inputs = [request.source, request.layout, *options.model_files]
    check_outputs(
        [request.output, request.occupancy, request.save_layout],
        [*inputs, *(feed.clip.files if feed.clip else ())],
        [request.draw, request.plot],
    )
    return request


def _drawn(image: Image) -> Layout:
    with contextlib.closing(Display("TaylorBoost: lines and zones")) as window:
        layout = Editor(window, image).run()
    for option, shapes in (("--line", layout.lines), ("--zone", layout.zones)):
        for name, points in shapes.items():
            numbers = ",".join(f"{value:g}" for point in points for value in point)
            log.info("Drawn: %s %s", option, shlex.quote(f"{name}={numbers}"))
    return layout


class _Clock:
    """The time of day, for a live source that has just given its first frame."""

    def __init__(self, is_live: bool) -> None:
        self.is_live, self._started = is_live, datetime.datetime.now(datetime.UTC)

    def at(self, seconds: float) -> str | None:
        when = (self._started + datetime.timedelta(seconds=seconds)).astimezone()
        return when.isoformat(timespec="seconds") if self.is_live else None


@contextlib.contextmanager
def _occupancy_rows(
    path: PathLike | None, clock: _Clock
) -> Iterator[Callable[[Moment, dict[str, int]], None]]:
    """A row whenever the number of objects in a zone changes."""
    if not path:
        yield lambda *_: None
        return
    before: dict[str, int] = {}

    def note(moment: Moment, occupancy: dict[str, int]) -> None:
        for name, objects in occupancy.items():
            if before.get(name) != objects:
                when = moment.frame, round(moment.time, 4)
                write(csv_line([name, *when, objects, clock.at(moment.time)]))
        before.update(occupancy)

    with rows_to(path, OCCUPANCY_HEADING, clock.is_live) as write:
        yield note
