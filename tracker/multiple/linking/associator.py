"""From detections to tracklets, online: predict, match, update, start and retire."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from detector.detector import Detections
from taylorboost.media.images import Image
from taylorboost.vision.boxes import Boxes, area, clipped, iou
from taylorboost.vision.poses import CENTRE, Floats, boxes_of, poses_of
from tracker.multiple.linking.appearance import Appearance, Colours, Crops, colours_of, crops_of
from tracker.multiple.linking.camera import CameraPose
from tracker.multiple.linking.evidence import EvidenceScale
from tracker.multiple.linking.motion import Motion, State
from tracker.multiple.linking.pairing import Indices, best_pairs, near_pairs, overlapping
from tracker.multiple.linking.tracklet import ObjectClass, Observation, Tracklet
from tracker.multiple.parameters import Parameters

USUAL_FRAME_SECONDS = 1 / 30  # between frames, until their times say otherwise
_REACH = 12  # spreads of the predicted position, within which detections are tried
_LONGEST_PERIOD = 1.0  # seconds between runs, beyond which a detection counts for no more


class _Measurements(NamedTuple):
    """The detections of one frame, with all that is compared or kept of them."""

    found: Detections
    poses: Floats
    noise: Floats
    evidence: Floats
    crops: Crops
    colours: Colours
    is_at_border: NDArray[np.bool_]


class Associator:
    """For each frame, call `predict`; then `update` if the detector ran; then `retire`."""

    def __init__(self, parameters: Parameters) -> None:
        self._parameters, self.motion = parameters, Motion(parameters)
        self._scale = EvidenceScale(parameters)
        self.tracklets: list[Tracklet] = []
        """Those that have not ended."""
        self.states = State.stacked([])
        """Theirs, at the present time."""
        self.time = self.last_run = -np.inf
        """Of the present frame, and of the last in which the detector ran."""
        self.frame_seconds = USUAL_FRAME_SECONDS
        self.camera_pose = CameraPose()
        self.lone_detections = 0
        """How many clear ones have had no match in the run before them or in the run after."""
        self.continued_detections = 0
        """How many had none before them, but one after."""

    @property
    def boxes(self) -> Boxes:
        """Of the tracklets, in the present frame."""
        return self.camera_pose.in_frame(boxes_of(self.states.pose))

    def predict(self, time: float, camera_pose: CameraPose) -> None:
        if np.isfinite(self.time):
            self.frame_seconds = time - self.time
        self.time, self.camera_pose = time, camera_pose
        for each in self.tracklets:
            each.has_ended |= time - each.last.time > self._parameters.longest_gap
        self.tracklets = [each for each in self.tracklets if not each.has_ended]
        self._predict_states()

    def _predict_states(self) -> None:
        seconds = np.array([self.time - each.last.time for each in self.tracklets])
        states = State.stacked([each.state for each in self.tracklets])
        self.states = self.motion.predict(states, seconds[:, None])

    def update(self, image: Image, found: Detections, thresholds: Floats) -> None:
        """`thresholds` holds, for each detection, the score from which it is evidence."""
        p = self._parameters
        seen = self._measure(image, found, thresholds)
        rows, columns = self._match(seen)
        leaps = self._match_leaps(seen, rows, columns)
        rows, columns = np.append(rows, leaps[0]), np.append(columns, leaps[1])
        matched = [self.tracklets[row] for row in rows]
        self.lone_detections += sum(each.is_fresh for each in set(self.tracklets) - set(matched))
        self.continued_detections += sum(each.is_fresh for each in matched)
        for each in self.tracklets:
            each.misses, each.is_fresh = each.misses + 1, False
        self.observe(rows, [self._observation(seen, column) for column in columns.tolist()])
        started = self._start(seen, columns)
        self._mark_covered(matched)
        seen.evidence[leaps[1]] = 0  # it may be two objects; a third detection in line will tell
        for each, column in [*zip(matched, columns.tolist()), *started]:
            self._count_detection(each, seen, column)
        for each, column in zip(matched, columns.tolist()):
            if not each.is_covered:
                each.appearance.add(seen.crops[column], seen.colours[column], p.colour_rate)
        for each in self.tracklets:
            if each.misses and not each.is_covered:
                each.confidence -= p.miss_penalty * self._run_weight
        self.last_run = self.time

    def observe(self, rows: Indices, observations: list[Observation]) -> None:
        """Correct the tracklets at these indices, each by its observation in the present frame."""
        if not observations:
            return
        poses = np.array([each.pose for each in observations])
        noise = np.array([each.noise for each in observations])
        corrected = self.motion.correct(self.states.select(rows), poses, noise)
        self.states.put(rows, corrected)
        for row, observation, state in zip(rows, observations, zip(*corrected)):
            self.tracklets[row].observations.append(observation)
            self.tracklets[row].state = State(*state)

    def retire(self) -> None:
        """End the tracklets that have been missed for too long, or have left the frame."""
        p = self._parameters
        if not any(each.misses for each in self.tracklets):
            return
        boxes = self.boxes
        shares_inside = area(clipped(boxes, *self.camera_pose.size)) / area(boxes)
        for each, share_inside in zip(self.tracklets, shares_inside):
            patience = p.covered_patience if each.is_covered else p.patience
            is_overdue = self.time - each.last.time > patience or not each.is_confirmed
            has_left = each.misses > 0 and share_inside < p.least_inside
            each.has_ended |= has_left or (each.misses > 1 and is_overdue)

    def end_tracklets(self) -> None:
        self.tracklets, self.states, self.last_run = [], State.stacked([]), -np.inf

    def _measure(self, image: Image, found: Detections, thresholds: Floats) -> _Measurements:
        p = self._parameters
        is_single = ~_are_twins(found, p.twin_overlap)
        found = found[is_single]
        evidence = self._scale.evidence(found, thresholds[is_single])
        poses, crops = (
            poses_of(self.camera_pose.in_scene(found.boxes)),
            crops_of(image, found.boxes),
        )
        doubt = p.weak_noise * np.maximum(1 - evidence, 0)
        corners, sides = found.boxes[:, :2], found.boxes[:, 2:]
        room = np.minimum(corners, self.camera_pose.size - corners - sides).min(axis=1)
        return _Measurements(
            found=found,
            poses=poses,
            noise=self.motion.noise(poses) * (1 + doubt[:, None]) ** 2,
            evidence=evidence,
            crops=crops,
            colours=colours_of(crops),
            is_at_border=room < p.border_width * sides.min(axis=1),
        )

    def _observation(self, seen: _Measurements, index: int) -> Observation:
        return Observation(
            time=self.time,
            pose=seen.poses[index],
            noise=seen.noise[index],
            score=float(seen.found.scores[index]),
            is_detected=True,
            is_at_border=bool(seen.is_at_border[index]),
        )

    def _match(self, seen: _Measurements) -> tuple[Indices, Indices]:
        """The indices of the tracklets that go on, and of their detections."""
        p, tracklets, poses = self._parameters, self.tracklets, self.states.pose
        rows, columns, costs = self._costs(tracklets, self.states, seen)
        variances = self.states.variance + self.motion.noise(poses)
        own_costs = p.vagueness_cost * self.motion.vagueness(poses, variances)
        own_costs += np.where([each.is_confirmed for each in tracklets], 0, p.tentative_cost)
        return best_pairs(rows, columns, p.match_odds - costs - own_costs[rows])

    def _match_leaps(
        self, seen: _Measurements, matched_rows: Indices, matched_columns: Indices
    ) -> tuple[Indices, Indices]:
        """The same for new objects that move further than most, such as cars at 2 frames/s."""
        is_fresh = np.array([each.is_fresh for each in self.tracklets], bool)
        is_free = seen.evidence >= self._parameters.clear_evidence
        is_fresh[matched_rows] = is_free[matched_columns] = False
        if not (is_fresh.any() and is_free.any()):
            return np.empty(0, np.int64), np.empty(0, np.int64)
        fresh = np.flatnonzero(is_fresh)
        first = State.stacked([self.tracklets[row].state for row in fresh])
        fast = self.motion.start(first.pose, first.variance, self.frame_seconds, is_fast=True)
        states = self.motion.predict(fast, self.time - self.last_run)
        rows, columns, costs = self._costs([self.tracklets[row] for row in fresh], states, seen)
        odds = np.where(is_free[columns], self._parameters.leap_odds - costs, 0)
        rows, columns = best_pairs(rows, columns, odds)
        self.states.put(fresh[rows], states.select(rows))
        return fresh[rows], columns

    def _costs(
        self, tracklets: list[Tracklet], states: State, seen: _Measurements
    ) -> tuple[Indices, Indices, Floats]:
        """The pairs of a tracklet and a detection that lie near enough, and how ill each fits."""
        p, poses = self._parameters, states.pose
        variances = states.variance + self.motion.noise(poses)
        reaches = _REACH * np.sqrt(variances[CENTRE].max(axis=1))
        rows, columns = near_pairs(poses[CENTRE], reaches, seen.poses[CENTRE])
        costs = self.motion.misfit(seen.poses[columns] - poses[rows], variances[rows])
        if len(rows):
            colours = np.array([each.appearance.colours for each in tracklets])
            labels = np.array([each.object_class.label for each in tracklets])
            costs += p.colour_cost * np.abs(colours[rows] - seen.colours[columns]).mean(axis=1)
            costs += p.weakness_cost * np.maximum(1 - seen.evidence[columns], 0)
            costs += np.where(labels[rows] == seen.found.labels[columns], 0, p.class_cost)
        return rows, columns, costs

    def _start(self, seen: _Measurements, matched: Indices) -> list[tuple[Tracklet, int]]:
        """A tracklet for each detection that is evidence of a new object, with its index."""
        is_new = seen.evidence > 0
        is_new[matched] = False
        if not is_new.any():
            return []
        boxes, labels = seen.found.boxes, seen.found.labels
        rows, columns, _ = overlapping(boxes, boxes[matched])
        is_duplicate = (
            iou(boxes[rows], boxes[matched[columns]]) > self._parameters.duplicate_overlap
        )
        is_new[rows[is_duplicate & (labels[rows] == labels[matched[columns]])]] = False
        started = []
        for index in np.flatnonzero(is_new).tolist():
            first = self._observation(seen, index)
            state = self.motion.start(first.pose, first.noise, self.frame_seconds)
            tracklet = Tracklet(first, state, Appearance(seen.crops[index], seen.colours[index]))
            tracklet.votes[ObjectClass(str(labels[index]), int(seen.found.class_id[index]))] = 0
            tracklet.is_fresh = seen.evidence[index] >= self._parameters.clear_evidence
            started.append((tracklet, index))
        self.tracklets += [tracklet for tracklet, _ in started]
        self._predict_states()
        return started

    @property
    def _run_weight(self) -> float:
        """Detections in quick succession repeat each other's errors, so each counts for less."""
        p = self._parameters
        period = self.time - self.last_run if np.isfinite(self.last_run) else p.evidence_period
        return (min(period, _LONGEST_PERIOD) / p.evidence_period) ** p.evidence_period_power

    def _count_detection(self, tracklet: Tracklet, seen: _Measurements, index: int) -> None:
        p, found = self._parameters, seen.found
        evidence = self._run_weight * float(seen.evidence[index])
        object_class = ObjectClass(str(found.labels[index]), int(found.class_id[index]))
        tracklet.votes[object_class] += float(found.scores[index])
        tracklet.evidence += evidence
        tracklet.confidence = max(tracklet.confidence, 0) + evidence
        tracklet.detected, tracklet.misses = self.time, 0
        needed = p.confirm_evidence if np.isfinite(self.last_run) else p.clear_evidence
        tracklet.is_confirmed |= tracklet.confidence >= needed

    def _mark_covered(self, matched: list[Tracklet]) -> None:
        """By a detected object of its own class; a face, say, is not covered by its person."""
        tracklets, boxes = self.tracklets, boxes_of(self.states.pose)
        covering = {each for each in matched if each.is_confirmed}
        rows, columns, shared = overlapping(boxes, boxes)
        is_behind = (shared > self._parameters.covered_share * area(boxes)[rows]) & (
            rows != columns
        )
        for each in tracklets:
            each.is_covered = False
        for row, column in zip(rows[is_behind].tolist(), columns[is_behind].tolist()):
            each, other = tracklets[row], tracklets[column]
            each.is_covered |= other in covering and other.object_class == each.object_class


def _are_twins(found: Detections, overlap: float) -> NDArray[np.bool_]:
    """Which detections repeat a better one under another class, as a truck may repeat a car."""
    are_twins = np.zeros(len(found), bool)
    if len(set(found.labels.tolist())) > 1:
        rows, columns, _ = overlapping(found.boxes, found.boxes)
        ranks = (-found.scores).argsort(kind="stable").argsort()
        is_twin = (ranks[rows] > ranks[columns]) & (found.labels[rows] != found.labels[columns])
        is_twin &= iou(found.boxes[rows], found.boxes[columns]) > overlap
        are_twins[rows[is_twin]] = True
    return are_twins
