"""YOLO: one text file a picture, with a class and a centred box in shares of the picture.

Ultralytics' `data.yaml` or Darknet's `obj.data` names the classes and the parts.
"""

from __future__ import annotations

import functools
import itertools
import os
import re
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from detector.annotations.formats.yolo_rows import RowLayout, Shape
from detector.annotations.pictures import as_path, in_any_case
from detector.annotations.records import NOWHERE, Absence, Mark, Record, attempt, folded
from detector.annotations.splits import PARTS, part_of
from taylorboost.storage.tables import Row, is_number, read_lines, read_text, to_number

SETTINGS_SUFFIXES = (".yaml", ".yml", ".data")
_NAME_FILES = ("data.yaml", "dataset.yaml", "classes.txt", "_darknet.labels", "labels.txt")
_NO_VALUE = ("", "~", "null", "none")  # YAML's spellings, and Python's
_TASKS = {"detect": Shape.BOX, "pose": Shape.BOX, "segment": Shape.OUTLINE, "obb": Shape.OUTLINE}
_CVAT_FOLDER = re.compile(r"obj_.+_data")
_LABEL_STUDIO_FILE = "notes.json"


def read_settings(path: Path) -> dict[str, Any]:
    """The entries of a `data.yaml` or `obj.data`, with keys in lower case."""
    if path.suffix.lower() == ".data":
        settings = {
            key: value for _, line in read_lines(path) for key, _, value in [line.partition("=")]
        }
        settings = {key: value.strip() for key, value in settings.items()}
    else:
        try:
            # This loader leaves every value as text, so that classes such as `no` and `010` stay.
            settings = yaml.load(read_text(path, 1 << 20), yaml.BaseLoader)
        except (yaml.YAMLError, RecursionError) as error:
            raise ValueError(f"{path}: broken YAML: {' '.join(str(error).split())}") from None
    pairs = settings.items() if isinstance(settings, dict) else ()
    named = {
        key.strip().lower(): value
        for key, value in pairs
        if not (isinstance(value, str) and value.lower() in _NO_VALUE)
    }
    return {"val": named.get("valid") or named.get("validation")} | named


def stated_parts(settings: dict[str, Any]) -> dict[str, list[str]]:
    """For each part, its folders or lists as the settings give them."""
    stated = {part: settings.get(part) for part in PARTS}
    lists: dict[str, list] = {
        part: given if isinstance(given, list) else [given] for part, given in stated.items()
    }
    return {part: each for part, each in lists.items() if {*map(type, each)} == {str}}


def find_place(name: str, path: Path, settings: dict[str, Any]) -> Path | None:
    """The folder or list that a settings file names. Of a stale path, the longest end that fits."""
    given = as_path(name)
    whole = as_path(str(settings.get("path") or ".")) / given
    ends = [whole.parts[start:] for start in range(len(whole.parts))]
    part = part_of(given.parts)
    tries = [(path.parent, end) for end in ends if not part or part_of(end) == part]
    tries += [(path.parent, given.parts), (path.parent.parent, given.parts)]
    found = next(filter(None, (in_any_case(top, *names) for top, names in tries)), None)
    return Path(os.path.normpath(found)) if found else None


class Description(NamedTuple):
    """What a set says about the label files of one folder."""

    names: dict[str, str]
    """By class number."""
    shape: Shape | None = None
    """What long rows begin with."""


class Classes:
    """Finds what names the classes of a label file: the given settings, or the nearest file."""

    def __init__(self, settings: Path | None = None) -> None:
        self._settings = settings
        self._name_files = functools.cache(_name_files)
        self.of = functools.cache(self._of)

    def _of(self, folder: Path) -> Description:
        places = [self._settings] if self._settings else []
        for above in [folder, *folder.parents][:3]:
            places += self._name_files(above)
        usable = (path for path in dict.fromkeys(places) if path.is_file() and path.stat().st_size)
        names: dict[str, str] = {}
        shape, source = None, None
        for path in usable:
            try:
                own = _description_in(path)
            except ValueError:
                if source:  # a broken file does no harm if a nearer one names the classes
                    continue
                raise
            shared = names.keys() & own.names.keys()
            if all(folded(names[number]) == folded(own.names[number]) for number in shared):
                names = own.names | names  # a labelling tool adds a new class to only one file
                shape = shape or own.shape
                source = source or (path if names else None)
            elif source and source != self._settings and path.parent == source.parent:
                raise ValueError(f"{source} and {path} name the classes differently; remove one")
        return Description(names, shape)


