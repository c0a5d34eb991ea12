"""The classifier's training examples: points of the object, of a rival and of the surround.

They are kept in batches, each drawn from one frame. Random numbers are drawn once and used in
turn, so that runs repeat and a tracker needs no generator of its own.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from taylorboost.boosting.histograms import Bytes
from taylorboost.compute.jit import kernel
from taylorboost.compute.matrices import Floats
from tracker.single.appearance.features import AT_CENTRE, CENTRE, RIM, SPAN, Offset
from tracker.single.parameters import Parameters

BATCHES = 32
BATCH = 32  # examples in a batch
_POSITIVES = 12  # of them come first, and show the object
_RIVALS = 6  # come next, and show its rival; the rest show the surround
_TRIES = 3  # points that are drawn for each example, of which one is taken
_RANDOM_ROUNDS = 251  # batches after which the random numbers repeat
_RADIUS_POWER = 0.6  # 0.5 would spread positives evenly; this leans a little to the centre
_FIRST_RIVAL_DISTANCE = 1.4  # box sides from the object, while no rival is known
_MIDDLE = CENTRE - RIM  # index of the window's centre among the judged points
_UNKNOWN = np.zeros((SPAN, SPAN), np.float32)  # probabilities that prefer no point

LABELS = np.tile(np.where(np.arange(BATCH) < _POSITIVES, 1, -1), BATCHES).astype(np.float32)
WEIGHTS = np.where(LABELS > 0, BATCH / _POSITIVES - 1, 1).astype(np.float32)
"""With these, the positives weigh as much as the negatives."""


def random_numbers(rng: np.random.Generator) -> NDArray[np.float64]:
    """`[round, example, try, use]`. Each round has a spare example, which picks the batch."""
    return rng.random((_RANDOM_ROUNDS, BATCH + 1, _TRIES, 3))


@kernel
def _draw_batch(
    bins: Bytes,
    probabilities: Floats,
    random: NDArray,
    object_x: float,
    object_y: float,
    rival_x: float,
    rival_y: float,
    width: float,
    height: float,
    core: float,
    surround: float,
    preference: float,
    examples: Bytes,
) -> None:
    """A box holds background too, so of a few points in it the likeliest tends to be taken."""
    for example in range(BATCH):
        x, y = object_x, object_y
        if _POSITIVES <= example < _POSITIVES + _RIVALS:
            x, y = rival_x, rival_y
        best_merit, chosen = -np.inf, 0
        for attempt in range(_TRIES):
            angle = 2 * np.pi * random[example, attempt, 0]
            distance, merit = random[example, attempt, 1], random[example, attempt, 2]
            dx, dy = np.cos(angle), np.sin(angle)
            is_in_box = example < _POSITIVES + _RIVALS
            if is_in_box:
                sides, beyond = distance**_RADIUS_POWER * core / 2, 0.0
            else:
                sides, beyond = 0.5 / max(abs(dx), abs(dy)), distance * surround
            column = int(min(max(x + dx * (sides * width + beyond) + _MIDDLE + 0.5, 0), SPAN - 1))
            row = int(min(max(y + dy * (sides * height + beyond) + _MIDDLE + 0.5, 0), SPAN - 1))
            if is_in_box:
                merit += preference * probabilities[row, column]
            if merit > best_merit:
                best_merit, chosen = merit, row * SPAN + column
        for feature in range(len(bins)):
            examples[feature, example] = bins[feature, chosen]


class Examples:
    """`bins[feature, example]`, whose classes are `LABELS`."""

    def __init__(
        self, features: int, sides: tuple[float, float], parameters: Parameters, random: NDArray
    ) -> None:
        """The object's sides are in points, and `random` comes from `random_numbers`."""
        self.bins = np.empty((features, len(LABELS)), np.uint8)
        self._sides, self._parameters, self._random = sides, parameters, random
        self._frames = 0

    def fill(self, bins: Bytes) -> None:
        """Draw every batch from a window whose centre holds the object."""
        for batch in range(BATCHES):
            self._batch(batch)[:] = self._draw_centred(batch, bins)

    def keep(self, keyframes: Sequence[Bytes], rivals: Sequence[Bytes]) -> None:
        """Share the lasting batches between the first frame and these windows.

        The centre of each of `keyframes` holds the object, and that of each of `rivals` another.
        """
        first_lasting = math.ceil((1 - self._parameters.keyframe_share) * BATCHES)
        lasting = range(first_lasting, BATCHES)
        for batch, bins in zip(lasting, itertools.cycle([None, *keyframes])):
            if bins is not None:  # or else it stays with the first frame
                self._batch(batch)[:] = self._draw_centred(batch, bins)
        for batch, bins in zip(lasting, itertools.cycle(rivals)):
            inside_rival = self._draw_centred(batch, bins)[:, :_RIVALS]
            self._batch(batch)[:, _POSITIVES : _POSITIVES + _RIVALS] = inside_rival

    def add(self, bins: Bytes, probabilities: Floats, place: Offset, rival: Offset) -> None:
        """Replace one batch. The last batches are never chosen, and so last."""
        p = self._parameters
        self._frames += 1
        random = self._random[self._frames % _RANDOM_ROUNDS]
        batch = int(random[BATCH, 0, 0] ** p.replacement_skew * (1 - p.keyframe_share) * BATCHES)
        self._batch(batch)[:] = self._draw(bins, probabilities, random, place, rival)

    def _batch(self, batch: int) -> Bytes:
        return self.bins[:, batch * BATCH : (batch + 1) * BATCH]

    def _draw_centred(self, batch: int, bins: Bytes) -> Bytes:
        """From a window around the object. For each batch, the rival lies in another direction."""
        width, height = self._sides
        way = _FIRST_RIVAL_DISTANCE * np.exp(2j * np.pi * batch / BATCHES)
        rival = Offset(float(way.real * width), float(way.imag * height))
        return self._draw(bins, _UNKNOWN, self._random[batch - BATCHES], AT_CENTRE, rival)

    def _draw(
        self, bins: Bytes, probabilities: Floats, random: NDArray, place: Offset, rival: Offset
    ) -> Bytes:
        examples = np.empty((len(bins), BATCH), np.uint8)
        p = self._parameters
        width, height = self._sides
        _draw_batch(
            bins,
            probabilities,
            random,
            object_x=place.x,
            object_y=place.y,
            rival_x=rival.x,
            rival_y=rival.y,
            width=width,
            height=height,
            core=p.core,
            surround=p.surround * (width * height) ** 0.5,
            preference=p.positive_preference,
            examples=examples,
        )
        return examples
