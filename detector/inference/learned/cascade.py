"""Finding objects with boosted Haar features of learned channels.

The channels are Yang et al.'s "Convolutional Channel Features" (ICCV 2015). The proposer slides
over every cell of them and rejects nearly all. Doubtful survivors get a second, closer look from
the network, as costly features come last in Cai, Saberian and Vasconcelos's CompACT (ICCV 2015).
The verifier gives the score.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from detector.inference.learned import windows
from detector.inference.learned.maps import LEVEL_FACTOR, STRIDE, Maps, pyramid
from detector.inference.learned.windows import BOX_WINDOW, LEAST_LOGIT, LOGIT_LEVELS, Indices
from detector.inference.scores import Finds, scores_of, vote_weights
from detector.inference.stage import Stage
from taylorboost.compute.threads import run_all, spans
from taylorboost.vision.boxes import Boxes, area, centres, iou, merge
from taylorboost.vision.channels import Areas, Tables, table_pitch
from taylorboost.vision.groups import GROUP
from taylorboost.vision.network import Network
from taylorboost.vision.octaves import Octaves

SUMMARY_CHANNELS = 8
BOX_CHANNELS = SUMMARY_CHANNELS + 2 * windows.LOOK_CHANNELS
_USUAL_CELLS, _LARGE_CELLS = 4000, 18_000  # of an ordinary photo, and of a full HD frame
_SAME_CANDIDATE, _SAME_OBJECT, _PART_OF_OBJECT, _ONE_LABEL = 0.6, 0.45, 0.9, 0.7
_LEVEL_OVERLAP = 0.6  # a level also takes objects down to this share of the largest before it
_DOUBT, _DOUBT_REACH = -0.8, 2.5  # the log-odds that a second look helps most, and how far around
_CELLS_A_CANDIDATE, _LEAST_CANDIDATES = 16, 100  # bound the time on any picture
_LOOKS_AT_ONCE = 8


class Geometry(NamedTuple):
    """How the network is shown a picture. Sizes are in its own pixels."""

    least_height: float
    """The picture is scaled so that an object of `min_size` is this tall."""
    largest: float
    """The root of the area of the largest object that one level finds."""
    look_size: float
    """The same of an object in its second look..."""
    look_side: int
    """...which is a square of this side."""
    looks: float
    """The most second looks in an ordinary photo."""
    mirror: bool
    """Whether the second look is at the mirror image."""


class Candidates(NamedTuple):
    boxes: Boxes
    class_id: Indices
    tables: Tables
    """What the verifier sees of each."""


@dataclass(frozen=True, eq=False)
class LearnedCascade:
    network: Network
    first: int
    """Where this cascade's channels start among the network's outputs."""
    classes: int
    geometry: Geometry
    proposer: Stage
    verifier: Stage
    centre: float = 0.0
    spread: float = 1.0
    area_weight: float = 0.0
    """The rise in the verifier's sum that makes false alarms e times as rare."""

    def maps(self, octaves: Octaves, zoom: float, threads: int) -> Maps:
        return pyramid(self.network, octaves, zoom, 1.2 * self.geometry.largest, threads)

    def find(self, octaves: Octaves, maps: Maps, threads: int) -> Finds:
        """Every object that survives, with one label each."""
        candidates = self.candidates(octaves, maps, threads)
        return self.finish(candidates, self.verifier.score(candidates.tables), maps)

    def scan_table(self, maps: Maps) -> tuple[Tables, Areas]:
        """The proposer's table, and the area of each map's windows, one for each cell."""
        _, rows, columns = maps.layout.T
        ends = (rows + 3).cumsum()
        areas = np.column_stack([ends - rows - 3, 0 * rows, columns, rows])
        # Spare rows, because the last vector of windows reads past the end of its own.
        shape = ends[-1] + 1, windows.SCAN_CHANNELS, table_pitch(int(columns[0]) + 2)
        table = np.zeros(shape, np.uint16)
        windows.fill_scan_table(*maps[:2], self.first, self.classes, areas, table)
        windows.integrate(table, ends - rows - 3, rows + 2)
        return table, areas

    def cell_boxes(
        self, maps: Maps, level: Indices, rows: Indices, columns: Indices
    ) -> tuple[Boxes, NDArray[np.float64], NDArray[np.bool_]]:
        """These cells' boxes and best log-odds, and which boxes are of their level's sizes."""
        boxes, logits = np.empty((len(level), 4)), np.empty(len(level))
        windows.read_boxes(*maps, self.first, self.classes, level, rows, columns, boxes, logits)
        sizes = np.sqrt(area(boxes)) * STRIDE / maps.grids[level, 3] / self.geometry.largest
        is_not_small = (level == 0) | (sizes > _LEVEL_OVERLAP / LEVEL_FACTOR)
        return boxes, logits, is_not_small & ((level == len(maps.layout) - 1) | (sizes < 1))

    def _propose(self, maps: Maps) -> tuple[Indices, Boxes]:
        """The level and the box of each group of windows that pass the proposer, best first."""
        table, areas = self.scan_table(maps)
        places, sums = np.empty(len(maps.cells), np.int64), np.empty(len(maps.cells) + GROUP, "f")
        count = self.proposer.scan(table, areas, places, sums)
        most = max(len(maps.cells) // _CELLS_A_CANDIDATE, _LEAST_CANDIDATES)
        rows, columns = np.divmod(places[:count], table[0].size)
        level = areas[:, 0].searchsorted(rows, "right") - 1
        boxes, logits, fits = self.cell_boxes(maps, level, rows - areas[level, 0], columns)
        kept, boxes = merge(boxes[fits], np.exp(2 * logits[fits]), _SAME_CANDIDATE)
        return level[fits][kept[:most]], boxes[:most]

    def _vote(self, maps: Maps, which: Indices, boxes: Boxes) -> tuple[Boxes, NDArray[np.float64]]:
        voted, peaks = np.empty_like(boxes), np.full((len(boxes), self.classes), LEAST_LOGIT)
        windows.vote(*maps, self.first, self.classes, which, boxes, voted, peaks)
        return voted, peaks

    def _look_again(self, octaves: Octaves, maps: Maps, boxes: Boxes, threads: int) -> Maps:
        """The maps, followed by one of each box at the size that the network knows best."""
        side, size = self.geometry.look_side, self.geometry.look_size
        step = np.maximum(np.sqrt(area(boxes)) / size, boxes[:, 2:].max(axis=1) / (0.85 * side))
        steps = step[:, None] * (-1 if self.geometry.mirror else 1, 1)
        grids = np.hstack([centres(boxes) - steps * (side / 2), steps])
        runs = run_all(
            lambda run: self.network.run(octaves, grids[slice(*run)], side, side)[0],
            spans(len(grids), -(-len(grids) // _LOOKS_AT_ONCE)),
            threads,
        )
        looks = Maps.of([each for run in runs for each in run], grids)
        looks.layout[:, 0] += len(maps.cells)
        return Maps._make(np.vstack([maps[i], looks[i]]) for i in range(len(maps)))

    def candidates(self, octaves: Octaves, maps: Maps, threads: int) -> Candidates:
        """Each proposed box as its likeliest class, and as the next where there are several."""
        level, proposed = self._propose(maps)
        boxes, first_peaks = self._vote(maps, level, proposed)
        which, peaks = np.column_stack([level, level]), first_peaks.copy()
        agreement = np.ones(len(boxes))
        doubt = np.abs(first_peaks.max(axis=1) - _DOUBT)
        most = round(self.geometry.looks * (1 + len(maps.cells) / _USUAL_CELLS) / 2)
        looked = doubt.argsort(kind="stable")[: min(most, np.count_nonzero(doubt < _DOUBT_REACH))]
        if len(looked):
            which[looked, 1] = second = len(maps.layout) + np.arange(len(looked))
            maps = self._look_again(octaves, maps, before := boxes[looked], threads)
            after, peaks[looked] = self._vote(maps, second, before)
            lead = peaks[looked].max(axis=1) - first_peaks[looked].max(axis=1)
            boxes[looked] += (after - before) / (1 + np.exp(-lead))[:, None]
            agreement[looked] = 0.95 * iou(before, after)

        mean = (first_peaks + peaks) / 2
        ranked = (-mean).argsort(axis=1, kind="stable")[:, :2]
        box, class_id = np.arange(len(boxes)).repeat(ranked.shape[1]), ranked.ravel()
        boxes, own, rival = boxes[box], mean[box, class_id], mean[box, ranked[:, ::-1].ravel()]
        logits = np.array([own, first_peaks[box, class_id], peaks[box, class_id], own - rival - 2])
        summary = np.empty((len(box), SUMMARY_CHANNELS))
        summary[:, :4] = (logits.T - LEAST_LOGIT) * LOGIT_LEVELS
        summary[:, 4] = 255 * agreement[box]
        summary[:, 5] = 32 * np.log(1 + boxes[:, 3] / maps.grids[0, 3])
        summary[:, 6] = 128 + 64 * np.log(boxes[:, 2] / boxes[:, 3])
        summary[:, 7] = 255 * class_id / self.classes
        shape = len(box), BOX_WINDOW.rows + 1, BOX_CHANNELS, table_pitch(BOX_WINDOW.columns)
        tables = np.zeros(shape, np.uint16)
        described = which[box], boxes, class_id, summary
        windows.fill_box_tables(*maps, self.first, self.classes, *described, tables)
        tops, heights = np.arange(len(box)) * shape[1], np.full(len(box), BOX_WINDOW.rows)
        windows.integrate(tables.reshape(-1, *shape[2:]), tops, heights)
        return Candidates(boxes, class_id, tables)

    def finish(self, candidates: Candidates, sums: NDArray, maps: Maps) -> Finds:
        """Score the candidates that the verifier kept, and suppress all but each object's best."""
        kept = sums > -np.inf
        boxes = candidates.boxes[kept]
        # A large picture has more places for a small false alarm, so each must score more.
        small = 2 * self.geometry.least_height / STRIDE * maps.grids[0, 3]
        places = np.minimum(small / boxes[:, 3], 1) ** 2 * (len(maps.cells) / _LARGE_CELLS)
        sums = sums[kept] - self.area_weight * np.log(np.maximum(places, 1))
        finds = Finds(boxes, scores_of(sums, self.centre, self.spread), candidates.class_id[kept])
        if self.classes > 1:
            finds = finds.select(merge(boxes, vote_weights(finds.scores), _ONE_LABEL)[0])
        apart = finds.boxes.copy()  # each class in a place of its own, so that they do not meet
        apart[:, 1] += 1e7 * finds.class_id
        return finds.select(
            merge(apart, vote_weights(finds.scores), _SAME_OBJECT, _PART_OF_OBJECT)[0]
        )
