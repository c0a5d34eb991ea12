"""Totals by interval, several files as one recording, the page, and going on after a stop."""

import argparse
import collections
import csv
import itertools
import pickle
import zlib
from datetime import datetime
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import CROWD, refused, run, write_clip

from detector.detector import Detections, Detector
from taylorboost.media.images import read_image
from taylorboost.vision.boxes import as_boxes
from tracker import Event, MultiTracker
from tracker.counting import job
from tracker.counting.layout import Layout
from tracker.counting.survey import checkpoint
from tracker.counting.survey.clock import Clock, interval, time_of_day
from tracker.counting.survey.page import peak_of
from tracker.counting.survey.totals import Span, Survey, Totals

GATE = "--line", "gate=80,0,80,64"
LAY_BY = "--zone", "lay-by=40,0,120,0,120,64,40,64"


@pytest.fixture(autouse=True)
def painted_cars(tmp_path, monkeypatch):
    """The detector finds whatever is red, and calls it a car."""

    def detect(detector, image, min_size=None, *_, **__):
        _, _, boxes, _ = cv2.connectedComponentsWithStats((np.ptp(image, axis=2) > 90).view("u1"))
        boxes = as_boxes(boxes[1:, :4])
        boxes = boxes[boxes[:, 3] >= (min_size or 20)] if "car" in detector.names else boxes[:0]
        ones = np.ones(len(boxes), int)
        class_id = detector.names.index("car") if len(boxes) else 0
        return Detections(boxes, 0.9 * ones, np.full(len(boxes), "car"), class_id * ones)

    monkeypatch.setattr(Detector, "detect", detect)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("platformdirs.user_data_path", lambda *_, **__: tmp_path / "home")


def road(frames, height=24):
    """At 10 frames a second. A car passes the gate after 1.5 s, and then one every 4 s."""
    images = [np.full((64, 160, 3), 120, np.uint8) for _ in frames]
    for frame, image in zip(frames, images):
        cv2.rectangle(image, (6 * (frame % 40) - 26, 20, 30, height), (30, 30, 220), cv2.FILLED)
    return images


def totals_of(name, direction):
    rows = list(csv.DictReader(Path("totals.csv").read_text().splitlines()))
    return [r for r in rows if (r["name"], r["direction"], r["label"]) == (name, direction, "car")]


def test_a_folder_is_one_recording_and_a_car_that_spans_two_files_counts_once():
    Path("day").mkdir()
    for number, frames in ((2, range(55)), (10, range(55, 120))):
        write_clip(f"day/part{number}.mp4", road(frames))
    when = "--start", "2027-03-01 7:00", "--every", "2 s", "--totals", "totals.csv"
    ran = run("count", "day", *GATE, *LAY_BY, *when, "--format", "json", "--draw", "copy.mp4")
    crossings = [(r["frame"], r["clock"]) for r in ran.records if r["event"] == "cross"]
    assert crossings == [(16 + 40 * n, f"2027-03-01T07:00:0{1 + 4 * n}") for n in range(3)]
    rows = totals_of("gate", "right")
    assert [row["count"] for row in rows] == ["1", "0"] * 3
    assert (rows[1]["start"], rows[1]["end"]) == ("2027-03-01 07:00:02", "2027-03-01 07:00:04")
    assert {row["recorded_seconds"] for row in rows} == {"2.0"}
    assert [row["count"] for row in totals_of("gate", "left")] == ["0"] * 6
    assert float(totals_of("lay-by", "")[0]["mean_seconds"]) == pytest.approx(1.35, abs=0.1)
    labels = {row["label"] for row in csv.DictReader(Path("totals.csv").read_text().splitlines())}
    assert labels == {"person", "bicycle", "motorcycle", "car", "bus", "truck"}


def tagged(time):
    return lambda video: video.container.metadata.update(creation_time=time)


@pytest.mark.parametrize("kind", ["names", "tags", "leap"])
def test_a_time_without_frames_is_marked_and_is_not_zero(kind):
    images = road(range(40))
    if kind == "names":
        clips = [write_clip(f"a_20270301_0700{s}.mp4", images) for s in ("20", "00")]
    elif kind == "tags":
        times = [datetime(2027, 3, 1, 7, 0, s).astimezone().isoformat() for s in (20, 0)]
        clips = [write_clip(f"{n}.mp4", images, prepare=tagged(t)) for n, t in enumerate(times)]
    else:
        clips = [write_clip("2027-03-01 07.00.00.ts", images * 2, [*range(40), *range(200, 240)])]
    ran = run("count", *clips, *GATE, "--every", "5s", "--totals", "totals.csv", "--plot", "a.svg")
    assert "no frames from 4 s to 20 s" in ran.err
    rows = totals_of("gate", "right")
    assert [row["count"] for row in rows] == ["1", "", "", "", "1"]
    assert [float(row["recorded_seconds"]) for row in rows] == [4, 0, 0, 0, 4]
    assert rows[0]["start"] == "2027-03-01 07:00:00"
    assert "no video" in Path("a.svg").read_text()


def test_a_broken_file_is_named_and_the_others_are_counted():
    Path("b.mp4").write_text("not a video")
    ran = run("count", write_clip("a.mp4", road(range(40))), "b.mp4", "a.mp4", *GATE)
    assert refused(ran, "b.mp4")
    assert "gate, car: 0 left, 1 right" in ran.out


