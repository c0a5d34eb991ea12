import json
import unicodedata
from urllib.parse import quote

import numpy as np
import PIL.Image
import pytest
from helpers import texture

from detector.annotations import read_dataset
from taylorboost.media.images import write_image
from taylorboost.storage.files import natural_order
from taylorboost.storage.records import csv_line

BOXES = {
    "a 1.jpg": [[10, 20, 40, 30], [100, 50, 20, 20]],
    "é.png": [[0, 0, 50, 100]],
    "none.jpg": [],
}
ROWS = [(name, *box) for name, boxes in BOXES.items() for box in boxes]


@pytest.fixture
def folder(tmp_path):
    for name in BOXES:
        write_image(tmp_path / "images" / name, np.zeros((100, 200, 3), np.uint8))
    (tmp_path / "all-labelled").touch()
    return tmp_path


def write(path, text, encoding="utf-8"):
    path.parent.mkdir(exist_ok=True, parents=True)
    path.write_bytes(text.encode(encoding))
    return path


def voc(folder):
    for name, boxes in BOXES.items():
        objects = "".join(
            f"<object><name>{label}</name><bndbox><xmin>{x + 1}</xmin><ymin>{y + 1}</ymin>"
            f"<xmax>{x + w}</xmax><ymax>{y + h}</ymax></bndbox></object>"
            for label, (x, y, w, h) in [("dog", (5, 5, 9, 9)), *(("cat", box) for box in boxes)]
        )
        size = "<size><width>200</width><height>100</height></size>"
        text = f"<annotation><filename>C:\\old\\{name}</filename>{size}{objects}</annotation>"
        path = write(folder / "Annotations" / f"{name[:-4]}.xml", text)
    return path.with_name("a 1.xml")


def coco(folder):
    images = [
        {"id": i, "file_name": name, "width": 200, "height": 100} for i, name in enumerate(BOXES)
    ]
    marks = [
        {"image_id": list(BOXES).index(name), "category_id": 7, "bbox": box} for name, *box in ROWS
    ]
    data = {"images": images, "annotations": marks, "categories": [{"id": 7, "name": "Cat"}]}
    return write(folder / "annotations/instances.json", json.dumps(data))


def yolo(folder):
    write(folder / "classes.txt", "dog\r\ncat\r\n")
    for name, boxes in list(BOXES.items())[:2]:
        lines = [
            f"1 {(x + w / 2) / 200} {(y + h / 2) / 100} {w / 200} {h / 100}" for x, y, w, h in boxes
        ]
        write(folder / "labels" / f"{name[:-4]}.txt", "\r\n".join([*lines, "0 0.5 0.5 0.1 0.1"]))
    return folder / "labels/a 1.txt"


def yolo_outlines(folder):
    for name, boxes in list(BOXES.items())[:2]:
        lines = [
            f"0 {x / 200} {y / 100} {(x + w) / 200} {y / 100} {x / 200} {(y + h) / 100}"
            for x, y, w, h in boxes
        ]
        write(folder / "labels" / f"{name[:-4]}.txt", "\n".join(lines))
    return write(folder / "data.yaml", "train: images\nnames:\n  0: cat\n")


def scene_set(folder):
    write(folder / "images.txt", "\n".join(f"images/{name}" for name in BOXES))
    return write(
        folder / "boxes.csv",
        "image,x,y,w,h,ignore\n"
        + "".join("images/{},{},{},{},{},0\n".format(*row) for row in ROWS),
    )


def spreadsheet(folder):
    rows = [f"images\\{name};200;100;CAT ;{x},0;{y};{x + w};{y + h}" for name, x, y, w, h in ROWS]
    lines = [
        "My labels;;;;;;;",
        "",
        "Filename;Width;Height;Class;XMin;YMin;XMax;YMax",
        *rows,
        ";;;;;;;",
        "none.jpg;200;100;;;;;",
    ]
    return write(folder / "labels.csv", "\r\n".join(lines), "cp1252")


def unicode_text(folder):
    return write(
        folder / "labels.tsv",
        "image\tx\ty\tw\th\nnone.jpg\n"
        + "".join("{}\t{}\t{}\t{}\t{}\r\n".format(*row) for row in ROWS),
        "utf-16",
    )


def opencv(folder):
    write(folder / "bg.txt", "images\\none.jpg\r\n")
    lines = [
        f"images/{name} {len(b)} " + "  ".join(map(str, np.ravel(b)))
        for name, b in BOXES.items()
        if b
    ]
    return write(folder / "info.dat", "\r\n".join(lines), "utf-8-sig")


