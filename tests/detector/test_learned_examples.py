"""What training shows the networks, and what it asks of them."""

import io

import cv2
import numpy as np
import pytest
from helpers import texture

from detector.annotations.scenes import EVERY_CLASS, Scene
from detector.inference.learned.crops import CONTEXT, EDGE_UNIT
from detector.inference.learned.maps import EDGES, FIRST_CLASS
from detector.training import groups
from detector.training.augment import Variation
from detector.training.learned import choices, losses
from detector.training.learned.mosaics import Placement, mosaic, pieces
from detector.training.learned.photos import Labels, Photo, keep_scenes
from detector.training.learned.sources import CropSource
from detector.training.learned.split import split_photos
from detector.training.settings import Settings
from taylorboost.media.spool import Spool, SpooledImage
from taylorboost.network.description import Layer, Network
from taylorboost.vision.boxes import as_boxes

PLAIN = Variation(blur=0, light=0, upend=True, tilt=0)


def labels_of(boxes, class_id, is_ignored=None):
    is_ignored = [False] * len(class_id) if is_ignored is None else is_ignored
    return Labels(as_boxes(boxes), np.array(class_id, int), np.array(is_ignored, bool))


def square_photo():
    image = np.zeros((120, 160, 3), np.uint8)
    image[30:70, 90:150] = 255
    return Photo(image, labels_of([90, 30, 60, 40], [1]))


def brightest_box(image):
    grey = image.mean(axis=2)
    return cv2.boundingRect(np.uint8(grey > 0.25 * grey.min() + 0.75 * np.quantile(grey, 0.999)))


@pytest.mark.parametrize("zoom", [0.25, 0.7, 1.6])
@pytest.mark.parametrize("tilt", [0, 90])
def test_boxes_follow_their_objects_into_a_mosaic(zoom, tilt):
    photo = square_photo()
    view = Placement(photo, zoom, photo.labels.boxes[0], tilt)
    for rng in map(np.random.default_rng, range(5)):
        image, labels = mosaic([(0, 0, 200, 180)], lambda *_: view, PLAIN, rng)
        assert labels.boxes[0] == pytest.approx(brightest_box(image), abs=1.6)


def test_a_crops_labels_lead_to_its_object_however_it_is_turned():
    source, checked = CropSource([square_photo()], [], 2, 130, PLAIN), 0
    for image, labels in map(source, map(np.random.default_rng, range(60))):
        if np.abs(labels.outward).max() < 0.13:  # the whole object is in sight
            side = 130 / CONTEXT
            before, after = side * labels.outward.reshape(2, 2)
            box = [*(65 - side / 2 - before), *(side + before + after)]
            assert box == pytest.approx(brightest_box(image), abs=2.5)
            assert labels.fit[0] == 0 and labels.fit[1] > 0.5
            checked += 1
    assert checked > 10


def test_pieces_cover_a_mosaic_once():
    covered = np.zeros((180, 200), int)
    for x, y, width, height in pieces(200, 180, 30, 0.95, np.random.default_rng(0)):
        covered[y : y + height, x : x + width] += min(width, height) >= 30
    assert (covered == 1).all()


@pytest.fixture
def objective():
    def layer(inputs, source, stride):
        return Layer(np.zeros((1, 1, inputs, 7), "f"), np.zeros(7, "f"), source, stride)

    network = Network((layer(3, 0, 8), layer(7, 1, 2), layer(7, 2, 2)), {"a": 1, "b": 2, "c": 3})
    return losses.ScanningObjective(network, 128)


LABELS = labels_of(
    [[70, 20, 40, 50], [10, 90, 5, 6], [0, 0, 40, 40], [100, 100, 28, 28]],
    [1, 0, EVERY_CLASS, 0],
    [False, False, True, True],
)


def random_outputs():
    outputs = np.random.default_rng(0).normal(-2, 1, (16 * 16 + 8 * 8 + 4 * 4, 7))
    outputs[:, :EDGES] = 0.4 * outputs[:, :EDGES] + 1.8
    return outputs


def test_each_object_goes_to_its_best_cells_and_ignored_regions_count_for_nothing(objective):
    outputs = random_outputs()
    perfect = 5 * 16 + 11  # the cell whose centre is at 92, 44
    outputs[perfect, :EDGES] = np.log1p(np.array([22, 24, 18, 26]) / 8)
    wanted = objective.assign(outputs, LABELS)
    assert np.count_nonzero(wanted.class_id == 1) == losses.CELLS_AN_OBJECT
    assert 0 < np.count_nonzero(wanted.class_id == 0) <= 4  # though it is smaller than a cell
    assert wanted.cells[wanted.quality.argmax()] == perfect
    assert wanted.quality.max() == pytest.approx(1)
    assert wanted.distances[wanted.quality.argmax()] * 8 == pytest.approx([22, 24, 18, 26])
    gradient = objective.loss(outputs, wanted)[1][:256].reshape(16, 16, 7)
    assert not gradient[:5, :5].any() and gradient[8, 2, FIRST_CLASS:].all()
    assert not gradient[13:, 13:, FIRST_CLASS].any() and gradient[13:, 13:, FIRST_CLASS + 1].any()


