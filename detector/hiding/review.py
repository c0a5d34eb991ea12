"""What to look through before publishing: the doubtful places, and sheets of the hidden pictures.

The sheets are made from the hidden copies, so they show nothing that those do not.
"""

from __future__ import annotations

import itertools
import logging
import math
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from detector.hiding.doubts import Doubt, ranked_places
from taylorboost.jobs.companions import PLACES_SUFFIX, review_stem
from taylorboost.jobs.plan import Plan
from taylorboost.media.images import Image, image_size, read_reduced, write_image
from taylorboost.storage.files import REVIEW_SUFFIX, resolved
from taylorboost.storage.outputs import Output, check_outputs
from taylorboost.storage.records import Record, json_lines, write_lines
from taylorboost.vision.drawing import RED, WHITE, draw_box, draw_text, patches_over
from taylorboost.vision.sheets import TILE_SIDE, Selection, contact_sheet, tile_of

log = logging.getLogger(__name__)

DOUBT_KEY = "doubt"
"""Under which a picture's record carries its `Doubt` to `AlbumReview`."""
_TILES = 60  # on one sheet
_NAMED_PLACES = 12  # in the closing message


class _Tile(NamedTuple):
    frame: int
    image: Image
    zoom: float


def _captioned(tile: Image, zoom: float, caption: str, doubt: Doubt | None) -> Image:
    if doubt:
        draw_box(tile, patches_over(zoom * np.array([doubt.box]))[0], colour=RED)
    draw_text(tile, caption, 0, 0, RED if doubt else WHITE)
    return tile


class ClipReview:
    """Takes a clip's frames as they are hidden."""

    def __init__(self) -> None:
        self._tiles = Selection[_Tile](_TILES)
        self._doubts: dict[int, Doubt] = {}
        self._length = 0

    def add(self, number: int, image: Image, doubt: Doubt | None) -> None:
        zoom = TILE_SIDE / max(image.shape[:2])
        self._tiles.offer(doubt.weight if doubt else 0, lambda: _Tile(number, tile_of(image), zoom))
        self._length = number + 1
        if doubt:
            self._doubts[number] = doubt

    def write(self, sheet: Output, table: Output) -> None:
        places = ranked_places(self._doubts, self._length)
        write_lines(json_lines(place.record() for place in places), table)
        listed = {n for place in places for n in range(place.first, place.last + 1)}
        doubts = {number: doubt for number, doubt in self._doubts.items() if number in listed}
        tiles = sorted(self._tiles.items, key=lambda tile: -_weight(doubts.get(tile.frame)))
        images = [
            _captioned(t.image, t.zoom, f"frame {t.frame}", doubts.get(t.frame)) for t in tiles
        ]
        write_image(sheet, contact_sheet(images), signed=True)
        named = ", ".join(map(str, places[:_NAMED_PLACES])) or "none"
        if len(places) > _NAMED_PLACES:
            named += f", and {len(places) - _NAMED_PLACES} more places in {table}"
        log.info(
            "Doubtful frames: %s. Look through %s, worst first; --hide FRAME:X,Y,W,H adds a patch",
            named,
            sheet,
        )


class AlbumReview:
    """Every picture of a folder of hidden copies, on numbered sheets, the most doubtful first.

    For a plan that writes no such folder it only takes the doubts out of the records.
    """

    def __init__(self, plan: Plan) -> None:
        self._doubts: dict[str, Doubt | None] = {}
        self._frames: dict[str, int] = {}
        self._copies: dict[str, Output] = {}
        if plan.hidden_folder and not plan.is_single:
            self._copies = {t.name: t.hiding.copy for t in plan.tasks if t.hiding and not t.is_clip}
            self._folder = plan.hidden_folder
            self._stem = review_stem(self._folder / "photos", plan.published)
        if self._copies:
            sheets = itertools.islice(self._sheets(), math.ceil(len(self._copies) / _TILES))
            check_outputs([self._table()], [task.path for task in plan.tasks], sheets)

    def _output(self, ending: str, role: str) -> Output:
        return next(iter(self._copies.values())).beside(f"{self._stem}{ending}", role)

    def _table(self) -> Output:
        return self._output(PLACES_SUFFIX, "places")

    def _sheets(self) -> Iterator[Output]:
        return (self._output(f"-{n}{REVIEW_SUFFIX}", "review") for n in itertools.count(1))

    def noted(self, records: Iterable[Record]) -> Iterator[Record]:
        """The records without their doubts. Of an animation's frames, the worst counts."""
        for record in records:
            if DOUBT_KEY in record:
                name, fields = record["image"], record.pop(DOUBT_KEY)
                doubt = Doubt(*fields) if fields else None
                if name not in self._doubts or _weight(doubt) > _weight(self._doubts[name]):
                    self._doubts[name], self._frames[name] = doubt, record.get("frame", 0)
            yield record

    def write(self) -> None:
        names = [name for name in self._copies if name in self._doubts]
        if not names:
            return
        names.sort(key=lambda name: -_weight(self._doubts[name]))
        write_lines(json_lines(self._records(names)), self._table())
        sheets = self._sheets()
        for start, sheet in zip(range(0, len(names), _TILES), sheets):
            tiles = [self._tile(name) for name in names[start : start + _TILES]]
            write_image(sheet, contact_sheet(tiles), signed=True)
        for outdated in itertools.takewhile(os.path.exists, sheets):
            if not outdated.obstacle():
                Path(outdated).unlink()
        log.info(
            "Look through the sheets in %s, worst first; --hide X,Y,W,H adds a patch to a photo",
            self._stem.parent,
        )

    def _place(self, name: str) -> str:
        return Path(os.path.relpath(resolved(self._copies[name]), self._folder)).as_posix()

    def _records(self, names: Iterable[str]) -> Iterator[Record]:
        for name in names:
            if doubt := self._doubts[name]:
                yield {"copy": self._place(name), "frame": self._frames[name], **doubt.record()}

    def _tile(self, name: str) -> Image:
        zoom = TILE_SIDE / max(image_size(self._copies[name]))
        image, _, _ = read_reduced(self._copies[name], 1 / zoom)
        return _captioned(tile_of(image), zoom, self._place(name), self._doubts[name])


def _weight(doubt: Doubt | None) -> float:
    return doubt.weight if doubt else 0.0
