"""A command's outputs, and the check that writing them will lose nothing.

An output replaces only what the same kind of run wrote and nobody has changed since. A command
names each of its files with `Command.output`, hands them all to `check_outputs` before it starts,
and then passes them to any writer in place of a path.
"""

from __future__ import annotations

import codecs
import functools
import itertools
import os
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import overload

from taylorboost.storage.files import (
    COPIES_MARK,
    MEDIA_SUFFIXES,
    GuardedPath,
    PathLike,
    is_signed,
    resolved,
    suffix_of,
)
from taylorboost.storage.modelfile import holds_model
from taylorboost.storage.receipts import (
    LIVE,
    Receipts,
    content_digest,
    name_digest,
    read_receipts,
    receipted,
)

_PUBLISHED = "These are hidden copies. TaylorBoost writes no other picture here.\n"
"""What the mark of a published folder holds; that of any other folder of copies is empty."""


@dataclass(unsafe_hash=True)
class Output(GuardedPath):
    """A path that knows who writes it, and leaves a receipt when it is written."""

    path: str
    writer: str
    """The kind of run: a command and the option that names the file, such as "track --draw"."""
    overwrite: bool = field(default=False, repr=False, compare=False)
    """Whether it may replace anyone's file. Live rows stay all the same."""
    is_hidden: bool = False
    """Whether it is a hidden copy, the only kind of picture that a published folder takes."""

    def __post_init__(self) -> None:
        self._state_at_start = _state(resolved(self))
        self.is_written = False

    def __fspath__(self) -> str:
        return self.path

    def __str__(self) -> str:
        return self.path

    def beside(self, path: PathLike, role: str) -> Output:
        """A further file that the same run writes, such as its "review"."""
        return Output(os.fspath(path), f"{self.writer} ({role})", self.overwrite)

    def obstacle(self, receipts_in: Callable[[Path], Receipts] = read_receipts) -> str | None:
        """Why the file that is there must stay, if it must.

        For many outputs, pass a cached `read_receipts`.
        """
        if not (target := resolved(self)).is_file():
            return None
        own = receipts_in(target.parent).get(name_digest(target.name), [])
        if own and own[-1].writer == LIVE:
            return "it holds the rows of a live run, which are never replaced; choose another name"
        if self.overwrite:
            return None
        digest = content_digest(target) if own else None
        writers = [receipt.writer for receipt in own if receipt.content_digest == digest]
        if self.writer in writers:
            return None
        if writers:
            cause = f"it was written by {writers[-1]}, not by {self.writer}"
        elif own:
            cause = "it has been changed since TaylorBoost wrote it"
        else:
            cause = "there is no record that TaylorBoost wrote it"
        return f"{cause}; to replace it, add --overwrite"

    def receive(self, draft: Path, target: Path) -> None:
        if _state(target) not in (None, self._state_at_start) and self.obstacle():
            names = (target.with_stem(f"{target.stem}.{number}") for number in itertools.count(2))
            draft.replace(spare := next(name for name in names if not name.exists()))
            raise ValueError(f"{self}: it was changed during this run, so the result is in {spare}")
        with receipted(target, content_digest(draft), self.writer):
            draft.replace(target)
        self.is_written = True


@dataclass(frozen=True)
class Command:
    """One run of a command, which names its outputs."""

    name: str
    """As a subcommand of `taylorboost`."""
    overwrite: bool = False

    def hidden_copy(self, path: PathLike) -> Output:
        return Output(os.fspath(path), f"{self.name} --blur", self.overwrite, is_hidden=True)

    @overload
    def output(self, path: PathLike, option: str = "-o") -> Output: ...

    @overload
    def output(self, path: PathLike | None, option: str = "-o") -> Output | None: ...

    def output(self, path: PathLike | None, option: str = "-o") -> Output | None:
        """The file that an option names, or None if the option was not given."""
        if not path:
            return None
        return Output(os.fspath(path), f"{self.name} {option}", self.overwrite)


def protect_live_rows(path: PathLike) -> None:
    """Note that a live run adds its rows to this file, so that no output ever replaces it."""
    with receipted(resolved(path), "-", LIVE):
        pass


def mark_copies(folder: Path, is_published: bool) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / COPIES_MARK).touch()
    if is_published:
        (folder / COPIES_MARK).write_text(_PUBLISHED)


