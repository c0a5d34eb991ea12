"""Windows from anywhere, copied side by side so that one load reads the same corner of all."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from taylorboost.compute import simd
from taylorboost.compute.jit import inlined
from taylorboost.compute.memory import aligned
from taylorboost.vision.channels import CHANNELS, LANES, Tables, table_pitch

GROUP = 32  # windows that are scored side by side
Places = NDArray[np.int64]
"""Where windows' top left corners lie in a flat array of tables."""


def empty_group(columns: int, rows: int, channels: int = CHANNELS) -> Tables:
    """`[row and channel, column, window]`."""
    return aligned(((rows + 1) * channels, table_pitch(columns), GROUP), np.uint16)


@inlined
def _zipped_four(tables: Tables, at: int, places: Places, first: int) -> simd.Vector:
    a = simd.load(tables, at + simd.item(places, first), LANES)
    b = simd.load(tables, at + simd.item(places, first + 2), LANES)
    c = simd.load(tables, at + simd.item(places, first + 4), LANES)
    d = simd.load(tables, at + simd.item(places, first + 6), LANES)
    return simd.zipped(simd.zipped(a, c), simd.zipped(b, d))


@inlined
def gather_group(tables: Tables, pitch: int, places: Places, group: Tables) -> None:
    """Copy `GROUP` windows out of flat tables whose lines are `pitch` apart."""
    for line in range(len(group)):
        for column in range(0, group.shape[1], LANES):
            for first in range(0, GROUP, 8):
                at = line * pitch + column
                eight = simd.zipped(
                    _zipped_four(tables, at, places, first),
                    _zipped_four(tables, at, places, first + 1),
                )
                simd.scatter(
                    group, (line * group.shape[1] + column) * GROUP + first, GROUP, 8, eight
                )
