"""What is patched in one picture, and leaving out the patches of someone who is to be kept."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from detector.hiding.corrections import Correction
from detector.hiding.doubts import Doubt, uncovered, worst_of
from detector.hiding.findings import Findings, Hints
from taylorboost.storage.records import Record, rounded
from taylorboost.vision.boxes import Boxes, area, around, as_boxes, centres, iou
from taylorboost.vision.drawing import patches_over

log = logging.getLogger(__name__)

_OWN_MIDDLE = 0.8  # share of a kept face's sides, in which the centre of a patch of its own lies
_LARGEST_OWN = 9.0  # the area of such a patch, over the face's
_FOREHEAD = 0.55  # share of the face's height by which the head hides what lies above that middle
_LARGEST_PART = 0.25  # the area of a patch of its own there, over the face's
_MEANT = 0.3  # IoU from which a box was drawn round one face, and not round its person


class Patched(NamedTuple):
    """One picture, or one frame."""

    frame: int
    boxes: Boxes
    """Of what is hidden. Each patch is its box with a rim."""
    kept: Boxes
    """Of what is left visible on request."""
    doubt: Doubt | None

    @classmethod
    def of(
        cls,
        frame: int,
        *,
        found: Boxes,
        added: Boxes,
        kept: Boxes,
        hints: Iterable[Hints],
        own_doubts: Iterable[Hints] = (),
    ) -> Patched:
        """What the user `added` is always hidden. `hints` count only where no patch lies."""
        is_own = are_of(found, kept)
        boxes = np.vstack([found[~is_own], added])
        open_hints = [uncovered(each, np.vstack([boxes, kept])) for each in hints]
        return cls(frame, boxes, kept, worst_of([*open_hints, *own_doubts]))

    @property
    def patches(self) -> Boxes:
        """The areas that are blurred."""
        return patches_over(self.boxes)

    def record(self) -> Record:
        return {"patches": list(map(rounded, self.patches)), "kept": list(map(rounded, self.kept))}


def patched_photo(findings: Findings, added: Boxes, to_keep: Sequence[Correction]) -> Patched:
    found = findings.to_hide.merged()
    chosen = (chosen_by(each, found.boxes, found.sureness >= 1) for each in to_keep)
    kept = found.boxes[[index for index in chosen if index is not None]]
    boxes = findings.to_hide.boxes
    return Patched.of(0, found=boxes, added=added, kept=kept, hints=findings.hints)


def chosen_by(keep: Correction, faces: Boxes, is_sure: NDArray[np.bool_]) -> int | None:
    """The one face that a box means, be it round the face or the person. The best come first."""
    [box] = as_boxes(keep.box)
    inside = np.flatnonzero(is_sure & _centres_in(faces, box))
    overlaps = iou(faces, box)
    if len(inside) and are_of(faces[inside], faces[inside[:1]]).all():
        return int(inside[0])
    if len(meant := np.flatnonzero(overlaps > _MEANT)) and are_of(faces[meant], box[None]).all():
        return int(meant[0])
    if len(inside):
        raise ValueError(f"a box of {keep.origin} holds several faces; draw it round one face")
    log.warning("a box of %s holds no face that was found, so it keeps nothing", keep.origin)
    return None


def _centres_in(boxes: Boxes, outer: Boxes) -> NDArray[np.bool_]:
    return np.asarray((np.abs(centres(boxes) - centres(outer)) <= outer[..., 2:] / 2).all(axis=-1))


def are_of(boxes: Boxes, faces: Boxes) -> NDArray[np.bool_]:
    """Which boxes show one of these faces, or a part of it."""
    middles = around(centres(faces), _OWN_MIDDLE * faces[:, 2:])
    foreheads = middles - np.outer(_FOREHEAD * faces[:, 3], (0, 1, 0, 0))
    areas = area(boxes)[:, None] / area(faces)
    is_on_face = _centres_in(boxes[:, None], middles) & (areas < _LARGEST_OWN)
    is_on_forehead = _centres_in(boxes[:, None], foreheads) & (areas < _LARGEST_PART)
    return np.asarray((is_on_face | is_on_forehead).any(axis=1))
