"""One set of photos that is being labelled: everything that the page can ask for or change."""

from __future__ import annotations

import contextlib
import itertools
import json
import math
import shlex
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from detector.annotations.records import folded
from detector.detector import Detector
from detector.labelling.learning.background import FIRST_OBJECTS, Background
from detector.labelling.learning.options import LearningOptions
from detector.labelling.learning.order import Order
from detector.labelling.learning.proposals import detections_in
from detector.labelling.opening import PhotoSet, open_set
from detector.labelling.table import Label, PhotoLabels, class_counts
from detector.training.job import check_model_output
from detector.training.settings import LEAST_OBJECTS, Settings
from taylorboost.compute.threads import thread_count
from taylorboost.media.images import Image, image_size, read_reduced
from taylorboost.storage.files import locked, resolved
from taylorboost.storage.outputs import Command, Output
from taylorboost.storage.records import Record, write_lines

_LONGEST_NAME = 100  # letters of a class
_TRUSTED_OBJECTS = 100  # labelled, from which the page's own model takes over from `--model`
_LISTED_DISAGREEMENTS = 200


@contextlib.contextmanager
def opened(
    source: Path,
    model: str | None = None,
    classes: Sequence[str] | None = None,
    effort: float = 1.0,
    threads: int | None = None,
) -> Iterator[Session]:
    """The session of what the user named. Only one page at a time may have a set open."""
    given = Detector.load(model, threads=1, label=classes) if model else None
    start = model if given and given.models[0].has_networks else None
    Settings(effort=effort)  # refuses a bad one
    photos = open_set(source)
    with locked(resolved(_work_folder(photos) / "page"), photos.table.path):
        session = Session(photos, given, LearningOptions(thread_count(threads), start, effort))
        with contextlib.closing(session):
            yield session


def _work_folder(photos: PhotoSet) -> Path:
    """For the draft model and the page's notes. Deleting it loses no label."""
    return photos.table.path.with_name(f".{photos.table.path.stem}")


