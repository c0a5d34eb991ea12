"""Measure the tracker on a folder of clips with truth."""

from __future__ import annotations

import argparse
import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from taylorboost.jobs import cli

log = logging.getLogger(__name__)

PAPER_LEARNERS = ("TangentBoost", "LogitBoost", "GentleBoost", "laplace", "cboost")
_HEADINGS = (
    *("learner", "frames", "error", "uncovered", "auc", "precision", "ms", "clip"),
    *("right", "right_not_ok", "wrong", "wrong_ok"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "clips", metavar="CLIPS", help="in the OTB, VOT or GOT-10k layout, or videos"
    )
    cli.add_loss(parser, default=None)
    parser.add_argument(
        "--compare",
        nargs="?",
        const="learners",
        choices=("learners", "weights"),
        help="the five learners of the paper's Table 2; or a retrained, a frozen and no classifier",
    )
    parser.add_argument(
        "--starts",
        type=int,
        default=0,
        choices=range(100),
        metavar="N",
        help="run each clip from N frames forward and from N backward; default: once, forward",
    )
    parser.add_argument(
        "--plot", metavar="FILE", help="draw the success curves and errors by frame"
    )
    cli.add_output(parser, "text", "json", "csv")
    cli.add_threads(parser)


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
    from taylorboost.storage.records import csv_line

    yield csv_line(_HEADINGS)
    yield from (csv_line(row[key] for key in _HEADINGS) for row in rows)


def run(args: argparse.Namespace) -> None:
    from taylorboost.media.sources import frame_files
    from taylorboost.storage.outputs import Command, check_outputs
    from taylorboost.storage.records import json_lines, write_records
    from tracker.evaluation.clips import find_clips
    from tracker.evaluation.harness import Result, difference, measure_clip, overall, plot
    from tracker.single.appearance.classifier import WEIGHTINGS
    from tracker.single.tracker import Tracker

    if args.compare == "learners" and (args.loss or args.order):
        raise ValueError("--compare runs the paper's five learners: leave out --loss and --order")
    clips = find_clips(Path(args.clips))
    inputs = [Path(path) for each in clips for path in frame_files(each.clip)]
    inputs += (path for each in clips for path in (each.clip, each.truth))
    command = Command("evaluate-tracker", args.overwrite)
    table, curves = command.output(args.output), command.output(args.plot, "--plot")
    check_outputs([table], inputs, [curves])
    own = {"loss": args.loss or cli.DEFAULT_LOSS, "order": args.order}
    settings: dict[str, dict[str, Any]] = {own["loss"]: own}
    if args.compare == "learners":
        settings = {name: {"loss": name} for name in PAPER_LEARNERS}
    elif args.compare:
        settings = {name: own | {"weighting": name} for name in WEIGHTINGS}
    trackers = {
        name: Tracker(threads=args.threads, **options) for name, options in settings.items()
    }
    results: dict[str, dict[str, Result]] = {name: {} for name in trackers}

    def rows() -> Iterator[dict[str, Any]]:
        for clip in clips:
            try:
                measured = measure_clip(clip, trackers, args.starts)
            except (ValueError, OSError) as error:
                log.error("%s: %s", clip.name, cli.describe(error))
                continue
            for name, result in measured.items():
                results[name][clip.name] = result
                yield {"clip": clip.name, "learner": name, **result.figures}
        for name, by_clip in results.items():
            if by_clip:
                yield {"clip": "overall", "learner": name, **overall(list(by_clip.values()))}

    render = {"text": _text, "json": json_lines, "csv": _csv}[cli.chosen_format(args)]
    write_records(rows(), render, table)
    first, *others = results
    if len(results[first]) > 1:
        for name in others:
            gap = difference(results[first].values(), results[name].values())
            log.info("AUC of %s less that of %s: %+.3f ± %.3f (95 %% interval)", first, name, *gap)
    if curves and all(results.values()):
        plot(curves, results)


if __name__ == "__main__":
    cli.main(__doc__, add_arguments, run)
