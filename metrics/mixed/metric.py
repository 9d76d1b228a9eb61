"""A metric for each column, and their weighted mean."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from copy import copy
from functools import partial
from math import frexp, inf
from typing import Any, Self

import numpy as np

from knnkit._core import Index, Scorer
from knnkit.auto import is_auto, metric_for
from knnkit.growth.hooks import NOTHING, read_more, summarize
from knnkit.learnt import describe, finisher, fitter, revive
from knnkit.metric import FunctionMetric, Metric, is_number
from knnkit.metrics.mixed.index import MixedIndex, find_axes
from knnkit.metrics.mixed.sharded import fit_field
from knnkit.metrics.mixed.spans import PLAIN_SPANS
from knnkit.metrics.mixed.tables import TableFiller, Terms
from knnkit.records import Records, Vectors
from knnkit.records.cells import find_missing, show
from knnkit.records.fields import MISSING, Field, Fields, digits, require_table
from knnkit.records.joining import extremes, join
from knnkit.records.kinds import column_kind, is_free_text
from knnkit.records.tables import Table
from knnkit.records.times import microseconds
from knnkit.registry import make_metric, register_metric
from knnkit.saving.checks import require, shaped, within
from knnkit.sharding import Shards, cannot_shard
from knnkit.simd import kernel

FEWEST_FILLED_PAIRS = 2000  # These repay the making of tables.

_METRIC_FOR = {
    "number": "manhattan",
    "date": "manhattan",
    "vector": "euclidean",
    "set": "jaccard",
    "list": "jaccard",
}


@register_metric("mixed")
class Mixed(Metric):
    """The weighted mean of one distance in [0, 1] for each column.

    `fields` maps a column, or a tuple of columns, to its metric; without it every column is
    used. `weights` maps some of them to weights other than 1, or is "learn" to fit them to the
    labels. A missing value is at 1 from everything, or with `missing="skip"` is left out.
    """

    kinds = ("mixed",)
    metrics_: dict[Hashable, Metric]

    def __init__(
        self,
        fields: Mapping[Any, Any] | None = None,
        weights: Mapping[Any, float] | str | None = None,
        missing: str = "differ",
    ) -> None:
        self.fields, self.weights, self.missing = fields, weights, missing

    @property
    def releases_gil(self) -> bool:  # type: ignore[override]
        return all(metric.releases_gil for metric in self.metrics_.values())

    @property
    def tells_rows_apart(self) -> bool:  # type: ignore[override]
        return any(metric.tells_rows_apart for metric in self.metrics_.values())

    @property
    def missing_term(self) -> float:
        """What a missing value adds to the sum, for each unit of its column's weight."""
        return 0 if self.missing == "skip" else 1

    @property
    def _learns(self) -> bool:
        return isinstance(self.weights, str) and self.weights == "learn"

    def check_options(self) -> None:
        has_fields = self.fields is None or (isinstance(self.fields, Mapping) and self.fields)
        self.require("fields", bool(has_fields), "a dict from one or more columns to their metrics")
        weights = {} if self.weights is None or self._learns else self.weights
        self.require(
            "weights",
            isinstance(weights, Mapping)
            and all(is_number(weight) and 0 <= weight < inf for weight in weights.values()),
            'a dict from column to a weight of zero or more, or "learn"',
        )
        self.require("missing", self.missing in ("differ", "skip"), '"differ" or "skip"')

    def read(self, X: Any) -> Fields:
        table = require_table(X)
        chosen = self.fields or dict.fromkeys(table.labels, "auto")
        self.metrics_, fields, present = {}, [], set(table.labels)
        for key, specification in chosen.items():
            labels = key if isinstance(key, tuple) and key not in present else (key,)
            if not (labels and present.issuperset(labels)):
                table.require(labels)
            self.metrics_[key] = metric = _field_metric(table, labels, specification)
            fields.append(_field(table, labels, metric))
        self.weights_ = self._field_weights()
        return Fields.from_table(table, fields, [metric.read for metric in self.metrics_.values()])

    def read_more(self, stored: Sequence[Fields], X: Any) -> Fields:
        readers = [
            partial(read_more, metric, [each for rows in stored if (each := rows.values[j])])
            for j, metric in enumerate(self.metrics_.values())
        ]
        records = stored[0].read_with(stored[0].same_columns(X), readers)
        records.names = stored[0].names
        return records

    def encode(self, records: Any, stored: Any = None) -> Fields:
        values = [
            None if each is None else metric.encode(each, stored and stored.values[j])
            for j, (metric, each) in enumerate(
                zip(self.metrics_.values(), records.values, strict=True)
            )
        ]
        return Fields(records.fields, values, records.codes, records.width)

    def fit(self, X: Fields, y: np.ndarray | None = None) -> Self:
        self._fit_fields(X, y, fitter)
        fields = zip(self.metrics_.values(), X.values, strict=True)
        spans = [1 if values is None else metric.span(values) for metric, values in fields]
        self.spans_ = np.array(spans, np.float64)
        if self._learns:
            from knnkit.metrics.mixed.learning import learn_weights  # It loads SciPy's optimisers.

            if y is None:
                raise ValueError('Mixed(weights="learn") learns from labels. Pass y to fit.')
            self.weights_ = learn_weights(self, X, y)
        return self

    def learnt(self) -> dict[str, Any]:
        fields = [{"key": key, "metric": describe(each)} for key, each in self.metrics_.items()]
        return {"fields": fields, "weights": self.weights_, "spans": self.spans_}

    def restore(self, learnt: dict[str, Any], records: Fields) -> None:
        self.metrics_ = {
            field["key"]: revive(field["metric"], values, as_field=True)
            for field, values in zip(learnt["fields"], records.values, strict=True)
        }
        count = len(self.metrics_)
        self.weights_ = within(shaped(learnt["weights"], "weights", "f8", count), "weights", 0)
        self.spans_ = within(shaped(learnt["spans"], "spans", "f8", count), "spans", 0, inf)
        require(self.weights_.any(), "no field has any weight")

    def refit(self, X: Fields, y: np.ndarray | None) -> None:
        self._fit_fields(X, y, finisher)

    def summarize(self, X: Fields) -> list[Records | None] | None:
        """Of each field, a few values that span as much as they all do."""
        outlines: list[Records | None] = []
        for metric, values in zip(self.metrics_.values(), X.values, strict=True):
            if values is not None and (
                type(metric).span not in PLAIN_SPANS or summarize(metric, values) is not NOTHING
            ):
                return None
            is_vectors = isinstance(values, Vectors)
            outlines.append(values and (extremes(values) if is_vectors else values.take(np.r_[0])))
        return None if self._learns else outlines

    def merge(self, summaries: Sequence[list[Records | None]]) -> Self:
        spans = self.spans_.copy()
        for j, metric in enumerate(self.metrics_.values()):
            if outlines := [each for summary in summaries if (each := summary[j])]:
                is_vectors = isinstance(outlines[0], Vectors)
                spans[j] = metric.span(join(outlines) if is_vectors else outlines[0])
        if np.array_equal(spans, self.spans_):
            return self
        merged = copy(self)
        merged.spans_ = spans
        return merged

    def fit_shards(self, shards: Shards) -> Self:
        if self._learns:
            raise cannot_shard(self, "it learns from the labels", "Give weights as a dict")
        fields = [fit_field(metric, shards, j) for j, metric in enumerate(self.metrics_.values())]
        metrics, spans = zip(*fields, strict=True)
        self.costs_ = shards.fold(self._costs, np.maximum.reduce)
        self.metrics_ = dict(zip(self.metrics_, metrics, strict=True))
        self.spans_ = np.array(spans, np.float64)
        return self

    def _fit_fields(self, X: Fields, y: np.ndarray | None, step: Callable[[Metric], Any]) -> None:
        for metric, values, codes in zip(self.metrics_.values(), X.values, X.codes.T, strict=True):
            if values is not None and (fit := step(metric)):
                present = codes != MISSING
                fit(values.take(codes[present]), None if y is None else y[present])
        self.costs_ = self._costs(X)

    def _costs(self, X: Fields) -> np.ndarray:
        fields = zip(self.metrics_.values(), X.values, strict=True)
        return np.array([0.0 if rows is None else _cost_per_row(m, rows) for m, rows in fields])

    def scorer(self, queries: Fields, rows: Fields) -> Scorer:
        scorers = [
            None if ours is None or theirs is None else metric.scorer(ours, theirs)
            for metric, ours, theirs in zip(
                self.metrics_.values(), queries.values, rows.values, strict=True
            )
        ]
        weights = self._moderate_weights()
        used = np.flatnonzero(weights)
        order = used[np.argsort(-weights[used] / (self.costs_[used] + 1), kind="stable")]
        return kernel(f"{__package__}._scorer").MixedScorer(
            scorers, queries.codes, rows.codes, weights, self.spans_, order, self.missing == "skip"
        )

    def pairwise_index(self, rows: Fields, n_queries: int) -> Index | None:
        pays = n_queries * len(rows) >= FEWEST_FILLED_PAIRS
        return TableFiller(self, rows, n_queries) if pays else None

    def terms(self, queries: Fields, rows: Fields, dtype: type = np.float64) -> np.ndarray:
        """Each field's distance in [0, 1], as an array of fields by queries by rows."""
        terms: np.ndarray = np.ones((len(self.metrics_), len(queries), len(rows)), dtype)
        for j, metric in enumerate(self.metrics_.values()):
            if (ours := queries.values[j]) and (theirs := rows.values[j]):
                table = Terms(metric, theirs, self.spans_[j], len(ours)).table(ours, 1, dtype)
                present = queries.codes[:, j] != MISSING
                terms[j, present] = table[queries.codes[present, j]].take(rows.codes[:, j], axis=1)
        return terms

    def index(self, rows: Fields, algorithm: str) -> Index:
        axes = [] if algorithm == "brute" else find_axes(self, rows)
        if not axes:
            return Index(len(rows), len(rows) * self.costs_.sum())
        return MixedIndex(self, rows, axes)

    def left_out(self, records: Any) -> Fields:
        values, codes = list(records.values), records.codes.copy()
        for field, metric in enumerate(self.metrics_.values()):
            if metric.tells_rows_apart and values[field] is not None:
                present = codes[:, field] != MISSING
                values[field] = metric.left_out(values[field].take(codes[present, field]))
                codes[present, field] = np.arange(present.sum())
        return Fields(records.fields, values, codes, records.width)

    def explain(self, query: Fields, rows: Fields) -> list[dict[Hashable, float]]:
        """What each column adds to each row's distance."""
        weights = np.tile(self._moderate_weights(), (len(rows), 1))
        if self.missing == "skip":
            weights[(rows.codes == MISSING) | (query.codes == MISSING)] = 0
        totals = weights.sum(axis=1, keepdims=True)
        parts = weights * self.terms(query, rows)[:, 0].T
        shares = np.divide(parts, totals, out=np.zeros_like(parts), where=totals > 0)
        return [dict(zip(self.metrics_, row, strict=True)) for row in shares.tolist()]

    def span(self, rows: Fields) -> float:
        return 1

    def span_of_shards(self, shards: Shards) -> float:
        return 1

    def __repr__(self) -> str:
        fields = getattr(self, "metrics_", None) or self.fields
        options: dict[str, Any] = {"fields": fields, "weights": self.weights}
        if type(self) is Mixed and self.missing != "differ":
            options["missing"] = self.missing
        shown = ", ".join(f"{name}={value!r}" for name, value in options.items() if value)
        return f"{type(self).__name__}({shown})"

    def _moderate_weights(self) -> np.ndarray:
        """Only their ratios matter, so extreme ones are scaled, exactly, to keep sums in range."""
        _, exponent = frexp(self.weights_.max())
        return np.ldexp(self.weights_, -exponent) if abs(exponent) > 60 else self.weights_

    def _field_weights(self) -> np.ndarray:
        given = self.weights if isinstance(self.weights, Mapping) else {}
        unknown = [key for key in given if key not in self.metrics_]
        self.require("weights", not unknown, f"weights only for {show(list(self.metrics_))}")
        weights = np.array([given.get(key, 1) for key in self.metrics_], np.float64)
        self.require("weights", bool(weights.any()), "at least one column a weight above zero")
        return weights


