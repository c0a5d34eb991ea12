"""From tracks to crossings and stays."""

from __future__ import annotations

import collections
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import cv2
import numpy as np

from taylorboost.vision.boxes import Box
from tracker.counting.layout import Layout, Points
from tracker.multiple.parameters import Parameters
from tracker.multiple.tracks import Track

MARGIN = 0.25  # of an object's shorter side, by which it must pass a line or edge to have crossed
SETTLED = 1.0  # seconds after which an object is in a zone, however near the edge it stands
FORGOTTEN = Parameters.longest_gap + 2  # seconds after which a missing object cannot come back
_HEADING_TRAVEL = 0.5  # of an object's longer side, over which its heading is taken
_NEAR_EDGE = 0.5  # of a box's side; nearer to the frame's edge, it is coming or going there

Place = tuple[float, float]


class Event(NamedTuple):
    event: str
    """"cross" or "stay"."""
    name: str
    """Of the line or zone."""
    id: int
    label: str
    frame: int
    time: float
    """When the object crossed, or when its stay began."""
    direction: str | None = None
    """"left" or "right"; or, over a line that is more level than upright, "up" or "down"."""
    seconds: float | None = None


class Instant(NamedTuple):
    frame: int
    time: float


@dataclass
class Side:
    """Where an object is with regard to one line or zone."""

    is_beyond: bool
    """For a zone: inside."""
    since: Instant
    changed: Instant | None = None
    """When it came to the other side, if it is there but not yet far enough."""
    went_through: bool = False
    """Whether it got there between the line's ends."""
    has_crossed: bool = False


@dataclass
class Visitor:
    id: int
    label: str
    box: Box
    seen: Instant
    milestones: list[Box]
    """Its last one or two boxes that lie some way apart, from which its heading is taken."""
    arrived: Instant | None
    """When it was first seen, until it is known whether it came in over the frame's edge."""
    sides: dict[str, Side] = field(default_factory=dict)


def directions(line: Points) -> tuple[str, str]:
    """Of a crossing away from the side that is called beyond, and of one toward it."""
    (x1, y1), (x2, y2) = line
    if abs(x2 - x1) > abs(y2 - y1):
        return ("up", "down") if x2 > x1 else ("down", "up")
    return ("right", "left") if y2 > y1 else ("left", "right")


def _beyond(line: Iterable[Place], place: Place) -> float:
    """The signed distance from the endless line through two points."""
    (x1, y1), (x2, y2) = line
    across = (x2 - x1) * (place[1] - y1) - (y2 - y1) * (place[0] - x1)
    return across / (math.hypot(x2 - x1, y2 - y1) or 1)


def _passes_between(line: Points, start: Place, end: Place) -> bool:
    """Whether the endless line through two places has one end of `line` on either side."""
    first, second = (_beyond((start, end), point) for point in line)
    return first * second <= 0


def _outlines_of(layout: Layout) -> dict[str, np.ndarray]:
    return {name: np.array(zone, np.float32) for name, zone in layout.zones.items()}


