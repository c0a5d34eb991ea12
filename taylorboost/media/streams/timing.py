"""When each packet of a live source was filmed, by this computer's steady clock.

Such a time is called a moment, and is on the scale of `time.monotonic`. A source's own timestamps
give the steps between moments, since packets arrive unevenly. Arrivals give what timestamps
cannot: the start, the length of a break, and all the times of a source that has no clock.
"""

from __future__ import annotations

import math
import time
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from taylorboost.media.streams.connection import Arrival, Connection

LEAST_STEP = 1e-3  # seconds from one frame to the next

_LEAP = 1.0  # seconds of a step that is checked against the arrivals; reordered frames take less
_SLACK = 2.0  # seconds by which timestamps and arrivals may differ, and still agree
_DRIFT_SPAN = 60.0  # seconds of arrivals from which the drift of a source's clock is measured


class Position(NamedTuple):
    """A frame's place in a stream, in terms that hold for a later run too."""

    stated: float
    """By the stream's own clock."""
    clock: float
    """By `time.time`."""


class Timing:
    """Call `start` for each connection, and then `place` for each of its packets.

    Attributes:
        reached: The latest moment so far.
    """

    def __init__(self, after: Position | None = None) -> None:
        if after and after.clock > time.time() + _SLACK:  # the computer's clock has been set back
            after = None
        self.reached = after.clock - time.time() + time.monotonic() if after else -math.inf
        self._shift = self.reached - after.stated if after else math.nan  # from stated to moment
        self._last, self._step, self._burst = -math.inf, LEAST_STEP, 0.0
        self._delays = deque[tuple[float, float]]()  # arrivals and their delays, both rising
        self._drift, self._is_timed = 0.0, False

    @property
    def now(self) -> float:
        return time.monotonic() - self._drift

    @property
    def since(self) -> float | None:
        """The `time.monotonic` at which the last frame was filmed, if there was one."""
        return self.reached + self._drift if self.reached > -math.inf else None

    def start(self, connection: Connection, first: Sequence[Arrival]) -> None:
        """`first` holds the packets of its first instants, which have often waited to be read."""
        timed = [(each.arrived, each.stated) for each in first if each.stated is not None]
        self._burst, self._is_timed = connection.burst, bool(timed)
        if not timed:
            return
        times = [stated for _, stated in timed]
        if len(times) > 1:
            self._step = max((max(times) - min(times)) / (len(times) - 1), LEAST_STEP)
        untimed = next(n for n, each in enumerate(first) if each.stated is not None)  # as in RTSP
        earliest = min(times) - untimed * self._step
        if connection.playlist and connection.playlist.began is not None:
            shift = connection.playlist.began - self._drift - earliest
            # If its clock has run on, that tells exactly which frames are sent a second time.
            if not abs(shift - self._shift) < _SLACK + self._burst:
                self._shift = shift
            self._delays = deque([(time.monotonic(), shift + self._drift - self._shift)])
        else:
            shift = min(arrived - stated for arrived, stated in timed) - self._drift
            self._shift = max(shift, self.reached + self._step - earliest)
        self._last = earliest + self._shift - self._step

    def place(self, arrival: Arrival) -> float:
        """The moment of the next packet."""
        now = arrival.arrived - self._drift
        if not self._is_timed:
            moment = max(now, self.reached + LEAST_STEP)
        elif arrival.stated is None:
            moment = self._last + self._step
        else:
            moment = arrival.stated + self._shift
            step = moment - self._last
            # A long step is a true gap, unless it would put the frame in the future.
            if step < -_LEAP or (step > _LEAP and moment > now + _SLACK):
                moment = max(self._last + self._step, now - self._burst)
                self._shift = moment - arrival.stated
            elif 0 < step <= _LEAP:
                self._step = step
        self._note_delay(arrival.arrived, arrival.arrived - moment)
        self._last, self.reached = moment, max(self.reached, moment)
        return moment

    def _note_delay(self, arrived: float, delay: float) -> None:
        """The quickest packet of late was sent just as it was filmed."""
        delays = self._delays
        while delays and delays[-1][1] >= delay:
            delays.pop()
        delays.append((arrived, delay))
        while delays[0][0] < arrived - _DRIFT_SPAN - self._burst:
            delays.popleft()
        self._drift = delays[0][1]

    def position(self, moment: float) -> Position:
        return Position(moment - self._shift, moment + self._drift - time.monotonic() + time.time())
