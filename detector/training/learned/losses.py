"""What the two networks are asked for, and the gradients that move them there.

Each object is given to the few cells that already find it best, as in TOOD (Feng et al., ICCV
2021). They learn its box by the generalised IoU (Rezatofighi et al., CVPR 2019). A class's channel
learns how good that box is, by the quality focal loss (Li et al., NeurIPS 2020).
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from detector.annotations.scenes import EVERY_CLASS
from detector.inference.learned.crops import EDGE_UNIT
from detector.inference.learned.maps import EDGES, FIRST_CLASS, INSIDE, output_strides
from detector.training.learned.photos import Labels
from taylorboost.network.description import Floats, Network
from taylorboost.network.training.loop import LossSum
from taylorboost.vision.boxes import Boxes, area, centres, iou

CELLS_AN_OBJECT = 9
SCORE_POWER = 0.75
OVERLAP_POWER = 6
"""A cell's fitness for an object is its score and its box's IoU, to these powers."""
LEAST_CELLS_ACROSS = 2.25
MOST_CELLS_ACROSS = 10
"""The sizes of the objects that a stride takes, unless it is the finest or the coarsest."""
LEAST_REACH = 0.75  # cells; so far from its centre, a cell may take an object that is smaller
LARGEST_EDGE = 5.0  # a cell's output for an edge counts as no more than this
BOX_WEIGHT = 2.0
INSIDE_WEIGHT = 0.01
CROP_BOX_WEIGHT = 4.0
CROP_MISS = 0.3  # the IoU up to which a crop's box is simply wrong...
CROP_HIT = 0.7  # ...and that from which it is simply right
_NEGLIGIBLE_LOGIT = -4.5  # below it a wrong class costs next to nothing, so it is passed over
LEAST_OVERLAP = 0.01  # added to each IoU, so that an object that no cell finds yet still gets some
_WEIGHT_A_PICTURE = 0.5  # keeps a batch with few objects from making a large step


def _chances(logits: NDArray) -> NDArray:
    return 0.5 + 0.5 * np.tanh(0.5 * logits)


def _cross_entropy(logits: NDArray, targets: NDArray) -> NDArray:
    return np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits))) - targets * logits


def _corners(boxes: Boxes) -> NDArray[np.float64]:
    return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])


_OUTWARD = np.array([-1, -1, 1, 1])  # the direction in which each of a box's edges makes it grow


class Assignment(NamedTuple):
    """What one picture's cells should show."""

    cells: NDArray[np.int64]
    """Those that have been given an object."""
    class_id: NDArray[np.int64]
    distances: NDArray[np.float64]
    """From each of those to the left, top, right and bottom of its object, in cells."""
    quality: NDArray[np.float64]
    """The score that each is asked for."""
    is_inside: NDArray[np.bool_]
    """For every cell."""
    is_ignored: NDArray[np.bool_]
    """For every cell: whether it lies in a region that is ignored for any class."""
    counts: NDArray[np.bool_]
    """`[cell, class]`: false in ignored regions."""


def _box_loss(found: NDArray, wanted: NDArray) -> tuple[NDArray, NDArray]:
    """One less the generalised IoU of boxes given as distances to their edges; and its gradient."""

    def area_and_gradient(distances: NDArray) -> tuple[NDArray, NDArray]:
        sides = np.maximum(distances[:, :2] + distances[:, 2:], 0)
        gradient = np.tile(sides[:, ::-1] * (sides > 0), 2)
        return sides.prod(axis=1, keepdims=True), gradient

    own, by_own = area_and_gradient(found)
    shared, by_shared = area_and_gradient(np.minimum(found, wanted))
    hull, by_hull = area_and_gradient(np.maximum(found, wanted))
    by_shared, by_hull = by_shared * (found < wanted), by_hull * (found >= wanted)
    union, by_union = own + area_and_gradient(wanted)[0] - shared, by_own - by_shared
    gradient = (shared * by_union - union * by_shared) / union**2
    gradient += (union * by_hull - hull * by_union) / hull**2
    return (2 - shared / union - union / hull)[:, 0], gradient


