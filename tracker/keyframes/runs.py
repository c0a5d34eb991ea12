"""Following several objects through the frames, one way, with a fresh start at each keyframe."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from taylorboost.media.decoding import Frame
from taylorboost.media.images import Image
from taylorboost.vision.boxes import Box
from tracker.keyframes.keyframe import Keyframe
from tracker.single.tracker import Tracker, checked_box

CERTAIN_LOG_ODDS = 10.0  # of a keyframe's own box
_MOST_VIEWS = 6  # of the nearest other keyframes, from which a tracker learns before it starts


class Estimate(NamedTuple):
    """Where one run has an object in one frame."""

    box: Box
    confidence: float = 1.0
    log_odds: float = CERTAIN_LOG_ODDS
    """That the box is right. It is `ok` from 0."""


class Runner:
    """Makes runs. `images` holds the frame of every keyframe, by its number."""

    def __init__(
        self,
        keyframes: Sequence[Keyframe],
        images: Mapping[int, Image],
        new_tracker: Callable[[], Tracker],
    ) -> None:
        self._keyframes, self._images, self._new_tracker = keyframes, images, new_tracker
        self._by_frame: dict[int, list[Keyframe]] = {}
        for each in keyframes:
            checked_box(each.box, images[each.frame].shape)
            self._by_frame.setdefault(each.frame, []).append(each)

    def run(self, frames: Iterable[Frame]) -> Iterator[tuple[Frame, dict[str, Estimate]]]:
        """Each frame, with every object that has had a keyframe so far."""
        trackers: dict[str, Tracker] = {}
        for frame in frames:
            given = self._by_frame.get(frame.number, [])
            estimates = {each.name: Estimate(_box_of(each)) for each in given}
            free = {name: each for name, each in trackers.items() if name not in estimates}
            estimates |= _advance(free, frame.image, [_box_of(each) for each in given])
            trackers |= {each.name: self._started(each) for each in given}
            yield frame, estimates

    def _started(self, start: Keyframe) -> Tracker:
        nearest = sorted(self._keyframes, key=lambda each: abs(each.frame - start.frame))
        own = [each for each in nearest if each.name == start.name and each != start]
        others = [each for each in nearest if each.name != start.name]
        tracker = self._new_tracker()
        tracker.init(
            self._images[start.frame],
            start.box,
            keyframes=[(self._images[each.frame], _box_of(each)) for each in own[:_MOST_VIEWS]],
            others=[(self._images[each.frame], _box_of(each)) for each in others[:_MOST_VIEWS]],
        )
        return tracker


def _box_of(keyframe: Keyframe) -> Box:
    x, y, width, height = keyframe.box
    return x, y, width, height


def _advance(
    trackers: Mapping[str, Tracker], image: Image, given: list[Box]
) -> dict[str, Estimate]:
    """The trackers choose in the order of their claims, and none may take another's place."""
    proposals = {name: tracker.propose(image) for name, tracker in trackers.items()}
    boxes = {name: proposal.box for name, proposal in proposals.items()}
    taken, estimates = list(given), {}
    for name in sorted(proposals, key=lambda name: -proposals[name].claim):
        tracker = trackers[name]
        others = given + [box for other, box in boxes.items() if other != name]
        is_ok, boxes[name] = tracker.settle(proposals[name], taken=taken, others=others)
        if is_ok:
            taken.append(boxes[name])
        estimates[name] = Estimate(boxes[name], tracker.confidence, tracker.verdict.margin)
    return estimates
