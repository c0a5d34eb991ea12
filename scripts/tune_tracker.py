"""Tune the single-object tracker on every second clip, and print the new values.

`--only parameters` tunes tracker/single/parameters.py by an evolution strategy with mirrored
sampling (Salimans et al., 2017). Each trial runs two opposite changes of all parameters on one
random part of a clip, and steps toward the better.

`--only ok` fits the weights in tracker/single/verdict.py by maximum likelihood. Run it whenever
the parameters have changed.
"""

from __future__ import annotations

import argparse
import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from scipy.optimize import minimize

from taylorboost.jobs import cli
from taylorboost.vision.boxes import area, iou
from tracker.evaluation import harness
from tracker.evaluation.clips import (
    LabelledClip,
    LabelledFrame,
    find_clips,
    labelled_frames,
    stored,
)
from tracker.evaluation.score import RIGHT_IOU, WRONG_IOU
from tracker.single.parameters import Parameters
from tracker.single.tracker import Tracker
from tracker.single.verdict import Evidence, Verdict, VerdictWeights

Frames = Sequence[LabelledFrame]

TRIAL_FRAMES = 250  # at most, in one run
LEAST_STARTS = 10  # frames from which a trial may start, however short the clip
COVERED_SHARE = 0.25  # of the trials, which run the covering test
COVERING_MERIT = 0.1  # that each of its two results is worth, in AUC
NOT_OK_COST = 0.2  # of `ok` being false on all right frames, in AUC
TIME_COST = 0.02  # of a millisecond a frame, in AUC
STEP = 0.6  # spreads by which the parameters move for each unit of merit
LARGEST_GAP = 0.08  # of merit; a run that is won or lost by luck must not decide everything
SPREAD = 0.4  # of a parameter's logarithm in a trial
NARROW_SPREAD = 0.1  # the same, for those that are `NARROW`
NARROW = {
    "core",
    "outer_size",
    "moment_radius",
    "rival_distance",
    "peak_width",
    "anchor_agreement",
    "patch_span",
    "gradient_bias",
    "spin_momentum",
    "least_short_term",
    "sudden_drop",
    "search_below",
    "sure_match",
    "least_match",
}
FIXED = {"keyframe_weight", "same_place", "course_rate"}  # they do nothing in a run from one box

OK_STARTS = 4  # of runs each way through a clip
OK_FRAMES = 400  # at most, in one run
FRAME_STEPS = (1, 3, 6)  # leaving frames out makes the failures that there are too few of
SMALL_SIZE = 14  # pixels, to which objects are shrunk in grey runs, for the same reason
HIDDEN_FRAMES = {"Human3": range(36, 62)}  # in which the truth's box shows a pole
COVERED_WEIGHT = 3.0  # of a covered frame, where any other has 1
RIGHT_OK_SHARE = 0.985  # of the right frames of plain runs, which are to be `ok`
RIDGE = 1e-4  # cost of a squared weight


def single_clips(data: Path) -> list[LabelledClip]:
    """By name, capitals first. The tuned half is every second one, from the first."""
    return sorted(find_clips(data / "tracking/single"))


def merit(parameters: Parameters, frames: Frames, is_covered: bool) -> float:
    """Mostly AUC, but `ok` must be right too, and time counts."""
    tracker = Tracker(threads=1, parameters=parameters)
    if is_covered:
        return COVERING_MERIT * sum(harness.covering_test(tracker, frames))
    figures = harness.measure(tracker, frames[:TRIAL_FRAMES]).figures
    not_ok = figures["right_not_ok"] / figures["frames"]
    return figures["auc"] - NOT_OK_COST * not_ok - TIME_COST * figures["ms"]


