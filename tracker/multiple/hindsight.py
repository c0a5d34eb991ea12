"""A clip's tracks as they are known a few seconds later: joined, without gaps, and smooth."""

from __future__ import annotations

import math
import operator
import weakref
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from taylorboost.media.video import Clip, Frame
from taylorboost.storage.files import PathLike
from tracker.multiple import parameters as tuned
from tracker.multiple.linking.identities import Identity, Roster
from tracker.multiple.linking.trajectory import Stretch
from tracker.multiple.linking.viewpoint import Viewpoint
from tracker.multiple.tracker import MultiTracker
from tracker.multiple.tracks import Track, Tracks

DELAY = tuned.MOST_HIDDEN + tuned.LOOK_AHEAD + 10
"""The frames by which results come late."""
LIVE_DELAY = 25
"""Those by which a live source's do. Counts on the benchmark's clips gain little from more."""
LIVE_SECONDS = 3.0
"""The most that a live source's results come late, however few its frames."""
_REACH = 8  # points of a path, to either side, that smooth it

Point = tuple[int, float, float, float, float, float, bool]
"""The frame, centre and sides in the scene, the score, and whether the detector gave them."""


class Moment(NamedTuple):
    frame: int
    time: float
    size: tuple[int, ...]
    """The frame's width and height."""
    tracks: Tracks


def follow_clip(path: PathLike, tracker: MultiTracker) -> Iterator[Moment]:
    """Each frame's tracks in a video or a folder of frames, mended by what later frames show."""
    yield from follow_frames(tracker, clip := Clip(path), clip)
    clip.require_whole()


def follow_frames(
    tracker: MultiTracker,
    frames: Iterable[Frame],
    clip: Clip | None = None,
    ids: Iterator[int] | None = None,
) -> Iterator[Moment]:
    """As `follow_clip`, for frames of this clip. New tracks take their ids from `ids`, if given."""
    hindsight, waiting = Hindsight(tracker, ids), deque[tuple[int, float, tuple[int, ...]]]()

    def dated(settled: list[Tracks]) -> Iterator[Moment]:
        return (Moment(*waiting.popleft(), tracks) for tracks in settled)

    try:
        for image, number, time in frames:
            tracker.update(image, pixel_aspect=clip.pixel_aspect if clip else 1.0)
            waiting.append((number, time, image.shape[1::-1]))
            delay = DELAY
            if clip and clip.is_live:
                recent = sum(time - earlier < LIVE_SECONDS for _, earlier, _ in waiting)
                delay = min(recent, LIVE_DELAY)
            yield from dated(hindsight.add(delay))
    except KeyboardInterrupt:
        yield from dated(hindsight.finish())
        raise
    yield from dated(hindsight.finish())


