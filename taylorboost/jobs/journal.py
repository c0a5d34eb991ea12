"""The record of a batch so far, kept beside its output so that a killed run can go on."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from taylorboost.jobs.plan import Task
from taylorboost.storage.files import PathLike, create_like, fingerprint, locked, resolved
from taylorboost.storage.records import Record

_HEADING = b"TaylorBoost journal "


def _stamp(task: Task) -> str:
    """Changes with the input, its corrections and its copies, also when one is deleted."""
    files: list[PathLike] = [*task.copies, *(task.hiding.corrections if task.hiding else ())]
    statuses = [file.stat() for file in map(resolved, files) if file.exists()]
    return fingerprint(task, [(status.st_size, status.st_mtime_ns) for status in statuses])


class Journal:
    """One JSON value a line: a task's records as objects, then a list that closes the task."""

    def __init__(self, file: BinaryIO, tasks: Iterable[Task]) -> None:
        """Reads `file` from where it stands, and drops a task that was left open."""
        self._file, self._end = file, file.tell()
        closed: dict[str, int] = {}
        for line in file:
            if line.startswith(b"[") and line.endswith(b"]\n"):
                closed[line[2:-3].decode(errors="replace")], self._end = self._end, file.tell()
        file.truncate(self._end)
        self.starts = {t: closed[stamp] for t in tasks if closed and (stamp := _stamp(t)) in closed}
        """Where the records of each task that needs no more work begin."""

    def add(self, record: Record) -> None:
        self._file.write(json.dumps(record).encode() + b"\n")

    def close_task(self, task: Task, has_failed: bool) -> None:
        """What a failed task gave is a result of this run, but a later one tries again."""
        self._file.write(json.dumps(["failed" if has_failed else _stamp(task)]).encode() + b"\n")
        self._file.flush()
        self.starts[task], self._end = self._end, self._file.tell()

    def records(self, tasks: Iterable[Task]) -> Iterator[Record]:
        for task in tasks:
            self._file.seek(self.starts[task])
            while (line := self._file.readline()).startswith(b"{"):
                yield json.loads(line)


@contextlib.contextmanager
def open_journal(
    path: Path, output: PathLike, settings: str, tasks: list[Task]
) -> Iterator[Journal]:
    """The journal at `path`, emptied if it was made under another fingerprint of `settings`.

    It is removed at the end, unless an error stops a run that has finished a task.
    """
    heading = _HEADING + settings.encode() + b"\n"
    with locked(path, output):
        create_like(path, resolved(output))
        with path.open("a+b") as file:
            file.seek(0)
            found = file.readline(1000)
            if not (found.startswith(_HEADING) or _HEADING.startswith(found)):
                raise ValueError(f"{path}: this file is in the way; move it, or choose another -o")
            if found != heading:
                file.truncate(0)
                file.write(heading)
                file.flush()
            journal = Journal(file, tasks)
            try:
                yield journal
            except BaseException:
                if not journal.starts:
                    file.close()
                    path.unlink()
                raise
        path.unlink()
