"""Rows of numbers."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse

from knnkit import limits
from knnkit._groups import number_rows
from knnkit.records._cells import narrowed, types_of
from knnkit.records._vectors import copy_small
from knnkit.records.base import Records
from knnkit.records.cells import (
    NUMBER_TYPES,
    are_all,
    are_exact,
    check_whole,
    is_missing,
    place,
    show,
    unusable,
)
from knnkit.records.frames import polars_vectors
from knnkit.records.sparse import SparseVectors, read_sparse
from knnkit.records.tables import ROW_TYPES, Table, as_table, check_batch, check_width, unmasked

BLOCK_VALUES = 1 << 16  # Copied, and then checked while they are still in the cache.


class Vectors(Records):
    """A C-contiguous matrix of finite numbers: float32 where that is exact, else float64."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values

    @classmethod
    def _read(cls, X: Any) -> Self:
        return cls(read_matrix(X, copy=True))

    def _read_queries(self, X: Any) -> Records:
        if type(X) is not np.ndarray and issparse(X):
            queries = SparseVectors.rounded(read_sparse(X))  # Made dense a batch at a time.
            check_width(queries.width, self.n_columns)
            return queries
        if isinstance(X, list | tuple) and not X:
            return self.take(slice(0, 0))
        values = read_matrix(X, copy=False)
        check_width(values.shape[1], self.n_columns)
        return Vectors(values)

    def _take(self, rows: slice | np.ndarray) -> Self:
        return type(self)(self.values[rows])

    def __len__(self) -> int:
        return len(self.values)

    def to_python(self) -> np.ndarray:
        return self.values.astype(np.float64)

    def number(self) -> np.ndarray:
        return number_rows(self.values, None)[0]

    @property
    def nbytes(self) -> int:
        return self.values.nbytes

    @property
    def n_columns(self) -> int:
        return self.values.shape[1]


def read_matrix(X: Any, copy: bool) -> np.ndarray:
    """`copy` is for rows that will be stored.

    Some of the wording here is what scikit-learn's estimator checks look for.
    """
    X, array = _two_dimensional(X)
    limits.check_length(array.shape[1], "columns")
    labels = X.labels if isinstance(X, Table) else range(array.shape[1])
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported. Pass real and imaginary parts as columns.")
    if array.dtype.kind not in "biuf":
        limits.require_room_for_copy(array.size, "values", 8)
        array = _from_objects(array, labels)
    if array.shape[1] == 0:
        raise ValueError(
            f"X has 0 feature(s) (shape={array.shape}) while a minimum of 1 is required. "
            "Pass at least one column."
        )
    dtype = np.float32 if np.can_cast(array.dtype, np.float32) else np.float64
    is_usable = array.dtype == dtype and array.flags.c_contiguous and array.flags.aligned
    if is_usable and not copy:
        values, are_small = array, copy_small(array, None)
    else:
        limits.require_room_for_copy(array.size, "values", np.dtype(dtype).itemsize)
        values = np.empty(array.shape, dtype)
        are_small = copy_small(array, values) if is_usable else _convert(array, values, copy)
    if not are_small:
        check_finite(values, labels)
        if copy or array.dtype.kind in "iu":
            check_apart(X, values)
    return values


