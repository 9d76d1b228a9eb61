"""Predict for many values of k, and weightings, from one search."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from knnkit.hits import Hits
from knnkit.neighbors import Neighbors
from knnkit.predictor import Answers, Decide, answer, joined
from knnkit.progress import Progress
from knnkit.search import Wanted
from knnkit.seats import Seating

Key = tuple[int, int, int]  # The places of a seating, of a decision and of a target.


class Outcome(NamedTuple):
    """For each column of y, what the strategy decided. A class is a position in `classes_`."""

    predictions: list[np.ndarray]
    probabilities: list[np.ndarray] | None = None

    def take(self, rows: np.ndarray) -> "Outcome":
        shares = self.probabilities and [column[rows] for column in self.probabilities]
        return Outcome([column[rows] for column in self.predictions], shares)


def sweep(
    model: Neighbors,
    X: Any,
    seatings: list[Seating],
    with_probabilities: bool,
    progress: Progress | None = None,
) -> list[Outcome | None]:
    """What the model would predict under each seating; None if some query then has no answer."""
    predictor = model._supervised()
    decisions: list[Decide] = [predictor.predict_batch]
    if with_probabilities:
        decisions.append(predictor.predict_proba_batch)
    largest_k = max(seating.k or 0 for seating in seatings)
    # Seatings that can pool share one set of entries, and the others another.
    families: dict[bool, list[int]] = defaultdict(list)
    for place, seating in enumerate(seatings):
        families[seating.can_pool].append(place)

    def consume(hits: Hits, own_rows: np.ndarray | None) -> dict[Key, list[Answers]]:
        found = defaultdict(list)
        for places in families.values():
            widest = seatings[places[0]]._replace(k=largest_k)
            for column, pool in enumerate(predictor.pools(widest)):
                target = predictor.targets[column]
                for entries in widest.entries(hits, own_rows, predictor.store.groups, target, pool):
                    k = None
                    for place in places:
                        seating = seatings[place]
                        if seating.k != k:
                            k, seated = seating.k, seating.seat(entries)
                        neighbors = seating.weigh(seated, target)
                        for number, decide in enumerate(decisions):
                            found[place, number, column].append(answer(decide, neighbors, target))
        if progress is not None:
            progress.advance(hits.n_queries)
        return found

    request = model._request(X, Wanted(largest_k, ties=True))
    batches, order = predictor.store.search(request, consume)

    if progress is not None and order is not None:  # Repeated queries were searched once.
        progress.advance(len(order) - int(order.max()) - 1)

    def outcome(place: int) -> Outcome | None:
        decided = [
            [
                joined([part for batch in batches for part in batch.pop(key)], order)
                for key in ((place, number, column) for column in range(len(predictor.targets)))
            ]
            for number in range(len(decisions))
        ]
        if not all(column.answered.all() for column in decided[0]):
            return None
        return Outcome(*([column.values for column in columns] for columns in decided))

    return [outcome(place) for place in range(len(seatings))]
