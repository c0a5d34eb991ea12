"""The search for each node's best threshold, and the values of the two cells that it makes.

The log-odds rule is that of Schapire and Singer, "Improved Boosting Algorithms Using
Confidence-rated Predictions" (Machine Learning, 1999).
"""

from __future__ import annotations

import math

import numpy as np

from taylorboost.boosting.booster import BLOCK, Floats
from taylorboost.boosting.histograms import Packed
from taylorboost.compute import simd
from taylorboost.compute.jit import inlined, kernel

# The rules for a leaf's value, as numbers for the kernels
NEWTON = 0
SIGN = 1
LOG_ODDS = 2
RULES = {"newton": NEWTON, "sign": SIGN, "log-odds": LOG_ODDS}
"""A cell's value: −G/(W+λ); ±1, as in discrete AdaBoost; or ½·ln(W₊/W₋), confidence-rated."""

NO_SPLIT = 255  # as a last bin, it sends every example left


@inlined
def _merit(rule: int, gradient: simd.Vector, weight: simd.Vector, damping: float) -> simd.Vector:
    if rule == NEWTON:
        return gradient * gradient / (weight + damping)
    if rule == SIGN:
        return simd.absolute(gradient)
    # Under the exponential loss, W = W₊ + W₋ and G = W₋ − W₊, so this is W − 2·√(W₊W₋).
    return weight - simd.sqrt(simd.maximum((weight - gradient) * (weight + gradient), 0))


@inlined
def _cell_value(rule: int, gradient: float, weight: float, damping: float) -> float:
    if rule == NEWTON:
        return -gradient / (weight + damping)
    if rule == SIGN:
        return 1.0 if gradient < 0 else -1.0
    positive, negative = weight - gradient, weight + gradient
    return 0.5 * math.log(
        ((positive if positive > 0 else 0.0) + 2 * damping)
        / ((negative if negative > 0 else 0.0) + 2 * damping)
    )


@inlined
def _merged(sums: Packed, position: int) -> simd.Vector:
    block = simd.load(sums[0], position, BLOCK)
    for part in range(1, len(sums)):
        block += simd.load(sums[part], position, BLOCK)
    return block


@inlined
def _unpacked(packed: simd.Vector, gradient_unit: float, weight_unit: float) -> tuple:
    halves = simd.cast(simd.reinterpret(packed, np.int32), np.float32)
    return simd.every(halves, 1, 2) * gradient_unit, simd.every(halves, 0, 2) * weight_unit


@kernel
def split_level(
    sums: Packed,
    features: Packed,
    gradient_scale: float,
    weight_scale: float,
    rule: int,
    damping: float,
    least_weight: float,
    has_missing: bool,
    level: int,
    splits: Packed,
    gains: Floats,
    leaves: Floats,
) -> None:
    """Choose the level's splits from `sums[part, node, k, bin]`, and value their cells."""
    bin_count = sums.shape[3]
    units = 1 / gradient_scale, 1 / weight_scale
    damping += 1e-3 * units[1]  # an empty cell is worth 0, not 0/0
    for node in range(1 << level):
        base = node * len(features) * bin_count
        whole = 0
        for b in range(0, bin_count, BLOCK):
            whole += simd.total(_merged(sums, base + b))
        gradient, weight = _unpacked(simd.full(whole, BLOCK), units[0], units[1])
        unsplit = best = simd.lane(_merit(rule, gradient, weight, damping), 0)
        split, best_left = splits[(1 << level) - 1 + node], whole
        split[0], split[1], split[2] = 0, NO_SPLIT, 0
        for k in range(len(features)):
            missing = simd.lane(_merged(sums, base + k * bin_count), 0) if has_missing else 0
            for missing_right in range(2 if missing else 1):
                carry = -missing * missing_right
                for b in range(0, bin_count, BLOCK):
                    left = simd.running_sum(_merged(sums, base + k * bin_count + b)) + carry
                    carry = simd.lane(left, BLOCK - 1)
                    left_gradient, left_weight = _unpacked(left, units[0], units[1])
                    right_gradient, right_weight = _unpacked(whole - left, units[0], units[1])
                    merit = _merit(rule, left_gradient, left_weight, damping)
                    merit += _merit(rule, right_gradient, right_weight, damping)
                    allowed = simd.minimum(left_weight, right_weight) > least_weight
                    better = simd.bits(allowed & (merit > best))
                    while better:
                        i = simd.lowest_bit(better)
                        best, best_left = simd.lane(merit, i), simd.lane(left, i)
                        split[0], split[1], split[2] = features[k], b + i, missing_right
                        better = simd.bits(allowed & (merit > best))
        gains[(1 << level) - 1 + node] = best - unsplit
        for side, cell in enumerate((best_left, whole - best_left)):
            value = _cell_value(
                rule, (cell >> 32) * units[0], (cell & 0xFFFFFFFF) * units[1], damping
            )
            leaves[node + (side << level)] = np.float32(value)
