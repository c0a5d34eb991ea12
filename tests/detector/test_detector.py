import json
import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
import pytest
from helpers import FACES, PHOTO, best_overlaps, texture

from detector import Detections, Detector
from detector.annotations.scenes import Scene
from detector.evaluation.metrics import Curve, match
from taylorboost.storage.modelfile import SHIPPED
from taylorboost.vision.boxes import as_boxes

FORMAT_1 = Path(__file__).with_name("format-1.npz")
"""The first trees of the face model of version 0.1, as that version saved them."""


def test_it_finds_the_faces_best_first(faces):
    found = faces.detect(PHOTO)
    assert len(found) == len(FACES)
    assert best_overlaps(FACES, found.boxes).min() > 0.75
    assert (np.diff(found.scores) < 0).all()
    assert 0.5 < found.scores.min() < found.scores.max() < 1
    assert found.xyxy[:, 2:] - found.xyxy[:, :2] == pytest.approx(found.boxes[:, 2:])


@pytest.mark.parametrize("threads", [1, 3])
def test_a_list_of_pictures_gives_a_list(faces, photo, threads):
    images = [PHOTO, photo[:200], np.zeros((9, 9), np.uint8), PIL.Image.open(PHOTO)]
    detector = Detector(faces.models, threads)
    alone = [faces.detect(image, threshold=0.3).boxes.tolist() for image in images]
    assert [found.boxes.tolist() for found in detector.detect(images, threshold=0.3)] == alone
    assert detector.detect([]) == []
    with pytest.raises(ValueError, match="not list"):
        detector.detect([PHOTO, [PHOTO]])


def test_supervision_draws_each_class_in_its_own_colour(photo):
    supervision = pytest.importorskip("supervision")
    detector = Detector.load(["car", "face"])
    found = detector.detect(photo)
    assert detector.names == ("car", "face")
    assert [detector.names[number] for number in found.class_id] == found.labels.tolist()
    faces = found[found.class_id == 1]
    drawn = supervision.BoxAnnotator().annotate(np.zeros_like(photo), faces.to_supervision())
    colours = [tuple(drawn[int(y), int(x + w / 2)]) for x, y, w, _ in faces.boxes]
    assert colours == [supervision.ColorPalette.DEFAULT.by_idx(1).as_bgr()] * len(FACES)
    assert len(found[:0].to_supervision()) == 0


def test_every_form_of_a_picture_gives_the_same(faces, photo):
    read_only = photo.copy()
    read_only.flags.writeable = False
    forms = [
        cv2.cvtColor(photo, cv2.COLOR_BGR2BGRA),
        np.asfortranarray(photo),
        photo.repeat(2, axis=1)[:, ::2],
        photo / 255,
        read_only,
        PIL.Image.fromarray(photo[..., ::-1]),
    ]
    for form in forms:
        assert faces.detect(form).boxes == pytest.approx(faces.detect(photo).boxes)


def test_grey_photos(faces, photo):
    assert (
        best_overlaps(FACES, faces.detect(cv2.cvtColor(photo, cv2.COLOR_BGR2GRAY)).boxes).min()
        > 0.75
    )


def test_sizes_select_and_enlarge(faces, photo):
    assert sorted(faces.detect(photo, min_size=60, max_size=75).boxes[:, 3]) == pytest.approx(
        [64, 80], abs=8
    )
    small = cv2.resize(photo, None, fx=0.45, fy=0.45, interpolation=cv2.INTER_AREA)
    assert best_overlaps(0.45 * FACES, faces.detect(small, min_size=12).boxes).min() > 0.6


@pytest.mark.parametrize(
    "margins", [(0, 0, 0, 0), (0, 0, 200, 150), (80, 100, 0, 0), (-8, 40, 90, 90)]
)
def test_a_face_at_the_border_or_filling_the_frame(faces, photo, margins):
    x, y, width, height = FACES[0].astype(int)
    left, top, right, bottom = margins
    part = photo[y - top : y + height + bottom, x - left : x + width + right]
    found = faces.detect(part)
    assert best_overlaps([left, top, width, height], found.boxes)[0] > 0.6
    assert found.xyxy.min() >= 0


