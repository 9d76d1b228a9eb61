"""Scan the rows, until that would cost more than building their index."""

from collections.abc import Callable
from math import inf

from knnkit._core import Index
from knnkit.search import Job, threads_repaid

FEWEST_INDEXED_ROWS = 64
BUILDING_SCANS = 3  # Building takes about as long as so many scans.


class Deferred(Index):
    """`cost` is a scan's, and `build` takes a number of threads."""

    def __init__(
        self, n_rows: int, cost: float, algorithm: str, build: Callable[[int], Index]
    ) -> None:
        super().__init__(n_rows, cost)
        never = algorithm == "brute" or n_rows < FEWEST_INDEXED_ROWS
        self._scans_left = inf if never else 0 if algorithm == "tree" else BUILDING_SCANS
        self._build = build
        self._index: Index | None = None

    def route(self, job: Job) -> Index:
        if self._index is None:
            self._scans_left -= len(job.queries)
            if self._scans_left >= 0:
                return self
            self._index = self._build(threads_repaid(self.cost, job.n_threads))
        return self._index
