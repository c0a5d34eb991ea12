"""Training on learned channels, from end to end."""

import csv
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import badge, best_overlaps, pasted, refused, run, texture

from detector import Detector
from detector.annotations import read_dataset
from detector.annotations.scenes import Scene
from detector.model import Model
from detector.training import report
from detector.training.settings import Settings
from detector.training.trainer import train
from taylorboost.media.images import read_image, write_image
from taylorboost.network.training.loop import Training
from taylorboost.vision.boxes import as_boxes, iou

QUICK = Settings(effort=0.1)
THINGS = {
    "badge": badge(),
    "mirrored": badge()[:, ::-1].copy(),
    "ring": np.full((48, 48, 3), 30, "u1"),
}
cv2.circle(THINGS["ring"], (24, 24), 15, (60, 220, 220), 7)


def scene(seed, things=tuple(THINGS), rows=1):
    """One of each thing in each row, in any order."""
    rng = np.random.default_rng(seed)
    image, boxes = texture(110 * rows, 70 * len(things), seed, 14) // 2 + 50, []
    class_id = np.concatenate([rng.permutation(len(things)) for _ in range(rows)])
    for place, kind in enumerate(class_id):
        (row, column), side = divmod(place, len(things)), rng.integers(32, 44)
        boxes.append(
            [70 * column + rng.integers(4, 24), 110 * row + rng.integers(4, 60), side, side]
        )
        image = pasted(image, THINGS[things[kind]], boxes[-1])
    return Scene(image, as_boxes(boxes), class_id=class_id)


def assert_finds(detector, things):
    for new in (scene(seed, things) for seed in range(100, 106)):
        found = detector.detect(new.source)
        assert best_overlaps(new.boxes, found.boxes).min() > 0.6
        nearest = iou(found.boxes[:, None], new.boxes).argmax(axis=1)
        assert sorted(nearest) == list(range(len(things)))
        assert found.labels.tolist() == [things[kind] for kind in new.class_id[nearest]]


def write_set(folder, scenes, names, *more_rows):
    rows = ["image,x,y,w,h,label", *more_rows]
    for index, own in enumerate(scenes):
        write_image(folder / f"{index}.png", own.source)
        for box, kind in zip(own.boxes, own.class_id):
            rows.append(",".join([f"{index}.png", *map(str, box), names[kind]]))
    (folder / "boxes.csv").write_text("\n".join(rows))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The folder of a set, and a run of the command on it."""
    folder, scenes = tmp_path_factory.mktemp("things"), list(map(scene, range(24)))
    write_set(folder, scenes, list(THINGS), "0.png,0,100,9,9,speck")
    ran = run("train", folder, "-o", folder / "mine.npz", "--effort", 0.25)
    assert ran.status == 0, ran.err
    return folder, ran


def test_the_command_learns_every_class_and_names_a_rare_one(trained):
    folder, ran = trained
    assert "Left out, with fewer than 12 objects: speck (1)" in ran.err
    assert "ring, on 8 held-out objects: precision" in ran.err
    assert read_image(folder / "mine.mistakes.jpg").size
    assert not (folder / "mine.partial").exists()
    detector = Detector.load(folder / "mine.npz")
    assert sorted(detector.names) == list(THINGS)
    assert_finds(detector, tuple(THINGS))  # a mirror image is another class here
    low, high = detector.models[0].notes["classes"]["ring"]["recall_range"]
    assert 0.4 < low < 0.97 < high
    assert len(read_dataset(folder).scenes) == 24  # what training wrote is not taken for data


def test_it_goes_on_from_an_earlier_model_with_new_photos_and_a_new_class(trained, tmp_path):
    """So short a training could not learn the old classes again from nothing."""
    scenes, names = list(map(scene, range(30, 50))), ["badge", "MIRRORED", "hoop"]
    for each in scenes[::2]:
        each.boxes[each.class_id == 2, 1] = 0 if each.boxes[each.class_id == 2, 1] > 30 else 70
    write_set(tmp_path, scenes, names)
    earlier = trained[0] / "mine.npz"
    ran = run("train", tmp_path, "-o", tmp_path / "next.npz", "--from", earlier, "--effort", 0.02)
    assert ran.status == 0, ran.err
    assert "flatter" not in ran.err
    figures = Model.load(tmp_path / "next.npz").notes["classes"]
    assert figures["badge"]["ap"] > 0.9 and figures["MIRRORED"]["ap"] > 0.9
    # Half of the hoops' boxes were moved off them, and the list of mistakes shows that.
    with (tmp_path / "next.mistakes.csv").open() as table:
        misses = [row for row in csv.DictReader(table) if row["mistake"] == "miss"]
    misplaced = {float(row["y"]) for row in misses if row["label"] == "hoop"}
    assert misplaced & {0, 70} and all(tmp_path.joinpath(row["image"]).exists() for row in misses)


def test_a_model_without_a_network_is_no_start(trained, tmp_path):
    start = Path(__file__).with_name("format-1.npz")
    ran = run("train", trained[0], "-o", tmp_path / "a.npz", "--from", start)
    assert refused(ran, "fixed channels")


def test_one_crowded_picture_is_enough_and_a_stopped_run_goes_on_alike(tmp_path, monkeypatch):
    crowded = scene(0, ("ring",) * 4, rows=4)
    scenes, step, steps = [Scene(crowded.source, crowded.boxes)], Training.step, []

    def counted_step(training, source):
        steps.append(training.steps_done)
        if len(steps) == stop_at:
            raise KeyboardInterrupt
        return step(training, source)

    monkeypatch.setattr(Training, "step", counted_step)
    stop_at = None
    whole, all_steps = train(scenes, ["ring"], QUICK, threads=1).model, len(steps)
    assert_finds(Detector([whole]), ("ring",) * 3)
    stop_at = 2 * all_steps - 3
    with pytest.raises(KeyboardInterrupt):
        train(scenes, ["ring"], QUICK, 3, tmp_path / "partial")
    again = train(scenes, ["ring"], QUICK, 2, tmp_path / "partial").model
    assert len(steps) - stop_at < all_steps / 3
    assert again.learned.network.checksum == whole.learned.network.checksum
    assert (
        again.learned.crop_network.network.checksum == whole.learned.crop_network.network.checksum
    )
    assert (again.learned.verifier.trees.leaves == whole.learned.verifier.trees.leaves).all()


def test_the_report_tells_a_want_of_labels_from_a_want_of_time():
    def figures(training_ap, ap, objects=50):
        return {"training_ap": training_ap, "ap": ap, "held_out_objects": objects}

    classes = {
        "learned by heart": figures(0.99, 0.7),
        "not yet learned": figures(0.6, 0.58),
        "rare": figures(1.0, 1.0, objects=3),
        "done": figures(0.99, 0.97),
    }
    model = Model(tuple(classes), None, 0.5, 10, notes={"classes": classes})
    assert report.wanting_labels(model) == ["learned by heart", "rare"]
    assert report.wanting_time(model) == ["not yet learned"]
