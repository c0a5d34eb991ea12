"""The part of the shipped networks that describes a picture's regions for other learners."""

from __future__ import annotations

import dataclasses
from typing import Any

from taylorboost.network.arrays import read_network
from taylorboost.network.description import Network
from taylorboost.storage import modelfile

BASE = "everyday"
"""The shipped model whose networks others start from."""
DESCRIBED_STRIDE = 16  # pixels


def described_map(network: Network) -> int:
    """The neck's last map at that stride, which the two layers of a head turn into an output."""
    head = network.layers[network.outputs[f"cells_{DESCRIBED_STRIDE}"] - 1].source
    return network.layers[head - 1].source


def base_features() -> Network:
    """The base's scanning network, up to the map that learned to describe every place."""

    def read(header: dict[str, Any], arrays: modelfile.Arrays) -> Network:
        return read_network(header["networks"]["network"], arrays, "network")

    network = modelfile.load(modelfile.SHIPPED / f"{BASE}.npz", "detector", read)
    outputs = {"regions": described_map(network)}
    return dataclasses.replace(network, outputs=outputs).only(["regions"])
