"""The hidden copies that `--blur` writes, in every command."""

from __future__ import annotations

import contextlib
import functools
import logging
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from detector.hiding.corrections import (
    HIDE,
    Correction,
    add_corrections,
    distinct,
    read_corrections,
)
from detector.hiding.cover import LOOK_BACK, Cover, Covered
from detector.hiding.doubts import Doubt
from detector.hiding.review import ClipReview
from detector.hiding.search import Search
from detector.hiding.suspects import Findings
from taylorboost.jobs.cli import PlacedBox
from taylorboost.jobs.companions import Hiding, writable_corrections
from taylorboost.media.images import Image, Page, write_pages
from taylorboost.storage.files import PathLike
from taylorboost.vision.boxes import Boxes, as_boxes, clipped
from taylorboost.vision.drawing import hide

if TYPE_CHECKING:
    from taylorboost.media.playback import LateOutput
    from taylorboost.media.video import Clip, Frame

log = logging.getLogger(__name__)

ADDED_LOOK_BACK = 900  # frames for which a box that the user added is followed backward
_STREAM_BYTES = 400_000_000  # a stream's frames wait in memory, where a file is read twice


class _Additions:
    """The boxes that a person has added to one source: in earlier runs, and with `--hide` now."""

    def __init__(self, hiding: Hiding, given: Sequence[PlacedBox]) -> None:
        earlier = [each for path in hiding.corrections for each in read_corrections(path)]
        self._given = [Correction(HIDE, each.frame, each.box) for each in given]
        self.waiting = distinct([*self._given, *earlier])

    def take(self, number: int, image: Image) -> Boxes:
        """The boxes of this frame, and of any before it that could not be read."""
        height, width = image.shape[:2]
        due = [each for each in self.waiting if each.frame <= number]
        for each in due:
            if not clipped(as_boxes(each.box), width, height)[:, 2:].all():
                raise ValueError(
                    f"a box of {each.origin} lies outside the {width}×{height} picture"
                )
        self.waiting = [each for each in self.waiting if each.frame > number]
        return as_boxes([each.box for each in due])

    def require_used(self, last: int) -> None:
        for each in self.waiting:
            raise ValueError(
                f"{each.origin} names frame {each.frame}, but the last frame is {last}"
            )

    def remember(self, source: PathLike) -> None:
        """Only those that were used, so that a mistyped one does not stop every later run."""
        if used := [each for each in self._given if each not in self.waiting]:
            add_corrections(path := writable_corrections(source), used)
            log.info("Later runs will hide this too: it is kept in %s", path)


def write_hidden_pages(
    source: PathLike,
    pages: Sequence[Page],
    search: Search,
    hiding: Hiding,
    added: Sequence[PlacedBox],
) -> list[Doubt | None]:
    """Write the copy of a picture, or of an animation's frames. Returns the doubt of each."""
    additions, cover, hidden, doubts = _Additions(hiding, added), Cover(), [], []
    for number, page in enumerate(pages):
        cover.add(number, page.image, search.find(page.image), additions.take(number, page.image))
    additions.require_used(len(pages) - 1)
    for page, covered in zip(pages, cover.release(0)):
        hide(image := page.image.copy(), covered.boxes)
        hidden.append(page._replace(image=image))
        doubts.append(covered.doubt)
    additions.remember(source)
    write_pages(hiding.copy, hidden)
    return doubts


class HiddenVideo:
    """Takes each frame in turn, and writes it once later frames can no longer add a patch."""

    def __init__(self, clip: Clip, output: LateOutput, additions: _Additions) -> None:
        self._clip, self._output, self._additions = clip, output, additions
        self._cover, self._doubts = Cover(), dict[int, Doubt]()
        self.review, self.last = ClipReview(), -1

    def add(self, frame: Frame, findings: Findings, doubt: Doubt | None = None) -> None:
        """`doubt` is the caller's own about this frame, whatever patches it gets."""
        self._output.expect(frame)
        self.last = frame.number
        if doubt:
            self._doubts[frame.number] = doubt
        added = self._additions.take(frame.number, frame.image)
        self._cover.add(frame.number, frame.image, findings, added)
        ahead = [each.frame - frame.number for each in self._additions.waiting]
        kept = max([LOOK_BACK, *(ADDED_LOOK_BACK - frames for frames in ahead)])
        if self._clip.is_stream:
            kept = min(kept, _STREAM_BYTES // frame.image.size + 1)
        self.release(kept)

    def release(self, kept: int) -> None:
        for covered in self._cover.release(kept):
            self._output.emit(covered.number, functools.partial(self._mark, covered))

    def _mark(self, covered: Covered, image: Image) -> None:
        hide(image, covered.boxes)
        doubts = filter(None, [covered.doubt, self._doubts.pop(covered.number, None)])
        self.review.add(covered.number, image, max(doubts, default=None))


@contextlib.contextmanager
def hidden_video(
    clip: Clip, hiding: Hiding | None, added: Sequence[PlacedBox]
) -> Iterator[HiddenVideo | None]:
    """Writes the copy and its review; gives None if no copy is asked for."""
    if not hiding:
        yield None
        return
    from taylorboost.media.playback import late_output  # pictures alone need no PyAV

    additions, video = _Additions(hiding, added), None
    try:
        with late_output(clip, hiding.copy) as output:
            video = HiddenVideo(clip, output, additions)
            try:
                yield video
                additions.require_used(video.last)
            except KeyboardInterrupt:
                video.release(0)
                raise
            video.release(0)
    finally:
        # A copy that was cut short may be kept too, and needs its review as much as a whole one.
        if video and hiding.copy.is_written:
            if not clip.is_live:  # whose frame numbers mean nothing to the next run
                additions.remember(clip.source)
            assert hiding.sheet and hiding.places
            video.review.write(hiding.sheet, hiding.places)
