"""How much `--blur` hides, of the faces and of the rest, and how well it knows what it missed."""

from __future__ import annotations

import time
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from detector.annotations import read_dataset
from detector.annotations.scenes import Scene
from detector.batch.options import DetectionOptions
from detector.hiding.doubts import ranked_places
from detector.hiding.patches import Patched
from detector.hiding.search import HidingSearch
from scripts.benchmark import mot, peers
from scripts.pages import table
from taylorboost.media.images import Image, as_image
from taylorboost.media.video import Clip, Frame
from taylorboost.vision.boxes import (
    Boxes,
    area,
    around,
    as_boxes,
    centres,
    intersection,
    pixels_under,
)
from taylorboost.vision.drawing import patches_over
from tracker.evaluation.truth import read_truth
from tracker.hiding.cover import LOOK_BACK, Cover
from tracker.multiple.tracks import Track

FACE_CLIPS = ("David", "FaceOcc1", "FaceOcc2", "Freeman1", "DragonBaby")
HIDDEN = 0.8
"""The share of a face's box that must be covered."""
NEAR = 2.0
"""How many times that box is near it."""
PEER_ZOOM = 2.0  # by which a frame is enlarged for YuNet, whose faces stand in for labels
PEER_SCORE = 0.5  # the least score of such a face
LEAST_FACE = 10  # its least height, in pixels
HEAD_PART = 0.25  # of a labelled person's height, in which half of such a face must lie


def _mask(shape: tuple[int, ...], boxes: Boxes) -> np.ndarray:
    mask = np.zeros(shape[:2], bool)
    for box in boxes:
        mask[pixels_under(box)] = True
    return mask


def judge(shape: tuple[int, ...], scene: Scene, boxes: Boxes) -> tuple[list[bool], float]:
    """Which faces these detections hide, and what share of the area away from all faces."""
    covered = _mask(shape, patches_over(boxes))
    faces = np.vstack([scene.boxes, scene.ignored])
    away = ~_mask(shape, around(centres(faces), NEAR * faces[:, 2:]))
    hidden = [bool(covered[pixels_under(box)].mean() >= HIDDEN) for box in scene.boxes]
    return hidden, float(covered[away].mean()) if away.any() else 0.0


def _row(name: str, judged: list[tuple[list[bool], float]], seconds: float) -> list:
    hidden = np.concatenate([each for each, _ in judged])
    needless = np.mean([share for _, share in judged])
    return [name, 100 * hidden.mean(), 100 * needless, 1000 * seconds / len(judged)]


def photos(search: HidingSearch, folder: Path) -> list:
    judged, seconds = [], 0.0
    for scene in read_dataset(folder).scenes:
        image, start = as_image(scene.source), time.process_time()
        boxes = search.find(image).to_hide.boxes
        seconds += time.process_time() - start
        judged.append(judge(image.shape, scene, boxes))
    return _row(f"`faces/{folder.name}`", judged, seconds)


def _covered(search: HidingSearch, frames: Iterable[Frame]) -> list[Patched]:
    cover, covered = Cover(), list[Patched]()
    for frame in frames:
        cover.add(frame, search.find(frame.image), added=as_boxes([]), kept=as_boxes([]))
        covered += cover.release(LOOK_BACK)
    return [*covered, *cover.release(0)]


def video(search: HidingSearch, folder: Path) -> list:
    clip, start = Clip(folder / "clip.mp4"), time.process_time()
    covered = _covered(search, clip)
    seconds, truth = time.process_time() - start, read_truth(folder / "groundtruth.txt")
    image = next(iter(clip)).image
    judged = [judge(image.shape, Scene(image, b[None]), c.boxes) for b, c in zip(truth, covered)]
    return _row(folder.name, judged, seconds)


def _peer_faces(yunet: peers.Finder, image: Image, people: Sequence[Track]) -> Boxes:
    found = yunet(image)
    faces = found.boxes[(found.scores >= PEER_SCORE) & (found.boxes[:, 3] >= LEAST_FACE)]
    heads = as_boxes([person.box for person in people]) * (1, 1, 1, HEAD_PART)
    return faces[(intersection(faces[:, None], heads) > area(faces)[:, None] / 2).any(axis=1)]


def doubtful_list(
    search: HidingSearch, yunet: peers.Finder, folder: Path, is_reversed: bool
) -> list[int]:
    """The numbers of frames: all, listed, with a visible face, and both listed and with one."""
    clip = mot.LabelledClip.read(folder)
    if is_reversed:
        clip = clip.mirrored().part(slice(None, None, -1))
    images, people, covered = clip.images, clip.truth, _covered(search, clip.frames)
    is_listed, shows_face = np.zeros((2, len(images)), bool)
    doubts = {each.frame: each.doubt for each in covered if each.doubt}
    for place in ranked_places(doubts, len(images)):
        is_listed[place.first : place.last + 1] = True
    for number, image in enumerate(images):
        scene = Scene(image, _peer_faces(yunet, image, people[number]))
        shows_face[number] = not all(judge(image.shape, scene, covered[number].boxes)[0])
    return [
        len(images),
        *(int(each.sum()) for each in (is_listed, shows_face, is_listed & shows_face)),
    ]


def doubtful_lists(search: HidingSearch, data: Path) -> str:
    """On the street clips: as they are, and mirrored and played backward."""
    folders = [*mot.folders_in(data, "multi"), *sorted(data.glob("tracking/moving/pedestrian-*"))]
    yunet, rows = peers.yunet(data, PEER_ZOOM), []
    for is_reversed, ending in ((False, ""), (True, ", reversed")):
        counts = [doubtful_list(search, yunet, folder, is_reversed) for folder in folders]
        rows += [[folder.name + ending, *each] for folder, each in zip(folders, counts)]
        rows.append([f"all{ending}", *np.sum(counts, axis=0).tolist()])
    return table(["", "frames", "listed", "with a visible face", "of those, listed"], rows)


def blurring(data: Path) -> str:
    search = DetectionOptions().search(DetectionOptions().load(threads=1))
    rows = [photos(search, data / "faces" / name) for name in ("dev", "wild-dev")]
    rows += [video(search, data / "tracking/single" / name) for name in FACE_CLIPS]
    heading = ["", "faces hidden, %", "area hidden away from them, %", "ms a picture"]
    return f"{table(heading, rows)}\n\n{doubtful_lists(search, data)}"
