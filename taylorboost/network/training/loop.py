"""Training a network, step by step, on fresh examples. Threads do not change the result."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from taylorboost.compute.memory import aligned
from taylorboost.compute.threads import run_all
from taylorboost.media.images import Image
from taylorboost.network.description import Floats, Network
from taylorboost.network.training.backpropagation import FloatNetwork
from taylorboost.network.training.optimiser import Optimiser
from taylorboost.network.training.peaks import with_peaks

_SAMPLES = 64  # pictures on which the sizes of the network's values are measured
_MEAN_SAMPLES = 32  # those of them on which the maps' means are measured...
_STEPS_BETWEEN_MEANS = 200  # ...so often
_LEAST_STEPS = 4
_WARM_UP = 0.04  # of the steps, over which the rate rises from nothing
_LAST_RATE = 0.02  # of the peak rate
_AVERAGED = 0.04  # of the steps: about how far back the average of the weights reaches
_LONGEST_MEMORY = 400  # steps; the most for that, and for the warm-up


class Example(NamedTuple):
    image: Image
    labels: Any


class LossSum(NamedTuple):
    """Summed over some examples. A step divides both the gradients and the value by `weight`."""

    gradients: Mapping[str, Floats]
    """By each of the network's outputs."""
    value: float
    weight: float


Source = Callable[[np.random.Generator], Example]
"""Draws a fresh example, always of one size."""
Objective = Callable[[Mapping[str, Floats], Sequence[Any]], LossSum]
"""From the network's outputs on some examples, and their labels."""


@dataclass(frozen=True)
class TrainingConfig:
    examples: int
    rate: float
    """The share of its length by which a filter changes in a step, at the schedule's peak."""
    passes: int = 8
    """In a step. Threads take one pass at a time."""
    pictures: int = 2
    """In a pass."""
    frozen_stride: int = 4
    """The first layers, with strides up to this, stay as they are."""
    first_layer_rate: float = 0.3
    """The share of `rate` at which the first layer learns. It rises evenly to 1 at the last."""
    output_rate: float = 3.0
    """The same for the output layers."""
    falling_share: float = 1.0
    """The last part of the steps, over which the rate falls."""
    seed: int = 0

    @property
    def steps(self) -> int:
        return max(self.examples // (self.passes * self.pictures), _LEAST_STEPS)


class Training:
    """The rate rises briefly and then falls in a straight line. The outputs share their weights."""

    def __init__(
        self, network: Network, source: Source, objective: Objective, config: TrainingConfig,
        threads: int,
    ) -> None:  # fmt: skip
        self.config, self._objective, self._threads = config, objective, threads
        self.steps_done = 0
        self._samples = run_all(
            lambda index: source(np.random.default_rng((config.seed, 0, index))).image,
            range(_SAMPLES),
            threads,
        )
        count, outputs = len(network.layers), sorted(network.outputs.values())
        numbers = range(1, count + 1)
        first_trained = next(n for n in numbers if network.stride(n) > config.frozen_stride)
        height, width = self._samples[0].shape[:2]
        self._floats = FloatNetwork(
            network,
            pictures=config.pictures,
            height=height,
            width=width,
            first_trained=first_trained,
        )
        shares = dict(zip(numbers, np.linspace(config.first_layer_rate, 1, count).tolist()))
        shares |= dict.fromkeys(outputs, config.output_rate)
        rates = {number: config.rate * share for number, share in shares.items()}
        self._optimiser = Optimiser(self._floats, self._samples[:_MEAN_SAMPLES], rates)
        self._gradients = aligned((config.passes, self._floats.layout.length), np.float32)

    def step(self, source: Source) -> float:
        """Learn from one batch. Returns its loss."""
        config, number = self.config, self.steps_done + 1
        passes = functools.partial(self._run_pass, source, number)
        losses = run_all(passes, range(config.passes), self._threads)
        weight = sum(loss.weight for loss in losses)
        progress = number / config.steps
        warm_up = min(_WARM_UP * config.steps, _LONGEST_MEMORY)
        share = min(number / warm_up, 1, (1 - progress) / config.falling_share + _LAST_RATE)
        memory = 1 - 1 / min(max(_AVERAGED * config.steps, 1), _LONGEST_MEMORY)
        self._optimiser.step(
            self._gradients,
            scale=1 / weight,
            step=number,
            share=share,
            memory=memory,
            threads=self._threads,
        )
        self._floats.load(self._optimiser.parameters, self._threads)
        if number % _STEPS_BETWEEN_MEANS == 0:
            self._optimiser.measure(self._samples[:_MEAN_SAMPLES])
        self.steps_done = number
        return sum(loss.value for loss in losses) / weight

    def _run_pass(self, source: Source, step: int, index: int) -> LossSum:
        rng = np.random.default_rng((self.config.seed, step, index))
        images, labels = zip(*(source(rng) for _ in range(self.config.pictures)))
        loss = self._objective(self._floats.forward(images), labels)
        self._floats.backward(loss.gradients, self._gradients[index])
        return loss

    @property
    def average(self) -> Floats:
        """The parameters, averaged over the last steps."""
        return self._optimiser.average

    def network(self, parameters: Floats | None = None) -> Network:
        """Ready to run, with these parameters or else the averaged ones."""
        network = self._floats.layout.network(self.average if parameters is None else parameters)
        return with_peaks(network, self._samples, self._threads)

    def state(self) -> dict[str, np.ndarray]:
        """A copy of all that `restore` needs."""
        arrays = {name: array.copy() for name, array in self._optimiser.arrays().items()}
        return arrays | {"steps_done": np.array(self.steps_done)}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        for name, array in self._optimiser.arrays().items():
            array[...] = state[name]
        self.steps_done = int(state["steps_done"])
        self._floats.load(self._optimiser.parameters, self._threads)
