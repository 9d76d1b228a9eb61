"""Search the rows' profiles, laid end to end, with Manhattan's index."""

from typing import TYPE_CHECKING

import numpy as np

from knnkit._core import Collector, Index, Scorer
from knnkit.hits import HIT_BUDGET
from knnkit.metrics.value_difference._scorer import offer_from
from knnkit.metrics.value_difference.slots import LeftOut, Slots
from knnkit.records import Vectors
from knnkit.registry import make_metric
from knnkit.search import Job, Wanted

if TYPE_CHECKING:
    from knnkit.metrics.value_difference import ValueDifference

MOST_CELLS = 1 << 26  # Of float64, in the profiles of the categories or of the rows.
BATCH_CELLS = 1 << 20
SPARE_CANDIDATES = 12
MARGIN = 1e-9  # Dwarfs the rounding of a sum of profiles' gaps, as a share of it.


class Profiles(Index):
    """A plain scan where the profiles do not fit in memory."""

    def __init__(self, metric: "ValueDifference", rows: Slots, algorithm: str) -> None:
        self._width = rows.n_columns * metric.profiles_.shape[1]
        super().__init__(len(rows), len(rows) * (3 + self._width / 3))
        self.batch_size = max(1, min(1024, BATCH_CELLS // self._width))
        self.metric, self.manhattan = metric, make_metric("manhattan")
        self._rows, self._algorithm = rows, algorithm
        self._index: Index | None = None

    def route(self, job: Job) -> Index:
        fits = max(self.n_rows, len(job.queries)) * self._width <= MOST_CELLS
        if self._algorithm == "brute" or not fits:
            return self
        if self._index is None:
            self.vectors = self.embed(self._rows)
            self._index = self.manhattan.index(self.vectors, self._algorithm)
        queries = self.embed(self.metric.encode(job.queries, self._rows))
        if not isinstance(job.queries, LeftOut):
            return _Embedded(self, self._index.route(job._replace(queries=queries)))
        count = min(2 * (job.wanted.k or SPARE_CANDIDATES) + SPARE_CANDIDATES, self.n_rows)
        return _Shifted(self, self._index.route(Job(queries, Wanted(count), job.n_threads)), count)

    def embed(self, records: Slots) -> Vectors:
        return _end_to_end(self.metric.profiles_.take(records.codes, axis=0))


class _Embedded(Index):
    def __init__(self, profiles: Profiles, index: Index) -> None:
        super().__init__(index.n_rows, index.cost)
        self.batch_size, self.splits_rows = index.batch_size, index.splits_rows
        self._profiles, self._index = profiles, index

    def search(
        self, queries: Slots, scorer: Scorer, collector: Collector, part: int, n_parts: int
    ) -> None:
        self._index.search(self._profiles.embed(queries), scorer, collector, part, n_parts)


class _Shifted(_Embedded):
    """Leaving a row out shifts its own profiles, yet it stays at 0 from its own categories.

    So a distance is Manhattan's from the shifted profiles, less at most the length of the shift.
    """

    def __init__(self, profiles: Profiles, index: Index, count: int) -> None:
        super().__init__(profiles, index)
        self.batch_size = max(1, min(index.batch_size, profiles.batch_size, HIT_BUDGET // count))
        self._count, self.splits_rows = count, False

    def search(
        self, queries: Slots, scorer: Scorer, collector: Collector, part: int, n_parts: int
    ) -> None:
        profiles = self._profiles
        shifted = _end_to_end(profiles.metric.left_out_profiles(queries))
        shifts = np.abs(shifted.values - profiles.embed(queries).values).sum(axis=1)
        nearest = Wanted(self._count).collector(len(queries))
        manhattan = profiles.manhattan.scorer(shifted, profiles.vectors)
        self._index.search(shifted, manhattan, nearest, 0, 1)
        rows, distances = (each.reshape(len(queries), -1) for each in nearest.finish()[1:])
        floors = distances[:, -1] * (1 - MARGIN) - shifts * (1 + MARGIN)
        offer_from(np.sort(rows).astype(np.int32), floors, self.n_rows, scorer, collector)


def _end_to_end(profiles: np.ndarray) -> Vectors:
    return Vectors(profiles.reshape(len(profiles), -1))