def test_a_folder_of_frames_takes_its_rate_from_the_user():
    Path("frames").mkdir()
    for number, image in enumerate(road(range(40))):
        cv2.imwrite(f"frames/{number}.png", image)
    assert "--rate" in run("count", "frames", *GATE).err
    [crossing] = run("count", "frames", *GATE, "--rate", 4, "--format", "json").records
    assert crossing["time"] == 4.0
    assert refused(run("count", "frames", *GATE, "--rate", 0), "rate must lie")


@pytest.mark.parametrize(("stop", "suffix"), [(75, "mp4"), (230, "mp4"), (230, "ts"), (230, "avi")])
def test_a_stopped_count_goes_on_and_gives_the_same_rows(monkeypatch, stop, suffix):
    monkeypatch.setattr(job, "CHECKPOINT_FRAMES", 35)
    monkeypatch.setattr(checkpoint, "_LEAST_PAUSE", 0)
    monkeypatch.setattr(checkpoint, "_MOST_SAVING", np.inf)
    parts = {"a": range(95), "b": range(95, 260)}
    clips = [write_clip(f"{n}.{suffix}", road(frames), gop_size=12) for n, frames in parts.items()]
    files = {"-o": "rows.csv", "--totals": "totals.csv", "--occupancy": "now.csv"}
    command = "count", *clips, *GATE, *LAY_BY, "--every", "5s", *itertools.chain(*files.items())
    assert run(*command).status == 0
    whole = [Path(name).read_text() for name in files.values()]
    assert whole[0].count("cross") == 7
    calls, observe = itertools.count(), MultiTracker.observe

    def observe_until_stopped(*arguments):
        if next(calls) == stop:
            raise KeyboardInterrupt
        return observe(*arguments)

    monkeypatch.setattr(MultiTracker, "observe", observe_until_stopped)
    for name in files.values():
        Path(name).unlink()
    assert run(*command).status == 130
    assert run(*command).status == 0
    assert [Path(name).read_text() for name in files.values()] == whole
    assert next(calls) == 261 + stop % 35
    assert not Path("rows.csv.partial").exists()


def test_a_checkpoint_serves_only_its_own_command_and_runs_no_code(monkeypatch):
    monkeypatch.setattr(checkpoint, "_LEAST_PAUSE", 0)
    path, state = Path("a.partial"), [collections.deque([np.float32(2)]), 3]
    checkpoint.SurveyCheckpoint(path, "key", {}).offer(state)
    assert checkpoint.SurveyCheckpoint(path, "key", {}).read() == state
    assert checkpoint.SurveyCheckpoint(path, "other", {}).read() is None
    heading = path.read_bytes().partition(b"\n")[0]
    for content in (b"cut sho", zlib.compress(pickle.dumps(Path("any other class")))):
        path.write_bytes(heading + b"\n" + content)
        assert checkpoint.SurveyCheckpoint(path, "key", {}).read() is None


def test_the_peak_hour_may_begin_at_any_quarter():
    minutes = [5, 80, 100, 110, 130, 200]
    events = [Event("cross", "a", 1, "car", 0, 60.0 * each, "left") for each in minutes]
    clock = Clock(datetime(2027, 3, 1, 7, 0).timestamp(), "")
    survey = Survey(Layout.of({"a": (9, 0, 9, 9)}), ["car"], events, [Span(0, 14400)], 14400, clock)
    assert peak_of(Totals(survey, 3600), "a") == (75 * 60, 135 * 60)
    late = Totals(survey._replace(clock=clock._replace(origin=clock.origin + 180)), 900)
    assert late.recorded.tolist() == [720, *[900] * 15, 180]


def test_names_in_any_script_give_a_page_and_at_most_one_plain_warning(recwarn):
    clip = write_clip("a.mp4", road(range(40)))
    lines = "--line", "Вход $1$=80,0,80,64", "--line", "入口\U0010fffd=60,0,60,64"
    ran = run("count", clip, *lines, "--start", "7:00", "--plot", "a.png", "--draw", "b.mp4")
    assert (ran.status, [str(each.message) for each in recwarn]) == (0, [])
    [warning] = [line for line in ran.err.splitlines() if line.startswith("warning")]
    assert "no font" in warning and "Вход" not in warning
    assert (read_image("a.png") == (180, 119, 31)).all(axis=2).sum() > 1000  # the bars


def test_a_count_of_nothing_says_what_was_seen():
    small = run("count", write_clip("a.mp4", road(range(40), height=14)), *GATE).err
    assert "No object was followed" in small and "try --min-size 10" in small
    beside = run("count", write_clip("b.mp4", road(range(80))), "--line", "0,60,160,60").err
    assert "followed: 2 car" in beside and "--min-size" not in beside


def test_without_a_screen_a_grid_shows_the_coordinates():
    assert run("count", CROWD, "--grid", "grid.png").status == 0
    assert (read_image("grid.png")[40:, 100] == 255).all(axis=1).mean() > 0.9


def test_times_are_read_as_people_type_them():
    texts = "15min", "15 Minutes", "0.25h", "900s", "10m 300s"
    assert set(map(interval, texts)) == {900}
    texts = "2027-03-01 07:00", "2027-03-01T07:00:00", " 2027-03-01  7:00"
    assert set(map(time_of_day, texts)) == {datetime(2027, 3, 1, 7)}
    for parse, text in [(interval, "15"), (interval, "-5s"), (time_of_day, "03/01/2027 07:00")]:
        with pytest.raises(argparse.ArgumentTypeError):
            parse(text)
