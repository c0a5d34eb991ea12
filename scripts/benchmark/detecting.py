"""The shipped detectors, called as functions."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from detector.annotations import read_dataset
from detector.annotations.scenes import Scene
from detector.detector import Detector
from detector.evaluation.metrics import Curve, Outcome, match
from detector.evaluation.trying import pair_classes, renumbered
from scripts.benchmark import peers
from scripts.benchmark.clocks import best_time, call_on_each
from scripts.benchmark.peers import Finder
from scripts.pages import DOCS, table
from scripts.recipes.classes import VOC_CLASSES
from scripts.recipes.data import pictures
from taylorboost.media.images import Image, as_image, read_image
from taylorboost.media.plots import figure
from taylorboost.media.video import Clip
from taylorboost.vision.boxes import Boxes, area, around, centres, intersection, iou


def ours(model: str, threads: int = 1) -> Finder:
    detector = Detector.load(model, threads)
    return lambda image: detector.detect(image, threshold=0)


def outcomes_of(
    find: Finder,
    scenes: Sequence[Scene],
    least_iou: float = 0.5,
    reshape: Callable[[Boxes], Boxes] = np.asarray,
) -> tuple[list[Outcome], float]:
    """Each scene's outcome, and the CPU's milliseconds a picture."""
    find(as_image(scenes[0].source))
    outcomes, seconds = [], 0.0
    for scene in scenes:
        image, start = as_image(scene.source), time.process_time()
        found = find(image)
        seconds += time.process_time() - start
        scene = dataclasses.replace(scene, boxes=reshape(scene.boxes))
        found = dataclasses.replace(found, boxes=reshape(found.boxes))
        outcomes.append(match(scene, found, least_iou))
    return outcomes, 1000 * seconds / len(scenes)


def scenes_for(folder: Path, names: Sequence[str]) -> list[Scene]:
    """A set's test scenes, with their classes numbered as in `names`."""
    dataset = read_dataset(folder, (), "test")
    pairs = pair_classes(names, dataset.names)
    return [renumbered(scene, pairs) for scene in dataset.scenes]


def class_aps(outcomes: Sequence[Outcome]) -> dict[int, float]:
    """The average precision of each class that is labelled."""
    labelled = np.unique(np.concatenate([outcome.scene.class_id for outcome in outcomes]))
    return {kind: Curve.of(outcomes, kind).average_precision() for kind in labelled.tolist()}


def mean_ap(outcomes: Sequence[Outcome]) -> float:
    return float(np.mean(list(class_aps(outcomes).values())))


def read_mot(clip: Path) -> np.ndarray:
    """Frame from 0, identity, 0-based box, and whether the row counts."""
    return np.loadtxt(clip / "gt.txt", delimiter=",")[:, :7] - (1, 0, 1, 1, 0, 0, 0)


def _near_people(data: Path) -> list[Scene]:
    """Every third frame of the TUD clips. People over 35 % hidden or cut off are ignored."""
    scenes = []
    for clip in sorted((data / "tracking/multi").glob("TUD*")):
        rows = read_mot(clip)
        for frame in (frame for frame in Clip(clip / "clip.mp4") if frame.number % 3 == 0):
            boxes = rows[rows[:, 0] == frame.number, 2:6]
            feet = boxes[:, 1] + boxes[:, 3]
            covered = (intersection(boxes[:, None], boxes) * (feet > feet[:, None])).sum(axis=1)
            visible = intersection(
                boxes, np.array([0, 0, *frame.image.shape[1::-1]])
            ) - covered > 0.65 * area(boxes)
            scenes.append(Scene(frame.image, boxes[visible], boxes[~visible]))
    return scenes


def _caltech_shape(boxes: Boxes) -> Boxes:
    return around(centres(boxes), boxes[:, 3:] * (0.41, 1))


