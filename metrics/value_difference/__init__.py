"""Categories are near when they predict the classes alike."""

from typing import Any, Self

import numpy as np

from knnkit._core import Index, Scorer
from knnkit.metric import Metric
from knnkit.metrics.value_difference._scorer import ProfileScorer
from knnkit.metrics.value_difference.index import MOST_CELLS, Profiles
from knnkit.metrics.value_difference.slots import LeftOut, Slots, to_slots
from knnkit.records import Records
from knnkit.records.categories import Categories, read_positions
from knnkit.registry import register_metric
from knnkit.targets import number_classes


@register_metric("value_difference")
class ValueDifference(Metric):
    """The sum over the columns of how differently two categories' rows fall into the classes.

    A category's profile is the share of its rows in each class; one that was never stored has
    the shares of all the rows. Strings of one length are rows of letters.
    """

    kinds = ("categories",)
    releases_gil = needs_labels = True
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
        n_slots = int(X.numbering.slots.max()) + 1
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
        own = None if queries.labels is None else self.left_out_profiles(queries)
        return ProfileScorer(queries.codes, own, rows.codes, self.profiles_)

    def left_out_profiles(self, queries: Slots) -> np.ndarray:
        """For each query and column, its category's profile without the query's own label."""
        assert queries.labels is not None
        own = queries.labels[:, None, None] == np.arange(self.counts_.shape[1])
        counts = self.counts_.take(queries.codes, axis=0) - own
        counts = np.where(counts.any(axis=2, keepdims=True), counts, self.counts_[0] - own)
        return _shares(counts)

    def index(self, rows: Slots, algorithm: str) -> Index:
        return Profiles(self, rows, algorithm)

    def as_field(self) -> Metric:
        return _OfOneColumn()

    def span(self, rows: Slots) -> float:
        return 2 * rows.n_columns  # Two profiles each sum to 1.


class _OfOneColumn(ValueDifference):
    """In a mixed record, a string is one category."""

    name = "value_difference"
    tells_rows_apart = True  # So that the record gives it each row's value, beside its label.

    def read(self, X: Any) -> Records:
        return Categories.read(X)

    def __repr__(self) -> str:
        return "ValueDifference()"


def _shares(counts: np.ndarray) -> np.ndarray:
    return np.asarray(counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1))
