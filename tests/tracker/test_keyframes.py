"""Keyframes: several objects, both directions, the advice, and measuring."""

import json

import numpy as np
import pytest
from helpers import badge, pasted, refused, run, texture, write_clip

from taylorboost.media import seeking
from taylorboost.media.images import read_image
from taylorboost.media.video import Clip
from taylorboost.vision.boxes import as_boxes, iou
from tracker import follow_keyframes, frames_to_check
from tracker.keyframes import editor
from tracker.keyframes.joining import Run, joined
from tracker.keyframes.keyframe import Keyframe, read_keyframes, write_keyframes

GROUND = texture(160, 320, grain=20) // 3 + 60
STEADY = as_boxes([(20 + 3 * n, 50, 40, 40) for n in range(60)])


def frames_of(*paths, things=None):
    frames = [GROUND] * len(paths[0])
    for path, thing in zip(paths, things or [badge()] * len(paths)):
        frames = [pasted(frame, thing, box) for frame, box in zip(frames, path)]
    return frames


def overlaps(path, truth):
    return iou(as_boxes([point.box for point in path]), truth)


def typed(frame, box, name=""):
    return f"{name}{frame}:" + ",".join(f"{value:g}" for value in box)


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_clip(tmp_path_factory.mktemp("clip") / "a.mp4", frames_of(STEADY))


def changing_object():
    """From frame 30 on it looks quite different, and lies elsewhere."""
    truth = STEADY + np.outer(np.arange(60) >= 30, (0, 55, 0, 0))
    return frames_of(truth[:30]) + frames_of(truth[30:], things=[texture(48, 48, 5, 12)]), truth


def test_one_keyframe_is_followed_back_to_the_start_and_on_to_the_end():
    [path] = follow_keyframes(frames_of(STEADY), {40: STEADY[40]}).values()
    assert [point.frame for point in path] == list(range(60))
    assert overlaps(path, STEADY).min() > 0.8
    assert path[40].box == tuple(STEADY[40])
    assert [point.frame for point in path if point.is_keyframe] == [40]


def test_a_keyframe_where_it_is_asked_for_mends_the_path():
    frames, truth = changing_object()
    [path] = follow_keyframes(frames, {0: truth[0]}).values()
    assert overlaps(path, truth)[30:].mean() < 0.7
    asked = frames_to_check(path)[0]
    assert asked >= 30
    [path] = follow_keyframes(frames, {0: truth[0], asked: truth[asked]}).values()
    assert overlaps(path, truth).min() > 0.7
    assert all(point.ok for point in path)


def test_runs_are_averaged_where_they_agree_and_exchanged_where_one_has_slipped():
    ahead, behind = STEADY + np.array([2, 0, 0, 0]), STEADY - np.array([2, 0, 0, 0])
    ahead[35:, 1], behind[:20, 1] = 110, 0
    runs = (Run(boxes, np.ones(60), np.full(60, 5.0)) for boxes in (ahead, behind))
    path, errors = joined(*runs)
    assert iou(path.boxes, STEADY).min() > 0.9
    assert np.abs(path.boxes[29:31, 0] - STEADY[29:31, 0]).max() < 0.1
    assert errors[20:35].max() < min(errors[:20].min(), errors[35:].min())


def test_two_objects_that_look_alike_cross_without_merging():
    back = STEADY[::-1] + np.array([0, 6, 0, 0])
    paths = follow_keyframes(frames_of(STEADY, back), {"a": {0: STEADY[0]}, "b": {0: back[0]}})
    assert overlaps(paths["a"], STEADY)[-10:].min() > 0.7
    assert overlaps(paths["b"], back)[-10:].min() > 0.7


def test_rows_have_names_centres_and_speeds_in_pixels_or_metres(clip, tmp_path):
    boxes = "--box", typed(30, STEADY[30], "ball="), "--box", typed(0, (250, 110, 40, 40), "=1+1=")
    rows = run("track", clip, *boxes, "--format", "json").records
    assert [(row["frame"], row["name"]) for row in rows[:3]] == [
        (0, "ball"),
        (0, "=1+1"),
        (1, "ball"),
    ]
    assert len(rows) == 120
    assert rows[60]["centre"] == [130, 70]
    assert np.median([row["speed"] for row in rows[::2]]) == pytest.approx(30, rel=0.05)
    scaled = "--scale", "0,0,60,80,2m", "--plot", tmp_path / "paths.png", "--format", "csv"
    lines = run("track", clip, *boxes, *scaled).out.splitlines()
    *_, name, x, y, speed, unit = lines[61].split(",")
    assert (name, float(x), float(y), unit) == ("ball", 2.6, 1.4, "m")
    assert float(speed) == pytest.approx(0.6, rel=0.15)
    assert ",=1+1," not in lines[2]
    assert read_image(tmp_path / "paths.png").std() > 5


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--box 60:1,1,20,20", "the last frame is 59"),
        ("--box 1,1,20,20 --box 9,9,20,20", "two boxes in frame 0"),
        ("--box 9:400,1,20,20", "outside"),
        ("--box =1,1,20,20", "a name"),
        ("--box 1,1,20,20 --scale 5,5,5,5,1", "two points apart"),
        ("--keyframes missing.csv", "missing.csv"),
    ],
)
def test_bad_options_are_refused(clip, options, cause):
    assert refused(run("track", clip, *options.split()), cause)


