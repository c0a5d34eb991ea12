"""The folder in which teaching keeps its frames and labels, for a person to correct."""

from __future__ import annotations

import itertools
import shutil
from collections.abc import Sequence
from pathlib import Path

from taylorboost.media.images import write_image
from taylorboost.storage.files import fingerprint, locked, resolved
from taylorboost.storage.records import csv_line, rounded, write_lines
from tracker.teaching.frames import TaughtFrame

BOXES_FILE = "boxes.csv"
_RECEIPT = ".taught"  # holds a fingerprint of the folder as it was written
_NO_WORK = (_RECEIPT, ".DS_Store", "Thumbs.db")  # looking at a folder may leave the last two


def require_replaceable(folder: Path) -> None:
    """Labels that someone has corrected are never replaced."""
    receipt = folder / _RECEIPT
    is_ours = receipt.is_file() and receipt.read_text().strip() == _digest(folder)
    if folder.is_file() or (_files(folder) and not is_ours):
        raise ValueError(
            f"{folder}: it is not as teaching left it; train on it with detector.train, "
            "move it away, or choose another -o"
        )


def write_labels(folder: Path, examples: Sequence[TaughtFrame], label: str) -> None:
    """Replace the folder whole or not at all, so that a run that fails can be repeated."""
    target = resolved(folder)
    # These have the same names in every run, so the next one clears away what a killed one left.
    draft = target.with_name(f".{target.name}.draft")
    replaced = target.with_name(f".{target.name}.replaced")
    with locked(target, folder):
        _remove(draft, replaced)
        try:
            write_set(draft, examples, label)
            write_lines([_digest(draft)], draft / _RECEIPT)
            require_replaceable(folder)
            if target.exists():
                target.rename(replaced)
            draft.rename(target)
        except OSError as error:
            raise ValueError(f"{folder}: cannot be written: {error.strerror or error}") from None
        finally:
            _remove(draft, replaced)


def write_set(folder: Path, examples: Sequence[TaughtFrame], label: str) -> None:
    """A data set that `detector.train` reads."""
    rows = ["image,x,y,w,h,label,ignore"]
    for example in examples:
        write_image(folder / (file := f"{example.name}.jpg"), example.image)
        cells = [[*rounded(box), label, 0] for box in example.boxes]
        cells += [[*rounded(box), label, 1] for box in example.ignored]
        rows += [csv_line([file, *each]) for each in cells or [[None] * 6]]
    write_lines(rows, folder / BOXES_FILE)


def _remove(*folders: Path) -> None:
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)


def _files(folder: Path) -> list[Path]:
    return sorted(p for p in folder.rglob("*") if p.is_file() and p.name not in _NO_WORK)


def _digest(folder: Path) -> str:
    return fingerprint(*itertools.chain(*((path.name, path) for path in _files(folder))))
