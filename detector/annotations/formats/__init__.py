"""One reader for each format, and the choice among them by a file's content."""

from __future__ import annotations

import enum
import json
from pathlib import Path

from detector.annotations.formats import (
    benchmarks,
    coco,
    cvat,
    label_studio,
    labellers,
    lists,
    markup,
    voc,
    yolo,
)
from detector.annotations.records import MALFORMED, Record, explained
from taylorboost.storage.tables import read_rows, read_text

SUFFIXES = frozenset({".csv", ".dat", ".json", ".list", ".lst", ".tsv", ".txt", ".xml"})
_MAX_JSON_BYTES = 1 << 30


class Format(enum.Enum):
    """Where a set comes in several formats, the first of these is read."""

    VOC = "Pascal VOC"
    CVAT = "CVAT XML"
    OPENCV = "OpenCV list"
    YOLO = "YOLO"
    KITTI = "KITTI"
    MOT = "MOT"
    COCO = "COCO"
    LABELME = "LabelMe"
    LABEL_STUDIO = "Label Studio"
    CREATEML = "CreateML"
    TABLE = "CSV"


PER_PICTURE = frozenset({Format.VOC, Format.YOLO, Format.KITTI, Format.LABELME})
"""The formats with one file for each picture."""
KNOWN = f"the formats that are read are {', '.join(each.value for each in Format)}"


def read_file(path: Path, yolo_files: yolo.LabelFiles) -> tuple[Format, list[Record]] | None:
    """The format and its records, or None for other content. A broken file is a `ValueError`."""
    suffix = path.suffix.lower()
    if suffix == ".json":
        return _read_json(path)
    if suffix == ".xml":
        root = markup.parse(path)
        if root.tag == "annotation":
            return Format.VOC, [voc.read(path, root)]
        return (Format.CVAT, cvat.read(path, root)) if cvat.fits(root) else None
    if suffix == ".txt" and not path.stat().st_size:
        return Format.YOLO, [yolo_files.read(path, [])]
    rows = read_rows(path, 5, lists.NAMES_PICTURE)
    if lists.is_table(path, rows):
        return Format.TABLE, lists.read_table(path, rows)
    if benchmarks.is_mot(path, rows):
        return Format.MOT, benchmarks.read_mot(path, rows)
    if benchmarks.is_kitti(rows):
        return Format.KITTI, [benchmarks.read_kitti(path, rows)]
    if suffix == ".txt" and yolo.fits(rows):
        return Format.YOLO, [yolo_files.read(path, rows)]
    return (Format.OPENCV, lists.read_info(path)) if lists.is_info(rows) else None


def _read_json(path: Path) -> tuple[Format, list[Record]] | None:
    try:
        data = json.loads(read_text(path, _MAX_JSON_BYTES))
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"{path}: broken JSON: {error}") from None
    for kind, fits, read in (
        (Format.COCO, coco.fits, coco.read),
        (Format.LABELME, labellers.is_labelme, labellers.read_labelme),
        (Format.CREATEML, labellers.is_createml, labellers.read_createml),
        (Format.LABEL_STUDIO, label_studio.fits, label_studio.read),
    ):
        if fits(data):
            try:
                return kind, read(path, data)
            except MALFORMED as error:
                raise ValueError(f"{path}: broken {kind.value} file: {explained(error)}") from None
    return None
