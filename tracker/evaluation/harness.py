"""The one harness that scores trackers, ours and others, on clips with truth.

The runs from several starts are after Wu, Lim and Yang (OTB, CVPR 2013).
"""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from taylorboost.media.plots import figure, plain
from taylorboost.storage.files import PathLike
from taylorboost.vision.boxes import around, centres, pixels_under
from tracker.evaluation.clips import LabelledClip, LabelledFrame, labelled_frames, stored
from tracker.evaluation.score import COUNTS, IOU_THRESHOLDS, Score
from tracker.evaluation.truth import NO_BOX

STARTS = 2  # of runs each way, in the comparisons that the docs report
_FRAMES_BEFORE_COVER = 50  # at most, in the covering test
_COVERED_FRAMES = 30
_UNCOVERED_FRAMES = 15  # within which the object must be found again
COVERING_FRAMES = _FRAMES_BEFORE_COVER + _COVERED_FRAMES + _UNCOVERED_FRAMES + 1  # that it reads
_COVER_SIZE = 1.3  # sides of the patch, in the object's
_SHIFT = (0.3, 0.15)  # shares of the frame's sides by which the object then reappears elsewhere
_FOUND_IOU = 0.3  # from which it counts as found
_PLOT_COLUMNS = 4
_PANEL_INCHES = (4.0, 2.6)


class Result(NamedTuple):
    figures: dict[str, float]
    success_curve: NDArray[np.float64]
    overlaps: NDArray[np.float64]
    """The IoU in each frame."""
    oks: NDArray[np.bool_]


def measure(tracker: Any, frames: Iterable[LabelledFrame]) -> Result:
    """One run of a tracker with OpenCV's calls, from the first frame that has a box."""
    frames = itertools.dropwhile(lambda frame: not frame.shows_object, frames)
    if (first := next(frames, None)) is None:
        raise ValueError(NO_BOX)
    box = tuple(first.box.tolist())
    tracker.init(first.image, box)
    score, seconds = Score(), 0.0
    overlaps, oks = [score.add(box, first.box, ok=True)], [True]
    for image, truth in frames:
        start = time.process_time()
        ok, found = tracker.update(image)
        seconds += time.process_time() - start
        _, _, width, _ = found
        if width > 0:  # OpenCV's trackers give no guess for a lost object
            box = found
        overlaps.append(score.add(box, truth, ok))
        oks.append(ok)
    figures = {"frames": len(oks), **score.figures(), "ms": 1000 * seconds / max(len(oks) - 1, 1)}
    return Result(figures, score.success_curve, np.array(overlaps), np.array(oks))


def runs_from_starts(frames: Sequence[LabelledFrame], starts: int) -> list[Sequence[LabelledFrame]]:
    """So many runs forward and as many backward, which begin at even steps and go on to the end."""
    shown = [index for index, frame in enumerate(frames) if frame.shows_object] or [0]
    steps = [count * len(shown) // starts for count in range(starts)]
    forward = [frames[shown[step] :] for step in steps]
    backward = [frames[shown[-1 - step] :: -1] for step in steps]
    return forward + backward


def measure_clip(
    clip: LabelledClip, trackers: Mapping[str, Any], starts: int = 0
) -> dict[str, Result]:
    """Each tracker's result on a clip, run once from its first frame.

    With `starts`, it is the mean of `runs_from_starts`, with the overlaps and `oks` of the first.
    """
    if not starts:
        return {name: measure(each, labelled_frames(clip)) for name, each in trackers.items()}
    runs = runs_from_starts(stored(labelled_frames(clip)), starts)
    return {name: _mean([measure(each, run) for run in runs]) for name, each in trackers.items()}


def _mean(runs: Sequence[Result]) -> Result:
    curve = np.mean([run.success_curve for run in runs], axis=0)
    return runs[0]._replace(figures=overall(runs), success_curve=curve)


def covered_run(frames: Sequence[LabelledFrame]) -> tuple[Iterator[LabelledFrame], range]:
    """The first frames, in which a flat patch soon covers the object, and then it lies elsewhere.

    Returns them, and the numbers of the covered ones.
    """
    start = min(_FRAMES_BEFORE_COVER, len(frames) - _COVERED_FRAMES - _UNCOVERED_FRAMES - 1)
    end = start + _COVERED_FRAMES
    size = np.array(frames[0].image.shape[1::-1])
    dx, dy = (size * _SHIFT * np.sign(size / 2 - centres(frames[end].box))).astype(int)

    def changed() -> Iterator[LabelledFrame]:
        yield from frames[:start]
        for image, box in frames[start:end]:
            covered = image.copy()
            colour = np.median(image[::8, ::8], axis=(0, 1))
            covered[pixels_under(around(centres(box), _COVER_SIZE * box[2:]))] = colour
            yield LabelledFrame(covered, box)
        for image, box in frames[end : end + _UNCOVERED_FRAMES]:
            yield LabelledFrame(np.roll(image, (dy, dx), axis=(0, 1)), np.add(box, (dx, dy, 0, 0)))

    return changed(), range(start, end)


def covering_test(tracker: Any, frames: Sequence[LabelledFrame]) -> tuple[float, bool]:
    """The share of covered frames that are not `ok`, and whether the object is found again."""
    run, covered = covered_run(frames)
    result = measure(tracker, run)
    is_found = result.oks & (result.overlaps > _FOUND_IOU)
    return 1 - float(result.oks[covered].mean()), bool(is_found[covered.stop :].any())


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
    """Each clip counts once, except in the time a frame. Counts of frames are summed."""
    columns = {key: [result.figures[key] for result in results] for key in results[0].figures}
    means = {key: float(np.mean(values)) for key, values in columns.items()}
    sums = {key: sum(columns[key]) for key in ("frames", *COUNTS)}
    return means | sums | {"ms": float(np.average(columns["ms"], weights=columns["frames"]))}


def plot(path: PathLike, results: dict[str, dict[str, Result]]) -> None:
    """Each learner's success curve, and the first learner's error by frame on each clip."""
    clips = next(iter(results.values()))
    columns = min(len(clips) + 1, _PLOT_COLUMNS)
    with figure(path, columns, len(clips) // columns + 1, _PANEL_INCHES) as (success, *others):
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
