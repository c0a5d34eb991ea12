"""The part of the shipped networks that describes a picture's regions for other learners."""

from __future__ import annotations

import dataclasses
from typing import Any

from taylorboost.network.arrays import read_network
from taylorboost.network.description import Network
from taylorboost.storage import modelfile

BASE = "everyday"
"""The shipped model whose networks others start from."""


def base_features() -> Network:
    """The base's crop network, up to the map that it pools into its verdict."""

    def read(header: dict[str, Any], arrays: modelfile.Arrays) -> Network:
        return read_network(header["networks"]["crop_network"], arrays, "crop_network")

    network = modelfile.load(modelfile.SHIPPED / f"{BASE}.npz", "detector", read)
    [pooling] = (layer for layer in network.layers if not layer.padded)
    return dataclasses.replace(network, outputs={"regions": pooling.source}).only(["regions"])
