"""Boosting a learned cascade's proposer, which rejects nearly every cell of the maps."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from detector.annotations.scenes import Scene
from detector.inference.learned.cascade import LearnedCascade
from detector.inference.learned.maps import Maps
from detector.inference.learned.windows import SCAN_CHANNELS, SCAN_WINDOW
from detector.inference.stage import Stage
from detector.training.boosting import (
    Method,
    Rejection,
    TreeConfig,
    blank_stage,
    boost,
    choose_cutoffs,
)
from detector.training.settings import Settings
from taylorboost.boosting.losses import choose
from taylorboost.vision.boxes import iou
from taylorboost.vision.channels import LANES, Tables

FAINT_LOGIT = -3.2  # below it, a cell shows nothing that could be found
_NEGATIVES_A_PICTURE = 40  # of the cells that are not faint, and as many from anywhere
_HIT = 0.5  # IoU
_MOST_EXAMPLES = 20_000  # of each kind
_TREES = 16
_SCHEDULE = TreeConfig(depth=2, learning_rate=0.5, examples=4000, features=150, trees_a_draw=8)
_LOST_OBJECTS = 0.003  # the share of the held-out objects that it may reject
_KEPT_NEGATIVES = 0.2  # the share of the negatives that it need not reject
_CHANNEL_DRAWS = 0, 0, 0, *range(SCAN_CHANNELS)  # the likeliest class's channel most often

Examples = tuple[Tables, Tables]
"""Positives and negatives."""


def window_examples(
    cascade: LearnedCascade, maps: Maps, scene: Scene, rng: np.random.Generator
) -> Examples:
    """Each object's best window, and windows on no object."""
    clear = np.flatnonzero(maps.cells[:, cascade.class_channels].max(axis=1) > FAINT_LOGIT)
    cells = np.append(clear, rng.integers(len(maps.cells), size=_NEGATIVES_A_PICTURE))
    which, rows, columns = maps.locate(cells)
    boxes, logits, fits = cascade.cell_boxes(maps, which, rows, columns)
    is_hit, positives = np.zeros(len(cells), bool), []
    for box in scene.boxes:
        hits = iou(boxes, box) >= _HIT
        is_hit |= hits
        if len(own := np.flatnonzero(hits & fits)):
            positives.append(own[logits[own].argmax()])
    wrong = np.flatnonzero(~is_hit & ~scene.excuses(boxes, np.zeros_like(which)))
    drawn = rng.permutation(wrong[wrong < len(clear)])[:_NEGATIVES_A_PICTURE]
    table, areas = cascade.scan_table(maps)
    corners = np.lib.stride_tricks.sliding_window_view(table, SCAN_WINDOW.rows + 1, axis=0)

    def tables(chosen: NDArray[np.int64]) -> Tables:
        across = (columns[chosen, None] + np.arange(LANES)).clip(max=table.shape[2] - 1)
        down = (rows + areas[which, 0])[chosen, None]
        return corners[down, :, across].transpose(0, 3, 2, 1)

    negatives = np.append(drawn, wrong[wrong >= len(clear)])
    return tables(np.array(positives, np.int64)), tables(negatives)


def train_proposer(examples: Sequence[Examples], settings: Settings) -> Stage:
    rng = np.random.default_rng(settings.seed)
    kinds = [np.concatenate(kind) for kind in zip(*examples)]
    positives, negatives = (kind[rng.permutation(len(kind))[:_MOST_EXAMPLES]] for kind in kinds)
    if not len(positives):
        raise ValueError("no object was found again in other pictures: label more, or more alike")
    # Where every cell lies on an object or is ignored, empty windows stand for the rest.
    negatives = np.concatenate([negatives, np.zeros_like(positives[: len(positives) // 20 + 1])])
    tables = np.concatenate([positives, negatives])
    method = Method(*choose(settings.loss, settings.order), _CHANNEL_DRAWS, learned=True)
    scores = np.zeros(len(tables), np.float32)
    stage = boost(tables, scores, len(positives), SCAN_WINDOW, _TREES, _SCHEDULE, method, rng, 1)
    start = blank_stage(SCAN_WINDOW, _SCHEDULE.depth, 0, SCAN_CHANNELS)
    aim = Rejection(_LOST_OBJECTS * settings.haste, _KEPT_NEGATIVES / max(settings.haste, 1) ** 2)
    return dataclasses.replace(
        stage, cutoffs=choose_cutoffs(start, stage, positives, negatives, aim)
    )