def keypoints(folder):
    for name, boxes in list(BOXES.items())[:2]:
        lines = [
            f"0 {(x + w / 2) / 200} {(y + h / 2) / 100} {w / 200} {h / 100} 0.1 0.2 0.3 0.4"
            for x, y, w, h in boxes
        ]
        write(folder / "labels" / f"{name[:-4]}.txt", "\n".join(lines))
    return write(folder / "data.yaml", "train: images\nkpt_shape: [2, 2]\nnames: [cat]\n")


def cvat(folder):
    images = "".join(
        f'<image name="{name}" width="200" height="100"><tag label="day"/>'
        + "".join(
            f'<box label="cat" xtl="{x}" ytl="{y}" xbr="{x + w}" ybr="{y + h}"/>'
            for x, y, w, h in boxes
        )
        + "</image>"
        for name, boxes in BOXES.items()
    )
    return write(folder / "annotations.xml", f"<annotations>{images}</annotations>")


def labelme(folder):
    for name, boxes in BOXES.items():
        shapes = [{"label": "cat", "points": [[x + w, y + h], [x, y]]} for x, y, w, h in boxes]
        data = {"shapes": shapes, "imagePath": f"..\\old\\{name}", "imageWidth": 200}
        write(folder / "images" / f"{name[:-4]}.json", json.dumps(data))
    return folder / "images/a 1.json"


def labelme_xml(folder):
    for name, boxes in BOXES.items():
        objects = "".join(
            f"<object><name>cat</name><deleted>{deleted}</deleted><polygon><pt><x>{x}</x><y>{y}</y>"
            f"</pt><pt><x>{x + w}</x><y>{y + h}</y></pt></polygon></object>"
            for deleted, (x, y, w, h) in [(1, (5, 5, 9, 9)), *((0, box) for box in boxes)]
        )
        write(folder / "images" / f"{name[:-4]}.xml", f"<annotation>{objects}</annotation>")
    return folder / "images/a 1.xml"


def label_studio(folder):
    tasks = []
    for name, boxes in BOXES.items():
        values = [
            {"x": x / 2, "y": y, "width": w / 2, "height": h, "rectanglelabels": ["cat"]}
            for x, y, w, h in boxes
        ]
        done = [{"result": [{"value": value} for value in values]}, {"was_cancelled": True}]
        tasks.append(
            {"data": {"image": f"/data/upload/3/0a1b2c3d-{quote(name)}"}, "annotations": done}
        )
    return write(folder / "project-3.json", json.dumps(tasks))


def createml(folder):
    items = [
        {
            "image": name,
            "annotations": [
                {
                    "label": "cat",
                    "coordinates": {"x": x + w / 2, "y": y + h / 2, "width": w, "height": h},
                }
                for x, y, w, h in boxes
            ],
        }
        for name, boxes in BOXES.items()
    ]
    return write(folder / "labels.json", json.dumps(items))


def kitti(folder):
    for name, boxes in BOXES.items():
        lines = [f"Cat 0.00 0 -1.5 {x} {y} {x + w} {y + h} 1 1 1 0 0 5 0" for x, y, w, h in boxes]
        lines.append("DontCare -1 -1 -10 1 1 9 9 -1 -1 -1 -1000 -1000 -1000 -10")
        write(folder / "label_2" / f"{name[:-4]}.txt", "\n".join(lines))
        write(folder / "calib" / f"{name[:-4]}.txt", "P0:" + " 1.0" * 12)
    return folder / "label_2/a 1.txt"


def mot(folder):
    frames = {name: number for number, name in enumerate(sorted(BOXES, key=natural_order), 1)}
    lines = [f"{frames[name]},1,{x + 1},{y + 1},{w},{h},1,1,1.0" for name, x, y, w, h in ROWS]
    lines += ["2,2,5,5,9,9,0,7,1.0", "2,3,5,5,9,9,1,1,0.1"]
    return write(folder / "gt/gt.txt", "\n".join(lines))


def centres(folder):
    rows = [
        f"{name},{(x + w / 2) / 200},{(y + h / 2) / 100},{w / 200},{h / 100}"
        for name, x, y, w, h in ROWS
    ]
    return write(
        folder / "a.csv", "\n".join(["file,x_center,y_center,width,height", *rows, "none.jpg,,,,"])
    )


