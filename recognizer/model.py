"""What a trained recognizer consists of, and its file."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from recognizer.descriptors import LENGTHS
from recognizer.vocabulary import Vocabulary
from recognizer.votes import Vote
from taylorboost.network.arrays import (
    network_arrays,
    network_header,
    read_format_2_network,
    read_network,
)
from taylorboost.network.description import Network
from taylorboost.storage import modelfile
from taylorboost.storage.files import PathLike
from taylorboost.storage.modelfile import Arrays, checked_array, checked_number, require

MAX_WORDS = 20_000


@dataclass(frozen=True, eq=False)
class Model:
    """The words that a vote reads, the vote, and notes on how it was trained."""

    vocabularies: dict[str, Vocabulary]
    """By kind. The vote numbers their words in this order."""
    vote: Vote
    spread: float
    """The vote's usual size on new photos."""
    notes: dict[str, Any]
    network: Network | None = None
    """Gives the descriptors of the kind "learned"."""

    def save(self, path: PathLike) -> None:
        parts: dict[str, Vote | Vocabulary] = {"vote": self.vote, **self.vocabularies}
        arrays = {
            f"{name}.{key}": array
            for name, part in parts.items()
            for key, array in part._asdict().items()
        }
        header = {"kinds": list(self.vocabularies), "spread": self.spread, "notes": self.notes}
        if self.network:
            header["network"] = network_header(self.network)
            arrays |= network_arrays(self.network, "network")
        modelfile.save(path, "recognizer", header, arrays)

    @staticmethod
    def load(path: PathLike) -> Model:
        return modelfile.load(path, "recognizer", _build)


def _read_network(header: dict[str, Any], arrays: Arrays) -> Network:
    if header["version"] == 2:
        return read_format_2_network(arrays, "descriptors")
    return read_network(header["network"], arrays, "network")


def _build(header: dict[str, Any], arrays: Arrays) -> Model:
    vocabularies = {}
    network, lengths = None, dict(LENGTHS)
    if "learned" in header["kinds"]:
        network = _read_network(header, arrays)
        [output] = network.outputs.values()
        lengths["learned"] = network.channels(output)
    for kind in header["kinds"]:
        projection = checked_array(arrays, f"{kind}.projection", np.float32, lengths[kind], None)
        mean = checked_array(arrays, f"{kind}.mean", np.float32, lengths[kind])
        words = checked_array(arrays, f"{kind}.words", np.float32, None, projection.shape[1])
        require(len(words) <= MAX_WORDS and words.shape[1] <= lengths[kind], "words")
        vocabularies[kind] = Vocabulary(mean, projection, words)
    used = checked_array(arrays, "vote.words", np.int64, None)
    require(
        used.min() >= 0 and used.max() < sum(len(each.words) for each in vocabularies.values()),
        "vote",
    )
    vote = Vote(
        used,
        *(checked_array(arrays, f"vote.{key}", np.float32, len(used)) for key in Vote._fields[1:]),
    )
    return Model(
        vocabularies, vote, checked_number(header, "spread", 1e-9, 1e9), header["notes"], network
    )
