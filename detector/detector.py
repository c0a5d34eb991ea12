"""The detector as users meet it."""

from __future__ import annotations

import collections
import dataclasses
import json
import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import NDArray

from detector.inference.cascade import Cascade, HeightRange
from detector.inference.scores import RawDetections
from detector.model.model import MIN_SIZE_LIMIT, Model
from taylorboost.compute.threads import side_by_side, stream, thread_count, wait_for_room
from taylorboost.media.images import Image, as_image
from taylorboost.storage.files import PathLike
from taylorboost.storage.records import Record, rounded
from taylorboost.vision.boxes import Boxes, clipped
from taylorboost.vision.octaves import build_octaves

if TYPE_CHECKING:
    import supervision

_NARROWEST_RANGE = 1.5  # given only `max_size`, it looks at least this many times smaller


@dataclass(frozen=True, eq=False)
class Detections:
    """The objects in one picture, best first."""

    boxes: Boxes
    """x, y, width and height, in pixels from 0."""
    scores: NDArray[np.float64]
    labels: NDArray[np.str_]
    class_id: NDArray[np.int64]
    """Indices into the detector's `names`."""

    @property
    def xyxy(self) -> Boxes:
        return np.hstack([self.boxes[:, :2], self.boxes[:, :2] + self.boxes[:, 2:]])

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, index: int | slice | NDArray) -> Detections:
        chosen = np.atleast_1d(np.arange(len(self))[index])
        return Detections(
            self.boxes[chosen], self.scores[chosen], self.labels[chosen], self.class_id[chosen]
        )

    def to_dicts(self) -> list[Record]:
        """`{"box", "score", "label"}` for each object, in plain values that `json` can write."""
        rows = zip(self.boxes.tolist(), self.scores.tolist(), self.labels.tolist())
        return [
            {"box": rounded(box), "score": round(score, 6), "label": label}
            for box, score, label in rows
        ]

    def to_json(self) -> str:
        """The text of `to_dicts`."""
        return json.dumps(self.to_dicts())

    def to_supervision(self) -> supervision.Detections:
        """The same objects for the `supervision` package, which must be installed."""
        import supervision

        return supervision.Detections(
            self.xyxy,
            confidence=self.scores,
            class_id=self.class_id,
            data={"class_name": self.labels},
        )


