import subprocess
import sys
import tracemalloc

import cv2
import numpy as np
import pytest
from helpers import CLIP, ROOT, best_overlaps, pasted, refused, run, texture

from taylorboost.boosting.losses import CLASSIC_NAMES, LOSSES, choose
from taylorboost.compute.threads import run_all
from taylorboost.media.images import read_image, write_image
from taylorboost.media.video import Clip
from tracker import Tracker
from tracker.evaluation.score import Score
from tracker.evaluation.truth import read_truth
from tracker.single.appearance.classifier import Method
from tracker.single.appearance.model import AppearanceModel
from tracker.single.parameters import Parameters
from tracker.single.pose import Pose

GROUND = texture(300, 400, 1, 16) // 2 + 40
THING = texture(60, 60, 2, 9)


def frame_with(box, ground=GROUND):
    return pasted(ground, THING, box)


def follow(boxes, tracker=None, convert=lambda frame: frame):
    tracker = tracker or Tracker()
    tracker.init(convert(frame_with(boxes[0])), boxes[0])
    oks, found = zip(*(tracker.update(convert(frame_with(box))) for box in boxes[1:]))
    return np.array(oks), np.array(found)


@pytest.mark.parametrize(
    "method",
    [
        *((name, order) for name in LOSSES for order in ("quad", "grad")),
        *((name,) for name in CLASSIC_NAMES),
    ],
)
def test_every_method_follows_to_a_fraction_of_a_pixel(method):
    boxes = np.linspace([50.3, 60.7, 40, 40], [150, 110, 40, 40], 30)
    oks, found = follow(boxes, Tracker(*method))
    assert oks.all()
    assert np.abs(found[:, :2] + found[:, 2:] / 2 - boxes[1:, :2] - 20).mean() < 0.6


def test_the_loss_and_the_weighting_change_the_path():
    boxes = np.linspace([50, 60, 40, 40], [150, 110, 40, 40], 12)
    options = [
        {},
        {"loss": "exponential"},
        {"order": "grad"},
        {"weighting": "frozen"},
        {"weighting": "equal"},
    ]
    assert len({follow(boxes, Tracker(**each))[1].tobytes() for each in options}) == len(options)


@pytest.mark.parametrize(
    ("first", "last"), [((30, 30), (120, 120)), ((120, 120), (30, 30)), ((50, 50), (75, 40))]
)
def test_size_and_aspect_follow(first, last):
    sizes = np.geomspace(first, last, 110)
    boxes = np.hstack([(200, 150) - sizes / 2, sizes])
    assert best_overlaps(boxes[-1], follow(boxes)[1][-1]) > 0.75


@pytest.mark.parametrize("code", [cv2.COLOR_BGR2GRAY, cv2.COLOR_BGR2BGRA])
def test_grey_and_bgra_frames(code):
    boxes = np.linspace([50, 60, 140, 140], [110, 90, 140, 140], 15)
    assert follow(boxes, convert=lambda frame: cv2.cvtColor(frame, code))[1][-1] == pytest.approx(
        boxes[-1], abs=3
    )


@pytest.mark.parametrize(
    "box",
    [
        (100.25, 80.5, 30.5, 20.25),
        (100, 80, 2, 70),
        (100, 80, 60, 2),
        (0, 0, 40, 40),
        (-15, 270, 50, 50),
        (0, 0, 400, 300),
        (99, 99, 3, 3),
    ],
)
def test_odd_boxes_are_followed(box):
    scene, tracker = texture(340, 440, 3, 5), Tracker()
    tracker.init(scene[20:320, 20:420], box)
    for shift in range(1, 9):
        ok, found = tracker.update(scene[20:320, 20 - shift : 420 - shift])
    assert ok
    assert found == pytest.approx(np.add(box, (8, 0, 0, 0)), abs=1.2 + 0.02 * max(box[2:]))


@pytest.mark.parametrize("hidden", [GROUND, GROUND * 0, GROUND * 0 + 128])
def test_a_hidden_object_is_lost_unlearned_and_found_elsewhere(hidden):
    follow(np.linspace([50, 60, 40, 40], [70, 60, 40, 40], 20), tracker := Tracker())
    learned = tracker._model.classifier.forest.leaves.copy()
    for _ in range(30):
        ok, box = tracker.update(hidden)
        assert not ok
        assert np.isfinite(box).all()
        assert tracker.confidence < 0.5
    assert (tracker._model.classifier.forest.leaves == learned).all()
    for _ in range(15):
        ok, box = tracker.update(frame_with([310, 220, 40, 40]))
    assert ok
    assert box == pytest.approx([310, 220, 40, 40], abs=2)


def test_a_still_object_keeps_its_box_and_stays_in_sight():
    boxes = np.vstack(
        [np.linspace([50, 60, 60, 40], [150, 90, 60, 40], 40), [[150, 90, 60, 40]] * 150]
    )
    oks, found = follow(boxes)
    assert oks.all()
    assert found[-1] == pytest.approx(boxes[-1], abs=1.5)


