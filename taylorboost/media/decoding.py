"""From a video's packets to upright pictures, for files and live sources alike."""

from __future__ import annotations

from typing import Any, NamedTuple

import av
import numpy as np
import PIL.Image

from taylorboost.media.images import check_size
from taylorboost.media.orientation import Turn, turn_of_matrix
from taylorboost.media.pixels import Image, from_pillow, to_bgr


class Frame(NamedTuple):
    image: Image
    number: int
    """From 0."""
    time: float
    """Seconds after the first frame."""

    @property
    def stamp(self) -> dict[str, float]:
        """Its place in the clip, as results state it."""
        return {"frame": self.number, "time": round(self.time, 4)}


class Colours(NamedTuple):
    """A video's tags, in the numbers of ITU-T H.273."""

    matrix: int = 6  # BT.601
    primaries: int = 2  # unspecified
    transfer: int = 2


def open_container(file: Any, **options: Any) -> Any:
    """`av.open`, for reading."""
    try:
        return av.open(file, **options)
    except UnicodeDecodeError:  # a camera's Latin-1 tag; only the PyAVs that mind have this option
        if hasattr(file, "seek"):
            file.seek(0)
        return av.open(file, metadata_errors="ignore", **options)


def video_stream(container: Any) -> Any:
    """The main video stream of a PyAV container. One that has none is closed and refused."""
    stream = container.streams.best("video")
    is_text = container.format.name == "tty"  # which FFmpeg would play as a scrolling screen
    if is_text or not getattr(stream, "codec_context", None):
        container.close()
        raise ValueError("it holds no video that can be decoded")
    return stream


class Decoder:
    """A PyAV codec, and what makes its frames upright BGR pictures.

    `pixel_aspect` and `colours` are known once `image` has been called.
    """

    def __init__(self, codec: Any, threads: int = 1, stored_aspect: Any = None) -> None:
        self.codec, self._threads = codec, threads
        codec.thread_type, codec.thread_count = "AUTO", threads
        aspect = float(stored_aspect or 1)
        self.pixel_aspect = aspect if 1 / 4 <= aspect <= 4 else 1.0  # any other is a damaged tag
        self.colours = Colours()
        self._converter = av.video.reformatter.VideoReformatter()
        self._turn: Turn | None = None

    def image(self, frame: Any) -> Image:
        if self._turn is None:
            self._turn = self._learn_from(frame)
        return self._turn.apply(self._pixels(frame))

    def _learn_from(self, frame: Any) -> Turn:
        matrix = frame.side_data.get("DISPLAYMATRIX")
        turn = turn_of_matrix(np.frombuffer(matrix, np.int32).tolist()) if matrix else Turn()
        if turn.swaps_axes:
            self.pixel_aspect = 1 / self.pixel_aspect
        has_matrix = not (frame.format.is_rgb or frame.format.has_palette)
        self.colours = Colours(
            frame.colorspace if has_matrix else Colours().matrix,
            frame.color_primaries,
            frame.color_trc,
        )
        return turn

    def _pixels(self, frame: Any) -> Image:
        def in_format(name: str) -> np.ndarray:
            return self._converter.reformat(frame, format=name, threads=self._threads).to_ndarray()

        check_size(frame.width, frame.height)
        parts = frame.format.components
        if any(part.is_alpha for part in parts):
            return from_pillow(PIL.Image.fromarray(in_format("rgba")))
        # Colour video of 10 or 12 bits fills its range; instruments' data often does not.
        if len(parts) == 1 and parts[0].bits > 8:
            return to_bgr(in_format("gray16le"))
        return to_bgr(in_format("bgr48le" if parts[0].bits > 12 else "bgr24"))
