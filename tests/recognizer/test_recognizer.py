from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import badge, pasted, refused, run, texture
from scipy.spatial.distance import cdist

from recognizer import Recognizer, descriptors, training
from recognizer.boosters import BoostingProblem, boost
from recognizer.regions import REACH, blobs, hessian_affine
from recognizer.vocabulary import from_examples
from taylorboost.media.images import read_image, write_image
from taylorboost.vision.octaves import build_octaves

PICTURE = texture(360, 480, grain=14)


def photo(seed, has_badge):
    rng = np.random.default_rng(seed)
    image = texture(180, 240, seed, 25) // 2 + 60
    box = [*rng.uniform(5, 110, 2), 60, 60]
    return pasted(image, badge(), box) if has_badge else image, box


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("photos")
    for seed in range(40):  # number 0 is in the wrong folder
        write_image(
            root / ("with" if seed < 20 else "without") / f"{seed}.png",
            photo(seed, 0 < seed < 20)[0],
        )
    return root / "with", root / "without"


def test_a_blob_is_found_at_its_place_scale_and_shape():
    y, x = np.mgrid[:160, :200] + 0.5
    turn = np.array([[0.8, 0.6], [-0.6, 0.8]])
    covariance = turn @ np.diag([9.0**2, 4.0**2]) @ turn.T
    offsets = np.stack([x - 90.3, y - 70.6], axis=-1)
    bell = np.exp(-0.5 * np.einsum("yxi,ij,yxj->yx", offsets, np.linalg.inv(covariance), offsets))
    image = (40 + 200 * bell).astype(np.uint8)[..., None].repeat(3, axis=2)
    assert blobs(image)[0] == pytest.approx([90.3, 70.6, 6], abs=0.4)
    axes = hessian_affine(image, build_octaves(image))[0, 2:].reshape(2, 2) / REACH
    assert axes.T @ axes == pytest.approx(covariance, abs=12)


def test_regions_and_descriptors_repeat_under_an_affine_warp():
    warp = np.array([[1.15, 0, -20], [0.2, 0.85, -10]])
    first, second = (
        descriptors.describe(i, ["sift"])["sift"]
        for i in (PICTURE, cv2.warpAffine(PICTURE, warp, (480, 360)))
    )
    moved = (first.regions[:, :2] - 0.5) @ warp[:, :2].T + warp[:, 2] + 0.5
    inside = np.flatnonzero(((moved > 40) & (moved < (440, 280))).all(axis=1))
    gaps = cdist(moved[inside], second.regions[:, :2])
    repeated, partners = gaps.min(axis=1) < 2, gaps.argmin(axis=1)
    assert repeated.mean() > 0.6
    assert (cdist(first.vectors[inside], second.vectors).argmin(axis=1) == partners)[
        repeated
    ].mean() > 0.8


