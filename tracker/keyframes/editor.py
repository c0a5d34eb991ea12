"""The window of `track --show`, which plays the paths and takes new keyframes."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence

import cv2
import numpy as np

from taylorboost.media.display import QUIT_KEYS, Display
from taylorboost.media.images import Image
from taylorboost.media.seeking import SeekableClip
from taylorboost.storage.interrupts import is_stop_asked
from taylorboost.vision.boxes import as_boxes, clipped
from taylorboost.vision.drawing import WHITE, draw_box, draw_text
from tracker.keyframes.advice import most_doubtful
from tracker.keyframes.keyframe import Keyframe, overruled
from tracker.keyframes.paths import Point
from tracker.keyframes.rows import draw_points

_HELP = (
    "space: pause   a d: a frame back or on   z c: ten frames   n: most doubtful frame",
    "drag: a keyframe   x: delete it   Tab: next object   Enter: finish   q: quit",
)
_STEPS = {"a": -1, ",": -1, "d": 1, ".": 1, "z": -10, "c": 10}  # frames, by key
_ENTER = ("\r", "\n")
_LEAST_DRAG = 3  # pixels each way; less is a click
_PAUSED_WAIT = 0.03  # seconds between two drawings of a paused frame


class KeyframeEditor:
    """`follow` gives each frame's points for some keyframes. `save` is told of every change."""

    def __init__(
        self,
        window: Display,
        frames: SeekableClip,
        keyframes: Sequence[Keyframe],
        follow: Callable[[Sequence[Keyframe]], Iterator[list[Point]]],
        save: Callable[[Sequence[Keyframe]], object],
    ) -> None:
        self._window, self._frames, self._follow, self._save = window, frames, follow, save
        self._keyframes = list(keyframes)
        self._names = list(dict.fromkeys(each.name for each in keyframes))
        self._chosen = 0
        """Which of the names a drag is for."""
        self._known: list[list[Point]] = []
        self._later = follow(keyframes)
        self._index = 0
        self._is_paused = self._was_touched = False
        self._pressed: tuple[int, int] | None = None
        self._pointer = 0, 0
        self._dragged: tuple[float, ...] | None = None

    def run(self) -> Iterator[list[Point]]:
        """Each frame's points, once the user is done. Quitting acts as Ctrl-C does."""
        self._go_to(0)
        self._window.show(self._picture())
        self._window.on_mouse(self._on_mouse)
        try:
            self._interact()
        except KeyboardInterrupt:
            yield from self._known[: self._index + 1]
            raise
        finally:
            self._window.close()
        yield from self._known
        yield from self._later

    def _interact(self) -> None:
        """Until Enter; or until the clip's end, if the user has only watched."""
        due = time.monotonic()
        while True:
            self._window.show(self._picture())
            key = self._window.key(_PAUSED_WAIT if self._is_paused else due - time.monotonic())
            if key in QUIT_KEYS or is_stop_asked():
                raise KeyboardInterrupt
            if self._dragged:
                self._add_keyframe(self._dragged)
            if key in _ENTER:
                return
            self._on_key(key)
            if self._is_paused:
                self._was_touched = True
                continue
            before = self._known[self._index][0]
            self._go_to(self._index + 1)
            now = self._known[self._index][0]
            if now is before and not self._was_touched:
                return
            self._is_paused = now is before
            due = max(due + now.time - before.time, time.monotonic())

    def _go_to(self, index: int) -> None:
        """Or as near to it as the clip allows."""
        while len(self._known) <= index and (points := next(self._later, None)):
            self._known.append(points)
        self._index = min(max(index, 0), len(self._known) - 1)

    def _on_key(self, key: str) -> None:
        if key == " ":
            self._is_paused = not self._is_paused
        elif key in _STEPS:
            self._is_paused = True
            self._go_to(self._index + _STEPS[key])
        elif key == "\t":
            self._chosen = (self._chosen + 1) % len(self._names)
        elif key == "n":
            self._is_paused = True
            self._show_busy()
            self._known += self._later
            doubts = np.array([points[self._chosen].doubt for points in self._known])
            self._go_to(next(iter(most_doubtful(doubts, 1)), self._index))
        elif key == "x":
            name, number = self._names[self._chosen], self._frames[self._index].number
            rest = [each for each in self._keyframes if (each.name, each.frame) != (name, number)]
            if rest != self._keyframes and any(each.name == name for each in rest):
                self._use(sorted(rest, key=lambda each: self._names.index(each.name)))

    def _on_mouse(self, event: int, x: int, y: int) -> None:
        self._pointer = x, y
        if event == cv2.EVENT_LBUTTONDOWN:
            self._pressed, self._is_paused = (x, y), True
        elif event == cv2.EVENT_LBUTTONUP and self._pressed:
            self._dragged, self._pressed = self._box_under_drag(), None

    def _box_under_drag(self) -> tuple[float, ...]:
        corners = np.array([self._pressed, self._pointer], float)
        return *corners.min(axis=0), *np.ptp(corners, axis=0)

    def _add_keyframe(self, dragged: tuple[float, ...]) -> None:
        frame, self._dragged = self._frames[self._index], None
        [box] = clipped(as_boxes(dragged), *frame.image.shape[1::-1]).tolist()
        if min(box[2:]) >= _LEAST_DRAG:
            new = Keyframe(frame.number, tuple(box), self._names[self._chosen])
            self._use(overruled(self._keyframes, [new]))

    def _use(self, keyframes: list[Keyframe]) -> None:
        self._save(keyframes)
        self._show_busy()
        self._keyframes, self._known, self._later = keyframes, [], self._follow(keyframes)
        self._go_to(self._index)

    def _show_busy(self) -> None:
        draw_text(image := self._frames[self._index].image.copy(), "following...", 0, 0)
        self._window.show(image)
        self._window.key()  # without which nothing is drawn

    def _picture(self) -> Image:
        frame, name = self._frames[self._index], self._names[self._chosen]
        draw_points(self._known[self._index], image := frame.image.copy())
        if self._pressed:
            draw_box(image, self._box_under_drag(), name, WHITE)
        is_keyframe = any((k.name, k.frame) == (name, frame.number) for k in self._keyframes)
        kind = "keyframe" if is_keyframe else "frame"
        draw_text(image, f"{name}, {kind} {frame.number}", 0, 0)
        bottom = image.shape[0]
        for text in reversed(_HELP if self._is_paused else ["space: pause and correct"]):
            bottom -= draw_text(image, text, 0, bottom)
        return image
