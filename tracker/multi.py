"""Follow every object that a detector finds in a clip, each under its own number."""

from __future__ import annotations

import argparse

from taylorboost.jobs import cli
from tracker.multiple.options import TrackingOptions, add_tracking


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs",
        nargs="+",
        metavar="CLIP",
        help="a video, a folder of frames, or a folder of videos",
    )
    add_tracking(parser)
    cli.add_output(parser, "mot", "json", "csv")
    cli.add_marking(parser, blur=True)
    cli.add_trust(parser)
    cli.add_batch(parser)


def run(args: argparse.Namespace) -> None:
    from taylorboost.jobs.batch import run_batch
    from taylorboost.jobs.inputs import Takes
    from taylorboost.jobs.plan import BatchRequest, make_plan
    from taylorboost.storage.records import MOT_IS_ONE_CLIP
    from tracker.hiding.copies import Copies
    from tracker.multiple.job import FORMATS, TrackingJob

    given = cli.Options(args, BatchRequest, TrackingOptions)
    request, options = given.filled(BatchRequest), given.filled(TrackingOptions)
    plan = make_plan("multi", request, Takes.CLIPS, options.model_files)
    chosen = cli.chosen_format(args)
    if chosen == "mot" and not plan.is_single:
        if args.format:
            raise ValueError(MOT_IS_ONE_CLIP)
        chosen = "csv"
    detector = options.load(1 if request.scheduler else request.threads)
    job = TrackingJob(detector, options, Copies(options), cli.window(request.show))
    run_batch(plan, job, FORMATS[chosen], options)


if __name__ == "__main__":
    cli.main(__doc__, add_arguments, run)
