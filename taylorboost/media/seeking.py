"""A clip's frames in any order, with only a few hundred megabytes of them in memory."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from taylorboost.media.decoding import Frame, Place
from taylorboost.media.video import Clip

_CHUNK_BYTES = 250_000_000  # of the frames that are decoded at once
_KEPT_CHUNKS = 2  # so that stepping to and fro over the end of one decodes nothing


class SeekableClip:
    """Frames by their index. That is their number, unless an earlier one could not be read.

    Going backward costs little more than going forward, since frames are decoded in chunks.
    """

    def __init__(self, clip: Clip) -> None:
        if clip.is_stream:
            raise ValueError(f"{clip.name}: a stream cannot be read backward; save it to a file")
        self._clip = clip
        self._chunk_starts: list[Place | None] = [None]
        """For each chunk that has been reached, the place of the frame before it."""
        self._chunks: dict[int, list[Frame]] = {}
        self._reader, self._next_chunk = clip.frames_after(None), 0
        first = next(self._reader)
        self._reader = itertools.chain([first], self._reader)
        self._chunk_length = max(_CHUNK_BYTES // first.image.nbytes, 1)
        self._length: int | None = None
        self._damage: ValueError | None = None

    def __getitem__(self, index: int) -> Frame:
        """Raises `IndexError` past the end, so a `for` loop over the clip works too."""
        chunk, place = divmod(index, self._chunk_length)
        while chunk >= len(self._chunk_starts) and self._length is None:
            self._chunk(len(self._chunk_starts) - 1)
        if index < 0 or (self._length is not None and index >= self._length):
            raise IndexError(index)
        return self._chunk(chunk)[place]

    def __iter__(self) -> Iterator[Frame]:
        for index in itertools.count():
            try:
                frame = self[index]
            except IndexError:
                return
            yield frame

    def require_whole(self) -> None:
        """As `Clip.require_whole`, once the last frame has been read."""
        if self._damage:
            raise self._damage

    def _chunk(self, chunk: int) -> list[Frame]:
        frames = self._chunks.pop(chunk, None)
        if frames is None:
            if len(self._chunks) == _KEPT_CHUNKS:
                del self._chunks[next(iter(self._chunks))]  # the one that was used longest ago
            frames = self._decode(chunk)
        self._chunks[chunk] = frames
        return frames

    def _decode(self, chunk: int) -> list[Frame]:
        if chunk != self._next_chunk:
            self._reader = self._clip.frames_after(self._chunk_starts[chunk])
        frames = list(itertools.islice(self._reader, self._chunk_length))
        self._next_chunk = chunk + 1
        if len(frames) < self._chunk_length:
            self._length = chunk * self._chunk_length + len(frames)
            try:
                self._clip.require_whole()
            except ValueError as error:
                self._damage = error
        elif chunk + 1 == len(self._chunk_starts):
            self._chunk_starts.append(self._clip.place)
        return frames
