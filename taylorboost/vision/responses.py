"""The responses of many Haar features in many windows at once, as training needs them."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from taylorboost import lanes
from taylorboost.jit import kernel
from taylorboost.threads import run_all, spans
from taylorboost.vision import haar
from taylorboost.vision.channels import Tables

Singles = NDArray[np.float32]

GROUP = 64
"""Windows that are interleaved, so that one load reads the same corner of all."""


@kernel
def _respond(
    tables: Tables,
    chosen: NDArray[np.int64],
    lookups: haar.Lookups,
    contrast: haar.Lookups,
    interleaved: Tables,
    values: Singles,
) -> None:
    for k in range(0, len(chosen), 4):
        a, b, c, d = tables[chosen[k]], tables[chosen[k + 1]], tables[chosen[k + 2]], tables[chosen[k + 3]]
        for i in range(np.uint64(tables.shape[1])):
            pairs = (
                lanes.join(lanes.load(a, i, 1), lanes.load(b, i, 1)),
                lanes.join(lanes.load(c, i, 1), lanes.load(d, i, 1)),
            )
            lanes.store(interleaved[i], k, lanes.join(*pairs))
    start, stride = np.int64(0), np.int64(GROUP)
    gain = haar.contrast_gain(interleaved, start, contrast, stride, lanes.arange(GROUP))
    for f in range(len(lookups)):
        lanes.store(values[f], 0, haar.response(interleaved, start, lookups[f], stride, gain))


@kernel
def _quantise(
    values: Singles, low: Singles, step: Singles, top: int, first: int, bins: NDArray[np.uint8]
) -> None:
    for f in range(len(values)):
        place = (lanes.load(values[f], 0, GROUP) - low[f]) * (1 / step[f]) + 0.9999
        place = lanes.minimum(lanes.maximum(place, 0), top)
        lanes.store(bins[f], first, lanes.cast(lanes.cast(place, np.int32), np.uint8))


class Responses:
    """Features over `tables`, each of which holds one window."""

    def __init__(self, tables: Tables, features: haar.Features, contrast: haar.Lookups) -> None:
        self._tables = tables.reshape(len(tables), -1)
        self._lookups = haar.lookups(features, tables.shape[3]), contrast

    def _groups(self, chosen: NDArray[np.int64]) -> Iterator[tuple[int, Singles]]:
        interleaved = np.empty((self._tables.shape[1], GROUP), np.uint16)
        values = np.empty((len(self._lookups[0]), GROUP), np.float32)
        filled = np.pad(chosen, (0, -len(chosen) % GROUP))
        for first in range(0, len(filled), GROUP):
            _respond(self._tables, filled[first : first + GROUP], *self._lookups, interleaved, values)
            yield first, values

    def values(self, chosen: NDArray[np.int64]) -> Singles:
        """`[feature, window]` for the chosen tables."""
        return np.hstack([values.copy() for _, values in self._groups(chosen)])[:, : len(chosen)]

    def binned(
        self, chosen: NDArray[np.int64], bin_count: int, threads: int
    ) -> tuple[NDArray[np.uint8], Singles, Singles]:
        """As `values`, padded and in even bins. Bin b of feature f ends at `low[f] + b·step[f]`."""
        probe = np.sort(self.values(chosen[:: max(len(chosen) // 256, 1)]), axis=1)
        outliers = probe.shape[1] // 80
        low, high = probe[:, outliers].copy(), probe[:, -1 - outliers]
        step = np.maximum(high - low, np.float32(1e-4)) / (bin_count - 2)
        bins = np.empty((len(low), -(-len(chosen) // GROUP) * GROUP), np.uint8)

        def fill(run: tuple[int, int]) -> None:
            for first, values in self._groups(chosen[run[0] : run[1]]):
                _quantise(values, low, step, bin_count - 1, run[0] + first, bins)

        run_all(fill, spans(len(chosen), threads, GROUP), threads)
        return bins, low, step
