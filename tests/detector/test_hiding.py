import functools
import itertools
import json
from unittest import mock

import cv2
import numpy as np
import pytest
from helpers import CLIP, FACES, PHOTO, badge, pasted, refused, run, texture, write_clip

from detector.detector import Detections
from detector.hiding.doubts import CERTAIN, Doubt, ranked_places, uncovered, worst_of
from detector.hiding.findings import Findings, GradedDetections, Hints
from detector.hiding.heads import backed_by_heads, heads_to_check
from detector.hiding.search import HidingSearch
from taylorboost.media.images import read_image
from taylorboost.media.video import Clip, Frame
from taylorboost.vision.boxes import area, as_boxes, centres, intersection, pixels_under
from taylorboost.vision.drawing import patches_over
from taylorboost.vision.sheets import Selection
from tracker.hiding.cover import Cover

NOTHING = GradedDetections.of([])


def is_blurred(original, copy, box):
    detail = [
        cv2.Laplacian(cv2.blur(i[pixels_under(box)], (3, 3)), cv2.CV_32F).std()
        for i in (original, copy)
    ]
    return detail[1] < 0.4 * detail[0]


def wandering_badge(count):
    boxes = as_boxes([(30 + 2 * n, 50 + 20 * np.sin(n / 6), 40, 40) for n in range(count)])
    return [pasted(texture(160, 280, grain=20) // 3 + 60, badge(), box) for box in boxes], boxes


def covered_shares(images, boxes, found_in):
    cover = Cover()
    for number, (image, box) in enumerate(zip(images, boxes)):
        found = GradedDetections.one(box, is_sure=True) if number in found_in else NOTHING
        cover.add(Frame(image, number, number / 30), Findings(found), as_boxes([]), as_boxes([]))
    covered = list(cover.release(0))
    shares = [
        intersection(c.boxes, box).max(initial=0) / area(box) for c, box in zip(covered, boxes)
    ]
    return np.array(shares), [each.doubt for each in covered]


@pytest.mark.parametrize("degrees", [0, 60, 90, 160, 225, 270])
def test_faces_are_found_at_every_angle(faces, photo, degrees):
    side = int(np.hypot(*photo.shape[:2]))
    matrix = cv2.getRotationMatrix2D(np.divide(photo.shape[1::-1], 2), degrees, 1)
    matrix[:, 2] += (side - np.array(photo.shape[1::-1])) / 2
    found = HidingSearch(faces).find(cv2.warpAffine(photo, matrix, (side, side))).to_hide
    for centre, size in zip(centres(FACES) @ matrix[:, :2].T + matrix[:, 2], FACES[:, 2]):
        assert np.abs(centres(found.boxes) - centre).max(axis=1).min() < 0.25 * size


def test_a_find_is_followed_both_ways_and_gaps_are_doubtful():
    shares, doubts = covered_shares(*wandering_badge(90), [*range(30, 36), *range(70, 75)])
    assert shares.min() > 0.85
    assert doubts[32] is None
    assert doubts[55].weight > 0


def test_a_leap_that_no_tracker_can_follow_is_bridged():
    boxes = as_boxes([(20 + 25 * np.clip(n - 4, 0, 5), 50, 40, 40) for n in range(14)])
    images = [np.zeros((160, 280, 3), np.uint8)] * 14
    assert covered_shares(images, boxes, [0, 1, 2, 3, 4, 9, 10, 11])[0].min() > 0.95


def test_one_box_on_one_frame_hides_an_object_throughout(tmp_path):
    images, boxes = wandering_badge(100)
    clip, copy = write_clip(tmp_path / "a.mp4", images), tmp_path / "b.mp4"
    added = "97:" + ",".join(map(str, boxes[97]))
    ran = run("detect", clip, "--blur", copy, "--hide", added, "--min-size", 100)
    assert "Doubtful frames" in ran.err
    assert all(
        is_blurred(*each) for each in zip(images, (f.image for f in Clip(copy)), boxes, strict=True)
    )
    assert read_image(tmp_path / "b.mp4.review.jpg").shape[1] > 1000


def test_a_box_is_added_to_a_photo(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), image := texture(100, 100))
    arguments = "detect", tmp_path / "a.png", "--blur", tmp_path / "b.png", "--hide"
    assert run(*arguments, "20,20,30,30").status == 0
    assert is_blurred(image, read_image(tmp_path / "b.png"), (20, 20, 30, 30))
    assert refused(run(*arguments, "200,20,30,30"), "outside")
    assert refused(run(*arguments, "3:20,20,30,30"), "last frame is 0")
    assert refused(run("detect", PHOTO, "--hide", "1,1,9,9"), "--blur")
    assert refused(
        run("detect", PHOTO, PHOTO, "--blur", tmp_path / "c", "--hide", "1,1,9,9"), "one picture"
    )


@pytest.mark.parametrize("command", [["detect"], ["multi", "--detect-every", 10], ["track"]])
def test_every_command_hides_every_frame(tmp_path, command):
    images = [frame.image for frame in Clip(CLIP)][:14]
    boxes = np.loadtxt(CLIP.with_suffix(".txt"), delimiter=",")
    if command != ["track"]:  # the face appears between two detections
        images[:3] = [0 * images[0]] * 3
    clip = write_clip(tmp_path / "a.mp4", images)
    assert run(command[0], clip, *command[1:], "--blur", tmp_path / "b.mp4").status == 0
    copies = [frame.image for frame in Clip(tmp_path / "b.mp4")]
    assert len(copies) == 14
    assert all(is_blurred(*each) for each in list(zip(images, copies, boxes))[3:])


def test_a_selection_stays_small_and_keeps_the_best():
    selection = Selection(10)
    for number in range(500):
        selection.offer(number == 333, functools.partial(int, number))
    assert selection.items == [0, 64, 128, 192, 256, 333, 384, 448]


def patched(image, boxes):
    mask = np.zeros(image.shape[:2], bool)
    for box in patches_over(boxes):
        mask[pixels_under(box)] = True
    return mask


@pytest.mark.parametrize(
    ("option", "values"),
    [("threshold", [0.9, None, 0.3, 0.05]), ("min_size", [36, 30, None, 20, 16, 12])],
)
def test_asking_for_more_never_hides_less(faces, photo, option, values):
    image = cv2.GaussianBlur(cv2.resize(photo, None, fx=0.3, fy=0.3), (0, 0), 1)
    searches = [HidingSearch(faces, **{option: value}) for value in values]
    masks = [patched(image, search.find(image).to_hide.boxes) for search in searches]
    assert all((less <= more).all() for less, more in itertools.pairwise(masks))
    assert 0 < masks[0].sum() < masks[-1].sum()


@pytest.mark.parametrize("edge", ["left", "right", "below"])
def test_half_a_face_at_the_edge_is_hidden(faces, photo, edge):
    for x, y, width, height in FACES[FACES[:, 3] > 50].round().astype(int):
        half = width // 2
        image, box = {
            "left": (photo[:, x + half :], (0, y, half, height)),
            "right": (photo[:, : x + half], (x, y, half, height)),
            "below": (photo[: y + half], (x, y, width, half)),
        }[edge]
        assert (
            patched(image, HidingSearch(faces).find(image).to_hide.boxes)[pixels_under(box)].mean()
            > 0.8
        )


def test_a_video_of_unlike_frames_hides_what_its_photos_would(tmp_path, photo):
    face = cv2.resize(photo[pixels_under(patches_over(FACES[:1])[0])], (90, 90))
    images, boxes = [], []
    for number in range(7):
        x, y = 10 + 110 * (number % 3), 10 + 110 * (number // 3)
        images.append(texture(340, 340, number, grain=40) // 4 + 90)
        images[-1][y : y + 90, x : x + 90] = np.rot90(face, number)
        boxes.append((x + 20, y + 20, 50, 50))
    assert (
        run("detect", write_clip(tmp_path / "a.mp4", images), "--blur", tmp_path / "b.mp4").status
        == 0
    )
    copies = [frame.image for frame in Clip(tmp_path / "b.mp4")]
    assert all(is_blurred(*each) for each in zip(images, copies, boxes, strict=True))


def people(boxes, scores):
    return Detections(as_boxes(boxes), np.array(scores), *np.zeros((2, len(scores))))


def test_small_heads_are_hidden_and_so_is_a_near_miss_on_a_large_one():
    faces = GradedDetections(as_boxes([(x, 10, 24, 24) for x in (38, 138, 238)]), np.full(3, -0.5))
    seen = people([(0, 0, 100, 300), (100, 0, 100, 300), (300, 0, 40, 100)], [0.9, 0.3, 0.9])
    backed = backed_by_heads(faces, seen)
    assert backed.boxes[backed.sureness >= 0].tolist() == [[38, 10, 24, 24], [312, 0, 16, 16]]


def test_a_close_up_whose_face_is_hidden_is_not_doubtful():
    seen = people([(0, 0, 200, 300), (300, 0, 40, 100)], [0.9, 0.8])
    hints = heads_to_check(GradedDetections.one((40, 60, 110, 110), is_sure=True), seen)
    assert hints.boxes.tolist() == [[312, 0, 16, 16]]


def test_the_worst_doubt_is_the_largest_that_no_patch_covers():
    heads = Hints("head", as_boxes([(0, 0, 20, 20), (50, 0, 30, 30), (200, 0, 40, 40)]), np.ones(3))
    doubt = worst_of([uncovered(heads, hidden=heads.boxes[2:])])
    assert doubt == (0.2, (50, 0, 30, 30), "head")


def test_places_are_ranked_and_fill_a_quarter_of_the_frames_at_most():
    weights = np.full(200, 0.05)
    weights[20:30], weights[100:110], weights[104] = 0.3, 0.5, 0.6
    places = ranked_places({n: Doubt(w, (0, 0, 9, 9), "") for n, w in enumerate(weights)}, 200)
    assert places[0].first <= 100 < places[0].frame == 104 < 109 <= places[0].last
    assert places[1].first <= 20 < 29 <= places[1].last
    assert sum(place.last - place.first + 1 for place in places) == 50
    lost = {number: Doubt(CERTAIN, (0, 0, 9, 9), "lost") for number in range(30, 100)}
    [place] = ranked_places(lost, 100)
    assert place.first <= 30 < place.last == 99
    assert ranked_places({}, 100) == []


def test_a_lost_face_is_hidden_where_it_shows_and_its_frames_are_listed(tmp_path, photo):
    head = photo[pixels_under(patches_over(FACES[:1])[0])]
    rooms = [texture(180, 320, seed, grain=14) // 2 + 60 for seed in (0, 3)]
    images = [pasted(rooms[0], head, (20 + n, 60, 60, 60)) for n in range(10)]
    images += [pasted(rooms[1], head, (140, 0, 180, 180))] * 20
    clip, copy = write_clip(tmp_path / "a.mp4", images), tmp_path / "b.mp4"
    ran = run("track", clip, "--box", "33,73,34,34", "--blur", copy, "--format", "json")
    lost = [record["frame"] for record in ran.records if not record["ok"]]
    assert len(lost) > 10
    worst = json.loads((tmp_path / "b.mp4.review.jsonl").read_text().splitlines()[0])
    assert worst["first"] <= lost[0] < lost[-1] <= worst["last"]
    assert f"Doubtful frames: {worst['first']}-{worst['last']}" in ran.err
    copies = [frame.image for frame in Clip(copy)]
    assert all(is_blurred(images[n], copies[n], (180, 40, 100, 100)) for n in lost)


def test_an_interrupted_video_gets_its_review(tmp_path, monkeypatch):
    clip = write_clip(tmp_path / "a.mp4", wandering_badge(9)[0])
    answers = [Findings(NOTHING)] * 5 + [KeyboardInterrupt]
    monkeypatch.setattr(HidingSearch, "find", mock.Mock(side_effect=answers))
    assert run("detect", clip, "--blur", tmp_path / "b.mp4", "--threads", 1).status == 130
    assert len(list(Clip(tmp_path / "b.mp4"))) == 5
    assert read_image(tmp_path / "b.mp4.review.jpg").std() > 10


def test_the_plot_of_a_count_shows_no_face(faces, tmp_path, photo):
    clip = write_clip(tmp_path / "a.mp4", [photo] * 2)
    assert run("count", clip, "--line", "9,0,9,300", "--plot", tmp_path / "plot.png").status == 0
    assert not len(faces.detect(tmp_path / "plot.png", min_size=16))
