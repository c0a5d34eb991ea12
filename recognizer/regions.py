"""The parts of a photo that get described: Hessian-affine regions, and squares on a grid.

A region is six numbers in pixels: its centre, then the vectors from there to the middles of its
right and lower sides. Regions stay upright, because photos do.

After Mikolajczyk and Schmid, "An Affine Invariant Interest Point Detector" (ECCV 2002).
"""

from __future__ import annotations

import cv2
import numpy as np
from numpy.typing import NDArray

from taylorboost.compute import simd
from taylorboost.compute.jit import kernel
from taylorboost.media.images import Image
from taylorboost.vision.octaves import LANES, Octaves, octave_for, sample

Regions = NDArray[np.float64]

MOST_BLOBS = 600  # in one photo
REACH = 6.0
"""From a blob's centre to its region's side, in units of its scale σ."""
_FIRST_SIGMA = 1.6  # pixels; the scale of the first level
_FIRST_BLUR = 1.5  # pixels, which take a photo's own blur to that scale
_KERNEL_REACH = 2.5  # standard deviations, at which a Gaussian is cut off
_LEVELS = 3  # in an octave
_LEAST_STRENGTH = 2.0  # of a blob's Hessian
_ADAPTATIONS = 6  # the most rounds in which a region takes its blob's shape
_ROUND_ENOUGH = 0.85  # the ratio of the gradients' two moments at which it stops
_LONGEST = 6.0  # the greatest ratio of a region's axes
_ADAPTING_REACH = 4.0  # as `REACH`, while the shape is being found
_STEPS = (np.arange(LANES) + 0.5) * 2 / LANES - 1
BELL = np.exp(-2.5 * (_STEPS[1:-1] ** 2 + _STEPS[1:-1, None] ** 2)).astype(np.float32)
"""Weights for a patch's inner samples."""


@kernel
def _sample_patches(
    original: NDArray, halvings: NDArray, layout: NDArray, regions: Regions, patches: NDArray
) -> None:
    octaves = Octaves(original, halvings, layout)
    steps = (simd.arange(LANES) + 0.5) * (2 / LANES) - 1
    for i in range(len(regions)):
        x, y, across_x, across_y, down_x, down_y = regions[i]
        pixels, height, width, scale = octave_for(
            octaves, abs(across_x * down_y - across_y * down_x) ** 0.5 * 2 / LANES
        )
        for row in range(LANES):
            down = simd.lane(steps, row)
            xs, ys = steps * across_x + (x + down * down_x), steps * across_y + (y + down * down_y)
            for channel, values in enumerate(
                sample(pixels, height, width, xs * scale - 0.5, ys * scale - 0.5)
            ):
                simd.store(patches[channel, i, row], 0, values)


def patches_of(octaves: Octaves, regions: Regions) -> NDArray[np.float32]:
    """`[blue, green or red, region, row, column]`, with each region warped to a square."""
    patches = np.empty((3, len(regions), LANES, LANES), np.float32)
    _sample_patches(*octaves, np.ascontiguousarray(regions), patches)
    return patches