WRITERS = [voc, coco, yolo, yolo_outlines, keypoints, scene_set, spreadsheet, unicode_text, opencv]
WRITERS += [cvat, labelme, labelme_xml, label_studio, createml, kitti, mot, centres]


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("given", [".", "images"])
def test_every_format_gives_the_same_boxes(folder, writer, given):
    writer(folder)
    dataset = read_dataset(folder / given, "cat")
    assert {scene.source.name: scene.boxes.round(6).tolist() for scene in dataset.scenes} == BOXES
    assert not dataset.skipped


@pytest.mark.parametrize("writer", WRITERS)
def test_damaged_files_give_sound_boxes_or_a_clear_error(folder, writer):
    rng, path = np.random.default_rng(0), writer(folder)
    whole = path.read_bytes()
    pieces = [
        b"",
        b"\0",
        b"\xff",
        b"-",
        b"1e99",
        b"nan",
        b'"',
        b",",
        b"\n",
        b"<",
        b"{",
        b"null",
        b" ",
    ]
    for _ in range(50):
        start = rng.integers(len(whole))
        path.write_bytes(
            whole[:start]
            + pieces[rng.integers(len(pieces))]
            + whole[start + rng.choice([0, 1, 5, 999]) :]
        )
        try:
            boxes = np.vstack([scene.boxes for scene in read_dataset(folder, "cat").scenes])
        except ValueError as error:
            assert type(error) is ValueError
            assert str(folder) in str(error)
        else:
            assert np.isfinite(boxes).all()
            assert boxes[:, 2:].min() >= 4


def test_unusable_boxes_are_counted_and_named(folder):
    lines = [
        "a 1.jpg,5,5,0,9",
        "a 1.jpg,5,5,2,9",
        "é.png,190,5,40,9",
        "é.png,-5,5,40,9",
        "gone.jpg,1,1,9,9",
    ]
    dataset = read_dataset(write(folder / "boxes.csv", "\n".join(["image,x,y,w,h", *lines])))
    assert [scene.boxes.tolist() for scene in dataset.scenes] == [[], [[-5, 5, 40, 9]]]
    assert dataset.skipped == {
        "boxes of no size": ["a 1.jpg"],
        "boxes under 4 pixels": ["a 1.jpg"],
        "boxes mostly outside their picture": ["é.png"],
        "pictures that were not found": ["gone.jpg"],
    }


def test_boxes_refer_to_the_upright_picture_and_a_wrong_size_is_reported(folder):
    coco(folder)
    (exif := PIL.Image.Exif())[0x0112] = 6
    PIL.Image.new("RGB", (100, 200)).save(folder / "images/a 1.jpg", exif=exif)
    PIL.Image.new("RGB", (200, 100)).save(folder / "images/none.jpg", exif=exif)
    dataset = read_dataset(folder)
    assert dataset.scenes[0].boxes.tolist() == BOXES["a 1.jpg"]
    assert dataset.skipped == {
        "pictures whose declared size is wrong": ["none.jpg (declared 200×100, upright 100×200)"]
    }


def test_every_class_is_read_or_the_chosen_ones(folder):
    voc(folder)
    for labels, names, class_id in [
        ([], ("cat", "dog"), [1, 0, 0]),
        (["DOG", "cat", "dog"], ("dog", "cat"), [0, 1, 1]),
        (["dog"], ("dog",), [0]),
    ]:
        dataset = read_dataset(folder, labels)
        assert (dataset.names, dataset.scenes[0].class_id.tolist()) == (names, class_id)
    with pytest.raises(ValueError, match=r"no box has the label 'cow'.*cat \(3\)"):
        read_dataset(folder, ["cat", "cow"])


def test_folders_of_crops(folder):
    (folder / "images").rename(folder / "Positives")
    write_image(folder / "negatives/a.png", np.zeros((9, 9, 3), np.uint8))
    assert [(s.is_crop, s.boxes.tolist()) for s in read_dataset(folder).scenes] == [(False, [])] + [
        (True, [[0, 0, 200, 100]])
    ] * 3


def test_xml_entities_are_refused(folder):
    with pytest.raises(ValueError, match="entities"):
        read_dataset(write(folder / "a.xml", '<!DOCTYPE a [<!ENTITY b "c">]><annotation/>'))


def test_a_table_of_mostly_empty_pictures(folder):
    rows = ["image;x;y;w;h", "é.png;1;2;30;40", *["none.jpg;;;;"] * 9]
    scenes = read_dataset(write(folder / "boxes.csv", "\n".join(rows))).scenes
    assert [scene.boxes.tolist() for scene in scenes] == [[[1, 2, 30, 40]], []]