def _description_in(path: Path) -> Description:
    if path.suffix.lower() not in SETTINGS_SUFFIXES:
        return Description(_numbered([line.strip() for _, line in read_lines(path)]))
    settings = read_settings(path)
    names, task = settings.get("names"), settings.get("task")
    if isinstance(names, str) and (listing := find_place(names, path, {})):
        names = [line.strip() for _, line in read_lines(listing)]
    shape = _TASKS.get(task.lower()) if isinstance(task, str) else None
    return Description(_numbered(names), Shape.BOX if "kpt_shape" in settings else shape)


def _name_files(folder: Path) -> list[Path]:
    inside = {path.name.lower(): path for path in sorted(folder.glob("*"))}
    names = [*_NAME_FILES, *(name for name in inside if name.endswith(".names"))]
    return [inside[name] for name in names if name in inside]


def _numbered(names: Any) -> dict[str, str]:
    if isinstance(names, list):
        names = {str(number): name for number, name in enumerate(names)}
    pairs = names.items() if isinstance(names, dict) else ()
    return {str(int(key)): name for key, name in pairs if key.isdecimal() and isinstance(name, str)}


def fits(rows: list[Row]) -> bool:
    def is_label(cells: list[str]) -> bool:
        return len(cells) >= 5 and all(map(is_number, cells[:5]))

    return not rows or any(is_label(list(filter(None, cells))) for _, cells in rows[:20])


class _Line(NamedTuple):
    record: Record
    where: str
    label: str
    values: list[float]


class LabelFiles:
    """Reads a set's label files. Their boxes are known only after `finish`, which sees all rows."""

    def __init__(self, settings: Path | None = None) -> None:
        self._classes = Classes(settings)
        self._absence = functools.cache(_absence_in)
        self._lines: dict[Shape | None, list[_Line]] = defaultdict(list)

    def read(self, path: Path, rows: list[Row]) -> Record:
        record = Record(path.stem, is_relative=True, absence=self._absence(path.parent))
        if not rows:
            return record
        names, shape = self._classes.of(path.parent)
        for line, cells in rows:
            where = f"{path}, line {line}"
            uncommented = itertools.takewhile(lambda cell: not cell.startswith("#"), cells)
            try:
                numbers = [to_number(cell, where) for cell in uncommented if cell]
            except ValueError as error:
                record.marks.append(Mark(NOWHERE, fault=str(error)))
                continue
            if numbers and numbers[0].is_integer():
                label = names.get(number := str(int(numbers[0])), number)
                self._lines[shape].append(_Line(record, where, label, numbers[1:]))
            elif numbers:
                record.marks.append(Mark(NOWHERE, fault=f"{where}: a class is a whole number"))
        return record

    def finish(self) -> None:
        """Give the records their boxes."""
        for shape, lines in self._lines.items():
            layout = RowLayout([line.values for line in lines], shape)
            for line in lines:
                line.record.marks.append(attempt(line.where, _mark, line, layout))


def _mark(line: _Line, layout: RowLayout) -> Mark:
    return Mark(layout.box(line.values), line.label)


def _absence_in(folder: Path) -> Absence:
    """CVAT and Label Studio export an empty file also for a picture that is not labelled yet."""
    is_cvat = any(_CVAT_FOLDER.fullmatch(name) for name in folder.parts)
    is_label_studio = (folder.parent / _LABEL_STUDIO_FILE).is_file()
    return Absence.IMPLIED if is_cvat or is_label_studio else Absence.STATED
