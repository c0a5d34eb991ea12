"""From clips and boxes, or from frames that were followed, to a model."""

from __future__ import annotations

import itertools
import logging
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import Any

from detector.detector import Detector
from detector.training.augment import Variation
from detector.training.folders import KEPT_BACK
from detector.training.job import beside_model, check_model_output, train_detector
from detector.training.settings import LEAST_OBJECTS, Settings
from taylorboost.jobs.cli import PlacedBox
from taylorboost.media.display import dragged_box
from taylorboost.media.images import write_image
from taylorboost.media.video import Clip
from taylorboost.storage.files import REVIEW_SUFFIX, PathLike
from taylorboost.vision.boxes import as_boxes
from tracker.single.tracker import Tracker
from tracker.teaching.collages import collages
from tracker.teaching.frames import MOST_FRAMES, FrameSample, TaughtFrame, sheet_of
from tracker.teaching.labels import BOXES_FILE, require_replaceable, write_labels
from tracker.teaching.lookalikes import with_lookalikes

log = logging.getLogger(__name__)

EFFORT = 0.3
"""One object varies less than a whole class does."""
_COLLAGES = 120  # made-up pictures that are added to the frames
_KEPT_BACK_SHARE = 0.3  # of each clip's frames, at its end, and of the collages
_VARIATION = Variation(tilt=12, warp=0.08)
_SIZE_MARGIN = 0.7  # the least height that is searched, as a share of the least that was seen
_LEAST_HEIGHT = 8  # pixels


def teach(
    clips: Sequence[PathLike],
    boxes: Sequence[PlacedBox],
    output: PathLike,
    *,
    label: str | None = None,
    backgrounds: PathLike | None = None,
    threads: int | None = None,
    **settings: Any,
) -> Detector:
    """Follow the boxes, and train on the sure frames.

    There is a box for each clip; or, in one clip, for each object of the kind. With none, the user
    drags them. The other arguments are those of `train_detector`.
    """
    Settings(**settings)
    opened = [Clip(clip) for clip in clips]
    inputs = [*clips, *(file for clip in opened for file in clip.files), backgrounds]
    check_model_output(output, inputs, [beside_model(output, REVIEW_SUFFIX)])
    if backgrounds and not Path(backgrounds).exists():
        raise ValueError(f"{backgrounds}: no such folder")
    folder = _folder(output).resolve()
    if any(Path(each).resolve().is_relative_to(folder) for each in inputs if each):
        raise ValueError(f"{_folder(output)}: it holds inputs, which will not be overwritten")
    require_replaceable(_folder(output))
    boxes = boxes or [_dragged(clip) for clip in opened]
    if len(clips) > 1 and len(boxes) != len(clips):
        raise ValueError(f"give one --box for each of the {len(clips)} clips, in their order")
    if len(clips) == 1 and len({each.frame for each in boxes}) > 1:
        raise ValueError("the boxes of one clip must be on one frame")
    examples = []
    for number, clip in enumerate(opened, 1):
        sample = FrameSample(f"{number}" if len(clips) > 1 else "frame", MOST_FRAMES // len(clips))
        _follow(clip, boxes if len(clips) == 1 else [boxes[number - 1]], sample, threads)
        examples += sample.examples
    detector = learn(examples, output, label, backgrounds=backgrounds, threads=threads, **settings)
    for clip in opened:
        clip.require_whole()
    return detector


def learn(
    examples: Sequence[TaughtFrame], output: PathLike, label: str | None = None, **options: Any
) -> Detector:
    """Write the labels and their sheet beside `output`, and train on them."""
    if (count := sum(len(each.boxes) for each in examples)) < LEAST_OBJECTS:
        raise ValueError(
            f"the object was followed surely in {count} frames, and {LEAST_OBJECTS} are needed: "
            "show it for longer, or fit the box closer"
        )
    options["effort"] = options.get("effort") or EFFORT
    options.setdefault("variation", _VARIATION)
    least_height = min(each.boxes[:, 3].min() for each in examples)
    options["min_size"] = max(_SIZE_MARGIN * least_height, _LEAST_HEIGHT)
    log.info("Looking for other objects of the kind")
    examples = with_lookalikes(examples, options)
    folder = _folder(output)
    write_labels(folder, _data_set(examples), label or Path(output).stem)
    write_image(beside_model(output, REVIEW_SUFFIX), sheet_of(examples), signed=True)
    if lookalikes := sum(len(each.ignored) for each in examples):
        log.info("%d places look like the object too, and are ignored", lookalikes)
    log.info(
        "Learning from %d frames, shown in %s; to correct them, edit %s and train on it",
        len(examples),
        beside_model(output, REVIEW_SUFFIX),
        folder / BOXES_FILE,
    )
    return train_detector(folder / BOXES_FILE, output, **options)


def _data_set(examples: Sequence[TaughtFrame]) -> list[TaughtFrame]:
    """The frames and their collages. No collage shows a frame from the other side of the split."""
    earlier: list[TaughtFrame] = []
    later: list[TaughtFrame] = []
    for _, group in itertools.groupby(examples, lambda each: each.name.rpartition("-")[0]):
        frames = list(group)
        cut = round((1 - _KEPT_BACK_SHARE) * len(frames))
        earlier += frames[:cut]
        later += [each._replace(name=PurePath(each.name).name) for each in frames[cut:]]
    count = round(_KEPT_BACK_SHARE * _COLLAGES)
    if later:
        later += collages(later, count, seed=1)
    kept_back = [each._replace(name=f"{KEPT_BACK}/{each.name}") for each in later]
    return [*earlier, *collages(earlier, _COLLAGES - count), *kept_back]


def _folder(output: PathLike) -> Path:
    return Path(output).with_suffix(".labels")


def _dragged(clip: Clip) -> PlacedBox:
    first = next(iter(clip))
    if not (box := dragged_box(first.image, f"the object in {clip.name}")):
        raise ValueError("no box was dragged, or there is no display: give it with --box X,Y,W,H")
    return PlacedBox(first.number, box)


def _follow(
    clip: Clip, starts: Sequence[PlacedBox], sample: FrameSample, threads: int | None
) -> None:
    trackers: list[Tracker] = []
    for image, number, _ in clip.with_progress():
        if trackers:
            seen, boxes = zip(*(tracker.update(image) for tracker in trackers))
            confidence = all(seen) * min(tracker.confidence for tracker in trackers)
            sample.offer(number, image, as_boxes(boxes), confidence)
        elif number >= starts[0].frame:
            trackers = [Tracker(threads=threads) for _ in starts]
            for tracker, start in zip(trackers, starts):
                tracker.init(image, start.box)
            sample.offer(number, image, as_boxes([start.box for start in starts]), 1.0)
    if not trackers:
        raise ValueError(f"--box names frame {starts[0].frame}, but {clip.name} ends at {number}")