def test_the_opponent_angle_of_an_edge_ignores_light():
    image = np.full((64, 64, 3), (60, 90, 120), np.uint8)
    image[:, 32:] = blue, green, red = 100, 40, 140
    angle = np.arctan2((red - green - 30) / 2**0.5, (red + green - 2 * blue - 90) / 6**0.5) % np.pi
    for lit in (image, image // 2 + 30, image[:, ::-1]):
        [vector] = descriptors.opponent_angles(
            build_octaves(lit), np.array([[32.0, 32, 12, 0, 0, 12]])
        )
        assert len(vector) == 37
        assert vector[int(angle / np.pi * 37)] > 0.99


def test_mirrored_layouts_are_those_of_the_mirrored_photo():
    region, opposite = np.array([[100.0, 90, 30, 0, 0, 30]]), np.array([[380.0, 90, 30, 0, 0, 30]])
    ours = descriptors.mirrored(descriptors.layouts(build_octaves(PICTURE), region))
    assert ours == pytest.approx(
        descriptors.layouts(build_octaves(PICTURE[:, ::-1]), opposite), abs=0.01
    )


def test_smallest_distances_equal_scipys():
    rng = np.random.default_rng(0)
    vectors = descriptors.unit(rng.normal(size=(1300, 16)).astype("f"))
    vocabulary, owners = from_examples([vectors[:50], vectors[50:100]], 30, rng)
    centred = descriptors.unit(vectors - vectors[:100].mean(axis=0))
    expected = cdist(vocabulary.words, centred[100:]).min(axis=1)
    assert vocabulary.distances(vectors[100:]) == pytest.approx(expected, abs=1e-5)
    assert owners.tolist() == [cdist([word], centred).argmin() // 50 for word in vocabulary.words]


def test_a_photo_neither_flatters_its_words_nor_offers_them_when_held_out():
    measured = training.measure([photo(seed, True)[0] for seed in range(4)], "paper", 0, 1)
    words = np.arange(len(measured.owners))
    assert np.median(measured.distances[measured.owners, words]) > 0.1
    task = training.task_of(measured, np.array([1, -1, 1, -1]), np.array([0, 1, 3]), 0)
    assert set(measured.owners[np.concatenate(task.kinds)]) == {0, 1, 3}


@pytest.mark.parametrize(
    ("booster", "features"),
    [
        ("adaboost", "paper"),
        ("softboost", "paper"),
        ("softboost", "layout"),
        ("quadboost", "learned"),
    ],
)
def test_each_booster_learns_and_its_file_opens_whole(folders, tmp_path, booster, features):
    trained = Recognizer.train(*folders, booster=booster, features=features)
    trained.save(tmp_path / "model.npz")
    loaded = Recognizer.load(tmp_path / "model.npz")
    tests = [photo(seed, seed % 2)[0] for seed in range(100, 120)]
    assert sum(loaded.predict(image).present == seed % 2 for seed, image in enumerate(tests)) >= 16
    assert loaded.predict(tests[0]).score == trained.predict(tests[0]).score
    for blank in (np.zeros((1, 1), np.uint8), np.full((90, 4000, 3), 200, np.uint8)):
        assert 0 < loaded.predict(blank).score < 1


def test_the_commands(folders, tmp_path):
    ran = run(
        "train-recognizer", *folders, "--features", "layout", "-o", model := tmp_path / "model.npz"
    )
    accuracy, _, *suspects = ran.out.splitlines()
    assert float(accuracy.split()[-1]) > 0.9
    assert [line.strip() for line in suspects] == [str(folders[0] / "0.png")]
    image, (x, y, width, height) = photo(200, True)
    write_image(tmp_path / "new/a.png", image)
    write_image(tmp_path / "new/b.png", photo(201, False)[0])
    records = run(
        "predict",
        tmp_path / "new",
        "--model",
        model,
        "--format",
        "json",
        "--draw",
        tmp_path / "marked",
    ).records
    assert [(list(record), record["present"]) for record in records] == [
        (["image", "score", "present"], each) for each in (True, False)
    ]
    assert (read_image(tmp_path / "marked/a.png") != image).any()
    assert np.median(Recognizer.load(model).predict(image).regions[:, :2], axis=0) == pytest.approx(
        [x + width / 2, y + height / 2], abs=30
    )
    assert refused(
        run("detect", tmp_path / "new", "--model", model), "holds a recognizer, not a detector"
    )


def test_bad_folders_get_a_clear_message(folders, tmp_path):
    (tmp_path / "empty").mkdir()
    assert refused(
        run("train-recognizer", folders[0], tmp_path / "empty", "-o", tmp_path / "a.npz"),
        "has 0 photos",
    )
    assert refused(
        run("train-recognizer", folders[0], folders[0], "-o", tmp_path / "a.npz"), "both classes"
    )
    (tmp_path / "empty/broken.jpg").write_text("broken")
    broken, few = run(
        "train-recognizer", folders[0], tmp_path / "empty", "-o", tmp_path / "a.npz"
    ).errors
    assert "broken.jpg: not a picture" in broken
    assert "at least 5" in few
    with pytest.raises(ValueError, match="blank"):
        Recognizer.train(*[[np.zeros((9, 9), np.uint8)] * 5] * 2)


@pytest.mark.parametrize("booster", ["adaboost", "quadboost"])
def test_the_larger_class_has_no_head_start(booster):
    labels = np.repeat([1, -1], [10, 90])
    task = BoostingProblem(np.ones((100, 3), np.float32), labels, [np.arange(3)], 0)
    for vote in boost(booster, task).values():
        assert vote.scores(task.distances) == pytest.approx(0, abs=0.05)


def test_a_model_of_format_2_gives_the_scores_that_it_gave(tmp_path):
    """The file is as version 0.2 saved it, with a network cut short to keep it small."""
    then, path = (
        [0.152, 0.807, 0.141, 0.847, 0.141, 0.851],
        Path(__file__).with_name("format-2.npz"),
    )
    Recognizer.load(path).save(tmp_path / "again.npz")
    for recognizer in map(Recognizer.load, (path, tmp_path / "again.npz")):
        scores = [recognizer.predict(photo(seed, seed % 2)[0]).score for seed in range(100, 106)]
        assert scores == pytest.approx(then, abs=0.005)
