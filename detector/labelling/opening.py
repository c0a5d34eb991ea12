"""From what the user named to the photos, and the labels that they have so far."""

from __future__ import annotations

import contextlib
import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from detector.annotations import read_dataset
from detector.annotations.collection import annotation_files, files_beside
from detector.annotations.pictures import LABEL_FOLDER, is_picture, walk
from detector.annotations.scenes import Scene
from detector.labelling.table import Label, LabelTable, PhotoLabels
from taylorboost.storage.files import PAGE_LABELS, VIDEO_SUFFIXES, suffix_of

log = logging.getLogger(__name__)


class PhotoSet(NamedTuple):
    names: list[str]
    """Of the photos: their paths from the table's folder."""
    table: LabelTable

    def path_of(self, index: int) -> Path:
        return self.table.path.parent / self.names[index]


def open_set(source: Path) -> PhotoSet:
    """A folder of photos, any labelled set that training reads, or a video. Nothing is changed."""
    if not source.exists():
        raise ValueError(f"{source}: no such file or folder")
    source = Path(os.path.abspath(source))  # noqa: PTH100 (keeps links, and drops "..")
    if suffix_of(source) in VIDEO_SUFFIXES and source.is_file():
        from detector.labelling.frames import unlike_frames

        source = unlike_frames(source)
    if is_picture(source) and source.is_file():
        raise ValueError(f"{source}: is one picture; give its folder")
    if source.name == PAGE_LABELS:
        source = source.parent
    path = _table_path(source)
    files = list(walk(source)) if source.is_dir() else []
    pictures = list(filter(is_picture, files))
    imported: dict[str, PhotoLabels] = {}
    if not source.is_dir() or (not path.exists() and _has_annotations(source, files)):
        listed, imported = _imported(source, path.parent)
        pictures = listed or pictures
    table = LabelTable(path, imported)
    names = dict.fromkeys(_name_of(picture, path.parent) for picture in pictures)
    others = [name for name in table.photos if name not in names]
    names |= dict.fromkeys(name for name in others if (path.parent / name).is_file())
    if not names:
        raise ValueError(f"{source}: it holds no pictures")
    return PhotoSet(list(names), table)


def _table_path(source: Path) -> Path:
    """Two files of annotations in one folder each get their own."""
    if source.is_dir():
        return source / PAGE_LABELS
    if source.name.endswith(PAGE_LABELS):
        return source
    return source.with_name(f"{source.stem}.{PAGE_LABELS}")


def _name_of(picture: Path, folder: Path) -> str:
    text, top = str(picture), f"{folder}{os.sep}"  # `relpath` takes long for thousands of photos
    name = text.removeprefix(top) if text.startswith(top) else os.path.relpath(picture, folder)
    return name.replace(os.sep, "/")


def _has_annotations(folder: Path, files: list[Path]) -> bool:
    """As in a YOLO set, they may lie in a folder beside the pictures'."""
    beside = (file for file in files_beside([folder]) if file.parent != folder.parent)
    is_beside = any(LABEL_FOLDER.fullmatch(part.name) for file in beside for part in file.parents)
    return is_beside or bool(annotation_files(files))


def _imported(source: Path, folder: Path) -> tuple[list[Path], dict[str, PhotoLabels]]:
    """All the pictures that a labelled set names, and their labels."""
    datasets = {"train": read_dataset(source, decodes=False)}
    for part in ("val", "test"):
        with contextlib.suppress(ValueError), _quietly():  # it has no such part
            datasets[part] = read_dataset(source, split=part, decodes=False)
    photos: dict[str, PhotoLabels] = {}
    for part, dataset in datasets.items():
        for scene in dataset.scenes:
            if isinstance(scene.source, Path) and not scene.is_crop:
                own = PhotoLabels(tuple(_labels_of(scene, dataset.names)), True, part)
                photos.setdefault(_name_of(scene.source, folder), own)
    if {photo.part for photo in photos.values()} == {"train"}:
        photos = {name: photo._replace(part="") for name, photo in photos.items()}
    pictures = (file for dataset in datasets.values() for file in dataset.files if is_picture(file))
    return list(dict.fromkeys(pictures)), photos


def _labels_of(scene: Scene, names: tuple[str, ...]) -> Iterator[Label]:
    for box, class_id in zip(scene.boxes, scene.class_id):
        yield Label.of(box, names[class_id])
    for box, class_id in zip(scene.ignored, scene.ignored_class_id):
        yield Label.of(box, names[class_id] if class_id >= 0 else "", is_ignored=True)


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
