"""Judging candidate boxes at the verifier's finer resolution."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from detector.stage import Stage
from taylorboost.threads import run_all, spans
from taylorboost.vision.boxes import Boxes, merge
from taylorboost.vision.octaves import Octaves

_SAME_CANDIDATE = 0.7
_BATCH = 64  # their tables stay in cache


def candidates(proposer: Stage, boxes: Boxes, scores: NDArray[np.float32]) -> Boxes:
    """One box for each group of proposals that moved to the same place."""
    return merge(boxes, scores - proposer.floors[-1] + 1e-3, _SAME_CANDIDATE)[1]


def verify(
    octaves: Octaves, verifier: Stage, boxes: Boxes, threads: int = 1
) -> tuple[Boxes, NDArray[np.float32]]:
    """The refined boxes and the scores of the candidates that pass."""

    def judge(run: tuple[int, int]) -> tuple[Boxes, NDArray[np.float32]]:
        batch = boxes[run[0] : run[1]]
        tables = verifier.window.tables(octaves, batch)
        scores = verifier.score(tables)
        passed = np.flatnonzero(scores > -np.inf)
        refined = batch[passed]
        verifier.refine(tables, passed * tables[0].size, refined)
        return refined, scores[passed]

    if not len(boxes):
        return boxes, np.empty(0, np.float32)
    parts = run_all(judge, spans(len(boxes), -(-len(boxes) // _BATCH)), threads)
    return np.concatenate([b for b, _ in parts]), np.concatenate([s for _, s in parts])
