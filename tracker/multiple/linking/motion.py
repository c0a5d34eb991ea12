"""How boxes move: a Kalman filter with constant velocity, as in Bewley et al.'s SORT (ICIP 2016).

It runs on the timestamps. Each of a pose's four numbers is filtered by itself. Everything here
takes one pose, or a stack of them.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from taylorboost.vision.poses import CENTRE, SIDES, Floats, sizes_of
from tracker.multiple.parameters import Parameters


def student_cost(squared_error: Floats, degrees: float) -> Floats:
    """The negative log-density of Student's t in two dimensions, over that of no error.

    Its heavy tails allow for the box of a half-covered object, which is at times far off.
    """
    return (degrees + 2) / 2 * np.log1p(squared_error / degrees)


class State(NamedTuple):
    """What is known of a pose and its change per second."""

    pose: Floats
    velocity: Floats
    variance: Floats
    covariance: Floats
    velocity_variance: Floats

    @classmethod
    def stacked(cls, states: Sequence[State]) -> State:
        return cls(*np.array(states).reshape(-1, len(cls._fields), 4).swapaxes(0, 1))

    def select(self, index: NDArray | int) -> State:
        return State(*(part[index] for part in self))

    def put(self, index: NDArray, states: State) -> None:
        for part, new_part in zip(self, states):
            part[index] = new_part

    @property
    def speed(self) -> Floats:
        """In sizes a second."""
        return np.hypot(self.velocity[..., 0], self.velocity[..., 1]) / sizes_of(self.pose)


class Motion:
    """The filter's steps. A fast object may swerve more, so they suit any speed and frame rate."""

    def __init__(self, parameters: Parameters) -> None:
        self._parameters = p = parameters
        self._noise = np.square([p.x_noise, p.y_noise, p.width_noise, p.height_noise])
        self._axes = np.square([1, p.vertical_share, 0, 0])
        self._is_side = np.array([0.0, 0.0, 1.0, 1.0])
        self._drift = np.square([0, 0, p.width_drift, p.height_drift])

    def noise(self, poses: Floats) -> Floats:
        """The variance of a good detection of these poses."""
        scales = np.ones_like(poses)
        scales[CENTRE] = np.exp(2 * poses[SIDES])
        return self._noise * scales

    def start(
        self, pose: Floats, noise: Floats, frame_seconds: float, is_fast: bool = False
    ) -> State:
        """From a first detection, in frames that come so many seconds apart."""
        p, zeros = self._parameters, np.zeros_like(pose)
        speed = max(p.first_speed, p.first_step / frame_seconds) * sizes_of(pose)[..., None]
        velocity_variance = speed**2 * self._axes + p.first_growth**2 * self._is_side
        if is_fast:
            velocity_variance *= p.leap_factor**2
        return State(pose, zeros, noise, zeros, velocity_variance)

    def predict(self, state: State, seconds: Floats | float) -> State:
        """For a stack, `seconds` is a column."""
        p = self._parameters
        sizes, speeds = sizes_of(state.pose)[..., None], state.speed[..., None]
        travel = np.minimum(speeds * seconds, p.turning_travel)
        swerve = (p.acceleration**2 * seconds + (p.turning * speeds) ** 2 * travel) * sizes**2
        change = swerve * self._axes + p.growth_change**2 * seconds * self._is_side
        spread = state.velocity_variance * seconds
        growth = 2 * state.covariance + spread + change * seconds / 3 + self._drift
        return State(
            pose=state.pose + state.velocity * seconds,
            velocity=state.velocity,
            variance=state.variance + growth * seconds,
            covariance=state.covariance + spread + change * seconds / 2,
            velocity_variance=state.velocity_variance + change,
        )

    @staticmethod
    def correct(state: State, pose: Floats, noise: Floats) -> State:
        total, error = state.variance + noise, pose - state.pose
        gain, velocity_gain = state.variance / total, state.covariance / total
        return State(
            pose=state.pose + gain * error,
            velocity=state.velocity + velocity_gain * error,
            variance=gain * noise,
            covariance=velocity_gain * noise,
            velocity_variance=state.velocity_variance - velocity_gain * state.covariance,
        )

    def misfit(self, errors: Floats, variances: Floats) -> Floats:
        """The cost of such errors of pose, where such variances were expected."""
        p, squares = self._parameters, errors**2 / variances
        position_cost = student_cost(squares[CENTRE].sum(axis=-1), p.position_tails)
        return position_cost + student_cost(squares[SIDES].sum(axis=-1), p.size_tails)

    def vagueness(self, poses: Floats, variances: Floats) -> Floats:
        """The logarithm of the area in which each object may lie, over that of a detection's."""
        return np.log(variances[CENTRE] / self.noise(poses)[CENTRE]).sum(axis=-1) / 2
