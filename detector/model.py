"""What a trained detector consists of, and its file."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from detector.inference.fixed.view import View
from detector.inference.learned import windows
from detector.inference.learned.cascade import BOX_CHANNELS, Geometry, LearnedCascade
from detector.inference.learned.maps import COARSEST_STRIDE, FIRST_CLASS, STRIDE
from detector.inference.stage import RefiningStage, Stage, Window
from taylorboost.networks import network_arrays, read_network
from taylorboost.storage import modelfile
from taylorboost.storage.files import PathLike
from taylorboost.storage.modelfile import SHIPPED, Arrays, checked_array, checked_number, require
from taylorboost.vision import haar
from taylorboost.vision.channels import CHANNELS

MAX_WINDOW_CELLS = 64
_LEARNED_NUMBERS = "first", "centre", "spread", "area_weight"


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

    @property
    def detail(self) -> float:
        """The height in pixels beyond which an object shows this model nothing more."""
        if self.learned:
            return max(self.learned.geometry.least_height, self.learned.geometry.look_size)
        return max(2 * view.verifier.window.height for view in self.views)

    def grain(self, min_size: float) -> float:
        """A picture that is cut at multiples of so many pixels is sampled as the whole one is."""
        if self.learned:
            return COARSEST_STRIDE * min_size / self.learned.geometry.least_height
        return 1.0

    def save(self, path: PathLike) -> None:
        arrays: dict[str, np.ndarray] = {}
        cascades: dict[Any, View | LearnedCascade] = dict(enumerate(self.views))
        header = vars(self) | {"views": [dict(zip(View._fields[2:], v[2:])) for v in self.views]}
        if learned := self.learned:
            cascades["learned"], arrays = learned, network_arrays(learned.network)
            numbers = {name: getattr(learned, name) for name in _LEARNED_NUMBERS}
            header["learned"] = numbers | learned.geometry._asdict()
        for name, cascade in cascades.items():
            arrays |= stage_arrays(cascade.proposer, f"{name}.proposer")
            arrays |= stage_arrays(cascade.verifier, f"{name}.verifier")
        modelfile.save(path, "detector", header, arrays)

    @staticmethod
    def load(name: PathLike) -> Model:
        """A shipped model by its name, or a model file."""
        return modelfile.load(model_path(name), "detector", _build)


def model_path(name: PathLike) -> Path:
    if not isinstance(name, str) and not hasattr(name, "__fspath__"):
        raise ValueError(f"a model is a name or a path, not {type(name).__name__}")
    shipped = {path.stem: path for path in sorted(SHIPPED.glob("*.npz"))}
    if isinstance(name, str) and name.lower() in shipped:
        return shipped[name.lower()]
    if not Path(name).exists():
        raise ValueError(f"{name}: no such model file; the shipped models are {', '.join(shipped)}")
    return Path(name)


def stage_arrays(stage: Stage, prefix: str) -> dict[str, np.ndarray]:
    fields = (field.name for field in dataclasses.fields(stage) if field.name != "channels")
    arrays = {name: getattr(stage, name) for name in fields}
    arrays["window"], arrays["floors"] = np.array(stage.window, float), arrays.pop("cutoffs")
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def _read_stage(arrays: Arrays, prefix: str, channels: int) -> Stage:
    """Checks every size and index, because the kernels check none."""

    def array(name: str, dtype: type, *shape: int | None) -> np.ndarray:
        return checked_array(arrays, f"{prefix}.{name}", dtype, *shape)

    columns, rows, width, height = array("window", np.float64, 4).tolist()
    window = Window(int(columns), int(rows), width, height)
    require(1 <= width <= window.columns <= MAX_WINDOW_CELLS, "window width")
    require(1 <= height <= window.rows <= MAX_WINDOW_CELLS, "window height")
    require(0 < window.core[2] * window.core[3] <= haar.LARGEST_CONTRAST_AREA, "window area")
    leaves = array("leaves", np.float32, None, None)
    trees, nodes = len(leaves), leaves.shape[1] - 1
    require(trees and 0 < nodes < 256 and nodes & (nodes + 1) == 0, "trees")
    require(np.abs(leaves).max() < 1e6, "leaves")
    features = array("features", np.int16, trees, nodes, haar.FEATURE_LENGTH)
    require(haar.fit_window(features, window.columns, window.rows, channels).all(), "features")
    thresholds, cutoffs = (
        array("thresholds", np.float32, trees, nodes),
        array("floors", np.float32, trees),
    )
    return Stage(window, features, thresholds, leaves, cutoffs, channels=channels)


def read_refining_stage(arrays: Arrays, prefix: str) -> RefiningStage:
    stage = _read_stage(arrays, prefix, CHANNELS)
    shape = stage.window.rows, CHANNELS, 4, stage.window.columns
    return RefiningStage(
        **vars(stage),
        regressor=checked_array(arrays, f"{prefix}.regressor", np.float32, *shape),
        regressor_bias=checked_array(arrays, f"{prefix}.regressor_bias", np.float32, 4),
    )


def _read_view(header: dict[str, Any], arrays: Arrays, index: int, classes: int) -> View:
    return View(
        read_refining_stage(arrays, f"{index}.proposer"),
        read_refining_stage(arrays, f"{index}.verifier"),
        bool(header["symmetric"]),
        checked_number(header, "tilt", 0, 4),
        checked_number(header, "centre", -1e6, 1e6),
        checked_number(header, "spread", 1e-6, 1e6),
        checked_number(header, "usual_height", 1e-3, 1e9),
        checked_number(header, "height_weight", 0, 1e6),
        checked_number(header, "height_limit", 0, 1e6),
        int(checked_number(header, "class_id", 0, classes - 1)),
    )


def _read_learned(header: dict[str, Any], arrays: Arrays, classes: int) -> LearnedCascade:
    network = read_network(arrays)
    last = len(network.layers)
    require(network.stride(last) == STRIDE, "stride")
    proposer = _read_stage(arrays, "learned.proposer", windows.SCAN_CHANNELS)
    verifier = _read_stage(arrays, "learned.verifier", BOX_CHANNELS)
    require(
        (proposer.window, verifier.window) == (windows.SCAN_WINDOW, windows.BOX_WINDOW), "window"
    )
    geometry = Geometry(
        checked_number(header, "least_height", 1, 1e3),
        checked_number(header, "largest", STRIDE, 1e4),
        checked_number(header, "look_size", 1, 512),
        int(checked_number(header, "look_side", STRIDE, 512)),
        checked_number(header, "looks", 0, 1e3),
        bool(header["mirror"]),
    )
    first = int(checked_number(header, "first", 0, network.channels(last) - FIRST_CLASS - classes))
    return LearnedCascade(
        *(network, first, classes, geometry, proposer, verifier),
        checked_number(header, "centre", -1e6, 1e6),
        checked_number(header, "spread", 1e-6, 1e6),
        checked_number(header, "area_weight", 0, 1e6),
    )


def _migrated(header: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had one class, and only fixed channels."""
    if header["version"] > 1:
        return header
    views = [view | {"class_id": 0} for view in header["views"]]
    return header | {"names": [header["label"]], "views": views, "learned": None}


def _build(header: dict[str, Any], arrays: Arrays) -> Model:
    header = _migrated(header)
    names = header["names"]
    require(isinstance(names, list) and names and all(isinstance(n, str) for n in names), "names")
    views = tuple(_read_view(view, arrays, i, len(names)) for i, view in enumerate(header["views"]))
    learned = _read_learned(header["learned"], arrays, len(names)) if header["learned"] else None
    require(bool(views) != bool(learned), "views")
    min_size = checked_number(header, "min_size", 1, 1e6)
    max_size = (
        None if header["max_size"] is None else checked_number(header, "max_size", min_size, 1e9)
    )
    threshold = checked_number(header, "threshold", 0, 1)
    return Model(tuple(names), views, threshold, min_size, max_size, header["notes"], learned)
