"""Say which photos hold the thing that a recognizer was trained on."""

from __future__ import annotations

import argparse
import functools
from pathlib import Path

from taylorboost.jobs import cli


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", metavar="IMAGE|FOLDER")
    parser.add_argument("--model", required=True)
    cli.add_output(parser, "text", "json", "csv")
    parser.add_argument(
        "--draw",
        metavar="PATH",
        help="mark the regions that decided, in a copy or a folder of copies",
    )
    cli.add_batch(parser)


def run(args: argparse.Namespace) -> None:
    from recognizer.job import FORMATS, predict_file
    from recognizer.recognizer import Recognizer
    from taylorboost.compute.threads import thread_count
    from taylorboost.jobs.batch import run_batch
    from taylorboost.jobs.inputs import Takes
    from taylorboost.jobs.plan import BatchRequest, make_plan

    request = cli.Options(args, BatchRequest, others=["model"]).filled(BatchRequest)
    plan = make_plan("predict", request, Takes.PICTURES, [Path(args.model)])
    job = functools.partial(predict_file, Recognizer.load(args.model))
    run_batch(plan, job, FORMATS[cli.chosen_format(args)], "predict", thread_count(request.threads))


if __name__ == "__main__":
    cli.main(__doc__, add_arguments, run)
