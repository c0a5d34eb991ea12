"""The per-file job of `detector.detect`: a picture or a video in, records and marked copies out."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from detector.batch.options import DetectionOptions
from detector.detector import Detections, Detector
from detector.hiding.findings import Findings
from detector.hiding.patches import Patched
from detector.hiding.review import DOUBT_KEY
from detector.stretching import detect_as_shown
from taylorboost.compute.threads import side_by_side, stream
from taylorboost.jobs.companions import Hiding
from taylorboost.jobs.plan import Task
from taylorboost.media.images import MAX_PIXELS, Image, Page, image_size, read_pages, write_pages
from taylorboost.storage.files import PathLike
from taylorboost.storage.records import Record
from taylorboost.vision.drawing import colour_of, draw_box

if TYPE_CHECKING:
    from taylorboost.media.display import Display
    from taylorboost.media.video import Clip, Frame


class Hider(Protocol):
    """Writes hidden copies. In a video that takes tracking, which lies above this package."""

    def write_pages(
        self, source: PathLike, pages: Sequence[Page], finder: Detector, hiding: Hiding
    ) -> list[Patched]: ...

    def video(
        self, clip: Clip, finder: Detector, hiding: Hiding | None
    ) -> contextlib.AbstractContextManager[Any]:
        """Gives what has `add(frame, findings)`, or None if no copy is asked for."""


def _record(name: str, size: tuple[int, ...], found: Detections, reduction: float = 1.0) -> Record:
    detections = dataclasses.replace(found, boxes=found.boxes * reduction).to_dicts()
    return {"image": name, "width": size[0], "height": size[1], "detections": detections}


def _draw(found: Detections, image: Image) -> None:
    for box, score, label, kind in zip(found.boxes, found.scores, found.labels, found.class_id):
        draw_box(image, box, f"{label} {score:.2f}", colour_of(kind))


def _drawn(page: Page, found: Detections) -> Page:
    _draw(found, image := page.image.copy())
    return page._replace(image=image)


@dataclass(frozen=True)
class DetectionJob:
    detector: Detector
    """With all the threads that the job may use."""
    options: DetectionOptions
    hider: Hider
    pictures_at_once: int = 1
    window: Display | None = None

    def __call__(self, task: Task) -> Iterable[Record]:
        return self._video(task) if task.is_clip else self._pictures(task)

    def _pictures(self, task: Task) -> list[Record]:
        """A still picture, or every frame of an animation."""
        sizes = self.options.min_size, self.options.max_size
        allowed = 1.0
        if not (task.copies or self.window):
            sized = self.detector
            if sized.has_relative_sizes:
                sized = sized.for_picture(*image_size(task.path))
            allowed = sized.harmless_reduction(*sizes)
        marked: list[tuple[Page, Detections]] = []
        records, time, kept_pixels = [], 0.0, 0
        for number, page in enumerate(read_pages(task.path, allowed)):
            pixels = page.image.size // 3
            detector = self.detector.shared_between(side_by_side(pixels, self.pictures_at_once))
            found = detector.detect_reduced(
                page.image, page.reduction, *sizes, self.options.threshold
            )
            stamp = {} if page.is_alone else {"frame": number, "time": round(time, 4)}
            records.append(_record(task.name, page.size, found, page.reduction) | stamp)
            time += page.seconds
            if task.copies:
                marked.append((page, found))
                if (kept_pixels := kept_pixels + pixels) > MAX_PIXELS:
                    raise ValueError(
                        f"its frames are over the limit of {MAX_PIXELS:,} pixels for a copy"
                    )
            if self.window:
                self.window.present(_drawn(page, found).image, page.seconds or None)
        if task.hiding:
            pages = [page for page, _ in marked]
            patched = self.hider.write_pages(task.path, pages, detector, task.hiding)
            for record, own in zip(records, patched):
                record |= own.record() | {DOUBT_KEY: own.doubt}
        if task.drawn:
            write_pages(task.drawn, [_drawn(page, found) for page, found in marked])
        return records

    def _video(self, task: Task) -> Iterator[Record]:
        from taylorboost.media.playback import marked_output  # pictures alone need no PyAV
        from taylorboost.media.video import Clip

        options = self.options
        clip = Clip(task.path, self.detector.threads, rate=options.rate)
        first = next(frames := clip.with_progress())
        at_once = side_by_side(first.image.size // 3, self.detector.threads)
        detector = self.detector.shared_between(at_once)
        search = options.search(detector) if task.hiding else None

        def detect(frame: Frame) -> tuple[Frame, Detections, Findings | None]:
            found = detect_as_shown(detector, frame.image, clip.pixel_aspect, *options.limits)
            return frame, found, search.find(frame.image, clip.pixel_aspect) if search else None

        with (
            contextlib.closing(frames),
            marked_output(clip, task.drawn, self.window) as draw,
            self.hider.video(clip, self.detector, task.hiding) as hidden,
        ):
            for frame, found, findings in stream(detect, itertools.chain([first], frames), at_once):
                draw(frame, functools.partial(_draw, found))
                if hidden and findings:
                    hidden.add(frame, findings)
                yield _record(task.name, frame.image.shape[1::-1], found) | frame.stamp
        clip.require_whole()
