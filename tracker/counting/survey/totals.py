"""Counts by interval, line, direction and class, and mean stays by zone."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from taylorboost.storage.records import csv_line
from tracker.counting.counter import Event, directions
from tracker.counting.layout import Layout
from tracker.counting.survey.clock import Clock, in_words

MOST_INTERVALS = 100_000
_COLUMNS = (
    "start",
    "end",
    "name",
    "direction",
    "label",
    "count",
    "mean_seconds",
    "recorded_seconds",
)
_ROUNDING = 1e-3  # seconds by which a timestamp may be off


class Span(NamedTuple):
    """A time in which the camera gave frames, in seconds from the first."""

    start: float
    end: float


class Survey(NamedTuple):
    """All that the totals and the page are made from."""

    layout: Layout
    labels: Sequence[str]
    """The classes that were looked for."""
    events: Sequence[Event]
    spans: Sequence[Span]
    seconds: float
    """From the first frame to the end."""
    clock: Clock


class Series(NamedTuple):
    """One line and direction, or one zone, whose direction is None."""

    name: str
    direction: str | None


def count_intervals(seconds: float, every: int) -> int:
    count = max(math.ceil((seconds - _ROUNDING) / every), 1)
    if count > MOST_INTERVALS:
        raise ValueError(
            f"the recording spans {in_words(seconds)}, which is over the limit of "
            f"{MOST_INTERVALS:,} intervals: check the files' dates, or give a longer --every"
        )
    return count


class Totals:
    """A stay belongs to the interval in which it began.

    Attributes:
        boundaries: Of the intervals, in seconds from the first frame.
        recorded: For each interval, the seconds in which the camera gave frames.
        counts: For each series, its crossings or stays as `[interval, class]`.
        seconds: The summed lengths of those stays, likewise.
    """

    def __init__(self, survey: Survey, every: int) -> None:
        self.survey, self.every = survey, every
        first = survey.clock.first_boundary(every)
        length = count_intervals(survey.seconds - first, every)
        self.boundaries = first + every * np.arange(length + 1)
        self.recorded = np.zeros(length)
        for span in survey.spans:
            self.recorded += np.diff(self.boundaries.clip(span.start, span.end))
        self.recorded[self.recorded < _ROUNDING] = 0
        lines, zones = survey.layout.lines, survey.layout.zones
        series = [Series(name, way) for name in lines for way in sorted(directions(lines[name]))]
        series += [Series(name, None) for name in zones]
        shape = length, len(survey.labels)
        self.counts: dict[Series, NDArray[np.int64]] = {s: np.zeros(shape, int) for s in series}
        self.seconds = {each: np.zeros(shape) for each in series}
        for event in survey.events:
            index = min(int((event.time - first + _ROUNDING) // every), length - 1)
            cell = index, survey.labels.index(event.label)
            self.counts[Series(event.name, event.direction)][cell] += 1
            self.seconds[Series(event.name, event.direction)][cell] += event.seconds or 0

    def csv_lines(self) -> Iterator[str]:
        """The count of an interval without frames is empty, since it is unknown and not 0."""
        yield csv_line(_COLUMNS)
        times = [
            self.survey.clock.at(t).isoformat(" ", "seconds") for t in self.boundaries.tolist()
        ]
        for index, recorded in enumerate(self.recorded.tolist()):
            for series, counts in self.counts.items():
                for column, label in enumerate(self.survey.labels):
                    count, mean = int(counts[index, column]), None
                    if count and not series.direction:
                        mean = round(float(self.seconds[series][index, column]) / count, 2)
                    known = count if recorded or count else None
                    when = times[index], times[index + 1]
                    yield csv_line([*when, *series, label, known, mean, round(recorded, 2)])
