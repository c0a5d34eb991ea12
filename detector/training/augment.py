"""Random variants of objects and backdrops: other poses, light, focus and cameras."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np

from detector.inference.fixed.atlas import OVERHANG
from detector.inference.stage import Window
from detector.training.fixed.patches import Backdrop, Cutout
from taylorboost.media.images import Image
from taylorboost.vision.boxes import Boxes, around, centres, pixels_under

LARGEST_LEAN = 50  # degrees
_DEEPEST_SHADE = 0.2  # of the light
_TO_GREY = np.tile([0.114, 0.587, 0.299], (3, 1))
_LEVELS = np.arange(256) / 255
_GAMMAS = [np.rint(255 * _LEVELS**g).astype(np.uint8) for g in np.exp(np.linspace(-0.5, 0.5, 9))]
_NOISE = np.random.default_rng(0).normal(128, 24, (1 << 20, 1)).clip(0, 255).astype(np.uint8)
# Another camera
_BLURRED_SHARE = 0.3  # of the variants
_BLURRED_OR_SHARPENED_SHARE = 0.65
_LEAST_BLUR = 0.3  # pixels
_BLUR_POWER = 1.5  # of a uniform draw, which makes slight blur likelier
_GAMMA_SHARE = 0.5  # of the variants
_LIGHT_RANGE = (-0.2, 1.4)  # drawn at 3×3 places, then clipped, so that shade has flat parts
_SATURATION_SPREAD = 0.25  # standard deviation of its logarithm
_CAST_SPREAD = 0.05  # likewise of each colour's gain
_CONTRAST_LOSS = 0.1  # by which the mean of the logarithm of the contrast lies below 0
_MOST_CONTRAST = 1.25  # as a factor
_BRIGHTEST_PIVOT = 220  # the grey level, up to this one, about which the contrast changes
_BRIGHTNESS_SPREAD = 6  # grey levels
_NOISY_SHARE = 0.25  # of the variants
_MOST_NOISE = 0.2  # as a share of `_NOISE`
_JPEG_QUALITIES = (40, 95)

# Another pose
_MOST_DEVIATIONS = 2.5  # standard deviations, of the tilt and the warp
_COVER_SIDES = (0.35, 0.9)  # as shares of the object's
_COVER_GAP = (0.1, 0.35)  # from the object's centre to the cover, likewise
_SHALLOWEST_CUT = -0.1  # share of the box; the picture may also end just outside it
_SHEET_ZOOMS = (1.0, 1.7)  # times two pixels a cell: detection samples at such steps too
_SHEET_ROOM = 1.55  # windows, across a variant's canvas
_QUARTER_TURN_CHANCES = (0.55, 0.15, 0.15, 0.15)  # of a backdrop without objects
_BACKDROP_ZOOM = 0.25  # the most, as a logarithm
_BACKDROP_STRETCH = 0.05  # standard deviation of its logarithm


@dataclass(frozen=True)
class Variation:
    """How an object may differ from its examples."""

    tilt: float = 4.0
    """The standard deviation of its rotation, in degrees."""
    leaning: float = 0.0
    """The share of a network's examples that are instead turned by up to `LARGEST_LEAN`."""
    cut_off: float = 0.0
    """The share of a network's crops in which the picture ends inside the box."""
    warp: float = 0.04
    """The standard deviation of its stretch, shear and foreshortening."""
    occlusion: float = 0.1
    """The share of variants that are partly covered."""
    blur: float = 1.0
    """The largest standard deviation of defocus, in the verifier's samples."""
    light: float = 0.25
    """The standard deviation of the logarithm of its contrast."""
    hue: float = 0.0
    """The same for the turn of its hues, in radians."""
    shade: float = 0.0
    """The share of variants that lie partly in shade."""
    jpeg: float = 0.0
    """The share of variants that are damaged by compression."""
    mirror: bool = True
    upend: bool = False
    """Whether it may also be upside down."""
    grey_objects: float = 0.0
    grey_backdrops: float = 0.0
    """The chances that a colour picture is turned grey."""

    def random_tilt(self, rng: np.random.Generator) -> float:
        """In degrees."""
        if rng.random() < self.leaning:
            return rng.uniform(-LARGEST_LEAN, LARGEST_LEAN)
        return rng.normal(0, self.tilt)


class _Chances(NamedTuple):
    """Uniform draws from 0 to 1, one for each choice that `photograph` makes."""

    focus: float
    focus_strength: float
    has_gamma: float
    gamma: float
    pivot: float
    is_grey: float
    has_noise: float
    noise_strength: float


