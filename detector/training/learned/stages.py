"""Boosting a learned cascade's proposer and verifier, on pictures that its network has not seen.

On its own training pictures a network is always right, and boosting would learn to believe it.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from detector.annotations.scenes import Scene
from detector.detector import Detections
from detector.evaluation.metrics import Outcome, match
from detector.inference.learned.cascade import BOX_CHANNELS, Candidates, Geometry, LearnedCascade
from detector.inference.learned.maps import FIRST_CLASS, UNIT, Maps
from detector.inference.learned.windows import BOX_WINDOW, SCAN_CHANNELS, SCAN_WINDOW
from detector.inference.stage import Stage, Window
from detector.training.boosting import (
    Method,
    Rejection,
    Schedule,
    blank_stage,
    boost,
    choose_cutoffs,
    joined,
)
from detector.training.calibration import balanced_scale, sums_found
from detector.training.settings import Settings
from taylorboost.boosting.losses import choose
from taylorboost.compute.threads import run_all
from taylorboost.media.images import as_image
from taylorboost.vision.boxes import iou
from taylorboost.vision.channels import LANES, Tables
from taylorboost.vision.network import Network
from taylorboost.vision.octaves import Octaves, build_octaves

_FAINT = -3.5  # log-odds below which a cell shows nothing that could be found
_NEGATIVES_A_PICTURE = 40
_HIT, _MISS = 0.5, 0.45  # IoU
_MOST_EXAMPLES = 20_000
_TAIL = 0.1  # false alarms a picture whose scores show how quickly they thin out
_PROPOSER_TREES, _VERIFIER_TREES = 16, 160
_PROPOSER = Schedule(depth=2, learning_rate=0.5, examples=4000, features=150, trees_a_draw=8)
_VERIFIER = Schedule(depth=3, learning_rate=0.06, examples=12_000, features=200, trees_a_draw=16)
_LOST_OBJECTS, _KEPT_NEGATIVES = 0.006, 0.05
_SCAN_DRAWS = 0, 0, 0, *range(SCAN_CHANNELS)
_BOX_DRAWS = tuple(range(BOX_CHANNELS))

Examples = tuple[Tables, Tables]
"""Positives and negatives."""


class Trial(NamedTuple):
    """A labelled picture, and a network that has not learned from it."""

    network: Network
    scene: Scene
    fold: int
    """0 or 1. Variants of one picture share a fold."""
    is_variant: bool

    def seen_by(self, cascade: LearnedCascade) -> tuple[LearnedCascade, Octaves]:
        """The cascade on this trial's network, and the picture. Keeping all would fill memory."""
        octaves = build_octaves(as_image(self.scene.source))
        return dataclasses.replace(cascade, network=self.network), octaves


class _Judged(NamedTuple):
    """A trial's candidates, with the sums of the half of the verifier that has not seen them."""

    trial: Trial
    maps: Maps
    candidates: Candidates
    sums: NDArray[np.float32]

    def outcome(self, cascade: LearnedCascade) -> Outcome:
        boxes, scores, class_id = cascade.finish(self.candidates, self.sums, self.maps)
        return match(self.trial.scene, Detections(boxes, scores, class_id.astype(str), class_id))


def _window_examples(
    cascade: LearnedCascade, maps: Maps, scene: Scene, rng: np.random.Generator
) -> Examples:
    """Each object's best window; and windows on no object, half of them of the clearer ones."""
    classes = slice(cascade.first + FIRST_CLASS, cascade.first + FIRST_CLASS + cascade.classes)
    clear = np.flatnonzero(maps.cells[:, classes].max(axis=1) * UNIT > _FAINT)
    cells = np.append(clear, rng.integers(len(maps.cells), size=_NEGATIVES_A_PICTURE))
    level, rows, columns = maps.locate(cells)
    boxes, logits, fits = cascade.cell_boxes(maps, level, rows, columns)
    hits = iou(boxes[:, None], scene.boxes) >= _HIT
    ranks = np.where(hits & fits[:, None], logits[:, None], _FAINT)
    positives = ranks.argmax(axis=0)[ranks.max(axis=0) > _FAINT]
    wrong = np.flatnonzero(~hits.any(axis=1) & ~scene.excuses(boxes, 0 * level))
    drawn = rng.permutation(wrong[wrong < len(clear)])[:_NEGATIVES_A_PICTURE]
    table, areas = cascade.scan_table(maps)
    corners = np.lib.stride_tricks.sliding_window_view(table, SCAN_WINDOW.rows + 1, axis=0)

    def tables(chosen: NDArray[np.int64]) -> Tables:
        across = (columns[chosen, None] + np.arange(LANES)).clip(max=table.shape[2] - 1)
        down = (rows + areas[level, 0])[chosen, None]
        return corners[down, :, across].transpose(0, 3, 2, 1)

    return tables(positives), tables(np.append(drawn, wrong[wrong >= len(clear)]))


