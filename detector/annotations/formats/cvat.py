"""CVAT's XML: shapes under each `<image>`, or under a `<track>` through a video's frames."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

from detector.annotations.records import (
    Absence,
    Mark,
    Record,
    attempt,
    bounds,
    centred,
    is_true,
    joined,
    turned,
)
from detector.annotations.splits import part_named
from taylorboost.storage.tables import to_number

_NO_SHAPES = ("tag", "attribute")
_PIECES = ("polygon", "mask")  # several in one group are one object, as when something covers it
_WITHOUT_EXTENT = ("points", "polyline", "skeleton")
_CUBOID_CORNERS = [corner + face for face in "12" for corner in ("tl", "bl", "tr", "br")]
_NO_GROUP = "0"


class _Shape(NamedTuple):
    element: Element
    owner: Element
    """What holds its label and group: the shape itself, or its track."""


def fits(root: Element) -> bool:
    return root.tag == "annotations" and any(item.tag in ("image", "track") for item in root)


def read(path: Path, root: Element) -> list[Record]:
    """CVAT lists every picture of a task, whether or not anyone has looked at it."""
    records = []
    for image in root.findall("image"):
        name = image.get("name", "")
        marks = _marks([_Shape(each, each) for each in image], f"{path}, {name}")
        size = to_number(image.get("width", ""), name), to_number(image.get("height", ""), name)
        part = part_named(image.get("subset", ""))
        records.append(Record(name, marks, size, part=part, absence=Absence.IMPLIED))
    frames = defaultdict(list)
    for track in root.findall("track"):
        for element in track:
            name = f"frame_{element.get('frame', ''):0>6}"
            frames[name, part_named(track.get("subset", ""))].append(_Shape(element, track))
    for (name, part), shapes in frames.items():
        if marks := _marks(shapes, f"{path}, {name}"):
            records.append(Record(name, marks, part=part))
    return records


def _marks(shapes: list[_Shape], where: str) -> list[Mark]:
    """One picture's objects."""
    marks, pieces, boxed_groups = [], defaultdict(list), set()
    for element, owner in shapes:
        if element.tag in _NO_SHAPES or is_true(element.get("outside")):
            continue
        mark = attempt(where, _mark, element, owner)
        group = owner.get("group_id") or _NO_GROUP
        if element.tag in _PIECES and group != _NO_GROUP and not mark.fault:
            pieces[group, mark.label].append(mark)
        else:
            marks.append(mark)
            if element.tag == "box":
                boxed_groups.add((group, mark.label))
    for key, own in pieces.items():
        # A box in the group, as from a COCO import, is the object's, and the outline adds nothing.
        marks.append(joined(own)._replace(lacks_extent=key in boxed_groups))
    return marks


def _mark(shape: Element, owner: Element) -> Mark:
    def numbers(*names: str) -> list[float]:
        return [to_number(shape.attrib[name], name) for name in names]

    if shape.tag == "box":
        box = bounds([numbers("xtl", "ytl"), numbers("xbr", "ybr")])
    elif shape.tag == "ellipse":
        box = centred(*numbers("cx", "cy"), *(2 * radius for radius in numbers("rx", "ry")))
    elif shape.tag == "mask":
        box = tuple(numbers("left", "top", "width", "height"))
    elif shape.tag == "cuboid":
        box = bounds(numbers(f"x{corner}", f"y{corner}") for corner in _CUBOID_CORNERS)
    else:
        parts = shape.findall("points") if shape.tag == "skeleton" else [shape]
        shown = [part for part in parts if not is_true(part.get("outside"))] or parts
        box = bounds(
            point.split(",") for each in shown for point in each.attrib["points"].split(";")
        )
    degrees = to_number(shape.get("rotation") or "0", "rotation")
    return Mark(
        turned(box, degrees, is_ellipse=shape.tag == "ellipse"),
        owner.get("label", ""),
        lacks_extent=shape.tag in _WITHOUT_EXTENT,
    )
