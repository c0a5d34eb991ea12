"""Detections as YOLO or Pascal VOC files, to be corrected in a labelling tool and trained on."""

from __future__ import annotations

import filecmp
import functools
import logging
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from xml.etree import ElementTree

from detector.annotations.formats.yolo import Classes
from detector.batch.yolo_settings import YoloSettings
from taylorboost.jobs.plan import Plan, mirrored
from taylorboost.storage.files import atomically, resolved
from taylorboost.storage.outputs import Command, check_outputs
from taylorboost.storage.receipts import read_receipts
from taylorboost.storage.records import Record, write_lines

log = logging.getLogger(__name__)

SUFFIXES = {"yolo": ".txt", "voc": ".xml"}
_LABEL_FOLDERS = {"labels", "annotations"}
_OPTION = "--format yolo or voc"


class PreLabels:
    """One label file for each picture of a plan, in a folder that mirrors the inputs.

    Args:
        plan: Of pictures alone. Its `overwrite` lets labels that we did not write be replaced.
        folder: If it is neither among the pictures nor a set's `labels` or `Annotations`, the
            pictures are copied into it, so that it is a set by itself.
        kind: "yolo" or "voc".
        names: The detector's classes.
    """

    def __init__(self, plan: Plan, folder: str, kind: str, names: Sequence[str]) -> None:
        self._folder, self._kind = resolved(folder), kind
        self._command = Command("detect", plan.request.overwrite)
        given, pictures = plan.request.inputs, [task.name for task in plan.tasks]
        self._places = {n: self._folder / p for n, p in zip(pictures, mirrored(pictures, given))}
        self._is_apart = not (
            _LABEL_FOLDERS & {part.lower() for part in self._folder.parts[-2:]}
            or any(self._folder.is_relative_to(resolved(name)) for name in given)
        )
        self._classes = self._folder / "classes.txt"
        self._copies = {
            name: self._command.output(place, _OPTION)
            for name, place in self._places.items()
            if self._needs_copy(name)
        }
        labels = [place.with_suffix(SUFFIXES[kind]) for place in self._places.values()]
        self._settings = YoloSettings(self._folder)
        yolo_files = [self._classes, self._settings.path, self._settings.listing]
        check_outputs(
            [*labels, *(yolo_files if kind == "yolo" else [])],
            [*pictures, *plan.models],
            [*(copy for task in plan.tasks for copy in task.copies), *self._copies.values()],
            published=plan.published,
        )
        joins_a_set = kind == "yolo" and (self._classes.exists() or not self._is_apart)
        known = Classes().of(self._folder)[0] if joins_a_set else {}
        count = max((int(number) + 1 for number in known if number.isdecimal()), default=0)
        earlier = [known.get(str(number), str(number)) for number in range(min(count, 100_000))]
        self._names = earlier + [name for name in names if name not in earlier]  # numbers stay

    def _labelled_pictures(self) -> Iterator[Path]:
        for name, place in self._places.items():
            if place.with_suffix(SUFFIXES[self._kind]).is_file():
                yield place if self._is_apart else resolved(Path(name).parent) / Path(name).name

    def _needs_copy(self, name: str) -> bool:
        place = self._places[name]
        is_there = place.is_file() and Path(name).is_file() and filecmp.cmp(name, place)
        return self._is_apart and not is_there

    def write(self, records: Iterable[Record]) -> list[str]:
        """As a `Format`, which leaves no line to print."""
        if self._kind == "yolo":
            write_lines(self._names, self._classes)
        receipts_in, kept = functools.cache(read_receipts), 0
        for record in (each for each in records if not each.get("frame")):
            name = record["image"]
            if copy := self._copies.get(name):
                with atomically(copy) as draft:
                    shutil.copy2(name, draft)
            place = self._places[name].with_suffix(SUFFIXES[self._kind])
            file = self._command.output(place, _OPTION)
            # Corrected labels are the aim here, so they are passed over and stop nothing.
            if file.obstacle(receipts_in):
                kept += 1
            else:
                write_lines(self._yolo(record) if self._kind == "yolo" else _voc(record), file)
        if self._kind == "yolo":
            self._settings.write(self._names, self._labelled_pictures())
        if kept:
            log.warning("kept %d label files that others wrote; --overwrite replaces them", kept)
        return []

    def _yolo(self, record: Record) -> Iterator[str]:
        across, down = record["width"], record["height"]
        for found in record["detections"]:
            x, y, width, height = found["box"]
            shares = (
                (x + width / 2) / across,
                (y + height / 2) / down,
                width / across,
                height / down,
            )
            number = self._names.index(found["label"])
            yield " ".join([str(number), *(f"{min(share, 1):.6f}" for share in shares)])


def _voc(record: Record) -> list[str]:
    def add(parent: ElementTree.Element, **values: object) -> None:
        for tag, value in values.items():
            ElementTree.SubElement(parent, tag).text = str(value)

    root, size = ElementTree.Element("annotation"), {k: record[k] for k in ("width", "height")}
    add(root, filename=Path(record["image"]).name)
    add(ElementTree.SubElement(root, "size"), **size, depth=3)
    for found in record["detections"]:
        x, y, width, height = found["box"]
        item = ElementTree.SubElement(root, "object")
        add(item, name=found["label"], pose="Unspecified", truncated=0, difficult=0)
        corners = ElementTree.SubElement(item, "bndbox")  # whole pixels, counted from 1
        add(corners, xmin=round(x) + 1, ymin=round(y) + 1)
        add(corners, xmax=round(x + width), ymax=round(y + height))
    ElementTree.indent(root)
    return [ElementTree.tostring(root, "unicode")]
