"""A picture is a background only where the data says so, and no object becomes background."""

import json

import numpy as np
import pytest

from detector.annotations import read_dataset
from taylorboost.media.images import write_image

YOLO = "0 0.5 0.5 0.5 0.5"
BOX = {"x": 16, "y": 16, "width": 16, "height": 16}
OBJECT = (
    "<object><name>cat</name>"
    "<bndbox><xmin>9</xmin><ymin>9</ymin><xmax>24</xmax><ymax>24</ymax></bndbox></object>"
)
VOC = f"<annotation>{OBJECT}</annotation>"
KITTI = "cat 0 0 0 8 8 24 24 1 1 1 0 0 5 0"
UNLABELLED = "pictures without labels"


def build(folder, pictures, files):
    for name in pictures:
        write_image(folder / f"{name}.png", np.zeros((32, 32, 3), np.uint8))
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text if isinstance(text, str) else json.dumps(text))
    return folder


def counts(path, **options):
    return {each.source.stem: len(each.boxes) for each in read_dataset(path, **options).scenes}


def coco(names, labelled):
    images = [{"id": name, "file_name": f"{name}.png"} for name in names]
    boxes = [{"image_id": name, "bbox": [8, 8, 16, 16]} for name in labelled]
    return {"set.json": {"images": images, "annotations": boxes}}


def task(name, *annotations):
    return {"data": {"image": f"{name}.png"}, "annotations": list(annotations)}


def yolo(names):
    return {f"{name}.txt": YOLO for name in names}


REGION = {"x": 25, "y": 25, "width": 50, "height": 50}
FINISHED = {"result": [{"value": REGION}]}
# What each tool writes when picture 1 is labelled, and nobody has looked at picture 2.
HALFWAY = {
    "yolo": yolo("1"),
    "yolo with settings": yolo("1") | {"data.yaml": "train: .\nnames: [cat]"},
    "yolo with a list": yolo("1") | {"train.txt": "1.png\n2.png"},
    "yolo from cvat": {"obj_train_data/1.txt": YOLO, "obj_train_data/2.txt": ""},
    "yolo from label studio": {"labels/1.txt": YOLO, "labels/2.txt": "", "notes.json": {}},
    "voc": {"1.xml": VOC},
    "voc from cvat": {
        "1.xml": VOC,
        "2.xml": "<annotation><source><annotation>Unknown</annotation></source></annotation>",
    },
    "kitti": {"1.txt": KITTI},
    "labelme": {"1.json": {"shapes": [{"points": [[8, 8], [24, 24]]}]}},
    "coco": coco("12", "1"),
    "coco of the labelled": coco("1", "1"),
    "cvat": {
        "a.xml": '<annotations><image name="1.png"><box xtl="8" ytl="8" xbr="24" ybr="24"/>'
        '</image><image name="2.png"/></annotations>'
    },
    "createml": {
        "a.json": [
            {"image": "1.png", "annotations": [{"coordinates": BOX}]},
            {"image": "2.png", "annotations": []},
        ]
    },
    "label studio": {"a.json": [task(1, FINISHED), task(2, {"was_cancelled": True})]},
    "label studio, short": {
        "a.json": [
            {"image": "1.png", "annotation_id": 1, "label": [REGION]},
            {"image": "2.png", "annotation_id": None},
        ]
    },
    "mot": {"gt/gt.txt": "1,1,9,9,16,16,1,1,1"},
    "csv": {"a.csv": "image,x,y,w,h\n1.png,8,8,16,16"},
    "opencv": {"info.dat": "1.png 1 8 8 16 16"},
}
# The same, once someone has said that picture 2 shows nothing.
STATED = {
    "yolo": yolo("1") | {"2.txt": ""},
    "voc": {"1.xml": VOC, "2.xml": "<annotation/>"},
    "kitti": {"1.txt": KITTI, "2.txt": ""},
    "labelme": HALFWAY["labelme"] | {"2.json": {"shapes": []}},
    "label studio": {"a.json": [task(1, FINISHED), task(2, {"result": []})]},
    "csv": {"a.csv": "image,x,y,w,h\n1.png,8,8,16,16\n2.png,,,,"},
    "csv from pandas": {"a.csv": "image,x,y,w,h\n1.png,8,8,16,16\n2.png,NaN,NaN,NaN,NaN"},
    "csv and its list": HALFWAY["csv"] | {"images.txt": "1.png\n2.png"},
    "opencv": {"info.dat": "1.png 1 8 8 16 16\n2.png 0"},
}


