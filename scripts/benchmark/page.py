"""The labelling page's speed in a real browser, on many large photos."""

from __future__ import annotations

import contextlib
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from detector.annotations import read_dataset
from detector.annotations.scenes import Scene
from taylorboost.media.images import read_image

_PHOTOS = 5000
_SIZE = (4000, 3000)
_DIFFERENT = 60  # of the photos; the others are links to them
_GRAIN = 4  # grey levels of noise, so that the files are as large as a camera's
_LABELLED = 30  # photos
_SECONDS_A_PHOTO = 1.0  # that the labeller takes
_TIME_NEXT_PHOTO = """() => new Promise((resolve) => {
    const [name, start] = [document.getElementById("photo-name"), performance.now()];
    const before = name.textContent;
    new MutationObserver(() => {
        if (!name.textContent.startsWith(before)) resolve(performance.now() - start);
    }).observe(name, { childList: true });
    document.getElementById("skip").click();
})"""


def _large_photos(scenes: list[Scene], folder: Path) -> dict[str, np.ndarray]:
    """Each photo's boxes, by its name."""
    boxes, grain = {}, np.random.default_rng(0).integers(0, 2 * _GRAIN, (*_SIZE[::-1], 3), np.uint8)
    for number in range(_PHOTOS):
        scene, path = scenes[number % _DIFFERENT], folder / f"{number}.jpg"
        if number < _DIFFERENT:
            image = read_image(scene.name)
            cv2.imwrite(str(path), cv2.add(cv2.resize(image, _SIZE), grain))
            boxes[path.name] = scene.boxes * np.tile(np.divide(_SIZE, image.shape[1::-1]), 2)
        else:
            path.hardlink_to(original := folder / f"{number % _DIFFERENT}.jpg")
            boxes[path.name] = boxes[original.name]
    return boxes


@contextlib.contextmanager
def _served(folder: Path) -> Iterator[str]:
    command = [sys.executable, "-m", "detector.label", str(folder), "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()


def _label(page: Any, address: str, boxes: dict[str, np.ndarray]) -> None:
    [index] = page.request.post(f"{address}api/next", data={"waiting": [], "count": 1}).json()
    name = page.request.get(f"{address}api/photos/{index}").json()["name"]
    added = [{"box": box, "name": "raccoon"} for box in boxes[name].tolist()]
    change = {"removed": [], "added": added, "is_finished": True}
    page.request.post(f"{address}api/photos/{index}", data=change)


def speed(data: Path) -> str:
    from playwright.sync_api import sync_playwright

    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        boxes = _large_photos(read_dataset(data / "own/raccoons/train").scenes, Path(folder))
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        start = time.monotonic()
        with _served(Path(folder)) as address:
            page.goto(address)
            page.locator("#photo-name", has_text=".jpg").wait_for()
            opening, waits, rounds = time.monotonic() - start, [], list[float]()
            for _ in range(_LABELLED):
                _label(page, address, boxes)
                time.sleep(_SECONDS_A_PHOTO)
                waits.append(page.evaluate(_TIME_NEXT_PHOTO))
            while len(rounds) < 4:
                state = page.request.get(f"{address}api/state").json()
                if len(state["history"]) > len(rounds):
                    rounds.append(time.monotonic())
                time.sleep(0.1)
    return (
        f"With {_PHOTOS:,} photos of 12 megapixels, the first one shows {opening:.1f} s after the "
        f"command. While it learns, the next one takes {np.median(waits):.0f} ms, and at worst "
        f"{max(waits):.0f}. A new model comes every {rounds[-1] - rounds[-2]:.0f} s."
    )
