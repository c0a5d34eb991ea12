"""Learn what photos hold from two folders: one with the thing, and one without."""

from __future__ import annotations

import argparse
import logging

from taylorboost.jobs import cli

log = logging.getLogger(__name__)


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
    from recognizer.recognizer import Recognizer
    from taylorboost.storage.files import IMAGE_SUFFIXES, files_in
    from taylorboost.storage.outputs import Command, check_outputs

    folders = args.positives, args.negatives
    photos = (name for each in folders for name in files_in(each, IMAGE_SUFFIXES))
    output = Command("train-recognizer", args.overwrite).output(args.output)
    check_outputs([], photos, models=[output])
    options = {name: getattr(args, name) for name in ("booster", "features", "seed", "threads")}
    trained = Recognizer.train(*folders, **options)
    trained.save(output)
    print(f"Cross-validated balanced accuracy: {trained.accuracy:.3f}")
    print(f"Photos that may be in the wrong folder: {len(trained.suspects)}")
    for photo in trained.suspects:
        print(f"  {cli.printable(str(photo))}")
    log.info("Wrote %s", args.output)


if __name__ == "__main__":
    cli.main(__doc__, add_arguments, run)
