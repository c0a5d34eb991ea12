"""Tightening a path's boxes with the base's crop network, which has learned where objects end.

It has its own idea of a box, and knows some objects better than others. So it is first tried on the
keyframes, where the answer is known: its bias there is taken out, and it is trusted only as far as
it pulls displaced boxes back.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d

from detector.model import shipped_model
from taylorboost.media.images import Image
from taylorboost.network.base import BASE
from taylorboost.vision.boxes import Boxes
from taylorboost.vision.octaves import Octaves, build_octaves
from taylorboost.vision.poses import CENTRE, SIDES, Floats, boxes_of, poses_of

FRAME_STEP = 3  # between the frames that the network sees; a tracker drifts slowly
_SMOOTHING = 2.0  # frames; the spread of the window over which corrections are averaged
_DISPLACEMENT = (0.08, 0.08, 0.15, 0.15)  # spreads, of a centre in box sides and of the log sides
_TRIALS = 12  # pairs of opposite displacements on each keyframe


def _moved(boxes: Boxes, changes: Floats) -> Boxes:
    """`changes` are of the pose, with the centre's in shares of the box's sides."""
    shifts = changes[CENTRE] * boxes[SIDES]
    return boxes_of(poses_of(boxes) + np.concatenate([shifts, changes[SIDES]], axis=-1))


def corrections(octaves: Octaves, boxes: Boxes) -> Floats:
    """The changes that the network asks for, in the form that `_moved` takes."""
    cascade = shipped_model(BASE).learned
    assert cascade.crop_network is not None
    changes = poses_of(cascade.crop_network.judge(octaves, boxes, threads=1)[0]) - poses_of(boxes)
    changes[CENTRE] /= boxes[SIDES]
    return changes


class Refiner:
    """For one object, whose keyframes lie at these rising indices of its path."""

    def __init__(self, indices: Sequence[int], images: Sequence[Image], boxes: Boxes) -> None:
        half = np.random.default_rng(0).normal(0, _DISPLACEMENT, (_TRIALS, 4))
        displacements = np.vstack([half, -half])
        answers = np.array(
            [
                corrections(build_octaves(image), _moved(box, displacements))
                for image, box in zip(images, boxes)
            ]
        )
        self._indices, self._biases = indices, answers.mean(axis=1)
        pull = -(answers * displacements).sum(axis=1) / (displacements**2).sum(axis=0)
        self._trust = pull.mean(axis=0).clip(0, 1)

    def refined(self, boxes: Boxes, seen: Sequence[int], asked: Floats) -> Boxes:
        """A path's boxes, given the `corrections` that were `asked` for at the indices `seen`."""
        everywhere = np.arange(len(boxes))
        changes = _interpolated(everywhere, seen, asked)
        changes -= _interpolated(everywhere, self._indices, self._biases)
        return _moved(boxes, self._trust * gaussian_filter1d(changes, _SMOOTHING, axis=0))


def _interpolated(wanted: NDArray, known: Sequence[int], rows: Floats) -> Floats:
    return np.column_stack([np.interp(wanted, known, column) for column in rows.T])
