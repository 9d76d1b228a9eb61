"""What may take seats: targets and distances, from one store or merged from several."""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

import numpy as np

from knnkit import ragged
from knnkit._merge import merge_lists
from knnkit.search import Wanted
from knnkit.targets import join_columns


class Entries(NamedTuple):
    """A list for each query, nearest first. An entry stands for `counts` rows, or else for one."""

    offsets: np.ndarray
    targets: np.ndarray
    counts: np.ndarray | None
    distances: np.ndarray

    @property
    def n_queries(self) -> int:
        return len(self.offsets) - 1

    @classmethod
    def concatenate(cls, batches: Sequence["Entries"]) -> "Entries":
        """The lists of the batches' queries, one after another."""
        if len(batches) == 1:
            return batches[0]
        is_pooled = any(batch.counts is not None for batch in batches)
        return cls(
            ragged.joined([batch.offsets for batch in batches]),
            join_columns([batch.targets for batch in batches]),
            np.concatenate([batch.row_counts() for batch in batches]) if is_pooled else None,
            np.concatenate([batch.distances for batch in batches]),
        )

    @classmethod
    def merge(cls, parts: Sequence["Entries"], wanted: Wanted) -> "Entries":
        """One list for each query, from its lists among consecutive runs of the rows."""
        whole, n_queries = cls.concatenate(parts), parts[0].n_queries
        places = np.arange(len(parts))[:, None] * n_queries + np.arange(n_queries + 1)
        starts, k = whole.offsets[places], wanted.k or inf
        return whole._at(*merge_lists(starts, whole.distances, whole.counts, k, wanted.ties))

    def take(self, queries: slice | np.ndarray) -> "Entries":
        return self._at(*ragged.select(self.offsets, queries))

    def row_counts(self) -> np.ndarray:
        return np.ones(len(self.targets), np.intp) if self.counts is None else self.counts

    def _at(self, offsets: np.ndarray, positions: slice | np.ndarray) -> "Entries":
        counts = None if self.counts is None else self.counts[positions]
        return Entries(offsets, self.targets[positions], counts, self.distances[positions])
