"""The tracker's kernels against naive twins."""

import numpy as np
import pytest
from helpers import pasted, texture
from scipy.ndimage import uniform_filter

from taylorboost.boosting.losses import choose
from taylorboost.vision.channels import EDGES, cell_values
from taylorboost.vision.haar import CONTRAST_FLOOR
from tracker.single import shape
from tracker.single.appearance import classifier, features
from tracker.single.appearance.correlation import RECENT, TAPER, Filters, transform
from tracker.single.appearance.cues import moments, patch_correlation
from tracker.single.appearance.features import (
    MAPS,
    OFFSETS,
    POINTS,
    RIM,
    SPAN,
    Crop,
    feature_maps,
    grid_around,
)
from tracker.single.appearance.motion import GreyWindow, motion_map
from tracker.single.parameters import Parameters
from tracker.single.pose import Pose

POSE = Pose(80, 70, 32, 32, 0.3)


def window(image, pose=POSE):
    return Crop(image, pose, 4, 4, 1.0).table(grid_around(pose, 4, 4, POINTS), POINTS)


def cells_of(table):
    return cell_values(table[None, :-1], 2 * POINTS + 1)[0].astype(float)


def test_maps():
    cells = cells_of(table := window(texture(140, 160, 0)))
    means = uniform_filter(cells, (3, 1, 3))[1::2, :, 1::2]
    contrast = uniform_filter(means[:, EDGES], 3, mode="nearest")[:, None] + features.CONTRAST_FLOOR
    tints = means[:, 1:EDGES] - 128
    raw = np.hstack(
        [means[:, :1] / 128 - 1, tints / (np.abs(tints) + 25), means[:, EDGES + 1 :] / contrast]
    )
    expected = np.minimum(raw * features.GAINS[:, None], features.CEILING)
    assert feature_maps(table) == pytest.approx(
        np.pad(expected, [(0, 1), (0, 0), (0, 1)]), abs=1e-4
    )


