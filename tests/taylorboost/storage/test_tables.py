import numpy as np
import pytest

from taylorboost.storage.tables import read_rows, read_text, to_number
from tracker.evaluation.truth import read_truth


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ('"1,200",10.5,3', [1200, 10.5, 3]),
        ("1.200;10,5;3", [1200, 10.5, 3]),
        ("1.200,5;10;3", [1200.5, 10, 3]),
        ("1\xa0200;10;3", [1200, 10, 3]),
        ("1,200;10,25;3", [1.2, 10.25, 3]),
        ("1,200;10,250;3", [1.2, 10.25, 3]),
        ("1.200,10,3", [1.2, 10, 3]),
        ("1.200\t10\t3", [1.2, 10, 3]),
    ],
)
def test_thousands_are_told_from_decimals(tmp_path, text, numbers):
    (tmp_path / "a.csv").write_text(text, "utf-8")
    [(_, cells)] = read_rows(tmp_path / "a.csv", 3)
    assert [to_number(cell, "") for cell in cells] == numbers


def test_thousands_that_could_be_decimals_are_refused(tmp_path):
    (tmp_path / "a.csv").write_text("5;6;7\n1.200;10;3")
    with pytest.raises(ValueError, match=r"line 2: 1\.200 may"):
        read_rows(tmp_path / "a.csv", 3)


@pytest.mark.parametrize(
    "text",
    [
        "Frame,Left,Top,Right,Bottom\n-,-,-,-,-\n0,,,,\n1,10,20,40,60",
        "cx,cy,Width (px),Height (px)\npx,px,px,px\nnan,nan,nan,nan\n25,40,30,40",
        "x1,y1,x2,y2,x3,y3,x4,y4\n0,0,0,0,0,0,0,0\n10,20,40,20,40,60,10,60",
    ],
)
def test_truth_takes_the_same_columns_as_annotations(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    np.testing.assert_equal(read_truth(tmp_path / "a.csv"), [[np.nan] * 4, [10, 20, 30, 40]])


@pytest.mark.parametrize("text", ["a.jpg,1,2,3,4,结凰盯困", "№35", "✅\n苹果\ndög", "plain"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_unicode_is_never_taken_for_a_code_page(tmp_path, text, encoding):
    (tmp_path / "classes.txt").write_text(text, encoding, newline="")
    assert read_text(tmp_path / "classes.txt") == text


def test_another_code_page_is_refused_and_not_garbled(tmp_path):
    (path := tmp_path / "classes.txt").write_text("maçã\npêra", "cp1252", newline="")
    assert read_text(path) == "maçã\npêra"
    path.write_text("苹果\n香蕉", "gbk")
    with pytest.raises(ValueError, match="save it as UTF-8"):
        read_text(path)
