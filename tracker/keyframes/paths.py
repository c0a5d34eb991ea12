"""From a clip and keyframes to the path of each object."""

from __future__ import annotations

import functools
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from taylorboost.compute.threads import thread_count
from taylorboost.media.images import as_image
from taylorboost.media.seeking import SeekableClip
from taylorboost.media.video import DEFAULT_RATE, Clip, Frame
from taylorboost.vision.boxes import Box, as_boxes
from taylorboost.vision.octaves import build_octaves
from tracker.keyframes import refining
from tracker.keyframes.joining import Run, expected_errors, joined
from tracker.keyframes.keyframe import Keyframe, as_keyframes
from tracker.keyframes.runs import Estimate, Runner
from tracker.single.tracker import Tracker

Frames = SeekableClip | Sequence[Frame]
Progress = Callable[[Iterable[Frame]], Iterable[Frame]]


class Point(NamedTuple):
    """Where one object is in one frame."""

    name: str
    frame: int
    time: float
    box: Box
    confidence: float
    ok: bool
    doubt: float
    """From 0 at a keyframe to 1: a guess at how wrong the box is."""

    @property
    def is_keyframe(self) -> bool:
        return self.doubt == 0

    @property
    def centre(self) -> tuple[float, float]:
        x, y, width, height = self.box
        return x + width / 2, y + height / 2


def follow_keyframes(
    clip: Any,
    keyframes: Any,
    *,
    loss: Any = "laplace",
    order: str | None = None,
    threads: int | None = None,
) -> dict[str, list[Point]]:
    """Each object's path through the whole clip, by its name, with a point for every frame.

    Args:
        clip: A video, a folder of frames, or a list of pictures.
        keyframes: `{frame: box}` for one object, which is named "object"; or `{name: {frame:
            box}}` for several. Frames count from 0, and a box is x, y, w, h.
        loss: With `order` and `threads`, as for `Tracker`.

    Example:
        >>> paths = follow_keyframes("clip.mp4", {"ball": {0: (9, 9, 20, 20), 80: (99, 9, 20, 20)}})
        >>> paths["ball"][40].centre
    """
    frames: Frames
    if isinstance(clip, str | os.PathLike):
        frames = SeekableClip(Clip(clip, thread_count(threads)))
    else:
        frames = [Frame(as_image(each), n, float(n / DEFAULT_RATE)) for n, each in enumerate(clip)]
    new_tracker = functools.partial(Tracker, loss, order, threads=threads)
    by_frame = list(follow(frames, as_keyframes(keyframes), new_tracker))
    if isinstance(frames, SeekableClip):
        frames.require_whole()
    return {path[0].name: list(path) for path in zip(*by_frame)}


def follow(
    frames: Frames,
    keyframes: Sequence[Keyframe],
    new_tracker: Callable[[], Tracker],
    progress: Progress = iter,
) -> Iterator[list[Point]]:
    """Each frame's points. `progress` may wrap each pass over the frames."""
    if is_online(keyframes):
        return (points for _, points in follow_online(progress(frames), keyframes, new_tracker))
    return _follow_both_ways(frames, keyframes, new_tracker, progress)


def is_online(keyframes: Sequence[Keyframe]) -> bool:
    """Whether all lie in the first frame, so that no frame has to wait for a later one."""
    return not any(each.frame for each in keyframes)


def follow_online(
    frames: Iterable[Frame], keyframes: Sequence[Keyframe], new_tracker: Callable[[], Tracker]
) -> Iterator[tuple[Frame, list[Point]]]:
    """From keyframes that all show the first of these frames."""
    first = next(later := iter(frames))
    keyframes = [each._replace(frame=first.number) for each in keyframes]
    runner = Runner(keyframes, {first.number: first.image}, new_tracker)
    for frame, estimates in runner.run(itertools.chain([first], later)):
        points = []
        for name in (each.name for each in keyframes):
            box, confidence, log_odds = estimates[name]
            age = frame.number - first.number
            doubt = float(expected_errors(log_odds, age)) if age else 0.0
            points.append(
                Point(name, frame.number, frame.time, box, confidence, log_odds >= 0, doubt)
            )
        yield frame, points


