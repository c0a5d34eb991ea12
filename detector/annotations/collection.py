"""Reading a set's annotation files together: which picture each record is of, and which holds."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from detector.annotations import formats, splits
from detector.annotations.formats import PER_PICTURE, Format, yolo
from detector.annotations.pictures import (
    LABEL_FOLDER,
    NEGATIVES,
    PICTURE_FOLDER,
    Pictures,
    as_path,
    is_upload,
    nearness,
    walk,
)
from detector.annotations.records import Absence, Found, Record, folded

log = logging.getLogger(__name__)


@dataclass
class Collection:
    """What some files hold."""

    format: Format | None = None
    """The first that has boxes."""
    records: dict[Path, list[Record]] = field(default_factory=dict)
    """By the file that holds them."""
    unread: dict[Path, str] = field(default_factory=dict)
    """Files of no known format, each with its fault if it is broken."""
    further_formats: list[Format] = field(default_factory=list)
    """Those that describe pictures which the first does not."""

    @property
    def all(self) -> list[Record]:
        return [record for records in self.records.values() for record in records]

    @property
    def kind(self) -> str:
        """The formats, in words."""
        return " and ".join(each.value for each in (self.format, *self.further_formats) if each)


def collect(files: Iterable[Path], pictures: Pictures, settings: Path | None = None) -> Collection:
    """Read the files, and find the pictures that they name. `settings` is a YOLO set's own file."""
    by_format: dict[Format, dict[Path, list[Record]]] = defaultdict(dict)
    found, yolo_files = Collection(), yolo.LabelFiles(settings)
    for file in files:
        try:
            if read := formats.read_file(file, yolo_files):
                by_format[read[0]][file] = read[1]
            else:
                found.unread[file] = ""
        except (ValueError, OSError) as error:
            found.unread[file] = str(error)
    yolo_files.finish()
    if any(map(_has_boxes, by_format[Format.KITTI].values())):
        _move_empty_files(by_format[Format.YOLO], by_format[Format.KITTI])
    boxed = [kind for kind in Format if any(map(_has_boxes, by_format[kind].values()))]
    if settings:
        boxed.sort(key=lambda kind: kind != Format.YOLO)
    for kind in boxed:
        own = Collection(kind, by_format[kind])
        _locate(own.records, kind, pictures)
        if not any(record.path for record in found.all):
            found.format, found.records = kind, own.records
            _settle_rivals(found)
        else:
            _add_further_format(found, own)
    _add_broken(found, pictures)
    return found


def undescribed(found: Collection, pictures: Iterable[Path]) -> list[Record]:
    """A record for each of these pictures that the annotations do not name."""
    described = {record.path for record in found.all if record.path}
    folders = {path.parent for path in described}
    stems = {path.stem for path in described}
    boxed_folders = {record.path.parent for record in found.all if record.path and record.marks}
    unread_stems = {file.stem for file in found.unread}
    faults = {file.stem: fault for file, fault in found.unread.items() if fault}
    records = []
    for path in pictures:
        if path in described:
            continue
        if path.parent.name.lower() in NEGATIVES and path.parent not in boxed_folders:
            absence = Absence.STATED
        elif path.parent not in folders and path.stem in stems:
            continue  # a mask or a copy of a labelled picture
        elif found.format == Format.YOLO and path.parent in folders:
            # YOLO needs no file for a picture without objects.
            absence = Absence.UNKNOWN if path.stem in unread_stems else Absence.IMPLIED
        else:
            absence = Absence.UNKNOWN
        fault = faults.get(path.stem, "")  # of a broken file, in any format, that has its name
        records.append(Record(str(path), path=path, absence=absence, fault=fault))
    return records


def annotation_files(files: Iterable[Path]) -> list[Path]:
    """Those that may hold boxes. Of COCO's own files, that is `instances`."""
    found = [file for file in files if file.suffix.lower() in formats.SUFFIXES]
    with_instances = {file.parent for file in found if file.match("instances_*.json")}
    return [
        file
        for file in found
        if file.parent not in with_instances or file.suffix != ".json" or "instances_" in file.name
    ]


def files_beside(folders: Iterable[Path]) -> list[Path]:
    """Where a set keeps the annotations for folders of its pictures: above, and in `labels`."""
    parts: dict[Path, set[str]] = defaultdict(set)
    for folder in folders:
        line = [folder, *folder.parents][:4]
        top = max(
            (n for n, place in enumerate(line) if PICTURE_FOLDER.fullmatch(place.name)), default=0
        )
        for above in folder.parents[: top + 1]:
            parts[above].add(splits.part_of(folder.relative_to(above).parts))
    found = []
    for above, wanted in parts.items():
        labels = [place for place in sorted(above.glob("*")) if LABEL_FOLDER.fullmatch(place.name)]
        for file in annotation_files([*walk(above, False), *(f for p in labels for f in walk(p))]):
            names = file.relative_to(above).parts
            part = splits.part_of(names[:-1] if file.suffix.lower() in (".txt", ".xml") else names)
            if not all(splits.conflict(part, each) for each in wanted):
                found.append(file)
    return found


