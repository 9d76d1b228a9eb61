"""SciPy's sparse matrices, and rows of numbers that are kept sparse."""

from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array, issparse

from knnkit import ragged
from knnkit._groups import number_rows
from knnkit.records.base import Records
from knnkit.records.cells import are_exact, check_whole, unusable
from knnkit.records.tables import check_width


class SparseVectors(Records):
    """Each row's non-zero values and their rising columns, end to end, and where each starts."""

    def __init__(
        self, values: np.ndarray, columns: np.ndarray, offsets: np.ndarray, width: int
    ) -> None:
        self.values, self.columns, self.offsets, self.width = values, columns, offsets, width
        self.longest = int(ragged.lengths_of(offsets).max(initial=0))

    @classmethod
    def _read(cls, X: Any) -> Self:
        matrix = _as_sparse(X)
        if matrix.dtype.kind in "iu" and not are_exact(matrix.data):
            order = matrix.indices.argsort()
            columns, starts = np.unique(matrix.indices[order], return_index=True)
            for column, each in zip(columns, np.split(matrix.data[order], starts[1:]), strict=True):
                check_whole(each, f"Column {column} of X")
        return cls.rounded(matrix)

    @classmethod
    def rounded(cls, matrix: csr_array) -> Self:
        dtype = np.float32 if np.can_cast(matrix.dtype, np.float32) else np.float64
        values = matrix.data.astype(dtype, copy=False)
        return cls(values, matrix.indices, matrix.indptr.astype(np.intp), matrix.shape[1])

    def _read_queries(self, X: Any) -> "SparseVectors":
        if isinstance(X, list | tuple) and not X:
            return self.take(slice(0, 0))
        queries = self.rounded(_as_sparse(X))
        check_width(queries.width, self.width)
        return queries

    def _take(self, rows: slice | np.ndarray) -> Self:
        offsets, entries = ragged.select(self.offsets, rows)
        return type(self)(self.values[entries], self.columns[entries], offsets, self.width)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def to_python(self) -> np.ndarray:
        dense = np.zeros((len(self), self.width))
        dense[ragged.owners(self.offsets), self.columns] = self.values
        return dense

    def number(self) -> np.ndarray:
        bits = self.values.view(f"i{self.values.itemsize}")
        return number_rows(np.column_stack([self.columns, bits]), self.offsets)[0]

    @property
    def nbytes(self) -> int:
        return self.values.nbytes + self.columns.nbytes + self.offsets.nbytes

    @property
    def n_columns(self) -> int:
        return self.width


def _as_sparse(X: Any) -> csr_array:
    from knnkit.records.vectors import read_matrix  # Each form reads queries in the other.

    return read_sparse(X) if issparse(X) else csr_array(read_matrix(X, copy=False))


def read_sparse(X: Any) -> csr_array:
    """A copy in rows of finite, non-zero values, whose columns rise and do not repeat."""
    if X.ndim != 2:
        raise ValueError(
            f"Expected a 2D array of rows by columns, but X has the shape {X.shape}. "
            "Reshape your data with X.reshape(1, -1) if it is one row."
        )
    if X.dtype.kind == "c":
        raise ValueError("Complex data not supported. Pass real and imaginary parts as columns.")
    if X.shape[1] == 0:
        raise no_columns(X.shape)
    try:
        matrix = _checked_rows(X)
    except (TypeError, ValueError) as error:
        raise ValueError(f"X is not a valid sparse matrix: {error}. Build it again.") from None
    if matrix.dtype.itemsize > 8:  # What becomes zero as float64 must not stay listed.
        with np.errstate(all="ignore"):
            matrix.data = matrix.data.astype(np.float64)
    if not matrix.data.all():
        matrix.eliminate_zeros()
    if not (finite := np.isfinite(matrix.data)).all():
        entry = int(finite.argmin())
        raise unusable(matrix.data[entry], *locate(matrix, entry))
    return matrix


def _checked_rows(X: Any) -> Any:
    """SciPy's conversions trust the indices, and its own check of them has gaps."""
    if X.format == "lil" and list(map(len, X.rows)) != list(map(len, X.data)):
        raise ValueError("a row has more columns than values, or fewer")
    X = X.tocsr() if X.format in ("lil", "dok") else X.copy()  # Copying checks "coo".
    if hasattr(X, "check_format"):
        X.check_format()
        if (X.indptr[1:] < X.indptr[:-1]).any():
            raise ValueError("indptr must not decrease")
    matrix = X.tocsr()
    matrix.sum_duplicates()
    return matrix


def locate(matrix: csr_array, entry: int) -> tuple[int, int]:
    """The row and column of a stored value."""
    return int(matrix.indptr.searchsorted(entry, "right")) - 1, int(matrix.indices[entry])


def no_columns(shape: tuple[int, ...]) -> ValueError:
    return ValueError(
        f"X has 0 feature(s) (shape={shape}) while a minimum of 1 is required. "
        "Pass at least one column."
    )
