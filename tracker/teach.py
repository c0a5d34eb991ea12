"""Train a detector from a video and one box, with no other labels."""

from __future__ import annotations

import argparse

from taylorboost.jobs import cli


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("clips", nargs="+", metavar="CLIP")
    parser.add_argument(
        "-o", "--output", required=True, metavar="MODEL", help="a name that ends in .npz"
    )
    cli.add_overwrite(parser)
    parser.add_argument(
        "--box",
        dest="boxes",
        action="append",
        default=[],
        type=cli.placed_box,
        metavar="[FRAME:]X,Y,W,H",
        help="one for each clip, or for each such object in one clip; default: drag it",
    )
    parser.add_argument("--label", metavar="NAME", help="default: the model's name")
    parser.add_argument(
        "--backgrounds", metavar="FOLDER", help="pictures without the object, or a list of them"
    )
    parser.add_argument("--effort", type=float, metavar="X", help="as in detector.train; here 0.3")
    cli.add_trust(parser)
    cli.add_threads(parser)


def run(args: argparse.Namespace) -> None:
    from taylorboost.storage.outputs import Command
    from tracker.teaching.job import teach

    options = dict(vars(args))
    command = Command("train or teach", options.pop("overwrite"))  # train goes on from teach
    teach(output=command.output(options.pop("output")), **options)


if __name__ == "__main__":
    cli.main(__doc__, add_arguments, run)