def photograph(
    image: Any, variation: Variation, rng: np.random.Generator, grey: float, blur: float
) -> Image:
    """The same picture through another camera. Objects and backdrops get the same treatment."""
    chance, normal = _Chances(*rng.random(len(_Chances._fields))), rng.standard_normal(6)
    if chance.focus < _BLURRED_SHARE:
        sigma = _LEAST_BLUR + blur * chance.focus_strength**_BLUR_POWER
        image = cv2.GaussianBlur(image, (0, 0), sigma)
    elif chance.focus < _BLURRED_OR_SHARPENED_SHARE:
        soft = cv2.GaussianBlur(image, (5, 5), 1.0)
        image = cv2.addWeighted(image, 1 + chance.focus_strength, soft, -chance.focus_strength, 0)
    if chance.has_gamma < _GAMMA_SHARE:
        image = cv2.LUT(image, _GAMMAS[int(chance.gamma * len(_GAMMAS))])
    if variation.shade and rng.random() < variation.shade:
        light = rng.uniform(*_LIGHT_RANGE, (3, 3)).clip(_DEEPEST_SHADE, 1) * 255
        light = cv2.cvtColor(light.astype(np.uint8), cv2.COLOR_GRAY2BGR)
        image = cv2.multiply(image, cv2.resize(light, image.shape[1::-1]), scale=1 / 255)
    saturation = math.exp(_SATURATION_SPREAD * normal[0])
    cast = np.exp(_CAST_SPREAD * normal[1:4])
    colours = cast[:, None] * (_TO_GREY + saturation * (np.eye(3) - _TO_GREY))
    if variation.hue:
        colours = (
            cv2.Rodrigues(np.full(3, rng.normal(0, variation.hue) / math.sqrt(3)))[0] @ colours
        )
    contrast = min(math.exp(variation.light * normal[4] - _CONTRAST_LOSS), _MOST_CONTRAST)
    lift = np.full(
        (3, 1), (1 - contrast) * _BRIGHTEST_PIVOT * chance.pivot + _BRIGHTNESS_SPREAD * normal[5]
    )
    image = cv2.transform(
        image, np.hstack([contrast * (_TO_GREY if chance.is_grey < grey else colours), lift])
    )
    if chance.has_noise < _NOISY_SHARE and (pixels := image.size // 3) < len(_NOISE):
        start = rng.integers(len(_NOISE) - pixels)
        strength = _MOST_NOISE * chance.noise_strength
        noise = cv2.cvtColor(
            _NOISE[start : start + pixels].reshape(image.shape[:2]), cv2.COLOR_GRAY2BGR
        )
        image = cv2.addWeighted(image, 1, noise, strength, -128 * strength)
    if rng.random() < variation.jpeg:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(*_JPEG_QUALITIES))]
        image = cv2.imdecode(cv2.imencode(".jpg", image, quality)[1], cv2.IMREAD_COLOR)
    return image


def _pose(rng: np.random.Generator, variation: Variation, size: np.ndarray) -> np.ndarray:
    """A homography about the origin, for an object of this size."""
    normal = rng.standard_normal(5).clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
    angle = math.radians(variation.tilt * normal[0])
    stretch, shear, turn, nod = variation.warp * normal[1:]
    across = (-1 if variation.mirror and rng.random() < 0.5 else 1) * math.exp(stretch)
    down = -1 if variation.upend and rng.random() < 0.5 else 1
    cos, sin = math.cos(angle), math.sin(angle)
    bend = np.array(
        [
            [across, shear * size[0] / size[1], 0],
            [0, down, 0],
            [2 * turn / size[0], nod / size[1], 1],
        ]
    )
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]) @ bend


def cover(canvas: Image, box: Boxes, backdrop: Image, rng: np.random.Generator) -> None:
    """Lay a piece of a backdrop over one side or corner of the object."""
    angle = rng.uniform(0, 2 * math.pi)
    size = box[2:] * rng.uniform(*_COVER_SIDES, 2)
    reach = box[2:] * rng.uniform(*_COVER_GAP) + size / 2
    middle = centres(box) + reach * (math.cos(angle), math.sin(angle))
    hidden = canvas[pixels_under(around(middle, size))]
    spare = np.subtract(backdrop.shape[:2], hidden.shape[:2])
    if spare.min() > 0:
        top, left = rng.integers(spare)
        hidden[:] = backdrop[top : top + hidden.shape[0], left : left + hidden.shape[1]]


