"""Pascal VOC, with corners counted from 1, and LabelMe's XML, with outlines counted from 0."""

from __future__ import annotations

import math
from pathlib import Path
from xml.etree.ElementTree import Element

from detector.annotations.records import (
    Absence,
    Box,
    Mark,
    Record,
    attempt,
    bounds,
    centred,
    is_true,
    turned,
)
from taylorboost.storage.tables import is_number, to_number


def read(path: Path, root: Element) -> Record:
    objects = [item for item in root.iter("object") if not is_true(item.findtext("deleted"))]
    marks = [attempt(f"{path}, object {n}", _mark, item) for n, item in enumerate(objects, 1)]
    sides = [_text(root, f"size/{side}") for side in ("width", "height")]
    width, height = (to_number(side, str(path)) if is_number(side) else 0 for side in sides)
    # CVAT and LabelMe's site write a file for every picture, also before it is labelled.
    is_cvat = _text(root, "source/annotation") == "Unknown"
    is_labelme = root.find("source/sourceannotation") is not None
    absence = Absence.IMPLIED if marks or is_cvat or is_labelme else Absence.STATED
    return Record(_text(root, "filename") or path.stem, marks, (width, height), absence=absence)


def _text(parent: Element, tag: str) -> str:
    return (parent.findtext(tag) or "").strip()


def _point(parent: Element, *tags: str) -> list[float]:
    return [to_number(_text(parent, tag), f"<{tag}>") for tag in tags]


def _mark(item: Element) -> Mark:
    label, ignore = _text(item, "name"), is_true(_text(item, "difficult"))
    if (corners := item.find("bndbox")) is not None and len(corners):
        x, y, w, h = bounds([_point(corners, "xmin", "ymin"), _point(corners, "xmax", "ymax")])
        box: Box = (x - 1, y - 1, w + 1, h + 1) if w and h else (x, y, w, h)
        for attribute in item.findall("attributes/attribute"):  # CVAT's, in degrees
            if _text(attribute, "name") == "rotation":
                box = turned(box, to_number(_text(attribute, "value"), "rotation"))
    elif (rotated := item.find("robndbox")) is not None:  # roLabelImg's, in radians
        *upright, angle = _point(rotated, "cx", "cy", "w", "h", "angle")
        box = turned(centred(*upright), math.degrees(angle))
    elif (corners := item.find("segm/box")) is not None:  # a mask of LabelMe's
        box = bounds([_point(corners, "xmin", "ymin"), _point(corners, "xmax", "ymax")])
    elif points := item.findall("polygon/pt"):
        box = bounds(_point(point, "x", "y") for point in points)
        return Mark(box, label, ignore, lacks_extent=len(points) == 1)
    elif (outline := item.find("polygon")) is not None:  # <x1>, <y1>, <x2> and so on
        box = bounds(_point(outline, f"x{n}", f"y{n}") for n in range(1, len(outline) // 2 + 1))
    else:
        raise ValueError("it has no <bndbox> and no <polygon>")
    return Mark(box, label, ignore)
