"""What tools write beside a format's plainest form: further columns, shapes and controls."""

import json

import numpy as np
import pytest

from detector.annotations import read_dataset
from taylorboost.media.images import write_image

SIZE = np.array([200, 100])
BOXES = np.array([[10, 20, 40, 30], [120, 50, 20, 40], [150, 10, 30, 20], [80, 70, 50, 30]])


@pytest.fixture
def read(tmp_path):
    """Writes the files beside the pictures 1.png and 2.png, and gives each label and box."""
    for name in "12":
        write_image(tmp_path / f"{name}.png", np.zeros((100, 200, 3), np.uint8))

    def objects(files):
        for name, text in files.items():
            (tmp_path / name).write_text(text if isinstance(text, str) else json.dumps(text))
        dataset = read_dataset(tmp_path)
        return [
            (scene.source.stem, dataset.names[number], *box.round(2).tolist())
            for scene in dataset.scenes
            for number, box in zip(scene.class_id, scene.boxes)
        ]

    return objects


def placed(box, points):
    """Points in shares of a box, as shares of the picture."""
    return (box[:2] + np.array(points) * box[2:]) / SIZE


def centred(box):
    return [*placed(box, [0.5, 0.5]), *box[2:] / SIZE]


def with_keypoints(*third):
    points = [(0.2, 0.1), (0.8, 0.2), (0.5, 0.9), (0.1, 0.6)]
    return lambda box: centred(box) + [v for point in placed(box, points) for v in (*point, *third)]


YOLO_SHAPES = {
    "box": centred,
    "rectangle": lambda box: placed(box, [(0, 0), (1, 0), (1, 1), (0, 1)]).ravel(),
    "four corners": lambda box: placed(box, [(0, 0.2), (1, 0), (0.9, 1), (0.2, 0.7)]).ravel(),
    "outline": lambda box: placed(box, [(0, 0), (0.5, 0.2), (1, 0), (0.8, 1), (0, 0.9)]).ravel(),
    "keypoints": with_keypoints(),
    "keypoints with flags": with_keypoints(2),
    "keypoints with confidences": with_keypoints(0.83),
}


def yolo(rows):
    return "\n".join("0 " + " ".join(f"{value:g}" for value in row) for row in rows)


@pytest.mark.parametrize("shape", YOLO_SHAPES)
@pytest.mark.parametrize("score", [[], [0.9]])
@pytest.mark.parametrize("is_tracked", [False, True])
def test_yolo_rows_of_every_kind(read, shape, score, is_tracked):
    tracks = [[number] if is_tracked else [] for number in (1, 2, 3, 4)]
    rows = [[*YOLO_SHAPES[shape](box), *score, *track] for box, track in zip(BOXES, tracks)]
    assert [each[2:] for each in read({"1.txt": yolo(rows)})] == list(map(tuple, BOXES))


def test_yolo_boxes_and_outlines_may_be_mixed(read):
    shapes = ("box", "outline", "rectangle", "four corners")
    rows = [YOLO_SHAPES[shape](box) for shape, box in zip(shapes, BOXES)]
    found = read({"1.txt": yolo(rows[:2]) + " # a note", "2.txt": yolo(rows[2:])})
    assert [each[2:] for each in found] == list(map(tuple, BOXES))


def test_a_closed_outline_is_not_ambiguous(read):
    assert read({"1.txt": "0 0.4 0.4 0.6 0.4 0.6 0.6 0.3 0.7 0.4 0.4"})[0][2:] == (60, 40, 60, 30)


def test_ambiguous_yolo_rows_are_refused_until_the_settings_say(read):
    files = {"1.txt": "0 0.4 0.4 0.6 0.4 0.6 0.6 0.3 0.7"}
    with pytest.raises(ValueError, match=r"1\.txt, line 1: its 8 numbers may be an outline"):
        read(files)
    assert read({"data.yaml": "task: segment"})[0][2:] == (60, 40, 60, 30)
    assert read({"data.yaml": "task: detect"})[0][2:] == (20, 20, 120, 40)


