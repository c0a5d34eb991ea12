"""The trackers, called as classes."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from scripts.benchmark import peers
from scripts.benchmark.clocks import best_time
from scripts.benchmark.detecting import collage
from scripts.pages import table
from scripts.tune_tracker import single_clips
from taylorboost.vision.boxes import area
from tracker.evaluation.clips import labelled_frames
from tracker.evaluation.harness import (
    STARTS,
    Result,
    covering_test,
    difference,
    measure_clip,
    overall,
)
from tracker.evaluation.truth import read_truth
from tracker.single.tracker import Tracker

HALVES = "all", "tuned half", "other half"
SMALL_AREA = 40 * 40


class _WholePixels:
    """OpenCV's trackers take no fractional box, and cannot always be started twice."""

    def __init__(self, make: Callable[[], Any]) -> None:
        self._make = make

    def init(self, frame: Any, box: Any) -> None:
        tracker = self._make()
        tracker.init(frame, tuple(map(round, box)))
        self.update = tracker.update


def _halves(clips: list[Any]) -> list[list[Any]]:
    return [clips, clips[::2], clips[1::2]]


def _update_time(data: Path, width: int, height: int) -> float:
    frame, tracker = collage(data, width, height), Tracker(threads=1)
    tracker.init(frame, (200, 150, 60, 80))
    return best_time(lambda: [tracker.update(frame) for _ in range(50)])


def single(data: Path) -> str:
    tasks, rows = single_clips(data), []
    trackers = {"TaylorBoost": Tracker(threads=1)}
    measure_clip(tasks[1], trackers)
    others = {name: _WholePixels(make) for name, make in peers.trackers(data).items()}
    clips = [measure_clip(task, trackers | others) for task in tasks]
    is_small = [area(read_truth(task.truth)[0]) < SMALL_AREA for task in tasks]
    for name in clips[0]:
        results = [clip[name] for clip in clips]
        aucs = (overall(part)["auc"] for part in _halves(results))
        times = (
            overall(part)["ms"] for part in (results, list(itertools.compress(results, is_small)))
        )
        rows.append([name, *aucs, overall(results)["error"], *times])
    heading = ["", "AUC", *HALVES[1:], "error, %", "ms a frame", "ms, small objects"]
    ratio = _update_time(data, 3840, 2160) / _update_time(data, 640, 480)
    large = f"For one box, a 4K frame takes {ratio:.2f} times as long as a VGA one."
    return f"{table(heading, rows)}\n\n{large} {_memory(data)}"


def gains(data: Path) -> str:
    trackers: dict[str, Any] = {
        "TaylorBoost": Tracker(threads=1),
        "its classifier frozen": Tracker(threads=1, weighting="frozen"),
        "without a classifier": Tracker(threads=1, weighting="equal"),
        "NanoTrack v2": _WholePixels(peers.trackers(data)["NanoTrack v2"]),
    }
    clips = [measure_clip(task, trackers, STARTS) for task in single_clips(data)]

    def cell(name: str, part: list[dict[str, Result]]) -> str:
        own, ours = ([clip[each] for clip in part] for each in (name, "TaylorBoost"))
        gap = "" if name == "TaylorBoost" else " ({:+.3f} ± {:.3f})".format(*difference(own, ours))
        return f"{overall(own)['auc']:.3f}{gap}"

    rows = ([name, *(cell(name, part) for part in _halves(clips))] for name in trackers)
    return table(["AUC", *HALVES], rows)


def _memory(data: Path) -> str:
    frames = [collage(data, 640, 480)[:, x : x + 600] for x in (0, 3)]
    tracker = Tracker(threads=1)
    used = []
    tracker.init(frames[0], (200, 150, 60, 80))
    for count in (1000, 49_000):
        for frame in itertools.islice(itertools.cycle(frames), count):
            tracker.update(frame)
        used.append(psutil.Process().memory_info().rss)
    return f"From frame 1,000 to frame 50,000, the process grows by {(used[1] - used[0]) >> 10} kB."


def hiding(data: Path) -> str:
    results = []
    for task in single_clips(data):
        frames = list(itertools.islice(labelled_frames(task), 96))
        results.append(covering_test(Tracker(threads=1), frames))
    rows = ([name, *np.mean(part, axis=0)] for name, part in zip(HALVES, _halves(results)))
    heading = [
        "clips",
        "covered frames with `ok` false",
        "clips where it is found within 15 frames",
    ]
    return table(heading, rows)
