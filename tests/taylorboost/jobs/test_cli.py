"""No option's value is dropped in silence."""

import argparse
import dataclasses

import pytest
from helpers import PHOTO, refused, run

from taylorboost.jobs import cli


@pytest.mark.parametrize(
    "command",
    [
        "track a.mp4 --truth a.txt --truth b.txt",
        "detect a.jpg --blur b.jpg --blur c.jpg",
        "detect a.jpg -o b.csv --output c.json",
        "count a.mp4 --layout a.json --layout b.json",
        "train a -o a.npz --backgrounds b --backgrounds c",
        "teach a.mp4 -o a.npz --label cup --label mug",
        "predict a.jpg --model a.npz --model b.npz",
    ],
)
def test_a_second_value_is_refused(command):
    assert refused(run(*command.split()), "more than once")


def test_an_option_that_no_setting_takes_is_not_dropped():
    kind = dataclasses.make_dataclass("Settings", [("min_size", int, 4), ("seed", int, 0)])
    args = argparse.Namespace(min_size=9, seed=None, model="car")
    assert cli.Options(args, kind, others=["model"]).filled(kind) == kind(9, 0)
    with pytest.raises(TypeError, match="model"):
        cli.Options(args, kind)


def test_the_same_value_may_be_given_again():
    assert run("detect", PHOTO, "--threads", 1, "--threads", 1).status == 0


def test_comparing_learners_takes_no_loss():
    assert refused(run("evaluate-tracker", "clips", "--compare", "--loss", "tangent"), "--loss")
