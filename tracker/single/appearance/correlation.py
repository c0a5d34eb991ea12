"""Regularised correlation filters, whose responses join the classifier's in a window's score.

A filter is as small as the object but is trained on the whole window (Kiani Galoogahi et al.,
BACF, ICCV 2017), pays for weights far from its centre (Danelljan et al., SRDCF, ICCV 2015), and is
kept near the best fit by a few steps of conjugate gradients (Danelljan et al., ECO, CVPR 2017).
The memory of past windows is the channels' covariance at each frequency, whose size is fixed.
"""

from __future__ import annotations

import math

import cv2
import numpy as np

from taylorboost.compute import simd
from taylorboost.compute.jit import inlined, kernel
from taylorboost.compute.matrices import WIDTH, Floats, multiply
from tracker.single.appearance.features import CENTRE, MAPS, OFFSETS, POINTS, SIDE
from tracker.single.appearance.spectra import backward, basis, empty_spectrum, forward
from tracker.single.parameters import Parameters

RECENT = 0  # index of the filter that forgets quickly
ANCHOR = 1  # index of the filter that forgets slowly
_MARGIN = 1.5  # points by which a filter reaches past the box
_FADED_SHARE = 0.28  # of the window's side, over which it fades toward each edge
_GAUSSIAN_REACH = 4  # standard deviations, beyond which a Gaussian counts as zero
_TINY = 1e-20  # keeps sums from zero and from subnormal numbers, which are slow
_WINDOW_BASIS = basis(POINTS, POINTS)
_FROM_EDGE = POINTS / 2 + 0.5 - np.abs(OFFSETS)  # points
_RAMP = np.sin(np.clip(_FROM_EDGE / (_FADED_SHARE * POINTS), 0, 1) * np.pi / 2)
TAPER = np.outer(_RAMP**2, _RAMP**2).astype(np.float32)


def _scratch() -> Floats:
    """Each call takes its own, because a search scores several windows at once."""
    return np.empty(2 * SIDE * MAPS * SIDE, np.float32)


@inlined
def _at(spectrum: Floats, row: int, channel: int) -> tuple:
    """One row of a channel's spectrum, as a pair of vectors: real and imaginary."""
    real = simd.load(spectrum[0, row, channel], 0, WIDTH)
    return real, simd.load(spectrum[1, row, channel], 0, WIDTH)


@inlined
def _put(spectrum: Floats, row: int, channel: int, value: tuple) -> None:
    simd.store(spectrum[0, row, channel], 0, value[0])
    simd.store(spectrum[1, row, channel], 0, value[1])


@inlined
def _plus_product(sums: tuple, a: tuple, b: tuple, sign: float) -> tuple:
    """sums + a·b, with b conjugated if the sign is −1."""
    real = simd.multiply_add(a[0], b[0], simd.multiply_add(a[1], b[1] * -sign, sums[0]))
    return real, simd.multiply_add(a[1], b[0], simd.multiply_add(a[0], b[1] * sign, sums[1]))


@kernel
def _centre_and_taper(maps: Floats, window: Floats) -> None:
    for channel in range(MAPS):
        sums = simd.full(np.float32(0), SIDE)
        for row in range(POINTS):
            sums += simd.load(maps[row, channel], 0, SIDE)
        mean = simd.total(sums) / POINTS**2
        for row in range(POINTS):
            centred = simd.load(maps[row, channel], 0, SIDE) - mean
            simd.store(maps[row, channel], 0, centred * simd.load(window[row], 0, SIDE))


@kernel
def _correlate(spectrum: Floats, template: Floats, index: int, out: Floats) -> None:
    zero = simd.full(np.float32(0), WIDTH)
    for row in range(POINTS):
        sums = zero, zero
        for channel in range(MAPS):
            seen, wanted = _at(spectrum, row, channel), _at(template, row, channel)
            sums = _plus_product(sums, seen, wanted, -1.0)
        _put(out, row, index, sums)


@inlined
def _entry(covariance: Floats, row: int, a: int, b: int) -> tuple:
    """For b < a. The matrix is Hermitian, so its upper triangle can hold the imaginary parts."""
    return simd.load(covariance[row, a, b], 0, WIDTH), simd.load(covariance[row, b, a], 0, WIDTH)


