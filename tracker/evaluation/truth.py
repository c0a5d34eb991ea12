"""A clip's true boxes."""

from __future__ import annotations

import logging
from pathlib import Path

import numpy as np

from taylorboost.storage.columns import Columns
from taylorboost.storage.files import PathLike
from taylorboost.storage.tables import is_number, read_rows, to_number
from taylorboost.vision.boxes import Boxes

log = logging.getLogger(__name__)

NO_BOX = "the truth has no box for any frame of the clip"
_OTB_NAME = "groundtruth_rect"  # of a file whose pixels count from 1
_LEAST_NUMBERS = 3  # in a row of truth; a first row with fewer is a header or a title
_LARGEST_VALUE = 1e7  # pixels; a larger number stands for no box


def find_truth(clip: PathLike) -> Path | None:
    """Beside the clip or, for a folder of frames, inside it too."""
    path = Path(clip).absolute()
    shared = "groundtruth.txt", f"{_OTB_NAME}.txt"
    places = [(path.parent, [f"{path.stem}.txt", *shared])]
    if path.is_dir():
        places.insert(0, (path, [*shared]))
    for folder, names in places:
        present = {file.name.lower(): file for file in folder.glob("*.[tT][xX][tT]")}
        for name in names:
            if name.lower() in present:
                return present[name.lower()]
    return None


def read_truth(path: PathLike) -> Boxes:
    """One 0-based box a frame, NaN where the object is absent. Polygons give their bounds."""
    boxes, header = list[list[float]](), Columns([], str(path))
    for line, cells in read_rows(path, 4):
        is_text = sum(is_number(cell) for cell in cells if cell) < _LEAST_NUMBERS
        if is_text and not boxes and not header.has_box:
            header = Columns(cells, str(path))
        elif cells != header.header and not header.is_remark(cells):
            boxes.append(_box(cells, header, f"{path}, line {line}"))
    if not boxes:
        raise ValueError(f"{path}: holds no boxes")
    truth = np.array(boxes)
    is_box = (truth[:, 2:] > 0).all(axis=1) & (np.abs(truth) < _LARGEST_VALUE).all(axis=1)
    truth[~is_box] = np.nan
    if Path(path).name.lower().startswith(_OTB_NAME):
        truth[:, :2] -= 1
    absence = Path(path).with_name("absence.label")  # GOT-10k
    if absence.is_file() and len(flags := read_rows(absence, 1)) == len(truth):
        truth[[cells != ["0"] for _, cells in flags]] = np.nan
    return truth


def _box(cells: list[str], header: Columns, where: str) -> list[float]:
    if header.has_box:
        return [*header.box(cells, where)]
    values = [to_number(cell, where) for cell in cells if cell]
    if len(values) == 4:
        return values
    if len(values) == 8:
        low = np.min(corners := np.reshape(values, (4, 2)), axis=0)
        high = corners.max(axis=0)
        return [*low, *(high - low)]
    if np.isnan(values).all():
        return [np.nan] * 4
    raise ValueError(
        f"{where}: expected x,y,w,h or a polygon's 8 numbers, not {len(values)} numbers"
    )


def truth_at(truth: Boxes, number: int) -> Boxes:
    """The box of this frame, which is NaN past the truth's end."""
    return truth[number] if number < len(truth) else np.full(4, np.nan)


def check_length(truth: Boxes, frames: int, path: PathLike) -> None:
    if len(truth) != frames:
        scored = min(len(truth), frames)
        log.warning(
            "%s has %d rows for %d frames; the first %d are scored",
            path,
            len(truth),
            frames,
            scored,
        )
