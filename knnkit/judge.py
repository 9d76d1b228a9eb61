"""From entries to predictions. One store, several segments and a cluster all end here."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from knnkit.entries import Entries
from knnkit.records.cells import show
from knnkit.seats import Seating
from knnkit.strategies import Neighborhoods, Strategy
from knnkit.targets import Target


class Answers(NamedTuple):
    """The values for those queries that some row counted for, and a mask of which they are."""

    values: np.ndarray
    answered: np.ndarray

    @classmethod
    def join(cls, parts: Sequence["Answers"], places: np.ndarray | None = None) -> "Answers":
        """The answers of every batch of a search, in the order of its queries."""
        if len(parts) == 1 and places is None:
            return parts[0]
        values = np.concatenate([p.values for p in parts if len(p.values)] or [parts[0].values])
        answered = np.concatenate([part.answered for part in parts])
        if places is None:
            return cls(values, answered)
        positions = answered.cumsum() - 1
        return cls(values[positions[places[answered[places]]]], answered[places])


class Judge(NamedTuple):
    """A strategy, and each column's classes and their weights. The rows' values are not needed.

    `in_shares` asks for each class's share of the vote, in place of the prediction.
    """

    strategy: Strategy
    targets: list[Target]

    @property
    def classes(self) -> Any:
        """As `classes_`."""
        classes = [target.classes for target in self.targets]
        return classes[0] if len(classes) == 1 else classes

    def answer(self, entries: Entries, column: int, seating: Seating, in_shares: bool) -> Answers:
        neighbors = seating.weigh(seating.seat(entries), self.targets[column])
        return self.decide(neighbors, column, in_shares)

    def decide(self, neighbors: Neighborhoods, column: int, in_shares: bool) -> Answers:
        """What the strategy makes of those queries that have neighbours."""
        answered = neighbors.offsets[1:] > neighbors.offsets[:-1]
        if not answered.all():
            neighbors = replace(neighbors, offsets=np.unique(neighbors.offsets))
        decide = self._shares if in_shares else self._predictions
        return Answers(decide(neighbors, self.targets[column]), answered)

    def conclude(
        self, answers: list[Answers], fallbacks: list[Any], in_shares: bool
    ) -> list[np.ndarray]:
        """Each column, with labels in place of their numbers and the fallback where no row counts.

        In shares, a fallback is certain if it is a class, and else all the shares are zero.
        """
        columns = []
        for (values, answered), target, fallback in zip(
            answers, self.targets, fallbacks, strict=True
        ):
            if target.classes is not None and not in_shares:
                values = target.classes[values]
            if len(values) < len(answered):
                _require_fallback(fallback, answered)
                filler = _certainty(target, fallback) if in_shares else _like(values, fallback)
                values = _filled(values, answered, filler)
            columns.append(values)
        return columns

    def _predictions(self, neighbors: Neighborhoods, target: Target) -> np.ndarray:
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
            values.ndim == 1
            and values.dtype.kind in "iu"
            and 0 <= values.min() <= values.max() < len(target.classes)
        ):
            raise ValueError(
                f"The strategy {name} classifies, but returned {show(values.tolist())}. Return "
                "positions in classes_, like the targets that it is given."
            )
        return values

    def _shares(self, neighbors: Neighborhoods, target: Target) -> np.ndarray:
        if target.classes is None or not hasattr(self.strategy, "predict_proba"):
            raise ValueError(
                f"This model was fitted for the strategy {type(self.strategy).__name__}, which "
                "has no probabilities. Call fit again."
            )
        shape = len(neighbors), len(target.classes)
        if not len(neighbors):
            return np.empty(shape)
        shares = np.asarray(self.strategy.predict_proba(neighbors, shape[1]))
        if shares.shape != shape:
            raise ValueError(
                f"The strategy {type(self.strategy).__name__} returned probabilities of the shape "
                f"{shares.shape}. Return {shape}: a line for each query, a column for each class."
            )
        return shares


def _require_fallback(fallback: Any, answered: np.ndarray) -> None:
    if fallback is None:
        queries = np.flatnonzero(~answered)
        listed = ", ".join(map(str, queries[:10])) + (", ..." if len(queries) > 10 else "")
        raise ValueError(
            f"No stored row counts for {'query' if len(queries) == 1 else 'queries'} {listed}: "
            "none is within the radius, or has any weight. Set fallback to the prediction for "
            "such queries, or widen the radius."
        )


def _certainty(target: Target, fallback: Any) -> np.ndarray:
    assert target.classes is not None
    return np.array([label == fallback for label in target.classes.tolist()], np.float64)


def _like(values: np.ndarray, fallback: Any) -> np.ndarray:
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
