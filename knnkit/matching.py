"""Fuzzy joins, and duplicates within one collection."""

from math import inf
from typing import Any

import numpy as np

from knnkit import gathering, parameters, ragged, room
from knnkit.neighbors import Neighbors
from knnkit.records.cells import located
from knnkit.records.tables import materialized
from knnkit.search import Wanted
from knnkit.store import Request
from knnkit.threads import count_threads


def match(
    queries: Any,
    rows: Any = None,
    metric: Any = "auto",
    n_neighbors: int | None = 1,
    radius: float | None = None,
    n_jobs: int | None = None,
) -> dict[str, np.ndarray]:
    """Each query's nearest rows, as the columns of a table; without `rows`, its nearest others.

    `query` and `row` are row numbers, and `tied` says that another row is equally near. A query
    with nothing within the radius has no line. `n_neighbors=None` lists every row within it.

    >>> table = match(["Pariss", "Zürich", "Xyz"], ["Zurich", "Paris"], radius=2)
    >>> {name: column.tolist() for name, column in table.items()}
    {'query': [0, 1], 'row': [1, 0], 'distance': [1.0, 1.0], 'tied': [False, False]}
    """
    parameters.check(n_neighbors=n_neighbors, radius=radius, n_jobs=n_jobs)
    model = Neighbors(metric, n_neighbors, radius=radius).fit(queries if rows is None else rows)
    store = model._store
    with located("In the queries:"):
        asked = None if rows is None else store.records.read_queries(materialized(queries))
    limit = inf if radius is None else float(radius)
    # One more row than is listed tells whether the last is tied.
    k = n_neighbors and n_neighbors + (n_neighbors != store.metric.most_neighbors)
    wanted = Wanted(k, limit)
    hits = gathering.find_rows(store, Request(asked, wanted, "auto", count_threads(n_jobs)))
    room.require_room_for_table(len(hits.groups))
    query = ragged.owners(hits.offsets)
    same = (query[1:] == query[:-1]) & (hits.distances[1:] == hits.distances[:-1])
    tied = np.zeros(len(query), bool)
    tied[1:] |= same
    tied[:-1] |= same
    kept = np.arange(len(query)) - hits.offsets[query] < (n_neighbors or inf)
    columns = {"query": query, "row": hits.groups, "distance": hits.distances, "tied": tied}
    return {name: column[kept] for name, column in columns.items()}
