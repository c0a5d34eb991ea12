"""The check that every command makes before it starts: writing its outputs will lose nothing."""

from __future__ import annotations

import codecs
import os
import sys
from collections.abc import Iterable
from pathlib import Path

from taylorboost.storage.files import (
    MEDIA_SUFFIXES,
    MISTAKES_SUFFIX,
    PathLike,
    is_signed,
    resolved,
    suffix_of,
)
from taylorboost.storage.modelfile import holds_model


def check_outputs(
    outputs: Iterable[PathLike | None],
    inputs: Iterable[PathLike | None],
    pictures: Iterable[PathLike | None] = (),
    overwrite: bool = False,
    *,
    models: Iterable[PathLike | None] = (),
) -> None:
    """Raise `ValueError` if an output would replace an input, another output or an original.

    Args:
        outputs: The tables that will be written. None is passed over, here and below.
        inputs: Every file that will be read.
        pictures: The pictures, plots and videos that will be written.
        overwrite: Whether `pictures` may replace pictures and videos that we did not write.
        models: The model files that will be written.
    """
    outputs, pictures, models = (list(filter(None, each)) for each in (outputs, pictures, models))
    written: dict[object, PathLike] = {}
    folders: dict[Path, PathLike] = {}
    for path in outputs + pictures + models:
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
    for path in outputs + models:
        _check_kind(path, is_model=path in models)
    for path in () if overwrite else pictures:
        target = resolved(path)
        is_media = {suffix_of(path), suffix_of(target)} & MEDIA_SUFFIXES
        if is_media and target.is_file() and target.stat().st_size and not is_signed(target):
            raise ValueError(
                f"{path}: TaylorBoost did not write it; to replace it, add --overwrite"
            )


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
    """A table replaces only text, and a model only a model."""
    if os.fspath(path).endswith(MISTAKES_SUFFIX):
        return
    if {suffix_of(path), suffix_of(target := resolved(path))} & MEDIA_SUFFIXES:
        raise ValueError(f"{path}: this is the name of a picture or video, not of results")
    if not (target.is_file() and target.stat().st_size):
        return
    if not (holds_model if is_model else _holds_text)(target):
        kind = "a model" if is_model else "text"
        raise ValueError(f"{path}: it holds something other than {kind}; choose another name")


def _holds_text(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(1024)
    return b"\0" not in start or start.startswith(codecs.BOM_UTF16_LE)
