"""The per-clip job of `tracker.multi`, and its output formats."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from detector.batch.job import Hider
from detector.detector import Detector
from taylorboost.jobs.plan import Task
from taylorboost.media.display import Display
from taylorboost.media.playback import late_output
from taylorboost.media.video import Clip, Frame
from taylorboost.storage.records import Format, Record, csv_line, json_lines, mot_line, rounded
from tracker.multiple.drawing import Trails
from tracker.multiple.offline import OfflineTracker
from tracker.multiple.options import TrackingOptions
from tracker.multiple.tracks import Moment


def _record(name: str, moment: Moment) -> Record:
    rows = [
        t._asdict() | {"box": rounded(t.box), "score": round(t.score, 4)} for t in moment.tracks
    ]
    return {"clip": name, "frame": moment.frame, "time": round(moment.time, 4), "tracks": rows}


@dataclass(frozen=True)
class TrackingJob:
    detector: Detector
    options: TrackingOptions
    hider: Hider
    window: Display | None = None

    def __call__(self, task: Task) -> Iterator[Record]:
        clip = Clip(task.path, self.detector.threads, rate=self.options.rate)
        tracker, trails = self.options.tracker(self.detector), Trails()
        search = self.options.search(self.detector) if task.hiding else None

        def frames() -> Iterator[Frame]:
            for frame in clip.with_progress():
                drawn.expect(frame)
                if hidden and search:
                    hidden.add(frame, search.find(frame.image, clip.pixel_aspect))
                yield frame

        with (
            late_output(clip, task.drawn, self.window) as drawn,
            self.hider.video(clip, self.detector, task.hiding) as hidden,
        ):
            for moment in OfflineTracker(tracker).follow(frames(), clip):
                trails.add(moment)
                drawn.emit(moment.frame, trails.draw)
                yield _record(task.name, moment)
        clip.require_whole()


def _mot(records: Iterable[Record]) -> Iterator[str]:
    for record in records:
        yield from (
            mot_line(record["frame"], t["id"], t["box"], t["score"]) for t in record["tracks"]
        )


def _csv(records: Iterable[Record]) -> Iterator[str]:
    yield "clip,frame,time,id,x,y,w,h,score,label,detected"
    for record in records:
        when = record["clip"], record["frame"], record["time"]
        for t in record["tracks"]:
            yield csv_line([*when, t["id"], *t["box"], t["score"], t["label"], int(t["detected"])])


FORMATS: dict[str, Format] = {"mot": _mot, "json": json_lines, "csv": _csv}
