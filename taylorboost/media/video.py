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
from taylorboost.media.decoding import (
    Colours,
    Decoder,
    Frame,
    Packets,
    Place,
    open_container,
    video_stream,
)
from taylorboost.media.images import check_size, read_image
from taylorboost.media.sources import frame_files, is_camera, is_stream, without_passwords
from taylorboost.storage.files import PathLike, require_file
from taylorboost.storage.tables import read_text, to_number

if TYPE_CHECKING:
    from taylorboost.media.streams.connection import Connection
    from taylorboost.media.streams.feed import Feed
    from taylorboost.media.streams.timing import Position

DEFAULT_RATE = Fraction(30)
_RATES = (0.001, 1000)  # frames a second that can be asked for
_UNTIMED = ("mjpeg", "mpjpeg", "jpeg_pipe")  # formats that state no rate
_LONGEST_GAP = 10.0  # seconds of a clock's leap that are still a pause, as in the ffmpeg command
_LONGEST_STEP_BACK = 0.1  # seconds, likewise
_HELD_BACK = 1.0  # seconds of frames that a decoder may give only after an outage


class Watch(NamedTuple):
    """For a command that watches a source for days. With it, a number stands for a camera."""

    patience: float
    """For how many seconds to try to reconnect to a source that has worked."""
    after: Position | None = None
    """Where an earlier run stopped."""


class Timeline:
    """Seconds from `start` that go on steadily where a stream's own clock restarts or leaps."""

    def __init__(
        self, container: Any, start: float | None = None, keeps_leaps: bool = False
    ) -> None:
        # Only broadcast formats, such as MPEG-TS, leap; a gap in any other is a true pause.
        is_broadcast = bool(container.format.flags & av.format.Flags.ts_discont.value)
        self._may_leap = is_broadcast and not keeps_leaps
        self.start = start
        self.expected: float | None = None

    def place(self, stated: float | None, duration: float) -> float:
        """The time of the next frame or packet, given its timestamp, if it has one."""
        time = self.expected or 0.0
        if stated is not None:
            self.start = stated - time if self.start is None else self.start
            gap = stated - self.start - time
            has_leapt = self._may_leap and gap > _LONGEST_GAP + duration
            if self.expected is not None and (has_leapt or gap < -_LONGEST_STEP_BACK - duration):
                self.start += gap
            time = stated - self.start
        self.expected = time + duration
        return time


