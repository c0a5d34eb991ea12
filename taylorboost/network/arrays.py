"""A network as part of a model file: a few plain arrays, and an entry in the header."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from taylorboost.network.description import COLOURS, MAX_LAYERS, PIXEL_STEP, Layer, Network
from taylorboost.network.runtime import SHORTS
from taylorboost.storage.modelfile import Arrays, checked_array, require

STORED_WEIGHTS = np.float16
"""Finer than the integers that a network runs in, and half the size of float32."""
_FORMAT_2_STEP = 1 / 1024  # the real value of one integer step in a format 2 network's output


def network_header(network: Network) -> dict[str, Any]:
    """The strides are there for people and other programs; the layers determine them."""
    outputs = {
        name: {"map": index, "stride": network.stride(index)}
        for name, index in network.outputs.items()
    }
    return {"outputs": outputs, "fits_bytes": network.fits_bytes}


def network_arrays(network: Network, prefix: str) -> dict[str, np.ndarray]:
    """A row of `layers` is the weights' shape, then the layer's other fields in their order."""
    layers = network.layers
    rows = [
        (*layer.weights.shape, layer.source, layer.stride, layer.relu, layer.skip, layer.padded)
        for layer in layers
    ]
    weights = np.concatenate([layer.weights.ravel() for layer in layers])
    return {
        f"{prefix}.layers": np.array(rows, np.int32),
        f"{prefix}.weights": weights.astype(STORED_WEIGHTS),
        f"{prefix}.bias": np.concatenate([layer.bias for layer in layers]),
        f"{prefix}.peaks": np.concatenate(network.peaks),
    }


def _rows(arrays: Arrays, prefix: str, length: int) -> list[list[int]]:
    rows = checked_array(arrays, f"{prefix}.layers", np.int32, None, length)
    require(0 < len(rows) <= MAX_LAYERS and rows.min() >= 0, "layers")
    return rows.tolist()


def _by_layer(arrays: Arrays, name: str, dtype: type, sizes: Sequence[int]) -> list[np.ndarray]:
    whole = checked_array(arrays, name, dtype, sum(sizes)).astype(np.float32)
    return np.split(whole, np.cumsum(sizes[:-1], dtype=int))


def read_network(header: dict[str, Any], arrays: Arrays, prefix: str) -> Network:
    """The inverse of the two functions above. Raises `ValueError` if the parts do not fit."""
    rows = _rows(arrays, prefix, 9)
    weight_counts, channels = [math.prod(row[:4]) for row in rows], [row[3] for row in rows]
    weights = _by_layer(arrays, f"{prefix}.weights", STORED_WEIGHTS, weight_counts)
    bias = _by_layer(arrays, f"{prefix}.bias", np.float32, channels)
    peaks = _by_layer(arrays, f"{prefix}.peaks", np.float32, channels)
    layers = (
        Layer(weights[i].reshape(shape), bias[i], source, stride, bool(relu), skip, bool(padded))
        for i, (*shape, source, stride, relu, skip, padded) in enumerate(rows)
    )
    outputs = {name: int(output["map"]) for name, output in header["outputs"].items()}
    return Network(tuple(layers), outputs, tuple(peaks), bool(header["fits_bytes"]))


def read_format_2_network(arrays: Arrays, output: str) -> Network:
    """Format 2 held the 16-bit form itself. Its last map gets the name `output`."""
    rows = _rows(arrays, "network", 8)
    weight_counts, channels = [math.prod(row[:4]) for row in rows], [row[3] for row in rows]
    integers = _by_layer(arrays, "network.weights", np.int16, weight_counts)
    gains = _by_layer(arrays, "network.gains", np.float32, channels)
    bias = _by_layer(arrays, "network.bias", np.float32, channels)
    skip_gains = checked_array(arrays, "network.skip_gains", np.float32, len(rows)).tolist()
    steps, layers, peaks = [PIXEL_STEP], [], []
    for i, (*shape, source, stride, relu, skip) in enumerate(rows):
        require(max(source, skip) <= i, "layers")
        # A skipped map is now added as it is, which fixes the step of the map that takes it.
        step = steps[skip] / skip_gains[i] if skip else _FORMAT_2_STEP
        require(step > 0, "skip gains")
        weights = integers[i].reshape(shape) * (gains[i] * (step / steps[source]))
        if not source:
            weights = weights[:, :, :COLOURS]
        layers.append(Layer(weights, bias[i] * step, source, stride, bool(relu), skip))
        peaks.append(np.full_like(bias[i], step * SHORTS.highest / SHORTS.headroom))
        steps.append(step)
    return Network(tuple(layers), {output: len(layers)}, tuple(peaks), fits_bytes=False)
