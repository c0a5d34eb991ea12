"""Model files: named arrays and a JSON header in an `.npz` archive, with no pickle."""

from __future__ import annotations

import json
import math
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from taylorboost.storage.files import PathLike, atomically, require_file

FORMAT_VERSION = 3
MAX_BYTES = 256 << 20
MAX_ARRAYS = 20_000  # a model on fixed channels has up to 56 for each class

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the models inside the package; a checkout keeps them beside it.
SHIPPED = _PACKAGE / "models" if (_PACKAGE / "models").is_dir() else _PACKAGE.parent / "models"

Arrays = Mapping[str, np.ndarray]
Model = TypeVar("Model")


class _Refusal(ValueError):
    """A sound file that is not for us."""


def save(path: PathLike, kind: str, header: Mapping[str, Any], arrays: Arrays) -> None:
    text = json.dumps({"kind": kind, "version": FORMAT_VERSION, **header})
    with atomically(path) as draft, draft.open("wb") as file:
        np.savez_compressed(file, header=np.frombuffer(text.encode(), np.uint8), **arrays)  # type: ignore[arg-type]


def load(path: PathLike, kind: str, build: Callable[[dict[str, Any], Arrays], Model]) -> Model:
    """Read a file and `build` its model. Whatever `build` raises counts as damage."""
    with require_file(path).open("rb") as file:
        try:
            arrays = _read_arrays(zipfile.ZipFile(file))
            header = json.loads(arrays.pop("header").tobytes())
            if header["kind"] != kind:
                raise _Refusal(f"it holds a {header['kind']}, not a {kind}")
            if header["version"] > FORMAT_VERSION:
                raise _Refusal(f"it has format {header['version']}: upgrade TaylorBoost to open it")
            require(header["version"] in range(1, FORMAT_VERSION + 1), "format version")
            return build(header, arrays)
        except _Refusal as error:
            raise ValueError(f"{path}: {error}") from None
        except Exception as error:  # a damaged archive fails in too many ways to list
            raise ValueError(f"{path}: damaged, or not a TaylorBoost model ({error})") from None


def holds_model(path: Path) -> bool:
    """Of any kind, and whether or not its arrays are sound."""
    try:
        with zipfile.ZipFile(path) as archive:
            return "header.npy" in archive.namelist()
    except zipfile.BadZipFile:
        return False


def _read_arrays(archive: zipfile.ZipFile) -> dict[str, np.ndarray]:
    members = archive.infolist()
    if len(members) > MAX_ARRAYS or sum(member.file_size for member in members) > MAX_BYTES:
        raise _Refusal(f"a model may hold {MAX_ARRAYS} arrays and {MAX_BYTES >> 20} MB at most")
    arrays = {}
    for member in members:
        with archive.open(member) as file:
            # np.load would trust the declared shape, and would stop short of the checksum.
            np.lib.format.read_magic(file)
            shape, fortran, dtype = np.lib.format.read_array_header_1_0(file)
            values = np.frombuffer(file.read(MAX_BYTES), dtype)
        name = member.filename.removesuffix(".npy")
        arrays[name] = values.reshape(shape, order="F" if fortran else "C").copy()
    return arrays


def require(condition: Any, what: str) -> None:
    if not condition:
        raise ValueError(f"bad {what}")


def checked_array(arrays: Arrays, name: str, dtype: type, *shape: int | None) -> np.ndarray:
    """The named array, if it is finite and has this type and shape; None stands for any length."""
    array = arrays[name]
    fits = len(shape) == array.ndim and all(n in (None, m) for n, m in zip(shape, array.shape))
    require(fits and array.dtype == dtype and np.isfinite(array).all(), name)
    return array


def checked_number(header: Mapping[str, Any], name: str, low: float, high: float) -> float:
    value = header[name]
    require(isinstance(value, int | float) and math.isfinite(value) and low <= value <= high, name)
    return value