def _convert(array: np.ndarray, values: np.ndarray, is_stored: bool) -> bool:
    """As `copy_small`, from any type and layout. Queries keep -0.0, as those not copied do."""
    are_small, step = True, max(16, BLOCK_VALUES // array.shape[1])
    for start in range(0, len(array), step):
        block = values[start : start + step]
        with np.errstate(over="ignore"):
            block[...] = array[start : start + step]
        are_small &= copy_small(block, block if is_stored else None)
    return are_small


def check_apart(X: Any, rounded: np.ndarray) -> None:
    """Refuse a table with whole numbers that differ, but are equal in its matrix of floats."""
    table = as_table(X)
    assert table is not None
    for label, column in zip(table.labels, rounded.T, strict=True):
        if not are_exact(column):
            check_whole(table.column(label), f"Column {label!r} of X")


def check_finite(values: np.ndarray, labels: Sequence[Hashable]) -> None:
    finite = np.isfinite(values)
    if not finite.all():
        row, column = np.argwhere(~finite)[0].tolist()
        raise unusable(values[row, column], row, labels[column])


def _two_dimensional(X: Any) -> tuple[Any, np.ndarray]:
    """X as a table, an array or a list of rows that has its exact values; and X as a matrix."""
    if type(X) is np.ndarray and X.ndim == 2:
        return X, narrowed(X)
    check_batch(X)
    if issparse(X):
        raise TypeError("X is sparse, and this metric needs dense rows. Pass X.toarray().")
    if (matrix := polars_vectors(X.source if isinstance(X, Table) else X)) is not None:
        return matrix, matrix
    if isinstance(X, Table):
        cells = X.to_numbers()
        if cells.shape[1] != 1 or not len(cells) or not isinstance(cells[0, 0], ROW_TYPES):
            return X, cells
        X = list(cells[:, 0])  # One column that holds whole vectors.
    if hasattr(X, "__array__"):
        array = unmasked(X)
        if array.ndim == 2:
            return array, narrowed(array)
        if array.ndim > 2:
            raise ValueError(
                f"X has the shape {array.shape}, but vectors are rows by columns. "
                "Reshape your data with X.reshape(len(X), -1)."
            )
        X = array
    rows = X if isinstance(X, list) else limits.listed(X)
    if not rows:
        return np.empty((0, 1)), np.empty((0, 1))
    table = as_table(rows) if isinstance(rows[0], list | tuple) else None
    if table is not None and (array := table.to_numbers()).dtype != object:
        return rows, array
    with suppress(ValueError):  # Rows of unequal length get their own message below.
        array = np.array(rows)
        if array.ndim == 2 and array.dtype.kind in "biufc":
            return (rows if are_all(rows, ROW_TYPES) else array), array
    if (table := as_table(rows)) is None:
        raise _not_rows(rows)
    return rows, table.to_array()


def _not_rows(rows: list[Any]) -> Exception:
    number, row = next(
        (number, row)
        for number, row in enumerate(rows)
        if not isinstance(row, ROW_TYPES) or len(row) != len(rows[0])
    )
    if isinstance(row, ROW_TYPES):
        return ValueError(
            f"Row {number} of X has {len(row)} values, but row 0 has {len(rows[0])}. "
            "Give every vector the same length."
        )
    if isinstance(row, NUMBER_TYPES):
        return ValueError(
            "Expected a 2D array of rows by columns, but X is a flat list of numbers. Reshape "
            "your data with X.reshape(-1, 1) if it is one column, or pass [X] if it is one row."
        )
    if is_missing(row):
        return unusable(row, number)
    return TypeError(
        f"The metric compares vectors, but row {number} of X is {show(row)}. Pass rows of "
        'numbers, or choose a metric for these records, such as "levenshtein" or "jaccard".'
    )


def _is_number_type(kind: type) -> bool:
    """To NumPy a duration is an integer, which counts whatever unit its column happens to have."""
    return issubclass(kind, NUMBER_TYPES) and kind is not np.timedelta64


def _from_objects(array: np.ndarray, labels: Sequence[Hashable]) -> np.ndarray:
    """NumPy alone would read the text "007" as 7, and None as NaN."""
    if all(map(_is_number_type, types_of(array))):
        with suppress(OverflowError):
            return array.astype(np.float64)
    values = np.empty(array.shape)
    for (row, column), cell in np.ndenumerate(array):
        if is_missing(cell):
            raise unusable(cell, row, labels[column])
        if not _is_number_type(type(cell)):
            raise TypeError(
                f"X has {show(cell)} at {place(row, labels[column])}, but for this metric the "
                "argument must be a string-free table of real numbers. Convert or drop the "
                'column, or give it a metric of its own: "hamming" compares categories.'
            )
        try:
            values[row, column] = cell
        except OverflowError:
            values[row, column] = np.inf
    return values
