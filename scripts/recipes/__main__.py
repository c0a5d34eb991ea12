"""Train a shipped model: python -m scripts.recipes face|pedestrian|car|general DATA

A network is fine-tuned on seven eighths of the training data, and the boosted stages learn from
what it makes of the last eighth. `car` and `pedestrian` share one network. `general` is a
network alone, tuned so gently that it still describes objects of any kind.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from detector.inference.learned.cascade import Geometry
from detector.inference.learned.maps import FIRST_CLASS
from detector.model import Model
from detector.training.augment import Variation
from detector.training.job import report
from detector.training.learned.mosaics import Photo, variant
from detector.training.learned.stages import Trial, train_stages
from detector.training.settings import Settings, Trained
from detector.training.trainer import with_notes
from scripts.recipes.export import export
from scripts.recipes.faces import Faces
from scripts.recipes.finetune import Course, finetune
from scripts.recipes.mining import false_alarms
from scripts.recipes.network import Shape
from scripts.recipes.objects import CAR, PERSON, Objects
from taylorboost.jobs import cli
from taylorboost.networks import GENERAL_PATH, network_arrays
from taylorboost.storage import modelfile
from taylorboost.storage.modelfile import SHIPPED
from taylorboost.vision.network import Network

FACES = Course(Shape(7, 16, 48, 1), 13_000, 3e-3, 1.5e-3, 1, 7, (1.0,))
FACES_AGAIN = FACES._replace(steps=12_000, rate=2e-3)
OBJECTS = Course(Shape(16, 32, 64, 3), 20_000, 2e-3, 5e-4, 3, 12, (1.0, 1.0, 0.4))
GENERAL = Course(OBJECTS.shape, 1500, 4e-3, 2e-5, 3, 12, (0.3, 0.3, 1.0), keeps_statistics=True)
_VARIATION = Variation(blur=0.7, jpeg=0.15, grey_objects=0.2)
_VARIANTS = 8


def face_network(data: Path, work: Path) -> Network:
    faces = Faces(data, held_out=False)
    samples = faces.batch(np.random.default_rng(0))
    first = finetune(FACES, faces.batch, work / "face.pt")
    rough, photos = export(first, samples, 1), faces.scenes + faces.backgrounds
    faces.false_alarms = false_alarms(rough, RECIPES["face"].geometry, photos, 0.8)
    return export(finetune(FACES_AGAIN, faces.batch, work / "face-again.pt", first), samples, 1)


def object_network(data: Path, work: Path, course: Course = OBJECTS) -> Network:
    objects = Objects(data, False, work)
    checkpoint = work / ("general.pt" if course is GENERAL else "objects.pt")
    network = finetune(course, objects.batch, checkpoint)
    return export(network, objects.batch(np.random.default_rng(0)), 2)


def held_out_faces(data: Path, _: Path) -> list[Photo]:
    faces = Faces(data, held_out=True)
    return faces.scenes + faces.backgrounds[::6]


def held_out_objects(data: Path, work: Path) -> list[Photo]:
    objects = Objects(data, True, work)
    return [photo for photos in (*objects.sets, objects.backgrounds[::3]) for photo in photos]


class Recipe(NamedTuple):
    network: Callable[[Path, Path], Network]
    held_out: Callable[[Path, Path], list[Photo]]
    head: int
    min_size: float
    geometry: Geometry
    haste: float = 1.0


_OBJECTS = object_network, held_out_objects
RECIPES = {
    "face": Recipe(face_network, held_out_faces, 0, 24, Geometry(12, 60, 26, 48, 10, True), 3.0),
    "car": Recipe(*_OBJECTS, CAR, 32, Geometry(23.04, 256, 56, 96, 3, True)),
    "pedestrian": Recipe(*_OBJECTS, PERSON, 50, Geometry(36, 256, 48, 96, 4, True)),
}


def boosted(name: str, recipe: Recipe, network: Network, photos: list[Photo]) -> Trained:
    """The model, from the held-out photos and variants of them."""
    # The training photos were shrunk by about this much.
    min_size, rng, trials = 0.75 * recipe.min_size, np.random.default_rng(0), []
    for index, photo in enumerate(photos):
        own = photo.select(photo.class_id == recipe.head)
        own = own._replace(class_id=0 * own.class_id)
        views = [own, *(variant(own, _VARIATION, rng) for _ in range(_VARIANTS - 1))]
        trials += [Trial(network, v.as_scene(min_size), index % 2, v is not own) for v in views]
    first, settings = recipe.head * (FIRST_CLASS + 1), Settings(haste=recipe.haste)
    cascade, outcomes = train_stages(trials, first, 1, recipe.geometry, min_size, settings, 1)
    model = Model((name,), (), 0.5, recipe.min_size, learned=cascade)
    return with_notes(Trained(model, outcomes, np.arange(len(outcomes))), settings)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", choices=[*RECIPES, "general"])
    parser.add_argument("data", type=Path, help="the data folder that docs/data.md describes")
    parser.add_argument("-o", "--output", type=Path, help="in place of the shipped file")
    parser.add_argument("--work", type=Path, default=Path("out/recipes"), help="for checkpoints")


def run(args: argparse.Namespace) -> None:
    torch.set_num_threads(1)  # the sums' order, and so the weights, depend on it
    torch.set_flush_denormal(True)
    args.work.mkdir(parents=True, exist_ok=True)
    if args.model == "general":
        network = object_network(args.data, args.work, GENERAL)
        modelfile.save(args.output or GENERAL_PATH, "network", {}, network_arrays(network))
        return
    recipe = RECIPES[args.model]
    network, photos = recipe.network(args.data, args.work), recipe.held_out(args.data, args.work)
    report(
        boosted(args.model, recipe, network, photos), args.output or SHIPPED / f"{args.model}.npz"
    )


if __name__ == "__main__":
    cli.main(__doc__, add_arguments, run)