@pytest.mark.parametrize("tool", HALFWAY)
def test_unlabelled_pictures_are_left_out_and_named(tmp_path, tool, caplog):
    dataset = read_dataset(build(tmp_path, "12", HALFWAY[tool]))
    assert [(scene.source.stem, len(scene.boxes)) for scene in dataset.scenes] == [("1", 1)]
    [name] = dataset.skipped.pop(UNLABELLED)
    assert name.removesuffix(".png").endswith("2")
    assert not dataset.skipped
    assert "an empty file called all-labelled" in caplog.text
    (tmp_path / "all-labelled").touch()
    assert counts(tmp_path) == {"1": 1, "2": 0}


@pytest.mark.parametrize("tool", STATED)
def test_a_picture_is_a_background_where_the_data_says_so(tmp_path, tool):
    assert counts(build(tmp_path, "12", STATED[tool])) == {"1": 1, "2": 0}


def test_a_folder_of_negatives_says_so_unless_it_is_a_class(tmp_path):
    build(tmp_path, ["1", "negative/2", "negative/3"], {"1.xml": VOC})
    assert counts(tmp_path) == {"1": 1, "2": 0, "3": 0}
    assert counts(build(tmp_path, [], {"negative/2.xml": VOC})) == {"1": 1, "2": 1}


@pytest.mark.parametrize("write", [lambda _, labelled: yolo(labelled), coco])
@pytest.mark.parametrize(
    ("unlabelled", "backgrounds"),
    [
        ({5, 20, 21}, {5, 20, 21}),
        ({5, 20, 30, 40}, set()),  # over 5 %
        ({20, 21, 22}, set()),  # a stretch that was passed over
        ({5, 59}, {5}),  # the work stopped before the last
    ],
)
def test_only_a_plainly_complete_set_implies_backgrounds(tmp_path, write, unlabelled, backgrounds):
    build(tmp_path, range(60), write(range(60), set(range(60)) - unlabelled))
    assert {int(stem) for stem, count in counts(tmp_path).items() if not count} == backgrounds


@pytest.mark.parametrize("settings", [{}, {"data.yaml": "train: ."}])
def test_labels_that_lost_their_picture_may_belong_to_any(tmp_path, settings):
    files = yolo(["1", "renamed"]) | {"all-labelled": ""} | settings
    dataset = read_dataset(build(tmp_path, "12", files))
    assert [scene.source.stem for scene in dataset.scenes] == ["1"]
    assert dataset.skipped.keys() == {"pictures that were not found", UNLABELLED}


@pytest.mark.parametrize("prefix", ["0a1b2c3d-", "9f8e7d6c__0a1b2c3d-"])
def test_renamed_uploads_find_their_originals(tmp_path, prefix):
    originals = ["front door (2)", "20240101-été", "été"]
    files = yolo(f"labels/{prefix}{name}" for name in ["front_door_2", "20240101-été"])
    assert counts(build(tmp_path, originals, files)) == dict.fromkeys(originals[:2], 1)


def test_an_upload_that_fits_two_pictures_goes_to_neither(tmp_path):
    files = yolo(["1", "0a1b2c3d-a_2"]) | {"all-labelled": ""}
    assert counts(build(tmp_path, ["1", "a (2)", "a 2"], files)) == {"1": 1}


def test_two_uploads_of_one_name_are_not_laid_on_one_picture(tmp_path):
    tasks = [task(name, FINISHED) for name in ("1", "0a1b2c3d-2", "9f8e7d6c-2")]
    assert counts(build(tmp_path, "12", {"a.json": tasks})) == {"1": 1}


@pytest.mark.parametrize("settings", [{}, {"data.yaml": "train: ."}])
def test_a_change_of_tool_halfway_loses_nothing(tmp_path, settings):
    files = {"1.xml": VOC, "2.txt": YOLO, "classes.txt": "cat"} | settings
    assert counts(build(tmp_path, "12", files)) == {"1": 1, "2": 1}