def cut_off(canvas: Image, box: Boxes, deepest: float, rng: np.random.Generator) -> None:
    """End the picture up to this share into the box. Detection repeats its last pixels."""
    axis, direction = rng.integers(2), rng.choice((1, -1))
    lines = canvas.swapaxes(0, 1 - axis)[::direction]
    edge = max(int(box[axis] + box[axis + 2] * rng.uniform(_SHALLOWEST_CUT, deepest)), 0)
    lines[:edge] = lines[edge]


def object_sheet(
    cutouts: Sequence[Cutout],
    backdrops: Sequence[Backdrop],
    window: Window,
    variation: Variation,
    rng: np.random.Generator,
) -> tuple[Image, Boxes]:
    """One variant of each cut-out, stacked in a column, and their boxes."""
    zoom = 2 * rng.uniform(*_SHEET_ZOOMS)
    canvas_size = (np.ceil(zoom * _SHEET_ROOM * np.array(window[:2]) / 4) * 4).astype(int)
    (width, height), middle = canvas_size.tolist(), canvas_size / 2
    sheet, boxes = np.empty((len(cutouts), height, width, 3), np.uint8), np.empty((len(cutouts), 4))
    for index, cutout in enumerate(cutouts):
        size = cutout.box[2:]
        scale = zoom * math.sqrt(window.width * window.height / (size[0] * size[1]))
        x, y = centres(cutout.box) - 0.5
        place = np.array([[scale, 0, middle[0] - 0.5], [0, scale, middle[1] - 0.5], [0, 0, 1]])
        matrix = place @ _pose(rng, variation, size) @ np.array([[1, 0, -x], [0, 1, -y], [0, 0, 1]])
        # A crop ends anywhere, but a scene's cut-out ends at the border, which detection repeats.
        border = cv2.BORDER_REFLECT if cutout.is_crop and index % 4 else cv2.BORDER_REPLICATE
        canvas: Any = cv2.warpPerspective(
            cutout.image, matrix, (width, height), flags=cv2.INTER_CUBIC, borderMode=border
        )
        boxes[index] = around(middle, size * scale)
        if backdrops and rng.random() < variation.occlusion:
            cover(canvas, boxes[index], backdrops[int(rng.integers(len(backdrops)))].image, rng)
        if rng.random() < variation.occlusion / 2:
            cut_off(canvas, boxes[index], OVERHANG, rng)
        grey = 1.0 if cutout.is_grey else variation.grey_objects
        sheet[index] = photograph(canvas, variation, rng, grey, variation.blur * zoom / 2)
    boxes[:, 1] += height * np.arange(len(cutouts))
    return sheet.reshape(-1, width, 3), boxes


def vary_backdrop(backdrop: Backdrop, variation: Variation, rng: np.random.Generator) -> Backdrop:
    """Mirrored, zoomed and tilted; one with no objects may be turned any way up."""
    size = np.array(backdrop.image.shape[1::-1])
    boxes = np.vstack([backdrop.boxes, backdrop.ignored])
    angle = rng.normal(0, variation.tilt)
    quarter_turns = 0 if len(boxes) else rng.choice(4, p=_QUARTER_TURN_CHANCES)
    zoom = np.exp(
        rng.uniform(-_BACKDROP_ZOOM, _BACKDROP_ZOOM) + rng.normal(0, _BACKDROP_STRETCH, 2)
    )
    new_size = np.maximum(size[:: -1 if quarter_turns % 2 else 1] * zoom, 2).astype(int)
    if (variation.mirror or not len(boxes)) and rng.random() < 0.5:
        zoom[0] *= -1
    linear = zoom[:, None] * cv2.getRotationMatrix2D((0, 0), angle + 90 * quarter_turns, 1)[:, :2]
    shift = (new_size - 1) / 2 - linear @ ((size - 1) / 2)
    image = cv2.warpAffine(
        backdrop.image,
        np.column_stack([linear, shift]),
        new_size.tolist(),
        borderMode=cv2.BORDER_REPLICATE,
    )
    moved = around(
        (centres(boxes) - size / 2) @ linear.T + new_size / 2, boxes[:, 2:] * np.abs(zoom)
    )
    image = photograph(
        image, variation, rng, 1.0 if backdrop.is_grey else variation.grey_backdrops, variation.blur
    )
    wanted, ignored = np.split(moved, [len(backdrop.boxes)])
    return Backdrop(image, wanted, ignored, backdrop.is_grey)
