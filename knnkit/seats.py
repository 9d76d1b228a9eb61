"""Decide which rows count for each query, and how much."""

from collections.abc import Callable
from math import inf
from typing import Any, NamedTuple

import numpy as np

from knnkit import ragged
from knnkit._tally import by_inverse_distance, share_seats
from knnkit.entries import Entries
from knnkit.groups import Groups
from knnkit.hits import Hits
from knnkit.search import Wanted
from knnkit.strategies import Neighborhoods
from knnkit.targets import Target


class Seating(NamedTuple):
    """The k seats (one for every hit, without k), how ties take them, and how they are weighted."""

    k: int | None
    shares_ties: bool
    weights: str | Callable[[np.ndarray], Any]
    radius: float = inf

    @property
    def wanted(self) -> Wanted:
        return Wanted(self.k, self.radius, self.shares_ties)

    @property
    def most_rows(self) -> int | None:
        """How many of the wanted rows can get a seat, unless all can."""
        return None if self.shares_ties else self.k

    @property
    def can_pool(self) -> bool:
        # Taking the first rows, or weighting by the user's function, tells a group's rows apart.
        return (self.shares_ties or self.k is None) and not callable(self.weights)

    def within_reach(self, hits: Hits, groups: Groups | None, leaves_one_out: bool) -> Hits:
        """A search finds k groups, but tied rows share seats only as far as the k-th row."""
        if groups is None or self.k is None or not self.shares_ties:
            return hits
        return hits.through(self.k + leaves_one_out, groups)

    def seat(self, entries: Entries) -> Neighborhoods:
        """The entries that get seats, weighted by those alone."""
        offsets, targets, counts, distances = entries
        offsets, seated, seats = share_seats(offsets, distances, counts, self.k or inf)
        if len(seated) < len(distances):
            targets, distances = targets.take(seated), distances.take(seated)
        return Neighborhoods(offsets, targets, seats, seats, distances)

    def weigh(self, seated: Neighborhoods, target: Target) -> Neighborhoods:
        """The rows that count. A query for which none does has an empty list."""
        if self.weights == "uniform" and target.class_weights is None:
            return seated
        weights = seated.seats
        if callable(self.weights):
            weights = weights * _by_function(self.weights, seated)
        elif self.weights == "distance":
            weights = by_inverse_distance(seated)
        if target.class_weights is not None:
            weights = weights * target.class_weights[seated.targets]
        return _counting(
            Neighborhoods(seated.offsets, seated.targets, weights, seated.seats, seated.distances)
        )


def _counting(neighbors: Neighborhoods) -> Neighborhoods:
    """Only the entries that have weight."""
    if neighbors.weights.all():
        return neighbors
    kept = np.flatnonzero(neighbors.weights)
    return Neighborhoods(
        kept.searchsorted(neighbors.offsets),
        neighbors.targets[kept],
        neighbors.weights[kept],
        neighbors.seats[kept],
        neighbors.distances[kept],
    )


def _by_function(function: Callable[[np.ndarray], Any], neighbors: Neighborhoods) -> np.ndarray:
    """As in scikit-learn, the function gets a matrix with a line for each query."""
    weights = np.empty(len(neighbors.distances))
    lengths = ragged.lengths_of(neighbors.offsets)
    for length in np.unique(lengths[lengths > 0]):
        entries = neighbors.offsets[:-1][lengths == length, None] + np.arange(length)
        given = np.asarray(function(neighbors.distances[entries]))
        if given.dtype.kind == "c":
            raise ValueError("The weights function returned complex numbers. Return real ones.")
        given = given.astype(np.float64, copy=False)
        if given.shape != entries.shape or not (given >= 0).all():
            found = f"the shape {given.shape}" if given.shape != entries.shape else given.min()
            raise ValueError(
                f"The weights function returned {found} for distances of shape {entries.shape}. "
                "Return a weight of zero or more for each distance."
            )
        # As with 1 / d at distance 0, infinite weights alone count.
        infinite = np.isinf(given)
        given = np.where(infinite.any(axis=1, keepdims=True), infinite, given)
        # A power of two rescales exactly, and keeps sums of huge or tiny weights in range.
        exponents = np.frexp(given.max(axis=1, keepdims=True))[1]
        weights[entries] = np.ldexp(given, np.where(abs(exponents) > 500, -exponents, 0))
    return weights