def describe(
    given: list[Record], settings: Path | None = None, inside: bool = True
) -> Found | None:
    """The annotations of these pictures, from the files beside their folders and `inside` them."""
    wanted = {record.path for record in given if record.path}
    folders = sorted({path.parent for path in wanted})
    files = annotation_files(file for folder in folders * inside for file in walk(folder, False))
    found = collect(dict.fromkeys(files + files_beside(folders)), Pictures(*folders), settings)
    records = [record for record in found.all if record.path in wanted]
    if not (found.format and _has_boxes(records)):
        return None
    not_found = [record for record in given if not record.path]
    if found.format in PER_PICTURE:  # files among the wanted ones, whose picture is not known
        places = {
            file.parent for file, own in found.records.items() if own and own[0].path in wanted
        }
        files = [file for file in found.records if file.parent in places]
        not_found += [each for file in files for each in found.records[file] if not each.path]
    rest = undescribed(found, dict.fromkeys(record.path for record in given if record.path))
    return Found(records + rest + not_found, found.kind, sources=tuple(found.records))


def _has_boxes(records: list[Record]) -> bool:
    return any(record.has_boxes for record in records)


def _move_empty_files(source: dict[Path, list[Record]], target: dict[Path, list[Record]]) -> None:
    """An empty text file is read as YOLO's, but belongs to the format of those beside it."""
    folders = {file.parent for file in target}
    for file in [file for file in source if file.parent in folders and not source[file][0].marks]:
        target[file] = source.pop(file)


def _add_further_format(found: Collection, further: Collection) -> None:
    """Add a format that labels other pictures, as after a change of labelling tool.

    One that labels the same pictures too is another version, or a detector's output. It is not
    read, but the pictures in which it has boxes must not pass for backgrounds.
    """
    assert further.format
    settled = {r.path for r in found.all if r.path and (r.marks or r.absence == Absence.STATED)}
    folders = {record.path.parent for record in found.all if record.path}
    stems = {path.stem for path in settled}

    def is_new(record: Record) -> bool:
        if not record.path or record.path in settled:
            return False
        return record.path.parent in folders or record.path.stem not in stems  # or else a copy

    repeats = any(record.marks and record.path and not is_new(record) for record in further.all)
    adds = any(record.marks and is_new(record) for record in further.all)
    if adds and not repeats and _have_like_classes(found, further):
        _settle_rivals(further)
        found.records |= further.records
        found.further_formats.append(further.format)
        return
    name = further.format.value
    log.warning("Read %s, and not the %s in %s", found.kind, name, min(further.records))
    for file, records in further.records.items():
        for record in records:
            if record.marks and is_new(record):
                fault = f"{record.name} is labelled only in {name}, in {file}"
                unread = Record(record.name, path=record.path, fault=fault)
                found.records.setdefault(file, []).append(unread)


def _have_like_classes(first: Collection, second: Collection) -> bool:
    """Classes that have only numbers cannot be matched with names."""
    labels = _labels(first), _labels(second)
    are_named = all(any(label and not label.isdecimal() for label in own) for own in labels)
    return are_named or labels[0] == labels[1]


def _labels(found: Collection) -> set[str]:
    marks = (mark for record in found.all for mark in record.marks)
    return {folded(mark.label) for mark in marks if not (mark.fault or mark.ignore)}


def _locate(records: dict[Path, list[Record]], kind: Format, pictures: Pictures) -> None:
    for file, own in records.items():
        for record in own:
            try:
                if kind in PER_PICTURE:
                    record.path = pictures.described_by(file, record.name)
                else:
                    record.path = pictures.find(record.name, file)
            except ValueError as error:
                record.fault = str(error)
        _part_namesakes(own)
        _part_uploads(own)
        if kind in PER_PICTURE or not _has_boxes(own):  # an empty file of no picture is no label
            own[:] = [r for r in own if r.marks or (r.path and kind in PER_PICTURE)]


def _part_namesakes(records: list[Record]) -> None:
    """A missing `night/1.jpg` is not the `day/1.jpg` that the same file names too."""
    folders = [folded(as_path(record.name).parent.name) for record in records]
    exact = {
        r.path for r, name in zip(records, folders) if r.path and name == folded(r.path.parent.name)
    }
    for record, name in zip(records, folders):
        if (
            record.path
            and record.path in exact
            and name not in ("", folded(record.path.parent.name))
        ):
            record.path = None


def _part_uploads(records: list[Record]) -> None:
    """Two uploads of one name may be different pictures, so neither is known to be the one here."""
    names = defaultdict(set)
    renamed = [record for record in records if record.path and is_upload(record.name)]
    for record in renamed:
        names[record.path].add(as_path(record.name).name)
    for record in renamed:
        if len(uploads := names[record.path]) > 1:
            record.fault = f"{record.path} could be any of {', '.join(sorted(uploads))}"


def _settle_rivals(found: Collection) -> None:
    """Of two files that describe one picture the nearer holds, and a tie is for the user."""
    holders: dict[Path, Path] = {}
    for file, records in found.records.items():
        for picture in {
            r.path for r in records if r.path and (r.marks or found.format in PER_PICTURE)
        }:
            other = holders.setdefault(picture, file)
            if other == file or found.records[other] == records:
                continue
            if found.format not in PER_PICTURE or nearness(picture, file) == nearness(
                picture, other
            ):
                raise ValueError(
                    f"{other} and {file} both describe {picture.name}: name the one to read"
                )
            loser, holders[picture] = sorted([file, other], key=lambda f: nearness(picture, f))
            found.records[loser][0].path = None


def _add_broken(found: Collection, pictures: Pictures) -> None:
    """A picture whose file is broken must not pass for one without objects."""
    places = {(file.parent, file.suffix.lower()) for file in found.records}
    for file, fault in found.unread.items():
        if found.format and (file.parent, file.suffix.lower()) in places:
            try:
                picture = pictures.described_by(file, "") if found.format in PER_PICTURE else None
            except ValueError:
                continue
            if picture or fault:
                fault = fault or f"{file}: not in {found.format.value} format"
                found.records[file] = [Record(file.name, path=picture, fault=fault)]
