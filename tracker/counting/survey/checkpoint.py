"""The state of a long count, saved now and then, so that the same command can go on from it."""

from __future__ import annotations

import collections
import contextlib
import io
import logging
import pickle
import time
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from taylorboost.jobs.cli import describe
from taylorboost.media.decoding import Place
from taylorboost.media.footage import FootagePlace
from taylorboost.storage.files import atomically
from tracker.counting import counter
from tracker.counting.layout import Layout
from tracker.counting.survey.diagnosis import SizeSamples
from tracker.counting.survey.totals import Span
from tracker.counting.tally import Occupancy, Tally
from tracker.multiple.carrying import Carrier
from tracker.multiple.detecting import DetectionSource
from tracker.multiple.linking.appearance import Appearance
from tracker.multiple.linking.associator import Associator
from tracker.multiple.linking.camera import CameraPose
from tracker.multiple.linking.evidence import EvidenceScale
from tracker.multiple.linking.linker import Linker
from tracker.multiple.linking.motion import Motion, State
from tracker.multiple.linking.tracklet import ObjectClass, Observation, Tracklet
from tracker.multiple.offline import OfflineTracker, OpenFrame
from tracker.multiple.parameters import Parameters
from tracker.multiple.tracker import MultiTracker
from tracker.multiple.tracks import Moment, Track, Tracks

log = logging.getLogger(__name__)

_HEADING = b"TaylorBoost checkpoint "
_LEAST_PAUSE = 1.0  # seconds between two saves
_MOST_SAVING = 0.02  # share of the time that saving may take
_STATE_CLASSES = (
    float,
    collections.Counter,
    collections.defaultdict,
    collections.deque,
    FootagePlace,
    Place,
    Tally,
    Occupancy,
    SizeSamples,
    Span,
    Layout,
    counter.Counter,
    counter.Event,
    counter.Instant,
    counter.Side,
    counter.Visitor,
    OfflineTracker,
    OpenFrame,
    MultiTracker,
    DetectionSource,
    Carrier,
    Parameters,
    Associator,
    Linker,
    EvidenceScale,
    Motion,
    State,
    CameraPose,
    Tracklet,
    Observation,
    ObjectClass,
    Appearance,
    Moment,
    Track,
    Tracks,
)
"""All that a checkpoint can hold, beside arrays and Python's plain values."""


def _array(kind: str, shape: tuple[int, ...], data: bytes) -> Any:
    """An empty shape gives a single number."""
    return np.frombuffer(data, kind).reshape(shape).copy()[()]


def _shared(name: str) -> Any:
    """Stands, in a file, for the look-up of an object that the reading run has too."""
    raise NotImplementedError


class _Writer(pickle.Pickler):
    def __init__(self, file: io.BytesIO, shared: Mapping[str, object]) -> None:
        super().__init__(file)
        self._names = {id(each): name for name, each in shared.items()}

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic):
            return _array, (value.dtype.str, value.shape, value.tobytes())
        if id(value) in self._names:
            return _shared, (self._names[id(value)],)
        return NotImplemented


class _Reader(pickle.Unpickler):
    """Builds only numbers and the classes of a count's state, so that no file can run code."""

    def __init__(self, data: bytes, shared: Mapping[str, object]) -> None:
        super().__init__(io.BytesIO(data))
        self._known: dict[tuple[str, str], Any] = {
            (each.__module__, each.__name__): each for each in (*_STATE_CLASSES, _array)
        }
        self._known[__name__, _shared.__name__] = shared.__getitem__

    def find_class(self, module: str, name: str) -> Any:
        return self._known[module, name]


class SurveyCheckpoint:
    """One file, which serves only a run with the same `key`.

    `shared` names the objects in the state that are not saved, such as the detector.
    """

    def __init__(self, path: Path, key: str, shared: Mapping[str, object]) -> None:
        self._path, self._heading, self._shared = path, _HEADING + key.encode(), shared
        self._due = time.monotonic() + _LEAST_PAUSE

    def read(self) -> Any:
        """None if there is none, or if it is damaged or from another command."""
        if not self._path.is_file():
            return None
        heading, _, packed = self._path.read_bytes().partition(b"\n")
        if heading and not heading.startswith(_HEADING):
            raise ValueError(
                f"{self._path}: this file is in the way; move it, or choose another -o"
            )
        if heading == self._heading:
            with contextlib.suppress(zlib.error, pickle.UnpicklingError, LookupError, TypeError):
                return _Reader(zlib.decompress(packed), self._shared).load()
        log.info("Starting afresh: %s is damaged, or is of other files or options", self._path)
        return None

    def offer(self, state: object) -> None:
        """Save it, unless that was done a moment ago."""
        if (began := time.monotonic()) < self._due:
            return
        _Writer(data := io.BytesIO(), self._shared).dump(state)
        try:
            with atomically(self._path) as draft:
                draft.write_bytes(self._heading + b"\n" + zlib.compress(data.getvalue(), 1))
        except (OSError, ValueError) as error:
            log.warning("%s; if this run is stopped, it will start afresh", describe(error))
            self._due = np.inf
        else:
            self._due = began + max((time.monotonic() - began) / _MOST_SAVING, _LEAST_PAUSE)

    def remove(self) -> None:
        with contextlib.suppress(OSError):
            self._path.unlink()
