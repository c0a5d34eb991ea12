"""Detections as YOLO or Pascal VOC files, to be corrected in a labelling tool and trained on."""

from __future__ import annotations

import filecmp
import logging
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from xml.etree import ElementTree

from detector.annotations.formats.yolo import Classes
from detector.batch.yolo_settings import YoloSettings
from taylorboost.jobs.plan import Plan, mirrored
from taylorboost.storage.files import atomically, fingerprint, resolved
from taylorboost.storage.outputs import check_outputs
from taylorboost.storage.records import Record, write_lines

log = logging.getLogger(__name__)

SUFFIXES = {"yolo": ".txt", "voc": ".xml"}
_LABEL_FOLDERS = {"labels", "annotations"}
_LEDGER = ".taylorboost-labels"
"""The fingerprints of the files as we wrote them, by which one that was corrected is known."""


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
        self._folder, self._kind, self._overwrite = resolved(folder), kind, plan.request.overwrite
        given, pictures = plan.request.inputs, [task.name for task in plan.tasks]
        self._places = {n: self._folder / p for n, p in zip(pictures, mirrored(pictures, given))}
        self._is_apart = not (
            _LABEL_FOLDERS & {part.lower() for part in self._folder.parts[-2:]}
            or any(self._folder.is_relative_to(resolved(name)) for name in given)
        )
        self._classes, self._ledger = self._folder / "classes.txt", self._folder / _LEDGER
        labels = [place.with_suffix(SUFFIXES[kind]) for place in self._places.values()]
        self._settings = YoloSettings(self._folder)
        yolo_files = [self._classes, self._settings.path, self._settings.listing]
        check_outputs(
            [*labels, self._ledger, *(yolo_files if kind == "yolo" else [])],
            [*pictures, *plan.models],
            [*(copy for task in plan.tasks for copy in task.copies), *self._missing_pictures()],
            self._overwrite,
        )
        joins_a_set = kind == "yolo" and (self._classes.exists() or not self._is_apart)
        known = Classes().of(self._folder)[0] if joins_a_set else {}
        count = max((int(number) + 1 for number in known if number.isdecimal()), default=0)
        earlier = [known.get(str(number), str(number)) for number in range(min(count, 100_000))]
        self._names = earlier + [name for name in names if name not in earlier]  # numbers stay

    def _missing_pictures(self) -> Iterator[Path]:
        return (place for name, place in self._places.items() if self._needs_copy(name))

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
        self._folder.mkdir(parents=True, exist_ok=True)
        with self._ledger.open("a+", buffering=1) as ledger:
            ledger.seek(0)
            ours, kept = set(ledger.read().split()), 0
            for record in (each for each in records if not each.get("frame")):
                place = self._places[name := record["image"]]
                if self._needs_copy(name):
                    with atomically(place) as draft:
                        shutil.copy2(name, draft)
                file = place.with_suffix(SUFFIXES[self._kind])
                if (
                    file.exists()
                    and not self._overwrite
                    and fingerprint(file.name, file) not in ours
                ):
                    kept += 1
                    continue
                write_lines(self._yolo(record) if self._kind == "yolo" else _voc(record), file)
                print(fingerprint(file.name, file), file=ledger)
            # A data.yaml that someone else wrote may name the set's parts, so it is never replaced.
            settings = self._settings.path
            is_free = not settings.exists() or fingerprint(settings.name, settings) in ours
            if self._kind == "yolo" and is_free:
                self._settings.write(self._names, self._labelled_pictures())
                print(fingerprint(settings.name, settings), file=ledger)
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
