"""A CSV of boxes with a header, OpenCV's info lists, and plain lists of pictures."""

from __future__ import annotations

import math
import re
from pathlib import Path

from detector.annotations.pictures import as_path, in_any_case, is_picture
from detector.annotations.records import NOWHERE, Absence, Mark, Record, attempt, folded
from detector.annotations.splits import part_named
from taylorboost.storage.columns import Columns
from taylorboost.storage.files import IMAGE_SUFFIXES, PAGE_LABELS
from taylorboost.storage.tables import Row, from_cell, is_number, naming, read_lines, to_number

NAMES_PICTURE = naming(IMAGE_SUFFIXES)
_BACKGROUND_LISTS = ("bg.txt", "negatives.txt", "neg.txt")
_HIGHEST_SHARE = 2  # of the picture; a box in pixels has some larger number
_FLAGS = dict.fromkeys(("1", "true", "yes", "y"), True)
_FLAGS |= dict.fromkeys(("", "0", "false", "no", "n"), False)
_INFO_LINE = re.compile(r"(?P<name>.+?\.[a-zA-Z]\w{1,3})\"?(?P<numbers>(\s+-?[\d.]+)*)\s*")


def read_names(path: Path) -> list[str]:
    """One picture a line. Pascal VOC's lists for one class add -1, 0 or 1."""
    lines = read_lines(path, NAMES_PICTURE)
    return [re.sub(r"\s(-1|0|1)$", "", line.strip()).strip() for _, line in lines]


def _companions(path: Path, *names: str) -> list[Record]:
    """The pictures in a list beside a file, unless that file holds only one part of them."""
    lists = [] if part_named(path.stem) else [in_any_case(path.parent, name) for name in names]
    listing = next(
        (each for each in lists if each and each.is_file() and each.stat().st_size), None
    )
    return [Record(name, absence=Absence.STATED) for name in read_names(listing)] if listing else []


def _header(cells: list[str], path: Path) -> Columns | None:
    columns = Columns(cells, str(path))
    return columns if columns.has_box and "image" in columns else None


def is_table(path: Path, rows: list[Row]) -> bool:
    return any(_header(cells, path) for _, cells in rows[:50] if cells and not cells[0].isdecimal())


def read_table(path: Path, rows: list[Row]) -> list[Record]:
    """An `images.txt` beside the table lists all pictures, those without a box too."""
    # The labelling page states each finished photo itself, and the others are no backgrounds.
    listed = [] if path.name.endswith(PAGE_LABELS) else _companions(path, "images.txt")
    records = {record.name: record for record in listed}
    listed_names = {_file_name(record) for record in listed}
    columns, above = None, None
    for line, cells in rows:
        if not columns or cells == columns.header:
            columns = _header(cells, path)
            continue
        if columns.is_remark(cells):
            continue
        name = from_cell(columns.cell(cells, "image"))
        has_box = not all(map(_is_blank, columns.box_cells(cells)))
        where = f"{path}, line {line}"
        if has_box and not name:
            # Whoever typed it may have meant the picture of the row above.
            record = above or records.setdefault(where, Record(where))
            record.marks.append(Mark(NOWHERE, fault=f"{where}: the picture's name is missing"))
        elif has_box or is_picture(as_path(name)):  # or else it is a footnote
            above = record = records.setdefault(name, Record(name))
            record.part = part_named(columns.cell(cells, "split"))
            if has_box:
                record.marks.append(attempt(where, _table_mark, cells, columns))
            else:
                record.absence = Absence.STATED
                if label := from_cell(columns.cell(cells, "label")):  # unless it is such as "none"
                    record.marks.append(Mark(NOWHERE, label, lacks_extent=True))
    values = (value for record in records.values() for mark in record.marks for value in mark.box)
    if columns and columns.may_be_relative and not any(v >= _HIGHEST_SHARE for v in values):
        for record in records.values():
            record.is_relative = True
    boxed_names = {_file_name(record) for record in records.values() if record.marks}
    if boxed_names & listed_names and boxed_names - listed_names:
        for record in listed:  # a row's picture may be among these, under another name
            record.absence = Absence.IMPLIED
    return list(records.values())


def _file_name(record: Record) -> str:
    return folded(as_path(record.name).name)


def _is_blank(cell: str) -> bool:
    """Empty, or a word such as NaN for that."""
    return is_number(cell) and math.isnan(to_number(cell, "a cell"))


def _table_mark(cells: list[str], columns: Columns) -> Mark:
    if any(cells[len(columns.header) :]):
        raise ValueError("more cells than the header has; is a comma not quoted?")
    ignore = _FLAGS.get(re.sub(r"[.,]0+$", "", columns.cell(cells, "ignore").lower()))
    if ignore is None:
        raise ValueError("ignore must be 0 or 1")
    return Mark(columns.box(cells), from_cell(columns.cell(cells, "label")), ignore)


def is_info(rows: list[Row]) -> bool:
    lines = (_INFO_LINE.fullmatch(" ".join(cells)[:100_000]) for _, cells in rows)
    counts = (len(parts["numbers"].split()) for parts in lines if parts)
    return any(count > 1 and count % 4 == 1 for count in counts)


def read_info(path: Path) -> list[Record]:
    """Lines of `picture count x y w h ...`, and the backgrounds that a `bg.txt` beside it lists."""
    records = []
    for line, text in read_lines(path, NAMES_PICTURE):
        fault = f"{path}, line {line}: expected a picture, a count, and x y w h for each object"
        parts = _INFO_LINE.fullmatch(text[:100_000])
        count, *values = (parts["numbers"].split() or ["0"]) if parts else ["-1"]
        if parts and count == f"{len(values) / 4:g}":
            boxes = (values[start : start + 4] for start in range(0, len(values), 4))
            marks = [attempt(f"{path}, line {line}", _info_mark, box) for box in boxes]
            records.append(Record(parts["name"], marks, absence=Absence.STATED))
        else:
            named = NAMES_PICTURE.search(text)
            records.append(Record(text[: named.end() if named else 60], fault=fault))
    return records + _companions(path, *_BACKGROUND_LISTS)


def _info_mark(cells: list[str]) -> Mark:
    return Mark(tuple(to_number(cell, "the box") for cell in cells))
