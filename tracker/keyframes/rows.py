"""What `tracker.track` shows of each point: its row in each format, and its box in a picture."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from taylorboost.jobs.cli import printable
from taylorboost.media.images import Image
from taylorboost.storage.records import Format, Record, csv_line, json_lines, rounded
from taylorboost.vision.drawing import RED, colour_of, draw_box
from tracker.keyframes.keyframe import UNNAMED
from tracker.keyframes.measuring import Measured
from tracker.keyframes.paths import Point

_DIGITS = {"px": 2, "m": 5}  # after the point, of centres and speeds


def record_of(row: Measured, unit: str) -> Record:
    point, digits = row.point, _DIGITS[unit]
    return {
        "frame": point.frame,
        "time": round(point.time, 4),
        "box": rounded(point.box),
        "confidence": round(point.confidence, 4),
        "ok": point.ok,
        "name": point.name,
        "centre": [round(value, digits) for value in row.centre],
        "speed": None if row.speed is None else round(row.speed, digits),
        "unit": unit,
    }


def _text(records: Iterable[Record]) -> Iterator[str]:
    yield (
        " frame     time       x       y   width  height  confidence"
        "  centre x  centre y          speed  name"
    )
    for record in records:
        box = " ".join(f"{value:7.1f}" for value in record["box"])
        centre = " ".join(f"{value:9.2f}" for value in record["centre"])
        speed = "-" if record["speed"] is None else f"{record['speed']:.2f} {record['unit']}/s"
        state = "" if record["ok"] else "  lost"
        yield (
            f"{record['frame']:6} {record['time']:8.3f} {box} {record['confidence']:11.2f} "
            f"{centre} {speed:>14}  {printable(record['name'])}{state}"
        )


def _csv(records: Iterable[Record]) -> Iterator[str]:
    yield "frame,time,x,y,w,h,confidence,ok,name,centre_x,centre_y,speed,unit"
    for r in records:
        tracked = r["frame"], r["time"], *r["box"], r["confidence"], int(r["ok"])
        yield csv_line([*tracked, r["name"], *r["centre"], r["speed"], r["unit"]])


FORMATS: dict[str, Format] = {"text": _text, "json": json_lines, "csv": _csv}


def draw_points(points: Sequence[Point], image: Image) -> None:
    for number, point in enumerate(points):
        text = f"{point.confidence:.2f}" if point.ok else "lost"
        if point.name != UNNAMED:
            text = f"{point.name} {text}"
        draw_box(image, point.box, text, colour_of(number) if point.ok else RED)
