"""Following an object away from its nearest detection, forward or backward in time."""

from __future__ import annotations

import contextlib

import numpy as np

from taylorboost.media.images import Image
from taylorboost.vision.boxes import Boxes, area, around, centres, clipped
from tracker.hiding.parameters import HidingParameters
from tracker.single.tracker import Tracker


class Extension:
    """A boosted tracker that never jumps. Without one, the box stays where it is, and only grows.

    Attributes:
        unseen: The seconds since the detection.
        lost: Those of them in which the tracker had lost the object.
    """

    def __init__(self, image: Image, box: Boxes, has_tracker: bool = True) -> None:
        self.box, self._first_sides = box, box[2:]
        self.unseen = self.lost = 0.0
        self._size = image.shape[1::-1]
        self._tracker: Tracker | None = None
        if has_tracker:
            with contextlib.suppress(ValueError):  # the box lies outside the frame
                (tracker := Tracker(threads=1)).init(image, box)
                self._tracker = tracker

    def step(self, image: Image, seconds: float) -> None:
        """Go on to a frame that lies so many seconds further from the detection."""
        is_ok = False
        if self._tracker:
            is_ok, box = self._tracker.settle(self._tracker.propose(image), may_search=False)
            # A partly covered object is taken for a smaller one.
            self.box = around(centres(np.array(box)), np.maximum(box[2:], self._first_sides))
        self.unseen += seconds
        self.lost += 0 if is_ok else seconds

    def goes_on(self, reach: float, parameters: HidingParameters) -> bool:
        """Whether it is in the frame, and has not used up so many seconds."""
        spent = self.unseen + parameters.lost_cost * self.lost
        is_given_up = spent > reach or self.lost > parameters.longest_reach
        return self.is_inside(parameters) and not is_given_up

    def is_inside(self, parameters: HidingParameters) -> bool:
        inside = area(clipped(self.box[None], *self._size))[0] / area(self.box)
        return bool(inside > parameters.least_inside)

    def grown_box(self, parameters: HidingParameters) -> Boxes:
        """The less is known of the object, the larger is its patch."""
        doubt = self.unseen + parameters.lost_cost * self.lost
        growth = min(parameters.growth * doubt, parameters.most_growth) + parameters.moving_rim
        return around(centres(self.box), self.box[2:] * (1 + growth))
