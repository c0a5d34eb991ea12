"""Tune tracker/multiple/parameters.py, and print the new values.

It uses `tracking/multi` and every second clip of `tracking/moving`, with the boxes of our detector
and of YOLOX-Nano, so that the values suit no single model. Each trial runs two opposite changes of
all parameters on one random part of a clip, and steps toward the better (Salimans et al., 2017).
"""

from __future__ import annotations

import argparse
import dataclasses
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from detector.detector import Detections, Detector
from scripts.benchmark import mot, peers
from taylorboost.jobs import cli
from taylorboost.jobs.progress import progress
from tracker.multiple.parameters import Parameters
from tracker.multiple.tracker import MultiTracker

PART = 150  # frames in a trial
LEAST_SCORE = 0.1  # of the detections that are kept for the trials
THINNINGS = (1, 1, 1, 1, 2, 3, 7)  # a trial takes every so-manyth frame
CLOCK_ERRORS = (1, 1, 1, 4)  # factors by which its frame rate is overstated, as in a time-lapse
OWN_SHARE = 0.6  # of the trials that use our own detector
SPREAD = 0.25  # of the logarithm of a parameter, in a trial
STEP = 1.2  # spreads by which a parameter moves, for each unit of difference in merit
LARGEST_GAP = 0.06  # in merit; a trial that is won or lost by luck must not decide everything
FIXED = {
    # These trade accuracy for time, or are promised in the manual.
    "detection_period",
    "detection_step",
    "longest_gap",
    "look_ahead",
    "weak_share",
    "threshold_evidence",
    "clear_evidence",
    "patience",
    "evidence_period",
    "leap_factor",
    "leap_odds",
    "turning_travel",
    "link_reach",
    # The clips have one class each, and no trial runs the boosted trackers.
    "class_cost",
    "twin_overlap",
    "carry_evidence",
    "carry_confidence",
    "missed_carry_confidence",
    "carry_overlap",
    "carry_noise",
}


class Source(NamedTuple):
    """One detector's boxes in one clip."""

    detections: dict[int, Detections]
    """By the `id` of the frame's array, which stays the same in any part of the clip."""
    threshold: float | None


class Case(NamedTuple):
    clip: mot.LabelledClip
    own: Source
    peer: Source


def read_case(data: Path, folder: Path) -> Case:
    clip = mot.LabelledClip.read(folder)
    detector, yolox = Detector.load(clip.model, 1), peers.yolox(data, clip.model, LEAST_SCORE)
    own = {id(image): detector.detect(image, threshold=LEAST_SCORE) for image in clip.images}
    peer = {id(image): yolox(image) for image in clip.images}
    return Case(clip, Source(own, detector.thresholds[0]), Source(peer, None))


def merit(parameters: Parameters, clip: mot.LabelledClip, source: Source, is_online: bool) -> float:
    """The mean of MOTA and IDF1."""
    tracker = MultiTracker(
        lambda image: source.detections[id(image)],
        threshold=source.threshold,
        threads=1,
        parameters=dataclasses.replace(parameters, carry_evidence=math.inf),
    )
    follow = mot.online_with_times if is_online else mot.offline
    return float(np.mean(mot.figures(clip, follow(tracker, clip))))


def random_part(clip: mot.LabelledClip, rng: np.random.Generator) -> mot.LabelledClip:
    thinning = min(rng.choice(THINNINGS), math.ceil(clip.rate))
    clip = clip.part(slice(None, None, thinning * rng.choice([1, -1])))
    start = rng.integers(max(len(clip.images) - PART, 0) + 1)
    clip = clip.part(slice(start, start + PART))
    return clip._replace(rate=min(clip.rate * rng.choice(CLOCK_ERRORS), 30))


def tuned(cases: Sequence[Case], trials: int, seed: int) -> Iterator[Parameters]:
    """The parameters after each trial. They change by factors."""
    rng, first = np.random.default_rng(seed), Parameters()
    start = {name: v for name, v in dataclasses.asdict(first).items() if name not in FIXED}
    # A clip with few objects says little, and says it noisily.
    chances = np.sqrt([sum(map(len, case.clip.truth)) for case in cases])

    def moved(place: np.ndarray) -> Parameters:
        values = np.exp(SPREAD * place) * list(start.values())
        return dataclasses.replace(first, **dict(zip(start, values.tolist())))

    place = np.zeros(len(start))
    for _ in progress(range(trials), unit="trial"):
        case = cases[rng.choice(len(cases), p=chances / chances.sum())]
        clip, is_online = random_part(case.clip, rng), rng.random() < 0.5
        source = case.own if rng.random() < OWN_SHARE else case.peer
        change = rng.choice([-1, 1], len(start))
        ahead, behind = (
            merit(moved(place + way * change), clip, source, is_online) for way in (1, -1)
        )
        place += STEP * np.clip(ahead - behind, -LARGEST_GAP, LARGEST_GAP) * change
        yield moved(place)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, help="the data folder that docs/data.md describes")
    parser.add_argument("--trials", type=int, default=3000, help="each takes a third of a second")
    parser.add_argument("--seed", type=int, default=0)


def run(args: argparse.Namespace) -> None:
    cv2.setNumThreads(1)
    cases = [read_case(args.data, folder) for folder in mot.tuning_folders(args.data)]
    late = list(tuned(cases, args.trials, args.seed))[args.trials // 2 :]
    for field in dataclasses.fields(Parameters):
        print(f"{field.name} = {np.mean([getattr(each, field.name) for each in late]):.2g}")


if __name__ == "__main__":
    cli.main(__doc__, add_arguments, run)
