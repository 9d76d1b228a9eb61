"""Choose, at import, which build of the vector kernels runs on this CPU."""

import os
from functools import cache
from importlib import import_module
from types import ModuleType

import numpy as np
from numpy.typing import DTypeLike

from knnkit.simd._cpu import count_levels

CACHE_LINE = 64
HUGE_PAGE = 1 << 21
LEVELS = ("baseline", "avx2", "avx512", "avx512vnni")
supported: tuple[str, ...] = LEVELS[: count_levels()]


def _capped_level() -> str:
    cap = os.environ.get("KNNKIT_SIMD", "").strip().lower() or LEVELS[-1]
    if cap not in LEVELS:
        raise ValueError(f"KNNKIT_SIMD={cap!r} is unknown. Set it to one of {', '.join(LEVELS)}.")
    return supported[: LEVELS.index(cap) + 1][-1]


level = _capped_level()
_imported = cache(import_module)  # Even a repeated import is slow beside a search for one query.


def kernel(module: str) -> ModuleType:
    """The build of a kernel module for the chosen level."""
    return _imported(f"{module}_{level}")


def aligned_zeros(count: int, dtype: DTypeLike) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    size = count * np.dtype(dtype).itemsize
    # A large array takes whole huge pages, if the system has them, and so far fewer page faults.
    unit = HUGE_PAGE if size >= 2 * HUGE_PAGE else CACHE_LINE
    room = np.empty(size + 2 * unit, np.uint8)
    start = -room.__array_interface__["data"][0] % unit
    room[start : start + size] = 0
    return room[start : start + size].view(dtype)
