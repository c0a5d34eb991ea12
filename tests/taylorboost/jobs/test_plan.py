"""No command line loses a file, and whatever a folder holds is done or counted."""

import random
import shutil
import stat
from collections import Counter
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
from helpers import refused, run, texture, write_clip

from taylorboost.jobs.inputs import Takes, find_inputs
from taylorboost.jobs.plan import BatchRequest, make_plan
from taylorboost.media.images import image_size, write_image
from taylorboost.storage.files import is_signed
from taylorboost.storage.modelfile import SHIPPED

PICTURE = texture(32, 48)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a.jpg", "b.jpg", "card/IMG_1.jpg", "card/sub/IMG_1.jpg", "lib/IMG_1.jpg"):
        write_image(name, PICTURE)
    write_clip("a.mp4", [PICTURE] * 2)
    Path("a.txt").write_text("1,1,9,9\n1,1,9,9\n")


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("detect a.jpg --blur nodir/../a.jpg --overwrite", "is an input"),
        ("multi a.mp4 -o nodir/../a.mp4", "is an input"),
        ("track a.mp4 -o nodir/../a.txt", "is an input"),
        ("track a.mp4 --draw lib/../a.mp4 --overwrite", "is an input"),
        ("detect -o a.jpg b.jpg --overwrite", "name of a picture"),
        ("detect b.jpg -o new.MOV", "name of a picture"),
        ("train-recognizer card lib -o a.jpg", "name of a picture"),
        ("detect --blur a.jpg b.jpg", "--overwrite"),
        ("detect card --draw lib", "--overwrite"),
        ("track a.mp4 --draw b.jpg", "--overwrite"),
        ("detect card --blur pub --draw pub/sub", "among the blurred"),
        ("detect card --blur pub/sub --draw pub", "among the blurred"),
        ("detect card --blur pub -o pub/IMG_1.jpg", "two outputs"),
        ("detect card --blur pub/ -o pub", "is a file"),
        ("detect card --blur a.txt/", "is a file"),
        ("detect card -o lib", "is a folder"),
    ],
)
def test_a_refusal_comes_before_anything_is_written(command, cause):
    before = contents()
    assert refused(run(*command.split()), cause)
    assert contents() == before


def test_an_input_is_known_under_a_name_that_no_link_leads_to():
    Path("other.jpg").hardlink_to("a.jpg")  # as with another letter case, or a second mount
    assert refused(run("detect", "a.jpg", "--draw", "other.jpg", "--overwrite"), "is an input")


def test_a_table_replaces_no_picture_of_an_unknown_kind():
    shutil.copy("a.jpg", "a.cr2")
    assert refused(run("detect", "-o", "a.cr2", "b.jpg"), "other than text")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("detect a.jpg -o mine.npz", "other than text"),
        ("detect a.jpg -o arrays.npz", "other than text"),
        ("train-recognizer card lib -o a.txt", "other than a model"),
        ("train-recognizer card lib -o arrays.npz", "other than a model"),
        ("teach a.mp4 --box 1,1,9,9 -o arrays.npz", "other than a model"),
    ],
)
def test_a_table_replaces_no_model_and_a_model_nothing_else(command, cause):
    shutil.copy(SHIPPED / "face.npz", "mine.npz")
    np.savez("arrays.npz", measurements=np.arange(9))
    before = contents()
    assert refused(run(*command.split()), cause)
    assert contents() == before


@pytest.mark.parametrize(
    "suffix", ["jpg", "png", "webp", "tif", "gif", "bmp", "ppm", "avif", "heic", "jp2"]
)
def test_a_rerun_replaces_its_own_picture_until_it_is_edited(suffix):
    command = "detect", "a.jpg", "--draw", (copy := f"out.{suffix}")
    assert [run(*command).status for _ in range(2)] == [0, 0]
    assert image_size(copy) == (48, 32)
    PIL.Image.fromarray(PICTURE).save(copy)
    assert refused(run(*command), "--overwrite")
    assert (run(*command, "--overwrite").status, is_signed(copy)) == (0, True)


@pytest.mark.parametrize("suffix", ["mp4", "m4v", "mov", "mkv", "webm", "avi"])
def test_a_rerun_replaces_its_own_video_and_keeps_the_modes(suffix):
    command = "detect", "a.mp4", "--blur", f"out.{suffix}", "-o", "out.csv"
    assert run(*command).status == 0
    for path in (outputs := list(Path().glob("out.*"))):
        path.chmod(0o600)
    assert run(*command).status == 0
    assert [stat.S_IMODE(path.stat().st_mode) for path in outputs] == [0o600] * 5


def test_inputs_with_clashing_names_get_a_copy_each():
    write_image("card/a.ppm", PICTURE[:9])
    write_image("card/a.ppm.jpg", PICTURE[:20])
    assert run("detect", "card", "card/a.ppm", "--blur", "pub").status == 0
    assert [image_size(f"pub/a.ppm{end}")[1] for end in (".2.jpg", ".jpg")] == [9, 20]