class ScanningObjective:
    """For the scanning network, on square pictures with `Labels`."""

    def __init__(self, network: Network, side: int) -> None:
        strides = output_strides(network)
        grids = [np.indices((-(-side // stride),) * 2)[::-1].reshape(2, -1).T for stride in strides]
        self._strides = np.repeat(strides, list(map(len, grids)))
        self._centres = (np.vstack(grids) + 0.5) * self._strides[:, None]
        self._ends = np.cumsum(list(map(len, grids)))
        self._least_size = (
            np.where(self._strides == strides[0], 0, LEAST_CELLS_ACROSS) * self._strides
        )
        self._most_size = (
            np.where(self._strides == strides[-1], np.inf, MOST_CELLS_ACROSS) * self._strides
        )

    def assign(self, outputs: Floats, labels: Labels) -> Assignment:
        """From one picture's `[cell, channel]`."""
        middles, halves = centres(labels.boxes), labels.boxes[:, 2:] / 2
        across, down = (np.abs(self._centres[:, i] - middles[:, i, None]) for i in (0, 1))
        is_inside = (across < halves[:, :1]) & (down < halves[:, 1:])
        reach = LEAST_REACH * self._strides
        is_near = (across < np.maximum(halves[:, :1], reach)) & (
            down < np.maximum(halves[:, 1:], reach)
        )
        sizes = np.sqrt(area(labels.boxes))[:, None]
        suits = (sizes > self._least_size) & (sizes < self._most_size)
        objects, cells = np.nonzero(is_near & suits & ~labels.is_ignored[:, None])

        distances = (
            np.expm1(np.minimum(outputs[cells, :EDGES], LARGEST_EDGE)) * self._strides[cells, None]
        )
        sides = np.maximum(distances[:, :2] + distances[:, 2:], 0)
        overlaps = iou(
            np.hstack([self._centres[cells] - distances[:, :2], sides]), labels.boxes[objects]
        )
        scores = _chances(outputs[cells, FIRST_CLASS + labels.class_id[objects]].astype(float))
        fitness = scores**SCORE_POWER * (overlaps + LEAST_OVERLAP) ** OVERLAP_POWER + 1e-300
        ranked = np.lexsort((-fitness, objects))
        taken = ranked[np.arange(len(ranked)) - objects.searchsorted(objects) < CELLS_AN_OBJECT]
        # A cell that two objects want goes to the one that it fits better.
        taken = taken[np.argsort(-overlaps[taken], kind="stable")]
        taken = taken[np.unique(cells[taken], return_index=True)[1]]
        objects, cells, fitness = objects[taken], cells[taken], fitness[taken]
        best_fitness, best_overlap = np.zeros((2, len(labels.boxes)))
        np.maximum.at(best_fitness, objects, fitness)
        np.maximum.at(best_overlap, objects, overlaps[taken])

        counts = np.ones((len(outputs), outputs.shape[1] - FIRST_CLASS), bool)
        for index in np.flatnonzero(labels.is_ignored):
            kind = labels.class_id[index]
            counts[is_near[index], slice(None) if kind == EVERY_CLASS else kind] = False
        to_corners = _corners(labels.boxes[objects]) - np.tile(self._centres[cells], 2)
        return Assignment(
            cells=cells,
            class_id=labels.class_id[objects],
            distances=to_corners * _OUTWARD / self._strides[cells, None],
            quality=fitness / best_fitness[objects] * best_overlap[objects],
            is_inside=is_inside[~labels.is_ignored].any(axis=0),
            is_ignored=is_near[labels.is_ignored].any(axis=0),
            counts=counts,
        )

    @staticmethod
    def loss(outputs: Floats, wanted: Assignment) -> tuple[float, Floats]:
        """One picture's loss, and its gradient by `[cell, channel]`."""
        is_negative = (outputs[:, FIRST_CLASS:] > _NEGLIGIBLE_LOGIT) & wanted.counts
        is_negative[wanted.cells, wanted.class_id] = False
        cells, classes = np.divmod(np.flatnonzero(is_negative), is_negative.shape[1])
        targets = np.append(wanted.quality, np.zeros(len(cells)))
        places = np.append(wanted.cells, cells), FIRST_CLASS + np.append(wanted.class_id, classes)
        logits = outputs[places]
        chances, entropy = _chances(logits), _cross_entropy(logits, targets)
        errors = chances - targets
        gradient = np.zeros_like(outputs)
        gradient[places] = errors * (errors**2 + 2 * entropy * chances * (1 - chances))
        value = (errors**2 * entropy).sum()

        inside, inside_weights = outputs[:, INSIDE], INSIDE_WEIGHT * ~wanted.is_ignored
        gradient[:, INSIDE] = inside_weights * (_chances(inside) - wanted.is_inside)
        value += (inside_weights * _cross_entropy(inside, wanted.is_inside)).sum()

        found = np.expm1(np.minimum(outputs[wanted.cells, :EDGES], LARGEST_EDGE))
        box_losses, by_distance = _box_loss(found, wanted.distances)
        box_weights = BOX_WEIGHT * wanted.quality
        gradient[wanted.cells, :EDGES] = box_weights[:, None] * by_distance * (found + 1)
        return float(value + (box_weights * box_losses).sum()), gradient

    def __call__(self, outputs: Mapping[str, Floats], labels: Sequence[Labels]) -> LossSum:
        maps = list(outputs.values())
        joined = np.concatenate([each.reshape(len(labels), -1, each.shape[3]) for each in maps], 1)
        assignments = list(map(self.assign, joined, labels))
        values, gradients = zip(*map(self.loss, joined, assignments))
        parts = np.split(np.array(gradients), self._ends[:-1], axis=1)
        return LossSum(
            {name: part.reshape(each.shape) for name, part, each in zip(outputs, parts, maps)},
            sum(values),
            sum(float(each.quality.sum()) + _WEIGHT_A_PICTURE for each in assignments),
        )


class CropLabels(NamedTuple):
    """What the crop network should say of a box."""

    fit: NDArray[np.float64]
    """For each class, from 0 to 1."""
    counts: NDArray[np.bool_]
    """For each class; false where the box lies on an ignored region."""
    outward: NDArray[np.float64]
    """How far the left, top, right and bottom edge should move, in the box's size."""

    @classmethod
    def of(cls, box: Boxes, labels: Labels, classes: int) -> CropLabels:
        objects, fit = labels.select(~labels.is_ignored), np.zeros(classes)
        overlaps, outward = iou(box, objects.boxes), np.zeros(EDGES)
        if len(overlaps):
            own_fit = ((overlaps - CROP_MISS) / (CROP_HIT - CROP_MISS)).clip(0, 1)
            np.maximum.at(fit, objects.class_id, own_fit)
            nearest, own = _corners(np.array([objects.boxes[overlaps.argmax()], box]))
            outward = (nearest - own) * _OUTWARD / np.tile(box[2:], 2)
        return cls(fit, (fit > 0) | ~labels.excuses(box, classes), outward)


def crop_objective(outputs: Mapping[str, Floats], labels: Sequence[CropLabels]) -> LossSum:
    [(name, values)] = outputs.items()
    fit, counts, outward = map(np.array, zip(*labels))
    edges, logits = np.split(values.reshape(len(labels), -1), [EDGES], axis=1)
    errors, box_weights = EDGE_UNIT * edges - outward, CROP_BOX_WEIGHT * fit.max(axis=1)[:, None]
    gradient = np.hstack(
        [box_weights * EDGE_UNIT * np.sign(errors), counts * (_chances(logits) - fit)]
    )
    value = (box_weights * np.abs(errors)).sum() + (counts * _cross_entropy(logits, fit)).sum()
    return LossSum({name: gradient.reshape(values.shape)}, float(value), len(labels))
