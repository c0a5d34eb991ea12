"""A tracklet: an unbroken run of detections of one object."""

from __future__ import annotations

import bisect
from collections import defaultdict
from typing import NamedTuple

from taylorboost.vision.poses import Floats
from tracker.multiple.linking.appearance import Appearance
from tracker.multiple.linking.motion import State


class Observation(NamedTuple):
    """Where the detector, or a tracker in its place, saw an object."""

    time: float
    pose: Floats
    """In the scene's coordinates."""
    noise: Floats
    """The variance of the pose."""
    score: float
    is_detected: bool
    is_at_border: bool


class ObjectClass(NamedTuple):
    label: str
    class_id: int


class Tracklet:
    """Once it has taken over an earlier one, it stands for the whole track."""

    def __init__(self, first: Observation, state: State, appearance: Appearance) -> None:
        self.observations = [first]
        """Those of the last few seconds."""
        self.state = state
        """At the last observation."""
        self.appearance = appearance
        self.started = self.detected = first.time
        """The times of its first and last detection."""
        self.votes = defaultdict[ObjectClass, float](float)
        """The summed scores of its detections, by class."""
        self.evidence = 0.0
        """The sum over its detections."""
        self.confidence = 0.0
        """The same, less what misses have taken."""
        self.misses = 0
        """The runs of the detector since it last found the object."""
        self.is_confirmed = self.is_covered = self.has_ended = False
        self.is_fresh = False
        """Whether it is one clear detection, from the detector's last run."""
        self.is_linked = False
        """Whether it has been decided which track, if any, it continues."""
        self.id = 0
        """0 until it is first reported."""
        self.reported_class: ObjectClass | None = None
        """The class that had the most votes when it was first reported offline."""

    @property
    def last(self) -> Observation:
        return self.observations[-1]

    @property
    def object_class(self) -> ObjectClass:
        return max(self.votes, key=self.votes.__getitem__)

    def index_at(self, time: float) -> int:
        """Of its first observation from this time on."""
        return bisect.bisect_left(self.observations, time, key=lambda each: each.time)

    def take_over(self, earlier: Tracklet) -> None:
        """Continue the track that ends with the earlier tracklet."""
        before = earlier.observations[: earlier.index_at(self.observations[0].time)]
        self.observations = before + self.observations
        self.appearance.take_over(earlier.appearance)
        for object_class, votes in earlier.votes.items():
            self.votes[object_class] += votes
        self.started, self.id = earlier.started, earlier.id
        self.reported_class = earlier.reported_class
        self.evidence += earlier.evidence
        self.confidence += max(earlier.confidence, 0)
        earlier.has_ended = True
