"""Where a count's results go: the rows and the drawn copy as it runs, and the totals and page."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import cv2
import numpy as np

from detector.batch.options import DetectionOptions
from taylorboost.jobs import cli
from taylorboost.media.images import Image
from taylorboost.media.playback import LateOutput, late_output
from taylorboost.media.recording import set_aside
from taylorboost.media.video import Clip, Frame
from taylorboost.storage.records import Record, write_lines
from taylorboost.vision.drawing import hide
from tracker.counting.counter import Event
from tracker.counting.drawing import draw_counts
from tracker.counting.report import (
    EVENT_COLUMNS,
    OCCUPANCY,
    ReportTable,
    record_of,
    rows_to,
    run_name,
)
from tracker.counting.request import CountRequest
from tracker.counting.survey.clock import Clock
from tracker.counting.survey.totals import Survey, Totals
from tracker.counting.tally import Occupancy, Step, Tally
from tracker.multiple.drawing import Trails

log = logging.getLogger(__name__)

_SCENE_SIDE = 640  # pixels along the longer side of the page's picture


class Rows:
    """The outputs that grow as the count runs. They are open until `stack` closes."""

    def __init__(
        self,
        request: CountRequest,
        clip: Clip,
        clock: Clock,
        style: str,
        stack: contextlib.ExitStack,
    ) -> None:
        self._clip, self._clock = clip, clock
        self._run = {"run": run_name(clip.feed)} if clip.feed else {}
        self._bookmark = request.bookmark if clip.feed and clip.feed.repeats_past else None
        events = rows_to(request.output, ReportTable(style, EVENT_COLUMNS), clip.is_live)
        self._write_event = stack.enter_context(events)
        self._write_occupancy: Callable[[Record], None] = lambda _: None
        if request.occupancy:
            occupancy = rows_to(request.occupancy, OCCUPANCY, clip.is_live)
            self._write_occupancy = stack.enter_context(occupancy)
        self._drawing, self._trails = stack.enter_context(contextlib.ExitStack()), Trails()
        window = cli.window(request.show)
        self._drawn = self._drawing.enter_context(late_output(clip, request.draw, window))

    def expect(self, frame: Frame) -> None:
        self._drawn.expect(frame)

    def write(self, events: Iterable[Event], occupancy: Iterable[Occupancy]) -> None:
        for event in events:
            self._write_event(record_of(event) | self._stamp(event.time))
        for change in occupancy:
            self._write_occupancy(record_of(change) | self._stamp(change.time))

    def add(self, step: Step, tally: Tally) -> None:
        self.write(step.events, step.occupancy)
        if step.moment:
            self._last_time = step.moment.time
            self._trails.add(step.moment)
            self._draw(step.moment.frame, tally)
        if self._bookmark and (step.events or step.occupancy or not step.moment):
            assert self._clip.feed
            self._bookmark.write(self._clip.feed.position(self._last_time))

    def _stamp(self, seconds: float) -> Record:
        if self._clock.is_guess:
            return {}
        moment = self._clock.at(seconds)
        if self._clip.feed:
            moment = self._clip.feed.time_of_day(seconds)
        return {"clock": moment.isoformat(timespec="seconds")} | self._run

    def _draw(self, number: int, tally: Tally) -> None:
        def mark(image: Image) -> None:
            self._trails.draw(image)
            draw_counts(image, tally.counter)

        try:
            self._drawn.emit(number, mark)
        except OSError as error:
            if not self._clip.is_live:
                raise
            log.error("%s; counting goes on without --draw", cli.describe(error))
            self._drawn = LateOutput(self._clip, None)
            with contextlib.suppress(OSError, ValueError):
                self._drawing.close()


class Summaries:
    """The totals and the page. A live run renews its totals after each interval."""

    def __init__(
        self, request: CountRequest, clip: Clip, clock: Clock, labels: Sequence[str], first: Image
    ) -> None:
        self._request, self._clip, self._clock, self._labels = request, clip, clock, labels
        self._first, self._intervals = first, 0
        if clip.is_live:
            for path in filter(None, [request.totals, request.plot]):
                if Path(path).is_file():
                    set_aside(path)

    def renew(self, tally: Tally, seconds: float) -> None:
        """Call it with the time of each frame that is settled."""
        if self._clip.is_live and self._request.totals:
            every = self._request.totals_every
            intervals = int((seconds - self._clock.first_boundary(every)) // every)
            if intervals > self._intervals:
                self._intervals = intervals
                try:
                    self._write_totals(self._survey(tally)._replace(seconds=seconds))
                except (OSError, ValueError) as error:
                    log.warning("%s; counting goes on", cli.describe(error))

    def write(self, tally: Tally) -> None:
        survey = self._survey(tally)
        self._write_totals(survey)
        if self._request.plot:
            from tracker.counting.survey.page import write_page

            title = self._clip.name if self._clip.is_stream else self._request.title
            write_page(self._request.plot, survey, self._request.every, title, _scene(self._first))

    def _survey(self, tally: Tally) -> Survey:
        outages = self._clip.feed.outages if self._clip.feed else []
        seconds = max(end for _, end in (*tally.spans, *outages))
        layout = tally.counter.layout.fitted(self._first.shape[1::-1])
        return Survey(layout, self._labels, tally.events, tally.spans, seconds, self._clock)

    def _write_totals(self, survey: Survey) -> None:
        if self._request.totals:
            totals = Totals(survey, self._request.totals_every)
            write_lines(totals.csv_lines(), self._request.totals)


def _scene(frame: Image) -> Image:
    """A page gets passed around. Shrinking the frame also wipes out faces too small to find."""
    defaults = DetectionOptions()
    image, search = frame.copy(), defaults.search(defaults.load(threads=1))
    hide(image, search.find(frame).to_hide.boxes)
    zoom = min(_SCENE_SIDE / max(image.shape[:2]), 1)
    return np.asarray(cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA))
