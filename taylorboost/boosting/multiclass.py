"""Trees for several problems on one table, as each class against the rest gives them.

Every root sums all rows, so one vector addition serves four problems' roots. Below the roots the
trees part ways, and grow as `TreeLearner` grows them, to the same result.
"""

from __future__ import annotations

import numpy as np

from taylorboost.boosting.booster import BLOCK, PADDING, Derivatives, Doubles, Floats
from taylorboost.boosting.histograms import Bytes, Packed, pack, sum_level
from taylorboost.boosting.splits import split_level
from taylorboost.boosting.trees import Tree, TreeLearner, fixed_point_scale, row_unit, write_outputs
from taylorboost.compute import simd
from taylorboost.compute.jit import inlined, kernel
from taylorboost.compute.memory import aligned

LANES = 4
_RUN = 2048  # rows whose values, side by side, fit in a `TreeLearner`'s buffer of rows


@inlined
def _add(sums: Packed, bin_: int, values: simd.Vector) -> None:
    place = np.int64(bin_) * LANES
    simd.store(sums, place, simd.load(sums, place, LANES) + values)


@inlined
def _sum_roots(bins: Bytes, features: Packed, packed: Packed, rows: Packed, roots: Packed) -> None:
    """`roots[k, bin, lane]` from `packed[lane, row]`."""
    for i in range(0, roots.size, BLOCK):
        simd.store(roots, i, simd.full(np.int64(0), BLOCK))
    grouped = len(features) // 4 * 4
    for start in range(0, bins.shape[1], _RUN):
        count = _RUN if start + _RUN < bins.shape[1] else bins.shape[1] - start
        for i in range(0, count, 4):
            at = start + i
            even = simd.zipped(simd.load(packed[0], at, 4), simd.load(packed[2], at, 4))
            odd = simd.zipped(simd.load(packed[1], at, 4), simd.load(packed[3], at, 4))
            simd.store(rows, i * LANES, simd.zipped(even, odd))
        for k in range(0, grouped, 4):  # four features share the load of a row's values
            a, b = bins[features[k]], bins[features[k + 1]]
            c, d = bins[features[k + 2]], bins[features[k + 3]]
            for i in range(count):
                values = simd.load(rows, i * LANES, LANES)
                _add(roots[k], simd.item(a, start + i), values)
                _add(roots[k + 1], simd.item(b, start + i), values)
                _add(roots[k + 2], simd.item(c, start + i), values)
                _add(roots[k + 3], simd.item(d, start + i), values)
        for k in range(grouped, len(features)):
            a = bins[features[k]]
            for i in range(count):
                _add(roots[k], simd.item(a, start + i), simd.load(rows, i * LANES, LANES))


@kernel
def _grow(
    bins: Bytes,
    features: Packed,
    derivatives: Floats,
    scales: Doubles,
    unit: float,
    rule: tuple[int, float, float, bool],
    depth: int,
    packed: Packed,
    nodes: Bytes,
    rows: Packed,
    roots: Packed,
    sums: Packed,
    splits: Packed,
    gains: Floats,
    leaves: Floats,
    output: Floats,
) -> None:
    length, begin = len(nodes), np.int64(0)  # not a literal, which would compile the callees again
    for first in range(0, len(output), LANES):
        count = LANES if first + LANES < len(output) else len(output) - first
        for lane in range(count):
            p = first + lane
            own = scales[0, p], scales[1, p], unit
            pack(
                derivatives[0, p],
                derivatives[1, p],
                derivatives[2, p],
                own,
                begin,
                length,
                packed[lane],
            )
        _sum_roots(bins, features, packed, rows, roots)
        for lane in range(count):
            p = first + lane
            own = scales[0, p], scales[1, p], unit
            root, shared = simd.flat(sums[0, 0]), simd.flat(roots)
            for i in range(np.uint64(len(root))):
                root[i] = simd.item(shared, i * np.uint64(LANES) + np.uint64(lane))
            for i in range(0, length, PADDING):
                simd.store(nodes, i, simd.full(np.uint8(0), PADDING))
            for level in range(depth):
                if level:  # which reads no derivatives
                    sum_level(
                        bins,
                        features,
                        derivatives[0],
                        own,
                        splits[p],
                        level,
                        packed[lane],
                        nodes,
                        begin,
                        length,
                        rows,
                        sums[0],
                    )
                split_level(
                    sums,
                    features,
                    own[0],
                    own[1],
                    rule[0],
                    rule[1],
                    rule[2],
                    rule[3],
                    level,
                    splits[p],
                    gains[p],
                    leaves[p],
                )
            write_outputs(bins, splits[p], leaves[p], depth - 1, nodes, begin, length, output[p])


class MultiTreeLearner(TreeLearner):
    """For a `Booster` of several problems, on one thread. Each `fit` gives a stack of trees."""

    def __init__(self, bins: Bytes, bin_count: int = 256, **options: object) -> None:
        super().__init__(bins, bin_count, **options, threads=1)  # type: ignore[arg-type]
        packed = aligned((LANES, bins.shape[1]), np.int64)
        rows = aligned((2, _RUN * LANES // 2), np.int64)
        roots = aligned((len(self.features), bin_count, LANES), np.int64)
        packed.fill(0)  # the last problems may leave lanes unused
        self._buffers = packed, self._nodes, rows, roots, self._sums

    def fit(self, derivatives: Derivatives, output: Floats) -> Tree:
        count, size = len(output), 1 << self.depth
        trees = Tree(
            np.empty((count, size - 1, 3), np.int64),
            np.empty((count, size - 1), np.float32),
            np.empty((count, size), np.float32),
        )
        sizes = derivatives.gradient_size, derivatives.weight_sum
        scales = np.array([[*map(fixed_point_scale, each)] for each in sizes])
        table = (
            self.bins,
            self.features,
            derivatives.values,
            scales,
            row_unit(derivatives.importance_sum),
        )
        _grow(*table, self._rule, self.depth, *self._buffers, *trees, output)
        return trees
