"""The text formats of two benchmarks, which labelling tools write too: KITTI and MOTChallenge."""

from __future__ import annotations

import math
from pathlib import Path

from detector.annotations.pictures import PICTURE_FOLDER, in_any_case, is_picture, walk
from detector.annotations.records import Absence, Mark, Record, attempt, bounds
from taylorboost.storage.tables import Row, is_number, read_lines, to_number

LEAST_VISIBLE = 0.25  # the share of an object that must show, or its box is ignored
_KITTI_NUMBERS = 14  # after the class
_MOT_LEAST_COLUMNS = 6  # frame, id, x, y, width and height
_MOT_3D_COLUMNS = 10  # in MOT15, where a place in the world stands for the class and visibility


def _words(cells: list[str]) -> int:
    return next((index for index, cell in enumerate(cells) if is_number(cell)), 0)


def is_kitti(rows: list[Row]) -> bool:
    """A class in words, then fourteen numbers and perhaps a score."""
    return any(
        _words(cells)
        and len(cells) - _words(cells) - _KITTI_NUMBERS in (0, 1)
        and not set(cells[_words(cells) - 1]) & set(".:")
        for _, cells in rows[:20]
    )


def read_kitti(path: Path, rows: list[Row]) -> Record:
    def mark(cells: list[str]) -> Mark:
        label, numbers = " ".join(cells[: _words(cells)]), cells[_words(cells) :]
        if len(numbers) < _KITTI_NUMBERS:
            raise ValueError(f"expected a class and {_KITTI_NUMBERS} numbers")
        left, top, right, bottom = (to_number(cell, "the box") for cell in numbers[3:7])
        box = bounds([(left, top), (right, bottom)])
        return Mark(box, "", True) if label.lower() == "dontcare" else Mark(box, label)

    marks = [attempt(f"{path}, line {n}", mark, cells) for n, cells in rows]
    return Record(path.stem, marks, absence=Absence.STATED)


def is_mot(path: Path, rows: list[Row]) -> bool:
    return path.name.lower() == "gt.txt" and any(
        len(cells) >= _MOT_LEAST_COLUMNS and all(map(is_number, cells)) for _, cells in rows[:20]
    )


def read_mot(path: Path, rows: list[Row]) -> list[Record]:
    """Frames and pixels count from 1. CVAT names the classes in a `labels.txt` beside the file."""
    listing = in_any_case(path.parent, "labels.txt")
    lines = read_lines(listing) if listing else []
    names = {number: name.strip() for number, (_, name) in enumerate(lines, 1)}

    def mark(cells: list[str]) -> Mark:
        values = [to_number(cell, "a cell") for cell in cells]
        if len(values) < _MOT_LEAST_COLUMNS:
            raise ValueError("expected a frame, an id, and x, y, width and height")
        x, y, width, height = values[2:6]
        box = x - 1, y - 1, width, height
        is_3d = not names and len(list(filter(None, cells))) == _MOT_3D_COLUMNS
        optional = values[6:7] if is_3d else values[6:9]
        flag, kind, visible = [*optional, math.nan, math.nan, math.nan][:3]
        if flag == 0 or 0 <= visible < LEAST_VISIBLE:
            return Mark(box, ignore=True)
        if kind >= 0 and kind.is_integer():
            return Mark(box, names.get(int(kind), str(int(kind))))
        return Mark(box)

    numbered = []
    for line, cells in rows:
        if cells[0] and is_number(cells[0]):
            numbered.append((to_number(cells[0], str(path)), line, cells))
        elif numbered and len(cells) >= _MOT_LEAST_COLUMNS and any(map(str.isdigit, cells[0])):
            raise ValueError(f"{path}, line {line}: {cells[0][:40]!r} is not a frame's number")
    first = 0 if any(frame == 0 for frame, _, _ in numbered) else 1
    records = {
        number: Record(str(frame), absence=Absence.IMPLIED)
        for number, frame in _frames(path, first).items()
    }
    for frame, line, cells in numbered:
        record = records.setdefault(frame, Record(f"frame {cells[0]} of {path}"))
        record.marks.append(attempt(f"{path}, line {line}", mark, cells))
    if not names and {m.label for record in records.values() for m in record.marks} <= {"", "1"}:
        for record in records.values():  # what class 1 is depends on the set
            record.marks = [each._replace(label="") for each in record.marks]
    return list(records.values())


def _frames(path: Path, first: int) -> dict[float, Path]:
    """The pictures by the numbers that the rows give them, which begin at `first`."""
    top = path.parent.parent if path.parent.name.lower() == "gt" else path.parent
    folder = next((p for p in sorted(top.iterdir()) if PICTURE_FOLDER.fullmatch(p.name)), top)
    frames = list(filter(is_picture, walk(folder, deep=False)))
    if frames and all(frame.stem.isdecimal() for frame in frames):
        lowest = min(*(int(frame.stem) for frame in frames), 1)
        return {int(frame.stem) - lowest + first: frame for frame in frames}
    return dict(enumerate(frames, first))
