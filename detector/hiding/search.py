"""Looking for what must be hidden: at low scores and small sizes, turned, and at the edge."""

from __future__ import annotations

import collections
import dataclasses
import math
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from detector.detector import MIN_SIZE_LIMIT, Detector
from detector.hiding.findings import SUREST, Findings, GradedDetections, Hints
from detector.hiding.heads import backed_by_heads, find_people, heads_to_check
from detector.inference.cascade import SIZE_TOLERANCE
from detector.model import Model, shipped_model
from taylorboost.media.images import Image
from taylorboost.vision.boxes import Boxes, area, around, as_boxes, centres, clipped

SLACK = 3.0  # log-odds below the threshold at which a tiny object is still hidden
LARGE_SLACK = 0.5  # the same for a large one, whose needless patch spoils more
LARGE_PATCH = 0.05  # share of the picture from which an object counts as large
TURNED_STRICTNESS = 4.0  # log-odds more that are needed at an angle that nothing else suggests
CUT_SLACK = 0.5  # log-odds less that are needed of an object that the edge cuts
NEAR_MISS = 2.0  # log-odds below what is hidden, down to which a detection is worth a look
SMALLER = 0.6  # the least height that is hidden, as a share of the least that is reported
TURNS = (90, 315, 180, 45, 270, 135, 225)  # degrees
_MOST_SLANTED = 4e6  # pixels to which a picture is shrunk before it is turned by 45°
_UPRIGHT_MERIT = 0.6  # the head start of 0°; a very sure detection adds about 1 to its angle's
_NARROW_MARGIN = 2.0  # least heights, by which the close view is mirrored beyond each edge
_WIDE_MARGIN = 0.4  # share of the shorter side, by which the wide view is
_WIDE_LEAST = 1.5  # least heights, from which the wide view looks for objects
_LEAST_INSIDE = 0.3  # share of a box that must lie in the picture, and not in its mirror image
_CUT = 0.9  # share of a box in the picture, below which the edge cuts its object
_NEAR_MISS_CHANCE = 0.05  # that a detection just short of being hidden shows an object
_NARROWEST_DOUBT = 0.1  # of scores, from the least that is hidden to a sure one


class SearchPass(NamedTuple):
    """One way to show a picture to the detector."""

    least: float
    """The least height to look for, in the picture's pixels."""
    degrees: int = 0
    is_mirrored: bool = False
    margin: float = 0.0
    """Pixels of mirror image beyond each edge, which complete an object that the edge cuts."""
    most_inside: float = math.inf
    """Boxes with a greater share in the picture are left to other views."""


class HidingSearch:
    """Hides more than `detector.detect` reports with the same sizes and threshold.

    A lower `threshold` or `min_size` only adds to what is hidden.
    """

    def __init__(
        self,
        detector: Detector,
        min_size: float | None = None,
        max_size: float | None = None,
        threshold: float | None = None,
    ) -> None:
        detector.size_ranges(min_size, max_size)
        self._detector, self._limits = detector, (min_size, max_size, threshold)

    def find(self, image: Image, pixel_aspect: float = 1.0) -> Findings:
        """A frame of a video is searched exactly as a photo is."""
        sized = self._detector.for_picture(image.shape[1] * pixel_aspect, image.shape[0])
        min_size, max_size, _ = self._limits
        groups = collections.defaultdict(list)
        for model, sizes in zip(sized.models, sized.size_ranges(min_size, max_size)):
            groups[_search_key(model, *sizes)].append(model)
        searches = (
            _GroupSearch(Detector(models, sized.threads), *self._limits)
            for models in groups.values()
        )
        parts = [each.find(image, pixel_aspect) for each in searches]
        to_hide = GradedDetections.of([part.to_hide for part in parts])
        return Findings(to_hide, [hints for part in parts for hints in part.hints])


def with_plates(detector: Detector) -> Detector:
    return Detector([*detector.models, shipped_model("plate")], detector.threads)


def _search_key(model: Model, least: float, most: float) -> Hashable:
    """Models with equal keys need the same views, and one pass of a network over each."""
    return model.cascade.scan_key(model.min_size), least / model.min_size, most, model.threshold


