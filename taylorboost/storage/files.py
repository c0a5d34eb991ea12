"""Finding input files, telling our copies from originals, and writing files whole or not at all."""

from __future__ import annotations

import abc
import contextlib
import errno
import functools
import hashlib
import os
import stat
import tempfile
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

PathLike = str | os.PathLike[str]

IMAGE_SUFFIXES = frozenset(
    {".apng", ".avif", ".bmp", ".gif", ".heic", ".heif", ".hif", ".j2k", ".jfif", ".jp2", ".jpe"}
    | {".jpeg", ".jpg", ".mpo", ".pbm", ".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp"}
)
VIDEO_SUFFIXES = frozenset(
    {".264", ".265", ".3g2", ".3gp", ".asf", ".avi", ".dav", ".divx", ".dv", ".f4v", ".flv"}
    | {".h264", ".h265", ".hevc", ".ivf", ".m1v", ".m2t", ".m2ts", ".m2v", ".m4v", ".mjpeg"}
    | {".mjpg", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".nut", ".ogv", ".qt"}
    | {".rm", ".rmvb", ".ts", ".vob", ".webm", ".wmv", ".wtv", ".y4m"}
)
MEDIA_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES
LIST_SUFFIXES = frozenset({".list", ".lst", ".txt"})
MISTAKES_SUFFIX = ".mistakes.jpg"
"""Of the picture that training writes, which must not be read as data by the next run."""
MISTAKES_TABLE_SUFFIX = ".mistakes.csv"
"""The same for its list of mistakes."""
PAGE_LABELS = "taylorboost-labels.csv"
"""The file in which the labelling page keeps a set's labels."""
REVIEW_SUFFIX = ".review.jpg"
"""Follows a hidden video's name, in that of the sheet of its frames."""
SIGNATURE = "Marked by TaylorBoost"
"""The comment in every copy and plot, by which later runs do not take it for an input."""
COPIES_MARK = ".taylorboost-copies"
"""A file in each folder of copies. Only below it are inputs searched for the signature."""
CORRECTIONS_SUFFIX = ".corrections"
"""Follows an original's name, in that of a person's corrections to its hidden copies."""
RECEIPTS_FILE = ".taylorboost-receipts"
"""In each folder of outputs; see `receipts`."""
_UNREADABLE = "unreadable folder"
_SIGNED_WITHIN = 1 << 15  # bytes from either end of a file
_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)  # as some network drives answer
_LOCK_PATIENCE = 0.2  # seconds, in which filelock clears away the marker of a killed run
_LOCK_POLL = 0.005  # seconds between two tries


def suffix_of(path: PathLike) -> str:
    return os.path.splitext(path)[1].lower()  # noqa: PTH122 (a Path for each file of an archive is slow)


@functools.cache
def _natural_key() -> Callable[[str], Any]:
    import natsort

    return natsort.natsort_keygen(alg=natsort.ns.IGNORECASE)


def natural_order(name: str) -> tuple[Any, str]:
    """A sort key under which 2 comes before 10."""
    return _natural_key()(name), name


def is_signed(path: PathLike) -> bool:
    """Whether a picture or video is one that a command wrote."""
    if os.fspath(path).endswith(MISTAKES_SUFFIX):
        return True
    if not Path(path).is_file():
        return False
    with contextlib.suppress(OSError), Path(path).open("rb") as file:
        start = file.read(_SIGNED_WITHIN)
        file.seek(max(file.seek(0, os.SEEK_END) - _SIGNED_WITHIN, len(start)))
        return SIGNATURE.encode() in start + file.read()
    return False


def _is_folder(entry: os.DirEntry[str]) -> bool:
    """`is_dir` alone raises an error for a link that loops."""
    return Path(entry).is_dir() if entry.is_symlink() else entry.is_dir()


def walk(folder: PathLike, deep: bool = True) -> Iterator[tuple[str, str]]:
    """Everything in a folder, in natural order: each path, and why it is no input, or else "".

    Paths begin with `folder` as it was given.
    """

    def visit(parent: PathLike, is_top: bool, among_copies: bool) -> Iterator[tuple[str, str]]:
        with os.scandir(parent) as listing:
            entries = sorted(listing, key=lambda each: (_is_folder(each), natural_order(each.name)))
        among_copies |= not is_top and any(each.name == COPIES_MARK for each in entries)
        for each in entries:
            if each.name.startswith("."):
                if each.name not in (COPIES_MARK, RECEIPTS_FILE):
                    yield each.path, "hidden"
            elif each.name.endswith((CORRECTIONS_SUFFIX, MISTAKES_TABLE_SUFFIX)):
                continue
            elif not _is_folder(each):
                is_copy = among_copies or each.name.endswith((MISTAKES_SUFFIX, REVIEW_SUFFIX))
                yield each.path, "marked by us" if is_copy and is_signed(each.path) else ""
            elif each.is_symlink():
                yield each.path, "linked folder"
            elif deep and os.access(each.path, os.R_OK | os.X_OK):
                yield from visit(each.path, False, among_copies)
            elif deep:
                yield each.path, _UNREADABLE

    return visit(folder, True, False)


