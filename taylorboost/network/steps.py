"""From a network's layers to the steps and packed weights that `kernels.run_steps` reads."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, NDArray

from taylorboost.compute.dots import BLOCK
from taylorboost.compute.memory import aligned
from taylorboost.network.description import Floats, Layer, Network
from taylorboost.network.kernels import (
    CHANNEL_MULTIPLE,
    FACTORS,
    NONE,
    PIXEL_CHANNELS,
    STEP,
    Records,
)

MAP_ALIGNMENT = 64  # numbers; a map starts on a cache line
SLACK = 128  # numbers after a map, since whole vectors are read and written at its end


def round_up(value: ArrayLike, multiple: int) -> NDArray[np.int64]:
    return -(-np.asarray(value) // multiple) * multiple


def stored_channels(network: Network) -> list[int]:
    """Each map's channels in the arena."""
    filled = round_up([len(layer.bias) for layer in network.layers], CHANNEL_MULTIPLE)
    return [PIXEL_CHANNELS, *filled.tolist()]


def borders(network: Network) -> list[int]:
    """For each map, the widest padding of the layers that read it."""
    widths = [0] * (len(network.layers) + 1)
    for layer in network.layers:
        widths[layer.source] = max(widths[layer.source], layer.padding)
    return widths


def filled_up(values: NDArray, *lengths: int) -> NDArray:
    """With zeros added, until its last axes have these lengths."""
    result = np.zeros((*values.shape[: -len(lengths)], *lengths), values.dtype)
    result[tuple(map(slice, values.shape))] = values
    return result


def packed_weights(weights: NDArray, inputs: int, word: int) -> NDArray:
    """`[row, column, input, output]` in the kernel's order, for a source of so many channels.

    `word` is how many numbers a word holds.
    """
    is_depthwise = weights.shape[2] == 1
    outputs = int(round_up(weights.shape[3], BLOCK))
    weights = filled_up(weights, word if is_depthwise else inputs, outputs)
    return weights.reshape(-1, word, outputs // BLOCK, BLOCK).transpose(2, 0, 3, 1).ravel()


def packed_factors(gains: NDArray, bias: NDArray, skip_gains: NDArray) -> NDArray:
    """Each channel's factors in the kernel's order."""
    factors = filled_up(np.stack([gains, bias, skip_gains]), int(round_up(len(bias), BLOCK)))
    return factors.reshape(FACTORS, -1, BLOCK).swapaxes(0, 1).ravel()


def forward_wiring(number: int, layer: Layer) -> dict[str, float]:
    """The fields of the step that computes a layer."""
    return {
        "source": layer.source,
        "skip": layer.skip or NONE,
        "target": number,
        "rows": layer.size,
        "columns": layer.size,
        "top": -layer.padding,
        "left": -layer.padding,
        "stride": layer.stride,
        "is_depthwise": layer.is_depthwise,
    }


class StepList:
    """Collects steps, and lays their weights and their factors end to end."""

    def __init__(self) -> None:
        self._steps: list[tuple] = []
        self._weights: list[NDArray] = []
        self._factors: list[NDArray] = []
        self._weight_count = self._factor_count = 0

    def __len__(self) -> int:
        return len(self._steps)

    def add(self, weights: NDArray, factors: NDArray, **fields: float) -> None:
        """From packed weights and factors, and those fields of `STEP` that are not the usual."""
        usual = {"skip": NONE, "gate": NONE, "spacing": 1, "lowest": -np.inf, "highest": np.inf}
        starts = {"weights": self._weight_count, "factors": self._factor_count}
        fields = usual | starts | fields
        self._steps.append(tuple(fields.pop(name, 0) for name in STEP.names or ()))
        if fields:
            raise TypeError(f"a step has no {', '.join(fields)}")
        self._weights.append(weights)
        self._factors.append(factors)
        self._weight_count += len(weights)
        self._factor_count += len(factors)

    def steps(self) -> Records:
        return np.array(self._steps, STEP)

    def weights(self, dtype: type) -> NDArray:
        whole = aligned((self._weight_count,), dtype)
        return np.concatenate(self._weights, out=whole, casting="unsafe")

    def factors(self, dtype: type = np.float32) -> NDArray:
        whole = aligned((self._factor_count,), dtype)
        return np.concatenate(self._factors, out=whole, casting="unsafe")


def room_needed(maps: Records, pictures: int) -> NDArray[np.int64]:
    """The numbers that each map takes in the arena."""
    cells = (maps["height"] + 2 * maps["border"]) * (maps["width"] + 2 * maps["border"])
    return round_up(pictures * cells * maps["channels"] + SLACK, MAP_ALIGNMENT)


def place_results(maps: Records, pictures: int, wanted: list[int]) -> int:
    """Give the wanted maps room for float copies. Returns how many floats they take."""
    maps["result"] = NONE
    sizes = (pictures * maps["height"] * maps["width"] * maps["channels"])[wanted]
    maps["result"][wanted] = sizes.cumsum() - sizes
    return int(sizes.sum())


def result_of(results: Floats, layout: np.void, pictures: int) -> Floats:
    """A map's float copy, as `[picture, row, column, stored channel]`."""
    _, height, width, channels, _, _, start = layout.item()
    stop = start + pictures * height * width * channels
    return results[start:stop].reshape(pictures, height, width, channels)
