"""A model's misses and false alarms: all of them as a table, and the worst as a picture."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from detector.annotations.scenes import Scene
from detector.evaluation.metrics import FALSE_ALARM, Outcome
from taylorboost.media.images import Image, as_image
from taylorboost.storage.records import csv_line, rounded
from taylorboost.vision.boxes import Boxes, centres
from taylorboost.vision.drawing import GREEN, RED, Colour, draw_box, draw_text

MISS = "miss"
FALSE = "false alarm"
_TILE = 128  # pixels
_COLUMNS = 8
_ROWS = 2  # of each kind of mistake
_HEADING = 24  # pixels
_CONTEXT = 1.8  # a tile shows so many times its box


class Mistake(NamedTuple):
    kind: str
    """`MISS` or `FALSE`."""
    scene: Scene
    box: Boxes
    label: str
    score: float
    """For a miss, that of the detection that found it too faintly, or 0."""


def mistakes_of(
    outcomes: Sequence[Outcome], thresholds: Sequence[float], names: Sequence[str]
) -> list[Mistake]:
    """The misses and then the false alarms, each worst first, at each class's threshold."""
    misses, false_alarms = [], []
    for scene, found, matches in outcomes:
        for index, (box, class_id) in enumerate(zip(scene.boxes, scene.class_id)):
            scores = found.scores[matches == index]
            if not (scores >= thresholds[class_id]).any():
                misses.append(Mistake(MISS, scene, box, names[class_id], scores.max(initial=0)))
        wrong = found[matches == FALSE_ALARM]
        for score, box, class_id in zip(wrong.scores, wrong.boxes, wrong.class_id):
            if score >= thresholds[class_id]:
                false_alarms.append(Mistake(FALSE, scene, box, names[class_id], score))
    misses.sort(key=lambda mistake: mistake.score)
    false_alarms.sort(key=lambda mistake: -mistake.score)
    return misses + false_alarms


def table_of_mistakes(mistakes: Sequence[Mistake]) -> Iterator[str]:
    """Lines of CSV."""
    yield csv_line(["image", "mistake", "label", "score", "x", "y", "w", "h"])
    for kind, scene, box, label, score in mistakes:
        yield csv_line([scene.name, kind, label, round(float(score), 3), *rounded(box)])


def _tile(mistake: Mistake, colour: Colour) -> Image:
    _, scene, box, label, score = mistake
    step = _CONTEXT * box[2:].max() / _TILE
    corner = centres(box) - step * _TILE / 2
    matrix = np.column_stack([np.eye(2), -corner]) / step
    tile = np.asarray(cv2.warpAffine(as_image(scene.source), matrix, (_TILE, _TILE)), np.uint8)
    draw_box(tile, np.append(box[:2] - corner, box[2:]) / step, f"{label} {score:.2f}", colour)
    draw_text(tile, scene.name[-15:], 0, _TILE)
    return tile


def picture_of_mistakes(mistakes: Sequence[Mistake]) -> Image:
    """Tiles of the first misses and the first false alarms."""
    panels = []
    for kind, title, colour in ((MISS, "misses", GREEN), (FALSE, "false alarms", RED)):
        own = [mistake for mistake in mistakes if mistake.kind == kind]
        tiles = [_tile(mistake, colour) for mistake in own[: _COLUMNS * _ROWS]]
        tiles += [np.full((_TILE, _TILE, 3), 255, np.uint8)] * (-len(tiles) % _COLUMNS)
        heading = np.full((_HEADING, _TILE * _COLUMNS, 3), 255, np.uint8)
        draw_text(heading, f"{len(own)} {title}, worst first", 2, _HEADING - 2)
        rows = (np.hstack(tiles[i : i + _COLUMNS]) for i in range(0, len(tiles), _COLUMNS))
        panels += [heading, *rows]
    return np.vstack(panels)
