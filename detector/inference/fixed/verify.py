"""Judging candidate boxes at the verifier's finer resolution."""

from __future__ import annotations

import functools

import numpy as np
from numpy.typing import NDArray

from detector.inference.fixed.view import View
from detector.inference.scores import vote_weights
from detector.inference.stage import RefiningStage
from taylorboost.compute.threads import run_all, spans
from taylorboost.vision.boxes import Boxes, around, centres, merge
from taylorboost.vision.octaves import Octaves

_SAME_CANDIDATE = 0.75  # IoU from which two proposals are one candidate
_SAME_DETECTION = 0.5  # IoU from which two candidates that passed are one detection
_BATCH = 128  # candidates at a time, so that their tables stay in cache
_JITTERS = np.array([(1, 0), (0.9, 0), (1.1, 0), (1, 1.5), (1, -1.5)])
"""How a detection is scored again: a factor for its size, and a multiple of the usual tilt."""
_UPRIGHT = 3  # so many of the first jitters have no tilt, and only those refine the box
_HOPELESS = 0.27  # a first score that the jitters hardly ever lift to the threshold


def candidates(proposer: RefiningStage, boxes: Boxes, scores: NDArray[np.float32]) -> Boxes:
    """One box for each group of proposals that moved to the same place."""
    return merge(boxes, scores - proposer.cutoffs[-1] + 1e-3, _SAME_CANDIDATE)[1]


def _judge(
    octaves: Octaves,
    verifier: RefiningStage,
    boxes: Boxes,
    threads: int,
    tilts: NDArray | None = None,
) -> tuple[Boxes, NDArray[np.float32]]:
    """The refined boxes and the scores of the candidates that pass."""

    def judge(run: tuple[int, int]) -> tuple[Boxes, NDArray[np.float32]]:
        part = slice(*run)
        batch = boxes[part]
        tables = verifier.window.tables(
            octaves, batch, tilts=None if tilts is None else tilts[part]
        )
        scores = verifier.score(tables)
        passed = (scores > -np.inf).nonzero()[0]
        refined = batch[passed]
        verifier.refine(tables, passed * tables[0].size, refined)
        return refined, scores[passed]

    if not len(boxes):
        return boxes, np.empty(0, np.float32)
    parts = run_all(judge, spans(len(boxes), -(-len(boxes) // _BATCH)), threads)
    return np.concatenate([b for b, _ in parts]), np.concatenate([s for _, s in parts])


def verify(
    octaves: Octaves,
    view: View,
    proposals: tuple[Boxes, NDArray[np.float32]],
    reduction: float,
    threads: int,
) -> tuple[Boxes, NDArray[np.float64]]:
    """The boxes and scores of a view's detections, in a picture that was shrunk by `reduction`.

    One score is noisy. So each candidate that passes is also scored at slightly different sizes
    and tilts, and gets the mean.
    """
    boxes, sums = _judge(octaves, view.verifier, candidates(view.proposer, *proposals), threads)
    if not len(boxes):
        return boxes, np.empty(0)
    scores = view.scores(sums)
    kept, boxes = merge(boxes, vote_weights(scores), _SAME_DETECTION)
    sums = sums[kept].astype(float)
    hopeful = np.count_nonzero(scores[kept] > _HOPELESS)
    if hopeful:
        boxes[:hopeful], sums[:hopeful] = _score_jittered(octaves, view, boxes[:hopeful], threads)
    return boxes, view.scores(sums - view.size_penalty(reduction * boxes[:, 3]))


def _score_jittered(
    octaves: Octaves, view: View, boxes: Boxes, threads: int
) -> tuple[Boxes, NDArray[np.float64]]:
    sizes, tilts = _jitters(view.symmetric)
    jittered = around(centres(boxes)[:, None], boxes[:, None, 2:] * sizes).reshape(-1, 4)
    jittered, sums = _judge(
        octaves, view.verifier.lenient, jittered, threads, np.tile(tilts * view.tilt, len(boxes))
    )
    upright = jittered.reshape(len(boxes), -1, 4)[:, : len(sizes) * _UPRIGHT // len(_JITTERS)]
    refined = around(centres(upright), np.abs(upright[..., 2:])).sum(axis=1) / upright.shape[1]
    return refined, sums.reshape(len(boxes), -1).sum(axis=1) / len(sizes)


@functools.cache
def _jitters(symmetric: bool) -> tuple[NDArray, NDArray]:
    """Factors for the width and height, and tilts. A symmetric object is also seen mirrored."""
    mirrors = [(1, 1), (-1, 1)][: 1 + symmetric]
    return (_JITTERS[:, :1, None] * mirrors).reshape(-1, 2), _JITTERS[:, 1].repeat(len(mirrors))
