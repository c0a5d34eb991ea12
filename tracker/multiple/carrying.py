"""Carrying objects between detections, each by a boosted tracker of its own."""

from __future__ import annotations

import contextlib
from collections import deque
from typing import NamedTuple

import numpy as np

from taylorboost.boosting.losses import Loss
from taylorboost.compute.threads import run_all
from taylorboost.media.images import Image
from taylorboost.vision.boxes import Boxes, around, centres, iou
from taylorboost.vision.poses import boxes_of, poses_of
from tracker.multiple.linking.associator import Associator
from tracker.multiple.linking.camera import CameraPose
from tracker.multiple.linking.tracklet import Observation, Tracklet
from tracker.multiple.parameters import Parameters
from tracker.single.tracker import Tracker

_MOST_TRACKERS = 32  # bounds the time of a frame, however many objects are missed at once
_KNOWN_SPEED = 3  # observations, before which an object may be anywhere in the tracker's window


class CarriedBox(NamedTuple):
    box: Boxes
    confidence: float


class Carrier:
    """A tracker exists only while it is needed, and starts from its last detection."""

    def __init__(self, parameters: Parameters, threads: int) -> None:
        self._parameters, self._threads = parameters, threads
        self.trackers: dict[Tracklet, Tracker] = {}
        self._recent = deque[tuple[Image, CameraPose, float]](maxlen=2)
        """The last frames with detections, and their times."""
        self._has_carried = False
        """Whether frames without detections have come since the last of them."""

    def carry(self, image: Image, associator: Associator, method: tuple[Loss, str]) -> None:
        """In a frame without detections, let the trackers' boxes stand in for them."""
        p, self._has_carried = self._parameters, True
        rows = [row for row, each in enumerate(associator.tracklets) if not each.misses]
        found, observations = self._find(image, associator, rows, method, p.carry_confidence), []
        for row, (box, confidence) in found.items():
            pose = poses_of(associator.camera_pose.in_scene(box))
            noise = associator.motion.noise(pose) * p.carry_noise**2
            is_at_border = associator.tracklets[row].last.is_at_border
            observations.append(
                Observation(associator.time, pose, noise, confidence, False, is_at_border)
            )
        associator.observe(np.array(list(found), np.int64), observations)

    def find_missed(
        self, image: Image, associator: Associator, method: tuple[Loss, str]
    ) -> dict[int, CarriedBox]:
        """The objects that the detector has missed in plain view, by their tracklets' indices.

        They correct no motion, since a tracker tends to stay on whatever comes to hide its object.
        """
        p = self._parameters
        rows = [
            row
            for row, each in enumerate(associator.tracklets)
            if each.misses and not each.is_covered and each.evidence > p.carry_evidence
        ]
        return self._find(image, associator, rows, method, p.missed_carry_confidence)

    def _find(
        self,
        image: Image,
        associator: Associator,
        rows: list[int],
        method: tuple[Loss, str],
        least_confidence: float,
    ) -> dict[int, CarriedBox]:
        if not rows:
            return {}
        tracklets, expected = associator.tracklets, associator.boxes
        rows = sorted(rows, key=lambda row: tracklets[row] not in self.trackers)[:_MOST_TRACKERS]

        def find(row: int) -> CarriedBox | None:
            if not (tracker := self._tracker_of(tracklets[row], method)):
                return None
            box = np.array(tracker.peek(image, tuple(expected[row].tolist())))
            is_near = iou(box, expected[row]) > self._parameters.carry_overlap
            is_new = len(tracklets[row].observations) < _KNOWN_SPEED
            if tracker.confidence < least_confidence or not (is_near or is_new):
                return None
            return CarriedBox(around(centres(box), expected[row, 2:]), tracker.confidence)

        return {row: each for row, each in zip(rows, run_all(find, rows, self._threads)) if each}

    def learn(self, image: Image, associator: Associator) -> None:
        """After the detector ran. Trackers are kept only if they will soon be needed again."""
        boxes: dict[Tracklet, Boxes] = {}
        if self.trackers:
            boxes = dict(zip(associator.tracklets, associator.boxes))
        for tracklet, tracker in list(self.trackers.items()):
            if tracklet not in boxes or not (tracklet.misses or self._has_carried):
                del self.trackers[tracklet]
            elif not (tracklet.misses or tracklet.is_covered):
                box = tuple(boxes[tracklet].tolist())
                tracker.peek(image, box)
                tracker.confirm(box)
        self._has_carried = False
        # A copy, because the caller may draw on its frame.
        self._recent.append((image.copy(), associator.camera_pose, associator.time))

    def _tracker_of(self, tracklet: Tracklet, method: tuple[Loss, str]) -> Tracker | None:
        for image, camera_pose, time in self._recent:
            if tracklet not in self.trackers and tracklet.last.time == time:
                with contextlib.suppress(ValueError):  # the box lies outside the frame
                    tracker = Tracker(*method, threads=1)
                    tracker.init(image, camera_pose.in_frame(boxes_of(tracklet.state.pose)))
                    self.trackers[tracklet] = tracker
        return self.trackers.get(tracklet)
