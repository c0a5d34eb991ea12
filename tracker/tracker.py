"""Following one object from frame to frame."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from taylorboost.boosting.losses import choose
from taylorboost.threads import run_all, thread_count
from taylorboost.vision.images import as_array, to_bgr
from tracker.appearance import Appearance, Sighting
from tracker.ensemble import WEIGHTINGS
from tracker.features import Pose
from tracker.search import widening_search
from tracker.shape import Axis

Box = tuple[float, float, float, float]

LOST, BACK, FOUND, GUESS = 0.35, 0.1, 0.7, 0.15
MOMENTUM, FAR = 0.3, 3.0
SHAPE_RATE, SD, AD, RD = 0.01, 0.8, 0.4, 0.8
SS, AS, RS = 0.045, 0.035, 0.1
TRUST = 0.5
RELAX = 0.0
_LEAST_SIDE = 10.0


class Tracker:
    def __init__(self, loss: Any = "laplace", order: str | None = None, *, margin: float = 1.0, threads: int | None = None, weighting: str = "boosted") -> None:
        self._loss, self._order = choose(loss, order, margin)
        self._threads, self._weighting = thread_count(threads), weighting
        self.confidence = 0.0

    def init(self, frame: Any, box: Any) -> None:
        frame = as_array(frame)
        x, y, width, height = map(float, box)
        self._pose = pose = Pose(x + width / 2, y + height / 2, width, height)
        self._appearance = Appearance(frame, pose, self._loss, self._order, self._weighting)
        self._axes = Axis(15, SS, SS, 0), Axis(11, AS, -AS, 0), Axis(11, 0, 0, RS)
        surroundings, self._aspect = self._appearance.look(frame, pose).surroundings, width / height
        for axis in self._axes:
            axis.follow(surroundings, pose, 0.0, 1.0)
        self._velocity, self._frames, self._search, self._lost = (0.0, 0.0), 0, None, 0
        self._sure, self._support = pose, 1.0

    def update(self, frame: Any) -> tuple[bool, Box]:
        frame, last, look = as_array(frame), self._pose, self._appearance.look
        vx, vy = self._velocity
        sighting = look(frame, Pose(last.x + MOMENTUM * vx, last.y + MOMENTUM * vy, *last[2:]))
        if max(map(abs, sighting.offset)) > FAR:
            sighting = look(frame, sighting.pose)
        ok = sighting.strength >= (LOST + BACK if self._lost else LOST)
        self._support += SMOOTH * (sighting.support - self._support)
        self._lost = 0 if ok else self._lost + 1
        if ok and self._support > DOUBT:
            self._search, self._sure = None, sighting.pose
        else:
            self._search = self._search or widening_search(self._sure, self._appearance.span, frame.shape)
            poses = itertools.islice(self._search, 1 if ok else min(1 + self._lost // 2, 12))
            best = max((look(frame, pose, False) for pose in poses), key=lambda s: s.support)
            needed = max(FOUND, max(self._support, sighting.support) + LEAD)
            if best.support > 0.8 * needed and (best := look(frame, best.pose, False)).support > needed:
                sighting, ok, last, self._lost, self._support = best, True, best.pose, 0, best.support
        pose = sighting.pose if sighting.strength > GUESS or ok else last
        self._velocity = vx + VR * (pose.x - last.x - vx), vy + VR * (pose.y - last.y - vy)
        if ok:
            self._frames += 1
            trust = min(max(sighting.strength, 0.1), 1.0) ** TRUST
            self._appearance.learn(sighting, trust)
            pose = self._axes[0].follow(sighting.surroundings, pose, SD * trust, SHAPE_RATE * trust)
            k = 1 + self._frames % 2
            pose = self._axes[k].follow(sighting.surroundings, pose, (0, AD, RD)[k] * trust, (0, ARATE, RRATE)[k] * trust)
            wide = -SPRINGA * math.log(pose.width / pose.height / self._aspect)
            pose = Pose(pose.x, pose.y, pose.width * math.exp(wide), pose.height * math.exp(-wide), pose.angle - SPRINGR * math.sin(pose.angle))
        h, w = frame.shape[:2]
        self._pose = Pose(min(max(pose.x, 0), w), min(max(pose.y, 0), h), min(max(pose.width, 4), 2 * w), min(max(pose.height, 4), 2 * h), pose.angle)
        return ok, self._pose.box


SPRINGA, SPRINGR, ARATE, RRATE, VR = 0.005, 0.01, 0.02, 0.03, 0.4
DOUBT, SMOOTH, LEAD = 0.55, 0.3, 0.25
