"""The data.yaml beside YOLO pre-labels."""

import shutil

import pytest
import supervision
from helpers import FACES, PHOTO, best_overlaps, run


def pre_label(pictures, labels, *options):
    ran = run("detect", pictures, "--format", "yolo", "-o", labels, "--threads", 1, *options)
    assert ran.status == 0, ran.err


@pytest.fixture
def pictures(tmp_path):
    (folder := tmp_path / "images").mkdir()
    shutil.copy(PHOTO, folder)
    return folder


@pytest.mark.parametrize(
    ("labels", "top", "listed"),
    [
        ("set", "set", "photo.jpg"),
        ("images", "images", "photo.jpg"),
        ("labels", ".", "images/photo.jpg"),
    ],
)
def test_supervision_opens_pre_labels(tmp_path, pictures, labels, top, listed):
    pre_label(pictures, tmp_path / labels)
    top = tmp_path / top
    opened = supervision.DetectionDataset.from_yolo(
        str((top / listed).parent), str(tmp_path / labels), str(top / "data.yaml")
    )
    [(_, _, found)] = opened
    assert opened.classes == ["face"]
    assert best_overlaps(FACES, supervision.xyxy_to_xywh(found.xyxy)).min() > 0.7
    assert (top / "data.yaml.txt").read_text() == f"{listed}\n"
    assert run("evaluate", top, "--threads", 1).status == 0


def test_our_settings_grow_and_a_changed_file_stays(tmp_path, pictures):
    pre_label(pictures, folder := tmp_path / "set")
    pre_label(shutil.copy(PHOTO, tmp_path / "more.jpg"), folder, "--model", "car")
    settings = folder / "data.yaml"
    assert settings.read_text() == "default: data.yaml.txt\nnames:\n  0: face\n  1: car\n"
    assert (folder / "data.yaml.txt").read_text() == "photo.jpg\nmore.jpg\n"
    settings.write_text(own := "train: .\nnames: [face, car]\n")
    pre_label(pictures, folder, "--overwrite")
    assert settings.read_text() == own
