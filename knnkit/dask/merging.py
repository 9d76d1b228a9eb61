"""Join what shards find. A finding is `Entries` for each column of y, or one of row numbers."""

from collections.abc import Sequence
from math import inf

import numpy as np

from knnkit import ragged
from knnkit.dask._merge import merge_lists
from knnkit.search import Wanted
from knnkit.seats import Entries
from knnkit.targets import join_columns

Finding = list[Entries]


def merge_findings(wanted: Wanted, findings: list[Finding]) -> Finding:
    """What neighbouring shards found for the same queries, as one shard would have found it."""
    return [_merge(wanted, lists) for lists in zip(*findings, strict=True)]


def concatenate(batches: Sequence[Entries]) -> Entries:
    """The lists of the batches' queries, one after another."""
    if len(batches) == 1:
        return batches[0]
    counts = None
    if any(batch.counts is not None for batch in batches):
        ones = (np.ones(len(b.targets), np.intp) if b.counts is None else b.counts for b in batches)
        counts = np.concatenate(list(ones))
    return Entries(
        ragged.offsets_of(np.concatenate([ragged.lengths_of(batch.offsets) for batch in batches])),
        join_columns([batch.targets for batch in batches]),
        counts,
        np.concatenate([batch.distances for batch in batches]),
    )


def select(entries: Entries, offsets: np.ndarray, positions: slice | np.ndarray) -> Entries:
    counts = None if entries.counts is None else entries.counts[positions]
    return Entries(offsets, entries.targets[positions], counts, entries.distances[positions])


def _merge(wanted: Wanted, lists: Sequence[Entries]) -> Entries:
    entries, n_queries = concatenate(lists), len(lists[0].offsets) - 1
    starts = entries.offsets[np.arange(len(lists))[:, None] * n_queries + np.arange(n_queries + 1)]
    kept = merge_lists(starts, entries.distances, entries.counts, wanted.k or inf, wanted.ties)
    return select(entries, *kept)
