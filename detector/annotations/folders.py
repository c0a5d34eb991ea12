"""Reading a folder: which of its files are annotations, and which part each picture is in."""

from __future__ import annotations

import re
from collections import defaultdict
from pathlib import Path

from detector.annotations import crops, splits
from detector.annotations.collection import (
    Collection,
    annotation_files,
    collect,
    describe,
    undescribed,
)
from detector.annotations.formats import lists
from detector.annotations.pictures import Pictures, home, in_any_case, is_picture, walk
from detector.annotations.records import Found, Record, folded
from taylorboost.storage.files import LIST_SUFFIXES

_PLAIN_LIST = re.compile(r"train(ing|val)?|val(id(ation)?)?|test(ing)?", re.I)


def read_folder(folder: Path, files: list[Path], split: str) -> Found:
    """The wanted part of the annotations among `files`, or else beside the folder, or its crops."""
    shown = list(filter(is_picture, files))
    pictures = Pictures(folder if shown else home(folder))
    listed = _split_lists(files, pictures) or _lists_above(folder, pictures)
    table = in_any_case(folder, "boxes.csv")
    candidates = [table] if table else annotation_files(files)
    by_part = {splits.REST: candidates} if listed else _by_part(candidates, shown, folder)
    if is_whole := _train_is_a_class(by_part, pictures):
        by_part = {splits.REST: candidates}
    parts = _Parts(by_part, pictures)
    if (read := parts.read_for(split)).format:
        others = [path for path in shown if path not in parts.described]
        found = Found(read.all + undescribed(read, others), read.kind)
    elif described := describe([Record(str(path), path=path) for path in shown], inside=False):
        found = described
    else:
        found = crops.as_crops(folder, files, parts.unread)
    for record in () if is_whole else found.records:
        if listed and record.path:
            record.part = listed.get(record.path, splits.REST)
        elif record.path and not record.part and record.path.is_relative_to(folder):
            record.part = splits.part_of(record.path.relative_to(folder).parts[:-1])
    return splits.chosen(found, split, folder)


def listed_in(path: Path, pictures: Pictures) -> list[Record]:
    """The pictures that a list names, or none if the file is no such list."""
    records = [Record(name) for name in lists.read_names(path)] if path.stat().st_size else []
    for record in records:
        try:
            record.path = pictures.find(record.name, path)
        except ValueError as error:
            record.fault = str(error)
    return records if any(record.path or record.fault for record in records) else []


def _split_lists(files: list[Path], pictures: Pictures) -> dict[Path, str]:
    """The part of each picture that a list such as `train.txt` names."""
    found = [f for f in files if f.suffix.lower() in LIST_SUFFIXES and splits.part_named(f.stem)]
    found = [file for file in found if file.parent.name.lower() == "main"] or found
    found = [file for file in found if _PLAIN_LIST.fullmatch(file.stem)] or found
    stems = {file.stem for file in files if is_picture(file)}
    parts: dict[Path, str] = {}
    for part in ("trainval", "val", "test", "train"):  # what is trained on is never tested on
        for file in found:
            if splits.part_named(file.stem) == part and file.stem not in stems:
                parts |= {each.path: part for each in listed_in(file, pictures) if each.path}
    return parts


def _lists_above(folder: Path, pictures: Pictures) -> dict[Path, str]:
    """The lists that split a folder such as `JPEGImages` lie beside it."""
    if splits.part_named(folder.name):
        return {}
    places = [place for place in folder.parent.glob("*") if place.name.lower() == "imagesets"]
    files = [*walk(folder.parent, deep=False), *(file for each in places for file in walk(each))]
    listed = _split_lists(files, pictures)
    return listed if len(set(listed.values())) > 1 else {}


def _by_part(files: list[Path], shown: list[Path], folder: Path) -> dict[str, list[Path]]:
    """A file's own name counts too, unless it or its like are named after pictures."""
    stems = {picture.stem for picture in shown}
    per_picture = {(file.parent, file.suffix) for file in files if file.stem in stems or not shown}
    by_part = defaultdict(list)
    for file in files:
        is_named = (
            file.suffix not in (".txt", ".xml") or (file.parent, file.suffix) not in per_picture
        )
        names = file.relative_to(folder).with_suffix("").parts
        by_part[
            splits.part_of(names if is_named and file.stem not in stems else names[:-1])
        ].append(file)
    return by_part


def _train_is_a_class(by_part: dict[str, list[Path]], pictures: Pictures) -> bool:
    """As in a set with the folders `bus`, `car` and `train`."""
    if by_part.keys() != {"train", splits.REST}:
        return False
    labels = {mark.label for each in collect(by_part["train"], pictures).all for mark in each.marks}
    return "train" in map(folded, labels)


class _Parts:
    """Each part's files are read alone: the others may be huge, or in another format."""

    def __init__(self, files: dict[str, list[Path]], pictures: Pictures) -> None:
        self._files, self._pictures = files, pictures
        self.unread: dict[Path, str] = {}
        self.described: set[Path | None] = set()
        """The pictures in the parts that have been read."""

    def read_for(self, split: str) -> Collection:
        order = splits.preferred(split, self._files) + splits.preferred("train", self._files)
        for part in dict.fromkeys(order):
            if (read := self._read(part)).format:
                if part in (splits.REST, "trainval"):  # these may hold other parts' pictures too
                    others = [p for p in splits.PARTS if p in self._files and p != part]
                    taken = {
                        each.path: p for p in others for each in self._read(p).all if each.path
                    }
                    for record in read.all:
                        record.part = (
                            taken.get(record.path, record.part) if record.path else record.part
                        )
                return read
            if part and (fault := next(filter(None, read.unread.values()), None)):
                raise ValueError(fault)
        return Collection()

    def _read(self, part: str) -> Collection:
        read = collect(self._files[part], self._pictures)
        self.unread |= read.unread
        self.described |= {record.path for record in read.all}
        for record in read.all:
            record.part = record.part or part
        return read
