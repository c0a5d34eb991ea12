"""The ordinary photos that the base networks learn from. docs/data.md describes the sets."""

from __future__ import annotations

import csv
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from detector.annotations.scenes import Scene
from scripts.recipes import data
from scripts.recipes.classes import COCO_CLASSES, VOC_CLASSES
from scripts.recipes.teacher import TaughtLabel, teacher_labels
from taylorboost.media.images import image_size
from taylorboost.vision.boxes import as_boxes, iou

LABELLED_SETS = {
    "photos/voc/train": VOC_CLASSES,
    "photos/coco-people": ("person",),
    "backgrounds/no-people": ("person",),
}
"""With the classes of which each set labels every object."""
UNLABELLED_SETS = (
    "photos/coco",
    "photos/sysu-scenes",
    "photos/visual-genome",
    "photos/osie",
    "photos/open-images",
    "photos/imagenet",
    "cars/wild-train/road",
    "photos/coco-small",
    "photos/flickr8k",
    "photos/bangla-captions",
    "photos/flickr-poems",
    "photos/unsplash",
)
_HELD_OUT_EVERY = 5
_SURE = 0.5  # the certainty from which a teacher's label is an object...
_DOUBTFUL = 0.1  # ...and that from which its region is ignored
_SAME_OBJECT = 0.7  # IoU

OwnLabel = tuple[list[float], int]
"""A box and its class."""


def is_held_out(path: Path) -> bool:
    """Whether a labelled photo is kept from the networks, for the boosted stages to learn from."""
    return data.lot(path, _HELD_OUT_EVERY) == 0


def photo_paths(folder: Path) -> dict[str, list[Path]]:
    """Each set's photos. COCO's number for a photo ends its name, and some are in two sets."""
    paths = {name: data.pictures(folder / name) for name in (*LABELLED_SETS, *UNLABELLED_SETS)}
    people = {path.stem[-12:] for path in paths["photos/coco-people"]}
    paths["photos/coco-small"] = [
        p for p in paths["photos/coco-small"] if p.stem[-12:] not in people
    ]
    return paths


def own_labels(folder: Path) -> dict[Path, list[OwnLabel]]:
    """Each photo's boxes and classes, in a set's own table."""
    labels = defaultdict(list)
    if (folder / "boxes.csv").exists():
        with (folder / "boxes.csv").open(newline="") as table:
            for row in csv.DictReader(table):
                box = [float(row[name]) for name in "xywh"]
                labels[folder / row["image"]].append((box, COCO_CLASSES.index(row["label"])))
    return labels


def _scene_of(
    path: Path, own: Sequence[OwnLabel], taught: Sequence[TaughtLabel],
    labelled_classes: Sequence[str],
) -> Scene:  # fmt: skip
    """A set's own labels overrule the teacher's. Of the teacher's duplicates the surest stays."""
    size, objects = np.array(image_size(path)), list(own)
    ignored: list[OwnLabel] = []
    for label in sorted(taught, key=lambda label: -label.certainty):
        if label.name in labelled_classes or label.certainty < _DOUBTFUL:
            continue
        corner = size * (label.left, label.top)
        box, kind = (
            [*corner, *(size * (label.right, label.bottom) - corner)],
            COCO_CLASSES.index(label.name),
        )
        rivals = [other for i, (other, its) in enumerate(objects) if its == kind or i < len(own)]
        if min(box[2:]) < 1 or (iou(np.array(box), as_boxes(rivals)) > _SAME_OBJECT).any():
            continue
        (objects if label.certainty >= _SURE else ignored).append((box, kind))
    return Scene(
        path,
        as_boxes([box for box, _ in objects]),
        as_boxes([box for box, _ in ignored]),
        class_id=np.array([kind for _, kind in objects], np.int64),
        ignored_class_id=tuple(kind for _, kind in ignored),
    )


def held_out_scenes(folder: Path, cache: Path) -> dict[str, list[Scene]]:
    """Those of each labelled set. The file `cache` keeps the teacher's labels."""
    paths = {
        name: list(filter(is_held_out, data.pictures(folder / name))) for name in LABELLED_SETS
    }
    taught = teacher_labels([path for own in paths.values() for path in own], folder, cache)
    scenes = {}
    for name, classes in LABELLED_SETS.items():
        own = own_labels(folder / name)
        scenes[name] = [_scene_of(p, own.get(p, []), taught[p], classes) for p in paths[name]]
    return scenes
