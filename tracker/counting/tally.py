"""All that a count has found so far. It holds no file, so that it can be saved and go on later."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from taylorboost.media.decoding import OUTAGE
from taylorboost.media.video import Clip, Frame
from tracker.counting.counter import Counter, Event
from tracker.counting.layout import Layout
from tracker.counting.survey.totals import Span
from tracker.multiple.offline import OfflineTracker
from tracker.multiple.tracker import MultiTracker
from tracker.multiple.tracks import Moment

_SLOWER = 3  # times the last step between frames, that an outage lasts at least


class Occupancy(NamedTuple):
    """A change of the number of objects in a zone."""

    zone: str
    frame: int
    time: float
    objects: int


class Step(NamedTuple):
    """What has just been settled."""

    moment: Moment | None
    """None where an outage or the end has closed the open stays."""
    events: list[Event]
    occupancy: list[Occupancy]


class Tally:
    """Takes frames, and gives the steps that they settle.

    Attributes:
        spans: The times in which frames came.
        objects: How many have been followed, by class.
    """

    def __init__(self, tracker: MultiTracker, layout: Layout, rate: float) -> None:
        self.offline, self.counter = OfflineTracker(tracker), Counter(*layout)
        self.spans: list[Span] = []
        self.objects: collections.Counter[str] = collections.Counter()
        self.events: list[Event] = []
        self.occupancy: list[Occupancy] = []
        """These two are for the caller to fill, if it needs them later."""
        self._reported: dict[str, int] = {}
        self._last_frame: tuple[int, float] | None = None
        self._step, self._last_id = 1 / rate, 0

    def is_after_outage(self, frame: Frame) -> bool:
        gap = frame.time - self._last_frame[1] if self._last_frame else 0
        return gap > max(OUTAGE, _SLOWER * self._step)

    def add(self, frame: Frame, clip: Clip) -> Iterator[Step]:
        last = self._last_frame
        if self.is_after_outage(frame):
            yield from self.finish(empties_zones=True)
        if last:
            self._step = frame.time - last[1]
        if self._last_frame:
            self.spans[-1] = Span(self.spans[-1].start, frame.time + self._step)
        else:
            self.spans.append(Span(frame.time, frame.time + min(self._step, float(1 / clip.rate))))
        self._last_frame = frame.number, frame.time
        yield from self._count(self.offline.add(frame, clip))

    def finish(self, empties_zones: bool) -> Iterator[Step]:
        """End the open stays. Whoever is seen afterwards is a new object."""
        if last := self._last_frame:
            self._last_frame = None
            yield from self._count(self.offline.finish())
            events = self.counter.finish()
            yield Step(None, events, self._changes(*last) if empties_zones else [])

    def _count(self, moments: Iterable[Moment]) -> Iterator[Step]:
        for moment in moments:
            if moment.size != self.counter.layout.size:
                self.counter.resize(moment.size)
            self.objects.update(each.label for each in moment.tracks if each.id > self._last_id)
            self._last_id = max([self._last_id, *(each.id for each in moment.tracks)])
            events = self.counter.update(moment.tracks, moment.time, moment.frame)
            yield Step(moment, events, self._changes(moment.frame, moment.time))

    def _changes(self, frame: int, time: float) -> list[Occupancy]:
        before, self._reported = self._reported, dict(self.counter.occupancy)
        return [
            Occupancy(zone, frame, time, objects)
            for zone, objects in self._reported.items()
            if before.get(zone) != objects
        ]
