"""Measure the tracker on a folder of clips with truth."""

from __future__ import annotations

import argparse

from taylorboost.jobs import cli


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


def run(args: argparse.Namespace) -> None:
    from tracker.evaluation.job import EvaluationRequest, evaluate

    request = cli.Options(args, EvaluationRequest).filled(EvaluationRequest)
    evaluate(request, cli.chosen_format(args))


if __name__ == "__main__":
    cli.main(__doc__, add_arguments, run)
