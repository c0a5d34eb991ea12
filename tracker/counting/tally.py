"""From the tracks of each frame to the rows, the plot and the drawn copy."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Callable, Iterable, Iterator

from taylorboost.jobs import cli
from taylorboost.jobs.progress import progress
from taylorboost.media.display import Display
from taylorboost.media.images import Image
from taylorboost.media.playback import LateOutput, late_output
from taylorboost.media.video import Clip, Frame
from taylorboost.storage.records import Record
from tracker.counting.bookmark import Bookmark
from tracker.counting.counter import Counter, Event
from tracker.counting.drawing import draw_counts
from tracker.counting.layout import Layout
from tracker.counting.plot import History
from tracker.counting.report import (
    EVENT_COLUMNS,
    OCCUPANCY,
    LiveStamps,
    Table,
    record_of,
    rows_to,
)
from tracker.counting.request import Request
from tracker.multiple.drawing import Trails
from tracker.multiple.hindsight import Moment
from tracker.multiple.tracks import Tracks

log = logging.getLogger(__name__)


class Tally:
    """Counts the tracks of each frame, and gives the results to every output."""

    def __init__(
        self, request: Request, clip: Clip, layout: Layout, first: Frame, bookmark: Bookmark | None
    ) -> None:
        self._request, self._clip, self._layout, self._bookmark = request, clip, layout, bookmark
        self.counter, self.history = Counter(*layout), History(first.image)
        self.failure: ValueError | None = None
        """What has stopped the reading of the frames."""
        self._stamps = LiveStamps(clip.feed) if clip.feed else None
        self._trails, self._occupancy = Trails(), dict[str, int]()
        self._last: Moment | None = None

    def open(self, outputs: contextlib.ExitStack, style: str, window: Display | None) -> None:
        request, is_live = self._request, self._clip.is_live
        events = rows_to(request.output, Table(style, EVENT_COLUMNS), is_live)
        self._write_event = outputs.enter_context(events)
        self._write_occupancy: Callable[[Record], None] = lambda _: None
        if request.occupancy:
            occupancy = rows_to(request.occupancy, OCCUPANCY, is_live)
            self._write_occupancy = outputs.enter_context(occupancy)
        self._drawing = outputs.enter_context(contextlib.ExitStack())
        self._drawn = self._drawing.enter_context(late_output(self._clip, request.draw, window))

    def expected(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        """The same frames. A clip that breaks off still gives its counts."""
        if self._request.output and not self._clip.is_stream:
            frames = progress(frames, total=self._clip.length, unit="frame")
        try:
            for frame in frames:
                self._drawn.expect(frame)
                yield frame
        except ValueError as error:
            self.failure = error

    def add(self, moment: Moment) -> None:
        events = []
        if moment.size != self.counter.layout.size:
            events = self.counter.finish()
            self.counter.use(self._layout.fitted(moment.size))
        events += self.counter.update(moment.tracks, moment.time, moment.frame)
        self._last = moment
        self._report(moment, events, has_occupancy=True)
        self._trails.add(moment.tracks)
        try:
            self._drawn.emit(moment.frame, self._draw)
        except OSError as error:
            if not self._clip.is_live:
                raise
            log.error("%s; counting goes on without --draw", cli.describe(error))
            self._drawn = LateOutput(self._clip, None)
            with contextlib.suppress(OSError, ValueError):
                self._drawing.close()

    def finish(self) -> None:
        """End the open stays. In a live run the zones are then empty, until frames come again."""
        if last := self._last:
            self._report(last._replace(tracks=Tracks()), self.counter.finish(), self._clip.is_live)
            self._keep_place(last)
            self._last, self._trails = None, Trails()

    def _report(self, moment: Moment, events: list[Event], has_occupancy: bool) -> None:
        occupancy = self.counter.occupancy if has_occupancy else self._occupancy
        changed = [name for name, count in occupancy.items() if self._occupancy.get(name) != count]
        self._occupancy = dict(occupancy)
        for event in events:
            self._write_event(record_of(event) | self._stamp(event.time))
        for name in changed:
            when = {"frame": moment.frame, "time": round(moment.time, 4)} | self._stamp(moment.time)
            self._write_occupancy({"zone": name, "objects": occupancy[name]} | when)
        if events or changed:
            self._keep_place(moment)
        if self._request.plot:
            for event in events:
                self.history.note(event)
            self.history.add(moment, occupancy)

    def _stamp(self, seconds: float) -> Record:
        return self._stamps.at(seconds) if self._stamps else {}

    def _keep_place(self, moment: Moment) -> None:
        if self._bookmark and (feed := self._clip.feed) and feed.repeats_past:
            self._bookmark.write(feed.position(moment.time))

    def _draw(self, image: Image) -> None:
        self._trails.draw(image)
        draw_counts(image, self.counter)
