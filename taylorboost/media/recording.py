"""Writing video that a browser plays."""

from __future__ import annotations

import contextlib
import functools
import itertools
import logging
import time
from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import av
import cv2
import numpy as np

from taylorboost.media.decoding import Colours, open_container
from taylorboost.media.pixels import Image
from taylorboost.media.sound import Sound
from taylorboost.media.video import DEFAULT_RATE, Clip
from taylorboost.storage.files import (
    SIGNATURE,
    PathLike,
    atomically,
    create_like,
    resolved,
    suffix_of,
)
from taylorboost.storage.interrupts import uninterrupted

log = logging.getLogger(__name__)


class _Kind(NamedTuple):
    container: str
    codec: str = "libx264"
    sound_codec: str = "aac"


_KINDS = {
    ".mp4": _Kind("mp4"),
    ".m4v": _Kind("mp4"),
    ".mov": _Kind("mov"),
    ".mkv": _Kind("matroska"),
    ".avi": _Kind("avi"),
    ".webm": _Kind("webm", "libvpx-vp9", "libopus"),
}
_CODEC_OPTIONS = {
    "libx264": {"preset": "veryfast", "crf": "20"},
    "libvpx-vp9": {"deadline": "realtime", "cpu-used": "8", "crf": "28", "b": "0"},
}
_MATRICES = {1: "itu709", 2: "itu601", 5: "itu601", 6: "itu601", 9: "bt2020"}
"""PyAV's name for each tag that a copy keeps. Untagged video was read as BT.601."""
_TICK = Fraction(1, 90_000)
_LIVE_AVI_RATE = Fraction(120)  # AVI has a fixed rate, which must not be below the camera's
_LIVE_TITLE = "Live recording"
_IN_FRAGMENTS = {"movflags": "+empty_moov+default_base_moof", "frag_duration": "1000000"}
_IN_CLUSTERS = {"cluster_time_limit": "1000"}
_LIVE_OPTIONS = {
    "mp4": _IN_FRAGMENTS,
    "mov": _IN_FRAGMENTS,
    "matroska": _IN_CLUSTERS,
    "webm": _IN_CLUSTERS,
    "avi": {},
}
"""For each container: pieces of a second, which play also when the end was never written."""


class _Writer:
    def __init__(self, output: Any, kind: _Kind, like: Clip | None, is_live: bool) -> None:
        self._output, self._kind, self._like = output, kind, like
        rate = like.rate if like else DEFAULT_RATE
        if is_live and kind.container == "avi":
            rate = _LIVE_AVI_RATE
        self.stream = output.add_stream(kind.codec, rate=rate, options=_CODEC_OPTIONS[kind.codec])
        self._tick = 1 / rate if kind.container == "avi" else _TICK  # AVI has only a fixed rate
        self._threads = like.threads if like else 0
        self._converter = av.video.reformatter.VideoReformatter()
        self.sound: Sound | None = None
        self.last_tick = -1

    def _start(self, size: tuple[int, ...]) -> None:
        """Only with its first frame does a clip know its colours and the shape of its pixels."""
        codec, aspect = self.stream.codec_context, self._like.pixel_aspect if self._like else 1
        if self._kind.container == "webm":  # where PyAV cannot state it, so the pixels get square
            size = max(round(size[0] * aspect), 1), size[1]
        elif aspect != 1:
            codec.sample_aspect_ratio = Fraction(aspect).limit_denominator(1000)
        if self._kind.container == "avi":  # which cannot time frames that are stored out of order
            codec.max_b_frames = 0
        self._size = size
        codec.width, codec.height = (side + side % 2 for side in size)
        codec.pix_fmt, codec.time_base = "yuv420p", self._tick
        codec.thread_type, codec.thread_count = "AUTO", self._threads
        matrix, primaries, transfer = self._like.colours if self._like else Colours()
        codec.colorspace = matrix if matrix in _MATRICES else Colours().matrix
        codec.color_primaries, codec.color_trc = primaries, transfer

    def write(self, image: Image, seconds: float) -> None:
        if self.last_tick < 0:
            self._start(image.shape[1::-1])
        if image.shape[1::-1] != self._size:
            image = np.asarray(cv2.resize(image, self._size), np.uint8)
        if any(side % 2 for side in self._size):  # colour is stored for 2×2 pixels
            image = np.pad(image, [(0, side % 2) for side in image.shape[:2]] + [(0, 0)], "edge")
        matrix = _MATRICES[self.stream.codec_context.colorspace]
        frame = self._converter.reformat(
            av.VideoFrame.from_ndarray(image, format="bgr24"),
            format="yuv420p",
            dst_colorspace=av.video.reformatter.Colorspace[matrix],
            threads=self._threads,
        )
        frame.pts = self.last_tick = max(round(seconds / self._tick), self.last_tick + 1)
        frame.time_base = self._tick
        self._output.mux(self.stream.encode(frame))
        if self.sound:
            self.sound.write_until(seconds)

    def finish(self, whole: bool) -> None:
        self._output.mux(self.stream.encode())
        if self.sound:
            self.sound.finish(np.inf if whole else float(self.last_tick * self._tick))


