"""Seeded data of any size, for the benchmarks of scale."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from data import EXAMPLES, read


class Shape(NamedTuple):
    """`make(n, seed)` gives n records."""

    metric: str
    k: int
    make: Callable[[int, int], Any]


def points(n: int, seed: int) -> np.ndarray:
    return np.random.default_rng(seed).random((n, 3))


def noise(n: int, seed: int) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal((n, 32), "f4")


def names(n: int, seed: int) -> list[str]:
    """The start of one town's name, the middle of another's and the end of a third: few repeat."""
    random = np.random.default_rng(seed)
    towns = [name for name in read(EXAMPLES, "towns")["name"] if name.isascii()]
    pieces = [
        np.array([name[cut(size)] for name in towns for size in (2, 3, 4)], object)
        for cut in (slice, lambda size: slice(2, 2 + size), lambda size: slice(-size, None))
    ]
    chosen = (each[random.integers(len(each), size=n)] for each in pieces)
    return list(map("".join, zip(*chosen, strict=True)))


SHAPES = {
    "3-columns": Shape("euclidean", 10, points),
    "32-columns": Shape("euclidean", 10, noise),
    "strings": Shape("levenshtein", 5, names),
}
