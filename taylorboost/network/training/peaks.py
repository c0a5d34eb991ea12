"""Measuring how large a trained network's values get, which running it in integers needs."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np

from taylorboost.compute.threads import run_all
from taylorboost.media.images import Image
from taylorboost.network.arrays import STORED_WEIGHTS
from taylorboost.network.description import Floats, Network
from taylorboost.network.training.backpropagation import FloatNetwork

_PICTURES_A_PASS = 2
_LEAST_PEAK = 0.2  # of the map's mean peak; a channel that the samples hardly woke may yet wake


def with_peaks(network: Network, samples: Sequence[Image], threads: int = 1) -> Network:
    """The network as a file will hold it, with its peaks on some pictures of one size."""
    network = network.with_layers(
        {
            number: dataclasses.replace(
                layer, weights=layer.weights.astype(STORED_WEIGHTS).astype(np.float32)
            )
            for number, layer in enumerate(network.layers, 1)
        }
    )
    height, width = samples[0].shape[:2]
    numbers = range(1, len(network.layers) + 1)
    floats = FloatNetwork(
        network, pictures=_PICTURES_A_PASS, height=height, width=width, first_trained=numbers.stop
    )

    def measure(start: int) -> list[Floats]:
        floats.forward([samples[(start + i) % len(samples)] for i in range(_PICTURES_A_PASS)])
        return [np.abs(floats.map(number)).max(axis=(0, 1, 2)) for number in numbers]

    passes = run_all(measure, range(0, len(samples), _PICTURES_A_PASS), threads)
    peaks = (np.max(of_layer, axis=0) for of_layer in zip(*passes))
    floored = (np.maximum(each, _LEAST_PEAK * each.mean()) for each in peaks)
    return dataclasses.replace(network, peaks=tuple(floored))
