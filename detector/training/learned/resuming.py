"""Running the phases of a training, so that a stopped run goes on where it was."""

from __future__ import annotations

import time
from collections.abc import Callable

import numpy as np

from detector.training.checkpoint import Checkpoint
from taylorboost.network.description import Network
from taylorboost.network.training.loop import Source, Training

_STEPS_BETWEEN_COPIES = 25
_SECONDS_BETWEEN_SAVES = 120


class ResumableTraining:
    """A network's training, whose state and whose phases' results are kept in a checkpoint."""

    def __init__(
        self,
        name: str,
        training: Training,
        checkpoint: Checkpoint,
        advance: Callable[[float], object],
    ) -> None:
        """`advance` is told of each share of the training that is done."""
        self._name, self._training, self._checkpoint, self._advance = (
            name,
            training,
            checkpoint,
            advance,
        )
        prefix = f"{name}.state."
        saved = checkpoint.arrays.items()
        if state := {
            key.removeprefix(prefix): array for key, array in saved if key.startswith(prefix)
        }:
            training.restore(state)
            advance(training.steps_done / training.config.steps)

    def _state(self) -> dict[str, np.ndarray]:
        return {f"{self._name}.state.{key}": array for key, array in self._training.state().items()}

    def run(self, source: Source, until: float) -> Network:
        """Learn from the source until this share of the steps is done. Returns the network then."""
        training, checkpoint = self._training, self._checkpoint
        last_step, result = round(until * training.config.steps), f"{self._name}.at {until}"
        saved_at = time.monotonic()
        while training.steps_done < last_step:
            training.step(source)
            self._advance(1 / training.config.steps)
            # Ctrl-C may come in the middle of a step, so it finds the last whole state at hand.
            if training.steps_done % _STEPS_BETWEEN_COPIES == 0 and training.steps_done < last_step:
                checkpoint.note(self._state())
                if time.monotonic() - saved_at > _SECONDS_BETWEEN_SAVES:
                    checkpoint.keep({})
                    saved_at = time.monotonic()
        if result not in checkpoint.arrays:
            checkpoint.note(self._state() | {result: training.average.copy()})
        return training.network(checkpoint.arrays[result])
