"""A network's weights and biases as one flat vector, which is what an optimiser changes."""

from __future__ import annotations

import dataclasses
import math

import numpy as np
from numpy.typing import NDArray

from taylorboost.compute.memory import aligned
from taylorboost.network import steps
from taylorboost.network.description import Floats, Network
from taylorboost.network.kernels import CHANNEL_MULTIPLE

ZERO = 0
ONE = 1
"""The vector begins with these two constants, so that every packed number is one of its entries."""


class ParameterLayout:
    """Where each layer lies in the vector: its weights, then its bias.

    Channels are filled up with zeros as in the arena. Those have no gradient, so they stay zero.
    """

    def __init__(self, network: Network) -> None:
        self._network = network
        channels = steps.stored_channels(network)
        self._shapes: dict[int, tuple[int, int, int, int]] = {}
        self._spans: dict[int, slice] = {}
        self.length = CHANNEL_MULTIPLE
        for number, layer in enumerate(network.layers, 1):
            inputs = 1 if layer.is_depthwise else channels[layer.source]
            self._shapes[number] = shape = layer.size, layer.size, inputs, channels[number]
            start = self.length
            self.length += math.prod(shape) + channels[number]
            self._spans[number] = slice(start, self.length)

    def span(self, number: int) -> slice:
        return self._spans[number]

    def weights(self, vector: NDArray, number: int) -> NDArray:
        """A view of a layer's `[row, column, input, output]`."""
        shape = self._shapes[number]
        return vector[self._spans[number]][: -shape[3]].reshape(shape)

    def bias(self, vector: NDArray, number: int) -> NDArray:
        return vector[self._spans[number]][-self._shapes[number][3] :]

    def zeros(self) -> Floats:
        vector = aligned((self.length,), np.float32)
        vector.fill(0)
        return vector

    def vector(self) -> Floats:
        """The parameters that the network has now."""
        vector = self.zeros()
        vector[ONE] = 1
        for number, layer in enumerate(self._network.layers, 1):
            self.weights(vector, number)[tuple(map(slice, layer.weights.shape))] = layer.weights
            self.bias(vector, number)[: len(layer.bias)] = layer.bias
        return vector

    def network(self, vector: Floats) -> Network:
        """The network with these parameters."""
        layers = {
            number: dataclasses.replace(
                layer,
                weights=self.weights(vector, number)[tuple(map(slice, layer.weights.shape))].copy(),
                bias=self.bias(vector, number)[: len(layer.bias)].copy(),
            )
            for number, layer in enumerate(self._network.layers, 1)
        }
        return self._network.with_layers(layers)
