import csv
import dataclasses
import io
import itertools
import logging
from unittest import mock

import cv2
import numpy as np
import pytest
import supervision
from helpers import CROWD, ROOT, badge, best_overlaps, pasted, refused, run, texture, write_clip

from detector import Detector
from taylorboost.media.video import Clip, Frame
from taylorboost.vision.boxes import as_boxes, iou
from taylorboost.vision.flow import Thumbnail
from tracker import Counter, MultiTracker, follow_clip
from tracker.multiple.linking.pairing import best_pairs, near_pairs
from tracker.multiple.offline import OfflineTracker
from tracker.multiple.scanning import Scanner
from tracker.multiple.tracks import as_detections

TRUTH = np.loadtxt(ROOT / "videos/crowd-mot.txt", delimiter=",")[:, 2:6].reshape(-1, 3, 4)
TRUTH[..., :2] -= 1


def numbers_of_each_face(frames):
    numbers = [[], [], []]
    for truth, (ids, boxes) in zip(TRUTH, frames):
        overlaps = iou(truth[:, None], as_boxes(boxes))
        for face, own in zip(numbers, overlaps):
            face += [ids[own.argmax()]] if own.max(initial=0) > 0.6 else []
    return numbers


def assert_steady(frames):
    numbers = numbers_of_each_face(frames)
    assert sorted(each for face in numbers for each in set(face)) == [1, 2, 3]
    assert min(map(len, numbers)) > 90


@pytest.mark.parametrize("every", [1, 4])
def test_numbers_survive_a_crossing(every):
    tracker = MultiTracker(detect_every=every)
    frames = (tracker.update(frame.image) for frame in Clip(CROWD))
    assert_steady([([t.id for t in tracks], [t.box for t in tracks]) for tracks in frames])


def test_the_tracker_carries_objects_through_misses_and_dead_tracks_end():
    class Blinking(Detector):
        is_blind = False

        def detect(self, *arguments):
            return super().detect(*arguments)[: 0 if self.is_blind else None]

    tracker = MultiTracker(detector := Blinking.load("face"), scan_all=True)
    for frame in itertools.islice(Clip(CROWD), 30):
        detector.is_blind = frame.number >= 22
        tracks = tracker.update(frame.image)
    assert best_overlaps(TRUTH[29], [track.box for track in tracks]).min() > 0.7
    assert not any(track.detected for track in tracks)
    for _ in range(60):
        tracks = tracker.update(frame.image * 0)
    assert tracks == tracker.associator.tracklets == []


def test_numbers_survive_a_change_of_frame_size():
    tracker, frames = MultiTracker(), []
    for frame in Clip(CROWD):
        scale = (1.5, 1.25) if 20 <= frame.number < 40 else (1, 1)
        tracks = tracker.update(cv2.resize(frame.image, None, fx=scale[0], fy=scale[1]))
        frames.append(([t.id for t in tracks], [np.divide(t.box, scale * 2) for t in tracks]))
    assert_steady(frames)


def test_the_commands_formats_agree(tmp_path):
    records = run("multi", CROWD, "--format", "json", "--draw", tmp_path / "a.mp4").records
    assert_steady(
        [([t["id"] for t in r["tracks"]], [t["box"] for t in r["tracks"]]) for r in records]
    )
    assert len(list(Clip(tmp_path / "a.mp4"))) == 120
    rows = np.array([[r["frame"], t["id"], *t["box"]] for r in records for t in r["tracks"]])
    mot = np.loadtxt(io.StringIO(run("multi", CROWD).out), delimiter=",")
    assert mot[:, :6] == pytest.approx(rows + np.array([1, 0, 1, 1, 0, 0]))
    table = csv.DictReader(io.StringIO(run("multi", CROWD, CROWD).out))
    assert [float(row["x"]) for row in table] == rows[:, 2].tolist() * 2
    assert refused(run("multi", CROWD, CROWD, "--format", "mot"), "one clip")


def test_a_stopped_run_keeps_every_blurred_frame(tmp_path, monkeypatch):
    frames, update = itertools.count(), MultiTracker.observe

    def update_until_stopped(tracker, *arguments, **options):
        if tracker.source.model and next(frames) == 11:  # hiding's own tracker has no model
            raise KeyboardInterrupt
        return update(tracker, *arguments, **options)

    monkeypatch.setattr(MultiTracker, "observe", update_until_stopped)
    assert run("multi", CROWD, "--blur", tmp_path / "a.mp4").status == 130
    assert len(list(Clip(tmp_path / "a.mp4"))) == 12


