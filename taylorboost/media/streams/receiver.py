"""Taking in a live source's packets on a thread of their own, and reconnecting after a break.

The thread decodes nothing, so it is there when a packet arrives, however slow the work is.
"""

from __future__ import annotations

import itertools
import logging
import math
import threading
import time
from collections import deque
from collections.abc import Iterator
from fractions import Fraction
from typing import Any, NamedTuple

from taylorboost.media.decoding import Decoder
from taylorboost.media.streams.connection import Arrival, Connection, Dialler
from taylorboost.media.streams.timing import Timing

log = logging.getLogger(__name__)

TICK = Fraction(1, 1_000_000)  # the seconds in which a packet, and so its frame, bears its moment
MOST_LAG = 10.0  # seconds by which the work may fall behind, before frames are dropped
STUCK = 30.0  # seconds after which a driver or server that reports nothing is given up

_MOST_BYTES = 200_000_000  # of the packets that wait
_FIRST_WAIT = 0.25  # seconds before the first try to reconnect; each wait is twice the last
_LONGEST_WAIT = 5.0  # seconds between tries
_SETTLING = 0.5  # seconds in which a new connection sends what it had in store
_CATCH_UP = 0.99  # playing takes this share of the time, so that a delay wears off
_RECORDED_SPEED = 1.5  # a source that sends this much faster than time passes is a recording


class Parcel(NamedTuple):
    packet: Any
    """None asks the decoder for the frames that it holds back."""
    decoder: Decoder
    due: float
    """The `time.monotonic` at which a player would show it."""
    deadline: float = math.inf
    """That after which it may be dropped."""


