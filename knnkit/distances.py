"""Distances without a model: of one pair, or of every pair."""

from operator import length_hint
from typing import Any

import numpy as np

from knnkit import limits, memory, parameters, threads
from knnkit.auto import metric_for
from knnkit.filling import Filling
from knnkit.records.tables import materialized
from knnkit.store import Store

INSTANT_PAIR = 20_000  # Bytes. No built-in metric takes long over two records of this size.


def distance(a: Any, b: Any, metric: Any = "auto") -> float:
    """The distance from one record to another. A metric that learns, learns from the two.

    >>> distance("kitten", "sitting", "levenshtein")
    3.0
    >>> distance([0, 0], [3, 4], "minkowski(p=1)")
    7.0
    """
    for record in a, b:
        limits.check_length(length_hint(record), "values")
    # Both are read as one batch, so that they are read the same way.
    fitted = metric_for([a, b], metric)
    records = fitted.read([a, b])
    rows = fitted.encode(records)
    fitted.fit(rows, None)
    matrix = np.empty((1, 1))
    scorer = fitted.scorer(fitted.encode(records.take(slice(0, 1)), rows), rows)
    if fitted.releases_gil and records.nbytes > INSTANT_PAIR:
        threads.interruptibly(lambda: scorer.fill(matrix, 1))
    else:
        scorer.fill(matrix, 1)
    return float(matrix[0, 0])


def pairwise(A: Any, B: Any = None, metric: Any = "auto", n_jobs: int | None = None) -> np.ndarray:
    """The matrix of distances from each record of A to each of B, or of A if there is no B.

    B stands for the stored rows: it settles "auto", and a metric that learns, learns from it.

    >>> pairwise(["cat", "cart"], ["cat", "dog"], metric="levenshtein")
    array([[0., 3.],
           [1., 4.]])
    """
    parameters.check(n_jobs=n_jobs)
    A = materialized(A)
    B = A if B is None else materialized(B)
    fitted = metric_for(B, metric)
    records = fitted.read(B)
    Store.check_size(records)
    store = Store(fitted, records)
    queries = store.records.read_queries(A)
    memory.require_room(
        f"A matrix of {len(queries):,} x {store.n_rows:,} distances",
        8 * len(queries) * store.n_rows,
        "Pass a part of A at a time, or find only the nearest with Neighbors",
    )
    matrix = np.empty((len(queries), store.n_rows))
    if len(queries):
        Filling(store, queries, matrix).run(threads.count_threads(n_jobs))
    return matrix