def tuned(clips: Sequence[Frames], trials: int, seed: int) -> Iterator[Parameters]:
    """The parameters after each trial. They change by factors, and whole numbers stay."""
    rng, first = np.random.default_rng(seed), Parameters()
    start = {
        name: value
        for name, value in dataclasses.asdict(first).items()
        if isinstance(value, float) and name not in FIXED
    }
    spreads = np.array([NARROW_SPREAD if name in NARROW else SPREAD for name in start])

    def moved(place: np.ndarray) -> Parameters:
        values = np.exp(place * spreads) * list(start.values())
        return dataclasses.replace(first, **dict(zip(start, values.tolist())))

    place = np.zeros(len(start))
    for trial in range(trials):
        frames = clips[trial % len(clips)][:: rng.choice([1, -1])]
        frames = frames[int(rng.integers(max(len(frames) - TRIAL_FRAMES // 2, LEAST_STARTS))) :]
        change, is_covered = rng.choice([-1, 1], len(start)), rng.random() < COVERED_SHARE
        ahead, behind = (merit(moved(place + way * change), frames, is_covered) for way in (1, -1))
        place += STEP * np.clip(ahead - behind, -LARGEST_GAP, LARGEST_GAP) * change
        yield moved(place)


class Recording(NamedTuple):
    """One run, frame by frame."""

    evidence: list[Evidence]
    labels: list[float]
    """Weights: above 0 where `ok` should be true, and below 0 where it should be false."""
    is_plain: bool


def record(
    frames: Iterable[LabelledFrame], is_plain: bool = False, covered: range = range(0)
) -> Recording:
    first, *later = frames
    tracker, recording = Tracker(threads=1), Recording([], [], is_plain)
    tracker.init(first.image, first.box)
    for number, (image, truth) in enumerate(later, 1):
        _, box = tracker.update(image)
        overlap, label = iou(np.array(box), truth), 0.0
        if number in covered:
            label = -COVERED_WEIGHT
        elif overlap > RIGHT_IOU:
            label = 1.0
        elif overlap < WRONG_IOU:
            label = -1.0
        recording.evidence.append(tracker.verdict.evidence)
        recording.labels.append(label)
    return recording


def _small_and_grey(frames: Frames) -> Iterator[LabelledFrame]:
    zoom = min(SMALL_SIZE / float(np.sqrt(area(frames[0].box))), 1.0)
    for image, box in frames:
        grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        small = cv2.resize(grey, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        yield LabelledFrame(small, box * zoom)


def recordings(frames: Frames, hidden: range = range(0)) -> Iterator[Recording]:
    """Runs through a clip from several starts, none of which is among the `hidden` frames."""
    for run in harness.runs_from_starts(frames, OK_STARTS):
        if any(run[0] is frames[number] for number in hidden):
            continue
        for step in FRAME_STEPS:
            yield record(run[::step][:OK_FRAMES], is_plain=step == 1)
        yield record(_small_and_grey(run[:OK_FRAMES:2]))
        if len(run) >= harness.COVERING_FRAMES:
            changed, covered = harness.covered_run(run)
            yield record(changed, covered=covered)


def fitted(runs: Sequence[Recording]) -> VerdictWeights:
    """All runs are judged at once, as arrays, by the tracker's own `Verdict`."""
    length = max(len(run.labels) for run in runs)
    evidence = np.zeros((length, len(Evidence._fields), len(runs)))
    labels = np.zeros((length, len(runs)))
    for index, run in enumerate(runs):
        evidence[: len(run.labels), :, index] = run.evidence
        labels[: len(run.labels), index] = run.labels

    def log_odds(values: np.ndarray) -> np.ndarray:
        verdict, by_frame = Verdict(VerdictWeights(*values)), []
        for frame in evidence:
            verdict.judge(Evidence(*frame))
            by_frame.append(verdict.log_odds)
        return np.array(by_frame)

    def loss(values: np.ndarray) -> float:
        losses = np.logaddexp(0, -np.sign(labels) * log_odds(values))
        return float(np.average(losses, weights=np.abs(labels)) + RIDGE * values @ values)

    *first_values, _ = dataclasses.astuple(VerdictWeights())  # the last is the threshold
    best = minimize(loss, first_values, method="BFGS").x
    is_right = (labels > 0) & [run.is_plain for run in runs]
    threshold = np.quantile(log_odds(best)[is_right], 1 - RIGHT_OK_SHARE)
    return dataclasses.replace(VerdictWeights(*best), least_log_odds=float(threshold))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, help="the data folder that docs/data.md describes")
    parser.add_argument("--only", choices=("parameters", "ok"), default="parameters")
    parser.add_argument("--trials", type=int, default=1000, help="each takes about half a second")
    parser.add_argument("--seed", type=int, default=0)


def run(args: argparse.Namespace) -> None:
    clips = {clip.name: stored(labelled_frames(clip)) for clip in single_clips(args.data)[::2]}
    if args.only == "ok":
        runs: list[Recording] = []
        for name, frames in clips.items():
            runs += recordings(frames, HIDDEN_FRAMES.get(name, range(0)))
        values = dataclasses.asdict(fitted(runs))
    else:
        late = list(tuned(list(clips.values()), args.trials, args.seed))[args.trials // 2 :]
        names = (field.name for field in dataclasses.fields(Parameters))
        values = {name: np.mean([getattr(each, name) for each in late]) for name in names}
    for name, value in values.items():
        print(f"{name} = {value:.2g}")


if __name__ == "__main__":
    cli.main(__doc__, add_arguments, run)
