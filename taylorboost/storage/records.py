"""Records as lines of JSON or CSV, and writing lines."""

from __future__ import annotations

import csv
import io
import itertools
import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from taylorboost.storage.files import PathLike, atomically
from taylorboost.storage.tables import as_cell

Record = dict[str, Any]
Format = Callable[[Iterable[Record]], Iterable[str]]

MOT_IS_ONE_CLIP = "MOTChallenge text holds one clip; for several, use --format json or csv"


def write_records(records: Iterator[Record], render: Format, output: PathLike | None) -> None:
    """With no record at all there is no heading either, and an earlier output stays."""
    if first := list(itertools.islice(records, 1)):
        write_lines(render(itertools.chain(first, records)), output)


def write_lines(lines: Iterable[str], output: PathLike | None) -> None:
    """To a file, whole or not at all; or else to standard output as they come."""
    if output is None:
        for line in lines:
            print(line, flush=True)
        return
    with (
        atomically(output) as draft,
        draft.open("w", encoding="utf-8", errors="backslashreplace") as file,
    ):
        file.writelines(line + "\n" for line in lines)


def json_lines(records: Iterable[Record]) -> Iterator[str]:
    return map(json.dumps, records)


def csv_line(cells: Iterable[Any]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(as_cell(cell) if isinstance(cell, str) else cell for cell in cells)
    return line.getvalue().removesuffix("\r\n")


def rounded(box: Iterable[float]) -> list[float]:
    return [round(float(value), 2) for value in box]


def mot_line(frame: int, identity: int, box: list[float], score: float) -> str:
    """MOTChallenge counts frames and pixels from 1."""
    return csv_line(
        [frame + 1, identity, *rounded((box[0] + 1, box[1] + 1, *box[2:])), score, -1, -1, -1]
    )
