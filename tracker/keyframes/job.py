"""The whole of `python -m tracker.track`, as one call."""

from __future__ import annotations

import array
import collections
import contextlib
import functools
import itertools
import logging
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from detector.hiding.corrections import Corrections
from taylorboost.compute.threads import thread_count
from taylorboost.jobs import cli
from taylorboost.jobs.companions import in_users_folder, is_writable, plan_hiding
from taylorboost.jobs.progress import progress
from taylorboost.media.display import Display, dragged_box
from taylorboost.media.images import Image
from taylorboost.media.playback import marked_output
from taylorboost.media.seeking import SeekableClip
from taylorboost.media.video import Clip, Frame
from taylorboost.storage.files import IMAGE_SUFFIXES, resolved, suffix_of
from taylorboost.storage.outputs import Command, check_outputs
from taylorboost.storage.records import Record, write_records
from taylorboost.vision.boxes import Boxes
from tracker.evaluation.score import Score
from tracker.evaluation.truth import NO_BOX, check_length, find_truth, read_truth, truth_at
from tracker.hiding.followed import FollowedObjects
from tracker.hiding.video import hidden_video
from tracker.keyframes.advice import most_doubtful
from tracker.keyframes.keyframe import (
    UNNAMED,
    Keyframe,
    as_keyframes,
    overruled,
    read_keyframes,
    write_keyframes,
)
from tracker.keyframes.measuring import Measured, Ruler, Scale, measured
from tracker.keyframes.paths import Point, follow, follow_online, is_online
from tracker.keyframes.rows import FORMATS, draw_points, record_of
from tracker.single.tracker import Tracker

log = logging.getLogger(__name__)

_ADVISED_FRAMES = 3  # for each object, in the closing message

Followed = Iterator[tuple[Frame, list[Point]]]
"""Each frame and its points. There are none before the frame in which the truth begins."""


@dataclass(frozen=True)
class TrackRequest:
    """What the command was asked for, under the names of its options."""

    clip: str
    box: Sequence[Keyframe] = ()
    keyframes: str | None = None
    truth: str | None = None
    scale: Scale | None = None
    rate: float | None = None
    loss: str = cli.DEFAULT_LOSS
    order: str | None = None
    output: str | None = None
    draw: str | None = None
    plot: str | None = None
    blur: str | None = None
    hide: Sequence[cli.PlacedBox] = ()
    show: bool = False
    overwrite: bool = False
    threads: int | None = None

    def __post_init__(self) -> None:
        if self.plot and suffix_of(self.plot) not in IMAGE_SUFFIXES | {".svg", ".pdf"}:
            raise ValueError(f"{self.plot}: give the plot a suffix such as .png, .svg or .pdf")


def track(request: TrackRequest, style: str) -> None:
    _Job(request).run(style)


