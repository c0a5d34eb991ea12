"""What has moved in the search window since the last frame, apart from the camera.

It singles out an object whose appearance changes fast, or that is too small to have any (as in
Viola, Jones and Snow, ICCV 2003). Boosting finds out what it is worth in each clip.
"""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from taylorboost.compute import simd
from taylorboost.compute.jit import kernel
from taylorboost.compute.matrices import WIDTH, Floats
from taylorboost.vision.channels import GREY, Tables
from tracker.single.appearance.features import CELLS, RIM, SPAN, Grid

_NOISE = 1.2  # grey levels of change that count as half a motion in a still window
_CLUTTER = 3.0  # times the window's mean change, which is added to that
_RIM_CELLS = 2 * RIM
_SPAN_CELLS = 2 * SPAN
_SHIFTS = 2 * _RIM_CELLS - 1  # of the camera that are tried along each axis, a cell apart
_ROW_STEP = 3  # block matching reads every third row
_TINY = 1e-3  # keeps a divisor above zero


class GreyWindow(NamedTuple):
    """A window's grey cells, and the matrix that takes them to pixels of the frame."""

    cells: NDArray[np.uint8]
    to_frame: NDArray[np.float64]

    @classmethod
    def of(cls, table: Tables, grid: Grid) -> GreyWindow:
        x, y, x_by_column, y_by_column, x_by_row, y_by_row = grid.tolist()
        to_frame = np.array([[x_by_column, x_by_row, x], [y_by_column, y_by_row, y], [0, 0, 1]])
        row_sums = table[1:CELLS, GREY] - table[: CELLS - 1, GREY]
        return cls((row_sums[:, 1:] - row_sums[:, :-1]).astype(np.uint8), to_frame)


@kernel
def _match_blocks(old: Floats, new: Floats, costs: Floats) -> None:
    """Each shift's absolute differences. The middle ninth, where the object is, does not count."""
    pitch = old.shape[1]
    for dy in range(_SHIFTS):
        for dx in range(_SHIFTS):
            total = simd.full(np.float32(0), WIDTH)
            for row in range(0, _SPAN_CELLS, _ROW_STEP):
                is_middle_third = row // WIDTH == 1
                for column in range(0, _SPAN_CELLS, 2 * WIDTH if is_middle_third else WIDTH):
                    at = (row + _RIM_CELLS - 1) * pitch + column + _RIM_CELLS - 1
                    shifted = simd.load(old, (row + dy) * pitch + column + dx, WIDTH)
                    total += simd.absolute(simd.load(new, at, WIDTH) - shifted)
            costs[dy, dx] = simd.total(total)


def _subpixel_minimum(before: float, at: float, after: float) -> float:
    """How far from the middle one the V through three costs has its tip."""
    return 0.5 * (before - after) / (max(before, after) - min(before, at, after) + _TINY)


def _warped(cells: Floats, matrix: NDArray, size: tuple[int, ...]) -> NDArray:
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(cells, matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)


def motion_map(before: GreyWindow, now: GreyWindow) -> Floats:
    """From 0 to 1, for each point of the part of the window that the classifier judges."""
    _, from_frame = cv2.invert(before.to_frame)
    to_old = (from_frame @ now.to_frame)[:2]
    old, new = before.cells.astype(np.float32), now.cells.astype(np.float32)
    costs = np.empty((_SHIFTS, _SHIFTS), np.float32)
    _match_blocks(_warped(old, to_old, old.shape), new, costs)
    row, column = divmod(int(costs[1:-1, 1:-1].argmin()), _SHIFTS - 2)
    row, column = row + 1, column + 1  # of the least cost that has neighbours all round
    left = column + 1 + _subpixel_minimum(*costs[row, column - 1 : column + 2].tolist())
    top = row + 1 + _subpixel_minimum(*costs[row - 1 : row + 2, column].tolist())
    to_old[:, 2] = to_old @ (left, top, 1)
    judged = slice(_RIM_CELLS, _RIM_CELLS + _SPAN_CELLS)
    change = np.abs(new[judged, judged] - _warped(old, to_old, (_SPAN_CELLS, _SPAN_CELLS)))
    change /= change + (_NOISE + _CLUTTER * cv2.mean(change)[0])
    return cv2.blur(change, (3, 3))[1::2, 1::2]
