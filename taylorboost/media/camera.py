"""Cameras and streams, which go on after a break, and a reader that keeps up with them."""

from __future__ import annotations

import contextlib
import itertools
import logging
import math
import threading
import time
from collections import deque
from collections.abc import Iterator
from typing import Any

import cv2

from taylorboost.media.sources import is_stream, without_passwords
from taylorboost.media.video import Clip, Frame

log = logging.getLogger(__name__)

_SILENCE = 12.0  # seconds without a frame, after which a camera counts as gone
_FIRST_WAIT, _LONGEST_WAIT = 0.25, 10.0  # seconds between tries to reconnect
_REPEATED = 60.0  # the most seconds of HLS that a new connection may send again
_BACKLOG_BYTES = 100_000_000


def is_camera(source: str) -> bool:
    return source.isdecimal() or source.startswith("/dev/video")


def _camera_frames(source: str, name: str) -> Iterator[Frame]:
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    capture: Any = cv2.VideoCapture(int(source[:9]) if source.isdecimal() else source)
    if not capture.isOpened():
        raise ValueError(f"{name} cannot be opened: there is none, or it is in use")
    try:
        for number in itertools.count():
            is_read, image = capture.read()
            if not is_read:
                raise ValueError(f"{name} stopped giving pictures; was it unplugged?")
            yield Frame(image, number, 0.0)
    finally:
        capture.release()


class Feed:
    """Every frame of a camera, a stream or a file, under numbers and times that only rise.

    Args:
        source: A camera's number or device, a URL, or a clip.
        patience: For how many seconds to try to reconnect to a camera or stream that has worked.
    """

    def __init__(self, source: str, patience: float = math.inf, threads: int = 1) -> None:
        self._source, self.patience = source, patience
        self.clip = None if is_camera(source) else Clip(source, threads)
        self.name = without_passwords(source) if self.clip else f"camera {source}"
        self.is_file = self.clip is not None and not is_stream(source)
        self.can_wait = self.is_file or source.lower().startswith(("http://", "https://"))
        """Whether frames that are not read in time wait for the reader."""

    @property
    def is_live(self) -> bool:
        """Known once a frame has been read."""
        return self.clip is None or self.clip.is_live

    @property
    def has_clock(self) -> bool:
        """Motion JPEG over HTTP states no times, and FFmpeg would assume 25 frames a second."""
        return self.clip is not None and not (self.is_live and "jpeg" in self.clip.format)

    def __iter__(self) -> Iterator[Frame]:
        if self.clip and self.is_file:
            yield from self.clip
            self.clip.require_whole()
            return
        last, heard, wait = None, time.monotonic(), 0.0
        while True:
            problem = f"{self.name} has ended"
            try:
                for frame in self._connection(last, heard):
                    if wait:
                        log.info("%s is back", self.name)
                    last, heard, wait = frame, time.monotonic(), 0.0
                    yield frame
                if not self.is_live:
                    return
            except (ValueError, OSError) as error:
                if last is None:
                    raise
                problem = str(error)
            if time.monotonic() - heard >= self.patience:
                raise ValueError(problem)
            if not wait:
                log.warning("%s; trying to reconnect", problem)
            time.sleep(wait := min(max(2 * wait, _FIRST_WAIT), _LONGEST_WAIT, self.patience))

    def _connection(self, last: Frame | None, heard: float) -> Iterator[Frame]:
        """The frames that follow the `last` one, which came at the time `heard`."""
        clip, was_live = self.clip, self.is_live
        numbers, shift = itertools.count(last.number + 1 if last else 0), None
        for frame in clip or _camera_frames(self._source, self.name):
            stated = frame.time if self.has_clock else time.monotonic()
            if last and clip and not was_live:  # a file on a server starts again
                shift = 0.0
            elif last and clip and clip.format == "hls" and shift is None:
                # Its clock goes on, and it begins some way before the present.
                lead = clip.start + stated - self._start - last.time
                shift = clip.start - self._start if lead > -_REPEATED or not clip.is_live else None
            if shift is None:
                shift = (last.time + time.monotonic() - heard if last else 0.0) - stated
                self._start: float = clip.start - shift if clip else 0.0
            if not last or stated + shift > last.time + 1e-4:
                yield Frame(frame.image, next(numbers), stated + shift)
        if clip:
            clip.require_whole()


class LiveSource:
    """Reads a `Feed` on a thread of its own, and drops the frames that are not taken in time.

    A clip, and a stream that comes in bursts, play at their own speed. With `has_backlog`, frames
    wait for a reader that is slow for a moment; otherwise only the newest does.
    """

    def __init__(self, feed: Feed, has_backlog: bool = False) -> None:
        self._feed, self._frames, self.name = feed, iter(feed), feed.name
        self.first = next(self._frames)
        self.pixel_aspect = feed.clip.pixel_aspect if feed.clip else 1.0
        most = has_backlog * _BACKLOG_BYTES // self.first.image.size + 1
        self._waiting = deque([self.first], most)
        self._changed, self._error = threading.Condition(), None
        self.has_ended = self.is_paused = False
        self._reader = threading.Thread(target=self._read, daemon=True)

    def __enter__(self) -> LiveSource:
        self._heard = time.monotonic()
        self._reader.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.has_ended = True
        self._reader.join(timeout=1)

    def __iter__(self) -> Iterator[Frame]:
        with self, contextlib.suppress(EOFError):
            while True:
                if frame := self.take(patience=0.2):
                    yield frame

    def _read(self) -> None:
        feed, started = self._feed, time.monotonic() - self.first.time
        try:
            for frame in self._frames:
                if not feed.is_file:  # after a stall, hurrying would lose frames
                    started = max(started, time.monotonic() - frame.time)
                while feed.can_wait and feed.has_clock and not self.has_ended:
                    wait = frame.time - (time.monotonic() - started)
                    if self.is_paused and not feed.is_live:
                        started, wait = started + 0.02, 0.02
                    if wait <= 0:
                        break
                    time.sleep(min(wait, 0.1))
                if self.has_ended:
                    return
                with self._changed:
                    self._waiting.append(frame)
                    self._heard = time.monotonic()
                    self._changed.notify()
        except (ValueError, OSError) as error:
            self._error = error  # type: ignore[assignment]
        finally:
            with self._changed:
                self.has_ended = True
                self._changed.notify()

    def take(self, patience: float) -> Frame | None:
        """A frame not given before, or None if none comes in time. Raises `EOFError` at the end."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self.has_ended, patience)
            frame = self._waiting.popleft() if self._waiting else None
        if frame is None and self.has_ended:
            raise self._error or EOFError
        is_watched = self._feed.clip is None and not self._feed.patience  # a stream has a timeout
        if frame is None and is_watched and time.monotonic() - self._heard > _SILENCE:
            raise ValueError(f"{self.name} has sent nothing for {_SILENCE:.0f} seconds")
        return frame
