"""Giving an earlier model's networks the output layers for other classes."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np

from detector.inference.learned.crops import CropNetwork
from detector.inference.learned.maps import EDGES, FIRST_CLASS
from detector.model import Model
from taylorboost.network.base import BASE
from taylorboost.network.description import Network
from taylorboost.storage.files import PathLike

_NEW_CLASS_LOGIT = -4.0  # a new class starts out as rare everywhere


def starting_model(name: PathLike | None) -> Model:
    """The model of this name or file, or else the base."""
    model = Model.load(name or BASE)
    if not model.has_networks:
        raise ValueError(f"{name}: it uses fixed channels, so there is no network to go on from")
    return model


def with_classes(network: Network, first_class: int, earlier: Sequence[int | None]) -> Network:
    """For each class, `earlier` gives the network's class that it starts from, or None."""
    layers = {}
    for number in network.outputs.values():
        layer, count = network.layers[number - 1], first_class + len(earlier)
        weights = np.zeros((*layer.weights.shape[:3], count), np.float32)
        bias = np.full(count, _NEW_CLASS_LOGIT, np.float32)
        known = [*range(first_class), *(None if e is None else first_class + e for e in earlier)]
        for channel, source in enumerate(known):
            if source is not None:
                weights[..., channel], bias[channel] = (
                    layer.weights[..., source],
                    layer.bias[source],
                )
        layers[number] = dataclasses.replace(layer, weights=weights, bias=bias)
    return network.with_layers(layers)


def _earlier_classes(model: Model, names: Sequence[str]) -> list[int | None]:
    # The base's networks know more classes than it reports.
    known = {name: kind for kind, name in enumerate(model.notes.get("network_classes", ()))}
    known |= {name.casefold(): kind for name, kind in zip(model.names, model.learned.classes)}
    return [known.get(name.casefold()) for name in names]


def scanning_start(model: Model, names: Sequence[str]) -> Network:
    """A class that the model knows by name keeps what it has learned."""
    return with_classes(model.learned.network, FIRST_CLASS, _earlier_classes(model, names))


def crop_start(model: Model, names: Sequence[str]) -> CropNetwork:
    """Likewise. A model of format 2 has no crop network, so the base's is taken."""
    if not model.learned.crop_network:
        return crop_start(Model.load(BASE), names)
    network, side = model.learned.crop_network
    return CropNetwork(with_classes(network, EDGES, _earlier_classes(model, names)), side)
