"""A keyframe is a box that a person gave. They are typed as options, or kept in a table."""

from __future__ import annotations

import argparse
import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from taylorboost.jobs import cli

UNNAMED = "object"
"""The name of an object that was given none."""
_HEADER = ("name", "frame", "x", "y", "w", "h")


class Keyframe(NamedTuple):
    frame: int
    """From 0."""
    box: tuple[float, ...]
    name: str = UNNAMED


def parsed(text: str) -> Keyframe:
    """From `[NAME=][FRAME:]X,Y,W,H`."""
    name, equals, rest = text.rpartition("=")
    if equals and not name.strip():
        raise argparse.ArgumentTypeError(f"expected a name before the = in {text!r}")
    return Keyframe(*cli.placed_box(rest), name.strip() or UNNAMED)


def as_keyframes(given: Any) -> list[Keyframe]:
    """From any form that `follow_keyframes` takes. An object has one box in a frame."""
    if isinstance(given, Mapping):
        by_name = given if all(isinstance(key, str) for key in given) else {UNNAMED: given}
        if not all(isinstance(boxes, Mapping) for boxes in by_name.values()):
            raise ValueError("keyframes are {frame: box}, or {name: {frame: box}}")
        given = [(*each, name) for name, boxes in by_name.items() for each in boxes.items()]
    keyframes: dict[tuple[str, int], Keyframe] = {}
    for each in map(_checked, given):
        if keyframes.setdefault((each.name, each.frame), each) != each:
            raise ValueError(
                f"{each.name} has two boxes in frame {each.frame}; "
                "give each object a name of its own, as in NAME=X,Y,W,H"
            )
    if not keyframes:
        raise ValueError("give at least one keyframe")
    return list(keyframes.values())


def _checked(given: Any) -> Keyframe:
    try:
        frame, box, name = Keyframe(*given)
        x, y, width, height = map(float, box)
        is_frame = frame >= 0 and frame == int(frame)
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f"a keyframe is a frame and a box, x, y, w, h, not {given!r}") from None
    if not is_frame:
        raise ValueError(f"a keyframe's frame must be a whole number from 0, not {frame!r}")
    return Keyframe(int(frame), (x, y, width, height), str(name))


def overruled(earlier: Iterable[Keyframe], later: Iterable[Keyframe]) -> list[Keyframe]:
    """Both together. Of two boxes of one object in one frame, the later stays."""
    return list({(each.name, each.frame): each for each in (*earlier, *later)}.values())


def read_keyframes(path: Path) -> list[Keyframe]:
    from taylorboost.storage.columns import box_rows
    from taylorboost.storage.tables import from_cell

    keyframes = []
    for row in box_rows(path, _HEADER):
        if not all(map(math.isfinite, row.box)):
            raise ValueError(f"{row.origin}: a box needs x, y, w and h")
        name = from_cell(row.columns.cell(row.cells, "label")) or UNNAMED
        keyframes.append(Keyframe(row.frame, row.box, name))
    return as_keyframes(keyframes) if keyframes else []


def write_keyframes(path: Path, keyframes: Iterable[Keyframe]) -> None:
    from taylorboost.storage.records import csv_line, write_lines

    rows = ((each.name, each.frame, *each.box) for each in sorted(keyframes))
    write_lines(map(csv_line, [_HEADER, *rows]), path)
