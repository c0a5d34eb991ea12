"""The classifier, boosted on every frame. These tests fail if its update is reversed or skipped."""

import numpy as np
import pytest
from helpers import best_overlaps, pasted, texture

from taylorboost.boosting.losses import LOSSES
from tracker import Tracker
from tracker.single.pose import Pose

GROUND = texture(200, 400, 1, 12) // 3 + 80
SHADES = texture(40, 40, 2, 8)[..., :1] // 4
BLUE, RED = np.array([170, 60, 30]), np.array([30, 60, 170])


def coloured(colour, shades=SHADES):
    return (shades + colour).astype(np.uint8)


def likelihood(tracker, frame, x):
    """The classifier's mean over the middle of a box at `x`."""
    return (
        tracker._model.locate(frame, Pose(x + 20, 100, 40, 40))
        .window.probabilities[9:14, 9:14]
        .mean()
    )


def turned_red(**options):
    tracker = Tracker(**options)
    for index, colour in enumerate(np.linspace(BLUE, RED, 60)):
        frame = pasted(GROUND, coloured(colour), (100, 80, 40, 40))
        tracker.update(frame) if index else tracker.init(frame, (100, 80, 40, 40))
    return tracker, frame


@pytest.mark.parametrize("loss", LOSSES)
def test_it_learns_the_objects_new_looks_and_keeps_the_first(loss):
    tracker, frame = turned_red(loss=loss)
    first = pasted(GROUND, coloured(BLUE), (100, 80, 40, 40))
    assert min(likelihood(tracker, each, 100) for each in (frame, first)) > 0.65
    assert likelihood(tracker, frame, 140) < 0.35


def test_it_learns_a_new_rival_and_a_frozen_one_does_not():
    def rivals_share(weighting):
        (tracker := Tracker(weighting=weighting)).init(alone, (100, 80, 40, 40))
        for _ in range(40):
            tracker.update(both)
        return likelihood(tracker, both, 142) / likelihood(tracker, both, 100)

    alone = pasted(GROUND, coloured(BLUE), (100, 80, 40, 40))
    both = pasted(alone, coloured(BLUE + np.array([0, -30, 0])), (142, 80, 40, 40))
    assert rivals_share("boosted") < 0.4 < 0.7 < rivals_share("frozen")


def test_it_holds_an_object_whose_pattern_never_repeats():
    def last_overlap(weighting):
        tracker = Tracker(weighting=weighting)
        for index in range(40):
            box = 40 + 5 * index, 80, 40, 40
            thing = coloured(BLUE, texture(40, 40, index, 8)[..., :1] // 4)
            frame = pasted(np.roll(GROUND, 37 * index, axis=0), thing, box)
            found = tracker.update(frame) if index else tracker.init(frame, box)
        return best_overlaps(np.array(box, float), found[1])

    assert last_overlap("boosted") > 0.7


def test_the_search_passes_over_a_look_alike_of_another_colour():
    (tracker := Tracker()).init(
        frame := pasted(GROUND, coloured(BLUE), (60, 80, 40, 40)), (60, 80, 40, 40)
    )
    for _ in range(5):
        tracker.update(frame)
    decoy = pasted(GROUND, coloured(RED), (110, 80, 40, 40))
    assert not any(tracker.update(decoy)[0] for _ in range(12))
    for _ in range(10):
        ok, box = tracker.update(pasted(decoy, coloured(BLUE), (300, 100, 40, 40)))
    assert ok
    assert box == pytest.approx((300, 100, 40, 40), abs=3)
