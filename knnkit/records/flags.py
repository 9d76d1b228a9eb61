"""Matrices of 0 and 1, where each row is the set of the columns that it flags."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from scipy.sparse import issparse

from knnkit import limits
from knnkit.records._cells import narrowed
from knnkit.records.cells import (
    NUMBER_TYPES,
    are_all,
    is_infinite,
    is_missing,
    place,
    show,
    unusable,
)
from knnkit.records.sparse import locate, no_columns, read_sparse
from knnkit.records.tables import ROW_TYPES, Table, as_table, unmasked
from knnkit.simd import aligned_zeros

CELLS_AT_ONCE = 1 << 18
_FLAGS = frozenset({0, 1})


def are_flags(rows: list[Any]) -> bool:
    """Whether the records are equally long rows of 0 and 1."""
    try:
        for row in rows:  # Other records are known by their first.
            cells = row.tolist() if isinstance(row, np.ndarray) else row
            if not (_is_row(row) and len(row) == len(rows[0]) > 0 and _FLAGS.issuperset(cells)):
                return False
    except TypeError:
        return False
    return bool(rows)


def read_flags(X: Any) -> tuple[np.ndarray, np.ndarray | None, int]:
    """(columns, offsets, width) of a sparse matrix, and else (rows of uint64 bits, None, width)."""
    if issparse(X):
        matrix = read_sparse(X)
        if len(others := np.flatnonzero(matrix.data != 1)):
            raise _not_a_flag(matrix.data[others[0]], *locate(matrix, others[0]))
        return matrix.indices, matrix.indptr.astype(np.intp), matrix.shape[1]
    cells = _cells(X)
    n_rows, width = cells.shape
    if not width:
        raise no_columns(cells.shape)
    limits.check_length(width, "columns")
    limits.require_room_for_copy(cells.size, "values", 1 / 8)
    labels = X.labels if isinstance(X, Table) else range(width)
    n_bytes = 8 * -(-width // 64)
    packed = aligned_zeros(n_rows * n_bytes, np.uint8).reshape(n_rows, n_bytes)
    step = 1 + CELLS_AT_ONCE // width
    for start in range(0, n_rows, step):
        flags = _as_flags(cells[start : start + step], start, labels)
        bits = np.packbits(flags, 1 if width % 8 else None, "little")  # Quicker if not by rows.
        packed[start : start + step, : -(-width // 8)] = bits.reshape(len(flags), -1)
    return packed.view("<u8"), None, width


def is_unusable(value: Any) -> bool:
    return is_missing(value) or is_infinite(value)


def _is_row(record: Any) -> bool:
    return isinstance(record, ROW_TYPES) and getattr(record, "ndim", 1) == 1


def _cells(X: Any) -> np.ndarray:
    if not isinstance(X, list):
        return X.to_numbers() if isinstance(X, Table) else unmasked(X)
    if (table := as_table(X)) is not None and _is_row(X[0]):
        return table.to_array()
    row = next(row for row, each in enumerate(X) if not _is_row(each) or len(each) != len(X[0]))
    if is_missing(X[row]):
        raise unusable(X[row], row)
    raise ValueError(
        f"The stored rows are flags, but row {row} of X is {show(X[row])}. Pass equally "
        "long rows of 0 and 1, or fit on sets."
    )


def _as_flags(given: np.ndarray, first_row: int, labels: Sequence[Hashable]) -> np.ndarray:
    cells: np.ndarray = narrowed(given)
    if cells.dtype == bool:
        return cells
    are_numbers = cells.dtype.kind in "iuf" or are_all(cells, NUMBER_TYPES)
    if are_numbers and np.array_equal(flags := cells == 1, cells):
        return np.asarray(flags)
    for (row, column), cell in np.ndenumerate(given):
        if is_unusable(cell):
            raise unusable(cell, first_row + row, labels[column])
        if not (isinstance(cell, NUMBER_TYPES) and cell in (0, 1)):
            raise _not_a_flag(cell, first_row + row, labels[column])
    return cells.astype(bool)


def _not_a_flag(cell: Any, row: int, column: Hashable) -> ValueError:
    return ValueError(
        f"A matrix is read as flags, but X has {show(cell)} at {place(row, column)}. To compare "
        "rows by the items in them, pass sets, such as [set(row) for row in X]."
    )
