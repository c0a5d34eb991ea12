"""The responses of many Haar features in many windows at once, as training needs them."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from taylorboost.compute import simd
from taylorboost.compute.jit import kernel
from taylorboost.compute.memory import aligned
from taylorboost.compute.threads import run_all, spans
from taylorboost.vision import haar
from taylorboost.vision.channels import Tables
from taylorboost.vision.groups import GROUP, Places, empty_group, gather_group

Floats = NDArray[np.float32]


@kernel
def _respond(
    tables: Tables,
    places: Places,
    lookups: haar.Lookups,
    core: haar.Lookups,
    group: Tables,
    gains: Floats,
    values: Floats,
) -> None:
    gather_group(tables, group.shape[1], places, group)
    haar.prepare_gains(simd.flat(group), np.int64(0), core, gains)
    for f in range(len(lookups)):
        simd.store(values[f], 0, haar.response(simd.flat(group), np.int64(0), lookups, f, gains))


@kernel
def _quantise(
    values: Floats, low: Floats, step: Floats, top: int, first: int, bins: NDArray[np.uint8]
) -> None:
    for f in range(len(values)):
        place = (simd.load(values[f], 0, GROUP) - low[f]) * (1 / step[f]) + 0.9999
        place = simd.minimum(simd.maximum(place, 0), top)
        simd.store(bins[f], first, simd.cast(simd.cast(place, np.int32), np.uint8))


class Responses:
    """Features over `tables`, each of which holds one window."""

    def __init__(
        self, tables: Tables, features: haar.Features, core: tuple[int, int, int, int]
    ) -> None:
        self._tables, layout = tables, (tables.shape[3], GROUP, tables.shape[2])
        self._lookups = haar.lookups(features, *layout), haar.core_lookup(core, *layout)

    def _groups(self, chosen: NDArray[np.int64]) -> Iterator[tuple[int, Floats]]:
        _, height, channels, pitch = self._tables.shape
        buffers = empty_group(pitch - 1, height - 1, channels), haar.empty_gains()
        values = aligned((len(self._lookups[0]), GROUP), np.float32)
        flat = self._tables.reshape(-1)
        places = np.pad(chosen, (0, -len(chosen) % GROUP)) * self._tables[0].size
        for first in range(0, len(places), GROUP):
            _respond(flat, places[first : first + GROUP], *self._lookups, *buffers, values)
            yield first, values

    def values(self, chosen: NDArray[np.int64]) -> Floats:
        """`[feature, window]` for the chosen tables."""
        return np.hstack([values.copy() for _, values in self._groups(chosen)])[:, : len(chosen)]

    def binned(
        self, chosen: NDArray[np.int64], bin_count: int, padding: int, threads: int
    ) -> tuple[NDArray[np.uint8], Floats, Floats]:
        """As `values`, in even bins, and padded to a multiple of `padding`, itself of groups.

        Bin b of feature f ends at `low[f] + b·step[f]`."""
        probe = np.sort(self.values(chosen[:: max(len(chosen) // 256, 1)]), axis=1)
        outliers = probe.shape[1] // 80
        low, high = probe[:, outliers].copy(), probe[:, -1 - outliers]
        step = np.maximum(high - low, np.float32(1e-4)) / (bin_count - 2)
        bins = np.zeros((len(low), -(-len(chosen) // padding) * padding), np.uint8)

        def fill(run: tuple[int, int]) -> None:
            for first, values in self._groups(chosen[run[0] : run[1]]):
                _quantise(values, low, step, bin_count - 1, run[0] + first, bins)

        run_all(fill, spans(len(chosen), threads, padding), threads)
        return bins, low, step
