"""SciPy's sparse matrices."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from knnkit.records.cells import unusable


def read_sparse(X: Any) -> csr_array:
    """A copy in rows of finite, non-zero values, whose columns rise and do not repeat."""
    if X.ndim != 2:
        raise ValueError(
            f"Expected a 2D array of rows by columns, but X has the shape {X.shape}. "
            "Reshape your data with X.reshape(1, -1) if it is one row."
        )
    if X.dtype.kind == "c":
        raise ValueError("Complex data not supported. Pass real and imaginary parts as columns.")
    try:
        X = X.copy()
        if hasattr(X, "check_format"):  # SciPy's conversions trust the indices.
            X.check_format()
    except ValueError as error:
        raise ValueError(f"X is not a valid sparse matrix: {error}. Build it again.") from None
    matrix = csr_array(X)
    matrix.sum_duplicates()
    if not matrix.data.all():
        matrix.eliminate_zeros()
    if not (finite := np.isfinite(matrix.data)).all():
        entry = int(finite.argmin())
        raise unusable(matrix.data[entry], *locate(matrix, entry))
    return matrix


def locate(matrix: csr_array, entry: int) -> tuple[int, int]:
    """The row and column of a stored value."""
    return int(matrix.indptr.searchsorted(entry, "right")) - 1, int(matrix.indices[entry])
