"""A person's corrections to what is hidden, in a plain table that every later run obeys.

The table has a row for each correction: `action,frame,x,y,w,h`. The only action is "hide".
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from taylorboost.storage.columns import Columns
from taylorboost.storage.files import PathLike, locked, resolved
from taylorboost.storage.records import csv_line, write_lines
from taylorboost.storage.tables import read_rows, to_number

HIDE = "hide"
_HEADER = ("action", "frame", "x", "y", "w", "h")
_PATIENCE = 30.0  # seconds to wait while someone else adds a correction


class Correction(NamedTuple):
    action: str
    frame: int
    box: tuple[float, ...]
    origin: str = "--hide"
    """Where it was given, as messages call it."""

    @property
    def cells(self) -> tuple[str | float, ...]:
        return self.action, self.frame, *(int(v) if v == int(v) else v for v in self.box)


def read_corrections(path: PathLike) -> list[Correction]:
    """A row that cannot be understood is refused, since passing over it would show a face."""
    if not Path(path).read_bytes().strip():
        return []
    rows = iter(read_rows(path, len(_HEADER)))
    for line, cells in rows:
        if (columns := Columns(cells, str(path))).has_box:
            break
        if HIDE in map(str.lower, cells):
            raise ValueError(f"{path}, line {line}: the header {','.join(_HEADER)} must come first")
    else:
        raise ValueError(f"{path}: it lacks the header {','.join(_HEADER)}")
    return [
        _correction(columns, cells, f"{path}, line {line}")
        for line, cells in rows
        if not columns.is_remark(cells) and cells != columns.header
    ]


def _correction(columns: Columns, cells: list[str], origin: str) -> Correction:
    named = dict(zip(map(str.lower, columns.header), cells))
    if (action := named.get("action", "").lower()) != HIDE:
        raise ValueError(f"{origin}: the action must be {HIDE}, not {action!r}")
    frame = to_number(columns.cell(cells, "frame") or "0", origin)
    if not (frame >= 0 and frame.is_integer()):
        raise ValueError(f"{origin}: the frame must be a whole number from 0")
    box = columns.box(cells, origin)
    if not (all(map(math.isfinite, box)) and min(box[2:]) > 0):
        raise ValueError(f"{origin}: a box needs x, y, and a width and height above 0")
    return Correction(action, int(frame), box, origin)


def distinct(corrections: Iterable[Correction]) -> list[Correction]:
    return list({each.cells: each for each in corrections}.values())


def add_corrections(path: Path, new: Sequence[Correction]) -> None:
    """Add rows to the file, which is made if need be. Two programs may do so at once."""
    with locked(resolved(f"{path}.adding"), path, _PATIENCE):
        earlier = read_corrections(path) if path.is_file() else []
        if len(rows := distinct([*earlier, *new])) > len(distinct(earlier)):
            write_lines(map(csv_line, [_HEADER, *(each.cells for each in rows)]), path)
