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
from tracker.teaching.lesson import Example

_LEAVES, _DECOYS = 60, 3


def _recoloured(image: Any, rng: np.random.Generator) -> Image:
    """With its channels mixed anew, and perhaps as a negative."""
    mix = np.eye(3)[rng.permutation(3)] * rng.uniform(0.5, 1.4) + rng.normal(0, 0.25, (3, 3))
    mix *= rng.choice((1, -1), p=(0.7, 0.3))
    middle = rng.uniform(40, 200) + rng.normal(0, 25, 3)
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
    outline = (1 + np.column_stack([np.cos(angles), np.sin(angles)]) * rng.uniform(0.95, 1.2)) / 2
    mask = np.zeros((height, width), np.uint8)
    cv2.fillConvexPoly(mask, (outline * (width, height)).astype(np.int32), 1)
    left, top = (rng.random(2) * canvas.shape[1::-1] - (width / 2, height / 2)).astype(int)
    part = canvas[pixels_under((left, top, width, height))]
    seen = pixels_under((max(-left, 0), max(-top, 0), *part.shape[1::-1]))
    stretched = cv2.resize(texture, (width, height), interpolation=cv2.INTER_AREA)
    np.copyto(part, stretched[seen], where=mask[seen][..., None] > 0)


def _without_objects(example: Example) -> Image:
    image = example.image.copy()
    boxes = np.vstack([example.boxes, example.ignored])
    for box in around(centres(boxes), 1.2 * boxes[:, 2:]):
        image[pixels_under(box)] = cv2.mean(example.image)[:3]
    return image


def _paste(canvas: Image, example: Example, rng: np.random.Generator) -> Boxes:
    """One of its objects, nearer or farther, fading into the canvas. Returns its box there."""
    box, size = example.boxes[rng.integers(len(example.boxes))], np.array(canvas.shape[1::-1])
    zoom = np.exp(rng.uniform(-0.4, 0.6) + rng.normal(0, 0.1, 2))
    zoom *= min(0.8 * (size / (zoom * box[2:])).min(), 1)
    placed = np.append(rng.random(2) * (size - zoom * box[2:]), zoom * box[2:])
    matrix = np.column_stack([np.diag(zoom), placed[:2] - zoom * box[:2]])
    moved = cv2.warpAffine(example.image, matrix, size.tolist(), borderMode=cv2.BORDER_REPLICATE)
    x, y = (
        ((np.arange(n) - c) / (s / 2)) ** 4 for n, c, s in zip(size, centres(placed), placed[2:])
    )
    reach = rng.uniform(1, 1.15)  # the mask is a box with round corners
    opacity = (5 * (reach - (x + y[:, None]) ** 0.25) + 0.5).clip(0, 1).astype(np.float32)
    canvas[:] = cv2.blendLinear(moved, canvas, opacity, 1 - opacity)
    return placed[None]


def collages(examples: Sequence[Example], count: int, seed: int = 0) -> list[Example]:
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
        lengths = np.sort(0.1 * size * 25 ** rng.random(rng.integers(_LEAVES)) ** 2)
        for length in lengths[::-1]:
            scene = scenes[rng.integers(len(scenes))]
            cut = np.maximum(np.array(scene.shape[1::-1]) * 0.02 ** rng.random(), 1)
            texture = scene[pixels_under((*rng.random(2) * (scene.shape[1::-1] - cut), *cut))]
            texture = _recoloured(texture, rng) if rng.random() < 0.7 else texture
            _lay(canvas, texture, length * np.exp(rng.normal(0, 0.4, 2)), rng)
        for _ in range(_DECOYS):
            decoy = objects[rng.integers(len(objects))]
            sides = np.array(decoy.shape[1::-1]) * np.exp(rng.normal(0.1, 0.3))
            if (chance := rng.random()) < 0.7:
                decoy = _scrambled(decoy, rng)
            _lay(
                canvas, _recoloured(decoy[::-1].copy(), rng) if chance > 0.35 else decoy, sides, rng
            )
        boxes = as_boxes([])
        if number % 2:
            boxes = _paste(canvas, examples[int(rng.integers(len(examples)))], rng)
            if rng.random() < 0.4:
                _lay(canvas[pixels_under(boxes[0])], scene, boxes[0, 2:] * 0.55, rng)
        blurred = cv2.GaussianBlur(canvas, (0, 0), rng.uniform(0.3, 1))
        pictures.append(Example(f"{MADE_UP}/{number}", np.asarray(blurred, np.uint8), boxes))
    return pictures
