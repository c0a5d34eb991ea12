import errno
import os
import subprocess
import sys

import numpy as np
import pytest
from helpers import CLIP, ROOT, badge, best_overlaps, pasted, refused, run, texture, write_clip

from detector import Detector
from detector.annotations import read_dataset
from taylorboost.media.images import read_image
from taylorboost.media.video import Frame
from tracker import Track, Tracks
from tracker.teaching import labels
from tracker.teaching.frames import TaughtFrame
from tracker.teaching.job import EFFORT
from tracker.teaching.lookalikes import with_lookalikes
from tracker.view.learner import LiveTeacher


def test_one_box_teaches_a_model_and_corrected_labels_are_kept(tmp_path):
    boxes = [(20 + 3 * n, 50 + 20 * np.sin(n / 6), 40, 40) for n in range(40)]
    scene = texture(160, 220, grain=14) // 2 + 50
    images = [scene if 20 <= n < 26 else pasted(scene, badge(), b) for n, b in enumerate(boxes)]
    command = "teach", write_clip(tmp_path / "a.mp4", images), "-o", tmp_path / "badge.npz"
    ran = run(*command, "--box", "2:" + ",".join(map(str, boxes[2])), "--effort", 0.1)
    assert ran.status == 0, ran.err
    elsewhere = pasted(texture(160, 220, seed=5, grain=14) // 2 + 50, badge(), (150, 90, 44, 44))
    found = Detector.load(tmp_path / "badge.npz").detect(elsewhere)
    assert found.labels.tolist() == ["badge"]
    assert best_overlaps((150, 90, 44, 44), found.boxes) > 0.6

    labelled = [
        scene for scene in read_dataset(tmp_path / "badge.labels").scenes if "frame-" in scene.name
    ]
    numbers = [int(scene.source.stem.split("-")[1]) for scene in labelled]
    assert len(numbers) > 20
    assert not {0, 1, *range(20, 26)} & set(numbers)
    assert all(best_overlaps(boxes[n], s.boxes) > 0.6 for n, s in zip(numbers, labelled))
    assert not any(len(scene.ignored) for scene in labelled)
    assert read_image(tmp_path / "badge.review.jpg").shape[1] > 1000
    kept_back = [n for n, s in zip(numbers, labelled) if s.source.parent.name == "kept-back"]
    assert sorted(kept_back) == sorted(numbers)[-len(kept_back) :]
    notes = Detector.load(tmp_path / "badge.npz").models[0].notes
    assert notes["held_out_objects"] == len(kept_back)  # so no collage counts
    with (tmp_path / "badge.labels/boxes.csv").open("a") as file:
        file.write("frames/frame-2.jpg,1,1,30,30,badge\n")
    assert refused(run(*command, "--box", "1,1,30,30"), "not as teaching left it")


def test_a_look_alike_without_a_box_is_ignored(tmp_path):
    twin = (165, 110, 42, 42)
    scene = pasted(texture(160, 220, grain=14) // 2 + 50, badge(), twin)
    boxes = np.array([[[20.0 + 6 * n, 30 + n, 40, 40]] for n in range(12)])
    frames = [
        TaughtFrame(str(n), pasted(scene, badge(), box[0]), box) for n, box in enumerate(boxes)
    ]
    marked = with_lookalikes(frames, {"effort": EFFORT, "threads": 1})
    labels.write_set(tmp_path, marked, "badge")
    scenes = read_dataset(tmp_path).scenes
    assert [len(each.boxes) for each in scenes] == [1] * 12
    ignored = np.vstack([each.ignored for each in scenes])
    assert len(ignored) >= 10
    assert best_overlaps(ignored, twin).min() > 0.5


def examples(*names):
    return [TaughtFrame(f"frames/{name}", badge(), np.array([[4.0, 4, 40, 40]])) for name in names]


def frames_in(folder):
    return [scene.source.stem for scene in read_dataset(folder).scenes]


@pytest.mark.parametrize("step", ["write_lines", "Path.rename", "shutil.rmtree"])
def test_labels_can_be_written_again_after_a_kill(tmp_path, step):
    labels.write_labels(folder := tmp_path / "a.labels", examples("first"), "a")
    program = f"""
import os, pathlib, numpy
from tracker.teaching import labels
real = labels.{step}
def killed(*arguments, **options):
    real(*arguments, **options)
    if any(pathlib.Path({str(tmp_path)!r}).glob(".a.labels.*/")):
        os._exit(9)
labels.{step} = killed
example = labels.TaughtFrame("frames/second", numpy.zeros((9, 9, 3), "uint8"), numpy.ones((1, 4)))
labels.write_labels(pathlib.Path({str(folder)!r}), [example], "a")
"""
    assert subprocess.run([sys.executable, "-c", program], cwd=ROOT, check=False).returncode == 9
    labels.write_labels(folder, examples("third"), "a")
    assert frames_in(folder) == ["third"]
    assert list(tmp_path.iterdir()) == [folder]


def test_a_full_disk_leaves_the_earlier_labels(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    labels.write_labels(folder := tmp_path / "a.labels", examples("first"), "a")
    with monkeypatch.context() as patch:
        patch.setattr(labels, "write_lines", full)
        with pytest.raises(ValueError, match=r"a\.labels: cannot be written: No space"):
            labels.write_labels(folder, examples("second"), "a")
    assert (frames_in(folder), list(tmp_path.iterdir())) == (["first"], [folder])
    labels.write_labels(folder, examples("third"), "a")
    assert frames_in(folder) == ["third"]


def test_what_cannot_teach_is_refused(tmp_path, monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    output, box = ("-o", tmp_path / "a.npz"), "207,117,66,66"
    assert refused(run("teach", CLIP, *output), "--box")
    assert refused(run("teach", CLIP, CLIP, *output, "--box", box), "for each of the 2 clips")
    assert refused(run("teach", CLIP, *output, "--box", f"115:{box}"), "12 are needed")
    assert refused(run("teach", CLIP, *output, "--box", f"500:{box}"), "ends at 119")
    assert refused(run("teach", CLIP, "-o", tmp_path / "a.pt", "--box", box), ".npz")
    assert not any(tmp_path.iterdir())


def test_the_live_view_teaches_the_sure_frames_since_the_drag(tmp_path, monkeypatch):
    taught = []
    monkeypatch.setattr(
        "tracker.teaching.job.learn", lambda examples, *_, **__: taught.extend(examples)
    )
    learner = LiveTeacher(threads=1)
    learner.learn(tmp_path / "a.npz")
    assert "DRAG" in learner.state
    learner.restart(dragged=1)
    for number, confidence in enumerate((0.9, 0.1, 0.8)):
        dragged = Track(2, (4, 4, 20, 20), confidence, "object", False, -1)
        learner.watch(
            Frame(badge(), number, 0), Tracks([Track(1, (0, 0, 9, 9), 1, "face", True), dragged])
        )
    learner.learn(tmp_path / "a.npz")
    learner._thread.join()
    assert [(each.name, each.boxes.tolist()) for each in taught] == [
        (f"frames/frame-{n}", [[4, 4, 20, 20]]) for n in (0, 2)
    ]
    assert [learner.take_model(), learner.take_model()] == [tmp_path / "a.npz", None]
