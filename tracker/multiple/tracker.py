"""Following every object that a detector finds, each under a steady number."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from detector.detector import Detector, check_threshold
from taylorboost.boosting.losses import choose
from taylorboost.compute.threads import thread_count
from taylorboost.media.images import Image, as_image
from taylorboost.storage.files import PathLike
from taylorboost.vision.boxes import Box, as_boxes, iou
from taylorboost.vision.flow import Thumbnail, camera_shift
from taylorboost.vision.poses import CENTRE, sizes_of
from tracker.multiple.carrying import Carrier
from tracker.multiple.detecting import DetectionSource
from tracker.multiple.linking.associator import USUAL_FRAME_SECONDS, Associator
from tracker.multiple.linking.camera import CameraPose
from tracker.multiple.linking.linker import Linker
from tracker.multiple.parameters import Parameters
from tracker.multiple.tracks import ADDED_CLASS, Track, Tracks
from tracker.single.tracker import Tracker


class MultiTracker:
    """Follows every detected object. `update` answers at once, and `follow_clip` looks ahead.

    Args:
        model: As for `Detector.load`; a `Detector`; a function from a BGR picture to detections,
            in any form that `update` takes; or None if `update` gets the detections.
        loss: With `order`, the boosting of each object's own classifiers.
        min_size: With `max_size`, the objects' heights in pixels.
        threshold: The score that an object must reach at least once.
        detect_every: Run the detector on every Nth frame, and let trackers carry the objects
            between. By default it runs as often as the times and the objects' speeds require.
        scan_all: Whether to detect also where a frame has not changed.
        parameters: The tuned numbers, for the script that tunes them.
    """

    def __init__(
        self,
        model: PathLike | Sequence[PathLike] | Detector | Callable[[Image], Any] | None = "face",
        *,
        loss: Any = "laplace",
        order: str | None = None,
        min_size: float | None = None,
        max_size: float | None = None,
        threshold: float | None = None,
        detect_every: int | None = None,
        scan_all: bool = False,
        threads: int | None = None,
        parameters: Parameters | None = None,
    ) -> None:
        if not (model is None or callable(model) or isinstance(model, Detector)):
            model = Detector.load(model, threads)
        self.detector = model if isinstance(model, Detector) else None
        self._threads = self.detector.threads if self.detector else thread_count(threads)
        check_threshold(threshold)
        if self.detector:
            self.detector.size_ranges(min_size, max_size)
        if detect_every is not None and detect_every < 1:
            raise ValueError(f"detect_every must be at least 1, not {detect_every}")
        self.parameters = p = parameters or Parameters()
        self.source = DetectionSource(model, min_size, max_size, threshold, p.weak_share, scan_all)
        self.associator = Associator(p)
        self.linker = Linker(self.associator, p, choose(loss, order))
        self._carrier = Carrier(p, self._threads)
        self._detect_every, self._frames, self.last_id = detect_every, 0, 0
        self._added: dict[int, tuple[Tracker, Box]] = {}
        self._thumbnail: Thumbnail | None = None

    def update(
        self,
        frame: Any,
        detections: Any = None,
        *,
        time: float | None = None,
        pixel_aspect: float = 1.0,
    ) -> Tracks:
        """The objects in sight in the next frame. Tracks go on through a change of its size.

        Args:
            frame: As for `Detector.detect`.
            detections: What another detector found in it: a `Detections`, ours or supervision's,
                or rows of x, y, w, h and perhaps a score and a class number.
            time: The frame's, in seconds. Without it, frames are taken to come at 30 a second,
                and the detector runs on each.
            pixel_aspect: A pixel's width over its height, as the frame is shown.
        """
        image = as_image(frame)
        added = self.observe(image, detections, time, pixel_aspect)
        self.linker.link_online()
        self.linker.forget(before=self.associator.time)
        return Tracks(self._tracks_in_sight(image) + added)

    def add(self, frame: Any, box: Box) -> int:
        """Also follow whatever is in this box of the last frame, for good. Returns its number."""
        tracker = Tracker(*self.linker.method, threads=1)
        tracker.init(as_image(frame), box)
        self._added[number := self.new_id()] = tracker, box
        return number

    def use_method(self, loss: Any, order: str | None = None) -> None:
        """Go on with another loss and order, in present and future tracks."""
        self.linker.method = choose(loss, order)
        for tracker in self.trackers:
            tracker.use_method(*self.linker.method)

    @property
    def trackers(self) -> list[Tracker]:
        """Those that carry an object at present."""
        return [*self._carrier.trackers.values(), *(each for each, _ in self._added.values())]

    def new_id(self) -> int:
        self.last_id += 1
        return self.last_id

    def observe(
        self, image: Image, detections: Any, time: float | None, pixel_aspect: float
    ) -> list[Track]:
        """Extend the tracklets by one frame. Returns the tracks of the objects from `add`."""
        associator = self.associator
        given = None if detections is None else self.source.given(detections)
        now = self._checked_time(time)
        thumbnail = Thumbnail.of(image)
        associator.predict(now, self._camera_pose(image, thumbnail))
        added = self._follow_added(image)
        if given is None and self._is_detector_due(is_timed=time is not None):
            given = self.source.detect(image, thumbnail, associator.boxes, pixel_aspect)
        if given:
            found, thresholds = given
            if added:
                overlaps = iou(found.boxes[:, None], as_boxes([each.box for each in added]))
                is_free = overlaps.max(axis=1) < self.parameters.duplicate_overlap
                found, thresholds = found[is_free], thresholds[is_free]
            associator.update(image, found, thresholds)
            associator.retire()
            self._carrier.learn(image, associator)
        elif self._detect_every or not self.source.model:  # or else little moves
            self._carrier.carry(image, associator, self.linker.method)
        self._thumbnail, self._frames = thumbnail, self._frames + 1
        return added

    def forget_pictures(self) -> None:
        """Go on with nothing that was taken from earlier frames but the tracks themselves."""
        self._thumbnail, self._carrier = None, Carrier(self.parameters, self._threads)
        self.source.restart()
        self.linker.classifiers.clear()

    def end_tracks(self) -> None:
        """No object in a later frame continues one from an earlier frame."""
        self.associator.end_tracklets()
        self.linker = Linker(self.associator, self.parameters, self.linker.method)
        self.forget_pictures()

    def _checked_time(self, time: float | None) -> float:
        last = self.associator.time
        if time is None:
            return last + USUAL_FRAME_SECONDS if self._frames else 0.0
        if not last < time < math.inf:
            raise ValueError(f"a frame's time must be later than the last one's, and {time} is not")
        return time

    def _camera_pose(self, image: Image, thumbnail: Thumbnail) -> CameraPose:
        size, last = np.array(image.shape[1::-1]), self.associator.camera_pose
        if not self._frames:
            return CameraPose(size)
        if (size != last.size).any():
            self.forget_pictures()
            for tracker, box in self._added.values():
                tracker.init(image, box * np.tile(size / last.size, 2))
            return last.resized(size)
        if not self._thumbnail:
            return last
        return last.shifted(camera_shift(self._thumbnail, thumbnail, self.associator.boxes))

    def _is_detector_due(self, is_timed: bool) -> bool:
        p, associator = self.parameters, self.associator
        if not self.source.model:
            return False
        if self._detect_every or not is_timed:
            return self._frames % (self._detect_every or 1) == 0
        unseen = associator.time - associator.last_run
        if unseen + associator.frame_seconds / 2 >= p.detection_period:
            return True
        for each, speed in zip(associator.tracklets, associator.states.speed):
            is_fast = each.is_confirmed and speed * unseen > p.detection_step
            if not each.misses and (each.is_fresh or is_fast):
                return True
        return False

    def _tracks_in_sight(self, image: Image) -> list[Track]:
        p, associator, tracks = self.parameters, self.associator, []
        states, boxes = associator.states, associator.boxes
        spreads = np.sqrt(states.variance[CENTRE].max(axis=1)) / sizes_of(states.pose)
        carried = self._carrier.find_missed(image, associator, self.linker.method)
        for row, each in enumerate(associator.tracklets):
            box, score = carried.get(row, (boxes[row], each.last.score))
            is_likely = associator.last_run - each.last.time < p.shown_patience
            if each.is_covered:
                is_likely = spreads[row] < p.shown_spread
            is_likely &= each.confidence > p.shown_evidence and not each.last.is_at_border
            is_in_sight = not each.misses or row in carried or is_likely
            if each.is_linked and is_in_sight and not each.has_ended:
                each.id = each.id or self.new_id()
                label, class_id = each.object_class
                is_detected = each.detected == associator.time
                tracks.append(
                    Track(each.id, tuple(box.tolist()), score, label, is_detected, class_id)
                )
        return tracks

    def _follow_added(self, image: Image) -> list[Track]:
        tracks = []
        for number, (tracker, _) in self._added.items():
            is_seen, box = tracker.update(image)
            self._added[number] = tracker, box
            if is_seen:
                tracks.append(Track(number, box, tracker.confidence, "object", False, ADDED_CLASS))
        return tracks
