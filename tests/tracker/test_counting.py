import csv
import io
import json

import numpy as np
import pytest
from helpers import CROWD, refused, run

from taylorboost.media.images import read_image
from taylorboost.media.video import Clip
from tracker import Counter, Track
from tracker.counting.drawing import LINE_COLOUR

SQUARE = (100, 100, 200, 100, 200, 200, 100, 200)


def walk(counter, places):
    """One person of 20×50 pixels stands at these places, at ten frames a second."""
    events = []
    for frame, place in enumerate(places):
        tracks = [Track(1, (place[0] - 10, place[1] - 50, 20, 50), 1, "a", True)] if place else []
        events += counter.update(tracks, frame / 10)
    return events + counter.finish()


@pytest.mark.parametrize(
    ("line", "start", "stop", "direction"),
    [
        ((50, 0, 55, 100), (20, 50), (80, 50), "right"),
        ((55, 100, 50, 0), (20, 50), (80, 50), "right"),
        ((50, 0, 55, 100), (80, 50), (20, 50), "left"),
        ((0, 50, 100, 55), (50, 20), (50, 80), "down"),
        ((100, 55, 0, 50), (50, 20), (50, 80), "down"),
        ((0, 50, 100, 55), (50, 80), (50, 20), "up"),
    ],
)
def test_directions_are_those_of_the_picture(line, start, stop, direction):
    [event] = walk(counter := Counter({"gate": line}), [start, start, stop])
    assert event == ("cross", "gate", 1, "a", 2, 0.2, direction, None)
    assert counter.crossings == {("gate", direction, "a"): 1}


@pytest.mark.parametrize(
    ("xs", "ways"),
    [
        ([20, *[47, 53] * 20, 80], ["right"]),
        ([20, *[47, 53] * 20, 20], []),
        ([20, 60, *[53, 47] * 20], ["right"]),
        ([20, 50, 50, 80, 50, 20], ["right", "left"]),
        ([20, 40, 52], ["right"]),
    ],
)
def test_whoever_hovers_counts_once(xs, ways):
    assert [e.direction for e in walk(Counter([(50, 0, 50, 100)]), [(x, 50) for x in xs])] == ways


def test_going_round_a_line_is_no_crossing_and_going_through_it_unseen_is():
    places = [(20, 50), (20, 150), (80, 150), (80, 50), *[None] * 30, (20, 50)]
    assert [e.direction for e in walk(Counter([(50, 0, 50, 100)]), places)] == ["left"]


@pytest.mark.parametrize(
    ("places", "ways"),
    [
        ([(50, y) for y in range(52, 190, 6)], ["down"]),  # first seen with its feet past the line
        ([(50, y) for y in range(190, 52, -6)], ["up"]),
        ([(x, 52) for x in range(5, 190, 6)], []),  # along the edge
        ([(50, y) for y in range(110, 190, 6)], []),  # out of a door
    ],
)
def test_a_line_near_the_edge_counts_who_comes_or_goes_over_that_edge(places, ways):
    events = walk(Counter([(0, 30, 200, 30)], size=(200, 200)), [None, *places, None])
    assert [event.direction for event in events] == ways


def test_counts_and_stays_outlast_a_change_of_frame_size():
    counter = Counter([(150, 0, 150, 200)], [SQUARE], size=(300, 300))
    for frame, x in enumerate(range(110, 190, 4)):
        zoom = 1 if frame < 10 else 2
        counter.resize((300 * zoom, 300 * zoom))
        box = tuple(zoom * np.array([x - 10, 100, 20, 50]))
        counter.update([Track(1, box, 1, "a", True)], frame / 10)
    assert [round(event.seconds, 3) for event in counter.finish()] == [2.0]
    assert counter.crossings == {("line 1", "right", "a"): 1}


def test_stays_and_occupancy():
    xs = [50] * 5 + [150] * 20 + [198, 202] * 5 + [250] * 5 + [150] * 10
    events = walk(counter := Counter(zones=[SQUARE]), [(x, 150) for x in xs])
    assert [(e.name, e.frame, round(e.seconds, 3)) for e in events] == [
        ("zone 1", 5, 2.9),
        ("zone 1", 40, 1.0),
    ]
    assert counter.seconds["zone 1", "a"] == pytest.approx(3.9)
    tracks = [Track(n, (x, 100, 20, 50), 1, "a", True) for n, x in enumerate((120, 150, 300))]
    counter.update(tracks, 9.0)
    assert counter.occupancy == {"zone 1": 2}
    ended = [event for step in range(120) for event in counter.update([], 9.1 + step / 10)]
    assert (len(ended), counter.occupancy) == (2, {"zone 1": 0})


