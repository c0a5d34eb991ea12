"""The real window, on a virtual screen, with a clip as the camera."""

import os
import shutil
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import numpy as np
import PIL.ImageGrab
import pytest
from helpers import CROWD, PHOTO, ROOT, refused, run, write_clip
from servers import files_in, numbered, serving

from taylorboost.media.images import read_image
from taylorboost.media.player import Player
from taylorboost.media.recording import recording
from taylorboost.media.video import Clip, Watch
from taylorboost.vision.drawing import colour_of
from tracker.counting.drawing import LINE_COLOUR
from tracker.counting.layout import read_layout

needs_screen = pytest.mark.skipif(
    not (shutil.which("Xvfb") and shutil.which("xdotool")), reason="needs Xvfb and xdotool"
)


def until(condition):
    deadline = time.monotonic() + 120
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return value


class Desktop:
    def __init__(self, display, folder):
        self.display, self.folder, self.process = display, folder, None
        self.environment = os.environ | {"DISPLAY": display}

    def start(self, *arguments, title="^TaylorBoost$"):
        command = [sys.executable, "-m", *map(str, arguments)]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        self.process = subprocess.Popen(
            command, cwd=self.folder, env=self.environment | {"PYTHONPATH": str(ROOT)}, **options
        )
        self.window = until(lambda: self.do("search", "--onlyvisible", "--name", title).split())[0]
        # On a busy screen without a window manager, Qt may not paint until it is mapped again.
        self.do("windowunmap", "--sync", self.window, "windowmap", "--sync", self.window)
        self.do("mousemove", "--window", self.window, 5, 100, "windowfocus", self.window)

    def do(self, *words):
        return subprocess.run(
            ["xdotool", *map(str, words)], env=self.environment, capture_output=True, text=True
        ).stdout

    def press(self, key):
        self.do("key", key, "sleep", 0.25)

    def drag(self, left, top, right, bottom):
        move = "mousemove", "--window", self.window
        self.do(
            *move,
            left,
            top,
            "mousedown",
            1,
            *move,
            right - 9,
            bottom - 9,
            "sleep",
            0.1,
            *move,
            right,
            bottom,
            "sleep",
            0.1,
            "mouseup",
            1,
        )

    def shows(self, number):
        colour = colour_of(number) if isinstance(number, int) else number
        screen = np.asarray(PIL.ImageGrab.grab(xdisplay=self.display))[..., ::-1]
        return (screen == colour).all(axis=2).sum() > 150


@pytest.fixture
def desktop(tmp_path):
    with subprocess.Popen(
        ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-noreset"],
        stdout=subprocess.PIPE,
        text=True,
    ) as server:
        yield (desktop := Desktop(f":{server.stdout.readline().strip()}", tmp_path))
        if desktop.process:
            desktop.process.kill(), desktop.process.communicate()
        server.terminate()


@pytest.fixture(scope="module")
def long_clip(tmp_path_factory):
    first = next(iter(Clip(CROWD))).image
    with recording(path := tmp_path_factory.mktemp("live") / "camera.mp4") as write:
        for frame in range(1800):
            write(first, frame / 10)
    return path


@needs_screen
def test_a_drag_and_the_keys(desktop, long_clip):
    desktop.start("tracker.live", long_clip, "--line", "600,20,600,60")
    until(lambda: all(map(desktop.shows, (1, 2, 3, LINE_COLOUR))))
    assert not desktop.shows(4)
    desktop.drag(420, 230, 500, 280)
    until(lambda: desktop.shows(4))
    assert not any(desktop.folder.iterdir())
    for key in ("s", "h", "l", "s", "h", "r", "space", "space", "r", "m"):
        desktop.press(key)
    until(lambda: not desktop.shows(4))
    desktop.press("q")
    assert desktop.process.wait(60) == 0
    plain, heat = map(read_image, sorted(desktop.folder.glob("*.png")))
    assert (plain[250, 418:423] == colour_of(4)).all(axis=1).any()
    assert np.abs(heat[255, 460].astype(int) - plain[255, 460]).max() > 20
    [video] = desktop.folder.glob("*.mp4")
    assert len(list(Clip(video))) >= 2


