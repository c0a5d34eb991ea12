"""The per-clip job of `tracker.multi`, and its output formats."""

from __future__ import annotations

import functools
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from detector.detector import Detector
from taylorboost.batch import Format, Record
from taylorboost.formats import csv_line, json_lines, mot_line, rounded
from taylorboost.sources import Copies, Sources
from taylorboost.vision.drawing import hide
from taylorboost.vision.playback import marked_output
from taylorboost.vision.video import Clip
from taylorboost.vision.window import Window
from tracker.crowd import MultiTracker
from tracker.marking import Cover, Trails


@dataclass(frozen=True)
class Following:
    detector: Detector
    sources: Sources
    options: dict[str, Any]
    """For `MultiTracker`."""
    drawn: Copies | None = None
    blurred: Copies | None = None
    window: Window | None = None

    @property
    def fingerprint(self) -> str:
        settings = ascii((self.options, self.drawn, self.blurred))
        return f"multi {self.detector.fingerprint} {zlib.crc32(settings.encode())}"

    def __call__(self, name: str) -> Iterator[Record]:
        path = self.sources.locate(name)
        clip, tracker = (
            Clip(path, self.detector.threads),
            MultiTracker(self.detector, **self.options),
        )
        trails, cover = Trails(), Cover()
        with (
            marked_output(clip, self.drawn.of(path) if self.drawn else None, self.window) as draw,
            marked_output(clip, self.blurred.of(path) if self.blurred else None) as blur,
        ):
            for frame in clip.with_progress():
                tracks = tracker.update(frame.image)
                trails.add(tracks)
                draw(frame, trails.draw)
                for earlier, boxes in cover.add(frame, tracker, tracks) if self.blurred else ():
                    blur(earlier, functools.partial(hide, boxes=boxes))
                rows = [
                    t._asdict() | {"box": rounded(t.box), "score": round(t.score, 4)}
                    for t in tracks
                ]
                yield {
                    "clip": name,
                    "frame": frame.number,
                    "time": round(frame.time, 4),
                    "tracks": rows,
                }
            for earlier, boxes in cover.release():
                blur(earlier, functools.partial(hide, boxes=boxes))
        clip.require_whole()


def _mot(records: Iterable[Record]) -> Iterator[str]:
    for record in records:
        yield from (
            mot_line(record["frame"], t["id"], t["box"], t["score"]) for t in record["tracks"]
        )


def _csv(records: Iterable[Record]) -> Iterator[str]:
    yield "clip,frame,time,id,x,y,w,h,score,label,detected"
    for r in records:
        for t in r["tracks"]:
            yield csv_line(
                [
                    r["clip"],
                    r["frame"],
                    r["time"],
                    t["id"],
                    *t["box"],
                    t["score"],
                    t["label"],
                    int(t["detected"]),
                ]
            )


FORMATS: dict[str, Format] = {"mot": _mot, "json": json_lines, "csv": _csv}
