"""Drawing lines and zones with the mouse."""

from __future__ import annotations

import math

import cv2
import numpy as np

from taylorboost.media.display import Display
from taylorboost.media.images import Image
from taylorboost.storage.interrupts import is_stop_asked
from taylorboost.vision.drawing import RED, WHITE, draw_text, draw_trail
from tracker.counting.counter import Counter
from tracker.counting.drawing import draw_counts
from tracker.counting.layout import Layout

_HELP = (
    "drag: a line   clicks, and the first corner again: a zone",
    "type: name the last   Backspace: undo   Enter: start   Esc: quit",
)
_ENTER = ("\r", "\n")
_BACKSPACE = ("\b", "\x7f")
_ESCAPE = "\x1b"


class LayoutEditor:
    def __init__(self, window: Display, image: Image) -> None:
        self._window, self._image = window, image
        self._near = max(image.shape[:2]) / 64  # as far as a click may slip
        self._shapes: list[tuple[str, str, list[tuple[int, int]]]] = []
        self._corners: list[tuple[int, int]] = []
        self._pressed: tuple[int, int] | None = None
        self._pointer = 0, 0
        self._complaint = ""  # why the last corners make no zone

    def run(self) -> Layout:
        """Until Enter. Quitting acts as Ctrl-C does."""
        self._window.show(self._image)
        self._window.on_mouse(self._on_mouse)
        while True:
            self._window.show(self._picture())
            key = self._window.key(0.03)
            if key == _ESCAPE or self._window.is_closed or is_stop_asked():
                raise KeyboardInterrupt
            if key in _ENTER:
                self._close_zone()
                if not ((layout := self._layout()).is_empty or self._corners):
                    return layout
            elif key:
                self._on_key(key)

    def _layout(self) -> Layout:
        layout = Layout({}, {}, self._image.shape[1::-1])
        for kind, name, points in self._shapes:
            is_taken = name.strip() in layout.lines | layout.zones
            layout.add(kind, "" if is_taken else name, points)
        return layout

    def _picture(self) -> Image:
        draw_counts(image := self._image.copy(), Counter(*self._layout()))
        if begun := self._corners or ([self._pressed] if self._pressed else []):
            draw_trail(image, np.array([*begun, self._pointer]), WHITE)
        bottom = image.shape[0]
        for text in reversed(_HELP):
            bottom -= draw_text(image, text, 0, bottom)
        if self._complaint and self._corners:
            draw_text(image, self._complaint, 0, 0, RED)
        return image

    def _close_zone(self) -> None:
        """Corners that make no zone stay open, to be taken back."""
        self._complaint = ""
        if len(self._corners) > 2:
            try:
                Layout.of(zones={"zone": self._corners})
            except ValueError as error:
                self._complaint = str(error)
                return
            self._shapes.append(("zone", "", self._corners))
        self._corners = []

    def _on_mouse(self, event: int, x: int, y: int) -> None:
        self._pointer = x, y
        if event == cv2.EVENT_LBUTTONDOWN:
            self._pressed = x, y
        elif event == cv2.EVENT_LBUTTONUP and self._pressed:
            start, self._pressed = self._pressed, None
            if not self._corners and math.dist(start, (x, y)) > self._near:
                self._shapes.append(("line", "", [start, (x, y)]))
            elif self._corners and math.dist(self._corners[0], (x, y)) <= self._near:
                self._close_zone()
            else:
                self._corners.append((x, y))

    def _on_key(self, key: str) -> None:
        if self._corners:
            if key in _BACKSPACE:
                self._corners.pop()
        elif self._shapes:
            kind, name, points = self._shapes.pop()
            if key not in _BACKSPACE:
                self._shapes.append((kind, name + key if " " <= key <= "~" else name, points))
            elif name:
                self._shapes.append((kind, name[:-1], points))
