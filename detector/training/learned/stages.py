"""Boosting a learned cascade's stages, on pictures that its networks have not seen.

On its own training pictures a network is always right, and boosting would learn to believe it. The
held-out pictures fall into two folds. Each fold trains half of the verifier, and is scored by the
other half, at a threshold that the other fold has chosen.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from detector.annotations.scenes import Scene
from detector.detector import Detections
from detector.evaluation.metrics import Outcome, match
from detector.inference.learned.cascade import Candidates, Geometry, LearnedCascade, Verifier
from detector.inference.learned.crops import CropNetwork
from detector.inference.learned.summary import BOX_CHANNELS, SUMMARY_LENGTH
from detector.inference.learned.windows import BOX_WINDOW, SCAN_CHANNELS, SCAN_WINDOW
from detector.training.augment import Variation
from detector.training.boosting import blank_stage
from detector.training.calibration import balanced_scale, sums_found
from detector.training.learned import proposer, verifier
from detector.training.learned.mosaics import variant
from detector.training.learned.photos import Photo
from detector.training.settings import Settings
from taylorboost.compute.threads import run_all
from taylorboost.media.images import as_image
from taylorboost.network.description import Network
from taylorboost.vision.boxes import Boxes, merge
from taylorboost.vision.octaves import build_octaves

_TAIL = 0.1  # false alarms a picture whose scores show how quickly they thin out
_PROPOSER_SHARE = 1 / 3  # of the samples, which are enough for the proposer
_PROPOSED_LOGIT = -2.4  # from which a box is worth teaching to the crop network
_PROPOSALS_A_PICTURE = 60
_SAME_PROPOSAL = 0.6  # IoU
_FOLDS = 0, 1
_NO_PIXELS = np.zeros((1, 1, 3), np.uint8)


class Sample(NamedTuple):
    """A held-out photo, or a variant of one."""

    photo: Photo
    fold: int
    seed: tuple[int, ...] | None = None
    """Of the variant; None for the photo itself."""

    def scene(self, variation: Variation, min_size: float) -> Scene:
        if self.seed is None:
            return self.photo.as_scene(min_size)
        upright = dataclasses.replace(variation, upend=False)
        return variant(self.photo, upright, np.random.default_rng(self.seed)).as_scene(min_size)


class Judged(NamedTuple):
    """A scene's labels, without its pixels, and its candidates."""

    scene: Scene
    candidates: Candidates

    def outcome(self, cascade: LearnedCascade, sums: NDArray) -> Outcome:
        boxes, scores, class_id = cascade.finish(self.candidates, sums)
        return match(self.scene, Detections(boxes, scores, class_id.astype(str), class_id))


def unboosted(
    network: Network, crop_network: CropNetwork | None, classes: Sequence[int], geometry: Geometry
) -> LearnedCascade:
    """A cascade whose stages have no trees yet."""
    trees = blank_stage(BOX_WINDOW, 1, 0, BOX_CHANNELS)
    return LearnedCascade(
        network,
        crop_network,
        tuple(classes),
        geometry,
        blank_stage(SCAN_WINDOW, 1, 0, SCAN_CHANNELS),
        Verifier(np.zeros(SUMMARY_LENGTH, np.float32), trees),
    )


def network_boxes(cascade: LearnedCascade, photo: Photo, zoom: float) -> Boxes:
    """What the scanning network alone finds, best first, down to faint boxes."""
    maps = cascade.maps(build_octaves(photo.image[:, :]), zoom, 1)
    cells = np.flatnonzero(maps.cells[:, cascade.class_channels].max(axis=1) > _PROPOSED_LOGIT)
    boxes, logits, fits = cascade.cell_boxes(maps, *maps.locate(cells))
    return merge(boxes[fits], np.exp(2 * logits[fits]), _SAME_PROPOSAL)[1][:_PROPOSALS_A_PICTURE]


