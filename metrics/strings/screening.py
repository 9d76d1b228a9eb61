"""Decide when a screen is built, and whether of the rows or of the queries."""

from collections.abc import Callable

import numpy as np

from knnkit._core import Index, Scorer
from knnkit.caching import cached_property
from knnkit.metric import Metric
from knnkit.records import Strings
from knnkit.search import THREAD_COST, Job

Screening = Callable[[Strings], Index]  # Builds the screen of some strings.

# What it takes to repay a screen in filling a matrix.
FEWEST_PASSES = 2
FEWEST_PAIRS = 1000

FEW_ROWS = 200  # These leave most of a tile empty.


class OnDemand(Index):
    """Scans until the scans so far would have paid for the screen."""

    def __init__(self, screening: Screening, rows: Strings, scan: Index, is_forced: bool) -> None:
        super().__init__(len(rows), scan.cost)
        self._screening, self._rows = screening, rows
        building_cost = 40_000 + 20 * len(rows) + 2 * len(rows.letters)
        self._cost_left = 0.0 if is_forced else building_cost

    @cached_property
    def _screen(self) -> Index:
        return self._screening(self._rows)

    def route(self, job: Job) -> Index:
        n_threads = max(1, min(job.n_threads, self.cost / THREAD_COST))
        self._cost_left -= len(job.queries) * self.cost / n_threads
        return self if self._cost_left > 0 else self._screen

    def bound_all(self, queries: Strings, matrix: np.ndarray) -> bool:
        return bool(self._screen.bound_all(queries, matrix))


def filler(metric: Metric, screening: Screening, rows: Strings, n_queries: int) -> Index | None:
    fewer, more = sorted((n_queries, len(rows)))
    if fewer < FEWEST_PASSES or fewer * more < FEWEST_PAIRS:
        return None
    is_tall = len(rows) < min(n_queries / 2, FEW_ROWS)
    return Transposed(metric, screening, rows) if is_tall else screening(rows)


class Transposed(Index):
    """Fills a matrix of few columns from a screen of the queries. Exact screens are symmetric."""

    def __init__(self, metric: Metric, screening: Screening, rows: Strings) -> None:
        super().__init__(len(rows), 30 + len(rows.letters) / 4)
        self._metric, self._screening, self._rows = metric, screening, rows

    def fill(self, queries: Strings, scorer: Scorer, matrix: np.ndarray) -> None:
        columns = np.empty(matrix.shape[::-1])
        self._screening(queries).fill(self._rows, self._metric.scorer(self._rows, queries), columns)
        matrix[:] = columns.T
