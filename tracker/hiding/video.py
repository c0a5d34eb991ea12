"""Writing a video's hidden copy, with its review and the record of its patches."""

from __future__ import annotations

import contextlib
import functools
import json
import tempfile
from collections.abc import Iterator, Mapping
from typing import IO

from detector.hiding.corrections import Corrections
from detector.hiding.doubts import Doubt
from detector.hiding.findings import Findings
from detector.hiding.patches import Patched
from detector.hiding.review import ClipReview
from taylorboost.jobs.companions import Hiding
from taylorboost.media.images import Image
from taylorboost.media.playback import LateOutput, late_output
from taylorboost.media.video import Clip, Frame
from taylorboost.storage.records import write_lines
from taylorboost.vision.boxes import Boxes, as_boxes
from taylorboost.vision.drawing import hide
from tracker.hiding.cover import LOOK_BACK, Cover

ADDED_LOOK_BACK = 900  # frames for which a box that the user added is followed backward
_STREAM_BYTES = 400_000_000  # a stream's frames wait in memory, where a file is read twice


class HiddenVideo:
    """Takes each frame in turn, and writes it once later frames can no longer add a patch."""

    def __init__(
        self,
        clip: Clip,
        output: LateOutput,
        corrections: Corrections,
        kept: Mapping[int, list[Boxes]],
        record: IO[str],
    ) -> None:
        self._clip, self._output, self._corrections = clip, output, corrections
        self._kept, self._record = kept, record
        self._cover: Cover | None = None
        self._doubts: dict[int, Doubt] = {}
        self.review, self.last = ClipReview(), -1

    def add(self, frame: Frame, findings: Findings, doubt: Doubt | None = None) -> None:
        """`doubt` is the caller's own about this frame, whatever patches it gets."""
        self._output.expect(frame)
        self.last = frame.number
        if doubt:
            self._doubts[frame.number] = doubt
        ahead = [each.frame - frame.number for each in self._corrections.waiting_to_hide]
        held = max([LOOK_BACK, *(ADDED_LOOK_BACK - frames for frames in ahead)])
        if self._clip.is_stream:
            held = min(held, _STREAM_BYTES // frame.image.size + 2)
        self._cover = self._cover or Cover(min(held, LOOK_BACK))
        added = self._corrections.take(frame.number, frame.image)
        self._cover.add(frame, findings, added, as_boxes(self._kept.get(frame.number, [])))
        self.release(held)

    def release(self, held: int) -> None:
        for patched in self._cover.release(held) if self._cover else ():
            self._output.emit(patched.frame, functools.partial(self._mark, patched))

    def _mark(self, patched: Patched, image: Image) -> None:
        hide(image, patched.boxes)
        doubts = filter(None, [patched.doubt, self._doubts.pop(patched.frame, None)])
        self.review.add(patched.frame, image, max(doubts, default=None))
        print(json.dumps({"frame": patched.frame} | patched.record()), file=self._record)


@contextlib.contextmanager
def hidden_video(
    clip: Clip, hiding: Hiding, corrections: Corrections, kept: Mapping[int, list[Boxes]]
) -> Iterator[HiddenVideo]:
    """`kept` gives the faces that stay visible, by frame number."""
    video = None
    with tempfile.TemporaryFile("w+") as record:
        try:
            with late_output(clip, hiding.copy) as output:
                video = HiddenVideo(clip, output, corrections, kept, record)
                try:
                    yield video
                    corrections.require_used(video.last)
                except KeyboardInterrupt:
                    video.release(0)
                    raise
                video.release(0)
        finally:
            # A copy that was cut short may be kept, and needs its review as much as a whole one.
            if video and hiding.copy.is_written:
                if not clip.is_live:  # whose frame numbers mean nothing to the next run
                    corrections.remember(clip.source)
                assert hiding.sheet and hiding.places
                record.seek(0)
                write_lines(map(str.rstrip, record), hiding.patches)
                video.review.write(hiding.sheet, hiding.places)
