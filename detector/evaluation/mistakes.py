"""A picture of a model's worst misses and false alarms."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from detector.annotations.scenes import Scene
from detector.evaluation.metrics import FALSE_ALARM, Outcome
from taylorboost.media.images import Image, as_image
from taylorboost.vision.boxes import Boxes, centres
from taylorboost.vision.drawing import GREEN, RED, Colour, draw_box, draw_text

_TILE, _COLUMNS, _ROWS, _HEADING = 128, 8, 2, 24

Case = tuple[float, Scene, Boxes, str]


def _tile(case: Case, colour: Colour) -> Image:
    score, scene, box, name = case
    step = 1.8 * box[2:].max() / _TILE
    corner = centres(box) - step * _TILE / 2
    matrix = np.column_stack([np.eye(2), -corner]) / step
    tile = np.asarray(cv2.warpAffine(as_image(scene.source), matrix, (_TILE, _TILE)), np.uint8)
    draw_box(
        tile, np.append(box[:2] - corner, box[2:]) / step, f"{name} {score:.2f}".strip(), colour
    )
    draw_text(tile, scene.name[-15:], 0, _TILE)
    return tile


def picture_of_mistakes(
    outcomes: Sequence[Outcome], thresholds: Sequence[float], names: Sequence[str]
) -> Image:
    """Tiles of the lowest-scoring objects and the highest-scoring false alarms.

    Each class has a threshold and a name. Where there are several, tiles show theirs.
    """
    misses: list[Case] = []
    false_alarms: list[Case] = []

    def name(class_id: int) -> str:
        return names[class_id] if len(names) > 1 else ""

    for scene, found, matches in outcomes:
        for index, (box, class_id) in enumerate(zip(scene.boxes, scene.class_id)):
            scores = found.scores[matches == index]
            if not (scores >= thresholds[class_id]).any():
                misses.append((scores.max(initial=0), scene, box, name(class_id)))
        wrong = found[matches == FALSE_ALARM]
        for score, box, class_id in zip(wrong.scores, wrong.boxes, wrong.class_id):
            if score >= thresholds[class_id]:
                false_alarms.append((score, scene, box, name(class_id)))
    panels = []
    for title, cases, colour, sign in (
        ("misses", misses, GREEN, 1),
        ("false alarms", false_alarms, RED, -1),
    ):
        worst = sorted(cases, key=lambda case: sign * case[0])[: _COLUMNS * _ROWS]
        tiles = [_tile(case, colour) for case in worst]
        tiles += [np.full((_TILE, _TILE, 3), 255, np.uint8)] * (-len(tiles) % _COLUMNS)
        heading = np.full((_HEADING, _TILE * _COLUMNS, 3), 255, np.uint8)
        draw_text(heading, f"{len(cases)} {title}, worst first", 2, _HEADING - 2)
        panels += [
            heading,
            *(np.hstack(tiles[i : i + _COLUMNS]) for i in range(0, len(tiles), _COLUMNS)),
        ]
    return np.vstack(panels)