def test_an_object_that_comes_back_changed_is_in_sight_again():
    follow(np.linspace([50, 60, 40, 40], [70, 60, 40, 40], 20), tracker := Tracker())
    changed = THING.copy()
    changed[:, 25:] = texture(60, 35, 5, 9)
    for _ in range(10):
        tracker.update(GROUND)
    oks = [tracker.update(pasted(GROUND, changed, (70, 60, 40, 40)))[0] for _ in range(130)]
    assert all(oks[-20:])


def test_repeated_frames_do_not_lose_it():
    assert follow(np.linspace([50, 60, 30, 30], [250, 160, 30, 30], 40).repeat(2, axis=0))[0].all()


def test_frames_may_share_one_buffer():
    boxes, buffer = np.linspace([0, 0, 200, 150], [60, 40, 200, 150], 12), GROUND.copy()

    def reused(frame):
        buffer[:] = frame
        return buffer

    assert (follow(boxes, convert=reused)[1] == follow(boxes)[1]).all()


def test_init_starts_afresh_and_threads_change_nothing():
    boxes = np.array([[50, 60, 20, 20]] * 4 + [[900, 0, 20, 20]] * 12 + [[300, 200, 20, 20]] * 9)
    used = Tracker(threads=3)
    follow(boxes[::-1], used)
    assert (follow(boxes, used)[1] == follow(boxes, Tracker(threads=1))[1]).all()


def test_windows_looked_at_together_score_as_they_do_alone():
    frame = frame_with([50, 60, 40, 40])
    poses = [Pose(x, 80, 40, 40) for x in range(400)]
    locate = AppearanceModel(frame, poses[70], Parameters(), Method(*choose("laplace"))).locate
    alone, together = (
        run_all(lambda pose: locate(frame, pose).window.scores.tobytes(), poses, threads)
        for threads in (1, 4)
    )
    assert alone == together


def test_misuse_is_named():
    with pytest.raises(ValueError, match="init"):
        Tracker().update(GROUND)
    for box, cause in [
        ((400, 0, 9, 9), "outside"),
        ((5, 5, 0, 9), "no size"),
        ((5, 5, np.nan, 9), "no size"),
        ((1, 2, 3), "four"),
        ((0, 0, 1e9, 9), "larger"),
    ]:
        with pytest.raises(ValueError, match=cause):
            Tracker().init(GROUND, box)
    (tracker := Tracker()).init(GROUND, (5, 5, 30, 30))
    with pytest.raises(ValueError, match="400×300 to 400×200"):
        tracker.update(GROUND[:200])


def test_one_of_many_trackers_stays_small():
    def started():
        (tracker := Tracker()).init(frames[0], (50, 60, 40, 40))
        tracker.peek(frames[1], (50, 60, 40, 40))
        tracker.confirm((52, 60, 40, 40))
        tracker.update(frames[1])
        return tracker

    frames = [frame_with([x, 60, 40, 40]) for x in (50, 52)]
    started()
    tracemalloc.start()
    trackers = [started() for _ in range(10)]
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert size / len(trackers) < 300_000