class _Job:
    def __init__(self, request: TrackRequest) -> None:
        self._request = request
        self._new_tracker = functools.partial(
            Tracker, request.loss, request.order, threads=request.threads
        )
        self._new_tracker()  # refuses a bad loss
        self._clip = clip = Clip(request.clip, thread_count(request.threads), rate=request.rate)
        self._source: Clip | SeekableClip = clip
        self._saved_to = Path(request.keyframes) if request.keyframes else None
        self._has_saved = False
        self._keyframes = self._given_keyframes()
        self._truth_path = request.truth or find_truth(request.clip)

        command = Command("track", request.overwrite)
        self._table = command.output(request.output)
        self._drawn = command.output(request.draw, "--draw")
        self._plot = command.output(request.plot, "--plot")
        tables, pictures, self._hiding = [self._table], [self._drawn, self._plot], None
        if request.blur:
            copy = command.hidden_copy(request.blur)
            self._hiding = plan_hiding(request.clip, is_clip=True, copy=copy)
            tables += self._hiding.tables
            pictures += [copy, self._hiding.sheet]
        inputs = [request.clip, self._truth_path, request.keyframes, *clip.files]
        check_outputs(tables, inputs, pictures)
        self._truth, self._score = self._read_truth(), Score()
        self._doubts = collections.defaultdict[str, array.array](lambda: array.array("f"))
        self._numbers = array.array("l")
        """Of the frames to which those doubts belong."""

    def _given_keyframes(self) -> list[Keyframe]:
        request, kept = self._request, []
        if self._saved_to and (self._saved_to.exists() or not request.show):
            kept = read_keyframes(self._saved_to)
            if not (kept or request.box or request.show):
                raise ValueError(f"{self._saved_to}: it holds no keyframes")
        return overruled(kept, as_keyframes(request.box) if request.box else [])

    def _read_truth(self) -> Boxes | None:
        if len({each.name for each in self._keyframes}) > 1:
            if self._request.truth:
                raise ValueError("--truth holds one object's boxes, but several objects are named")
            return None
        try:
            return read_truth(self._truth_path) if self._truth_path else None
        except ValueError as error:
            if self._request.truth or not self._keyframes:
                raise
            log.warning("%s; going on without truth", error)  # it may be a file of notes
            return None

    def run(self, style: str) -> None:
        try:
            write_records(self._records(), FORMATS[style], self._table)
        finally:
            if self._has_saved:
                option = f"--keyframes {shlex.quote(str(self._saved_to))}"
                log.info("The keyframes are saved. To use them again, give %s", option)
        if self._score.frames:
            (print if style == "text" else log.info)(self._score.summary())
        for name, doubts in self._doubts.items():
            if indices := most_doubtful(np.array(doubts), _ADVISED_FRAMES):
                log.info(
                    "If %s is not right, a keyframe would help most in these frames: %s",
                    "the path" if name == UNNAMED else name,
                    ", ".join(str(self._numbers[index]) for index in indices),
                )
        self._source.require_whole()

    def _records(self) -> Iterator[Record]:
        first = next(by_frame := self._marked(self._followed()))  # which tells the pixels' shape
        ruler = Ruler.of(self._request.scale, self._clip.pixel_aspect)
        plotted: list[list[Measured]] = []
        with contextlib.closing(by_frame):  # type: ignore[type-var]
            for rows in measured(itertools.chain([first], by_frame), ruler):
                if self._plot:
                    plotted.append(rows)
                yield from (record_of(row, ruler.unit) for row in rows)
        if self._plot:
            from tracker.keyframes.plot import plot_paths

            plot_paths(self._plot, plotted, ruler, self._size)

    def _marked(self, followed: Followed) -> Iterator[list[Point]]:
        """Each frame's points, once they have been drawn, hidden and scored."""
        clip, request = self._clip, self._request
        window = cli.window(request.show and clip.is_stream)
        objects = FollowedObjects(request.threads)
        with contextlib.ExitStack() as outputs:
            emit, hidden = outputs.enter_context(marked_output(clip, self._drawn, window)), None
            if self._hiding:
                corrections = Corrections(self._hiding.corrections, request.hide)
                hidden = outputs.enter_context(hidden_video(clip, self._hiding, corrections, {}))
            for frame, points in followed:
                if hidden:
                    hidden.add(frame, *objects.to_hide(frame.image, points, clip.pixel_aspect))
                if points:
                    emit(frame, functools.partial(draw_points, points))
                    self._note(frame, points)
                    yield points
        if self._truth is not None:
            check_length(self._truth, frame.number + 1, self._truth_path or "")

    def _note(self, frame: Frame, points: list[Point]) -> None:
        self._size = frame.image.shape[1::-1]
        if self._truth is not None:
            self._score.add(points[0].box, truth_at(self._truth, frame.number), points[0].ok)
        if not self._clip.is_stream:  # which takes no further keyframes
            self._numbers.append(frame.number)
            for point in points:
                self._doubts[point.name].append(point.doubt)

    def _followed(self) -> Followed:
        clip, request, keyframes = self._clip, self._request, self._keyframes
        is_edited = request.show and not clip.is_stream
        if is_online(keyframes) and not is_edited:
            frames = iter(clip.with_progress() if request.output else clip)
            for frame in frames:
                if keyframes := keyframes or self._own_keyframes(frame):
                    later = itertools.chain([frame], frames)
                    yield from follow_online(later, keyframes, self._new_tracker)
                    return
                yield frame, []
            raise ValueError(NO_BOX)
        self._source = seekable = SeekableClip(clip)
        if is_edited:
            by_frame = self._edited(seekable)
        else:
            by_frame = follow(seekable, keyframes, self._new_tracker, _with_progress)
        for index, points in enumerate(by_frame):
            yield seekable[index], points

    def _edited(self, frames: SeekableClip) -> Iterator[list[Point]]:
        from tracker.keyframes.editor import KeyframeEditor

        keyframes = self._keyframes or next(filter(None, map(self._own_keyframes, frames)), [])
        if not keyframes:
            raise ValueError(NO_BOX)
        paths = functools.partial(follow, frames, new_tracker=self._new_tracker)
        return KeyframeEditor(Display(), frames, keyframes, paths, self._save).run()

    def _own_keyframes(self, frame: Frame) -> list[Keyframe]:
        """Where the user gave none: from the truth, which may have none in this frame."""
        if self._truth is None:
            return [Keyframe(frame.number, _box_in(frame.image, self._request.threads))]
        box = truth_at(self._truth, frame.number)
        return [] if np.isnan(box[0]) else [Keyframe(frame.number, tuple(box.tolist()))]

    def _save(self, keyframes: Sequence[Keyframe]) -> None:
        self._saved_to = self._saved_to or _free_keyframes_file(self._request.clip)
        write_keyframes(self._saved_to, keyframes)
        self._has_saved = True


def _with_progress(frames: Iterable[Frame]) -> Iterable[Frame]:
    return progress(iter(frames), unit="frame")


def _free_keyframes_file(clip: str) -> Path:
    """Beside the clip. An earlier run's file stays, as it may be of another object."""
    endings = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    paths = (Path(f"{resolved(clip)}.keyframes{ending}.csv") for ending in endings)
    writable = (path if is_writable(path) else in_users_folder(path) for path in paths)
    return next(path for path in writable if not path.exists())


def _box_in(image: Image, threads: int | None) -> tuple[float, ...]:
    """The best face; or else the box that the user drags."""
    from detector import Detector

    if len(faces := Detector.load("face", threads).detect(image)):
        log.info("Following the face at %s", ",".join(f"{value:.0f}" for value in faces.boxes[0]))
        return tuple(faces.boxes[0].tolist())
    if box := dragged_box(image, "the object"):
        return box
    raise ValueError(
        "there is no truth file and no face in the first frame: give the object with --box X,Y,W,H"
    )
