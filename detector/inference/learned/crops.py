"""The costly features that only a few candidates get: a second network's view of their crops."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from detector.inference.learned.maps import EDGES
from taylorboost.compute.threads import run_all, spans
from taylorboost.network import runtime
from taylorboost.network.description import Floats, Network
from taylorboost.vision.boxes import Boxes, centres
from taylorboost.vision.octaves import Octaves

CONTEXT = 1.3
"""A crop is its box, grown about its centre by this factor and squeezed to a square."""
EDGE_UNIT = 0.1
"""The network's outputs: how far the left, top, right and bottom edge should move outward, in this
share of the box's size; then for each class, the log-odds that the box is good."""
_LARGEST_MOVE = 0.3  # of the box's size
_CROPS_AT_ONCE = 4


class CropNetwork(NamedTuple):
    network: Network
    side: int
    """Of a crop, in pixels."""

    def judge(self, octaves: Octaves, boxes: Boxes, threads: int) -> tuple[Boxes, Floats]:
        """The boxes as the network would correct them, and `[box, class]` log-odds."""
        sides = boxes[:, 2:] * CONTEXT
        grids = np.hstack([centres(boxes) - sides / 2, sides / self.side])

        def run(span: tuple[int, int]) -> Floats:
            part = grids[slice(*span)]
            [outputs] = runtime.run(self.network, octaves, part, self.side, self.side).values()
            return outputs.reshape(len(part), -1)

        batches = spans(len(grids), -(-len(grids) // _CROPS_AT_ONCE))
        outputs = np.concatenate(run_all(run, batches, threads))
        return _moved(boxes, outputs[:, :EDGES]), outputs[:, EDGES:]


def _moved(boxes: Boxes, edges: NDArray) -> Boxes:
    outward = (EDGE_UNIT * edges).clip(-_LARGEST_MOVE, _LARGEST_MOVE)
    before, after = outward[:, :2] * boxes[:, 2:], outward[:, 2:] * boxes[:, 2:]
    return np.hstack([boxes[:, :2] - before, boxes[:, 2:] + before + after])