class Detector:
    """Finds the objects of one or more models, all on one pyramid. Threads may share it."""

    def __init__(self, models: Sequence[Model], threads: int | None = None) -> None:
        if not models:
            raise ValueError("a detector needs at least one model")
        self.models, self.threads = tuple(models), thread_count(threads)
        self.names = tuple(dict.fromkeys(name for model in models for name in model.reported))
        """The classes that it finds, in the order of `Detections.class_id`."""
        own = {name: model.threshold for model in models for name in model.names}
        self.thresholds = tuple(own[name] for name in self.names)
        """Each class's default threshold."""
        self.has_relative_sizes = any(model.picture_side for model in models)
        """Whether the default sizes depend on the picture's; see `for_picture`."""

    @classmethod
    def load(
        cls,
        model: PathLike | Sequence[PathLike] = "face",
        threads: int | None = None,
        label: str | Sequence[str] | None = None,
    ) -> Detector:
        """Open one model, or a list of them.

        Args:
            model: "face", "plate", "everyday", "car", "pedestrian", or a model file.
            threads: None uses all the cores that the process may use.
            label: One class or several, in any letter case. The others are not reported.
        """
        names: Any = model if isinstance(model, list | tuple) else [model]
        models = [Model.load(name) for name in names]
        if label:
            models = _with_only(models, [label] if isinstance(label, str) else label)
        return cls(models, threads)

    @overload
    def detect(  # type: ignore[overload-overlap]
        self, image: list[Any] | tuple[Any, ...], min_size: float | None = None,
        max_size: float | None = None, threshold: float | None = None,
    ) -> list[Detections]: ...  # fmt: skip

    @overload
    def detect(
        self, image: Any, min_size: float | None = None,
        max_size: float | None = None, threshold: float | None = None,
    ) -> Detections: ...  # fmt: skip

    def detect(
        self,
        image: Any,
        min_size: float | None = None,
        max_size: float | None = None,
        threshold: float | None = None,
    ) -> Detections | list[Detections]:
        """Find objects from `min_size` to `max_size` pixels tall that score `threshold` or more.

        `image` is a path, a file's bytes, an open file, a PIL image, or an array as OpenCV gives
        it. A list of these gives a list. None takes the model's own.
        """
        limits = min_size, max_size, threshold
        if not isinstance(image, list | tuple):
            return self.detect_reduced(as_image(image), 1.0, *limits)
        at_once = max(min(self.threads, len(image)), 1)

        def find(each: Any) -> Detections:
            picture = as_image(each)
            wait_for_room(pixels := picture.size // 3)
            detector = self.shared_between(side_by_side(pixels, at_once))
            return detector.detect_reduced(picture, 1.0, *limits)

        return list(stream(find, image, at_once))

    def shared_between(self, pictures: int) -> Detector:
        """The detector with its share of the threads, when so many pictures are under way."""
        threads = max(self.threads // pictures, 1)
        return self if threads == self.threads else Detector(self.models, threads)

    def for_picture(self, width: float, height: float) -> Detector:
        """The detector with its default sizes fixed at those for a picture of this size."""
        if not self.has_relative_sizes:
            return self
        return Detector([model.for_picture(width, height) for model in self.models], self.threads)

    def harmless_reduction(self, min_size: float | None, max_size: float | None) -> float:
        """By how much a picture may be shrunk before the smallest objects lose useful detail."""
        sizes = zip(self.models, self.size_ranges(min_size, max_size))
        return min(least / model.cascade.detail for model, (least, _) in sizes)

    def detect_reduced(
        self,
        image: Image,
        reduction: float,
        min_size: float | None,
        max_size: float | None,
        threshold: float | None,
    ) -> Detections:
        """As `detect`, on a picture that has been shrunk. The sizes refer to the original."""
        sized = self.for_picture(image.shape[1] * reduction, image.shape[0] * reduction)
        ranges = [
            HeightRange(least / reduction, most / reduction)
            for least, most in sized.size_ranges(min_size, max_size)
        ]
        check_threshold(threshold)
        found = []
        for model, raw in zip(self.models, self._run_cascades(image, ranges, reduction)):
            indices = [-1 if n in model.unreported else self.names.index(n) for n in model.names]
            class_id = np.array(indices)[raw.class_id]
            least_score = model.threshold if threshold is None else threshold
            is_kept = (raw.scores >= least_score) & (class_id >= 0)
            found.append((raw.boxes[is_kept], raw.scores[is_kept], class_id[is_kept]))
        boxes, scores, class_id = map(np.concatenate, zip(*found))
        boxes = clipped(boxes, image.shape[1], image.shape[0])
        order = (-scores).argsort(kind="stable")
        detections = Detections(boxes, scores, np.array(self.names)[class_id], class_id)
        return detections[order[boxes[order, 2:].all(axis=1)]]

    def _run_cascades(
        self, image: Image, ranges: list[HeightRange], reduction: float
    ) -> list[RawDetections]:
        """Each model's detections."""
        octaves = build_octaves(image, threads=self.threads)
        by_kind: dict[type[Cascade], list[int]] = collections.defaultdict(list)
        for index, model in enumerate(self.models):
            by_kind[type(model.cascade)].append(index)
        results: dict[int, RawDetections] = {}
        for kind, indices in by_kind.items():
            cascades = [(self.models[index].cascade, ranges[index]) for index in indices]
            together = kind.detect_together(cascades, octaves, reduction, self.threads)
            results.update(zip(indices, together))
        return [results[index] for index in range(len(self.models))]

    def size_ranges(
        self, min_size: float | None, max_size: float | None
    ) -> list[tuple[float, float]]:
        """Each model's range of heights. Its own bounds give way to those that are asked for."""
        for name, size in (("min_size", min_size), ("max_size", max_size)):
            if size is not None and not (isinstance(size, numbers.Real) and size >= MIN_SIZE_LIMIT):
                raise ValueError(f"{name} must be at least {MIN_SIZE_LIMIT} pixels, not {size!r}")
        if min_size and max_size and min_size > max_size:
            raise ValueError(f"min_size {min_size} is larger than max_size {max_size}")
        ranges = []
        for model in self.models:
            least = min_size or min(model.min_size, (max_size or math.inf) / _NARROWEST_RANGE)
            own_most = max(
                model.max_size or math.inf, least * (model.max_size or 0) / model.min_size
            )
            ranges.append((float(least), float(max_size or own_most)))
        return ranges


def _with_only(models: Sequence[Model], labels: Sequence[str]) -> list[Model]:
    """Those that find any of these classes, each reporting no other."""
    known = dict.fromkeys(name for model in models for name in model.names)
    wanted = {label.casefold() for label in labels}
    for label in labels:
        if label.casefold() not in map(str.casefold, known):
            raise ValueError(f"no model here finds {label!r}; they find {', '.join(known)}")
    others = frozenset(name for name in known if name.casefold() not in wanted)
    chosen = (dataclasses.replace(model, unreported=others) for model in models)
    return [model for model in chosen if model.reported]


def check_threshold(threshold: float | None) -> None:
    if threshold is not None and not (isinstance(threshold, numbers.Real) and 0 <= threshold <= 1):
        raise ValueError(f"the threshold must lie from 0 to 1, not {threshold!r}")