@pytest.mark.parametrize("keyframes", [{}, {"a": (1, 2, 3, 4)}, {-1: (1, 2, 3, 4)}, {0: (1, 2)}])
def test_bad_keyframes_are_refused(keyframes):
    with pytest.raises(ValueError, match="keyframe"):
        follow_keyframes([GROUND], keyframes)


def test_a_table_of_keyframes_is_read_as_people_save_it(tmp_path):
    keyframes = [Keyframe(0, (1.5, 2, 30, 40), "=Ball, red"), Keyframe(7, (5, 6, 7, 8), "Zoë")]
    write_keyframes(path := tmp_path / "a.csv", keyframes)
    assert read_keyframes(path) == keyframes
    path.write_text("My boxes\r\n\r\nFrame;X;Y;Width;Height\r\n;;;;\r\n7;1,5;2;30;40\r\n")
    assert read_keyframes(path) == [Keyframe(7, (1.5, 2, 30, 40))]


@pytest.mark.parametrize("chunk", [1, 7, 20, 60, 100])
def test_frames_are_the_same_in_any_order(clip, monkeypatch, chunk):
    monkeypatch.setattr(seeking, "_CHUNK_BYTES", chunk * GROUND.nbytes)
    frames, seekable = list(Clip(clip)), seeking.SeekableClip(Clip(clip))
    for index in (45, *range(59, 30, -3), 0, 59, 21):
        assert seekable[index][1:] == frames[index][1:]
        assert (seekable[index].image == frames[index].image).all()
    assert len(list(seekable)) == 60
    with pytest.raises(IndexError):
        seekable[60]


class ScriptedWindow:
    """Each step is a key, or the corners of a drag."""

    def __init__(self, steps):
        self.steps = iter(steps)

    def show(self, image):
        pass

    close = on_mouse = lambda self, listener=None: setattr(self, "listener", listener)

    def key(self, seconds=None):
        if seconds is None:
            return ""
        if isinstance(step := next(self.steps), str):
            return step
        self.listener(editor.cv2.EVENT_LBUTTONDOWN, *step[:2])
        self.listener(editor.cv2.EVENT_LBUTTONUP, *step[2:])
        return ""


def test_a_dragged_keyframe_is_saved_and_repeats_the_run_without_a_window(tmp_path, monkeypatch):
    frames, truth = changing_object()
    clip, (x, y) = write_clip(tmp_path / "a.mp4", frames), truth[41, :2].astype(int)
    steps = ["", " ", *"ccccdaa", (9, 9, 60, 60), "x", "d", (x + 40, y + 40, x, y), "n", "\r"]
    monkeypatch.setattr("tracker.keyframes.job.Display", lambda: ScriptedWindow(steps))
    (earlier := tmp_path / "a.mp4.keyframes.csv").write_text("of another object")
    ran = run("track", clip, "--box", typed(0, truth[0]), "--show", "--format", "json")
    saved = tmp_path / "a.mp4.keyframes-2.csv"
    assert f"--keyframes {saved}" in ran.err
    assert earlier.read_text() == "of another object"
    assert [each.frame for each in read_keyframes(saved)] == [0, 41]
    assert iou(as_boxes([row["box"] for row in ran.records]), truth).min() > 0.7
    assert run("track", clip, "--keyframes", saved, "--format", "json").out == ran.out


def test_quitting_the_window_gives_the_rows_so_far(clip, monkeypatch):
    monkeypatch.setattr("tracker.keyframes.job.Display", lambda: ScriptedWindow(["", "", "q"]))
    ran = run("track", clip, "--box", typed(0, STEADY[0]), "--show", "--format", "json")
    assert ran.status == 130
    assert [json.loads(line)["frame"] for line in ran.out.splitlines()] == [0, 1, 2]
