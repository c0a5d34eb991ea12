"""A window on the screen."""

from __future__ import annotations

import contextlib
import logging
import subprocess
import sys
from collections.abc import Callable

import cv2

from taylorboost.media.images import Image

log = logging.getLogger(__name__)

QUIT_KEYS = ("q", "\x1b")
_LARGEST = (1600, 900)


def has_display() -> bool:
    """Tried in another process, because OpenCV ends the one in which it finds no display."""
    probe = [sys.executable, "-c", "import cv2; cv2.namedWindow('probe')"]
    return subprocess.run(probe, capture_output=True, check=False).returncode == 0


class Display:
    def __init__(self, title: str = "TaylorBoost") -> None:
        if not has_display():
            raise ValueError(
                "no window can be opened: there is no display, or OpenCV is a headless build"
            )
        self._title, self._size, self._has_quit = title, (0, 0), False
        cv2.namedWindow(title, cv2.WINDOW_NORMAL | cv2.WINDOW_KEEPRATIO | cv2.WINDOW_GUI_NORMAL)

    def show(self, image: Image) -> None:
        size = image.shape[1], image.shape[0]
        if size != self._size:
            zoom = min(_LARGEST[0] / size[0], _LARGEST[1] / size[1], 1)
            self._size = size
            cv2.resizeWindow(self._title, *(max(round(side * zoom), 1) for side in size))
        cv2.imshow(self._title, image)

    def key(self, seconds: float = 0.0) -> str:
        """The key pressed within this time, or "". Closing the window counts as "q"."""
        code = cv2.waitKey(max(round(1000 * seconds), 1))
        return "q" if self.is_closed else chr(code & 0xFF).lower() if code >= 0 else ""

    @property
    def is_closed(self) -> bool:
        with contextlib.suppress(cv2.error):
            is_visible = cv2.getWindowProperty(self._title, cv2.WND_PROP_VISIBLE) != 0
            # On macOS a minimised window is not visible either, but it still has a mode.
            return (
                not is_visible and cv2.getWindowProperty(self._title, cv2.WND_PROP_FULLSCREEN) < 0
            )
        return True

    def present(self, image: Image, seconds: float | None = None) -> None:
        """Show a picture for a time, or until a key is pressed.

        Quitting with more pictures to come acts as Ctrl-C does.
        """
        if self._has_quit:
            raise KeyboardInterrupt
        self.show(image)
        while not (key := self.key(0.1 if seconds is None else seconds)) and seconds is None:
            pass
        self._has_quit = key in QUIT_KEYS

    def on_mouse(self, listener: Callable[[int, int, int], None]) -> None:
        """The listener gets OpenCV's event, and x and y in the picture's pixels."""
        cv2.setMouseCallback(self._title, lambda event, x, y, *_: listener(event, x, y))

    def select_box(self, image: Image) -> tuple[float, float, float, float]:
        self.show(image)
        box = cv2.selectROI(self._title, image, showCrosshair=False, printNotice=False)
        x, y, width, height = map(float, box)
        return x, y, width, height

    def close(self) -> None:
        with contextlib.suppress(cv2.error):
            cv2.destroyWindow(self._title)


def dragged_box(image: Image, subject: str) -> tuple[float, float, float, float] | None:
    """The box that the user drags round `subject`; None if there is no display, or no drag."""
    if not has_display():
        return None
    log.info("Drag a box round %s, then press Enter", subject)
    with contextlib.closing(Display()) as window:
        box = window.select_box(image)
    return box if all(box[2:]) else None
