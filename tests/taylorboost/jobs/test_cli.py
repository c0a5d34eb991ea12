"""No option's value is dropped in silence."""

import pytest
from helpers import PHOTO, refused, run


@pytest.mark.parametrize(
    "command",
    [
        "track a.mp4 --box 1,1,9,9 --box 20,1,9,9",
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


def test_the_same_value_may_be_given_again():
    assert run("detect", PHOTO, "--threads", 1, "--threads", 1).status == 0


def test_comparing_learners_takes_no_loss():
    assert refused(run("evaluate-tracker", "clips", "--compare", "--loss", "tangent"), "--loss")
