"""Moving a network's parameters against their gradients.

A dense layer moves along its orthogonalised momentum, as in Muon (Jordan et al., 2024), which
learns in fewer steps than Adam. Depthwise layers, output layers and biases follow Adam (Kingma and
Ba, ICLR 2015). Two things stand in for the batch norms that these networks do without:

- Each step is a share of its filter's length, so the scale of a map does not matter.
- Each layer learns as if its input had the mean zero. Otherwise a small change of all its weights
  would shift its output far, and only very small steps would be safe.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from taylorboost.compute.threads import run_all
from taylorboost.media.images import Image
from taylorboost.network import steps
from taylorboost.network.description import Floats
from taylorboost.network.training.backpropagation import FloatNetwork

_MOMENTUM = 0.9
_VARIANCE_MEMORY = 0.99
_ADAM_RATE = 3.0  # Adam's steps are this much longer, since they mostly cancel
_BIAS_RATE = 0.3  # for a bias, a step is this share of that, in the size of the map's values
_LEAST_UNIT = (
    0.2  # of the map's mean size: the least that counts as the size of one of its channels
)
_LARGEST_GROWTH = 1.5  # of a filter's length, which keeps a long training's rates meaningful
_STEPS_BETWEEN_LIMITS = 8
NEWTON_SCHULZ = 3.4445, -4.7750, 2.0315  # Muon's polynomial, which draws singular values towards 1
_NEWTON_SCHULZ_STEPS = 4
_TINY = 1e-12


def orthogonalised(matrix: Floats) -> Floats:
    """A tall matrix with its larger singular values brought near 1.

    The iteration runs on the small square `matrixᵀ matrix`, and the matrix is multiplied only once.
    """
    gram = matrix.T @ matrix
    # The fourth root of the sum of the fourth powers bounds the largest singular value closely.
    bound = math.sqrt(np.linalg.norm(gram)) + _TINY
    gram /= bound**2
    first, second, third = NEWTON_SCHULZ
    identity = np.eye(len(gram), dtype=np.float32)
    product = identity / bound
    for step in range(_NEWTON_SCHULZ_STEPS):
        factor = first * identity + gram @ (second * identity + third * gram)
        product = product @ factor
        if step + 1 < _NEWTON_SCHULZ_STEPS:
            gram = factor @ gram @ factor
    return matrix @ product


class _Units(NamedTuple):
    """For each output of a layer, what its steps are measured in."""

    filter_length: Floats
    bias: Floats


class Optimiser:
    """`rates` gives each trained layer's step, as a share of its filters' length.

    The network's output layers share their weights, and each has its own bias.
    """

    def __init__(
        self, floats: FloatNetwork, samples: Sequence[Image], rates: Mapping[int, float]
    ) -> None:
        self._floats, self._layout, self._rates = floats, floats.layout, rates
        self._layers = dict(enumerate(floats.network.layers, 1))
        self._outputs = sorted(floats.network.outputs.values())
        self.parameters = self._layout.vector()
        self.average = self.parameters.copy()
        self._momentum, self._variance = self._layout.zeros(), self._layout.zeros()
        channels = steps.stored_channels(floats.network)
        self._all_means = np.zeros(sum(channels), np.float32)
        self._means = np.split(self._all_means, np.cumsum(channels[:-1]))
        sizes = self.measure(samples)
        trained = range(floats.first_trained, len(self._layers) + 1)
        self._units = {number: self._units_of(number, sizes) for number in trained}
        self._groups = [[number] for number in trained if number not in self._outputs]
        self._groups.append(self._outputs)

    def arrays(self) -> dict[str, Floats]:
        """All that changes in training."""
        return {
            "parameters": self.parameters,
            "average": self.average,
            "momentum": self._momentum,
            "variance": self._variance,
            "means": self._all_means,
        }

    def measure(self, samples: Sequence[Image]) -> list[Floats]:
        """Renew the means of the maps. Returns each channel's root mean square."""
        floats, starts = self._floats, range(0, len(samples), self._floats.pictures)
        self._all_means[:] = 0
        squares = [np.zeros_like(means) for means in self._means]
        for start in starts:
            floats.forward(samples[start : start + floats.pictures])
            for index, (means, own_squares) in enumerate(zip(self._means, squares)):
                cells = floats.map(index).reshape(-1, floats.network.channels(index))
                shares = np.full(len(cells), 1 / (len(cells) * len(starts)), np.float32)
                means[: cells.shape[1]] += shares @ cells
                own_squares[: cells.shape[1]] += shares @ np.square(cells)
        return [np.sqrt(each) for each in squares]

    def _units_of(self, number: int, sizes: Sequence[Floats]) -> _Units:
        lengths = np.linalg.norm(self._filters(self.parameters, number), axis=0)
        if number not in self._outputs:
            return _Units(lengths, np.maximum(sizes[number], _LEAST_UNIT * sizes[number].mean()))
        # A new class's filter has no length yet, so it gets one that yields outputs of size 1.
        source = self._layers[self._outputs[0]].source
        spread = math.sqrt(np.mean(sizes[source] ** 2 - self._means[source] ** 2))
        return _Units(np.full_like(lengths, 1 / (spread + _TINY)), np.ones_like(lengths))

    def _filters(self, vector: NDArray, number: int) -> Floats:
        """A view of a layer's weights as `[input, output]`."""
        weights = self._layout.weights(vector, number)
        return weights.reshape(-1, weights.shape[3])

    def _input_means(self, number: int) -> Floats:
        """The mean of what each of a layer's weights multiplies, shaped to fit its filters."""
        layer = self._layers[number]
        means = self._means[layer.source]
        return means[None] if layer.is_depthwise else np.tile(means, layer.size**2)[:, None]

    def _adam(self, gradient: Floats, momentum: Floats, variance: Floats, step: int) -> Floats:
        momentum += (1 - _MOMENTUM) * (gradient - momentum)
        variance += (1 - _VARIANCE_MEMORY) * (np.square(gradient) - variance)
        correction = math.sqrt(1 - _VARIANCE_MEMORY**step) / (1 - _MOMENTUM**step)
        return momentum * (_ADAM_RATE * correction) / (np.sqrt(variance) + _TINY)

    def _direction(self, number: int, gradient: Floats, step: int) -> Floats:
        """Filters of about length 1, against which the layer's own should move."""
        momentum = self._filters(self._momentum, number)
        inputs, outputs = gradient.shape
        if self._layers[number].is_depthwise or number in self._outputs:
            variance = self._filters(self._variance, number)
            return self._adam(gradient, momentum, variance, step) / math.sqrt(inputs)
        momentum += (1 - _MOMENTUM) * (gradient - momentum)
        ahead = (_MOMENTUM * momentum + (1 - _MOMENTUM) * gradient) * self._units[
            number
        ].filter_length
        if inputs >= outputs:
            return orthogonalised(ahead)
        return orthogonalised(ahead.T).T * math.sqrt(outputs / inputs)

    def _step_group(
        self, numbers: list[int], gradients: Floats, scale: float, step: int, share: float
    ) -> None:
        """Move one layer, or several that share their weights."""
        layout, first = self._layout, numbers[0]
        rate, units = self._rates[first] * share, self._units[first]
        by_filters, by_biases = [], []
        for number in numbers:
            summed = gradients[:, layout.span(number)].sum(axis=0).reshape(-1, len(units.bias))
            summed *= scale
            by_biases.append(summed[-1])
            by_filters.append(summed[:-1] - self._input_means(number) * summed[-1])
        change = self._direction(first, sum(by_filters[1:], by_filters[0]), step)
        change *= -rate * units.filter_length
        if first not in self._outputs and step % _STEPS_BETWEEN_LIMITS == 0:
            moved = self._filters(self.parameters, first) + change
            room = _LARGEST_GROWTH * units.filter_length / (np.linalg.norm(moved, axis=0) + _TINY)
            change -= moved * (1 - np.minimum(room, 1))
        for number, by_bias in zip(numbers, by_biases):
            self._filters(self.parameters, number)[:] += change
            momentum, variance = (layout.bias(v, number) for v in (self._momentum, self._variance))
            bias = layout.bias(self.parameters, number)
            bias -= self._adam(by_bias, momentum, variance, step) * (rate * _BIAS_RATE) * units.bias
            bias -= (change * self._input_means(number)).sum(axis=0)

    def step(
        self,
        gradients: Floats,
        *,
        scale: float,
        step: int,
        share: float,
        memory: float,
        threads: int,
    ) -> None:
        """Follow the sum of the rows of `gradients` times `scale`, at this share of the rates.

        Steps count from 1. `average` keeps the share `memory` of itself.
        """

        def move(numbers: list[int]) -> None:
            self._step_group(numbers, gradients, scale, step, share)
            for span in map(self._layout.span, numbers):
                self.average[span] += (1 - memory) * (self.parameters[span] - self.average[span])

        run_all(move, self._groups, threads)
