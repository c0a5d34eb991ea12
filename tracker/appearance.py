"""All that the tracker has learned of its object, and the look at one search window."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from taylorboost.boosting.losses import Loss
from taylorboost.jit import inlined, kernel
from taylorboost.matrices import Singles
from tracker.colours import ColourModel, Colours, colours_of
from tracker.ensemble import WINDOWS, Ensemble
from tracker.features import Pose, Surroundings, pooled
from tracker.spectra import OFFSETS, POINTS, SIDE
from tracker.template import Template

OBJECT_POINTS = 8.0
"""The root of the object's area in the search window, which is `POINTS` wide."""
LONGEST = 3.5
TEMPLATE_RATE, COLOUR_RATE, STEPS, EARLY = 0.02, 0.03, 2, 8
G0, G1, GA0, GA1, GI, GC, GH = 1.0, 1.0, 0.5, 0.5, 0.15, 0.25, 0.15
RIDGE, PEAK, QRIDGE, QPEAK, QRATE, QEARLY, SUPPORT = 0.005, 0.07, 0.005, 0.07, 0.002, 15.0, 0.5
PULL, PULL_REACH = 0.6, 1.0
UR, SC = 0.01, 0.3
_TEMPLATE_CUES = np.array([0, 0, 0] + [1] * 11)
"""The template answers in three parts: tone and colour, edge directions, and slopes."""
_ANCHOR_CUES = _TEMPLATE_CUES + 2
_UNCHANGED = np.array([[1.0, 1.0, 0.0]])
_CENTRE = POINTS // 2


class Sighting(NamedTuple):
    """The best place in one window."""

    pose: Pose
    offset: tuple[float, float]
    """From the window's centre, in points."""
    strength: float
    """The ensemble's score there, where the object's usual score is 1."""
    support: float
    scores: Singles
    cues: Singles
    spectrum: Singles
    colours: Colours
    surroundings: Surroundings


@inlined
def _summit(before: float, at: float, after: float) -> float:
    bend = before - 2 * at + after
    offset = 0.5 * (before - after) / bend if bend < 0 else 0.0
    return 1.0 if offset > 1 else offset if offset > -1 else -1.0


@kernel
def _peak(scores: Singles) -> tuple[int, int, float, float]:
    """The best inner point, and the top of the parabolas through it."""
    y = x = _CENTRE
    for row in range(1, POINTS - 1):
        for column in range(1, POINTS - 1):
            if scores[row, column] > scores[y, x]:
                y, x = row, column
    across = _summit(scores[y, x - 1], scores[y, x], scores[y, x + 1])
    down = _summit(scores[y - 1, x], scores[y, x], scores[y + 1, x])
    return y, x, x - _CENTRE + across, y - _CENTRE + down


@kernel
def _examples(
    scores: Singles,
    cues: Singles,
    y: int,
    x: int,
    width: float,
    height: float,
    rival: float,
    out: Singles,
) -> None:
    """The cues at (y, x), then at the best windows that overlap none of those before them."""
    for window in range(WINDOWS):
        for cue in range(len(cues)):
            out[cue, window] = cues[cue, y, x]
        for row in range(POINTS):
            for column in range(POINTS):
                shared = (width - abs(column - x)) * (height - abs(row - y))
                if abs(row - y) < height and shared > rival * width * height:
                    scores[row, column] = -np.inf
        y, x = _peak(scores)[:2]


RIVAL = 0.2


