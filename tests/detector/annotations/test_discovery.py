"""Layouts of folders: which pictures each part holds, and what is refused."""

import json

import numpy as np
import pytest
from helpers import CLIP, refused, run

from detector.annotations import read_dataset
from taylorboost.media.images import write_image

YOLO = "0 0.5 0.5 0.4 0.4"
KITTI = "Car 0 0 0 5 5 20 20 1 1 1 0 0 5 0"
CORNERS = "<xmin>5</xmin><ymin>5</ymin><xmax>20</xmax><ymax>20</ymax>"
VOC = f"<annotation><object><name>a</name><bndbox>{CORNERS}</bndbox></object></annotation>"


def coco(*names, **entry):
    images = [{"id": number, "file_name": name} for number, name in enumerate(names)]
    marks = [{"image_id": each["id"]} | (entry or {"bbox": [5, 5, 9, 9]}) for each in images]
    return json.dumps({"images": images, "annotations": marks})


def table(*names):
    return "\n".join(["image,x,y,w,h", *(f"{name},5,5,9,9" for name in names)])


def each(pattern, text="", stems="abc"):
    return {pattern.format(stem): text for stem in stems}


def build(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".png"):
            write_image(folder / name, np.zeros((32, 32, 3), np.uint8))
        else:
            (folder / name).write_text(text)
    return folder


def stems(path, split):
    dataset = read_dataset(path, split=split)
    assert not dataset.skipped
    assert not any(scene.is_crop for scene in dataset.scenes)
    return "".join(sorted(scene.source.stem for scene in dataset.scenes))


def voc(top="", annotations="Annotations", **lists):
    files = each(top + "JPEGImages/{}.png") | each(top + annotations + "/{}.xml", VOC)
    return files | {f"{top}ImageSets/Main/{name}.txt": text for name, text in lists.items()}


