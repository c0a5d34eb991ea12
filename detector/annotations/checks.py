"""From one picture's record to its scene, or to the reason why it is left out.

An object that cannot be used must not become background. Where its place is known, that region is
ignored. Where it is not, the whole picture is left out.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from detector.annotations.records import Mark, Record, folded
from detector.annotations.scenes import Scene
from taylorboost.vision.boxes import Boxes, area, around, as_boxes, centres, intersection

SMALLEST_SIDE = 4  # pixels
_LARGEST_COORDINATE = 1e7  # pixels; beyond any picture
_LEAST_INSIDE = 0.5  # the share of a box that must lie in its picture
_UNREADABLE = "pictures with a box that cannot be read"


class Problem(NamedTuple):
    cause: str
    """In the plural, as in "Skipped 3 ..."."""
    name: str


def check(
    record: Record, size: tuple[int, int], numbers: Mapping[str, int]
) -> tuple[Scene | None, list[Problem]]:
    """The scene, unless the picture is left out, and what was not used.

    Args:
        record: the picture's annotations.
        size: its upright width and height, or zeros if it cannot be decoded.
        numbers: the number of each class that is read, by its folded name.
    """
    if problem := _picture_problem(record, size):
        return None, [problem]
    assert record.path
    distinct = dict.fromkeys(mark._replace(label=folded(mark.label)) for mark in record.marks)
    marks = [mark for mark in distinct if mark.label in numbers or not mark.label]
    boxes = _in_pixels(marks, size if record.is_relative else (1, 1))
    class_id = np.array([numbers.get(mark.label, -1) for mark in marks], np.int64)
    ignore = np.array([mark.ignore for mark in marks], bool)
    lacks_extent = np.array([mark.lacks_extent for mark in marks], bool)
    is_finite = (np.abs(boxes) < _LARGEST_COORDINATE).all(axis=1)
    is_object = ~ignore & ~lacks_extent

    def left_out(cause: str) -> tuple[None, list[Problem]]:
        return None, [Problem(cause, record.name)]

    if (is_object & ~is_finite).any():
        return left_out(_UNREADABLE)
    boxes[~is_finite] = 0
    has_size = (boxes[:, 2:] > 0).all(axis=1)
    inside = intersection(boxes, as_boxes([0, 0, *size]))
    # Shares of the picture that are given as pixels end within the first pixel.
    in_first_pixel = (boxes[:, :2] + boxes[:, 2:] <= 1).all(axis=1)
    if (is_object & has_size & ((inside == 0) | in_first_pixel)).any():
        return left_out("pictures with a box that lies outside them")
    for point in np.flatnonzero(lacks_extent & ~ignore):
        of_its_class = (class_id == class_id[point]) | (not marks[point].label)
        if not _lies_in(boxes[point], boxes[~lacks_extent & of_its_class]):
            return left_out("pictures with an object that has points or lines, but no box")
    if is_object.any() and not boxes[is_object, 2:].any():
        return left_out("pictures whose boxes have no size")

    causes = {
        "boxes of no size": ~has_size,
        f"boxes under {SMALLEST_SIDE} pixels": boxes[:, 2:].min(axis=1) < SMALLEST_SIDE,
        "boxes mostly outside their picture": inside < _LEAST_INSIDE * area(boxes),
        "boxes without a class": class_id < 0,
    }
    problems = []
    for cause, concerned in causes.items():
        problems += [Problem(cause, record.name)] * np.count_nonzero(concerned & is_object)
        is_object &= ~concerned
    # A box that is only a line still tells where its object is, and about how large.
    lines = boxes[~has_size]
    boxes[~has_size] = around(centres(lines), lines[:, 2:].max(axis=1, keepdims=True))
    is_region = ~is_object & ~lacks_extent & (area(boxes) > 0)
    region_class = np.where([bool(mark.label) for mark in marks], class_id, -1)[is_region]
    scene = Scene(
        record.path,
        boxes=boxes[is_object],
        ignored=boxes[is_region],
        is_crop=record.is_crop,
        class_id=class_id[is_object],
        ignored_class_id=tuple(region_class.tolist()),
    )
    return scene, problems


def _picture_problem(record: Record, size: tuple[int, int]) -> Problem | None:
    if record.fault:
        return Problem("pictures with unclear annotations", record.fault)
    if fault := next((mark.fault for mark in record.marks if mark.fault), None):
        return Problem(_UNREADABLE, fault)
    if record.path is None:
        return Problem("pictures that were not found", record.name)
    if not all(size):
        return Problem("pictures that cannot be read", record.name)
    declared = record.declared_size
    if declared and np.min(declared) > 0 and declared != size:
        sizes = f"declared {declared[0]:g}×{declared[1]:g}, upright {size[0]}×{size[1]}"
        return Problem("pictures whose declared size is wrong", f"{record.name} ({sizes})")
    return None


def _in_pixels(marks: list[Mark], unit: tuple[int, int]) -> Boxes:
    """A box that was dragged up or to the left may have a negative height or width."""
    boxes = as_boxes([mark.box for mark in marks]) * np.tile(unit, 2)
    boxes[np.isinf(boxes)] = np.nan
    boxes[:, :2] += np.minimum(boxes[:, 2:], 0)
    boxes[:, 2:] = np.abs(boxes[:, 2:])
    return boxes


def _lies_in(points: Boxes, boxes: Boxes) -> bool:
    """Whether the middle of some points' bounds is in one of the boxes, as its keypoints are."""
    return bool((np.abs(centres(points) - centres(boxes)) <= boxes[:, 2:] / 2).all(axis=1).any())
