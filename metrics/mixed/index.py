"""Search mixed records through whatever bounds their fields' metrics can give."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from knnkit._core import Collector, Index, Scorer
from knnkit.metric import Metric
from knnkit.records.fields import MISSING, Fields
from knnkit.simd import kernel

if TYPE_CHECKING:
    from knnkit.metrics.mixed.metric import Mixed

FEW_VALUES = 64  # So many values, or an eighth of the rows, are cheap to measure for each query.
MOST_VALUES = 1 << 23  # Their numbers, and the midpoints of those, are exact in a float32.
TABLE_BUDGET = 1 << 21  # Entries in the tables of one batch.
MISSING_POSITION = 3  # At least 1 from every query, whose positions are clipped to -1 to 2.
UNSPLIT, LINE, CATEGORY = range(3)


class Axis(NamedTuple):
    field: int
    split: int
    coordinates: np.ndarray  # Of each stored value, and last of a missing one.
    look_up: Callable[[Any], np.ndarray]  # The position, or the table, of each query value.


class MixedIndex(Index):
    def __init__(self, metric: "Mixed", rows: Fields, axes: list[Axis]) -> None:
        self._metric, self._axes = metric, axes
        self._fields = [axis.field for axis in axes]
        self._weights = metric.weights_ / metric.weights_.max()  # So that they fit a float32.
        self._tree = kernel(f"{__package__}._tree").BoxTree(
            [axis.coordinates.astype(np.float32)[rows.codes[:, axis.field]] for axis in axes],
            self._weights[self._fields],
            [axis.split for axis in axes],
            [axis.coordinates[-1] for axis in axes],
            metric.missing_term,
        )
        n_entries = sum(len(axis.coordinates) for axis in axes if axis.split != LINE)
        super().__init__(len(rows), 10_000 + 2 * n_entries + len(rows) * len(axes) / 20)
        self.batch_size = max(1, min(1024, TABLE_BUDGET // (n_entries + 1)))
        self.splits_rows = False

    def search(
        self, queries: Fields, scorer: Scorer, collector: Collector, part: int, n_parts: int
    ) -> None:
        values = [queries.values[field] for field in self._fields]
        lookups = [
            None if each is None else axis.look_up(each)
            for axis, each in zip(self._axes, values, strict=True)
        ]
        weights, has_value = self._weights, queries.codes != MISSING
        fixed = self._metric.missing_term * np.where(has_value, 0, weights).sum(axis=1)
        most_weight = fixed + np.where(has_value, weights, 0).sum(axis=1)
        codes = np.ascontiguousarray(queries.codes[:, self._fields])
        self._tree.search(codes, lookups, fixed, most_weight, scorer, collector)


def find_axes(metric: "Mixed", rows: Fields) -> list[Axis]:
    """The fields that can be bounded. The scorer alone sees the others."""
    axes = [
        _axis(metric, field, own, values, len(rows))
        for field, (own, values) in enumerate(
            zip(metric.metrics_.values(), rows.values, strict=True)
        )
        if values is not None and metric.weights_[field]
    ]
    return [axis for axis in axes if axis is not None]


def _axis(metric: "Mixed", field: int, own: Metric, values: Any, n_rows: int) -> Axis | None:
    span, slope = metric.spans_[field], own.slope(values)
    if slope is not None and 1e-300 < span < 1e300:
        place = partial(_positions, float(values.values.min()), span / slope)
        return Axis(field, LINE, np.append(place(values), MISSING_POSITION), place)
    if len(values) >= MOST_VALUES:
        return None
    numbers = np.arange(len(values) + 1)
    if len(values) > FEW_VALUES and span == 1:
        index = own.index(values, "auto")
        if index.bound_all(values.take(slice(0, 1)), np.empty((1, len(values)), np.float32)):
            return Axis(field, UNSPLIT, numbers, partial(_bounds, index, metric.missing_term))
    if len(values) > max(FEW_VALUES, n_rows // 8):
        return None
    return Axis(field, CATEGORY, numbers, partial(_terms, own, values, span, metric.missing_term))


def _positions(origin: float, unit: float, values: Any) -> np.ndarray:
    with np.errstate(over="ignore"):
        shares = (values.values[:, 0].astype(np.float64) - origin) / unit
    return np.clip(shares, -1, 2).astype(np.float32)


def _bounds(index: Index, missing_term: float, queries: Any) -> np.ndarray:
    table = np.empty((len(queries), index.n_rows + 1), np.float32)
    index.bound_all(queries, table)
    table[:, -1] = missing_term
    return table


def _terms(own: Metric, values: Any, span: float, missing_term: float, queries: Any) -> np.ndarray:
    distances = np.empty((len(queries), len(values)))
    own.scorer(queries, values).fill(distances)
    table = np.full((len(queries), len(values) + 1), missing_term, np.float32)
    table[:, :-1] = np.minimum(distances, span) / span if 0 < span < np.inf else distances > span
    return table