class Session:
    """Any thread may call it. `given` is the detector of `--model`."""

    def __init__(self, photos: PhotoSet, given: Detector | None, options: LearningOptions) -> None:
        self._photos, self._table, self._given = photos, photos.table, given
        self._index_of = {name: index for index, name in enumerate(photos.names)}
        self._notes_path = _work_folder(photos) / "notes.json"
        self._draft_path = _work_folder(photos) / "draft.npz"
        self._draft: tuple[int, Detector] | None = None
        notes = {}
        with contextlib.suppress(OSError, ValueError):  # they hold nothing that must be kept
            notes = json.loads(self._notes_path.read_text(encoding="utf-8"))
        self._classes: list[str] = notes.get("classes", [])
        self._classes = self._class_names()
        self._skipped: set[str] = set(notes.get("skipped", []))
        self._renamed: dict[str, str] = {}
        """What an earlier name, which another tab or an older model may use, now stands for."""
        self._lock, self._order = threading.RLock(), Order(len(photos.names))
        self._background = Background(photos, self._order, self._draft_path, options, self._seen)
        self._background.start()

    def close(self) -> None:
        self._background.close()

    def state(self) -> Record:
        with self._lock:
            self._table.refresh()
            photos, background = self._table.photos, self._background
            counts = class_counts(photos.values())
            return {
                "kind": "labelling",
                "title": self._table.path.parent.name,
                "file": str(self._table.path),
                "photos": len(self._photos.names),
                "finished": sum(each.is_finished for each in photos.values()),
                "skipped": len(self._skipped),
                "classes": [{"name": name, "count": counts[name]} for name in self._class_names()],
                "first_objects": FIRST_OBJECTS,
                "history": background.history,
                "activity": background.activity,
                "problem": background.problem,
                "is_checking": background.is_checking,
                "is_training_final": bool(background.wanted_final),
                "final": self._final(counts),
            }

    def next_photos(self, waiting: Iterable[int], count: int) -> list[int]:
        """Unfinished ones first, and skipped ones last. `waiting` are those that the page has."""
        with self._lock:
            waiting, seen = set(waiting), self._seen()
            begun = self._indices(
                n for n, each in self._table.photos.items() if not each.is_finished
            )
            skipped = self._indices(self._skipped)
        chosen = sorted(begun - waiting - skipped)
        chosen += self._order.next_photos(seen | waiting, count)
        return (chosen or sorted(skipped - waiting))[:count]

    def photo(self, index: int) -> Record:
        name = self._photos.names[index]
        width, height = image_size(self._photos.path_of(index))
        own = self._table.photos.get(name, PhotoLabels())
        return {
            "index": index,
            "name": name,
            "width": width,
            "height": height,
            "labels": [label._asdict() for label in own.labels],
            "is_finished": own.is_finished,
        }

    def picture(self, index: int, side: float) -> Image:
        """With at least so many pixels along its longer side, if it has them."""
        path = self._photos.path_of(index)
        return read_reduced(path, max(image_size(path)) / side)[0]

    def proposals(self, index: int) -> list[Record]:
        """From the page's own model. Until that has learned enough, `--model` knows better."""
        draft, given = self._draft_detector(), self._given
        if draft and draft.models[0].notes["objects"] >= _TRUSTED_OBJECTS:
            given = None
        proposals, taken = [], set[str]()
        for detector in filter(None, (given, draft)):
            found = detections_in(self._photos.path_of(index), detector)
            for box, score, class_id in zip(found.boxes, found.scores.tolist(), found.class_id):
                name = self._spelled(detector.names[class_id])
                if score >= detector.thresholds[class_id] and name not in taken:
                    proposals.append(Label.of(box, name)._asdict() | {"score": round(score, 2)})
            taken |= set(map(self._spelled, detector.names))
        return proposals

    def change_photo(
        self, index: int, removed: Sequence[Any], added: Sequence[Any], is_finished: bool | None
    ) -> Record:
        """Only these boxes change, so that two tabs on one photo do not undo each other's work."""
        name = self._photos.names[index]
        with self._lock:
            self._table.refresh()
            part = "train" if any(each.part for each in self._table.photos.values()) else ""
            own = self._table.photos.get(name, PhotoLabels(part=part))
            gone = set(map(self._label, removed))
            labels = [each for each in own.labels if each not in gone]
            labels = list(dict.fromkeys([*labels, *map(self._label, added)]))
            is_finished = own.is_finished if is_finished is None else bool(is_finished)
            self._table.change({name: PhotoLabels(tuple(labels), is_finished, own.part)})
            self._skipped.discard(name)
            self._save_notes()
            return self.photo(index)

    def skip(self, index: int) -> None:
        with self._lock:
            name = self._photos.names[index]
            if not self._table.photos.get(name, PhotoLabels()).is_finished:
                self._skipped.add(name)
                self._save_notes()

    def name_class(self, name: str, old: str | None) -> None:
        """Add a class, or rename one. Giving it the name of another merges the two."""
        with self._lock:
            self._table.refresh()
            name, classes = _checked_name(name), self._class_names()
            self._renamed.pop(name, None)
            if folded(name) != folded(old or ""):
                name = self._spelled(name)
            if old and old in classes and name != old:
                self._table.change(self._with_class_renamed(old, name))
                earlier = [was for was, now in self._renamed.items() if now == old]
                self._renamed |= dict.fromkeys([old, *earlier], name)
                if name in classes:
                    classes.remove(old)
                else:
                    classes[classes.index(old)] = name
            self._classes = list(dict.fromkeys([*classes, name]))
            self._save_notes()

    def start_check(self) -> None:
        if not self._draft_path.exists() and self._objects() < FIRST_OBJECTS:
            raise ValueError(f"finish photos with {FIRST_OBJECTS} objects first")
        self._background.checked, self._background.is_checking = {}, True
        self._background.wake()

    def disagreements(self) -> list[Record]:
        """The worst first. A photo that has been changed since its check is left out."""
        rows: list[Record] = [
            {"index": self._index_of[name], "name": name} | each._asdict()
            for name, (labels, found) in self._background.checked.items()
            if self._table.photos.get(name) == labels
            for each in found
        ]
        return sorted(rows, key=lambda row: -row["weight"])[:_LISTED_DISAGREEMENTS]

    def train_final(self) -> None:
        if max(class_counts(self._table.photos.values()).values(), default=0) < LEAST_OBJECTS:
            raise ValueError(f"label {LEAST_OBJECTS} objects of one class first")
        with self._lock:
            self._table.change({})  # imported labels are not in the file until they change
            self._background.final, self._background.wanted_final = None, self._free_model_file()
        self._background.wake()

    def as_coco(self) -> Record:
        """The finished photos."""
        names = self._class_names()
        images, annotations = list[Record](), list[Record]()
        for name, photo in self._table.photos.items():
            if photo.is_finished and name in self._index_of:
                width, height = image_size(self._photos.path_of(self._index_of[name]))
                image_id = len(images) + 1
                images.append({"id": image_id, "file_name": name, "width": width, "height": height})
                annotations += (
                    {"image_id": image_id, "category_id": names.index(label.name) + 1}
                    | {"bbox": label.box, "area": label.box[2] * label.box[3]}
                    | {"iscrowd": int(label.is_ignored)}
                    for label in photo.labels
                    if label.name in names
                )
        return {
            "images": images,
            "annotations": [{"id": number} | each for number, each in enumerate(annotations, 1)],
            "categories": [{"id": number, "name": name} for number, name in enumerate(names, 1)],
        }

    def _objects(self) -> int:
        return class_counts(p for p in self._table.photos.values() if p.is_for_learning).total()

    def _indices(self, names: Iterable[str]) -> set[int]:
        return {self._index_of[name] for name in names if name in self._index_of}

    def _seen(self) -> set[int]:
        with self._lock:
            seen = self._indices([*self._table.photos, *self._skipped])
        return seen | self._background.unreadable

    def _class_names(self) -> list[str]:
        return list(dict.fromkeys([*self._classes, *class_counts(self._table.photos.values())]))

    def _spelled(self, name: str) -> str:
        """As the set spells it, since training takes "Car" and "car" for one class."""
        name = self._renamed.get(name, name)
        return next((each for each in self._classes if folded(each) == folded(name)), name)

    def _label(self, given: Any) -> Label:
        box, is_ignored = [float(value) for value in given["box"]], bool(given.get("is_ignored"))
        if len(box) != 4 or not all(map(math.isfinite, box)) or min(box[2:]) <= 0:
            raise ValueError("a box is x, y, and a width and height above 0")
        name = given["name"] if is_ignored else _checked_name(given["name"])
        return Label.of(box, self._spelled(name), is_ignored)

    def _with_class_renamed(self, old: str, new: str) -> dict[str, PhotoLabels]:
        def renamed(label: Label) -> Label:
            return label._replace(name=new) if label.name == old else label

        return {
            name: photo._replace(labels=tuple(dict.fromkeys(map(renamed, photo.labels))))
            for name, photo in self._table.photos.items()
        }

    def _save_notes(self) -> None:
        self._classes = self._class_names()
        notes = {"classes": self._classes, "skipped": sorted(self._skipped)}
        write_lines([json.dumps(notes)], self._notes_path)
        self._background.wake()

    def _draft_detector(self) -> Detector | None:
        if not self._draft_path.exists():
            return None
        version = self._draft_path.stat().st_mtime_ns
        if not self._draft or self._draft[0] != version:
            self._draft = version, Detector.load(self._draft_path, threads=1)
        return self._draft[1]

    def _free_model_file(self) -> Output:
        """An earlier model stays."""
        endings = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
        paths = (self._table.path.with_name(f"model{ending}.npz") for ending in endings)
        output = Command("train or teach").output(next(p for p in paths if not p.exists()))
        check_model_output(output, [self._table.path])
        return output

    def _final(self, counts: Counter[str]) -> Record | None:
        if not self._background.final:
            return None
        output, learned = self._background.final
        return {
            "command": f"python -m detector.detect PHOTO --model {shlex.quote(str(output))}",
            "left_out": [name for name in counts if name not in learned],
            "least_objects": LEAST_OBJECTS,
        }


def _checked_name(name: Any) -> str:
    name = " ".join(str(name).split())
    if not folded(name) or len(name) > _LONGEST_NAME or not name.isprintable():
        raise ValueError(f"a class needs a name of up to {_LONGEST_NAME} printable letters")
    return name