def files_in(folder: PathLike, suffixes: Collection[str], deep: bool = True) -> Iterator[str]:
    """The input files with these suffixes in any letter case, in natural order."""
    for path, why in walk(folder, deep):
        if why == _UNREADABLE:
            raise ValueError(f"{path}: the folder cannot be read")
        if not why and suffix_of(path) in suffixes:
            yield path


def require_file(path: PathLike) -> Path:
    found = Path(path)
    if not found.is_file():
        raise ValueError(f"{path}: {'is not a file' if found.exists() else 'no such file'}")
    if found.stat().st_size == 0:
        raise ValueError(f"{path}: the file is empty")
    return found


def fingerprint(*parts: object) -> str:
    """A digest of what a result depends on.

    A `Path` counts by its file's bytes, `bytes` as they are, and anything else by its `repr`.
    """
    digest = hashlib.sha256()
    for part in parts:
        content = part.read_bytes() if isinstance(part, Path) else part
        content = content if isinstance(content, bytes) else ascii(content).encode()
        digest.update(len(content).to_bytes(8) + content)
    return digest.hexdigest()


def resolved(path: PathLike) -> Path:
    """Where a write to `path` lands: without links or `..`, even after a folder that is missing."""
    return Path(os.path.realpath(path))


def _beside(target: Path, ending: str) -> Path:
    """The same name in every run, so that the next one clears away what a killed one left."""
    return target.with_name(f"{target.name[:50]}.{fingerprint(target.name)[:8]}{ending}")


@contextlib.contextmanager
def locked(target: Path, name: PathLike, patience: float = _LOCK_PATIENCE) -> Iterator[None]:
    """Keep other runs from a resolved path, whose folder is made. Messages call it `name`.

    `patience` is how many seconds to wait for another run.
    """
    with contextlib.ExitStack() as stack:
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(_lock(target, patience))
        except TimeoutError:
            raise ValueError(f"{name}: another run is writing it") from None
        except OSError as error:
            raise ValueError(f"{name}: cannot be written: {error.strerror}") from None
        yield


@contextlib.contextmanager
def _lock(target: Path, patience: float) -> Iterator[None]:
    import filelock

    def remove_file() -> None:
        with contextlib.suppress(OSError):  # on Windows, releasing removes it
            path.unlink()

    path = _beside(target, ".lock")
    options: dict[str, Any] = {
        "timeout": patience,
        "poll_interval": _LOCK_POLL,
        "thread_local": False,
    }
    with contextlib.ExitStack() as stack:
        try:
            # filelock's own fallback knows only one of the three errors, and prints a warning.
            stack.enter_context(filelock.FileLock(path, fallback_to_soft=False, **options))
            stack.callback(remove_file)
        except TimeoutError:
            tempfile.TemporaryFile(
                dir=path.parent
            ).close()  # a folder that takes no file looks busy
            raise
        except OSError as error:
            if error.errno not in _NO_FLOCK:
                raise
            remove_file()
            stack.enter_context(filelock.SoftFileLock(_beside(target, ".busy"), **options))
        yield


def create_like(path: Path, target: Path) -> None:
    """Make an empty file that nobody can read who cannot read `target`, if that exists."""
    path.touch(stat.S_IMODE(target.stat().st_mode) | 0o600 if target.exists() else 0o666)


class GuardedPath(os.PathLike[str]):
    """A path that has a say in whether and how `atomically` replaces its file."""

    @abc.abstractmethod
    def receive(self, draft: Path, target: Path) -> None:
        """Move the finished draft to the resolved path, or raise `ValueError`."""


@contextlib.contextmanager
def atomically(path: PathLike) -> Iterator[Path]:
    """Gives a draft to write to, which becomes `path`, with its mode, if no error is raised."""
    if Path(path).exists() and not (Path(path).is_file() or Path(path).is_dir()):
        yield Path(path)  # a pipe or a device must not be replaced
        return
    if (target := resolved(path)).is_dir():
        raise ValueError(f"{path}: is a folder; give a file name")
    draft = _beside(target, ".draft")
    with locked(target, path):
        try:
            draft.unlink(missing_ok=True)
            create_like(draft, target)
            yield draft
            with contextlib.suppress(OSError):  # a new file, or a file system without modes
                draft.chmod(stat.S_IMODE(target.stat().st_mode))
            if isinstance(path, GuardedPath):
                path.receive(draft, target)
            else:
                draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