DARKNET = each("obj/{}.png") | each("obj/{}.txt", YOLO)
FOLDERS = each("images/train/{}.png", stems="ab") | {"images/val/c.png": ""}
LABELS = each("labels/train/{}.txt", YOLO, "ab") | {"labels/val/c.txt": YOLO}
LAYOUTS = {
    "darknet lists": DARKNET | {"train.txt": "obj/a.png\nobj/b.png", "valid.txt": "obj/c.png"},
    "only a training list": DARKNET | {"train.txt": "/old/obj/a.png\n/old/obj/b.png"},
    "only a test list": DARKNET | {"2007_test.txt": "C:\\old\\c.png"},
    "a picture in both lists": DARKNET | {"train.txt": "a.png\nb.png", "test.txt": "b.png\nc.png"},
    "darknet settings": DARKNET
    | {"1.txt": "data/obj/a.png\ndata/obj/b.png", "2.txt": "data/obj/c.png"}
    | {"obj.data": "classes = 1\ntrain = data/1.txt\nvalid = data/2.txt"},
    "yolo folders": FOLDERS | LABELS,
    "an unlabelled test part": FOLDERS | LABELS | {"images/test/d.png": ""},
    "a background": FOLDERS | LABELS | {"labels/train/b.txt": ""},
    "stale settings": FOLDERS
    | LABELS
    | {"mine.yaml": "path: D:/old\ntrain: images/train\nval: /old/images/val\ntest: images/test"},
    "roboflow": each("train/images/{}.png", stems="ab")
    | each("train/labels/{}.txt", YOLO, "ab")
    | {"valid/images/c.png": "", "valid/labels/c.txt": YOLO, "README.txt": "Hello"}
    | {"data.yaml": "train: ../train/images\nval: ../valid/images\nnames: [a]"},
    "voc trainval and test": voc(trainval="a\nb", test="c"),
    "voc trainval alone": voc(trainval="a\nb"),
    "voc trainval and val": voc(trainval="a\nb\nc", val="c"),
    "voc devkit": voc("VOCdevkit/VOC2007/", train="a\nb", val="c", train_val="a -1\nc 1"),
    "voc in lower case": voc(annotations="annotations", train="a\nb", test="c"),
    "voc and tables made from it": voc()
    | {"data/train_labels.csv": table("a.png", "b.png"), "data/test_labels.csv": table("c.png")},
    "coco": each("train2017/{}.png", stems="ab")
    | {"val2017/c.png": "", "annotations/instances_train2017.json": coco("a.png", "b.png")}
    | each("annotations/{}_val2017.json", coco("c.png"), ["instances", "person_keypoints"])
    | {"annotations/captions_val2017.json": coco("c.png", caption="A cat.")},
    "a table of all beside one part's": each("{}.png")
    | {"all.csv": table("a.png", "b.png", "c.png"), "test.csv": table("c.png")},
    "tables beside a list of all pictures": each("{}.png")
    | {"train.csv": table("a.png", "b.png"), "test.csv": table("c.png")}
    | {"images.txt": "a.png\nb.png\nc.png"},
    "a column": each("{}.png")
    | {"a.csv": "image,x,y,w,h,split\na.png,5,5,9,9,Train\nb.png,5,5,9,9,train\nc.png,5,5,9,9,val"},
    "one table over two folders": FOLDERS | {"boxes.csv": table("a.png", "b.png", "c.png")},
    "kitti": each("training/image_2/{}.png")
    | each("training/label_2/{}.txt", KITTI)
    | {"testing/image_2/a.png": "", "ImageSets/train.txt": "a\nb", "ImageSets/val.txt": "c"},
    "two formats": FOLDERS | each("images/train/{}.xml", VOC, "ab") | {"labels/val/c.txt": YOLO},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_training_and_testing_never_share_a_picture(tmp_path, layout):
    build(tmp_path, LAYOUTS[layout])
    assert (stems(tmp_path, "train"), stems(tmp_path, "test")) == ("ab", "c")


@pytest.mark.parametrize("given", ["JPEGImages", "Annotations"])
def test_the_lists_beside_a_folder_split_it(tmp_path, given):
    build(tmp_path, voc(train="a\nb", test="c"))
    assert (stems(tmp_path / given, "train"), stems(tmp_path / given, "test")) == ("ab", "c")


def test_a_named_list_or_part_is_read_whole(tmp_path):
    build(tmp_path / "voc", voc(train="a\nb", test="c"))
    assert stems(tmp_path / "voc/ImageSets/Main/train.txt", "test") == "ab"
    assert stems(build(tmp_path / "yolo", FOLDERS | LABELS) / "images/val", "train") == "c"


def test_pictures_that_share_a_name_keep_their_own_boxes(tmp_path):
    files = each("images/{}/1.png", stems=["day", "night"]) | each(
        "images/{}/2.png", stems=["day", "night"]
    )
    files |= {"labels/day/1.txt": YOLO, "labels/night/2.txt": f"{YOLO}\n0 0.2 0.2 0.2 0.2"}
    files["all-labelled"] = ""
    counts = {
        f"{scene.source.parent.name} {scene.source.stem}": len(scene.boxes)
        for scene in read_dataset(build(tmp_path, files)).scenes
    }
    assert counts == {"day 1": 1, "day 2": 0, "night 1": 0, "night 2": 2}
    assert [len(s.boxes) for s in read_dataset(tmp_path / "images/day").scenes] == [1, 0]


def test_a_label_never_goes_to_another_parts_picture(tmp_path):
    build(tmp_path, FOLDERS | LABELS | {"labels/train/c.txt": YOLO})
    assert read_dataset(tmp_path).skipped == {"pictures that were not found": ["c"]}


def test_names_of_pictures_mark_no_part(tmp_path):
    names = ["train_1", "test_1", "test"]
    build(tmp_path, each("{}.png", stems=names) | each("{}.txt", YOLO, names))
    assert len(read_dataset(tmp_path).scenes) == 3


def test_training_pictures_are_scored_only_on_request(tmp_path):
    build(tmp_path, voc(trainval="a\nb\nc"))
    assert refused(run("evaluate", tmp_path), "--split train")
    assert (
        run("evaluate", tmp_path, "--split", "train", "--format", "json").records[0]["images"] == 3
    )


@pytest.mark.parametrize(
    "stranger",
    [
        {"via.json": '{"a.png1": {"regions": []}}'},
        {"a.pts": "1 2"},
        {"truth.mat": "MATLAB"},
        {"boxes.txt": "a.png\n1\n5 5 9 9"},
        {"notes/a.txt": "cat 5 5 9 9"},
        {"labels.csv": "file,region\na.png,5 5 9 9"},
        {"a.xml": "<dataset><images/></dataset>"},
        {"masks/a.png": ""},
    ],
)
def test_unknown_annotations_are_named_and_never_passed_over(tmp_path, stranger):
    build(tmp_path, each("{}.png") | stranger)
    with pytest.raises(ValueError, match=f"{next(iter(stranger))[-5:]}.*COCO"):
        read_dataset(tmp_path)


def test_an_empty_export_does_not_turn_frames_into_crops(tmp_path):
    with pytest.raises(ValueError, match=r"gt\.txt"):
        read_dataset(build(tmp_path, each("img1/{}.png") | {"gt/gt.txt": ""}))


def test_notes_do_not_stop_a_folder_of_crops(tmp_path):
    files = each("crops/{}.png") | {"crops/notes.txt": "Cut in 2020.", "crops/Thumbs.db": "x"}
    files |= each("photos/{}.png") | {"boxes.csv": table("photos/a.png")}
    assert [scene.is_crop for scene in read_dataset(build(tmp_path, files) / "crops").scenes] == [
        True
    ] * 3


def test_two_files_for_one_picture_are_for_the_user_to_choose_from(tmp_path):
    build(
        tmp_path,
        each("{}.png", stems="ab") | {"old.csv": table("a.png"), "new.csv": table("b.png")},
    )
    assert stems(tmp_path, "train") == "ab"
    build(tmp_path, {"new.csv": table("a.png", "b.png")})
    with pytest.raises(ValueError, match=r"new.csv and .*old.csv both describe a.png"):
        read_dataset(tmp_path)


def test_a_broken_training_file_is_not_replaced_by_the_test_file(tmp_path):
    build(tmp_path, each("{}.png") | {"train.json": "{", "test.json": coco("c.png")})
    with pytest.raises(ValueError, match=r"train\.json: broken JSON"):
        read_dataset(tmp_path)


def test_a_video_is_sent_to_the_command_that_learns_from_it(tmp_path):
    assert refused(run("train", CLIP, "-o", tmp_path / "a.npz"), "python -m tracker.teach")


def test_linked_folders_are_followed_but_not_in_circles(tmp_path):
    build(tmp_path / "disk", FOLDERS)
    build(tmp_path / "set", LABELS)
    try:
        (tmp_path / "set/images").symlink_to(tmp_path / "disk/images")
    except OSError:
        pytest.skip("links cannot be made here")
    (tmp_path / "disk/images/back").symlink_to(tmp_path / "set")
    assert stems(tmp_path / "set", "train") == "ab"


def test_of_three_parts_each_can_be_asked_for(tmp_path):
    build(tmp_path, voc(train="a", val="b", test="c", trainval="a\nb"))
    assert [stems(tmp_path, split) for split in ("train", "val", "test")] == ["a", "b", "c"]


@pytest.mark.parametrize("missing", ["night/a.png", "test/b.png"])
def test_a_missing_picture_does_not_take_its_namesake(tmp_path, missing):
    files = {"day/a.png": "", "train/b.png": "", "set.csv": table("day/a.png", missing)}
    dataset = read_dataset(build(tmp_path, files) / "set.csv")
    assert dataset.skipped == {"pictures that were not found": [missing]}


def test_a_folder_of_trains_is_no_part(tmp_path):
    for stem, name in zip("abc", ["bus", "car", "train"]):
        build(
            tmp_path,
            {f"{name}/{stem}.png": "", f"{name}/{stem}.xml": VOC.replace(">a<", f">{name}<")},
        )
    assert stems(tmp_path, "train") == stems(tmp_path, "test") == "abc"