def walkers(places, colours=((40, 40, 200), (200, 160, 40)), scene=None):
    """A frame with a coloured figure at each x that is not None, and their boxes."""
    image = texture(160, 480, grain=14) // 4 + 90 if scene is None else scene.copy()
    boxes = [(x, 50, 24, 60) for x in places if x is not None]
    for x, colour in zip(places, colours):
        if x is not None:
            cv2.rectangle(image, (round(x), 50, 24, 60), colour, cv2.FILLED)
    return image, boxes


def test_colours_tell_who_turned_back_while_both_were_hidden():
    tracker, numbers = MultiTracker(None), []
    for step in range(70):
        away = 1.0 * abs(step - 35)
        tracks = tracker.update(
            *walkers([None] * 2 if 25 < step < 45 else [228 - away, 240 + away])
        )
        numbers.append([track.id for track in sorted(tracks, key=lambda track: track.box)])
    assert numbers[-1] == numbers[5] == [1, 2]


def test_numbers_survive_a_camera_that_jerks():
    scene, tracker = texture(160, 900, grain=10), MultiTracker(None)
    for step in range(24):
        pan = 100 + 22 * (step // 4 % 2)
        image, boxes = walkers([300, 330], [(40, 40, 200)] * 2, scene)
        tracks = tracker.update(image[:, pan : pan + 480], np.subtract(boxes, (pan, 0, 0, 0)))
        assert {t.id: round(t.box[0] + pan, -1) for t in tracks} == {1: 300, 2: 330}


def painted_boxes(image):
    """Someone's own detector, which finds what has a strong colour."""
    _, _, boxes, _ = cv2.connectedComponentsWithStats((np.ptp(image, axis=2) > 90).astype(np.uint8))
    return [(*box[:4], 0.9) for box in boxes[1:] if box[4] > 50]


def test_any_function_gets_its_gaps_filled_and_a_passing_false_alarm_dropped(tmp_path):
    images = [walkers([None if 40 <= step < 70 else 20 + 2 * step])[0] for step in range(200)]
    for step in (9, 10):
        images[step][5:35, 400:420] = (0, 0, 255)
    moments = list(follow_clip(write_clip(tmp_path / "a.mp4", images), MultiTracker(painted_boxes)))
    assert [moment.frame for moment in moments] == list(range(200))
    for step, _, _, [track] in moments:
        assert (track.id, track.detected) == (1, not 40 <= step < 70)
        assert track.box == pytest.approx((20 + 2 * step, 50, 24, 60), abs=1.5)


def test_a_clip_keeps_the_objects_that_were_added(tmp_path):
    boxes = [(20 + 2 * step, 50, 40, 40) for step in range(20)]
    images = [pasted(walkers([])[0], badge(), box) for box in boxes]
    tracker = MultiTracker(lambda _: [])
    number = tracker.add(images[0], boxes[0])
    *_, last = follow_clip(write_clip(tmp_path / "a.mp4", images), tracker)
    assert [track.id for track in last.tracks] == [number]
    assert last.tracks[0].box == pytest.approx(boxes[-1], abs=3)


def crossings_of_traffic(rate, speed, colours, headway=3.0):
    """Cars of 40×20 pixels, which pass one after the other at so many pixels a second."""
    road, frames = np.full((90, 960, 3), 120, np.uint8), []
    for number in range(round((headway * len(colours) + 960 / speed) * rate)):
        frames.append(Frame(road.copy(), number, number / rate))
        for car, colour in enumerate(colours):
            x = round((number / rate - car * headway) * speed) - 40
            cv2.rectangle(frames[-1].image, (x, 40, 40, 20), colour, cv2.FILLED)
    counter = Counter([(480, 0, 480, 90)])
    for moment in OfflineTracker(MultiTracker(painted_boxes)).follow(frames):
        counter.update(moment.tracks, moment.time)
    counter.finish()
    return counter.crossings


@pytest.mark.parametrize(("rate", "speed"), [(1, 45), (1, 130), (2, 250), (5, 250), (25, 1000)])
def test_look_alikes_count_once_each_however_far_they_move_between_frames(rate, speed):
    crossings = crossings_of_traffic(rate, speed, [(40, 40, 200)] * 5, headway=max(400 / speed, 1))
    assert crossings == {("line 1", "right", "object"): 5}


def test_detections_that_cannot_be_linked_are_reported(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("tracker"), "propagate", True)
    assert not crossings_of_traffic(1, 1300, [(40, 40, 200)] * 12, headway=2.7)
    assert "could not be linked" in caplog.text


def test_a_class_that_wavers_gives_one_track_of_one_class():
    online, offline, moments, ids = (
        MultiTracker(None),
        OfflineTracker(MultiTracker(None)),
        [],
        set(),
    )
    for step in range(60):
        image, [box] = walkers([20 + 5 * step])
        rows = [(*box, 0.9, 7 if step % 15 < 5 else 2), (*box, 0.5, 5)]
        ids |= {track.id for track in online.update(image, rows, time=step / 10)}
        moments += offline.add(Frame(image, step, step / 10), detections=rows)
    assert ids == {1}
    assert [[(t.id, t.label) for t in m.tracks] for m in moments + offline.finish()] == [
        [(1, "2")]
    ] * 60


@pytest.mark.parametrize(("rate", "step", "share"), [(30, 1, 1 / 2), (30, 15, 1), (5, 1, 1)])
def test_the_detector_runs_as_often_as_times_and_speeds_require(rate, step, share):
    detect = mock.Mock(side_effect=painted_boxes)
    tracker = MultiTracker(detect)
    for number in range(30):
        [track] = tracker.update(walkers([10 + step * number])[0], time=number / rate)
    assert track.box[0] == pytest.approx(10 + step * 29, abs=1.5)
    assert detect.call_count == pytest.approx(30 * share, abs=2)
    with pytest.raises(ValueError, match="later"):
        tracker.update(badge(), time=0.0)


def test_a_change_of_size_leaves_no_ghost_and_keeps_the_counts(photo):
    scene = pasted(
        np.full((360, 640, 3), 120, np.uint8), photo[70:190, 310:430], (400, 200, 90, 90)
    )
    tracker = MultiTracker()
    for step in range(24):
        zoom = 1 if step < 12 else 1.5
        [track] = tracker.update(cv2.resize(scene, None, fx=zoom, fy=zoom))
        assert (track.id, round(track.box[0] / zoom, -2)) == (1, 400)


def test_detections_from_outside_and_tracks_for_supervision():
    tracker, gate = (
        MultiTracker(None),
        supervision.LineZone(*map(supervision.Point, (200, 200), (0, 160))),
    )
    assert len(tracker.update(walkers([])[0], []).to_supervision()) == 0
    for step in range(40):
        image, [(x, y, width, height)] = walkers([120 + 4 * step])
        found = supervision.Detections(
            np.array([[x, y, x + width, y + height]], float),
            confidence=np.array([0.4]),
            class_id=np.array([7]),
            data={"class_name": np.array(["dog"])},
        )
        converted = (tracks := tracker.update(image, found)).to_supervision()
        gate.trigger(converted)
    assert [(track.id, track.label, track.class_id) for track in tracks] == [(1, "dog", 7)]
    assert gate.in_count + gate.out_count == 1
    for annotator in (
        supervision.BoxAnnotator(),
        supervision.LabelAnnotator(),
        supervision.TraceAnnotator(),
    ):
        drawn = annotator.annotate(image.copy(), converted)
        assert isinstance(annotator, supervision.TraceAnnotator) or (drawn != image).any()


@pytest.mark.parametrize(
    "rows",
    [[1, 2, 3, 4], [[1, 2, 3]], [[1, 2, -3, 4]], [[1, 2, 3, 4, 50]], [[np.nan] * 4], "abcd", 3],
)
def test_bad_detections_are_refused(rows):
    with pytest.raises(ValueError, match="detection"):
        MultiTracker(None).update(badge(), rows)


def test_a_fixed_camera_is_scanned_where_it_changes_and_who_stands_still_is_kept(photo):
    class Metered(Detector):
        pixels = 0

        def detect(self, image, *limits):
            self.pixels += image.size
            return super().detect(image, *limits)

    x, y, width, height = np.rint(Detector.load().detect(photo).boxes[0]).astype(int)
    face = photo[max(y - height // 2, 0) : y + 3 * height // 2, x - width // 2 : x + 3 * width // 2]
    scene = pasted(np.full((720, 1280, 3), 120, np.uint8), face, (900, 400, 120, 120))
    tracker = MultiTracker(detector := Metered.load())
    for step in range(40):
        place = 100 + 5 * min(step, 25), 100, 120, 120
        tracks = tracker.update(pasted(scene, face, place) if 5 <= step < 35 else scene)
        if step in (20, 34):
            assert [(track.id, track.detected) for track in tracks] == [(1, True), (2, True)]
            assert tracks[1].box[0] == pytest.approx(place[0] + 30, abs=8)
    assert [track.id for track in tracks if track.detected] == [1]
    assert detector.pixels < 0.1 * 40 * scene.size


def test_a_scanned_region_gives_the_boxes_of_the_whole_frame(photo):
    detector, empty = Detector.load(), np.full((720, 1280, 3), 120, np.uint8)
    scanner = Scanner(24, detector.models[0].cascade.grain(24))
    scanner.scan(detector.detect, empty, Thumbnail.of(empty), as_boxes([]))
    errors = []
    for x in range(400, 470, 13):
        frame = pasted(empty, photo[70:190, 310:430], (x, x - 100, 90, 90))
        found = scanner.scan(detector.detect, frame, Thumbnail.of(frame), as_boxes([]))
        [error] = np.abs(found.boxes - detector.detect(frame).boxes)
        errors.append(error)
    assert np.mean(errors) < 0.8  # off the grain, it is twice that


def test_a_chance_find_in_a_still_scene_is_not_kept():
    frame = np.full((720, 1280, 3), 120, np.uint8)
    finds = iter([[(600, 300, 30, 30, 0.9)]])
    scanner = Scanner(24, 64)
    counts = [
        len(
            scanner.scan(
                lambda _: as_detections(next(finds, [])), frame, Thumbnail.of(frame), as_boxes([])
            )
        )
        for _ in range(3)
    ]
    assert counts == [1, 0, 0]


def test_sparse_pairing_equals_dense_pairing():
    from scipy.optimize import linear_sum_assignment

    rng = np.random.default_rng(0)
    places, others, reaches = rng.random((90, 2)), rng.random((80, 2)), rng.random(90) / 5
    distances = np.linalg.norm(places[:, None] - others, axis=2)
    rows, columns = near_pairs(places, reaches, others)
    assert set(zip(rows, columns)) == set(zip(*np.nonzero(distances <= reaches[:, None])))
    gains = (0.1 - distances) * (distances <= reaches[:, None])
    best = gains.clip(0)[linear_sum_assignment(gains.clip(0), maximize=True)].sum()
    chosen = best_pairs(rows, columns, gains[rows, columns])
    assert gains[chosen].sum() == pytest.approx(best)


def test_trackeval_reads_the_mot_output(tmp_path):
    trackeval = pytest.importorskip("trackeval", reason="it is in the benchmark extra")
    for folder in ("truth/crowd/gt", "found/ours/data"):
        (tmp_path / folder).mkdir(parents=True)
    rows = np.loadtxt(ROOT / "videos/crowd-mot.txt", delimiter=",")[:, :6]
    np.savetxt(
        tmp_path / "truth/crowd/gt/gt.txt",
        np.pad(rows, [(0, 0), (0, 3)], constant_values=1),
        "%g",
        ",",
    )
    assert run("multi", CROWD, "-o", tmp_path / "found/ours/data/crowd.txt").status == 0
    places = {"GT_FOLDER": str(tmp_path / "truth"), "TRACKERS_FOLDER": str(tmp_path / "found")}
    clips = {"SKIP_SPLIT_FOL": True, "SEQ_INFO": {"crowd": 120}, "BENCHMARK": "MOT15"}
    reader = trackeval.datasets.MotChallenge2DBox(places | clips)
    data = reader.get_preprocessed_seq_data(reader.get_raw_seq_data("ours", "crowd"), "pedestrian")
    assert trackeval.metrics.Identity().eval_sequence(data)["IDF1"] > 0.95


def test_objects_that_stay_on_top_of_each_other_keep_their_numbers():
    offline, image, settled = OfflineTracker(MultiTracker(None)), walkers([])[0], []
    for step in range(220):
        apart = np.clip(step - 180, 0, 30) + 10
        people = [(100, 50, 24, 60, 0.9, 0), (100 + apart, 50, 24, 60, 0.8, 0)]
        face = (104, 52, 12, 12, 0.7, 1)
        settled += offline.add(Frame(image, step, step / 30), detections=[*people, face])
    settled += offline.finish()
    assert {tuple(sorted(track.id for track in each.tracks)) for each in settled} == {(1, 2, 3)}


def test_memory_stays_flat_while_an_object_stays_and_others_pass():
    offline, image = OfflineTracker(MultiTracker(None)), walkers([])[0]
    for step in range(400):
        rows = [(400, 50, 24, 60), (10 * (step % 20), 90 * (step // 20 % 2), 24, 60)]
        offline.add(Frame(image, step, step / 2), detections=rows)
    tracks = offline.tracker.linker.tracks
    assert offline.tracker.last_id >= 20
    assert sum(len(each.observations) for each in tracks) < 100


def test_sizes_that_follow_the_picture_follow_the_frame_and_not_its_changed_part(monkeypatch):
    [face] = Detector.load("face").models
    relative = Detector([dataclasses.replace(face, min_size=30, picture_side=300)], threads=1)
    detect, seen = Detector.detect, []

    def noted(detector, image, *limits):
        height, width = image.shape[:2]
        seen.append((width, detector.for_picture(width, height).models[0].min_size))
        return detect(detector, image, *limits)

    monkeypatch.setattr(Detector, "detect", noted)
    tracker, scene = MultiTracker(relative), texture(400, 900)
    for step in range(3):
        tracker.update(pasted(scene, badge(), (100 + 9 * step, 90, 40, 40)))
    widths, sizes = zip(*seen)
    assert min(widths) < 900
    assert set(sizes) == {60}
