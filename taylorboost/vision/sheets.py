"""Keeping a few of a clip's frames, whatever its length, and a contact sheet of them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

import cv2
import numpy as np

from taylorboost.media.images import Image
from taylorboost.vision.drawing import draw_text

Item = TypeVar("Item")

TILE_SIDE = 320  # pixels along the longer side of a tile
_COLUMNS = 6  # tiles across a sheet


class Selection(Generic[Item]):
    """Cuts what it is offered into at most `most` equal runs, and keeps the best of each."""

    def __init__(self, most: int) -> None:
        self._kept: list[tuple[float, Item]] = []
        self._most, self._offered, self._run = most // 2 * 2, 0, 1

    def offer(self, merit: float, make: Callable[[], Item]) -> None:
        """`make` is called only if the item is kept."""
        if self._offered == self._run * self._most:
            pairs = zip(self._kept[::2], self._kept[1::2])
            self._kept = [max(pair, key=lambda each: each[0]) for pair in pairs]
            self._run *= 2
        place, self._offered = self._offered // self._run, self._offered + 1
        if place == len(self._kept) or merit > self._kept[place][0]:
            self._kept[place:] = [(merit, make())]

    @property
    def items(self) -> list[Item]:
        return [item for _, item in self._kept]


def tile_of(image: Image, caption: str = "") -> Image:
    size = [math.ceil(side * TILE_SIDE / max(image.shape[:2])) for side in image.shape[1::-1]]
    tile = np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA), np.uint8)
    if caption:
        draw_text(tile, caption, 0, 0)
    return tile


def contact_sheet(tiles: Sequence[Image]) -> Image:
    height, width, _ = np.max([tile.shape for tile in tiles], axis=0) + 2
    sheet = np.zeros((math.ceil(len(tiles) / _COLUMNS) * height, _COLUMNS * width, 3), np.uint8)
    for index, tile in enumerate(tiles):
        top, left = index // _COLUMNS * height + 1, index % _COLUMNS * width + 1
        sheet[top : top + tile.shape[0], left : left + tile.shape[1]] = tile
    return sheet
