"""What every reader of annotations returns, and the geometry that they share."""

from __future__ import annotations

import enum
import math
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

MALFORMED = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError)
"""What reading a document of the wrong shape raises."""

Box = tuple[float, ...]
NOWHERE: Box = (math.nan,) * 4


class Absence(enum.IntEnum):
    """What it means if a picture has no boxes. A greater one is surer."""

    UNKNOWN = 0
    """The annotations say nothing of the picture."""
    IMPLIED = 1
    """The format writes a picture without objects as it does one that is not labelled yet."""
    STATED = 2
    """The annotations say that it shows no object."""


class Mark(NamedTuple):
    """One box as its annotation states it: x, y, width and height, counted from 0."""

    box: Box
    label: str = ""
    ignore: bool = False
    fault: str = ""
    """Where the box stands, and why it could not be read."""
    lacks_extent: bool = False
    """Points or a line: they mark an object, but `box` only bounds them, and not the object."""


@dataclass
class Record:
    """One picture, as its annotation states it."""

    name: str
    marks: list[Mark] = field(default_factory=list)
    declared_size: tuple[float, float] | None = None
    is_relative: bool = False
    """The boxes are shares of the picture's width and height."""
    is_crop: bool = False
    part: str = ""
    """Of a set that is split, one of `splits.PARTS`."""
    path: Path | None = None
    """None until the picture is found."""
    fault: str = ""
    """Why the picture cannot be used."""
    absence: Absence = Absence.UNKNOWN

    @property
    def has_boxes(self) -> bool:
        return any(not mark.lacks_extent for mark in self.marks)


class Found(NamedTuple):
    records: list[Record]
    kind: str
    """The format, in words."""
    part: str = ""
    sources: tuple[Path, ...] = ()
    """The files that hold annotations, of any part."""


def folded(text: str) -> str:
    """The form in which names are compared: without case, and alike however they were typed."""
    return " ".join(unicodedata.normalize("NFKC", text).strip("\0. ").casefold().split())


def is_true(value: Any) -> bool:
    return str(value).strip().lower() in ("1", "1.0", "true", "yes")


def dicts_in(data: Any) -> list[dict]:
    """The objects in a JSON array. Anything else has none."""
    return [item for item in data if isinstance(item, dict)] if isinstance(data, list) else []


def explained(error: Exception) -> str:
    """One of `MALFORMED`, in words for a user."""
    if isinstance(error, KeyError):
        return f"{error} is missing"
    return str(error) if isinstance(error, ValueError) else "a value is missing or of a wrong kind"


def attempt(where: str, read: Callable[..., Mark], *arguments: Any) -> Mark:
    """`read(*arguments)`, or a mark that tells what is wrong: one bad box stops nothing."""
    try:
        return read(*arguments)
    except MALFORMED as error:
        return Mark(NOWHERE, fault=f"{where}: {explained(error)}")


def bounds(points: Iterable[Iterable[Any]]) -> Box:
    """The least box around x, y pairs."""
    pairs = [(float(x), float(y)) for x, y in points]
    if not pairs or any(math.isnan(x + y) for x, y in pairs):
        raise ValueError("a coordinate is missing")
    xs, ys = zip(*pairs)
    return min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)


def joined(pieces: list[Mark]) -> Mark:
    """One object, from the marks of its pieces."""
    boxes = [piece.box for piece in pieces]
    corners = [corner for x, y, w, h in boxes for corner in ((x, y), (x + w, y + h))]
    return pieces[0]._replace(box=bounds(corners))


def centred(x: float, y: float, width: float, height: float) -> Box:
    return x - width / 2, y - height / 2, width, height


def turned(box: Box, degrees: float, is_ellipse: bool = False) -> Box:
    """The bounds of a box, or of the ellipse in it, once turned about its centre."""
    x, y, width, height = box
    cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    reaches = (width * cos, height * sin), (width * sin, height * cos)
    size = [math.hypot(a, b) if is_ellipse else abs(a) + abs(b) for a, b in reaches]
    return centred(x + width / 2, y + height / 2, *size)