@kernel
def _remember(spectrum: Floats, rate: float, covariance: Floats) -> None:
    """Move the covariance toward that of this spectrum."""
    for row in range(POINTS):
        for a in range(MAPS):
            real, imaginary = _at(spectrum, row, a)
            for b in range(a + 1):
                old = _entry(covariance, row, a, b)
                kept = old[0] * (1 - rate) + _TINY, old[1] * (1 - rate) + _TINY
                new = _plus_product(
                    kept, (real * rate, imaginary * rate), _at(spectrum, row, b), -1.0
                )
                simd.store(covariance[row, b, a], 0, new[1])
                simd.store(covariance[row, a, b], 0, new[0])


@kernel
def _apply_covariance(covariance: Floats, spectrum: Floats, out: Floats) -> None:
    for row in range(POINTS):
        for a in range(MAPS):
            own, power = _at(spectrum, row, a), simd.load(covariance[row, a, a], 0, WIDTH)
            sums = own[0] * power, own[1] * power
            for b in range(a):
                entry = _entry(covariance, row, a, b)
                sums = _plus_product(sums, entry, _at(spectrum, row, b), 1.0)
                _put(out, row, b, _plus_product(_at(out, row, b), own, entry, -1.0))
            _put(out, row, a, sums)


@kernel
def _precondition(covariance: Floats, ridge: float, spectrum: Floats) -> None:
    """Divide by each channel's power, blended with the mean power at that frequency."""
    for row in range(POINTS):
        mean = simd.full(np.float32(0), WIDTH)
        for a in range(MAPS):
            mean += simd.load(covariance[row, a, a], 0, WIDTH) * (1 / MAPS)
        for a in range(MAPS):
            scale = 1 / (simd.load(covariance[row, a, a], 0, WIDTH) + mean + 2 * ridge)
            real, imaginary = _at(spectrum, row, a)
            _put(spectrum, row, a, (real * scale, imaginary * scale))


@inlined
def _dot(first: Floats, second: Floats) -> float:
    sums = simd.full(np.float32(0), WIDTH)
    for i in range(0, first.size, WIDTH):
        sums += simd.load(first, i, WIDTH) * simd.load(second, i, WIDTH)
    return simd.total(sums) + _TINY


@inlined
def _combine(out: Floats, own: float, other: Floats, factor: float) -> None:
    """out = own·out + factor·other."""
    for i in range(0, out.size, WIDTH):
        simd.store(out, i, simd.load(out, i, WIDTH) * own + simd.load(other, i, WIDTH) * factor)


@kernel
def _conjugate_gradients(
    weights: Floats,
    covariance: Floats,
    wanted: Floats,
    costs: Floats,
    typical_cost: float,
    steps: int,
    along: Floats,
    down: Floats,
    back_down: Floats,
    back_along: Floats,
    scratch: Floats,
    spectra: Floats,
    vectors: Floats,
) -> None:
    """Improve the weights by so many preconditioned steps. Step 0 only finds the residual.

    It shares the loop with the others, so that the transforms are compiled in only once.
    """
    residual, direction, product = vectors[0], vectors[1], vectors[2]
    last_norm = norm = np.inf  # of the preconditioned residual, squared
    for step in range(steps + 1):
        if step > 0:
            forward(residual, along, down, scratch, spectra[0])
            _precondition(covariance, typical_cost, spectra[0])
            backward(spectra[0], back_down, back_along, scratch, product)
            last_norm, norm = norm, _dot(residual, product)
            _combine(direction, norm / last_norm, product, 1.0)
        source = direction if step > 0 else weights
        forward(source, along, down, scratch, spectra[0])
        _apply_covariance(covariance, spectra[0], spectra[1])
        backward(spectra[1], back_down, back_along, scratch, product)
        for i in range(0, product.size, WIDTH):
            cost = simd.load(source, i, WIDTH) * simd.load(costs, i, WIDTH)
            simd.store(product, i, simd.load(product, i, WIDTH) + cost)
        length = norm / _dot(direction, product) if step > 0 else 1.0
        _combine(weights, 1.0, direction, length)
        _combine(residual, 1.0, product, -length)
        if step == 0:
            _combine(residual, 1.0, wanted, 1.0)


@kernel
def _gaussians(count: int, offset: float, width: float, out: Floats) -> None:
    """A Gaussian over the window's points for each of so many points around the offset."""
    reach = _GAUSSIAN_REACH * width
    for i in range(count):
        middle = CENTRE + offset + i - count // 2
        for point in range(max(int(middle - reach), 0), min(int(middle + reach) + 2, SIDE)):
            out[i, point] = math.exp(-0.5 * ((point - middle) / width) ** 2)


