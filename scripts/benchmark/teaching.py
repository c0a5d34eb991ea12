"""`tracker.teach`: taught on the first half of a clip, and tried on the second."""

from __future__ import annotations

import itertools
import tempfile
import time
from pathlib import Path

import numpy as np

from detector.annotations import read_backgrounds
from detector.annotations.scenes import Scene
from detector.detector import Detector
from detector.evaluation.metrics import Curve, match
from scripts.pages import table
from taylorboost.jobs.cli import PlacedBox
from taylorboost.media.recording import recording
from taylorboost.media.video import Clip
from tracker.evaluation.truth import read_truth
from tracker.teaching.job import teach

CLIPS = ("vot17-tiger", "Toy", "vot14-ball", "Sylvester", "David")
_PHOTOS = 100


def taught(folder: Path, space: Path) -> Detector:
    truth = read_truth(folder / "groundtruth.txt")
    with recording(half := space / f"{folder.name}.mp4") as write:
        for frame in itertools.islice(Clip(folder / "clip.mp4"), len(truth) // 2):
            write(frame.image, frame.time)
    return teach([half], [PlacedBox(0, tuple(truth[0]))], half.with_suffix(".npz"), threads=1)


def tried(detector: Detector, folder: Path, data: Path) -> list[float]:
    """AP and recall on the second half, and the share of unrelated photos with a detection."""
    truth = read_truth(folder / "groundtruth.txt")
    frames = itertools.islice(
        Clip(folder / "clip.mp4"), len(truth) // 2, None, len(truth) // 150 + 1
    )
    curve = Curve.of(
        [match(Scene(i, truth[n][None]), detector.detect(i, threshold=0)) for i, n, _ in frames]
    )
    photos = read_backgrounds(data / "backgrounds/no-people")
    photos = photos[:: len(photos) // _PHOTOS][:_PHOTOS]
    fooled = np.mean([len(detector.detect(photo.source)) > 0 for photo in photos])
    return [curve.average_precision(), curve.at_threshold(detector.thresholds[0])[1], float(fooled)]


def teaching(data: Path) -> str:
    rows = []
    with tempfile.TemporaryDirectory() as space:
        for folder in (data / "tracking/single" / name for name in CLIPS):
            start = time.process_time()
            detector = taught(folder, Path(space))
            seconds = time.process_time() - start
            rows.append([*tried(detector, folder, data), seconds])
    named = [[name, *row] for name, row in zip((*CLIPS, "mean"), (*rows, np.mean(rows, axis=0)))]
    return table(["", "AP", "recall", "unrelated photos with a detection", "CPU seconds"], named)
