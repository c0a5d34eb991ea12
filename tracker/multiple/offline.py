"""Offline tracking: each frame's tracks as they are known some seconds later.

By then tracklets are linked with their future in view, gaps are filled, boxes are smoothed, and
passing false alarms are dropped.
"""

from __future__ import annotations

import logging
import math
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from taylorboost.media.video import Clip, Frame
from taylorboost.storage.files import PathLike
from taylorboost.vision.poses import CENTRE, Floats, boxes_of, sizes_of
from tracker.multiple.linking.camera import CameraPose
from tracker.multiple.linking.tracklet import Tracklet
from tracker.multiple.parameters import Parameters
from tracker.multiple.tracker import MultiTracker
from tracker.multiple.tracks import Moment, Track, Tracks

log = logging.getLogger(__name__)

_WINDOW = 7  # observations to either side that smooth a box
_LEAST_LONE = 5  # detections without a match, from which the user is warned
_LONE_A_CONTINUED = 2  # and for each that was continued, since false alarms are lone too
_EVIDENCE_A_FRAME = 0.1  # that a track needs in a clip too short to give the usual amount


class Delay(NamedTuple):
    """The most by which results come late."""

    seconds: float = math.inf
    frames: float = math.inf

    @classmethod
    def of(cls, clip: Clip) -> Delay:
        """A stream's frames may have to wait in memory, and a live source's rows are awaited."""
        if clip.is_live:
            return cls(seconds=3.0, frames=25)
        return cls(frames=130) if clip.is_stream else cls()


class OpenFrame(NamedTuple):
    number: int
    time: float
    camera_pose: CameraPose
    added: list[Track]


class OfflineTracker:
    """`add` and `finish` give the frames that are settled, in order. Memory stays flat.

    Without a `delay`, the clip's kind decides it.
    """

    def __init__(self, tracker: MultiTracker, delay: Delay | None = None) -> None:
        self.tracker, self._delay = tracker, delay
        self._open: deque[OpenFrame] = deque()
        self._frames = 0

    def add(self, frame: Frame, clip: Clip | None = None, detections: Any = None) -> list[Moment]:
        """The next frame of this clip. `detections` are as for `MultiTracker.update`."""
        tracker, p = self.tracker, self.tracker.parameters
        pixel_aspect = clip.pixel_aspect if clip else 1.0
        delay = self._delay or (Delay.of(clip) if clip else Delay())
        added = tracker.observe(frame.image, detections, frame.time, pixel_aspect)
        self._open.append(
            OpenFrame(frame.number, frame.time, tracker.associator.camera_pose, added)
        )
        self._frames += 1
        seconds = min(p.longest_gap + p.look_ahead, delay.seconds)
        if len(self._open) > delay.frames:
            seconds = min(seconds, frame.time - self._open[0].time)
        foreseen = min(seconds, delay.frames * tracker.associator.frame_seconds)
        tracker.linker.link_offline(until=frame.time - min(p.look_ahead, foreseen / 2))
        moments = []
        while frame.time - self._open[0].time >= seconds:
            moments.append(self._settle())
        return moments

    def finish(self) -> list[Moment]:
        """Settle every frame. Any later ones start with no object known."""
        self.tracker.linker.link_offline(until=math.inf)
        moments = [self._settle() for _ in range(len(self._open))]
        self.tracker.end_tracks()
        return moments

    def follow(self, frames: Iterable[Frame], clip: Clip | None = None) -> Iterator[Moment]:
        """`add` each, and `finish`, also after Ctrl-C."""
        try:
            for frame in frames:
                yield from self.add(frame, clip)
        except KeyboardInterrupt:
            yield from self.finish()
            raise
        yield from self.finish()
        self.warn_if_unlinked()

    def warn_if_unlinked(self) -> None:
        """Objects that move too far between frames give detections, but no paths."""
        lone = self.tracker.associator.lone_detections
        continued = self.tracker.associator.continued_detections
        if lone >= max(_LEAST_LONE, _LONE_A_CONTINUED * continued):
            log.warning(
                "%d clear detections could not be linked to the frame before or after, so objects "
                "may be missing; those that move too far between frames need a higher frame rate",
                lone,
            )

    def _settle(self) -> Moment:
        tracker, frame, tracks = self.tracker, self._open.popleft(), Tracks()
        needed = min(tracker.parameters.offline_evidence, _EVIDENCE_A_FRAME * self._frames)
        for each in tracker.linker.tracks:
            if each.observations[0].time <= frame.time <= _end_of(each) and each.evidence >= needed:
                each.id = each.id or tracker.new_id()
                each.reported_class = each.reported_class or each.object_class
                box = frame.camera_pose.in_frame(
                    boxes_of(_smoothed(each, frame.time, tracker.parameters))
                )
                nearest = each.observations[
                    min(each.index_at(frame.time), len(each.observations) - 1)
                ]
                is_detected = nearest.is_detected and nearest.time == frame.time
                label, class_id = each.reported_class
                tracks.append(
                    Track(each.id, tuple(box.tolist()), nearest.score, label, is_detected, class_id)
                )
        tracker.linker.forget(before=frame.time)
        size = tuple(frame.camera_pose.size.tolist())
        return Moment(frame.number, frame.time, size, Tracks(tracks + frame.added))


def follow_clip(
    path: PathLike, tracker: MultiTracker, rate: float | None = None
) -> Iterator[Moment]:
    """Each frame's tracks in a video or a folder of frames, mended by what later frames show.

    `rate` gives the frames a second, in place of the clip's own times.
    """
    clip = Clip(path, rate=rate)
    yield from OfflineTracker(tracker).follow(clip, clip)
    clip.require_whole()


def _end_of(track: Tracklet) -> float:
    """One that was never missed lasts to the end of the clip, past the detector's last run."""
    return track.last.time if track.misses or track.has_ended else math.inf


def _smoothed(track: Tracklet, time: float, parameters: Parameters) -> Floats:
    """The pose on a line through the nearest observations. In a gap, both its ends count."""
    after = min(track.index_at(time), len(track.observations) - 1)
    near = track.observations[max(after - _WINDOW, 0) : after + _WINDOW + 1]
    offsets = np.array([each.time - time for each in near])
    poses, noise = np.array([each.pose for each in near]), np.array([each.noise for each in near])
    gap = offsets[offsets <= 0].max(), offsets[offsets >= 0].min(initial=offsets[-1])
    distances = np.maximum(gap[0] - offsets, offsets - gap[1])
    speed = 0.0
    if len(near) > 1:
        travel = math.hypot(*(poses[-1] - poses[0])[CENTRE]) / sizes_of(poses[0])
        speed = travel / (offsets[-1] - offsets[0])
    sharpness = 1 / parameters.smoothing_seconds**2 + (speed / parameters.smoothing_travel) ** 2
    widths = np.array([1, 1, parameters.size_smoothing, parameters.size_smoothing])
    weights = np.exp(-sharpness / 2 * (distances[:, None] / widths) ** 2) / noise
    weights /= weights.sum(axis=0)
    middle = offsets @ weights
    deviations = offsets[:, None] - middle
    slope = (weights * deviations * poses).sum(axis=0) / (
        (weights * deviations**2).sum(axis=0) + 1e-9
    )
    return (weights * poses).sum(axis=0) - slope * middle
