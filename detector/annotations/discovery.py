"""Telling from a path which annotations it holds: a folder, a set's settings, a list or a file."""

from __future__ import annotations

import logging
import os
from pathlib import Path

from detector.annotations import formats, splits
from detector.annotations.collection import annotation_files, collect, describe
from detector.annotations.folders import listed_in, read_folder
from detector.annotations.formats import yolo
from detector.annotations.pictures import Pictures, home, in_any_case, is_picture, walk
from detector.annotations.records import Found, Record
from taylorboost.storage.files import PAGE_LABELS, VIDEO_SUFFIXES

log = logging.getLogger(__name__)

_TEACH = "a video has no labels; to learn from one, run python -m tracker.teach CLIP -o MODEL"


def read_records(path: Path, split: str) -> Found:
    """What a folder or file holds. Where the data is already split, `split` picks the part."""
    if not path.exists():
        raise ValueError(f"{path}: no such file or folder")
    path = Path(os.path.abspath(path))  # noqa: PTH100 (keeps links, and drops "..")
    files = list(walk(path)) if path.is_dir() else [path]
    if files and all(file.suffix.lower() in VIDEO_SUFFIXES for file in files):
        raise ValueError(f"{path}: {_TEACH}")
    if path / PAGE_LABELS in files:
        found = _read_page_labels(path / PAGE_LABELS, files, split)
    elif settings := _settings_among(files, path):
        found = _read_settings(settings, split)
    else:
        found = read_folder(path, files, split) if path.is_dir() else _read_file(path, split)
    suffixes = {*formats.SUFFIXES, *yolo.SETTINGS_SUFFIXES, ".names"}
    inside = [file for file in files if file.suffix.lower() in suffixes]
    return found._replace(sources=(*found.sources, *inside))


def _read_page_labels(table: Path, files: list[Path], split: str) -> Found:
    """They began as a copy of the set's other labels, and have been corrected since."""
    written = table.stat().st_mtime
    if newer := [file for file in annotation_files(files) if file.stat().st_mtime > written]:
        log.warning("%s is not read, since the labelling page's %s is there", newer[0], table.name)
    return _read_file(table, split)._replace(kind=f"the labelling page's {table.name}")


def _read_file(path: Path, split: str) -> Found:
    if is_picture(path):
        raise ValueError(f"{path}: is one picture; give a folder, or a file of annotations")
    pictures = Pictures(home(path.parent))
    found = collect([path], pictures)
    if found.format:
        return splits.chosen(Found(found.all, found.kind), split, path)
    if found.unread.get(path):
        raise ValueError(found.unread[path])
    if path.suffix.lower() not in (".json", ".xml") and (listed := listed_in(path, pictures)):
        if described := describe(listed):
            return described
        raise ValueError(f"{path}: lists pictures, but no annotations lie beside them")
    if path.suffix.lower() in (".csv", ".tsv") and path in found.unread:
        raise ValueError(f"{path}: no header such as image,x,y,w,h or filename,xmin,ymin,xmax,ymax")
    raise ValueError(f"{path}: holds no boxes in a known format; {formats.KNOWN}")


def _settings_among(files: list[Path], top: Path) -> Path | None:
    """The highest file that names a YOLO set's parts, unless a `boxes.csv` lies at the top."""
    if in_any_case(top, "boxes.csv"):
        return None
    usual, found = ("data", "dataset"), []
    for file in files:
        if file.suffix.lower() in yolo.SETTINGS_SUFFIXES and len(file.parts) <= len(top.parts) + 2:
            try:
                if yolo.stated_parts(yolo.read_settings(file)) or file == top:
                    found.append(file)
            except ValueError:
                if file == top or file.stem.lower() in usual:
                    raise
    if len({file.parent for file in found}) > 1:  # several sets, unless one stands above the rest
        found = [file for file in found if file.parent == top]
    if len(found := [file for file in found if file.stem.lower() in usual] or found) > 1:
        raise ValueError(f"{top}: name the one to read: {', '.join(file.name for file in found)}")
    return found[0] if found else None


def _read_settings(path: Path, split: str) -> Found:
    settings = yolo.read_settings(path)
    stated = yolo.stated_parts(settings)

    def pictures_of(part: str) -> list[Record]:
        records = []
        for name in stated.get(part, []):
            if place := yolo.find_place(name, path, settings):
                if place.is_dir():
                    records += [Record(str(p), path=p) for p in walk(place) if is_picture(p)]
                else:
                    records += listed_in(place, Pictures(path.parent, home(place.parent)))
        return records

    parts = splits.preferred(split, stated)
    for part in parts[:1] if split == "train" else parts:
        records = pictures_of(part)
        if split != "train":
            trained = {record.path for record in pictures_of("train")}
            if not (unseen := [record for record in records if record.path not in trained]):
                log.warning("%s gives the same pictures for train and %s", path, part)
            records = unseen or records
        if found := describe(records, path):
            return found._replace(part=part)
    if not parts:
        raise splits.only_training(path) if stated else ValueError(f"{path}: names no pictures")
    places = ", ".join(name for name in stated[parts[0]])
    raise ValueError(f"{path}: no labelled pictures were found at {places}")
