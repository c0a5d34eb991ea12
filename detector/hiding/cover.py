"""Keeping objects hidden through a video: each find is followed forward and backward in time."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from detector.hiding.doubts import Doubt, uncovered, worst_of
from detector.hiding.suspects import Findings, Hints, Suspects
from taylorboost.media.images import Image
from taylorboost.vision.boxes import (
    Boxes,
    area,
    around,
    as_boxes,
    centres,
    clipped,
    intersection,
    iou,
)
from taylorboost.vision.drawing import patches_over
from taylorboost.vision.flow import Thumbnail, find_look, follow_boxes, look_of

LEAST_REACH, REACH_GAIN, MOST_REACH = 4, 3, 60
"""For how many frames a find is followed: at least, for each sure find, and at most."""
LOOK_BACK = 90
"""The frames by which results come late."""
_SKETCH = 640
_SAME_OBJECT, _WITHIN, _SURE = 0.3, 0.9, 3.0
_MOST_ZOOM, _ALIKE, _LOOK_RATE = 1.2, 0.35, 0.1
_SURE_RIM = 0.15  # a moving head shows more from frame to frame than any one box holds
_GROWTH, _MOST_GROWTH = 0.02, 0.3  # of a patch, for each frame without a find
_SLIP = 2  # the further frames of reach that are lost where the flow loses hold
_MOST_FINDS, _SHRINKING, _DOUBT_AFTER = 6, 0.985, 8
_ENDED_CHANCE = 0.3  # that an object is still in view where its patch is given up
_UNSEEN_CHANCE = 0.2  # that a patch has slid off an object that was not seen for `MOST_REACH`

_Gap = tuple[int, Boxes, int, Boxes]


class Covered(NamedTuple):
    number: int
    boxes: Boxes
    doubt: Doubt | None


@dataclass
class _Held:
    """A frame whose patches may still grow."""

    number: int
    sketch: Thumbnail
    size: tuple[int, ...]
    sure: Boxes
    hints: list[Hints]
    """Doubtful only where no patch covers them."""
    boxes: list[Boxes] = field(default_factory=list)
    unseen: list[Hints] = field(default_factory=list)
    """Patches that may have slid off their objects."""


@dataclass
class _End:
    """One end of a trail, which moves away from its nearest find."""

    box: Boxes
    index: int
    """Of the frame, among all that were added."""
    unseen: int = 0
    slips: int = 0
    """The frames since the find in which the flow lost hold of it."""
    sides: np.ndarray | None = None
    """Those of the find. The flow's idea of size drifts, and must stay near them."""
    look: np.ndarray | None = None
    """Tells when the flow has stuck to the background, or gone with something else."""

    @property
    def patch(self) -> Boxes:
        growth = min(_GROWTH * (self.unseen + 3 * self.slips), _MOST_GROWTH)
        return around(centres(self.box), self.box[2:] * (1 + growth))


class _Trail:
    def __init__(self, box: Boxes, index: int, is_added: bool = False) -> None:
        self.head, self.tail = _End(box, index), _End(box, index)
        self.last: tuple[int, Boxes] | None = None
        """Its latest sure find."""
        self.evidence, self.is_added = _SURE * is_added, is_added
        self.has_met = False
        """Whether its tail has reached an earlier find."""

    def take(self, box: Boxes, sureness: float, index: int) -> None:
        """Weak finds never add up to a sure one, and a partly covered object shrinks slowly."""
        self.evidence = max(
            min(self.evidence + sureness**2, _MOST_FINDS * sureness**3), self.evidence
        )
        if sureness >= 1 or not self.is_added:  # the user knows better than a weak find
            sides = np.maximum(box[2:], _SHRINKING * self.head.box[2:])
            self.head = _End(around(centres(box), sides), index)

    def reaches_past(self, end: _End) -> bool:
        """What the user added is followed for as long as it can be."""
        if self.is_added:
            return end.slips < MOST_REACH
        return end.unseen + _SLIP * end.slips < min(
            LEAST_REACH + REACH_GAIN * self.evidence, MOST_REACH
        )


