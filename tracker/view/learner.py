"""Teaching a detector from the live view, while the view goes on."""

from __future__ import annotations

import logging
import threading
from pathlib import Path

from taylorboost.jobs.cli import describe
from taylorboost.media.video import Frame
from taylorboost.vision.boxes import as_boxes
from tracker.multiple.tracks import ADDED_CLASS, Tracks
from tracker.teaching.frames import FrameSample, TaughtFrame

log = logging.getLogger(__name__)


class LiveTeacher:
    """Remembers the frames since the last drag, and learns the dragged objects when asked."""

    def __init__(self, threads: int) -> None:
        self._threads, self._sample, self._dragged = threads, FrameSample(), 0
        self.state = ""
        """What the window says."""
        self._thread: threading.Thread | None = None
        self._learned: Path | None = None

    def restart(self, dragged: int) -> None:
        """From now on, so many dragged objects are followed."""
        self._sample, self._dragged = FrameSample(), dragged
        self.state = self.state if self.state == "LEARNING" else ""

    def watch(self, frame: Frame, tracks: Tracks) -> None:
        own = [track for track in tracks if track.class_id == ADDED_CLASS]
        if own and len(own) == self._dragged:
            boxes, confidence = as_boxes([t.box for t in own]), min(t.score for t in own)
            self._sample.offer(frame.number, frame.image, boxes, confidence)

    def learn(self, path: Path) -> None:
        if not self._dragged:
            self.state = "FIRST DRAG A BOX"
        elif not (self._thread and self._thread.is_alive()):
            log.info("Learning %s", path)
            self.state, arguments = "LEARNING", (self._sample.examples, path)
            self._thread = threading.Thread(target=self._learn, args=arguments, daemon=True)
            self._thread.start()

    def _learn(self, examples: list[TaughtFrame], path: Path) -> None:
        from tracker.teaching.job import learn

        try:
            learn(examples, path, "object", threads=self._threads)
            self.state, self._learned = "", path
        except (ValueError, OSError) as error:
            log.warning("%s", describe(error))
            self.state = describe(error)

    def take_model(self) -> Path | None:
        """The file of a model that has just been learned."""
        if path := self._learned:
            self._learned = None
        return path
