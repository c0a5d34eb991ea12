"""Following and counting many objects: accuracy by TrackEval, and how the time grows."""

from __future__ import annotations

import collections
import contextlib
import functools
import io
import itertools
import time
import tracemalloc
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from tracker.multiple.hindsight import follow_frames

from scripts.benchmark import peers
from scripts.benchmark.detecting import read_mot
from scripts.pages import table
from taylorboost.media.images import Image
from taylorboost.media.video import Clip, Frame
from taylorboost.vision.boxes import as_boxes, iou
from tracker.counting.counter import Counter, Event
from tracker.multiple.tracker import MultiTracker
from tracker.multiple.tracks import Track

Run = Sequence[Sequence[Track]]
"""The tracks of each frame."""
Follower = Callable[[list[Image]], Run]


def read_clip(folder: Path, mirrored: bool = False, backward: bool = False) -> tuple[list, Run]:
    """The frames, and the true tracks."""
    images, rows = [frame.image for frame in Clip(folder / "clip.mp4")], read_mot(folder)
    if mirrored:
        images = [cv2.flip(image, 1) for image in images]  # type: ignore[misc]
        rows[:, 2] = images[0].shape[1] - rows[:, 2] - rows[:, 4]
    truth: list[list[Track]] = [[] for _ in images]
    for frame, identity, *box, _ in rows[rows[:, 6] > 0].tolist():
        truth[int(frame)].append(Track(int(identity), tuple(box), 1.0, "pedestrian", True))
    return (images[::-1], truth[::-1]) if backward else (images, truth)


def clips_in(data: Path) -> list[Path]:
    return sorted(path.parent for path in (data / "tracking/multi").glob("*/gt.txt"))


def mot_figures(truth: Run, found: Run) -> list[float]:
    """MOTA, IDF1 and HOTA, and the number of identities."""
    from trackeval import metrics

    data: dict[str, Any] = {"num_timesteps": len(truth)}
    for name, run in (("gt", truth), ("tracker", found)):
        identities = sorted({track.id for tracks in run for track in tracks})
        data[f"{name}_ids"] = [np.searchsorted(identities, [t.id for t in each]) for each in run]
        data |= {f"num_{name}_ids": len(identities), f"num_{name}_dets": sum(map(len, run))}
    data["similarity_scores"] = [
        iou(as_boxes([t.box for t in wanted])[:, None], as_boxes([t.box for t in tracks]))
        for wanted, tracks in zip(truth, found, strict=True)
    ]
    with contextlib.redirect_stdout(io.StringIO()):
        kinds = (metrics.CLEAR(), "MOTA"), (metrics.Identity(), "IDF1"), (metrics.HOTA(), "HOTA")
    return [
        *(float(np.mean(kind.eval_sequence(data)[name])) for kind, name in kinds),
        len(identities),
    ]


def in_hindsight(images: Iterable[Image], **options: Any) -> Run:
    frames = (Frame(image, number, number / 30) for number, image in enumerate(images))
    tracker = MultiTracker("pedestrian", threads=1, **options)
    return [moment.tracks for moment in follow_frames(tracker, frames)]


def at_once(images: Iterable[Image], **options: Any) -> Run:
    return list(map(MultiTracker("pedestrian", threads=1, **options).update, images))


def _with_bytetrack(find: peers.Finder, images: list[Image]) -> Run:
    from trackers import ByteTrackTracker

    tracker, run = ByteTrackTracker(track_activation_threshold=0.5, high_conf_det_threshold=0.5), []
    for found in map(find, images):
        tracks = tracker.update(found.to_supervision())
        boxes = np.hstack([tracks.xyxy[:, :2], tracks.xyxy[:, 2:] - tracks.xyxy[:, :2]])
        rows = zip(np.asarray(tracks.tracker_id).tolist(), map(tuple, boxes.tolist()))
        run.append([Track(number, box, 1.0, "", True) for number, box in rows if number >= 0])
    return run


def _timed(follow: Follower, images: list[Image]) -> tuple[Run, float]:
    """With the CPU's milliseconds a frame."""
    start = time.process_time()
    return follow(images), 1000 * (time.process_time() - start) / len(images)


