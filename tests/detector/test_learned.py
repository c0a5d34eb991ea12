"""The learned cascade's kernels against plain NumPy, and how it searches large pictures."""

import dataclasses
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import FACES, PHOTO, best_overlaps

from detector import Detector
from detector.hiding.search import HidingSearch
from detector.inference.learned import maps as pyramids
from detector.inference.learned import windows
from detector.inference.learned.cascade import Verifier
from detector.inference.learned.maps import EDGES, FIRST_CLASS, INSIDE, Maps
from taylorboost.network import runtime
from taylorboost.vision.boxes import area, around, as_boxes, centres, intersection, iou
from taylorboost.vision.channels import cell_values
from taylorboost.vision.octaves import build_octaves

CLASSES = 1, 2, 4
CHANNELS = FIRST_CLASS + np.array(CLASSES)
FORMAT_2 = Path(__file__).with_name("format-2.npz")
"""The face model of version 0.2, as that version saved it."""
STREET = Path(__file__).with_name("pictures") / "person.jpg"


@pytest.fixture
def maps():
    """Two strides of one level, whose boxes are of one size, and one map of the next level."""
    rng, shapes = np.random.default_rng(0), ((9, 11), (5, 6), (7, 7))
    values = [rng.uniform(-6, 2, (*shape, 11)).astype(np.float32) for shape in shapes]
    for each, distance in zip(values, (2, 1, 2)):
        each[..., :EDGES] = np.log1p(distance * rng.uniform(0.6, 1.4, (*each.shape[:2], EDGES)))
    layout = np.array([(0, 9, 11, 0), (99, 5, 6, 0), (129, 7, 7, 1)])
    cells = np.vstack([each.reshape(-1, 11) for each in values])
    return Maps(cells, layout, np.array([16.0, 32.0, 48.0]))


def naive_cells(maps, index):
    """One map's channels, its cells' middles, and their boxes."""
    (start, rows, columns, _), size = maps.layout[index], maps.cell_sizes[index]
    values = maps.cells[start : start + rows * columns].reshape(rows, columns, -1).astype(float)
    middles = (np.dstack(np.meshgrid(range(columns), range(rows))) + 0.5) * size
    before, after = np.expm1(values[..., :2]) * size, np.expm1(values[..., 2:4]) * size
    return values, middles, np.dstack([middles - before, before + after])


def level(logits):
    return (logits - windows.LEAST_LOGIT) * windows.LOGIT_LEVELS


def test_the_scan_table(maps, faces):
    cascade = dataclasses.replace(faces.models[0].learned, classes=CLASSES)
    table, areas = cascade.scan_table(maps)
    for index, (top, _, columns, rows) in enumerate(areas):
        values = naive_cells(maps, index)[0]
        best, inside = level(values[..., CHANNELS].max(axis=2)), level(values[..., INSIDE])
        wanted = np.dstack([best, inside, 50 * (values[..., :EDGES] + 1)]).astype(int)
        found = cell_values(table[None, top : top + rows + 3], columns + 2)[0].swapaxes(1, 2)
        assert (found == np.pad(wanted, [(1, 1), (1, 1), (0, 0)], "edge")).all()


def test_the_boxes_of_cells(maps):
    boxes, logits = np.empty((len(maps.cells), 4)), np.empty(len(maps.cells))
    windows.read_boxes(*maps, CHANNELS, *maps.locate(np.arange(len(boxes))), boxes, logits)
    wanted = [naive_cells(maps, index)[2].reshape(-1, 4) for index in range(3)]
    assert boxes == pytest.approx(np.vstack(wanted), abs=1e-4)
    assert (logits == maps.cells[:, CHANNELS].max(axis=1)).all()


