"""The choices that training makes from the data: views, windows, variations and amounts of work."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from detector.inference.fixed.view import View
from detector.inference.stage import Window
from detector.training.augment import Variation
from detector.training.boosting import Rejection, TreeConfig
from detector.training.fixed.growing import Growth
from detector.training.fixed.patches import Backdrop, Cutout
from detector.training.settings import LEAST_OBJECTS
from detector.training.symmetry import flips_allowed
from taylorboost.vision.boxes import Boxes
from taylorboost.vision.channels import empty_tables

MOST_VIEWS = 4
_VIEW_REACH = math.log(1.45)  # how far from a view's aspect ratio its regressor stretches a box
_GREY_SHARE = 0.3  # the least share of the examples that is grey
_SIZE_PRIOR = 0.3  # spreads that a detection loses, one standard deviation from the usual size
_SIZE_PRIOR_LIMIT = 1.2  # the most spreads that it loses
_LEAST_SIZE_SPREAD = 0.15  # standard deviation of the logarithm of the height
_TABLE_BYTES = 1.9e9  # for all the examples' tables
_MISFIT_SHARE = 0.06  # of the boxes, that no view need reach
_FIRST_ASPECTS = (0.03, 0.97)  # quantiles, between which k-medians starts
_MEDIAN_ROUNDS = 20
_MOST_ASPECT = 2.3  # the logarithm of a window's; about 10 to 1
_LEAST_ROOM = 0.03  # share of the box; with less around the examples, a window has no context
_SPARE_CELLS = 0.3  # of context, beyond what the examples have
_ROUNDING = 0.01  # cells, so that a whole number is not rounded up
_OBJECTS_AN_EFFORT = 1500  # by default
_MOST_DEFAULT_EFFORT = 4

# At an effort of 1. Each grows with the effort to the power that follows it.
_EXAMPLES = 16_000  # of each class, that a stage is boosted on
_EXAMPLES_POWER = 0.65
_PROPOSER_PIXELS = 6e7  # in which hard negatives are mined; they grow as the examples do
_VERIFIER_PIXELS = 1.5e8
_VERIFIER_PIXELS_POWER = 0.6
_PROPOSER_FEATURES = 500  # that a tree chooses from
_FEATURES_POWER = 0.4
_VERIFIER_RATE = 0.25  # the learning rate, which falls in place of growing
_RATE_POWER = 0.18

_LONG_ROUNDS_AN_EFFORT = 0.35  # the verifier's further rounds, of 320 trees each
_LONG_ROUNDS_OFFSET = 0.4
_PROPOSER_REJECTION = Rejection(lost_objects=0.013, kept_negatives=0.2)  # at a haste of 1
_VERIFIER_REJECTION = Rejection(lost_objects=0.0007, kept_negatives=0.5)


def log_aspects(boxes: Boxes) -> NDArray[np.float64]:
    return np.log(boxes[:, 2] / boxes[:, 3])


def nearest_view(boxes: Boxes, aspects: NDArray[np.float64]) -> NDArray[np.int64]:
    return np.abs(log_aspects(boxes)[:, None] - aspects).argmin(axis=1)


def choose_aspects(boxes: Boxes) -> NDArray[np.float64]:
    """The logarithms of the fewest aspect ratios that fit nearly all boxes, by k-medians."""
    values = log_aspects(boxes)
    best = np.median(values, keepdims=True)
    lowest, highest = np.quantile(values, _FIRST_ASPECTS)
    for count in range(2, MOST_VIEWS + 1):
        misfits = np.abs(values - best[nearest_view(boxes, best)]) > _VIEW_REACH
        if misfits.sum() < max(_MISFIT_SHARE * len(values), LEAST_OBJECTS):
            break
        aspects = np.linspace(lowest, highest, count)
        for _ in range(_MEDIAN_ROUNDS):
            views = nearest_view(boxes, aspects)
            aspects = np.array([np.median(values[views == view]) for view in np.unique(views)])
        if np.bincount(nearest_view(boxes, aspects)).min() >= LEAST_OBJECTS:
            best = aspects
    return best


def choose_windows(
    aspect: float, context: float, cutouts: Sequence[Cutout]
) -> tuple[Window, Window]:
    """The proposer's and the verifier's, with as much context as the examples have around them."""
    stretch = math.exp(min(max(aspect, -_MOST_ASPECT), _MOST_ASPECT) / 2)
    shape = np.array([stretch, 1 / stretch])
    sides = np.array(
        [
            np.r_[c.box[:2], c.image.shape[1::-1] - c.box[:2] - c.box[2:]] / np.tile(c.box[2:], 2)
            for c in cutouts
        ]
    )
    room = np.median(sides, axis=0).reshape(2, 2).min(axis=0)

    def window(area: float, most: float) -> Window:
        size = shape * math.sqrt(area)
        margin = np.where(room > _LEAST_ROOM, np.clip(room * size + _SPARE_CELLS, 0, most), 0)
        cells = np.ceil(size + 2 * margin - _ROUNDING)
        # A table's width comes in steps of 16, so a column or two over is not worth its cost.
        if cells[0] % 16 < 2 and cells[0] // 16 * 16 - 1 >= size[0] > 8:
            cells[0] = cells[0] // 16 * 16 - 1
        return Window(int(cells[0]), int(cells[1]), *size.tolist())

    elongation = max(stretch, 1 / stretch) ** 2
    return window(min(36 * elongation, 72), 1), window(min(144 * elongation, 216), context)


def choose_variation(
    base: Variation, cutouts: Sequence[Cutout], backdrops: Sequence[Backdrop]
) -> Variation:
    """Both classes get the same share of grey, or the model would take colour for a sign."""
    objects, others = (
        float(np.mean([each.is_grey for each in kind])) for kind in (cutouts, backdrops)
    )
    mirror, upend = flips_allowed([cutout[:2] for cutout in cutouts])
    share = max(objects, others, _GREY_SHARE)
    return dataclasses.replace(
        base,
        mirror=mirror,
        upend=upend,
        grey_objects=(share - objects) / max(1 - objects, 1e-9),
        grey_backdrops=(share - others) / max(1 - others, 1e-9),
    )


def with_size_prior(view: View, heights: NDArray[np.float64]) -> View:
    """Where objects keep to one size, as under a microscope, size tells them from look-alikes."""
    logs = np.log(heights)
    weight = _SIZE_PRIOR / max(float(logs.std()), _LEAST_SIZE_SPREAD) ** 2
    return view._replace(
        usual_height=float(np.exp(logs.mean())),
        height_weight=weight,
        height_limit=_SIZE_PRIOR_LIMIT,
    )


def default_effort(objects: int) -> float:
    return min(max(objects / _OBJECTS_AN_EFFORT, 1), _MOST_DEFAULT_EFFORT)


def _hastened(rejection: Rejection, haste: float) -> Rejection:
    return rejection._replace(lost_objects=rejection.lost_objects * haste)


def choose_growth(effort: float, haste: float, fine: Window) -> tuple[Growth, Growth]:
    """For the proposer and the verifier. The time grows about in proportion to the effort."""
    table_bytes = empty_tables(1, fine.columns, fine.rows).nbytes
    examples = int(min(_EXAMPLES * effort**_EXAMPLES_POWER, _TABLE_BYTES / (3 * table_bytes)))
    proposer = Growth(
        rounds=(8, 16, 32, 64, 128, 256)[: 4 + min(max(int(math.log2(effort)), 0), 2)],
        mined_pixels=_PROPOSER_PIXELS * effort**_EXAMPLES_POWER,
        tree_config=TreeConfig(
            depth=2,
            learning_rate=0.5,
            examples=min(examples, 60_000),
            features=int(_PROPOSER_FEATURES * effort**_FEATURES_POWER),
            trees_a_draw=8,
        ),
        rejection=_hastened(_PROPOSER_REJECTION, haste),
    )
    verifier = Growth(
        rounds=(32, 96, 192) + (320,) * int(_LONG_ROUNDS_AN_EFFORT * effort + _LONG_ROUNDS_OFFSET),
        mined_pixels=_VERIFIER_PIXELS * effort**_VERIFIER_PIXELS_POWER,
        tree_config=TreeConfig(
            depth=3 if effort < 2 else 4,
            learning_rate=_VERIFIER_RATE / effort**_RATE_POWER,
            examples=examples,
            features=200,
            trees_a_draw=32,
        ),
        rejection=_hastened(_VERIFIER_REJECTION, haste),
    )
    return proposer, verifier
