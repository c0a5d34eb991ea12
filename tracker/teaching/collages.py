"""Made-up pictures with and without the object. One clip shows too little of what else there is.

They are "dead leaves" (Lee, Mumford and Huang, IJCV 2001): shapes of all sizes that cover each
other, which have the statistics of photos. Here many are cut from the clip and altered.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from detector.training.folders import MADE_UP
from taylorboost.media.images import Image
from taylorboost.vision.boxes import Boxes, area, around, as_boxes, centres, pixels_under
from tracker.teaching.frames import TaughtFrame

# Recolouring
_GAINS = (0.5, 1.4)
_MIX_SPREAD = 0.25  # standard deviation of one channel's share in another
_SIGN_CHANCES = (0.7, 0.3)  # of a positive and a negative
_MEAN_LEVELS = (40, 200)
_CAST_SPREAD = 25  # grey levels

# The leaves. Lengths are in units of the object's size.
_LEAVES = 60  # the most in one picture
_SHORTEST_LEAF = 0.1
_LEAF_RANGE = 25  # the longest is so many times as long
_LEAF_STRETCH = 0.4  # standard deviation of the logarithm of a side
_OUTLINE_SCALES = (0.95, 1.2)  # of a leaf's shape, against its box
_SMALLEST_CUT = 0.02  # share of the frame's side, that a leaf's texture is cut from
_RECOLOURED_SHARE = 0.7  # of the leaves
_ERASED = 1.2  # times its box, in which an object is painted out of the frame first

# Decoys: altered copies of the object, which must not be detected
_DECOYS = 3  # in one picture
_DECOY_SIZE = (0.1, 0.3)  # mean and standard deviation of the logarithm of a side's growth
_SCRAMBLED_SHARE = 0.7
_OWN_COLOUR_SHARE = 0.35  # these are among the scrambled ones

# The object
_OBJECT_ZOOMS = (-0.4, 0.6)  # as logarithms
_OBJECT_STRETCH = 0.1  # standard deviation of its logarithm
_LARGEST_OBJECT = 0.8  # share of the picture's side
_MASK_SCALES = (1, 1.15)  # against the box
_MASK_POWER = 4  # of the superellipse that rounds the mask's corners
_MASK_STEEPNESS = 5  # of its fading, per half side
_COVERED_SHARE = 0.4  # of the objects
_COVER_SIDE = 0.55  # share of the object's
_BLURS = (0.3, 1)  # pixels, of the finished picture


def _recoloured(image: Any, rng: np.random.Generator) -> Image:
    """With its channels mixed anew, and perhaps as a negative."""
    mix = np.eye(3)[rng.permutation(3)] * rng.uniform(*_GAINS) + rng.normal(0, _MIX_SPREAD, (3, 3))
    mix *= rng.choice((1, -1), p=_SIGN_CHANCES)
    middle = rng.uniform(*_MEAN_LEVELS) + rng.normal(0, _CAST_SPREAD, 3)
    matrix = np.column_stack([mix, middle - mix @ cv2.mean(image)[:3]])
    return np.asarray(cv2.transform(image, matrix), np.uint8)


def _scrambled(image: Image, rng: np.random.Generator) -> Image:
    """The same colours and textures, in nine shuffled and turned pieces."""
    side = max(min(image.shape[:2]) // 3, 2)
    square = cv2.resize(image, (3 * side,) * 2).reshape(3, side, 3, side, 3)
    pieces = [np.rot90(square[i // 3, :, i % 3], int(rng.integers(4))) for i in rng.permutation(9)]
    return np.vstack([np.hstack(pieces[row : row + 3]) for row in (0, 3, 6)])


def _lay(canvas: Image, texture: Any, sides: np.ndarray, rng: np.random.Generator) -> None:
    """Stretch the texture over a round or angular shape with these sides, anywhere."""
    width, height = np.maximum(sides, 3).astype(int).tolist()
    corners = rng.choice((3, 4, 6, 24, 24))
    angles = 2 * np.pi * (np.arange(corners) + rng.random()) / corners
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    outline = (1 + circle * rng.uniform(*_OUTLINE_SCALES)) / 2
    mask = np.zeros((height, width), np.uint8)
    cv2.fillConvexPoly(mask, (outline * (width, height)).astype(np.int32), 1)
    left, top = (rng.random(2) * canvas.shape[1::-1] - (width / 2, height / 2)).astype(int)
    part = canvas[pixels_under((left, top, width, height))]
    seen = pixels_under((max(-left, 0), max(-top, 0), *part.shape[1::-1]))
    stretched = cv2.resize(texture, (width, height), interpolation=cv2.INTER_AREA)
    np.copyto(part, stretched[seen], where=mask[seen][..., None] > 0)


def _without_objects(example: TaughtFrame) -> Image:
    image = example.image.copy()
    boxes = np.vstack([example.boxes, example.ignored])
    for box in around(centres(boxes), _ERASED * boxes[:, 2:]):
        image[pixels_under(box)] = cv2.mean(example.image)[:3]
    return image


def _paste(canvas: Image, example: TaughtFrame, rng: np.random.Generator) -> Boxes:
    """One of its objects, nearer or farther, fading into the canvas. Returns its box there."""
    box, size = example.boxes[rng.integers(len(example.boxes))], np.array(canvas.shape[1::-1])
    zoom = np.exp(rng.uniform(*_OBJECT_ZOOMS) + rng.normal(0, _OBJECT_STRETCH, 2))
    zoom *= min(_LARGEST_OBJECT * (size / (zoom * box[2:])).min(), 1)
    placed = np.append(rng.random(2) * (size - zoom * box[2:]), zoom * box[2:])
    matrix = np.column_stack([np.diag(zoom), placed[:2] - zoom * box[:2]])
    moved = cv2.warpAffine(example.image, matrix, size.tolist(), borderMode=cv2.BORDER_REPLICATE)
    x, y = (
        ((np.arange(n) - c) / (s / 2)) ** _MASK_POWER
        for n, c, s in zip(size, centres(placed), placed[2:])
    )
    reach = rng.uniform(*_MASK_SCALES)
    distance = (x + y[:, None]) ** (1 / _MASK_POWER)
    opacity = (_MASK_STEEPNESS * (reach - distance) + 0.5).clip(0, 1).astype(np.float32)
    canvas[:] = cv2.blendLinear(moved, canvas, opacity, 1 - opacity)
    return placed[None]


def collages(examples: Sequence[TaughtFrame], count: int, seed: int = 0) -> list[TaughtFrame]:
    """Every other one shows the object, at times partly covered."""
    rng = np.random.default_rng(seed)
    few = examples[:: len(examples) // 12 + 1]
    scenes = [_without_objects(each) for each in few]
    objects = [each.image[pixels_under(box)] for each in examples for box in each.boxes]
    size = math.sqrt(np.median(area(np.vstack([each.boxes for each in examples]))))
    side = round(min(max(5 * size, 96), 1200))
    pictures = []
    for number in range(count):
        scene = np.rot90(scenes[rng.integers(len(scenes))], int(rng.integers(4)))
        canvas = _recoloured(cv2.resize(scene, (side, side), interpolation=cv2.INTER_AREA), rng)
        lengths = np.sort(
            _SHORTEST_LEAF * size * _LEAF_RANGE ** rng.random(rng.integers(_LEAVES)) ** 2
        )
        for length in lengths[::-1]:
            scene = scenes[rng.integers(len(scenes))]
            cut = np.maximum(np.array(scene.shape[1::-1]) * _SMALLEST_CUT ** rng.random(), 1)
            texture = scene[pixels_under((*rng.random(2) * (scene.shape[1::-1] - cut), *cut))]
            if rng.random() < _RECOLOURED_SHARE:
                texture = _recoloured(texture, rng)
            _lay(canvas, texture, length * np.exp(rng.normal(0, _LEAF_STRETCH, 2)), rng)
        for _ in range(_DECOYS):
            decoy = objects[rng.integers(len(objects))]
            sides = np.array(decoy.shape[1::-1]) * np.exp(rng.normal(*_DECOY_SIZE))
            if (chance := rng.random()) < _SCRAMBLED_SHARE:
                decoy = _scrambled(decoy, rng)
            if chance > _OWN_COLOUR_SHARE:
                decoy = _recoloured(decoy[::-1].copy(), rng)
            _lay(canvas, decoy, sides, rng)
        boxes = as_boxes([])
        if number % 2:
            boxes = _paste(canvas, examples[int(rng.integers(len(examples)))], rng)
            if rng.random() < _COVERED_SHARE:
                _lay(canvas[pixels_under(boxes[0])], scene, boxes[0, 2:] * _COVER_SIDE, rng)
        blurred = cv2.GaussianBlur(canvas, (0, 0), rng.uniform(*_BLURS))
        pictures.append(TaughtFrame(f"{MADE_UP}/{number}", np.asarray(blurred, np.uint8), boxes))
    return pictures
