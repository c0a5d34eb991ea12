"""From tracklets to tracks: which earlier track, if any, each tracklet continues."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from taylorboost.boosting.losses import Loss
from taylorboost.vision.poses import CENTRE, Floats, sizes_of
from tracker.multiple.linking.appearance import RivalClassifier, evenly
from tracker.multiple.linking.associator import Associator
from tracker.multiple.linking.motion import State, student_cost
from tracker.multiple.linking.pairing import Indices, best_pairs, near_pairs
from tracker.multiple.linking.tracklet import Observation, Tracklet
from tracker.multiple.parameters import Parameters

_END_OBSERVATIONS = 10  # from which the motion at an end of a tracklet is found
_MOST_OVERLAP = 1.5  # runs of the detector for which one object may have had two tracklets
_REACH = 6  # spreads of the predicted position, within which tracklets are tried
_RIVALS = 8  # nearest objects, against which an object's classifier is boosted
_RIVAL_CROPS = 4  # of each
_LIKENESS_RANGE = (-1.5, 1.0)  # within which the classifier's verdict counts
_LEAST_EVIDENCE = 0.5  # that a tracklet is taken to have


class _Ends(NamedTuple):
    """The last moments of some tracks, or the first of some tracklets."""

    time: Floats
    state: State
    evidence: Floats
    label: NDArray[np.str_]
    is_at_border: NDArray[np.bool_]


class Linker:
    """Holds every track that is in sight or may yet go on."""

    def __init__(
        self, associator: Associator, parameters: Parameters, method: tuple[Loss, str]
    ) -> None:
        self._associator, self._parameters, self.method = associator, parameters, method
        self.tracks: list[Tracklet] = []
        self._waiting: dict[Tracklet, None] = {}
        """The tracklets that are not linked yet, oldest first."""
        self.classifiers: dict[Tracklet, tuple[float, RivalClassifier]] = {}
        """Each with the time of the last detection that it has learned from."""

    def link_online(self) -> None:
        """Link each tracklet as soon as it is confirmed."""
        due = [t for t in self._associator.tracklets if t.is_confirmed and not t.is_linked]
        self._link(due, later=[], expected_evidence=self._parameters.expected_evidence)

    def link_offline(self, until: float) -> None:
        """Link the tracklets that began before this time, with all that is known by now."""
        self._waiting |= dict.fromkeys(t for t in self._associator.tracklets if not t.is_linked)
        ready = [t for t in self._waiting if t.evidence >= self._parameters.link_evidence]
        for started, group in itertools.groupby(ready, key=lambda each: each.started):
            if started < until:
                due = list(group)
                # One that begins after these have ended may continue them, and is no rival.
                end = max(each.detected for each in due)
                later = [t for t in ready if not t.is_linked and started < t.started <= end]
                self._link(due, later, expected_evidence=0)
        self._waiting = {
            each: None
            for each in self._waiting
            if not each.is_linked and (each in ready or not each.has_ended)
        }

    def forget(self, before: float) -> None:
        """Drop what no longer matters to the frames from this time on."""
        oldest = before - self._parameters.longest_gap
        self.tracks = [each for each in self.tracks if each.last.time >= oldest]
        self.classifiers = {t: self.classifiers[t] for t in self.tracks if t in self.classifiers}
        for each in self._associator.tracklets:
            del each.observations[: max(each.index_at(oldest) - _END_OBSERVATIONS, 0)]

    def _link(self, due: list[Tracklet], later: list[Tracklet], expected_evidence: float) -> None:
        """The `later` tracklets compete for the lost tracks, but are not decided yet."""
        lost = [each for each in self.tracks if each.misses or each.has_ended] if due else []
        if lost:
            for row, column in zip(*self._pairs(lost, due + later, expected_evidence)):
                if column < len(due):
                    due[column].take_over(lost[row])
                    self.tracks.remove(lost[row])
        for each in due:
            each.is_linked = True
        self.tracks += due

    def _pairs(
        self, lost: list[Tracklet], new: list[Tracklet], expected_evidence: float
    ) -> tuple[Indices, Indices]:
        p = self._parameters
        ends, starts = self._ends(lost, is_start=False), self._ends(new, is_start=True)
        starts = starts._replace(evidence=starts.evidence + expected_evidence)
        longest = (starts.time.max() - ends.time).clip(0, p.longest_gap)
        furthest = self._associator.motion.predict(ends.state, longest[:, None])
        reaches = _REACH * np.sqrt(furthest.variance[CENTRE].max(axis=1))
        reaches += (p.link_reach + ends.state.speed * longest) * sizes_of(ends.state.pose)
        rows, columns = near_pairs(ends.state.pose[CENTRE], reaches, starts.state.pose[CENTRE])
        odds = self._odds_by_motion(ends, starts, rows, columns)
        for pair in np.flatnonzero(odds > -p.likeness_odds):
            classifier = self._classifier_of(lost[rows[pair]])
            likeness = classifier.likeness(new[columns[pair]].appearance.crops)
            odds[pair] += p.likeness_odds * np.clip(likeness, *_LIKENESS_RANGE)
        return best_pairs(rows, columns, odds)

    def _ends(self, tracklets: list[Tracklet], is_start: bool) -> _Ends:
        if is_start:
            runs = [each.observations[:_END_OBSERVATIONS][::-1] for each in tracklets]
        else:
            runs = [each.observations[-_END_OBSERVATIONS:] for each in tracklets]
        state = self._filtered(runs)
        if is_start:  # which were filtered backward in time
            state = state._replace(velocity=-state.velocity, covariance=-state.covariance)
        return _Ends(
            time=np.array([run[-1].time for run in runs]),
            state=state,
            evidence=np.array([max(each.evidence, _LEAST_EVIDENCE) for each in tracklets]),
            label=np.array([each.object_class.label for each in tracklets]),
            is_at_border=np.array([run[-1].is_at_border for run in runs]),
        )

    def _filtered(self, runs: Sequence[Sequence[Observation]]) -> State:
        """The state at the end of each run, with its time running as the run does."""
        motion, length = self._associator.motion, max(map(len, runs))
        # A short run is padded with its first observation, so that all are filtered side by side.
        padded = [[run[0]] * (length - len(run)) + list(run) for run in runs]
        poses = np.array([[each.pose for each in run] for run in padded])
        noise = np.array([[each.noise for each in run] for run in padded])
        noise *= self._parameters.link_noise**2
        seconds = np.abs(np.diff([[each.time for each in run] for run in padded]))
        state = motion.start(poses[:, 0], noise[:, 0], self._associator.frame_seconds)
        for step in range(1, length):
            state = motion.predict(state, seconds[:, step - 1, None])
            is_padding = seconds[:, step - 1, None] == 0
            state = motion.correct(
                state, poses[:, step], np.where(is_padding, 1e12, noise[:, step])
            )
        return state

    def _odds_by_motion(
        self, ends: _Ends, starts: _Ends, rows: Indices, columns: Indices
    ) -> Floats:
        """The log-odds that each start continues its end, before their appearance is compared."""
        p, motion = self._parameters, self._associator.motion
        gaps = starts.time[columns] - ends.time[rows]
        seconds = gaps.clip(0)
        early, late = (
            motion.predict(ends.state.select(rows), seconds[:, None]),
            starts.state.select(columns),
        )
        turn = late.velocity - early.velocity
        turn_variance = early.velocity_variance + late.velocity_variance
        # A change of velocity explains part of the error of position, so that part is taken out.
        covariance = early.covariance + late.covariance
        error = late.pose - early.pose - covariance / turn_variance * turn
        variance = early.variance + late.variance - covariance**2 / turn_variance
        costs = motion.misfit(error, variance)
        costs += p.link_vagueness_cost * motion.vagueness(late.pose, variance)
        turn_squares = (turn**2 / turn_variance)[CENTRE].sum(axis=1)
        costs += p.turn_cost * student_cost(turn_squares, p.position_tails)
        # A few detections are poor grounds for believing in an object through a long gap.
        costs += p.gap_cost * seconds * (1 / ends.evidence[rows] + 1 / starts.evidence[columns])
        borders = ends.is_at_border[rows].astype(int) + starts.is_at_border[columns]
        costs += p.border_cost * borders * np.minimum(seconds / p.patience, 1)
        costs += np.where(ends.label[rows] == starts.label[columns], 0, p.class_cost)
        overlap = _MOST_OVERLAP * min(self._associator.frame_seconds, p.detection_period)
        return np.where((gaps > -overlap) & (gaps <= p.longest_gap), p.link_odds - costs, -np.inf)

    def _classifier_of(self, track: Tracklet) -> RivalClassifier:
        """Boosted against the nearest objects that were in sight at the same time.

        Any other may be the same object, or its double in a later queue of traffic.
        """
        learned, classifier = self.classifiers.get(track, (None, None))
        if classifier is None or learned != track.detected:
            others = [
                each
                for each in self.tracks
                if each is not track
                and each.started <= track.detected
                and each.detected >= track.started
            ]
            others.sort(key=lambda each: np.hypot(*(each.last.pose - track.last.pose)[CENTRE]))
            rivals = [c for t in others[:_RIVALS] for c in evenly(t.appearance.crops, _RIVAL_CROPS)]
            classifier = RivalClassifier(track.appearance.crops, rivals, self.method)
            self.classifiers[track] = track.detected, classifier
        return classifier