def test_tiles_leave_no_seams(faces, photo):
    assert len(faces.detect(np.tile(photo, (4, 5, 1)))) == 20 * len(FACES)


@pytest.mark.parametrize(
    "shape", [(1, 1), (1, 900), (900, 1), (10, 10, 3), (2, 2, 4), (200, 300, 1)]
)
def test_nothing_to_find(faces, shape):
    found = faces.detect(np.full(shape, 90, np.uint8), min_size=4)
    assert (found.boxes.shape, found.xyxy.shape, found.scores.shape) == ((0, 4), (0, 4), (0,))


def test_odd_shapes_and_sizes_give_boxes_inside_the_picture():
    rng = np.random.default_rng(0)
    detector = Detector.load(["face", "car", "pedestrian"], threads=2)
    for seed in range(60):
        height, width = np.exp(rng.uniform(0, 6.3, 2)).astype(int)
        found = detector.detect(
            texture(height, width, seed), np.exp(rng.uniform(2.3, 5)), threshold=0
        )
        assert (found.xyxy >= 0).all()
        assert (found.xyxy <= np.array([width, height] * 2) + 1e-6).all()


def test_several_models_on_one_pyramid_find_what_each_does_alone(faces):
    together = Detector.load(["pedestrian", "face"]).detect(PHOTO)
    assert together[together.labels == "face"].boxes == pytest.approx(
        faces.detect(PHOTO).boxes, abs=1.5
    )


def boxes_on_two_threads(_=None):
    return Detector.load(threads=2).detect(PHOTO, threshold=0).boxes.tolist()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_threads_and_forks_change_nothing(faces):
    alone = faces.detect(PHOTO, threshold=0).boxes.tolist()
    shared = Detector.load(threads=3)
    with ThreadPoolExecutor(6) as pool:
        assert (
            list(pool.map(lambda _: shared.detect(PHOTO, threshold=0).boxes.tolist(), range(24)))
            == [alone] * 24
        )
    if "fork" not in multiprocessing.get_all_start_methods():
        pytest.skip("threads pass, and this system has no fork")
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map_async(boxes_on_two_threads, range(2)).get(60) == [alone] * 2


@pytest.mark.parametrize(
    ("image", "options", "cause"),
    [
        (None, {}, "NoneType"),
        (np.zeros((0, 5, 3)), {}, "empty"),
        (np.zeros((5, 5, 2)), {}, "grey, BGR"),
        (np.full((5, 5), np.nan), {}, "NaN"),
        (np.broadcast_to(np.uint8(0), (20_000, 20_000)), {}, "limit"),
        ("nowhere.jpg", {}, "no such file"),
        (PHOTO, {"min_size": 0}, "min_size"),
        (PHOTO, {"min_size": float("nan")}, "min_size"),
        (PHOTO, {"min_size": 50, "max_size": 40}, "larger"),
        (PHOTO, {"threshold": 2}, "threshold"),
    ],
)
def test_bad_arguments(faces, image, options, cause):
    with pytest.raises(ValueError, match=cause):
        faces.detect(image, **options)


def test_a_saved_model_opens_whole(faces, tmp_path):
    faces.models[0].save(tmp_path / "copy.npz")
    assert (
        Detector.load(tmp_path / "copy.npz").detect(PHOTO).scores == faces.detect(PHOTO).scores
    ).all()


