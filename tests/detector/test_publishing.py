"""Corrections outlast a rerun, and a folder of hidden copies holds nothing else."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import PHOTO, refused, run, texture, write_clip

from detector.hiding.corrections import HIDE, Correction, add_corrections, read_corrections
from detector.hiding.findings import Findings, GradedDetections, Hints
from detector.hiding.search import HidingSearch
from taylorboost.media.images import read_image, write_image
from taylorboost.media.video import Clip
from taylorboost.vision.boxes import as_boxes

PICTURE = texture(96, 128, grain=3)
BOX = "40,30,30,30"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("platformdirs.user_data_path", lambda *_, **__: tmp_path / "home")
    for name in ("album/a.png", "album/trip/b.png"):
        write_image(name, PICTURE)
    write_clip("album/trip/c.mp4", [PICTURE] * 3)


def is_patched(image):
    return image[35:55, 45:65].std() < PICTURE.std() / 3


def files_in(folder):
    found = (path for path in Path(folder).rglob("[!.]*") if path.is_file())
    return sorted(path.relative_to(folder).as_posix() for path in found)


def test_every_later_run_obeys_a_correction():
    assert run("detect", "album", "--blur", "pub").status == 0
    assert not is_patched(read_image("pub/a.png"))
    assert run("detect", "album/a.png", "--blur", "pub/a.png", "--hide", BOX).status == 0
    ran = run("multi", "album/trip/c.mp4", "--blur", "pub/trip/c.mp4", "--hide", f"1:{BOX}")
    assert ran.status == 0
    assert Path("album/a.png.corrections").read_text() == f"action,frame,x,y,w,h\nhide,0,{BOX}\n"
    shutil.move("album", "moved")
    for folder in ("pub", "elsewhere"):
        assert run("detect", *Path("moved").iterdir(), "--blur", folder).status == 0
        assert is_patched(read_image(f"{folder}/a.png"))
        assert not is_patched(read_image(f"{folder}/trip/b.png"))
        assert all(is_patched(frame.image) for frame in Clip(f"{folder}/trip/c.mp4"))
        assert files_in(folder) == ["a.png", "trip/b.png", "trip/c.mp4"]


def test_corrections_to_a_locked_card_are_kept_in_the_users_folder(monkeypatch):
    access = os.access
    monkeypatch.setattr(
        "os.access",
        lambda path, mode: (
            access(path, mode) and not (mode & os.W_OK and Path(path).name == "album")
        ),
    )
    assert run("detect", "album/a.png", "--blur", "b.png", "--hide", BOX).status == 0
    assert run("detect", "album", "--blur", "pub").status == 0
    assert is_patched(read_image("pub/a.png"))
    assert (len(files_in("home")), len(files_in("album"))) == (1, 3)


def test_a_mistyped_box_is_not_kept():
    assert refused(
        run("detect", "album/a.png", "--blur", "b.png", "--hide", "400,9,9,9"), "outside"
    )
    assert refused(run("detect", "album/trip/c.mp4", "--blur", "b.mp4", "--hide", f"7:{BOX}"), "7")
    assert len(files_in("album")) == 3


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"hide,0,{BOX}", "line 1"),
        (f"action,frame,x,y,w,h\nshow,0,{BOX}", "line 2"),
        ("action,frame,x,y,w,h\nhide,0,40,30", "line 2"),
        (f"action,frame,x,y,w,h\nhide,-1,{BOX}", "line 2"),
        ("action,frame,x,y,w,h\nhide,0,400,30,9,9", "line 2 lies outside"),
    ],
)
def test_no_copy_is_written_without_its_corrections(text, cause):
    Path("album/a.png.corrections").write_text(text)
    assert refused(run("detect", "album", "--blur", "pub"), cause)
    assert files_in("pub") == ["trip/b.png", "trip/c.mp4"]


def test_corrections_are_read_as_a_spreadsheet_saves_them_and_added_once():
    text = "My patches\r\nX;Y;W;H;Frame;Action\r\n;;;;;\r\n1,5;2;3;4;7;Hide\r\n"
    (path := Path("a.corrections")).write_text(text, "utf-16")
    for _ in range(2):
        add_corrections(path, [Correction(HIDE, 0, (5.0, 6.0, 7.0, 8.0))])
    rows = [each.cells for each in read_corrections(path)]
    assert rows == [("hide", 7, 1.5, 2, 3, 4), ("hide", 0, 5, 6, 7, 8)]


def test_an_album_gets_sheets_beside_its_folder_with_the_worst_photo_first(monkeypatch):
    monkeypatch.setattr("detector.hiding.review._TILES", 1)
    write_image("album/trip/b.png", PICTURE[:50])
    Path("album/trip/c.mp4").rename("c.mp4")
    head = Hints("head", as_boxes((9, 9, 30, 30)), np.ones(1))
    monkeypatch.setattr(
        HidingSearch,
        "find",
        lambda _, image: Findings(GradedDetections.of([]), [head] if len(image) == 50 else []),
    )
    ran = run("detect", "album", "--blur", "new/pub", "-o", "faces.json")
    assert "new/pub.review" in ran.err
    assert "doubt" not in Path("faces.json").read_text()
    assert json.loads(Path("new/pub.review/photos.review.jsonl").read_text()) == {
        "copy": "trip/b.png",
        "frame": 0,
        "doubt": 0.2,
        "box": [9, 9, 30, 30],
        "reason": "head",
    }
    assert [len(read_image(f"new/pub.review/photos-{n}.review.jpg")) for n in (1, 2)] == [127, 242]
    Path("album/a.png").unlink()
    assert run("detect", "album", "--blur", "new/pub").status == 0
    assert files_in("new/pub.review") == ["photos-1.review.jpg", "photos.review.jsonl"]


def test_copies_and_reviews_among_the_originals_are_no_input():
    first, second = (
        run("detect", "album", "--blur", "album/pub", "--format=json") for _ in range(2)
    )
    assert (second.status, second.records) == (0, first.records)
    assert "trip/c.mp4.review.jpg" in files_in("album/pub.review")


@pytest.mark.parametrize(
    "command",
    [
        "detect album/a.png --draw pub/new.png --overwrite",
        "track album/trip/c.mp4 --box 9,9,30,30 --draw pub/trip/new.mp4",
        "detect album --format yolo -o pub/set",
        "detect album --format yolo -o other --blur other",
    ],
)
def test_no_unblurred_picture_joins_the_hidden_copies(command):
    assert run("detect", "album", "--blur", "pub").status == 0
    before = files_in(".")
    assert refused(run(*command.split()), "among the blurred")
    assert files_in(".") == before


def test_hidden_copies_do_not_join_an_earlier_drawn_one():
    assert run("detect", PHOTO, "--draw", "pub/faces.jpg").status == 0
    assert refused(run("detect", "album", "--blur", "pub"), "faces.jpg")
