"""HTTP Live Streaming (RFC 8216): a playlist's segments as one run of bytes."""

from __future__ import annotations

import math
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av
import m3u8

from taylorboost.media.streams.http import Client, chunks_of
from taylorboost.media.streams.trust import TIMEOUT

_POLL = 0.5  # seconds between looks at a live playlist, and so the error of the time of day
_FIRST_SEGMENTS = 3  # how far back a new viewer begins, as in section 6.3.3
_LONGEST_REWIND = 120.0  # seconds of missed footage that are fetched after a break
_MOST_PLAYLIST_BYTES = 16 << 20
_MOST_SEGMENT_BYTES = 512 << 20


def is_playlist(start: bytes) -> bool:
    return start.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"#EXTM3U")


class Playlist:
    """Iterate for the bytes of its segments.

    Args:
        url: With `chunks`, its first download.
        since: The `time.monotonic` from which footage is wanted, if not only the latest.
        closed: Ends the waiting for a new segment.

    Attributes:
        began: The `time.monotonic` at which the first segment of a live one was filmed.
        burst: For how many seconds a live one may rightly bring nothing new.
    """

    def __init__(
        self,
        client: Client,
        url: str,
        chunks: Iterator[bytes],
        since: float | None,
        closed: threading.Event,
    ) -> None:
        self._client, self._url, self._closed = client, url, closed
        self._list = _parsed(chunks, url)
        if variants := self._list.playlists:
            self._url = max(variants, key=lambda each: each.stream_info.bandwidth or 0).absolute_uri
            self._reload()
        self.is_live = not self.has_finished
        self.began: float | None = None
        self._next = self._list.media_sequence or 0
        self._key_uri, self._key = "", b""
        if self.is_live:
            self._find_start(since)

    @property
    def has_finished(self) -> bool:
        return bool(self._list.is_endlist) or self._list.playlist_type == "vod"

    @property
    def burst(self) -> float:
        """A server has one and a half times a segment's length for the next (section 6.2.1)."""
        lengths = [each.duration or 0 for each in self._list.segments]
        return 1.5 * max([self._list.target_duration or 0, *lengths])

    @property
    def _end(self) -> int:
        """The number of the next segment that will appear."""
        return (self._list.media_sequence or 0) + len(self._list.segments)

    def _reload(self) -> None:
        response = self._client.get(self._url)
        self._list = _parsed(chunks_of(response), response.url)

    def _await_change(self) -> None:
        end, deadline = self._end, time.monotonic() + self.burst + TIMEOUT
        while self._end == end and not self.has_finished:
            if self._closed.wait(_POLL) or time.monotonic() > deadline:
                raise ValueError("its playlist gets no new segment")
            self._reload()

    def _find_start(self, since: float | None) -> None:
        """A playlist need not say when it was filmed, but a segment appears just as it ends."""
        self._await_change()
        now, began = time.monotonic(), time.monotonic() - _POLL / 2
        wanted = math.inf if since is None else max(since - 1, now - _LONGEST_REWIND)
        for count, segment in enumerate(reversed(self._list.segments), 1):
            began -= segment.duration or 0
            self.began, self._next = began, segment.media_sequence
            if count >= _FIRST_SEGMENTS and began <= wanted:
                break

    def __iter__(self) -> Iterator[bytes]:
        header = None
        while True:
            if not (self._list.media_sequence or 0) <= self._next <= self._end:
                raise ValueError("its playlist has started again, or dropped unread segments")
            end_of_last = 0
            for segment in self._list.segments:
                start, length = _byte_range(segment.byterange, end_of_last)
                end_of_last = start + (length or 0)
                if segment.media_sequence < self._next:
                    continue
                if (section := segment.init_section) and section != header:
                    header = section
                    yield self._fetch(section.absolute_uri, *_byte_range(section.byterange))
                yield self._decrypted(self._fetch(segment.absolute_uri, start, length), segment)
            if self.has_finished:
                return
            self._next = self._end
            self._await_change()

    def _fetch(self, url: str, start: int = 0, length: int | None = None) -> bytes:
        response = self._client.get(url, start, length)
        data = _joined(chunks_of(response), _MOST_SEGMENT_BYTES)
        if not data:
            raise ValueError("a file of its playlist is empty")
        return data[start : start + length] if length and response.status_code != 206 else data

    def _decrypted(self, data: bytes, segment: Any) -> bytes:
        if not (key := segment.key) or key.method == "NONE":
            return data
        if key.method != "AES-128":
            raise ValueError(f"it is encrypted with {key.method}, and only AES-128 can be read")
        if key.absolute_uri != self._key_uri:
            self._key_uri, self._key = key.absolute_uri, self._fetch(key.absolute_uri)
        vector = int(key.iv, 16) if key.iv else segment.media_sequence
        options = {"key": self._key.hex(), "iv": f"{vector:032x}"}
        with tempfile.TemporaryDirectory() as folder:  # FFmpeg decrypts only what has a name
            (path := Path(folder, "segment")).write_bytes(data)
            with av.open(f"crypto:{path}", format="data", options=options) as container:
                return b"".join(map(bytes, container.demux()))


def _joined(chunks: Iterator[bytes], most: int) -> bytes:
    data = bytearray()
    for chunk in chunks:
        data += chunk
        if len(data) > most:
            raise ValueError(f"a playlist or segment is over the limit of {most >> 20} MB")
    return bytes(data)


def _parsed(chunks: Iterator[bytes], url: str) -> Any:
    text = _joined(chunks, _MOST_PLAYLIST_BYTES).decode("utf-8-sig", "replace")
    try:
        return m3u8.loads(text, url)
    except (ValueError, KeyError, IndexError, TypeError):
        raise ValueError("its playlist is damaged") from None


def _byte_range(stated: str | None, end_of_last: int = 0) -> tuple[int, int | None]:
    """The start and length of `LENGTH[@START]`; with none, of the whole file."""
    if not stated:
        return 0, None
    length, _, start = stated.partition("@")
    return int(start or end_of_last), int(length)
