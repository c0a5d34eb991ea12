"""Follow every object that a detector finds in a clip, each under its own number."""

from __future__ import annotations

import argparse

from detector.options import load_for_batch
from taylorboost import cli
from tracker.options import add_following, following_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs",
        nargs="+",
        metavar="CLIP",
        help="a video, a folder of frames, or a folder of videos",
    )
    add_following(parser, detect_every=1)
    cli.add_output(parser, "mot", "json", "csv")
    cli.add_marking(parser, blur=True)
    cli.add_batch(parser)


def run(args: argparse.Namespace) -> None:
    from taylorboost.batch import run_batch
    from taylorboost.files import VIDEO_SUFFIXES
    from taylorboost.marking import Marking
    from taylorboost.sources import Sources
    from tracker.crowd import MultiTracker
    from tracker.following import FORMATS, Following

    sources = Sources(args.inputs, VIDEO_SUFFIXES, whole_folders=True)
    chosen = cli.chosen_format(args)
    if chosen == "mot" and not sources.is_single:
        if args.format:
            raise ValueError(
                "MOTChallenge text holds one clip; for several, use --format json or csv"
            )
        chosen = "csv"
    detector = load_for_batch(args, sources, 1 if args.scheduler else args.threads)
    options = following_options(args)
    MultiTracker(detector, **options)  # refuses bad options once, and not for each clip
    job = Following(detector, sources, options, Marking.asked_for(args, sources))
    run_batch(job, sources, FORMATS[chosen], args.output, 1, args.scheduler)


if __name__ == "__main__":
    cli.main(__doc__, add_arguments, run)
