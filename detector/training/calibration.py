"""Setting the scale of a model's scores on pictures that it has not learned from."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from detector.evaluation.metrics import FALSE_ALARM, Outcome
from detector.inference.scores import sums_of

_SOFTNESS = 0.08  # of the objects' usual lead
_LEAST_SPREAD = 0.1  # of the verifier's sums


def sums_found(
    outcomes: Sequence[Outcome], centre: float, spread: float
) -> tuple[np.ndarray, np.ndarray]:
    """The verifier's sums on the hits and on the false alarms, which were scored on this scale."""
    scores = np.concatenate([outcome.found.scores for outcome in outcomes])
    matches = np.concatenate([outcome.matches for outcome in outcomes])
    sums = sums_of(scores, centre, spread)
    return sums[matches >= 0], sums[matches == FALSE_ALARM]


def balanced_scale(
    outcomes: Sequence[Outcome], centre: float, spread: float, cutoff: float
) -> tuple[float, float]:
    """The centre and spread that put the score 0.5 where precision and recall balance best.

    `outcomes` were scored with `centre` and `spread`, by a verifier that rejects below `cutoff`.
    """
    hits, false_alarms = sums_found(outcomes, centre, spread)
    if not len(hits):
        return centre, spread
    objects = sum(len(outcome.scene.boxes) for outcome in outcomes)
    # Crops do not say how common the object is. Assume one in each background picture.
    pictures = sum(not outcome.scene.is_crop for outcome in outcomes)
    cost = objects / pictures if pictures < len(outcomes) else 1.0
    usual = float(np.median(hits))
    lowest = min(max(cutoff, -max(abs(usual), 1)), usual - 1)
    trials = np.linspace(lowest, usual, 200)

    def passing(sums: np.ndarray) -> np.ndarray:
        """Counted softly, so that a threshold keeps clear of both classes where it can."""
        return (0.5 + 0.5 * np.tanh((sums[:, None] - trials) / (_SOFTNESS * (usual - lowest)))).sum(
            axis=0
        )

    # Some false alarm is sure to lie just under the cutoff, though none was seen.
    wrong = cost * passing(np.append(false_alarms, lowest))
    centre = float(trials[(passing(hits) / (objects + passing(hits) + wrong)).argmax()])
    return centre, max((usual - centre) / 2, _LEAST_SPREAD)
