"""Count the objects that cross lines, and time their stays in zones.

Without --model or --label it counts people and road users.
With no line, zone or layout, a window opens in which to draw them.
"""

from __future__ import annotations

import argparse
import dataclasses

from taylorboost.jobs import cli
from tracker.counting.layout import LAYOUT_OPTIONS, add_layout, chosen_layout
from tracker.counting.survey.clock import interval, time_of_day
from tracker.multiple.options import TrackingOptions, add_tracking

ROAD_USERS = ("person", "bicycle", "motorcycle", "car", "bus", "truck")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources",
        nargs="+",
        metavar="CLIP|FOLDER|CAMERA|URL",
        help="several files, or a folder of them, count as one recording",
    )
    add_layout(parser)
    parser.add_argument("--save-layout", metavar="FILE", help="keep the lines and zones, as JSON")
    parser.add_argument(
        "--grid", metavar="FILE", help="only write the first frame, with a grid to read points from"
    )
    add_tracking(parser)
    cli.add_output(parser, "text", "json", "csv")
    parser.add_argument(
        "--occupancy", metavar="FILE", help="write how many are in each zone over time, as CSV"
    )
    parser.add_argument(
        "--start",
        type=time_of_day,
        metavar="TIME",
        help='of the first frame, such as "2027-03-01 07:00"; default: from the files',
    )
    parser.add_argument(
        "--every", type=interval, metavar="TIME", help="the length of an interval, such as 15min"
    )
    parser.add_argument("--totals", metavar="FILE", help="write the counts by interval, as CSV")
    parser.add_argument("--plot", metavar="FILE", help="write a page with the totals and charts")
    cli.add_marking(parser)
    parser.add_argument(
        "--give-up", type=float, metavar="SECONDS", help="of trying to reconnect; default: never"
    )
    cli.add_trust(parser)
    cli.add_threads(parser)


def run(args: argparse.Namespace) -> None:
    from tracker.counting.job import count
    from tracker.counting.request import CountRequest

    layout = chosen_layout(args.layout, args.line, args.zone)
    given = cli.Options(args, CountRequest, TrackingOptions, others=LAYOUT_OPTIONS)
    request, options = given.filled(CountRequest), given.filled(TrackingOptions)
    if not (options.model or options.label):
        options = dataclasses.replace(options, model=("everyday",), label=ROAD_USERS)
    count(request, options, layout, cli.chosen_format(args))


if __name__ == "__main__":
    cli.main(__doc__, add_arguments, run)