class Hindsight:
    """Call `add` after each `tracker.update`, and `finish` after the last. Memory stays flat.

    Both give the `Tracks` of the frames that are settled, in order.
    """

    def __init__(self, tracker: MultiTracker, ids: Iterator[int] | None = None) -> None:
        self._linker, self._roster = tracker.linker, Roster(tracker.linker.roster.method)
        if ids:
            self._roster.numbers = ids  # type: ignore[assignment]
        self._undecided: dict[Stretch, list[Point]] = {}
        self._replaced = weakref.WeakSet[Stretch]()
        self._paths: dict[Identity, list[Point]] = {}
        self._viewpoints: deque[tuple[int, Viewpoint]] = deque()

    def add(self, delay: int = DELAY) -> list[Tracks]:
        """The last `delay` frames stay open."""
        frame = self._linker.frame
        self._viewpoints.append((frame, self._linker.viewpoint))
        for each in self._linker.trajectories:
            path, seen = self._path_of(each.stretch), each.seen
            if seen.frame == frame:
                path.append((*seen[:6], True))
            elif each.tracker and each.is_carried and not each.missed:
                sides = each.width, each.height
                path.append((frame, each.x, each.y, *sides, each.tracker.confidence, False))
        self._decide(frame - min(tuned.LOOK_AHEAD, delay // 2))
        return list(self._settle(delay))

    def finish(self) -> list[Tracks]:
        self._decide(self._linker.frame + 1)
        return list(self._settle(0))

    def _path_of(self, stretch: Stretch) -> list[Point]:
        if stretch in self._replaced:  # its detections since then are of some other object
            if stretch.is_lost:
                return []
            self._replaced.remove(stretch)
        if identity := self._roster.identities.get(stretch):
            return self._paths.setdefault(identity, [])
        return self._undecided.setdefault(stretch, [])

    def _decide(self, until: int) -> None:
        """Find the identities of the stretches that began before this frame, oldest first."""
        for each in [s for s in self._undecided if not s.is_confirmed]:
            if each.ended is not None:
                del self._undecided[each]
            else:  # it may stay doubtful for days
                self._undecided[each] = [p for p in self._undecided[each] if p[0] >= until]
        waiting = {s: path[0][0] for s, path in self._undecided.items() if s.is_confirmed and path}
        for start in sorted({start for start in waiting.values() if start < until}):
            due = [each for each in waiting if waiting[each] == start]
            ends = {each: s for s, each in self._roster.identities.items()}
            # One that begins after these have ended may go on from them, and is no rival.
            end = max(each.last[-1].frame for each in due)
            rivals = [each for each in waiting if start < waiting[each] <= end]
            self._replaced.update(self._roster.admit(due, rivals))
            for each in due:
                path = self._paths.setdefault(identity := self._roster.identities[each], [])
                if (old := ends.get(identity)) and old.serial != each.follows:
                    path[:] = [p for p in path if p[0] <= min(old.last[-1].frame, start - 1)]
                path += self._undecided.pop(each)
        self._roster.forget(until)

    def _settle(self, kept: int) -> Iterator[Tracks]:
        while len(self._viewpoints) > kept:
            frame, viewpoint = self._viewpoints.popleft()
            tracks = Tracks()
            for identity, path in list(self._paths.items()):
                if not path or path[-1][0] < frame:
                    del self._paths[identity]
                elif path[0][0] <= frame and self._is_real(identity):
                    while len(path) > _REACH and path[_REACH][0] < frame:
                        del path[0]
                    box, score, is_detected = _smoothed(path[: 2 * _REACH + 1], frame)
                    shown, last = tuple(viewpoint.in_frame(box).tolist()), identity.stretch
                    number = self._roster.number(identity)
                    tracks.append(
                        Track(number, shown, score, last.label, is_detected, last.class_id)
                    )
            yield tracks

    def _is_real(self, identity: Identity) -> bool:
        """A very short clip cannot give much evidence."""
        return identity.evidence >= min(tuned.LASTING_EVIDENCE, 0.1 * self._linker.frame)


def _smoothed(points: list[Point], frame: int) -> tuple[np.ndarray, float, bool]:
    """The box on a line through the nearest points, and the frame's own score, if it has one."""
    before = max(point[0] for point in points if point[0] <= frame)
    after = min(point[0] for point in points if point[0] >= frame)
    sums, own = [0.0] * 10, (0.0, False)
    for time, x, y, width, height, score, is_detected in points:
        own = (score, is_detected) if time == frame else own
        nearness = math.exp(-((max(before - time, time - after) / tuned.SMOOTHING) ** 2) / 8)
        slow, t = nearness * (score + 0.01), float(time - frame)
        w = slow * nearness**3  # places change faster than sizes
        terms = w, w * t, w * t * t, w * x, w * y, w * t * x, w * t * y
        sums = list(map(operator.add, sums, (*terms, slow, slow * width, slow * height)))
    t, tt, x, y, tx, ty = (each / sums[0] for each in sums[1:7])
    lever, width, height = t / (tt - t * t + 1e-6), sums[8] / sums[7], sums[9] / sums[7]
    x, y = x - lever * (tx - t * x), y - lever * (ty - t * y)
    return np.array([x - width / 2, y - height / 2, width, height]), *own
