"""Train a shipped model: python -m scripts.recipes face|plate|everyday|base DATA

`face` and `plate` go on from their checkpoints when they were stopped.
"""

from __future__ import annotations

import argparse
import importlib
from pathlib import Path

from detector.training.checkpoint import Checkpoint
from scripts.recipes.runs import Run
from taylorboost.compute.blas import single_threaded
from taylorboost.compute.threads import thread_count
from taylorboost.jobs import cli
from taylorboost.jobs.progress import progress
from taylorboost.network.base import BASE
from taylorboost.storage.modelfile import SHIPPED


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", choices=["face", "plate", "everyday", "base"])
    parser.add_argument("data", type=Path, help="the data folder that docs/data.md describes")
    parser.add_argument("-o", "--output", type=Path, help="in place of the shipped file")
    parser.add_argument("--work", type=Path, default=Path("out/recipes"), help="for checkpoints")
    parser.add_argument("--effort", type=float, default=1.0, help="a share of the full training")
    cli.add_threads(parser)


def run(args: argparse.Namespace) -> None:
    recipe = importlib.import_module(f"scripts.recipes.{args.model}")
    name = BASE if args.model == "base" else args.model
    output, threads = args.output or SHIPPED / f"{name}.npz", thread_count(args.threads)
    args.work.mkdir(parents=True, exist_ok=True)
    with (
        single_threaded(),
        Checkpoint(args.work / f"{args.model}.partial", repr(args.effort)) as checkpoint,
        progress(total=1.001, desc="Training", counts=False) as bar,
    ):
        recipe.train(
            Run(args.data, args.work, output, args.effort, checkpoint, threads, bar.update)
        )
        checkpoint.keep({})  # so that the boosted stages can be made again without the networks


if __name__ == "__main__":
    cli.main(__doc__, add_arguments, run)
