"""Search mixed records through whatever bounds their fields' metrics can give."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from knnkit._core import Collector, Index, Scorer
from knnkit._pivot_tree import TOLERANCE
from knnkit.metric import Metric
from knnkit.metrics.mixed.tables import TABLE_BUDGET, Terms
from knnkit.records import Vectors
from knnkit.records.fields import MISSING, Fields
from knnkit.simd import kernel

if TYPE_CHECKING:
    from knnkit.metrics.mixed.metric import Mixed

FEW_VALUES = 64  # So many values, or an eighth of the rows, are cheap to measure for each query.
MOST_VALUES = 1 << 23  # Their numbers, and the midpoints of those, are exact in a float32.
MANY_QUERIES = 1000  # An index is kept, so it is built as if for so many.
# A table of many values takes a pass over them for each query. That pays only if such fields have
# so much of the weight that the others cannot rule most rows out.
LEAST_TABLED_SHARE = 0.1
N_PIVOTS = 4
FEW_COLUMNS = 8  # Distances to pivots bound so many coordinates well.
LARGEST_VALUE = 1e290  # No gap from it overflows, which would break the triangle inequality.
# A metric's tolerance is of two sides, each up to a span, and a typical distance of up to two.
PIVOT_SLACK = 4 * TOLERANCE
# At least 1 from every query, whose positions are clipped to -1 to 2.
MISSING_POSITION = np.float32(3)
UNSPLIT, LINE, CATEGORY = range(3)


class Axis(NamedTuple):
    field: int
    split: int
    coordinates: np.ndarray  # Of each stored value, and last of a missing one.
    look_up: Callable[[Any], np.ndarray]  # The position, or the table, of each query value.
    share: float = 1  # Of the field's weight.
    slack: float = 0  # How far its bound may be above the term.


class MixedIndex(Index):
    def __init__(self, metric: "Mixed", rows: Fields, axes: list[Axis]) -> None:
        self._metric, self._axes = metric, axes
        self._fields = [axis.field for axis in axes]
        self._weights = metric.weights_ / metric.weights_.max()  # So that they fit a float32.
        self._slacks = np.array([self._weights[a.field] * a.share * a.slack for a in axes])
        self._tree = kernel(f"{__package__}._tree").BoxTree(
            [axis.coordinates.astype(np.float32)[rows.codes[:, axis.field]] for axis in axes],
            [self._weights[axis.field] * axis.share for axis in axes],
            [axis.split for axis in axes],
            [axis.coordinates[-1] for axis in axes],
            metric.missing_term,
        )
        n_entries = sum(len(axis.coordinates) for axis in axes if axis.split != LINE)
        super().__init__(len(rows), 2000 + 2 * n_entries + len(rows) * len(axes) / 20)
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
        fixed -= np.where(codes != MISSING, self._slacks, 0).sum(axis=1)
        self._tree.search(codes, lookups, fixed, most_weight, scorer, collector)


def find_axes(metric: "Mixed", rows: Fields) -> list[Axis]:
    """The fields that can be bounded. The scorer alone sees the others."""
    fields = enumerate(zip(metric.metrics_.values(), rows.values, strict=True))
    axes = [
        axis
        for field, (own, values) in fields
        if values is not None and metric.weights_[field]
        for axis in _axes(metric, field, own, values, len(rows))
    ]
    weights = metric.weights_ / metric.weights_.max()
    tabled = sum(weights[axis.field] for axis in axes if axis.split == UNSPLIT)
    tables_pay = tabled > LEAST_TABLED_SHARE * weights.sum()
    return [axis for axis in axes if tables_pay or axis.split != UNSPLIT]


def _axes(metric: "Mixed", field: int, own: Metric, values: Any, n_rows: int) -> list[Axis]:
    span, slope = metric.spans_[field], own.slope(values)
    has_plain_span = 1e-300 < span < 1e300
    if slope is not None and has_plain_span:
        return [_line(field, values, partial(_positions, float(values.values.min()), span / slope))]
    if len(values) >= MOST_VALUES:
        return []
    numbers = np.arange(len(values) + 1)
    if len(values) > FEW_VALUES and span == 1:
        index = own.index(values, "auto")
        if index.bound_all(values.take(slice(0, 1)), np.empty((1, len(values)), np.float32)):
            return [Axis(field, UNSPLIT, numbers, partial(_bounds, index, metric.missing_term))]
    has_few = len(values) <= max(FEW_VALUES, n_rows // 8)
    may_overflow = isinstance(values, Vectors) and float(abs(values.values).max()) > LARGEST_VALUE
    is_metric = own.triangle_inequality and not own.tells_rows_apart and has_plain_span
    is_narrow = isinstance(values, Vectors) and values.n_columns <= FEW_COLUMNS
    if not has_few and is_metric and not may_overflow and (is_narrow or not own.releases_gil):
        return _pivot_lines(field, own, values, span)
    if not has_few and not own.releases_gil:
        return []
    terms = Terms(own, values, span, MANY_QUERIES if len(values) > FEW_VALUES else 1)
    table = partial(terms.table, missing=metric.missing_term, dtype=np.float32)
    return [Axis(field, CATEGORY if has_few else UNSPLIT, numbers, table)]


def _line(field: int, values: Any, place: Callable[[Any], np.ndarray]) -> Axis:
    return Axis(field, LINE, np.append(place(values), MISSING_POSITION), place)


def _pivot_lines(field: int, own: Metric, values: Any, span: float) -> list[Axis]:
    """Two values' terms with a pivot differ by no more than their own, and so does the mean gap."""
    axes, nearest = [], np.full(len(values), np.inf)
    for _ in range(N_PIVOTS):
        farthest = int(nearest.argmax())
        pivot = values.take(slice(farthest, farthest + 1))
        axis = _line(field, values, partial(_terms_with, own, pivot, span))
        axes.append(axis._replace(share=1 / N_PIVOTS, slack=PIVOT_SLACK))
        nearest = np.minimum(nearest, axis.coordinates[:-1])
    return axes


def _terms_with(own: Metric, pivot: Any, span: float, values: Any) -> np.ndarray:
    return Terms(own, pivot, span, 1).table(values, 0, np.float32)[:, 0].copy()


def _positions(origin: float, unit: float, values: Any) -> np.ndarray:
    with np.errstate(over="ignore"):
        shares = (values.values[:, 0].astype(np.float64) - origin) / unit
    return np.clip(shares, -1, 2).astype(np.float32)


def _bounds(index: Index, missing_term: float, queries: Any) -> np.ndarray:
    table = np.empty((len(queries), index.n_rows + 1), np.float32)
    index.bound_all(queries, table)
    table[:, -1] = missing_term
    return table
