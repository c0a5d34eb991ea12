"""Count the objects that cross lines, and time their stays in zones.

With no line, zone or layout, a window opens in which to draw them.
"""

from __future__ import annotations

import argparse

from taylorboost.jobs import cli
from tracker.counting.layout import add_layout, chosen_layout
from tracker.multiple.options import TrackingOptions, add_tracking


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="CLIP|CAMERA|URL")
    add_layout(parser)
    parser.add_argument("--save-layout", metavar="FILE", help="keep the lines and zones, as JSON")
    add_tracking(parser, detect_every=1)
    cli.add_output(parser, "text", "json", "csv")
    parser.add_argument(
        "--occupancy", metavar="FILE", help="write how many are in each zone over time, as CSV"
    )
    parser.add_argument("--plot", metavar="FILE", help="plot the counts over time, and a heat map")
    cli.add_marking(parser)
    parser.add_argument(
        "--give-up", type=float, metavar="SECONDS", help="of trying to reconnect; default: never"
    )
    cli.add_trust(parser)
    cli.add_threads(parser)


def run(args: argparse.Namespace) -> None:
    from tracker.counting.job import count
    from tracker.counting.request import Request

    layout = chosen_layout(args.layout, args.line, args.zone)
    request, options = cli.settings(Request, args), cli.settings(TrackingOptions, args)
    count(request, options, layout, cli.chosen_format(args))


if __name__ == "__main__":
    cli.main(__doc__, add_arguments, run)
