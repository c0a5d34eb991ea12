"""The linear map from a window's cells to the correction of its box."""

from __future__ import annotations

import dataclasses

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve

from detector.inference.kernels import CELL_POWERS
from detector.inference.stage import RefiningStage, Window
from detector.training.fixed.examples import ExampleSource, Seed
from taylorboost.compute.blas import single_threaded
from taylorboost.vision import haar
from taylorboost.vision.channels import CHANNELS, EDGES, Tables, cell_values

_BATCH = 2048  # examples at a time
_REACH = 1.4  # the windows beside the nearest one often pass too
_RIDGES = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0)


def normalised_cells(tables: Tables, window: Window) -> NDArray[np.float32]:
    """`[table, row, channel, column]`, divided by the contrast as in `RefiningStage.refine`."""
    cells = cell_values(tables, window.columns).astype(np.float32)
    x, y, width, height = window.core
    contrast = (
        cells[:, y : y + height, EDGES, x : x + width].mean(axis=(1, 2)) + haar.CONTRAST_FLOOR
    )
    return cells / (contrast[:, None] ** CELL_POWERS).astype(np.float32)[:, None, :, None]


def with_regressor(
    stage: RefiningStage,
    examples: ExampleSource,
    held_out: ExampleSource,
    count: int,
    channels: tuple[int, ...],
    seed: Seed,
) -> RefiningStage:
    """Ridge regression, with the penalty that does best on the held-out objects."""
    window, tables = stage.window, examples.empty(_BATCH)

    def batch(source: ExampleSource, number: int) -> tuple[NDArray, NDArray]:
        targets = source.positives(tables, (*seed, number), _REACH)
        return normalised_cells(tables, window)[:, :, channels], targets

    cells, held_targets = batch(held_out, 0)
    mean = cells.mean(axis=0)
    scale = cells.std(axis=0).mean(axis=(0, 2), keepdims=True) + 1e-3

    def design(cells: NDArray) -> NDArray:
        return np.column_stack(
            [((cells - mean) / scale).reshape(_BATCH, -1), np.full(_BATCH, 30, "f")]
        )

    held, batches = design(cells), max(count // _BATCH, 1)
    gram, moments = np.zeros((held.shape[1],) * 2), np.zeros((held.shape[1], 4))
    with single_threaded():
        for number in range(1, batches + 1):
            cells, targets = batch(examples, number)
            rows = design(cells)
            gram += rows.T @ rows
            moments += rows.T @ targets
        penalty = batches * _BATCH * np.eye(len(gram))
        fits = [cho_solve(cho_factor(gram + ridge * penalty), moments) for ridge in _RIDGES]
        best = min(fits, key=lambda fit: np.abs(held @ fit - held_targets).mean())
    effects = best[:-1].reshape(*mean.shape, 4) / scale[..., None]
    regressor = np.zeros((window.rows, CHANNELS, 4, window.columns), np.float32)
    regressor[:, channels] = effects.swapaxes(2, 3)
    bias = 30 * best[-1] - (effects * mean[..., None]).sum(axis=(0, 1, 2))
    return dataclasses.replace(stage, regressor=regressor, regressor_bias=bias.astype(np.float32))