def test_feet_below_the_frame_stand_at_its_edge():
    [event] = walk(Counter(zones=[SQUARE], size=(200, 200)), [(150, 230)] * 20)
    assert event.seconds == pytest.approx(2.0)


def test_the_command_and_a_saved_layout_at_another_size(tmp_path):
    shapes = "--line", "=door=320,0,320,360", "--zone", "left: (0,0) (320,0) (320,360) (0,360)"
    files = {name: tmp_path / name for name in ("a.json", "a.png", "a.mp4", "a.csv")}
    options = zip(("--save-layout", "--plot", "--draw", "--occupancy"), files.values())
    ran = run(
        "count",
        CROWD,
        "--model",
        "face",
        *shapes,
        "--format",
        "json",
        *(word for pair in options for word in pair),
    )
    crossings = [(r["name"], r["direction"]) for r in ran.records if r["event"] == "cross"]
    assert sorted(crossings) == [("=door", "left"), ("=door", "right")]
    assert sorted(r["seconds"] for r in ran.records if "seconds" in r) == pytest.approx(
        [1.9, 2.1, 4.0], abs=0.15
    )
    assert "=door, face: 1 left, 1 right" in ran.err
    frames = list(Clip(files["a.mp4"]))
    assert len(frames) == 120
    assert np.abs(frames[-1].image[172:180, 322:400] - np.array(LINE_COLOUR)).sum(axis=2).min() < 60
    assert read_image(files["a.png"]).std() > 20
    assert files["a.csv"].read_text().splitlines()[1] == "left,0,0.0,2,"

    saved = json.loads(files["a.json"].read_text())
    halved = {
        "Lines": {"=door": np.divide(saved["lines"]["=door"], 2).tolist()},
        "size": ["320", 180],
    }
    files["a.json"].write_text(json.dumps(halved), "utf-16")
    rows = csv.DictReader(
        io.StringIO(
            run(
                "count", CROWD, "--model", "face", "--layout", files["a.json"], "--format", "csv"
            ).out
        )
    )
    assert [(row["name"], row["direction"]) for row in rows] == [
        ("'=door", way) for _, way in crossings
    ]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--line", "1,2,3"), "two different points"),
        (("--line", "5,5,5,5"), "two different points"),
        (("--line", "5,5,nan,5"), "two different points"),
        (("--zone", "0,0,5,5,9,9"), "corners of an area"),
        (("--zone", "0,0,640,0,0,360,640,360"), "crosses itself"),
        (("--zone", "0,0,640,0,320,180,0,360,640,360"), "crosses itself"),
        (("--line", "a=0,0,9,9", "--zone", "a=0,0,9,0,9,9"), "are called 'a'"),
        (("--line", "900,0,900,50"), "outside the frame"),
        (("--line", "0.5,0,0.5,1"), "in pixels"),
        (("--layout", CROWD.with_name("clip.txt")), "not a layout"),
        (("--line", "0,0,9,9", "--draw", CROWD), "is an input"),
        (("--line", "0,0,9,9", "--plot", "a.doc"), "suffix"),
    ],
)
def test_bad_options_name_their_cause(options, cause):
    assert refused(run("count", CROWD, *options), cause)


@pytest.mark.parametrize(
    "corners",
    [
        (0, 0, 9, 0, 9, 0, 9, 9, 0, 0),  # a corner twice, and closed by hand
        (0, 0, 9, 0, 9, 9, 5, 2, 0, 9),
        (0, 0, 9, 0, 9, 9, 0, 9, 0, 0, 3, 3, 3, 6, 6, 6, 6, 3, 3, 3),  # with a hole
    ],
)
def test_an_outline_may_touch_itself(corners):
    assert list(Counter(zones=[corners]).occupancy) == ["zone 1"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"lines": {"door": [1, 0, 1, 9], "door": [5, 0, 5, 9]}}', "are called 'door'"),
        ('{"lines": {"a": [1, 0, 1, 9]}, "Lines": {"b": [5, 0, 5, 9]}}', "twice"),
        ('[["lines", [[1, 0, 1, 9]]]]', "a layout is JSON with"),
    ],
)
def test_nothing_in_a_layout_is_dropped_in_silence(tmp_path, text, cause):
    (tmp_path / "a.json").write_text(text)
    assert refused(run("count", CROWD, "--layout", tmp_path / "a.json"), cause)


def test_a_number_in_quotes_is_not_read_digit_by_digit():
    assert Counter([("10", "20", "30", "40")]).layout.lines == {"line 1": ((10, 20), (30, 40))}
