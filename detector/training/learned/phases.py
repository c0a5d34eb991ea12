"""Training a learned cascade, given every choice. Users' models and the shipped ones share it.

Both networks first learn from most of the photos. What they make of the others trains the boosted
stages and gives the figures. Then the networks finish their training on all the photos.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from detector.evaluation.metrics import Outcome
from detector.inference.learned.cascade import Geometry, LearnedCascade
from detector.inference.learned.crops import CropNetwork
from detector.inference.learned.maps import FIRST_CLASS
from detector.training.augment import Variation
from detector.training.checkpoint import Checkpoint
from detector.training.learned import stages
from detector.training.learned.losses import ScanningObjective, crop_objective
from detector.training.learned.photos import Photo
from detector.training.learned.resuming import ResumableTraining
from detector.training.learned.sources import CropSource
from detector.training.learned.split import Split, stage_samples, within_pixels
from detector.training.settings import Settings
from taylorboost.compute.threads import run_all
from taylorboost.network.description import Network
from taylorboost.network.training.loop import Objective, Source, Training, TrainingConfig
from taylorboost.vision.boxes import Boxes

_HELD_OUT_REPEATS = 2  # in the second phase they are drawn this much more often, to catch up
_CHECKED_PIXELS = 0.2  # of the training photos on which the fit is measured, in the stages' pixels
_SCANNING_TIME = 0.65  # shares of the time, for the progress bar
_CROP_TIME = 0.27
_STAGES_TIME = 0.08


@dataclass(frozen=True)
class TrainingPlan:
    network: Network
    crop_network: CropNetwork
    """The two networks as they start."""
    geometry: Geometry
    zoom: float
    """The scanning network's pixels for one of the photos'."""
    variation: Variation
    mosaics: Callable[[Sequence[Photo]], Source]
    """Makes the scanning network's source of examples from some photos."""
    mosaic_side: int
    scanning: TrainingConfig
    cropping: TrainingConfig
    stage_pixels: float
    """The network's, in the held-out photos and their variants."""
    proposal_pixels: float
    """The same in the photos that are searched for the crop network's examples."""
    first_phase: float = 0.75
    """The share of the steps in which the held-out photos are not seen."""

    @property
    def classes(self) -> int:
        return self.network.channels(next(iter(self.network.outputs.values()))) - FIRST_CLASS


class TrainedCascade(NamedTuple):
    cascade: LearnedCascade
    held_out: dict[int, Outcome]
    """By the index of the photo."""
    fit: list[Outcome]
    """On some of the training photos."""


class _Search:
    """Runs a cascade over photos."""

    def __init__(self, plan: TrainingPlan, threads: int) -> None:
        self._zoom, self._seed, self._threads = plan.zoom, plan.scanning.seed, threads

    def _some(self, photos: dict[int, Photo], pixels: float) -> list[Photo]:
        rng = np.random.default_rng(self._seed)
        return [photos[index] for index in within_pixels(photos, pixels / self._zoom**2, rng)]

    def proposals(
        self, cascade: LearnedCascade, photos: dict[int, Photo], pixels: float
    ) -> list[tuple[Photo, Boxes]]:
        some = self._some(photos, pixels)
        find = functools.partial(stages.network_boxes, cascade, zoom=self._zoom)
        found = run_all(find, some, self._threads)
        return [(photo, box) for photo, boxes in zip(some, found) for box in boxes]

    def outcomes(
        self, cascade: LearnedCascade, photos: dict[int, Photo], pixels: float
    ) -> list[Outcome]:
        def outcome(photo: Photo) -> Outcome:
            scene = photo.as_scene(cascade.geometry.least_height / self._zoom)
            judged = stages.judge(cascade, scene, self._zoom)
            return judged.outcome(cascade, cascade.verifier.sums(judged.candidates))

        return run_all(outcome, self._some(photos, pixels), self._threads)


