"""The one result of every search, and the functions of it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from knnkit import ragged
from knnkit.groups import Groups

HIT_BUDGET = 1 << 20  # Hits that one thread holds at a time, unless a single query has more.


class Hits(NamedTuple):
    """For each query, a list of (group, distance) in order of distance, then group.

    Query q has the entries from `offsets[q]` up to `offsets[q + 1]`. Where a model has no
    groups, and after `rows`, each row is its own group.
    """

    offsets: np.ndarray
    groups: np.ndarray
    distances: np.ndarray

    @property
    def n_queries(self) -> int:
        return len(self.offsets) - 1

    @classmethod
    def concatenate(cls, batches: Sequence["Hits"]) -> "Hits":
        """The hits of several batches of queries, one after another."""
        if len(batches) == 1:
            return batches[0]
        return cls(
            ragged.joined([batch.offsets for batch in batches]),
            np.concatenate([batch.groups for batch in batches]),
            np.concatenate([batch.distances for batch in batches]),
        )

    @classmethod
    def merge(cls, parts: Sequence["Hits"]) -> "Hits":
        """The hits of the same queries among different groups, as one list for each query."""
        queries = np.concatenate([ragged.owners(part.offsets) for part in parts])
        groups = np.concatenate([part.groups for part in parts])
        distances = np.concatenate([part.distances for part in parts])
        order = np.lexsort((groups, distances, queries))
        return cls(np.sum([part.offsets for part in parts], 0), groups[order], distances[order])

    def take(self, queries: slice | np.ndarray) -> "Hits":
        offsets, entries = ragged.select(self.offsets, queries)
        return Hits(offsets, self.groups[entries], self.distances[entries])

    def keep(self, kept: np.ndarray) -> "Hits":
        """Only the entries that the mask marks."""
        offsets = ragged.offsets_of(kept)[self.offsets]
        return Hits(offsets, self.groups[kept], self.distances[kept])

    def first(self, k: int | None) -> "Hits":
        """At most k entries for each query."""
        if k is None or len(self.groups) <= k:
            return self
        lengths = ragged.lengths_of(self.offsets)
        if lengths.max() <= k:
            return self
        offsets, entries = ragged.spans(self.offsets[:-1], np.minimum(lengths, k))
        return Hits(offsets, self.groups[entries], self.distances[entries])

    def through(self, k: int, groups: Groups | None) -> "Hits":
        """Only the groups that are as near as the k-th row."""
        if not len(self.groups):
            return self
        sizes = np.ones(len(self.groups), np.intp) if groups is None else self.sizes(groups.offsets)
        before = ragged.offsets_of(sizes)
        kth = np.minimum(before.searchsorted(before[self.offsets[:-1]] + k), self.offsets[1:]) - 1
        return self.keep(self.distances <= self.per_entry(self.distances[kth]))

    def per_entry(self, values: np.ndarray) -> np.ndarray:
        """One value for each query, repeated for each of its entries."""
        return values.repeat(ragged.lengths_of(self.offsets))

    def sizes(self, parts: np.ndarray, at_most: int | None = None) -> np.ndarray:
        """How many parts each entry's group has, given the offsets of the groups' parts."""
        sizes = parts[self.groups + 1] - parts[self.groups]
        return sizes if at_most is None else np.minimum(sizes, at_most)

    def row_offsets(self, groups: Groups | None) -> np.ndarray:
        """The offsets that the lists would have if they held every row of their groups."""
        if groups is None:
            return self.offsets
        return ragged.offsets_of(self.sizes(groups.offsets))[self.offsets]

    def expand(
        self, parts: np.ndarray, at_most: int | None = None
    ) -> Iterator[tuple[slice, "Hits"]]:
        """Replace each group by the positions of its first parts, some queries at a time."""
        sizes = self.sizes(parts, at_most)
        for queries in ragged.batches(ragged.offsets_of(sizes)[self.offsets], HIT_BUDGET):
            offsets, entries = ragged.select(self.offsets, queries)
            ends, positions = ragged.spans(parts[self.groups[entries]], sizes[entries])
            yield (
                queries,
                Hits(ends[offsets], positions, self.distances[entries].repeat(sizes[entries])),
            )

    def rows(
        self, groups: Groups | None, k: int | None, own_rows: np.ndarray | None
    ) -> Iterator["Hits"]:
        """Each query's first k rows by distance, then row, less its own; some queries at a time."""
        if groups is None or not len(self.groups):
            yield self._without(own_rows).first(k)
            return
        needed = None if k is None else k + (own_rows is not None)
        hits = self if needed is None else self.through(needed, groups)
        for queries, (offsets, positions, distances) in hits.expand(groups.offsets, needed):
            # Rows of equally distant groups interleave: sort by (run of one distance, row).
            starts_run = np.zeros(len(distances) + 1, bool)
            starts_run[1:-1] = distances[1:] != distances[:-1]
            starts_run[offsets] = True
            keys = starts_run[:-1].cumsum() << 32 | groups.rows[positions]
            rows = Hits(offsets, np.sort(keys) & 0xFFFFFFFF, distances)
            yield rows._without(None if own_rows is None else own_rows[queries]).first(k)

    def _without(self, own_rows: np.ndarray | None) -> "Hits":
        return self if own_rows is None else self.keep(self.groups != self.per_entry(own_rows))
