"""How far a stream has been counted, kept beside the rows so that a restart goes on from there.

HLS sends a new viewer the last few segments again, which would otherwise be counted twice.
"""

from __future__ import annotations

import contextlib
import json

from taylorboost.media.sources import without_passwords
from taylorboost.media.streams.timing import Position
from taylorboost.storage.files import PathLike, fingerprint, resolved
from taylorboost.storage.records import write_lines


class Bookmark:
    def __init__(self, rows: PathLike, source: str) -> None:
        target = resolved(rows)
        self._path = target.parent / f".{target.name}.position"
        self._source = fingerprint(without_passwords(source))

    def read(self) -> Position | None:
        """None unless the last run into these rows counted the same stream."""
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            saved = json.loads(self._path.read_bytes())
            if saved["source"] == self._source:
                return Position(float(saved["stated"]), float(saved["clock"]))
        return None

    def write(self, position: Position) -> None:
        with contextlib.suppress(OSError, ValueError):  # a full disk, which the rows report
            write_lines([json.dumps({"source": self._source} | position._asdict())], self._path)
