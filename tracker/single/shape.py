"""Following the box's size, aspect ratio and angle.

An inverse compositional Lucas-Kanade step (Baker and Matthews, IJCV 2004) aligns the object with
its recent mean. That is precise but drifts, so two things draw the box back: the gradient of the
anchor filter's response, and the spread of the points that the classifier takes for the object
(as in CAMShift: Bradski, 1998). Size and aspect ratio change by steps of their logarithms.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import cv2
import numpy as np

from taylorboost.compute import simd
from taylorboost.compute.jit import kernel
from taylorboost.compute.matrices import WIDTH, Floats
from tracker.single.appearance.correlation import ANCHOR
from tracker.single.appearance.features import MAPS, feature_maps, grid_around
from tracker.single.appearance.model import AppearanceModel
from tracker.single.appearance.window import Candidate
from tracker.single.parameters import Parameters
from tracker.single.pose import Pose

_POINTS = WIDTH - 1  # along a side of the aligned patch
_RAMP = np.cos((np.arange(WIDTH) - _POINTS // 2) * np.pi / (_POINTS - 1)).clip(0) ** 0.5
_TAPER = np.outer(_RAMP, _RAMP).astype(np.float32)  # the weight of each of its points
_UNKNOWNS = 6  # of the alignment: x, y, size, aspect ratio, angle and contrast
_SHAPE = slice(2, 5)  # those of them that a `Change` holds
_CONTRAST = 5  # the last of them
_STEP_COSTS = np.diag([0.025, 0.025, 1, 1, 1, 0])  # of a step in each
_LEAST_NOISE = 1e-3  # of a point's squared residual
_LEAST_RESPONSE = 0.01  # of the anchor, by which its gradients are divided
_TRUSTED_POWER = 3  # of the trust, so that only very good frames set the trusted sides


class Change(NamedTuple):
    """A step of the shape, or a gradient with respect to it."""

    size: float
    aspect: float
    angle: float


_LARGEST_STEP = Change(size=0.06, aspect=0.04, angle=0.15)  # in one frame


@kernel
def _derivatives(maps: Floats, columns: int, rows: int, aspect: float, out: Floats) -> None:
    """How maps of so many points change with each unknown of the alignment.

    `aspect` is that of a point. The outermost points are left as they are in `out`.
    """
    pitch = maps.shape[2]
    down = MAPS * pitch
    for line in range(MAPS, (rows - 1) * MAPS):
        y = line // MAPS - rows // 2
        for column in range(0, pitch, WIDTH):
            at, x = line * pitch + column, simd.arange(WIDTH) + (column - columns // 2)
            is_inner = simd.absolute(x) < columns // 2
            half = simd.where(is_inner, simd.full(np.float32(0.5), WIDTH), 0)
            dx = (simd.load(maps, at + 1, WIDTH) - simd.load(maps, at - 1, WIDTH)) * half
            dy = (simd.load(maps, at + down, WIDTH) - simd.load(maps, at - down, WIDTH)) * half
            by_size = dx * x + dy * y
            by_aspect = dx * x - dy * y
            by_angle = dy * x * aspect - dx * (y / aspect)
            by_contrast = simd.load(maps, at, WIDTH) * half * 2
            for unknown, change in enumerate((dx, dy, by_size, by_aspect, by_angle, by_contrast)):
                simd.store(out[unknown], at, change)


@kernel
def _weighted_products(terms: Floats, weights: Floats, sums: np.ndarray) -> None:
    """Of every two of `terms[term, row, channel, column]`, with a weight for each point."""
    for a in range(len(terms)):
        for b in range(a + 1):
            total = simd.full(np.float32(0), WIDTH)
            for row in range(1, _POINTS - 1):
                row_sum = simd.full(np.float32(0), WIDTH)
                for at in range(row * MAPS * WIDTH, (row + 1) * MAPS * WIDTH, WIDTH):
                    row_sum += simd.load(terms[a], at, WIDTH) * simd.load(terms[b], at, WIDTH)
                total += row_sum * simd.load(weights, row * WIDTH, WIDTH)
            sums[a, b] = sums[b, a] = simd.total(total)


class ShapeEstimator:
    def __init__(self, model: AppearanceModel, first: Candidate, parameters: Parameters) -> None:
        self._model, self._parameters = model, parameters
        pose = first.window.pose
        self._mean_patch = self._patch(first, pose)
        self._first_aspect = pose.width / pose.height
        self._trusted_width, self._trusted_height = pose.width, pose.height
        self._spin = 0.0  # radians a frame
        self._first_gradients, self._first_response = self._anchor_gradients(first)

    def follow(self, candidate: Candidate) -> Pose:
        """The candidate's pose, with the shape that fits the object in this frame."""
        p = self._parameters
        trust = min(candidate.cues.match, 1.0) ** p.shape_power * candidate.visible_share
        spin = p.spin_momentum * self._spin
        pose = candidate.pose.turned(spin)
        size, aspect, angle = self._measured_step(candidate, pose, trust)
        self._spin += p.spin_rate * (spin + angle - self._spin)

        # While it matches poorly, the box returns to the sides that it had when it matched well.
        wider = math.log(self._trusted_width / pose.width)
        taller = math.log(self._trusted_height / pose.height)
        size += p.return_rate * (1 - trust) * (wider + taller) / 2
        aspect += p.return_rate * (1 - trust) * (wider - taller) / 2
        rate = p.trusted_rate * trust**_TRUSTED_POWER
        self._trusted_width += rate * (pose.width - self._trusted_width)
        self._trusted_height += rate * (pose.height - self._trusted_height)

        # Small errors add up, so these two are drawn gently back to how they began.
        aspect += p.aspect_spring * math.log(self._first_aspect * pose.height / pose.width)
        angle -= p.angle_spring * math.sin(pose.angle)
        return pose.scaled(math.exp(size + aspect), math.exp(size - aspect)).turned(angle)

    def _measured_step(self, candidate: Candidate, pose: Pose, trust: float) -> Change:
        """What the alignment, the anchor and the classifier ask for together."""
        p = self._parameters
        size, aspect, angle = self._align(candidate, pose, trust)
        gradient = self._unbiased_gradients(candidate)
        wider, taller = candidate.moments.log_width, candidate.moments.log_height
        size += trust * (p.anchor_size * gradient.size + p.spread_size * (wider + taller))
        aspect += trust * (p.anchor_aspect * gradient.aspect + p.spread_aspect * (wider - taller))
        angle += trust * p.anchor_angle * gradient.angle
        steps = zip((size, aspect, angle), _LARGEST_STEP)
        return Change(*(min(max(step, -largest), largest) for step, largest in steps))

    def _patch(self, candidate: Candidate, pose: Pose) -> Floats:
        span = self._parameters.patch_span
        grid = grid_around(pose, across=span, down=span, points=_POINTS)
        return feature_maps(candidate.window.crop.table(grid, _POINTS))

    def _align(self, candidate: Candidate, pose: Pose, trust: float) -> Change:
        """One Lucas-Kanade step toward the mean patch, which then learns this frame."""
        p, mean = self._parameters, self._mean_patch
        terms = np.zeros((_UNKNOWNS + 1, *mean.shape), np.float32)  # the last is the residual
        _derivatives(mean, _POINTS, _POINTS, pose.width / pose.height, terms)
        residual = np.subtract(mean, self._patch(candidate, pose), out=terms[-1])
        noise = np.einsum("rkc,rkc->rc", residual, residual)
        # Points that match poorly are background or hidden, so they count less.
        noise += p.noise_floor * cv2.mean(noise)[0] + _LEAST_NOISE
        sums = np.empty((len(terms), len(terms)))
        _weighted_products(terms, _TAPER / noise, sums)
        hessian, gradient, mismatch = sums[:-1, :-1], sums[:-1, -1:], sums[-1, -1]
        damped = hessian + p.stiffness * mismatch * _STEP_COSTS
        _, solution = cv2.solve(damped, gradient, flags=cv2.DECOMP_CHOLESKY)
        step = solution[:_CONTRAST, 0]
        step[_SHAPE] = step[_SHAPE] * trust * (p.align_size, p.align_aspect, p.align_angle)
        # The patch is learned as it will lie after the step.
        change = np.einsum("k,krmc->rmc", step.astype(np.float32), terms[:_CONTRAST]) - residual
        self._mean_patch += trust * p.patch_rate * change
        return Change(*step[_SHAPE].tolist())

    def _unbiased_gradients(self, candidate: Candidate) -> Change:
        """The first box fits by definition, so the gradients that were measured there are bias."""
        gradients, response = self._anchor_gradients(candidate)
        share, unit = self._parameters.gradient_bias, self._first_response
        pairs = zip(gradients, self._first_gradients)
        return Change(*((now - share * first * response / unit) / unit for now, first in pairs))

    def _anchor_gradients(self, candidate: Candidate) -> tuple[Change, float]:
        """How the anchor's response rises with each part of the shape; and that response."""
        filters, (width, height) = self._model.filters, self._model.sides
        point_aspect = candidate.pose.width / candidate.pose.height * height / width
        terms = np.zeros((_UNKNOWNS, *candidate.patch.shape), np.float32)
        _derivatives(candidate.patch, *filters.points, point_aspect, terms)
        products = np.einsum("krmc,rmc->k", terms[_SHAPE.start :], filters.weights[ANCHOR])
        size, aspect, angle, response = products.tolist()
        return Change(size, aspect, angle), max(response, _LEAST_RESPONSE)
