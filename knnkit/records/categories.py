"""Rows of categories, which are equal or not."""

from collections.abc import Hashable
from itertools import count, repeat
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse

from knnkit import limits
from knnkit._groups import number_rows
from knnkit.records._cells import types_of
from knnkit.records.base import Records
from knnkit.records.cells import is_missing, place, show
from knnkit.records.flags import read_flags
from knnkit.records.kinds import kind_of
from knnkit.records.strings import Strings
from knnkit.records.tables import ROW_TYPES, Table, as_list, as_table, check_width
from knnkit.records.times import TIME_TYPES, plain_time

Vocabulary = dict[Hashable, int]

SMALL_NUMBERS = 255  # Whole numbers below this can serve as their own codes, in one byte.
FEWEST_PACKED = 8  # Columns of flags. Fewer take less room as bytes.
OWN_CODES: Vocabulary = {number: number for number in range(SMALL_NUMBERS)}


class Categories(Records):
    """A matrix of codes, and for each column the code of each value. Missing values are None.

    In queries, a value that was never stored has the largest code that the matrix can hold.
    `cells` is that matrix or, if it is of uint64, a bit for each code of an array of flags.
    """

    def __init__(self, cells: np.ndarray, vocabularies: list[Vocabulary]) -> None:
        self.cells, self.vocabularies = cells, vocabularies

    @property
    def is_packed(self) -> bool:
        return bool(self.cells.dtype == np.uint64)

    @property
    def codes(self) -> np.ndarray:
        if not self.is_packed:
            return self.cells
        return np.unpackbits(self.cells.view(np.uint8), 1, self.n_columns, "little")

    @classmethod
    def _read(cls, X: Any) -> Self:
        table = _table(X)
        if not table.labels:
            raise ValueError("X has no columns. Pass at least one.")
        if (cells := _small_numbers(table)) is not None:
            return cls(cells, [OWN_CODES] * table.width)
        columns = [_distinct(table, label) for label in table.labels]
        vocabularies = [_vocabulary(values) for _, values in columns]
        return cls(_encode(columns, vocabularies, own=True), vocabularies)

    def _read_queries(self, X: Any) -> "Categories":
        if isinstance(X, list | tuple) and not X:
            return self.take(slice(0, 0))
        table = _table(X)
        check_width(table.width, self.n_columns)
        codes = _small_numbers(table) if self.has_own_codes else None
        if codes is None:
            codes = _encode([_distinct(table, label) for label in table.labels], self.vocabularies)
        return Categories(codes, self.vocabularies)

    def _take(self, rows: slice | np.ndarray) -> Self:
        return type(self)(self.cells[rows], self.vocabularies)

    def __len__(self) -> int:
        return len(self.cells)

    def to_python(self) -> list[tuple[Hashable, ...]]:
        columns = [
            [values[code] for code in codes]
            for values, codes in zip(
                map(list, self.vocabularies), self.codes.T.tolist(), strict=True
            )
        ]
        return list(zip(*columns, strict=True))

    def number(self) -> np.ndarray:
        return number_rows(self.cells, None)[0]

    @property
    def nbytes(self) -> int:
        return self.cells.nbytes

    @property
    def n_columns(self) -> int:
        return len(self.vocabularies)

    @property
    def has_own_codes(self) -> bool:
        """Whether every value is a small whole number that serves as its own code."""
        first = self.vocabularies[0]
        return first is self.vocabularies[-1] and first == OWN_CODES


def code_type(vocabularies: list[Vocabulary]) -> np.dtype:
    """The narrowest type with a code to spare, for values that were never stored."""
    return np.min_scalar_type(max(map(len, vocabularies)))


def read_positions(X: Any) -> Records:
    """Records to compare position by position: strings as they are, and else categories."""
    table = as_table(X)
    is_text = (table is None or table.width == 1) and kind_of(X) == "strings"
    return (Strings if is_text else Categories).read(X)


def _table(X: Any) -> Table:
    if issparse(X):
        raise TypeError('X is sparse. Pass X.toarray(), or use metric="jaccard" for flags.')
    if (table := as_table(X)) is not None:
        limits.check_length(table.width, "columns")
        limits.require_room_for_copy(len(table) * table.width, "values", 1)
        return table
    rows = as_list(X, "categories")
    if not rows:
        return Table(np.empty((0, 1)), None)
    if (table := as_table(rows)) is not None:
        return table
    row = next(
        row
        for row, record in enumerate(rows)
        if not isinstance(record, ROW_TYPES) or len(record) != len(rows[0])
    )
    raise ValueError(
        f"The metric compares rows of categories, but row {row} of X is {show(rows[row])}. Pass "
        "a table, or a list of rows of one length; a single record goes in a list, as [X]."
    )


def _small_numbers(table: Table) -> np.ndarray | None:
    """The table as bits or bytes, if it is an array of flags or small whole numbers."""
    cells = table.source if table.numbers is None else table.numbers
    if not isinstance(cells, np.ndarray) or cells.dtype.kind not in "biuf" or not cells.size:
        return None
    least = 0 if cells.dtype.kind in "bu" else cells.min()
    most = 1 if cells.dtype == bool else cells.max()
    if not 0 <= least <= most < SMALL_NUMBERS:
        return None
    are_flags = most <= 1 and cells.shape[1] >= FEWEST_PACKED
    codes = cells if are_flags and cells.itemsize == 1 else cells.astype(np.uint8, order="C")
    if cells.dtype.kind == "f" and (codes != cells).any():
        return None
    return read_flags(codes.view(bool))[0] if are_flags else codes


def _distinct(table: Table, label: Hashable) -> tuple[np.ndarray, list[Hashable]]:
    """For each row a position among the column's distinct values, and those values."""
    try:
        values, positions = table.distinct(label)
    except TypeError:
        column = table.column(label)
        row = next((row for row, cell in enumerate(column) if not _is_hashable(cell)), None)
        if row is None:
            raise
        raise TypeError(
            f"X has {show(column[row])} at {place(row, label)}, which cannot be a category "
            "because it is not hashable. Convert it to text or a tuple."
        ) from None
    are_plain = types_of(values) <= {str, int, bool}
    return positions, values.tolist() if are_plain else list(map(_category, values))


def _vocabulary(values: list[Hashable]) -> Vocabulary:
    vocabulary = dict(zip(values, count()))
    has_repeats = len(vocabulary) < len(values)  # Such as None and NaN, which are one category.
    return dict(zip(vocabulary, count())) if has_repeats else vocabulary


def _category(value: Any) -> Any:
    if is_missing(value):
        return None
    return plain_time(value) if isinstance(value, TIME_TYPES) else value


def _is_hashable(value: Any) -> bool:
    try:
        hash(value)
    except TypeError:
        return False
    return True


def _encode(
    columns: list[tuple[np.ndarray, list[Hashable]]],
    vocabularies: list[Vocabulary],
    own: bool = False,
) -> np.ndarray:
    """`own` says that the vocabularies were made from these very columns."""
    dtype = code_type(vocabularies)
    unseen = np.iinfo(dtype).max
    codes = np.empty((len(columns), len(columns[0][0])), dtype)
    for line, (positions, values), vocabulary in zip(codes, columns, vocabularies, strict=True):
        if own and len(values) == len(vocabulary):
            line[:] = positions
        else:
            known = np.fromiter(map(vocabulary.get, values, repeat(unseen)), dtype, len(values))
            known.take(positions, out=line, mode="clip")
    return codes.T.copy()
