"""All that the tracker has learned of its object, and the best box in one search window.

A box's score is the classifier's mean over it less that around it, plus the responses of two
correlation filters: the classifier does not care how the parts lie, and the filters care for
nothing else (Bertinetto et al., Staple, CVPR 2016).
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import cv2
import numpy as np

from taylorboost.compute.matrices import Floats
from taylorboost.vision.boxes import Box
from tracker.single.appearance.classifier import Classifier, Method
from tracker.single.appearance.correlation import ANCHOR, RECENT, Filters, transform
from tracker.single.appearance.cues import Cues, Moments, moments, patch_correlation
from tracker.single.appearance.features import (
    AT_CENTRE,
    OFFSETS,
    POINTS,
    RIM,
    SIDE,
    Crop,
    Offset,
    feature_maps,
    grid_around,
)
from tracker.single.appearance.motion import GreyWindow, motion_map
from tracker.single.appearance.window import (
    Candidate,
    Rival,
    SearchWindow,
    best_point,
    best_rival,
    peak_near,
    points_on,
)
from tracker.single.parameters import Parameters
from tracker.single.pose import Pose

_OBJECT_POINTS = 8.2  # the root of the object's area in the search window
_SAMPLES_PER_POINT = 4  # along each axis
_LONGEST_ASPECT = 3.5  # longer objects are squeezed to this aspect ratio
_FIRST_FIT_STEPS = 20  # of conjugate gradients, on the first frame
_REFIT_STEPS = 2  # the same, later
_REFIT_PERIOD = 2  # frames between refits: the filters change slowly
_ANCHOR_PERIOD = 8  # frames between those refits that go to the anchor
_USUAL_AT_FIRST = Cues(classifier=0.9, recent=0.7, anchor=0.7, template=0.85)
"""Shares of the first frame's values: no new frame scores as well as the one that was learned."""
_LEAST_CUE = 0.005  # keeps the geometric means above zero
_TOUCHING = 0.2  # IoU with another followed object, from which a box is taken to be on it

View = tuple[np.ndarray, Pose]
"""A frame, and where an object lies in it."""


def _box_filter(length: float) -> Floats:
    """The weights that average over a length in points, which need not be whole."""
    reach = math.ceil(length / 2)
    inside = np.clip(length / 2 + 0.5 - np.abs(np.arange(-reach, reach + 1)), 0, 1)
    return (inside / inside.sum()).astype(np.float32)


@functools.lru_cache(4)
def _distance_prior(penalty: float, scale: float) -> Floats:
    """0 at the window's centre, falling to `-penalty` beyond `scale` object sizes from it."""
    squared_distances = (OFFSETS**2 + OFFSETS[:, None] ** 2) / (scale * _OBJECT_POINTS) ** 2
    return (penalty * np.expm1(-squared_distances / 2)).astype(np.float32)


