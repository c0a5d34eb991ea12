"""The page's labels, and the one CSV file that holds them after every change.

A photo that is not finished has a row that ignores the whole of it. So training learns from its
boxes, but takes nothing else in it for background.
"""

from __future__ import annotations

import collections
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from detector.annotations.formats import lists
from detector.annotations.scenes import Scene
from taylorboost.media.images import Image, image_size
from taylorboost.storage.records import csv_line, write_lines
from taylorboost.storage.tables import read_rows
from taylorboost.vision.boxes import as_boxes

_HEADER = ("image", "x", "y", "w", "h", "label", "ignore", "split")
_LEAST_COLUMNS = 5
_DIGITS = 1  # after the point, of a box's pixels
_TESTING_PARTS = ("val", "test")


class Label(NamedTuple):
    box: tuple[float, ...]
    name: str
    """Of its class. An ignored region without one holds for every class."""
    is_ignored: bool = False

    @classmethod
    def of(cls, box: Iterable[float], name: str, is_ignored: bool = False) -> Label:
        return cls(tuple(round(float(value), _DIGITS) for value in box), name, is_ignored)


class PhotoLabels(NamedTuple):
    labels: tuple[Label, ...] = ()
    is_finished: bool = False
    """Whether every object in the photo has its box."""
    part: str = ""
    """Of a set that is split: "train", "val" or "test"."""

    @property
    def objects(self) -> list[Label]:
        return [label for label in self.labels if not label.is_ignored]

    @property
    def is_for_learning(self) -> bool:
        return self.is_finished and self.part not in _TESTING_PARTS

    def as_scene(self, image: Image, reduction: float, names: list[str], title: str) -> Scene:
        """On a copy of the photo that is so many times smaller."""
        ignored = [label for label in self.labels if label.is_ignored or label.name not in names]
        objects = [label for label in self.objects if label.name in names]
        return Scene(
            image,
            boxes=as_boxes([label.box for label in objects]) / reduction,
            ignored=as_boxes([label.box for label in ignored]) / reduction,
            class_id=np.array([names.index(label.name) for label in objects], np.int64),
            title=title,
        )


def class_counts(photos: Iterable[PhotoLabels]) -> collections.Counter[str]:
    return collections.Counter(label.name for photo in photos for label in photo.objects)


class LabelTable:
    """`photos` are named by their paths from the file's folder. `imported` are the first."""

    def __init__(self, path: Path, imported: Mapping[str, PhotoLabels]) -> None:
        self.path, self.photos = path, dict(imported)
        self._state: tuple[int, int] | None = None
        self._lines: dict[tuple[str, PhotoLabels], str] = {}
        """Each photo's rows, so that saving thousands of photos takes no time."""
        self.refresh()

    def refresh(self) -> None:
        """Take up what another program has written to the file."""
        if self.path.is_file() and self._file_state() != self._state:
            state = self._file_state()
            self.photos, self._state = dict(self._read()), state

    def change(self, changed: Mapping[str, PhotoLabels]) -> None:
        """If the file cannot be written, nothing changes."""
        everything = {**self.photos, **changed}.items()
        photos = {name: each for name, each in everything if each.labels or each.is_finished}
        lines = {item: self._lines.get(item) or self._rows(*item) for item in photos.items()}
        write_lines([csv_line(_HEADER), *lines.values()], self.path)
        self.photos, self._lines, self._state = photos, lines, self._file_state()

    def _file_state(self) -> tuple[int, int]:
        status = self.path.stat()
        return status.st_size, status.st_mtime_ns

    def _whole(self, name: str) -> Label:
        return Label.of((0, 0, *image_size(self.path.parent / name)), "", is_ignored=True)

    def _rows(self, name: str, photo: PhotoLabels) -> str:
        labels = photo.labels if photo.is_finished else (*photo.labels, self._whole(name))
        rows: list[list[object]] = [
            [name, *each.box, each.name, int(each.is_ignored), photo.part] for each in labels
        ]
        empty: list[object] = [name, "", "", "", "", "", "", photo.part]
        return "\n".join(map(csv_line, rows or [empty]))

    def _read(self) -> Iterator[tuple[str, PhotoLabels]]:
        """A row that cannot be understood is refused, since the next change would drop it."""
        rows = read_rows(self.path, _LEAST_COLUMNS)
        if not lists.is_table(self.path, rows):
            raise ValueError(f"{self.path}: it lacks the header {','.join(_HEADER)}")
        for record in lists.read_table(self.path, rows):
            marks = [mark for mark in record.marks if not mark.lacks_extent]
            for mark in marks:
                if mark.fault or not np.isfinite(mark.box).all():
                    raise ValueError(mark.fault or f"{self.path}: {record.name} has half a box")
            labels = [Label.of(mark.box, mark.label, mark.ignore) for mark in marks]
            is_finished = not (labels and self._is_whole(record.name, labels[-1]))
            own = labels if is_finished else labels[:-1]
            yield record.name, PhotoLabels(tuple(own), is_finished, record.part)

    def _is_whole(self, name: str, label: Label) -> bool:
        may_be = label.is_ignored and not label.name and (self.path.parent / name).is_file()
        return may_be and label == self._whole(name)
