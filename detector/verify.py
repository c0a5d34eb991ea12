"""Judging candidate boxes at the verifier's finer resolution."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from detector.model import View
from detector.stage import Stage
from taylorboost.threads import run_all, spans
from taylorboost.vision.boxes import Boxes, around, centres, merge
from taylorboost.vision.octaves import Octaves

_SAME_CANDIDATE, _SAME_FIND = 0.75, 0.5
_BATCH = 128  # their tables stay in cache
# The sizes of the second looks at a find. Each is also taken in a mirror, or else a little aside.
_LOOKS = np.array([1.0, 0.9, 1.1]).repeat(2)
_ASIDE = 0.03 * np.array([(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, -1)])
_MIRRORS = np.array([(1, 1), (-1, 1)] * 3)


def candidates(proposer: Stage, boxes: Boxes, scores: NDArray[np.float32]) -> Boxes:
    """One box for each group of proposals that moved to the same place."""
    return merge(boxes, scores - proposer.floors[-1] + 1e-3, _SAME_CANDIDATE)[1]


def _judge(
    octaves: Octaves, verifier: Stage, boxes: Boxes, threads: int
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


def verify(
    octaves: Octaves, view: View, proposals: tuple[Boxes, NDArray[np.float32]], threads: int
) -> tuple[Boxes, NDArray[np.float64]]:
    """The boxes and scores of a view's finds.

    One look's score is noisy, so the few candidates that pass get several, which are averaged.
    """
    boxes, sums = _judge(octaves, view.verifier, candidates(view.proposer, *proposals), threads)
    if not len(boxes):
        return boxes, np.empty(0)
    boxes = merge(boxes, view.scores(sums) ** 2, _SAME_FIND)[1][:, None]
    middles, sizes = centres(boxes), boxes[..., 2:] * _LOOKS[:, None]
    looks = around(middles, sizes * _MIRRORS) if view.symmetric else around(middles + sizes * _ASIDE, sizes)
    looks, sums = _judge(octaves, view.verifier.lenient, looks.reshape(-1, 4), threads)
    looks, sums = looks.reshape(len(boxes), -1, 4), sums.reshape(len(boxes), -1)
    return around(centres(looks).mean(axis=1), np.abs(looks[..., 2:]).mean(axis=1)), view.scores(sums.mean(axis=1))
