"""Check a metric before relying on it."""

from typing import Any

import numpy as np

from knnkit import ragged
from knnkit._pivot_tree import TOLERANCE
from knnkit.auto import metric_for
from knnkit.kernel import show_record
from knnkit.metric import PROPERTIES
from knnkit.records.tables import materialized
from knnkit.search import Wanted
from knnkit.store import Request, Store

MOST_RECORDS = 200
PAIRS_ALONE = 200


def check_metric(metric: Any, records: Any, y: Any = None, **properties: bool) -> None:
    """Raise AssertionError, with a counter-example, if the metric breaks a promise.

    Every metric must give numbers from zero to its `greatest_distance`, the same for a pair
    however it is asked, and searches that equal a plain sort. `symmetric`, `zero_on_identical` and
    `triangle_inequality` are tested if the metric declares them, or if they are passed here as
    True. Up to 200 of the records are used, with their labels `y` for a metric that learns from
    labels.

    >>> check_metric("manhattan", [[0], [1], [2]], triangle_inequality=True)
    >>> check_metric("sqeuclidean", [[0], [1], [2]], triangle_inequality=True)
    Traceback (most recent call last):
    AssertionError: The metric sqeuclidean breaks the triangle inequality: d([0.0], [2.0]) = 4.0, \
but d([0.0], [1.0]) = 1.0 and d([1.0], [2.0]) = 1.0.
    """
    if unknown := properties.keys() - set(PROPERTIES):
        raise TypeError(f"{min(unknown)} is not a property. Use {', '.join(PROPERTIES)}.")
    records = materialized(records)
    metric = metric_for(records, metric)
    rows = metric.read(records)
    Store.check_size(rows)
    if y is not None and len(y) != len(rows):
        raise ValueError(f"y has {len(y)} labels for {len(rows)} records. Give one for each.")
    chosen = np.sort(np.random.default_rng(0).permutation(len(rows))[:MOST_RECORDS])
    try:
        trial = _Trial(
            Store(metric, rows.take(chosen), None if y is None else np.asarray(y)[chosen])
        )
        declared = {name: properties.get(name, getattr(metric, name)) for name in PROPERTIES}
        trial.check_pairs_alone()
        trial.check_greatest_distance()
        if declared["zero_on_identical"]:
            trial.check_zeros()
        if declared["symmetric"] or declared["triangle_inequality"]:
            trial.check_symmetry()
        if declared["triangle_inequality"]:
            trial.check_triangles()
        if metric.is_exact:
            trial.check_searches()
    except (TypeError, ValueError) as error:
        raise AssertionError(f"The metric {metric.name} failed: {error}") from error


class _Trial:
    """The distances among the distinct records of a store."""

    def __init__(self, store: Store) -> None:
        self.store, self.records = store, store.records
        self.matrix = np.empty((len(self.records),) * 2)
        store.scorer(self.records).fill(self.matrix)
        for a, b in np.argwhere(~(self.matrix >= 0))[:1]:
            raise self.failure("gives what is no distance", self.show(a, b))
        finite = self.matrix[self.matrix < np.inf]
        self.margin = TOLERANCE * np.median(finite) if finite.size else 0

    def check_pairs_alone(self) -> None:
        alone = np.empty((1, 1))
        for a, b in np.random.default_rng(0).integers(len(self.matrix), size=(PAIRS_ALONE, 2)):
            self.store.scorer(self.records.take(slice(a, a + 1))).fill(alone, b)
            if alone[0, 0] != self.matrix[a, b]:
                again = f"{self.show(a, b)} among other records, and {alone[0, 0]} alone"
                raise self.failure("does not repeat itself", again)

    def check_greatest_distance(self) -> None:
        greatest = self.store.metric.greatest_distance
        for a, b in np.argwhere(self.matrix > greatest)[:1]:
            raise self.failure(f"passes its greatest_distance of {greatest}", self.show(a, b))

    def check_zeros(self) -> None:
        for a in np.flatnonzero(self.matrix.diagonal() > self.margin)[:1]:
            raise self.failure("is not zero on identical records", self.show(a, a))

    def check_symmetry(self) -> None:
        noise = np.spacing(self.matrix.max(initial=0, where=self.matrix < np.inf))
        for a, b in np.argwhere(self.exceeds(self.matrix.T + noise))[:1]:
            raise self.failure("is not symmetric", f"{self.show(a, b)}, but {self.show(b, a)}")

    def check_triangles(self) -> None:
        for b in range(len(self.matrix)):
            for a, c in np.argwhere(self.exceeds(self.matrix[:, b, None] + self.matrix[b]))[:1]:
                example = f"{self.show(a, c)}, but {self.show(a, b)} and {self.show(b, c)}"
                raise self.failure("breaks the triangle inequality", example)

    def check_searches(self) -> None:
        """Only a search exercises a scorer's cutoff, and an index."""
        k = min(3, len(self.matrix))
        nearest = np.sort(self.matrix)[:, :k]
        for algorithm in ("brute", "auto", "tree"):
            search = self.store.plan(Request(self.records, Wanted(k), algorithm, 2))
            batches = search.run(lambda _, hits: ragged.split(hits.offsets, hits.distances))
            for a, found in enumerate(line for lines in batches for line in lines):
                if not np.array_equal(found, nearest[a]):
                    raise self.failure(
                        f"searches wrongly with algorithm={algorithm!r}",
                        f"the rows nearest to {show_record(self.records, a)} are at "
                        f"{nearest[a].tolist()}, not {found.tolist()}",
                    )

    def exceeds(self, limits: np.ndarray) -> np.ndarray:
        """Where distances pass their limits by more than the rounding that search allows for."""
        return np.asarray(self.matrix > (1 + TOLERANCE) * limits + self.margin)

    def show(self, a: int, b: int) -> str:
        pair = f"{show_record(self.records, a)}, {show_record(self.records, b)}"
        return f"d({pair}) = {self.matrix[a, b]}"

    def failure(self, what: str, example: str) -> AssertionError:
        return AssertionError(f"The metric {self.store.metric.name} {what}: {example}.")
