"""Lists of unequal length, kept as one flat array and the offsets where each list starts."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(lengths) + 1, np.intp)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def lengths_of(offsets: np.ndarray) -> np.ndarray:
    return offsets[1:] - offsets[:-1]


def joined(offsets: Sequence[np.ndarray]) -> np.ndarray:
    """The offsets of several runs of lists, one after another."""
    return offsets_of(np.concatenate([lengths_of(each) for each in offsets]))


def owners(offsets: np.ndarray) -> np.ndarray:
    """For each flat position, the list that it belongs to."""
    return np.arange(len(offsets) - 1).repeat(lengths_of(offsets))


def spans(starts: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The offsets and flat positions of the runs that begin at `starts`."""
    offsets = offsets_of(lengths)
    return offsets, np.arange(offsets[-1]) + (starts - offsets[:-1]).repeat(lengths)


def select(offsets: np.ndarray, lists: slice | np.ndarray) -> tuple[np.ndarray, slice | np.ndarray]:
    """The offsets and flat positions of some of the lists. A slice gives a slice."""
    if isinstance(lists, slice):
        start, stop, _ = lists.indices(len(offsets) - 1)
        return offsets[start : stop + 1] - offsets[start], slice(offsets[start], offsets[stop])
    starts = offsets[lists]
    return spans(starts, offsets[lists + 1] - starts)


def split(offsets: np.ndarray, flat: np.ndarray) -> list[np.ndarray]:
    return [flat[start:stop] for start, stop in pairwise(offsets.tolist())]


def batches(offsets: np.ndarray, budget: int) -> Iterator[slice]:
    """Runs of lists with at most `budget` entries in all. A longer list is a run by itself."""
    start = 0
    while start < len(offsets) - 1:
        stop = max(start + 1, int(offsets.searchsorted(offsets[start] + budget, "right")) - 1)
        yield slice(start, stop)
        start = stop
