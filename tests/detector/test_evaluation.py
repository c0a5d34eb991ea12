import contextlib
import io

import numpy as np
import pytest
from helpers import FACES, PHOTO, refused, run

from detector import Detections
from detector.annotations.scenes import Scene
from detector.evaluation.metrics import FALSE_ALARM, IGNORED, Curve, confusion, match
from detector.evaluation.mistakes import mistakes_of, picture_of_mistakes
from detector.evaluation.report import Report
from taylorboost.media.images import read_image
from taylorboost.vision.boxes import as_boxes


def at(*places):
    return as_boxes([[x, 0, 10, 10] for x in places])


def detections(boxes, scores, class_id):
    return Detections(boxes, np.array(scores), np.full(len(boxes), ""), np.array(class_id))


SCENE = Scene(
    PHOTO, at(0, 20, 40, 60), at(80), class_id=np.array([0, 0, 1, 1]), ignored_class_id=(1,)
)
FOUND = detections(at(20, 0, 80, 80, 40, 60), [0.9, 0.8, 0.7, 0.7, 0.6, 0.2], [1, 0, 0, 1, 1, 1])


def test_a_box_or_an_ignored_region_counts_only_for_its_class():
    assert match(SCENE, FOUND).matches.tolist() == [FALSE_ALARM, 0, FALSE_ALARM, IGNORED, 2, 3]


def test_the_confusion_matrix_on_a_case_worked_by_hand():
    outcomes = [match(SCENE, FOUND)]
    assert confusion(outcomes, [0.5, 0.5]).tolist() == [[1, 1, 0], [0, 1, 1], [1, 0, 0]]
    assert confusion(outcomes, [0.85, 0.1]).tolist() == [[0, 1, 1], [0, 2, 0], [0, 0, 0]]


def test_each_class_weighs_the_same_and_one_without_objects_has_no_ap():
    record = Report([match(SCENE, FOUND)], ["a", "b", "c"], [0.5] * 3).record()
    assert {name: row["ap"] for name, row in record["classes"].items()} == pytest.approx(
        {"a": 1 / 2, "b": 2 / 3}
    )
    assert (record["ap"], record["objects"]) == pytest.approx((7 / 12, 4))


def test_the_sheet_has_a_row_for_each_kind_of_mistake_that_was_made():
    right = match(Scene(PHOTO, at(0)), detections(at(0), [0.9], [0]))
    heights = [
        len(picture_of_mistakes(mistakes_of([o], [0.5] * 2, "ab")))
        for o in (right, match(SCENE, FOUND))
    ]
    assert heights == [48, 48 + 2 * 128]


def test_the_means_agree_with_pycocotools():
    coco = pytest.importorskip("pycocotools.coco")
    cocoeval = pytest.importorskip("pycocotools.cocoeval")
    rng, outcomes, truth, results = np.random.default_rng(0), [], [], []
    for image in range(60):
        boxes, classes = rng.uniform(20, 80, (6, 4)) * [4, 4, 1, 1], rng.integers(3, size=6)
        guesses = np.tile(boxes, (2, 1)) + rng.normal(0, 3, (12, 4))
        guessed = np.where(rng.random(12) < 0.8, np.tile(classes, 2), 0)
        found = detections(guesses, np.sort(rng.random(12))[::-1], guessed)
        outcomes.append(match(Scene(PHOTO, boxes, class_id=classes), found))
        for box, kind in zip(boxes.tolist(), classes.tolist()):
            entry = {"id": len(truth) + 1, "image_id": image, "category_id": kind, "bbox": box}
            truth.append(entry | {"area": box[2] * box[3], "iscrowd": 0})
        for box, score, kind in zip(guesses.tolist(), found.scores, guessed.tolist()):
            results.append({"image_id": image, "category_id": kind, "bbox": box, "score": score})
    with contextlib.redirect_stdout(io.StringIO()):
        labels = coco.COCO()
        labels.dataset = {
            "info": {},
            "annotations": truth,
            "images": [{"id": n} for n in range(60)],
        }
        labels.dataset["categories"] = [{"id": n} for n in range(3)]
        labels.createIndex()
        scoring = cocoeval.COCOeval(labels, labels.loadRes(results), "bbox")
        scoring.evaluate(), scoring.accumulate(), scoring.summarize()
    record = Report(outcomes, "abc", [0.5] * 3).record()
    assert [record["ap_50_95"], record["ap"]] == pytest.approx(scoring.stats[:2], abs=0.005)


@pytest.fixture
def labels(tmp_path):
    names = ["car", "dog", *["Face"] * (len(FACES) - 2)]
    rows = [f"{PHOTO},{','.join(map(str, box))},{name}" for box, name in zip(FACES, names)]
    (path := tmp_path / "boxes.csv").write_text("\n".join(["image,x,y,w,h,label", *rows]))
    return path


def test_the_command_scores_several_models(labels, tmp_path):
    command = ["evaluate", labels, "--model", "face", "--model", "car"]
    ran = run(
        *command, "--format", "json", "--mistakes", tmp_path / "a.jpg", "--plot", tmp_path / "b.png"
    )
    [record] = ran.records
    assert [(name, row["objects"], row["recall"]) for name, row in record["classes"].items()] == [
        ("face", 3, 1),
        ("car", 1, 0),
    ]
    assert record["confusion"]["labels"] == ["face", "car", None]
    assert [row[0] for row in record["confusion"]["counts"]] == [3, 1, 1]
    assert "no model finds them: dog" in ran.err
    assert read_image(tmp_path / "a.jpg").shape[0] == 48 + 2 * 128
    assert run(*command).out.splitlines()[3].split()[:3] == ["mean", "4", f"{record['ap']:.3f}"]
    assert list(run(*command, "--label", "car", "--format", "json").records[0]["classes"]) == [
        "car"
    ]


def test_the_command_refuses_other_classes_and_spares_its_inputs(labels):
    assert refused(run("evaluate", labels, "--model", "pedestrian"), "car, dog, Face")
    assert refused(run("evaluate", labels, "--mistakes", PHOTO), "is an input")


def test_the_order_of_equal_scores_does_not_matter():
    for boxes in (at(0, 50), at(50, 0)):
        outcome = match(Scene(PHOTO, at(0)), detections(boxes, [0.9, 0.9], [0, 0]))
        assert Curve.of([outcome]).average_precision() == 0.5


def test_what_else_a_crop_shows_is_no_false_alarm():
    found = detections(at(50, 0), [0.9, 0.8], [0, 0])
    assert match(Scene(PHOTO, at(0), is_crop=True), found).matches.tolist() == [IGNORED, 0]
