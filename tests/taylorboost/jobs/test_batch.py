"""Going on after a stop, one run at a time, and sharing out the work."""

import errno
import json
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from helpers import PHOTO, refused, run, texture

from taylorboost.compute import threads
from taylorboost.jobs.batch import run_batch
from taylorboost.jobs.cluster import shares
from taylorboost.jobs.inputs import Takes
from taylorboost.jobs.plan import BatchRequest, Task, make_plan
from taylorboost.media.images import read_image, write_image
from taylorboost.storage.files import atomically, fingerprint
from taylorboost.storage.records import json_lines, write_lines


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number in range(5):
        write_image(f"in/{number}.png", texture(20, 30, number))
    Path("model").write_text("weights")


def batch(failures=None, settings=""):
    """The numbers of the files that were worked on. `failures` are raised at theirs."""
    done = []

    def job(task):
        done.append(number := int(Path(task.name).stem))
        if error := (failures or {}).get(number):
            raise error
        write_image(task.drawn, read_image(task.path), signed=True)
        return [{"number": number}]

    request = BatchRequest(["in"], "out.json", "copies")
    plan = make_plan("detect", request, Takes.PICTURES, [Path("model")])
    run_batch(plan, job, json_lines, settings)
    return done


def stop_at_the_last(failures=None):
    with pytest.raises(KeyboardInterrupt):
        batch({4: KeyboardInterrupt} | (failures or {}))


def written():
    return [json.loads(line)["number"] for line in Path("out.json").read_text().splitlines()]


def test_what_failed_or_changed_or_lost_its_copy_is_done_again():
    stop_at_the_last({0: OSError(errno.ENOSPC, "No space left on device")})
    Path("copies/1.png").unlink()
    write_image("in/3.png", texture(21, 30))
    assert batch() == [0, 1, 3, 4]
    assert written() == [0, 1, 2, 3, 4]
    assert sorted(map(str, Path().glob("[!.]*"))) == ["copies", "in", "model", "out.json"]


def test_half_a_task_in_the_journal_is_dropped():
    stop_at_the_last()
    with Path("out.json.partial").open("a") as journal:
        journal.write('{"number": 4}\n{"numb')
    assert (batch(), written()) == ([4], [0, 1, 2, 3, 4])


def test_the_draft_and_the_journal_of_a_private_file_are_private():
    Path("out.json").touch(0o600)
    stop_at_the_last()
    with atomically("out.json") as draft:
        assert [p.stat().st_mode & 0o077 for p in (draft, Path("out.json.partial"))] == [0, 0]


def test_results_from_threads_come_in_order():
    assert list(threads.stream(abs, range(50), 3)) == list(range(50))


def test_the_libraries_get_the_number_of_threads():
    program = "import atexit, sys, taylorboost.__main__ as program\n"
    program += "atexit.register(lambda: print(sys.modules['cv2'].getNumThreads())); program.main()"
    command = [sys.executable, "-c", program, "detect", "in/0.png", "--threads", "37"]
    assert subprocess.check_output(command).split()[-1] == b"37"


def test_another_model_or_setting_starts_afresh():
    stop_at_the_last()
    Path("model").write_text("Weights")
    assert batch() == [0, 1, 2, 3, 4]
    stop_at_the_last()
    assert batch(settings="other") == [0, 1, 2, 3, 4]
    assert fingerprint(b"ab", b"c") != fingerprint(b"a", b"bc")


def test_no_error_in_one_file_stops_the_others():
    batch({1: RuntimeError("in a decoder")})
    assert written() == [0, 2, 3, 4]


def test_a_second_run_on_one_output_is_refused():
    def job(task):
        assert refused(run("detect", "in", "-o", "in/../out.json"), "another run")
        return [{"number": 7}]

    run_batch(
        make_plan("detect", BatchRequest(["in/0.png"], "out.json"), Takes.PICTURES),
        job,
        json_lines,
        "",
    )
    assert written() == [7]
    with atomically("a.txt"), pytest.raises(ValueError, match="another run"):
        write_lines([], "a.txt")


@pytest.mark.skipif(sys.platform != "linux", reason="needs a folder that refuses even root")
def test_a_folder_that_takes_no_file_is_not_called_busy():
    assert refused(run("detect", "in", "-o", "/proc/out.csv"), "cannot be written")


def test_the_next_run_clears_away_what_a_killed_one_left():
    program = "import os; from taylorboost.storage.files import atomically\n"
    subprocess.run([sys.executable, "-c", program + "with atomically('a.mp4'): os._exit(9)"])
    assert list(Path().glob("a.mp4.*.draft"))
    write_lines([], "a.mp4")
    assert sorted(map(str, Path().iterdir())) == ["a.mp4", "in", "model"]


def test_work_is_shared_out_by_its_size():
    def lengths(*sizes, is_clip=False):
        return list(map(len, shares([Task("", "", is_clip, size, 0) for size in sizes], 2)))

    assert lengths(*[1000] * 6, is_clip=True) == [1] * 6
    assert lengths(*[1000] * 80) == [8] * 10
    assert lengths(*[1000] * 16) == [2] * 8
    assert lengths(1000, 1000, 10**7, 1000) == [2, 1, 1]


def test_the_pixels_in_flight_are_bounded(monkeypatch):
    monkeypatch.setattr(threads, "PIXELS_IN_FLIGHT", 2 * 20 * 30)
    running, counts, pair = [], [], threading.Barrier(2, timeout=60)

    def job(_):
        running.append(read_image("in/0.png"))
        pair.wait()
        time.sleep(0.02)
        counts.append(len(running))
        running.pop()

    list(threads.stream(job, range(8), 8))
    assert max(counts) == 2
    assert [threads.side_by_side(pixels, 4) for pixels in (1, 500, 9999)] == [4, 2, 1]


def test_a_pipe_that_is_set_to_a_latin_code_page_gets_utf_8():
    Path("in/0.png").rename(name := "顔.png")
    command = [sys.executable, "-m", "detector.detect", name, "--format", "csv"]
    table = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert table.decode().splitlines()[1].startswith(name)


def test_a_missing_libgl_gets_advice():
    Path("cv2.py").write_text("raise ImportError('libGL.so.1: cannot open shared object file')")
    done = subprocess.run([sys.executable, "-m", "detector.detect", PHOTO], capture_output=True)
    [line] = done.stderr.splitlines()
    assert (done.returncode, b"opencv-python-headless" in line) == (1, True)
