"""The two decorators that compile the project's kernels, and their cache on disk.

Kernels release the GIL and never allocate: their callers own every buffer.

Only this file, `simd.py` and `dots.py` use numba's private parts, so numba's version is capped.
The public cache overlooks changes in inlined code from other modules, and imports the whole
compiler before it loads finished code, which makes a run on one photo 1.6 times as long.
"""

from __future__ import annotations

import functools
import getpass
import os
import sys
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache

from taylorboost.compute import dots, simd

_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

on_compile: list[Callable[[], None]] = []
"""Called before each kernel that is not yet cached is compiled, so that a program can say so."""


@functools.cache
def _fingerprint(module_name: str) -> int:
    """A checksum of a module's source and of every module whose compiled code it imports."""
    module = sys.modules[module_name]
    checksum = zlib.crc32(Path(str(module.__file__)).read_bytes())
    if module is simd:
        return checksum
    used = {
        value.__module__
        for value in vars(module).values()
        if isinstance(value, numba.core.dispatcher.Dispatcher)
    }
    for name in sorted((used | {simd.__name__, dots.__name__}) - {module_name}):
        checksum = zlib.crc32(_fingerprint(name).to_bytes(4), checksum)
    return checksum


class _KernelCache(FunctionCache):
    """numba's cache, made to notice changes in inlined code and to load without the compiler."""

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        sources = _fingerprint(self._py_func.__module__)
        checks_bounds = numba.config.BOUNDSCHECK  # type: ignore[attr-defined]
        return (*super()._index_key(sig, codegen), sources, checks_bounds)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # numba first imports all of its compiler, which finished machine code does not need.
        with self._guard_against_spurious_io_errors():
            if (found := self._load_overload(sig, target_context)) is not None:
                return found
        for listener in on_compile:
            listener()
        return None


def _private_cache_folder() -> str:
    """A temporary folder that nobody else can write to: the cache holds code that we run."""
    owner = os.getuid() if hasattr(os, "getuid") else getpass.getuser()
    folder = Path(tempfile.gettempdir(), f"taylorboost-{owner}")
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    if os.name == "posix" and (status.st_uid != owner or status.st_mode & 0o022):
        return tempfile.mkdtemp(prefix="taylorboost-")
    return str(folder)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls."""
    dispatcher: Any = numba.jit(function, **_OPTIONS)  # type: ignore[call-overload]
    try:
        dispatcher._cache = _KernelCache(function)
    except RuntimeError:  # neither the install nor the home folder is writable
        numba.config.CACHE_DIR = _private_cache_folder()  # type: ignore[attr-defined]
        dispatcher._cache = _KernelCache(function)
    return dispatcher


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call."""
    return numba.jit(  # type: ignore[call-overload]
        function, forceinline=True, no_cpython_wrapper=True, **_OPTIONS
    )
