"""Several files as one recording, and the time of day at which each file began."""

from __future__ import annotations

import contextlib
import logging
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import av

from taylorboost.media.decoding import Frame, Place
from taylorboost.media.video import Clip
from taylorboost.storage.files import PathLike

log = logging.getLogger(__name__)

_SLACK = 2.0  # seconds by which a file's stated start may be off, as it is rounded
_EARLIEST_YEAR = 1990  # before which a date only says that the camera's clock was never set
_DATE_IN_NAME = re.compile(
    r"(?<!\d)((?:19|20)\d\d)[-_.]?(\d\d)[-_.]?(\d\d)(?:[-_ T]| at )?"
    r"(\d\d)[-_.:h]?(\d\d)(?:[-_.:m]?(\d\d)(?:\d{3})?)?(?!\d)"
)


class Start(NamedTuple):
    """When a file's first frame was filmed."""

    timestamp: float
    source: str
    """What says so, for messages."""


def stated_start(clip: Clip) -> Start | None:
    """By the name, which is in local time; or else by the tag, which cameras often get wrong."""
    if match := _DATE_IN_NAME.search(Path(clip.source).name):
        with contextlib.suppress(ValueError):
            year, month, day, hour, minute, second = map(int, match.groups("0"))
            return Start(datetime(year, month, day, hour, minute, second).timestamp(), "name")
    if not clip.files:
        with clip.open() as container, contextlib.suppress(ValueError):
            tags = {key.lower(): value for key, value in container.metadata.items()}
            created = datetime.fromisoformat(tags.get("creation_time", ""))
            if created.year >= _EARLIEST_YEAR:
                created = created.replace(tzinfo=created.tzinfo or UTC)
                return Start(created.timestamp(), "creation time")
    return None


def guessed_start(clip: Clip) -> Start:
    """A file was last changed when its recording ended, unless it has been copied since."""
    if clip.files:
        return Start(Path(clip.files[0]).stat().st_mtime, "modification time")
    with clip.open() as container:
        seconds = (container.duration or 0) / av.time_base
    return Start(Path(clip.source).stat().st_mtime - seconds, "modification time")


class FootagePlace(NamedTuple):
    """A frame of the footage, after which reading can go on."""

    part: int
    within: Place | None = None
    first_number: int = 0
    """Of that part's first frame in the footage."""
    first_time: float = 0.0
    problems: tuple[str, ...] = ()
    """Of the parts before it."""


class Footage(Clip):
    """Files that play one after the other. Where each says when it began, gaps are kept.

    Args:
        parts: In the order in which they play, unless each says when it began.
        keeps_gaps: False closes them up, as for a copy.
    """

    def __init__(self, parts: Sequence[Clip], keeps_gaps: bool = True) -> None:
        starts = [stated_start(part) for part in parts]
        self.states_each_start = all(starts)
        if self.states_each_start:
            order = sorted(range(len(parts)), key=lambda index: starts[index] or ())
            parts, starts = [parts[i] for i in order], [starts[i] for i in order]
        first = parts[0]
        super().__init__(first.source, first.threads, rate=first.given_rate)
        self.parts, self.starts, self._keeps_gaps = parts, starts, keeps_gaps
        if len(parts) > 1:
            self.name = f"{first.name} and {len(parts) - 1} more"
            self.files = tuple(f for part in parts for f in part.files or [str(part.source)])
            lengths = [part.length or 0 for part in parts]
            self.length = sum(lengths) if all(lengths) else None
            self.is_rate_assumed = any(part.is_rate_assumed for part in parts)
        self.reached = FootagePlace(0)
        """The last frame that was read. Set it to read on from there."""

    @classmethod
    def of(cls, sources: Sequence[PathLike], threads: int, rate: float | None) -> Footage:
        """Among several, one that cannot be opened is reported and left out."""
        parts = []
        for source in sources:
            try:
                parts.append(Clip(source, threads, rate=rate, keeps_leaps=True))
            except ValueError as error:
                if len(sources) == 1 or (source == sources[-1] and not parts):
                    raise
                log.error("%s", error)
        return cls(parts)

    def reopened(self) -> Clip:
        return Footage([part.reopened() for part in self.parts], keeps_gaps=False)

    def _frames_and_outages(self) -> Iterator[Frame]:
        while (reached := self.reached).part < len(self.parts):
            part, problems = self.parts[reached.part], reached.problems
            last = reached.within
            try:
                for frame in part.frames_after(reached.within):
                    self.pixel_aspect, self.colours = part.pixel_aspect, part.colours
                    self.start, last = part.start, part.place
                    self.reached = reached._replace(within=last)
                    number, time = (
                        frame.number + reached.first_number,
                        frame.time + reached.first_time,
                    )
                    yield Frame(frame.image, number, time)
                part.require_whole()
            except ValueError as error:
                problems += (str(error),)
            frames = last.number + 1 if last else 0
            end = reached.first_time + (part.seconds_until(last) if last else 0)
            next_time = self._first_time(reached.part + 1, end)
            self.reached = FootagePlace(
                reached.part + 1, None, reached.first_number + frames, next_time, problems
            )
        if not self.reached.first_number:
            self.require_whole()

    def _first_time(self, index: int, end_before: float) -> float:
        if not (self._keeps_gaps and self.states_each_start and index < len(self.parts)):
            return end_before
        first, before, own = (self.starts[i] for i in (0, index - 1, index))
        assert first and before and own
        time = own.timestamp - first.timestamp
        # The chapters of one recording often all bear the time at which it began.
        if time < end_before - _SLACK and own.timestamp > before.timestamp + _SLACK:
            log.warning(
                "%s: by its %s it overlaps the last file by %.0f s, but is played after it",
                self.parts[index].name,
                own.source,
                end_before - time,
            )
        return time if time > end_before + _SLACK else end_before

    def require_whole(self) -> None:
        if self.reached.problems:
            raise ValueError("; ".join(self.reached.problems))
