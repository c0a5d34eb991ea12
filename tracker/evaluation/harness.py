"""The one harness that scores trackers, ours and others, on clips with truth.

The figures and the runs from several starts are after Wu, Lim and Yang (OTB, CVPR 2013).
"""

from __future__ import annotations

import itertools
import os
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from taylorboost.media.plots import figure, plain
from taylorboost.media.video import Clip
from taylorboost.storage.files import VIDEO_SUFFIXES, PathLike, files_in, natural_order
from taylorboost.vision.boxes import Boxes, around, centres, pixels_under
from tracker.evaluation.truth import IOU_THRESHOLDS, Score, check_length, find_truth, read_truth
from tracker.single.run import truth_at

_OTB_FIRST_FRAMES = {"david": 299}
"""OTB labels these clips from a later frame, and says so only on its web page."""

Labelled = tuple[np.ndarray, Boxes]
"""A frame and its true box, which is NaN where the object is absent."""
COVERED_FRAMES, UNCOVERED_FRAMES = 30, 15
STARTS = 2
"""Each way, in the comparisons that the docs report."""


class Task(NamedTuple):
    name: str
    clip: Path
    truth: Path


class Result(NamedTuple):
    figures: dict[str, float]
    success_curve: NDArray[np.float64]
    overlaps: NDArray[np.float64]
    oks: NDArray[np.bool_]


def find_tasks(folder: Path) -> list[Task]:
    """Videos with truth beside them, and folders of frames as OTB, VOT and GOT-10k lay them out."""
    if not folder.is_dir():
        raise ValueError(f"{folder}: no such folder")

    def walk() -> Iterator[Task]:
        for place in (Path(parent) for parent, _, _ in os.walk(folder, followlinks=True)):
            name = place.relative_to(folder).as_posix() if place != folder else place.resolve().name
            videos = [Path(path) for path in files_in(place, VIDEO_SUFFIXES, deep=False)]
            for video in videos:
                if truth := find_truth(video):
                    yield Task(video.stem if len(videos) > 1 else name, video, truth)
            for truth in () if videos else sorted(place.glob("groundtruth*.txt")):
                if truth.stat().st_size:  # OTB's Human4 has an empty one
                    yield Task(name + "".join(truth.suffixes[:-1]), place, truth)

    if not (tasks := sorted(walk(), key=lambda task: natural_order(task.name))):
        raise ValueError(f"{folder}: holds no clip with a truth file")
    return tasks


def labelled_frames(task: Task) -> Iterator[Labelled]:
    """A clip's frames, one in memory at a time."""
    clip, truth = Clip(task.clip), read_truth(task.truth)
    first = _OTB_FIRST_FRAMES.get(task.clip.name.lower(), 0)
    if clip.length == first + len(truth):
        truth = np.vstack([np.full((first, 4), np.nan), truth])
    for frame in clip:
        yield frame.image, truth_at(truth, frame)
    clip.require_whole()
    check_length(truth, frame.number + 1, task.truth)


def stored(frames: Iterable[Labelled]) -> list[Labelled]:
    """The frames in a temporary file, to be read in any order."""
    with tempfile.TemporaryFile() as file:
        places = [
            (file.tell(), file.write(image.tobytes()), image.shape, box) for image, box in frames
        ]
        file.flush()
        data = np.asarray(np.memmap(file, np.uint8, "r"))
    return [(data[at : at + size].reshape(shape), box) for at, size, shape, box in places]


def measure(tracker: Any, frames: Iterable[Labelled]) -> Result:
    """One run of a tracker with OpenCV's calls, from the first frame that has a box."""
    frames = itertools.dropwhile(lambda frame: np.isnan(frame[1][0]), frames)
    if (first := next(frames, None)) is None:
        raise ValueError("the truth has no box for any frame of the clip")
    tracker.init(first[0], box := tuple(first[1].tolist()))
    score, seconds = Score(), 0.0
    overlaps, oks = [score.add(box, first[1])], [True]
    for image, truth in frames:
        start = time.process_time()
        ok, found = tracker.update(image)
        seconds += time.process_time() - start
        box = found if found[2] > 0 else box  # OpenCV's trackers give no guess
        overlaps.append(score.add(box, truth))
        oks.append(ok)
    figures = {"frames": len(oks), **score.figures(), "ms": 1000 * seconds / max(len(oks) - 1, 1)}
    return Result(figures, score.success_curve, np.array(overlaps), np.array(oks))


