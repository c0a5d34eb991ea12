"""What the numbers after the class mean in a YOLO set's rows.

A row holds a centred box, a box and its keypoints, or an outline. A score, a track number or both
may follow. One row's length does not tell these apart, so all of a set's rows are judged together.
"""

from __future__ import annotations

import enum
import itertools
from collections.abc import Callable, Sequence

import numpy as np

from detector.annotations.records import Box, bounds, centred

Values = Sequence[float]

_BOX_VALUES = 4  # centre x, centre y, width and height
_LEAST_OUTLINE_VALUES = 6  # three corners
_RECTANGLE_VALUES = 8  # four corners
_MOST_TRAILING = 2  # a score and a track number
_VISIBILITY_FLAGS = {0, 1, 2}  # absent, hidden and visible
_LEAST_CONFIDENCE = 0.5  # of a keypoint whose place means something
_LOWEST_SHARE = -1  # of the picture; a coordinate below it is no share
_HIGHEST_SHARE = 2  # of the picture; a coordinate above it is no share
_EDGE_SLACK = 0.02  # share of the picture by which a box may stick out
_CORNER_SLACK = 0.004  # share of the picture by which rounding may move a rectangle's corner
_KEYPOINT_REACH = 0.75  # from a box's centre to its keypoints, in widths and heights
_MOST = 0.8  # the share of rows, or of a row's keypoints, that must agree
_SOME = 0.2  # the share of rows that is more than a few slips
_SAMPLE_ROWS = 300  # rows whose geometry is examined
_MOST_CORNERS = 100  # of an outline, that are tested for crossings

_MALFORMED = "expected a class, then centre x, y, width and height in 0..1"
_AMBIGUOUS = (
    "its {} numbers may be an outline, or a box with keypoints or other columns; say which in"
    " data.yaml, with `task: segment` or `task: detect`"
)
_JOINED = (
    "it seems to be several boxes without a line break; if it is an outline, say so in data.yaml,"
    " with `task: segment`"
)


class Shape(enum.Enum):
    """What a row begins with."""

    BOX = enum.auto()
    OUTLINE = enum.auto()


