"""Which pictures without boxes show no object, and which have only not been labelled yet.

Leaving out a true background costs a little. Training on a picture whose objects have no boxes
teaches the model to miss them. So a picture in doubt is left out.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from pathlib import Path

from detector.annotations.records import Absence, Record
from taylorboost.storage.files import natural_order

ALL_LABELLED = "all-labelled"  # the file by which a user says that a set is complete
_MARKER_LEVELS = 3  # folders in which it may lie: that of the data, and those above it
_LEAST_LABELLED_SHARE = 0.95  # of the pictures, in a set that is plainly complete
_LONGEST_GAP = 2  # pictures in a row without labels; more look like unfinished work


def is_declared_complete(data: Path) -> bool:
    """Whether the marker file lies in a set's folder, or beside its annotations."""
    folder = data.absolute() if data.is_dir() else data.absolute().parent
    places = [folder, *folder.parents][:_MARKER_LEVELS]
    return any((place / ALL_LABELLED).exists() for place in places)


def has_lost_labels(records: Sequence[Record]) -> bool:
    """Whether some labels have no picture. They may belong to any picture that has none."""
    return any(record.path is None and (record.marks or record.fault) for record in records)


def not_labelled(records: Sequence[Record], declared_complete: bool) -> set[Path]:
    """The pictures that have no boxes, and are not known to show no object.

    Args:
        records: one for each picture of the part that is read.
        declared_complete: the user has said that every object has its box.
    """
    by_path = {record.path: record for record in records if record.path}
    doubtful = {path for path, record in by_path.items() if _is_doubtful(record)}
    if not doubtful or has_lost_labels(records):
        return doubtful
    if declared_complete:
        return set()
    if len(by_path) - len(doubtful) < _LEAST_LABELLED_SHARE * len(by_path):
        return doubtful

    # People label in the order of the names, so the work that is left lies together, or last.
    in_order = sorted(by_path, key=lambda path: natural_order(str(path)))
    backgrounds = set()
    for is_gap, run in itertools.groupby(in_order, key=doubtful.__contains__):
        paths = list(run)
        if is_gap and len(paths) <= _LONGEST_GAP and paths[-1] != in_order[-1]:
            backgrounds |= {path for path in paths if by_path[path].absence == Absence.IMPLIED}
    return doubtful - backgrounds


def _is_doubtful(record: Record) -> bool:
    return not (record.has_boxes or record.fault or record.absence == Absence.STATED)