def test_copies_are_no_input_to_a_later_run_but_their_neighbours_are():
    assert run("detect", "card", "--draw", "card/marked").status == 0
    shutil.copy("a.jpg", "card/marked/own.jpg")
    ran = run("detect", "card", "--format", "json")
    assert [Path(r["image"]).name for r in ran.records] == ["IMG_1.jpg", "own.jpg", "IMG_1.jpg"]
    assert "2 marked by us" in ran.err
    assert len(run("detect", "card/marked", "--format", "json").records) == 3


def test_whatever_a_folder_holds_is_done_or_counted():
    for name in ("card/b.asf", "card/c.h264"):
        write_clip(name, [PICTURE] * 2, codec="libx264" if "264" in name else "wmv2")
    for name in ("card/x.CR2", "card/.hidden.jpg"):
        shutil.copy("a.jpg", name)
    Path("card/link").symlink_to("../lib")
    ran = run("detect", "card", "--format", "json")
    assert (ran.status, len(ran.records)) == (0, 6)
    assert ran.err.splitlines()[-1].endswith(": 1 hidden, 1 .cr2, 1 linked folder")
    assert ": 2 .jpg, " in run("multi", "card").err.splitlines()[-1]


def test_a_link_that_loops_is_one_broken_file():
    Path("card/loop.jpg").symlink_to("loop.jpg")
    assert refused(ran := run("detect", "card", "--format", "json"), "loop.jpg")
    assert len(ran.records) == 2


def test_a_named_file_is_known_by_its_content_if_not_by_its_suffix():
    shutil.copy("a.jpg", "picture.dat")
    shutil.copy("a.mp4", "video.dat")
    records = run("detect", "picture.dat", "video.dat", "--format", "json").records
    assert [record.get("frame") for record in records] == [None, 0, 1]
    Path("notes.txt").write_text("words\n" * 999)
    assert refused(run("detect", "notes.txt"), "notes.txt")


def test_a_folder_of_sequences_and_frames_beside_their_copy():
    for name in ("mot/one/img1/1.jpg", "mot/one/img1/2.jpg", "mot/two/img/1.jpg"):
        write_image(name, PICTURE)
    found = find_inputs("mot", Takes.CLIPS, Counter())
    assert [(Path(each.name).name, len(each.frames)) for each in found] == [("one", 2), ("two", 1)]
    assert [run("multi", "lib", "--draw", "lib/out.mp4").status for _ in range(2)] == [0, 0]


@pytest.mark.parametrize("seed", range(150))
def test_no_input_changes_and_success_leaves_every_output(seed):
    rng = random.Random(seed)
    write_image("card/IMG_1.jpg.ppm", PICTURE)
    write_image("card/IMG_1.jpg.ppm.jpg", PICTURE)
    Path("link").symlink_to("card")
    Path("soft.jpg").symlink_to("a.jpg")
    Path("soft.csv").symlink_to("b.jpg")
    Path("dangling.jpg").symlink_to("new.jpg")
    Path("hard.jpg").hardlink_to("card/IMG_1.jpg")
    sources = ["a.jpg", "b.jpg", "a.mp4", "card", "card/sub", "link", "soft.jpg", "link/IMG_1.jpg"]
    others = [".", "lib", "hard.jpg", "soft.csv", "dangling.jpg", "new.jpg", "new.mp4", "card/new"]
    fresh = ["new", "new/sub", "pub", "new.csv", "new/new.csv", "new.csv.partial"]

    def output():
        detour = rng.choice(["", "", "nodir/../", "link/../", "lib/../"])
        return rng.choice([None, detour + rng.choice(rng.choice([sources, others, fresh, fresh]))])

    inputs = rng.choices(sources, k=rng.randint(1, 3))
    request = BatchRequest(inputs, output(), output(), output(), overwrite=rng.random() < 0.4)
    options = [f"--{k}={v}" for k in ("output", "draw", "blur") if (v := getattr(request, k))]
    read = [
        each.name for n in inputs for each in find_inputs(n, Takes.PICTURES_AND_VIDEOS, Counter())
    ]
    before = contents()
    ran = run("detect", *inputs, *options, *["--overwrite"] * request.overwrite, "--format=csv")
    for path in map(Path, read) if request.overwrite else before:
        assert path.read_bytes() == before[Path(path).resolve().relative_to(Path.cwd())]
    assert not [*Path().rglob("*.draft"), *Path().rglob("*.lock")]
    if ran.status == 0:
        table = Path(request.output).resolve().read_text() if request.output else ran.out
        assert {line.split(",")[0] for line in table.splitlines()[1:]} == set(read)
        tasks = make_plan("detect", request, Takes.PICTURES_AND_VIDEOS).tasks
        copies = [Path(copy).resolve() for task in tasks for copy in task.copies]
        kinds = bool(request.draw) + bool(request.blur)
        reviews = bool(request.blur) * sum(name.endswith(".mp4") for name in set(read))
        assert len(set(copies)) == len(set(read)) * kinds + reviews
        assert all(map(is_signed, copies))
