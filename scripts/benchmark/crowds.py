"""Following and counting many objects: accuracy by TrackEval, and how the time grows."""

from __future__ import annotations

import collections
import functools
import itertools
import time
import tracemalloc
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from scripts.benchmark import mot, peers
from scripts.benchmark.mot import LabelledClip, Run
from scripts.pages import table
from taylorboost.media.images import Image
from taylorboost.media.video import Clip
from tracker.counting.counter import Counter, Event
from tracker.multiple.tracker import MultiTracker
from tracker.multiple.tracks import Track

Follower = Callable[[LabelledClip], Run]

_WARM_UP = slice(10)  # frames
_THINNINGS = (1, 2, 3, 4, 7)  # of PETS: every so-manyth frame
_PETS_LINES = (256, 384, 512)  # the x of upright lines
_LOOPS = 10  # of the clip `Crossing`
_CAR_LINE = 180  # the x of an upright line that one car crosses in it


def ours(follow: Callable[[MultiTracker, LabelledClip], Run], **options: Any) -> Follower:
    return lambda clip: follow(MultiTracker(clip.model, threads=1, **options), clip)


def _with_bytetrack(finders: Callable[[str], peers.Finder], clip: LabelledClip) -> Run:
    from trackers import ByteTrackTracker

    tracker, run = ByteTrackTracker(track_activation_threshold=0.5, high_conf_det_threshold=0.5), []
    for found in map(finders(clip.model), clip.images):
        tracks = tracker.update(found.to_supervision())
        boxes = np.hstack([tracks.xyxy[:, :2], tracks.xyxy[:, 2:] - tracks.xyxy[:, :2]])
        rows = zip(np.asarray(tracks.tracker_id).tolist(), map(tuple, boxes.tolist()))
        run.append([Track(number, box, 1.0, "", True) for number, box in rows if number >= 0])
    return run


def _figures(follow: Follower, clip: LabelledClip) -> list[float]:
    """MOTA, IDF1 and the CPU's milliseconds a frame."""
    follow(clip.part(_WARM_UP))
    start = time.process_time()
    found = follow(clip)
    milliseconds = 1000 * (time.process_time() - start) / len(found)
    return [*mot.figures(clip, found), milliseconds]


def crowds(data: Path) -> str:
    yolox = functools.cache(functools.partial(peers.yolox, data, least_score=0.1))

    def yolox_offline(clip: LabelledClip) -> Run:
        return mot.offline(MultiTracker(yolox(clip.model), threads=1), clip)

    followers: dict[str, Follower] = {
        "**online:** YOLOX-Nano with ByteTrack": functools.partial(_with_bytetrack, yolox),
        "`update`, without times": ours(mot.online),
        "`update`, with times": ours(mot.online_with_times),
        "**offline:** `multi`, `count` and `follow_clip`": ours(mot.offline),
        "the same with YOLOX-Nano's boxes": yolox_offline,
    }
    moving = mot.folders_in(data, "moving")
    sets = {
        "fixed cameras": mot.folders_in(data, "multi"),
        "moving, tuned": moving[::2],
        "moving, other": moving[1::2],
    }
    cells = collections.defaultdict(list)
    for folders in sets.values():
        clips = map(LabelledClip.read, folders)
        figures = np.mean([[_figures(f, clip) for f in followers.values()] for clip in clips], 0)
        for name, (mota, idf1, milliseconds) in zip(followers, figures):
            cells[name].append(f"{mota:.3f}, {idf1:.3f}, {milliseconds:.1f} ms")
    return table(["", *sets], ([name, *own] for name, own in cells.items()))


def events_of(run: Run, clip: LabelledClip) -> list[Event]:
    """For five upright and two level lines, the frame's thirds, and its middle."""
    width, height = clip.size
    lines: list[Any] = [(x, 0, x, height) for x in width * np.arange(1, 6) / 6]
    lines += [(0, y, width, y) for y in (0.45 * height, 0.6 * height)]
    spans = [(x / 3, 0, (x + 1) / 3, 1) for x in range(3)] + [(0.25, 0.3, 0.75, 0.8)]
    zones = [np.array([(a, b), (c, b), (c, d), (a, d)]) * (width, height) for a, b, c, d in spans]
    return _counted(Counter(lines, zones, clip.size), run, clip.rate)


def _counted(counter: Counter, run: Run, rate: float) -> list[Event]:
    events = [each for n, tracks in enumerate(run) for each in counter.update(tracks, n / rate)]
    return events + counter.finish()


