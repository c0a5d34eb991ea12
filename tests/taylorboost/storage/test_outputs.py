"""An output replaces only what the same kind of run wrote and nobody has changed."""

import errno
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from helpers import PHOTO, refused, run, texture, write_clip

from taylorboost.media.images import write_image
from taylorboost.storage import receipts
from taylorboost.storage.files import RECEIPTS_FILE, atomically
from taylorboost.storage.modelfile import SHIPPED
from taylorboost.storage.outputs import Command, check_outputs, protect_live_rows
from taylorboost.storage.records import write_lines

COUNT = "count clips/a.mp4 --zone 2,2,40,2,40,30"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_image("set/a.jpg", picture := texture(32, 48))
    Path("set/boxes.csv").write_text("image,x,y,w,h\na.jpg,4,4,24,24\n")
    Path("clips").mkdir()
    write_clip("clips/a.mp4", [picture] * 2)
    Path("clips/a.txt").write_text("4,4,20,20\n" * 2)


def write(path, text="row"):
    check_outputs([output := Command("detect").output(path)], [])
    write_lines([text], output)


@pytest.mark.parametrize(
    "command",
    [
        "detect set/a.jpg -o out.csv",
        "detect set/a.jpg --draw out.jpg",
        "detect set/a.jpg --blur out.png",
        "evaluate set/boxes.csv -o out.json",
        "evaluate set/boxes.csv --plot out.svg",
        "evaluate set/boxes.csv --mistakes out.jpg",
        "track clips/a.mp4 -o out.csv",
        "track clips/a.mp4 --draw out.mp4",
        "track clips/a.mp4 --blur out.mp4",
        "multi clips/a.mp4 -o out.csv",
        "multi clips/a.mp4 --draw out.mp4",
        "evaluate-tracker clips --plot out.png",
        f"{COUNT} -o out.csv",
        f"{COUNT} --occupancy out.csv",
        f"{COUNT} --save-layout out.json",
        f"{COUNT} --draw out.mp4",
        f"{COUNT} --plot out.pdf",
    ],
)
def test_a_rerun_works_until_the_file_is_changed(command):
    words = command.split()
    output = Path(words[-1])
    output.write_text("mine")
    assert refused(run(*words), "no record")
    assert output.read_text() == "mine"
    assert [run(*words, "--overwrite").status, run(*words).status] == [0, 0]
    output.write_bytes(changed := output.read_bytes()[:-1] + b"?")
    assert refused(run(*words), "has been changed")
    assert output.read_bytes() == changed


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("detect set/a.jpg --blur b.jpg", "detect set/a.jpg --draw b.jpg"),
        ("multi clips/a.mp4 --blur b.mp4", "track clips/a.mp4 --blur b.mp4"),
        ("track clips/a.mp4 -o b.csv", "detect set/a.jpg -o b.csv"),
        (f"{COUNT} --save-layout b.json", f"{COUNT} -o b.json"),
    ],
)
def test_another_kind_of_run_replaces_nothing(first, second):
    assert run(*first.split()).status == 0
    assert refused(run(*second.split()), "it was written by")


@pytest.mark.parametrize("command", ["train set/boxes.csv", "train-recognizer set set"])
def test_training_replaces_no_model_from_elsewhere(command):
    shutil.copy(SHIPPED / "face.npz", "mine.npz")
    assert refused(run(*command.split(), "-o", "mine.npz"), "--overwrite")
    assert "no record" not in run(*command.split(), "-o", "mine.npz", "--overwrite").err


def test_live_rows_stay_even_with_overwrite_but_their_name_is_free_once_they_are_moved():
    protect_live_rows("events.csv")
    Path("events.csv").write_text("days of rows\n")
    command = *COUNT.split(), "-o", "events.csv"
    assert refused(run(*command, "--overwrite"), "live run")
    Path("events.csv").rename("kept.csv")
    assert [run(*command).status for _ in range(2)] == [0, 0]


def test_a_change_during_the_run_is_kept_and_so_is_the_result():
    write("a.csv")
    with (
        pytest.raises(ValueError, match=r"a\.2\.csv"),
        atomically(Command("detect").output("a.csv")) as draft,
    ):
        draft.write_text("result")
        Path("a.csv").write_text("corrected")
    assert [Path(name).read_text() for name in ("a.csv", "a.2.csv")] == ["corrected", "result"]


def test_receipts_move_with_their_folder_and_name_nobody():
    write("out/Anna.csv")
    shutil.copytree("out", "moved", copy_function=shutil.copyfile)
    write("moved/Anna.csv", "again")
    assert Path("moved/Anna.csv").read_text() == "again\n"
    assert "Anna" not in Path("moved", RECEIPTS_FILE).read_text()


def test_receipts_stay_few_and_none_is_lost_between_runs_side_by_side(monkeypatch):
    monkeypatch.setattr(receipts, "_TIDY_FROM", 512)
    Path(RECEIPTS_FILE).write_text("half a li")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: [write(name, str(n)) for n in range(30)], "abcd"))
    assert [Path(name).read_text() for name in "abcd"] == ["29\n"] * 4
    assert Path(RECEIPTS_FILE).stat().st_size <= 1024


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no flock to take away")
@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
@pytest.mark.filterwarnings("error")
def test_a_file_system_without_flock_is_written_by_one_run_at_a_time(number, monkeypatch):
    def refuse(*_):
        raise OSError(number, os.strerror(number))

    killed = f"""
import fcntl, os
from taylorboost.storage.files import atomically
def refuse(*_): raise OSError({number}, "")
fcntl.flock = refuse
with atomically("out/a.csv"): os._exit(9)
"""
    assert subprocess.run([sys.executable, "-c", killed]).returncode == 9
    monkeypatch.setattr("fcntl.flock", refuse)
    write("out/a.csv")
    with atomically("out/a.csv"), pytest.raises(ValueError, match="another run"):
        write_lines([], "out/a.csv")
    assert sorted(path.name for path in Path("out").iterdir()) == [RECEIPTS_FILE, "a.csv"]


def test_a_label_file_that_someone_emptied_is_a_correction():
    command = "detect", PHOTO, "--format", "yolo", "-o", "labelled"
    assert [run(*command).err for _ in range(2)] == ["", ""]
    Path("labelled/photo.txt").write_text("")
    assert "kept 1 label" in run(*command).err
    assert not Path("labelled/photo.txt").read_text()
