"""Train the shipped models: python scripts/recipes.py face|pedestrian|car DATA [-o MODEL]"""

from __future__ import annotations

import argparse
from collections.abc import Callable
from pathlib import Path

from detector.model import SHIPPED
from detector.scenes import Scene
from detector.training.augment import Variation
from detector.training.job import checkpoint_path, report
from detector.training.trainer import Settings, train
from taylorboost import cli
from taylorboost.files import IMAGE_SUFFIXES, files_in
from taylorboost.vision.boxes import as_boxes

Recipe = tuple[list[Scene], Settings]


def pictures(folder: Path) -> list[Path]:
    return [Path(name) for name in files_in(folder, IMAGE_SUFFIXES)]


def crops(folder: Path, box: tuple[float, float, float, float]) -> list[Scene]:
    return [Scene(path, as_boxes(box), is_crop=True) for path in pictures(folder)]


def face(data: Path) -> Recipe:
    scenes = crops(data / "faces/train/cuhk-web", (8, 8, 32, 32))
    scenes += crops(data / "faces/train/caltech-web", (6, 6, 24, 24))
    scenes += map(Scene, pictures(data / "backgrounds"))
    variation = Variation(tilt=9, warp=0.06, occlusion=0.2, blur=1.5)
    return scenes, Settings(effort=18, variation=variation, min_size=24)


RECIPES: dict[str, Callable[[Path], Recipe]] = {"face": face}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", choices=RECIPES)
    parser.add_argument("data", type=Path, help="the data folder that docs/data.md describes")
    parser.add_argument("-o", "--output", type=Path, help="in place of the shipped file")


def run(args: argparse.Namespace) -> None:
    output = args.output or SHIPPED / f"{args.model}.npz"
    scenes, settings = RECIPES[args.model](args.data)
    report(train(scenes, args.model, settings, checkpoint=checkpoint_path(output)), output)


if __name__ == "__main__":
    cli.main(__doc__, add_arguments, run)
