"""Turning columns of numbers into bytes, by quantiles. Bin 0 holds the missing values."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from taylorboost.boosting.booster import BLOCK, PADDING
from taylorboost.boosting.histograms import Bytes
from taylorboost.compute import simd
from taylorboost.compute.jit import inlined, kernel
from taylorboost.compute.threads import run_all, spans

MAX_BINS = 255
_SAMPLE = 50_000  # rows from which the bins are chosen
_COARSE = MAX_BINS + 1
_RUN = 256  # rows that stay in cache while their columns are binned


@inlined
def _bin_of(edges: NDArray[np.float64], value: float) -> int:
    """First the block of 16 edges, by their last ones, then the place in the block."""
    block = simd.count(simd.load(edges, _COARSE, BLOCK) < value)
    return block * BLOCK + simd.count(simd.load(edges, block * BLOCK, BLOCK) < value)


@kernel
def _bin(
    values: NDArray, edges: NDArray[np.float64], columns: NDArray[np.int64], bins: Bytes, first: int
) -> None:
    for start in range(0, len(values), _RUN):
        run = values[start : start + _RUN]
        for column in columns:
            own_edges, source, target = edges[column], run[:, column], bins[column, first + start :]
            for i in range(np.uint64(len(run))):
                target[i] = _bin_of(own_edges, source[i])


class Binning(NamedTuple):
    """Each column's edges, and the number of bins in use, rounded up to a `BLOCK`."""

    edges: NDArray[np.float64]
    """`[column, bin]`: the largest value of each bin. After 256 of them, every sixteenth again."""
    bin_count: int

    @classmethod
    def fit(cls, values: NDArray, most: int = MAX_BINS, weights: NDArray | None = None) -> Binning:
        """At most `most` bins of equal weight for each column of `values[row, column]`.

        Edges lie midway between values, and every distinct value has a bin if there is room.
        """
        rows: slice | NDArray = slice(None)
        if len(values) > _SAMPLE:
            rows = np.sort(np.random.default_rng(0).choice(len(values), _SAMPLE, replace=False))
        columns = np.array(values[rows].T, float, order="C")
        order = None if weights is None else columns.argsort(axis=1)
        columns.sort(axis=1)
        edges, used = np.full((len(columns), _COARSE + BLOCK), np.inf), 1
        edges[:, 0] = -np.inf
        for index, column in enumerate(columns):
            # The last of each run of equal values but the top one.
            last = np.flatnonzero(column[:-1] < column[1:])
            if len(last) >= most:
                mass = (
                    np.arange(1, len(column) + 1)
                    if order is None or weights is None
                    else weights[rows][order[index]].cumsum()
                )
                wanted = np.arange(1, most) * (mass[last[-1] + 1] / most)
                last = last[np.unique(mass[last].searchsorted(wanted).clip(max=len(last) - 1))]
            below, above = column[last], column[last + 1]
            middles = below / 2 + above / 2
            edges[index, 1 : len(last) + 1] = np.where(middles < above, middles, below)
            used = max(used, len(last) + 2)
        edges[:, _COARSE:] = edges[:, BLOCK - 1 : _COARSE : BLOCK]
        return cls(edges, -(-used // BLOCK) * BLOCK)

    def transform(
        self, values: NDArray, threads: int = 1, columns: NDArray[np.int64] | None = None
    ) -> Bytes:
        """`[column, row]`, with the rows padded. Columns that are not asked for stay 0."""
        if values.shape[1] != len(self.edges):
            raise ValueError(f"expected {len(self.edges)} columns, not {values.shape[1]}")
        bins = np.zeros((len(self.edges), -(-len(values) // PADDING) * PADDING), np.uint8)
        wanted = np.arange(len(self.edges)) if columns is None else columns
        parts = min(threads, values.size // 100_000 + 1)
        run_all(
            lambda run: _bin(values[run[0] : run[1]], self.edges, wanted, bins, run[0]),
            spans(len(values), parts, PADDING),
            parts,
        )
        return bins
