"""What an object looks like, and the boosted classifier that tells it from the other objects.

As in Kuo, Huang and Nevatia's "Multi-Target Tracking by On-Line Learned Discriminative Appearance
Models" (CVPR 2010), the negative examples come from tracks that cannot be the same object.
"""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from taylorboost.boosting.booster import Booster
from taylorboost.boosting.ensembles import Forest
from taylorboost.boosting.losses import Loss
from taylorboost.boosting.trees import TreeLearner
from taylorboost.media.images import Image
from taylorboost.vision.boxes import Boxes, around, centres

Portraits = NDArray[np.uint8]
"""`[portrait, row, column, channel]`: the middle of a box, as brightness and two colours."""

_ROWS, _COLUMNS, _MIDDLE = 16, 8, (0.5, 0.9)
_BINS, _TREES, _EXAMPLES = 32, 10, 16
_COLOUR_GAIN = 3
_PLACES = np.array([np.arange(_ROWS * _COLUMNS) // _COLUMNS], np.uint8)


def portraits_of(image: Image, boxes: Boxes) -> Portraits:
    portraits = np.empty((len(boxes), _ROWS, _COLUMNS, 3), np.uint8)
    flags, border = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, cv2.BORDER_REPLICATE
    for portrait, box in zip(portraits, around(centres(boxes), boxes[:, 2:] * _MIDDLE).tolist()):
        across, down = box[2] / _COLUMNS, box[3] / _ROWS
        matrix = np.array([[across, 0, box[0] + across / 2], [0, down, box[1] + down / 2]])
        cv2.warpAffine(image, matrix, (_COLUMNS, _ROWS), portrait, flags, border)
    if len(boxes):
        stacked = portraits.reshape(-1, _COLUMNS, 3)
        cv2.cvtColor(stacked, cv2.COLOR_BGR2YCrCb, stacked)
        colours = (stacked[..., 1:].astype(np.int16) - 128) * _COLOUR_GAIN + 128
        stacked[..., 1:] = colours.clip(0, 255)
    return portraits


def stripes_of(portraits: Portraits) -> NDArray[np.float32]:
    """The mean colours of each portrait from top to bottom, which are quick to compare."""
    bands = portraits.reshape(len(portraits), _ROWS // 2, 2 * _COLUMNS, 3)
    return bands.mean(axis=2, dtype=np.float32).reshape(len(portraits), _ROWS // 2 * 3)


def _cells(portraits: Sequence[Portraits]) -> NDArray[np.uint8]:
    """`[feature, cell]`: the binned colour of each cell, and its row."""
    colours = np.reshape(portraits, (-1, 3)).T // (256 // _BINS)
    return np.ascontiguousarray(np.vstack([colours, np.tile(_PLACES, len(portraits))]))


def spread(portraits: Sequence[Portraits], count: int = _EXAMPLES) -> list[Portraits]:
    """At most `count` of them, from the first to the last."""
    step = max(len(portraits) / count, 1)
    return [portraits[int(index * step)] for index in range(min(count, len(portraits)))]


class Discriminator:
    """Trees that tell the cells of one object's portraits from those of its rivals'.

    Where both show the same, such as the ground or black trousers, they say nothing.
    """

    def __init__(
        self, own: Sequence[Portraits], rivals: Sequence[Portraits], method: tuple[Loss, str]
    ) -> None:
        own, rivals = spread(own), spread(rivals, 2 * _EXAMPLES)
        cells = _cells([*own, *rivals])
        is_own = np.arange(cells.shape[1]) < len(own) * _ROWS * _COLUMNS
        labels = np.where(is_own, 1, -1).astype(np.float32)
        importance = np.where(is_own, len(rivals) / len(own), 1).astype(np.float32)
        scores = np.zeros(len(labels), np.float32)
        booster = Booster(*method, labels, importance, scores, learning_rate=0.5, max_change=2)
        learner = TreeLearner(cells, _BINS, depth=3, damping=10)
        self._forest = Forest.of([booster.step(learner) for _ in range(_TREES)])
        self._own, self._rivals = self._score(own), self._score(rivals)

    def _score(self, portraits: Sequence[Portraits]) -> float:
        cells = _cells(portraits)
        self._forest.add_to(scores := np.zeros(cells.shape[1], np.float32), cells)
        return float(np.tanh(scores).mean())

    def likeness(self, portraits: Sequence[Portraits]) -> float:
        """Near 1 if they show this object, and near -1 if they are as unlike it as its rivals."""
        middle, reach = (self._own + self._rivals) / 2, (self._own - self._rivals) / 2
        return (self._score(spread(portraits)) - middle) / (reach + 0.02)
