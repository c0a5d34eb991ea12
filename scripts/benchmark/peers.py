"""Other people's detectors and trackers, behind our interfaces and with our box conventions."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from detector.detector import Detections
from scripts.recipes.classes import COCO_CLASSES, VOC_CLASSES
from taylorboost.media.images import Image
from taylorboost.vision.boxes import apart_by_class, around, as_boxes, centres, merge

Finder = Callable[[Image], Detections]
YUNET = "peers/yunet_s_640_640.onnx"
_SAME_OBJECT = 0.45  # IoU
contrib: Any = cv2


def _found(middles: Any, sizes: Any, scores: Any, class_id: Any = 0) -> Detections:
    scores = np.ravel(scores).astype(float)
    labels, class_id = np.full(len(scores), ""), np.zeros(len(scores), np.int64) + class_id
    return Detections(around(middles, sizes), scores, labels, class_id)[np.argsort(-scores)]


def haar_cascade() -> Finder:
    """Its square is about a quarter larger than our face box, and sits a little higher."""
    cascade = contrib.CascadeClassifier(
        contrib.data.haarcascades + "haarcascade_frontalface_alt.xml"
    )

    def find(image: Image) -> Detections:
        squares, neighbours = cascade.detectMultiScale2(
            cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), 1.1, 1, minSize=(30, 30)
        )
        boxes = as_boxes(squares)
        return _found(centres(boxes) + boxes[:, 2:] * (0, 0.032), 0.81 * boxes[:, 2:], neighbours)

    return find


def yunet(data: Path, zoom: float) -> Finder:
    network = cv2.FaceDetectorYN.create(str(data / YUNET), "", (32, 32), 0.3)

    def find(image: Any) -> Detections:
        image = image if zoom == 1 else cv2.resize(image, None, fx=zoom, fy=zoom)
        network.setInputSize(image.shape[1::-1])
        rows = network.detect(image)[1]
        rows = np.empty((0, 15)) if rows is None else rows
        sides = 0.85 * np.sqrt(rows[:, 2:4].prod(axis=1, keepdims=True)).repeat(2, axis=1)
        return _found(
            rows[:, 4:14].reshape(-1, 5, 2).mean(axis=1) / zoom, sides / zoom, rows[:, 14]
        )

    return find


def hog(min_size: float) -> Finder:
    """The picture is enlarged until the smallest person fills 96 of its window's 128 rows."""
    descriptor, zoom = contrib.HOGDescriptor(), 96 / min_size
    descriptor.setSVMDetector(descriptor.getDefaultPeopleDetector())

    def find(image: Image) -> Detections:
        windows, margins = descriptor.detectMultiScale(
            cv2.resize(image, None, fx=zoom, fy=zoom), -0.5, (8, 8), (16, 16), 1.09, 0
        )
        boxes = as_boxes(windows) / zoom
        found = _found(
            centres(boxes), 0.75 * boxes[:, 3:] * (0.41, 1), 1 / (1 + np.exp(-np.ravel(margins)))
        )
        return found[merge(found.boxes, found.scores, 0.5, 0.65)[0]]

    return find


def _coco_classes(model: str) -> list[int]:
    """COCO's numbers for the classes of one of our models."""
    names = {"pedestrian": ("person",), "everyday": VOC_CLASSES}.get(model, (model,))
    return [COCO_CLASSES.index(name) for name in names]


def _suppressed(found: Detections) -> Detections:
    apart = apart_by_class(found.boxes, found.class_id)
    return found[merge(apart, found.scores, _SAME_OBJECT)[0]]


def _session(path: Path) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(path, options)


