"""Many equally distant rows as a few entries that predict the same.

That is done for each group of identical rows, and for the rest: the rows that a search left out
because they are all at the metric's ceiling, the greatest distance that it has.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from math import inf
from typing import NamedTuple

import numpy as np

from knnkit import ragged
from knnkit._groups import number_rows
from knnkit._tally import means_of_others
from knnkit.caching import cached_property
from knnkit.entries import Entries
from knnkit.groups import Groups
from knnkit.hits import HIT_BUDGET, Hits
from knnkit.search import Wanted
from knnkit.strategies import weighted_means


class Pool(NamedTuple):
    """Each group's rows as fewer entries, each standing for `counts` rows with one target."""

    offsets: np.ndarray
    targets: np.ndarray
    counts: np.ndarray
    entry_of_row: np.ndarray
    target_without_row: np.ndarray | None = None  # If leaving a row out changes its entry's.


class Pools(ABC):
    """The pooled forms of one column of y, each made on first need."""

    def __init__(self, targets: np.ndarray, groups: Groups | None) -> None:
        self.targets, self.groups = targets, groups

    def of_groups(self, hits: Hits, own_rows: np.ndarray | None) -> Iterator[Entries]:
        """The entries of the groups that were hit, some queries at a time."""
        pool = self._group_pool
        for queries, found in hits.expand(pool.offsets):
            targets, counts = pool.targets[found.groups], pool.counts[found.groups]
            if own_rows is not None:
                rows = found.per_entry(own_rows[queries])
                own = found.groups == pool.entry_of_row[rows]
                counts -= own
                if pool.target_without_row is not None:
                    targets[own] = pool.target_without_row[rows[own]]
            yield Entries(found.offsets, targets, counts, found.distances)

    def with_rest(
        self, near: Entries, own_rows: np.ndarray | None, k: int | None, ceiling: float
    ) -> Iterator[Entries]:
        """Where the rows below the ceiling are fewer than k, add all the others at the ceiling."""
        n_rows = near.offsets
        if near.counts is not None:
            n_rows = ragged.offsets_of(near.counts)[n_rows]
        is_short = ragged.lengths_of(n_rows) < (k or inf)
        if not is_short.any():
            yield near
            return
        added = ragged.offsets_of(is_short) * self._rest_size
        for some in ragged.batches(near.offsets + added, HIT_BUDGET):
            short = np.flatnonzero(is_short[some]) + some.start
            own = None if own_rows is None else own_rows[short]
            targets, counts = self._rest(near.take(short), own)
            offsets, _ = ragged.select(added, some)
            rest = Entries(offsets, targets, counts, np.full(len(targets), ceiling))
            yield Entries.merge([near.take(some), rest], Wanted(None))

    @cached_property
    def _group_pool(self) -> Pool:
        assert self.groups is not None
        return self._pool(self.groups)

    @abstractmethod
    def _pool(self, groups: Groups) -> Pool: ...

    @property
    @abstractmethod
    def _rest_size(self) -> int:
        """The entries that stand for the rest of one query."""

    @abstractmethod
    def _rest(self, near: Entries, own_rows: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """The targets and counts of all the rows but each query's near ones and its own."""


class EqualTargets(Pools):
    """An entry for each distinct target."""

    def _pool(self, groups: Groups) -> Pool:
        pairs = np.column_stack([groups.of_row, self.targets])[groups.rows]
        entries, firsts = number_rows(pairs, None)
        entry_of_row = np.empty_like(entries)
        entry_of_row[groups.rows] = entries
        offsets = firsts.searchsorted(groups.offsets)
        return Pool(offsets, self.targets[groups.rows[firsts]], np.bincount(entries), entry_of_row)

    @cached_property
    def _totals(self) -> tuple[np.ndarray, np.ndarray]:
        return np.unique(self.targets, return_counts=True)

    @property
    def _rest_size(self) -> int:
        return len(self._totals[0])

    def _rest(self, near: Entries, own_rows: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        values, totals = self._totals
        counts = np.tile(totals, (near.n_queries, 1))
        cells = ragged.owners(near.offsets), values.searchsorted(near.targets)
        np.subtract.at(counts, cells, near.row_counts())
        if own_rows is not None:
            counts[np.arange(len(counts)), values.searchsorted(self.targets[own_rows])] -= 1
        return np.tile(values, near.n_queries), counts.ravel()


class Means(Pools):
    """One entry, with the mean of the targets."""

    _rest_size = 1

    def _pool(self, groups: Groups) -> Pool:
        grouped = self.targets[groups.rows]
        means = weighted_means(grouped, np.ones(len(grouped)), groups.offsets)
        without_row = np.empty(len(grouped))
        without_row[groups.rows] = means_of_others(groups.offsets, grouped)
        sizes = ragged.lengths_of(groups.offsets)
        return Pool(np.arange(len(means) + 1), means, sizes, groups.of_row, without_row)

    @cached_property
    def _whole_pool(self) -> Pool:
        return self._pool(Groups.from_numbers(np.zeros(len(self.targets), np.int32)))

    def _rest(self, near: Entries, own_rows: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        whole, n_queries = self._whole_pool, near.n_queries
        assert whole.target_without_row is not None
        own_left_out = own_rows is not None
        means = whole.target_without_row[own_rows] if own_left_out else whole.targets
        means = np.broadcast_to(means, n_queries)
        queries, counts = ragged.owners(near.offsets), near.row_counts()
        n_near = np.bincount(queries, counts, n_queries).astype(np.intp)
        n_rest = len(self.targets) - own_left_out - n_near
        # What cancels here is small beside the near rows, which weigh at least as much as the rest.
        # Scaling by the count of all the rows keeps the sums within range.
        shares = counts / len(self.targets) / 2
        excess = np.bincount(queries, shares * near.targets - shares * means[queries], n_queries)
        return 2 * (means / 2 - excess * (len(self.targets) / n_rest.clip(1))), n_rest


BY_NAME: dict[str, type[Pools]] = {"target": EqualTargets, "mean": Means}
