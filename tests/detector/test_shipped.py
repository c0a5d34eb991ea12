"""Every shipped model finds its object at its default threshold, and nothing else."""

from pathlib import Path

import numpy as np
import pytest
from helpers import PHOTO, best_overlaps, run, texture

from detector import Detector
from detector.annotations import read_dataset
from detector.model.model import VARIANTS_OF_BASE
from taylorboost.media.images import read_image
from taylorboost.storage.modelfile import SHIPPED
from taylorboost.vision.boxes import pixels_under

PICTURES = Path(__file__).with_name("pictures") / "boxes.csv"
LEAST_OVERLAP = 0.7  # intersection over union

# The model, one of its classes, a file of true boxes, and that class's label in the file.
CASES = [
    ("face", "face", PHOTO.with_suffix(".csv"), "face"),
    ("pedestrian", "pedestrian", PICTURES, "person"),
    ("car", "car", PICTURES, "car"),
    ("plate", "plate", PICTURES, "plate"),
    ("everyday", "cat", PICTURES, "cat"),
    ("everyday", "person", PICTURES, "person"),
]
MODELS = sorted({*VARIANTS_OF_BASE, *(path.stem for path in SHIPPED.glob("*.npz"))})


def test_every_shipped_model_has_a_case():
    assert sorted({model for model, *_ in CASES}) == MODELS


@pytest.mark.parametrize(("model", "name", "truth", "label"), CASES)
def test_a_model_finds_its_object(model, name, truth, label):
    detector = Detector.load(model, threads=1)
    [scene] = [each for each in read_dataset(truth, [label]).scenes if len(each.boxes)]
    found = detector.detect(scene.source)
    boxes = found.boxes[found.labels == name]
    assert len(boxes) == len(scene.boxes)
    assert best_overlaps(scene.boxes, boxes).min() > LEAST_OVERLAP


@pytest.mark.parametrize("model", MODELS)
def test_a_model_finds_nothing_in_an_empty_picture(model):
    detector = Detector.load(model, threads=1)
    for picture in (np.full((240, 320, 3), 128, np.uint8), texture(240, 320)):
        assert len(detector.detect(picture)) == 0


@pytest.mark.parametrize(("options", "is_hidden"), [((), True), (("--model", "face"), False)])
def test_blur_hides_plates_unless_a_model_is_chosen(tmp_path, options, is_hidden):
    [scene] = [each for each in read_dataset(PICTURES, ["plate"]).scenes if len(each.boxes)]
    ran = run("detect", scene.source, "--blur", tmp_path / "hidden.png", *options)
    assert ran.status == 0, ran.err
    pictures = read_image(scene.source), read_image(tmp_path / "hidden.png")
    before, after = (picture[pixels_under(scene.boxes[0])].astype(float) for picture in pictures)
    lettering = [np.abs(np.diff(each, axis=1)).mean() for each in (before, after)]
    assert (lettering[1] < lettering[0] / 4) == is_hidden
