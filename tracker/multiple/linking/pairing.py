"""Pairing many things with many others, in a time that grows only with the near pairs."""

from __future__ import annotations

import itertools

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from scipy.spatial import KDTree

from taylorboost.vision.boxes import Boxes, centres, intersection

Indices = NDArray[np.int64]

_FEW_PAIRS = 2500  # among which it is quicker to try all


def near_pairs(places: NDArray, reaches: NDArray, others: NDArray) -> tuple[Indices, Indices]:
    """The indices of each place and of each of the `others` within its reach."""
    if len(places) * len(others) <= _FEW_PAIRS:
        apart = places[:, None] - others
        rows, columns = np.nonzero(np.hypot(apart[..., 0], apart[..., 1]) <= reaches[:, None])
        return rows, columns
    near = KDTree(others).query_ball_point(places, reaches)
    rows = np.arange(len(places)).repeat([len(each) for each in near])
    return rows, np.fromiter(itertools.chain.from_iterable(near), np.int64, len(rows))


def overlapping(boxes: Boxes, others: Boxes) -> tuple[Indices, Indices, NDArray[np.float64]]:
    """Pairs of boxes, and the area that each shares. Those that barely touch may be missing."""
    rows, columns = near_pairs(centres(boxes), boxes[:, 2:].max(axis=1), centres(others))
    return rows, columns, intersection(boxes[rows], others[columns])


def best_pairs(rows: Indices, columns: Indices, gains: NDArray) -> tuple[Indices, Indices]:
    """The pairs with the greatest sum of positive gains in which no row or column comes twice."""
    rows, columns, gains = (each[gains > 0] for each in (rows, columns, gains))
    if not len(gains):
        return rows, columns
    height, width = rows.max() + 1, columns.max() + 1
    if height * width <= _FEW_PAIRS:
        table = np.zeros((height, width))
        table[rows, columns] = gains
        rows, columns = linear_sum_assignment(table, maximize=True)
        is_pair = table[rows, columns] > 0
    else:
        alone = np.arange(height)  # each row may also take a column of its own, and gain nothing
        places = np.r_[rows, alone].astype(np.int32), np.r_[columns, width + alone].astype(np.int32)
        graph = csr_array((np.r_[gains, np.zeros(height)] + 1, places))
        rows, columns = min_weight_full_bipartite_matching(graph, maximize=True)
        is_pair = columns < width
    return rows[is_pair], columns[is_pair]
