"""Label Studio's JSON and JSON-MIN: tasks, each with its pictures and their regions in percent."""

from __future__ import annotations

import cmath
import io
import math
import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from detector.annotations.pictures import as_path, is_picture
from detector.annotations.records import (
    NOWHERE,
    Absence,
    Box,
    Mark,
    Record,
    attempt,
    bounds,
    centred,
    dicts_in,
    folded,
    turned,
)

_GEOMETRY_KEYS = {"x", "points", "vertices", "rle", "imageDataURL", "sequence"}
_CLASS_CONTROL = re.compile(r"class|label|categor|kind|type", re.I)  # as people name that control
_PERCENT = 100
_BRUSH_CHANNELS = 4  # a brush mask is an RGBA picture


class _Task(NamedTuple):
    number: Any
    pictures: dict[str, list[str]]
    """By the field of the task's data that names them."""
    regions: list[dict] | None
    """None if nobody has finished the task."""


def fits(data: Any) -> bool:
    return any(
        {"data", "annotations"} <= task.keys() or "annotation_id" in task for task in dicts_in(data)
    )


def read(path: Path, data: list) -> list[Record]:
    # JSON-MIN repeats a task for each annotation, and the latest is to be read last.
    in_order = sorted(data, key=lambda task: int(task.get("annotation_id") or 0))
    tasks = [
        _Task(task.get("id"), _pictures(task.get("data", task)), _regions(task))
        for task in in_order
    ]
    regions = [region for task in tasks for region in task.regions or []]
    control = _class_control(regions)
    tags = {str(region.get("to_name")) for region in regions}
    records: dict[str, Record] = {}
    for task in tasks:
        for record in _records(task, path, tags, control):
            if record.marks or record.absence == Absence.STATED or record.name not in records:
                records[record.name] = record
    return list(records.values())


def _records(task: _Task, path: Path, tags: set[str], control: str | None) -> list[Record]:
    pictures = task.pictures or {"": [f"task {task.number}"]}
    records = {name: Record(name, is_relative=True) for each in pictures.values() for name in each}
    if task.regions is None:
        return list(records.values())
    for field, names in pictures.items():
        # A further field may hold a picture that is shown only for reference.
        if len(pictures) == 1 or any(_field_of(tag, tags, pictures) == field for tag in tags):
            for name in names:
                records[name].absence = Absence.STATED
    for region in task.regions:
        names = pictures.get(_field_of(str(region.get("to_name")), tags, pictures), [])
        index = region.get("item_index", 0 if len(names) == 1 else -1)
        if index not in range(len(names)):
            fault = (
                f"{path}, task {task.number}: it has several pictures, and does not say which a box"
                " is on; export JSON, not JSON-MIN, and name each <Image> as its data field"
            )
            unplaced = Mark(NOWHERE, fault=fault)
            return [Record(name, [unplaced]) for name in records]
        mark = attempt(f"{path}, {names[index]}", _mark, region, control)
        records[names[index]].marks.append(mark)
        if mark.lacks_extent:  # points alone do not say that nothing needs a box
            records[names[index]].absence = Absence.IMPLIED
    return list(records.values())


def _pictures(data: dict) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for field, value in data.items():
        values = value if isinstance(value, list) else [value]
        names = [re.sub(r"^.*[?&]d=|\?.*", "", text) for text in values if isinstance(text, str)]
        if any(is_picture(as_path(name)) for name in names):
            found[field] = names
    # Beside an address, a field with a bare name, or the same address again, is only a note.
    addresses = {field: names for field, names in found.items() if "/" in names[0]} or found
    first_field = {tuple(names): field for field, names in reversed(addresses.items())}
    return {field: names for field, names in addresses.items() if field in first_field.values()}


def _field_of(tag: str, tags: set[str], pictures: dict[str, list[str]]) -> str:
    """The data field that an `<Image>` tag shows, or "". The export holds only their names."""
    if len(pictures) == 1:
        return next(iter(pictures))
    if same := [field for field in pictures if folded(field) == folded(tag)]:
        return same[0]

    def ending(name: str) -> str:
        """The "1" of `img1`, or the "left" of `img-left`."""
        return "".join(re.findall(r"\d+|[^\W\d_]+", name.lower())[-1:])

    by_ending = {ending(field): field for field in pictures}
    is_paired = len(by_ending) == len(pictures) and set(map(ending, tags)) == by_ending.keys()
    return by_ending[ending(tag)] if is_paired else ""


def _regions(task: dict) -> list[dict] | None:
    if "data" not in task:
        return _short_regions(task) if task.get("annotation_id") not in (None, "") else None
    done = [each for each in task.get("annotations", []) if not each.get("was_cancelled")]
    if not done:
        return None
    chosen = next((each for each in done if each.get("ground_truth")), done[-1])
    by_id: dict[Any, dict] = defaultdict(dict)  # a region's shape, label and choices stand apart
    for number, result in enumerate(chosen["result"]):
        region, value = by_id[result.get("id", number)], result.get("value") or {}
        region.update(result | {key: each for key, each in value.items() if each != []})
        if picked := value.get("choices") or [path[-1] for path in value.get("taxonomy", [])]:
            region.setdefault("picked", {})[result.get("from_name")] = picked[0]
    return [region for region in by_id.values() if region.keys() & _GEOMETRY_KEYS]


