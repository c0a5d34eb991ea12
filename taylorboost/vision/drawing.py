"""Marking and hiding boxes on pictures. Everything here draws in place."""

from __future__ import annotations

import colorsys
from collections.abc import Sequence

import cv2
import numpy as np

from taylorboost.media.images import Image
from taylorboost.vision.boxes import Boxes, around, centres, pixels_under

Colour = tuple[int, int, int]
"""Blue, green and red."""
GREEN = (80, 220, 60)
RED = (60, 60, 240)
WHITE = (255, 255, 255)
_HIDDEN_MARGIN = 0.4  # of a box's shorter side; a face's box leaves out the forehead and the chin
_HIDDEN_BLOCKS = 4  # mean colours along each side of a patch
_FONT_PIXELS = 30  # the size of a font that matches OpenCV's at a scale of 1
_FIRST_HUE = 0.33  # green
_HUE_STEP = 0.618  # the golden ratio keeps the hues of near numbers far apart
_SATURATION = 0.7
_MOST_OPACITY = 0.8  # of a heat map


def colour_of(number: int) -> Colour:
    red, green, blue = colorsys.hsv_to_rgb((_FIRST_HUE + number * _HUE_STEP) % 1, _SATURATION, 255)
    return int(blue), int(green), int(red)


def _stroke(image: Image) -> int:
    return max(round(min(image.shape[:2]) / 350), 1)


def _lettering(text: str, stroke: int) -> np.ndarray:
    """How much of each pixel the letters cover, from 0 to 255."""
    font, thickness = (cv2.FONT_HERSHEY_SIMPLEX, 0.3 + 0.15 * stroke), 1 + stroke // 3
    if not text.isascii():  # which is all that OpenCV 4 can draw
        from taylorboost.media.fonts import lettering

        return lettering(text, pixels=round(_FONT_PIXELS * font[1]))
    (width, height), descent = cv2.getTextSize(text, *font, thickness)
    ink = np.zeros((height + descent + 2, width + 3), np.uint8)
    cv2.putText(ink, text, (1, height + 2), *font, 255, thickness, cv2.LINE_AA)
    return ink


def draw_text(image: Image, text: str, x: float, y: float, ground: Colour = WHITE) -> int:
    """Text on a coloured ground whose lower left corner is near (x, y). Returns its height."""
    ink = _lettering(text, _stroke(image))
    height, width = ink.shape
    left = int(max(min(x, image.shape[1] - width), 0))
    top = int(max(min(y, image.shape[0]) - height, 0))
    region = image[top : top + height, left : left + width]
    region[:] = (1 - ink[: region.shape[0], : region.shape[1], None] / 255) * ground
    return height


def draw_box(
    image: Image, box: Sequence[float] | Boxes, text: str = "", colour: Colour = GREEN
) -> None:
    x, y, width, height = (round(value) for value in box)
    cv2.rectangle(image, (x, y, max(width, 1), max(height, 1)), colour, _stroke(image) + 1)
    if text:
        draw_text(image, text, x - 1, y, colour)


def draw_trail(image: Image, points: np.ndarray, colour: Colour) -> None:
    cv2.polylines(
        image, [np.rint(points).astype(np.int32)], False, colour, _stroke(image), cv2.LINE_AA
    )


def draw_ellipse(image: Image, centre: np.ndarray, half_axes: np.ndarray, colour: Colour) -> None:
    angles = np.linspace(0, 2 * np.pi, 49)
    draw_trail(
        image, centre + np.column_stack([np.cos(angles), np.sin(angles)]) @ half_axes, colour
    )


def draw_heat(image: Image, values: np.ndarray, box: Sequence[float]) -> None:
    """Lay values in 0..1 over a box as colours, the more opaque the higher they are."""
    x, y, width, height = box
    rows, columns = pixels_under(box)
    region, left, top = image[rows, columns], columns.start, rows.start
    if region.size:
        across, down = width / values.shape[1], height / values.shape[0]
        matrix = np.array([[across, 0, x - left + across / 2], [0, down, y - top + down / 2]])
        levels = cv2.warpAffine(
            (255 * values.clip(0, 1)).astype(np.uint8), matrix, region.shape[1::-1]
        )
        opacity = np.minimum(levels * np.float32(1 / 128), _MOST_OPACITY)
        region[:] = cv2.blendLinear(
            cv2.applyColorMap(levels, cv2.COLORMAP_TURBO), region, opacity, 1 - opacity
        )


def patches_over(boxes: Boxes) -> Boxes:
    """The areas that `hide` covers."""
    sides = boxes[:, 2:]
    return around(centres(boxes), sides + 2 * _HIDDEN_MARGIN * sides.min(axis=1, keepdims=True))


def hide(image: Image, boxes: Boxes) -> None:
    """Keep only a few mean colours of each box and its surround, so no detail can be restored."""
    for box in patches_over(boxes):
        region = image[pixels_under(box)]
        if region.size:
            means = cv2.resize(region, (_HIDDEN_BLOCKS,) * 2, interpolation=cv2.INTER_AREA)
            region[:] = cv2.resize(means, region.shape[1::-1])