class Cover:
    """Gives each frame's patches some frames after `add` has taken it."""

    def __init__(self) -> None:
        self._held: deque[_Held] = deque()
        self._trails: list[_Trail] = []
        self._count = 0

    def add(self, number: int, image: Image, findings: Findings, added: Boxes) -> None:
        """The next frame, with what was found in it and what the user added."""
        found = findings.to_hide.merged()
        sure = found.boxes[found.sureness >= 1]
        now = _Held(
            number, Thumbnail.of(image, _SKETCH), image.shape[1::-1], sure, [*findings.hints]
        )
        if self._held:
            self._step([trail.head for trail in self._trails], self._held[-1], now, 1)
        now.boxes += [trail.head.box for trail in self._trails if trail.evidence >= _SURE]
        gaps = self._refresh(found)
        self._trails += [_Trail(box, self._count, is_added=True) for box in added]
        alive = []
        for trail in self._trails:
            if not _is_inside(trail.head.box, now.size):
                continue
            if trail.reaches_past(trail.head):
                alive.append(trail)
                self._mark(now, trail, trail.head)
            elif trail.evidence >= _SURE:
                now.hints.append(_hint("a patch ends", trail.head, _ENDED_CHANCE))
        now.boxes += list(findings.to_hide.boxes)
        self._trails = alive
        self._held.append(now)  # only now, or Ctrl-C could let out a frame without its patches
        self._count += 1
        self._follow_back()
        for gap in gaps:
            self._bridge(*gap)

    def release(self, kept: int) -> Iterator[Covered]:
        """The oldest frames, until only so many are held."""
        while len(self._held) > kept:
            held = self._held.popleft()
            boxes = as_boxes(held.boxes)
            hints = [uncovered(each, boxes) for each in held.hints]
            yield Covered(held.number, boxes, worst_of(hints + held.unseen))

    def _at(self, index: int) -> _Held:
        return self._held[index - self._count]

    @staticmethod
    def _step(ends: list[_End], start: _Held, stop: _Held, way: int) -> None:
        boxes, held = follow_boxes(start.sketch, stop.sketch, as_boxes([end.box for end in ends]))
        for end, box, is_held in zip(ends, boxes, held):
            most = _MOST_ZOOM ** (1 + end.unseen / MOST_REACH)
            end.sides = (end.box[2:] if end.sides is None else end.sides) * stop.size / start.size
            sides = box[2:].clip(end.sides / _MOST_ZOOM, end.sides * most)
            end.look = look_of(start.sketch, end.box) if end.look is None else end.look
            end.box, likeness = find_look(stop.sketch, around(centres(box), sides), end.look)
            if is_held := likeness > (_ALIKE if is_held else 2 * _ALIKE):
                end.look += _LOOK_RATE * (look_of(stop.sketch, end.box) - end.look)
            end.index += way
            end.unseen, end.slips = end.unseen + 1, end.slips + (not is_held)

    @staticmethod
    def _mark(frame: _Held, trail: _Trail, end: _End) -> None:
        patch, is_sure = end.patch, trail.evidence >= _SURE
        frame.boxes.append(around(centres(patch), patch[2:] * (1 + _SURE_RIM * is_sure)))
        unsure = end.slips if trail.is_added else end.unseen
        if is_sure and unsure > _DOUBT_AFTER:
            chance = _UNSEEN_CHANCE * unsure / MOST_REACH
            frame.unseen.append(_hint("a patch over an object that is not seen", end, chance))

    def _refresh(self, found: Suspects) -> list[_Gap]:
        """Let each find renew the trail that it lies on, or start one. Returns the gaps closed."""
        heads, bridges = as_boxes([trail.head.box for trail in self._trails]), []
        is_free, is_doubled = np.ones(len(heads), bool), np.zeros(len(heads), bool)
        patches = patches_over(found.boxes)
        for index, (box, sureness) in enumerate(zip(found.boxes, found.sureness)):
            overlaps = iou(heads, box)
            near = np.flatnonzero(is_free & (overlaps > _SAME_OBJECT))
            if len(near):
                own = max(near, key=lambda i: (self._trails[i].is_added, self._trails[i].evidence))
                is_doubled[near[overlaps[near] > 2 * _SAME_OBJECT]] = True
                trail, is_free[own], is_doubled[own] = self._trails[own], False, False
            elif (intersection(patches[:index], box) > _WITHIN * area(box)).any():
                continue  # a better find's trail covers it
            else:
                self._trails.append(trail := _Trail(box, self._count))
            trail.take(box, float(sureness), self._count)
            if sureness >= 1:
                bridges += self._gaps_before(trail, box)
                trail.last = self._count, box
        doubles = {id(self._trails[index]) for index in np.flatnonzero(is_doubled & is_free)}
        self._trails = [t for t in self._trails if t.is_added or id(t) not in doubles]
        return bridges

    def _follow_back(self) -> None:
        """A trail's tail goes further back as its evidence grows."""
        oldest = self._count - len(self._held)

        def goes_on(trail: _Trail) -> bool:
            return (
                not trail.has_met and trail.tail.index > oldest and trail.reaches_past(trail.tail)
            )

        going = self._trails
        while going := list(filter(goes_on, going)):
            index = max(trail.tail.index for trail in going)
            trails, earlier = [t for t in going if t.tail.index == index], self._at(index - 1)
            self._step([trail.tail for trail in trails], self._at(index), earlier, -1)
            for trail in trails:
                is_found = iou(earlier.sure, trail.tail.box).max(initial=0) > _SAME_OBJECT
                trail.has_met = not _is_inside(trail.tail.box, earlier.size)
                trail.has_met |= is_found and not trail.is_added
                if not trail.has_met:
                    self._mark(earlier, trail, trail.tail)
                    if trail.is_added and not goes_on(trail) and earlier.number > 0:
                        earlier.unseen.append(_hint("a patch begins", trail.tail, _ENDED_CHANCE))

    def _gaps_before(self, trail: _Trail, box: Boxes) -> list[_Gap]:
        """From the trail's own last sure find to this one; for a new trail, from those nearby."""
        gaps = []
        for other in [trail] if trail.last else self._trails:
            if other.last and other.evidence >= _SURE:
                (start, before), stop = other.last, self._count
                sizes = math.sqrt(area(before)), math.sqrt(area(box))
                distance = np.hypot(*(centres(box) - centres(before))) / max(sizes)
                is_near = distance < min(1 + (stop - start) / 2, 4) and max(sizes) < 2 * min(sizes)
                gaps += [(start, before, stop, box)] * bool(
                    1 < stop - start <= MOST_REACH and is_near
                )
        return gaps

    def _bridge(self, start: int, before: Boxes, stop: int, after: Boxes) -> None:
        """The flow may have lost a fast object, or gone with something that passed before it."""
        for index in range(max(start + 1, self._count - len(self._held)), stop):
            box = before + (after - before) * (index - start) / (stop - start)
            self._at(index).boxes.append(_End(box, index, min(index - start, stop - index)).patch)


def _hint(reason: str, end: _End, chance: float) -> Hints:
    return Hints(reason, end.box[None], np.array([chance]))


def _is_inside(box: Boxes, size: tuple[int, ...]) -> bool:
    return bool(area(clipped(box[None], *size))[0] > 0.05 * area(box))
