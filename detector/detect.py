"""Find objects in pictures, folders and videos."""

from __future__ import annotations

import argparse
import dataclasses

from detector.batch.options import DetectionOptions, add_detection
from taylorboost.jobs import cli

_LABEL_FILES = ("yolo", "voc")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs", nargs="+", metavar="IMAGE|FOLDER|VIDEO", help="or a .txt file of such paths"
    )
    add_detection(parser)
    cli.add_rate(parser)
    cli.add_output(parser, "text", "json", "csv", "coco", "mot", *_LABEL_FILES)
    cli.add_marking(parser, blur=True)
    cli.add_trust(parser)
    cli.add_batch(parser)


def run(args: argparse.Namespace) -> None:
    from detector.batch.formats import renderer
    from detector.batch.job import DetectionJob
    from detector.hiding.review import AlbumReview
    from taylorboost.jobs.batch import run_batch
    from taylorboost.jobs.inputs import Takes
    from taylorboost.jobs.plan import BatchRequest, make_plan
    from taylorboost.storage.records import Format
    from tracker.hiding.copies import Copies

    given = cli.Options(args, BatchRequest, DetectionOptions)
    request, options = given.filled(BatchRequest), given.filled(DetectionOptions)
    chosen, takes, folder = cli.chosen_format(args), Takes.PICTURES_AND_VIDEOS, request.output
    if chosen in _LABEL_FILES:
        if not folder:
            raise ValueError(f"--format {chosen} writes a file for each picture: add -o FOLDER")
        request, takes = dataclasses.replace(request, output=None), Takes.PICTURES
    plan = make_plan("detect", request, takes, options.model_files)
    detector = options.load(1 if request.scheduler else request.threads)
    if chosen in _LABEL_FILES:
        from detector.batch.prelabels import PreLabels

        render: Format = PreLabels(plan, str(folder), chosen, detector.names).write
    else:
        render = renderer(chosen, plan, detector.names)
    # Several pictures at a time use the cores better than several parts of one picture do.
    at_once = 1 if request.show else min(detector.threads, len(plan.tasks))
    job = DetectionJob(detector, options, Copies(options), at_once, cli.window(request.show))
    album = AlbumReview(plan)
    run_batch(plan, job, lambda records: render(album.noted(records)), options, at_once)
    album.write()


if __name__ == "__main__":
    cli.main(__doc__, add_arguments, run)
