"""Learn each field's metric and span from rows that are kept in shards."""

from functools import partial
from math import inf
from typing import Any

import numpy as np

from knnkit.metric import Metric
from knnkit.metrics.mixed.spans import PLAIN_SPANS
from knnkit.metrics.strings.scorers import RapidFuzzMetric
from knnkit.records import Objects, Records, Strings, Vectors
from knnkit.records.fields import MISSING, Fields
from knnkit.records.joining import extremes, join
from knnkit.records.series import Series
from knnkit.sharding import Shards, cannot_shard, fit_shards

# Unlike sets and categories, these have no codes, and so mean the same in every shard.
PORTABLE = Objects, Series, Strings, Vectors


def fit_field(metric: Any, shards: Shards, field: int) -> tuple[Metric, float]:
    """The fitted metric and its span."""
    values = shards.select(lambda rows: rows.values[field])
    kind = values.kind()
    if kind is None:
        return metric, 1
    metric = fit_shards(metric, shards.select(partial(_of_every_row, field)))
    span = type(metric).span
    if hasattr(metric, "span_of_shards"):
        return metric, metric.span_of_shards(values)
    if span in (Metric.span, RapidFuzzMetric.span) and kind in PORTABLE:
        return metric, _spread(metric, values)
    if span in PLAIN_SPANS and kind is Vectors:
        return metric, metric.span(join(values.map(extremes)))
    if span in PLAIN_SPANS:
        return metric, values.fold(metric.span, max)
    raise cannot_shard(metric, "its span needs all the rows at once", "Give it span_of_shards")


def _of_every_row(field: int, rows: Fields) -> Records | None:
    values, codes = rows.values[field], rows.codes[:, field]
    return values and values.take(codes[codes != MISSING])


def _spread(metric: Metric, values: Shards) -> float:
    """`Metric.span`: from the first value by its text to the farthest, and on from there."""
    end: Any = None
    for _ in range(2):
        end = values.fold(partial(_farthest, metric, end), partial(min, key=lambda f: f[:2]))[2]
    return float(values.fold(partial(_reach, metric, end), max))


def _farthest(metric: Metric, start: Records | None, values: Records) -> tuple[float, str, Records]:
    distances = np.zeros(len(values)) if start is None else _distances(metric, start, values)
    rows = np.flatnonzero(distances == distances.max())
    texts = [repr(record) for record in values.take(rows).to_python()]
    first = min(range(len(rows)), key=texts.__getitem__)
    return -distances.max(), texts[first], values.take(rows[first : first + 1])


def _reach(metric: Metric, start: Records, values: Records) -> float:
    distances = _distances(metric, start, values)
    return float(distances.max(initial=1, where=distances < inf))


def _distances(metric: Metric, start: Records, values: Records) -> np.ndarray:
    distances = np.empty((1, len(values)))
    metric.scorer(start, values).fill(distances)
    return distances[0]