class Clip:
    """Iterate for its frames, of which only one is in memory at a time.

    A clip that is damaged or cut short gives the frames that exist; `require_whole` then says so.
    `start`, `pixel_aspect`, `colours` and `feed` are known once a frame has been read.

    Args:
        rate: Frames a second, in place of the clip's own times. A live source keeps its own.
        keeps_leaps: Whether a leap of an MPEG-TS clock is a pause. A player would close it up.
    """

    def __init__(
        self,
        source: PathLike,
        threads: int = 1,
        watch: Watch | None = None,
        rate: float | Fraction | None = None,
        keeps_leaps: bool = False,
    ) -> None:
        self.source, self.threads, self._watch = source, threads, watch
        self.given_rate = None if rate is None else _checked_rate(rate, "the rate")
        self._keeps_leaps = keeps_leaps
        self.name, self.is_stream = without_passwords(str(source)), is_stream(source)
        if watch and is_camera(source):
            self.name, self.is_stream = f"camera {source}", True
        self._damage = ""
        self.rate, self.start, self.colours = self.given_rate or DEFAULT_RATE, 0.0, Colours()
        self.is_rate_assumed = False
        """Whether neither the clip nor the user has said how fast it plays."""
        self.place: Place | None = None
        """Of the last frame that was read."""
        self.pixel_aspect = 1.0
        """An upright pixel's width over its height."""
        self.length: int | None = None
        self.feed: Feed | None = None
        """Of a camera, or of a stream with no end in sight."""
        self.files: tuple[str, ...] = ()
        if self.is_stream:
            return
        if Path(source).is_dir():
            self.files, stated = (
                frame_files(source),
                self.given_rate or _sequence_rate(Path(source)),
            )
            self.rate, self.is_rate_assumed = stated or DEFAULT_RATE, not stated
            self.length = len(self.files)
            if not self.files:
                raise ValueError(f"{source}: the folder holds no pictures")
        else:
            with self.open() as container:
                self._describe(video_stream(container))

    @property
    def is_live(self) -> bool:
        return self.feed is not None

    @property
    def has_sound_in_step(self) -> bool:
        """Whether it is one file at its own speed, so that a copy can take its sound."""
        return not (self.files or self.is_stream or self.given_rate)

    def reopened(self) -> Clip:
        """The same frames, with the times at which a copy shows them."""
        return Clip(self.source, self.threads, rate=self.given_rate)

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
        self._own_rate = stream.guessed_rate or stream.average_rate or DEFAULT_RATE
        self.rate = self.given_rate or self._own_rate
        self.is_rate_assumed = stream.container.format.name in _UNTIMED and not self.given_rate
        self.length = stream.frames or None

    def __iter__(self) -> Generator[Frame]:
        return (frame for frame in self._frames_and_outages() if frame)

    def frames_after(self, place: Place | None) -> Iterator[Frame]:
        """Of a file or folder: what iterating gives after that place, or all for None."""
        self._damage = ""
        if self.files:
            yield from self._read_files(place)
        else:
            with self.open() as container:
                yield from self._decode(container, place)

    def seconds_until(self, place: Place) -> float:
        """From the first frame to the end of this one."""
        if self.files or self.given_rate:
            return float((place.number + 1) / self.rate)
        return place.time + float(1 / self.rate)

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
        yield from self._read_stream() if self.is_stream else self.frames_after(None)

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

    def _read_files(self, after: Place | None) -> Iterator[Frame]:
        """A picture that cannot be read leaves a gap, so that later frames keep their numbers."""
        first, self._damage = (after.number + 1, after.problem) if after else (0, "")
        problems = []
        for number, path in enumerate(self.files[first:], first):
            try:
                image = read_image(path)
            except (ValueError, OSError) as error:
                problems.append(str(error))
                self._damage = f"left out {len(problems)} of its frames; the first: {problems[0]}"
            else:
                self.place = Place(number, problem=self._damage)
                yield Frame(image, number, float(number / self.rate))
        if len(problems) == len(self.files):
            self.require_whole()

    def _decode(self, container: Any, after: Place | None = None) -> Iterator[Frame]:
        self._describe(stream := video_stream(container))
        decoder = Decoder(stream.codec_context, self.threads, stream.sample_aspect_ratio)
        packets = Packets(stream, after)
        timeline = Timeline(container, after.start if after else None, self._keeps_leaps)
        count, time, step = 0, -np.inf, float(1 / self._own_rate)
        if after:
            count, time = after.number + 1, after.time
            timeline.expected = time + step
        last_tick = None
        for frame, tick in packets.frames():
            image = decoder.image(frame)
            self.pixel_aspect, self.colours = decoder.pixel_aspect, decoder.colours
            if not count:
                self.start = frame.time or 0.0
            stated = timeline.place(None if tick is None else float(tick * stream.time_base), step)
            is_in_turn = stated > time
            time = stated if is_in_turn else time + step
            own_tick = tick if is_in_turn and tick != last_tick else None
            self.place = Place(
                count, time, own_tick, packets.key_before(count), timeline.start, packets.problem
            )
            yield Frame(image, count, float(count / self.rate) if self.given_rate else time)
            count, last_tick = count + 1, tick
        if not count:
            raise ValueError(f"{self.name}: no frame could be decoded")
        problem = packets.problem
        if not problem and self._ends_early(stream, packets.count, time):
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
            return not is_whole and time + 2 / self._own_rate < self.length * stream.time_base
        if self.length:
            return time + 2 / self._own_rate < self.length / (stream.average_rate or self._own_rate)
        hours, minutes, seconds = map(float, stream.metadata.get("DURATION", "0:0:0").split(":"))
        return self.start + time + 0.5 + 2 / self._own_rate < 3600 * hours + 60 * minutes + seconds


def _checked_rate(rate: float | Fraction, name: str) -> Fraction:
    if not _RATES[0] <= rate <= _RATES[1]:
        raise ValueError(f"{name} must lie from {_RATES[0]} to {_RATES[1]} frames a second")
    return Fraction(rate).limit_denominator(1001)


def _sequence_rate(folder: Path) -> Fraction | None:
    """What a MOTChallenge sequence states."""
    if not (path := folder / "seqinfo.ini").is_file():
        return None
    settings = configparser.ConfigParser(
        strict=False, allow_no_value=True, inline_comment_prefixes=(";", "#"), interpolation=None
    )
    try:
        settings.read_file(["[top]", *read_text(path).splitlines()], path.name)
    except configparser.Error as error:
        raise ValueError(f"{path}: broken settings: {error}") from None
    for stated in filter(None, (section.get("frameRate") for section in settings.values())):
        name = f"{path}: frameRate"
        return _checked_rate(to_number(stated.strip("\"'"), name), name)
    return None
