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

Crops = NDArray[np.uint8]
"""`[crop, row, column, channel]`: the middle of each box, as brightness and two colours."""
Colours = NDArray[np.float32]
"""The mean colours of a crop's bands, from top to bottom, which are quick to compare."""

_ROWS = 16  # cells down a crop
_COLUMNS = 8  # cells across it
_MIDDLE = (0.5, 0.9)  # shares of a box's width and height that the crop shows
_BANDS = 8  # in `Colours`
_COLOUR_GAIN = 3  # by which the two colours are stretched, to weigh about as brightness does
_KEPT_CROPS = 16  # of each object
_BINS = 32  # levels of a channel that the trees tell apart
_TREES = 10  # in a classifier
_LEAST_CONTRAST = 0.1  # of the mean scores of object and rivals; with less, a verdict fades


def crops_of(image: Image, boxes: Boxes) -> Crops:
    crops = np.empty((len(boxes), _ROWS, _COLUMNS, 3), np.uint8)
    flags, border = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, cv2.BORDER_REPLICATE
    middles = around(centres(boxes), boxes[:, 2:] * _MIDDLE)
    for crop, (x, y, width, height) in zip(crops, middles.tolist()):
        across, down = width / _COLUMNS, height / _ROWS
        matrix = np.array([[across, 0, x + across / 2], [0, down, y + down / 2]])
        cv2.warpAffine(image, matrix, (_COLUMNS, _ROWS), crop, flags, border)
    if len(boxes):
        stacked = crops.reshape(-1, _COLUMNS, 3)
        cv2.cvtColor(stacked, cv2.COLOR_BGR2YCrCb, stacked)
        colours = (stacked[..., 1:].astype(np.int16) - 128) * _COLOUR_GAIN + 128
        stacked[..., 1:] = colours.clip(0, 255)
    return crops


def colours_of(crops: Crops) -> Colours:
    bands = crops.reshape(len(crops), _BANDS, _ROWS // _BANDS * _COLUMNS, 3)
    return bands.mean(axis=2, dtype=np.float32).reshape(len(crops), _BANDS * 3)


def evenly(crops: Sequence[Crops], count: int) -> list[Crops]:
    """At most `count` of them, from the first to the last."""
    step = max(len(crops) / count, 1)
    return [crops[int(index * step)] for index in range(min(count, len(crops)))]


class Appearance:
    """One object's running colours, and a few of its crops, mostly recent ones."""

    def __init__(self, crop: Crops, colours: Colours) -> None:
        self.crops, self.colours = [crop.copy()], colours.copy()

    def add(self, crop: Crops, colours: Colours, rate: float) -> None:
        self.colours += rate * (colours - self.colours)
        self.crops.append(crop.copy())
        if len(self.crops) == 2 * _KEPT_CROPS:
            del self.crops[::2]

    def take_over(self, earlier: Appearance) -> None:
        self.crops = evenly(earlier.crops + self.crops, _KEPT_CROPS)


def _cells(crops: Sequence[Crops]) -> NDArray[np.uint8]:
    """`[feature, cell]`: the binned colour of each cell, and its row."""
    colours = np.reshape(crops, (-1, 3)).T // (256 // _BINS)
    rows = np.arange(_ROWS, dtype=np.uint8).repeat(_COLUMNS)
    return np.ascontiguousarray(np.vstack([colours, np.tile(rows, len(crops))]))


class RivalClassifier:
    """Trees that tell the cells of one object's crops from those of its rivals' crops.

    Where both show the same, such as the ground or black trousers, the trees say nothing.
    """

    def __init__(
        self, own: Sequence[Crops], rivals: Sequence[Crops], method: tuple[Loss, str]
    ) -> None:
        # The object's own negative, upside down, stands in for strangers who have not been seen.
        strangers = [255 - crop[::-1] for crop in evenly(own, 2)]
        own, rivals = evenly(own, _KEPT_CROPS), evenly(rivals, 2 * _KEPT_CROPS) + strangers
        cells = _cells([*own, *rivals])
        is_own = np.arange(cells.shape[1]) < len(own) * _ROWS * _COLUMNS
        labels = np.where(is_own, 1, -1).astype(np.float32)
        importance = np.where(is_own, len(rivals) / len(own), 1).astype(np.float32)
        scores = np.zeros(len(labels), np.float32)
        booster = Booster(*method, labels, importance, scores, learning_rate=0.5, max_change=2)
        learner = TreeLearner(cells, _BINS, depth=3, damping=10)
        self._forest = Forest.of([booster.step(learner) for _ in range(_TREES)])
        self._own, self._rivals = self._score(own), self._score(rivals)

    def _score(self, crops: Sequence[Crops]) -> float:
        cells = _cells(crops)
        scores = np.zeros(cells.shape[1], np.float32)
        self._forest.add_to(scores, cells)
        return float(np.tanh(scores).mean())

    def likeness(self, crops: Sequence[Crops]) -> float:
        """Near 1 if they show this object, and near -1 if they are as unlike it as its rivals."""
        middle, contrast = (self._own + self._rivals) / 2, (self._own - self._rivals) / 2
        return (self._score(evenly(crops, _KEPT_CROPS)) - middle) / max(contrast, _LEAST_CONTRAST)
