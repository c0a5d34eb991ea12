"""Detecting in a fixed camera's frames: only where they changed, and now and then all over."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from detector.detector import Detections
from taylorboost.media.images import Image
from taylorboost.vision.boxes import Boxes, area, around, as_boxes, centres, iou, pixels_under
from taylorboost.vision.flow import Thumbnail
from tracker.multiple.linking.pairing import overlapping
from tracker.multiple.tracks import as_detections, joined

_CHANGE = 10  # grey levels by which a smoothed pixel of the thumbnail must differ
_WHOLE_EVERY = 50  # scans
_MOST_CHANGED = 0.3  # share of the pixels, above which the whole frame is scanned
_MOST_SCANNED = 0.6  # share of the frame in regions, above which it is too
_REGION_COST = 0.02  # of one more region, as a share of the whole frame
_JOINING = 0.25  # least heights, within which changed pixels form one blob
_LEAST_BLOB = 0.125  # least heights; smaller blobs are noise
_LEAST_CORE = 0.7  # least heights, that a changed part is taken to span
_CONTEXT = 0.3  # that is scanned around it, in its longer side
_SURROUND = 1.2  # more that is scanned around it, in least heights
_STEADY = 6  # scans in a row that must show a detection before it is kept unseen
_SAME_OBJECT = 0.4  # IoU of its boxes in two scans


class _Region(NamedTuple):
    """In the thumbnail."""

    box: Boxes
    core: NDArray[np.bool_]
    """Where the centre of a detection must lie to count."""


class Scanner:
    """Keeps what it found where nothing has changed since, so whoever stands still is kept.

    It takes frames of one size, with objects of at least `least_size` pixels. Regions start and
    end at multiples of the detector's `grain`, so that it samples them as it does the whole.
    """

    def __init__(self, least_size: float, grain: float) -> None:
        self._least_size, self._grain = least_size, grain
        self._scanned: np.ndarray = np.zeros((0, 0), np.uint8)
        """Each part of the thumbnail, as it was when that part was last scanned."""
        self._partial_scans = _WHOLE_EVERY
        self._found = as_detections([])
        self._streaks = np.zeros(0, np.int64)
        """For each detection, how many scans in a row have shown it."""

    def scan(
        self,
        detect: Callable[[Image], Detections],
        image: Image,
        thumbnail: Thumbnail,
        expected: Boxes,
    ) -> Detections:
        """The objects in the next frame. Those that are `expected` are never cut by a region."""
        grey, zoom = np.asarray(cv2.blur(thumbnail.grey, (2, 2))), np.tile(thumbnail.zoom, 2)
        is_due = self._partial_scans >= _WHOLE_EVERY
        regions = None if is_due else self._changed_regions(grey, zoom, expected)
        if regions is None:
            self._scanned, self._partial_scans = grey, 0
            return self._renew([detect(image)], np.ones(len(self._found), bool))
        self._partial_scans += 1
        parts, is_stale = [], np.zeros(len(self._found), bool)
        for box, core in regions:
            self._scanned[pixels_under(box)] = grey[pixels_under(box)]
            rows, columns = pixels_under(self._on_grain(box / zoom))
            found = detect(image[rows, columns])
            corner = np.array([columns.start, rows.start, 0, 0])
            found = dataclasses.replace(found, boxes=found.boxes + corner)
            parts.append(found[_centred_in(core, found.boxes * zoom)])
            is_stale |= _centred_in(core, self._found.boxes * zoom)
        return self._renew(parts, is_stale)

    def _renew(self, parts: list[Detections], is_stale: NDArray[np.bool_]) -> Detections:
        """New detections take the place of the stale ones."""
        streaks = [1 + self._streaks_at(part.boxes) for part in parts]
        self._streaks = np.hstack([*streaks, self._streaks[~is_stale]])
        self._found = joined([*parts, self._found[~is_stale]])
        return self._found

    def _streaks_at(self, boxes: Boxes) -> NDArray[np.int64]:
        rows, columns, _ = overlapping(boxes, self._found.boxes)
        is_same = iou(boxes[rows], self._found.boxes[columns]) > _SAME_OBJECT
        streaks = np.zeros(len(boxes), np.int64)
        np.maximum.at(streaks, rows[is_same], self._streaks[columns[is_same]])
        return streaks

    def _on_grain(self, box: Boxes) -> Boxes:
        low, high = np.floor(box[:2] / self._grain), np.ceil((box[:2] + box[2:]) / self._grain)
        return np.rint(np.r_[low, high - low] * self._grain)

    def _changed_regions(
        self, grey: np.ndarray, zoom: Boxes, expected: Boxes
    ) -> list[_Region] | None:
        """None if the whole frame is as quick to scan."""
        changed = (cv2.absdiff(grey, self._scanned) > _CHANGE).astype(np.uint8)
        if cv2.countNonZero(changed) > _MOST_CHANGED * changed.size:
            return None
        least = self._least_size * zoom[1]
        known = np.vstack([self._found.boxes, expected])
        # Noise alone can make a detection, and one that is kept would pass for a steady object.
        unsettled = [
            box
            for box, streak in zip(known * zoom, self._streaks_at(known))
            if streak < _STEADY or changed[pixels_under(box)].any()
        ]
        joining = 2 * (round(_JOINING * least) // 2) + 1
        _, blobs = _outlines(cv2.dilate(changed, np.ones((joining, joining), np.uint8)))
        blobs = blobs[blobs[:, 2:].max(axis=1) > joining + _LEAST_BLOB * least]
        cores = np.vstack([as_boxes(unsettled), blobs])
        sides = np.maximum(cores[:, 2:], _LEAST_CORE * least)
        sides += _CONTEXT * sides.max(axis=1, keepdims=True) + _SURROUND * least
        outlines, boxes = _outlines(_mask_of(around(centres(cores), sides), grey.shape))
        if area(boxes).sum() / grey.size + _REGION_COST * len(boxes) > _MOST_SCANNED:
            return None
        is_core = _mask_of(cores, grey.shape)
        insides = (cv2.fillPoly(np.zeros_like(is_core), [each], 1) for each in outlines)
        return [
            _Region(box, np.logical_and(is_core, inside)) for box, inside in zip(boxes, insides)
        ]


def _outlines(mask: np.ndarray) -> tuple[Sequence[np.ndarray], Boxes]:
    """Of the connected parts of a mask, with the box of each."""
    outlines, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return outlines, as_boxes([cv2.boundingRect(each) for each in outlines])


def _mask_of(boxes: Boxes, shape: tuple[int, ...]) -> NDArray[np.uint8]:
    mask = np.zeros(shape, np.uint8)
    corners = np.hstack([np.floor(boxes[:, :2]), np.ceil(boxes[:, :2] + boxes[:, 2:])])
    for left, top, right, bottom in corners.clip(min=0).astype(int).tolist():
        mask[top:bottom, left:right] = 1
    return mask


def _centred_in(mask: np.ndarray, boxes: Boxes) -> NDArray[np.bool_]:
    columns, rows = centres(boxes).astype(int).clip(0, np.subtract(mask.shape[::-1], 1)).T
    return mask[rows, columns]
