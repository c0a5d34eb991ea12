"""The learned cascade's kernels against plain NumPy, and how it searches large pictures."""

import dataclasses

import cv2
import numpy as np
import pytest
from helpers import FACES, best_overlaps, texture

from detector import Detector
from detector.inference.learned import maps as pyramids
from detector.inference.learned import windows
from detector.inference.learned.maps import FIRST_CLASS, INSIDE, UNIT, Maps
from taylorboost.vision.boxes import around, centres, iou
from taylorboost.vision.channels import cell_values
from taylorboost.vision.network import Network
from taylorboost.vision.octaves import build_octaves

FIRST, CLASSES = 3, 3


@pytest.fixture
def maps():
    rng = np.random.default_rng(0)
    values = [rng.uniform(-6, 2, (*shape, 16)) for shape in ((9, 11), (7, 7))]
    for each in values:
        each[..., FIRST : FIRST + INSIDE] = rng.uniform(0.8, 1.3, (*each.shape[:2], 4))
    cells = [np.rint(each / UNIT).astype(np.int16) for each in values]
    return Maps.of(cells, np.array([(0, 0, 2, 2), (130, 20, -1.5, 1.5)]))


def naive_cells(maps, index):
    """One map's channels, its cells' middles, and their boxes."""
    start, rows, columns = maps.layout[index]
    values = maps.cells[start : start + rows * columns, FIRST:].reshape(rows, columns, -1) * UNIT
    corner, step = np.split(maps.grids[index], 2)
    middles = corner + (np.dstack(np.meshgrid(range(columns), range(rows))) + 0.5) * step
    ends = middles - np.expm1(values[..., :2]) * step, middles + np.expm1(values[..., 2:4]) * step
    boxes = np.dstack([np.minimum(*ends), np.abs(ends[1] - ends[0])])
    return values[..., : FIRST_CLASS + CLASSES], middles, boxes


def level(logits):
    return (logits - windows.LEAST_LOGIT) * windows.LOGIT_LEVELS


def test_the_scan_table(maps, faces):
    cascade = dataclasses.replace(faces.models[0].learned, first=FIRST, classes=CLASSES)
    table, areas = cascade.scan_table(maps)
    for index, (top, _, columns, rows) in enumerate(areas):
        values = naive_cells(maps, index)[0]
        best, inside = level(values[..., FIRST_CLASS:].max(axis=2)), level(values[..., INSIDE])
        wanted = np.dstack([best, inside, 50 * (values[..., :INSIDE] + 1)]).astype(int)
        found = cell_values(table[None, top : top + rows + 3], columns + 2)[0].swapaxes(1, 2)
        assert (found == np.pad(wanted, [(1, 1), (1, 1), (0, 0)], "edge")).all()


def test_the_boxes_of_cells(maps):
    boxes, logits = np.empty((len(maps.cells), 4)), np.empty(len(maps.cells))
    windows.read_boxes(*maps, FIRST, CLASSES, *maps.locate(np.arange(len(boxes))), boxes, logits)
    values, _, wanted = zip(*(naive_cells(maps, index) for index in (0, 1)))
    assert boxes == pytest.approx(np.vstack([each.reshape(-1, 4) for each in wanted]))
    assert logits == pytest.approx(np.hstack([v[..., FIRST_CLASS:].max(2).ravel() for v in values]))


@pytest.mark.parametrize("index", [0, 1])
def test_voting(maps, index):
    values, middles, boxes = naive_cells(maps, index)
    box = around(middles[3, 3], 3.8 * maps.grids[index, [3, 3]])
    voted, peaks = box[None].copy(), np.full((1, CLASSES), -9.0)
    windows.vote(*maps, FIRST, CLASSES, np.array([index]), box[None], voted, peaks)
    logits, boxes = values[2:5, 2:5, FIRST_CLASS:], boxes[2:5, 2:5]
    agrees = iou(boxes, box) >= 0.4
    weights = (np.exp(2 * logits.max(axis=2)) * iou(boxes, box) ** 4)[agrees]
    assert 1 < agrees.sum() < 9
    assert voted[0] == pytest.approx(np.average(boxes[agrees], 0, weights), abs=0.02)
    assert peaks[0] == pytest.approx(logits[agrees].max(axis=0))


