"""The options that every command with a detector takes."""

from __future__ import annotations

import argparse


def add_detection(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        action="append",
        help="face (default), car, pedestrian or a model file; repeat it to find several kinds",
    )
    parser.add_argument("--min-size", type=float, metavar="N", help="the least height, in pixels")
    parser.add_argument("--max-size", type=float, metavar="N", help="the greatest height, in pixels")
    parser.add_argument("--threshold", type=float, metavar="T", help="the least score, from 0 to 1")


def model_names(args: argparse.Namespace) -> list[str]:
    return args.model or ["face"]
