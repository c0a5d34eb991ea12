"""The learner in a process of its own, which gives way to the page, and what it does next."""

from __future__ import annotations

import itertools
import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from pathlib import Path
from typing import Any

from tqdm import tqdm

from detector.labelling.learning.options import LearningOptions
from detector.labelling.learning.order import Order
from detector.labelling.learning.proposals import Disagreement
from detector.labelling.opening import PhotoSet
from detector.labelling.table import PhotoLabels, class_counts
from taylorboost.jobs.cli import describe
from taylorboost.storage.outputs import Output

FIRST_OBJECTS = 12  # from which it trains
_FURTHER_ROUNDS = 5  # of training on labels that no longer change
_SLICE = 2.0  # seconds of looking at photos, after which it sees whether labels have changed
_NICENESS = 4  # by which its process gives way to others

_learner: Any = None


def _start_learner(*arguments: Any) -> None:
    global _learner
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the server ends it
    if hasattr(os, "nice"):
        os.nice(_NICENESS)
    threading.Thread(target=_end_with_server, daemon=True).start()
    logging.disable(logging.WARNING)
    tqdm.set_lock(threading.RLock())  # its own lock is a semaphore, which a killed process leaks
    from detector.labelling.learning.learner import ProposalLearner

    _learner = ProposalLearner(*arguments)


def _end_with_server() -> None:
    """Also when that is killed."""
    server = multiprocessing.parent_process()
    assert server
    server.join()
    os._exit(0)


def _call(method: str, *arguments: Any) -> Any:
    return getattr(_learner, method)(*arguments)


class Background:
    """Its attributes may be read from any thread.

    Attributes:
        activity: What it is doing, in words.
        problem: Why the last job failed, if it did.
        history: After each round: the number of labelled objects, and each class's figures.
        checked: For each photo that was checked, its labels then, and the disagreements.
        final: The final model's file and classes, once it is trained.
    """

    def __init__(
        self,
        photos: PhotoSet,
        order: Order,
        draft: Path,
        options: LearningOptions,
        seen: Callable[[], set[int]],
    ) -> None:
        self._photos, self._order, self._draft, self._seen = photos, order, draft, seen
        self._arguments = photos.table.path.parent, draft, options
        self.activity = self.problem = ""
        self.history: list[dict[str, Any]] = []
        self.checked: dict[str, tuple[PhotoLabels, list[Disagreement]]] = {}
        self.unreadable: set[int] = set()
        self.final: tuple[Output, list[str]] | None = None
        self.wanted_final: Output | None = None
        self.is_checking = self._is_warm = self._has_ended = False
        self._learned: Mapping[str, PhotoLabels] = {}
        self._rounds_left = 0
        self._doubted: set[int] = set()
        """The photos that the latest model has looked at."""
        self._wake = threading.Event()
        self._pool = self._new_pool()

    def start(self) -> None:
        threading.Thread(target=self._work, daemon=True).start()

    def _new_pool(self) -> ProcessPoolExecutor:
        context = multiprocessing.get_context("spawn")
        return ProcessPoolExecutor(1, context, _start_learner, self._arguments)

    def wake(self) -> None:
        """Call it after every change."""
        self._wake.set()

    def close(self) -> None:
        self._has_ended = True
        self.wake()
        for process in multiprocessing.active_children():
            process.kill()
        self._pool.shutdown(cancel_futures=True)

    def _ask(self, activity: str, method: str, *arguments: Any) -> Any:
        self.activity = activity
        return self._pool.submit(_call, method, *arguments).result()

    def _work(self) -> None:
        while not self._has_ended:
            self._wake.clear()
            try:
                if self._train() | self._look():
                    continue
            except Exception as error:  # the page must go on, and say what happened
                self.problem, self._rounds_left = describe(error), 0
                if isinstance(error, BrokenExecutor) and not self._has_ended:
                    self.problem = "the learning stopped, perhaps for lack of memory"
                    self._pool = self._new_pool()
                elif isinstance(error, ValueError):  # such as too few labels; looking can go on
                    continue
            self.activity = ""
            self._wake.wait()

    def _train(self) -> bool:
        """Whether there was something to do. So it is with the next methods."""
        if output := self.wanted_final:
            try:
                table = self._photos.table.path
                self.final = (
                    output,
                    self._ask("training the final model", "train_final", table, output),
                )
            finally:
                self.wanted_final = None
            return True
        labelled = self._photos.table.photos
        photos = {name: photo for name, photo in labelled.items() if photo.is_for_learning}
        objects = class_counts(photos.values()).total()
        if objects < FIRST_OBJECTS:
            if objects and not self._is_warm:
                self._is_warm = True
                self._ask("getting ready", "warm_up", photos)
            return False
        if photos != self._learned:
            self._learned, self._rounds_left = photos, 1 + _FURTHER_ROUNDS
        if not self._rounds_left or (self.is_checking and self._draft.exists()):
            return False
        self._rounds_left -= 1
        figures = self._ask("learning", "train", photos)
        self.history = [*self.history, {"objects": objects, "classes": figures}]
        self.problem, self._doubted = "", set()
        return True

    def _look(self) -> bool:
        return self._check() or self._doubt() | self._describe()

    def _describe(self) -> bool:
        """The photos that may come next, and those that they are compared with."""
        seen, known = self._seen(), self._order.descriptions.keys() | self.unreadable
        if not (pool := self._order.pool(seen)):
            return False
        both = itertools.chain(*itertools.zip_longest(pool, seen))
        wanted = [index for index in both if index is not None and index not in known]
        names = [self._photos.names[index] for index in wanted]
        answers = self._ask("looking at the photos", "describe", names, _SLICE) if names else []
        for index, description in zip(wanted, answers):
            if description is None:
                self.unreadable = self.unreadable | {index}
            else:
                self._order.descriptions[index] = description
        return bool(answers)

    def _doubt(self) -> bool:
        """First the photos that were never looked at, and then those that were most doubtful."""
        doubts = self._order.doubts
        wanted = [index for index in self._order.pool(self._seen()) if index not in self._doubted]
        if not (wanted and self.history):
            return False
        wanted.sort(key=lambda index: -doubts.get(index, float("inf")))
        names = [self._photos.names[index] for index in wanted]
        counts = class_counts(self._learned.values())
        answers = self._ask("looking at the photos", "doubts", names, counts, _SLICE)
        doubts |= {index: doubt or 0.0 for index, doubt in zip(wanted, answers)}
        self._doubted |= set(wanted[: len(answers)])
        return True

    def _check(self) -> bool:
        if not (self.is_checking and self._draft.exists()):
            return False
        labelled = self._photos.table.photos.items()
        wanted = {
            name: each for name, each in labelled if each.is_finished and name not in self.checked
        }
        if not wanted:
            self.is_checking = False
            return True
        answers = self._ask("checking the labels", "check", wanted, _SLICE)
        found = {name: (wanted[name], each or []) for name, each in zip(wanted, answers)}
        self.checked = self.checked | found
        return True