@pytest.mark.parametrize(
    "second",
    [yolo("2"), yolo("12") | {"classes.txt": "cat"}],
    ids=["classes without names", "another version"],
)
def test_a_format_that_is_not_read_makes_no_backgrounds(tmp_path, second):
    dataset = read_dataset(build(tmp_path, "12", {"1.xml": VOC, "all-labelled": ""} | second))
    assert [scene.source.stem for scene in dataset.scenes] == ["1"]
    assert "labelled only in YOLO" in dataset.skipped["pictures with unclear annotations"][0]


@pytest.mark.parametrize(
    "row",
    [
        "2.png,8,8,1b,16,cat",
        "2.png,8,8,,16,cat",
        "2.png,8,8,1e99,16,cat",
        "2.png,80,80,16,16,cat",  # of a larger version of the picture
        "2.png,0.2,0.2,0.5,0.5,cat",  # in shares
        "2.png,,,,,cat",
        ",8,8,16,16,cat",  # under a merged cell
    ],
)
def test_a_box_whose_place_is_unknown_costs_its_picture(tmp_path, row):
    rows = ["image,x,y,w,h,label", "1.png,8,8,16,16,cat", "2.png,20,20,9,9,cat", row]
    dataset = read_dataset(build(tmp_path, "12", {"a.csv": "\n".join(rows)}))
    assert [scene.source.stem for scene in dataset.scenes] == ["1"]
    [cause] = dataset.skipped
    assert cause.startswith("pictures with")


def test_a_bad_line_of_an_opencv_list_costs_its_picture(tmp_path):
    lines = "1.png 1 8 8 16 16\n2.png 1 8 8 16 16\n2.png 2 1 1 9 9"
    assert counts(build(tmp_path, "12", {"info.dat": lines})) == {"1": 1}


def test_a_box_that_is_a_line_is_ignored_and_a_click_is_no_label(tmp_path):
    rows = "image,x,y,w,h\n1.png,1,1,9,9\n1.png,20,10,0,12\n1.png,5,25,0,0\n2.png,5,5,0,0"
    [scene] = read_dataset(build(tmp_path, "12", {"a.csv": rows})).scenes
    assert (scene.boxes.tolist(), scene.ignored.tolist()) == ([[1, 1, 9, 9]], [[14, 10, 12, 12]])


@pytest.mark.parametrize(
    ("label", "point", "is_kept"),
    [("cat", [28, 28], False), ("cat", [12, 12], True), ("lane", [28, 28], True)],
    ids=["another cat", "a keypoint", "no class of ours"],
)
def test_a_point_may_mark_an_object_that_has_no_box(tmp_path, label, point, is_kept):
    box = {"label": "cat", "points": [[8, 8], [24, 24]]}
    dot = {"label": label, "points": [point], "shape_type": "point"}
    files = {"1.json": {"shapes": [box]}, "2.json": {"shapes": [box, dot]}}
    dataset = read_dataset(build(tmp_path, "123", files | {"3.json": {"shapes": [dot]}}))
    assert [scene.source.stem for scene in dataset.scenes] == (["1", "2"] if is_kept else ["1"])
    assert dataset.names == ("cat",)


def test_a_misspelt_row_does_not_make_a_listed_picture_a_background(tmp_path):
    files = {"a.csv": "image,x,y,w,h\n1.png,8,8,9,9\n22.png,8,8,9,9", "images.txt": "1.png\n2.png"}
    assert counts(build(tmp_path, "12", files)) == {"1": 1}


def test_a_broken_file_of_another_format_makes_no_background(tmp_path):
    files = yolo("1") | {"2.xml": "<annotation><obj", "all-labelled": ""}
    assert counts(build(tmp_path, "12", files)) == {"1": 1}


def test_a_format_with_only_landmarks_does_not_displace_the_boxes(tmp_path):
    landmarks = {"shapes": [{"label": "eye", "points": [[9, 9]], "shape_type": "point"}]}
    assert counts(build(tmp_path, "1", HALFWAY["csv"] | {"1.json": landmarks})) == {"1": 1}
