"""Buffers for kernels."""

from __future__ import annotations

import math

import numpy as np

_CACHE_LINE = 64  # bytes


def aligned(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """An empty array that starts on a cache line: a vector that straddles two is half as fast."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    spare = np.empty(size + _CACHE_LINE, np.uint8)
    start = -spare.ctypes.data % _CACHE_LINE
    return spare[start : start + size].view(dtype).reshape(shape)