def count_figures(clip: LabelledClip, found: Run) -> list[Any]:
    """The true and found crossings, their error line by line, and the same of the mean stays."""
    both = [events_of(run, clip) for run in (clip.truth, found)]
    crossings = [[(e.name, e.direction) for e in events if e.direction] for events in both]
    true, ours = map(collections.Counter, crossings)
    wrong = (true - ours).total() + (ours - true).total()

    def mean_stay(events: list[Event], zone: str | None = None) -> float:
        stays = [e.seconds for e in events if e.seconds is not None and zone in (None, e.name)]
        return float(np.mean(stays or [0]))

    zones = sorted({event.name for event in both[0] if event.seconds})
    errors = [mean_stay(both[1], zone) / mean_stay(both[0], zone) - 1 for zone in zones]
    by_zone = ", ".join(f"{100 * error:+.0f}" for error in errors)
    return [*map(len, crossings), wrong, *map(mean_stay, both), by_zone]


def counting(data: Path) -> str:
    clips = map(LabelledClip.read, mot.folders_in(data, "multi"))
    rows = [[clip.name, *count_figures(clip, ours(mot.offline)(clip))] for clip in clips]
    heading = ["", "true crossings", "ours", "too many or few, by line and direction"]
    return table([*heading, "true mean stay, s", "ours", "its error by zone, %"], rows)


def _crossings(run: Run, clip: LabelledClip, xs: tuple[float, ...]) -> int:
    lines = [(x, 0, x, clip.size[1]) for x in xs]
    return len(_counted(Counter(lines, (), clip.size), run, clip.rate))


def low_rates(data: Path) -> str:
    """PETS with frames left out, and one car that passes again and again."""
    whole, rows = LabelledClip.read(data / "tracking/multi/PETS09-S2L1"), []
    for thinning in _THINNINGS:
        clip = whole.part(slice(None, None, thinning))
        runs = clip.truth, ours(mot.offline)(clip)
        counts = (_crossings(run, clip, _PETS_LINES) for run in runs)
        rows.append([whole.name, round(clip.rate, 1), *counts])
    images = [frame.image for frame in Clip(data / "tracking/single/Crossing/clip.mp4")]
    looped = LabelledClip("Crossing, looped", "car", 30, images * _LOOPS, [], [])
    for clip in (looped, looped.part(slice(None, None, 6))):
        found = ours(mot.offline)(clip)
        rows.append([clip.name, round(clip.rate), _LOOPS, _crossings(found, clip, (_CAR_LINE,))])
    return table(["", "frames a second", "true crossings", "ours"], rows)


def _in_a_wide_view(clip: LabelledClip) -> Iterator[LabelledClip]:
    """Each fifth of a clip, at a place of its own in a still 1080p scene, all under noise."""
    (width, height), length = clip.size, len(clip.images) // 5
    empty = np.median(clip.images[:: len(clip.images) // 25], axis=0).astype(np.uint8)
    noise = np.random.default_rng(0).normal(0, 2, (7, 1080, 1920, 3)).round().astype(np.int8)
    for number in range(5):
        x, y = 400 + 57 * number, 200 + 29 * number
        part = clip.part(slice(number * length, (number + 1) * length))
        scene = np.pad(empty, [(y, 1080 - height - y), (x, 1920 - width - x), (0, 0)], "symmetric")
        images: list[Any] = []
        for image, grain in zip(part.images, itertools.cycle(noise)):
            scene[y : y + height, x : x + width] = image
            images.append(cv2.add(scene, grain, dtype=cv2.CV_8U))
        shift = np.array([x, y, 0, 0])
        truth = [[t._replace(box=tuple(t.box + shift)) for t in each] for each in part.truth]
        yield part._replace(images=images, truth=truth)


def fixed_camera(data: Path) -> str:
    followers = {
        "every frame scanned whole, with `--scan-all`": ours(mot.offline, scan_all=True),
        "by default": ours(mot.offline),
    }
    parts = _in_a_wide_view(LabelledClip.read(mot.folders_in(data, "multi")[0]).mirrored())
    figures = np.mean([[_figures(f, part) for f in followers.values()] for part in parts], axis=0)
    rows = ([name, *own] for name, own in zip(followers, figures))
    return table(["", "MOTA", "IDF1", "ms a frame"], rows)


def _follow_grid(image: Image, side: int) -> tuple[int, int]:
    """The tracks after 20 frames of so many boxes each way, and the bytes that are then traced."""
    corners = np.indices((side, side)).reshape(2, -1).T * (90, 52) + 20.0
    tracker = MultiTracker(None, threads=1)
    for shift in range(20):
        tracks = tracker.update(image, np.hstack([corners + shift, 0 * corners + 30]))
    return len(tracks), tracemalloc.get_traced_memory()[0] - image.size


def many_tracks(_: Path) -> str:
    image, rows = np.random.default_rng(0).integers(0, 256, (2160, 3840, 3), np.uint8), []
    for side in (10, 20, 40):
        start = time.process_time()
        _follow_grid(image, side)
        milliseconds = 1000 * (time.process_time() - start) / 20
        tracemalloc.start()
        count, held = _follow_grid(image, side)
        tracemalloc.stop()
        rows.append([count, milliseconds, held / count / 1e6])
    return table(["tracks", "ms a frame", "MB a track"], rows)