class Receiver:
    """Holds the packets until they are taken, and drops those that the work is too slow for.

    Args:
        connection: The first, which is open.
        patience: For how many seconds to try to reconnect. With None, the first connection's
            end is the source's.

    Attributes:
        heard: The `time.monotonic` at which the last packet came.
        burst: The seconds that may rightly pass until the next.
        problem: Why the source has ended, unless it did so by itself.
        dropped: How many packets were never taken.
    """

    def __init__(
        self,
        name: str,
        dialler: Dialler,
        connection: Connection,
        timing: Timing,
        patience: float | None,
    ) -> None:
        self._name, self._dialler, self._timing, self._patience = name, dialler, timing, patience
        self.heard, self.burst = time.monotonic(), connection.burst
        self.problem, self.dropped, self.has_ended = "", 0, False
        self._waiting, self._bytes = deque[Parcel](), 0
        self._changed = threading.Condition()
        self._wait = 0.0  # before the last try to reconnect; 0 while packets come
        self._thread = threading.Thread(target=self._run, args=(connection,), daemon=True)
        self._thread.start()

    def take(self, timeout: float) -> Parcel | None:
        """The next parcel, or None if none comes in time. Raises `EOFError` at the end."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self.has_ended, timeout)
            if not self._waiting:
                if self.has_ended or self._dialler.closed.is_set():
                    raise EOFError
                if time.monotonic() - self.heard - self.burst > (self._patience or 0) + STUCK:
                    self.problem = "it has stopped sending"
                    raise EOFError
                return None
            late = itertools.takewhile(self.is_late, self._waiting)
            keys = [n for n, each in enumerate(late) if each.packet.is_keyframe]
            self._drop(keys[-1] if keys else 0)  # decoding can begin anew only at a keyframe
            self._changed.notify_all()
            return self._pop()

    def is_late(self, parcel: Parcel) -> bool:
        """Once the source has ended, nothing is gained by hurrying."""
        return not self.has_ended and parcel.deadline < time.monotonic()

    def hang_up(self) -> None:
        """Take in no more. What has come can still be taken."""
        self._dialler.closed.set()

    def close(self) -> None:
        self.hang_up()
        with self._changed:
            self._drop(sum(each.due < time.monotonic() for each in self._waiting))
            self._waiting.clear()  # the rest has come ahead of its time, and is not missed
            self._bytes = 0
            self._changed.notify_all()
        self._thread.join(timeout=1)

    def _pop(self) -> Parcel:
        parcel = self._waiting.popleft()
        self._bytes -= parcel.packet.size if parcel.packet else 0
        return parcel

    def _drop(self, count: int) -> None:
        self.dropped += sum(self._pop().packet is not None for _ in range(count))

    def _put(self, parcel: Parcel, can_wait: bool) -> None:
        with self._changed:
            while self._bytes > _MOST_BYTES:
                if can_wait:
                    self._changed.wait()
                else:
                    self._drop(1)
            self._waiting.append(parcel)
            self._bytes += parcel.packet.size if parcel.packet else 0
            self._changed.notify_all()

    def _run(self, connection: Connection | None) -> None:
        try:
            while True:
                try:
                    with connection or self._dialler.connect(self._timing.since) as opened:
                        self._receive(opened)
                    if self._patience is None or (opened.playlist and opened.playlist.has_finished):
                        return
                    problem = "it has ended"
                except ValueError as error:
                    problem = str(error)
                if not self._waits_to_reconnect(problem):
                    return
                connection = None
        except Exception as error:  # it would otherwise pass for the end of the source
            self.problem = repr(error)
        finally:
            with self._changed:
                self.has_ended = True
                self._changed.notify_all()

    def _waits_to_reconnect(self, problem: str) -> bool:
        """Waits, unless it is time to give up."""
        if self._dialler.closed.is_set():
            return False
        is_unusable = self._timing.since is None  # it has never worked
        if not self._patience or is_unusable or time.monotonic() - self.heard >= self._patience:
            self.problem = problem
            return False
        if not self._wait:
            log.warning("%s: %s; trying to reconnect", self._name, problem)
        self._wait = min(max(2 * self._wait, _FIRST_WAIT), _LONGEST_WAIT, self._patience)
        return not self._dialler.closed.wait(self._wait)

    def _receive(self, connection: Connection) -> None:
        seen_until, pace, parcel = self._timing.reached, None, None
        try:
            for arrival in self._settled(connection):
                if self._dialler.closed.is_set():
                    return
                moment = self._timing.place(arrival)
                pace = pace or _Pace(connection, moment, arrival.arrived)
                due = pace.due(moment, arrival.arrived)
                packet = arrival.packet
                packet.pts, packet.dts, packet.time_base = round(moment / TICK), None, TICK
                deadline = math.inf if pace.is_recording else due + MOST_LAG
                parcel = Parcel(packet, arrival.decoder, due, deadline)
                self._put(parcel, can_wait=connection.has_clock)
                if self._wait and moment > seen_until:
                    log.info("%s is back", self._name)
                    self._wait = 0.0
                self.heard, self.burst = time.monotonic(), connection.burst
        finally:
            if parcel:
                self._put(Parcel(None, parcel.decoder, parcel.due), can_wait=True)

    def _settled(self, connection: Connection) -> Iterator[Arrival]:
        """Its arrivals, of which the first are held until they have set the timing."""
        first: list[Arrival] = []
        try:
            for arrival in connection.arrivals:
                first.append(arrival)
                is_settled = arrival.arrived - first[0].arrived >= _SETTLING
                if is_settled or connection.playlist or not connection.has_clock:
                    break
        finally:
            if first:
                self._timing.start(connection, first)
                yield from first
        yield from connection.arrivals


class _Pace:
    """When the packets of a connection are due: those that came in a burst, one after another."""

    def __init__(self, connection: Connection, moment: float, arrived: float) -> None:
        self._is_buffered, self._is_hls = connection.is_buffered, bool(connection.playlist)
        self._first_moment, self._first_arrived = moment, arrived
        self._moment, self._due = moment, arrived
        self.is_recording = False

    def due(self, moment: float, arrived: float) -> float:
        step = max(moment - self._moment, 0.0)
        self._moment += step
        self._due = max(arrived, self._due + _CATCH_UP * step) if self._is_buffered else arrived
        most = _RECORDED_SPEED * (arrived - self._first_arrived) + MOST_LAG
        self.is_recording |= not self._is_hls and moment - self._first_moment > most
        return self._due
