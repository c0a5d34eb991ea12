"""Tables of text as people, Windows and spreadsheets save them."""

from __future__ import annotations

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

from taylorboost.storage.files import PathLike, require_file

MAX_TEXT_BYTES = 128 << 20  # a row takes far more room in memory than in its file
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_MOST_CHAOS = 0.5  # charset-normalizer's measure, from which bytes are no text
_LONGEST_LINE = 1 << 20
_NO_NUMBER = {"", "nan", "-nan", "na", "n/a", "#n/a", "null", "none", "-"}
_DECIMAL = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d{1,2})?")

_GROUPED = re.compile(r"[1-9]\d{0,2}(?P<mark>[.,])\d{3}((?!(?P=mark))[.,]\d+)?")
_OPEN_QUOTE = re.compile(r'(^|[,;\t|]) *"[^"]*(""[^"]*)*$')
_TALLEST_CELL = 50  # lines


class Row(NamedTuple):
    line: int
    cells: list[str]


def read_text(path: PathLike, most: int = MAX_TEXT_BYTES, encoding: str | None = None) -> str:
    """A file of at most `most` bytes: in its declared `encoding`, or Unicode or Windows-1252."""
    from charset_normalizer import from_bytes

    file = require_file(path)
    if file.stat().st_size > most:
        raise ValueError(f"{path}: over the limit of {most >> 20} MB for such a file")
    if encoding:
        try:
            return file.read_bytes().decode(encoding)
        except (LookupError, ValueError):
            raise ValueError(f"{path}: not in {encoding}, as it says; save it as UTF-8") from None
    readings = from_bytes(file.read_bytes(), cp_isolation=_ENCODINGS, threshold=math.inf)
    # Bytes are hardly ever valid Unicode by chance, however unusual the text that they spell.
    best = min(readings, key=lambda each: each.could_be_from_charset == ["cp1252"], default=None)
    if best is None or (best.encoding == "cp1252" and best.chaos >= _MOST_CHAOS):
        raise ValueError(f"{path}: not text, or of an unknown encoding; save it as UTF-8")
    return str(best)


def naming(suffixes: Iterable[str]) -> re.Pattern:
    """For `keep`: tells a file's name that begins like a comment from a comment."""
    return re.compile(rf"({'|'.join(map(re.escape, suffixes))})\b", re.I)


def read_lines(path: PathLike, keep: re.Pattern | None = None) -> list[tuple[int, str]]:
    """The numbered lines that are neither blank nor comments. No line that has `keep` is one."""
    lines = enumerate(io.StringIO(read_text(path), newline=None), 1)
    kept = [(n, line.strip("\n\x1a ")) for n, line in lines if line.strip(' \t\n\x1a,;"\xa0')]
    if any(len(line) > _LONGEST_LINE for _, line in kept):
        raise ValueError(f"{path}: a line is over the limit of {_LONGEST_LINE:,} characters")
    return [
        (n, line)
        for n, line in kept
        if not line.startswith(("# ", "//", "```")) or (keep and keep.search(line))
    ]


def read_rows(path: PathLike, least_columns: int, keep: re.Pattern | None = None) -> list[Row]:
    """Cells split at the first separator that gives most of the lines enough columns."""
    lines = _rejoined(read_lines(path, keep))
    probe = [line for _, line in lines[-200:]]

    def fits(separator: str) -> bool:
        widths = (len(_cells(line, separator)) for line in probe)
        return 2 * sum(width >= least_columns for width in widths) >= len(probe)

    # Commas come late, because with the others they may be decimal marks.
    separator = next((s for s in "\t;|," if fits(s)), " ")
    if separator == "," and fits(" ") and not any(", " in line for line in probe):
        spaced = [cell for line in probe[len(probe) // 2 :] for cell in line.split()]
        separator = " " if all(map(is_number, spaced)) else ","
    rows = [Row(number, _cells(line, separator)) for number, line in lines]
    # Only a spreadsheet groups thousands, and between commas it must quote them.
    if separator in "\t;|" or (separator == "," and any('"' in line for _, line in lines)):
        _ungroup(rows, path, separator)
    return rows


def _rejoined(lines: list[tuple[int, str]]) -> list[tuple[int, str]]:
    """A quoted cell may hold line breaks, which become spaces."""
    joined, start = [], 0
    while start < len(lines):
        (number, text), stop = lines[start], start + 1
        if text.count('"') % 2 and _OPEN_QUOTE.search(text[-2000:]):
            below = range(stop, min(start + _TALLEST_CELL, len(lines)))
            stop = next((n + 1 for n in below if lines[n][1].count('"') % 2), stop)
            text = " ".join(line for _, line in lines[start:stop])
        joined.append((number, text))
        start = stop
    return joined


def _ungroup(rows: list[Row], path: PathLike, separator: str) -> None:
    """Whether 1,200 is a thousand and more shows in the table's other numbers, or is refused."""
    doubtful, decimal_marks, has_whole = [], set(), False
    for row in rows:
        for place, cell in enumerate(row.cells):
            if found := _GROUPED.fullmatch(cell):
                doubtful.append((row, place, found["mark"]))
                decimal_marks |= set((found[2] or "")[:1])
            elif _DECIMAL.fullmatch(cell):
                decimal_marks |= {".", ","} & set(cell)
                has_whole |= cell.isdecimal()
    is_small = all(row.cells[place][1] == mark for row, place, mark in doubtful)
    for row, place, mark in doubtful:
        if decimal_marks and mark not in decimal_marks:
            row.cells[place] = row.cells[place].replace(mark, "")
        elif not decimal_marks and has_whole and is_small and (mark == "," or separator == ";"):
            raise ValueError(
                f"{path}, line {row.line}: {row.cells[place]} may have decimals or thousands;"
                " save the numbers without separators for thousands"
            )


def _cells(line: str, separator: str) -> list[str]:
    line = " ".join(line.split()) if separator == " " else line
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:  # such as one endless cell; its reader will name the line
        cells = [line]
    return [cell.strip() for cell in cells]


def _plain(cell: str) -> str:
    """Without full-width digits, typographic minus signs, or fixed spaces between thousands."""
    if cell.isascii():
        return cell
    return unicodedata.normalize("NFKC", re.sub("[\xa0\u202f]", "", cell)).replace("−", "-")


def is_number(cell: str) -> bool:
    """Whether a cell is a number, or says that there is none."""
    return cell.lower() in _NO_NUMBER or _DECIMAL.fullmatch(_plain(cell)) is not None


def to_number(cell: str, where: str) -> float:
    """NaN where the cell says that there is no number. `where` begins the error's message."""
    if not is_number(cell):
        raise ValueError(f"{where}: {cell[:40]!r} is not a number")
    return float("nan" if cell.lower() in _NO_NUMBER else _plain(cell).replace(",", "."))


def from_cell(cell: str) -> str:
    """The text that `as_cell` was given."""
    return cell[1:] if cell.startswith("'") and as_cell(cell[1:]) == cell else cell


def as_cell(text: str) -> str:
    """Text that a spreadsheet will not take for a formula."""
    return (
        "'" + text
        if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
        else text
    )
