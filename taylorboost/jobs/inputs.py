"""The pictures and clips that a command's arguments stand for."""

from __future__ import annotations

import enum
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from taylorboost.media.sources import FRAME_FOLDERS, frame_files, is_stream
from taylorboost.storage.files import (
    CORRECTIONS_SUFFIX,
    IMAGE_SUFFIXES,
    LIST_SUFFIXES,
    MEDIA_SUFFIXES,
    VIDEO_SUFFIXES,
    is_signed,
    suffix_of,
    walk,
)


class Takes(enum.Enum):
    """What a command works on."""

    PICTURES = "pictures"
    PICTURES_AND_VIDEOS = "pictures or videos"
    CLIPS = "videos or frames"


class Input(NamedTuple):
    name: str
    """As it was given, or beginning with its folder as that was given."""
    is_clip: bool
    frames: tuple[str, ...] = ()
    """The files of a clip that is a folder."""


def with_lists_read(names: Sequence[str]) -> list[str]:
    """The names, with each text file of paths replaced by those."""
    found = []
    for name in names:
        if len(names) > 1 and name.endswith(CORRECTIONS_SUFFIX):  # which `*` took along
            continue
        try:
            is_list = suffix_of(name) in LIST_SUFFIXES and Path(name).is_file()
            found += _listed_in(name) if is_list else [name]
        except ValueError:
            if len(names) == 1:
                raise
            found.append(name)  # such as a label file that `*` took along; it fails by itself
    return found


def _listed_in(name: str) -> list[str]:
    from taylorboost.storage.tables import naming, read_lines

    def place(entry: str) -> str:
        """Beside the list, or else from here, as Darknet's are. It is never taken for a URL."""
        forms = entry, entry.replace("\\", "/")
        places = [Path(top, form) for top in (Path(name).parent, "") for form in forms]
        return str(next(filter(os.path.exists, places), places[0]))

    lines = read_lines(name, naming(MEDIA_SUFFIXES))
    listed = [place(line.strip().strip('"')) for _, line in lines]
    if not any(map(os.path.exists, listed)):
        raise ValueError(f"{name}: lists no file that exists; give one path a line")
    return listed


def find_inputs(name: str, takes: Takes, passed_over: Counter[str]) -> list[Input]:
    """A file itself, or what a folder holds in depth. The rest is counted in `passed_over`."""
    if not Path(name).is_dir():
        return [Input(name, _is_clip(name, takes))]
    listing = dict(walk(name))
    files = [path for path, why in listing.items() if not why]
    if takes is Takes.CLIPS:
        found = list(_clips(name, files))
    else:
        suffixes = IMAGE_SUFFIXES if takes is Takes.PICTURES else IMAGE_SUFFIXES | VIDEO_SUFFIXES
        found = [
            Input(f, suffix_of(f) in VIDEO_SUFFIXES) for f in files if suffix_of(f) in suffixes
        ]
    if not found:
        raise ValueError(f"{name}: the folder holds no {takes.value}")
    used = {path for each in found for path in (each.name, *each.frames)}
    passed_over.update(
        why or suffix_of(path) or "without a suffix"
        for path, why in listing.items()
        if path not in used
    )
    return found


def _is_clip(name: str, takes: Takes) -> bool:
    if takes is not Takes.PICTURES_AND_VIDEOS or suffix_of(name) in IMAGE_SUFFIXES:
        return takes is Takes.CLIPS
    if suffix_of(name) in VIDEO_SUFFIXES or is_stream(name):
        return True
    from taylorboost.media.images import image_size

    try:
        image_size(name)
    except ValueError:
        return True
    return False


def _clips(folder: str, files: list[str]) -> Iterator[Input]:
    """The videos and the benchmark sequences; or, with none, the folder's own pictures."""
    has_pictures = any(suffix_of(path) in IMAGE_SUFFIXES for path in files)
    seen: set[str] = set()
    for path in files:
        above, parent = os.path.split(os.path.dirname(path))  # noqa: PTH120 (keeps the given form)
        is_frame = suffix_of(path) in IMAGE_SUFFIXES and parent in FRAME_FOLDERS
        if suffix_of(path) in VIDEO_SUFFIXES and not (has_pictures and is_signed(path)):
            seen.add(path)  # but not the marked copy of frames, written beside them
            yield Input(path, True)
        elif is_frame and above not in seen and Path(above, parent) != Path(folder):
            seen.add(above)
            sequence = folder if Path(above) == Path(folder) else above
            yield Input(sequence, True, frame_files(sequence))
    if not seen and (frames := frame_files(folder)):
        yield Input(folder, True, frames)