def judge(cascade: LearnedCascade, scene: Scene, zoom: float) -> Judged:
    octaves = build_octaves(as_image(scene.source))
    candidates = cascade.candidates(octaves, cascade.maps(octaves, zoom, 1), 1)
    return Judged(dataclasses.replace(scene, source=_NO_PIXELS), candidates)


def _calibrated(cascade: LearnedCascade, outcomes: Sequence[Outcome]) -> LearnedCascade:
    """From outcomes on the scale of an uncalibrated cascade."""
    centre, spread = balanced_scale(outcomes, 0, 1, -np.inf)
    tail = np.sort(sums_found(outcomes, 0, 1)[1])[-int(_TAIL * len(outcomes)) - 2 :]
    area_weight = min(float(np.mean(tail - tail[0])), spread) if len(tail) else 0.0
    return dataclasses.replace(cascade, centre=centre, spread=spread, area_weight=area_weight)


def train_stages(
    cascade: LearnedCascade, samples: Sequence[Sample], zoom: float, variation: Variation,
    settings: Settings, threads: int, advance: Callable[[float], object] = lambda share: None,
) -> tuple[LearnedCascade, list[Outcome]]:  # fmt: skip
    """The cascade with boosted stages, and the outcomes on the samples that are not variants.

    `zoom` is the network's pixels for one of the photos'. `advance` is told of each share of the
    work that is done.
    """
    min_size = cascade.geometry.least_height / zoom
    originals = [index for index, sample in enumerate(samples) if sample.seed is None]
    for_proposer = range(max(len(originals), round(_PROPOSER_SHARE * len(samples))))
    share = 1 / (len(for_proposer) + len(samples))

    def windows_of(index: int) -> proposer.Examples:
        scene, rng = (
            samples[index].scene(variation, min_size),
            np.random.default_rng((settings.seed, index)),
        )
        maps = cascade.maps(build_octaves(as_image(scene.source)), zoom, 1)
        advance(share)
        return proposer.window_examples(cascade, maps, scene, rng)

    def candidates_of(sample: Sample) -> Judged:
        advance(share)
        return judge(cascade, sample.scene(variation, min_size), zoom)

    windows = run_all(windows_of, for_proposer, threads)
    cascade = dataclasses.replace(cascade, proposer=proposer.train_proposer(windows, settings))
    judged = run_all(candidates_of, samples, threads)
    folds = [sample.fold for sample in samples]
    return boost_verifier(cascade, judged, folds, originals, settings, threads)


def boost_verifier(
    cascade: LearnedCascade, judged: Sequence[Judged], folds: Sequence[int],
    originals: Sequence[int], settings: Settings, threads: int,
) -> tuple[LearnedCascade, list[Outcome]]:  # fmt: skip
    """The second half of `train_stages`."""
    same_object = cascade.geometry.same_object
    examples = [
        verifier.VerifierExamples.of(each.candidates, each.scene, same_object) for each in judged
    ]

    def half(fold: int) -> Verifier:
        own = [each for each, its_fold in zip(examples, folds) if its_fold == fold]
        if not any(each.is_object.any() for each in own):  # a handful of objects may all be missed
            own = examples
        objects = sum(len(judged[i].scene.boxes) for i in originals if folds[i] == fold)
        return verifier.train_verifier(
            own, objects, settings, np.random.default_rng((settings.seed, fold))
        )

    halves = run_all(half, _FOLDS, threads)
    sums = [halves[1 - fold].sums(each.candidates) for each, fold in zip(judged, folds)]
    outcomes = [each.outcome(cascade, own) for each, own in zip(judged, sums)]
    by_other_fold = [
        _calibrated(
            cascade, [each for each, its in zip(outcomes, folds) if its != fold] or outcomes
        )
        for fold in _FOLDS
    ]
    reported = [judged[i].outcome(by_other_fold[folds[i]], sums[i]) for i in originals]
    cascade = dataclasses.replace(cascade, verifier=verifier.mean_of(*halves))
    return _calibrated(cascade, outcomes), reported
