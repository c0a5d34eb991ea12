"""The labelling page's files, order and server, without a browser."""

import contextlib
import io
import json
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from helpers import PHOTO, badge, badge_scene, pasted, refused, run, texture, write_clip

from detector.annotations import read_dataset
from detector.detector import Detections
from detector.labelling import server, session
from detector.labelling.learning.order import Order, PhotoDescriptor, doubt_of
from detector.labelling.learning.proposals import disagreements
from detector.labelling.opening import open_set
from detector.labelling.table import Label, PhotoLabels
from taylorboost.media.images import write_image
from taylorboost.vision.boxes import as_boxes

BOX, OTHER = {"box": [10, 20, 30, 40], "name": "cat"}, {"box": [90, 20, 30, 40], "name": "dog"}


@pytest.fixture
def folder(tmp_path):
    for number in range(5):
        write_image(tmp_path / f"photos/{number}.png", badge_scene(number)[0])
    return tmp_path / "photos"


@contextlib.contextmanager
def client_of(source):
    """Gives `ask(path, **body)`. Nothing learns in the background."""
    with (
        mock.patch.object(session.Background, "start"),
        session.opened(source) as opened,
    ):
        app, top = server.new_app(server.labelling_routes(opened))
        client = app.test_client()

        def ask(path, **body):
            return client.open(
                f"{top}api/{path}", method="POST" if body else "GET", json=body or None
            )

        ask.client, ask.top = client, top
        yield ask


def change(ask, index, added=(), removed=(), is_finished=None):
    return ask(f"photos/{index}", added=added, removed=removed, is_finished=is_finished)


def test_training_reads_what_was_confirmed_and_no_more(folder):
    (folder / "images.txt").write_text("".join(f"{number}.png\n" for number in range(5)))
    with client_of(folder) as ask:
        change(ask, 0, [BOX, OTHER], is_finished=True)
        change(ask, 1, is_finished=True)
        change(ask, 2, [BOX])
        ask("photos/3/skip", _=0)
        dataset = read_dataset(folder)
    finished, empty, begun = dataset.scenes
    assert dataset.names == ("cat", "dog")
    assert finished.boxes.tolist() == [BOX["box"], OTHER["box"]]
    assert (len(finished.ignored), len(empty.boxes), len(empty.ignored)) == (0, 0, 0)
    assert begun.boxes.tolist() == [BOX["box"]]
    assert begun.excuses(as_boxes(OTHER["box"]), np.array([1])).all()
    with client_of(folder) as ask:
        assert [ask(f"photos/{n}").json["is_finished"] for n in range(4)] == [1, 1, 0, 0]
        assert len(ask("photos/2").json["labels"]) == 1
        assert ask("next", waiting=[], count=3).json == [2, 4]
        assert ask("next", waiting=[2, 4], count=3).json == [3]


def test_two_tabs_and_an_editor_lose_nothing(folder):
    with client_of(folder) as ask:
        change(ask, 0, [BOX])
        change(ask, 0, [OTHER], is_finished=True)
        with (folder / "taylorboost-labels.csv").open("a") as table:
            table.write("4.png,1,2,30,40,owl,0,\n")
        ask("classes", old="cat", name="=lion")
        change(ask, 1, [BOX], is_finished=True)  # from a tab that still knows the old name
        assert refused(run("label", folder, "--no-browser"), "another run")
    assert read_dataset(folder).names == ("=lion", "dog", "owl")
    assert [len(scene.boxes) for scene in read_dataset(folder).scenes] == [2, 1, 1]
    assert ",=lion" not in (folder / "taylorboost-labels.csv").read_text()


def test_classes_are_merged_in_any_letter_case(folder):
    with client_of(folder) as ask:
        change(ask, 0, [BOX, OTHER], is_finished=True)
        assert ask("classes", old="dog", name="CAT").json["classes"] == [
            {"name": "cat", "count": 2}
        ]
        assert ask("classes", old="cat", name="Cat").json["classes"] == [
            {"name": "Cat", "count": 2}
        ]
        assert "needs a name" in ask("classes", name=" ").json["error"]


def test_a_labelled_set_keeps_its_files_and_its_parts(tmp_path):
    for part, number in (("train", 0), ("train", 1), ("val", 2)):
        write_image(tmp_path / f"images/{part}/{number}.png", texture(100, 200, number))
        (tmp_path / "labels" / part).mkdir(parents=True, exist_ok=True)
        (tmp_path / f"labels/{part}/{number}.txt").write_text("0 0.5 0.5 0.2 0.2\n")
    (tmp_path / "data.yaml").write_text("train: images/train\nval: images/val\nnames: [cat]\n")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    with client_of(tmp_path) as ask:
        assert ask("photos/0").json["labels"][0]["box"] == [80, 40, 40, 20]
        assert not (tmp_path / "taylorboost-labels.csv").exists()
        change(ask, 0, [BOX])
        (tmp_path.parent / "coco.json").write_bytes(ask("coco.json").data)
    assert all(path.read_bytes() == content for path, content in before.items())
    assert [len(scene.boxes) for scene in read_dataset(tmp_path).scenes] == [2, 1]
    assert [Path(s.name).name for s in read_dataset(tmp_path, split="val").scenes] == ["2.png"]
    coco = pytest.importorskip("pycocotools.coco").COCO(tmp_path.parent / "coco.json")
    assert (len(coco.imgs), len(coco.anns)) == (3, 4)


