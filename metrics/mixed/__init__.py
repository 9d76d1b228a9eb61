"""A metric for each column, and their weighted mean."""

from collections.abc import Hashable, Mapping
from math import inf
from typing import Any, Self

import numpy as np

from knnkit._core import Index, Scorer
from knnkit.auto import is_auto, metric_for
from knnkit.metric import FunctionMetric, Metric, is_number
from knnkit.metrics.mixed._scorer import MixedScorer
from knnkit.records.cells import find_missing, show
from knnkit.records.fields import MISSING, Field, Fields, digits, microseconds, require_table
from knnkit.records.kinds import column_kind, is_free_text
from knnkit.records.tables import Table
from knnkit.registry import make_metric, register_metric

_METRIC_FOR = {"number": "manhattan", "date": "manhattan", "set": "jaccard", "list": "jaccard"}


@register_metric("mixed")
class Mixed(Metric):
    """The weighted mean of one distance in [0, 1] for each column.

    `fields` maps a column, or a tuple of columns, to its metric; without it every column is
    used. `weights` maps some of them to weights other than 1. A missing value is at 1 from
    everything, or with `missing="skip"` is left out of the mean.
    """

    kinds = ("mixed",)
    metrics_: dict[Hashable, Metric]

    def __init__(
        self,
        fields: Mapping[Any, Any] | None = None,
        weights: Mapping[Any, float] | None = None,
        missing: str = "differ",
    ) -> None:
        self.fields, self.weights, self.missing = fields, weights, missing

    def check_options(self) -> None:
        has_fields = self.fields is None or (isinstance(self.fields, Mapping) and self.fields)
        self.require("fields", bool(has_fields), "a dict from one or more columns to their metrics")
        weights = {} if self.weights is None else self.weights
        self.require(
            "weights",
            isinstance(weights, Mapping)
            and all(is_number(weight) and 0 <= weight < inf for weight in weights.values()),
            "a dict from column to a weight of zero or more",
        )
        self.require("missing", self.missing in ("differ", "skip"), '"differ" or "skip"')

    def read(self, X: Any) -> Fields:
        table = require_table(X)
        chosen = self.fields or dict.fromkeys(table.labels, "auto")
        self.metrics_, fields = {}, []
        for key, specification in chosen.items():
            labels = key if isinstance(key, tuple) and key not in table.labels else (key,)
            table.require(labels)
            self.metrics_[key] = metric = _field_metric(table, labels, specification)
            fields.append(_field(labels, metric))
        self.weights_ = self._field_weights()
        self.releases_gil = all(metric.releases_gil for metric in self.metrics_.values())
        return Fields.from_table(table, fields, [metric.read for metric in self.metrics_.values()])

    def encode(self, records: Any, stored: Any = None) -> Fields:
        values = [
            None if each is None else metric.encode(each, stored and stored.values[j])
            for j, (metric, each) in enumerate(
                zip(self.metrics_.values(), records.values, strict=True)
            )
        ]
        return Fields(records.fields, values, records.codes, records.width)

    def fit(self, X: Fields, y: np.ndarray | None = None) -> Self:
        spans, costs = [], []
        for metric, values, codes in zip(self.metrics_.values(), X.values, X.codes.T, strict=True):
            present = codes != MISSING
            if values is not None:
                metric.fit(values.take(codes[present]), None if y is None else y[present])
            spans.append(1 if values is None else metric.span(values))
            costs.append(0 if values is None else metric.index(values, "brute").cost / len(values))
        self.spans_, self._costs = np.array(spans, np.float64), np.array(costs)
        return self

    def scorer(self, queries: Fields, rows: Fields) -> Scorer:
        scorers = [
            None if ours is None or theirs is None else metric.scorer(ours, theirs)
            for metric, ours, theirs in zip(
                self.metrics_.values(), queries.values, rows.values, strict=True
            )
        ]
        used = np.flatnonzero(self.weights_)
        order = used[np.argsort(self._costs[used] / self.weights_[used], kind="stable")]
        skips = self.missing == "skip"
        return MixedScorer(
            scorers, queries.codes, rows.codes, self.weights_, self.spans_, order, skips
        )

    def index(self, rows: Fields, algorithm: str) -> Index:
        return Index(len(rows), len(rows) * self._costs.sum())

    def span(self, rows: Fields) -> float:
        return 1

    def __repr__(self) -> str:
        fields = getattr(self, "metrics_", None) or self.fields
        options = {"fields": fields, "weights": self.weights}
        if type(self) is Mixed and self.missing != "differ":
            options["missing"] = self.missing  # type: ignore[assignment]
        shown = ", ".join(f"{name}={value!r}" for name, value in options.items() if value)
        return f"{type(self).__name__}({shown})"

    def _field_weights(self) -> np.ndarray:
        given = self.weights or {}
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
        self, fields: Mapping[Any, Any] | None = None, weights: Mapping[Any, float] | None = None
    ) -> None:
        self.fields, self.weights = fields, weights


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


def _field(labels: tuple[Hashable, ...], metric: Metric) -> Field:
    if isinstance(metric, FunctionMetric):
        return Field(labels, as_cells=len(labels) == 1)
    if "categories" in metric.kinds or not metric.kinds:
        return Field(labels)
    if "vectors" in metric.kinds:
        return Field(labels, microseconds)
    return Field(labels, digits if "strings" in metric.kinds and len(labels) == 1 else None)
