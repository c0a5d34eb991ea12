"""From scenes to a calibrated model on the fixed channels."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from detector.annotations.scenes import Scene
from detector.inference.fixed.cascade import FixedCascade
from detector.inference.fixed.view import View
from detector.inference.stage import RefiningStage
from detector.model import Model
from detector.model.stage_arrays import read_refining_stage, stage_arrays
from detector.training.boosting import Method
from detector.training.calibration import balanced_scale
from detector.training.checkpoint import Checkpoint
from detector.training.fixed import holdout, plan
from detector.training.fixed.examples import ExampleSource
from detector.training.fixed.growing import Growth, grow
from detector.training.fixed.patches import Cutout, Patches, gather
from detector.training.fixed.regressor import with_regressor
from detector.training.settings import SMALLEST_SHARE, Settings, Trained, size_range
from taylorboost.boosting.losses import choose
from taylorboost.jobs.progress import progress
from taylorboost.storage.files import fingerprint
from taylorboost.vision.boxes import area
from taylorboost.vision.channels import CHANNEL_SETS

log = logging.getLogger(__name__)

_WALLS = 60  # collages of held-out crops, on which a view is calibrated


def train_fixed(
    scenes: Sequence[Scene], names: tuple[str, ...], settings: Settings, threads: int,
    checkpoint: Path | None,
) -> Trained:  # fmt: skip
    """A model of all the classes, learned one by one, and how it did on held-out pictures."""
    training, held_out = holdout.split(scenes)
    sizes = size_range(scenes, settings)
    kept = Checkpoint(checkpoint, fingerprint(settings, *map(_digest, scenes)))
    views: list[View] = []
    for class_id in range(len(names)):
        own, held = ([scene.of_class(class_id) for scene in part] for part in (training, held_out))
        found = _train_class(class_id, own, held, sizes, settings, threads, kept)
        views += [view._replace(class_id=class_id) for view in found]
    model = Model(names, FixedCascade(tuple(views)), 0.5, *sizes)
    outcomes = holdout.try_out(model, held_out, threads)
    return Trained(model, outcomes, np.arange(len(outcomes)))


def _digest(scene: Scene) -> str:
    pixels = scene.source if isinstance(scene.source, Path) else scene.source[::8, ::8].tobytes()
    return fingerprint(pixels, *(a.tobytes() for a in (scene.boxes, scene.ignored, scene.class_id)))


def _train_class(
    class_id: int, training: list[Scene], held_out: list[Scene], sizes: tuple[float, float | None],
    settings: Settings, threads: int, checkpoint: Checkpoint,
) -> list[View]:  # fmt: skip
    boxes = np.vstack([scene.boxes for scene in training + held_out])
    smallest = float(np.quantile(np.sqrt(area(boxes)), SMALLEST_SHARE))
    with progress(total=len(training) + len(held_out), desc="Reading", unit="picture") as bar:
        patches, spare = (
            gather(part, smallest, settings.seed, threads, bar.update)
            for part in (training, held_out)
        )
    aspects = np.log(settings.aspects) if settings.aspects else plan.choose_aspects(boxes)
    trainer = _ViewTrainer(class_id, settings, threads, checkpoint, patches)
    views, min_size = [], sizes[0]
    for index, aspect in enumerate(aspects):
        own, held = (
            [c for c in part.cutouts if plan.nearest_view(c.box[None], aspects) == index]
            for part in (patches, spare)
        )
        view, judges = trainer.train(index, aspect, own or held, held or own, min_size)
        tests = [
            s.only(plan.nearest_view(s.boxes, aspects) == index) for s in held_out if not s.is_crop
        ]
        if any(cutout.is_crop for cutout in judges.cutouts):  # bare crops are easier than real ones
            rng = np.random.default_rng(settings.seed)
            walls = (judges.wall(rng) for _ in range(_WALLS))
            tests += [
                Scene(wall, placed, is_crop=True)
                for wall, placed in walls
                if placed[:, 3].min() >= min_size
            ]
        else:
            view = _calibrated(view, tests, *sizes, threads)  # the prior needs the spread
            view = plan.with_size_prior(view, boxes[plan.nearest_view(boxes, aspects) == index, 3])
        views.append(_calibrated(view, tests, *sizes, threads))
    return views


def _calibrated(
    view: View, tests: list[Scene], least: float, most: float | None, threads: int
) -> View:
    outcomes = holdout.try_out(
        Model(("",), FixedCascade((view,)), 0.5, least, most), tests, threads
    )
    cutoff = float(view.verifier.cutoffs[-1])
    centre, spread = balanced_scale(outcomes, view.centre, view.spread, cutoff)
    return view._replace(centre=centre, spread=spread)


@dataclass(frozen=True)
class _ViewTrainer:
    class_id: int
    settings: Settings
    threads: int
    checkpoint: Checkpoint
    patches: Patches

    def train(
        self, index: int, aspect: float, cutouts: list[Cutout], held: list[Cutout], min_size: float
    ) -> tuple[View, ExampleSource]:
        """The view, and the source of its held-out examples."""
        settings, backdrops = self.settings, self.patches.backdrops
        if not cutouts:
            raise ValueError(f"no box has an aspect ratio near {np.exp(aspect):.2f}")
        coarse, fine = plan.choose_windows(aspect, settings.context, cutouts)
        variation = plan.choose_variation(settings.variation, cutouts, backdrops)
        channels = settings.channels or ("edges" if all(c.is_grey for c in cutouts) else "colour")
        method = Method(*choose(settings.loss, settings.order), CHANNEL_SETS[channels])
        effort = settings.effort or plan.default_effort(len(cutouts))
        growths = plan.choose_growth(effort, settings.haste, fine)
        log.info(
            "View %d: %d objects, aspect ratio %.2f, %s channels%s%s, from %.0f pixels tall",
            index + 1,
            len(cutouts),
            np.exp(aspect),
            channels,
            ", mirrored too" if variation.mirror else "",
            ", upside down too" if variation.upend else "",
            min_size,
        )
        examples = ExampleSource(
            cutouts, backdrops, variation, coarse, fine, min_size, self.threads
        )
        stages: list[RefiningStage] = []
        work = sum(map(_work, growths))
        with progress(total=work, desc=f"View {index + 1}", counts=False) as bar:
            for growth in growths:
                examples = dataclasses.replace(examples, proposer=next(iter(stages), None))
                judges = dataclasses.replace(examples, cutouts=held)
                stages.append(
                    self._stage((index, len(stages)), examples, judges, growth, method, bar)
                )
        view = View(stages[0], stages[1], variation.mirror, float(np.radians(variation.tilt)))
        return view, judges

    def _stage(
        self,
        place: tuple[int, int],
        examples: ExampleSource,
        judges: ExampleSource,
        growth: Growth,
        method: Method,
        bar: Any,
    ) -> RefiningStage:
        name, seed = "{}.{}.{}".format(self.class_id, *place), (self.settings.seed, *place)
        arrays, share = self.checkpoint.arrays, _work(growth) / (len(growth.rounds) + 1)
        finished = read_refining_stage(arrays, name) if f"{name}.leaves" in arrays else None
        for stage, mined in grow(examples, judges, growth, method, seed, finished):
            if finished is None or len(stage.cutoffs) > len(finished.cutoffs):
                self.checkpoint.keep(stage_arrays(stage, name))
            bar.update(share)
            bar.set_postfix_str(f"{len(stage.cutoffs)} trees, {mined} new hard negatives")
        if not mined:
            log.info(
                "Hard negatives ran out, at %d trees. More backgrounds would help.",
                len(stage.cutoffs),
            )
        stage = with_regressor(
            stage, examples, judges, growth.tree_config.examples // 2, method.channels, (*seed, 99)
        )
        bar.update(share)
        return stage


def _work(growth: Growth) -> float:
    """Roughly in proportion to a stage's time."""
    return (len(growth.rounds) + 1) * growth.tree_config.examples * (growth.tree_config.depth - 1)
