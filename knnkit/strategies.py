"""Turn the neighbours of each query, and their weights, into a prediction."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from knnkit import ragged
from knnkit._groups import number_rows
from knnkit._tally import count_votes, means_of_others, weighted_medians
from knnkit.groups import Groups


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


class Pool(NamedTuple):
    """Each group's rows as fewer entries, each standing for `counts` rows with one target."""

    offsets: np.ndarray
    targets: np.ndarray
    counts: np.ndarray
    entry_of_row: np.ndarray
    target_without_row: np.ndarray | None = None  # If leaving a row out changes its entry's.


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

    def predict(self, neighbors: Neighborhoods) -> Any:
        """One prediction for each query. It may be called from several threads at once."""
        raise TypeError(f"The strategy {type(self).__name__} must define predict(neighbors).")

    def pool(self, targets: np.ndarray, groups: Groups) -> Pool | None:
        """A shorter form of the groups that predicts the same, or None to be given every row."""
        return None


class Vote(Strategy):
    """The class with the most weight."""

    classifies = True

    def predict(self, neighbors: Neighborhoods) -> np.ndarray:
        return count_votes(neighbors, neighbors.targets.max(initial=0) + 1, None)

    def predict_proba(self, neighbors: Neighborhoods, n_classes: int) -> np.ndarray:
        probabilities = np.zeros((len(neighbors), n_classes))
        count_votes(neighbors, n_classes, probabilities)
        return probabilities

    def pool(self, targets: np.ndarray, groups: Groups) -> Pool:
        return _pool_equal_targets(targets, groups)


class Mean(Strategy):
    """The weighted mean."""

    needs_numbers = True

    def predict(self, neighbors: Neighborhoods) -> np.ndarray:
        return _means(neighbors.targets, neighbors.weights, neighbors.offsets)

    def pool(self, targets: np.ndarray, groups: Groups) -> Pool:
        grouped = targets[groups.rows]
        means = _means(grouped, np.ones(len(grouped)), groups.offsets)
        without_row = np.empty(len(targets))
        without_row[groups.rows] = means_of_others(groups.offsets, grouped)
        sizes = ragged.lengths_of(groups.offsets)
        return Pool(np.arange(len(means) + 1), means, sizes, groups.of_row, without_row)


class Median(Strategy):
    """The weighted median; where the weight splits in half, the mean of the two middle values."""

    needs_numbers = True

    def predict(self, neighbors: Neighborhoods) -> np.ndarray:
        order = np.lexsort((neighbors.targets, ragged.owners(neighbors.offsets)))
        return weighted_medians(
            neighbors.offsets, neighbors.targets[order], neighbors.weights[order]
        )

    def pool(self, targets: np.ndarray, groups: Groups) -> Pool:
        return _pool_equal_targets(targets, groups)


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


def _means(values: np.ndarray, weights: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    starts = offsets[:-1]
    totals = np.add.reduceat(weights, starts)
    with np.errstate(over="ignore", invalid="ignore"):
        means = np.add.reduceat(values * weights, starts) / totals
    overflowed = ~np.isfinite(means)
    if overflowed.any():
        shares = weights / totals.repeat(ragged.lengths_of(offsets))
        means[overflowed] = np.add.reduceat(values * shares, starts)[overflowed]
    return means


def _pool_equal_targets(targets: np.ndarray, groups: Groups) -> Pool:
    pairs = np.column_stack([groups.of_row, targets])[groups.rows]
    entries, firsts = number_rows(pairs, None)
    entry_of_row = np.empty_like(entries)
    entry_of_row[groups.rows] = entries
    offsets = firsts.searchsorted(groups.offsets)
    return Pool(offsets, targets[groups.rows[firsts]], np.bincount(entries), entry_of_row)
