"""Growing one soft cascade: rounds of mining, boosting and setting rejection cutoffs."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from detector.inference.stage import RefiningStage
from detector.training.boosting import (
    Method,
    Rejection,
    TreeConfig,
    add_scores,
    blank_stage,
    boost,
    choose_cutoffs,
    joined,
    some_trees,
)
from detector.training.fixed.examples import ExampleSource, Seed
from taylorboost.vision.channels import CHANNELS


class Growth(NamedTuple):
    """How much work goes into one stage."""

    rounds: tuple[int, ...]
    """The trees that each round adds."""
    mined_pixels: float
    """The most that a round searches for hard negatives."""
    tree_config: TreeConfig
    rejection: Rejection


def grow(
    examples: ExampleSource,
    held_out: ExampleSource,
    growth: Growth,
    method: Method,
    seed: Seed,
    finished: RefiningStage | None = None,
) -> Iterator[tuple[RefiningStage, int]]:
    """Yield the stage after each round, with the number of new hard negatives that the round had.

    It stops early once there are none.

    The rounds that `finished` already holds are only mined again, which restores their state.
    """
    window, (rounds, mined_pixels, tree_config, rejection) = examples.window, growth
    still = (
        np.zeros((window.rows, CHANNELS, 4, window.columns), np.float32),
        np.zeros(4, np.float32),
    )
    blank = vars(blank_stage(window, tree_config.depth))
    stage = RefiningStage(**blank, regressor=still[0], regressor_bias=still[1])
    size = tree_config.examples
    threads = examples.threads
    tables, fresh = examples.empty(2 * size), examples.empty(size * 2 // 3)
    scores, negatives = np.zeros(2 * size, np.float32), 0
    judges = held_out.empty(max(size // 6, 2000))
    held_out.positives(judges, (*seed, 0))
    for number, tree_count in enumerate(rounds, 1):
        mined = examples.negatives(fresh, stage, (*seed, number, 0), mined_pixels)
        if number == 1 and mined < len(fresh) // 4 and examples.proposer:
            # The proposer makes too few mistakes to learn from, so take easier negatives too.
            easier = dataclasses.replace(examples, proposer=examples.proposer.lenient)
            mined += easier.negatives(fresh[mined : len(fresh) // 4], stage, seed, mined_pixels)
        if not mined and not negatives:
            raise ValueError(
                "no negatives were found: give pictures without the object as backgrounds"
            )
        # New negatives take the free places, then those of the easiest old ones.
        ranks = np.where(np.arange(size) < negatives, scores[size:], -np.inf)
        places = size + np.argsort(ranks, kind="stable")[:mined]
        tables[places] = fresh[:mined]
        negatives = min(negatives + mined, size)
        whole, used = stage.lenient, slice(size + negatives)
        scores[places] = add_scores(whole, fresh[:mined], np.zeros(mined, np.float32), threads)
        first = len(stage.cutoffs)
        if finished is not None and len(finished.cutoffs) >= first + tree_count:
            added = some_trees(finished, first, first + tree_count)
            add_scores(added, tables[size:][:negatives], scores[size:][:negatives], threads)
            cutoffs = finished.cutoffs[first : first + tree_count]
        else:
            examples.positives(tables[:size], (*seed, number, 1))
            scores[:size] = 0
            add_scores(whole, tables[:size], scores[:size], threads)
            rng = np.random.default_rng((*seed, number, 2))
            added = boost(
                tables[used],
                scores[used],
                size,
                window,
                tree_count,
                tree_config,
                method,
                rng,
                threads,
            )
            old = tables[size:][:negatives][:: max(negatives // 4000, 1)]
            probe = old if mined < 200 else fresh[:mined]
            probe = probe[:: max(len(probe) // 4000, 1)].copy()
            cutoffs = choose_cutoffs(stage, added, judges, probe, rejection)
        stage = joined(stage, dataclasses.replace(added, cutoffs=cutoffs))
        yield stage, mined
        if not mined:
            return
