"""Drawing tracks with their trails."""

from __future__ import annotations

from collections import deque

import numpy as np

from taylorboost.media.images import Image
from taylorboost.vision.boxes import centres
from taylorboost.vision.drawing import colour_of, draw_box, draw_trail
from tracker.multiple.tracks import Moment

_TRAIL_SECONDS = 2.0


class Trails:
    def __init__(self) -> None:
        self._recent: deque[Moment] = deque()

    def add(self, moment: Moment) -> None:
        self._recent.append(moment)
        while (
            first := self._recent[0]
        ).size != moment.size or first.time < moment.time - _TRAIL_SECONDS:
            self._recent.popleft()

    def draw(self, image: Image) -> None:
        boxes: dict[int, list] = {}
        for moment in self._recent:
            for track in moment.tracks:
                boxes.setdefault(track.id, []).append(track.box)
        for track in self._recent[-1].tracks if self._recent else ():
            draw_trail(image, centres(np.array(boxes[track.id])), colour_of(track.id))
            draw_box(image, track.box, f"{track.label} {track.id}", colour_of(track.id))