def assert_is_gradient(loss_of, outputs):
    gradient, rng = loss_of(outputs)[1], np.random.default_rng(1)
    for channel in range(outputs.shape[-1]):
        direction = np.zeros_like(outputs)
        direction[..., channel] = rng.normal(size=outputs.shape[:-1])
        above, below = (loss_of(outputs + step * direction)[0] for step in (1e-6, -1e-6))
        assert gradient[..., channel].any()
        assert (gradient * direction).sum() == pytest.approx((above - below) / 2e-6, rel=1e-4)


def test_the_scanning_gradient_is_that_of_its_loss(objective):
    wanted = objective.assign(random_outputs(), LABELS)
    assert_is_gradient(lambda outputs: objective.loss(outputs, wanted), random_outputs())


def test_the_crop_gradient_is_that_of_its_loss():
    boxes = as_boxes([[72, 18, 40, 45], [60, 30, 40, 50], [102, 102, 20, 20], [9, 89, 6, 6]])
    labels = [losses.CropLabels.of(box, LABELS, 2) for box in boxes]
    assert labels[0].outward == pytest.approx([2 / 40, -2 / 45, -2 / 40, 7 / 45])
    assert labels[2].counts.tolist() == [False, True]

    def loss_of(outputs):
        loss = losses.crop_objective({"crop": outputs}, labels)
        return loss.value, loss.gradients["crop"]

    assert_is_gradient(loss_of, np.random.default_rng(0).normal(0, 0.1 / EDGE_UNIT, (4, 1, 1, 6)))


def test_near_duplicates_stay_together_and_classes_are_shared_evenly():
    pictures = [texture(60, 80, seed, 20) for seed in range(12)]
    pictures += [pictures[0] // 2 + 9, pictures[1][:, ::-1], pictures[2][1:, 1:]]
    names = [f"{index}.jpg" for index in range(15)]
    names[3:5] = [f"a_jpg.rf.{digit * 32}.jpg" for digit in "01"]
    found = groups.near_duplicates(np.array([groups.thumbnail(p) for p in pictures]), names)
    assert (found[[0, 1, 2, 3]] == found[[12, 13, 14, 4]]).all()
    assert len(set(found)) == 11
    counts = np.eye(2, dtype=int)[[0] * 9 + [1, 1] + [0] * 4]
    is_chosen = groups.divide(found, counts, 0.5)
    assert (is_chosen[[0, 1, 2, 3]] == is_chosen[[12, 13, 14, 4]]).all()
    assert counts[is_chosen].sum(axis=0).tolist() in ([6, 1], [7, 1])


def test_one_video_is_cut_into_its_halves():
    frames = np.array([groups.thumbnail(texture(60, 80, 0, 20))] * 10)
    assert groups.near_duplicates(frames, [""] * 10).tolist() == [0] * 5 + [1] * 5


def test_a_share_of_each_class_is_held_out_from_the_photos_that_are_new():
    photos = [
        square_photo()._replace(labels=labels_of([0, 0, 9, 9], [i % 10 == 0])) for i in range(200)
    ]
    is_unseen = np.arange(200) >= 100
    split = split_photos(photos, np.arange(200), 2, 0.2, is_unseen, np.zeros(200, bool))
    assert min(split.held_out) >= 100 and not set(split.held_out) & set(split.training)
    assert (len(split.held_out), sum(index % 10 == 0 for index in split.held_out)) == (40, 4)
    assert sum(split.folds.values()) == 20


def test_photos_that_do_not_fit_in_memory_keep_every_box():
    image = np.zeros((1000, 6000, 3), np.uint8)
    image[200:240, 5000:5060] = 255
    scenes = [Scene(image, as_boxes([5000, 200, 60, 40]))] * 3
    photos = keep_scenes(scenes, np.full(3, 0.5), Spool(io.BytesIO(), 5_000_000), 2).photos
    assert [isinstance(photo.image, SpooledImage) for photo in photos] == [False, True, True]
    for pixels, labels in photos:
        assert labels.boxes.tolist() == [
            list(cv2.boundingRect(np.uint8(pixels[:, :][..., 0] > 128)))
        ]


def test_any_part_of_a_spooled_picture_can_be_read():
    image, spool = texture(600, 530, grain=30), Spool(io.BytesIO(), 0)
    spool.keep(image[::-1].copy())
    kept = spool.keep(image)
    for region in (np.s_[:, :], np.s_[250:520, 511:900], np.s_[5:6, :256], np.s_[700:800, :]):
        assert kept[region].shape == image[region].shape
        assert np.abs(kept[region].astype(int) - image[region]).max(initial=0) < 8


def test_a_rare_small_class_sets_the_least_size_and_the_zoom():
    boxes = as_boxes([[0, 0, 90, 90]] * 990 + [[0, 0, 8, 8]] * 12)
    scenes = [Scene(texture(600, 800), boxes, class_id=np.repeat([0, 1], (990, 12)))]
    sizes = choices.choose_sizes(scenes, np.array([693.0]), Settings())
    assert sizes.least == 6 and sizes.zoom * sizes.scales[0] > 1.2 and sizes.picture_side is None


@pytest.mark.parametrize("grows", [True, False])
def test_sizes_are_relative_where_objects_grow_with_their_pictures(grows):
    sides = np.array([300.0, 600, 1200] * 5)
    scenes = [
        Scene(texture(4, 4), as_boxes([0, 0, *[side / 6 if grows else 100] * 2])) for side in sides
    ]
    sizes = choices.choose_sizes(scenes, sides, Settings())
    assert (sizes.least, sizes.picture_side) == (75, 600 if grows else None)
