"""The centres and speeds along a path, in pixels or in metres."""

from __future__ import annotations

import argparse
import collections
import math
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from taylorboost.jobs import cli

if TYPE_CHECKING:
    from tracker.keyframes.paths import Point

_HALF_WINDOW = 0.05  # seconds to either side over which a speed is taken; at least one frame


class Scale(NamedTuple):
    """Two points in the picture, and the metres between them."""

    x1: float
    y1: float
    x2: float
    y2: float
    metres: float


def scale(text: str) -> Scale:
    """From `X1,Y1,X2,Y2,METRES`. A last `m` is allowed, and so are `=` or `:` before the metres."""
    values = cli.numbers(text.lower().removesuffix("m").replace("=", ",").replace(":", ","))
    if len(values) != len(Scale._fields):
        raise argparse.ArgumentTypeError(f"expected X1,Y1,X2,Y2,METRES, not {text!r}")
    if values[:2] == values[2:4] or values[4] <= 0:
        raise argparse.ArgumentTypeError(f"{text!r} needs two points apart, and metres above 0")
    return Scale(*values)


class Ruler(NamedTuple):
    """What one pixel measures, across and down."""

    across: float
    down: float
    unit: str

    @classmethod
    def of(cls, scale: Scale | None, pixel_aspect: float) -> Ruler:
        if not scale:
            return cls(1.0, 1.0, "px")
        shown = math.hypot((scale.x2 - scale.x1) * pixel_aspect, scale.y2 - scale.y1)
        return cls(scale.metres * pixel_aspect / shown, scale.metres / shown, "m")

    def centre_of(self, point: Point) -> tuple[float, float]:
        x, y = point.centre
        return x * self.across, y * self.down


class Measured(NamedTuple):
    point: Point
    centre: tuple[float, float]
    speed: float | None
    """In units a second; None where the object is lost."""


def measured(by_frame: Iterable[list[Point]], ruler: Ruler) -> Iterator[list[Measured]]:
    """Each frame's points with their speeds, which come a few frames late."""
    window: collections.deque[list[Point]] = collections.deque()
    waiting = 0  # the last so many frames of the window have not been given yet

    def next_frame() -> list[Measured]:
        nonlocal waiting
        now = len(window) - waiting
        waiting -= 1
        while now > 1 and window[1][0].time <= window[now][0].time - _HALF_WINDOW:
            window.popleft()
            now -= 1
        return [
            Measured(path[now], ruler.centre_of(path[now]), _speed(path, now, ruler))
            for path in zip(*window)
        ]

    try:
        for points in by_frame:
            window.append(points)
            waiting += 1
            while waiting > 1 and points[0].time >= window[-waiting][0].time + _HALF_WINDOW:
                yield next_frame()
    except (KeyboardInterrupt, ValueError):  # the frames that are done still get their rows
        yield from [next_frame() for _ in range(waiting)]
        raise
    yield from [next_frame() for _ in range(waiting)]


def _speed(nearby: tuple[Point, ...], now: int, ruler: Ruler) -> float | None:
    seen = [point for point in nearby if point.ok]
    if not nearby[now].ok or len(seen) < 2:
        return None
    first, last = seen[0], seen[-1]
    return math.dist(ruler.centre_of(first), ruler.centre_of(last)) / (last.time - first.time)