def transform(maps: Floats) -> Floats:
    """The spectrum of a window's maps, which it centres and tapers in place."""
    _centre_and_taper(maps, TAPER)
    spectrum = np.empty((2, SIDE, MAPS, WIDTH), np.float32)
    forward(maps, _WINDOW_BASIS.along, _WINDOW_BASIS.down, _scratch(), spectrum)
    return spectrum


def _filter_points(side: float) -> int:
    """The odd number of points that covers an object's side and both margins."""
    return 2 * round(side / 2 + _MARGIN - 0.5) + 1


class Filters:
    """A `RECENT` filter and an `ANCHOR`, which differ in how fast they forget the object."""

    def __init__(self, width: float, height: float, parameters: Parameters) -> None:
        """The object's sides are in points."""
        self.points = used_columns, used_rows = _filter_points(width), _filter_points(height)
        self._basis = basis(used_columns, used_rows)
        self._peak_width = parameters.peak_width * math.sqrt(width * height)
        rows, columns = self._basis.down.shape[1] // 2, self._basis.along.shape[1]  # with padding
        self._covariance = np.zeros((POINTS, MAPS, MAPS, WIDTH), np.float32)
        self.weights = np.zeros((2, rows, MAPS, columns), np.float32)
        """`[filter, row, channel, column]`."""
        self._mean_patches = np.zeros_like(self.weights)
        x = np.arange(columns) - used_columns // 2
        y = np.arange(rows)[:, None, None] - used_rows // 2
        squared_distances = (2 * x / width) ** 2 + (2 * y / height) ** 2  # 1 at the box's edge
        ridge, edge_penalty = parameters.ridge * POINTS**2, parameters.edge_penalty
        self._costs = (ridge * (1 + edge_penalty * squared_distances**2)).astype(np.float32)
        self._typical_cost = ridge * (1 + edge_penalty / 2)

    def responses(self, spectrum: Floats) -> Floats:
        """`[filter, row, column]`, for the window with this spectrum."""
        scratch, filter_spectrum = _scratch(), np.empty_like(spectrum)
        products = empty_spectrum(channels=len(self.weights))
        for index, weights in enumerate(self.weights):
            forward(weights, self._basis.along, self._basis.down, scratch, filter_spectrum)
            _correlate(spectrum, filter_spectrum, index, products)
        out = np.empty((SIDE, len(self.weights), SIDE), np.float32)
        backward(products, _WINDOW_BASIS.back_down, _WINDOW_BASIS.back_along, scratch, out)
        return out.swapaxes(0, 1)

    def patch(self, maps: Floats, offset: tuple[float, float]) -> Floats:
        """The maps under a filter that lies so many points off centre, blurred by the peak."""
        _, rows, _, columns = self.weights.shape
        (used_columns, used_rows), (x, y) = self.points, offset
        across, down = np.zeros((columns, SIDE), np.float32), np.zeros((rows, SIDE), np.float32)
        _gaussians(used_columns, x, self._peak_width, across)
        _gaussians(used_rows, y, self._peak_width, down)
        blurred = multiply(down, maps.reshape(SIDE, -1)).reshape(-1, SIDE)
        return multiply(blurred, across.T).reshape(rows, MAPS, columns)

    def remember(
        self,
        patch: Floats,
        spectrum: Floats,
        *,
        recent_rate: float,
        anchor_rate: float,
        window_rate: float,
    ) -> None:
        """Add the object's patch and its window's spectrum to the running means."""
        for mean, rate in zip(self._mean_patches, (recent_rate, anchor_rate)):
            cv2.accumulateWeighted(patch.reshape(len(patch), -1), mean.reshape(len(mean), -1), rate)
        _remember(spectrum, window_rate, self._covariance)

    def refit(self, index: int, steps: int) -> None:
        """Bring one filter nearer to the best fit to what is remembered."""
        weights = self.weights[index]
        _conjugate_gradients(
            weights,
            covariance=self._covariance,
            wanted=self._mean_patches[index],
            costs=self._costs.repeat(MAPS, axis=1),
            typical_cost=self._typical_cost,
            steps=steps,
            **self._basis._asdict(),
            scratch=_scratch(),
            spectra=np.zeros((2, 2, SIDE, MAPS, WIDTH), np.float32),
            vectors=np.zeros((3, *weights.shape), np.float32),
        )