def test_the_verifiers_tables(maps):
    box, tables = np.array([51.0, 30.5, 50, 61]), np.zeros((1, 7, 9, 16), np.uint16)
    described = np.array([[0, 1]]), box[None], np.array([1]), np.array([[77.0]])
    windows.fill_box_tables(*maps, FIRST, CLASSES, *described, tables)
    windows.integrate(tables[0], np.array([0]), np.array([6]))
    found = cell_values(tables, 6)[0]
    assert (found[:, 0] == 77).all()
    for look in (0, 1):
        values, middles, boxes = (
            each.reshape(-1, each.shape[2]) for each in naive_cells(maps, look)
        )
        for row, column in np.ndindex(6, 6):
            point = centres(box) + box[2:] * (np.array([column, row]) - 2.5) / 4
            cell = np.linalg.norm(middles - point, axis=1).argmin()
            inside, before, own, after = level(values[cell, INSIDE:])
            wanted = own, max(before, after), inside, 255 * iou(boxes[cell], box)
            assert found[row, 1 + 4 * look :, column][:4].tolist() == list(map(int, wanted))


def test_tiles_show_what_one_pass_does(faces, photo, monkeypatch):
    cascade, octaves = faces.models[0].learned, build_octaves(np.tile(photo, (2, 2, 1)))
    tiled = cascade.maps(octaves, 0.6, 2)
    monkeypatch.setattr(pyramids, "_TILE", 10_000)
    chances = [
        1 / (1 + np.exp(-m.cells[:, FIRST_CLASS] * UNIT))
        for m in (tiled, cascade.maps(octaves, 0.6, 1))
    ]
    assert chances[0] == pytest.approx(chances[1], abs=0.05)


@pytest.mark.parametrize("size", [26, 45, 80, 115, 140, 230, 340, 420, 700])
def test_no_size_falls_between_the_levels(faces, photo, size):
    zoom = size / FACES[0, 3]
    shift = 450 - zoom * centres(FACES[0])
    image = cv2.warpAffine(photo, np.column_stack([zoom * np.eye(2), shift]), (900, 900))
    box = around(np.full(2, 450), zoom * FACES[0, 2:])
    assert np.count_nonzero(iou(faces.detect(image).boxes, box) > 0.6) == 1


def test_a_small_find_needs_more_in_a_larger_picture_and_a_large_one_does_not(faces, photo):
    large = np.pad(photo, [(0, 2500), (0, 3000), (0, 0)])
    before, after = (faces.detect(image, threshold=0.3) for image in (photo, large))
    assert best_overlaps(FACES, after.boxes).min() > 0.65
    before, after = (found.scores[found.boxes[:, 3].argsort()] for found in (before, after))
    assert before[0] - after[0] > abs(before[-1] - after[-1])


def test_cars_and_people_share_one_pass_of_the_network(monkeypatch):
    image, run, passes = texture(200, 260), Network.run, []
    alone = [Detector.load(name).detect(image, threshold=0) for name in ("car", "pedestrian")]
    monkeypatch.setattr(Network, "run", lambda *given: passes.append(given[3:]) or run(*given))
    together = Detector.load(["car", "pedestrian"]).detect(image, threshold=0)
    assert passes.count((144, 187)) == 1
    for index, own in enumerate(alone):
        assert (together[together.class_id == index].scores == own.scores).all()


def test_the_boosted_verifier_gives_the_score(faces, photo):
    model = faces.models[0]
    verifier = dataclasses.replace(model.learned.verifier, leaves=-model.learned.verifier.leaves)
    reversed_model = dataclasses.replace(
        model, learned=dataclasses.replace(model.learned, verifier=verifier)
    )
    assert best_overlaps(FACES, Detector([reversed_model]).detect(photo).boxes).max() < 0.5