def _short_regions(task: dict) -> list[dict]:
    """JSON-MIN has a column for each control, without the ids that join them."""
    items = [item for column in task.values() for item in dicts_in(column)]
    regions = [item for item in items if item.keys() & _GEOMETRY_KEYS]
    if len(regions) > 1 and not any(map(_label, regions)):
        for name, column in task.items():
            is_words = isinstance(column, list) and {*map(type, column)} == {str}
            if is_words and len(column) == len(regions) and not is_picture(as_path(column[0])):
                raise ValueError(f"JSON-MIN does not tie {name!r} to the boxes; export JSON")
    # A shape whose label has a control of its own stands in both columns.
    labelled = {_place(region) for region in regions if _label(region)}
    return [region for region in regions if _label(region) or _place(region) not in labelled]


def _place(region: dict) -> str:
    return repr([region.get(key) for key in ("x", "y", "width", "height", "points")])


def _label(region: dict) -> str:
    labels = next((each for key, each in region.items() if key.endswith("labels") and each), [""])
    return str(labels[0])


def _class_control(regions: list[dict]) -> str | None:
    """The `<Choices>` that give the classes. Beside labels, choices are only attributes."""
    if any(map(_label, regions)):
        return None
    counts = Counter(name for region in regions for name in region.get("picked", {}))
    commonest = [name for name in counts if counts[name] == max(counts.values())]
    named = [name for name in counts if _CLASS_CONTROL.search(str(name))]
    if len(candidates := named if len(named) == 1 else commonest) > 1:
        raise ValueError(f"any of the choices {candidates} may be the class; call one `class`")
    return candidates[0] if candidates else None


def _mark(region: dict, control: str | None) -> Mark:
    label = _label(region) or str(region.get("picked", {}).get(control, ""))
    lacks_extent = False
    if "rle" in region:
        box = _brush_box(region)
    elif "points" in region:
        box = bounds(region["points"])
    elif "vertices" in region:
        box = bounds((vertex["x"], vertex["y"]) for vertex in region["vertices"])
        lacks_extent = not region.get("closed")
    elif region.keys() & {"height", "radiusX"}:
        box = _turned_box(region)
    elif "x" in region:  # a keypoint
        box, lacks_extent = bounds([(region["x"], region["y"])]), True
    else:
        raise ValueError(f"a region of type {region.get('type')!r} has no box")
    return Mark(tuple(value / _PERCENT for value in box), label, lacks_extent=lacks_extent)


def _turned_box(region: dict) -> Box:
    """A rectangle turns about its first corner, and an ellipse about its centre."""
    degrees = float(region.get("rotation") or 0)
    aspect = region["original_width"] / region["original_height"] if degrees else 1
    place = complex(float(region["x"]) * aspect, float(region["y"]))
    if is_ellipse := "radiusX" in region:
        size = 2 * complex(float(region["radiusX"]) * aspect, float(region["radiusY"]))
    else:
        size = complex(float(region["width"]) * aspect, float(region["height"]))
        place += size / 2 * cmath.rect(1, math.radians(degrees))
    x, y, w, h = turned(centred(place.real, place.imag, size.real, size.imag), degrees, is_ellipse)
    return x / aspect, y, w / aspect, h


def _brush_box(region: dict) -> Box:
    """The bounds of a brush mask, in percent.

    Its bits are: the count of values (32), the size of a value (5), four sizes for a run's length
    (4 each), and the runs. A run is a flag for one repeated value (1), the choice among the four
    sizes (2), its length, and its value or values. Sizes and lengths are stored less one.
    """
    width, height = int(region["original_width"]), int(region["original_height"])
    bits = io.StringIO("".join(f"{byte:08b}" for byte in bytes(list(region["rle"]))))

    def take(count: int) -> int:
        if len(digits := bits.read(count)) < count:
            raise ValueError("its brush mask is cut short")
        return int(digits, 2)

    total, value_size = take(32), take(5) + 1
    length_sizes = [take(4) + 1 for _ in range(4)]
    if total != _BRUSH_CHANNELS * width * height:
        raise ValueError("its brush mask is not of its picture's size")
    corners, position = [], 0
    while position < total:
        is_repeated, length = take(1), take(length_sizes[take(2)]) + 1
        for stretch in [length] if is_repeated else [1] * length:
            if take(value_size):
                top, left = divmod(position // _BRUSH_CHANNELS, width)
                bottom, right = divmod((position + stretch - 1) // _BRUSH_CHANNELS, width)
                if bottom > top:  # the run goes on past the picture's side
                    left, right = 0, width - 1
                corners += [(left, top), (right + 1, bottom + 1)]
            position += stretch
    scaled = [(_PERCENT * x / width, _PERCENT * y / height) for x, y in corners]
    return bounds(scaled) if scaled else (0, 0, 0, 0)
