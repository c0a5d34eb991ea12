"""Keeping objects hidden through a video.

Detections become tracks as they do for counting, and the offline pass fills each track's gaps.
Wherever a track lacks detections, boosted trackers also extend it, forward and backward in time.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

import cv2
import numpy as np

from detector.hiding.findings import SUREST, Findings, Hints
from detector.hiding.patches import Patched, are_of
from taylorboost.media.decoding import Frame
from taylorboost.media.images import Image
from taylorboost.vision.boxes import Box, Boxes, area, around, as_boxes, centres, intersection, iou
from taylorboost.vision.drawing import patches_over
from taylorboost.vision.poses import boxes_of
from tracker.hiding.extension import Extension
from tracker.hiding.parameters import TRACKING, HidingParameters
from tracker.multiple.linking.camera import CameraPose
from tracker.multiple.linking.tracklet import Tracklet
from tracker.multiple.offline import Delay, OfflineTracker
from tracker.multiple.tracker import MultiTracker
from tracker.multiple.tracks import Moment

LOOK_BACK = 90
"""The frames by which results come late."""
_SMALL_SIDE = 640  # pixels along the longer side of the frames in which objects are followed
_SCORE_RANGE = (0.05, 0.95)  # onto which a sureness from 0 to `SUREST` is spread
_STARTING_SURENESS = 0.5  # from which a detection can start a tracklet
_SAME_OBJECT = 0.45  # IoU
_WITHIN = 0.9  # share of a box under a patch, from which that hides it
_SHORTEST_GAP = 3  # frames without a detection, from which they are followed backward too


def _score_of(sureness: np.ndarray | float) -> np.ndarray:
    return np.asarray(np.interp(sureness, (0, SUREST), _SCORE_RANGE))


@dataclass
class _Held:
    """A frame whose patches may still grow. Boxes are in the pixels of its small `image`."""

    number: int
    image: Image
    zoom: Boxes
    """From the frame's pixels to those."""
    seconds: float
    """That its distance from the frame before counts for."""
    camera_pose: CameraPose
    findings: Findings
    kept: Boxes
    """These two are in the frame's pixels."""
    sure: Boxes
    weak: Boxes
    followed: list[Boxes] = field(default_factory=list)
    added: list[Boxes] = field(default_factory=list)
    """Those that follow a box of the user's."""
    ends: list[Hints] = field(default_factory=list)
    """Doubtful unless another patch covers them."""
    unseen: list[Hints] = field(default_factory=list)
    """Patches that may have slid off their objects."""


@dataclass
class _Tail:
    """Where a track is extended backward. It goes further as the track's evidence grows."""

    tracklet: Tracklet | None
    """None for a box of the user's."""
    box: Boxes
    index: int
    """Of the frame that it has reached, among all that were added."""
    first_index: int = 0
    """Before which the track had a detection."""
    extension: Extension | None = None


