"""The real command, driven in a real browser."""

import contextlib
import os
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest
from helpers import FACES, PHOTO, ROOT, badge_scene, best_overlaps, run, write_clip

from detector.annotations import read_dataset
from detector.hiding.corrections import read_corrections
from detector.labelling.opening import open_set
from taylorboost.media.images import read_image, write_image
from taylorboost.vision.boxes import centres

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
PATIENCE = 240_000  # milliseconds, in which a first training also compiles
MARGIN = 14  # round the picture, as in viewport.js


@pytest.fixture(scope="module")
def browser():
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


class Tab:
    def __init__(self, browser, address, size):
        self.page, self.size, self.faults = browser.new_page(), np.array(size), []
        self.page.set_default_timeout(PATIENCE)
        self.page.on("pageerror", self.faults.append)
        self.page.on(
            "request", lambda each: each.url.startswith(address) or self.faults.append(each)
        )
        self.page.goto(address)
        self.wait("#photo-name", ".")

    def wait(self, selector, text):
        self.page.locator(selector, has_text=text).first.wait_for()

    def settle(self):
        """Until all that the keys and the mouse have asked for is done."""
        self.page.evaluate("import('./common.js').then((common) => common.inTurn(() => {}))")

    @property
    def name(self):
        return self.page.inner_text("#photo-name").removesuffix(" ✓")

    def move(self, point):
        canvas = self.page.locator("#canvas").bounding_box()
        sides = np.array([canvas["width"], canvas["height"]])
        zoom = ((sides - 2 * MARGIN) / self.size).min()
        place = (canvas["x"], canvas["y"]) + sides / 2 + (point - self.size / 2) * zoom
        self.page.mouse.move(*place, steps=2)

    def drag(self, start, end):
        self.move(start)
        self.page.mouse.down()
        self.move(end)
        self.page.mouse.up()
        self.settle()

    def draw(self, box):
        self.drag(box[:2], np.add(box[:2], box[2:]))

    def click(self, point):
        self.drag(point, point)

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
        self.settle()


@contextlib.contextmanager
def served(browser, size, *arguments):
    command = [sys.executable, "-m", "detector.label", *map(str, arguments), "--no-browser"]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as server:
        try:
            tab = Tab(browser, server.stdout.readline().strip(), size)
            tab.server = server
            yield tab
            assert not tab.faults
        finally:
            server.kill()


def badges(folder, count, prefix=""):
    truth = {}
    for number in range(count):
        image, truth[f"{prefix}{number}.png"] = badge_scene(number, sizes=((36, 36), (36, 36)))
        write_image(folder / f"{prefix}{number}.png", image)
    return truth


def saved(folder, name):
    return [
        (*np.round(label.box), label.name) for label in open_set(folder).table.photos[name].labels
    ]


def test_drawing_mending_and_undoing_reach_the_disk_at_once(browser, tmp_path):
    badges(tmp_path, 4, prefix="<b>")
    with served(browser, (220, 160), tmp_path) as tab:
        first = tab.name
        for name in ("cat", "<img src=x>"):
            tab.page.fill("#new-class input", name)
            tab.press("Enter")
        tab.draw((20, 30, 40, 50))
        assert saved(tmp_path, first) == [(20, 30, 40, 50, "<img src=x>")]
        assert first.startswith("<b>")
        assert not tab.page.locator("aside img, #photo-name b").count()
        tab.press("1")
        tab.drag((40, 50), (50, 55))
        tab.drag((70, 85), (80, 95))
        assert saved(tmp_path, first) == [(30, 35, 50, 60, "cat")]
        tab.move((150, 100))
        tab.press("Escape", "2")
        tab.draw((120, 30, 40, 50))
        tab.click((50, 60))
        tab.press("Delete")
        assert saved(tmp_path, first) == [(120, 30, 40, 50, "<img src=x>")]
        tab.press("Control+z", "Enter")
        assert tab.name != first
        tab.press("Control+z")
        assert (tab.name, len(saved(tmp_path, first))) == (first, 2)
        tab.press("Enter", "Enter")
        tab.wait("#message", "press N")
        tab.press("n", "s")
        tab.wait("#progress", "2 of 4 photos labelled, 1 skipped")
        tab.move((110, 80))
        tab.page.mouse.wheel(0, -500 * np.log(2))
        tab.draw((70, 40, 80, 80))
        assert saved(tmp_path, tab.name)[0][:4] == (90, 60, 40, 40)
        tab.server.kill()
        tab.draw((10, 10, 20, 20))
        tab.wait("#message", "not saved")
    assert sorted(len(scene.boxes) for scene in read_dataset(tmp_path).scenes) == [0, 1, 2]


