"""Where the marked frames of a clip go: to a video file, to a window, to both or nowhere."""

from __future__ import annotations

import contextlib
import functools
import time
from collections import deque
from collections.abc import Callable, Iterator

from taylorboost.media.display import Display
from taylorboost.media.images import Image
from taylorboost.media.recording import recording
from taylorboost.media.video import Clip, Frame
from taylorboost.storage.files import PathLike

Sink = Callable[[Frame, Callable[[Image], object]], None]


@contextlib.contextmanager
def marked_output(
    clip: Clip, path: PathLike | None, window: Display | None = None
) -> Iterator[Sink]:
    """Gives `emit(frame, mark)`, which marks a copy of the frame only if something shows it."""
    started = functools.cache(time.monotonic)  # with the first frame, which may come late
    with recording(path, clip, signed=True) if path else contextlib.nullcontext() as write:

        def emit(frame: Frame, mark: Callable[[Image], object]) -> None:
            if write or window:
                mark(image := frame.image.copy())
                if write:
                    write(image, frame.time)
                if window:
                    window.present(image, frame.time + started() - time.monotonic())

        yield emit


class LateOutput:
    """For marks that are known only some frames later. A stream's frames wait; a file is reread."""

    def __init__(self, clip: Clip, sink: Sink | None) -> None:
        self._sink, self._waiting = sink, deque[Frame]()
        is_file = sink and not clip.is_stream
        self._again = iter(clip.reopened()) if is_file else None

    def expect(self, frame: Frame) -> None:
        """Call it with each frame as it is first read."""
        if self._sink and not self._again:
            self._waiting.append(frame)

    def emit(self, number: int, mark: Callable[[Image], object]) -> None:
        """Mark and send the frame of this number. Any that were passed over are left out."""
        if self._sink:
            frames = self._again or iter(self._waiting.popleft, None)
            if frame := next((each for each in frames if each.number == number), None):
                self._sink(frame, mark)


@contextlib.contextmanager
def late_output(
    clip: Clip, path: PathLike | None, window: Display | None = None
) -> Iterator[LateOutput]:
    """As `marked_output`."""
    with marked_output(clip, path, window) as sink:
        yield LateOutput(clip, sink if path or window else None)
