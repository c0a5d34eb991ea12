"""Reading clips: video files, folders of frames and streams, upright and with true timestamps."""

from __future__ import annotations

import configparser
from collections.abc import Generator, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
import PIL.Image

from taylorboost.jobs.progress import progress
from taylorboost.media.images import check_size, read_image
from taylorboost.media.orientation import Turn, turn_of_matrix
from taylorboost.media.pixels import Image, from_pillow, to_bgr
from taylorboost.media.sources import frame_files, is_stream, without_passwords
from taylorboost.storage.files import PathLike, require_file
from taylorboost.storage.tables import read_text, to_number

DEFAULT_RATE = Fraction(30)
_STREAM_TIMEOUT = 10.0
_LONGEST_GAP, _LONGEST_STEP_BACK = 10.0, 0.1  # seconds, as in the ffmpeg command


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


class Timeline:
    """Seconds from `start` that go on steadily where a stream's own clock restarts or leaps."""

    def __init__(self, container: Any, start: float | None = None) -> None:
        # Only broadcast formats, such as MPEG-TS, leap; a gap in any other is a true pause.
        self._may_leap = bool(container.format.flags & av.format.Flags.ts_discont.value)
        self._start = start
        self._expected: float | None = None

    def place(self, stated: float | None, duration: float) -> float:
        """The time of the next frame or packet, given its timestamp, if it has one."""
        time = self._expected or 0.0
        if stated is not None:
            self._start = stated - time if self._start is None else self._start
            gap = stated - self._start - time
            has_leapt = self._may_leap and gap > _LONGEST_GAP + duration
            if self._expected is not None and (has_leapt or gap < -_LONGEST_STEP_BACK - duration):
                self._start += gap
            time = stated - self._start
        self._expected = time + duration
        return time