class AppearanceModel:
    """The classifier, the filters and the template of one object, first learned at `pose`."""

    def __init__(
        self, frame: np.ndarray, pose: Pose, parameters: Parameters, method: Method
    ) -> None:
        self._parameters = p = parameters
        self._frames = self._anchor_frames = 1
        aspect = min(max(pose.width / pose.height, 1 / _LONGEST_ASPECT), _LONGEST_ASPECT)
        width, height = _OBJECT_POINTS * math.sqrt(aspect), _OBJECT_POINTS / math.sqrt(aspect)
        self.sides = width, height
        """The object's, in points."""
        self.span = POINTS / width, POINTS / height
        """The search window's sides, as multiples of the object's."""
        self._core_filters = _box_filter(p.core * width), _box_filter(p.core * height)
        self._outer_filters = _box_filter(p.outer_size * width), _box_filter(p.outer_size * height)

        table = self._crop(frame, pose).table(grid_around(pose, *self.span, POINTS), POINTS)
        self.classifier = Classifier(table, self.sides, p, method)
        self.filters = Filters(width, height, p)
        maps = feature_maps(table)
        spectrum = transform(maps)
        self._template = self.filters.patch(maps, AT_CENTRE)
        self.filters.remember(
            self._template, spectrum, recent_rate=1.0, anchor_rate=1.0, window_rate=1.0
        )
        self.filters.refit(RECENT, _FIRST_FIT_STEPS)
        self.filters.weights[ANCHOR] = self.filters.weights[RECENT]
        self._calibrate(frame, pose)

    def _calibrate(self, frame: np.ndarray, pose: Pose) -> None:
        """Measure the cues and moments against which later ones are stated."""
        self._usual = np.ones(len(Cues._fields))
        self._first_moments = Moments(log_mass=0.0, x=0.0, y=0.0, log_width=0.0, log_height=0.0)
        first = self.locate(frame, pose)
        self._usual = np.multiply(first.cues, _USUAL_AT_FIRST)
        self._first_moments = self._moments(first.window.probabilities, AT_CENTRE)

    def locate(
        self,
        frame: np.ndarray,
        pose: Pose,
        *,
        is_expected: bool = True,
        previous: GreyWindow | None = None,
        taken: Sequence[Box] = (),
    ) -> Candidate:
        """Score a box at every point of the window around a pose, and take the best.

        If the object `is_expected` there, near boxes are preferred. If not, only the long-term
        cues choose. Motion counts only if the `previous` frame's window is given. The object
        cannot lie on a box that is `taken`.
        """
        p, usual = self._parameters, Cues(*self._usual.tolist())
        crop, grid = self._crop(frame, pose), grid_around(pose, *self.span, POINTS)
        table = crop.table(grid, POINTS)
        maps = feature_maps(table)
        spectrum = transform(maps)
        grey = motion = None
        if previous:
            grey = GreyWindow.of(table, grid)
            motion = motion_map(previous, grey)
        bins = self.classifier.binned(table, motion)
        probabilities = self.classifier.probabilities(bins)
        boosted = self._box_means(probabilities)
        recent, anchor = self.filters.responses(spectrum)
        scores = p.classifier_gain * boosted + recent + p.anchor_gain * anchor
        scores /= p.classifier_gain * usual.classifier + usual.recent + p.anchor_gain * usual.anchor
        window = SearchWindow(
            pose, crop, grid, table, grey, maps, spectrum, bins, probabilities, scores
        )

        if is_expected:
            merits = scores + _distance_prior(p.distance_penalty, p.distance_scale)
        else:
            merits = np.sqrt(anchor.clip(0) * boosted.clip(_LEAST_CUE))
        if motion is not None:
            moved = self._box_means(motion)
            merits += p.motion_gain * moved
        if taken:
            merits[points_on(taken, pose, self.sides, p.same_place)] = merits.min()
        row, column = best_point(merits)
        peak = peak_near(merits, row, column)
        own_motion = 0.0
        if motion is not None:
            own_motion = float(moved[row, column]) - (1 - p.outer_penalty) * cv2.mean(motion)[0]

        likely = self._moments(probabilities, peak)
        visible_share = math.exp(p.visibility_power * min(likely.log_mass, 0))
        width, height = self.sides
        offset = Offset(
            peak.x + p.centroid_gain * width * (visible_share * likely.x),
            peak.y + p.centroid_gain * height * (visible_share * likely.y),
        )
        patch = self.filters.patch(maps, offset)
        measured = Cues(
            classifier=float(boosted[row, column]),
            recent=float(recent[row, column]),
            anchor=float(anchor[row, column]),
            template=patch_correlation(patch, self._template, *self.filters.points),
        )
        cues = Cues(*(max(value, _LEAST_CUE) / unit for value, unit in zip(measured, usual)))
        return Candidate(
            window=window,
            pose=pose.moved(offset.x / width, offset.y / height),
            offset=offset,
            score=float(scores[row, column]),
            cues=cues,
            motion=own_motion,
            visible_share=visible_share,
            moments=likely,
            patch=patch,
        )

    def centred(self, candidate: Candidate) -> Candidate:
        """The same window, with the object taken to lie at its centre."""
        patch = self.filters.patch(candidate.window.maps, AT_CENTRE)
        return candidate._replace(pose=candidate.window.pose, offset=AT_CENTRE, patch=patch)

    def rivals(self, candidate: Candidate, others: Sequence[Box] = ()) -> tuple[Rival, Rival]:
        """Two boxes clear of the candidate: the one to learn against, and the best unknown one.

        They differ only where one of the `others`, which are followed too, is in the window.
        """
        (width, height), distance = self.sides, self._parameters.rival_distance
        window = candidate.window
        best_in = functools.partial(
            best_rival, place=candidate.offset, reach_x=distance * width, reach_y=distance * height
        )
        if not others:
            rival = best_in(window.scores)
            return rival, rival
        is_known = points_on(others, window.pose, self.sides, _TOUCHING)
        is_on_other = points_on(others, window.pose, self.sides, self._parameters.same_place)
        known = best_in(np.where(is_on_other, window.scores, -np.inf))
        unknown = best_in(np.where(is_known, -np.inf, window.scores))
        takes_turn = self._frames % 2 == 0 or known.score > unknown.score
        return (known if known.score > -np.inf and takes_turn else unknown), unknown

    def keep(self, first: View, keyframes: Sequence[View], others: Sequence[View]) -> None:
        """At the start, learn for good from further views of the object, and of other objects."""
        own = [self.centred(self.locate(*view)) for view in keyframes]
        self.classifier.keep(
            keyframes=[each.window.bins for each in own],
            rivals=[self.locate(*view).window.bins for view in others],
        )
        for each in own:
            rate = self._parameters.keyframe_weight / len(own)
            self.filters.remember(
                each.patch,
                each.window.spectrum,
                recent_rate=0.0,
                anchor_rate=rate,
                window_rate=rate / 2,
            )
        if own:
            self.filters.refit(ANCHOR, _FIRST_FIT_STEPS)
            self.filters.refit(RECENT, _FIRST_FIT_STEPS)
        self._calibrate(*first)

    def learn(self, candidate: Candidate, rival: Rival, trust: float) -> None:
        """Learn that the candidate is the object. A `trust` below 1 slows what is averaged."""
        p, window = self._parameters, candidate.window
        self.classifier.learn(window.bins, window.probabilities, candidate.offset, rival.offset)
        self._frames += 1
        # What is usual falls slowly, or a long occlusion or a drift would come to seem usual.
        surplus = np.subtract(candidate.cues, 1)
        usual_rate = max(p.usual_rate, 1 / (self._frames + 2))
        self._usual *= 1 + usual_rate * np.maximum(surplus, p.usual_fall * surplus)
        self._template += trust * p.template_rate * (candidate.patch - self._template)
        self._update_filters(candidate, trust)

    def _update_filters(self, candidate: Candidate, trust: float) -> None:
        p = self._parameters
        early_rate = 1 / (self._frames + p.first_frame_weight)  # a plain mean, while it is faster
        anchor_rate = 0.0
        if candidate.cues.anchor > p.anchor_agreement:
            self._anchor_frames += 1
            anchor_rate = max(p.anchor_rate, 1 / (self._anchor_frames + p.first_frame_weight))
        self.filters.remember(
            candidate.patch,
            candidate.window.spectrum,
            recent_rate=trust * max(p.recent_rate, early_rate),
            anchor_rate=anchor_rate,
            window_rate=trust * max(p.window_rate, early_rate),
        )
        if self._frames % _ANCHOR_PERIOD == 0:
            self.filters.refit(ANCHOR, _REFIT_STEPS)
        elif self._frames % _REFIT_PERIOD == 0:
            self.filters.refit(RECENT, _REFIT_STEPS)

    def _moments(self, probabilities: Floats, place: Offset) -> Moments:
        (width, height), radius = self.sides, self._parameters.moment_radius
        found = Moments(*moments(probabilities, place.x, place.y, radius * width, radius * height))
        return found.relative_to(self._first_moments)

    def _box_means(self, values: Floats) -> Floats:
        """For the box at each point: the mean over its core, less a share of a larger box's."""
        padded = np.zeros((SIDE, SIDE), np.float32)
        padded[RIM:-RIM, RIM:-RIM] = values
        core = cv2.sepFilter2D(padded, -1, *self._core_filters)
        outer = cv2.sepFilter2D(padded, -1, *self._outer_filters)
        return core - self._parameters.outer_penalty * outer

    def _crop(self, frame: np.ndarray, pose: Pose) -> Crop:
        step = pose.size / (_SAMPLES_PER_POINT * _OBJECT_POINTS)
        return Crop(frame, pose, *self.span, step=step)
