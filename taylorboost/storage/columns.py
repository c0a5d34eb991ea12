"""The columns of a table of boxes, by the names that people and tools give them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from taylorboost.storage.files import PathLike
from taylorboost.storage.tables import is_number, read_rows, to_number

ALIASES = {
    "image": "image filename file path imagename imagepath filepath imagefile img imageid",
    "label": "label class classname labelname category name",
    "ignore": "ignore difficult iscrowd isgroupof",
    "frame": "frame frameid framenumber",
    "split": "split subset set",
    "x": "x left bboxx xmin x1",
    "y": "y top bboxy ymin y1",
    "centre x": "cx xc xcenter xcentre centerx centrex",
    "centre y": "cy yc ycenter ycentre centery centrey",
    "right": "xmax x2 right",
    "bottom": "ymax y2 bottom",
    "w": "w bboxwidth bboxw width",
    "h": "h bboxheight bboxh height",
}
"""For each column, its names without spaces or signs. Of several in one header the first counts."""

_BOX_NUMBERS = 4  # in a row, at least
_UNIT = re.compile(r"\W*(px|pixels?)\W*", re.I)
_CORNERS = ("x", "y", "right", "bottom")
_CENTRED = ("centre x", "centre y", "w", "h")
_OUTLINE = tuple(f"{axis}{number}" for number in "1234" for axis in "xy")
_LAYOUTS = (_OUTLINE, _CORNERS, ("x", "y", "w", "h"), _CENTRED)


class Columns:
    """What a row of cells says if it is a header. `where` names the file in messages."""

    def __init__(self, header: list[str], where: str) -> None:
        self.header = header
        names = [re.sub(r"\(.*\)|\[.*\]|[\W_]", "", cell.lower()) for cell in header]
        self._places = {}
        for column, aliases in (ALIASES | dict(zip(_OUTLINE, _OUTLINE))).items():
            if name := next((alias for alias in aliases.split() if alias in names), None):
                self._places[column] = names.index(name)
        self._layout = next((each for each in _LAYOUTS if {*each} <= self._places.keys()), ())
        for column, place in self._places.items() if self._layout else ():
            if names.count(names[place]) > 1:
                raise ValueError(f"{where}: the header has two columns for {column}")

    def __contains__(self, column: str) -> bool:
        return column in self._places

    @property
    def has_box(self) -> bool:
        return bool(self._layout)

    @property
    def may_be_relative(self) -> bool:
        """Plain x and y in shares of the picture could be a corner or, as in YOLO, the centre."""
        return self._layout in (_OUTLINE, _CORNERS, _CENTRED)

    def is_remark(self, cells: list[str]) -> bool:
        """Whether a row under the header gives units or totals, and no box."""
        if cells and cells[0].lower().rstrip(":") in ("total", "totals", "sum"):
            return True
        if any(map(str.isdigit, "".join(cells))) or not self.has_box:
            return False
        names = [self.cell(cells, column) for column in ("image", "frame") if column in self]
        return (
            {*names} <= {"", "-"}
            if names
            else all(_UNIT.fullmatch(c) for c in self.box_cells(cells))
        )

    def cell(self, cells: list[str], column: str) -> str:
        """Empty where the table or the row lacks the column."""
        place = self._places.get(column, len(cells))
        return cells[place] if place < len(cells) else ""

    def box_cells(self, cells: list[str]) -> list[str]:
        return [self.cell(cells, column) for column in self._layout]

    def box(self, cells: list[str], where: str = "the box") -> tuple[float, ...]:
        """A row's x, y, width and height. Empty cells give NaN."""
        values = [to_number(cell, where) for cell in self.box_cells(cells)]
        if self._layout in (_OUTLINE, _CORNERS):
            xs, ys, gap = values[::2], values[1::2], 0 * sum(values)  # min() passes over NaN
            return min(xs), min(ys), max(xs) - min(xs) + gap, max(ys) - min(ys) + gap
        x, y, width, height = values
        return (
            (x - width / 2, y - height / 2, width, height)
            if self._layout == _CENTRED
            else (*values,)
        )


class BoxRow(NamedTuple):
    """A row that places a box on a frame."""

    frame: int
    box: tuple[float, ...]
    columns: Columns
    cells: list[str]
    origin: str
    """The file and the line, for messages."""


def box_rows(path: PathLike, header: Sequence[str]) -> Iterator[BoxRow]:
    """The rows of a table that people edit, whose usual `header` is named in messages.

    A row that cannot be understood is refused, and never passed over.
    """
    if not Path(path).read_bytes().strip():
        return
    rows, wanted = iter(read_rows(path, _BOX_NUMBERS)), ",".join(header)
    for line, cells in rows:
        if (columns := Columns(cells, str(path))).has_box:
            break
        if sum(is_number(cell) for cell in cells if cell) >= _BOX_NUMBERS:
            raise ValueError(f"{path}, line {line}: the header {wanted} must come first")
    else:
        raise ValueError(f"{path}: it lacks the header {wanted}")
    for line, cells in rows:
        if not columns.is_remark(cells) and cells != columns.header:
            origin = f"{path}, line {line}"
            frame = to_number(columns.cell(cells, "frame") or "0", origin)
            if not (frame >= 0 and frame.is_integer()):
                raise ValueError(f"{origin}: the frame must be a whole number from 0")
            yield BoxRow(int(frame), columns.box(cells, origin), columns, cells, origin)