def test_a_model_of_format_1_gives_the_boxes_that_it_gave(tmp_path):
    then = [
        [339.484, 96.354, 64.935, 64.935, 0.813],
        [635.398, 44.097, 30.633, 30.633, 0.800],
        [332.553, 301.117, 36.470, 36.470, 0.785],
        [89.958, 117.189, 102.359, 102.359, 0.781],
        [520.170, 178.130, 81.120, 81.120, 0.768],
    ]
    Detector.load(FORMAT_1).models[0].save(tmp_path / "again.npz")
    for path in (FORMAT_1, tmp_path / "again.npz"):
        found = Detector.load([path, "car"]).detect(PHOTO)
        found = found[found.labels == "face"]
        assert np.column_stack([found.boxes, found.scores]) == pytest.approx(
            np.array(then), abs=0.05
        )


def test_damaged_model_files_are_refused_or_harmless(faces, tmp_path):
    rng = np.random.default_rng(0)
    whole = (SHIPPED / "face.npz").read_bytes()
    path = tmp_path / "model.npz"
    for trial in range(40):
        damaged, place = bytearray(whole), rng.integers(1, len(whole))
        damaged[place] ^= 1 << rng.integers(8)
        path.write_bytes(whole[:place] if trial % 2 else damaged)
        try:
            loaded = Detector.load(path)
        except ValueError as error:
            assert "model.npz" in str(error)
        else:
            assert (loaded.detect(PHOTO).scores == faces.detect(PHOTO).scores).all()


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("0.verifier.features", lambda a: a + 20, "features"),
        ("0.proposer.features", lambda a: -a, "features"),
        ("0.proposer.thresholds", lambda a: a[:-1], "thresholds"),
        ("0.proposer.window", lambda a: a * 100, "window"),
        ("0.verifier.leaves", lambda a: a * np.nan, "leaves"),
        ("learned.proposer.features", lambda a: a + np.eye(13, dtype=a.dtype)[0] * 6, "features"),
        ("learned.verifier.window", lambda a: a + 1, "window"),
        ("network.layers", lambda a: a + np.eye(9, dtype=a.dtype)[4], "layer"),
        ("crop_network.layers", lambda a: a * (1 - np.eye(9, dtype=a.dtype)[8]), "cannot take"),
        ("network.peaks", lambda a: a[1:], "peaks"),
        ("learned.verifier.slopes", lambda a: a[1:], "slopes"),
        ("network.weights", lambda a: a[1:], "weights"),
        ("0.verifier.floors", lambda a: a.astype(object), "damaged"),
        (
            "header",
            lambda a: np.frombuffer(
                json.dumps(json.loads(a.tobytes()) | {"version": 99}).encode(), "u1"
            ),
            "upgrade",
        ),
    ],
)
def test_altered_models_are_refused(tmp_path, name, change, cause):
    arrays = dict(np.load(FORMAT_1 if name.startswith("0") else SHIPPED / "everyday.npz"))
    np.savez(tmp_path / "model.npz", **arrays | {name: change(arrays[name])})
    with pytest.raises(ValueError, match=cause):
        Detector.load(tmp_path / "model.npz")


def test_figures_on_a_case_worked_by_hand():
    scene = Scene(
        PHOTO,
        as_boxes([[0, 0, 10, 10], [20, 0, 10, 10], [40, 0, 10, 10]]),
        as_boxes([60, 0, 30, 30]),
    )
    # A hit, an ignored find, the first object again, and a hit.
    boxes = as_boxes([[0, 0, 10, 10], [65, 5, 9, 9], [1, 0, 10, 10], [21, 0, 10, 10]])
    curve = Curve.of(
        [
            match(
                scene,
                Detections(boxes, np.array([0.9, 0.8, 0.7, 0.6]), np.full(4, ""), np.zeros(4, int)),
            )
        ]
    )
    assert curve.average_precision() == pytest.approx(1 / 3 + 1 / 3 * 2 / 3)
    assert (curve.recall_at(0.1), curve.recall_at(1)) == pytest.approx((1 / 3, 2 / 3))
    assert curve.log_average_miss_rate() == pytest.approx(((2 / 3) ** 8 / 3) ** (1 / 9))
    assert curve.at_threshold(0.65) == pytest.approx((1 / 2, 1 / 3))