@needs_screen
def test_a_recording_stopped_with_ctrl_c_plays(desktop, long_clip):
    desktop.start("tracker.live", long_clip)
    until(lambda: desktop.shows(1))
    desktop.press("r")
    until(lambda: any(desktop.folder.iterdir()))
    time.sleep(0.5)
    desktop.process.send_signal(signal.SIGINT)
    assert desktop.process.communicate(timeout=60)[1].endswith("Stopped.\n")
    assert len(list(Clip(*desktop.folder.iterdir()))) >= 2


@needs_screen
def test_a_source_that_drops_ends_with_one_line(desktop):
    (desktop.folder / "cut.mp4").write_bytes(CROWD.read_bytes()[:60_000])
    desktop.start("tracker.live", "cut.mp4")
    assert (
        desktop.process.communicate(timeout=120)[1]
        .splitlines()[-1]
        .startswith("error: cut.mp4: cut short")
    )


@needs_screen
def test_show_waits_for_a_key(desktop):
    desktop.start("detector.detect", PHOTO, "--show")
    until(lambda: desktop.shows(0))
    desktop.press("q")
    assert desktop.process.communicate(timeout=60)[0].count("face ") == 5
    assert desktop.process.returncode == 0


@needs_screen
def test_lines_and_zones_are_drawn_named_and_saved(desktop):
    desktop.start(
        "tracker.count",
        CROWD,
        "--model",
        "face",
        "--save-layout",
        "a.json",
        title="lines and zones",
    )
    desktop.drag(320, 10, 320, 340)
    for key in ("q", "x", "BackSpace", "1"):
        desktop.press(key)
    for corner in ((20, 20), (200, 20), (200, 300), (21, 21)):
        desktop.do("mousemove", "--window", desktop.window, *corner, "click", 1, "sleep", 0.5)
    desktop.do("key", "Return")
    assert "q1, face: 1 left, 1 right" in desktop.process.communicate(timeout=120)[0]
    lines, zones, size = read_layout(desktop.folder / "a.json")
    assert np.array(lines["q1"]) == pytest.approx(np.array([(320, 10), (320, 340)]), abs=2)
    assert (len(zones["zone 1"]), size) == (3, (640, 360))


def test_no_camera_and_no_display(monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    assert refused(run("live", 57), "camera 57: cannot be opened")
    assert refused(run("live", CROWD), "no display")
    assert refused(run("count", CROWD), "give a --line")
    assert refused(run("detect", PHOTO, "--show"), "no display")


def test_a_slow_reader_gets_only_the_newest_frames():
    with Player(Clip(CROWD)) as source:
        until(lambda: source.has_ended)
        assert source.take(0).number == 119
        with pytest.raises(EOFError):
            source.take(0)


def test_recorded_hls_plays_at_its_own_speed(tmp_path):
    write_clip(tmp_path / "a.m3u8", numbered(0, 12), gop_size=4)
    with serving(files_in(tmp_path)) as url:
        began = time.monotonic()
        with Player(Clip(f"{url}/a.m3u8")) as source:
            until(lambda: source.has_ended)
    assert source.take(0).time == pytest.approx(1.1)
    assert time.monotonic() - began > 1


def test_an_unplugged_camera(monkeypatch):
    frames = iter([(True, np.zeros((9, 9, 3), np.uint8))] * 2 + [(False, None)])
    camera = SimpleNamespace(isOpened=lambda: True, read=lambda: next(frames), release=lambda: None)
    monkeypatch.setattr("cv2.VideoCapture", lambda _: camera)
    with (
        pytest.raises(ValueError, match="camera 0: it stopped giving pictures"),
        Player(Clip("0", watch=Watch(0))) as source,
    ):
        while True:
            source.take(1)
