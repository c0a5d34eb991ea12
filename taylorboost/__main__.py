"""The `taylorboost` command: every job as a subcommand."""

from __future__ import annotations

import argparse
import importlib
import sys
from typing import NoReturn

from taylorboost.jobs import cli

COMMANDS = {
    "detect": ("detector.detect", "find objects in pictures, folders and videos"),
    "label": ("detector.label", "label photos in the browser, while a detector learns"),
    "train": ("detector.train", "train a detector for your own object"),
    "evaluate": ("detector.evaluate", "measure a detector"),
    "track": ("tracker.track", "follow one object through a clip"),
    "multi": ("tracker.multi", "follow every detected object through clips"),
    "count": ("tracker.count", "count crossings of lines, and time stays in zones"),
    "teach": ("tracker.teach", "train a detector from one box in a video"),
    "live": ("tracker.live", "follow objects in a camera's picture"),
    "evaluate-tracker": ("tracker.evaluate", "measure the tracker"),
    "train-recognizer": ("recognizer.train", "learn what photos hold, from two folders"),
    "predict": ("recognizer.predict", "say which photos hold it"),
}


def main() -> NoReturn:
    parser = argparse.ArgumentParser("taylorboost", description="Find and follow objects on a CPU.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (_, summary) in COMMANDS.items():
        commands.add_parser(name, help=summary)
    name = parser.parse_args(sys.argv[1:2]).command
    module = importlib.import_module(COMMANDS[name][0])
    cli.main(module.__doc__, module.add_arguments, module.run, sys.argv[2:], f"taylorboost {name}")


if __name__ == "__main__":
    main()