@pytest.mark.parametrize(
    "row",
    [
        "0 0.5 0.5 0.2 0.2 1.57",
        "0 0.3 0.3 0.2 0.20 0.7 0.7 0.1 0.1",
        "0 0.3 0.3 0.2 0.2 0 0.7 0.7 0.1 0.1 0 0.5 0.5 0.1 0.1",
    ],
    ids=["angle", "joined", "joined by spaces"],
)
def test_a_yolo_row_unlike_the_rest_costs_its_picture(read, row):
    found = read({"1.txt": yolo(map(centred, [*BOXES, *BOXES + 1])), "2.txt": row})
    assert {each[0] for each in found} == {"1"}


@pytest.mark.parametrize("names", ["[yes, no, 010]", "\n  0: yes\n  1: no\n  2: 010"])
def test_class_names_in_yaml_stay_text(read, names):
    rows = "\n".join(f"{number} 0.5 0.5 0.2 0.2" for number in range(3))
    found = read({"1.txt": rows, "data.yaml": f"train: .\ntest: null\nnames: {names}"})
    assert [each[1] for each in found] == ["yes", "no", "010"]


def test_two_lists_of_classes_must_agree(read):
    files = {"1.txt": "1 0.5 0.5 0.2 0.2", "data.yaml": "names: [cat]", "classes.txt": "cat\ndog"}
    assert read(files)[0][1] == "dog"
    with pytest.raises(ValueError, match="name the classes differently"):
        read({"classes.txt": "dog\ncat"})


@pytest.mark.parametrize("ending", ["", ",1", ",1,", ",1,-1"])
def test_mot_classes_with_any_number_of_columns(read, ending):
    rows = f"1,1,11,21,40,30,1,2{ending}\n2,2,11,21,40,30,1,1{ending}"
    found = read({"gt.txt": rows, "labels.txt": "cat\ndog"})
    assert found == [("1", "dog", 10, 20, 40, 30), ("2", "cat", 10, 20, 40, 30)]


def test_mot_frames_that_count_from_zero(read):
    found = read({"gt.txt": "0,1,11,21,40,30\n1,1,51,21,40,30"})
    assert [(each[0], each[2]) for each in found] == [("1", 10), ("2", 50)]


def cvat(shapes):
    return {"a.xml": f'<annotations><image name="1.png">{shapes}</image></annotations>'}


def test_a_cvat_cuboid_gives_its_bounds(read):
    front = 'xtl1="10" ytl1="30" xbl1="10" ybl1="50" xtr1="40" ytr1="30" xbr1="40" ybr1="50"'
    back = 'xtl2="20" ytl2="20" xbl2="20" ybl2="40" xtr2="50" ytr2="20" xbr2="50" ybr2="40"'
    assert read(cvat(f'<cuboid label="a" {front} {back}/>')) == [("1", "a", 10, 20, 40, 30)]


def test_cvat_polygons_of_one_group_and_label_are_one_object(read):
    def polygon(x, label, group):
        return f'<polygon label="{label}" group_id="{group}" points="{x},20;{x + 10},20;{x},50"/>'

    shapes = polygon(10, "a", 1) + polygon(40, "a", 1) + polygon(70, "b", 1)
    shapes += polygon(100, "a", 0) + polygon(120, "a", 0) + polygon(150, "a", 2)
    shapes += '<box label="a" group_id="2" xtl="149" ytl="19" xbr="161" ybr="51"/>'
    found = sorted((x, width) for _, _, x, _, width, _ in read(cvat(shapes)))
    assert found == [(10, 40), (70, 10), (100, 10), (120, 10), (149, 12)]


def voc(content):
    return {"1.xml": f"<annotation><object><name>a</name>{content}</object></annotation>"}


def tags(**values):
    return "".join(f"<{tag}>{value}</{tag}>" for tag, value in values.items())


def coco(**entry):
    images, kinds = [{"id": 1, "file_name": "1.png"}], [{"id": 1, "name": "a"}]
    boxes = [{"image_id": 1, "category_id": 1} | entry]
    return {"a.json": {"images": images, "categories": kinds, "annotations": boxes}}