def test_the_cells_of_every_stride_of_a_level_vote(maps):
    box = around(naive_cells(maps, 0)[1][4, 4], np.full(2, 60.0))
    voted, peaks, support = np.empty((1, 4)), np.full((1, 3), -9.0), np.empty(1)
    windows.vote(*maps, CHANNELS, np.array([0]), box[None], voted, peaks, support)
    fine, coarse = naive_cells(maps, 0), naive_cells(maps, 1)
    logits, _, boxes = (
        np.vstack([first[3:6, 3:6].reshape(9, -1), second[1:4, 1:4].reshape(9, -1)])
        for first, second in zip(fine, coarse)
    )
    logits, agrees = logits[:, CHANNELS], iou(boxes, box) >= 0.4
    weights = (np.exp(2 * logits.max(axis=1)) * iou(boxes, box) ** 4)[agrees]
    assert agrees[:9].any() and agrees[9:].any() and not agrees.all()
    assert voted[0] == pytest.approx(np.average(boxes[agrees], 0, weights), abs=0.02)
    discounted = logits - 10 * (0.8 - iou(boxes, box)).clip(0)[:, None]
    assert peaks[0] == pytest.approx(discounted[agrees].max(axis=0).clip(-9), abs=1e-4)
    assert support[0] == pytest.approx(weights.sum(), abs=1e-4)


def test_the_verifiers_tables(maps):
    box, tables = np.array([51.0, 30.5, 50, 61]), np.zeros((1, 7, 5, 16), np.uint16)
    which, class_id, flat = np.array([1]), np.array([1]), np.array([[77.0]])
    windows.fill_box_tables(*maps, CHANNELS, which, box[None], class_id, flat, tables)
    windows.integrate(tables[0], np.array([0]), np.array([6]))
    found = cell_values(tables, 6)[0]
    assert (found[:, 4] == 77).all()
    values, middles, boxes = (each.reshape(-1, each.shape[2]) for each in naive_cells(maps, 1))
    for row, column in np.ndindex(6, 6):
        point = centres(box) + box[2:] * (np.array([column, row]) - 2.5) / 4
        cell = np.linalg.norm(middles - point, axis=1).argmin()
        before, own, after = level(values[cell, CHANNELS])
        wanted = own, max(before, after), level(values[cell, INSIDE]), 255 * iou(boxes[cell], box)
        assert found[row, :4, column].tolist() == list(map(int, wanted))


def test_how_boxes_lie_to_stronger_ones_of_their_class():
    rng = np.random.default_rng(0)
    boxes, class_id = rng.uniform(5, 60, (40, 4)), rng.integers(2, size=40)
    logits, found = rng.normal(size=40), np.zeros((2, 40))
    windows.compare_with_stronger(boxes, class_id, logits, boxes[:, 1].argsort(), found)
    is_stronger = (logits > logits[:, None]) & (class_id == class_id[:, None])
    nesting = intersection(boxes[:, None], boxes) / np.minimum.outer(area(boxes), area(boxes))
    assert found[0] == pytest.approx((iou(boxes[:, None], boxes) * is_stronger).max(axis=1))
    assert found[1] == pytest.approx((nesting * is_stronger).max(axis=1))


def test_tiles_show_what_one_pass_does(faces, photo, monkeypatch):
    cascade, octaves = faces.models[0].learned, build_octaves(np.tile(photo, (2, 2, 1)))
    whole = cascade.maps(octaves, 0.6, 1)
    monkeypatch.setattr(pyramids, "_TILE", 300)
    tiled = cascade.maps(octaves, 0.6, 2)
    assert (tiled.layout == whole.layout).all()
    chances = [1 / (1 + np.exp(-each.cells[:, FIRST_CLASS])) for each in (tiled, whole)]
    assert chances[0].max() > 0.5 and chances[0] == pytest.approx(chances[1], abs=0.05)


def test_threads_share_a_large_picture_and_change_nothing(faces, photo):
    cascade, octaves = faces.models[0].learned, build_octaves(np.tile(photo, (2, 2, 1)))
    assert (cascade.maps(octaves, 1, 3).cells == cascade.maps(octaves, 1, 1).cells).all()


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
    assert best_overlaps(FACES, after.boxes).min() > 0.7
    before, after = (found.scores[found.boxes[:, 3].argsort()] for found in (before, after))
    assert before[0] - after[0] > abs(before[-1] - after[-1])


