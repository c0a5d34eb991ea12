"""Train a detector for your own object from labelled pictures."""

from __future__ import annotations

import argparse

from taylorboost.jobs import cli


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data",
        metavar="DATA",
        help="a folder or file of annotations (VOC, COCO, YOLO, CVAT, CSV and more), or of crops",
    )
    parser.add_argument(
        "-o", "--output", required=True, metavar="MODEL", help="a name that ends in .npz"
    )
    cli.add_overwrite(parser)
    parser.add_argument(
        "--label", action="append", metavar="NAME", help="a class to learn; default: all of them"
    )
    parser.add_argument(
        "--backgrounds", metavar="FOLDER", help="pictures without the object, or a list of them"
    )
    cli.add_loss(parser)
    parser.add_argument(
        "--channels", choices=("learned", "colour", "edges", "grey"), help="default: by the data"
    )
    parser.add_argument(
        "--effort", type=float, metavar="X", help="train about X times as long as for a small set"
    )
    parser.add_argument(
        "--from", dest="start", metavar="MODEL", help="go on from this model's networks"
    )
    parser.add_argument("--seed", type=int, default=0)
    cli.add_threads(parser)


def run(args: argparse.Namespace) -> None:
    from detector.training.job import train_detector
    from taylorboost.storage.outputs import Command

    options = dict(vars(args))
    command = Command("train or teach", options.pop("overwrite"))  # train goes on from teach
    train_detector(output=command.output(options.pop("output")), **options)


if __name__ == "__main__":
    cli.main(__doc__, add_arguments, run)
