"""The frames in which someone who has agreed to it stays visible. When in doubt, they are hidden.

Two trackers must agree on who they are: the track of their detected face, and a boosted tracker of
its appearance. Once another face has touched theirs, a classifier must also tell the two apart.
"""

from __future__ import annotations

import collections
import itertools
import logging
from collections.abc import Iterable, Iterator, Sequence

import cv2
import numpy as np

from detector.hiding.corrections import Correction
from detector.hiding.patches import chosen_by
from taylorboost.boosting.losses import choose
from taylorboost.media.decoding import Frame
from taylorboost.media.images import Image
from taylorboost.media.seeking import SeekableClip
from taylorboost.vision.boxes import Boxes, around, as_boxes, centres, intersection, iou
from tracker.hiding.parameters import HidingParameters
from tracker.multiple.linking.appearance import Crops, RivalClassifier, crops_of
from tracker.multiple.tracks import Moment, Track
from tracker.single.tracker import Tracker

log = logging.getLogger(__name__)

_KEPT_CROPS = 32  # of each face, the latest
_GIST_SIDE = 16  # pixels across the copy of a frame by which a cut is noticed
_NAMED_RUNS = 12  # of frames, in the message


def kept_boxes(
    frames: SeekableClip | Sequence[Frame], moments: Sequence[Moment], to_keep: Iterable[Correction]
) -> dict[int, list[Boxes]]:
    """The faces to leave visible, by frame number. `moments` hold every frame's tracks."""
    kept = collections.defaultdict(list)
    index_of = {moment.frame: index for index, moment in enumerate(moments)}
    for keep in to_keep:
        if (start := index_of.get(keep.frame)) is None:
            continue  # which is refused when the copy reaches its end
        tracks = sorted(moments[start].tracks, key=lambda track: -track.score)
        boxes = as_boxes([track.box for track in tracks])
        if (chosen := chosen_by(keep, boxes, np.ones(len(boxes), bool))) is None:
            continue
        visible = {keep.frame: boxes[chosen]}
        for indices in (range(start, len(moments)), range(start, -1, -1)):
            walk = ((frames[index], moments[index]) for index in indices)
            visible |= _while_sure(walk, tracks[chosen])
        log.info("A box of %s keeps a face visible in frames %s", keep.origin, _as_runs(visible))
        for number, box in visible.items():
            kept[number].append(box)
    return kept


def _as_runs(numbers: Iterable[int]) -> str:
    groups = itertools.groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0])
    runs = [[number for _, number in group] for _, group in groups]
    named = ", ".join(f"{run[0]}-{run[-1]}" for run in runs[:_NAMED_RUNS])
    return named + (" and more" if len(runs) > _NAMED_RUNS else "")


def _while_sure(walk: Iterator[tuple[Frame, Moment]], first: Track) -> Iterator[tuple[int, Boxes]]:
    """The frames and the face's boxes, away from the first, until it is unsure who is who."""
    before, moment = next(walk)
    watch = _Watch(before, first, moment.tracks)
    for frame, moment in walk:
        own = next((track for track in moment.tracks if track.id == first.id), None)
        if not own or _is_cut(before.image, frame.image):
            return
        if watch.is_visible(frame, own, moment.tracks):
            yield frame.number, np.array(own.box)
        if watch.has_given_up:
            return
        before = frame


def _is_cut(before: Image, after: Image) -> bool:
    first, second = (
        cv2.resize(each, (_GIST_SIDE, _GIST_SIDE), interpolation=cv2.INTER_AREA)
        for each in (before, after)
    )
    likeness = cv2.matchTemplate(first, second, cv2.TM_CCOEFF_NORMED).item()
    return before.shape != after.shape or likeness < HidingParameters.cut_likeness


class _Watch:
    """Judges one track, frame by frame, forward or backward in time."""

    def __init__(self, frame: Frame, own: Track, tracks: Sequence[Track]) -> None:
        self._parameters, self._tracker = HidingParameters(), Tracker(threads=1)
        self._crops: dict[int, collections.deque[Crops]] = collections.defaultdict(
            lambda: collections.deque(maxlen=_KEPT_CROPS)
        )
        self._rivals: set[int] = set()
        """The tracks that have touched it since it was last recognised."""
        self._classifiers: list[RivalClassifier] = []
        self._recognised_frames = 0
        self.has_given_up = False
        self._start(frame, own)
        self._remember(frame.image, tracks)

    def _start(self, frame: Frame, own: Track) -> None:
        self._tracker.init(frame.image, own.box)
        self._last_detected = self._last_sure = frame.time

    def is_visible(self, frame: Frame, own: Track, tracks: Sequence[Track]) -> bool:
        p, box = self._parameters, np.array(own.box)
        surround = around(centres(box), box[2:] * (1 + 2 * p.contact_rim))
        others = (track for track in tracks if track.id != own.id)
        if touching := {each.id for each in others if intersection(np.array(each.box), surround)}:
            self._note_contact(own, touching)
            self._last_sure, self._recognised_frames = frame.time, 0
            return False
        if self._rivals:
            self.has_given_up |= abs(frame.time - self._last_sure) > p.longest_check
            return self._is_recognised(frame, own, tracks)
        is_ok, followed = self._tracker.settle(self._tracker.propose(frame.image), may_search=False)
        if not (is_ok and iou(np.array(followed), box) > p.agreeing_overlap):
            self.has_given_up |= abs(frame.time - self._last_sure) > p.longest_doubt
            return False
        self._last_sure = frame.time
        if own.detected:
            self._last_detected = frame.time
        self._remember(frame.image, tracks)
        return abs(frame.time - self._last_detected) <= p.longest_unseen

    def _remember(self, image: Image, tracks: Sequence[Track]) -> None:
        detected = [track for track in tracks if track.detected]
        for track, crop in zip(detected, crops_of(image, as_boxes([t.box for t in detected]))):
            self._crops[track.id].append(crop)

    def _note_contact(self, own: Track, touching: set[int]) -> None:
        for rival in touching - self._rivals:
            if not (self._crops[own.id] and self._crops[rival]):  # nothing to tell them apart by
                self.has_given_up = True
                return
            crops = list(self._crops[own.id]), list(self._crops[rival])
            self._classifiers.append(RivalClassifier(*crops, choose("laplace", None)))
            self._rivals.add(rival)

    def _is_recognised(self, frame: Frame, own: Track, tracks: Sequence[Track]) -> bool:
        """After a contact: the track looks like the kept face, and no rival's does."""
        p = self._parameters
        rivals = [track.box for track in tracks if track.id in self._rivals and track.detected]
        own_crop, *rival_crops = crops_of(frame.image, as_boxes([own.box, *rivals]))

        def likeness(crop: Crops) -> float:
            return min(classifier.likeness([crop]) for classifier in self._classifiers)

        is_clear = own.detected and likeness(own_crop) > p.least_likeness
        is_clear = is_clear and all(likeness(crop) < 0 for crop in rival_crops)
        self._recognised_frames = self._recognised_frames + 1 if is_clear else 0
        if self._recognised_frames < p.recognised_frames:
            return False
        self._rivals, self._classifiers = set(), []
        self._start(frame, own)
        return True
