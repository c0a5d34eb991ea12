"""Carrying a clip's sound over into its copy, in step with the frames."""

from __future__ import annotations

import errno
import logging
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import av
import numpy as np

from taylorboost.media.video import Clip, Timeline

log = logging.getLogger(__name__)

_FITS = {"aac": ("aac", "mp3", "mp3float"), "libopus": ("opus", "vorbis")}
"""For each encoder, the sound that its containers take as it is."""
_LEAST_COPIED_RATE = 16_000  # MP4 refuses MP3 below it
_RATE = 48_000  # samples a second
_SLACK = _RATE // 25  # samples by which sound may stray before it is put back in step


class Sound:
    """Copies packets that fit the output, and encodes others anew. Damage becomes silence."""

    def __init__(self, source: Any, output: Any, codec: str, clip: Clip) -> None:
        self._output, self._clip = output, clip
        stream = source.streams.best("audio")
        self._packets, self._reached = self._timed_packets(source, stream), -np.inf
        # A broadcast may change its channels midway, which a copied track could not state.
        is_broadcast = source.format.flags & av.format.Flags.ts_discont.value
        self._copies = (
            stream.codec_context.name in _FITS[codec]
            and stream.codec_context.sample_rate >= _LEAST_COPIED_RATE
            and not (is_broadcast or output.format.name == "avi")
        )
        if self._copies:
            self._stream = output.add_stream_from_template(stream)
        else:
            layout = "mono" if stream.codec_context.channels == 1 else "stereo"
            self._stream = output.add_stream(codec, rate=_RATE, layout=layout)
        self._samples, self._has_warned = 0, False
        self._kind: tuple[Any, ...] = ()
        self._resampler: Any = None

    def _timed_packets(self, source: Any, stream: Any) -> Iterator[tuple[Any, float]]:
        timeline = Timeline(source, self._clip.start)
        for packet in source.demux(stream):
            if packet.size:
                stated = None if packet.pts is None else float(packet.pts * packet.time_base)
                duration = float((packet.duration or 0) * packet.time_base)
                yield packet, timeline.place(stated, duration)

    def write_until(self, time: float) -> None:
        while self._reached <= time:
            try:
                packet, start = next(self._packets)
            except (StopIteration, av.FFmpegError):  # the clip's reader reports a broken container
                return
            try:
                (self._copy if self._copies else self._encode)(packet, start)
            except (av.FFmpegError, ValueError) as error:
                if getattr(error, "errno", None) in (errno.ENOSPC, errno.EIO):
                    raise  # the fault of the disk, and not of the sound
                if not self._has_warned:
                    log.warning(
                        "%s: its copy is silent where its sound is damaged", self._clip.name
                    )
                self._has_warned = True
            self._reached = max(self._reached, start)

    def _copy(self, packet: Any, start: float) -> None:
        if start > self._reached:
            packet.pts = packet.dts = round(start / packet.time_base)
            packet.stream = self._stream
            self._output.mux(packet)

    def _encode(self, packet: Any, start: float) -> None:
        parts = [part for frame in packet.decode() for part in self._resampled(frame)]
        gap = round(start * _RATE) - self._samples
        for done in range(0, gap if gap > _SLACK else 0, _RATE):
            self._write(np.zeros((self._stream.channels, min(gap - done, _RATE)), np.float32))
        for part in parts if gap > -_SLACK else ():
            self._write(part)

    def _resampled(self, frame: Any) -> list[np.ndarray]:
        if (kind := (frame.format.name, frame.layout.name, frame.sample_rate)) != self._kind:
            self._kind, self._resampler = (
                kind,
                av.AudioResampler("fltp", self._stream.layout, _RATE),
            )
        frame.pts = None
        return [np.nan_to_num(each.to_ndarray()) for each in self._resampler.resample(frame)]

    def _write(self, samples: np.ndarray) -> None:
        frame = av.AudioFrame.from_ndarray(samples, "fltp", self._stream.layout)
        frame.sample_rate, frame.time_base, frame.pts = _RATE, Fraction(1, _RATE), self._samples
        self._samples += frame.samples
        self._output.mux(self._stream.encode(frame))

    def finish(self, time: float) -> None:
        self.write_until(time)
        if not self._copies:
            self._output.mux(self._stream.encode())
