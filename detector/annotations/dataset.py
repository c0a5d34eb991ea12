"""From annotation records to checked scenes."""

from __future__ import annotations

import functools
import logging
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from detector.annotations import negatives
from detector.annotations.checks import check
from detector.annotations.discovery import read_records
from detector.annotations.folders import listed_in
from detector.annotations.pictures import Pictures, home, is_picture, walk
from detector.annotations.records import Mark, Record, folded
from detector.annotations.scenes import Scene
from taylorboost.compute.threads import stream, thread_count
from taylorboost.jobs.progress import progress
from taylorboost.media.images import image_size, read_reduced
from taylorboost.storage.files import PathLike

log = logging.getLogger(__name__)

UNNAMED = "object"
"""The class of data that names none."""
_NAMED = 5  # pictures or boxes that a message names
_NOT_LABELLED = "pictures without labels"

Skipped = dict[str, list[str]]


@dataclass(frozen=True)
class Dataset:
    """What `read_dataset` found."""

    scenes: list[Scene]
    names: tuple[str, ...]
    """The classes, which each scene's `class_id` indexes."""
    skipped: Skipped
    """For each cause, the pictures or boxes that it concerns."""
    files: list[Path]
    """What must not be overwritten: the pictures, and the files that were read."""


def read_dataset(
    path: PathLike,
    labels: Sequence[str] = (),
    split: str = "train",
    threads: int | None = None,
    decodes: bool = True,
) -> Dataset:
    """Read a folder or file of annotations, and log what was read and skipped.

    Args:
        path: a folder, an annotation file, a YOLO set's settings, or a list of pictures.
        labels: the classes to keep, in any letter case; none keeps all. Where the data has no
            classes, one label names the object.
        split: "train", "val" or "test": the part to read, where the data is split.
        threads: for checking that each picture can be decoded.
        decodes: False trusts the pictures' headers, which is far quicker.

    Returns:
        The scenes, with boxes in the upright pictures' pixels, counted from 0.
    """
    records, kind, part, sources = read_records(Path(path), split)
    marks = [mark for record in records for mark in record.marks if not mark.lacks_extent]
    faults = [mark.fault for mark in marks if mark.fault]
    if 2 * len(faults) > len(marks):  # no slip, but another layout than it seemed
        raise ValueError(faults[0])
    names = _choose_names(marks, [labels] if isinstance(labels, str) else labels, path)
    records = _one_for_each_picture(records)
    unlabelled = negatives.not_labelled(records, negatives.is_declared_complete(Path(path)))
    labelled = [record for record in records if record.path not in unlabelled]
    scenes, skipped = _scenes(labelled, names, threads, decodes)
    if unlabelled:
        skipped[_NOT_LABELLED] = [record.name for record in records if record.path in unlabelled]
    objects = sum(len(scene.boxes) for scene in scenes)
    source = f"the {part} part of {path}" if part else path
    log.info(
        "Read %d boxes of %s in %d pictures from %s (%s)",
        objects,
        _first(names, 12),
        len(scenes),
        source,
        kind,
    )
    _report(skipped)
    if unlabelled and negatives.has_lost_labels(records):
        log.warning("The labels whose picture was not found may belong to those without labels")
    elif unlabelled:
        log.warning(
            "If the pictures without labels show no object, put an empty file called %s in %s",
            negatives.ALL_LABELLED,
            path if Path(path).is_dir() else Path(path).parent,
        )
    if not objects:
        causes = [f"; it has {cause}, as {names[0]}" for cause, names in skipped.items()]
        raise ValueError(f"{path}: holds no usable box{''.join(causes[:1])}")
    pictures = [record.path for record in records if record.path]
    return Dataset(scenes, names, skipped, [Path(path), *sources, *pictures])


def read_backgrounds(path: PathLike, threads: int | None = None) -> list[Scene]:
    """Pictures without the object, from a folder or a list of them."""
    if not (place := Path(path).absolute()).exists():
        raise ValueError(f"{path}: no such file or folder")
    if place.is_dir():
        records = [Record(str(file), path=file) for file in walk(place) if is_picture(file)]
    else:
        records = listed_in(place, Pictures(home(place.parent)))
    scenes, skipped = _scenes(_one_for_each_picture(records), (), threads)
    _report(skipped)
    if not scenes:
        raise ValueError(f"{path}: holds no background pictures")
    log.info("Read %d backgrounds from %s", len(scenes), path)
    return scenes


def _choose_names(marks: list[Mark], wanted: Sequence[str], path: PathLike) -> tuple[str, ...]:
    """Each class by its commonest spelling."""
    written = (mark.label.strip() for mark in marks if not mark.ignore)
    spellings = Counter(unicodedata.normalize("NFC", label) for label in written if label)
    labels = {folded(label): label for label, _ in spellings.most_common()[::-1]}
    if not labels and len(wanted) <= 1:
        return tuple(wanted) or (UNNAMED,)
    listing = ", ".join(f"{label} ({count})" for label, count in spellings.most_common(30))
    for name in wanted:
        if folded(name) not in labels:
            raise ValueError(
                f"{path}: no box has the label {name!r}; there are {listing or 'none'}"
            )
    chosen = [labels[folded(name)] for name in wanted] or [labels[key] for key in sorted(labels)]
    return tuple(dict.fromkeys(chosen))


def _one_for_each_picture(records: list[Record]) -> list[Record]:
    """A list may name a picture once for each object."""
    merged: dict[Path | str, Record] = {}
    for record in records:
        first = merged.setdefault(record.path or record.name, record)
        if first is not record:
            if not first.marks:
                first.is_relative, first.declared_size = record.is_relative, record.declared_size
            first.marks += record.marks
            first.fault = first.fault or record.fault
            first.absence = max(first.absence, record.absence)
    return list(merged.values())


def _scenes(
    records: list[Record], names: Sequence[str], threads: int | None, decodes: bool = True
) -> tuple[list[Scene], Skipped]:
    numbers = {folded(name): number for number, name in enumerate(names)}
    marks = (mark for record in records for mark in record.marks)
    classes = {folded(mark.label) for mark in marks if not (mark.ignore or mark.lacks_extent)}
    if len(classes - {""}) <= 1:
        numbers[""] = 0
    scenes = []
    skipped: Skipped = defaultdict(list)
    sizes = stream(functools.partial(_size_of, decodes=decodes), records, thread_count(threads))
    for record, size in zip(records, progress(sizes, total=len(records), unit="picture")):
        scene, problems = check(record, size, numbers)
        if scene:
            scenes.append(scene)
        for cause, name in problems:
            skipped[cause].append(name)
    return scenes, dict(skipped)


def _size_of(record: Record, decodes: bool) -> tuple[int, int]:
    """Zeros for a picture that cannot be decoded. A sound header does not show that it can."""
    if record.fault or not record.path:
        return 0, 0
    try:
        return read_reduced(record.path, 8)[2] if decodes else image_size(record.path)
    except ValueError:
        return 0, 0


def _first(names: Sequence[str], most: int = _NAMED) -> str:
    listed = ", ".join(names[:most])
    return f"{listed} and {len(names) - most} more" if len(names) > most else listed


def _report(skipped: Skipped) -> None:
    for cause, names in skipped.items():
        log.warning("Skipped %d %s: %s", len(names), cause, _first(names))
