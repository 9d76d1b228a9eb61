"""The rows that count for one query."""

from typing import TYPE_CHECKING, Any

import numpy as np

from knnkit.entries import Entries
from knnkit.explanation.query import as_batch
from knnkit.hits import Hits
from knnkit.parameters import seating_of
from knnkit.records import Records
from knnkit.records.tables import materialized
from knnkit.store import Store
from knnkit.strategies import Neighborhoods
from knnkit.targets import Target

if TYPE_CHECKING:
    from knnkit.neighbors import Neighbors


class Evidence:
    """Seats and weights are given as for a prediction, with row numbers in the place of targets.

    `own_row` is a stored row to leave out, because it is the query.
    """

    def __init__(self, model: "Neighbors", record: Any, own_row: int | None = None) -> None:
        whole = model._stored().whole()
        self.store = store = whole.store
        self.seating = seating = seating_of(model)
        self.targets = [] if whole.predictor is None else whole.predictor.targets
        self.batch = materialized(as_batch(record, store.records))
        request, own_rows = model._request(self.batch, seating.wanted), None
        assert request.queries is not None
        self.query = request.queries
        self.query.names = store.records.names
        if own_row is not None:
            own_rows = np.array([own_row])
            request, groups = store.left_out(request)
            assert request.queries is not None
            own = own_rows if groups is None else groups.of_row[own_rows]
            request = request._replace(queries=request.queries.take(own))

        def seat(hits: Hits, _: object) -> Neighborhoods:
            hits = seating.within_reach(hits, store.groups, own_rows is not None)
            offsets, rows, distances = next(hits.rows(store.groups, seating.most_rows, own_rows))
            return seating.seat(Entries(offsets, rows, None, distances))

        (self.seated,), _ = store.search(request, seat)
        self.columns = [self._weighed(target) for target in self.targets]
        self.counted = self.columns[0] if len(self.columns) == 1 else self._weighed(None)
        self.rows = self.counted.targets

    def labels(self, rows: np.ndarray) -> list[np.ndarray]:
        """The rows' values in each column of y."""
        return [
            each.values[rows] if each.classes is None else each.classes[each.values[rows]]
            for each in self.targets
        ]

    def _weighed(self, target: Target | None) -> Neighborhoods:
        by_row = None
        if target is not None and target.class_weights is not None:
            by_row = target.class_weights[target.values]
        return self.seating.weigh(self.seated, Target(self.seated.targets, class_weights=by_row))


def stored_rows(store: Store, rows: np.ndarray, encoded: bool = False) -> Records:
    records = store.encoded if encoded else store.records
    return records.take(rows if store.groups is None else store.groups.of_row[rows])