def yolox(data: Path, model: str = "pedestrian", least_score: float = 0.02) -> Finder:
    """YOLOX-Nano at 416 pixels, on one thread of ONNX Runtime, for the classes of one of ours."""
    session = _session(data / "peers/yolox_nano.onnx")
    columns = 5 + np.array(_coco_classes(model))
    cells = np.array([(x, y, s) for s in (8, 16, 32) for y, x in np.ndindex(416 // s, 416 // s)])

    def find(image: Image) -> Detections:
        zoom, square = 416 / max(image.shape[:2]), np.full((416, 416, 3), 114, np.uint8)
        small = cv2.resize(image, None, fx=zoom, fy=zoom)[:416, :416]
        square[: small.shape[0], : small.shape[1]] = small
        [rows] = session.run(None, {"images": cv2.dnn.blobFromImage(square)})[0]
        likely = np.flatnonzero(rows[:, 4] > least_score)
        scores = rows[likely, 4:5] * rows[likely][:, columns]
        kept, class_id = np.nonzero(scores > least_score)
        rows, own = rows[likely[kept]], cells[likely[kept]]
        step = own[:, 2:] / zoom
        middles, sizes = (rows[:, :2] + own[:, :2]) * step, np.exp(rows[:, 2:4]) * step
        return _suppressed(_found(middles, sizes, scores[kept, class_id], class_id))

    return find


def fastestdet(data: Path, model: str) -> Finder:
    """FastestDet, with the picture stretched to 352 pixels a side."""
    session, numbers = _session(data / "peers/fastestdet.onnx"), np.full(len(COCO_CLASSES), -1)
    numbers[_coco_classes(model)] = range(len(_coco_classes(model)))
    name, cells = session.get_inputs()[0].name, np.array([(x, y) for y, x in np.ndindex(22, 22)])

    def find(image: Image) -> Detections:
        [maps] = session.run(None, {name: cv2.dnn.blobFromImage(image, 1 / 255, (352, 352))})
        rows, size = maps.reshape(-1, len(cells)).T, np.array(image.shape[1::-1])
        scores = rows[:, 0] ** 0.6 * rows[:, 5:].max(axis=1) ** 0.4
        class_id = numbers[rows[:, 5:].argmax(axis=1)]
        kept = (class_id >= 0) & (scores > 0.02)
        middles = (cells + np.tanh(rows[:, 1:3]))[kept] * size / 22
        sizes = size / (1 + np.exp(-rows[kept, 3:5]))
        return _suppressed(_found(middles, sizes, scores[kept], class_id[kept]))

    return find


def trackers(data: Path) -> dict[str, Callable[[], Any]]:
    nano = cv2.TrackerNano.Params()
    nano.backbone, nano.neckhead = (
        str(data / f"peers/nanotrack_{part}_sim.onnx") for part in ("backbone", "head")
    )
    return {
        "KCF": contrib.TrackerKCF.create,
        "CSRT": contrib.TrackerCSRT.create,
        "NanoTrack v2": lambda: cv2.TrackerNano.create(nano),
    }


_IMAGES = """
import cv2, itertools, pathlib, sys
source = pathlib.Path(sys.argv[2])
if source.suffix in (".mp4", ".avi"):
    video = cv2.VideoCapture(str(source))
    frames = (video.read()[1] for _ in itertools.count())
    images = itertools.takewhile(lambda image: image is not None, frames)
else:
    images = map(cv2.imread, map(str, sorted(source.iterdir()) if source.is_dir() else [source]))
"""
_FACES = """
network = cv2.FaceDetectorYN.create(sys.argv[1], "", (32, 32))
def faces(image):
    network.setInputSize(image.shape[1::-1])
    return network.detect(image)[1]
"""
SCRIPTS = {
    "YuNet": f"""{_IMAGES}{_FACES}
for image in images:
    print(faces(image))
""",
    "YuNet, ByteTrack": f"""{_IMAGES}{_FACES}
import supervision, trackers
tracker = trackers.ByteTrackTracker()
for rows in map(faces, images):
    found = supervision.Detections.empty()
    if rows is not None:
        found = supervision.Detections(supervision.xywh_to_xyxy(rows[:, :4]), None, rows[:, 14])
    print(tracker.update(found).tracker_id)
""",
    "KCF": f"""{_IMAGES}
tracker = cv2.TrackerKCF.create()
tracker.init(next(images), list(map(int, sys.argv[3].split(","))))
for image in images:
    print(tracker.update(image))
""",
    "SIFT": f"""{_IMAGES}
for image in images:
    print(len(cv2.SIFT.create().detectAndCompute(image, None)[0]))
""",
}
"""What a user of OpenCV would write. Each takes YuNet's file, the input, and a first box."""
