"""Count items over shards, and give every shard the same codes for them.

A query's item that one shard lacks still has the rarity that the other shards give it.
"""

from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from knnkit.records import Sets
from knnkit.sharding import Shards

Codes = dict[Hashable, int]


class SharedVocabulary:
    """The items of all the shards, and the code of each in one shard's own vocabulary."""

    def __init__(self, n_items: int, of_own: np.ndarray) -> None:
        self.n_items, self.of_own = n_items, of_own

    def __len__(self) -> int:
        return self.n_items


def count_items(shards: Shards) -> tuple[int, Counter[Hashable]]:
    """The number of rows, and for each item how many have it."""
    return shards.fold(_count, _add)  # type: ignore[no-any-return]


def recode_rows(rows: Sets, codes: Codes) -> Sets:
    vocabulary: Any = SharedVocabulary(len(codes), _translate(rows.vocabulary, codes))
    rows = rows.listed
    return Sets(vocabulary.of_own[rows.members], rows.offsets, vocabulary)


def recode_queries(queries: Sets, codes: Codes, stored: Any, as_stored: bool) -> Sets:
    """`as_stored` says that the queries have the shard's own codes, rather than their own."""
    known = stored.vocabulary.of_own if as_stored else np.empty(0, np.int32)
    others = _translate(queries.unseen if as_stored else queries.vocabulary, codes)
    queries = queries.listed
    members, is_known = queries.members.copy(), queries.members < len(known)
    members[is_known] = known[members[is_known]]
    members[~is_known] = others[members[~is_known] - len(known)]
    return Sets(members, queries.offsets, stored.vocabulary)


def _translate(items: Iterable[Hashable], codes: Codes) -> np.ndarray:
    """Items that no shard has are numbered on from the last."""
    translated = np.array([codes.get(item, -1) for item in items], np.int32)
    unseen = np.flatnonzero(translated < 0)
    translated[unseen] = len(codes) + np.arange(len(unseen))
    return translated


def _count(rows: Sets) -> tuple[int, Counter[Hashable]]:
    return len(rows), Counter(dict(zip(rows.vocabulary, rows.count_items().tolist(), strict=True)))


def _add(counts: list[tuple[int, Counter[Hashable]]]) -> tuple[int, Counter[Hashable]]:
    total = Counter[Hashable]()
    for _, each in counts:
        total.update(each)
    return sum(n_rows for n_rows, _ in counts), total
