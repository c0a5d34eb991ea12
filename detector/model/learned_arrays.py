"""A cascade on learned channels as part of a model file, of today's format or of format 2."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from detector.inference.learned import windows
from detector.inference.learned.cascade import Geometry, LearnedCascade, Verifier
from detector.inference.learned.crops import CropNetwork
from detector.inference.learned.maps import (
    COARSEST_STRIDE,
    EDGES,
    FINEST_STRIDE,
    FIRST_CLASS,
    output_strides,
)
from detector.inference.learned.summary import BOX_CHANNELS, SUMMARY_LENGTH, channel_of
from detector.inference.stage import Stage
from detector.model.stage_arrays import read_stage, stage_arrays
from taylorboost.network.arrays import (
    network_arrays,
    network_header,
    read_format_2_network,
    read_network,
)
from taylorboost.network.description import Network
from taylorboost.storage.modelfile import Arrays, checked_array, checked_number, require

_GEOMETRY_RANGES = {
    "least_height": (1, 1e3),
    "detail": (1, 1e4),
    "largest": (FINEST_STRIDE, 1e4),
    "crops": (0, 1e3),
    "sure_logit": (-1e3, 1e3),
    "crop_trust": (0, 1),
    "same_object": (0, 1),
    "part_of_object": (0, 1),
}
_SCORE_RANGES = {"centre": (-1e6, 1e6), "spread": (1e-6, 1e6), "area_weight": (0, 1e6)}
_LARGEST_CROP = 512  # pixels


def networks_entry(cascade: LearnedCascade) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The header and the arrays of its networks, which the other cascades of a file share."""
    header = {"network": network_header(cascade.network)}
    arrays = network_arrays(cascade.network, "network")
    if crops := cascade.crop_network:
        header["crop_network"] = network_header(crops.network) | {"side": crops.side}
        arrays |= network_arrays(crops.network, "crop_network")
    return header, arrays


def cascade_entry(
    cascade: LearnedCascade, prefix: str
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The header and the arrays of all but its networks."""
    header = {name: getattr(cascade, name) for name in ("classes", *_SCORE_RANGES)}
    arrays = {
        **stage_arrays(cascade.proposer, f"{prefix}.proposer"),
        **stage_arrays(cascade.verifier.trees, f"{prefix}.verifier"),
        f"{prefix}.verifier.slopes": cascade.verifier.slopes,
    }
    return header | dataclasses.asdict(cascade.geometry), arrays


def _numbers(header: dict[str, Any], ranges: dict[str, tuple]) -> dict[str, float]:
    return {name: checked_number(header, name, *bounds) for name, bounds in ranges.items()}


def _stages(arrays: Arrays, prefix: str, box_channels: int) -> tuple[Stage, Stage]:
    proposer = read_stage(arrays, f"{prefix}.proposer", windows.SCAN_CHANNELS)
    trees = read_stage(arrays, f"{prefix}.verifier", box_channels)
    require((proposer.window, trees.window) == (windows.SCAN_WINDOW, windows.BOX_WINDOW), "window")
    return proposer, trees


def _class_count(network: Network) -> int:
    """Checks that the outputs are maps of one kind, finest first."""
    strides = output_strides(network)
    require(strides[0] == FINEST_STRIDE and strides == sorted(set(strides)), "strides")
    require(all(COARSEST_STRIDE % stride == 0 for stride in strides), "strides")
    require(all(layer.padded for layer in network.layers), "padding")
    [channels] = {network.channels(index) for index in network.outputs.values()}
    return channels - FIRST_CLASS


def _read_crop_network(header: dict[str, Any], arrays: Arrays, classes: int) -> CropNetwork:
    network = read_network(header, arrays, "crop_network")
    side = int(checked_number(header, "side", 1, _LARGEST_CROP))
    [output] = network.outputs.values()
    require(network.lengths(side)[output] == 1, "crop size")
    require(network.channels(output) == EDGES + classes, "crop classes")
    return CropNetwork(network, side)


def read_cascade(
    header: dict[str, Any], networks: dict[str, Any], arrays: Arrays, prefix: str
) -> LearnedCascade:
    network = read_network(networks["network"], arrays, "network")
    count, classes = _class_count(network), tuple(header["classes"])
    require(all(isinstance(each, int) and 0 <= each < count for each in classes), "classes")
    crop_network = None
    if "crop_network" in networks:
        crop_network = _read_crop_network(networks["crop_network"], arrays, count)
    proposer, trees = _stages(arrays, prefix, BOX_CHANNELS)
    slopes = checked_array(arrays, f"{prefix}.verifier.slopes", np.float32, SUMMARY_LENGTH)
    return LearnedCascade(
        network,
        crop_network,
        classes,
        Geometry(**_numbers(header, _GEOMETRY_RANGES)),
        proposer,
        Verifier(slopes, trees),
        **_numbers(header, _SCORE_RANGES),
    )


_FORMAT_2_CHANNELS = np.array(
    [
        *[channel_of("scan_logit")] * 3,  # the mean of both looks, the first, and the second
        channel_of("scan_lead"),
        channel_of("crop_agreement"),
        channel_of("log_height"),
        channel_of("log_aspect"),
        channel_of("class_share"),
        *range(windows.MAP_CHANNELS),
        *range(windows.MAP_CHANNELS),  # those of the second look
    ]
)
"""Today's channel for each that the verifier read in format 2.

Format 2 ran its one network a second time on a few doubtful boxes. All boxes now read as the other
ones did then: with their first result in place of the second.
"""
_FEATURE_CHANNELS = [0, 6]  # the columns of a Haar feature that name a channel


def read_format_2_cascade(header: dict[str, Any], arrays: Arrays, classes: int) -> LearnedCascade:
    network = read_format_2_network(arrays, f"cells_{FINEST_STRIDE}")
    # Its channels began at `first`, because several models shared the last layer.
    last, count = network.layers[-1], FIRST_CLASS + classes
    require(not last.skip and not last.is_depthwise, "last layer")
    first = int(checked_number(header, "first", 0, len(last.bias) - count))
    own = slice(first, first + count)
    last = dataclasses.replace(last, weights=last.weights[..., own], bias=last.bias[own])
    network = dataclasses.replace(
        network,
        layers=(*network.layers[:-1], last),
        peaks=(*network.peaks[:-1], network.peaks[-1][own]),
    )
    require(_class_count(network) == classes, "classes")
    proposer, trees = _stages(arrays, "learned", len(_FORMAT_2_CHANNELS))
    features = trees.features.copy()
    features[..., _FEATURE_CHANNELS] = _FORMAT_2_CHANNELS[features[..., _FEATURE_CHANNELS]]
    trees = dataclasses.replace(trees, features=features, channels=BOX_CHANNELS)
    settings = header | {
        "detail": max(header["least_height"], header["look_size"]),
        "crops": 0,
        "sure_logit": 0,
        "crop_trust": 0,
        "same_object": 0.45,
        "part_of_object": 0.9,
    }
    return LearnedCascade(
        network,
        None,
        tuple(range(classes)),
        Geometry(**_numbers(settings, _GEOMETRY_RANGES)),
        proposer,
        Verifier(np.zeros(SUMMARY_LENGTH, np.float32), trees),
        **_numbers(header, _SCORE_RANGES),
    )
