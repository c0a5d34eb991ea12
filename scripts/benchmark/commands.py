"""Whole processes: start-up, archives, video, memory and the live view."""

from __future__ import annotations

import itertools
import platform
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import cv2

from scripts.benchmark import peers
from scripts.benchmark.clocks import Usage, python
from scripts.benchmark.detecting import collage
from scripts.make_demo import film, three_faces
from scripts.pages import ROOT, table
from scripts.recipes.data import pictures
from taylorboost.compute.threads import run_all, thread_count
from taylorboost.media.images import write_image
from taylorboost.media.recording import recording

_DETECT = "-m", "detector.detect"
_PHOTO = ROOT / "videos" / "photo.jpg"
_CLIP = ROOT / "videos" / "clip.avi"
_CROWD = ROOT / "videos" / "crowd.mp4"
_BOX = "207,117,66,66"  # the face in the clip's first frame
_KINDS = ("bike", "background")  # the recognizer's two folders
_FRAME_LOOP = """
import cv2, sys, time
from detector import Detector
detector, image = Detector.load(threads=int(sys.argv[1])), cv2.imread(sys.argv[2])
for _ in range(int(sys.argv[3])):
    detector.detect(image)
"""


def machine(_: Path) -> str:
    processor = (
        Path("/proc/cpuinfo").read_text().split("model name")[1].splitlines()[0].strip("\t: ")
    )
    wide = "AVX-512" if "avx512bw" in Path("/proc/cpuinfo").read_text() else "no AVX-512"
    libraries = (
        f"Python {platform.python_version()}, numba {version('numba')} and OpenCV {cv2.__version__}"
    )
    return f"Measured on {thread_count(None)} cores of an {processor} ({wide}), with {libraries}."


def _archive(folder: Path, photos: list[Path], count: int) -> Path:
    folder.mkdir()
    for number, photo in zip(range(count), itertools.cycle(photos)):
        (folder / f"{number}.jpg").symlink_to(photo)
    return folder


def _best(*arguments: Any) -> Usage:
    """Of as many runs as fit a few seconds. A first one may have had to compile."""
    runs = [python(*arguments)]
    while len(runs) < 2 or sum(run.seconds for run in runs[1:]) < 3:
        runs.append(python(*arguments))
    return min(runs)


