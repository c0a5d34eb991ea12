"""The rows and the closing summary of `tracker.count`."""

from __future__ import annotations

import contextlib
import json
import logging
import secrets
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from taylorboost.jobs.cli import printable
from taylorboost.storage.files import PathLike, atomically
from taylorboost.storage.outputs import protect_live_rows
from taylorboost.storage.records import Record, appending, csv_line
from tracker.counting.counter import Counter, Event, directions
from tracker.counting.tally import Occupancy

if TYPE_CHECKING:
    from taylorboost.media.streams.feed import Feed

log = logging.getLogger(__name__)

_TEXT_HEADING = "  frame      time  event  name         object           direction or length"


class ReportTable(NamedTuple):
    style: str
    """"text", "json" or "csv"."""
    columns: Sequence[str]
    """Of CSV. A live run adds `run`."""


EVENT_COLUMNS = (*Event._fields, "clock")
OCCUPANCY = ReportTable("csv", (*Occupancy._fields, "clock"))


def run_name(feed: Feed) -> str:
    """What tells the rows of one live run from those of another."""
    return f"{feed.time_of_day(0):%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"


def _text(row: Record) -> str:
    what = row.get("direction") or f"{row['seconds']:.2f} s"
    who, where = (printable(text) for text in (f"{row['label']} {row['id']}", row["name"]))
    text = (
        f"{row['frame']:7} {row['time']:9.2f}  {row['event']:<5}  {where:<12} {who:<16} {what:<9}"
    )
    return f"{text} {row.get('clock', '')}  {row.get('run', '')}".rstrip()


def record_of(row: Event | Occupancy) -> Record:
    fields = row._asdict().items()
    return {k: round(v, 4) if isinstance(v, float) else v for k, v in fields if v is not None}


@contextlib.contextmanager
def rows_to(
    path: PathLike | None, table: ReportTable, is_live: bool
) -> Iterator[Callable[[Record], None]]:
    """Gives `write(record)`, to a file or to standard output.

    A live run's rows cannot be made again, so each is added at once to what the file holds.
    """
    columns = [*table.columns, "run"] if is_live else table.columns
    heading = {"text": _TEXT_HEADING, "json": "", "csv": csv_line(columns)}[table.style]
    if path and is_live and (earlier := _first_line(path)):
        start = csv_line(table.columns) if table.style == "csv" else heading or '{"event"'
        if not earlier.startswith(start):
            raise ValueError(f"{path}: it holds other rows, and a live run adds to its file")
        heading, columns = "", earlier.split(",")
        if table.style == "csv" and "run" not in columns:
            log.warning("%s: to tell runs apart, add a last column `run` to its heading", path)
    forms: dict[str, Callable[[Record], str]] = {
        "text": _text,
        "json": json.dumps,
        "csv": lambda record: csv_line(map(record.get, columns)),
    }
    with appending(path) if path and is_live else _lines_to(path) as write:
        if path and is_live and Path(path).is_file():
            protect_live_rows(path)
        if heading:
            write(heading)
        yield lambda record: write(forms[table.style](record))


def _first_line(path: PathLike) -> str:
    """That is not blank."""
    if not Path(path).is_file():
        return ""
    with Path(path).open(encoding="utf-8-sig", errors="replace") as file:
        return next(filter(None, map(str.rstrip, file)), "")


@contextlib.contextmanager
def _lines_to(path: PathLike | None) -> Iterator[Callable[[str], None]]:
    with contextlib.ExitStack() as stack:
        file = None
        if path:
            draft = stack.enter_context(atomically(path))
            file = stack.enter_context(draft.open("w", encoding="utf-8", errors="backslashreplace"))
        yield lambda line: print(line, file=file, flush=True)


def summary(counter: Counter) -> Iterator[str]:
    """A line for each line or zone, and class."""
    for name, line in counter.layout.lines.items():
        labels = sorted({label for own, _, label in counter.crossings if own == name})
        for label in labels:
            ways = (
                f"{counter.crossings[name, way, label]} {way}" for way in sorted(directions(line))
            )
            yield f"{name}, {label}: {', '.join(ways)}"
        if not labels:
            yield f"{name}: no crossings"
    for name in counter.layout.zones:
        labels = sorted(label for own, label in counter.stays if own == name)
        for label in labels:
            count = counter.stays[name, label]
            mean = counter.seconds[name, label] / count
            yield f"{name}, {label}: {count} {'stay' if count == 1 else 'stays'}, mean {mean:.2f} s"
        if not labels:
            yield f"{name}: no stays"