@register_metric("gower")
class Gower(Mixed):
    """The mean over the columns that both records have, and 1 if there are none."""

    missing = "skip"

    def __init__(
        self,
        fields: Mapping[Any, Any] | None = None,
        weights: Mapping[Any, float] | str | None = None,
    ) -> None:
        self.fields, self.weights = fields, weights


def _cost_per_row(metric: Metric, values: Records) -> float:
    """Rough nanoseconds, by which cheap fields are scored first."""
    return 5 + values.nbytes / len(values) if metric.releases_gil else 1000


def _field_metric(table: Table, labels: tuple[Hashable, ...], specification: Any) -> Metric:
    if not is_auto(specification):
        return make_metric(specification).as_field()
    if len(labels) > 1:
        return metric_for(table.select(list(labels)), "auto").as_field()
    kind = column_kind(table, labels[0])
    if kind == "text" and is_free_text(table, labels[0]):
        column = table.column(labels[0])
        return metric_for(column[~find_missing(column)], "auto").as_field()
    return make_metric(_METRIC_FOR.get(kind, "hamming")).as_field()


def _field(table: Table, labels: tuple[Hashable, ...], metric: Metric) -> Field:
    if isinstance(metric, FunctionMetric):
        return Field(labels, as_cells=len(labels) == 1)
    if "categories" in metric.kinds or not metric.kinds:
        return Field(labels)
    if "vectors" in metric.kinds:
        is_time = all(column_kind(table, label) == "date" for label in labels)
        return Field(labels, microseconds if is_time else None)
    return Field(labels, digits if "strings" in metric.kinds and len(labels) == 1 else None)