def _side_by_side(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run_all(lambda _: run(), range(2), 2)
    return time.perf_counter() - start


def _pan(data: Path, path: Path) -> Path:
    """A moving camera, so that every frame must be scanned whole."""
    frame = collage(data, 2300, 1080)
    with recording(path) as write:
        for number in range(150):
            write(frame[:, 2 * number :][:, :1920].copy(), number / 30)
    return path


def _recognizer(data: Path, path: Path) -> Path:
    python("-m", "recognizer.train", *(data / "graz02/train" / n for n in _KINDS), "-o", path)
    return path


def whole_commands(data: Path) -> str:
    photos, rows = pictures(data / "graz02/test"), []
    with tempfile.TemporaryDirectory() as name:
        space = Path(name)
        pan = _pan(data, space / "pan.mp4")
        film(still := space / "still.mp4", (1920, 1080), 150, three_faces)
        write_image(huge := space / "huge.jpg", collage(data, 8660, 5774))
        archive, line = _archive(space / "small", photos, 2000), ("--line", "320,0,320,360")
        predict = "recognizer.predict", "--model", _recognizer(data, space / "bikes.npz")
        jobs: list[tuple[str, tuple[Any, ...], Path, str]] = [
            ("one photo", _DETECT[1:], _PHOTO, "YuNet"),
            ("2,000 photos", _DETECT[1:], archive, "YuNet"),
            ("1080p, panning", _DETECT[1:], pan, "YuNet"),
            ("a 50-megapixel photo", _DETECT[1:], huge, "YuNet"),
            ("the demo clip", ("tracker.track", "--box", _BOX), _CLIP, "KCF"),
            ("1080p, panning", ("tracker.track", "--box", _BOX), pan, "KCF"),
            ("the demo crowd", ("tracker.multi",), _CROWD, "YuNet, ByteTrack"),
            ("1080p, panning", ("tracker.multi",), pan, "YuNet, ByteTrack"),
            ("the demo crowd", ("tracker.count", *line), _CROWD, "YuNet, ByteTrack"),
            ("1080p, three faces", ("tracker.count", *line), still, "YuNet, ByteTrack"),
            ("one photo", predict, photos[0], "SIFT"),
            ("2,000 photos", predict, archive, "SIFT"),
        ]
        for title, command, source, peer in jobs:
            ours = _best("-m", *command, source)
            theirs = _best("-c", peers.SCRIPTS[peer], data / peers.YUNET, source, _BOX)
            job, ratio = command[0].partition(".")[2], theirs.seconds / ours.seconds
            own = ours.seconds, ours.megabytes
            rows.append([f"`{job}`, {title}", *own, peer, ratio, theirs.megabytes])
    return table(["", "seconds", "MB", "plain script", "its time over ours", "its MB"], rows)


def start_up(data: Path) -> str:
    """A first run finds no compiled kernel, also none that another job would have left."""
    bare, rows = _best("-c", "import cv2, numba").seconds, []
    with tempfile.TemporaryDirectory() as name:
        space = Path(name)
        model, labels = _recognizer(data, space / "bikes.npz"), _PHOTO.with_suffix(".csv")
        jobs = {
            "`detect`, one photo": (*_DETECT, _PHOTO),
            "`detect --blur`, one photo": (*_DETECT, _PHOTO, "--blur", space / "hidden.jpg"),
            "`detector.evaluate`, one photo": ("-m", "detector.evaluate", labels, "--model=face"),
            "`track`, the demo clip": ("-m", "tracker.track", _CLIP),
            "`tracker.evaluate`, the same": ("-m", "tracker.evaluate", _CLIP.parent),
            "`multi`, the demo crowd": ("-m", "tracker.multi", _CROWD),
            "`predict`, one photo": ("-m", "recognizer.predict", _PHOTO, "--model", model),
            "`detect --help`": (*_DETECT, "--help"),
        }
        for number, (title, arguments) in enumerate(jobs.items()):
            first = python(*arguments, NUMBA_CACHE_DIR=str(space / f"{number}")).seconds
            later = _best(*arguments).seconds
            rows.append([title, first, later, later / bare])
    return table(["", "first run, s", "later runs, s", "times `import cv2, numba`"], rows)


def scaling(data: Path) -> str:
    photos = pictures(data / "graz02/test")
    with tempfile.TemporaryDirectory() as name:
        space, loop = Path(name), ("-c", _FRAME_LOOP)
        write_image(frame := space / "frame.png", collage(data, 1920, 1080))
        half, whole, large = (_archive(space / f"{n}", photos, n) for n in (1000, 2000, 20_000))
        python(*loop, 1, frame, 1)
        shares = (
            _side_by_side(lambda: python(*loop, 1, frame, 150))
            / python(*loop, 2, frame, 300).seconds,
            _side_by_side(lambda: python(*_DETECT, half, "--threads", 1))
            / python(*_DETECT, whole, "--threads", 2).seconds,
        )
        usage = python(*_DETECT, large, "-o", space / "out.csv")
    return (
        "Two threads reach {:.0%} of two processes' throughput at 1080p, and {:.0%} on a folder.\n"
        "20,000 photos take {:.0f} seconds and {} MB."
    ).format(*shares, usage.seconds, usage.megabytes)


def live(_: Path) -> str:
    """The difference between a long and a short clip leaves out the start-up."""
    if not shutil.which("Xvfb"):
        raise ValueError("timing the live view needs Xvfb")
    screen = [
        "Xvfb",
        "-displayfd",
        "1",
        "-nolisten",
        "tcp",
        "-noreset",
        "-screen",
        "0",
        "1600x900x24",
    ]
    with (
        tempfile.TemporaryDirectory() as name,
        subprocess.Popen(screen, stdout=subprocess.PIPE, text=True) as server,
    ):
        try:
            assert server.stdout is not None
            display, used = f":{server.stdout.readline().strip()}", []
            for frames in (30, 30, 480):
                film(clip := Path(name, f"{frames}.mp4"), (1280, 720), frames, three_faces)
                used.append(python("-m", "tracker.live", clip, DISPLAY=display))
        finally:
            server.terminate()
    share = (used[2].cpu_seconds - used[1].cpu_seconds) / 15
    cost = f"{share:.0%} of a core and {used[2].megabytes} MB"
    return f"On a 720p clip at 30 frames/s with three faces, the live view uses {cost}."
