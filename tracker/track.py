"""Follow one object, or a few, through a video or a folder of frames."""

from __future__ import annotations

import argparse

from taylorboost.jobs import cli
from tracker.keyframes import keyframe, measuring


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("clip", metavar="CLIP")
    parser.add_argument(
        "--box",
        action="append",
        type=keyframe.parsed,
        metavar="[NAME=][FRAME:]X,Y,W,H",
        help="a keyframe, which may be repeated; default: the truth's, a face, or the mouse",
    )
    parser.add_argument(
        "--keyframes", metavar="FILE", help="a table of keyframes, to which --show saves its own"
    )
    parser.add_argument(
        "--truth", metavar="FILE", help="default: CLIP.txt or groundtruth.txt beside it"
    )
    parser.add_argument(
        "--scale",
        type=measuring.scale,
        metavar="X1,Y1,X2,Y2,METRES",
        help="two points and their distance, for centres and speeds in metres",
    )
    cli.add_rate(parser)
    cli.add_loss(parser)
    cli.add_output(parser, "text", "json", "csv")
    parser.add_argument("--plot", metavar="FILE", help="write a figure of the paths and speeds")
    cli.add_marking(parser, blur=True, batch=False)
    cli.add_trust(parser)
    cli.add_threads(parser)


def run(args: argparse.Namespace) -> None:
    from tracker.keyframes.job import TrackRequest, track

    track(cli.Options(args, TrackRequest).filled(TrackRequest), cli.chosen_format(args))


if __name__ == "__main__":
    cli.main(__doc__, add_arguments, run)
