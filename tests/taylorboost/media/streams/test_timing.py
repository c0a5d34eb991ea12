"""Live frames bear the times at which they were filmed."""

import functools
import itertools
import time
from types import SimpleNamespace

import numpy as np
import pytest
from servers import Answer, LivePlaylist, encoded, motion_jpeg, numbered, numbers_in, serving

from taylorboost.media.streams import feed, hls, receiver
from taylorboost.media.streams.connection import Arrival, Connection
from taylorboost.media.streams.timing import Timing
from taylorboost.media.video import Clip, Watch


def moments(timing, arrived, stated, settled=3):
    arrivals = [Arrival(None, None, *each) for each in zip(arrived, stated)]
    timing.start(Connection(), arrivals[:settled])
    return [timing.place(each) for each in arrivals]


@pytest.mark.parametrize(
    ("arrived", "stated", "right"),
    [
        ([2, 2, 2, 3.4, 4], [50, 51, 52, 53, 54], [0, 1, 2, 3, 4]),  # a burst, and a late packet
        ([0, 1, 2, 30, 31], [50, 51, 52, 80, 81], [0, 1, 2, 30, 31]),  # a true gap
        ([0, 1, 2, 3, 4], [50, 51, 52, 900, 901], [0, 1, 2, 3, 4]),  # its clock leaps
        ([0, 1, 2, 8, 9], [50, 51, 52, 0, 1], [0, 1, 2, 8, 9]),  # it starts again, after a pause
        ([0, 1, 2, 3, 4], [None, 0, 1, 2, 3], [0, 1, 2, 3, 4]),
        ([0, 0.3, 2, 3, 7], [None] * 5, [0, 0.3, 2, 3, 7]),
    ],
)
def test_timestamps_give_the_steps_and_arrivals_the_rest(arrived, stated, right):
    assert moments(Timing(), arrived, stated) == pytest.approx(right)


def test_a_new_connection_goes_on_after_the_length_of_the_break():
    moments(timing := Timing(), [0, 1, 2], [50, 51, 52])
    assert moments(timing, [301, 301, 302], [0, 1, 2]) == pytest.approx([300, 301, 302])


@pytest.mark.parametrize("speed", [0.999, 1.001])
def test_the_time_of_day_does_not_drift_with_a_cameras_clock(speed):
    hours = np.arange(0, 20_000.0)
    last = moments(timing := Timing(), time.monotonic() + hours - hours[-1], speed * hours)[-1]
    assert timing.position(last).clock == pytest.approx(time.time(), abs=3)  # and not 20


def test_motion_jpeg_is_timed_as_it_arrives_however_slow_the_work():
    sent, frames = [], []
    with serving(lambda _: motion_jpeg(numbered(0, 10), 0.02, sent)) as url:
        for frame in Clip(url):
            frames.append(frame)
            time.sleep(1.5 if frame.number == 1 else 0)
    assert numbers_in(frames) == list(range(10))
    assert [frame.time for frame in frames] == pytest.approx(np.subtract(sent, sent[0]), abs=0.5)


def test_frames_that_wait_too_long_are_dropped_and_that_is_said(monkeypatch):
    monkeypatch.setattr(receiver, "MOST_LAG", 0.05)
    monkeypatch.setattr(feed, "log", SimpleNamespace(warning=lambda *words: said.append(words)))
    frames, said = [], []
    with serving(lambda _: motion_jpeg(numbered(0, 100), 0.01)) as url:
        for frame in (clip := Clip(url)):
            frames.append(frame)
            time.sleep(0.4 if frame.number == 0 else 0)
    assert numbers_in(frames) == sorted(numbers_in(frames))
    assert numbers_in(frames)[-1] == 99
    assert clip.feed.dropped == 100 - len(frames) > 0
    assert said[-1][2:] == (clip.feed.dropped, 100)


def test_a_recording_that_is_sent_at_full_speed_loses_no_frame(monkeypatch):
    monkeypatch.setattr(receiver, "_MOST_BYTES", 500)
    body = encoded(numbered(0, 200))
    with serving(lambda _: Answer(body)) as url:
        assert numbers_in(Clip(url)) == list(range(200))


@pytest.fixture
def playlist(monkeypatch):
    """Its segments last 0.5 s, which is longer than an outage."""
    monkeypatch.setattr(hls, "_POLL", 0.02)
    monkeypatch.setattr(feed, "OUTAGE", 0.4)
    segment = functools.cache(lambda n: encoded(numbered(5 * n, 5 * n + 5), 5 * n))
    return LivePlaylist(segment, 0.5)


def test_live_hls_has_its_time_of_day_and_no_outage_between_segments(playlist):
    with serving(playlist) as url:
        clip = Clip(f"{url}/a.m3u8")
        frames = list(itertools.islice(next(clip.spans()), 25))
    first = numbers_in(frames)[0]
    assert numbers_in(frames) == list(range(first, first + 25))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(25) / 10, abs=1e-3)
    filmed = playlist.began + first / 10
    assert clip.feed.time_of_day(0).timestamp() == pytest.approx(filmed, abs=0.6)


def test_live_hls_goes_on_after_a_break_with_no_frame_lost_or_doubled(playlist):
    def answer(request):
        is_down = request.path.endswith(".ts") and next(segments) == 3
        return Answer(b"", status=503) if is_down else playlist(request)

    segments = itertools.count()
    with serving(answer) as url:
        frames = list(itertools.islice(clip := Clip(f"{url}/a.m3u8", watch=Watch(20)), 25))
        after = Watch(20, clip.feed.position(frames[17].time))
        [resumed] = itertools.islice(Clip(f"{url}/a.m3u8", watch=after), 1)
    assert np.diff(numbers_in(frames)).tolist() == [1] * 24
    assert [frame.time for frame in frames] == pytest.approx(np.arange(25) / 10, abs=1e-3)
    assert not clip.feed.outages
    assert numbers_in([resumed]) == numbers_in([frames[18]])