class Test(NamedTuple):
    """A set of scenes, and how one of our models is scored on it."""

    title: str
    model: str
    scenes: list[Scene]
    measure: str

    def run(self, find: Finder) -> tuple[float, float, Curve]:
        """The figure, the milliseconds a picture, and the curve."""
        reshape = _caltech_shape if self.model == "pedestrian" else np.asarray
        least_iou = 0.4 if self.model == "face" else 0.5
        outcomes, ms = outcomes_of(find, self.scenes, least_iou, reshape)
        curve = Curve.of(outcomes)
        figures = curve.recall_at(0.1), mean_ap(outcomes), curve.log_average_miss_rate()
        return dict(zip(("recall", "AP", "miss rate"), figures))[self.measure], ms, curve


def tests(data: Path) -> list[Test]:
    """Those on ordinary photos come first."""
    sets = [
        ("WIDER", "face", "wild-dev", "recall"),
        ("VOC", "car", "wild-dev", "AP"),
        ("VOC", "pedestrian", "wild-dev", "AP"),
        ("FDDB", "face", "dev", "recall"),
        ("KITTI", "car", "road-dev", "AP"),
        ("Caltech", "pedestrian", "dev", "miss rate"),
    ]
    return [
        *(
            Test(title, model, read_dataset(data / f"{model}s/{name}").scenes, measure)
            for title, model, name, measure in sets
        ),
        Test("TUD", "pedestrian", _near_people(data), "miss rate"),
        Test("Romania", "plate", read_dataset(data / "plates/romania").scenes, "recall"),
        Test("VOC", "everyday", scenes_for(data / "photos/voc/dev", VOC_CLASSES), "AP"),
    ]


def _rivals(data: Path, test: Test) -> dict[str, Finder]:
    if test.model == "face":
        yunets = {"YuNet": peers.yunet(data, 1), "YuNet at half size": peers.yunet(data, 0.5)}
        return yunets | {"OpenCV's Haar cascade": peers.haar_cascade()}
    if test.model == "plate":
        return {}
    rivals = {"YOLOX-Nano": peers.yolox, "FastestDet": peers.fastestdet}
    hog = {"OpenCV's HOG": peers.hog(50)} if test.title == "Caltech" else {}
    return {name: make(data, test.model) for name, make in rivals.items()} | hog


def detectors(data: Path) -> str:
    rows = []
    with figure(DOCS / "pictures/detectors.png", 3, 2, size=(3.8, 3.1)) as panels:
        for test, panel in itertools.zip_longest(tests(data), panels):
            finders = {"TaylorBoost": ours(test.model)} | _rivals(data, test)
            results = {name: test.run(find) for name, find in finders.items()}
            title = f"{test.model}, {test.title}"
            for name, (value, ms, _) in results.items():
                rows.append(
                    [title, name, f"{test.measure} {value:.3f}", ms, ms / results["TaylorBoost"][1]]
                )
                if panel:
                    panel.scatter(ms, value, s=60, label=name)
            if panel:
                panel.set(title=title, xscale="log", xlabel="ms a picture", ylabel=test.measure)
                panel.set(xlim=(1, 1000), ylim=(0, 1))
                panel.legend(fontsize="small")
    return table(["set", "detector", "figure", "ms a picture", "times ours"], rows)


def everyday(data: Path) -> str:
    scenes = scenes_for(data / "photos/voc/dev", VOC_CLASSES)
    finders = ours("everyday"), peers.yolox(data, "everyday"), peers.fastestdet(data, "everyday")
    columns = [class_aps(outcomes_of(find, scenes)[0]).values() for find in finders]
    return table(["class", "TaylorBoost", "YOLOX-Nano", "FastestDet"], zip(VOC_CLASSES, *columns))


