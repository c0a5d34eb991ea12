"""From a video's packets to upright pictures, for files and live sources alike."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import av
import numpy as np
import PIL.Image

from taylorboost.media.images import check_size
from taylorboost.media.orientation import Turn, turn_of_matrix
from taylorboost.media.pixels import Image, from_pillow, to_bgr

OUTAGE = 5.0  # seconds without a frame, from which a camera counts as gone
_MOST_REORDERED = 64  # packets by which a frame may be stored before its turn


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


class Place(NamedTuple):
    """A frame of a file or folder, after which reading can go on."""

    number: int
    time: float = 0.0
    tick: int | None = None
    """Its timestamp, if that tells it from its neighbours."""
    packet: int = 0
    """The number of a key frame's packet before it."""
    start: float | None = None
    """That of the `Timeline`."""
    problem: str = ""
    """What had gone wrong until then."""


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


class Packets:
    """The frames in a file's video stream, past damaged packets; all, or those after a place."""

    def __init__(self, stream: Any, after: Place | None) -> None:
        self._stream, self._after = stream, after
        self.count, self.problem = 0, after.problem if after else ""
        self._keys = deque([0])
        """The numbers of the last key frames' packets."""

    def key_before(self, frame: int) -> int:
        """The number of a packet from which the frame of this number can be decoded."""
        while len(self._keys) > 1 and self._keys[1] <= frame - _MOST_REORDERED:
            self._keys.popleft()
        return self._keys[0]

    def frames(self) -> Iterator[tuple[Any, int | None]]:
        """Each PyAV frame, with its timestamp."""
        after, container = self._after, self._stream.container
        # Seeking is inexact in many formats, and passing over packets is nearly as quick.
        first_packet = after.packet if after and after.tick is not None else 0
        passed = 0
        try:
            for packet in container.demux(self._stream):
                if packet.is_keyframe:
                    self._keys.append(self.count)
                if packet.size:
                    self.count += 1
                if self.count <= first_packet:
                    continue
                try:
                    frames = packet.decode()
                except av.FFmpegError:
                    if not after:
                        self.problem = "some of its data is damaged"
                    continue
                for frame in frames:
                    # AVI states only when each packet is due, and a frame shows as it comes out.
                    tick = frame.dts if container.format.name == "avi" else frame.pts
                    if not after:
                        yield frame, tick
                    elif tick == after.tick if first_packet else passed == after.number:
                        after = None
                    passed += 1
        except av.FFmpegError as error:
            self.problem = error.strerror or "it cannot be read"
        if after:
            self.problem = "the frame at which an earlier run stopped is not in it"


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
