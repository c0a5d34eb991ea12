"""Following every object that a detector finds, each under a steady number."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from detector.detector import Detections, Detector, check_threshold
from detector.stretching import detect_as_shown
from taylorboost.boosting.losses import choose
from taylorboost.compute.threads import run_all, thread_count
from taylorboost.media.images import Image, as_image
from taylorboost.storage.files import PathLike
from taylorboost.vision.boxes import Box, Boxes, as_boxes, centres, iou
from taylorboost.vision.flow import Sketch, camera_shift
from tracker.multiple import parameters as tuned
from tracker.multiple.linking.identities import Roster
from tracker.multiple.linking.linker import Linker
from tracker.multiple.linking.trajectory import Trajectory, boxes_of
from tracker.multiple.linking.viewpoint import Viewpoint
from tracker.multiple.scanning import Scanner
from tracker.multiple.tracks import Track, Tracks, as_detections
from tracker.single.tracker import Tracker

OUTSIDE_THRESHOLD = 0.25
"""For detections from outside, which have mostly passed their own detector's threshold."""
_SKETCH = 384
_MOST_TRACKERS = 32  # bounds the time of a frame, however many objects are missed at once


class MultiTracker:
    """Links detections into trajectories, and those into identities.

    Args:
        model: As for `Detector.load`, or a `Detector`; or None if `update` gets the detections.
        loss: With `order`, the boosting of each object's own classifiers.
        min_size: With `max_size`, the objects' heights in pixels.
        threshold: The score that an object must reach at least once.
        detect_every: The detector runs on every Nth frame, and trackers carry the objects between.
        scan_all: Whether to detect also where a frame has not changed.
    """

    def __init__(
        self,
        model: PathLike | Sequence[PathLike] | Detector | None = "face",
        *,
        loss: Any = "laplace",
        order: str | None = None,
        min_size: float | None = None,
        max_size: float | None = None,
        threshold: float | None = None,
        detect_every: int = 1,
        scan_all: bool = False,
        threads: int | None = None,
    ) -> None:
        self.detector: Any = model
        if model is not None and not isinstance(model, Detector):
            self.detector = Detector.load(model, threads)
        self._threads = self.detector.threads if self.detector else thread_count(threads)
        check_threshold(threshold)
        if detect_every < 1:
            raise ValueError(f"detect_every must be at least 1, not {detect_every}")
        self._sizes, self._threshold, self._every = (min_size, max_size), threshold, detect_every
        if self.detector:
            self.detector.size_ranges(min_size, max_size)  # refuses bad sizes
        self._scans_all = scan_all
        self._scanner: Scanner | None = None
        self._shown_size: tuple[float, float] | None = None
        self._sized_detector = self.detector
        self.linker = Linker(Roster(choose(loss, order), tuned.CREDIT), detect_every)
        self._by_hand: dict[int, tuple[Tracker, Box]] = {}
        self._before: tuple[Image, Sketch, Viewpoint] | None = None
        self._pixel_aspect = 1.0

    def update(self, frame: Any, detections: Any = None, *, pixel_aspect: float = 1.0) -> Tracks:
        """The objects in sight in the next frame. Tracks go on through a change of its size.

        Args:
            frame: As for `Detector.detect`.
            detections: What another detector found in it: a `Detections`, ours or supervision's,
                or rows of x, y, w, h and perhaps a score and a class number.
            pixel_aspect: A pixel's width over its height, as the frame is shown.
        """
        image, self._pixel_aspect = as_image(frame), pixel_aspect
        found = None if detections is None else as_detections(detections)
        sketch, linker = Sketch.of(image, _SKETCH), self.linker
        starts = dict(zip(linker.trajectories, boxes_of(linker.trajectories)))
        linker.predict(self._viewpoint(image, sketch))
        is_due = found is not None or (self.detector and linker.frame % self._every == 0)
        if self._every > 1 or not is_due:
            self._carry(image, starts)
        if is_due:
            self._link(image, sketch, found)
        if self._every == 1 and is_due:  # only those that the detector has missed
            self._carry(image, starts)
        linker.finish_frame()
        self._before = image.copy(), sketch, linker.viewpoint  # the caller may draw on its frame
        return Tracks(self._shown() + self._follow_by_hand(image))

    def add(self, frame: Any, box: Box) -> int:
        """Also follow whatever is in this box of the last frame, for good. Returns its number."""
        tracker = Tracker(*self.linker.roster.method, threads=1)
        tracker.init(as_image(frame), box)
        self._by_hand[number := next(self.linker.roster.numbers)] = tracker, box
        return number

    def use_method(self, loss: Any, order: str | None = None) -> None:
        """Go on with another loss and order, in present and future tracks."""
        self.linker.roster.method = choose(loss, order)
        for tracker in self.trackers:
            tracker.use_method(*self.linker.roster.method)

    @property
    def trackers(self) -> list[Tracker]:
        """Those that carry an object at present."""
        carrying = [each.tracker for each in self.linker.trajectories if each.tracker]
        return carrying + [tracker for tracker, _ in self._by_hand.values()]

    def _viewpoint(self, image: Image, sketch: Sketch) -> Viewpoint:
        size, last = np.array(image.shape[1::-1]), self.linker.viewpoint
        if self._before is None:
            return Viewpoint(size)
        if image.shape == self._before[0].shape:
            return last.shifted(camera_shift(self._before[1], sketch, self.linker.boxes))
        self._before = None  # a tracker holds to one size of frame
        for each in self.linker.trajectories:
            each.tracker = None
        for tracker, box in self._by_hand.values():
            tracker.init(image, box * np.tile(size / last.size, 2))
        return last.resized(size)

    def _fit_to(self, image: Image) -> None:
        """A model's sizes may follow the frame's, and must not follow those of its parts."""
        shown_size = image.shape[1] * self._pixel_aspect, image.shape[0]
        if shown_size == self._shown_size:
            return
        self._shown_size = shown_size
        self._sized_detector = detector = self.detector.for_picture(*shown_size)
        if not self._scans_all:
            sizes = [least for least, _ in detector.size_ranges(*self._sizes)]
            grain = detector.models[np.argmin(sizes)].grain(min(sizes))
            self._scanner = Scanner(self._detect, min(sizes), grain)

    def _detect(self, image: Image) -> Detections:
        least = min(self.detector.thresholds) if self._threshold is None else self._threshold
        limits = *self._sizes, tuned.WEAK * least
        return detect_as_shown(self._sized_detector, image, self._pixel_aspect, *limits)

    def _link(self, image: Image, sketch: Sketch, found: Detections | None) -> None:
        """With our own detections, unless others are given."""
        linker, least = self.linker, self._threshold
        if found is None:
            self._fit_to(image)
            scanner = self._scanner
            found = scanner.scan(image, sketch, linker.boxes) if scanner else self._detect(image)
            usual = np.take(self.detector.thresholds, found.class_id)
        else:
            usual = np.full(len(found), OUTSIDE_THRESHOLD)
        by_hand = as_boxes([box for _, box in self._by_hand.values()])
        linker.link(image, found, usual if least is None else np.full(len(found), least), by_hand)
        for each, box in zip(linker.trajectories, linker.boxes.tolist()):
            if not each.tracker or each.missed or (each.is_covered and self._every > 1):
                continue
            if each.is_carried and self._every > 1:
                each.tracker.confirm(tuple(box))
            else:
                each.tracker = None

    def _carry(self, image: Image, starts: dict[Trajectory, Boxes]) -> None:
        """Let boosted trackers find the undetected objects, which last lay at `starts`."""
        frame, viewpoint = self.linker.frame, self.linker.viewpoint

        def carry(each: Trajectory) -> None:
            if not each.tracker and self._before and each.seen.frame == frame - 1:
                with contextlib.suppress(ValueError):  # it lies outside the frame
                    tracker = Tracker(*self.linker.roster.method, threads=1)
                    tracker.init(self._before[0], self._before[2].in_frame(starts[each]))
                    each.tracker = tracker
            if each.tracker:
                expected = viewpoint.in_frame(np.array(each.box))
                box = np.array(each.tracker.peek(image, tuple(expected.tolist())))
                # A new object's speed is unknown, so it may be anywhere in the window.
                is_near = each.hits < 3 or bool(iou(box, expected) > tuned.CARRY_OVERLAP)
                least = tuned.CARRY_MISSED if each.missed else tuned.CARRY
                each.is_carried = is_near and each.tracker.confidence > least
                if each.is_carried:
                    x, y = centres(viewpoint.in_scene(box)).tolist()
                    each.observe(x, y, tuned.CARRY_NOISE)

        wanted = []
        for each in starts:
            each.is_carried = False
            is_real = each.evidence > (tuned.LASTING_EVIDENCE if each.missed else tuned.WEAK_CREDIT)
            if is_real and each.seen.frame < frame and not (each.is_covered and each.missed):
                wanted.append(each)
        wanted.sort(key=lambda each: not each.tracker)
        run_all(carry, wanted[:_MOST_TRACKERS], self._threads)

    def _shown(self) -> list[Track]:
        tracks, roster = [], self.linker.roster
        for each, box in zip(self.linker.trajectories, map(tuple, self.linker.boxes.tolist())):
            most = tuned.MOST_CARRIED if each.is_carried else tuned.MOST_COVERED * each.is_covered
            if each.is_confirmed and each.missed <= min(each.evidence / 2, max(most, 1)):
                stretch, is_detected = each.stretch, each.seen.frame == self.linker.frame
                guess = each.tracker.confidence if each.tracker else 0.0
                score = each.seen.score if is_detected else guess
                number = roster.number(roster.identities[stretch])
                tracks.append(
                    Track(number, box, score, stretch.label, is_detected, stretch.class_id)
                )
        return tracks

    def _follow_by_hand(self, image: Image) -> list[Track]:
        tracks = []
        for number, (tracker, _) in self._by_hand.items():
            is_seen, box = tracker.update(image)
            self._by_hand[number] = tracker, box
            tracks += [Track(number, box, tracker.confidence, "object", False, -1)] * is_seen
        return tracks
