"""Distances without a model: of one pair, or of every pair."""

from typing import Any

import numpy as np

from knnkit import memory, ragged, threads
from knnkit.auto import metric_for
from knnkit.records.tables import materialized
from knnkit.store import Store

PAIRS_PER_TASK = 1 << 16


def distance(a: Any, b: Any, metric: Any = "auto") -> float:
    """The distance from one record to another. A metric that learns, learns from the two.

    >>> distance("kitten", "sitting", "levenshtein")
    3.0
    >>> distance([0, 0], [3, 4], "minkowski(p=1)")
    7.0
    """
    # Both are read as one batch, so that they are read the same way.
    store = _store([a, b], metric)
    matrix = np.empty((1, 1))
    store.scorer(store.records.take(slice(0, 1))).fill(matrix, len(store.records) - 1)
    return float(matrix[0, 0])


def pairwise(A: Any, B: Any = None, metric: Any = "auto", n_jobs: int | None = None) -> np.ndarray:
    """The matrix of distances from each record of A to each of B, or of A if there is no B.

    B stands for the stored rows: it settles "auto", and a metric that learns, learns from it.

    >>> pairwise(["cat", "cart"], ["cat", "dog"], metric="levenshtein")
    array([[0., 3.],
           [1., 4.]])
    """
    A = materialized(A)
    store = _store(A if B is None else materialized(B), metric)
    queries = store.records.read_queries(A)
    memory.require_room(
        f"A matrix of {len(queries):,} x {store.n_rows:,} distances",
        8 * len(queries) * store.n_rows,
        "Pass a part of A at a time, or find only the nearest with Neighbors",
    )
    matrix = np.empty((len(queries), store.n_rows))

    def fill(batch: slice) -> None:
        scorer = store.scorer(queries.take(batch))
        if store.groups is None:
            scorer.fill(matrix[batch])
        else:
            to_groups = np.empty((batch.stop - batch.start, len(store.records)))
            scorer.fill(to_groups)
            matrix[batch] = to_groups[:, store.groups.of_row]

    batches = list(ragged.batches(np.arange(len(queries) + 1) * store.n_rows, PAIRS_PER_TASK))
    threads.run(fill, batches, threads.count_threads(n_jobs) if store.metric.releases_gil else 1)
    return matrix


def _store(X: Any, specification: Any) -> Store:
    metric = metric_for(X, specification)
    records = metric.read(X)
    Store.check_size(records)
    return Store(metric, records)
