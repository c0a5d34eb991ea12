"""What speaks for a box being the object, and the three scores that are drawn from it."""

from __future__ import annotations

import math
from typing import NamedTuple

from taylorboost.compute.jit import kernel
from taylorboost.compute.matrices import Floats
from tracker.single.appearance.features import CENTRE, RIM, SPAN

_RECENT_POWER = 0.2  # weight of the recent filter in the short-term score
_PAIR_POWER = 0.4  # weight there of the classifier, and of the template
_CLASSIFIER_FLOOR = 0.3  # what a silent classifier still counts for in the short-term score
_CLASSIFIER_POWER = 0.3  # weight of the classifier in the long-term score
_ANCHOR_POWER = 0.7  # weight of the anchor filter there
_LEAST_PROBABILITY = 0.01  # added to every point, so that the moments always exist
_LEAST_VARIANCE = 1e-3  # in squared half axes, so that a spread has a logarithm
_TINY = 1e-6  # keeps a divisor above zero


class Cues(NamedTuple):
    """Four measures of one box. Each is a multiple of what the object usually gets.

    The scores are geometric means, so that each needs all of its cues.
    """

    classifier: float
    """The boosted classifier's mean probability."""
    recent: float
    """The response of the correlation filter that forgets quickly."""
    anchor: float
    """The response of the one that forgets slowly."""
    template: float
    """The correlation with the patches of the last few frames."""

    @property
    def short_term(self) -> float:
        """That the box holds what was just followed."""
        # A change of light can silence the classifier, which must then get to learn it.
        classifier = _CLASSIFIER_FLOOR + (1 - _CLASSIFIER_FLOOR) * self.classifier
        return self.recent**_RECENT_POWER * (classifier * self.template) ** _PAIR_POWER

    @property
    def long_term(self) -> float:
        """That it holds the object of the first frame. This exposes drift."""
        return self.classifier**_CLASSIFIER_POWER * self.anchor**_ANCHOR_POWER

    @property
    def match(self) -> float:
        """That it is the object on both counts, as a lost object that comes back must be."""
        return (self.classifier * self.anchor * self.template) ** (1 / 3)


class Moments(NamedTuple):
    """Of the points that probably show the object, within an ellipse around a box."""

    log_mass: float
    x: float
    """Of their centroid, from the ellipse's centre and in its half axes."""
    y: float
    log_width: float
    """The logarithm of their standard deviation along x."""
    log_height: float

    def relative_to(self, other: Moments) -> Moments:
        return Moments(*(own - theirs for own, theirs in zip(self, other)))


@kernel
def moments(probabilities: Floats, x: float, y: float, reach_x: float, reach_y: float) -> tuple:
    """The fields of `Moments`, for an ellipse whose centre lies `x, y` points off the window's."""
    mass = _TINY
    sum_u = sum_v = sum_uu = sum_vv = 0.0
    for row in range(SPAN):
        for column in range(SPAN):
            u = (column + RIM - CENTRE - x) / reach_x
            v = (row + RIM - CENTRE - y) / reach_y
            taper = max(1 - u * u - v * v, 0) ** 2
            weight = (probabilities[row, column] + _LEAST_PROBABILITY) * taper
            mass += weight
            sum_u += weight * u
            sum_v += weight * v
            sum_uu += weight * u * u
            sum_vv += weight * v * v
    u, v = sum_u / mass, sum_v / mass
    variance_u = sum_uu / mass - u * u + _LEAST_VARIANCE
    variance_v = sum_vv / mass - v * v + _LEAST_VARIANCE
    return math.log(mass), u, v, math.log(variance_u) / 2, math.log(variance_v) / 2


@kernel
def patch_correlation(first: Floats, second: Floats, columns: int, rows: int) -> float:
    """The normalised correlation of two patches, less their rims and each channel's mean."""
    covariance = first_variance = second_variance = 0.0
    count = (rows - 2) * (columns - 2)
    for channel in range(first.shape[1]):
        first_sum = second_sum = 0.0
        for row in range(1, rows - 1):
            for column in range(1, columns - 1):
                a, b = first[row, channel, column], second[row, channel, column]
                first_sum += a
                second_sum += b
                covariance += a * b
                first_variance += a * a
                second_variance += b * b
        covariance -= first_sum * second_sum / count
        first_variance -= first_sum**2 / count
        second_variance -= second_sum**2 / count
    return covariance / math.sqrt(abs(first_variance * second_variance) + _TINY)