def test_it_learns_proposes_checks_and_trains_the_final_model(browser, tmp_path):
    truth = badges(tmp_path, 16)
    with served(browser, (220, 160), tmp_path, "--effort", 0.2) as tab:
        for _ in range(10):
            for box in truth[tab.name]:
                tab.draw(box)
            tab.press("Enter")
        tab.wait("#hint", "Dashed boxes are proposals")
        proposed = tab.name
        assert proposed not in open_set(tmp_path).table.photos
        tab.press("Enter")
        assert (
            best_overlaps(truth[proposed], [row[:4] for row in saved(tmp_path, proposed)]).max()
            > 0.6
        )
        tab.wait("#advice", "ore labels")
        forgotten = tab.name
        tab.press("n")
        tab.page.click("#check")
        tab.page.locator("#list li", has_text=forgotten).first.click()
        tab.wait("#hint", "Dashed")
        tab.press("Enter")
        assert (
            best_overlaps(truth[forgotten], [row[:4] for row in saved(tmp_path, forgotten)]).max()
            > 0.6
        )
        tab.page.click("#train")
        tab.wait("#command", "detector.detect")
        *_, model = shlex.split(tab.page.inner_text("#command"))
        tab.server.kill()
        tab.server.communicate(timeout=60)  # its output ends only once the learner has ended too
    write_image(tmp_path / "new.png", (scene := badge_scene(99))[0])
    [record] = run("detect", tmp_path / "new.png", "--model", model, "--format", "json").records
    assert best_overlaps(scene[1], [each["box"] for each in record["detections"]]) > 0.6


def test_a_shipped_model_proposes_at_once(browser, tmp_path):
    shutil.copy(PHOTO, tmp_path)
    with served(browser, read_image(PHOTO).shape[1::-1], tmp_path, "--model", "face") as tab:
        tab.click(centres(FACES[0]))
        tab.press("Delete", "Enter")
        tab.wait("#hint", "No photo is left")
    [scene] = read_dataset(tmp_path).scenes
    assert (best_overlaps(FACES, scene.boxes) > 0.5).tolist() == [False, True, True, True, True]


def test_hidden_photos_and_videos_are_corrected(browser, tmp_path, photo):
    write_image(tmp_path / "album/a.png", photo)
    write_clip(tmp_path / "album/b.mp4", [photo] * 3)
    command = "detect", tmp_path / "album", "--blur", tmp_path / "pub", "--format", "json"
    assert run(*command).status == 0
    with served(browser, photo.shape[1::-1], *command[1:4]) as tab:
        tab.page.locator("#list li", has_text="a.png").first.click()
        tab.press("f")
        tab.click(centres(FACES[0]))
        tab.draw((420, 300, 60, 40))
        tab.draw((10, 10, 20, 20))
        tab.press("Control+z")
        tab.page.locator("#list li", has_text="b.mp4").first.click()
        tab.press(",", ",", ".", "f")
        tab.draw((420, 300, 60, 40))
    assert [each.action for each in read_corrections(tmp_path / "album/a.png.corrections")] == [
        "keep",
        "hide",
    ]
    assert [each.frame for each in read_corrections(tmp_path / "album/b.mp4.corrections")] == [1]
    assert best_overlaps(FACES[0], run(*command).records[0]["kept"]) > 0.6
