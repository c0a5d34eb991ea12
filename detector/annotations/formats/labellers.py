"""The JSON of two labelling tools: LabelMe and CreateML."""

from __future__ import annotations

import math
from collections import defaultdict
from pathlib import Path
from typing import Any

from detector.annotations.records import (
    Absence,
    Mark,
    Record,
    attempt,
    bounds,
    centred,
    dicts_in,
    joined,
)

_WITHOUT_EXTENT = ("point", "points", "line", "linestrip")


def is_labelme(data: Any) -> bool:
    return isinstance(data, dict) and "shapes" in data


def read_labelme(path: Path, data: dict) -> list[Record]:
    """Shapes with one label and one `group_id` are pieces of one object."""
    marks, pieces = [], defaultdict(list)
    for shape in data["shapes"]:
        mark = attempt(str(path), _labelme_mark, shape)
        if mark.fault or mark.lacks_extent or shape.get("group_id") is None:
            marks.append(mark)
        else:
            pieces[shape["group_id"], mark.label].append(mark)
    marks += map(joined, pieces.values())
    size = float(data.get("imageWidth") or 0), float(data.get("imageHeight") or 0)
    absence = Absence.IMPLIED if marks else Absence.STATED  # points alone say nothing of boxes
    return [Record(str(data.get("imagePath") or path.stem), marks, size, absence=absence)]


def _labelme_mark(shape: dict) -> Mark:
    kind, points = shape.get("shape_type"), shape["points"]
    if kind == "circle":
        (x, y), radius = points[0], math.dist(*points)
        points = [(x - radius, y - radius), (x + radius, y + radius)]
    label = str(shape.get("label") or "")
    if label == "__ignore__":
        return Mark(bounds(points), ignore=True)
    return Mark(bounds(points), label, lacks_extent=kind in _WITHOUT_EXTENT)


def _createml_objects(item: dict) -> list[dict]:
    return dicts_in(item.get("annotations") or item.get("annotation"))


def is_createml(data: Any) -> bool:
    return any("coordinates" in each for item in dicts_in(data) for each in _createml_objects(item))


def read_createml(path: Path, data: list) -> list[Record]:
    """A box's x and y are its centre."""

    def mark(each: dict) -> Mark:
        box = (float(each["coordinates"][key]) for key in ("x", "y", "width", "height"))
        return Mark(centred(*box), str(each.get("label") or ""))

    records = []
    for item in data:
        name = str(item.get("imagefilename") or item["image"])
        objects = item.get("annotations") or item.get("annotation") or []
        objects = [objects] if isinstance(objects, dict) else objects
        marks = [attempt(f"{path}, {name}", mark, each) for each in objects]
        records.append(Record(name, marks, absence=Absence.IMPLIED))
    return records