def crowds(data: Path) -> str:
    yolox, clips = peers.yolox(data, least_score=0.1), clips_in(data)
    cases: list[tuple[str, Follower, bool, bool]] = [
        ("`multi`, `count` and `follow_clip`", in_hindsight, False, False),
        ("mirrored", in_hindsight, True, False),
        ("backward", in_hindsight, False, True),
        ("mirrored and backward", in_hindsight, True, True),
        ("`MultiTracker.update`", at_once, False, False),
        ("mirrored and backward", at_once, True, True),
        ("YOLOX-Nano with ByteTrack", functools.partial(_with_bytetrack, yolox), False, False),
    ]
    rows = []
    for name, follow, mirrored, backward in cases:
        figures = []
        for images, truth in (read_clip(clip, mirrored, backward) for clip in clips):
            follow(images[:10])
            found, milliseconds = _timed(follow, images)
            figures.append([*mot_figures(truth, found), milliseconds])
        each = (f"{mota:.2f}, {idf1:.2f}, {ids}" for mota, idf1, _, ids, _ in figures)
        rows.append([name, *np.mean(figures, axis=0)[[0, 1, 2, 4]], *each])
    return table(["", "MOTA", "IDF1", "HOTA", "ms a frame", *(clip.name for clip in clips)], rows)


def events_of(run: Run, width: int, height: int) -> list[Event]:
    """For five upright and two level lines, the frame's thirds, and its middle."""
    lines: list[Any] = [(x, 0, x, height) for x in width * np.arange(1, 6) / 6]
    lines += [(0, y, width, y) for y in (0.45 * height, 0.6 * height)]
    spans = [(x / 3, 0, (x + 1) / 3, 1) for x in range(3)] + [(0.25, 0.3, 0.75, 0.8)]
    zones = [np.array([(a, b), (c, b), (c, d), (a, d)]) * (width, height) for a, b, c, d in spans]
    counter = Counter(lines, zones, (width, height))
    events = [each for n, tracks in enumerate(run) for each in counter.update(tracks, n / 30)]
    return events + counter.finish()


def count_figures(truth: Run, found: Run, size: Sequence[int]) -> list[Any]:
    """The true and found crossings, their error line by line, and the same of the mean stays."""
    both = [events_of(run, *size) for run in (truth, found)]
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
    rows = []
    for clip in clips_in(data):
        images, truth = read_clip(clip)
        rows.append(
            [clip.name, *count_figures(truth, in_hindsight(images), images[0].shape[1::-1])]
        )
    heading = ["", "true crossings", "ours", "too many or few, by line and direction"]
    return table([*heading, "true mean stay, s", "ours", "its error by zone, %"], rows)


def _in_a_wide_view(images: list[Image], truth: Run) -> Iterator[tuple[list[Image], Run]]:
    """Each fifth of a clip, at a place of its own in a still 1080p scene, all under noise."""
    (height, width), length = images[0].shape[:2], len(images) // 5
    empty = np.median(images[:: len(images) // 25], axis=0).astype(np.uint8)
    noise = np.random.default_rng(0).normal(0, 2, (7, 1080, 1920, 3)).round().astype(np.int8)
    for part in range(5):
        x, y, run = 400 + 57 * part, 200 + 29 * part, slice(part * length, (part + 1) * length)
        scene = np.pad(empty, [(y, 1080 - height - y), (x, 1920 - width - x), (0, 0)], "symmetric")
        frames: list[Any] = []
        for image, grain in zip(images[run], itertools.cycle(noise)):
            scene[y : y + height, x : x + width] = image
            frames.append(cv2.add(scene, grain, dtype=cv2.CV_8U))
        shift = np.array([x, y, 0, 0])
        yield frames, [[t._replace(box=tuple(t.box + shift)) for t in each] for each in truth[run]]


def fixed_camera(data: Path) -> str:
    doors = {"`multi` and `count`": (in_hindsight, 1), "the live view": (at_once, 4)}
    figures = collections.defaultdict(list)
    for images, truth in _in_a_wide_view(*read_clip(clips_in(data)[0], mirrored=True)):
        for name, scan_all in itertools.product(doors, (True, False)):
            follow, every = doors[name]
            follower = functools.partial(follow, detect_every=every, scan_all=scan_all)
            follower(images[:6])
            found, milliseconds = _timed(follower, images)
            title = name + ", `--scan-all`" * scan_all
            figures[title].append([*mot_figures(truth, found)[:2], milliseconds])
    rows = ([title, *np.mean(parts, axis=0)] for title, parts in figures.items())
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
