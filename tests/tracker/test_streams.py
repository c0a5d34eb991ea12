"""The commands on live sources."""

import csv
import functools
import itertools
import json
import os
import signal
import threading
import time

import numpy as np
import pytest
from helpers import CROWD, refused, run
from servers import Answer, LivePlaylist, encoded, motion_jpeg, numbered, serving

from taylorboost.media import video
from taylorboost.media.streams import feed, hls
from taylorboost.media.video import Clip
from tracker.counting.outputs import Summaries

DOOR = "--model", "face", "--line", "320,0,320,360"
ROOM = "--model", "face", "--zone", "0,0,640,0,640,360,0,360"


@pytest.fixture(scope="module")
def walk():
    """Three faces, of which two cross the door in the middle of these frames."""
    return [frame.image for frame in Clip(CROWD)][45:85]


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines())) if path.exists() else []


def until(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


def test_an_outage_ends_the_stays_while_it_lasts_and_counting_goes_on(walk, tmp_path, monkeypatch):
    monkeypatch.setattr(feed, "OUTAGE", 0.5)
    monkeypatch.setattr(video, "_HELD_BACK", 0.05)
    events, now, body, during = tmp_path / "e.csv", tmp_path / "now.csv", encoded(walk[:12]), []

    def answer(request):
        if request.visit == 1:
            until(lambda: len(rows_of(now)) > 1)
            during.extend([len(rows_of(events)), rows_of(now)[-1]["objects"]])
            time.sleep(2)
        return Answer(body) if request.visit < 2 else Answer(b"", status=503)

    with serving(answer) as url:
        totals = "--every", "1s", "--totals", tmp_path / "totals.csv"
        ran = run("count", url, *ROOM, "-o", events, "--occupancy", now, *totals, "--give-up", 0.5)
        assert refused(run("count", url, *ROOM), "answers 503")
    assert refused(ran, "answers 503")
    assert "is back" in ran.err and "no frames from" in ran.err
    assert during == [3, "0"]
    assert [row["objects"] for row in rows_of(now)] == ["3", "0", "3", "0"]
    stays = rows_of(events)
    assert [float(row["seconds"]) for row in stays] == pytest.approx([1.2] * 6, abs=0.01)
    assert len({row["id"] for row in stays}) == 6
    intervals = rows_of(tmp_path / "totals.csv")
    assert sum(int(row["count"] or 0) for row in intervals) == 6
    assert sum(float(row["recorded_seconds"]) for row in intervals) == pytest.approx(2.4, abs=0.05)
    assert float(stays[-1]["time"]) > 2 and stays[-1]["clock"] > stays[0]["clock"]


@pytest.mark.parametrize("name", ["e.csv", "e.json"])
def test_runs_add_their_rows_and_can_be_told_apart(walk, tmp_path, name):
    path, body = tmp_path / name, encoded(walk)
    with serving(lambda _: Answer(body)) as url:
        run("count", url, *DOOR, "-o", path, "--give-up", 0)
        path.write_text(path.read_text().rstrip())  # as an editor may save it
        run("count", url, *DOOR, "-o", path, "--give-up", 0)
        assert refused(run("count", url, *DOOR, "-o", path, "--format", "text"), "other rows")
    lines = path.read_text().splitlines()
    runs = [r["run"] for r in (rows_of(path) if name == "e.csv" else map(json.loads, lines))]
    assert len(runs) == 4
    assert runs[0] == runs[1] != runs[2] == runs[3]


def interrupting(images, count):
    """An endless camera, and Ctrl-C after so many frames."""
    for number, image in enumerate(itertools.cycle(images)):
        if number == count:
            os.kill(os.getpid(), signal.SIGINT)
        yield image


def test_a_second_signal_loses_neither_the_recording_nor_the_plot(walk, tmp_path, monkeypatch):
    plot = Summaries.write

    def interrupted_plot(*arguments):
        signal.raise_signal(signal.SIGINT)
        plot(*arguments)

    monkeypatch.setattr(Summaries, "write", interrupted_plot)
    outputs = "-o", tmp_path / "e.csv", "--draw", tmp_path / "v.mp4", "--plot", tmp_path / "p.png"
    with serving(lambda _: motion_jpeg(interrupting(walk[:1], 20), 0.03)) as url:
        ran = run("count", url, *ROOM, *outputs)
    assert (ran.status, len(rows_of(tmp_path / "e.csv"))) == (130, 3)
    assert "3 stays" in ran.err
    assert len(list(Clip(tmp_path / "v.mp4"))) >= 10
    assert (tmp_path / "p.png").stat().st_size > 1000


@pytest.mark.parametrize("command", [["detect"], ["multi"], ["track", "--box", "1,1,20,20"]])
def test_ctrl_c_ends_a_live_run_with_its_rows_and_a_copy_of_true_speed(tmp_path, command):
    rows, copy, sent = tmp_path / "a.json", tmp_path / "a.mp4", []
    with serving(lambda _: motion_jpeg(interrupting(numbered(0, 9), 6), 0.15, sent)) as url:
        assert run(*command, url, "-o", rows, "--draw", copy).status == 130
    times = [json.loads(line)["time"] for line in rows.read_text().splitlines()]
    assert len(times) >= 5
    assert times[4] == pytest.approx(sent[4] - sent[0], abs=0.3)  # and not 4 / 25
    assert [frame.time for frame in Clip(copy)] == pytest.approx(times, abs=2e-3)


def test_a_restart_on_hls_doubles_no_row(walk, tmp_path, monkeypatch):
    monkeypatch.setattr(hls, "_POLL", 0.02)
    empty, events, is_over = np.zeros_like(walk[0]), tmp_path / "e.csv", threading.Event()
    asked = []

    @functools.cache
    def segment(number):
        """One second. The second that is asked for holds the crossings."""
        asked.append(number)
        return encoded(walk if number == asked[0] + 1 else [empty] * 40, 40 * number, rate=40)

    playlist = LivePlaylist(segment, 1)

    def answer(request):
        """Each run sees one change of the playlist, and then its end."""
        body = playlist(request).body
        if request.path.endswith(".ts"):
            is_over.set()
        return Answer(
            body + b"\n#EXT-X-ENDLIST" if is_over.is_set() and b"#EXTM3U" in body else body
        )

    with serving(answer) as url:
        for _ in range(2):
            is_over.clear()
            assert run("count", f"{url}/a.m3u8", *DOOR, "-o", events).status == 0
            assert len(rows_of(events)) == 2


def test_a_recording_that_fills_the_disk_does_not_end_the_count(walk, tmp_path, monkeypatch):
    def write(*_):
        raise OSError(28, "No space left on device", "v.mp4")

    monkeypatch.setattr("taylorboost.media.recording._Writer.write", write)
    with serving(lambda _: Answer(encoded(walk))) as url:
        ran = run("count", url, *DOOR, "--draw", tmp_path / "v.mp4", "--give-up", 0)
    assert "v.mp4: No space left on device; counting goes on" in ran.err
    assert "1 left, 1 right" in ran.out
