"""Named lines and zones: typed as options, saved in a file, and fitted to a frame."""

from __future__ import annotations

import argparse
import itertools
import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from taylorboost.jobs import cli
from taylorboost.storage.files import PathLike

Points = tuple[tuple[float, float], ...]
MOST_POINTS = 10_000  # of a zone
_MOST_BYTES = 1 << 20  # of a layout file
LAYOUT_OPTIONS = ("layout", "line", "zone")  # that `add_layout` adds


class Layout(NamedTuple):
    lines: dict[str, Points]
    zones: dict[str, Points]
    size: tuple[int, ...] | None = None
    """The width and height of the frame that the points refer to, if that is known."""

    @classmethod
    def of(cls, lines: Any = (), zones: Any = (), size: Any = None) -> Layout:
        """Each of `lines` and `zones` maps names to points, or lists points that get names."""
        layout = cls({}, {}, tuple(size) if size else None)
        for kind, shapes in (("line", lines), ("zone", zones)):
            if isinstance(shapes, Mapping):
                shapes = _Pairs(shapes.items())
            for name, points in shapes if isinstance(shapes, _Pairs) else (("", s) for s in shapes):
                layout.add(kind, str(name), points)
        return layout

    @property
    def is_empty(self) -> bool:
        return not (self.lines or self.zones)

    def add(self, kind: str, name: str, given: Any) -> None:
        """A "line" or "zone" through `x, y, x, y...` or through pairs. An empty name is made up."""
        names = [*self.lines, *self.zones]
        numbered = (f"{kind} {number}" for number in itertools.count(1))
        name = name.strip() or next(each for each in numbered if each not in names)
        if name in names:
            raise ValueError(f"two lines or zones are called {name!r}")
        points = _points(given)
        if kind == "line" and (len(points) != 2 or points[0] == points[1]):
            raise ValueError(f"{name}: a line is two different points, X1,Y1,X2,Y2")
        if kind == "zone" and not (_is_area(points) and len(points) <= MOST_POINTS):
            raise ValueError(
                f"{name}: a zone is 3 to {MOST_POINTS:,} corners of an area, X1,Y1,X2,Y2,X3,Y3..."
            )
        if kind == "zone" and _crosses_itself(points):
            raise ValueError(f"{name}: its outline crosses itself; give the corners in turn")
        (self.lines if kind == "line" else self.zones)[name] = points

    def fitted(self, size: Sequence[int]) -> Layout:
        """For frames of this width and height. Refuses a shape that lies wholly outside them."""
        across, down = (new / old for new, old in zip(size, self.size or size))
        lines, zones = (
            {name: tuple((x * across, y * down) for x, y in s) for name, s in shapes.items()}
            for shapes in (self.lines, self.zones)
        )
        for name, points in (lines | zones).items():
            if any(max(axis) < 0 or min(axis) > side for axis, side in zip(zip(*points), size)):
                raise ValueError(f"{name} lies outside the frame of {size[0]}×{size[1]} pixels")
            if max(map(max, points)) <= 1:
                raise ValueError(f"{name}: give its points in pixels, not as shares of the frame")
        return Layout(lines, zones, tuple(size))

    def save(self, path: PathLike) -> None:
        from taylorboost.storage.records import write_lines

        write_lines([json.dumps(self._asdict(), ensure_ascii=False)], path)


def _points(given: Any) -> Points:
    """Empty unless they are pairs of finite numbers."""
    try:
        flat = [float(v) for each in given for v in (each if _is_pair(each) else [each])]
    except (TypeError, ValueError):
        return ()
    is_sound = len(flat) % 2 == 0 and all(math.fabs(value) < 1e7 for value in flat)
    return tuple(zip(flat[::2], flat[1::2])) if is_sound and not isinstance(given, str) else ()


def _is_pair(item: Any) -> bool:
    """And not a single number, which may be in quotes."""
    return hasattr(item, "__len__") and not isinstance(item, str)


def _is_area(points: Points) -> bool:
    steps = [(x - points[0][0], y - points[0][1]) for x, y in points]
    return any(a * d != b * c for (a, b), (c, d) in itertools.pairwise(steps))


def _crosses_itself(points: Points) -> bool:
    """Whether two edges pass through each other. They may touch, as in a zone with a hole."""
    import numpy as np

    def turn(first: Any, second: Any) -> Any:
        """The sign of the cross product of steps, which are complex numbers."""
        return np.sign((np.conj(first) * second).imag)

    corners = np.array([complex(*point) for point in points])
    corners = corners[corners != np.roll(corners, 1)]
    # A corner in the middle of a straight edge would hide a crossing at that very place.
    corners = corners[turn(corners - np.roll(corners, 1), np.roll(corners, -1) - corners) != 0]
    ends = np.roll(corners, -1)
    for count, (start, end) in enumerate(zip(corners, ends)):
        starts, stops, step = corners[:count], ends[:count], end - start
        lie_across = turn(step, starts - start) * turn(step, stops - start) < 0
        starts, steps = starts[lie_across], (stops - starts)[lie_across]
        if (turn(steps, start - starts) * turn(steps, end - starts) < 0).any():
            return True
    return False


class _Pairs(list[tuple[str, Any]]):
    """A JSON object with all its entries, where a dict would keep only the last of a name."""


def read_layout(path: PathLike) -> Layout:
    from taylorboost.storage.tables import read_text

    text = read_text(path, _MOST_BYTES)
    try:
        entries = json.loads(text, object_pairs_hook=_Pairs)
        if not isinstance(entries, _Pairs):
            raise TypeError
        saved = {key.lower(): value for key, value in entries}
        if len(saved) < len(entries):
            raise ValueError("it gives its lines, zones or size twice")
        if saved.get("size"):
            if len(sides := _points(saved["size"])) != 1 or min(sides[0]) < 1:
                raise ValueError("its size is not a width and a height")
            saved["size"] = tuple(map(round, sides[0]))
        if (layout := Layout.of(**saved)).is_empty:
            raise ValueError("it has no line and no zone")
    except (TypeError, AttributeError, RecursionError):
        raise ValueError(f"{path}: a layout is JSON with lines, zones and size") from None
    except ValueError as error:
        raise ValueError(f"{path}: not a layout: {error}") from None
    return layout


def add_layout(parser: argparse.ArgumentParser) -> None:
    for option, form, purpose in (
        ("--line", "X1,Y1,X2,Y2", "count its crossings"),
        ("--zone", "X1,Y1,X2,Y2,X3,Y3...", "time the stays in it"),
    ):
        parser.add_argument(
            option, action="append", default=[], metavar=f"[NAME=]{form}", help=purpose
        )
    parser.add_argument("--layout", metavar="FILE", help="lines and zones that were saved")


def chosen_layout(path: PathLike | None, lines: Iterable[str], zones: Iterable[str]) -> Layout:
    """What `add_layout` asks for."""
    layout = read_layout(path) if path else Layout({}, {})
    for kind, texts in (("line", lines), ("zone", zones)):
        for text in texts:
            *name, points = re.split(r"[=:](?=[^=:]*$)", text)
            layout.add(kind, "".join(name), cli.numbers(points))
    return layout
