"""Keeping more pictures than fit in memory, so that any part of any of them is quick to get."""

from __future__ import annotations

import contextlib
import itertools
import tempfile
import threading
from collections.abc import Iterator
from typing import IO

import cv2
import numpy as np
from numpy.typing import NDArray

from taylorboost.media.images import Image
from taylorboost.storage.files import PathLike

MEMORY_BYTES = 1_500_000_000
_BLOCK = 256  # pixels; a spooled picture is compressed in squares of this side
_JPEG_OPTIONS = (
    cv2.IMWRITE_JPEG_QUALITY, 95,
    cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444,
)  # fmt: skip


class Spool:
    """Pictures stay in memory while they fit in `memory_bytes`. Later ones go to `file`."""

    def __init__(self, file: IO[bytes], memory_bytes: int) -> None:
        self._file, self._room = file, memory_bytes
        self._length = 0
        self._lock = threading.Lock()

    def keep(self, image: Image) -> Image | SpooledImage:
        if image.nbytes <= self._room:
            self._room -= image.nbytes
            return image
        corners = itertools.product(*(range(0, side, _BLOCK) for side in image.shape[:2]))
        blocks = [
            cv2.imencode(".jpg", image[y : y + _BLOCK, x : x + _BLOCK], _JPEG_OPTIONS)[1].tobytes()
            for y, x in corners
        ]
        with self._lock:
            starts = np.cumsum([self._length, *map(len, blocks)])
            self._file.seek(self._length)
            self._file.writelines(blocks)
            self._length = int(starts[-1])
        return SpooledImage(self, image.shape, starts)

    def read(self, start: int, stop: int) -> Image:
        with self._lock:
            self._file.seek(start)
            encoded = np.frombuffer(self._file.read(stop - start), np.uint8)
        return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR), np.uint8)


class SpooledImage:
    """Has a picture's `shape`, and gives its pixels as `image[rows, columns]`."""

    def __init__(self, spool: Spool, shape: tuple[int, ...], starts: NDArray[np.int64]) -> None:
        self._spool, self.shape, self._starts = spool, shape, starts

    def __getitem__(self, region: tuple[slice, slice]) -> Image:
        rows, columns = (range(side)[part] for side, part in zip(self.shape, region))
        if not (rows and columns):
            return np.empty((len(rows), len(columns), 3), np.uint8)
        down, across = (
            range(each[0] // _BLOCK, each[-1] // _BLOCK + 1) for each in (rows, columns)
        )
        blocks_in_a_row = -(-self.shape[1] // _BLOCK)

        def block(row: int, column: int) -> Image:
            index = row * blocks_in_a_row + column
            return self._spool.read(self._starts[index], self._starts[index + 1])

        pixels = np.vstack([np.hstack([block(row, column) for column in across]) for row in down])
        return pixels[rows[0] % _BLOCK :, columns[0] % _BLOCK :][: len(rows), : len(columns)]


@contextlib.contextmanager
def spooling(folder: PathLike | None = None, memory_bytes: int | None = None) -> Iterator[Spool]:
    """A spool whose file lies in `folder`, or among the temporary ones, and vanishes afterwards."""
    with tempfile.TemporaryFile(dir=folder) as file:
        yield Spool(file, MEMORY_BYTES if memory_bytes is None else memory_bytes)