class Counter:
    """Counts crossings of lines, and times stays in zones. Whoever hovers on one counts once.

    Args:
        lines: Names and their `x1, y1, x2, y2`; or a list of such, which are then numbered.
        zones: Likewise, each with three or more corners.
        size: The frames' width and height. With it, a box that reaches beyond them stands at
            their edge.

    Attributes:
        crossings: How many there were, by line, direction and class.
        stays: How many have ended, by zone and class.
        seconds: The sum of their lengths, likewise.
        occupancy: How many objects are in each zone now.
    """

    def __init__(self, lines: Any = (), zones: Any = (), size: Any = None) -> None:
        self.crossings: collections.Counter[tuple[str, str, str]] = collections.Counter()
        self.stays: collections.Counter[tuple[str, str]] = collections.Counter()
        self.seconds: dict[tuple[str, str], float] = collections.defaultdict(float)
        self._visitors: dict[int, Visitor] = {}
        self._now, self._step = Instant(-1, math.nan), 0.0
        self._is_running = False
        self.layout = Layout.of(lines, zones, size)
        self.occupancy = dict.fromkeys(self.layout.zones, 0)
        self._outlines = _outlines_of(self.layout)

    def resize(self, size: tuple[int, ...]) -> None:
        """Go on with frames of another width and height, to which the shapes are scaled."""
        zoom = np.tile(np.divide(size, self.layout.size or size), 2)
        for each in self._visitors.values():
            each.box, *each.milestones = (tuple(zoom * box) for box in (each.box, *each.milestones))
        self.layout = self.layout.fitted(size)
        self._outlines = _outlines_of(self.layout)

    def update(self, tracks: Iterable[Track], time: float, frame: int | None = None) -> list[Event]:
        """The events that the tracks of the next frame, at `time` seconds, have settled."""
        if self._now.time < time:
            self._step = min(time - self._now.time, 2 * self._step or math.inf)
        self._now = now = Instant(self._now.frame + 1 if frame is None else frame, time)
        self.occupancy, events = dict.fromkeys(self.occupancy, 0), []
        for track in tracks:
            if track.id not in self._visitors:
                arrived = now if self._is_running else None
                self._visitors[track.id] = Visitor(
                    track.id, "", track.box, now, [track.box], arrived
                )
            visitor = self._visitors[track.id]
            visitor.label = track.label
            events += self._note_heading(visitor, track.box)
            place, margin = self._place_of(track.box), MARGIN * min(track.box[2:])
            for name in self.layout.lines:
                events += self._at_line(visitor, name, place, margin)
            for name in self.layout.zones:
                events += self._at_zone(visitor, name, place, margin)
                self.occupancy[name] += visitor.sides[name].is_beyond
            visitor.box, visitor.seen = track.box, now
        self._is_running = True
        return events + self._dismiss(seen_before=time - FORGOTTEN)

    def finish(self) -> list[Event]:
        """The events of the objects that are still there at the end, which are then forgotten."""
        self.occupancy, self._is_running = dict.fromkeys(self.occupancy, 0), False
        return self._dismiss(seen_before=math.inf)

    def _place_of(self, box: Box) -> Place:
        """The middle of its lower edge, where it stands on the ground."""
        x, y = box[0] + box[2] / 2, box[1] + box[3]
        if size := self.layout.size:
            x, y = min(max(x, 0), size[0] - 1), min(max(y, 0), size[1] - 1)
        return float(x), float(y)

    def _note_heading(self, visitor: Visitor, box: Box) -> list[Event]:
        """Once a new object's heading is known, the lines that it crossed on its way in."""
        last = visitor.milestones[-1]
        if math.dist(self._place_of(box), self._place_of(last)) < _HEADING_TRAVEL * max(last[2:]):
            return []
        arrived, visitor.arrived, visitor.milestones = visitor.arrived, None, [last, box]
        if not arrived or not (edge := self._edge_beyond(last, inner=box)):
            return []
        return self._cross_unseen(visitor, edge, self._place_of(last), arrived)

    def _edge_beyond(self, box: Box, inner: Box) -> Place | None:
        """Where the path from `inner` through `box` meets the frame's edge, if the box is near it.

        An object is found only once it is well in view, and its feet may by then be past a line.
        """
        place = np.array(self._place_of(box))
        heading = place - self._place_of(inner)
        axis = int(np.abs(heading).argmax())
        if not heading[axis]:
            return None
        edge, room = 0.0, box[axis]
        if heading[axis] > 0:
            edge = (self.layout.size or (math.inf, math.inf))[axis] - 1
            room = edge - box[axis] - box[2 + axis]
        if room > max(_NEAR_EDGE * box[2 + axis], abs(heading[axis]) / 2):
            return None
        x, y = (place + heading * (edge - place[axis]) / heading[axis]).tolist()
        return x, y

    def _cross_unseen(
        self, visitor: Visitor, start: Place, end: Place, when: Instant
    ) -> list[Event]:
        events = []
        for name, line in self.layout.lines.items():
            is_beyond = _beyond(line, end) > 0
            if (_beyond(line, start) > 0) != is_beyond and _passes_between(line, start, end):
                events.append(self._count_crossing(visitor, name, is_beyond, when))
        return events

    def _at_line(self, visitor: Visitor, name: str, place: Place, margin: float) -> list[Event]:
        distance = _beyond(line := self.layout.lines[name], place)
        side = visitor.sides.setdefault(name, Side(distance > 0, self._now))
        if (distance > 0) == side.is_beyond:
            side.changed = None
            return []
        if not side.changed:
            side.changed = self._now
            side.went_through = _passes_between(line, self._place_of(visitor.box), place)
        return self._cross(visitor, name) if abs(distance) > margin else []

    def _cross(self, visitor: Visitor, name: str) -> list[Event]:
        side = visitor.sides[name]
        when, side.changed, side.is_beyond = side.changed, None, not side.is_beyond
        if not (when and side.went_through):
            return []
        side.has_crossed = True
        return [self._count_crossing(visitor, name, side.is_beyond, when)]

    def _count_crossing(self, visitor: Visitor, name: str, is_beyond: bool, when: Instant) -> Event:
        direction = directions(self.layout.lines[name])[is_beyond]
        self.crossings[name, direction, visitor.label] += 1
        return Event("cross", name, visitor.id, visitor.label, when.frame, when.time, direction)

    def _at_zone(self, visitor: Visitor, name: str, place: Place, margin: float) -> list[Event]:
        depth = cv2.pointPolygonTest(outline := self._outlines[name], place, True)
        side = visitor.sides.setdefault(name, Side(False, self._now))
        if (depth >= 0) == side.is_beyond:
            side.changed = None
            return []
        side.changed = side.changed or self._now
        if side.is_beyond:
            return [self._leave(visitor, name, side.changed.time)] if -depth > margin else []
        narrow = cv2.contourArea(outline) / cv2.arcLength(outline, True) / 2
        if depth > min(margin, narrow) or self._now.time - side.changed.time >= SETTLED:
            visitor.sides[name] = Side(True, side.changed)
        return []

    def _leave(self, visitor: Visitor, name: str, time: float) -> Event:
        since = visitor.sides[name].since
        visitor.sides[name] = Side(False, self._now)
        self.stays[name, visitor.label] += 1
        self.seconds[name, visitor.label] += time - since.time
        return Event("stay", name, visitor.id, visitor.label, *since, seconds=time - since.time)

    def _dismiss(self, seen_before: float) -> list[Event]:
        events = []
        for visitor in [each for each in self._visitors.values() if each.seen.time < seen_before]:
            for name, side in visitor.sides.items():
                if name in self.layout.zones and side.is_beyond:
                    end = side.changed.time if side.changed else visitor.seen.time + self._step
                    events.append(self._leave(visitor, name, end))
            # One that is still in view, or is lost in the middle of it, has gone over no edge.
            has_left = visitor.seen != self._now and len(visitor.milestones) > 1
            edge = self._edge_beyond(visitor.box, inner=visitor.milestones[0]) if has_left else None
            for name in self.layout.lines:
                side = visitor.sides[name]
                if side.changed and (edge or not side.has_crossed):
                    events += self._cross(visitor, name)
            if edge:
                events += self._cross_unseen(
                    visitor, self._place_of(visitor.box), edge, visitor.seen
                )
            del self._visitors[visitor.id]
        return events
