"""Why a count may have found nothing."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from detector.detector import Detector
from detector.model.model import MIN_SIZE_LIMIT
from detector.stretching import detect_as_shown
from taylorboost.media.video import Frame
from tracker.multiple.options import TrackingOptions

_SMALLER = 0.5  # share of the least height, down to which a sample is searched
_FIRST_STEP = 16  # frames from the first sample to the second
_STEP_GROWTH = 1.5  # of the frame number from each sample to the next
_MANY = 0.2  # share of the detections that are too small, from which that is said


@dataclass
class SizeSamples:
    """A few frames, ever further apart, that are searched for objects under the least size."""

    next_frame: int = 0
    frames: int = 0
    least: float = 0.0
    too_small: int = 0
    large_enough: int = 0

    @property
    def smaller(self) -> float:
        return max(_SMALLER * self.least, MIN_SIZE_LIMIT)

    def offer(
        self, frame: Frame, pixel_aspect: float, detector: Detector, options: TrackingOptions
    ) -> None:
        if frame.number < self.next_frame:
            return
        self.next_frame = max(round(_STEP_GROWTH * frame.number), frame.number + _FIRST_STEP)
        height, width = frame.image.shape[:2]
        sized = detector.for_picture(width * pixel_aspect, height)
        self.least = min(
            least for least, _ in sized.size_ranges(options.min_size, options.max_size)
        )
        with contextlib.suppress(ValueError):  # the frame is too large to search for that size
            limits = self.smaller, options.max_size, options.threshold
            heights = detect_as_shown(sized, frame.image, pixel_aspect, *limits).boxes[:, 3]
            self.frames += 1
            self.too_small += int((heights < self.least).sum())
            self.large_enough += int((heights >= self.least).sum())


def what_was_seen(
    objects: collections.Counter[str], samples: SizeSamples, labels: tuple[str, ...]
) -> Iterator[str]:
    if objects:
        kinds = ", ".join(f"{count} {label}" for label, count in objects.most_common())
        yield (
            f"Objects that were followed: {kinds}. Each counts where its box's lower edge is; "
            "--draw shows their paths"
        )
    else:
        yield (
            f"No object was followed. The classes looked for were {', '.join(labels)}; "
            "--model and --label choose others"
        )
    if samples.too_small > _MANY * (samples.too_small + samples.large_enough):
        yield (
            f"In {samples.frames} sample frames, {samples.too_small} of "
            f"{samples.too_small + samples.large_enough} detections were under the least height of "
            f"{samples.least:.0f} pixels: try --min-size {samples.smaller:.0f}"
        )
