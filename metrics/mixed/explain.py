"""Split the distance of mixed records among their columns, for `Neighbors.explain`."""

from collections.abc import Hashable
from copy import copy
from typing import TYPE_CHECKING

import numpy as np

from knnkit.records.fields import MISSING, Fields

if TYPE_CHECKING:
    from knnkit.metrics.mixed import Mixed


def column_shares(metric: "Mixed", query: Fields, rows: Fields) -> list[dict[Hashable, float]]:
    """For each row, what each column adds to its distance."""
    terms = np.empty((len(metric.weights_), len(rows)))
    alone = copy(metric)
    for field, only in enumerate(np.eye(len(terms))):
        alone.weights_ = only  # The mean of one column is its own term.
        alone.scorer(query, rows).fill(terms[field : field + 1])
    weights = np.tile(metric.weights_, (len(rows), 1))
    if metric.missing == "skip":
        weights[(rows.codes == MISSING) | (query.codes == MISSING)] = 0
    totals = weights.sum(axis=1, keepdims=True)
    shares = np.divide(weights * terms.T, totals, out=np.zeros_like(weights), where=totals > 0)
    return [dict(zip(metric.metrics_, row, strict=True)) for row in shares.tolist()]
