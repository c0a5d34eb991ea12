"""Making a network's new, random layers fit the pretrained ones before them."""

from __future__ import annotations

import dataclasses

import numpy as np

from taylorboost.network.description import Network
from taylorboost.network.training.backpropagation import FloatNetwork
from taylorboost.network.training.loop import Source

_SAMPLES = 32


def standardised(network: Network, pretrained: int, source: Source) -> Network:
    """Each later dense layer acts as if its input had the mean 0 and the deviation 1.

    This is Mishkin and Matas's "All you need is a good init" (ICLR 2016).
    """
    images = [source(np.random.default_rng(seed)).image for seed in range(_SAMPLES)]
    height, width = images[0].shape[:2]
    count = len(network.layers)
    for number in range(pretrained + 1, count + 1):
        layer = network.layers[number - 1]
        if layer.is_depthwise or number in network.outputs.values():
            continue
        floats = FloatNetwork(
            network, pictures=_SAMPLES, height=height, width=width, first_trained=count + 1
        )
        floats.forward(images)
        inputs = floats.map(layer.source)
        means = inputs.mean(axis=(0, 1, 2))
        weights = layer.weights / (inputs - means).std()
        bias = -means @ weights.sum(axis=(0, 1))
        network = network.with_layers(
            {number: dataclasses.replace(layer, weights=weights, bias=bias)}
        )
    return network
