"""The hidden copies of a `--blur` run, for the page: their doubtful places, and corrections.

The page only records corrections. The copies change when the user's own command runs again, since
only that command knows what else it was asked to hide.
"""

from __future__ import annotations

import functools
import json
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from detector.batch.options import DetectionOptions
from detector.hiding.corrections import HIDE, KEEP, Correction, add_corrections, read_corrections
from detector.labelling.table import Label
from taylorboost.jobs.companions import (
    PLACES_SUFFIX,
    corrections_paths,
    review_stem,
    writable_corrections,
)
from taylorboost.jobs.inputs import Takes
from taylorboost.jobs.plan import BatchRequest, Plan, Task, make_plan
from taylorboost.media.images import Image, read_pages
from taylorboost.media.seeking import SeekableClip
from taylorboost.media.video import Clip
from taylorboost.storage.files import resolved
from taylorboost.storage.records import Record
from taylorboost.vision.boxes import centres, clipped
from taylorboost.vision.drawing import patches_over

_OPEN_CLIPS = 2  # an original and its copy


class PlaceToCheck(NamedTuple):
    task: int
    frame: int = 0
    doubt: float = 0.0
    box: list[float] | None = None
    reason: str = ""


class BlurJob:
    """`source` and `copy` are as they were given to `detect SOURCE --blur COPY`."""

    def __init__(self, source: str, copy: str) -> None:
        # Nothing is written there, so a copy that was changed since is no obstacle.
        request = BatchRequest([source], blur=copy, overwrite=True)
        plan = make_plan("detect", request, Takes.PICTURES_AND_VIDEOS)
        self._tasks = [
            each for each in plan.tasks if each.hiding and Path(each.hiding.copy).exists()
        ]
        if not self._tasks:
            raise ValueError(f"{copy}: there is no hidden copy yet; run detect with --blur first")
        self._title = Path(source).name
        self._places = sorted(self._doubtful_places(plan), key=lambda place: -place.doubt)
        self._lock = threading.Lock()
        self._clip = functools.lru_cache(_OPEN_CLIPS)(lambda path: SeekableClip(Clip(path)))

    def state(self) -> Record:
        places = [
            {"name": self._tasks[each.task].name, "is_clip": self._tasks[each.task].is_clip}
            | each._asdict()
            for each in self._places
        ]
        return {"kind": "hiding", "title": self._title, "places": places}

    def picture(self, task: int, frame: int, is_original: bool) -> Image:
        own = self._tasks[task]
        assert own.hiding
        path = own.path if is_original else own.hiding.copy.path
        if own.is_clip:
            with self._lock:
                return self._clip(path)[frame].image
        return list(read_pages(path))[frame].image

    def frame(self, task: int, frame: int) -> Record:
        """Its size, and its corrections as labels whose class is the action."""
        height, width = self.picture(task, frame, is_original=True).shape[:2]
        rows = (each for path in self._files(task) for each in read_corrections(path))
        labels = [Label(each.box, each.action)._asdict() for each in rows if each.frame == frame]
        return {"width": width, "height": height, "labels": labels}

    def change(self, task: int, frame: int, removed: list[Any], added: list[Any]) -> Record:
        size = self.picture(task, frame, is_original=True).shape[1::-1]
        gone, new = ([_correction(each, frame) for each in given] for given in (removed, added))
        if not all((clipped(np.array([each.box]), *size)[0, 2:] > 0).all() for each in new):
            raise ValueError("the box lies outside the picture")
        add_corrections(target := writable_corrections(self._tasks[task].path), new, gone)
        for path in self._files(task):
            if gone and path != target:
                add_corrections(path, [], gone)
        return self.frame(task, frame)

    def face_at(self, task: int, frame: int, x: float, y: float) -> Record:
        """The box of the sure face whose patch was clicked."""
        defaults = DetectionOptions(model=["face"])
        search = defaults.search(defaults.load(threads=None))
        found = search.find(self.picture(task, frame, is_original=True)).to_hide.merged()
        faces = found.boxes[found.sureness >= 1]
        offsets = np.abs(centres(faces) - (x, y)) / (patches_over(faces)[:, 2:] / 2)
        if not (offsets.max(axis=1) <= 1).any():
            raise ValueError("no face was found there")
        return Label.of(faces[offsets.max(axis=1).argmin()], KEEP)._asdict()

    def _files(self, task: int) -> list[Path]:
        return [path for path in corrections_paths(self._tasks[task].path) if path.is_file()]

    def _doubtful_places(self, plan: Plan) -> Iterator[PlaceToCheck]:
        """And one for each photo or video that has none."""
        by_copy = {}
        if folder := plan.hidden_folder:
            album = Path(f"{review_stem(folder / 'photos', plan.published)}{PLACES_SUFFIX}")
            by_copy = {folder / row["copy"]: [row] for row in _rows_in(album)}
        for number, task in enumerate(self._tasks):
            rows = _own_rows(task, by_copy)
            for row in rows:
                yield PlaceToCheck(number, row["frame"], row["doubt"], row["box"], row["reason"])
            if not rows:
                yield PlaceToCheck(number)


def _own_rows(task: Task, by_copy: dict[Path, list[Record]]) -> list[Record]:
    assert task.hiding
    if task.hiding.places:
        return _rows_in(Path(task.hiding.places))
    return by_copy.get(resolved(task.hiding.copy), [])


def _rows_in(path: Path) -> list[Record]:
    lines = path.read_text(encoding="utf-8").splitlines() if path.is_file() else []
    return [json.loads(line) for line in lines if line.strip()]


def _correction(label: Any, frame: int) -> Correction:
    x, y, width, height = box = tuple(map(float, label["box"]))
    if label["name"] not in (HIDE, KEEP) or not np.isfinite(x + y + width + height):
        raise ValueError(f"a correction is a box to {HIDE} or to {KEEP}")
    return Correction(label["name"], frame, box)