def test_the_filter_solves_its_least_squares_problem():
    filters = Filters(5, 3, Parameters(peak_width=0.2, ridge=0.05))
    design = []
    wanted = []
    shares = 0.7, 0.3
    rows, columns = 2 * np.rint(np.array([3, 5]) / 2 + 1).astype(int) + 1
    for seed, (rate, across, down) in enumerate([(1.0, 0.0, 0.0), (0.3, 1.4, -2.0)]):
        maps = feature_maps(window(texture(140, 160, seed)))
        real = maps[:POINTS, :, :POINTS]
        real = (real - real.mean(axis=(0, 2), keepdims=True)) * TAPER[:POINTS, None, :POINTS]
        spectrum = transform(maps)
        filters.remember(
            filters.patch(maps, (across, down)),
            spectrum,
            recent_rate=rate,
            anchor_rate=rate,
            window_rate=rate,
        )
        shifts = [(y - rows // 2, x - columns // 2) for y in range(rows) for x in range(columns)]
        design.append(
            np.hstack(
                [
                    np.roll(real, (-y, -x), (0, 2)).swapaxes(1, 2).reshape(-1, MAPS)
                    for y, x in shifts
                ]
            )
        )
        y, x = OFFSETS[:POINTS, None] - down, OFFSETS[:POINTS] - across
        wanted.append(np.exp(-(x**2 + y**2) / (2 * 0.2**2 * 15)).ravel())
    gram = sum(share * x.T @ x for share, x in zip(shares, design))
    costs = filters._costs.repeat(MAPS, axis=1)[:rows, :, :columns].swapaxes(1, 2).ravel()
    best = np.linalg.solve(
        gram + np.diag(costs), sum(s * x.T @ y for s, x, y in zip(shares, design, wanted))
    )
    filters.refit(RECENT, 150)
    response = filters.responses(spectrum)[RECENT, :POINTS, :POINTS]
    assert response.ravel() == pytest.approx(design[1] @ best, abs=1e-3)


def test_binned_haar_responses():
    table = window(texture(140, 160, 0))
    boosted = classifier.Classifier(
        table, (8.0, 8.0), Parameters(), classifier.Method(*choose("laplace"), "equal")
    )
    cells, bins = cells_of(table), boosted.binned(table).reshape(-1, SPAN, SPAN)
    for row, column in [(0, 0), (5, 17), (SPAN - 1, SPAN - 1)]:
        own, middle = cells[2 * row :, :, 2 * column :], 2 * RIM + 1
        contrast = own[middle - 5 : middle + 6, EDGES, middle - 5 : middle + 6].mean()
        for f, feature in enumerate(classifier.HAAR_POOL):
            first, second = (
                weight * own[y : y + h, channel, x : x + w].sum()
                for channel, x, y, w, h, weight in feature[:12].reshape(2, 6)
            )
            centre, scale = boosted._centres[f], boosted._scales[f]
            value = (first - second) / (contrast + CONTRAST_FLOOR) ** feature[12] - centre
            expected = 16 + 16 * value / (abs(value) + scale) - 0.5
            assert bins[f, row, column] == pytest.approx(expected, abs=0.52)


def test_patch_correlation():
    patches = np.random.default_rng(0).random((2, 12, MAPS, 16), np.float32)
    patches[1] += patches[0]
    inner = patches[:, 1:10, :, 1:6]
    expected = np.corrcoef((inner - inner.mean(axis=(1, 3), keepdims=True)).reshape(2, -1))[0, 1]
    assert patch_correlation(*patches, 7, 11) == pytest.approx(expected, abs=1e-4)


def test_the_alignments_normal_equations():
    rng = np.random.default_rng(0)
    maps, weights = rng.random((16, MAPS, 16), np.float32), rng.random((16, 16), np.float32)
    dy, dx = (slope[1:14, :, 1:14] for slope in np.gradient(maps, axis=(0, 2)))
    y, _, x = np.ogrid[-6:7, :1, -6:7]
    changes = dx, dy, dx * x + dy * y, dx * x - dy * y, dy * x * 2 - dx * y / 2, maps[1:14, :, 1:14]
    shape._derivatives(maps, 15, 15, 2.0, lines := np.zeros((6, *maps.shape), np.float32))
    shape._weighted_products(lines, weights, sums := np.empty((6, 6)))
    expected = np.einsum("arkc,brkc,rc->ab", changes, changes, weights[1:14, 1:14])
    assert sums == pytest.approx(expected, abs=0.01)


def test_moments():
    probabilities = np.random.default_rng(0).random((SPAN, SPAN), np.float32)
    v, u = np.meshgrid((OFFSETS[RIM:-RIM] + 2) / 7, (OFFSETS[RIM:-RIM] - 1) / 9, indexing="ij")
    weights = (probabilities + 0.01) * (1 - u**2 - v**2).clip(0) ** 2
    variances = np.cov(u.ravel(), v.ravel(), aweights=weights.ravel(), ddof=0).diagonal()
    expected = [
        np.log(weights.sum()),
        *(np.average(each, weights=weights) for each in (u, v)),
        *np.log(variances + 1e-3) / 2,
    ]
    assert moments(probabilities, 1.0, -2.0, 9.0, 7.0) == pytest.approx(expected, abs=1e-5)


def test_motion_marks_what_moves_against_a_moving_camera():
    scene, thing = texture(340, 440, 1, 9), texture(30, 30, 2, 5)
    before, now = (
        GreyWindow.of(
            window(pasted(ground, thing, (x, 135, 30, 30)), pose), grid_around(pose, 4, 4, POINTS)
        )
        for ground, x, pose in (
            (scene[20:, 20:], 181, Pose(197, 151, 32, 32, 0.05)),
            (scene[16:, 25:], 187, Pose(200, 150, 33, 32)),
        )
    )
    moved = motion_map(before, now)
    assert moved[8:15, 8:15].mean() > 3 * moved[1:5, 1:-1].mean()
    assert motion_map(now, now).mean() < 0.1