def _follow_both_ways(
    frames: Frames,
    keyframes: Sequence[Keyframe],
    new_tracker: Callable[[], Tracker],
    progress: Progress,
) -> Iterator[list[Point]]:
    index_of = _indices(frames, {each.frame for each in keyframes}, progress)
    images = {number: frames[index].image for number, index in index_of.items()}
    runner = Runner(keyframes, images, new_tracker)
    in_reverse = (frames[index] for index in range(max(index_of.values()), -1, -1))
    backward = [estimates for _, estimates in runner.run(progress(in_reverse))][::-1]
    stamps, forward = [], []
    for frame, estimates in runner.run(progress(frames)):
        stamps.append((frame.number, frame.time))
        forward.append(estimates)

    names = list(dict.fromkeys(each.name for each in keyframes))
    own = {name: sorted(each for each in keyframes if each.name == name) for name in names}
    indices = {name: [index_of[each.frame] for each in own[name]] for name in names}
    paths = [_whole_path(name, indices[name], forward, backward) for name in names]
    seen, asked = range(0, len(stamps), refining.FRAME_STEP), []
    for index, frame in zip(seen, progress(frames[index] for index in seen)):
        boxes = np.array([path.boxes[index] for path, _ in paths])
        asked.append(refining.corrections(build_octaves(frame.image), boxes))

    columns = []
    for name, (path, doubts), wishes in zip(names, paths, np.swapaxes(asked, 0, 1)):
        given = as_boxes([each.box for each in own[name]])
        refiner = refining.Refiner(indices[name], [images[each.frame] for each in own[name]], given)
        boxes = refiner.refined(path.boxes, seen, wishes)
        boxes[indices[name]] = given
        values = boxes.tolist(), path.confidence.tolist(), path.log_odds.tolist(), doubts.tolist()
        columns.append(
            [
                Point(name, *stamp, tuple(box), confidence, log_odds >= 0, doubt)
                for stamp, box, confidence, log_odds, doubt in zip(stamps, *values)
            ]
        )
    yield from map(list, zip(*columns))


def _indices(frames: Frames, numbers: set[int], progress: Progress) -> dict[int, int]:
    """Where the frames of these numbers lie among all."""
    index_of, last = {}, -1
    for index, frame in enumerate(progress(frames)):
        if (last := frame.number) in numbers:
            index_of[last] = index
        if len(index_of) == len(numbers):
            return index_of
    missing = min(numbers - index_of.keys())
    cause = f"the last frame is {last}" if missing > last else "it could not be read"
    raise ValueError(f"a keyframe names frame {missing}, but {cause}")


def _whole_path(
    name: str,
    keyframes: Sequence[int],
    forward: Sequence[dict[str, Estimate]],
    backward: Sequence[dict[str, Estimate]],
) -> tuple[Run, np.ndarray]:
    """With its expected errors. Beyond the first and the last keyframe there is only one run."""

    def part(estimates: Sequence[dict[str, Estimate]]) -> Run:
        return Run.of([each[name] for each in estimates])

    path = part([*backward[: keyframes[0]], *forward[keyframes[0] :]])
    everywhere = np.arange(len(forward))
    beyond = np.maximum(keyframes[0] - everywhere, everywhere - keyframes[-1]).clip(min=0)
    errors = expected_errors(path.log_odds, beyond)
    for start, stop in itertools.pairwise(keyframes):
        if stop > start + 1:
            between = slice(start + 1, stop)
            run, errors[between] = joined(part(forward[between]), part(backward[between]))
            for column, values in zip(path, run):
                column[between] = values
    errors[keyframes] = 0
    return path, errors
