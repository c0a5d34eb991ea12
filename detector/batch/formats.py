"""The output formats of `detector.detect`."""

from __future__ import annotations

import functools
import json
import tempfile
from collections.abc import Iterable, Iterator, Sequence

from taylorboost.jobs.cli import printable
from taylorboost.jobs.plan import Plan
from taylorboost.storage.records import (
    MOT_IS_ONE_CLIP,
    Format,
    Record,
    csv_line,
    json_lines,
    mot_line,
)


def _text(records: Iterable[Record]) -> Iterator[str]:
    yield f"{'label':<10} {'score':>5} {'x':>6} {'y':>6} {'width':>6} {'height':>6}  image"
    for record in records:
        place = printable(record["image"])
        if "frame" in record:
            place += f", frame {record['frame']} at {record['time']:.2f} s"
        for found in record["detections"]:
            box = " ".join(f"{value:6.0f}" for value in found["box"])
            yield f"{printable(found['label']):<10} {found['score']:5.2f} {box}  {place}"
        if not record["detections"]:
            yield f"{'(nothing)':<44}  {place}"


def _csv(records: Iterable[Record]) -> Iterator[str]:
    yield "image,x,y,w,h,score,label,frame,time"
    for record in records:
        when = record.get("frame"), record.get("time")
        rows = [(*found["box"], found["score"], found["label"]) for found in record["detections"]]
        for row in rows or [(None,) * 6]:
            yield csv_line([record["image"], *row, *when])


def _mot(pictures: Sequence[str], records: Iterable[Record]) -> Iterator[str]:
    """A picture's frame is its place among the inputs, also after one that could not be read."""
    places = enumerate(pictures)
    name, place = None, -1
    for record in records:
        if not (record.get("frame") and record["image"] == name):
            place, name = next(each for each in places if each[1] == record["image"])
        frame = record.get("frame", 0) if len(pictures) == 1 else place
        for found in record["detections"]:
            yield mot_line(frame, -1, found["box"], found["score"])


def _coco(classes: Sequence[str], records: Iterable[Record]) -> Iterator[str]:
    """The annotations wait in a temporary file while the images stream out."""
    categories = {name: number for number, name in enumerate(classes, 1)}
    with tempfile.TemporaryFile("w+") as annotations:
        yield '{"info": {"description": "TaylorBoost detections"}, "images": ['
        count = 0
        for number, record in enumerate(records, 1):
            image = {"id": number, "file_name": record["image"]}
            image |= {
                key: record[key] for key in ("width", "height", "frame", "time") if key in record
            }
            yield ("," if number > 1 else "") + json.dumps(image)
            for count, found in enumerate(record["detections"], count + 1):  # noqa: B020
                box = found["box"]
                category = categories[found["label"]]
                entry = {"id": count, "image_id": number, "category_id": category, "bbox": box}
                entry |= {"area": round(box[2] * box[3], 2), "iscrowd": 0, "score": found["score"]}
                print(("," if count > 1 else "") + json.dumps(entry), file=annotations)
        yield '], "annotations": ['
        annotations.seek(0)
        yield from (line.rstrip("\n") for line in annotations)
    names = [{"id": number, "name": name} for name, number in categories.items()]
    yield f'], "categories": {json.dumps(names)}}}'


def renderer(name: str, plan: Plan, classes: Sequence[str]) -> Format:
    """The format of this name, for a plan's pictures and a detector's classes."""
    if name == "mot" and len(plan.tasks) > 1 and any(task.is_clip for task in plan.tasks):
        raise ValueError(MOT_IS_ONE_CLIP)
    formats: dict[str, Format] = {
        "text": _text,
        "json": json_lines,
        "csv": _csv,
        "coco": functools.partial(_coco, classes),
        "mot": functools.partial(_mot, [task.name for task in plan.tasks]),
    }
    return formats[name]