def boxes_of(path, **options):
    return np.vstack([scene.boxes for scene in read_dataset(path, **options).scenes])


@pytest.mark.parametrize(
    ("shape", "box"),
    [
        ('box xtl="40" ytl="40" xbr="100" ybr="60" rotation="90"', [60, 20, 20, 60]),
        ('ellipse cx="50" cy="50" rx="20" ry="20" rotation="45"', [30, 30, 40, 40]),
        ('polygon points="10,20;50,25;30,60"', [10, 20, 40, 40]),
        ('mask left="10" top="20" width="30" height="40" rle="1200"', [10, 20, 30, 40]),
    ],
)
def test_cvats_shapes_give_their_bounds(folder, shape, box):
    text = f'<annotations><image name="é.png"><{shape} label="a"/></image></annotations>'
    assert boxes_of(write(folder / "a.xml", text))[0] == pytest.approx(box)


def test_cvats_tracks(folder):
    (folder / "images/é.png").rename(folder / "images/frame_000007.PNG")
    boxes = (f'<box frame="7" outside="{n}" xtl="{n}" ytl="2" xbr="30" ybr="40"/>' for n in (0, 1))
    text = f'<annotations><track label="a">{"".join(boxes)}</track></annotations>'
    assert boxes_of(write(folder / "a.xml", text)).tolist() == [[0, 2, 30, 38]]


def test_label_studio_turns_a_box_about_its_corner_and_in_pixels(folder):
    region = {"x": 50, "y": 10, "width": 20, "height": 30, "rotation": 90, "labels": ["a"]}
    region |= {"original_width": 200, "original_height": 100}
    task = {"annotation_id": 1, "image": "/data/local-files/?d=old/none.jpg", "label": [region]}
    path = write(folder / "a.json", json.dumps([task]))
    assert boxes_of(path)[0] == pytest.approx([70, 10, 30, 40])


def test_labelmes_circles_and_objects_in_pieces(folder):
    shapes = [{"points": [[50, 50], [53, 54]], "shape_type": "circle"}]
    shapes += [{"points": [[x, 10], [x + 5, 30]], "group_id": 4} for x in (100, 120)]
    path = write(folder / "images/é.json", json.dumps({"shapes": shapes}))
    assert boxes_of(path).tolist() == [[45, 45, 10, 10], [100, 10, 25, 20]]


def test_keypoints_with_a_visibility_need_no_settings(folder):
    write(folder / "labels/é.txt", "0 0.35 0.4 0.3 0.4 0.2 0.2 2 0 0 0")
    assert boxes_of(folder)[0] == pytest.approx([40, 20, 60, 40])


def test_coco_outlines_crowds_and_bad_annotations(folder):
    data = json.loads((path := coco(folder)).read_text())
    data["annotations"] += [
        {"image_id": 2, "category_id": 7, "segmentation": [[10, 20, 50, 25, 30, 60]]},
        {"image_id": 2, "category_id": 7, "bbox": [1, 2, 30, 40], "iscrowd": 1},
        {"id": 77, "image_id": 0, "category_id": 7},
    ]
    dataset = read_dataset(write(path, json.dumps(data)))
    assert [len(scene.boxes) for scene in dataset.scenes] == [1, 1]
    assert dataset.scenes[1].boxes.tolist() == [[10, 20, 40, 40]]
    assert dataset.scenes[1].ignored.tolist() == [[1, 2, 30, 40]]
    assert dataset.skipped == {
        "pictures with a box that cannot be read": [
            f"{path}, annotation 77: it has no bbox of x, y, width and height"
        ]
    }


@pytest.mark.parametrize("writer", [voc, yolo, labelme, kitti])
def test_a_broken_file_costs_only_its_picture(folder, writer):
    write(writer(folder), "<{ oops")
    dataset = read_dataset(folder, "cat")
    assert {scene.source.name for scene in dataset.scenes} == {"é.png", "none.jpg"}
    assert "a 1." in dataset.skipped["pictures with unclear annotations"][0]


def test_a_picture_cut_short_costs_only_itself(folder):
    scene_set(folder)
    write_image(path := folder / "images/a 1.jpg", texture(100, 200))
    path.write_bytes(path.read_bytes()[:1500])
    dataset = read_dataset(folder)
    assert dataset.skipped == {"pictures that cannot be read": ["images/a 1.jpg"]}
    assert len(dataset.scenes) == 2


