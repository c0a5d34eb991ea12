"""Where to look for a lost object: ever farther from where it was last seen."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np

from tracker.features import Pose

_STRIDE = 0.55  # of the search window, whose rim is faded
_SCALES = (1.0, 0.75, 1.0, 1.33, 1.0, 0.55, 1.0, 1.8)


def widening_search(last: Pose, span: tuple[float, float], shape: tuple[int, ...]) -> Iterator[Pose]:
    """Windows without end. Sweeps widen until they cover the frame, then try other sizes too."""
    scales, reach = itertools.cycle(_SCALES), 1.0
    scale = next(scales)
    while True:
        width, height = last.width * scale, last.height * scale
        stride = _STRIDE * min(span[0] * width, span[1] * height)
        counts = [int(length / stride) + 1 for length in shape[1::-1]]
        lines = ((np.arange(n) + 0.5) * length / n for n, length in zip(counts, shape[1::-1]))
        x, y = np.stack(np.meshgrid(*lines)).reshape(2, -1)
        distances = np.hypot(x - last.x, y - last.y) / stride
        yield Pose(last.x, last.y, width, height, last.angle)
        for i in np.argsort(distances)[: np.count_nonzero(distances <= reach)]:
            yield Pose(float(x[i]), float(y[i]), width, height, last.angle)
        if reach >= distances.max():
            scale = next(scales)
        reach = min(2 * reach, 1e9)
