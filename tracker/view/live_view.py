"""The live window: what it shows, and what the keys and the mouse do."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from taylorboost.boosting.losses import LOSSES
from taylorboost.compute import jit
from taylorboost.jobs.cli import COMPILING
from taylorboost.media.decoding import OUTAGE
from taylorboost.media.display import QUIT_KEYS, Display
from taylorboost.media.images import Image, write_image
from taylorboost.media.player import Player
from taylorboost.media.recording import recording
from taylorboost.media.video import Frame
from taylorboost.storage.interrupts import is_stop_asked
from taylorboost.vision.boxes import as_boxes
from taylorboost.vision.drawing import RED, WHITE, draw_box, draw_heat, draw_text
from tracker.counting.counter import Counter
from tracker.counting.drawing import draw_counts
from tracker.counting.layout import Layout
from tracker.multiple.drawing import Trails
from tracker.multiple.linking.appearance import RivalClassifier, crops_of
from tracker.multiple.options import TrackingOptions
from tracker.multiple.tracks import Moment
from tracker.single.tracker import Tracker
from tracker.view.learner import LiveTeacher

log = logging.getLogger(__name__)

KEYS = ["drag: follow", "m: model", "l: loss", "space: pause", "r: record", "s: still"]
KEYS += ["h: score map", "c: clear", "t: teach", "q: quit"]
_MODELS = ("face", "pedestrian", "car", "everyday")
_LEAST_DRAG = 5  # pixels
_KEY_WIDTH = 125  # pixels that the legend gives to each key
_MOST_KEYS = 5  # in a line of the legend
_REHEARSED_FRAMES = 5  # enough for the detector to run twice, and the objects to be carried


class LiveView:
    """Stills and recordings go to `folder`, under new names."""

    def __init__(
        self,
        source: Player,
        window: Display,
        options: TrackingOptions,
        threads: int,
        folder: Path,
        layout: Layout,
    ) -> None:
        self._layout = layout.fitted(source.first.image.shape[1::-1])
        self._source, self._window, self._options, self._folder = source, window, options, folder
        models, self._threads = list(options.models), threads
        self._models = itertools.cycle([[name] for name in _MODELS if [name] != models] + [models])
        self._loss, self._frame = options.loss, source.first
        self._learner = LiveTeacher(threads)
        self._start_tracking(models)
        self._shows_scores, self._drag = False, list[tuple[int, int]]()
        self._dragged: list[tuple[int, ...]] = []
        self._times: deque[float] = deque(maxlen=30)
        self._recorder, self._recorded = contextlib.ExitStack(), 0.0
        self._write: Callable[[Image, float], None] | None = None

    def run(self) -> None:
        """Until the user quits or the source ends."""
        jit.on_compile.append(self._say_compiling)
        self._window.show(self._frame.image)
        self._window.on_mouse(self._on_mouse)
        try:
            self._warm_up()
            with self._source, self._recorder:
                while (key := self._step()) not in QUIT_KEYS:
                    self._on_key(key)
        except EOFError:
            if not is_stop_asked():
                log.info("%s has ended", self._source.clip.name)
        finally:
            jit.on_compile.remove(self._say_compiling)

    def _warm_up(self) -> None:
        """Load or compile the kernels before the source starts, or a short clip would be over."""
        image, rehearsal = self._frame.image, self._options.tracker(self._detector)
        for _ in range(_REHEARSED_FRAMES):
            rehearsal.update(image)
        (tracker := Tracker()).init(image, (0, 0, 32, 32))
        tracker.update(image)
        crops = list(crops_of(image, as_boxes((0, 0, 32, 32))))
        RivalClassifier(crops, crops, self._tracker.linker.method)

    def _step(self) -> str:
        paused = self._source.is_paused
        while self._dragged:
            with contextlib.suppress(ValueError):  # a drag outside the picture
                self._tracker.add(self._frame.image, self._dragged.pop())  # type: ignore[arg-type]
                self._followed += 1
                self._learner.restart(self._followed)
        if model := self._learner.take_model():
            self._start_tracking([str(model)])
        if frame := None if paused else self._source.take(patience=0.05):
            self._advance(frame)
        image = self._marked()
        if frame and self._write:
            self._write(image, self._recorded)
        self._window.show(self._with_legend(image))
        return self._window.key(0.03 if paused else 0)

    def _advance(self, frame: Frame) -> None:
        size, clip = frame.image.shape[1::-1], self._source.clip
        if size != self._counter.layout.size:
            self._counter.resize(size)
        if clip.is_live and frame.time - self._frame.time > OUTAGE:
            self._tracker.end_tracks()
            self._counter.finish()
        self._recorded += min(frame.time - self._frame.time, 1.0)  # a pause is cut out
        self._frame = frame
        tracks = self._tracker.update(frame.image, time=frame.time, pixel_aspect=clip.pixel_aspect)
        self._trails.add(Moment(frame.number, frame.time, size, tracks))
        self._counter.update(tracks, frame.time)
        self._learner.watch(frame, tracks)
        self._times.append(time.monotonic())

    def _start_tracking(self, models: list[str]) -> None:
        # The labels were given for the first models, and others may not know them.
        label = self._options.label if models == list(self._options.models) else ()
        options = dataclasses.replace(self._options, model=models, label=label)
        self._detector = options.load(self._threads)
        self._clear()

    def _clear(self) -> None:
        self._tracker = self._options.tracker(self._detector)
        self._trails, self._counter = Trails(), Counter(*self._layout)
        self._followed = 0
        self._learner.restart(0)

    def _marked(self) -> Image:
        image = self._frame.image.copy()
        for each in self._tracker.trackers if self._shows_scores else ():
            draw_heat(image, *each.score_map())
        self._trails.draw(image)
        draw_counts(image, self._counter)
        return image

    def _with_legend(self, image: Image) -> Image:
        times = self._times or [0.0]
        rate = (len(times) - 1) / max(times[-1] - times[0], 1e-6)
        labels = "+".join(self._detector.names)
        parts = [f"{rate:.0f} frames/s", labels, self._loss]
        if self._source.is_paused:
            parts.append("PAUSED")
        if self._write:
            parts.append("RECORDING")
        heading = "   ".join([*parts, self._learner.state]).rstrip()
        draw_text(image, heading, 0, 0, RED if self._write else WHITE)
        bottom = image.shape[0]
        per_line = max(min(image.shape[1] // _KEY_WIDTH, _MOST_KEYS), 1)
        for start in reversed(range(0, len(KEYS), per_line)):
            bottom -= draw_text(image, "   ".join(KEYS[start : start + per_line]), 0, bottom)
        if self._drag:
            draw_box(image, _between(self._drag), colour=WHITE)
        return image

    def _say_compiling(self) -> None:
        if threading.current_thread() is threading.main_thread():
            image = self._frame.image.copy()
            draw_text(image, COMPILING, 0, 0)
            self._window.show(image)
            self._window.key(0.02)

    def _on_mouse(self, event: int, x: int, y: int) -> None:
        if event == cv2.EVENT_LBUTTONDOWN:
            self._drag = [(x, y), (x, y)]
        elif self._drag:
            self._drag[1] = x, y
            if event == cv2.EVENT_LBUTTONUP:
                box, self._drag = _between(self._drag), []
                if min(box[2:]) >= _LEAST_DRAG:
                    self._dragged.append(box)

    def _on_key(self, key: str) -> None:
        if key == " ":
            self._source.is_paused = not self._source.is_paused
        elif key == "m":
            self._start_tracking(next(self._models))
        elif key == "l":
            names = list(LOSSES)
            place = names.index(self._loss) if self._loss in names else -1
            self._loss = names[(place + 1) % len(names)]
            self._options = dataclasses.replace(self._options, loss=self._loss)
            self._tracker.use_method(self._loss, self._options.order)
        elif key == "h":
            self._shows_scores = not self._shows_scores
        elif key == "c":
            self._clear()
        elif key == "t":
            self._learner.learn(self._new_path(".npz"))
        elif key == "s":
            write_image(self._new_path(".png"), self._marked())
        elif key == "r" and self._write:
            self._recorder.close()
            self._write = None
        elif key == "r":
            video = recording(self._new_path(".mp4"), is_live=True)
            self._write = self._recorder.enter_context(video)
            self._recorded = 0.0
            self._write(self._marked(), 0.0)

    def _new_path(self, suffix: str) -> Path:
        stem = time.strftime("taylorboost-%Y%m%d-%H%M%S")
        paths = (self._folder / f"{stem}-{number}{suffix}" for number in itertools.count(1))
        path = next(path for path in paths if not path.exists())
        if suffix != ".npz":  # which may yet be refused
            log.info("Saving %s", path)
        return path


def _between(corners: list[tuple[int, int]]) -> tuple[int, ...]:
    low, high = np.min(corners, axis=0), np.max(corners, axis=0)
    return (*low.tolist(), *(high - low).tolist())
