"""Finding the pictures that annotations name, also after a move to another machine."""

from __future__ import annotations

import functools
import itertools
import os
import re
import urllib.parse
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from detector.annotations import splits
from detector.annotations.records import folded
from taylorboost.storage import files

PICTURE_FOLDER = re.compile(r"(jpeg|png)?(image|img|picture|photo|frame)s?([\W_\d].*)?", re.I)
LABEL_FOLDER = re.compile(
    r"((train|val|valid|test|yolo|voc)[\W_]?)?(label|annotation|ann|xml|gt)s?(\d+|[\W_][^\W_]+)?",
    re.I,
)
NEGATIVES = ("negatives", "negative", "neg")  # folders of pictures without objects
_UPLOAD_PREFIX = re.compile(r"[0-9a-f]{8}(-|__)")  # Label Studio adds one to upload, or to export

ByStem = dict[str, list[Path]]


def walk(folder: Path, deep: bool = True, seen: set[Path] | None = None) -> Iterator[Path]:
    """The input files in a folder. Sets are often put together from links, which are followed."""
    seen = set() if seen is None else seen
    real = folder.resolve()
    if os.access(folder, os.R_OK) and folder.is_dir() and not seen & {real, *real.parents}:
        seen.add(real)
        for name, reason in files.walk(folder, deep):
            if not reason:
                yield Path(name)
            elif (
                deep and reason == "linked folder" and not real.is_relative_to(Path(name).resolve())
            ):
                yield from walk(Path(name), deep, seen)


def is_picture(path: PurePosixPath | Path) -> bool:
    return path.suffix.lower() in files.IMAGE_SUFFIXES


def is_upload(name: str) -> bool:
    """Whether Label Studio has renamed it."""
    return _UPLOAD_PREFIX.match(as_path(name).name) is not None


def as_path(name: str) -> PurePosixPath:
    """A path as any system writes it."""
    return PurePosixPath(name.strip().strip('"').replace("\\", "/"))


def in_any_case(folder: Path, *names: str) -> Path | None:
    """What lies at `folder / names[0] / ...`, as Windows would find it."""
    for name in names:
        if os.path.exists(folder / name):  # noqa: PTH110 (takes any string)
            folder /= name
        elif found := [path for path in folder.glob("*") if folded(path.name) == folded(name)]:
            folder = min(found)
        else:
            return None
    return folder


def home(folder: Path) -> Path:
    """The top of the data set, if `folder` is only the place of its annotations."""
    for place in (folder, folder.parent):
        if LABEL_FOLDER.fullmatch(place.name) or place.name.lower() == "imagesets":
            return place.parent
    return folder


class Pictures:
    """Looks first where a name points to, and then by file name anywhere under its folders."""

    def __init__(self, *folders: Path) -> None:
        self._folders = folders
        self._index = functools.cache(_index)
        self._twins = functools.cache(_twin_folders)

    @functools.cached_property
    def _by_upload_name(self) -> ByStem:
        found = defaultdict(list)
        for paths in self._index(self._folders, True).values():
            for path in paths:
                found[_as_uploaded(path.stem)].append(path)
        return found

    def find(self, name: str, source: Path) -> Path | None:
        """The picture that the file `source` names, with or without a suffix."""
        given = as_path(name)
        for folder in (source.parent, *self._folders[:1]) if is_picture(given) else ():
            if os.path.isfile(folder / given):  # noqa: PTH113 (takes any string)
                return Path(os.path.normpath(folder / given))
        stem = given.stem if is_picture(given) else given.name
        plain = urllib.parse.unquote(stem)
        if not (matches := self._anywhere(stem) or self._anywhere(plain) or self._originals(plain)):
            return None
        found = _closest(matches, given, source)
        parts = (splits.part_named(path.parent.name) for path in (found, given))
        return None if splits.conflict(*parts) else found

    def _originals(self, stem: str) -> list[Path]:
        """The pictures that Label Studio would rename to this when they are uploaded."""
        while prefix := _UPLOAD_PREFIX.match(stem):
            stem = stem[prefix.end() :]
            if found := self._by_upload_name.get(folded(stem)) or self._anywhere(stem):
                return found
        return []

    def described_by(self, source: Path, name: str) -> Path | None:
        """The picture of a file that describes one. Renaming both leaves the old name inside."""
        given = as_path(name)
        own = given.with_name(source.stem + given.suffix) if given.name else as_path(source.name)
        for folder in self._twins(source.parent):
            if matches := self._index((folder,), False).get(folded(source.stem)):
                return _closest(matches, own, source)
        matches = [path for path in self._anywhere(source.stem) if not _parted(path, source)]
        found = _closest(matches, own, source) if matches else self.find(name, source)
        return found if found and not _parted(found, source) else None

    def _anywhere(self, stem: str) -> list[Path]:
        return self._index(self._folders, True).get(folded(stem), [])


def _as_uploaded(stem: str) -> str:
    """In an upload's name, spaces become underscores, and most signs are dropped."""
    return re.sub(r"[^-\w.]", "", folded(stem.strip().replace(" ", "_")))


def _index(folders: tuple[Path, ...], deep: bool) -> ByStem:
    found = defaultdict(list)
    for path in dict.fromkeys(p for folder in folders for p in walk(folder, deep) if is_picture(p)):
        found[folded(path.stem)].append(path)
    return found


def _twin_folders(folder: Path) -> list[Path]:
    """The folder itself, and those at its place under `images` if it lies under `labels`."""
    twins = [folder]
    for above in [folder, *folder.parents][:4]:
        if LABEL_FOLDER.fullmatch(above.name):
            beside = sorted(p for p in above.parent.glob("*") if PICTURE_FOLDER.fullmatch(p.name))
            twins += [place / folder.relative_to(above) for place in beside]
    return twins


def _shared(first: Iterable[str], second: Iterable[str]) -> int:
    """How many names two paths begin with alike."""
    alike = (a == b or folded(a) == folded(b) for a, b in zip(first, second))
    return sum(itertools.takewhile(bool, alike))


def _parted(picture: Path, source: Path) -> bool:
    """Whether the two lie in different parts of a set."""
    start = _shared(picture.parts, source.parts)
    return splits.conflict(*(splits.part_of(path.parts[start:-1]) for path in (picture, source)))


def nearness(picture: Path, source: Path) -> tuple[int, int]:
    """Greater where a picture's folders share more depth, then more words, with a file's path."""
    start = _shared(picture.parts[:-1], source.parts[:-1])
    words = (
        {
            splits.part_named(word) or word
            for word in re.findall(r"[^\W_]+", " ".join(names).lower())
        }
        for names in (picture.parts[start:-1], source.parts[start:])
    )
    return start, len(set.intersection(*words))


def _closest(matches: list[Path], given: PurePosixPath, source: Path) -> Path:
    def likeness(path: Path) -> tuple[int, ...]:
        return (
            _shared(path.parent.parts[::-1], given.parent.parts[::-1]),
            *nearness(path, source),
            folded(path.name) == folded(given.name),
            PICTURE_FOLDER.fullmatch(path.parent.name) is not None,
        )

    if len(matches) == 1:
        return matches[0]
    best, second, *_ = sorted(matches, key=likeness, reverse=True)
    if likeness(second) == likeness(best):
        raise ValueError(f"{given} could be {best} or {second}: give its path, or remove one")
    return best
