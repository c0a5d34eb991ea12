"""Finding objects with a boosted cascade on the channels that networks have learned.

The channels are Yang et al.'s "Convolutional Channel Features" (ICCV 2015). The proposer slides
over every cell of the scanning network's maps and rejects nearly all. The survivors are the
candidates. A few of them are also shown to the crop network, as costly features come last in Cai,
Saberian and Vasconcelos's CompACT (ICCV 2015). The verifier gives the score.
"""

from __future__ import annotations

import functools
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from detector.inference.cascade import HeightRange
from detector.inference.learned import windows
from detector.inference.learned.crops import CropNetwork
from detector.inference.learned.maps import (
    COARSEST_STRIDE,
    FIRST_CLASS,
    LEVEL_FACTOR,
    Maps,
    pyramid,
)
from detector.inference.learned.summary import BOX_CHANNELS, Summary, as_levels
from detector.inference.learned.windows import BOX_WINDOW, LEAST_LOGIT, Doubles, Indices
from detector.inference.scores import RawDetections, scores_of
from detector.inference.stage import Stage
from taylorboost.network.description import Network
from taylorboost.vision.boxes import Boxes, area, iou, merge
from taylorboost.vision.channels import Areas, Tables, table_pitch
from taylorboost.vision.groups import GROUP
from taylorboost.vision.octaves import Octaves

_USUAL_CELLS = 2700  # of an ordinary photo
_LARGE_CELLS = 18_000  # of a full HD frame
_SAME_CANDIDATE = 0.6  # IoU
_ONE_LABEL = 0.7  # the IoU from which two classes' boxes are of one object
_LAST_LEVEL = 1.2  # the coarsest level is at most so many times `largest` across
_LEVEL_OVERLAP = 0.6  # a level also takes objects down to this share of the largest before it
_CELLS_A_CANDIDATE = 16  # with the next, this bounds the time on any picture
_LEAST_CANDIDATES = 100  # that even a small picture may have
_FAINTEST_CROP = -2.6  # log-odds below which a crop could hardly lift a candidate
_CLEAR_LEAD = 3.0  # log-odds by which a sure candidate's class must lead the next one
_CROP_GROWTH = 0.7  # a power of the picture's area; twice the picture has not twice the objects
_FAINTEST_RIVAL = -3.0  # log-odds from which a box's second class is a candidate too
_CROP_LOGIT_SCALE = 0.4  # the scanning network's focal loss keeps its log-odds this much smaller


@dataclass(frozen=True)
class Geometry:
    """How the networks are shown a picture. Sizes are in the scanning network's pixels."""

    least_height: float
    """The picture is scaled so that an object of `min_size` is this tall."""
    detail: float
    """Such an object shows the networks nothing more if it is taller than this."""
    largest: float = 320.0
    """The root of the area of the largest object that one level of the pyramid finds."""
    crops: float = 6.0
    """How many candidates of an ordinary photo may be shown to the crop network."""
    sure_logit: float = 1.2
    """The log-odds from which a candidate needs no crop."""
    crop_trust: float = 0.5
    """The share of the crop network's correction that a box follows."""
    same_object: float = 0.55
    """The IoU from which the weaker of two boxes of a class is dropped."""
    part_of_object: float = 1.0
    """It is also dropped if more than this share of one lies in the other."""


class Candidates(NamedTuple):
    boxes: Boxes
    class_id: Indices
    summaries: Doubles
    """`[field of Summary, candidate]`"""
    tables: Tables
    """What the verifier's trees see of each."""

    @property
    def summary(self) -> Summary:
        return Summary(*self.summaries)


class Verifier(NamedTuple):
    """Boosted from two kinds of weak learner: lines on the summary's numbers, then trees."""

    slopes: NDArray[np.float32]
    """The lines' sum, for each of the summary's numbers."""
    trees: Stage

    def sums(self, candidates: Candidates) -> NDArray[np.float32]:
        return self.trees.score(candidates.tables, self.slopes.astype(float) @ candidates.summaries)


class _Proposals(NamedTuple):
    boxes: Boxes
    which: Indices
    """The map on which each was found."""
    logits: Doubles
    """`[box, class]`"""
    support: Doubles


class _CropResults(NamedTuple):
    """For every proposal. One without a crop has the scanning network's own box and log-odds."""

    boxes: Boxes
    logits: Doubles
    agreement: Doubles
    has_crop: Doubles