class _GroupSearch:
    """For models with one `_search_key`. Heights are for the one with the smallest `min_size`."""

    def __init__(
        self,
        detector: Detector,
        min_size: float | None,
        max_size: float | None,
        threshold: float | None,
    ) -> None:
        model = min(detector.models, key=lambda each: each.min_size)
        self._least, self._most = min(detector.size_ranges(min_size, max_size))
        self._detector, self._own_least = detector, model.min_size
        self._threshold = _log_odds(model.threshold if threshold is None else threshold)

    def find(self, image: Image, pixel_aspect: float) -> Findings:
        parts, hints = [], []
        for least in self._scales():
            found = GradedDetections.of(list(self._search(image, pixel_aspect, least)))
            if "face" in self._detector.names:
                people = find_people(image, pixel_aspect, least, self._detector.threads)
                found = backed_by_heads(found, people)
                hints.append(heads_to_check(found, people))
            parts.append(found)
        found = GradedDetections.of(parts)
        found = found[found.boxes[:, 2:].max(axis=1) >= SIZE_TOLERANCE * SMALLER * self._least]
        missed = found[found.sureness < 0]
        hints.append(
            Hints("a weak detection", missed.boxes, _NEAR_MISS_CHANCE * (1 + missed.sureness))
        )
        return Findings(found[found.sureness >= 0], hints)

    def _scales(self) -> list[float]:
        """The least heights to search from.

        Scores change with the scale at which a picture is shown. So the scales are fixed steps from
        the model's own, and a `min_size` below that adds steps to it.
        """
        steps = math.ceil(round(math.log(self._least / self._own_least, SMALLER), 6))
        scales = [self._own_least * SMALLER**step for step in range(min(steps, 0), steps + 1)]
        return [scale for scale in scales if scale <= self._most]

    def _search(
        self, image: Image, pixel_aspect: float, least: float
    ) -> Iterator[GradedDetections]:
        views = [SearchPass(least, degrees) for degrees in (0, *TURNS)]
        seen = {view: self._look(image, pixel_aspect, view) for view in views}
        # The angle with the best detections may be the picture's own, and is searched as 0° is.
        merits = {view.degrees: float((scores**8).sum()) for view, (_, scores) in seen.items()}
        merits[0] += _UPRIGHT_MERIT
        likely = {0, max(merits, key=merits.__getitem__)}
        wide_margin = _WIDE_MARGIN * min(image.shape[:2])
        for degrees in sorted(likely):
            close = SearchPass(
                SMALLER * least, degrees, is_mirrored=True, margin=_NARROW_MARGIN * least
            )
            wide = SearchPass(_WIDE_LEAST * least, degrees, margin=wide_margin, most_inside=_CUT)
            seen |= {view: self._look(image, pixel_aspect, view) for view in (close, wide)}
        for view, (boxes, scores) in seen.items():
            sure = self._threshold + (0 if view.degrees in likely else TURNED_STRICTNESS)
            yield _judged(boxes, scores, sure, *image.shape[1::-1])

    def _look(
        self, image: Image, pixel_aspect: float, view: SearchPass
    ) -> tuple[Boxes, NDArray[np.float64]]:
        """The boxes in the picture's pixels, and their scores."""
        height, width = image.shape[:2]
        if view.least > self._most:
            return as_boxes([]), np.empty(0)
        # Shrinking first, to where the least objects have the model's own size, saves the turning.
        zoom = min(self._own_least / view.least, 1)
        least = max(view.least * zoom, MIN_SIZE_LIMIT)
        if view.degrees % 90:
            zoom = min(zoom, math.sqrt(_MOST_SLANTED / (height * width)))
        shown, back = _shown(image, zoom, pixel_aspect, view)
        most = None if math.isinf(self._most) else max(self._most * zoom, least)
        models = [
            dataclasses.replace(model, min_size=least * (model.min_size / self._own_least))
            for model in self._detector.models
        ]
        found = Detector(models, self._detector.threads).detect(shown, None, most, threshold=0.0)
        # A turned box is taken for an ellipse, since its corners hold little of the object.
        sides = np.sqrt(found.boxes[:, 2:] ** 2 @ back[:, :2].T ** 2)
        boxes = around(centres(found.boxes) @ back[:, :2].T + back[:, 2], sides)
        inside = area(clipped(boxes, width, height)) / area(boxes)
        is_kept = (inside > _LEAST_INSIDE) & (inside < view.most_inside)
        return boxes[is_kept], found.scores[is_kept]


def _log_odds(score: Any) -> Any:
    score = np.clip(score, 1e-9, 1 - 1e-9)
    return np.log(score / (1 - score))


def _score(log_odds: Any) -> Any:
    return 1 / (1 + np.exp(-log_odds))


def _judged(
    boxes: Boxes, scores: NDArray[np.float64], sure: float, width: int, height: int
) -> GradedDetections:
    """The detections that are hidden or nearly so. `sure` is the log-odds of a sureness of 1."""
    visible = area(clipped(boxes, width, height))
    largeness = np.sqrt(np.minimum(visible / (LARGE_PATCH * width * height), 1))
    needed = sure - (SLACK + (LARGE_SLACK - SLACK) * largeness)
    is_cut = visible < _CUT * area(boxes)
    needed -= np.where(is_cut, CUT_SLACK, 0)
    lead = _log_odds(scores) - needed
    doubtful_range = np.maximum(_score(sure) - _score(needed), _NARROWEST_DOUBT)
    sureness = (scores - _score(needed)) / doubtful_range
    sureness[is_cut] = 0  # anything beside its own mirror image looks a little like a face
    sureness = np.where(lead < 0, lead / NEAR_MISS, sureness.clip(0, SUREST))
    return GradedDetections(boxes, sureness)[sureness > -1]


def _shown(
    image: Image, zoom: float, pixel_aspect: float, view: SearchPass
) -> tuple[Image, NDArray[np.float64]]:
    """The view's picture, and the affine matrix from its points back to the original's."""
    size = np.array(image.shape[1::-1])
    wanted = np.maximum(np.rint(size * (zoom * pixel_aspect, zoom)), 1).astype(int)
    shown: Any = image
    if (wanted != size).any():
        shown = cv2.resize(image, wanted.tolist(), interpolation=cv2.INTER_AREA)
    linear = cv2.getRotationMatrix2D((0, 0), view.degrees, 1)[:, :2].round(9)
    if view.is_mirrored:
        linear[:, 0] *= -1
    canvas = np.ceil(np.abs(linear) @ wanted).astype(int) + 2 * round(view.margin * zoom)
    if view != SearchPass(view.least):
        matrix = np.column_stack([linear, (canvas - 1) / 2 - linear @ (wanted - 1) / 2])
        shown = cv2.warpAffine(shown, matrix, canvas.tolist(), borderMode=cv2.BORDER_REFLECT)
    back = (size / wanted)[:, None] * linear.T
    return shown, np.column_stack([back, size / 2 - back @ canvas / 2])
