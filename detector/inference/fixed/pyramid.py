"""Sliding the proposers over every scale of a picture, atlas by atlas, on shared channels."""

from __future__ import annotations

import threading
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from detector.inference.fixed.atlas import (
    ATLAS_PITCH,
    ATLAS_ROWS,
    Atlas,
    WindowSearch,
    plan_atlases,
)
from detector.inference.stage import RefiningStage
from taylorboost.compute.jit import kernel
from taylorboost.compute.memory import aligned
from taylorboost.compute.threads import run_all
from taylorboost.vision.boxes import Boxes
from taylorboost.vision.channels import CHANNELS, Areas, fill_areas
from taylorboost.vision.groups import Places
from taylorboost.vision.octaves import Octaves

Proposals = tuple[Boxes, NDArray[np.float32]]

_NONE: Proposals = np.empty((0, 4)), np.empty(0, np.float32)


class _Workspace(threading.local):
    def __init__(self) -> None:
        # A spare row, because the last vector of windows reads past the end of its own.
        self.table = aligned((ATLAS_ROWS + 1, CHANNELS, ATLAS_PITCH), np.uint16)
        self.places = np.empty(ATLAS_PITCH * ATLAS_ROWS, np.int64)
        self.scores = np.empty(ATLAS_PITCH * (ATLAS_ROWS + 1), np.float32)


_workspace = _Workspace()


@kernel
def _place_boxes(
    places: Places, pitch: int, grids: NDArray[np.float64], areas: Areas,
    columns: int, rows: int, width: float, height: float, boxes: Boxes,
) -> None:  # fmt: skip
    """The objects' boxes in the windows at these places, which come piece by piece."""
    k = 0
    for i in range(len(boxes)):
        row, column = places[i] // (CHANNELS * pitch), places[i] % pitch
        while not (
            0 <= row - areas[k, 0] < areas[k, 3] and 0 <= column - areas[k, 1] < areas[k, 2]
        ):
            k += 1
        cell = grids[k, 2]
        boxes[i, 0] = grids[k, 0] + (column - areas[k, 1] + (columns - width) / 2) * cell
        boxes[i, 1] = grids[k, 1] + (row - areas[k, 0] + (rows - height) / 2) * cell
        boxes[i, 2], boxes[i, 3] = width * cell, height * cell


def propose(
    octaves: Octaves,
    proposers: Sequence[RefiningStage],
    sizes: Sequence[tuple[float, float]],
    threads: int = 1,
    refine: bool = True,
) -> list[Proposals]:
    """For each proposer and its range of heights, the boxes and scores of the surviving windows."""
    searches = tuple(WindowSearch(stage.window, *size) for stage, size in zip(proposers, sizes))

    def scan(atlas: Atlas) -> list[Proposals]:
        space, found = _workspace, []
        fill_areas(octaves, atlas.grids, atlas.areas, space.table)
        for stage, areas in zip(proposers, atlas.windows):
            count = stage.scan(space.table, areas, space.places, space.scores)
            places, boxes = space.places[:count], np.empty((count, 4))
            _place_boxes(places, ATLAS_PITCH, atlas.grids, areas, *stage.window, boxes)
            if refine:
                stage.refine(space.table, places, boxes)
            found.append((boxes, space.scores[:count].copy()))
        return found

    by_atlas = run_all(scan, plan_atlases(searches, *octaves.layout[0, 1:].tolist()), threads)
    parts = (zip(*found) for found in zip([_NONE] * len(proposers), *by_atlas))
    return [(np.concatenate(boxes), np.concatenate(scores)) for boxes, scores in parts]