class Cover:
    """Gives each frame's patches some frames after `add` has taken it."""

    def __init__(self, look_back: int = LOOK_BACK) -> None:
        self._parameters = HidingParameters()
        threshold = float(_score_of(_STARTING_SURENESS))
        tracker = MultiTracker(None, threshold=threshold, threads=1, parameters=TRACKING)
        self._offline = OfflineTracker(tracker, Delay(frames=look_back - 1))
        self._associator = tracker.associator
        self._held: deque[_Held] = deque()
        self._count = 0
        self._last_detected: dict[Tracklet, int] = {}
        """The index of each one's frame."""
        self._heads: dict[Tracklet, tuple[Extension, float]] = {}
        """The forward extensions, each with its reach in seconds."""
        self._added_heads: list[Extension] = []
        self._tails: list[_Tail] = []

    def add(self, frame: Frame, findings: Findings, added: Boxes, kept: Boxes) -> None:
        """The next frame: what was found in it, what the user added, and whom they keep."""
        image = self._small(frame.image)
        zoom = np.tile(np.divide(image.shape[1::-1], frame.image.shape[1::-1]), 2)
        found = findings.to_hide.merged()
        boxes = found.boxes * zoom
        seconds = min(frame.time - self._associator.time, self._parameters.longest_step)
        rows = np.column_stack([boxes, _score_of(found.sureness)])
        moments = self._offline.add(Frame(image, self._count, frame.time), detections=rows)
        now = _Held(
            number=frame.number,
            image=image,
            zoom=zoom,
            seconds=seconds,
            camera_pose=self._associator.camera_pose,
            findings=findings,
            kept=kept,
            sure=boxes[found.sureness >= 1],
            weak=boxes[(found.sureness < 1) & ~are_of(found.boxes, kept)],
        )
        self._start_extensions(now, added * zoom)
        self._extend_forward(now)
        self._added_heads += [Extension(image, box) for box in added * zoom]
        now.added += [self._with_rim(box) for box in added * zoom]
        self._repeat_weak(now)
        self._held.append(now)  # only now, or Ctrl-C could let out a frame without its patches
        self._count += 1
        self._extend_backward()
        self._fill_gaps(moments)

    def release(self, kept: int) -> Iterator[Patched]:
        """The oldest frames, until only so many are held. 0 ends the clip."""
        if not kept:
            self._fill_gaps(self._offline.finish())
        while len(self._held) > kept:
            held = self._held.popleft()
            ends, unseen = (
                [each._replace(boxes=each.boxes / held.zoom) for each in hints]
                for hints in (held.ends, held.unseen)
            )
            yield Patched.of(
                held.number,
                found=np.vstack([held.findings.to_hide.boxes, as_boxes(held.followed) / held.zoom]),
                added=as_boxes(held.added) / held.zoom,
                kept=held.kept,
                hints=[*held.findings.hints, *ends],
                own_doubts=unseen,
            )

    def _small(self, image: Image) -> Image:
        """All have one size, so that trackers go on through a change of the frames'."""
        size = np.array(image.shape[1::-1])
        size = np.maximum(np.rint(size * min(_SMALL_SIDE / size.max(), 1)), 1).astype(int)
        wanted = self._held[-1].image.shape[1::-1] if self._held else size.tolist()
        return np.asarray(cv2.resize(image, wanted, interpolation=cv2.INTER_AREA), np.uint8)

    def _at(self, index: int) -> _Held:
        return self._held[index - self._count]

    def _with_rim(self, box: Box | Boxes, growth: float = 0.0) -> Boxes:
        box = np.asarray(box)
        return around(centres(box), box[2:] * (1 + self._parameters.moving_rim + growth))

    def _reach(self, tracklet: Tracklet | None) -> float:
        """What the user added is followed for as long as it can be."""
        p = self._parameters
        if tracklet is None:
            return math.inf
        if tracklet.evidence < p.tracked_evidence:
            return 0.0
        return min(p.weak_reach + p.reach_gain * tracklet.evidence, p.longest_reach)

    def _start_extensions(self, now: _Held, added: Boxes) -> None:
        """Forward where a tracklet has just been missed, and backward where it has been found."""
        p, tracklets = self._parameters, self._associator.tracklets
        for each in tracklets:
            last, pose = self._last_detected.get(each), boxes_of(each.last.pose)
            if not each.misses:
                if last is None or self._count - last > _SHORTEST_GAP:
                    first = 0 if last is None else last + 1
                    self._tails.append(
                        _Tail(each, now.camera_pose.in_frame(pose), self._count, first)
                    )
                if each.last.score >= _score_of(1.0):
                    self._heads.pop(each, None)
                self._last_detected[each] = self._count
            elif each.misses == 1 and each not in self._heads and (reach := self._reach(each)):
                before = self._held[-1]
                box = before.camera_pose.in_frame(boxes_of(each.state.pose))
                has_tracker = len(self._heads) < p.most_trackers
                self._heads[each] = Extension(before.image, box, has_tracker), reach
        self._last_detected = {each: self._last_detected[each] for each in tracklets}
        self._tails += [_Tail(None, box, self._count) for box in added]

    def _extend_forward(self, now: _Held) -> None:
        p = self._parameters
        for tracklet, (head, reach) in list(self._heads.items()):
            head.step(now.image, now.seconds)
            if head.goes_on(reach, p):
                self._mark(now, head, tracklet)
            else:
                del self._heads[tracklet]
                now.ends += self._doubt_at_end(head, tracklet, "a patch ends")
        for head in list(self._added_heads):
            head.step(now.image, now.seconds)
            if head.goes_on(math.inf, p):
                self._mark(now, head, None)
            else:
                self._added_heads.remove(head)
                now.ends += self._doubt_at_end(head, None, "a patch ends")

    def _extend_backward(self) -> None:
        p, waiting = self._parameters, []
        trackers = sum(tail.extension is not None for tail in self._tails)
        for tail in self._tails:
            tail.first_index = max(tail.first_index, self._count - len(self._held))
            reach = self._reach(tail.tracklet)
            if reach and not tail.extension and tail.index > tail.first_index:
                has_tracker = trackers < p.most_trackers or not tail.tracklet
                tail.extension = Extension(self._at(tail.index).image, tail.box, has_tracker)
                trackers += 1
            self._step_back(tail, reach)
            may_grow = tail.tracklet and not tail.tracklet.has_ended and reach < p.longest_reach
            if may_grow and tail.index > tail.first_index:
                waiting.append(tail)
            elif tail.extension and not tail.tracklet and self._at(tail.index).number > 0:
                doubts = self._doubt_at_end(tail.extension, None, "a patch begins")
                self._at(tail.index).unseen += doubts
        self._tails = waiting

    def _step_back(self, tail: _Tail, reach: float) -> None:
        """A track's tail ends under an earlier sure detection's patch, whose own track goes on."""
        extension, p = tail.extension, self._parameters
        while extension and tail.index > tail.first_index and extension.goes_on(reach, p):
            seconds, tail.index = self._at(tail.index).seconds, tail.index - 1
            earlier = self._at(tail.index)
            extension.step(earlier.image, seconds)
            shared = intersection(patches_over(earlier.sure), extension.box).max(initial=0)
            if tail.tracklet and shared > _WITHIN * area(extension.box):
                tail.first_index = tail.index
            else:
                self._mark(earlier, extension, tail.tracklet)

    def _mark(self, frame: _Held, extension: Extension, tracklet: Tracklet | None) -> None:
        p = self._parameters
        (frame.followed if tracklet else frame.added).append(extension.grown_box(p))
        unsure = extension.unseen if tracklet else extension.lost
        is_seen = iou(frame.sure, extension.box).max(initial=0) > _SAME_OBJECT
        if unsure > p.doubt_after and self._is_sure(tracklet) and not is_seen:
            chance = np.array([p.unseen_chance * unsure / p.longest_reach])
            reason = "a patch over an object that is not seen"
            frame.unseen.append(Hints(reason, extension.box[None], chance))

    def _doubt_at_end(self, end: Extension, tracklet: Tracklet | None, reason: str) -> list[Hints]:
        p = self._parameters
        if self._is_sure(tracklet) and end.is_inside(p):
            return [Hints(reason, end.box[None], np.array([p.ended_chance]))]
        return []

    def _is_sure(self, tracklet: Tracklet | None) -> bool:
        return tracklet is None or tracklet.evidence >= self._parameters.sure_evidence

    def _repeat_weak(self, now: _Held) -> None:
        """Weak detections are too many for trackers. Their patches stay put for a moment."""
        p, seconds, later = self._parameters, 0.0, now
        for earlier in reversed(self._held):
            if (seconds := seconds + later.seconds) > p.weak_reach:
                break
            for source, target in ((earlier, now), (now, earlier)):
                boxes = target.camera_pose.in_frame(source.camera_pose.in_scene(source.weak))
                own = np.vstack([target.sure, target.weak])
                is_new = iou(boxes[:, None], own).max(axis=1, initial=0) < _SAME_OBJECT
                sides = boxes[is_new, 2:] * (1 + p.growth * seconds)
                target.followed += list(around(centres(boxes[is_new]), sides))
            later = earlier

    def _fill_gaps(self, moments: list[Moment]) -> None:
        """A tracker may have lost a fast object, or gone with something that passed before it."""
        for moment in moments:
            if moment.frame >= self._count - len(self._held):
                for track in moment.tracks:
                    growth = 0 if track.detected else self._parameters.most_growth
                    self._at(moment.frame).followed.append(self._with_rim(track.box, growth))
