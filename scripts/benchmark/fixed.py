"""The paper's own detector, on fixed channels, trained by the recipes in docs/data.md."""

from __future__ import annotations

import time
from pathlib import Path

from detector import Detector, train_detector
from scripts.benchmark.detecting import ours, tests
from scripts.benchmark.peers import Finder
from scripts.pages import table

_RECIPES = {
    "face": ("faces/wild-train/scenes", "backgrounds/no-faces", 24),
    "car": ("cars/wild-train/photos", None, 32),
    "pedestrian": ("pedestrians/wild-train/scenes", "backgrounds/no-people", 50),
}
"""The labelled photos, the backgrounds, and the least height of the test sets' objects."""


def _finder(detector: Detector, min_size: float) -> Finder:
    return lambda image: detector.detect(image, min_size=min_size, threshold=0)


def fixed_channels(data: Path) -> str:
    rows, every_test = [], tests(data)
    for name, (photos, backgrounds, min_size) in _RECIPES.items():
        start = time.process_time()
        detector = train_detector(
            data / photos,
            backgrounds=backgrounds and data / backgrounds,
            channels="colour",
            threads=1,
        )
        seconds = time.process_time() - start
        find = _finder(detector, min_size)
        for test in (each for each in every_test if each.model == name):
            figure, ms, _ = test.run(find)
            shipped, shipped_ms, _ = test.run(ours(name))
            title = f"{name}, {test.title}: {test.measure}"
            rows.append([title, figure, shipped, shipped_ms / ms, round(seconds)])
    heading = ["", "fixed channels", "the shipped model", "its time over theirs"]
    return table([*heading, "CPU seconds to train"], rows)