def test_one_bad_row_is_named_and_many_are_a_refusal(folder):
    rows = ["image,x,y,w,h", "é.png,1,2,30,40", "é.png,5,2,30,40", "none.jpg,1,2,3O,40"]
    dataset = read_dataset(path := write(folder / "boxes.csv", "\n".join(rows)))
    assert [len(scene.boxes) for scene in dataset.scenes] == [2]
    assert "line 4" in dataset.skipped["pictures with a box that cannot be read"][0]
    with pytest.raises(ValueError, match="line 4: the box: '3O' is not a number"):
        read_dataset(write(path, "\n".join(rows + rows[-1:] * 2)))


@pytest.mark.parametrize(
    ("encoding", "name"), [("GBK", "汽车"), ("koi8-r", "кот"), ("UTF-16", "é")]
)
def test_xml_is_read_in_its_declared_encoding(folder, encoding, name):
    path = cvat(folder)
    text = (
        path.read_text("utf-8").replace("cat", name).replace("é", "&#233;" if name != "é" else "é")
    )
    write(path, f'<?xml version="1.0" encoding="{encoding}"?>{text}', encoding)
    assert read_dataset(path).names == (name,)


def test_our_own_csv_is_read_back(tmp_path):
    names = [f"{start}a.png" for start in ("=", "+", "-", "@", "# ", "", "'", 'x,"')]
    for name in names:
        write_image(tmp_path / name, np.zeros((50, 50, 3), np.uint8))
    rows = [csv_line([name, 1, 2, 30, 40, "-cat"]) for name in names]
    lines = ["image,x,y,w,h,label", "# a comment, 1, 2, 3, 4", *rows]
    dataset = read_dataset(write(tmp_path / "found.csv", "\n".join(lines)))
    assert [scene.source.name for scene in dataset.scenes] == names
    assert (dataset.names, dataset.skipped) == (("-cat",), {})


def test_a_label_is_one_class_however_its_accents_are_stored(folder):
    forms = [unicodedata.normalize(form, "Café") for form in ("NFD", "NFC", "NFD")]
    rows = [f"é.png,{x},2,30,40,{label}" for x, label in enumerate(forms)]
    path = write(folder / "boxes.csv", "\n".join(["image,x,y,w,h,label", *rows]))
    assert read_dataset(path).names == ("Café",)
    assert len(boxes_of(path, labels=[forms[0].upper()])) == 3


def test_files_and_folders_are_found_in_any_letter_case(folder):
    yolo(folder)
    (folder / "classes.txt").rename(folder / "Classes.TXT")
    dataset = read_dataset(write(folder / "set.yaml", "Train: IMAGES"))
    assert (dataset.names, len(dataset.scenes)) == (("cat", "dog"), 3)


def test_a_table_as_people_type_it(folder):
    rows = ["```", "image,x,y,w,h,label,note", ",px,px,px,px,,", 'a\xa01.jpg,１,2,30,40,cat,"two']
    rows += ['lines"', "é.png,1,2,30,40,ｃａｔ.,", "Total,2,4,60,80,,", "```"]
    dataset = read_dataset(write(folder / "boxes.CSV", "\n".join(rows)))
    assert (dataset.names, dataset.skipped) == (("cat",), {})
    assert [scene.boxes.tolist() for scene in dataset.scenes] == [[[1, 2, 30, 40]]] * 2


def test_a_difficult_box_is_ignored_for_its_own_class(folder):
    text = (path := voc(folder)).read_text("utf-8")
    write(path, text.replace("dog</name>", "dog</name><difficult>1</difficult>"))
    scene = read_dataset(folder).scenes[0]
    assert (scene.class_id.tolist(), scene.ignored.tolist()) == ([0, 0], [[5, 5, 9, 9]])
    assert scene.excuses(scene.ignored[[0, 0]], np.array([0, 1])).tolist() == [False, True]


def test_a_box_without_a_class_among_several_is_ignored_for_all(folder):
    rows = ["image,x,y,w,h,label", "é.png,1,2,30,40,cat", "é.png,2,2,30,40,dog", "é.png,3,2,30,40,"]
    dataset = read_dataset(write(folder / "boxes.csv", "\n".join(rows)))
    assert dataset.skipped == {"boxes without a class": ["é.png"]}
    scene = dataset.scenes[0]
    assert scene.excuses(scene.ignored[[0, 0]], np.array([0, 1])).tolist() == [True, True]
