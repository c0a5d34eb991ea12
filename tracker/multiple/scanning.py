"""Detecting in a fixed camera's frames: only where they changed, and now and then all over."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

import cv2
import numpy as np

from detector.detector import Detections
from taylorboost.media.images import Image
from taylorboost.vision.boxes import Boxes, area, around, centres, iou, pixels_under
from taylorboost.vision.flow import Sketch
from tracker.multiple.linking.pairing import overlapping
from tracker.multiple.tracks import as_detections

_CHANGE = 10  # grey levels, of a sketch's smoothed pixel
_WHOLE_EVERY = 50  # scans
_CONTEXT, _SURROUND = 0.3, 1.2  # around a change: in its longer side, and in the least size
_CALL_COST = 0.02  # of one more region, as a share of the whole frame
_WORTHWHILE = 0.6
_LOOKS, _SAME = 6, 0.4  # a find is looked at so often before it is kept unseen; IoU


class Scanner:
    """Keeps what it found where nothing has changed since, so whoever stands still is kept.

    `detect` finds the objects of a picture, which are at least `least_size` pixels tall.
    Regions start and end at multiples of its `grain`, so that it samples them as in the whole.
    """

    def __init__(
        self, detect: Callable[[Image], Detections], least_size: float, grain: float
    ) -> None:
        self._detect, self._least_size, self._grain = detect, least_size, grain
        self._scanned: np.ndarray = np.zeros((0, 0), np.uint8)
        """Each part of the sketch, as it was when that part was last scanned."""
        self._partial_scans = 0
        self._found = as_detections([])
        self._looks = np.zeros(0, np.int64)
        """For each find, how many scans in a row have shown it."""

    def scan(self, image: Image, sketch: Sketch, expected: Boxes) -> Detections:
        """The objects in the next frame. Those that are `expected` are never cut by a region."""
        grey, zoom = np.asarray(cv2.blur(sketch.grey, (2, 2))), np.tile(sketch.zoom, 2)
        is_due = self._partial_scans >= _WHOLE_EVERY or grey.shape != self._scanned.shape
        regions = None if is_due else self._changed_regions(grey, zoom, expected)
        if regions is None:
            self._scanned, self._partial_scans = grey, 0
            return self._renew([self._detect(image)], np.ones(len(self._found), bool))
        self._partial_scans += 1
        parts, stale = [], np.zeros(len(self._found), bool)
        for region, core in regions:
            self._scanned[pixels_under(region)] = grey[pixels_under(region)]
            rows, columns = pixels_under(self._on_grain(region / zoom))
            found = self._detect(image[rows, columns])
            found = dataclasses.replace(
                found, boxes=found.boxes + np.r_[columns.start, rows.start, 0, 0]
            )
            parts.append(found[_centred_in(core, found.boxes * zoom)])
            stale |= _centred_in(core, self._found.boxes * zoom)
        return self._renew(parts, stale)

    def _renew(self, parts: list[Detections], stale: np.ndarray) -> Detections:
        """New finds take the place of the stale ones."""
        looks = [1 + self._looks_at(part.boxes) for part in parts]
        parts, self._looks = [*parts, self._found[~stale]], np.hstack([*looks, self._looks[~stale]])
        self._found = Detections(*map(np.concatenate, zip(*(vars(p).values() for p in parts))))
        return self._found

    def _looks_at(self, boxes: Boxes) -> np.ndarray:
        rows, columns, _ = overlapping(boxes, self._found.boxes)
        is_same = iou(boxes[rows], self._found.boxes[columns]) > _SAME
        looks = np.zeros(len(boxes), np.int64)
        np.maximum.at(looks, rows[is_same], self._looks[columns[is_same]])
        return looks

    def _on_grain(self, box: Boxes) -> Boxes:
        low, high = np.floor(box[:2] / self._grain), np.ceil((box[:2] + box[2:]) / self._grain)
        return np.rint(np.r_[low, high - low] * self._grain)

    def _changed_regions(
        self, grey: np.ndarray, zoom: Boxes, expected: Boxes
    ) -> list[tuple[Boxes, np.ndarray]] | None:
        """In the sketch: each box to scan, and a mask of where its finds count. None for all."""
        changed = (cv2.absdiff(grey, self._scanned) > _CHANGE).astype(np.uint8)
        if cv2.countNonZero(changed) > 0.3 * changed.size:
            return None
        least = self._least_size * zoom[1]
        known = np.vstack([self._found.boxes, expected])
        # Noise alone can make or break a find, and one that is kept would pass for a steady object.
        looked = zip(known * zoom, self._looks_at(known))
        touched = [box for box, n in looked if n < _LOOKS or changed[pixels_under(box)].any()]
        gap = np.ones((max(round(least / 4), 1) | 1,) * 2, np.uint8)
        blobs = _bounds(cv2.dilate(changed, gap))[1]
        cores, wanted = np.zeros(grey.shape, bool), np.zeros_like(grey)
        for box in (*touched, *blobs[blobs[:, 2:].max(axis=1) > len(gap) + least / 8]):
            cores[pixels_under(box)] = True
            sides = np.maximum(box[2:], 0.7 * least)
            sides += _CONTEXT * sides.max() + _SURROUND * least
            wanted[pixels_under(around(centres(box), sides))] = 1
        labels, regions = _bounds(wanted)
        if area(regions).sum() / grey.size + _CALL_COST * len(regions) > _WORTHWHILE:
            return None
        return [(box, cores & (labels == label)) for label, box in enumerate(regions, 1)]


def _bounds(mask: np.ndarray) -> tuple[np.ndarray, Boxes]:
    """The connected parts of a mask, numbered from 1, and the box of each."""
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(mask)
    return labels, statistics[1:, :4].astype(float)


def _centred_in(mask: np.ndarray, boxes: Boxes) -> np.ndarray:
    columns, rows = centres(boxes).astype(int).clip(0, np.subtract(mask.shape[::-1], 1)).T
    return mask[rows, columns]