class Clip:
    """Iterate for its frames, of which only one is in memory at a time.

    A clip that is damaged or cut short gives the frames that exist; `require_whole` then says so.
    `start`, `pixel_aspect`, `colours` and `is_live` are known once a frame has been read.
    """

    def __init__(self, source: PathLike, threads: int = 1) -> None:
        self.source, self.threads = source, threads
        self.name, self.is_stream = without_passwords(str(source)), is_stream(source)
        self._damage = ""
        self.rate, self.start, self.colours = DEFAULT_RATE, 0.0, Colours()
        self.pixel_aspect = 1.0
        """An upright pixel's width over its height."""
        self.length: int | None = None
        self.format, self.is_live = "", False
        """FFmpeg's name for its container, and whether it is a stream with no end in sight."""
        self.files: tuple[str, ...] = ()
        if Path(source).is_dir():
            self.files, self.rate = frame_files(source), _sequence_rate(Path(source))
            self.length = len(self.files)
            if not self.files:
                raise ValueError(f"{source}: the folder holds no pictures")
        elif not self.is_stream:
            with self.open() as container:
                self._describe(container.streams.best("video"))

    def open(self) -> Any:
        """A new PyAV container, which has a video stream."""
        container: Any
        try:
            if self.is_stream:
                container = av.open(str(self.source), timeout=_STREAM_TIMEOUT)
            else:  # absolute, or FFmpeg would take a name with a colon for a protocol
                container = _open_file(str(require_file(self.source).absolute()))
        except av.FFmpegError as error:
            raise ValueError(
                f"{self.name}: cannot be opened as a video: {error.strerror}"
            ) from None
        is_text = container.format.name == "tty"  # which FFmpeg would play as a scrolling screen
        if is_text or not getattr(container.streams.best("video"), "codec_context", None):
            container.close()
            raise ValueError(f"{self.name}: holds no video that can be decoded")
        return container

    def _describe(self, stream: Any) -> None:
        check_size(stream.width, stream.height)
        self.rate = stream.guessed_rate or stream.average_rate or DEFAULT_RATE
        self.length = stream.frames or None
        self.format = stream.container.format.name
        has_size = self.format != "hls" and (stream.container.size or 0) > 0
        self.is_live = self.is_stream and not (has_size or stream.container.duration)

    def __iter__(self) -> Iterator[Frame]:
        self._damage = ""
        if self.files:
            yield from self._read_files()
            return
        with self.open() as container:
            yield from self._decode(container, container.streams.best("video"))

    def _read_files(self) -> Iterator[Frame]:
        """A picture that cannot be read leaves a gap, so that later frames keep their numbers."""
        problems = []
        for number, path in enumerate(self.files):
            try:
                image = read_image(path)
            except (ValueError, OSError) as error:
                problems.append(str(error))
                self._damage = f"left out {len(problems)} of its frames; the first: {problems[0]}"
            else:
                yield Frame(image, number, float(number / self.rate))
        if len(problems) == len(self.files):
            self.require_whole()

    def _decode(self, container: Any, stream: Any) -> Iterator[Frame]:
        self._describe(stream)
        stream.thread_type, stream.thread_count = "AUTO", self.threads
        converter, timeline = av.video.reformatter.VideoReformatter(), Timeline(container)
        count, packets, time, step, problem = 0, 0, -np.inf, float(1 / self.rate), ""
        is_avi = container.format.name == "avi"
        try:
            for packet in container.demux(stream):
                packets += packet.size > 0
                try:
                    frames = packet.decode()
                except av.FFmpegError:
                    problem = "some of its data is damaged"
                    continue
                for frame in frames:
                    if not count:
                        self.start, turn = frame.time or 0.0, self._learn_from(frame, stream)
                    # AVI states only when each packet is due, and a frame shows as it comes out.
                    tick = frame.dts if is_avi else frame.pts
                    seconds = None if tick is None else float(tick * stream.time_base)
                    stated = timeline.place(seconds, step)
                    time = stated if stated > time else time + step
                    yield Frame(turn.apply(self._pixels(frame, converter)), count, time)
                    count += 1
        except av.FFmpegError as error:
            problem = error.strerror or "it cannot be read"
        if not count:
            raise ValueError(f"{self.name}: no frame could be decoded")
        if not problem and self._ends_early(stream, packets, time):
            problem = "it ends before its stated length"
        if problem:
            self._damage = f"cut short: only {count} frames could be read, because {problem}"

    def _learn_from(self, frame: Any, stream: Any) -> Turn:
        matrix = frame.side_data.get("DISPLAYMATRIX")
        turn = turn_of_matrix(np.frombuffer(matrix, np.int32).tolist()) if matrix else Turn()
        aspect = float(stream.sample_aspect_ratio or 1)
        aspect = aspect if 1 / 4 <= aspect <= 4 else 1.0  # any other is a damaged tag
        self.pixel_aspect = 1 / aspect if turn.swaps_axes else aspect
        has_matrix = not (frame.format.is_rgb or frame.format.has_palette)
        self.colours = Colours(
            frame.colorspace if has_matrix else Colours().matrix,
            frame.color_primaries,
            frame.color_trc,
        )
        return turn

    def _pixels(self, frame: Any, converter: Any) -> Image:
        def in_format(name: str) -> np.ndarray:
            return converter.reformat(frame, format=name, threads=self.threads).to_ndarray()

        check_size(frame.width, frame.height)
        parts = frame.format.components
        if any(part.is_alpha for part in parts):
            return from_pillow(PIL.Image.fromarray(in_format("rgba")))
        # Colour video of 10 or 12 bits fills its range; instruments' data often does not.
        if len(parts) == 1 and parts[0].bits > 8:
            return to_bgr(in_format("gray16le"))
        return to_bgr(in_format("bgr48le" if parts[0].bits > 12 else "bgr24"))

    def require_whole(self) -> None:
        if self._damage:
            raise ValueError(f"{self.name}: {self._damage}")

    def with_progress(self) -> Generator[Frame]:
        yield from progress(iter(self), total=self.length, unit="frame")

    def _ends_early(self, stream: Any, packets: int, time: float) -> bool:
        """Headers count dropped frames too, so the time must also fall short."""
        if self.length and packets >= self.length:
            return False
        if self.length and stream.container.format.name == "avi" and not self.is_stream:
            with Path(self.source).open("rb") as file:
                is_whole = int.from_bytes(file.read(8)[4:], "little") + 8 == stream.container.size
            return not is_whole and time + 2 / self.rate < self.length * stream.time_base
        if self.length:
            return time + 2 / self.rate < self.length / (stream.average_rate or self.rate)
        hours, minutes, seconds = map(float, stream.metadata.get("DURATION", "0:0:0").split(":"))
        return self.start + time + 0.5 + 2 / self.rate < 3600 * hours + 60 * minutes + seconds


def _open_file(path: str) -> Any:
    try:
        return av.open(path)
    except UnicodeDecodeError:  # a camera's Latin-1 tag; only the PyAVs that mind have this option
        return av.open(path, metadata_errors="ignore")


def _sequence_rate(folder: Path) -> Fraction:
    """What a MOTChallenge sequence states."""
    if not (path := folder / "seqinfo.ini").is_file():
        return DEFAULT_RATE
    settings = configparser.ConfigParser(
        strict=False, allow_no_value=True, inline_comment_prefixes=(";", "#"), interpolation=None
    )
    try:
        settings.read_file(["[top]", *read_text(path).splitlines()], path.name)
    except configparser.Error as error:
        raise ValueError(f"{path}: broken settings: {error}") from None
    for stated in filter(None, (section.get("frameRate") for section in settings.values())):
        if not 0.001 <= (rate := to_number(stated.strip("\"'"), f"{path}, frameRate")) <= 1000:
            raise ValueError(f"{path}: frameRate must lie from 0.001 to 1000")
        return Fraction(rate).limit_denominator(1001)
    return DEFAULT_RATE
