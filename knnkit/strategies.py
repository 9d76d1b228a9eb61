"""Turn the neighbours of each query, and their weights, into a prediction."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from sklearn.base import BaseEstimator

from knnkit import ragged
from knnkit._tally import count_votes, weighted_medians


@dataclass(frozen=True)
class Neighborhoods:
    """The rows that count for a batch of queries, nearest first, in flat arrays.

    Query q has the entries from `offsets[q]` up to `offsets[q + 1]`, and at least one. Every
    weight is positive, and already includes the row's seats and class weight.
    """

    offsets: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    seats: np.ndarray
    distances: np.ndarray

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each query's targets and weights."""
        targets = ragged.split(self.offsets, self.targets)
        return zip(targets, ragged.split(self.offsets, self.weights), strict=True)


class Strategy(BaseEstimator):
    """How neighbours make a prediction. A subclass defines `predict`.

    >>> class Largest(Strategy):
    ...     def predict(self, neighbors):
    ...         return [targets.max() for targets, weights in neighbors]
    >>> from knnkit import Neighbors
    >>> Neighbors(n_neighbors=2, strategy=Largest()).fit([[0], [1], [9]], [5, 7, 90]).predict([[0]])
    array([7])
    """

    # A strategy that classifies gets and returns positions in `classes_`, not the labels.
    classifies = False
    needs_numbers = False  # Whether targets must be numbers, which it then gets as float64.
    # Whether equally distant rows may come as one entry for each target, or as one for their mean.
    pools_by: Literal["target", "mean"] | None = None

    def predict(self, neighbors: Neighborhoods) -> Any:
        """One prediction for each query. It may be called from several threads at once."""
        raise TypeError(f"The strategy {type(self).__name__} must define predict(neighbors).")


class Vote(Strategy):
    """The class with the most weight."""

    classifies = True
    pools_by = "target"

    def predict(self, neighbors: Neighborhoods) -> np.ndarray:
        return count_votes(neighbors)

    def predict_proba(self, neighbors: Neighborhoods, n_classes: int) -> np.ndarray:
        probabilities = np.zeros((len(neighbors), n_classes))
        count_votes(neighbors, probabilities)
        return probabilities


class Mean(Strategy):
    """The weighted mean."""

    needs_numbers = True
    pools_by = "mean"

    def predict(self, neighbors: Neighborhoods) -> np.ndarray:
        return weighted_means(neighbors.targets, neighbors.weights, neighbors.offsets)


class Median(Strategy):
    """The weighted median; where the weight splits in half, the mean of the two middle values."""

    needs_numbers = True
    pools_by = "target"

    def predict(self, neighbors: Neighborhoods) -> np.ndarray:
        return weighted_medians(neighbors)


BY_NAME: dict[str | None, Strategy] = {
    None: Vote(),
    "vote": Vote(),
    "mean": Mean(),
    "median": Median(),
}


def find_strategy(specification: Any) -> Strategy | None:
    """The strategy that a `strategy` parameter stands for, if it stands for one."""
    if isinstance(specification, Strategy):
        return specification
    return BY_NAME.get(specification) if isinstance(specification, str | None) else None


def weighted_means(values: np.ndarray, weights: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    starts = offsets[:-1]
    totals = np.add.reduceat(weights, starts)
    with np.errstate(over="ignore", invalid="ignore"):
        means = np.add.reduceat(values * weights, starts) / totals
    overflowed = ~np.isfinite(means)
    if overflowed.any():
        shares = weights / totals.repeat(ragged.lengths_of(offsets))
        means[overflowed] = np.add.reduceat(values * shares, starts)[overflowed]
    return means
