"""Sets of items, given as Python collections or as rows of flags."""

from collections.abc import Collection, Hashable, Iterator, Sequence, Set
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse

from knnkit import ragged
from knnkit._groups import number_rows
from knnkit.records._sets import code_items, list_bits
from knnkit.records.base import Records
from knnkit.records.cells import NUMBER_TYPES, is_infinite, is_missing, place, show, unusable
from knnkit.records.sparse import locate, no_columns, read_sparse
from knnkit.records.tables import ROW_TYPES, Table, as_list, as_table, check_batch, check_width

CELLS_AT_ONCE = 1 << 18
WIDEST_PLAIN_MATRIX = 1 << 20  # In a wider sparse matrix, only the columns in use get codes.


class Sets(Records):
    """Sets of codes. An item's code is its place in the vocabulary, or after that in `unseen`.

    `members` holds each set's distinct int32 codes, in any order, from its offset on. Where
    that would be larger, there are no offsets, and it is a matrix of uint64 with a bit a code.
    """

    width: int | None = None  # The number of columns, if the sets were read from flags.
    unseen: Sequence[Hashable] = ()  # The items of queries that the stored rows lack.

    def __init__(self, members: np.ndarray, offsets: Any, vocabulary: Collection[Any]) -> None:
        self.members, self.offsets, self.vocabulary = members, offsets, vocabulary

    @classmethod
    def _read(cls, X: Any) -> Self:
        rows = _rows_or_matrix(X)
        if isinstance(rows, list) and not _are_flags(rows):
            return cls(*_code_rows(rows, X))
        return cls._from_flags(rows)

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
        if issparse(X):
            matrix = read_sparse(X)
            if len(others := np.flatnonzero(matrix.data != 1)):
                raise _not_a_flag(matrix.data[others[0]], *locate(matrix, others[0]))
            width, members, offsets = matrix.shape[1], matrix.indices, matrix.indptr.astype(np.intp)
        else:
            width, members = _pack_flags(X)
            offsets = None
        sets = cls(members, offsets, range(width))
        if offsets is None and (width > WIDEST_PLAIN_MATRIX or 4 * sets.sizes.sum() < sets.nbytes):
            sets = sets.listed
        if width > WIDEST_PLAIN_MATRIX:
            columns, sets.members = np.unique(sets.members, return_inverse=True)
            sets.vocabulary = {column: code for code, column in enumerate(columns.tolist())}
        if sets.offsets is not None:
            sets.members = sets.members.astype(np.int32, copy=False)
        sets.width = width
        return sets

    def _recoded(self, vocabulary: Any) -> Self:
        """The same sets in the codes of the stored rows."""
        codes, unseen = [], list[Hashable]()
        for item in self.vocabulary:
            if (code := vocabulary.get(item)) is None:
                code = len(vocabulary) + len(unseen)
                unseen.append(item)
            codes.append(code)
        sets = self._with(np.array(codes, np.int32)[self.members], self.offsets)
        sets.vocabulary, sets.unseen = vocabulary, unseen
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
        budget = max(CELLS_AT_ONCE, len(self.vocabulary))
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
    """A list of records; or, for what can only be flags, a sparse matrix or a `Table`."""
    check_batch(X)
    if issparse(X):
        return X
    if isinstance(X, Table) or getattr(X, "ndim", 1) == 2:
        table = as_table(X)
        assert table is not None
        if len(table.labels) != 1:
            return table
        rows = as_list(table, "sets")
        return table if rows and isinstance(rows[0], NUMBER_TYPES) and rows[0] == rows[0] else rows
    rows = list(as_list(X, "sets"))
    # A table of one column, as nested lists.
    is_nested = all(
        isinstance(row, list | tuple) and len(row) == 1 and isinstance(row[0], Set | list)
        for row in rows
    )
    return [row[0] for row in rows] if is_nested else rows


def _are_flags(rows: list[Any]) -> bool:
    """Whether the records are equally long rows of 0 and 1."""
    if not rows or not all(_is_row(row) and len(row) == len(rows[0]) > 0 for row in rows):
        return False
    try:
        cells = (row.tolist() if isinstance(row, np.ndarray) else row for row in rows)
        return all(map({0, 1}.issuperset, cells))
    except TypeError:
        return False


def _is_row(record: Any) -> bool:
    return isinstance(record, ROW_TYPES) and getattr(record, "ndim", 1) == 1


def _code_rows(rows: list[Any], X: Any) -> tuple[np.ndarray, np.ndarray, dict[Hashable, int]]:
    column = X.labels[0] if isinstance(X, Table) else None
    if not set(map(type, rows)) <= {set, frozenset, list, tuple}:
        rows = [_collection(record, row, column) for row, record in enumerate(rows)]
    try:
        codes, offsets, vocabulary = code_items(rows)
    except TypeError:
        _check_items(rows, column)
        raise
    if not set(map(type, vocabulary)) <= {str, int} and any(map(_is_unusable, vocabulary)):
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


def _is_unusable(item: Any) -> bool:
    return is_missing(item) or is_infinite(item)


def _check_items(rows: list[Any], column: Hashable | None) -> None:
    for row, items in enumerate(rows):
        for item in items:
            if _is_unusable(item):
                raise unusable(item, row, column) from None
            try:
                hash(item)
            except TypeError:
                raise TypeError(
                    f"X has the item {show(item)} at {place(row, column)}, which is not hashable. "
                    "Use items such as strings, numbers and tuples."
                ) from None


def _pack_flags(X: list[Any] | Table) -> tuple[int, np.ndarray]:
    """The number of columns, and a matrix of uint64 with a bit for each."""
    if isinstance(X, Table):
        table = X
    else:
        for row, record in enumerate(X):
            if is_missing(record):
                raise unusable(record, row)
            if not _is_row(record) or len(record) != len(X[0]):
                raise ValueError(
                    f"The stored rows are flags, but row {row} of X is {show(record)}. Pass "
                    "equally long rows of 0 and 1, or fit on sets."
                )
        table = Table(np.array(X), None) if _are_flags(X) else as_table(X)  # type: ignore[assignment]
    cells = table.to_array()
    n_rows, width = cells.shape
    if not width:
        raise no_columns(cells.shape)
    packed = np.zeros((n_rows, 8 * -(-width // 64)), np.uint8)
    step = 1 + CELLS_AT_ONCE // width
    for start in range(0, n_rows, step):
        flags = _as_flags(cells[start : start + step], start, table.labels)
        packed[start : start + step, : -(-width // 8)] = np.packbits(flags, 1, "little")
    return width, packed.view("<u8")


def _as_flags(cells: np.ndarray, first_row: int, labels: Sequence[Hashable]) -> np.ndarray:
    if cells.dtype == bool:
        return cells
    if cells.dtype.kind in "iuf" and np.array_equal(flags := cells == 1, cells):
        return np.asarray(flags)
    for (row, column), cell in np.ndenumerate(cells):
        if _is_unusable(cell):
            raise unusable(cell, first_row + row, labels[column])
        if not (isinstance(cell, NUMBER_TYPES) and cell in (0, 1)):
            raise _not_a_flag(cell, first_row + row, labels[column])
    return cells.astype(bool)


def _not_a_flag(cell: Any, row: int, column: Hashable) -> ValueError:
    return ValueError(
        f"A matrix is read as flags, but X has {show(cell)} at {place(row, column)}. To compare "
        "rows by the items in them, pass sets, such as [set(row) for row in X]."
    )
