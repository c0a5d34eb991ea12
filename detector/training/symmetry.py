"""Telling from an object's examples whether its mirror image, or it upside down, is one too."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from detector.inference.stage import Window
from detector.training.fixed.regressor import normalised_cells
from taylorboost.media.images import Image
from taylorboost.vision.boxes import Boxes, around, centres, pixels_under
from taylorboost.vision.channels import EDGES
from taylorboost.vision.octaves import build_octaves

_WINDOW = Window(8, 8, 6.0, 6.0)
_FLIPS = np.array([(1, 1), (-1, 1), (1, -1)])
_TOLD = 0.95, 0.72  # most things have mirror images, and few stand on their heads
_MOST_EXAMPLES = 300
_CONTEXT = 1.6  # times its box, that is compared
_LEAST_SPREAD = 0.05  # added to each cell's standard deviation


def flips_allowed(examples: Sequence[tuple[Image, Boxes]]) -> tuple[bool, bool]:
    """Whether the objects in these pictures and boxes may be mirrored, and turned upside down.

    The test is how often the other examples tell which of an example and its flip is the real one.
    That is about a half for a mirrored face, and 1 for a mirrored "7".
    """
    differences = []
    for image, box in examples[:: max(len(examples) // _MOST_EXAMPLES, 1)]:
        rows, columns = pixels_under(around(centres(box), _CONTEXT * box[2:] + 2))
        boxes = around(centres(box) - (columns.start, rows.start), box[2:] * _FLIPS)
        cells = normalised_cells(
            _WINDOW.tables(build_octaves(image[rows, columns]), boxes), _WINDOW
        )
        differences.append((cells[0] - cells[1:])[:, :, EDGES:].reshape(2, -1))
    change = np.array(differences, float)
    change /= change.std(axis=0) + _LEAST_SPREAD
    told = (np.einsum("nfd,nfd->nf", change, change.sum(axis=0) - change) > 0).mean(axis=0)
    return bool(told[0] < _TOLD[0]), bool(told[1] < _TOLD[1])
