"""COCO: one JSON file of images, categories and annotations."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from detector.annotations.records import Absence, Mark, Record, attempt, bounds, is_true, turned

# Roboflow exports a picture without boxes only once someone has marked it as empty.
_ROBOFLOW_NAME = re.compile(r"\.rf\.[0-9a-f]{32}\.")


def fits(data: Any) -> bool:
    return isinstance(data, dict) and {"images", "annotations"} <= data.keys()


def read(path: Path, data: dict) -> list[Record]:
    labels = {_id(each["id"]): str(each["name"]) for each in data.get("categories") or []}
    records = {}
    for image in data["images"]:
        if _id(image["id"]) in records:
            raise ValueError(f"two images have the id {image['id']}")
        name = str(image["file_name"] or f"image {image['id']} of {path.name}")
        size = float(image.get("width") or 0), float(image.get("height") or 0)
        absence = Absence.STATED if _ROBOFLOW_NAME.search(name) else Absence.IMPLIED
        records[_id(image["id"])] = Record(name, [], size, absence=absence)
    for number, each in enumerate(data["annotations"], 1):
        if "caption" not in each or "bbox" in each:
            key = _id(each.get("image_id"))
            if key not in records:
                records[key] = Record(f"image {key} of {path.name}")
            where = f"{path}, annotation {each.get('id', number)}"
            records[key].marks.append(attempt(where, _mark, each, labels))
    return list(records.values())


def _id(value: Any) -> str:
    """Ids that have been through a table come back as 7.0 or "7"."""
    return "" if value is None else str(value).removesuffix(".0")


def _mark(annotation: dict, labels: dict[str, str]) -> Mark:
    category = _id(annotation.get("category_id"))
    label = labels.get(category, category)
    ignore = is_true(annotation.get("iscrowd")) or is_true(annotation.get("ignore"))
    box = tuple(map(float, annotation.get("bbox") or ()))
    outlines = annotation.get("segmentation")
    if not any(box) and outlines and isinstance(outlines, list):
        lines = outlines if isinstance(outlines[0], list) else [outlines]
        return Mark(
            bounds(xy for line in lines for xy in zip(line[::2], line[1::2])), label, ignore
        )
    if not any(box) and any(values := annotation.get("keypoints") or []):
        points = [(x, y) for x, y in zip(values[::3], values[1::3]) if x or y]
        return Mark(bounds(points), label, ignore, lacks_extent=True)
    if len(box) != 4 or (outlines and not any(box)):
        raise ValueError("it has no bbox of x, y, width and height")
    attributes = annotation.get("attributes")
    if isinstance(attributes, dict) and attributes.get("rotation"):  # CVAT's, in degrees
        box = turned(box, float(attributes["rotation"]))
    return Mark(box, label, ignore)