def _box_examples(candidates: Candidates, scene: Scene) -> Examples:
    """Each object's first candidate, and those on no object of their class."""
    overlaps = iou(candidates.boxes[:, None], scene.boxes)
    overlaps *= candidates.class_id[:, None] == scene.class_id
    hits = overlaps >= _HIT
    positives = (hits & (hits.cumsum(axis=0) == 1)).any(axis=1)
    negatives = (overlaps < _MISS).all(axis=1) & ~scene.excuses(*candidates[:2])
    return candidates.tables[positives], candidates.tables[negatives]


def _boosted(
    examples: Sequence[Examples], window: Window, trees: int, schedule: Schedule, method: Method,
    rng: np.random.Generator,
) -> tuple[Stage, Tables, Tables]:  # fmt: skip
    """The stage, and the positives and negatives that it learned from."""
    kinds = [np.concatenate(kind) for kind in zip(*examples)]
    positives, negatives = (kind[rng.permutation(len(kind))[:_MOST_EXAMPLES]] for kind in kinds)
    if not len(positives):
        raise ValueError("no object was found again in other pictures: label more, or more alike")
    # Where nothing was ever mistaken for an object, an empty window stands for the rest.
    negatives = np.concatenate([negatives, np.zeros_like(positives[: len(positives) // 20 + 1])])
    tables = np.concatenate([positives, negatives])
    scores = np.zeros(len(tables), np.float32)
    stage = boost(tables, scores, len(positives), window, trees, schedule, method, rng, 1)
    return stage, positives, negatives


def _proposer(examples: Sequence[Examples], settings: Settings) -> Stage:
    method = Method(*choose(settings.loss, settings.order), _SCAN_DRAWS, True)
    rng = np.random.default_rng(settings.seed)
    stage, objects, others = _boosted(
        examples, SCAN_WINDOW, _PROPOSER_TREES, _PROPOSER, method, rng
    )
    start = blank_stage(SCAN_WINDOW, _PROPOSER.depth, 0, SCAN_CHANNELS)
    aim = Rejection(_LOST_OBJECTS * settings.haste, _KEPT_NEGATIVES)
    return dataclasses.replace(stage, cutoffs=choose_cutoffs(start, stage, objects, others, aim))


def _half_verifier(examples: Sequence[Examples], settings: Settings, fold: int) -> Stage:
    method = Method(*choose(settings.loss, settings.order), _BOX_DRAWS, True)
    rng = np.random.default_rng((settings.seed, fold))
    return _boosted(examples, BOX_WINDOW, _VERIFIER_TREES, _VERIFIER, method, rng)[0]


def _calibrated(cascade: LearnedCascade, judged: Sequence[_Judged]) -> LearnedCascade:
    outcomes = [each.outcome(cascade) for each in judged]
    centre, spread = balanced_scale(outcomes, 0, 1, -np.inf)
    tail = np.sort(sums_found(outcomes, 0, 1)[1])[-int(_TAIL * len(judged)) - 2 :]
    area_weight = min(float(np.mean(tail - tail[0])), spread) if len(tail) else 0.0
    return dataclasses.replace(cascade, centre=centre, spread=spread, area_weight=area_weight)


def train_stages(
    trials: Sequence[Trial], first: int, classes: int, geometry: Geometry, min_size: float,
    settings: Settings, threads: int, advance: Callable[[float], object] = lambda share: None,
) -> tuple[LearnedCascade, list[Outcome]]:  # fmt: skip
    """A cascade with the first trial's network, and the outcomes on the pictures themselves.

    Each fold trains half of the verifier, and is judged by the other half. `advance` is told of
    each share of the work that is done.
    """
    blank = blank_stage(SCAN_WINDOW, 1)
    cascade = LearnedCascade(trials[0].network, first, classes, geometry, blank, blank)

    def scan(index: int) -> tuple[Maps, Examples]:
        own, octaves = trials[index].seen_by(cascade)
        maps = own.maps(octaves, geometry.least_height / min_size, 1)
        rng = np.random.default_rng((settings.seed, index))
        advance(0.55 / len(trials))
        return maps, _window_examples(own, maps, trials[index].scene, rng)

    def propose(index: int) -> Candidates:
        own, octaves = trials[index].seen_by(cascade)
        advance(0.35 / len(trials))
        return own.candidates(octaves, maps[index], 1)

    def boost_fold(fold: int) -> Stage:
        own = [_box_examples(c, t.scene) for c, t in zip(candidates, trials) if t.fold == fold]
        advance(0.05)
        return _half_verifier(own, settings, fold)

    maps, examples = zip(*run_all(scan, range(len(trials)), threads))
    cascade = dataclasses.replace(cascade, proposer=_proposer(examples, settings))
    candidates = run_all(propose, range(len(trials)), threads)
    halves = run_all(boost_fold, (0, 1), threads)
    judged = [
        _Judged(trial, own_maps, each, halves[1 - trial.fold].score(each.tables))
        for trial, own_maps, each in zip(trials, maps, candidates)
    ]
    both = joined(*halves)
    verifier = dataclasses.replace(both, leaves=both.leaves / np.float32(2))
    cascade = _calibrated(dataclasses.replace(cascade, verifier=verifier), judged)
    return cascade, [each.outcome(cascade) for each in judged if not each.trial.is_variant]
