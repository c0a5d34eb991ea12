"""The float passes against plain arithmetic and finite differences."""

import dataclasses

import numpy as np
import pytest
from helpers import texture
from networks import naive_maps, varied_network

from taylorboost.compute.dots import BFLOAT16
from taylorboost.network.training.backpropagation import FloatNetwork

NETWORK = varied_network()


def passes(shape, dtype, first_trained=1):
    """Pictures, the weights of a loss that is linear in the outputs, and the kernels' results."""
    rng = np.random.default_rng(1)
    images = [np.roll(texture(*shape), 5 * i, axis=i % 2) for i in range(4)]
    floats = FloatNetwork(
        NETWORK,
        pictures=4,
        height=shape[0],
        width=shape[1],
        first_trained=first_trained,
        dtype=dtype,
    )
    gradient = floats.layout.zeros()
    for _ in range(2):  # the second pass must not be disturbed by the first
        outputs = floats.forward(images)
        pull = {name: rng.normal(size=values.shape) for name, values in outputs.items()}
        floats.backward(pull, gradient)
    return images, pull, outputs, floats.layout.network(gradient)


def naive_loss(layers, images, pull):
    maps = [naive_maps(layers, image) for image in images]
    return sum(
        (pull[name] * [each[index] for each in maps]).sum()
        for name, index in NETWORK.outputs.items()
    )


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (BFLOAT16, 0.03)])
def test_outputs_equal_plain_convolutions(dtype, tolerance):
    images, _, outputs, _ = passes((37, 52), dtype)
    for name, index in NETWORK.outputs.items():
        expected = np.array([naive_maps(NETWORK.layers, image)[index] for image in images])
        assert outputs[name] == pytest.approx(expected, abs=tolerance * np.abs(expected).max())


@pytest.mark.parametrize("shape", [(32, 32), (37, 52)])
def test_every_gradient_equals_a_finite_difference(shape):
    images, pull, _, gradients = passes(shape, np.float32)
    rng, step = np.random.default_rng(2), 1e-8
    for index, layer in enumerate(NETWORK.layers):
        for part in ("weights", "bias"):
            # A random direction through all of the part's numbers shows an error in any of them.
            direction = rng.normal(size=getattr(layer, part).shape)
            losses = []
            for sign in (1, -1):
                layers = list(NETWORK.layers)
                moved = getattr(layer, part) + sign * step * direction
                layers[index] = dataclasses.replace(layer, **{part: moved})
                losses.append(naive_loss(layers, images, pull))
            found = getattr(gradients.layers[index], part)
            expected = (losses[0] - losses[1]) / (2 * step)
            tolerance = 1e-4 * float(np.linalg.norm(found))
            assert (found * direction).sum() == pytest.approx(expected, abs=tolerance), (
                index,
                part,
            )


def test_bfloat16_gives_nearly_the_same_gradients():
    exact, rough = (passes((37, 52), dtype)[3] for dtype in (np.float32, BFLOAT16))
    for ours, theirs in zip(rough.layers, exact.layers):
        for part in ("weights", "bias"):
            error = np.linalg.norm(getattr(ours, part) - getattr(theirs, part))
            assert error < 0.15 * np.linalg.norm(getattr(theirs, part))


def test_frozen_layers_get_no_gradient_and_change_no_other():
    whole, part = (passes((32, 32), np.float32, first)[3] for first in (1, 4))
    assert not any(layer.weights.any() or layer.bias.any() for layer in part.layers[:3])
    for ours, theirs in zip(part.layers[3:], whole.layers[3:]):
        assert ours.weights.any() and (ours.weights == theirs.weights).all()
