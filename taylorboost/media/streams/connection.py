"""One connection to a camera or a stream, of any kind, and the packets that it brings."""

from __future__ import annotations

import contextlib
import itertools
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import av
import cv2

from taylorboost.media.decoding import Decoder, open_container, video_stream
from taylorboost.media.streams import hls, mjpeg, trust
from taylorboost.media.streams.http import SILENT, Body, Client, RemoteFile, chunks_of, plain_errors

_SNIFFED_BYTES = 16  # enough to tell a playlist and Motion JPEG from the rest
_QUICK_PROBE = {"analyzeduration": "500000", "fpsprobesize": "0"}  # half a second, in place of 5
_NO_OTHER_URLS = {"protocol_whitelist": "none"}  # which a body could name, and we could not check
_RTSP = {
    "rtsp_flags": "prefer_tcp",  # UDP loses packets, and often passes no firewall or container
    "allowed_media_types": "video",
}


class Arrival(NamedTuple):
    packet: Any
    decoder: Decoder
    arrived: float
    """By `time.monotonic`."""
    stated: float | None = None
    """Its time by the source's own clock, if that has one."""


class Connection(contextlib.ExitStack):
    """Leaving it as a context closes it.

    Attributes:
        arrivals: The packets of a live one, as they come. A break raises `ValueError`.
        container: PyAV's, if FFmpeg takes the stream apart.
        playlist: That of HLS.
        is_buffered: Whether it may send ahead of time, as HTTP does.
        has_clock: Whether its packets bear timestamps. Some may still lack one.
    """

    def __init__(self) -> None:
        super().__init__()
        self.arrivals: Iterator[Arrival] = iter(())
        self.container: Any = None
        self.playlist: hls.Playlist | None = None
        self.body: Body | None = None
        self.is_live, self.is_buffered, self.has_clock = True, False, False

    @property
    def burst(self) -> float:
        """The seconds that may rightly pass between two deliveries."""
        return self.playlist.burst if self.playlist else 0.0

    def check(self) -> None:
        """Raise what has made the container end early, if anything has."""
        if self.body:
            self.body.check()


class Dialler:
    """Makes connections to one source.

    Args:
        source: A URL, or a camera's number or device.
        patience: For how many seconds to try to go on with a file on a server.
    """

    def __init__(self, source: str, threads: int, patience: float) -> None:
        self._source, self._threads = source, threads
        self._patience = max(patience, trust.TIMEOUT)
        self._certificates = trust.own_certificates()
        self.closed = threading.Event()
        """Set it when no more packets are wanted."""

    def connect(self, since: float | None = None) -> Connection:
        """HLS goes back to the `time.monotonic` of `since`. Failing raises `ValueError`."""
        connection, scheme = Connection(), self._source.partition("://")[0].lower()
        with contextlib.ExitStack() as on_failure:
            on_failure.enter_context(connection)
            if "://" not in self._source:
                self._open_camera(connection)
            elif scheme in ("http", "https"):
                self._open_http(connection, since)
            else:
                self._open_with_ffmpeg(connection, scheme)
            on_failure.pop_all()
        return connection

    def _open_camera(self, connection: Connection) -> None:
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
        source = self._source
        capture = cv2.VideoCapture(int(source[:9]) if source.isdecimal() else source)
        if not capture.isOpened():
            raise ValueError("there is none, or it is in use")
        connection.callback(capture.release)
        connection.arrivals = _captured(capture)

    def _open_http(self, connection: Connection, since: float | None) -> None:
        client = Client(self._source, self._certificates)
        connection.callback(client.close)
        response = connection.enter_context(client.get(self._source))
        chunks, start = chunks_of(response), b""
        while len(start) < _SNIFFED_BYTES and (chunk := next(chunks, b"")):
            start += chunk
        chunks, size = itertools.chain([start], chunks), response.headers.get("Content-Length", "")
        connection.is_buffered = True
        if mjpeg.is_motion_jpeg(response.headers.get("Content-Type", ""), start, bool(size)):
            connection.arrivals = _pictures(chunks)
        elif hls.is_playlist(start):
            connection.playlist = hls.Playlist(client, response.url, chunks, since, self.closed)
            connection.body = Body(iter(connection.playlist))
            self._demux(connection, connection.body, _NO_OTHER_URLS | _QUICK_PROBE)
            connection.is_live = connection.playlist.is_live
        elif size.isdecimal():
            connection.body = RemoteFile(chunks, client, self._source, int(size), self._patience)
            self._demux(connection, connection.body, _NO_OTHER_URLS)
            connection.is_live = False
        else:
            connection.body = Body(chunks)
            self._demux(connection, connection.body, _NO_OTHER_URLS | _QUICK_PROBE)

    def _open_with_ffmpeg(self, connection: Connection, scheme: str) -> None:
        options = _QUICK_PROBE | (_RTSP if scheme.startswith("rtsp") else {})
        if scheme in trust.TLS_PORTS:
            ca_file = Path(connection.enter_context(tempfile.TemporaryDirectory()), "trusted.pem")
            with plain_errors(self._source):
                options |= trust.ffmpeg_check(self._source, self._certificates, ca_file)
        self._demux(connection, self._source, options, trust.TIMEOUT)

    def _demux(
        self, connection: Connection, file: Any, options: dict, timeout: float | None = None
    ) -> None:
        with _failing_as(connection):
            container = open_container(file, options=options, timeout=timeout)
        connection.container = connection.enter_context(container)
        stream = video_stream(container)
        is_in_fragments = "mp4" in container.format.name and not stream.frames
        connection.is_live = not container.duration or is_in_fragments  # it states only the first's
        # FFmpeg makes up 25 frames a second for bare JPEG or H.264.
        is_bare = container.format.flags & av.format.Flags.no_timestamps.value
        connection.has_clock = not (is_bare or "jpeg" in container.format.name)
        connection.arrivals = _demuxed(connection, stream, self._threads)


