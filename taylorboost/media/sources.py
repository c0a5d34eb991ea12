"""What the name of a clip stands for. Nothing here loads a decoder."""

from __future__ import annotations

import os
import re

from taylorboost.storage.files import IMAGE_SUFFIXES, PathLike, files_in

FRAME_FOLDERS = ("img", "color", "img1")
"""Where OTB, VOT and MOTChallenge keep a sequence's frames."""
TRUST_VARIABLE = "TAYLORBOOST_TRUST"
"""The environment variable that names a file of certificates to trust, as `--trust` does."""
_PASSWORD = re.compile(
    r"(://[^\s:/@]*:)\S*(?=@)|([?&](?:pass\w*|pwd|\w*token|\w*key)=)[^&\s]*", re.I
)


def is_stream(source: PathLike) -> bool:
    return "://" in os.fspath(source)


def is_camera(source: PathLike) -> bool:
    return os.fspath(source).isdecimal() or os.fspath(source).startswith("/dev/video")


def without_passwords(text: str) -> str:
    """Text that may hold a stream's URL, made fit for messages and results."""
    return _PASSWORD.sub(r"\1\2***", text) if is_stream(text) else text


def frame_files(folder: PathLike) -> tuple[str, ...]:
    """The pictures of a folder of frames, in the order in which they play."""
    for place in (*(os.path.join(folder, name) for name in FRAME_FOLDERS), folder):  # noqa: PTH118
        if os.path.isdir(place) and (files := tuple(files_in(place, IMAGE_SUFFIXES, deep=False))):  # noqa: PTH112
            return files
    return ()
