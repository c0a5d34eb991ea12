"""Input just past each stated limit, given to a process that has no room to take it in."""

import subprocess
import sys
import zipfile

import PIL.Image
import pytest
from helpers import CLIP, PHOTO, ROOT, Ran, refused

resource = pytest.importorskip("resource", reason="only POSIX caps a process")

MEGABYTES, CPU_SECONDS = 700, 30


def run_capped(*arguments):
    program = (
        "import os, resource, runpy\n"
        "os.environ['OPENBLAS_NUM_THREADS'] = '1'\n"  # each of its threads reserves memory
        f"resource.setrlimit(resource.RLIMIT_DATA, ({MEGABYTES} << 20,) * 2)\n"
        f"resource.setrlimit(resource.RLIMIT_CPU, ({CPU_SECONDS},) * 2)\n"
        "runpy.run_module('taylorboost', run_name='__main__')"
    )
    command = [sys.executable, "-c", program, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, check=False)
    return Ran(done.returncode, done.stdout, done.stderr)


def hollow(path, megabytes):
    with path.open("wb") as file:
        file.truncate((megabytes << 20) + 1)
    return path


@pytest.mark.parametrize("side", [13_100, 30_000])
def test_a_picture(tmp_path, side):
    (tmp_path / "a.pgm").write_bytes(f"P5 {side} {side} 255\n".encode() + bytes(100))
    assert refused(run_capped("detect", tmp_path / "a.pgm"), "limit")


def test_a_video_frame(tmp_path):
    (tmp_path / "a.y4m").write_bytes(b"YUV4MPEG2 W13100 H13100 F30:1 C420\nFRAME\n" + bytes(100))
    assert refused(run_capped("track", tmp_path / "a.y4m", "--box", "1,1,9,9"), "limit")


def test_a_least_size_that_would_need_too_many_windows(tmp_path):
    PIL.Image.new("L", (8000, 5000)).save(tmp_path / "a.png")
    options = "--min-size", 4, "--model", "pedestrian"
    assert refused(run_capped("detect", tmp_path / "a.png", *options), "min_size is too small")


def test_a_model(tmp_path):
    with (
        zipfile.ZipFile(tmp_path / "a.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("header.npy", "w") as member,
    ):
        for _ in range(257):
            member.write(bytes(1 << 20))
    assert refused(run_capped("detect", PHOTO, "--model", tmp_path / "a.npz"), "256 MB")


@pytest.mark.parametrize(
    ("name", "megabytes"), [("a.json", 1024), ("a.csv", 128), ("a.txt", 128), ("a.xml", 128)]
)
def test_annotations(tmp_path, name, megabytes):
    assert refused(run_capped("evaluate", hollow(tmp_path / name, megabytes)), f"{megabytes} MB")


def test_truth(tmp_path):
    truth = hollow(tmp_path / "a.txt", 128)
    assert refused(run_capped("track", CLIP, "--truth", truth), "128 MB")
