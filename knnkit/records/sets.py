"""Sets of items, given as Python collections or as rows of flags."""

from collections.abc import Collection, Hashable, Iterator, Sequence, Set
from itertools import repeat
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse

from knnkit import limits, ragged
from knnkit._groups import number_rows
from knnkit.records._cells import types_of
from knnkit.records._sets import code_items, inconsistent, list_bits
from knnkit.records.base import Records
from knnkit.records.cells import NUMBER_TYPES, is_missing, place, show, unusable
from knnkit.records.flags import are_flags, is_unusable, read_flags
from knnkit.records.tables import Table, as_list, as_table, check_batch, check_width

CODES_AT_ONCE = 1 << 18
WIDEST_PLAIN_MATRIX = 1 << 20  # In a wider sparse matrix, only the columns in use get codes.


class Sets(Records):
    """Sets of codes. An item's code is its place in the vocabulary, or after that in `unseen`.

    `members` holds each set's distinct int32 codes, in any order, from its offset on. Dense
    flags have no offsets, and `members` is a matrix of uint64 with a bit for each code.
    """

    width: int | None = None  # The number of columns, if the sets were read from flags.
    unseen: Sequence[Hashable] = ()  # The items of queries that the stored rows lack.

    def __init__(self, members: np.ndarray, offsets: Any, vocabulary: Collection[Any]) -> None:
        self.members, self.offsets, self.vocabulary = members, offsets, vocabulary

    @classmethod
    def _read(cls, X: Any) -> Self:
        rows = _rows_or_matrix(X)
        if isinstance(rows, list) and not are_flags(rows):
            return cls(*_code_rows(rows, X))
        sets = cls._from_flags(rows)
        # Bits are quicker to read and to score, and worth up to four times the memory of codes.
        firsts = sets.take(slice(0, len(sets) // 16))  # Often these alone hold enough.
        is_sparse = all(16 * some.sizes.sum() < sets.nbytes for some in (firsts, sets))
        return sets.listed if is_sparse else sets

    def _read_queries(self, X: Any) -> "Sets":
        rows = _rows_or_matrix(X)
        if isinstance(rows, list) and not rows:
            return self.take(slice(0, 0))
        if self.width is not None:
            queries = self._from_flags(rows)
            check_width(queries.width or 0, self.width)
        elif isinstance(rows, list):
            queries = type(self)(*_code_rows(rows, X))
        else:
            raise TypeError("X is a matrix, but the stored rows are sets of items. Pass sets.")
        return queries if isinstance(self.vocabulary, range) else queries._recoded(self.vocabulary)

    @classmethod
    def _from_flags(cls, X: Any) -> Self:
        members, offsets, width = read_flags(X)
        sets = cls(members, offsets, range(width))
        if width > WIDEST_PLAIN_MATRIX:
            sets = sets.listed
            columns, sets.members = np.unique(sets.members, return_inverse=True)
            limits.check_distinct(len(columns))
            sets.vocabulary = {column: code for code, column in enumerate(columns.tolist())}
        if sets.offsets is not None:
            sets.members = sets.members.astype(np.int32, copy=False)
        sets.width = width
        return sets

    def _recoded(self, vocabulary: Any) -> Self:
        """The same sets in the codes of the stored rows."""
        items = list(self.vocabulary)
        codes = np.fromiter(map(vocabulary.get, items, repeat(-1)), np.int32, len(items))
        places = (codes < 0).nonzero()[0]
        codes[places] = np.arange(len(vocabulary), len(vocabulary) + len(places))
        in_order = np.sort(codes)
        if (in_order[1:] == in_order[:-1]).any():
            raise inconsistent()
        sets = self._with(codes[self.members], self.offsets)
        sets.vocabulary, sets.unseen = vocabulary, [items[place] for place in places.tolist()]
        return sets

    def _with(self, members: np.ndarray, offsets: np.ndarray | None) -> Self:
        sets = type(self)(members, offsets, self.vocabulary)
        sets.width, sets.unseen = self.width, self.unseen
        return sets

    def _take(self, rows: slice | np.ndarray) -> Self:
        if self.offsets is None:
            return self._with(self.members[rows], None)
        offsets, positions = ragged.select(self.offsets, rows)
        return self._with(self.members[positions], offsets)

    def __len__(self) -> int:
        return len(self.members) if self.offsets is None else len(self.offsets) - 1

    @property
    def listed(self) -> Self:
        """The same sets as lists of codes."""
        if self.offsets is not None:
            return self
        offsets = ragged.offsets_of(self.sizes)
        return self._with(list_bits(self.members, offsets), offsets)

    @property
    def sizes(self) -> np.ndarray:
        if self.offsets is None:
            return np.asarray(np.bitwise_count(self.members).sum(axis=1, dtype=np.intp))
        return ragged.lengths_of(self.offsets)

    def count_items(self) -> np.ndarray:
        """For each item of the vocabulary, how many of these stored sets have it."""
        counts = np.zeros(len(self.vocabulary), np.intp)
        for block in self._listed_blocks():
            counts += np.bincount(block.members, minlength=len(counts))
        return counts

    def weigh(self, weights: np.ndarray) -> np.ndarray:
        """Each set's total of its items' weights."""
        totals = np.zeros(len(self))
        totals[self.sizes > 0] = np.concatenate(
            [
                np.add.reduceat(weights.take(block.members), block.offsets[:-1][block.sizes > 0])
                for block in self._listed_blocks()
            ]
        )
        return totals

    def _listed_blocks(self) -> Iterator[Self]:
        budget = max(CODES_AT_ONCE, len(self.vocabulary))
        for rows in ragged.batches(ragged.offsets_of(self.sizes), budget):
            yield self._take(rows).listed

    def to_python(self) -> list[set[Any]]:
        """Flags give the names, or else the numbers, of their columns."""
        items: list[Any] = [*self.vocabulary, *self.unseen]
        if self.width is not None and self.names is not None:
            items = [self.names[column] for column in items]
        listed = self.listed
        rows = ragged.split(listed.offsets, listed.members)
        return [{items[code] for code in row.tolist()} for row in rows]

    def number(self) -> np.ndarray:
        if self.offsets is None:
            return number_rows(self.members, None)[0]
        in_order = np.sort(ragged.owners(self.offsets) << 32 | self.members).astype(np.int32)
        return number_rows(in_order, self.offsets)[0]

    @property
    def nbytes(self) -> int:
        return self.members.nbytes + (0 if self.offsets is None else self.offsets.nbytes)

    @property
    def n_columns(self) -> int | None:
        return super().n_columns if self.width is None else self.width


def _rows_or_matrix(X: Any) -> Any:
    """A list of records, or else X itself if it is a matrix that can only be flags."""
    check_batch(X)
    if issparse(X) or (isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype != object):
        return X
    if isinstance(X, Table) or getattr(X, "ndim", 1) == 2:
        table = as_table(X)
        if table is None or table.width != 1:
            return X
        rows = as_list(table, "sets")
        first = next((cell for cell in rows if not is_missing(cell)), None)
        return X if isinstance(first, NUMBER_TYPES) else rows
    rows = list(as_list(X, "sets"))
    # A table of one column, as nested lists.
    is_nested = all(
        isinstance(row, list | tuple) and len(row) == 1 and isinstance(row[0], Set | list)
        for row in rows
    )
    return [row[0] for row in rows] if is_nested else rows


def _code_rows(rows: list[Any], X: Any) -> tuple[np.ndarray, np.ndarray, dict[Hashable, int]]:
    column = X.labels[0] if isinstance(X, Table) else None
    if not types_of(rows) <= {set, frozenset, list, tuple}:
        rows = [_collection(record, row, column) for row, record in enumerate(rows)]
    try:
        codes, offsets, vocabulary = code_items(rows)
    except TypeError:
        _check_items(rows, column)
        raise
    if not types_of(vocabulary) <= {str, int} and any(map(is_unusable, vocabulary)):
        _check_items(rows, column)
    return codes, offsets, vocabulary


def _collection(record: Any, row: int, column: Hashable | None) -> Any:
    if isinstance(record, Set | list | tuple | range):
        return record
    if getattr(record, "ndim", 1) == 1 and hasattr(record, "__array__"):
        return np.asanyarray(record).tolist()
    if is_missing(record):
        raise unusable(record, row, column)
    raise TypeError(
        f"The metric compares sets, but X has {show(record)} at {place(row, column)}. "
        "Pass a set or a list of items for each row."
    )


def _check_items(rows: list[Any], column: Hashable | None) -> None:
    for row, items in enumerate(rows):
        for item in items:
            if is_unusable(item):
                raise unusable(item, row, column) from None
            try:
                hash(item)
            except TypeError:
                raise TypeError(
                    f"X has the item {show(item)} at {place(row, column)}, which is not hashable. "
                    "Use items such as strings, numbers and tuples."
                ) from None
