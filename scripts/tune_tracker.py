"""Tune tracker/single/parameters.py on every second clip, and print the new values.

It is an evolution strategy with mirrored sampling (Salimans et al., 2017). Each trial runs two
opposite changes of all parameters on one random stretch of a clip, and steps toward the better.
"""

from __future__ import annotations

import argparse
import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from taylorboost.jobs import cli
from tracker.evaluation import harness
from tracker.evaluation.harness import Labelled
from tracker.single.parameters import Parameters
from tracker.single.tracker import Tracker

STRETCH, COVERED_SHARE = 250, 0.25
STEP, LARGEST_GAP = 0.6, 0.08  # a run that is won or lost by luck must not decide everything
SPREAD, NARROW_SPREAD = 0.4, 0.1
NARROW = {
    "core",
    "outer_size",
    "peak_width",
    "anchor_agreement",
    "patch_span",
    "gradient_bias",
    "moment_radius",
}
NARROW |= {
    "spin_momentum",
    "least_short_term",
    "sudden_drop",
    "search_below",
    "sure_match",
    "least_match",
}


def single_clips(data: Path) -> list[harness.Task]:
    """By name, capitals first. The tuned half is every second one, from the first."""
    return sorted(harness.find_tasks(data / "tracking/single"))


def merit(parameters: Parameters, frames: Sequence[Labelled], is_covered: bool) -> float:
    """Mostly AUC, but `ok` must be right too, and time counts."""
    tracker = Tracker(threads=1, parameters=parameters)
    if is_covered:
        return 0.1 * sum(harness.covering_test(tracker, frames))
    figures, _, overlaps, oks = harness.measure(tracker, frames[:STRETCH])
    return figures["auc"] - 0.2 * np.mean(~oks & (overlaps > 0.5)) - 0.02 * figures["ms"]


def tuned(clips: Sequence[Sequence[Labelled]], trials: int, seed: int) -> Iterator[Parameters]:
    """The parameters after each trial. They change by factors, and whole numbers stay."""
    rng, first = np.random.default_rng(seed), Parameters()
    start = {name: v for name, v in dataclasses.asdict(first).items() if isinstance(v, float)}
    spreads = np.array([NARROW_SPREAD if name in NARROW else SPREAD for name in start])

    def moved(place: np.ndarray) -> Parameters:
        values = np.exp(place * spreads) * list(start.values())
        return dataclasses.replace(first, **dict(zip(start, values.tolist())))

    place = np.zeros(len(start))
    for trial in range(trials):
        frames = clips[trial % len(clips)][:: rng.choice([1, -1])]
        frames = frames[int(rng.integers(max(len(frames) - STRETCH // 2, 10))) :]
        change, is_covered = rng.choice([-1, 1], len(start)), rng.random() < COVERED_SHARE
        ahead, behind = (merit(moved(place + way * change), frames, is_covered) for way in (1, -1))
        place += STEP * np.clip(ahead - behind, -LARGEST_GAP, LARGEST_GAP) * change
        yield moved(place)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, help="the data folder that docs/data.md describes")
    parser.add_argument("--trials", type=int, default=1000, help="each takes about half a second")
    parser.add_argument("--seed", type=int, default=0)


def run(args: argparse.Namespace) -> None:
    tasks = single_clips(args.data)[::2]
    clips = [harness.stored(harness.labelled_frames(task)) for task in tasks]
    late = list(tuned(clips, args.trials, args.seed))[args.trials // 2 :]
    for field in dataclasses.fields(Parameters):
        print(f"{field.name} = {np.mean([getattr(each, field.name) for each in late]):.2g}")


if __name__ == "__main__":
    cli.main(__doc__, add_arguments, run)
