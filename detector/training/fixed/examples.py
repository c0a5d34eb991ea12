"""The windows that a stage learns from: varied objects, and mined hard negatives."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from detector.inference.fixed.atlas import LEVEL_REACH
from detector.inference.fixed.pyramid import propose
from detector.inference.fixed.verify import candidates
from detector.inference.stage import RefiningStage, Window
from detector.training.augment import Variation, object_sheet, vary_backdrop
from detector.training.fixed.patches import Backdrop, Cutout
from taylorboost.compute.threads import run_all, spans, stream
from taylorboost.media.images import Image
from taylorboost.vision.boxes import Boxes, area, around, centres, intersection, iou
from taylorboost.vision.channels import Tables, empty_tables
from taylorboost.vision.octaves import Octaves, build_octaves

Seed = tuple[int, ...]

_SHEET = 128
_USES = 2  # windows taken from each variant of an object
_WALL = 4
_DECOY_SHARE = 0.15
_SMALLEST_MINED = 0.9  # of the verifier's height in samples
_BOX_NOISE = 0.018  # standard deviation, as a share of a side
_PROPOSER_MISS = 0.3  # IoU below which a window is a negative; a near miss still gets refined
_VERIFIER_MISS = 0.4  # likewise, for a refined box
_MOST_IGNORED = 0.3  # share of a negative that may lie on an ignored region


@dataclass(frozen=True)
class ExampleSource:
    """Makes the tables for one view's proposer or, once that is given, for its verifier."""

    cutouts: list[Cutout]
    backdrops: list[Backdrop]
    variation: Variation
    coarse: Window
    fine: Window
    min_size: float
    threads: int
    proposer: RefiningStage | None = None

    @property
    def window(self) -> Window:
        return self.coarse if self.proposer is None else self.fine

    def empty(self, count: int) -> Tables:
        return empty_tables(count, self.window.columns, self.window.rows)

    def _sheet(self, count: int, rng: np.random.Generator) -> tuple[Octaves, Boxes]:
        chosen = [self.cutouts[i] for i in rng.integers(len(self.cutouts), size=-(-count // _USES))]
        sheet, boxes = object_sheet(chosen, self.backdrops, self.fine, self.variation, rng)
        return build_octaves(sheet, 4.0), boxes.repeat(_USES, axis=0)[:count]

    def _nearest_windows(self, boxes: Boxes, rng: np.random.Generator, reach: float) -> Boxes:
        """Where the scan's grid might meet these objects, or up to `reach` times as far off."""
        shape, count = np.array(self.coarse[2:]), len(boxes)
        cell = np.sqrt(area(boxes) / shape.prod()) * LEVEL_REACH ** rng.uniform(
            -reach, reach, count
        )
        offsets = rng.uniform(-reach / 2, reach / 2, (count, 2))
        return around(centres(boxes) + offsets * cell[:, None], shape * cell[:, None])

    def positives(self, out: Tables, seed: Seed, reach: float = 1.0) -> NDArray[np.float64]:
        """Fill `out` with objects as the stage will meet them. Returns the regressor's targets."""

        def make(run: tuple[int, int]) -> NDArray[np.float64]:
            rng = np.random.default_rng((*seed, run[0]))
            octaves, truth = self._sheet(run[1] - run[0], rng)
            boxes = self._nearest_windows(truth, rng, reach)
            if self.proposer is not None:
                tables = self.coarse.tables(octaves, boxes)
                self.proposer.refine(tables, np.arange(len(tables)) * tables[0].size, boxes)
                # The regressor is less exact on new objects than on those that it learned from.
                noise = rng.normal(0, _BOX_NOISE * reach**2, (len(boxes), 4))
                sizes = boxes[:, 2:] * np.exp(noise[:, 2:] + noise[:, :1:-1])
                boxes = around(centres(boxes) + noise[:, :2] * sizes, sizes)
            self.window.tables(octaves, boxes, out[run[0] : run[1]])
            shift = (centres(truth) - centres(boxes)) / boxes[:, 2:]
            return np.hstack([shift, np.log(truth[:, 2:] / boxes[:, 2:])])

        return np.vstack(run_all(make, spans(len(out), -(-len(out) // _SHEET)), self.threads))

    def negatives(self, out: Tables, stage: RefiningStage, seed: Seed, most_pixels: float) -> int:
        """Fill `out`, as far as can be, with windows that `stage` wrongly accepts. Counts them."""
        pixels = [backdrop.image.size // 3 for backdrop in self.backdrops]
        order = np.random.default_rng(seed).permutation(len(pixels))
        visits = max(int(most_pixels / (np.mean(pixels) + 20_000)), 1)
        # No one picture may supply more than a small share, however cluttered it is.
        density = len(out) / min(4 * sum(pixels), most_pixels / 8)
        from_crops = any(cutout.is_crop for cutout in self.cutouts)

        def mine(visit: int) -> Tables:
            rng = np.random.default_rng((*seed, 1, visit))
            index = order[visit % len(order)]
            if from_crops and rng.random() < _DECOY_SHARE:
                backdrop = self._decoys(rng)
            else:
                backdrop = vary_backdrop(self.backdrops[index], self.variation, rng)
            return self._mistakes(backdrop, stage, int(density * pixels[index]) + 2, rng)

        count = 0
        with contextlib.closing(stream(mine, range(visits), self.threads)) as mined:
            for tables in mined:
                taken = tables[: len(out) - count]
                out[count : count + len(taken)], count = taken, count + len(taken)
                if count == len(out):
                    break
        return count

    def _mistakes(
        self, backdrop: Backdrop, stage: RefiningStage, most: int, rng: np.random.Generator
    ) -> Tables:
        octaves = build_octaves(backdrop.image)
        scanning = self.proposer or stage
        least = min(
            2 * self.fine.height * _SMALLEST_MINED, max(self.min_size, self.fine.height / 2)
        )
        least = min(least, min(backdrop.image.shape[:2]))
        [(boxes, scores)] = propose(
            octaves, [scanning], [(least, np.inf)], refine=stage is not scanning
        )
        if self.proposer is not None:
            boxes = candidates(self.proposer, boxes, scores)
        boxes = boxes[rng.permutation(len(boxes))[: 2 * most if self.proposer is None else 2000]]
        near = _PROPOSER_MISS if self.proposer is None else _VERIFIER_MISS
        clear = (iou(boxes[:, None], backdrop.boxes) < near).all(axis=1)
        ignored = intersection(boxes[:, None], backdrop.ignored)
        clear &= (ignored < _MOST_IGNORED * area(boxes)[:, None]).all(axis=1)
        tables = self.window.tables(octaves, boxes[clear])
        return tables[np.flatnonzero(stage.score(tables) > -np.inf)[:most]]

    def wall(self, rng: np.random.Generator) -> tuple[Image, Boxes]:
        """A picture tiled with variants of the objects, and their boxes."""
        chosen = [self.cutouts[i] for i in rng.integers(len(self.cutouts), size=_WALL**2)]
        sheet, boxes = object_sheet(chosen, self.backdrops, self.fine, self.variation, rng)
        column = np.arange(_WALL).repeat(_WALL)
        height = len(sheet) // _WALL
        boxes[:, :2] += column[:, None] * (sheet.shape[1], -height)
        wall, zoom = np.hstack(np.split(sheet, _WALL)), rng.uniform(1, 2)
        return np.asarray(cv2.resize(wall, None, fx=zoom, fy=zoom), np.uint8), boxes * zoom

    def _decoys(self, rng: np.random.Generator) -> Backdrop:
        """Scenes offer the miner parts and near misses of the objects. For crops, a wall does.

        Turned over, they are negatives of the object's own colours and textures.
        """
        wall, boxes = self.wall(rng)
        if not self.variation.upend and rng.random() < 0.5:
            return Backdrop(np.rot90(wall, int(rng.integers(1, 4))), boxes[:0], boxes[:0], False)
        return Backdrop(wall, boxes, boxes[:0], False)