@contextlib.contextmanager
def recording(
    path: PathLike, like: Clip | None = None, signed: bool = False, is_live: bool = False
) -> Iterator[Callable[[Image, float], None]]:
    """Gives `write(image, seconds)`.

    After Ctrl-C or an error, the frames so far are kept and play, unless that would replace a file.

    A live recording cannot be made again. It grows under a name that holds the date, where it
    outlasts a kill or a full disk, and takes `path` at its end. It replaces no file, and no
    recording replaces it: the earlier one gets a dated name.

    Args:
        path: Its suffix chooses the format.
        like: Gives the rate, the colours, the pixels' shape and the sound, but no metadata.
        signed: Whether later runs pass it over among their inputs.
        is_live: Whether to treat it as live, even if `like` is not.
    """
    if not (kind := _KINDS.get(suffix_of(path))):
        raise ValueError(f"{path}: give the video one of the suffixes {', '.join(_KINDS)}")
    with contextlib.ExitStack() as stack:

        @functools.cache
        def writer() -> _Writer:
            live = is_live or bool(like and like.is_live)
            return stack.enter_context(_writing(path, kind, like, signed, live))

        if not (like and like.is_stream):  # of which only the first frame tells whether it is live
            writer()
        yield lambda image, seconds: writer().write(image, seconds)
        writer()


@contextlib.contextmanager
def _writing(
    path: PathLike, kind: _Kind, like: Clip | None, signed: bool, is_live: bool
) -> Iterator[_Writer]:
    stopped: BaseException | None = None
    target = resolved(path)
    with contextlib.ExitStack() as closing, atomically(path) as draft:
        file = _dated(target, time.time()) if is_live and draft.is_file() else draft
        if file != draft:
            create_like(file, target)
        with contextlib.ExitStack() as stack:
            options = {"movflags": "+faststart"} if kind.container in ("mp4", "mov") else {}
            if is_live:
                options = _LIVE_OPTIONS[kind.container] | {"flush_packets": "1"}
            output = av.open(str(file), "w", kind.container, container_options=options)
            writer = _Writer(stack.enter_context(output), kind, like, is_live)
            if is_live:
                output.metadata["title"] = _LIVE_TITLE
            if signed:  # MP4 keeps a comment behind its long index, but a handler's name before it
                output.metadata["comment"] = writer.stream.metadata["handler_name"] = SIGNATURE
            if like and like.has_sound_in_step:
                writer.sound = _sound_of(stack.enter_context(like.open()), output, kind, like)
            try:
                yield writer
            except BaseException as error:
                if writer.last_tick < 0 or (target.exists() and not is_live):
                    raise
                stopped = error
            closing.enter_context(uninterrupted())
            if writer.last_tick < 0:
                raise ValueError(f"{path}: there was no frame to write")
            writer.finish(whole=stopped is None)
        if target.is_file() and (is_live or _is_live_recording(target)):
            set_aside(path)
        if file != draft:
            file.replace(draft)
    if stopped:
        raise stopped


def _sound_of(source: Any, output: Any, kind: _Kind, like: Clip) -> Sound | None:
    if getattr(source.streams.best("audio"), "codec_context", None):
        return Sound(source, output, kind.sound_codec, like)
    if source.streams.audio:
        log.warning("%s: its sound cannot be decoded, so its copy is silent", like.name)
    return None


def set_aside(path: PathLike) -> None:
    """Keep a live run's earlier output, which cannot be made again, under a dated name."""
    target = resolved(path)
    target.rename(earlier := _dated(target, target.stat().st_mtime))
    log.info("The earlier %s is kept as %s", path, earlier.name)


def _dated(target: Path, when: float) -> Path:
    """An unused name beside the target, with the date and time of `when` or soon after."""
    stamps = (time.strftime("%Y%m%d-%H%M%S", time.localtime(when + n)) for n in itertools.count())
    paths = (target.with_stem(f"{target.stem}.{stamp}") for stamp in stamps)
    return next(path for path in paths if not path.exists())


def _is_live_recording(path: Path) -> bool:
    with contextlib.suppress(av.FFmpegError), open_container(str(path)) as container:
        return container.metadata.get("title") == _LIVE_TITLE
    return False
