"""Check what a file holds before compiled code, which trusts offsets and codes, gets to see it."""

import mmap
from collections.abc import Iterator, Sequence
from itertools import takewhile
from math import prod
from typing import Any

import numpy as np

BLOCK_BYTES = 1 << 22
MOST_EMPTY_ROWS = 1 << 20
LARGEST_FLOAT = float(np.finfo(np.float64).max)


class Unavailable(ValueError):
    """A sound file needs something that this installation lacks."""


def require(holds: Any, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


def whole(value: Any, what: str, low: int, high: int) -> int:
    require(type(value) is int and low <= value <= high, f"{what} is out of range")
    return int(value)


def plausible(shape: Sequence[Any]) -> Any:
    require(all(type(size) is int and size >= 0 for size in shape), "an array's shape is garbled")
    return shape


def listable(array: Any) -> Any:
    """An array without values takes no room in a file, however many empty rows it has."""
    n_empty_rows = 0 if array.size else prod(takewhile(bool, array.shape))
    require(n_empty_rows <= MOST_EMPTY_ROWS, "an empty array is huge")
    return array


def shaped(value: Any, what: str, types: str, *shape: int | None) -> np.ndarray:
    """The value, if it is an array of one of the types ("f4 f8", or "" for any) and this shape."""
    require(isinstance(value, np.ndarray), f"the {what} are not an array")
    require(not types or value.dtype in types.split(), f"the {what} have the wrong type")
    require(
        value.ndim == len(shape)
        and all(size in (None, found) for size, found in zip(shape, value.shape, strict=True)),
        f"the {what} have the wrong shape",
    )
    return value


def within(
    array: np.ndarray, what: str, low: Any = -LARGEST_FLOAT, high: Any = LARGEST_FLOAT
) -> Any:
    """The array, if every value is in range, and so not NaN. Each column may have its `high`."""
    axis = 0 if np.ndim(high) else None
    for block in blocks(array) if array.size else ():
        in_range = float(block.min()) >= low and (block.max(axis).astype(np.float64) <= high).all()
        require(in_range, f"the {what} are out of range")
    return array


def offsets_into(value: Any, entries: np.ndarray) -> np.ndarray:
    offsets = shaped(value, "offsets", "i8", None)
    require(
        len(offsets)
        and (offsets[0], offsets[-1]) == (0, len(entries))
        and (offsets[1:] >= offsets[:-1]).all(),
        "the offsets do not fit what they divide",
    )
    return offsets


def blocks(array: np.ndarray) -> Iterator[np.ndarray]:
    """Some rows at a time. Pages of a mapped file are let go, so that checking it holds few."""
    owner: Any = array
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    step = 1 + BLOCK_BYTES * len(array) // max(array.nbytes, 1)
    for start in range(0, len(array), step):
        yield array[start : start + step]
        if isinstance(owner, mmap.mmap):
            owner.madvise(mmap.MADV_DONTNEED)
