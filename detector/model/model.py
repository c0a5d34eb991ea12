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

from detector.inference.fixed.view import View
from detector.inference.learned.cascade import LearnedCascade
from detector.inference.learned.maps import COARSEST_STRIDE
from detector.model import learned_arrays
from detector.model.stage_arrays import read_view, stage_arrays
from taylorboost.network.base import BASE
from taylorboost.storage import modelfile
from taylorboost.storage.files import PathLike
from taylorboost.storage.modelfile import SHIPPED, Arrays, checked_number, require

MIN_SIZE_LIMIT = 4  # pixels
VARIANTS_OF_BASE = "car", "pedestrian"
"""Shipped models that use the base's networks, and so lie in its file."""


@dataclass(frozen=True, eq=False)
class Model:
    """Either `views` on the fixed channels, or a `learned` cascade for all its classes."""

    names: tuple[str, ...]
    views: tuple[View, ...]
    threshold: float
    min_size: float
    max_size: float | None = None
    notes: dict[str, Any] = dataclasses.field(default_factory=dict)
    """How it was trained, and its held-out figures. Detecting does not read them."""
    learned: LearnedCascade | None = None
    picture_side: float | None = None
    """If given, the two sizes hold for a picture with this root of its area, and grow with it."""
    unreported: frozenset[str] = frozenset()
    """Classes that the user has not asked for. They still compete, so a van is not called a car."""

    @property
    def detail(self) -> float:
        """The height in pixels beyond which an object shows this model nothing more."""
        if self.learned:
            return self.learned.geometry.detail
        return max(2 * view.verifier.window.height for view in self.views)

    def grain(self, min_size: float) -> float:
        """A picture that is cut at multiples of so many pixels is sampled as the whole one is."""
        if self.learned:
            return COARSEST_STRIDE * min_size / self.learned.geometry.least_height
        return 1.0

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
        if self.learned:
            header["networks"], networks = learned_arrays.networks_entry(self.learned)
            arrays |= networks
        for name, variant in (variants or {}).items():
            header.setdefault("variants", {})[name], own = variant._entry(name)
            arrays |= own
        modelfile.save(path, "detector", header, arrays)

    def _entry(self, prefix: str) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        header = dict(vars(self))
        arrays: dict[str, np.ndarray] = {}
        del header["unreported"]
        header["views"] = [dict(zip(View._fields[2:], view[2:])) for view in self.views]
        for index, view in enumerate(self.views):
            arrays |= stage_arrays(view.proposer, f"{index}.proposer")
            arrays |= stage_arrays(view.verifier, f"{index}.verifier")
        if self.learned:
            header["learned"], arrays = learned_arrays.cascade_entry(self.learned, prefix)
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


def _build(header: dict[str, Any], arrays: Arrays, variant: str | None) -> Model:
    header = _migrated(header)
    header |= header["variants"][variant] if variant else {}
    names = header["names"]
    require(isinstance(names, list) and names and all(isinstance(n, str) for n in names), "names")
    views = tuple(read_view(view, arrays, i, len(names)) for i, view in enumerate(header["views"]))
    learned = None
    if header["learned"] and header["version"] == 2:
        learned = learned_arrays.read_format_2_cascade(header["learned"], arrays, len(names))
    elif header["learned"]:
        prefix = variant or "learned"
        learned = learned_arrays.read_cascade(header["learned"], header["networks"], arrays, prefix)
        require(len(learned.classes) == len(names), "classes")
    require(bool(views) != bool(learned), "views")
    min_size = checked_number(header, "min_size", 1, 1e6)
    return Model(
        names=tuple(names),
        views=views,
        threshold=checked_number(header, "threshold", 0, 1),
        min_size=min_size,
        max_size=_optional_number(header, "max_size", min_size),
        notes=header["notes"],
        learned=learned,
        picture_side=_optional_number(header, "picture_side", 1),
    )
