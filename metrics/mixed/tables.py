"""Each field's terms for every pair of distinct values, and whole matrices made of those."""

from typing import TYPE_CHECKING, Any

import numpy as np

from knnkit._core import Index
from knnkit.metric import Metric
from knnkit.records import Records
from knnkit.records.fields import Fields

if TYPE_CHECKING:
    from knnkit.metrics.mixed.metric import Mixed

TABLE_BUDGET = 1 << 21  # Entries in the tables of one batch.
CACHED_ENTRIES = 1 << 17  # So many are measured at a time, and scaled while in the cache.


class Terms:
    """Measures one field from any values to its stored ones, if possible through a filler."""

    def __init__(self, metric: Metric, values: Records, span: float, n_queries: int) -> None:
        self._metric, self._values, self._span = metric, values, span
        self._filler = metric.pairwise_index(values, n_queries)

    def table(self, queries: Records, missing: float, dtype: type) -> np.ndarray:
        """A line for each value of the queries. The last column is for a missing stored value."""
        n_values, span = len(self._values), self._span
        table: np.ndarray = np.empty((len(queries), n_values + 1), dtype)
        table[:, -1] = missing
        step = max(1, CACHED_ENTRIES // n_values)
        room = np.empty((min(step, len(queries)), n_values))
        for start in range(0, len(queries), step):
            some = queries.take(slice(start, start + step)) if step < len(queries) else queries
            distances, scorer = room[: len(some)], self._metric.scorer(some, self._values)
            if self._filler:
                self._filler.fill(some, scorer, distances)
            else:
                scorer.fill(distances)
            if not 0 < span < np.inf:
                distances[:] = (distances >= span) & (distances > 0)
            elif not span == 1 == self._metric.greatest_distance:
                np.divide(np.minimum(distances, span, out=distances), span, out=distances)
            table[start : start + step, :-1] = distances
        return table


class TableFiller(Index):
    """Measures each pair of distinct values once, and has the scorer add up their terms."""

    def __init__(self, metric: "Mixed", rows: Fields, n_queries: int) -> None:
        fields = zip(metric.metrics_.values(), rows.values, metric.spans_, strict=True)
        self._terms = [
            Terms(own, values, span, n_queries) if values is not None and weight else None
            for (own, values, span), weight in zip(fields, metric.weights_, strict=True)
        ]
        self._columns = np.ascontiguousarray(rows.codes.T)
        sizes = [0 if values is None else len(values) for values in rows.values]
        super().__init__(len(rows), rows.codes.size / 2 + metric.costs_ @ sizes / 4)
        self.batch_size = max(1, TABLE_BUDGET // (sum(sizes) + 1))

    def fill(self, queries: Fields, scorer: Any, matrix: np.ndarray) -> None:
        for start in range(0, len(queries), self.batch_size):
            batch = slice(start, start + self.batch_size)
            some = queries.take(batch) if self.batch_size < len(queries) else queries
            tables = [
                terms and values and terms.table(values, scorer.missing, np.float64)
                for terms, values in zip(self._terms, some.values, strict=True)
            ]
            scorer.fill_from_tables(tables, some.codes, self._columns, matrix[batch])
