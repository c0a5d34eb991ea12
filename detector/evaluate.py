"""Measure a detector on labelled pictures."""

from __future__ import annotations

import argparse
import dataclasses
import json

from detector.batch.options import DetectionOptions, add_detection
from taylorboost.jobs import cli


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data", metavar="DATA", help="annotations in any format that training reads"
    )
    add_detection(parser)
    parser.add_argument(
        "--split",
        choices=("test", "val", "train"),
        default="test",
        help="the part of a set that is split (test, or else val)",
    )
    parser.add_argument("--iou", type=float, default=0.5, help="the least overlap of a hit (0.5)")
    parser.add_argument(
        "--false-rate",
        type=float,
        default=0.1,
        metavar="F",
        help="the false alarms an image at which to give the recall (0.1)",
    )
    parser.add_argument("--plot", metavar="FILE", help="draw the curves")
    parser.add_argument("--mistakes", metavar="FILE", help="draw the worst misses and false alarms")
    cli.add_output(parser, "text", "json")
    cli.add_threads(parser)


def run(args: argparse.Namespace) -> None:
    from detector.annotations import read_dataset
    from detector.evaluation.job import try_on
    from detector.evaluation.mistakes import mistakes_of, picture_of_mistakes
    from detector.evaluation.report import Report
    from taylorboost.compute.threads import thread_count
    from taylorboost.media.images import write_image
    from taylorboost.storage.outputs import Command, check_outputs
    from taylorboost.storage.records import write_lines

    if not (0 < args.iou <= 1 and args.false_rate >= 0):
        raise ValueError(
            "--iou must lie above 0 and up to 1, and --false-rate must not be negative"
        )
    # Here --label picks the data's classes, which a model of one class may call otherwise.
    options = cli.settings(DetectionOptions, args)
    options = dataclasses.replace(options, model=options.models, label=())
    detector, threads = options.load(threads=1), thread_count(args.threads)
    dataset = read_dataset(args.data, args.label or (), args.split, threads)
    inputs = [*options.model_files, *dataset.files]
    command = Command("evaluate", args.overwrite)
    table, plot = command.output(args.output), command.output(args.plot, "--plot")
    mistakes = command.output(args.mistakes, "--mistakes")
    check_outputs([table], inputs, [plot, mistakes])

    outcomes = try_on(detector, dataset, (args.min_size, args.max_size), args.iou, threads)
    thresholds = [own if args.threshold is None else args.threshold for own in detector.thresholds]
    report = Report(outcomes, detector.names, thresholds, args.iou, args.false_rate)
    is_json = cli.chosen_format(args) == "json"
    write_lines([json.dumps(report.record())] if is_json else report.lines(), table)
    if plot:
        report.plot(plot)
    if mistakes:
        sheet = picture_of_mistakes(mistakes_of(outcomes, thresholds, detector.names))
        write_image(mistakes, sheet, signed=True)


if __name__ == "__main__":
    cli.main(__doc__, add_arguments, run)
