"""The `data.yaml` and the list of pictures by which other tools open a folder of YOLO labels."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import yaml

from taylorboost.storage.outputs import Command
from taylorboost.storage.records import write_lines

_SETTINGS_NAME = "data.yaml"
_LIST_NAME = "data.yaml.txt"  # CVAT needs the suffix, and no picture's labels will have this name
_LABEL_FOLDER = "labels"
_SUBSET = "default"  # CVAT's name for pictures that are in no part; `train` would bar evaluation


class YoloSettings:
    """The settings for the label files in `folder`."""

    def __init__(self, folder: Path) -> None:
        label_folders = [p for p in (folder, folder.parent) if p.name.lower() == _LABEL_FOLDER]
        self._top = label_folders[0].parent if label_folders else folder
        self.path = self._top / _SETTINGS_NAME
        self.listing = self._top / _LIST_NAME

    def write(self, names: Sequence[str], pictures: Iterable[Path]) -> None:
        """Name the classes, and add these pictures to those of earlier runs.

        Settings that someone else wrote may name the set's parts, so they are never replaced.
        """
        output = Command("detect").output(self.path, "--format yolo")
        if output.obstacle():
            return
        listed = self.listing.read_text("utf-8").splitlines() if self.listing.is_file() else []
        listed += [Path(os.path.relpath(picture, self._top)).as_posix() for picture in pictures]
        present = [name for name in dict.fromkeys(listed) if (self._top / name).is_file()]
        write_lines(present, self.listing)
        settings = {_SUBSET: _LIST_NAME, "names": dict(enumerate(names))}
        write_lines(yaml.safe_dump(settings).splitlines(), output)
        # CVAT reaches a label file beside its picture by the path labels/../NAME.txt.
        (self._top / _LABEL_FOLDER).mkdir(exist_ok=True)
