"""Make the photo and the clips in videos/, from matplotlib's public-domain sample portrait."""

from __future__ import annotations

import argparse
import math
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from matplotlib import cbook

from taylorboost.jobs import cli
from taylorboost.media.images import Image, read_image, write_image
from taylorboost.media.recording import recording
from taylorboost.storage.records import csv_line, mot_line, rounded, write_lines

PORTRAIT = read_image(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))
CARD_LEFT = 70  # pixels cut off the portrait's left side
CARD = PORTRAIT[:480, CARD_LEFT:460]  # the head and shoulders

# The face's outline, in the portrait's pixels.
LEFT_CHEEK = 178  # x, where the cheek meets the ear
RIGHT_CHEEK = 350  # x, the same on the other side
BROWS = 165  # y
CHIN = 334  # y
HAIRLINE = BROWS - (CHIN - BROWS) / 2  # y; the cap hides it, but a forehead is a third of a face

# The rule by which the face model's training data turns an outline into a square.
SIDE_SHARE = 0.85  # the square's side, as a share of the outline's geometric mean size
CENTRE_DEPTH = 0.6  # the square's centre, as a share of the way from hairline to chin
FACE_SIDE = SIDE_SHARE * math.sqrt((RIGHT_CHEEK - LEFT_CHEEK) * (CHIN - HAIRLINE))
FACE_CENTRE = np.array(
    [(LEFT_CHEEK + RIGHT_CHEEK) / 2, HAIRLINE + CENTRE_DEPTH * (CHIN - HAIRLINE)]
)

NOSE = np.array([264.0, 224.0])  # the point of the portrait by which it is placed and turned
HEAD_SIZE = 168.0  # pixels of the portrait; twice the distance between the eyes

Placing = tuple[float, float, float, float]
"""Where the nose goes, the head's size there in pixels, and its tilt in degrees."""


def room(width: int, height: int, seed: int = 0) -> Image:
    """A wall with shelves of books."""
    rng = np.random.default_rng(seed)
    shade = np.linspace(1, 0.75, height)[:, None, None] * (200, 215, 225)
    image = np.ascontiguousarray(shade.repeat(width, axis=1), np.uint8)
    for shelf in range(height // 4, height + 1, height // 4):
        x = 0
        while x < width:
            thick = int(rng.integers(height // 50, height // 18))
            tall = int(rng.uniform(0.11, 0.2) * height)
            if rng.random() < 0.7:
                cv2.rectangle(
                    image, (x, shelf - tall, thick, tall), rng.integers(70, 190, 3).tolist(), -1
                )
            x += thick + 1
        cv2.rectangle(image, (0, shelf - 4, width, 7), (70, 100, 140), -1)
    return np.asarray(cv2.GaussianBlur(image, (0, 0), 1.0), np.uint8)


def place_portrait(
    image: Image, placing: Placing, tint: tuple[float, ...] = (1, 1, 1)
) -> list[float]:
    """Draws it in place, and returns the face's box."""
    x, y, head_size, tilt = placing
    scale = head_size / HEAD_SIZE
    card = cv2.resize(CARD, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    nose = (NOSE - (CARD_LEFT, 0)) * scale
    matrix = cv2.getRotationMatrix2D(tuple(nose), tilt, 1)
    matrix[:, 2] += (x, y) - nose
    tinted = cv2.multiply(card, (*tint, 1.0))  # type: ignore[call-overload]
    cv2.warpAffine(tinted, matrix, image.shape[1::-1], image, borderMode=cv2.BORDER_TRANSPARENT)
    centre = (x, y) + matrix[:, :2] @ (FACE_CENTRE - NOSE) * scale
    side = FACE_SIDE * scale
    return [*(centre - side / 2), side, side]


def photo() -> tuple[Image, list[list[float]]]:
    image = room(720, 400)
    placings = [
        (140, 170, 100, 3),
        (370, 130, 64, -8),
        (560, 220, 80, 6),
        (350, 320, 36, 0),
        (650, 60, 30, -4),
    ]
    return image, [place_portrait(image, placing) for placing in placings]


def one_face(image: Image, time: float) -> list[list[float]]:
    x, y = 240 + 130 * math.sin(1.5 * time), 150 + 45 * math.sin(2.3 * time)
    return [place_portrait(image, (x, y, 66 + 18 * math.sin(1.1 * time), 10 * math.sin(2 * time)))]


def three_faces(image: Image, time: float) -> list[list[float]]:
    """Two of them cross."""
    unit, swing = len(image) / 360, math.cos(0.75 * time)
    placings = [
        (320 - 200 * swing, 115, 52, 5 * math.sin(time)),
        (320 + 200 * swing, 140, 60, -4),
        (200 + 90 * math.sin(time), 290, 40 + 5 * math.sin(2 * time), 6),
    ]
    tints = (1, 1, 1), (0.8, 0.95, 1.1), (1.1, 1.05, 0.95)
    return [
        place_portrait(image, (x * unit, y * unit, s * unit, t), c)
        for (x, y, s, t), c in zip(placings, tints)
    ]


def film(
    path: Path,
    size: tuple[int, int],
    frames: int,
    stage: Callable[[Image, float], list[list[float]]],
) -> list[list[list[float]]]:
    """Writes a clip, and returns each frame's boxes."""
    background, truth = room(*size), []
    with recording(path) as write:
        for frame in range(frames):
            truth.append(stage(image := background.copy(), frame / 30))
            write(image, frame / 30)
    return truth


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", nargs="?", type=Path, default=Path(__file__).parents[1] / "videos"
    )


def run(args: argparse.Namespace) -> None:
    image, boxes = photo()
    write_image(args.folder / "photo.jpg", image)
    rows = (csv_line(["photo.jpg", *rounded(box)]) for box in boxes)
    write_lines(["image,x,y,w,h", *rows], args.folder / "photo.csv")
    truth = film(args.folder / "clip.avi", (480, 320), 120, one_face)
    write_lines((csv_line(rounded(box)) for [box] in truth), args.folder / "clip.txt")
    truth = film(args.folder / "crowd.mp4", (640, 360), 120, three_faces)
    rows = (
        mot_line(t, i, box, 1) for t, boxes in enumerate(truth) for i, box in enumerate(boxes, 1)
    )
    write_lines(rows, args.folder / "crowd-mot.txt")


if __name__ == "__main__":
    cli.main(__doc__, add_arguments, run)