def published_folder(path: Path, planned: Path | None = None) -> Path | None:
    """The outermost folder of hidden copies around a resolved path, be it marked or `planned`."""
    tops = (top for top in reversed(path.parents) if top == planned or _state(top / COPIES_MARK))
    return next(tops, None)


def _state(path: Path) -> tuple[int, int] | None:
    """The size and time of a file; None if it is missing or empty."""
    if not (path.is_file() and (status := path.stat()).st_size):
        return None
    return status.st_size, status.st_mtime_ns


def check_outputs(
    outputs: Iterable[PathLike | None],
    inputs: Iterable[PathLike | None],
    pictures: Iterable[PathLike | None] = (),
    *,
    models: Iterable[PathLike | None] = (),
    published: Path | None = None,
) -> None:
    """Raise `ValueError` if an output would replace an input, another output or someone's work.

    Each file is an `Output`, except one that a run adds to, such as a journal or live rows.

    Args:
        outputs: The tables that will be written. None is passed over, here and below.
        inputs: Every file that will be read.
        pictures: The pictures, plots and videos that will be written.
        models: The model files that will be written.
        published: The folder that this run will fill with hidden copies.
    """
    outputs, pictures, models = (list(filter(None, each)) for each in (outputs, pictures, models))
    _check_unpublished(pictures, published)
    _check_apart(outputs + pictures + models, inputs)
    for path in outputs + models:
        _check_kind(path, is_model=path in models)
    receipts_in = functools.cache(read_receipts)
    for path in outputs + pictures + models:
        holds_something = _state(resolved(path)) is not None
        if holds_something and isinstance(path, Output) and (why := path.obstacle(receipts_in)):
            raise ValueError(f"{path}: {why}")
    for path in pictures:  # a library's caller may give a plain path, which leaves no receipt
        if not isinstance(path, Output) and _state(resolved(path)) and not is_signed(path):
            raise ValueError(f"{path}: TaylorBoost did not write it; move it, or choose another -o")


def _check_unpublished(pictures: list[PathLike], planned: Path | None) -> None:
    """Only hidden copies go into a published folder."""
    shown = [path for path in pictures if not (isinstance(path, Output) and path.is_hidden)]
    one_for_each_folder = {resolved(path).parent: path for path in shown}
    for path in one_for_each_folder.values():
        if top := published_folder(resolved(path), planned):
            raise ValueError(
                f"{path}: an unblurred picture would lie among the blurred copies in {top}"
            )


def _check_apart(outputs: list[PathLike], inputs: Iterable[PathLike | None]) -> None:
    """No output is a folder, an input or another output, or lies below a file."""
    written: dict[object, PathLike] = {}
    folders: dict[Path, PathLike] = {}
    for path in outputs:
        if (key := identity(target := resolved(path))) in written:
            raise ValueError(f"{path}: two outputs would be written to this file")
        if target.is_dir():
            raise ValueError(f"{path}: is a folder; give a file name")
        written[key], folders[target.parent] = path, path
    for folder, path in folders.items():
        for above in (folder, *folder.parents):
            if identity(above) in written or above.is_file():
                raise ValueError(f"{path}: cannot be written, because {above} is a file")
    for source in filter(None, inputs) if written else ():
        if clash := written.get(identity(source)):
            raise ValueError(f"{clash}: this is an input, and will not be overwritten")


def identity(path: PathLike) -> object:
    """Equal for all names of one file, whether or not it exists."""
    for form in (os.fspath, os.path.realpath):
        try:
            status = os.stat(name := form(path))  # type: ignore[operator]  # noqa: PTH116
        except OSError:
            continue
        if status.st_ino:  # some network drives number no files
            return status.st_dev, status.st_ino
    return name.casefold() if sys.platform in ("win32", "darwin") else name


def _check_kind(path: PathLike, is_model: bool) -> None:
    """Even with `--overwrite`, a table replaces only text, and a model only a model."""
    if {suffix_of(path), suffix_of(target := resolved(path))} & MEDIA_SUFFIXES:
        raise ValueError(f"{path}: this is the name of a picture or video, not of results")
    if not _state(target):
        return
    if not (holds_model if is_model else _holds_text)(target):
        kind = "a model" if is_model else "text"
        raise ValueError(f"{path}: it holds something other than {kind}; choose another name")


def _holds_text(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(1024)
    return b"\0" not in start or start.startswith(codecs.BOM_UTF16_LE)
