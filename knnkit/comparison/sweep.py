"""Predict for many values of k, and weightings, from one search."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from knnkit.entries import Entries
from knnkit.hits import Hits
from knnkit.judge import Answers
from knnkit.neighbors import Neighbors
from knnkit.progress import Progress
from knnkit.search import Wanted
from knnkit.seats import Seating

Key = tuple[int, bool, int]  # The place of a seating, whether in shares, and a column of y.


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
    predictor = model._predictor()
    forms = [False, True] if with_probabilities else [False]  # Whether in shares.
    largest_k = max(seating.k or 0 for seating in seatings)
    # Seatings that can pool share one set of entries, and the others another.
    widest = {seating.can_pool: seating._replace(k=largest_k) for seating in seatings}
    radii = {can_pool: predictor.wanted(seating).radius for can_pool, seating in widest.items()}
    request = model._request(X, Wanted(largest_k, max(radii.values()), ties=True))

    def decide(entries: Entries, column: int, can_pool: bool) -> Iterator[tuple[Key, Answers]]:
        k = None
        for place, seating in enumerate(seatings):
            if seating.can_pool == can_pool:
                if seating.k != k:
                    k, seated = seating.k, seating.seat(entries)
                neighbors = seating.weigh(seated, predictor.targets[column])
                for form in forms:
                    yield (place, form, column), predictor.judge.decide(neighbors, column, form)

    def consume(hits: Hits, own_rows: np.ndarray | None) -> dict[Key, list[Answers]]:
        found = defaultdict(list)
        for (can_pool, seating), column in product(widest.items(), range(len(predictor.targets))):
            is_nearer = radii[can_pool] < request.wanted.radius
            near = hits.keep(hits.distances <= radii[can_pool]) if is_nearer else hits
            for entries in predictor.entries(near, own_rows, seating, column):
                for key, answers in decide(entries, column, can_pool):
                    found[key].append(answers)
        if progress is not None:
            progress.advance(hits.n_queries)
        return found

    batches, order = predictor.store.search(request, consume)

    if progress is not None and order is not None:  # Repeated queries were searched once.
        progress.advance(len(order) - int(order.max()) - 1)

    def outcome(place: int) -> Outcome | None:
        decided = [
            [
                Answers.join([part for batch in batches for part in batch.pop(key)], order)
                for key in ((place, form, column) for column in range(len(predictor.targets)))
            ]
            for form in forms
        ]
        if not all(column.answered.all() for column in decided[0]):
            return None
        return Outcome(*([column.values for column in columns] for columns in decided))

    return [outcome(place) for place in range(len(seatings))]
