import numpy as np
import pytest
from helpers import CLIP, pasted, texture
from scipy.stats import ttest_rel

from scripts.tune_tracker import tuned
from tracker import Tracker
from tracker.evaluation import harness
from tracker.evaluation.clips import LabelledClip, LabelledFrame
from tracker.evaluation.truth import read_truth
from tracker.single.parameters import Parameters


class Still:
    """Loses the object at once, and gives no guess, as OpenCV's trackers do."""

    def __init__(self):
        self.starts = []

    def init(self, frame, box):
        self.starts.append(box)

    def update(self, frame):
        return False, (0, 0, 0, 0)


def moving(count):
    ground, thing = texture(200, 300, 1, 16) // 2 + 40, texture(40, 40, 2, 9)
    boxes = np.linspace([50, 60, 40, 40], [90, 70, 40, 40], count)
    return [LabelledFrame(pasted(ground, thing, box), box) for box in boxes]


def test_runs_start_at_even_steps_both_ways():
    truth = read_truth(path := CLIP.with_suffix(".txt"))
    result = harness.measure_clip(LabelledClip("", CLIP, path), {"": (still := Still())}, 2)[""]
    assert np.array_equal(still.starts, truth[[0, 60, 119, 59]])
    assert result.figures["frames"] == 120 + 60 + 120 + 60
    assert result.overlaps[1] > 0.5  # the last box stands in for a missing guess


def test_differences_have_students_interval():
    aucs = np.random.default_rng(0).random((2, 9))
    gap, spread = harness.difference(
        *([harness.Result({"auc": a}, *[None] * 3) for a in row] for row in aucs)
    )
    assert (gap - spread, gap + spread) == pytest.approx(ttest_rel(*aucs).confidence_interval())


def test_the_covering_test_wants_a_loss_and_a_find():
    frames = harness.stored(moving(60))
    assert harness.covering_test(Tracker(), frames) == (1, True)
    assert harness.covering_test(Still(), frames) == (1, False)


def test_tuning_moves_the_parameters_a_little():
    *_, last = tuned([moving(60)], trials=3, seed=0)
    assert last.trees == Parameters().trees
    assert 0 < abs(last.ridge / Parameters().ridge - 1) < 0.1