@dataclass(frozen=True, eq=False)
class LearnedCascade:
    """A `Cascade` for all its classes at once."""

    network: Network
    """The scanning network."""
    crop_network: CropNetwork | None
    classes: tuple[int, ...]
    """Which of the networks' classes this cascade finds. Several cascades may share networks."""
    geometry: Geometry
    proposer: Stage
    verifier: Verifier
    centre: float = 0.0
    spread: float = 1.0
    """These turn the verifier's sums into scores; see `scores_of`."""
    area_weight: float = 0.0
    """The rise in the verifier's sum that makes false alarms e times as rare."""

    @functools.cached_property
    def class_channels(self) -> Indices:
        return FIRST_CLASS + np.array(self.classes)

    @property
    def detail(self) -> float:
        return self.geometry.detail

    def grain(self, min_size: float) -> float:
        return COARSEST_STRIDE * min_size / self.geometry.least_height

    def scan_key(self, min_size: float) -> Hashable:
        return self.network.checksum, self._zoom(min_size), self.geometry.largest

    def _zoom(self, min_size: float) -> float:
        """Rounded, so that cascades which want nearly the same zoom share their maps."""
        return round(self.geometry.least_height / min_size, 6)

    @classmethod
    def detect_together(
        cls,
        cascades: Sequence[tuple[LearnedCascade, HeightRange]],
        octaves: Octaves,
        reduction: float,
        threads: int,
    ) -> list[RawDetections]:
        maps: dict[Hashable, Maps] = {}
        results = []
        for cascade, heights in cascades:
            key = cascade.scan_key(heights.least)
            if key not in maps:
                maps[key] = cascade.maps(octaves, cascade._zoom(heights.least), threads)
            results.append(heights.filter(cascade.find(octaves, maps[key], threads)))
        return results

    def maps(self, octaves: Octaves, zoom: float, threads: int) -> Maps:
        return pyramid(self.network, octaves, zoom, _LAST_LEVEL * self.geometry.largest, threads)

    def find(self, octaves: Octaves, maps: Maps, threads: int) -> RawDetections:
        """Every object that survives, with one label each."""
        candidates = self.candidates(octaves, maps, threads)
        sums = self.verifier.sums(candidates)
        return self.finish(candidates, sums - self.size_penalty(candidates.boxes, maps))

    def scan_table(self, maps: Maps) -> tuple[Tables, Areas]:
        """The proposer's table, and the area of each map's windows, one for each cell."""
        rows, columns = maps.layout[:, 1], maps.layout[:, 2]
        ends = (rows + 3).cumsum()
        tops = ends - rows - 3
        areas = np.column_stack([tops, 0 * rows, columns, rows])
        # Spare rows, because the last vector of windows reads past the end of its own.
        shape = ends[-1] + 1, windows.SCAN_CHANNELS, table_pitch(int(columns[0]) + 2)
        table = np.zeros(shape, np.uint16)
        windows.fill_scan_table(maps.cells, maps.layout, self.class_channels, areas, table)
        windows.integrate(table, tops, rows + 2)
        return table, areas

    def cell_boxes(
        self, maps: Maps, which: Indices, rows: Indices, columns: Indices
    ) -> tuple[Boxes, Doubles, NDArray[np.bool_]]:
        """These cells' boxes and best log-odds, and which boxes are of their level's sizes."""
        boxes, logits = np.empty((len(which), 4)), np.empty(len(which))
        windows.read_boxes(*maps, self.class_channels, which, rows, columns, boxes, logits)
        level = maps.layout[which, 3]
        largest = self.geometry.largest * maps.pixel_size * LEVEL_FACTOR**level
        sizes = np.sqrt(area(boxes)) / largest
        is_not_small = (level == 0) | (sizes > _LEVEL_OVERLAP / LEVEL_FACTOR)
        return boxes, logits, is_not_small & ((level == maps.layout[-1, 3]) | (sizes < 1))

    def _propose(self, maps: Maps) -> _Proposals:
        """One box for each group of windows that pass the proposer, best first."""
        table, areas = self.scan_table(maps)
        places, sums = np.empty(len(maps.cells), np.int64), np.empty(len(maps.cells) + GROUP, "f")
        count = self.proposer.scan(table, areas, places, sums)
        rows, columns = np.divmod(places[:count], table[0].size)
        which = areas[:, 0].searchsorted(rows, "right") - 1
        boxes, logits, fits = self.cell_boxes(maps, which, rows - areas[which, 0], columns)
        kept, boxes = merge(boxes[fits], np.exp(2 * logits[fits]), _SAME_CANDIDATE)
        most = max(len(maps.cells) // _CELLS_A_CANDIDATE, _LEAST_CANDIDATES)
        which, boxes = which[fits][kept[:most]], boxes[:most]
        voted, support = np.empty_like(boxes), np.empty(len(boxes))
        peaks = np.full((len(boxes), len(self.classes)), LEAST_LOGIT)
        windows.vote(*maps, self.class_channels, which, boxes, voted, peaks, support)
        return _Proposals(voted, which, peaks, support)

    def _wanting_crops(self, maps: Maps, logits: Doubles) -> Indices:
        """The strongest proposals that are neither faint nor sure."""
        ranked = np.sort(logits, axis=1)
        best = ranked[:, -1]
        is_sure = best > self.geometry.sure_logit
        if len(self.classes) > 1:
            is_sure &= best - ranked[:, -2] > _CLEAR_LEAD
        photos = max(len(maps.cells) / _USUAL_CELLS, 1)
        most = round(self.geometry.crops * photos**_CROP_GROWTH)
        return np.flatnonzero((best > _FAINTEST_CROP) & ~is_sure)[:most]

    def _crop(self, octaves: Octaves, maps: Maps, found: _Proposals, threads: int) -> _CropResults:
        count = len(found.boxes)
        results = _CropResults(
            found.boxes.copy(), found.logits.copy(), np.ones(count), np.zeros(count)
        )
        if self.crop_network and len(chosen := self._wanting_crops(maps, found.logits)):
            before = found.boxes[chosen]
            after, logits = self.crop_network.judge(octaves, before, threads)
            results.boxes[chosen] += self.geometry.crop_trust * (after - before)
            results.logits[chosen] = _CROP_LOGIT_SCALE * logits[:, self.classes]
            results.agreement[chosen] = iou(before, after)
            results.has_crop[chosen] = 1
        return results

    def candidates(self, octaves: Octaves, maps: Maps, threads: int) -> Candidates:
        """Each proposed box as its likeliest class, and as the next if that is not faint."""
        proposals = self._propose(maps)
        crops = self._crop(octaves, maps, proposals, threads)
        joint = (proposals.logits + crops.logits) / 2
        ranked = (-joint).argsort(axis=1, kind="stable")[:, :2]
        box = np.arange(len(joint)).repeat(ranked.shape[1])
        class_id, rival = ranked.ravel(), ranked[:, ::-1].ravel()
        kept = (class_id == ranked[box, 0]) | (joint[box, class_id] > _FAINTEST_RIVAL)
        box, class_id, rival = box[kept], class_id[kept], rival[kept]
        boxes, scan_logit = crops.boxes[box], proposals.logits[box, class_id]
        joint_logit, crowding = joint[box, class_id], np.zeros((2, len(box)))
        windows.compare_with_stronger(boxes, class_id, joint_logit, boxes[:, 1].argsort(), crowding)
        summary = Summary(
            scan_logit=scan_logit,
            scan_lead=scan_logit - proposals.logits[box, rival],
            log_height=np.log1p(boxes[:, 3] / maps.cell_sizes[0]),
            log_aspect=np.log(boxes[:, 2] / boxes[:, 3]),
            class_share=class_id / len(self.classes),
            crop_agreement=crops.agreement[box],
            has_crop=crops.has_crop[box],
            crop_gain=crops.logits[box, class_id] - scan_logit,
            joint_logit=joint_logit,
            joint_lead=joint_logit - joint[box, rival],
            log_support=np.log(proposals.support[box]) - 2 * proposals.logits.max(axis=1)[box],
            overlap=crowding[0],
            nesting=crowding[1],
            best_in_picture=joint.max(axis=0, initial=LEAST_LOGIT)[class_id],
        )
        summaries = np.array(summary)
        shape = len(box), BOX_WINDOW.rows + 1, BOX_CHANNELS, table_pitch(BOX_WINDOW.columns)
        tables = np.zeros(shape, np.uint16)
        windows.fill_box_tables(
            *maps,
            self.class_channels,
            proposals.which[box],
            boxes,
            class_id,
            as_levels(summaries),
            tables,
        )
        tops, heights = np.arange(len(box)) * shape[1], np.full(len(box), BOX_WINDOW.rows)
        windows.integrate(tables.reshape(-1, *shape[2:]), tops, heights)
        return Candidates(boxes, class_id, summaries, tables)

    def extra_places(self, boxes: Boxes, maps: Maps) -> Doubles:
        """How many times more places this picture has for such boxes than a full HD frame; or 1."""
        small = 2 * self.geometry.least_height * maps.pixel_size
        places = np.minimum(small / boxes[:, 3], 1) ** 2 * (len(maps.cells) / _LARGE_CELLS)
        return np.maximum(places, 1)

    def size_penalty(self, boxes: Boxes, maps: Maps) -> Doubles:
        """A large picture has more places for a false alarm, so its small boxes need more."""
        return self.area_weight * np.log(self.extra_places(boxes, maps))

    def finish(self, candidates: Candidates, sums: NDArray) -> RawDetections:
        """Score the candidates that the verifier kept, and suppress all but each object's best."""
        kept = sums > -np.inf
        scores = scores_of(sums[kept], self.centre, self.spread)
        detections = RawDetections(candidates.boxes[kept], scores, candidates.class_id[kept])
        if len(self.classes) > 1:
            detections = detections.suppressed(_ONE_LABEL)
        geometry = self.geometry
        return detections.suppressed(geometry.same_object, geometry.part_of_object, by_class=True)
