"""Playing a clip for a window: at its own speed, and always the newest frame."""

from __future__ import annotations

import threading
import time

from taylorboost.media.video import Clip, Frame

_NAP = 0.02  # seconds between looks at the clock and the pause


class Player:
    """Reads a clip on a thread of its own, and drops the frames that are not taken in time.

    A recording waits while it `is_paused`, and a live source goes on.
    """

    def __init__(self, clip: Clip) -> None:
        self.clip, self._frames = clip, iter(clip)
        self.first = next(self._frames)
        self._newest: Frame | None = self.first
        self._changed = threading.Condition()
        self._error: Exception | None = None
        self.has_ended = self.is_paused = False
        self._reader = threading.Thread(target=self._read, daemon=True)

    def __enter__(self) -> Player:
        self._started = time.monotonic() - self.first.time
        self._reader.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.has_ended = True
        self._reader.join(timeout=1)

    def _read(self) -> None:
        try:
            for frame in self._frames:
                self._await(frame)
                if self.has_ended:
                    self._frames.close()
                    return
                with self._changed:
                    self._newest = frame
                    self._changed.notify()
            self.clip.require_whole()
        except (ValueError, OSError) as error:
            self._error = error
        finally:
            with self._changed:
                self.has_ended = True
                self._changed.notify()

    def _await(self, frame: Frame) -> None:
        feed = self.clip.feed
        if self.clip.is_stream:  # after a stalled download, hurrying would lose frames
            self._started = max(self._started, time.monotonic() - frame.time)
        while not self.has_ended:
            wait = (feed.due if feed else self._started + frame.time) - time.monotonic()
            if self.is_paused and not feed:
                self._started += _NAP
                wait = _NAP
            if wait <= 0:
                return
            time.sleep(min(wait, _NAP))

    def take(self, patience: float) -> Frame | None:
        """A frame not given before, or None if none comes in time. Raises `EOFError` at the end."""
        with self._changed:
            self._changed.wait_for(lambda: self._newest or self.has_ended, patience)
            frame, self._newest = self._newest, None
        if frame is None and self.has_ended:
            raise self._error or EOFError
        return frame