def _side_views(data: Path) -> float:
    """Recall at equal precision, by UIUC's rule: a box's middle is near the true window's."""
    find, hits, objects = Detector.load("car", 1).detect, [], 0
    for scene in read_dataset(data / "cars/dev").scenes:
        found, free = find(scene.source, 20, threshold=0), scene.boxes
        objects += len(free)
        for box, score in zip(found.boxes, found.scores):
            near = np.hypot(*((centres(free) - centres(box)) / (free[:, 2:] / 4)).T) <= 1
            hits.append((score, near.any()))
            free = np.delete(free, near.argmax(), axis=0) if near.any() else free
    return sum(hit for _, hit in sorted(hits, reverse=True)[:objects]) / objects


def _small_in_large(data: Path, test: Test, backdrop: Image) -> float:
    """The recall of each picture's largest object, shrunk to `min_size` and set in the backdrop."""
    detector, found = Detector.load(test.model, 1), []
    for scene in [each for each in test.scenes if len(each.boxes)][:40]:
        box, frame = scene.boxes[scene.boxes[:, 3].argmax()], backdrop.copy()
        zoom = detector.models[0].min_size / box[3]
        small = cv2.resize(as_image(scene.source), None, None, zoom, zoom, cv2.INTER_AREA)[:1000]
        frame[80 : 80 + len(small), 700 : 700 + small.shape[1]] = small
        overlaps = iou(detector.detect(frame).boxes, zoom * box + (700, 80, 0, 0))
        found.append(overlaps.max(initial=0) > 0.4)
    return float(np.mean(found))


def defaults(data: Path) -> str:
    rows, large = [], [collage(data, *size, "background") for size in ((1920, 1080), (4000, 3000))]
    for test in tests(data)[:3]:
        find = ours(test.model)
        value, _, curve = test.run(find)
        grey = test.run(lambda image, find=find: find(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)))[0]  # type: ignore[misc]
        alarms = [int((find(image).scores >= 0.5).sum()) for image in large]
        small = _small_in_large(data, test, large[0])
        rows.append([f"`{test.model}`", *curve.at_threshold(0.5), grey - value, small, *alarms])
    heading = ["", "precision", "recall", "change in grey", "found at `min_size` in 1080p"]
    heading += ["detections in 2 megapixels of background", "in 12"]
    sides = f"On UIUC's side views, by its authors' rule, `car` has {_side_views(data):.3f} recall"
    return f"{table(heading, rows)}\n\n{sides} at equal precision (from 20 pixels)."


def collage(data: Path, width: int, height: int, kind: str = "person") -> Image:
    """Photos that no model was trained or tuned on, side by side at their own size."""
    tiles = [
        image
        for path in pictures(data / "graz02/test" / kind)
        if (image := read_image(path)).shape[:2] == (360, 480)
    ]
    columns = -(-width // 480)
    rows = [
        np.hstack([tiles[(y * columns + x) % len(tiles)] for x in range(columns)])
        for y in range(-(-height // 360))
    ]
    return np.ascontiguousarray(np.vstack(rows)[:height, :width])


def sizes(data: Path) -> str:
    rows = []
    for width, height in ((320, 240), (1920, 1080), (4000, 3000)):
        images = [collage(data, width, height)]
        if width < 480:  # one small picture says little, so cut a larger one up
            rows_of_tiles = np.vsplit(collage(data, 6 * width, 4 * height), 4)
            images = [tile.copy() for row in rows_of_tiles for tile in np.hsplit(row, 6)]
        finders = (
            ours("face"),
            ours("face", 2),
            peers.yunet(data, 0.5),
            peers.yunet(data, 1),
        )
        one, two, *others = (
            best_time(functools.partial(call_on_each, find, images)) / len(images)
            for find in finders
        )
        rows.append(
            [
                f"{width}×{height}",
                1e3 * one,
                1e9 * one / width / height,
                1e3 * two,
                *(t / one for t in others),
            ]
        )
    heading = ["size", "ms", "ns a pixel", "ms on two threads"]
    return table(
        heading + [f"{name}, times ours" for name in ("YuNet at half size", "YuNet")], rows
    )
