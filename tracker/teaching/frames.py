"""The frames that teach, and the sheet that shows them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from taylorboost.media.images import Image
from taylorboost.vision.boxes import Boxes, area, as_boxes, clipped
from taylorboost.vision.drawing import draw_box
from taylorboost.vision.sheets import Selection, contact_sheet, tile_of

SURE = 0.5
"""The tracker's confidence from which a frame teaches."""
MOST_FRAMES = 96  # that are kept of all the clips
_LEAST_INSIDE = 0.6  # share of each box that must lie in the frame
_MOST_BYTES = 300_000_000  # of all the frames, so fewer large ones are kept
_LEAST_FRAMES = 32  # that are kept, however large
_IGNORED_COLOUR = (160, 160, 160)  # BGR


class TaughtFrame(NamedTuple):
    name: str
    image: Image
    boxes: Boxes
    ignored: Boxes = as_boxes([])
    """Where other objects of the kind may be."""


class FrameSample:
    """Keeps sure frames from all along a clip, so that memory stays flat."""

    def __init__(self, name: str = "frame", most: int = MOST_FRAMES) -> None:
        self._name, self._most = name, most
        self._selection: Selection[TaughtFrame] | None = None

    def offer(self, number: int, image: Image, boxes: Boxes, confidence: float) -> None:
        """A frame in which all the objects are in sight, with the least of their confidences."""
        visible = clipped(boxes, *image.shape[1::-1])
        if confidence >= SURE and (area(visible) >= _LEAST_INSIDE * area(boxes)).all():
            most = min(max(_MOST_BYTES // image.size, _LEAST_FRAMES), max(self._most, 2))
            self._selection = self._selection or Selection(most)
            # Of each run the first is kept: the surest would all be the easy poses.
            self._selection.offer(
                0, lambda: TaughtFrame(f"frames/{self._name}-{number}", image, visible)
            )

    @property
    def examples(self) -> list[TaughtFrame]:
        return self._selection.items if self._selection else []


def sheet_of(examples: Sequence[TaughtFrame]) -> Image:
    tiles = []
    for example in examples:
        tiles.append(tile := tile_of(example.image, example.name))
        zoom = tile.shape[1] / example.image.shape[1]
        for box in example.ignored * zoom:
            draw_box(tile, box, colour=_IGNORED_COLOUR)
        for box in example.boxes * zoom:
            draw_box(tile, box)
    return contact_sheet(tiles)