def measure_clip(task: Task, trackers: Mapping[str, Any], starts: int = 0) -> dict[str, Result]:
    """Each tracker's result on a clip, run once from its first frame.

    With `starts`, it is the mean of so many runs forward and as many backward, which begin at even
    steps and go on to the clip's end. Its overlaps and `oks` are then those of the first run.
    """
    if not starts:
        return {name: measure(each, labelled_frames(task)) for name, each in trackers.items()}
    frames = stored(labelled_frames(task))
    present = np.flatnonzero([not np.isnan(box[0]) for _, box in frames]).tolist() or [0]
    steps = [k * len(present) // starts for k in range(starts)]
    runs = [frames[present[k] :] for k in steps] + [frames[present[~k] :: -1] for k in steps]
    return {name: _mean([measure(each, run) for run in runs]) for name, each in trackers.items()}


def _mean(runs: Sequence[Result]) -> Result:
    curve = np.mean([run.success_curve for run in runs], axis=0)
    return runs[0]._replace(figures=overall(runs), success_curve=curve)


def covering_test(tracker: Any, frames: Sequence[Labelled]) -> tuple[float, bool]:
    """Cover the object with a flat patch after at most 50 frames, then show it elsewhere.

    Returns the share of covered frames that are not `ok`, and whether it is soon found again.
    """
    start = min(50, len(frames) - COVERED_FRAMES - UNCOVERED_FRAMES - 1)
    end = start + COVERED_FRAMES
    size = np.array(frames[0][0].shape[1::-1])
    shift = (size * (0.3, 0.15) * np.sign(size / 2 - centres(frames[end][1]))).astype(int)

    def changed() -> Iterator[Labelled]:
        yield from frames[:start]
        for image, box in frames[start:end]:
            covered = image.copy()
            colour = np.median(image[::8, ::8], axis=(0, 1))
            covered[pixels_under(around(centres(box), 1.3 * box[2:]))] = colour
            yield covered, box
        for image, box in frames[end : end + UNCOVERED_FRAMES]:
            yield np.roll(image, shift[::-1], (0, 1)), box + np.append(shift, (0, 0))

    *_, overlaps, oks = measure(tracker, changed())
    return 1 - float(oks[start:end].mean()), bool((oks & (overlaps > 0.3))[end:].any())


def difference(
    first: Iterable[Result], second: Iterable[Result], figure: str = "auc"
) -> tuple[float, float]:
    """The mean over clips of `first` less `second`, and half its 95 % interval by Student's t."""
    from scipy.special import stdtrit

    gaps = np.array([a.figures[figure] - b.figures[figure] for a, b in zip(first, second)])
    if len(gaps) < 2:
        return float(gaps[0]), np.nan
    spread = stdtrit(len(gaps) - 1, 0.975) * gaps.std(ddof=1) / np.sqrt(len(gaps))
    return float(gaps.mean()), float(spread)


def overall(results: Sequence[Result]) -> dict[str, float]:
    """Each clip counts once, except in the time a frame."""
    columns = {key: [result.figures[key] for result in results] for key in results[0].figures}
    means = {key: float(np.mean(values)) for key, values in columns.items()}
    return means | {
        "frames": sum(columns["frames"]),
        "ms": float(np.average(columns["ms"], weights=columns["frames"])),
    }


def plot(path: PathLike, results: dict[str, dict[str, Result]]) -> None:
    """Each learner's success curve, and the first learner's error by frame on each clip."""
    clips = next(iter(results.values()))
    columns = min(len(clips) + 1, 4)
    with figure(path, columns, len(clips) // columns + 1, (4.0, 2.6)) as (success, *others):
        for learner, by_clip in results.items():
            curve = np.mean([result.success_curve for result in by_clip.values()], axis=0)
            success.plot(IOU_THRESHOLDS, curve, label=f"{learner}: {curve.mean():.3f}")
        success.set(
            xlabel="IoU threshold", ylabel="share of frames", ylim=(0, 1.02), title="success"
        )
        success.legend(fontsize="x-small")
        for panel, (name, result) in zip(others, clips.items()):
            panel.plot(100 * (1 - result.overlaps), linewidth=0.8)
            panel.set(xlabel="frame", ylabel="error, %", ylim=(0, 102), title=plain(name))
        for panel in others[len(clips) :]:
            panel.set_visible(False)