def test_random_frames_and_boxes_give_finite_boxes():
    rng = np.random.default_rng(0)
    for seed in range(80):
        size = np.exp(rng.uniform(0, 6, 2)).astype(int)
        sides = np.minimum(np.exp(rng.uniform(-1, 6, 2)), 3 * size.max())
        (tracker := Tracker()).init(
            texture(*size[::-1], seed) * (seed % 9 > 0),
            (*(rng.random(2) * size - sides / 2), *sides),
        )
        for step in range(4):
            _, box = tracker.update(texture(*size[::-1], seed + step // 2))
            assert np.isfinite(box).all()
            assert 0 <= tracker.confidence <= 1


def test_memory_is_flat():
    frames = [frame_with([50 + x, 60, 40, 40]) for x in (0, 2)]
    tracker = Tracker()
    tracker.init(frames[0], (50, 60, 40, 40))
    tracemalloc.start()
    sizes = []
    for _ in range(3):
        for frame in frames * 100:
            tracker.update(frame)
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[2] - sizes[1] < 10_000


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "1,2,30,40\nnan,nan,nan,nan\n1.5,2,30,40\n"),
        ("a.txt", "\ufeff1\t2\t30\t40\r\n0\t0\t0\t0\r\n\r\n1,5\t2\t30\t40"),
        ("a.txt", "My clip\nx y w h\n1  2 30 40\nNaN NaN NaN NaN\n 1,5 2 30 40 \n"),
        ("a.csv", "Frame;Top;Left;Width;Height\n0;2;1;30;40\n1;;;;\n2;2;1,5;30;40\n"),
        ("a.txt", "1,2,31,2,31,42,1,42\n0,0,0,0,0,0,0,0\n16, 2, 31.5, 20, 16, 42, 1.5, 20\n"),
        ("groundtruth_rect.txt", "2,3,30,40\n0,0,0,0\n2.5,3,30,40\n"),
    ],
)
def test_truth_files_read_alike(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert np.array_equal(
        read_truth(tmp_path / name),
        [[1, 2, 30, 40], [np.nan] * 4, [1.5, 2, 30, 40]],
        equal_nan=True,
    )


def test_damaged_truth_gives_sound_boxes_or_a_clear_error(tmp_path):
    rng = np.random.default_rng(0)
    whole = b"x,y,w,h\n" + b"10.5,20,30,40\n" * 4
    for _ in range(300):
        damaged = np.frombuffer(whole, np.uint8).copy()
        damaged[rng.integers(len(whole), size=2)] = rng.choice(list(b'\0\xff-e,\n"; 9'), 2)
        (tmp_path / "a.txt").write_bytes(damaged.tobytes())
        try:
            truth = read_truth(tmp_path / "a.txt")
        except ValueError as error:
            assert "a.txt" in str(error)
        else:
            assert (np.isnan(truth).all(axis=1) | (truth[:, 2:] > 0).all(axis=1)).all()


def test_figures_on_a_case_worked_by_hand():
    score = Score()
    for truth in ([0, 0, 10, 10], [5, 0, 10, 10], [np.nan] * 4, [50, 0, 10, 10]):
        score.add((0, 0, 10, 10), np.array(truth, float), ok=True)
    assert score.figures() == pytest.approx(
        {"error": 500 / 9, "uncovered": 50, "auc": 27 / 63, "precision": 2 / 3}
        | {"right": 1, "right_not_ok": 0, "wrong": 1, "wrong_ok": 1}
    )


def test_the_readme_command():
    command = [sys.executable, "-m", "tracker.track", "clip.avi", "--loss", "laplace"]
    lines = subprocess.run(
        command, cwd=ROOT / "videos", capture_output=True, text=True, check=True
    ).stdout.splitlines()
    assert len(lines) == 122
    assert lines[-1].startswith("tracking error")
    assert float(lines[-1].split()[2]) < 10


def test_the_first_box_comes_from_the_option_or_a_face_or_a_message(tmp_path, monkeypatch):
    (clip := tmp_path / "a.avi").write_bytes(CLIP.read_bytes())
    ran = run("track", clip, "--format", "json", "--draw", tmp_path / "drawn.mp4")
    assert list(ran.records[0])[:5] == ["frame", "time", "box", "confidence", "ok"]
    assert best_overlaps(read_truth(CLIP.with_suffix(".txt"))[-1], ran.records[-1]["box"]) > 0.7
    assert len(list(Clip(tmp_path / "drawn.mp4"))) == 120
    rows = run("track", CLIP, "--box", "5,6,70,80", "--format", "csv").out.splitlines()
    assert rows[1].startswith("0,0.0,5.0,6.0,70.0,80.0,1.0,1,object,40.0,46.0,")
    assert refused(run("track", clip, "--draw", clip), "not be overwritten")
    write_image(tmp_path / "frames/1.png", GROUND)
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    assert refused(run("track", tmp_path / "frames"), "--box X,Y,W,H")


def test_truth_of_the_wrong_length_is_reported(tmp_path):
    (tmp_path / "short.txt").write_text(
        "".join(CLIP.with_suffix(".txt").read_text().splitlines(True)[:50])
    )
    ran = run("track", CLIP, "--truth", tmp_path / "short.txt", "--format", "json")
    assert (ran.status, len(ran.records)) == (0, 120)
    assert "50 rows for 120 frames" in ran.err
    assert "tracking error" in ran.err


def test_evaluation_reads_the_benchmarks_layouts(tmp_path):
    boxes = np.linspace([50, 60, 40, 40], [64, 60, 40, 40], 8)
    for name, frames, truth, origin in [
        ("otb", "img", "groundtruth_rect", 1),
        ("vot", "color", "groundtruth", 0),
        ("got", "", "groundtruth", 0),
    ]:
        for index, box in enumerate(boxes):
            write_image(tmp_path / name / frames / f"{index}.png", frame_with(box))
        np.savetxt(
            tmp_path / name / f"{truth}.txt", boxes + np.array([origin, origin, 0, 0]), "%g", ","
        )
    rows = run(
        "evaluate-tracker",
        tmp_path,
        "--compare",
        "--format",
        "json",
        "--plot",
        tmp_path / "plot.png",
    ).records
    assert [row["clip"] for row in rows[::5]] == ["got", "otb", "vot", "overall"]
    assert [row["learner"] for row in rows[:5]] == [
        "TangentBoost",
        "LogitBoost",
        "GentleBoost",
        "laplace",
        "cboost",
    ]
    assert rows[0]["error"] == rows[5]["error"] == rows[10]["error"] < 8
    assert read_image(tmp_path / "plot.png").std() > 5
