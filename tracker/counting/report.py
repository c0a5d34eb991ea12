"""The rows and the closing summary of `tracker.count`."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from taylorboost.jobs.cli import printable
from taylorboost.storage.files import PathLike, atomically, locked, resolved
from taylorboost.storage.outputs import protect_live_rows
from taylorboost.storage.records import Record, csv_line
from tracker.counting.counter import Counter, Event, directions

_COLUMNS = (*Event._fields, "clock")
OCCUPANCY_HEADING = "zone,frame,time,objects,clock"


class Style(NamedTuple):
    heading: str | None
    row: Callable[[Record], str]


def _text(row: Record) -> str:
    what = row.get("direction") or f"{row['seconds']:.2f} s"
    who, where = (printable(text) for text in (f"{row['label']} {row['id']}", row["name"]))
    text = (
        f"{row['frame']:7} {row['time']:9.2f}  {row['event']:<5}  {where:<12} {who:<16} {what:<9}"
    )
    return f"{text} {row.get('clock', '')}".rstrip()


STYLES = {
    "text": Style(
        "  frame      time  event  name         object           direction or length", _text
    ),
    "json": Style(None, json.dumps),
    "csv": Style(",".join(_COLUMNS), lambda row: csv_line(map(row.get, _COLUMNS))),
}


def record_of(event: Event, clock: str | None) -> Record:
    fields = (event._asdict() | {"clock": clock}).items()
    return {k: round(v, 4) if isinstance(v, float) else v for k, v in fields if v is not None}


@contextlib.contextmanager
def rows_to(
    path: PathLike | None, heading: str | None, is_live: bool
) -> Iterator[Callable[[str], None]]:
    """Gives `write(line)`, to a file or to standard output.

    A live run's rows cannot be made again, so each is added at once to what the file holds.
    """
    with contextlib.ExitStack() as stack:
        file, has_rows = None, False
        if path:
            if is_live and (has_rows := Path(path).is_file() and Path(path).stat().st_size > 0):
                _require_alike(path, heading)
            if not is_live:
                path = stack.enter_context(atomically(path))
            elif has_rows or not Path(path).exists():
                stack.enter_context(locked(resolved(path), path))
                protect_live_rows(path)
            opened = Path(path).open("a", encoding="utf-8", errors="backslashreplace")  # noqa: SIM115
            file = stack.enter_context(opened)
        if heading and not has_rows:
            print(heading, file=file, flush=True)
        yield lambda line: print(line, file=file, flush=True)


def _require_alike(path: PathLike, heading: str | None) -> None:
    with Path(path).open(encoding="utf-8-sig", errors="replace") as file:
        if not file.readline(1000).startswith(heading or '{"event"'):
            raise ValueError(f"{path}: it holds other rows, and a live run adds to its file")


def summary(counter: Counter) -> Iterator[str]:
    """A line for each line or zone, and class."""
    for name, line in counter.layout.lines.items():
        labels = sorted({label for own, _, label in counter.crossings if own == name})
        for label in labels:
            ways = (
                f"{counter.crossings[name, way, label]} {way}" for way in sorted(directions(line))
            )
            yield f"{name}, {label}: {', '.join(ways)}"
        yield from [f"{name}: no crossings"] * (not labels)
    for name in counter.layout.zones:
        labels = sorted(label for own, label in counter.stays if own == name)
        for label in labels:
            count = counter.stays[name, label]
            mean = counter.seconds[name, label] / count
            yield f"{name}, {label}: {count} stay{'s' * (count > 1)}, mean {mean:.2f} s"
        yield from [f"{name}: no stays"] * (not labels)