def test_the_models_on_the_base_share_one_pass_of_its_network(monkeypatch):
    names, run, passes = ["car", "pedestrian", "everyday"], runtime.run, []
    alone = [Detector.load(name).detect(STREET, threshold=0) for name in names]
    assert len(alone[1]) and len(alone[2])

    def counted(network, *arguments, **options):
        passes.append(tuple(network.outputs))
        return run(network, *arguments, **options)

    monkeypatch.setattr(runtime, "run", counted)
    Detector.load("pedestrian").detect(STREET)
    scans = passes.count(scanning := passes[0])
    together = Detector.load(names).detect(STREET, threshold=0)
    assert passes.count(scanning) == 2 * scans
    assert sorted(together.scores) == sorted(np.concatenate([each.scores for each in alone]))


def test_hiding_shares_that_pass_too(monkeypatch):
    run, passes = runtime.run, []

    def counted(network, *arguments, **options):
        passes.append("cells_8" in network.outputs)
        return run(network, *arguments, **options)

    def scans(names):
        passes.clear()
        HidingSearch(Detector.load(names, threads=1)).find(np.zeros((120, 160, 3), np.uint8))
        return sum(passes)

    monkeypatch.setattr(runtime, "run", counted)
    assert scans(["car", "pedestrian"]) == scans("car") > 0


def test_the_boosted_verifier_gives_the_score():
    [model] = Detector.load("everyday").models
    slopes, trees = model.learned.verifier

    def scores(line_weight, tree_weight):
        verifier = Verifier(
            line_weight * slopes, dataclasses.replace(trees, leaves=tree_weight * trees.leaves)
        )
        changed = dataclasses.replace(
            model, cascade=dataclasses.replace(model.learned, verifier=verifier)
        )
        return set(Detector([changed]).detect(STREET, threshold=0).scores)

    assert len(scores(0, 0)) == 1
    assert len(scores(1, 1)) > 3 and not scores(1, 1) & (scores(1, 0) | scores(0, 1))


def test_labels_pick_classes_and_change_nothing_else():
    every = Detector.load(["face", "everyday"]).detect(STREET, threshold=0)
    detector = Detector.load(["face", "everyday"], label=["Person", "bus"])
    assert detector.names == ("person", "bus") and len(detector.models) == 1
    found = detector.detect(STREET, threshold=0)
    assert len(found) and (found.boxes == every[np.isin(every.labels, detector.names)].boxes).all()
    assert (np.array(detector.names)[found.class_id] == found.labels).all()
    with pytest.raises(ValueError, match=r"finds 'lorry'; they find person, .* truck"):
        Detector.load("everyday", label="lorry")


def test_sizes_may_grow_with_the_picture(faces, photo):
    side = np.sqrt(photo.size / 3)
    relative = Detector([dataclasses.replace(faces.models[0], min_size=60, picture_side=side)])
    for zoom in (0.5, 1, 3):
        found = relative.detect(cv2.resize(photo, None, fx=zoom, fy=zoom))
        assert len(found) == np.count_nonzero(FACES[:, 3] > 60)
        assert best_overlaps(FACES[FACES[:, 3] > 60] * zoom, found.boxes).min() > 0.7


def test_a_model_of_format_2_finds_what_it_found(tmp_path):
    then = np.array(
        [
            [337.51, 106.7, 64.6, 62.09, 0.98],
            [89.48, 131.88, 103.39, 101.99, 0.97],
            [517.68, 190.33, 83.69, 81.7, 0.97],
            [331.5, 305.25, 38.18, 36.83, 0.97],
            [633.84, 48.87, 31.49, 30.31, 0.92],
        ]
    )
    Detector.load(FORMAT_2).models[0].save(tmp_path / "again.npz")
    for path in (FORMAT_2, tmp_path / "again.npz"):
        found = Detector.load(path).detect(PHOTO)
        nearest = iou(as_boxes(then[:, :4])[:, None], found.boxes).argmax(axis=1)
        assert len(found) == len(then)
        assert found.boxes[nearest[:4]] == pytest.approx(then[:4, :4], abs=0.2)
        assert found.scores[nearest[:4]] == pytest.approx(then[:4, 4], abs=0.01)
        # Format 2 ran its network a second time on doubtful boxes, such as the last.
        assert iou(found.boxes[nearest[4]], then[4, :4]) > 0.8
