"""The whole of `python -m tracker.evaluate`."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from taylorboost.jobs import cli
from taylorboost.media.sources import frame_files
from taylorboost.storage.outputs import Command, check_outputs
from taylorboost.storage.records import csv_line, json_lines, write_records
from tracker.evaluation.clips import find_clips
from tracker.evaluation.harness import Result, difference, measure_clip, overall, plot
from tracker.single.appearance.classifier import WEIGHTINGS
from tracker.single.tracker import Tracker

log = logging.getLogger(__name__)

PAPER_LEARNERS = ("TangentBoost", "LogitBoost", "GentleBoost", "laplace", "cboost")
_HEADINGS = (
    "learner",
    "frames",
    "error",
    "uncovered",
    "auc",
    "precision",
    "ms",
    "clip",
    "right",
    "right_not_ok",
    "wrong",
    "wrong_ok",
)


@dataclass(frozen=True)
class EvaluationRequest:
    """What the command was asked for, under the names of its options."""

    clips: str
    starts: int
    loss: str | None = None
    order: str | None = None
    compare: str | None = None
    output: str | None = None
    plot: str | None = None
    overwrite: bool = False
    threads: int | None = None


def _text(rows: Iterable[dict[str, Any]]) -> Iterator[str]:
    yield (
        "learner       frames  error %  uncovered %    AUC  precision  ms a frame"
        "  right, not ok     wrong, ok  clip"
    )
    line = (
        "{learner:<13} {frames:6} {error:8.1f} {uncovered:12.1f} {auc:6.3f} {precision:10.3f} "
        "{ms:11.2f} {right_not_ok:7}/{right:<6} {wrong_ok:6}/{wrong:<6}  {clip}"
    )
    yield from (cli.printable(line.format(**row)) for row in rows)


def _csv(rows: Iterable[dict[str, Any]]) -> Iterator[str]:
    yield csv_line(_HEADINGS)
    yield from (csv_line(row[key] for key in _HEADINGS) for row in rows)


def evaluate(request: EvaluationRequest, chosen_format: str) -> None:
    if request.compare == "learners" and (request.loss or request.order):
        raise ValueError("--compare runs the paper's five learners: leave out --loss and --order")
    clips = find_clips(Path(request.clips))
    inputs = [Path(path) for each in clips for path in frame_files(each.clip)]
    inputs += (path for each in clips for path in (each.clip, each.truth))
    command = Command("evaluate-tracker", request.overwrite)
    table, curves = command.output(request.output), command.output(request.plot, "--plot")
    check_outputs([table], inputs, [curves])
    own: dict[str, Any] = {"loss": request.loss or cli.DEFAULT_LOSS, "order": request.order}
    settings: dict[str, dict[str, Any]] = {own["loss"]: own}
    if request.compare == "learners":
        settings = {name: {"loss": name} for name in PAPER_LEARNERS}
    elif request.compare:
        settings = {name: own | {"weighting": name} for name in WEIGHTINGS}
    trackers = {
        name: Tracker(threads=request.threads, **options) for name, options in settings.items()
    }
    results: dict[str, dict[str, Result]] = {name: {} for name in trackers}

    def rows() -> Iterator[dict[str, Any]]:
        for clip in clips:
            try:
                measured = measure_clip(clip, trackers, request.starts)
            except (ValueError, OSError) as error:
                log.error("%s: %s", clip.name, cli.describe(error))
                continue
            for name, result in measured.items():
                results[name][clip.name] = result
                yield {"clip": clip.name, "learner": name, **result.figures}
        for name, by_clip in results.items():
            if by_clip:
                yield {"clip": "overall", "learner": name, **overall(list(by_clip.values()))}

    render = {"text": _text, "json": json_lines, "csv": _csv}[chosen_format]
    write_records(rows(), render, table)
    first, *others = results
    if len(results[first]) > 1:
        for name in others:
            gap = difference(results[first].values(), results[name].values())
            log.info("AUC of %s less that of %s: %+.3f ± %.3f (95 %% interval)", first, name, *gap)
    if curves and all(results.values()):
        plot(curves, results)
