import dataclasses
import re

import numpy as np
import pytest
from helpers import badge, badge_scene, best_overlaps, refused, run

from detector import Detector, train_detector
from detector.annotations.scenes import Scene
from detector.model.stage_arrays import stage_arrays
from detector.training.checkpoint import Checkpoint
from detector.training.fixed import plan, trainer
from detector.training.settings import Settings
from detector.training.trainer import train
from taylorboost.media.images import read_image, write_image
from taylorboost.vision.boxes import as_boxes

QUICK = Settings(effort=0.05, channels="colour")
SCENES = [Scene(*badge_scene(seed)) for seed in range(24)]


def write_set(folder, scenes):
    rows = ["image,x,y,w,h"]
    for index, (image, boxes) in enumerate(scenes):
        write_image(folder / f"{index}.png", image)
        rows += [f"{index}.png," + ",".join(map(str, box)) for box in boxes]
    (folder / "boxes.csv").write_text("\n".join(rows))
    return folder


def assert_finds_new_badges(detector, sizes=((36, 36),), shape=(160, 220)):
    for image, boxes in (badge_scene(seed, sizes, shape) for seed in range(100, 110)):
        found = detector.detect(image)
        assert len(found) == len(boxes)
        assert best_overlaps(boxes, found.boxes).min() > 0.7


def weights(model):
    stages = [stage for view in model.cascade.views for stage in view[:2]]
    return [array.tobytes() for stage in stages for array in stage_arrays(stage, "").values()]


@pytest.fixture(scope="module")
def trained():
    return train(SCENES, ["badge"], QUICK, threads=1).model


def test_two_dozen_objects_and_no_backgrounds_give_a_usable_model(trained):
    assert_finds_new_badges(Detector([trained]))
    assert not trained.cascade.views[0].symmetric


def test_a_stopped_run_goes_on_to_the_same_model_on_any_threads(trained, tmp_path, monkeypatch):
    keep = Checkpoint.keep

    def keep_and_stop(self, arrays):
        keep(self, arrays)
        if "0.0.1.leaves" in arrays:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoint, "keep", keep_and_stop)
        train(SCENES, ["badge"], QUICK, threads=3, checkpoint=tmp_path / "partial")
    assert (tmp_path / "partial").exists()
    assert weights(
        train(SCENES, ["badge"], QUICK, threads=2, checkpoint=tmp_path / "partial").model
    ) == weights(trained)


def test_a_run_stopped_in_its_second_class_keeps_the_first(tmp_path, monkeypatch):
    scenes = [
        Scene(*badge_scene(seed, ((36, 36), (56, 24))), class_id=np.arange(2)) for seed in range(16)
    ]
    keep, kept = Checkpoint.keep, []

    def keep_and_stop(self, arrays):
        keep(self, arrays)
        kept.append(next(iter(arrays)))
        if kept[-1].startswith("1."):
            raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoint, "keep", keep_and_stop)
    for _ in range(2):
        kept.clear()
        with pytest.raises(KeyboardInterrupt):
            train(scenes, ["square", "wide"], QUICK, checkpoint=tmp_path / "partial")
    assert [name[0] for name in kept] == ["1"]


def test_the_command_splits_shapes_into_views_and_reports(tmp_path):
    sizes, shape = ((22, 50), (70, 24)), (160, 220)
    write_set(tmp_path, (badge_scene(seed, sizes, shape) for seed in range(20)))
    ran = run(
        "train",
        tmp_path,
        "-o",
        tmp_path / "mine.npz",
        "--effort",
        0.05,
        "--label",
        "badge",
        "--loss",
        "LogitBoost",
        "--channels",
        "colour",
    )
    assert ran.status == 0
    assert "Read 40 boxes of badge in 20 pictures" in ran.err
    assert re.search(r"precision 1.00 \(.*recall 1.00 \(", ran.err)
    assert read_image(tmp_path / "mine.mistakes.jpg").size
    assert not (tmp_path / "mine.partial").exists()
    detector = Detector.load(tmp_path / "mine.npz")
    assert len(detector.models[0].cascade.views) == 2
    assert_finds_new_badges(detector, sizes, shape)


def test_several_classes_go_into_one_model():
    scenes = [
        Scene(*badge_scene(seed, ((22, 50), (70, 24))), class_id=np.arange(2)) for seed in range(16)
    ]
    found = Detector([train(scenes, ["tall", "wide"], QUICK).model]).detect(
        badge_scene(99, ((22, 50), (70, 24)))[0]
    )
    assert found.labels[found.boxes[:, 0].argsort()].tolist() == ["tall", "wide"]


def test_objects_hundreds_of_pixels_wide_in_grey(tmp_path):
    sizes, shape = ((330, 330),), (600, 800)
    write_set(tmp_path, (badge_scene(seed, sizes, shape) for seed in range(14)))
    detector = train_detector(tmp_path, effort=0.05, channels="grey")
    assert not detector.models[0].cascade.views[0].verifier.features[..., [0, 6]].any()
    assert_finds_new_badges(detector, sizes, shape)


def test_flat_and_tiny_backgrounds_end_with_a_model():
    crops = [Scene(badge(), as_boxes([0, 0, 48, 48]), is_crop=True)] * 15
    backgrounds = [Scene(np.full((side, side, 3), 99, np.uint8)) for side in (1, 5, 80)]
    model = train(crops + backgrounds, ["badge"], Settings(effort=0.05)).model
    picture = np.pad(badge(), [(30, 30), (30, 30), (0, 0)], constant_values=99)
    assert best_overlaps([30, 30, 48, 48], Detector([model]).detect(picture).boxes) > 0.6


def test_running_out_of_hard_negatives_is_said(monkeypatch):
    negatives = trainer.ExampleSource.negatives
    monkeypatch.setattr(
        trainer.ExampleSource,
        "negatives",
        lambda self, out, stage, *rest: (
            0 if len(stage.cutoffs) > 30 else negatives(self, out, stage, *rest)
        ),
    )
    monkeypatch.setattr(trainer.log, "info", lambda text, *values: said.append(text % values))
    said = []
    model = train(SCENES, ["badge"], dataclasses.replace(QUICK, seed=1)).model
    assert any("Hard negatives ran out" in text for text in said)
    assert len(model.cascade.views[0].verifier.cutoffs) == 128


def test_too_little_data_says_what_is_missing(tmp_path):
    write_set(tmp_path / "few", map(badge_scene, range(5)))
    assert refused(run("train", tmp_path / "few", "-o", tmp_path / "a.npz"), "at least 7 more")
    for index in range(20):
        write_image(tmp_path / f"crops/{index}.png", badge())
    assert refused(run("train", tmp_path / "crops", "-o", tmp_path / "a.npz"), "--backgrounds")
    assert refused(
        run("train", tmp_path / "few", "-o", tmp_path / "few/boxes.csv"), "not be overwritten"
    )


def test_a_few_odd_shapes_get_no_view():
    boxes = as_boxes([[0, 0, 20, 20]] * 100 + [[0, 0, 90, 20]] * 3)
    assert plan.choose_aspects(boxes).tolist() == [0]
