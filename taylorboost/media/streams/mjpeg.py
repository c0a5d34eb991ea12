"""Motion JPEG over HTTP, cut into pictures by the pictures' own structure (ITU-T T.81, annex B).

Cheap cameras get every part of the multipart format wrong: the boundary, the lengths, the line
endings and the headers. So none of it is read.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

_MOST_BYTES = 64 << 20  # without a whole picture
_JPEG_START = b"\xff\xd8\xff"
_PNG_START = b"\x89PNG\r\n\x1a\n"
_START = re.compile(_JPEG_START + b"|" + _PNG_START)
_PNG_END = re.compile(b"IEND\xae\x42\x60\x82")
_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd8-\xfe]")  # the others may stand among the coded pixels
_START_OF_IMAGE = 0xD8  # a JPEG marker
_END_OF_IMAGE = 0xD9


def is_motion_jpeg(content_type: str, start: bytes, has_size: bool) -> bool:
    """Whether a response with these first bytes is a camera's endless run of pictures."""
    looks_so = start.lstrip().lower().startswith((b"--", b"content-", _JPEG_START))
    return content_type.lower().startswith("multipart/") or (looks_so and not has_size)


def codec_of(picture: bytes) -> str:
    return "png" if picture.startswith(_PNG_START) else "mjpeg"


def pictures_in(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Each JPEG or PNG file among the bytes, as soon as its last byte has come."""
    buffer = _Buffer(iter(chunks))
    try:
        while True:
            buffer.take(buffer.find(_START, 0))
            if buffer.data.startswith(_PNG_START):
                yield buffer.take(buffer.find(_PNG_END, 0) + len(_PNG_END.pattern))
            else:
                yield buffer.take(_jpeg_length(buffer))
    except EOFError:
        return


def _jpeg_length(buffer: _Buffer) -> int:
    place = 2
    while True:
        place = buffer.find(_MARKER, place)
        if buffer.data[place + 1] == _END_OF_IMAGE:
            return place + 2
        if buffer.data[place + 1] == _START_OF_IMAGE:  # the next one: this one has no end marker
            return place
        while len(buffer.data) < place + 4:
            buffer.extend()
        # A segment is passed over by its length, since a thumbnail in it has markers of its own.
        place += 2 + int.from_bytes(buffer.data[place + 2 : place + 4])


class _Buffer:
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self.data = chunks, bytearray()

    def extend(self) -> None:
        if len(self.data) > _MOST_BYTES:
            raise ValueError(f"it has sent {_MOST_BYTES >> 20} MB without a whole picture")
        if not (chunk := next(self._chunks, b"")):
            raise EOFError
        self.data += chunk

    def find(self, pattern: re.Pattern[bytes], start: int) -> int:
        while not (found := pattern.search(self.data, start)):
            start = max(start, len(self.data) - len(_PNG_START))  # the longest that is looked for
            self.extend()
        return found.start()

    def take(self, length: int) -> bytes:
        taken = bytes(self.data[:length])
        del self.data[:length]
        return taken
