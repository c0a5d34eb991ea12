"""`--keep`, the Python functions of hiding, and the record of what was patched."""

import json

import cv2
import numpy as np
import pytest
from helpers import FACES, PHOTO, difference, pasted, refused, run, texture, write_clip

from taylorboost.media.images import read_image, write_image
from taylorboost.vision.boxes import area, as_boxes, intersection, pixels_under
from taylorboost.vision.drawing import patches_over
from tracker import blur_file, blur_picture

HEAD = read_image(PHOTO)[pixels_under(patches_over(FACES[:1])[0])]
OTHER_HEAD = (HEAD[:, ::-1] * (0.75, 0.6, 0.55)).astype(np.uint8)
ROOM = texture(130, 330, grain=30) // 4 + 90


def face_of(heads):
    return heads + np.array([16, 16, -32, -32])


def covered(record, box):
    return intersection(as_boxes(record["patches"]), box).max(initial=0) / area(box)


def test_one_face_of_a_picture_is_kept_and_the_others_are_hidden(photo):
    copy, record = blur_picture(photo, keep=[FACES[0]])
    assert difference(copy[pixels_under(FACES[0])], photo[pixels_under(FACES[0])]) == 0
    assert all(covered(record, box) > 0.9 for box in FACES[1:])
    assert len(record["kept"]) == 1
    is_patched = np.zeros(photo.shape[:2], bool)
    for box in record["patches"]:
        is_patched[pixels_under(np.add(box, (-1, -1, 2, 2)))] = True
    assert (copy == photo)[~is_patched].all()
    assert covered(blur_picture(photo, keep=[FACES[0]], hide=[FACES[0]])[1], FACES[0]) > 0.99


def test_a_box_round_several_faces_or_none_keeps_nobody(tmp_path, photo):
    write_image(source := tmp_path / "a.png", photo)
    command = "detect", source, "--blur", tmp_path / "b.png", "--format", "json", "--keep"
    assert refused(run(*command, "0,0,2000,2000"), "several faces")
    assert not (tmp_path / "b.png").exists()
    ran = run(*command, "0,0,9,9")
    assert "keeps nothing" in ran.err
    assert ran.records[0]["kept"] == []
    assert refused(run("detect", source, "--keep", "0,0,9,9"), "--blur")
    with pytest.raises(ValueError, match="expected a box"):
        blur_picture(photo, keep=(1, 2, 3, 4))


def test_keeping_is_remembered(tmp_path, photo):
    write_image(source := tmp_path / "a.png", photo)
    [first] = blur_file(source, tmp_path / "b.png", keep=[FACES[0]])
    assert blur_file(source, tmp_path / "c.png") == [first]
    assert len(first["kept"]) == 1
    with pytest.raises(ValueError, match="an input"):
        blur_file(source, source)


@pytest.mark.parametrize("meeting", ["passes behind", "passes in front", "twin turns back"])
def test_no_other_face_is_left_visible_where_two_people_meet(tmp_path, meeting):
    steps = 8.0 * np.arange(30)
    if meeting == "twin turns back":
        steps = 116 - np.abs(steps - 116)
    own, other = (as_boxes([(x, 25, 72, 72) for x in xs]) for xs in (10 + steps, 242 - steps))
    heads = [(HEAD, own), (HEAD if meeting == "twin turns back" else OTHER_HEAD, other)]
    images = [ROOM] * len(steps)
    for head, boxes in heads[:: -1 if meeting == "passes in front" else 1]:
        images = [pasted(image, head, box) for image, box in zip(images, boxes)]
    clip = write_clip(tmp_path / "a.mp4", images)
    records = blur_file(clip, tmp_path / "b.mp4", model="face", keep=[(2, own[2])])
    assert [record["frame"] for record in records] == list(range(30))
    assert all(covered(record, box) > 0.8 for record, box in zip(records, face_of(other)))
    # The rim of a patch that may belong to someone else can reach over a part of the face.
    is_visible = np.array([covered(r, box) < 0.5 for r, box in zip(records, face_of(own))])
    assert is_visible[:6].all()
    assert is_visible[-4:].all() == (meeting != "twin turns back")
    lines = (tmp_path / "b.mp4.patches.jsonl").read_text().splitlines()
    assert list(map(json.loads, lines)) == records


def test_someone_in_the_same_place_after_a_cut_is_hidden(tmp_path):
    box = np.array([120, 25, 72, 72])
    rooms = [ROOM] * 6 + [cv2.flip(texture(130, 330, 4, grain=40), 0) // 2 + 60] * 6
    clip = write_clip(tmp_path / "a.mp4", [pasted(room, HEAD, box) for room in rooms])
    records = blur_file(clip, tmp_path / "b.mp4", model="face", keep=[box])
    assert [covered(record, face_of(box)) > 0.8 for record in records] == [False] * 6 + [True] * 6


def test_a_function_can_say_what_to_hide(tmp_path):
    box, answers = np.array([120, 25, 72, 72]), iter([1, 1, 1, 0, 0, 1, 1])
    clip = write_clip(tmp_path / "a.mp4", [ROOM] * 7)
    records = blur_file(clip, tmp_path / "b.mp4", model=lambda _: [box] * next(answers))
    assert [covered(record, box) for record in records] == pytest.approx([1] * 7)
