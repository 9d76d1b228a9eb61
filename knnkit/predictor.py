"""Predict every column of y from one search of the stored rows."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from knnkit.hits import Hits
from knnkit.records.cells import show
from knnkit.seats import Seating
from knnkit.store import Request, Store
from knnkit.strategies import Neighborhoods, Pool, Strategy
from knnkit.targets import Target

Decide = Callable[[Neighborhoods, Target], np.ndarray]


class Answers(NamedTuple):
    """The values for those queries that some row counted for, and a mask of which they are."""

    values: np.ndarray
    answered: np.ndarray


class Predictor:
    """A strategy and the targets of the stored rows."""

    def __init__(self, store: Store, strategy: Strategy, targets: list[Target]) -> None:
        self.store, self.strategy, self.targets = store, strategy, targets
        self._pools: list[Pool | None] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_pools": None}

    def on(self, store: Store) -> "Predictor":
        """The same targets, for another store of the same groups."""
        predictor = Predictor(store, self.strategy, self.targets)
        predictor._pools = self._pools
        return predictor

    def predict(self, request: Request, seating: Seating, fallbacks: list[Any]) -> list[np.ndarray]:
        columns = []
        answers = self.answers(request, seating, self.predict_batch)
        for (values, answered), target, fallback in zip(
            answers, self.targets, fallbacks, strict=True
        ):
            if target.classes is not None:
                values = target.classes[values]
            if not answered.all():
                _require_fallback(fallback, answered)
                values = _filled(values, answered, _fallback_like(values, fallback))
            columns.append(values)
        return columns

    def predict_proba(
        self, request: Request, seating: Seating, fallbacks: list[Any]
    ) -> list[np.ndarray]:
        """Where no row counts, the fallback is certain if it is a class; else all are zero."""
        columns = []
        answers = self.answers(request, seating, self.predict_proba_batch)
        for (values, answered), target, fallback in zip(
            answers, self.targets, fallbacks, strict=True
        ):
            if not answered.all():
                _require_fallback(fallback, answered)
                assert target.classes is not None
                certain = [label == fallback for label in target.classes.tolist()]
                values = _filled(values, answered, np.array(certain, np.float64))
            columns.append(values)
        return columns

    def predict_batch(self, neighbors: Neighborhoods, target: Target) -> np.ndarray:
        if not len(neighbors):
            return target.values[:0]
        values = np.asarray(self.strategy.predict(neighbors))
        name = type(self.strategy).__name__
        if values.shape[:1] != (len(neighbors),):
            raise ValueError(
                f"The strategy {name} returned the shape {values.shape} for {len(neighbors)} "
                "queries. Return one prediction for each."
            )
        if target.classes is not None and not (
            values.dtype.kind in "iu" and 0 <= values.min() <= values.max() < len(target.classes)
        ):
            raise ValueError(
                f"The strategy {name} classifies, but returned {show(values.tolist())}. Return "
                "positions in classes_, like the targets that it is given."
            )
        return values

    def predict_proba_batch(self, neighbors: Neighborhoods, target: Target) -> np.ndarray:
        assert target.classes is not None
        return np.asarray(self.strategy.predict_proba(neighbors, len(target.classes)))

    def answers(self, request: Request, seating: Seating, decide: Decide) -> list[Answers]:
        """What `decide` makes of each query's neighbours, for each target."""
        pools = self.pools(seating)

        def consume(hits: Hits, own_rows: np.ndarray | None) -> list[list[Answers]]:
            return [
                [
                    answer(decide, seating.weigh(seating.seat(entries), target), target)
                    for entries in seating.entries(hits, own_rows, self.store.groups, target, pool)
                ]
                for target, pool in zip(self.targets, pools, strict=True)
            ]

        batches, places = self.store.search(request, consume)
        return [
            joined([part for batch in column for part in batch], places)
            for column in zip(*batches, strict=True)
        ]

    def pools(self, seating: Seating) -> list[Pool | None]:
        """For each target, the shorter form of the groups that this seating can use, if any."""
        groups = self.store.groups
        if groups is None or not seating.can_pool:
            return [None] * len(self.targets)
        if self._pools is None:
            self._pools = [self.strategy.pool(target.values, groups) for target in self.targets]
        return self._pools


def answer(decide: Decide, neighbors: Neighborhoods, target: Target) -> Answers:
    """Decide for the queries that have neighbours."""
    answered = neighbors.offsets[1:] > neighbors.offsets[:-1]
    if not answered.all():
        neighbors = replace(neighbors, offsets=np.unique(neighbors.offsets))
    return Answers(decide(neighbors, target), answered)


def joined(parts: list[Answers], places: np.ndarray | None) -> Answers:
    """The answers of every batch of a search, in the order of its queries."""
    if len(parts) == 1 and places is None:
        return parts[0]
    values = np.concatenate([p.values for p in parts if len(p.values)] or [parts[0].values])
    answered = np.concatenate([part.answered for part in parts])
    if places is None:
        return Answers(values, answered)
    positions = answered.cumsum() - 1
    return Answers(values[positions[places[answered[places]]]], answered[places])


def _require_fallback(fallback: Any, answered: np.ndarray) -> None:
    if fallback is None:
        queries = np.flatnonzero(~answered)
        listed = ", ".join(map(str, queries[:10])) + (", ..." if len(queries) > 10 else "")
        raise ValueError(
            f"No stored row counts for {'query' if len(queries) == 1 else 'queries'} {listed}: "
            "none is within the radius, or has any weight. Set fallback to the prediction for "
            "such queries, or widen the radius."
        )


def _fallback_like(values: np.ndarray, fallback: Any) -> np.ndarray:
    """The fallback, in a type that holds both it and the values unchanged."""
    filler = np.asarray(fallback)
    kinds = values.dtype.kind + filler.dtype.kind
    if kinds[0] in "iuf" and kinds[1] in "iu":
        with np.errstate(all="ignore"):
            if (same := filler.astype(values.dtype)).item() == fallback:
                return same
    if kinds in ("bb", "ii", "ff", "UU"):
        return filler.astype(np.promote_types(values.dtype, filler.dtype))
    return np.array(fallback, object)


def _filled(values: np.ndarray, answered: np.ndarray, filler: np.ndarray) -> np.ndarray:
    result = np.full((len(answered), *values.shape[1:]), filler, filler.dtype)
    result[answered] = values
    return result
