"""Hiding from Python: in a picture that is in memory, or from one file to another."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from detector.batch.job import DetectionJob
from detector.batch.options import DetectionOptions
from detector.hiding.corrections import Corrections
from detector.hiding.patches import patched_photo
from taylorboost.jobs.cli import PlacedBox
from taylorboost.jobs.inputs import Takes
from taylorboost.jobs.plan import Request, make_plan
from taylorboost.media.images import Image, as_image
from taylorboost.storage.files import PathLike
from taylorboost.storage.outputs import mark_copies
from taylorboost.storage.records import Record
from taylorboost.vision import drawing
from tracker.hiding.copies import Copies


def blur_picture(
    image: Any,
    *,
    model: PathLike | Sequence[PathLike] = (),
    label: str | Sequence[str] = (),
    hide: Sequence[Any] = (),
    keep: Sequence[Any] = (),
    min_size: float | None = None,
    threshold: float | None = None,
    threads: int | None = None,
) -> tuple[Image, Record]:
    """A BGR copy with faces and number plates hidden, and the record of its patches.

    Args:
        image: As for `Detector.detect`.
        model: With `label`, what to hide instead, as for `Detector.load`.
        hide: Further boxes to hide, each x, y, w, h.
        keep: Boxes round faces that stay visible.
        min_size: With `threshold`, as for `Detector.detect`. Lower values hide more.

    Returns:
        The copy, and `{"patches": boxes, "kept": boxes}`.
    """
    options, copy = _options(model, label, hide, keep, min_size, threshold), as_image(image).copy()
    corrections = Corrections((), options.hide, options.keep)
    added = corrections.take(0, copy)
    corrections.require_used(0)
    findings = options.search(options.load(threads)).find(copy)
    patched = patched_photo(findings, added, corrections.to_keep)
    drawing.hide(copy, patched.boxes)
    return copy, patched.record()


def blur_file(
    source: PathLike,
    copy: PathLike,
    *,
    model: PathLike | Sequence[PathLike] = (),
    label: str | Sequence[str] = (),
    hide: Sequence[Any] = (),
    keep: Sequence[Any] = (),
    min_size: float | None = None,
    threshold: float | None = None,
    threads: int | None = None,
    overwrite: bool = False,
) -> list[Record]:
    """Write a hidden copy of one photo or video, exactly as `detect --blur` does.

    The options are those of `blur_picture`. In `hide` and `keep`, a box on a later frame is given
    as `(frame, box)`. They are remembered beside the source.

    Returns:
        For each frame, `{"frame": number, "patches": boxes, "kept": boxes}`.
    """
    options = _options(model, label, hide, keep, min_size, threshold)
    request = Request([os.fspath(source)], blur=os.fspath(copy), overwrite=overwrite)
    plan = make_plan("detect", request, Takes.PICTURES_AND_VIDEOS, options.model_files)
    if not plan.is_single:
        raise ValueError(f"{source}: give one photo or video")
    for folder in plan.copy_folders:
        mark_copies(folder, is_published=folder == plan.published)
    [task] = plan.tasks
    rows = list(DetectionJob(options.load(threads), options, Copies(options))(task))
    if task.hiding and task.hiding.patches:
        return list(map(json.loads, Path(task.hiding.patches).read_text().splitlines()))
    return [
        {"frame": row.get("frame", 0), "patches": row["patches"], "kept": row["kept"]}
        for row in rows
    ]


def _options(
    model: Any,
    label: str | Sequence[str],
    hide: Sequence[Any],
    keep: Sequence[Any],
    min_size: float | None,
    threshold: float | None,
) -> DetectionOptions:
    return DetectionOptions(
        model=list(map(os.fspath, model if isinstance(model, list | tuple) else [model])),
        label=[label] if isinstance(label, str) else label,
        min_size=min_size,
        threshold=threshold,
        hide=list(map(_placed, hide)),
        keep=list(map(_placed, keep)),
    )


def _placed(given: Any) -> PlacedBox:
    try:
        frame, box = given if len(given) == len(PlacedBox._fields) else (0, given)
        x, y, width, height = map(float, box)
        if int(frame) == frame >= 0:
            return PlacedBox(int(frame), (x, y, width, height))
    except (TypeError, ValueError):
        pass
    raise ValueError(f"expected a box, x, y, w, h, or a frame from 0 and a box, not {given!r}")
