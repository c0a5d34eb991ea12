"""Where the files lie that belong to a hidden copy, but must not be published with it."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from taylorboost.media.sources import is_stream, without_passwords
from taylorboost.storage.files import (
    CORRECTIONS_SUFFIX,
    REVIEW_SUFFIX,
    PathLike,
    fingerprint,
    resolved,
)
from taylorboost.storage.outputs import Output, published_folder

PLACES_SUFFIX = ".review.jsonl"
"""Of the list of doubtful places."""
PATCHES_SUFFIX = ".patches.jsonl"
"""Of the record of a clip's patches."""


class Hiding(NamedTuple):
    """The files of one input's hidden copy."""

    copy: Output
    corrections: tuple[str, ...]
    """The files of corrections that exist."""
    sheet: Output | None = None
    """A clip's review sheet."""
    places: Output | None = None
    """A clip's doubtful places."""
    patches: Output | None = None
    """The record of a clip's patches."""

    @property
    def tables(self) -> list[Output | None]:
        return [self.places, self.patches]


def plan_hiding(
    source: PathLike, is_clip: bool, copy: Output, published: Path | None = None
) -> Hiding:
    """`published` is a folder that this run is about to mark as one of hidden copies."""
    corrections = tuple(str(path) for path in corrections_paths(source) if path.is_file())
    if not is_clip:
        return Hiding(copy, corrections)
    stem = review_stem(resolved(copy), published)
    sheet = copy.beside(f"{stem}{REVIEW_SUFFIX}", "review")
    places = copy.beside(f"{stem}{PLACES_SUFFIX}", "places")
    patches = copy.beside(f"{stem}{PATCHES_SUFFIX}", "patches")
    return Hiding(copy, corrections, sheet, places, patches)


def review_stem(copy: Path, published: Path | None) -> Path:
    """The copy's own path; for one in the published folder NAME, its place in NAME.review."""
    if not (top := published_folder(copy, published)):
        return copy
    beside = Path(f"{top}.review")
    return (beside if is_writable(beside) else in_users_folder(beside)) / copy.relative_to(top)


def corrections_paths(source: PathLike) -> list[Path]:
    """Where a source's corrections may lie, in the order in which the places are preferred.

    They go with the original and not with a copy, so that they hold for every copy of it.
    """
    if is_stream(source):
        return [in_users_folder(without_passwords(str(source)) + CORRECTIONS_SUFFIX)]
    beside = Path(f"{resolved(source)}{CORRECTIONS_SUFFIX}")
    return [beside, in_users_folder(beside)]


def writable_corrections(source: PathLike) -> Path:
    *preferred, last = corrections_paths(source)
    return next((p for p in preferred if is_writable(p) and not published_folder(p)), last)


def is_writable(path: Path) -> bool:
    folder = next(filter(Path.is_dir, (path, *path.parents)))
    return os.access(folder, os.W_OK | os.X_OK)


def in_users_folder(path: PathLike) -> Path:
    """The stand-in for a place that takes no file, such as a locked memory card."""
    import platformdirs

    name = fingerprint(os.fspath(path))[:16] + Path(path).suffix
    return platformdirs.user_data_path("taylorboost", appauthor=False) / name
