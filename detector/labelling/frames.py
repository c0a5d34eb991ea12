"""Picking the frames of a video that are unlike each other, as photos to label."""

from __future__ import annotations

import logging
import math
import tempfile
from pathlib import Path

import cv2
import numpy as np

from taylorboost.compute.threads import thread_count
from taylorboost.media.images import write_image
from taylorboost.media.video import Clip

log = logging.getLogger(__name__)

_MOST_FRAMES = 500  # of a video that states its length; they are spread over all of it
_LEAST_GAP = 0.3  # seconds between two frames that are picked
_GIST_SIDE = 48  # pixels across the small copies by which frames are compared
_CHANGED_LEVELS = 20  # by which a pixel of those must differ
_CHANGED_SHARE = 0.005  # of the pixels, so that one small object before a fixed camera counts


def unlike_frames(video: Path) -> Path:
    """The folder beside the video that holds them. It is made only once."""
    folder = video.with_name(f"{video.stem}-frames")
    if folder.is_dir():
        return folder
    clip = Clip(video, thread_count(None))
    gap = max(_LEAST_GAP, (clip.length or 0) / float(clip.rate) / _MOST_FRAMES)
    gists, last = np.empty((0, _GIST_SIDE, _GIST_SIDE, 3), np.int16), -math.inf
    with tempfile.TemporaryDirectory(prefix=".", dir=video.parent) as drafts:
        draft = Path(drafts, folder.name)
        for frame in clip.with_progress():
            if frame.time < last + gap:
                continue
            gist = cv2.resize(frame.image, (_GIST_SIDE,) * 2, interpolation=cv2.INTER_AREA)
            is_changed = np.abs(gists - gist).max(axis=3) > _CHANGED_LEVELS
            if is_changed.mean(axis=(1, 2)).min(initial=1) > _CHANGED_SHARE:
                write_image(draft / f"{frame.number:06}.jpg", frame.image)
                gists, last = np.vstack([gists[-_MOST_FRAMES:], gist[None]]), frame.time
        draft.rename(folder)
    log.info("Picked %d unlike frames, into %s", len(list(folder.glob("*.jpg"))), folder)
    try:
        clip.require_whole()
    except ValueError as error:
        log.warning("%s", error)
    return folder
