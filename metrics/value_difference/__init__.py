"""Categories are near when they predict the classes alike."""

from typing import Any, Self

import numpy as np

from knnkit._core import Collector, Index, Scorer
from knnkit.metric import Metric
from knnkit.metrics.value_difference._scorer import ProfileScorer
from knnkit.metrics.value_difference.slots import LeftOut, Slots, to_slots
from knnkit.records import Records, Vectors
from knnkit.records.categories import Categories, read_positions
from knnkit.registry import make_metric, register_metric
from knnkit.search import Job
from knnkit.targets import number_classes

MOST_CELLS = 1 << 26  # Of float64, in the profiles of the categories or of the rows.
BATCH_CELLS = 1 << 20


@register_metric("value_difference")
class ValueDifference(Metric):
    """The sum over the columns of how differently two categories' rows fall into the classes.

    A category's profile is the share of its rows in each class; one that was never stored has
    the shares of all the rows. Strings of one length are rows of letters.
    """

    kinds = ("categories",)
    releases_gil = tells_rows_apart = needs_labels = True
    symmetric = zero_on_identical = triangle_inequality = True

    def read(self, X: Any) -> Records:
        return read_positions(X)

    def encode(self, records: Any, stored: Any = None) -> Slots:
        return to_slots(records, stored)

    def fit(self, X: Slots, y: np.ndarray | None = None) -> Self:
        if y is None or (y.ndim > 1 and y.shape[1] > 1):
            raise ValueError("value_difference learns from labels. Pass one column of them as y.")
        classes, self.labels_ = number_classes(y.ravel())
        if classes.dtype.kind == "f" and (classes % 1).any():
            raise ValueError('value_difference needs classes. For amounts, use "hamming".')
        n_slots = int(max(table.max() for table in X.slot_of_code)) + 1
        if n_slots * len(classes) > MOST_CELLS:
            raise ValueError(
                f"value_difference cannot profile {n_slots - 1:,} categories over "
                f'{len(classes):,} classes. Leave out identifiers, or use "hamming".'
            )
        cells = (X.codes * len(classes) + self.labels_[:, None]).ravel()
        self.counts_ = np.bincount(cells, minlength=n_slots * len(classes)).reshape(n_slots, -1)
        self.counts_[0] = np.bincount(self.labels_)
        self.profiles_ = _shares(self.counts_)
        return self

    def left_out(self, records: Records) -> Records:
        return LeftOut(records, self.labels_)

    def scorer(self, queries: Slots, rows: Slots) -> Scorer:
        return ProfileScorer(queries.codes, self.embed(queries).values, rows.codes, self.profiles_)

    def embed(self, records: Slots) -> Vectors:
        """Each record's profiles end to end, between which the distance is Manhattan's."""
        if records.labels is None:
            return Vectors(self.profiles_[records.codes].reshape(len(records), -1))
        own = records.labels[:, None, None] == np.arange(self.counts_.shape[1])
        counts = self.counts_[records.codes] - own
        counts = np.where(counts.any(axis=2, keepdims=True), counts, self.counts_[0] - own)
        return Vectors(_shares(counts).reshape(len(records), -1))

    def index(self, rows: Slots, algorithm: str) -> Index:
        return Profiles(self, rows, algorithm)

    def as_field(self) -> Metric:
        return _OfOneColumn()

    def span(self, rows: Slots) -> float:
        return 2 * rows.n_columns  # Two profiles each sum to 1.


class _OfOneColumn(ValueDifference):
    """In a mixed record, a string is one category."""

    name = "value_difference"

    def read(self, X: Any) -> Records:
        return Categories.read(X)

    def __repr__(self) -> str:
        return "ValueDifference()"


class Profiles(Index):
    """A plain scan, or Manhattan's index over the rows' profiles where that is valid and fits."""

    def __init__(self, metric: ValueDifference, rows: Slots, algorithm: str) -> None:
        self._width = rows.n_columns * metric.profiles_.shape[1]
        super().__init__(len(rows), len(rows) * (3 + self._width / 3))
        self.batch_size = max(1, min(1024, BATCH_CELLS // self._width))
        self._metric, self._rows, self._algorithm = metric, rows, algorithm
        self._manhattan: Index | None = None

    def route(self, job: Job) -> Index:
        fits = max(self.n_rows, len(job.queries)) * self._width <= MOST_CELLS
        if self._algorithm == "brute" or isinstance(job.queries, LeftOut) or not fits:
            return self
        embed = self._metric.embed
        if self._manhattan is None:
            self._manhattan = make_metric("manhattan").index(embed(self._rows), self._algorithm)
        queries = embed(self._metric.encode(job.queries, self._rows))
        return _Embedded(self._metric, self._manhattan.route(job._replace(queries=queries)))


class _Embedded(Index):
    def __init__(self, metric: ValueDifference, index: Index) -> None:
        super().__init__(index.n_rows, index.cost)
        self.batch_size, self.splits_rows = index.batch_size, index.splits_rows
        self._metric, self._index = metric, index

    def search(
        self, queries: Slots, scorer: Scorer, collector: Collector, part: int, n_parts: int
    ) -> None:
        self._index.search(self._metric.embed(queries), scorer, collector, part, n_parts)


def _shares(counts: np.ndarray) -> np.ndarray:
    return np.asarray(counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1))
