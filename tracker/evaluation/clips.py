"""Clips with truth, in the layouts of the public benchmarks."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from taylorboost.media.video import Clip
from taylorboost.storage.files import VIDEO_SUFFIXES, files_in, natural_order
from taylorboost.vision.boxes import Boxes
from tracker.evaluation.truth import check_length, find_truth, read_truth, truth_at

_OTB_FIRST_FRAMES = {"david": 299}
"""OTB labels these clips from a later frame, and says so only on its web page."""


class LabelledClip(NamedTuple):
    name: str
    clip: Path
    truth: Path


class LabelledFrame(NamedTuple):
    image: np.ndarray
    box: Boxes
    """The true one. It is NaN where the object is absent."""

    @property
    def shows_object(self) -> bool:
        return not np.isnan(self.box[0])


def find_clips(folder: Path) -> list[LabelledClip]:
    """Videos with truth beside them, and folders of frames as OTB, VOT and GOT-10k lay them out."""
    if not folder.is_dir():
        raise ValueError(f"{folder}: no such folder")
    clips: list[LabelledClip] = []
    for place in (Path(parent) for parent, _, _ in os.walk(folder, followlinks=True)):
        name = place.relative_to(folder).as_posix() if place != folder else place.resolve().name
        clips += _clips_in(place, name)
    if not clips:
        raise ValueError(f"{folder}: holds no clip with a truth file")
    return sorted(clips, key=lambda clip: natural_order(clip.name))


def _clips_in(folder: Path, name: str) -> Iterator[LabelledClip]:
    videos = [Path(path) for path in files_in(folder, VIDEO_SUFFIXES, deep=False)]
    for video in videos:
        if truth := find_truth(video):
            yield LabelledClip(video.stem if len(videos) > 1 else name, video, truth)
    if not videos:
        for truth in sorted(folder.glob("groundtruth*.txt")):
            if truth.stat().st_size:  # OTB's Human4 has an empty one
                yield LabelledClip(name + "".join(truth.suffixes[:-1]), folder, truth)


def labelled_frames(labelled: LabelledClip) -> Iterator[LabelledFrame]:
    """A clip's frames, one in memory at a time."""
    clip, truth = Clip(labelled.clip), read_truth(labelled.truth)
    first = _OTB_FIRST_FRAMES.get(labelled.clip.name.lower(), 0)
    if clip.length == first + len(truth):
        truth = np.vstack([np.full((first, 4), np.nan), truth])
    for frame in clip:
        yield LabelledFrame(frame.image, truth_at(truth, frame.number))
    clip.require_whole()
    check_length(truth, frame.number + 1, labelled.truth)


def stored(frames: Iterable[LabelledFrame]) -> list[LabelledFrame]:
    """The frames in a temporary file, to be read in any order."""
    with tempfile.TemporaryFile() as file:
        places = []
        for image, box in frames:
            start = file.tell()
            file.write(image.tobytes())
            places.append((slice(start, file.tell()), image.shape, box))
        file.flush()
        data = np.asarray(np.memmap(file, np.uint8, "r"))
    return [LabelledFrame(data[place].reshape(shape), box) for place, shape, box in places]
