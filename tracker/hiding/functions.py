"""Hiding from Python: in a picture that is in memory, or from one file to another."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from detector.batch.options import DetectionOptions
from detector.hiding.corrections import Corrections
from detector.hiding.patches import patched_photo
from taylorboost.compute.threads import thread_count
from taylorboost.jobs.cli import PlacedBox
from taylorboost.jobs.inputs import Takes
from taylorboost.jobs.plan import BatchRequest, make_plan
from taylorboost.media.images import Image, as_image, read_pages
from taylorboost.media.video import Clip
from taylorboost.storage.files import PathLike
from taylorboost.storage.outputs import mark_copies
from taylorboost.storage.records import Record
from taylorboost.vision import drawing
from tracker.hiding.copies import Copies
from tracker.hiding.searching import Finder, search_with


def blur_picture(
    image: Any,
    *,
    model: PathLike | Sequence[PathLike] | Callable[[Image], Any] = (),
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
        model: With `label`, what to hide instead, as for `Detector.load`. Or a function from a
            picture to detections, as for `MultiTracker`; all that it gives is hidden.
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
    findings = search_with(_finder(model, options, threads), options).find(copy)
    patched = patched_photo(findings, added, corrections.to_keep)
    drawing.hide(copy, patched.boxes)
    return copy, patched.record()


def blur_file(
    source: PathLike,
    copy: PathLike,
    *,
    model: PathLike | Sequence[PathLike] | Callable[[Image], Any] = (),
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
    request = BatchRequest([os.fspath(source)], blur=os.fspath(copy), overwrite=overwrite)
    plan = make_plan("detect", request, Takes.PICTURES_AND_VIDEOS, options.model_files)
    if not plan.is_single:
        raise ValueError(f"{source}: give one photo or video")
    for folder in plan.copy_folders:
        mark_copies(folder, is_published=folder == plan.published)
    [task] = plan.tasks
    assert task.hiding
    finder, copies = _finder(model, options, threads), Copies(options)
    if not task.is_clip:
        patched = copies.write_pages(task.path, list(read_pages(task.path)), finder, task.hiding)
        return [{"frame": each.frame} | each.record() for each in patched]
    clip, search = Clip(task.path, thread_count(threads)), search_with(finder, options)
    with copies.video(clip, finder, task.hiding) as video:
        assert video and task.hiding.patches
        for frame in clip:
            video.add(frame, search.find(frame.image, clip.pixel_aspect))
    clip.require_whole()
    return list(map(json.loads, Path(task.hiding.patches).read_text().splitlines()))


def _finder(model: Any, options: DetectionOptions, threads: int | None) -> Finder:
    return model if callable(model) else options.load(threads)


def _options(
    model: Any,
    label: str | Sequence[str],
    hide: Sequence[Any],
    keep: Sequence[Any],
    min_size: float | None,
    threshold: float | None,
) -> DetectionOptions:
    models = model if isinstance(model, list | tuple) else [model]
    return DetectionOptions(
        model=[] if callable(model) else list(map(os.fspath, models)),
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
