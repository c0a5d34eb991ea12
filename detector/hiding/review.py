"""What to look through before publishing a video: its doubtful frames, and a sheet of frames."""

from __future__ import annotations

import logging

from taylorboost.media.images import Image, write_image
from taylorboost.storage.files import PathLike
from taylorboost.vision.drawing import RED, WHITE
from taylorboost.vision.sheets import Selection, contact_sheet, tile_of

log = logging.getLogger(__name__)

_MOST_TILES = 60
_ONE_STRETCH = 15  # frames between two doubtful ones


class Review:
    """Takes the frames as they are hidden, so the sheet gives nothing away."""

    def __init__(self) -> None:
        self._tiles = Selection[Image](_MOST_TILES)
        self._stretches: list[list[int]] = []

    def add(self, number: int, image: Image, doubt: float) -> None:
        caption = f"frame {number}" + ", doubtful" * bool(doubt)
        self._tiles.offer(doubt, lambda: tile_of(image, caption, RED if doubt else WHITE))
        if doubt and self._stretches and number - self._stretches[-1][1] <= _ONE_STRETCH:
            self._stretches[-1][1] = number
        elif doubt:
            self._stretches.append([number, number])

    def write(self, path: PathLike) -> None:
        write_image(path, contact_sheet(self._tiles.items), signed=True)
        listed = ", ".join(f"{a}-{b}" if a < b else str(a) for a, b in self._stretches)
        log.info(
            "Doubtful frames: %s. Look through %s; --hide FRAME:X,Y,W,H adds what was missed",
            listed or "none",
            path,
        )
