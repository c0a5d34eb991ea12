"""Reading clips: video files, folders of frames, streams and cameras, upright and truly timed."""

from __future__ import annotations

import configparser
import contextlib
import itertools
from collections.abc import Generator, Iterator
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import av
import numpy as np

from taylorboost.jobs.progress import progress
from taylorboost.media.decoding import Colours, Decoder, Frame, open_container, video_stream
from taylorboost.media.images import check_size, read_image
from taylorboost.media.sources import frame_files, is_camera, is_stream, without_passwords
from taylorboost.storage.files import PathLike, require_file
from taylorboost.storage.tables import read_text, to_number

if TYPE_CHECKING:
    from taylorboost.media.streams.connection import Connection
    from taylorboost.media.streams.feed import Feed
    from taylorboost.media.streams.timing import Position

DEFAULT_RATE = Fraction(30)
_LONGEST_GAP, _LONGEST_STEP_BACK = 10.0, 0.1  # seconds, as in the ffmpeg command
_HELD_BACK = 1.0  # seconds of frames that a decoder may give only after an outage


class Watch(NamedTuple):
    """For a command that watches a source for days. With it, a number stands for a camera."""

    patience: float
    """For how many seconds to try to reconnect to a source that has worked."""
    after: Position | None = None
    """Where an earlier run stopped."""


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
    `start`, `pixel_aspect`, `colours` and `feed` are known once a frame has been read.
    """

    def __init__(self, source: PathLike, threads: int = 1, watch: Watch | None = None) -> None:
        self.source, self.threads, self._watch = source, threads, watch
        self.name, self.is_stream = without_passwords(str(source)), is_stream(source)
        if watch and is_camera(source):
            self.name, self.is_stream = f"camera {source}", True
        self._damage = ""
        self.rate, self.start, self.colours = DEFAULT_RATE, 0.0, Colours()
        self.pixel_aspect = 1.0
        """An upright pixel's width over its height."""
        self.length: int | None = None
        self.feed: Feed | None = None
        """Of a camera, or of a stream with no end in sight."""
        self.files: tuple[str, ...] = ()
        if self.is_stream:
            return
        if Path(source).is_dir():
            self.files, self.rate = frame_files(source), _sequence_rate(Path(source))
            self.length = len(self.files)
            if not self.files:
                raise ValueError(f"{source}: the folder holds no pictures")
        else:
            with self.open() as container:
                self._describe(video_stream(container))

    @property
    def is_live(self) -> bool:
        return self.feed is not None

    def open(self) -> Any:
        """A new PyAV container of a video file, which has a video stream."""
        # Absolute, or FFmpeg would take a name with a colon for a protocol.
        path = str(require_file(self.source).absolute())
        with self._opening():
            video_stream(container := open_container(path))
        return container

    @contextlib.contextmanager
    def _opening(self) -> Iterator[None]:
        try:
            yield
        except (av.FFmpegError, ValueError) as error:
            cause = error.strerror if isinstance(error, av.FFmpegError) else error
            raise ValueError(f"{self.name}: cannot be opened as a video: {cause}") from None

    def _describe(self, stream: Any) -> None:
        check_size(stream.codec_context.width, stream.codec_context.height)
        self.rate = stream.guessed_rate or stream.average_rate or DEFAULT_RATE
        self.length = stream.frames or None

    def __iter__(self) -> Generator[Frame]:
        return (frame for frame in self._frames_and_outages() if frame)

    def spans(self) -> Iterator[Iterator[Frame]]:
        """Its frames, in runs without an outage. A run ends as soon as the outage is noticed."""
        last = -np.inf  # frames just after it, which come when the outage is over, make no run

        def noting_time(frames: Iterator[Any]) -> Iterator[Frame]:
            nonlocal last
            for frame in frames:
                last = frame.time
                yield frame

        for has_frames, frames in itertools.groupby(self._frames_and_outages(), key=bool):
            if has_frames:
                yield noting_time(itertools.dropwhile(lambda f: f.time < last + _HELD_BACK, frames))

    def _frames_and_outages(self) -> Iterator[Frame | None]:
        self._damage = ""
        if self.files:
            yield from self._read_files()
        elif self.is_stream:
            yield from self._read_stream()
        else:
            with self.open() as container:
                yield from self._decode(container)

    def _read_stream(self) -> Iterator[Frame | None]:
        from taylorboost.media.streams.connection import Dialler  # files need no network
        from taylorboost.media.streams.feed import Feed
        from taylorboost.media.streams.timing import Timing

        patience, after = self._watch or (None, None)
        dialler = Dialler(str(self.source), self.threads, patience or 0.0)
        with self._opening():
            connection = dialler.connect(Timing(after).since)
        if not connection.is_live:
            with connection:
                yield from self._read_remote_file(connection)
            return
        self.feed = feed = Feed(self.name, dialler, connection, patience, after)
        for frame in feed:
            if feed.decoder:
                self.pixel_aspect, self.colours = feed.decoder.pixel_aspect, feed.decoder.colours
            yield frame
        if not feed.decoder:
            raise ValueError(f"{self.name}: {feed.problem or 'no frame could be decoded'}")
        self._damage = feed.problem

    def _read_remote_file(self, connection: Connection) -> Iterator[Frame]:
        try:
            yield from self._decode(connection.container)
        except ValueError:
            with self._opening():
                connection.check()  # which knows the true cause
            raise
        try:
            connection.check()
        except ValueError as error:
            self._damage = f"cut short, because {error}"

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

    def _decode(self, container: Any) -> Iterator[Frame]:
        self._describe(stream := video_stream(container))
        decoder = Decoder(stream.codec_context, self.threads, stream.sample_aspect_ratio)
        timeline = Timeline(container)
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
                    image = decoder.image(frame)
                    if not count:
                        self.start = frame.time or 0.0
                        self.pixel_aspect, self.colours = decoder.pixel_aspect, decoder.colours
                    # AVI states only when each packet is due, and a frame shows as it comes out.
                    tick = frame.dts if is_avi else frame.pts
                    seconds = None if tick is None else float(tick * stream.time_base)
                    stated = timeline.place(seconds, step)
                    time = stated if stated > time else time + step
                    yield Frame(image, count, time)
                    count += 1
        except av.FFmpegError as error:
            problem = error.strerror or "it cannot be read"
        if not count:
            raise ValueError(f"{self.name}: no frame could be decoded")
        if not problem and self._ends_early(stream, packets, time):
            problem = "it ends before its stated length"
        if problem:
            self._damage = f"cut short: only {count} frames could be read, because {problem}"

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
