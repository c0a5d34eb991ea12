"""The hidden copies that `--blur` writes, in every command."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from detector.hiding.cover import LOOK_BACK, Cover, Covered
from detector.hiding.review import Review
from detector.hiding.search import Search, Suspects
from taylorboost.jobs.cli import PlacedBox
from taylorboost.media.images import Image, Page
from taylorboost.storage.files import REVIEW_SUFFIX
from taylorboost.storage.outputs import Output
from taylorboost.vision.boxes import Boxes, as_boxes, clipped
from taylorboost.vision.drawing import hide

if TYPE_CHECKING:
    from taylorboost.media.video import Clip, Frame

ADDED_LOOK_BACK = 900
"""For how many frames a box that the user added is followed backward."""
_STREAM_BYTES = 400_000_000  # a stream's frames wait in memory, where a file is read twice


def _added_to(number: int, image: Image, added: Sequence[PlacedBox]) -> Boxes:
    boxes = as_boxes([each.box for each in added if each.frame == number])
    if not clipped(boxes, *image.shape[1::-1])[:, 2:].all():
        raise ValueError(
            "a box of --hide lies outside the {}×{} picture".format(*image.shape[1::-1])
        )
    return boxes


def _require_used(added: Sequence[PlacedBox], last: int) -> None:
    if (latest := max((each.frame for each in added), default=0)) > last:
        raise ValueError(f"--hide names frame {latest}, but the last frame is {last}")


def hidden_pages(pages: Sequence[Page], search: Search, added: Sequence[PlacedBox]) -> list[Page]:
    """A picture, or the frames of an animation, with the objects hidden."""
    _require_used(added, len(pages) - 1)
    cover, hidden = Cover(), []
    for number, (image, *_) in enumerate(pages):
        cover.add(number, image, search.find(image), _added_to(number, image, added))
    for page, covered in zip(pages, cover.release(0)):
        hide(image := page.image.copy(), covered.boxes)
        hidden.append(page._replace(image=image))
    return hidden


@contextlib.contextmanager
def hidden_video(
    clip: Clip, path: Output | None, added: Sequence[PlacedBox]
) -> Iterator[Callable[[Frame, Suspects], None]]:
    """Gives `take(frame, found)`, for every frame in turn. Writes the copy and its review.

    Without a path it does nothing.
    """
    if not path:
        yield lambda *_: None
        return
    from taylorboost.media.playback import late_output  # pictures alone need no PyAV

    cover, review, last = Cover(), Review(), -1

    def mark(covered: Covered, image: Image) -> None:
        hide(image, covered.boxes)
        review.add(covered.number, image, covered.doubt)

    def release(kept: int) -> None:
        for covered in cover.release(kept):
            output.emit(covered.number, functools.partial(mark, covered))

    def take(frame: Frame, found: Suspects) -> None:
        nonlocal last
        output.expect(frame)
        cover.add(last := frame.number, frame.image, found, _added_to(last, frame.image, added))
        waits = [ADDED_LOOK_BACK - (each.frame - last) for each in added if each.frame > last]
        kept = max([LOOK_BACK, *waits])
        release(min(kept, _STREAM_BYTES // frame.image.size + 1) if clip.is_stream else kept)

    with late_output(clip, path) as output:
        try:
            yield take
            _require_used(added, last)
        except KeyboardInterrupt:
            release(0)
            raise
        release(0)
    review.write(path.beside(path.path + REVIEW_SUFFIX, "review"))