def gradients(patches: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Across and down at the inner samples of `[patch, row, column]`, by Sobel's operator."""
    if not patches.size:
        return patches[:, 1:-1, 1:-1], patches[:, 1:-1, 1:-1]
    column = patches.reshape(-1, LANES)
    across, down = (
        cv2.Sobel(column, -1, *order).reshape(patches.shape)[:, 1:-1, 1:-1]
        for order in ((1, 0), (0, 1))
    )
    return across, down  # type: ignore[return-value]


def _hessian(level: NDArray, sigma: float) -> NDArray:
    xx, yy, xy = (
        cv2.Sobel(level, -1, *order, scale=sigma**2 / 4) for order in ((2, 0), (0, 2), (1, 1))
    )
    return cv2.subtract(cv2.multiply(xx, yy), cv2.multiply(xy, xy))


def _top(before: NDArray, at: NDArray, after: NDArray) -> NDArray:
    return 0.5 * (before - after) / np.minimum(before - 2 * at + after, -1e-6)


def blobs(image: Image) -> NDArray[np.float64]:
    """x, y and σ at the strongest maxima, over place and scale, of the Hessian's determinant."""
    level: NDArray = cv2.GaussianBlur(
        cv2.cvtColor(image, cv2.COLOR_BGR2GRAY).astype(np.float32), (0, 0), _FIRST_BLUR
    )
    sigmas = _FIRST_SIGMA * 2 ** (np.arange(_LEVELS + 2) / _LEVELS)
    found = [np.empty((0, 4))]
    step = 1
    while min(level.shape) >= 12:
        levels = [level]
        for extra in np.sqrt(np.diff(sigmas**2)):
            side = 2 * round(_KERNEL_REACH * extra) + 1
            levels.append(cv2.GaussianBlur(levels[-1], (side, side), extra))
        strengths = [_hessian(*each) for each in zip(levels, sigmas)]
        nearby = [cv2.dilate(strength, np.ones((3, 3), np.uint8)) for strength in strengths]
        for k in range(1, _LEVELS + 1):
            here = strengths[k]
            highest = cv2.max(cv2.max(nearby[k - 1], nearby[k]), nearby[k + 1])
            peaks = ((here >= highest) & (here > _LEAST_STRENGTH))[2:-2, 2:-2]
            y, x = np.array(np.divmod(np.flatnonzero(peaks), peaks.shape[1])) + 2
            at = here[y, x]
            across = _top(here[y, x - 1], at, here[y, x + 1])
            down = _top(here[y - 1, x], at, here[y + 1, x])
            sigma = sigmas[k] * 2 ** (
                _top(strengths[k - 1][y, x], at, strengths[k + 1][y, x]) / _LEVELS
            )
            found.append(
                np.column_stack(
                    [(x + across) * step + 0.5, (y + down) * step + 0.5, sigma * step, at]
                )
            )
        level = np.ascontiguousarray(levels[_LEVELS][::2, ::2])
        step = 2 * step
    rows = np.vstack(found)
    return rows[np.argsort(-rows[:, 3], kind="stable")[:MOST_BLOBS], :3]


def hessian_affine(image: Image, octaves: Octaves) -> Regions:
    """Stretch each blob's region until its gradients are alike in all directions."""
    found = blobs(image)
    # The shape is [[s, 0], [t, 1/s]]: its area is 1, and it keeps vertical lines vertical.
    s = np.ones(len(found))
    t = np.zeros(len(found))
    unsettled = np.arange(len(found))

    def regions(chosen: NDArray, reach: float) -> Regions:
        sides = np.column_stack([s, t, 0 * s, 1 / s])[chosen] * (reach * found[chosen, 2:])
        return np.hstack([found[chosen, :2], sides])

    for _ in range(_ADAPTATIONS):
        across, down = gradients(
            patches_of(octaves, regions(unsettled, _ADAPTING_REACH)).sum(axis=0)
        )
        xx, xy, yy = (
            np.einsum("nij,nij,ij->n", a, b, BELL).astype(float)
            for a, b in ((across, across), (across, down), (down, down))
        )
        xx, yy = xx + 1, yy + 1
        size = np.sqrt(np.maximum(xx * yy - xy * xy, 1e-6))
        stretch, shear = np.sqrt(yy / size), -xy / np.sqrt(yy * size)
        t[unsettled] = t[unsettled] * stretch + shear / s[unsettled]
        s[unsettled] *= stretch
        too_long = s**2 + t**2 + s**-2 > _LONGEST + 1 / _LONGEST
        is_round = (xx + yy) / size < _ROUND_ENOUGH + 1 / _ROUND_ENOUGH
        unsettled = unsettled[~is_round & ~too_long[unsettled]]
    return regions(np.flatnonzero(~too_long), REACH)


def grid_squares(height: int, width: int, sides: tuple[float, ...], overlap: float) -> Regions:
    """Squares of these sides, `1 / overlap` of a side apart."""
    found = []
    for side in sides:
        xs, ys = (
            np.linspace(
                min(side, n) / 2,
                n - min(side, n) / 2,
                max(round((n - side) * overlap / side), 0) + 1,
            )
            for n in (width, height)
        )
        places = np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2)
        found.append(np.hstack([places, np.tile([side / 2, 0, 0, side / 2], (len(places), 1))]))
    return np.vstack(found)
