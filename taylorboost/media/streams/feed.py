"""The frames of a live source, under true times, with its outages and its dropped frames."""

from __future__ import annotations

import datetime
import itertools
import logging
import math
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import av

from taylorboost.media.decoding import OUTAGE, Decoder, Frame
from taylorboost.media.streams.connection import Connection, Dialler
from taylorboost.media.streams.receiver import STUCK, TICK, Parcel, Receiver
from taylorboost.media.streams.timing import LEAST_STEP, Position, Timing
from taylorboost.storage import interrupts

log = logging.getLogger(__name__)

_POLL = 0.1  # seconds between looks for a signal or a silence
_WIND_DOWN = 3.0  # seconds after a signal, in which the frames that wait are still given


class Outage(NamedTuple):
    """An interval without frames, in their time."""

    start: float
    """The time of the last frame before it."""
    end: float
    """That of the first frame after it, or of the end of the run."""


class Feed:
    """Iterate once for its frames, and for a None as soon as an outage is known to have begun.

    In a command, Ctrl-C ends the frames as if the source had ended.

    Args:
        name: For messages. With `dialler`, `connection` and `patience`, as for `Receiver`.
        after: Where an earlier run stopped. HLS, which repeats the past, goes on from there.

    Attributes:
        outages: Those that have ended.
        decoder: That of the last frame.
        due: The `time.monotonic` at which a player would show the last frame.
    """

    def __init__(
        self,
        name: str,
        dialler: Dialler,
        connection: Connection,
        patience: float | None,
        after: Position | None,
    ) -> None:
        self._name, self.repeats_past = name, connection.playlist is not None
        self._timing = Timing(after if self.repeats_past else None)
        self._last = self._timing.reached  # the moment of the last frame
        self._origin = math.nan  # that of the first
        self._receiver = Receiver(name, dialler, connection, self._timing, patience)
        self._skipped, self._has_warned = 0, False
        self.outages: list[Outage] = []
        self.decoder: Decoder | None = None
        self.due = 0.0

    @property
    def problem(self) -> str:
        """Why it has ended, unless that was asked for or the source said so."""
        return self._receiver.problem

    @property
    def dropped(self) -> int:
        """How many frames came, but were not given because the work was too slow."""
        return self._receiver.dropped + self._skipped

    def position(self, seconds: float) -> Position:
        """Of the frame at this time."""
        return self._timing.position(self._origin + seconds)

    def time_of_day(self, seconds: float) -> datetime.datetime:
        """When the frame at this time was filmed, by this computer's clock and zone."""
        return datetime.datetime.fromtimestamp(self.position(seconds).clock).astimezone()

    def __iter__(self) -> Iterator[Frame | None]:
        numbers, is_out = itertools.count(), False
        try:
            for parcel in self._parcels():
                if parcel is None:
                    silence = time.monotonic() - self._receiver.heard - self._receiver.burst
                    if self.decoder and silence > OUTAGE and not is_out:
                        is_out = True
                        yield None
                    continue
                for moment, picture in self._decoded(parcel):
                    if not self.decoder:
                        self._origin = moment
                    elif moment - self._last > OUTAGE:
                        self._note_outage(moment)
                        if not is_out:
                            yield None
                    image = parcel.decoder.image(picture)
                    self._last, self.decoder, self.due = moment, parcel.decoder, parcel.due
                    is_out = False
                    yield Frame(image, next(numbers), moment - self._origin)
            if is_out:
                self._note_outage(self._timing.now)
        finally:
            self._receiver.close()
        if not self.decoder and interrupts.is_stop_asked():
            raise KeyboardInterrupt
        if self.dropped:
            total = self.dropped + next(numbers)
            log.warning("%s: dropped %d of its %d frames", self._name, self.dropped, total)

    def _note_outage(self, end: float) -> None:
        self.outages.append(outage := Outage(self._last - self._origin, end - self._origin))
        times = (f"{self.time_of_day(each):%Y-%m-%d %H:%M:%S}" for each in outage)
        log.warning("%s: no frames from %s to %s", self._name, *times)

    def _parcels(self) -> Iterator[Parcel | None]:
        """With a None whenever none has come for a moment."""
        began, end = time.monotonic(), math.inf
        with interrupts.signal_ends_source():
            while time.monotonic() < end:
                if not self.decoder and time.monotonic() - began > STUCK + self._receiver.burst:
                    return
                if interrupts.is_stop_asked() and end == math.inf:
                    self._receiver.hang_up()
                    end = time.monotonic() + _WIND_DOWN
                try:
                    yield self._receiver.take(_POLL)
                except EOFError:
                    return

    def _decoded(self, parcel: Parcel) -> Iterator[tuple[float, Any]]:
        """The moments and PyAV frames that are new, and not too late."""
        try:
            pictures = parcel.decoder.codec.decode(parcel.packet)
        except av.FFmpegError:  # lost or damaged on its way
            return
        for picture in pictures:
            moment = self._last if picture.pts is None else float(picture.pts * TICK)
            if moment < self._last + LEAST_STEP / 2:
                if self.repeats_past:
                    continue
                moment = self._last + LEAST_STEP
            # A keyframe is always given, or there would be none if decoding alone is too slow.
            if self._receiver.is_late(parcel) and not parcel.packet.is_keyframe:
                self._skipped += 1
            else:
                yield moment, picture
        if self.dropped and not self._has_warned:
            self._has_warned = True
            log.warning(
                "%s: the work has fallen behind, so frames are dropped; "
                "a larger --min-size or a smaller picture helps it keep up",
                self._name,
            )
