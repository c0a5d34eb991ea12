"""The hidden copies that `--blur` writes, in every command.

Whatever only a video needs is imported late, so that hiding one photo starts quickly.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from detector.batch.options import DetectionOptions
from detector.hiding.corrections import Corrections
from detector.hiding.patches import Patched, patched_photo
from taylorboost.jobs.companions import Hiding
from taylorboost.media.images import Page, write_pages
from taylorboost.storage.files import PathLike
from taylorboost.vision.boxes import Boxes, as_boxes
from taylorboost.vision.drawing import hide
from tracker.hiding.searching import Finder, search_with

if TYPE_CHECKING:
    from taylorboost.media.video import Clip, Frame
    from tracker.hiding.video import HiddenVideo
    from tracker.multiple.tracks import Moment

_SHORTEST_PAGE = 0.01  # seconds for which an animation's frame is taken to show, at least


@dataclass(frozen=True)
class Copies:
    """Hides what these options and the source's corrections ask for."""

    options: DetectionOptions

    def write_pages(
        self, source: PathLike, pages: Sequence[Page], finder: Finder, hiding: Hiding
    ) -> list[Patched]:
        """Write the copy of a picture, or of an animation's frames."""
        corrections = self._corrections(hiding)
        if len(pages) == 1:
            [image] = (page.image for page in pages)
            added, findings = (
                corrections.take(0, image),
                search_with(finder, self.options).find(image),
            )
            corrections.require_used(0)
            patched = [patched_photo(findings, added, corrections.to_keep)]
        else:
            patched = self._patched_animation(pages, finder, corrections)
        hidden = []
        for page, own in zip(pages, patched):
            hide(image := page.image.copy(), own.boxes)
            hidden.append(page._replace(image=image))
        corrections.remember(source)
        write_pages(hiding.copy, hidden)
        return patched

    @contextlib.contextmanager
    def video(
        self, clip: Clip, finder: Finder, hiding: Hiding | None
    ) -> Iterator[HiddenVideo | None]:
        """Writes the copy and its review; gives None if no copy is asked for."""
        if not hiding:
            yield None
            return
        from taylorboost.media.seeking import SeekableClip
        from tracker.hiding.keeping import kept_boxes
        from tracker.hiding.video import hidden_video

        corrections, kept = self._corrections(hiding), {}
        if corrections.to_keep:
            frames, again = SeekableClip(clip.reopened()), clip.reopened()
            moments = self._tracks(again.with_progress(), finder, again)
            kept = kept_boxes(frames, moments, corrections.to_keep)
        with hidden_video(clip, hiding, corrections, kept) as video:
            yield video

    def _corrections(self, hiding: Hiding) -> Corrections:
        return Corrections(hiding.corrections, self.options.hide, self.options.keep)

    def _tracks(self, frames: Iterable[Frame], finder: Finder, clip: Clip | None) -> list[Moment]:
        from tracker.multiple.offline import OfflineTracker
        from tracker.multiple.tracker import MultiTracker

        min_size, max_size, threshold = self.options.limits
        tracker = MultiTracker(
            finder, min_size=min_size, max_size=max_size, threshold=threshold, detect_every=1
        )
        return list(OfflineTracker(tracker).follow(frames, clip))

    def _patched_animation(
        self, pages: Sequence[Page], finder: Finder, corrections: Corrections
    ) -> list[Patched]:
        from taylorboost.media.decoding import Frame
        from tracker.hiding.cover import Cover
        from tracker.hiding.keeping import kept_boxes

        times = itertools.accumulate(max(page.seconds, _SHORTEST_PAGE) for page in pages)
        frames = [Frame(page.image, n, time) for n, (page, time) in enumerate(zip(pages, times))]
        kept: dict[int, list[Boxes]] = {}
        if corrections.to_keep:
            kept = kept_boxes(frames, self._tracks(frames, finder, None), corrections.to_keep)
        search, cover = search_with(finder, self.options), Cover()
        for frame in frames:
            added = corrections.take(frame.number, frame.image)
            cover.add(frame, search.find(frame.image), added, as_boxes(kept.get(frame.number, [])))
        corrections.require_used(len(pages) - 1)
        return list(cover.release(0))
