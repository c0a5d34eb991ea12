"""A small network with every kind of layer, and plain arithmetic to check the kernels against."""

import numpy as np

from taylorboost.network.description import PIXEL_STEP, PIXEL_ZERO, Layer, Network


def random_layer(rng, size, inputs, outputs, source, **options):
    weights = rng.normal(0, 1.3 / (size * inputs**0.5), (size, size, inputs, outputs))
    return Layer(weights.astype("f"), rng.normal(0, 0.3, outputs).astype("f"), source, **options)


def varied_network():
    rng = np.random.default_rng(0)
    layers = (
        random_layer(rng, 3, 3, 16, 0, stride=2, relu=True),
        random_layer(rng, 3, 16, 40, 1, stride=2, relu=True),
        random_layer(rng, 5, 1, 40, 2),
        random_layer(rng, 1, 40, 40, 3, skip=2),
        random_layer(rng, 5, 1, 40, 4, stride=2, relu=True),
        random_layer(rng, 3, 40, 40, 4, skip=5, relu=True),
        random_layer(rng, 1, 40, 5, 6),
        random_layer(rng, 1, 40, 64, 5, stride=2, relu=True),
        random_layer(rng, 2, 1, 64, 8, stride=2, padded=False),
        random_layer(rng, 1, 64, 7, 9),
    )
    return Network(layers, {"fine": 7, "coarse": 10})


def naive_layer(layer, maps):
    padding = [(layer.padding, layer.padding)] * 2 + [(0, 0)]
    source = np.pad(maps[layer.source], padding)
    patches = np.lib.stride_tricks.sliding_window_view(source, (layer.size, layer.size), (0, 1))
    patches = patches[:: layer.stride, :: layer.stride]
    sums = "yxcij,ijzc->yxc" if layer.is_depthwise else "yxcij,ijco->yxo"
    result = np.einsum(sums, patches, layer.weights.astype(float), optimize=True) + layer.bias
    if layer.skip:
        growth = 1 if maps[layer.skip].shape == result.shape else 2
        enlarged = maps[layer.skip].repeat(growth, 0).repeat(growth, 1)
        result += enlarged[: result.shape[0], : result.shape[1]]
    return result.clip(0) if layer.relu else result


def naive_maps(layers, image):
    maps = [(image.astype(float) - PIXEL_ZERO) * PIXEL_STEP]
    for layer in layers:
        maps.append(naive_layer(layer, maps))
    return maps
