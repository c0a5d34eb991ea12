"""Follow faces, and anything that you drag a box round, in a camera's picture."""

from __future__ import annotations

import argparse
import math
from pathlib import Path

from taylorboost.jobs import cli
from tracker.counting.layout import LAYOUT_OPTIONS, add_layout, chosen_layout
from tracker.multiple.options import TrackingOptions, add_tracking

DETECT_EVERY = 4  # frames; boosted trackers carry the objects between


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source", nargs="?", default="0", metavar="CAMERA|CLIP|URL", help="default: camera 0"
    )
    add_tracking(parser, DETECT_EVERY)
    add_layout(parser)
    parser.add_argument(
        "--save-to",
        type=Path,
        default=Path(),
        metavar="FOLDER",
        help="for stills, recordings and taught models; default: here",
    )
    cli.add_trust(parser)
    parser.add_argument("--threads", type=int, default=1, metavar="N", help="default: 1")


def run(args: argparse.Namespace) -> None:
    from taylorboost.media.display import Display
    from taylorboost.media.player import Player
    from taylorboost.media.sources import is_camera
    from taylorboost.media.video import Clip, Watch
    from tracker.view.live_view import LiveView

    layout = chosen_layout(args.layout, args.line, args.zone)
    watch = Watch(patience=0 if is_camera(args.source) else math.inf)
    source = Player(Clip(args.source, watch=watch, rate=args.rate))
    others = ("source", "save_to", "threads", *LAYOUT_OPTIONS)
    options = cli.Options(args, TrackingOptions, others=others).filled(TrackingOptions)
    LiveView(source, Display(), options, args.threads, args.save_to, layout).run()


if __name__ == "__main__":
    cli.main(__doc__, add_arguments, run)
