"""A trained detector, and the header of its file."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from detector.inference.cascade import Cascade
from detector.inference.fixed.cascade import FixedCascade
from detector.inference.learned.cascade import LearnedCascade
from detector.model import learned_arrays
from detector.model.stage_arrays import read_view, views_entry
from taylorboost.network.base import BASE
from taylorboost.storage import modelfile
from taylorboost.storage.files import PathLike
from taylorboost.storage.modelfile import SHIPPED, Arrays, checked_number, require

MIN_SIZE_LIMIT = 4  # pixels
VARIANTS_OF_BASE = "car", "pedestrian"
"""Shipped models that use the base's networks, and so lie in its file."""
_SAVED_FIELDS = "names", "threshold", "min_size", "max_size", "notes", "picture_side"


@dataclass(frozen=True, eq=False)
class Model:
    """A cascade, with the names of its classes and the defaults for detecting."""

    names: tuple[str, ...]
    cascade: Cascade
    threshold: float
    min_size: float
    max_size: float | None = None
    notes: dict[str, Any] = dataclasses.field(default_factory=dict)
    """How it was trained, and its held-out figures. Detecting does not read them."""
    picture_side: float | None = None
    """If given, the two sizes hold for a picture with this root of its area, and grow with it."""
    unreported: frozenset[str] = frozenset()
    """Classes that the user has not asked for. They still compete, so a van is not called a car."""

    @property
    def learned(self) -> LearnedCascade:
        """The cascade, for code that needs its networks."""
        if not isinstance(self.cascade, LearnedCascade):
            raise ValueError("this model uses fixed channels, so it has no network")
        return self.cascade

    @property
    def has_networks(self) -> bool:
        return isinstance(self.cascade, LearnedCascade)

    @property
    def reported(self) -> tuple[str, ...]:
        return tuple(name for name in self.names if name not in self.unreported)

    def for_picture(self, width: float, height: float) -> Model:
        """The model with its sizes in the pixels of such a picture, or of any part of it."""
        if not self.picture_side:
            return self
        growth = max(math.sqrt(width * height) / self.picture_side, MIN_SIZE_LIMIT / self.min_size)
        return dataclasses.replace(
            self,
            min_size=self.min_size * growth,
            max_size=self.max_size and self.max_size * growth,
            picture_side=None,
        )

    def save(self, path: PathLike, variants: Mapping[str, Model] | None = None) -> None:
        """`variants` are further models on the same networks, which are stored once."""
        header, arrays = self._entry("learned")
        if isinstance(self.cascade, LearnedCascade):
            header["networks"], networks = learned_arrays.networks_entry(self.cascade)
            arrays |= networks
        for name, variant in (variants or {}).items():
            header.setdefault("variants", {})[name], own = variant._entry(name)
            arrays |= own
        modelfile.save(path, "detector", header, arrays)

    def _entry(self, prefix: str) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """The file has `views` for a fixed cascade, and `learned` for a learned one."""
        header = {name: getattr(self, name) for name in _SAVED_FIELDS}
        header |= {"views": [], "learned": None}
        if isinstance(self.cascade, LearnedCascade):
            header["learned"], arrays = learned_arrays.cascade_entry(self.cascade, prefix)
        else:
            assert isinstance(self.cascade, FixedCascade)
            header["views"], arrays = views_entry(self.cascade.views)
        return header, arrays

    @staticmethod
    def load(name: PathLike) -> Model:
        """A shipped model by its name, or a model file."""
        path = model_path(name)
        variant = (
            name.lower() if isinstance(name, str) and name.lower() in VARIANTS_OF_BASE else None
        )
        return modelfile.load(path, "detector", functools.partial(_build, variant=variant))


@functools.cache
def shipped_model(name: str) -> Model:
    """Read once, for code that needs it on every picture."""
    return Model.load(name)


def model_path(name: PathLike) -> Path:
    if not isinstance(name, str) and not hasattr(name, "__fspath__"):
        raise ValueError(f"a model is a name or a path, not {type(name).__name__}")
    shipped = {path.stem: path for path in sorted(SHIPPED.glob("*.npz"))}
    shipped |= dict.fromkeys(VARIANTS_OF_BASE, SHIPPED / f"{BASE}.npz")
    if isinstance(name, str) and name.lower() in shipped:
        return shipped[name.lower()]
    if not Path(name).exists():
        raise ValueError(f"{name}: no such model file; the shipped models are {', '.join(shipped)}")
    return Path(name)


def _migrated(header: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had one class, and only fixed channels. Before format 3, sizes were in pixels."""
    if header["version"] == 1:
        views = [view | {"class_id": 0} for view in header["views"]]
        header = header | {"names": [header["label"]], "views": views, "learned": None}
    return header if header["version"] > 2 else header | {"picture_side": None}


def _optional_number(header: dict[str, Any], name: str, least: float) -> float | None:
    return None if header[name] is None else checked_number(header, name, least, 1e9)


def _read_cascade(header: dict[str, Any], arrays: Arrays, prefix: str) -> Cascade:
    classes, views, learned = len(header["names"]), header["views"], header["learned"]
    require(bool(views) != bool(learned), "views")
    if views:
        return FixedCascade(
            tuple(read_view(view, arrays, index, classes) for index, view in enumerate(views))
        )
    if header["version"] == 2:
        return learned_arrays.read_format_2_cascade(learned, arrays, classes)
    cascade = learned_arrays.read_cascade(learned, header["networks"], arrays, prefix)
    require(len(cascade.classes) == classes, "classes")
    return cascade


def _build(header: dict[str, Any], arrays: Arrays, variant: str | None) -> Model:
    header = _migrated(header)
    if variant:
        header |= header["variants"][variant]
    names = header["names"]
    require(isinstance(names, list) and names and all(isinstance(n, str) for n in names), "names")
    cascade = _read_cascade(header, arrays, variant or "learned")
    min_size = checked_number(header, "min_size", 1, 1e6)
    return Model(
        names=tuple(names),
        cascade=cascade,
        threshold=checked_number(header, "threshold", 0, 1),
        min_size=min_size,
        max_size=_optional_number(header, "max_size", min_size),
        notes=header["notes"],
        picture_side=_optional_number(header, "picture_side", 1),
    )