class RowLayout:
    """The meaning of a set's rows.

    Args:
        rows: each row's numbers after its class.
        stated: what the set's settings say that long rows begin with, if they do.
    """

    def __init__(self, rows: Sequence[Values], stated: Shape | None = None) -> None:
        long = [row for row in rows if len(row) >= _LEAST_OUTLINE_VALUES]
        sample = long[:: len(long) // _SAMPLE_ROWS + 1]
        self._is_stated = stated is not None
        self._shape = stated or (_shape_of(sample) if long else Shape.BOX)
        self._has_rectangles = bool(long) and all(map(_is_rectangle, sample))
        self._lacks_line_breaks = bool(long) and _share(sample, _are_joined_boxes) >= _MOST
        self._has_odd_column = sum(len(row) % 2 for row in rows) >= _SOME * len(rows)
        ends = [row[-1] for row in long if len(row) % 2 == 0]
        self._all_end_like_tracks = all(end >= 1 and end.is_integer() for end in ends)
        self._has_tracks = any(map(_is_track_number, ends))

    def box(self, values: Values) -> Box:
        """A row's box in shares of the picture. A row that does not fit is a `ValueError`."""
        if len(values) < _BOX_VALUES or not _are_shares(values[:_BOX_VALUES]):
            raise ValueError(_MALFORMED)
        if len(values) < _LEAST_OUTLINE_VALUES:
            if not self._is_stated and not all(map(_is_score_or_track, values[_BOX_VALUES:])):
                raise ValueError(f"{values[-1]:g}, after the box, is no score and no track number")
            return centred(*values[:_BOX_VALUES])
        if self._shape is None:
            raise ValueError(_AMBIGUOUS.format(len(values)))
        if self._shape == Shape.BOX:
            return centred(*values[:_BOX_VALUES])
        corners = self._outline(values)
        if not _are_shares(corners):
            raise ValueError("expected a class, then an outline's x and y in 0..1")
        return bounds(_points(corners))

    def _outline(self, values: Values) -> Values:
        """The row without its score and track number."""
        if self._has_rectangles and _is_rectangle(values):
            return values[:_RECTANGLE_VALUES]
        if _is_closed(values):
            return values
        if self._lacks_line_breaks and not self._is_stated:
            raise ValueError(_JOINED)
        if len(values) % 2:
            if not (self._has_odd_column or _is_track_number(values[-1])):
                raise ValueError("an outline's x or y is missing")
            return values[:-1]
        shorter = values[:-_MOST_TRAILING]
        if len(shorter) < _LEAST_OUTLINE_VALUES:
            return values
        if _is_track_number(values[-1]) or (self._has_tracks and self._all_end_like_tracks):
            return shorter
        may_be_tracked = self._has_tracks or (self._all_end_like_tracks and not self._is_stated)
        if values[-1] == 1 and may_be_tracked:
            raise ValueError("it may end in a corner, or in a score and track number 1")
        return values


def _shape_of(rows: Sequence[Values]) -> Shape | None:
    """What long rows begin with, or None where that stays ambiguous."""
    if all(map(_is_rectangle, rows)) or _share(rows, _is_closed) >= _MOST:
        return Shape.OUTLINE
    if all(map(_has_score_and_track, rows)) or all(map(_has_visibility_flags, rows)):
        return Shape.BOX
    lengths = [len(row) for row in rows]
    lengths_vary = max(lengths) - min(lengths) > 1  # a track number alone may come and go
    with_keypoints = list(filter(_has_keypoints_in_box, rows))
    speak_for_keypoints = sum(map(_is_unlike_an_outline, with_keypoints)) >= _SOME * len(rows)
    if len(with_keypoints) >= _MOST * len(rows):
        if speak_for_keypoints:
            return Shape.BOX
        return Shape.OUTLINE if lengths_vary else None
    if lengths_vary or not (speak_for_keypoints or _share(rows, _crosses_itself) >= _SOME):
        return Shape.OUTLINE
    return None


def _share(rows: Sequence[Values], holds: Callable[[Values], bool]) -> float:
    return sum(map(holds, rows)) / len(rows)


def _points(values: Values) -> list[tuple[float, float]]:
    return list(zip(values[::2], values[1::2]))


def _are_shares(values: Values) -> bool:
    return all(_LOWEST_SHARE <= value <= _HIGHEST_SHARE for value in values)


def _is_track_number(value: float) -> bool:
    """Track 1 is not told from a coordinate on the picture's edge."""
    return value > 1 and value.is_integer()


def _is_score_or_track(value: float) -> bool:
    return 0 <= value <= 1 or value.is_integer()


def _is_rectangle(values: Values) -> bool:
    """In shares of the picture, a turned rectangle is a parallelogram."""
    if not 0 <= len(values) - _RECTANGLE_VALUES <= _MOST_TRAILING:
        return False
    if len(values) == _RECTANGLE_VALUES + _MOST_TRAILING and not values[-1].is_integer():
        return False  # it has a fifth corner
    first, second, third, fourth = np.reshape(values[:_RECTANGLE_VALUES], (4, 2))
    return bool(np.abs(first + third - second - fourth).max() <= _CORNER_SLACK)


def _is_closed(values: Values) -> bool:
    """Whether the row ends in its first corner, as Roboflow's outlines do."""
    is_long_enough = len(values) >= _RECTANGLE_VALUES and len(values) % 2 == 0
    return is_long_enough and values[:2] == values[-2:]


def _has_score_and_track(values: Values) -> bool:
    if len(values) != _BOX_VALUES + _MOST_TRAILING:
        return False
    return values[-1].is_integer() or _is_track_number(values[-2])


def _keypoint_readings(values: Values, dimensions: int) -> list[Values]:
    """Each keypoint's numbers. What is left over at the end is a score or a track number."""
    starts = range(_BOX_VALUES, len(values) - dimensions + 1, dimensions)
    return [values[start : start + dimensions] for start in starts]


def _has_visibility_flags(values: Values) -> bool:
    flags = {flag for _, _, flag in _keypoint_readings(values, 3)}
    return bool(flags) and flags <= _VISIBILITY_FLAGS and _is_box_in_picture(values)


def _is_box_in_picture(values: Values) -> bool:
    x, y, width, height = centred(*values[:_BOX_VALUES])
    sticks_out = max(-x, -y, x + width - 1, y + height - 1)
    return width > 0 and height > 0 and sticks_out <= _EDGE_SLACK


def _is_near_box(x: float, y: float, values: Values) -> bool:
    centre_x, centre_y, width, height = values[:_BOX_VALUES]
    return (
        abs(x - centre_x) <= _KEYPOINT_REACH * width
        and abs(y - centre_y) <= _KEYPOINT_REACH * height
    )


def _has_keypoints_in_box(values: Values) -> bool:
    """Whether the row makes sense as a box and its keypoints, with or without confidences."""
    if not _is_box_in_picture(values):
        return False
    for dimensions, trailing in itertools.product((2, 3), range(_MOST_TRAILING + 1)):
        keypoints = _keypoint_readings(values[: len(values) - trailing], dimensions)
        if _BOX_VALUES + dimensions * len(keypoints) + trailing != len(values):
            continue
        if trailing == _MOST_TRAILING and not values[-1].is_integer():
            continue
        near = [
            _is_near_box(x, y, values)
            for x, y, *confidence in keypoints
            if max(x, y) > 0 and min(confidence, default=1) >= _LEAST_CONFIDENCE
        ]
        if near and np.mean(near) >= _MOST:
            return True
    return False


def _is_unlike_an_outline(values: Values) -> bool:
    """Read as a corner, a box's size lies far from its object, or makes the outline cross."""
    return not _is_near_box(values[2], values[3], values) or _crosses_itself(values)


def _crosses_itself(values: Values) -> bool:
    """Whether two edges cross. A last pair that may be a score and a track number is no corner."""
    if len(values) % 2 == 0 and values[-1] >= 1:
        values = values[:-_MOST_TRAILING]
    starts = np.array(_points(values)[:_MOST_CORNERS])
    ends = np.roll(starts, -1, axis=0)
    edges = (ends - starts)[:, None]

    def side(points: np.ndarray) -> np.ndarray:
        offsets = points - starts[:, None]
        return np.sign(edges[..., 0] * offsets[..., 1] - edges[..., 1] * offsets[..., 0])

    straddles = side(starts) * side(ends) < 0  # edge i's line runs between the ends of edge j
    return bool((straddles & straddles.T).any())


def _are_joined_boxes(values: Values) -> bool:
    """Without a line break, the next row's class follows a height, or becomes its last digit."""
    step = _BOX_VALUES + 1
    has_classes = all(value.is_integer() for value in values[_BOX_VALUES::step])
    if not (has_classes and len(values) % step == _BOX_VALUES):
        step = _BOX_VALUES
        if len(values) % step:
            return False
    return all(_is_box_in_picture(values[start:]) for start in range(0, len(values), step))