@pytest.mark.parametrize(
    "files",
    [
        {"a.csv": "image,x,y,w,h,label\n1.png,50,50,-40,-30,a"},
        coco(bbox=[50, 20, -40, 30]),
        coco(bbox=["10", "20", "40", "30"], image_id=1.0, category_id=1.0),
        coco(bbox=[0, 0, 0, 0], segmentation=[10, 20, 50, 25, 30, 50]),
        coco(bbox=[15, 15, 30, 40], attributes={"rotation": 90}),
        voc(tags(polygon=tags(x1=10, y1=20, x2=50, y2=25, x3=30, y3=50))),
        voc(tags(robndbox=tags(cx=30, cy=35, w=30, h=40, angle=np.pi / 2))),
        voc(tags(segm=tags(box=tags(xmin=10, ymin=20, xmax=50, ymax=50)))),
    ],
)
def test_boxes_that_look_malformed_but_are_not(read, files):
    assert read(files) == [("1", "a", 10, 20, 40, 30)]


REGION = {"x": 5, "y": 20, "width": 20, "height": 30}


def label_studio(results, data=None):
    task = {"id": 1, "data": data or {"image": "1.png"}, "annotations": [{"result": results}]}
    return {"a.json": [task]}


def choice(region, control, picked):
    return {"id": region, "from_name": control, "value": REGION | {"choices": [picked]}}


def test_label_studios_choices_are_classes_unless_it_has_labels(read):
    results = [{"id": "r", "value": REGION}, choice("r", "animal", "cat")]
    results.append({"id": "whole", "from_name": "light", "value": {"choices": ["day"]}})
    assert read(label_studio(results)) == [("1", "cat", 10, 20, 40, 30)]
    with pytest.raises(ValueError, match="may be the class"):
        read(label_studio([*results, choice("r", "pose", "lying")]))
    assert read(label_studio([choice("r", "class", "dog"), *results]))[0][1] == "dog"
    results[0] = {"id": "r", "value": REGION | {"rectanglelabels": ["pet"]}}
    assert read(label_studio(results))[0][1] == "pet"


def test_json_min_cannot_tie_choices_to_boxes(read):
    task = {"annotation_id": 1, "image": "1.png", "box": [REGION] * 2, "animal": ["cat", "dog"]}
    with pytest.raises(ValueError, match="does not tie 'animal' to the boxes; export JSON"):
        read({"a.json": [task]})


@pytest.mark.parametrize(
    ("data", "places"),
    [
        ({"images": ["1.png", "2.png"]}, [{"item_index": 1}, {"item_index": 0}]),
        ({"before": "1.png", "after": "2.png"}, [{"to_name": "after"}, {"to_name": "before"}]),
        ({"img1": "1.png", "img2": "2.png"}, [{"to_name": "image-2"}, {"to_name": "image-1"}]),
    ],
)
def test_each_of_a_tasks_pictures_gets_its_own_boxes(read, data, places):
    results = [place | {"value": REGION | {"x": x}} for place, x in zip(places, (5, 50))]
    assert [(each[0], each[2]) for each in read(label_studio(results, data))] == [
        ("1", 100),
        ("2", 10),
    ]


def test_a_box_that_may_be_on_either_picture_is_refused(read):
    data = {"before": "1.png", "after": "2.png"}
    with pytest.raises(ValueError, match="does not say which"):
        read(label_studio([{"to_name": "left", "value": REGION}], data))


def test_a_brush_mask_gives_its_bounds(read):
    runs = [(0, 20 * 200 + 10), *[(255, 40), (0, 160)] * 29, (255, 40), (0, 50 * 200 + 150)]
    bits = f"{4 * 200 * 100:032b}{7:05b}" + "1111" * 4
    bits += "".join(f"100{4 * length - 1:016b}{value:08b}" for value, length in runs)
    packed = np.packbits([int(bit) for bit in bits]).tolist()
    result = {"original_width": 200, "original_height": 100}
    result["value"] = {"format": "rle", "rle": packed, "brushlabels": ["a"]}
    assert read(label_studio([result])) == [("1", "a", 10, 20, 40, 30)]
