"""A folder without annotations holds crops, unless something in it looks like annotations."""

from __future__ import annotations

import os
import re
from pathlib import Path

from detector.annotations import formats
from detector.annotations.collection import files_beside
from detector.annotations.negatives import ALL_LABELLED
from detector.annotations.pictures import LABEL_FOLDER, NEGATIVES, is_picture
from detector.annotations.records import Absence, Found, Mark, Record
from taylorboost.storage.files import VIDEO_SUFFIXES

POSITIVES = ("positives", "positive", "pos")
_HARMLESS = VIDEO_SUFFIXES | {
    ".md",
    ".rst",
    ".pdf",
    ".doc",
    ".docx",
    ".html",
    ".url",
    ".log",
    ".db",
    ".ini",
    ".zip",
    ".py",
    ".sh",
    ".bat",
    ".ipynb",
    ".npz",
    ".partial",
    ".xmp",
    ".aae",
    ".dng",
    ".cr2",
    ".cr3",
    ".nef",
    ".arw",
    ".psd",
}
_ABOUT = re.compile(r"readme|licen[cs]e|copying|sources|credits|notice", re.I)
_MASK_FOLDER = re.compile(r".*(mask|segmentation).*", re.I)
_NUMBERS = re.compile(rb"(\d[^\d\n]{1,20}){3}\d")
_NAMED = 3  # files that a message lists


def as_crops(folder: Path, files: list[Path], unread: dict[Path, str]) -> Found:
    """Each picture is one object, but for those under `negatives`. `unread` has files' faults."""
    shown = list(filter(is_picture, files))
    stems = {picture.stem for picture in shown}
    beside = [file for file in files_beside([folder]) if LABEL_FOLDER.fullmatch(file.parent.name)]
    strangers = [file for file in files if _may_annotate(file, stems)] + _masks(shown, folder)
    if strangers := strangers + [file for file in beside if file.stem in stems]:
        if fault := next(filter(None, map(unread.get, strangers)), None):
            raise ValueError(fault)
        names = ", ".join(os.path.relpath(file, folder) for file in strangers[:_NAMED])
        if len(strangers) > _NAMED:
            names += " and others"
        raise ValueError(
            f"{folder}: no boxes in a known format are in {names}; {formats.KNOWN}."
            " If the pictures are crops, move such files away"
        )
    if not shown:
        raise ValueError(f"{folder}: the folder holds no pictures and no annotations")

    def is_under(path: Path, names: tuple[str, ...]) -> bool:
        return any(name.lower() in names for name in path.relative_to(folder).parts[:-1])

    records = [
        Record(str(path), path=path, absence=Absence.STATED)
        for path in shown
        if is_under(path, NEGATIVES)
    ]
    crops = [path for path in shown if not is_under(path, NEGATIVES)]
    for path in [path for path in crops if is_under(path, POSITIVES)] or crops:
        whole = [Mark((0, 0, 1, 1))]
        records.append(Record(str(path), whole, is_relative=True, is_crop=True, path=path))
    return Found(records, "crops, as no annotation file was found")


def _may_annotate(file: Path, stems: set[str]) -> bool:
    if file.name == ALL_LABELLED:
        return False
    if is_picture(file) or file.suffix.lower() in _HARMLESS or _ABOUT.match(file.name):
        return False
    if file.suffix.lower() != ".txt" or file.stem in stems or not file.is_file():
        return True
    with file.open("rb") as text:
        start = text.read(1 << 16)
    # A note has no four numbers in a row, and an empty file may be a failed export.
    return not start.strip() or _NUMBERS.search(start) is not None


def _masks(shown: list[Path], folder: Path) -> list[Path]:
    """Pictures in a folder of masks or labels that are named after pictures elsewhere."""

    def is_mask(path: Path) -> bool:
        names = path.relative_to(folder).parts[:-1]
        return any(_MASK_FOLDER.fullmatch(n) or LABEL_FOLDER.fullmatch(n) for n in names)

    stems = {path.stem for path in shown if not is_mask(path)}
    return [
        path for path in shown if is_mask(path) and re.sub(r"[_-]mask$", "", path.stem) in stems
    ]
