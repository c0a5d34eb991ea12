"""What a run has learned so far, so that a stopped run can go on."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Any

import numpy as np

from taylorboost.storage import modelfile

log = logging.getLogger(__name__)

_KIND = "training checkpoint"


class Checkpoint:
    """Kept in the file `path`, if there is one. A file from other data or settings is not used."""

    def __init__(self, path: Path | None, fingerprint: str) -> None:
        self._path, self._fingerprint = path, fingerprint
        self.arrays: dict[str, np.ndarray] = {}
        if path and path.exists():
            self.arrays = modelfile.load(path, _KIND, self._read)
        if self.arrays:
            log.info("Going on from %s", path)

    def _read(self, header: dict[str, Any], arrays: modelfile.Arrays) -> dict[str, np.ndarray]:
        return dict(arrays) if header["fingerprint"] == self._fingerprint else {}

    def __enter__(self) -> Checkpoint:
        return self

    def __exit__(self, kind: type | None, *_: object) -> None:
        """Whatever stops the run, what it has noted is kept."""
        if kind and self.arrays:
            self.keep({})

    def note(self, arrays: modelfile.Arrays) -> None:
        """Remember them without writing the file yet."""
        self.arrays = self.arrays | dict(arrays)

    def keep(self, arrays: modelfile.Arrays) -> None:
        self.note(arrays)
        if self._path:
            modelfile.save(self._path, _KIND, {"fingerprint": self._fingerprint}, self.arrays)
