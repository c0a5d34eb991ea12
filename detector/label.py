"""Label photos in the browser, while a detector learns from them and proposes boxes."""

from __future__ import annotations

import argparse

from taylorboost.jobs import cli


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        metavar="FOLDER|VIDEO",
        help="photos, any labelled set that train reads, or a video",
    )
    parser.add_argument("--model", help="a shipped or earlier model, which proposes boxes at once")
    parser.add_argument(
        "--label",
        action="append",
        metavar="NAME",
        help="a class that --model proposes; default: all",
    )
    parser.add_argument(
        "--blur", metavar="PATH", help="in place of labelling, correct these hidden copies of it"
    )
    parser.add_argument(
        "--effort", type=float, default=1.0, metavar="X", help="train X times as long"
    )
    parser.add_argument("--port", type=int, default=0, metavar="N", help="default: any free one")
    parser.add_argument("--no-browser", action="store_true", help="only print the page's address")
    cli.add_threads(parser)


def run(args: argparse.Namespace) -> None:
    from detector.labelling.job import LabelRequest, serve

    serve(cli.Options(args, LabelRequest).filled(LabelRequest))


if __name__ == "__main__":
    cli.main(__doc__, add_arguments, run)
