"""Short rounds of training, each going on from the last, and looking at photos between them."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import math
import time
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from detector.annotations.scenes import Scene
from detector.detector import Detector
from detector.labelling.learning.options import LearningOptions
from detector.labelling.learning.order import PhotoDescriptor, doubt_of
from detector.labelling.learning.proposals import (
    WORKING_SIDE,
    Disagreement,
    Working,
    detections_in,
    disagreements,
)
from detector.labelling.table import PhotoLabels, class_counts
from detector.model import Model
from detector.training import folders, groups
from detector.training.job import train_detector
from detector.training.learned.choices import share_of_work
from detector.training.learned.trainer import train_learned
from detector.training.report import wanting_labels
from detector.training.settings import LEAST_EFFORT, Settings
from detector.training.trainer import with_notes
from taylorboost.compute.threads import run_all
from taylorboost.media.images import image_size
from taylorboost.network import runtime
from taylorboost.network.base import base_features
from taylorboost.storage.outputs import Output
from taylorboost.vision.octaves import build_octaves

Result = TypeVar("Result")

_ROUND_WORK = 0.08  # share of a default training's work, which takes ten seconds on two cores
_HELD_OUT_EVERY = 4  # of so many photos, one is never learned from in these rounds
_ROUND_PHOTOS = 160  # in one round, at most
_NEWEST_PHOTOS = 40  # of those; the others are drawn at random
_LEAST_SIDE = 1000  # pixels along a photo's longer side, to which it is shrunk
_SMALL_OBJECTS = 0.1  # the quantile of the objects' sizes that must keep...
_SMALL_PIXELS = 12  # ...so many pixels, or else the photos are shrunk less
_KEPT_PIXELS = 2.5e8  # of the shrunk photos that stay in memory between rounds
_DESCRIBED_SIDE = 160  # pixels across the square on which a photo is described
_LEAST_BOX = 2  # pixels of a shrunk photo; a smaller object is ignored


class ProposalLearner:
    """Photos are named by their paths from `folder`. `draft` is the file of its latest model."""

    def __init__(self, folder: Path, draft: Path, options: LearningOptions) -> None:
        self._folder, self._draft = folder, draft
        self._threads, self._start, self._effort = options
        self._features = base_features()
        self._kept: dict[tuple[str, float], Working] = {}
        self._rounds = 0

    def describe(self, names: Sequence[str], seconds: float) -> list[PhotoDescriptor | None]:
        """As many of these photos as the time allows. None stands for one that cannot be read."""
        return list(self._in_turn(self._description, names, seconds))

    def doubts(self, names: Sequence[str], counts: Mapping[str, int], seconds: float) -> list[Any]:
        """Likewise, how much each would teach the latest model."""
        detector = Detector.load(self._draft, threads=1)

        def doubt(name: str) -> float:
            return doubt_of(detections_in(self._folder / name, detector), counts)

        return list(self._in_turn(doubt, names, seconds))

    def check(self, photos: Mapping[str, PhotoLabels], seconds: float) -> list[Any]:
        """Likewise, where the latest model disagrees with the labels of each."""
        detector = Detector.load(self._draft, threads=1)

        def own(name: str) -> list[Disagreement]:
            found = detections_in(self._folder / name, detector)
            return list(disagreements(photos[name], found, detector))

        return list(self._in_turn(own, list(photos), seconds))

    def train(self, photos: Mapping[str, PhotoLabels]) -> dict[str, Any]:
        """One round on finished photos, the newest last. Returns each class's held-out figures."""
        model = self._trained(photos, _ROUND_WORK * self._effort)
        model.save(self._draft)
        wanting = wanting_labels(model)
        return {
            name: {"ap": own["ap"], "objects": own["held_out_objects"], "wants": name in wanting}
            for name, own in model.notes["classes"].items()
        }

    def warm_up(self, photos: Mapping[str, PhotoLabels]) -> None:
        """Compile all that training needs, while the user labels the first few objects."""
        with contextlib.suppress(ValueError):
            self._trained(photos, work=0.0)

    def train_final(self, table: Path, output: Output) -> list[str]:
        """Exactly as `python -m detector.train` does. Returns the classes that it has learned."""
        settings: dict[str, Any] = {"start": self._start, "effort": self._effort}
        return list(train_detector(table, output, threads=self._threads, **settings).names)

    def _in_turn(
        self, job: Callable[[str], Result], names: Sequence[str], seconds: float
    ) -> Iterator[Result | None]:
        def attempt(name: str) -> Result | None:
            with contextlib.suppress(ValueError, OSError):
                return job(name)
            return None

        end, step = time.monotonic() + seconds, 2 * self._threads
        for start in range(0, len(names), step):
            yield from run_all(attempt, names[start : start + step], self._threads)
            if time.monotonic() > end:
                return

    def _description(self, name: str) -> PhotoDescriptor:
        image, side = Working.read(self._folder / name, 2 * _DESCRIBED_SIDE).image, _DESCRIBED_SIDE
        grid = np.array([[0, 0, image.shape[1] / side, image.shape[0] / side]])
        [cells] = runtime.run(self._features, build_octaves(image), grid, side, side).values()
        return PhotoDescriptor(cells.mean(axis=(0, 1, 2)), groups.thumbnail(image).ravel())

    def _trained(self, photos: Mapping[str, PhotoLabels], work: float) -> Model:
        self._rounds += 1
        chosen = {name: photos[name] for name in self._some(list(photos))}
        side = self._working_side(chosen)
        read = functools.partial(self._working, side=side)
        copies = dict(zip(chosen, self._in_turn(read, list(chosen), math.inf)))
        kept = {name: copy for name, copy in copies.items() if copy}
        names, scenes = sorted(class_counts(chosen[name] for name in kept)), list[Scene]()
        for name, (image, reduction) in kept.items():
            is_held_out = zlib.crc32(ascii(name).encode()) % _HELD_OUT_EVERY == 0
            title = f"{folders.KEPT_BACK if is_held_out else 'learned'}/{len(scenes)}"
            scene = chosen[name].as_scene(image, reduction, names, title)
            scenes.append(scene.only(scene.boxes[:, 2:].min(axis=1) >= _LEAST_BOX))
        if not (objects := sum(len(scene.boxes) for scene in scenes)):
            raise ValueError("there is no object to learn from")
        settings = Settings(
            effort=max(work / share_of_work(objects), LEAST_EFFORT),
            start=self._draft if self._draft.exists() else self._start,
            seed=self._rounds,
            learns_held_out=False,
        )
        trained = train_learned(scenes, tuple(names), settings, self._threads, None)
        more = {WORKING_SIDE: side, "objects": sum(class_counts(photos.values()).values())}
        model = with_notes(trained, settings).model
        return dataclasses.replace(model, notes=model.notes | more)

    def _some(self, names: list[str]) -> list[str]:
        older, newest = names[:-_NEWEST_PHOTOS], names[-_NEWEST_PHOTOS:]
        order = np.random.default_rng(self._rounds).permutation(len(older))
        return [older[index] for index in order[: _ROUND_PHOTOS - len(newest)]] + newest

    def _working_side(self, photos: Mapping[str, PhotoLabels]) -> float:
        shares = [
            min(label.box[2:]) / max(image_size(self._folder / name))
            for name, photo in photos.items()
            for label in photo.objects
            if (self._folder / name).is_file()
        ]
        small_pixels = _LEAST_SIDE * float(np.quantile(shares or [1], _SMALL_OBJECTS))
        doublings = math.ceil(math.log2(_SMALL_PIXELS / max(small_pixels, 1)))
        return _LEAST_SIDE * 2 ** max(doublings, 0)

    def _working(self, name: str, side: float) -> Working:
        if not (copy := self._kept.get((name, side))):
            copy = Working.read(self._folder / name, side)
            if len(self._kept) * copy.image[..., 0].size > _KEPT_PIXELS:
                self._kept = {}
            self._kept[name, side] = copy
        return copy