class Appearance:
    def __init__(
        self, frame: np.ndarray, pose: Pose, loss: Loss, order: str, weighting: str
    ) -> None:
        stretch = math.sqrt(min(max(pose.width / pose.height, 1 / LONGEST), LONGEST))
        self._sides = OBJECT_POINTS * stretch, OBJECT_POINTS / stretch
        self.span = POINTS / self._sides[0], POINTS / self._sides[1]
        """The search window's sides, as multiples of the object's."""
        self._template, self._anchor = (
            Template(*self._sides, PEAK, RIDGE),
            Template(*self._sides, QPEAK, QRIDGE),
        )
        self.colour_model = ColourModel(*self._sides)
        self._gains = np.array([G0, G1, GA0, GA1, GI, GC, GH], np.float32)[:, None, None]
        distances = (OFFSETS**2 + OFFSETS[:, None] ** 2) / (PULL_REACH * OBJECT_POINTS) ** 2
        self._pull = (PULL * np.expm1(-distances / 2)).astype(np.float32)
        _, spectrum, colours = self._window(frame, pose)
        for template in (self._template, self._anchor):
            template.learn(spectrum, 0, 0, rate=1.0, steps=25)
        self.colour_model.learn(colours, 0.0, 0.0, rate=1.0)
        self._frames = self._anchored = 1
        cues = self._cues(spectrum, self.colour_model.likelihoods(colours))
        self._usual_support = 0.7 * max(float(self._support(cues)[_CENTRE, _CENTRE]), 0.01)
        self.ensemble = Ensemble(
            loss, order, weighting, self._examples(cues.sum(axis=0), cues, 0, 0)
        )

    def _window(self, frame: np.ndarray, pose: Pose) -> tuple[Surroundings, Singles, Colours]:
        surroundings = Surroundings(frame, pose, *self.span, pose.size / (4 * OBJECT_POINTS))
        tables = surroundings.tables(pose, *self.span, POINTS, _UNCHANGED)
        return surroundings, self._template.transform(pooled(tables)[0]), colours_of(tables)

    def _cues(self, spectrum: Singles, likelihoods: Singles) -> Singles:
        cues, responses = np.empty((7, SIDE, SIDE), "f"), np.empty((SIDE, 4, SIDE), "f")
        templates = [
            (self._template.spectrum, _TEMPLATE_CUES),
            (self._anchor.spectrum, _ANCHOR_CUES),
        ]
        self._template.responses(spectrum, templates, responses)
        cues[:4] = responses.swapaxes(0, 1)
        self.colour_model.cues(likelihoods, cues[4:])
        cues *= self._gains
        return cues

    def _support(self, cues):
        return cues[2] / GA0 + cues[3] / GA1 + cues[5] * (SC / GC)

    def look(self, frame: np.ndarray, pose: Pose, expected: bool = True) -> Sighting:
        """Score a box at every point of the window around a pose; near ones first, if `expected`."""
        surroundings, spectrum, colours = self._window(frame, pose)
        likelihoods = self.colour_model.likelihoods(colours)
        cues = self._cues(spectrum, likelihoods)
        scores = self.ensemble.score(cues)
        support = self._support(cues) / self._usual_support
        y, x, across, down = _peak(scores + self._pull if expected else support)
        found = pose.moved(across / self._sides[0], down / self._sides[1])
        return Sighting(
            found,
            (across, down),
            float(scores[y, x]),
            float(support[y, x]),
            scores,
            cues,
            spectrum,
            colours,
            surroundings,
        )

    def redirected(self, sighting: Sighting, pose: Pose) -> Sighting:
        """The same upright window, with the object taken to lie elsewhere in it."""
        shares = (np.subtract(pose[:2], sighting.pose[:2]) / sighting.pose[2:4]) * self._sides
        across, down = np.clip(shares + sighting.offset, 1 - _CENTRE, _CENTRE - 1).tolist()
        return sighting._replace(pose=pose, offset=(across, down))

    def score_map(self, sighting: Sighting) -> tuple[Singles, Pose]:
        x, y, width, height, angle = sighting.pose.moved(
            *(-o / side for o, side in zip(sighting.offset, self._sides))
        )
        return sighting.scores[:POINTS, :POINTS], Pose(
            x, y, width * self.span[0], height * self.span[1], angle
        )

    def learn(self, sighting: Sighting, trust: float) -> None:
        self._frames += 1
        rate = trust * max(TEMPLATE_RATE, 1 / (self._frames + EARLY))
        self.ensemble.learn(
            self._examples(sighting.scores.copy(), sighting.cues, *map(round, sighting.offset)),
            trust,
        )
        self._template.learn(sighting.spectrum, *sighting.offset, rate, STEPS)
        if sighting.support > SUPPORT:
            self._anchored += 1
            self._usual_support += (
                max(1 / (self._anchored + 2), UR) * (sighting.support - 1) * self._usual_support
            )
            if self._anchored % 2:
                self._anchor.learn(
                    sighting.spectrum,
                    *sighting.offset,
                    2 * max(QRATE, 1 / (self._anchored + QEARLY)),
                    STEPS,
                )
        self.colour_model.learn(sighting.colours, *sighting.offset, trust * COLOUR_RATE)

    def _examples(self, scores: Singles, cues: Singles, across: int, down: int) -> Singles:
        examples = np.empty((len(cues), WINDOWS), np.float32)
        _examples(scores, cues, _CENTRE + down, _CENTRE + across, *self._sides, RIVAL, examples)
        return examples
