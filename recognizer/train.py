"""Learn what photos hold from two folders: one with the thing, and one without."""

from __future__ import annotations

import argparse

from taylorboost.jobs import cli


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("positives", metavar="POSITIVES")
    parser.add_argument("negatives", metavar="NEGATIVES")
    parser.add_argument("-o", "--output", required=True, metavar="MODEL")
    cli.add_overwrite(parser)
    parser.add_argument(
        "--booster",
        choices=("quadboost", "adaboost", "softboost"),
        default="quadboost",
        type=str.lower,
    )
    parser.add_argument(
        "--features",
        choices=("learned", "layout", "paper"),
        default="learned",
        help="a network's (default), edges and colours on a grid, or the paper's regions",
    )
    parser.add_argument("--seed", type=int, default=0)
    cli.add_threads(parser)


def run(args: argparse.Namespace) -> None:
    from recognizer.job import TrainingRequest, train

    train(cli.Options(args, TrainingRequest).filled(TrainingRequest))


if __name__ == "__main__":
    cli.main(__doc__, add_arguments, run)
