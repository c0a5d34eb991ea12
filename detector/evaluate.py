"""Measure a detector on labelled pictures."""

from __future__ import annotations

import argparse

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
    from detector.evaluation.job import EvaluationRequest, evaluate

    given = cli.Options(args, EvaluationRequest, DetectionOptions)
    request, options = given.filled(EvaluationRequest), given.filled(DetectionOptions)
    evaluate(request, options, cli.chosen_format(args))


if __name__ == "__main__":
    cli.main(__doc__, add_arguments, run)
