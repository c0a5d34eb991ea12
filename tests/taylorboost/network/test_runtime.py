"""The integer runtime against plain arithmetic, and networks in files."""

import dataclasses

import numpy as np
import pytest
from helpers import texture
from networks import naive_maps, varied_network

from taylorboost.network import runtime
from taylorboost.network.arrays import network_arrays, network_header, read_network
from taylorboost.network.description import Layer, Network
from taylorboost.network.training.peaks import with_peaks
from taylorboost.vision.octaves import build_octaves

WHOLE = np.array([(0.0, 0.0, 1.0, 1.0)])
FORMATS = pytest.mark.parametrize("numbers", [runtime.BYTES, runtime.SHORTS], ids=["8", "16"])


@pytest.fixture(scope="module")
def network():
    return with_peaks(varied_network(), [texture(64, 70)])


@FORMATS
@pytest.mark.parametrize("shape", [(17, 17), (19, 70), (37, 21), (64, 48)])
def test_every_layer_equals_a_plain_convolution(network, shape, numbers):
    image = texture(*shape)
    measured = with_peaks(network, [image])
    every_map = {str(number): number for number in range(1, len(network.layers) + 1)}
    opened = dataclasses.replace(measured, outputs=every_map)
    found = runtime.run(opened, build_octaves(image), WHOLE, *shape, numbers)
    tolerance = 0.04 if numbers is runtime.BYTES else 0.01
    for values, expected in zip(found.values(), naive_maps(network.layers, image)[1:]):
        assert values[0] == pytest.approx(expected, abs=tolerance * np.abs(expected).max())


@FORMATS
def test_grids_crop_and_mirror_and_do_not_disturb_each_other(network, numbers):
    image = texture(60, 80)
    grids = np.array([(8.0, 4.0, 1.0, 1.0), (70.0, 20.0, -1.0, 1.0)])
    together = runtime.run(network, build_octaves(image), grids, 26, 30, numbers)
    for index, crop in enumerate((image[4:30, 8:38], image[20:46, 69:39:-1])):
        for name, alone in runtime.run(
            network, build_octaves(crop), WHOLE, 26, 30, numbers
        ).items():
            assert (together[name][index] == alone[0]).all()


@FORMATS
def test_values_past_their_peak_are_clipped_and_no_sum_overflows(numbers):
    wide = Layer(np.full((1, 1, 3, 1024), 9, "f"), np.zeros(1024, "f"), 0, relu=True)
    total = Layer(np.ones((3, 3, 1024, 1), "f"), np.zeros(1, "f"), 1)
    network = Network((wide, total), {"sum": 2}, (np.ones(1024, "f"), np.ones(1, "f")))
    white = build_octaves(np.full((8, 8, 3), 255, np.uint8))
    found = runtime.run(network, white, WHOLE, 8, 8, numbers)["sum"][0, 4, 4, 0]
    assert found == pytest.approx(9 * 1024 * numbers.headroom, rel=0.02)


def test_a_stored_network_is_the_same(network):
    stored = read_network(network_header(network), network_arrays(network, "n"), "n")
    assert stored.checksum == network.checksum
    assert np.array_equal(np.concatenate(stored.peaks), np.concatenate(network.peaks))


def test_a_network_cut_down_to_one_output_computes_the_same(network):
    octaves, coarse = build_octaves(texture(40, 40)), network.only(["coarse"])
    assert len(coarse.layers) == len(network.layers) - 2
    whole, part = (runtime.run(each, octaves, WHOLE, 40, 40) for each in (network, coarse))
    assert list(part) == ["coarse"] and (part["coarse"] == whole["coarse"]).all()


@pytest.mark.parametrize("change", [{"source": 4}, {"source": 1}, {"skip": 1}, {"skip": 9}])
def test_layers_that_do_not_fit_are_refused(network, change):
    with pytest.raises(ValueError, match="layer 4"):
        network.with_layers({4: dataclasses.replace(network.layers[3], **change)})


def test_a_picture_too_small_for_a_layer_is_refused(network):
    with pytest.raises(ValueError, match="8 pixels"):
        runtime.run(network, build_octaves(texture(8, 8)), WHOLE, 8, 8)
