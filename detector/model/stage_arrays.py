"""A boosted stage, and a view on the fixed channels, as the arrays of a model file."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from detector.inference.fixed.view import View
from detector.inference.stage import RefiningStage, Stage, Window
from taylorboost.storage.modelfile import Arrays, checked_array, checked_number, require
from taylorboost.vision import haar
from taylorboost.vision.channels import CHANNELS

MAX_WINDOW_CELLS = 64


def stage_arrays(stage: Stage, prefix: str) -> dict[str, np.ndarray]:
    fields = (field.name for field in dataclasses.fields(stage) if field.name != "channels")
    arrays = {name: getattr(stage, name) for name in fields}
    arrays["window"], arrays["floors"] = np.array(stage.window, float), arrays.pop("cutoffs")
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def read_stage(arrays: Arrays, prefix: str, channels: int) -> Stage:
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
    stage = read_stage(arrays, prefix, CHANNELS)
    shape = stage.window.rows, CHANNELS, 4, stage.window.columns
    return RefiningStage(
        **vars(stage),
        regressor=checked_array(arrays, f"{prefix}.regressor", np.float32, *shape),
        regressor_bias=checked_array(arrays, f"{prefix}.regressor_bias", np.float32, 4),
    )


def views_entry(views: Sequence[View]) -> tuple[list[dict[str, Any]], dict[str, np.ndarray]]:
    """The views' numbers for the header, and their stages' arrays."""
    entries = []
    arrays: dict[str, np.ndarray] = {}
    for index, view in enumerate(views):
        entry = view._asdict()
        for name in ("proposer", "verifier"):
            arrays |= stage_arrays(entry.pop(name), f"{index}.{name}")
        entries.append(entry)
    return entries, arrays


def read_view(header: dict[str, Any], arrays: Arrays, index: int, classes: int) -> View:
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
