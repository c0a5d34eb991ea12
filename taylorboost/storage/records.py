"""Records as lines of JSON or CSV, and writing lines."""

from __future__ import annotations

import contextlib
import csv
import io
import itertools
import json
import logging
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from taylorboost.storage.files import PathLike, atomically, locked, resolved
from taylorboost.storage.tables import as_cell

log = logging.getLogger(__name__)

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


@contextlib.contextmanager
def appending(path: PathLike) -> Iterator[Callable[[str], None]]:
    """Gives `write(line)`, for lines that cannot be made again. Each is added whole, and at once.

    Lines that the disk refuses wait in memory, and are tried again with the next. Any that are
    left at the end go to standard output.
    """
    with contextlib.ExitStack() as stack:
        if Path(path).is_file() or not Path(path).exists():  # and not a pipe or a device
            stack.enter_context(locked(resolved(path), path))
        file = stack.enter_context(Path(path).open("ab", buffering=0))
        waiting = bytearray(b"\n" if _ends_within_line(path) else b"")
        refusal: OSError | None = None

        def add(data: bytes) -> None:
            nonlocal refusal
            waiting.extend(data)
            had_failed, refusal = refusal, _append_whole(file, waiting)
            if not refusal:
                waiting.clear()
            elif not had_failed:
                log.warning("%s: %s; its rows wait until there is room", path, refusal.strerror)

        try:
            yield lambda line: add(f"{line}\n".encode(errors="backslashreplace"))
        finally:
            add(b"")
            if refusal and waiting.strip():
                print(waiting.decode().strip(), flush=True)
                log.error("%s: %s; its last rows went to standard output", path, refusal.strerror)


def _ends_within_line(path: PathLike) -> bool:
    """As after a power cut, or when an editor has saved it."""
    if not (Path(path).is_file() and Path(path).stat().st_size):
        return False
    with Path(path).open("rb") as file:
        file.seek(-1, os.SEEK_END)
        return file.read() != b"\n"


def _append_whole(file: io.FileIO, data: bytearray) -> OSError | None:
    """Write all of it, or else take back the part that was written and give the reason."""
    written = 0
    try:
        while written < len(data):
            written += file.write(data[written:])
    except OSError as error:
        if not file.seekable():
            raise
        if written:
            file.truncate(file.tell() - written)
        return error
    return None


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
