"""A person's corrections to what is hidden, in a plain table that every later run obeys.

The table has a row for each correction: `action,frame,x,y,w,h`. The action is "hide" or "keep".
"""

from __future__ import annotations

import logging
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from taylorboost.jobs.cli import PlacedBox
from taylorboost.jobs.companions import writable_corrections
from taylorboost.media.images import Image
from taylorboost.storage.columns import BoxRow, box_rows
from taylorboost.storage.files import PathLike, locked, resolved
from taylorboost.storage.records import csv_line, write_lines
from taylorboost.vision.boxes import Boxes, as_boxes, clipped

log = logging.getLogger(__name__)

HIDE = "hide"
KEEP = "keep"
_HEADER = ("action", "frame", "x", "y", "w", "h")
_PATIENCE = 30.0  # seconds to wait while someone else adds a correction


class Correction(NamedTuple):
    action: str
    frame: int
    box: tuple[float, ...]
    origin: str = "--hide"
    """Where it was given, as messages call it."""

    @property
    def cells(self) -> tuple[str | float, ...]:
        return self.action, self.frame, *(int(v) if v == int(v) else v for v in self.box)


def read_corrections(path: PathLike) -> list[Correction]:
    """A row that cannot be understood is refused, since passing over it would show a face."""
    return list(map(_correction, box_rows(path, _HEADER)))


def _correction(row: BoxRow) -> Correction:
    named = dict(zip(map(str.lower, row.columns.header), row.cells))
    if (action := named.get("action", "").lower()) not in (HIDE, KEEP):
        raise ValueError(f"{row.origin}: the action must be {HIDE} or {KEEP}, not {action!r}")
    if not (all(map(math.isfinite, row.box)) and min(row.box[2:]) > 0):
        raise ValueError(f"{row.origin}: a box needs x, y, and a width and height above 0")
    return Correction(action, row.frame, row.box, row.origin)


def distinct(corrections: Iterable[Correction]) -> list[Correction]:
    return list({each.cells: each for each in corrections}.values())


def add_corrections(
    path: Path, new: Sequence[Correction], removed: Sequence[Correction] = ()
) -> None:
    """Change the rows of the file, which is made if need be. Two programs may do so at once."""
    with locked(resolved(f"{path}.adding"), path, _PATIENCE):
        earlier = distinct(read_corrections(path) if path.is_file() else [])
        gone = {each.cells for each in removed}
        rows = [each.cells for each in distinct([*earlier, *new]) if each.cells not in gone]
        if rows != [each.cells for each in earlier]:
            write_lines(map(csv_line, [_HEADER, *rows]), path)


class Corrections:
    """Those of one source: from earlier runs' files, and from `--hide` and `--keep` now."""

    def __init__(
        self, files: Iterable[PathLike], hide: Sequence[PlacedBox], keep: Sequence[PlacedBox] = ()
    ) -> None:
        earlier = [each for path in files for each in read_corrections(path)]
        self._given = [Correction(HIDE, *each, origin="--hide") for each in hide]
        self._given += [Correction(KEEP, *each, origin="--keep") for each in keep]
        self._waiting = distinct([*self._given, *earlier])
        self.to_keep = [each for each in self._waiting if each.action == KEEP]

    @property
    def waiting_to_hide(self) -> list[Correction]:
        return [each for each in self._waiting if each.action == HIDE]

    def take(self, number: int, image: Image) -> Boxes:
        """The boxes to hide in this frame, and in any before it that could not be read."""
        height, width = image.shape[:2]
        due = [each for each in self._waiting if each.frame <= number]
        for each in due:
            if not (clipped(as_boxes(each.box), width, height)[:, 2:] > 0).all():
                raise ValueError(
                    f"a box of {each.origin} lies outside the {width}×{height} picture"
                )
        self._waiting = [each for each in self._waiting if each.frame > number]
        return as_boxes([each.box for each in due if each.action == HIDE])

    def require_used(self, last: int) -> None:
        for each in self._waiting:
            raise ValueError(
                f"{each.origin} names frame {each.frame}, but the last frame is {last}"
            )

    def remember(self, source: PathLike) -> None:
        """Only those that were used, so that a mistyped one does not stop every later run."""
        if used := [each for each in self._given if each not in self._waiting]:
            add_corrections(path := writable_corrections(source), used)
            log.info("Later runs will obey this too: it is kept in %s", path)