class NetworkTraining:
    """The two phases of both networks. `advance` is told of each share of the work that is done."""

    def __init__(
        self, plan: TrainingPlan, split: Split, checkpoint: Checkpoint, threads: int,
        advance: Callable[[float], object],
    ) -> None:  # fmt: skip
        self._plan, self._split, self._checkpoint = plan, split, checkpoint
        self._threads, self._advance = threads, advance
        self._search = _Search(plan, threads)
        self._proposals: list[tuple[Photo, Boxes]] = []
        self._trainings: dict[str, ResumableTraining] = {}

    def _begin(
        self, name: str, network: Network, source: Source, objective: Objective,
        config: TrainingConfig, time_share: float,
    ) -> ResumableTraining:  # fmt: skip
        training = Training(network, source, objective, config, self._threads)
        self._trainings[name] = ResumableTraining(
            name, training, self._checkpoint, lambda share: self._advance(time_share * share)
        )
        return self._trainings[name]

    def _crops(self, photos: Sequence[Photo]) -> CropSource:
        plan = self._plan
        return CropSource(
            photos, self._proposals, plan.classes, plan.crop_network.side, plan.variation
        )

    def first_phase(self) -> LearnedCascade:
        """A cascade without boosted stages, whose networks have not seen the held-out photos."""
        plan, photos = self._plan, list(self._split.training.values())
        mosaics, objective = plan.mosaics(photos), ScanningObjective(plan.network, plan.mosaic_side)
        scanning = self._begin(
            "scanning", plan.network, mosaics, objective, plan.scanning, _SCANNING_TIME
        )
        network = scanning.run(mosaics, plan.first_phase)
        cascade = stages.unboosted(network, None, range(plan.classes), plan.geometry)

        self._proposals = self._search.proposals(
            cascade, self._split.training, plan.proposal_pixels
        )
        crops, start = self._crops(photos), plan.crop_network
        cropping = self._begin(
            "crops", start.network, crops, crop_objective, plan.cropping, _CROP_TIME
        )
        crop_network = start._replace(network=cropping.run(crops, plan.first_phase))
        return dataclasses.replace(cascade, crop_network=crop_network)

    def second_phase(self, cascade: LearnedCascade) -> LearnedCascade:
        """The cascade with the networks that have learned from all the photos."""
        plan, split = self._plan, self._split
        if plan.first_phase == 1:
            return cascade
        photos = [*split.training.values(), *list(split.held_out.values()) * _HELD_OUT_REPEATS]
        # Its mistakes on unseen photos are like those that the crop network will meet.
        unseen = self._search.proposals(cascade, split.held_out, plan.proposal_pixels)
        self._proposals = self._proposals + unseen * _HELD_OUT_REPEATS
        network = self._trainings["scanning"].run(plan.mosaics(photos), 1.0)
        crop_network = self._trainings["crops"].run(self._crops(photos), 1.0)
        return dataclasses.replace(
            cascade, network=network, crop_network=plan.crop_network._replace(network=crop_network)
        )


def train_cascade(
    plan: TrainingPlan, split: Split, settings: Settings, checkpoint: Checkpoint, threads: int,
    advance: Callable[[float], object],
) -> TrainedCascade:  # fmt: skip
    """`advance` is told of each share of the work that is done."""
    networks = NetworkTraining(plan, split, checkpoint, threads, advance)
    samples, indices = stage_samples(split, plan.stage_pixels / plan.zoom**2, settings.seed)
    cascade, outcomes = stages.train_stages(
        networks.first_phase(), samples, plan.zoom, plan.variation, settings, threads,
        lambda share: advance(_STAGES_TIME * share),
    )  # fmt: skip
    fit = _Search(plan, threads).outcomes(
        cascade, split.training, _CHECKED_PIXELS * plan.stage_pixels
    )
    return TrainedCascade(networks.second_phase(cascade), dict(zip(indices, outcomes)), fit)
