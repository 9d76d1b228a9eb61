"""Rows of numbers."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse

from knnkit._groups import number_rows
from knnkit.records.base import Records
from knnkit.records.cells import NUMBER_TYPES, is_missing, place, show, unusable
from knnkit.records.sparse import SparseVectors
from knnkit.records.tables import ROW_TYPES, Table, as_table, check_batch, check_width, unmasked

EXACT_INTEGERS = 2**53
BLOCK_VALUES = 1 << 16  # Copied, and then checked while they are still in the cache.


class Vectors(Records):
    """A C-contiguous matrix of finite numbers: float32 where that is exact, else float64."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values

    @classmethod
    def _read(cls, X: Any) -> Self:
        return cls(read_matrix(X, copy=True))

    def _read_queries(self, X: Any) -> Records:
        if issparse(X):  # The metric makes them dense a batch at a time.
            queries = SparseVectors.read(X)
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
    """Some of the wording here is what scikit-learn's estimator checks look for."""
    array = _two_dimensional(X)
    labels = (
        X.labels
        if isinstance(X, Table) and len(X.labels) == array.shape[1]
        else range(array.shape[1])
    )
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported. Pass real and imaginary parts as columns.")
    if array.dtype.kind not in "biuf":
        array = _from_objects(array, labels)
    if array.shape[1] == 0:
        raise ValueError(
            f"X has 0 feature(s) (shape={array.shape}) while a minimum of 1 is required. "
            "Pass at least one column."
        )
    dtype = np.float32 if np.can_cast(array.dtype, np.float32) else np.float64
    is_usable = array.dtype == dtype and array.flags.c_contiguous and array.flags.aligned
    values = array if is_usable and not copy else np.empty(array.shape, dtype)
    step = max(16, BLOCK_VALUES // array.shape[1])
    for start in range(0, len(array), step):
        block = values[start : start + step]
        if values is not array:
            with np.errstate(over="ignore"):
                block[...] = array[start : start + step]
        if array.dtype.kind == "f":
            check_finite(block, labels, start)
    if array.dtype.kind in "iu" and array.itemsize == 8:
        _check_apart(array, values, labels)
    return values


def _check_apart(whole: np.ndarray, rounded: np.ndarray, labels: Sequence[Hashable]) -> None:
    """Refuse whole numbers that differ, but that float64 cannot tell apart."""
    if whole.max(initial=0) <= EXACT_INTEGERS and whole.min(initial=0) >= -EXACT_INTEGERS:
        return
    for column, label in enumerate(labels):
        if len(np.unique(rounded[:, column])) < len(np.unique(whole[:, column])):
            raise ValueError(
                f"Column {label!r} of X has whole numbers beyond 2**53 that float64 cannot tell "
                "apart. Subtract one offset from the rows and the queries, or use a larger unit."
            )


def check_finite(values: np.ndarray, labels: Sequence[Hashable], first_row: int = 0) -> None:
    finite = np.isfinite(values)
    if not finite.all():
        row, column = np.argwhere(~finite)[0].tolist()
        raise unusable(values[row, column], first_row + row, labels[column])


def _two_dimensional(X: Any) -> np.ndarray:
    check_batch(X)
    if issparse(X):
        raise TypeError("X is sparse, and this metric needs dense rows. Pass X.toarray().")
    if isinstance(X, Table):
        cells = X.to_array()
        if cells.shape[1] != 1 or not len(cells) or not isinstance(cells[0, 0], ROW_TYPES):
            return cells
        X = list(cells[:, 0])  # One column that holds whole vectors.
    if hasattr(X, "__array__"):
        array = unmasked(X)
        if array.ndim == 2:
            return array
        if array.ndim > 2:
            raise ValueError(
                f"X has the shape {array.shape}, but vectors are rows by columns. "
                "Reshape your data with X.reshape(len(X), -1)."
            )
        X = array
    rows = list(X)
    with suppress(ValueError):  # Rows of unequal length get their own message below.
        array = np.array(rows)
        if array.ndim == 2 and array.dtype.kind in "biufc":
            return array
    if not rows:
        return np.empty((0, 1))
    if (table := as_table(rows)) is None:
        raise _not_rows(rows)
    return table.to_array()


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


def _from_objects(array: np.ndarray, labels: Sequence[Hashable]) -> np.ndarray:
    """NumPy alone would read the text "007" as 7, and None as NaN."""
    if all(issubclass(found, NUMBER_TYPES) for found in set(map(type, array.flat))):
        with suppress(OverflowError):
            return array.astype(np.float64)
    values = np.empty(array.shape)
    for (row, column), cell in np.ndenumerate(array):
        if is_missing(cell):
            raise unusable(cell, row, labels[column])
        if not isinstance(cell, NUMBER_TYPES):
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