def test_a_row_that_cannot_be_read_is_refused_and_not_dropped(folder):
    (folder / "taylorboost-labels.csv").write_text("image,x,y,w,h,label\n0.png,1,2,three,4,cat\n")
    assert refused(run("label", folder, "--no-browser"), "line 2")


def test_only_this_computer_with_the_token_is_served(folder):
    with client_of(folder) as ask:
        get = ask.client.get
        assert "default-src 'self'" in get(ask.top).headers["Content-Security-Policy"]
        assert get(ask.top, headers={"Host": "localhost:9000"}).status_code == 200
        assert get(ask.top, headers={"Host": "example.test"}).status_code == 400
        assert {get(path).status_code for path in ("/", "/api/state", "/wrong/api/state")} == {404}
        assert get(f"{ask.top}..%2fserver.py").status_code == ask("photos/5").status_code == 404
        assert ask.client.post(f"{ask.top}api/classes", data="name=a").status_code == 415
        assert change(ask, 0, [{"box": [0, 0, "nan", 4], "name": "a"}]).status_code == 400
        assert change(ask, 0, [7]).status_code == 400
    assert not (folder / "taylorboost-labels.csv").exists()


def test_a_video_gives_its_unlike_frames(tmp_path):
    ground = texture(160, 280, grain=20)
    still = [pasted(ground, badge(), (x, 50, 40, 40)) for x in (20, 120, 20, 220)]
    photos = open_set(write_clip(tmp_path / "a.mp4", np.repeat(still, 10, axis=0)))
    assert [int(Path(name).stem) // 10 for name in photos.names] == [0, 1, 3]
    assert photos.table.path.parent == tmp_path / "a-frames"


def test_varied_photos_come_first_then_doubtful_ones_and_near_duplicates_last():
    rng, order = np.random.default_rng(0), Order(31)
    kinds, layouts = rng.normal(size=(3, 16)), np.eye(31, dtype=np.float32)
    for index in range(30):
        content = kinds[index // 10] + 0.5 * rng.normal(size=16)
        order.descriptions[index] = PhotoDescriptor(content.astype(np.float32), layouts[index])
    order.descriptions[30] = order.descriptions[0]
    assert {index % 30 // 10 for index in order.next_photos(set(), 3)} == {0, 1, 2}
    order.doubts = dict.fromkeys(range(31), 0.1) | {17: 3.0, 30: 9.0}
    chosen = order.next_photos({0, 10, 20}, 27)
    assert chosen[0] == 17
    assert 30 not in chosen


def found(*rows):
    boxes, scores, class_id = (np.array(column) for column in zip(*rows))
    return Detections(boxes.astype(float), scores, np.array(["cat", "dog"])[class_id], class_id)


def test_even_odds_and_rare_classes_are_the_most_doubtful():
    def doubt(score, class_id):
        return doubt_of(found(((0, 0, 9, 9), score, class_id)), {"cat": 50, "dog": 5})

    assert doubt(0.5, 1) > doubt(0.5, 0) > doubt(0.99, 0)


def test_each_disagreement_is_named_once():
    places = [(100 * number, 0, 50, 50) for number in range(5)]
    photo = PhotoLabels(tuple(Label(box, "cat") for box in places[:4]), is_finished=True)
    seen = found(
        (places[0], 0.9, 0), (places[1], 0.9, 1), ((200, 0, 50, 20), 0.7, 0), (places[4], 0.6, 1)
    )
    rows = disagreements(photo, seen, mock.Mock(names=("cat", "dog"), thresholds=(0.5, 0.5)))
    assert [(row.box[0], row.reason) for row in sorted(rows, reverse=True)] == [
        (100, "the model takes this cat for: dog"),
        (300, "the model does not see this cat"),
        (200, "the model boxes this cat otherwise"),
        (400, "the model sees an unlabelled dog"),
    ]


def test_training_on_unlabelled_photos_names_the_page(folder):
    assert refused(run("train", folder, "-o", folder / "m.npz"), "detector.label")


def test_a_picture_may_come_as_bytes_or_a_file_and_results_as_json(faces):
    wanted = faces.detect(PHOTO)
    with PHOTO.open("rb") as file:
        for given in (file, PHOTO.read_bytes(), io.BytesIO(PHOTO.read_bytes())):
            assert json.loads(faces.detect(given).to_json()) == wanted.to_dicts()
    assert wanted.to_dicts() == run("detect", PHOTO, "--format", "json").records[0]["detections"]
    for bad, cause in ((b"", "not a picture"), (b"text", "not a picture"), (io.StringIO(), "rb")):
        with pytest.raises(ValueError, match=cause):
            faces.detect(bad)