@contextlib.contextmanager
def _failing_as(connection: Connection) -> Iterator[None]:
    """Turns FFmpeg's error into a `ValueError` with the true cause."""
    try:
        yield
    except av.FFmpegError as error:
        connection.check()
        is_silent = isinstance(error, av.error.ExitError)
        raise ValueError(SILENT if is_silent else error.strerror) from None


def _demuxed(connection: Connection, stream: Any, threads: int) -> Iterator[Arrival]:
    decoder = Decoder(stream.codec_context, threads, stream.sample_aspect_ratio)
    with _failing_as(connection):
        asked = time.monotonic()
        for packet in connection.container.demux(stream):
            # At a timeout FFmpeg first gives what it holds, and would then wait as long again.
            if not connection.body and time.monotonic() - asked >= trust.TIMEOUT:
                raise ValueError(SILENT)
            if packet.size:
                is_timed = connection.has_clock and packet.pts is not None
                stated = float(packet.pts * packet.time_base) if is_timed else None
                yield Arrival(packet, decoder, time.monotonic(), stated)
            asked = time.monotonic()
    connection.check()


def _whole_picture(data: Any, decoder: Decoder) -> Arrival:
    packet = av.Packet(len(data))  # with the padding that decoders need
    packet.update(data)
    packet.is_keyframe = True
    return Arrival(packet, decoder, time.monotonic())


def _pictures(chunks: Iterator[bytes]) -> Iterator[Arrival]:
    decoders = {name: Decoder(av.CodecContext.create(name, "r")) for name in ("mjpeg", "png")}
    for picture in mjpeg.pictures_in(chunks):
        yield _whole_picture(picture, decoders[mjpeg.codec_of(picture)])


def _captured(capture: Any) -> Iterator[Arrival]:
    """A camera's pictures as raw video, so that they wait and are dropped as a stream's are."""
    shape = None
    while True:
        is_read, image = capture.read()
        if not is_read:
            raise ValueError("it stopped giving pictures; was it unplugged?")
        if image.shape != shape:
            codec, shape = av.CodecContext.create("rawvideo", "r"), image.shape
            codec.height, codec.width, codec.pix_fmt = shape[0], shape[1], "bgr24"
            decoder = Decoder(codec)
        yield _whole_picture(image.reshape(-1), decoder)
