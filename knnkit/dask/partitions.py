"""The partitions of Dask's collections, and runs of rows in the containers that users pass."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from math import isnan
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from dask.base import is_dask_collection
from dask.delayed import Delayed
from scipy.sparse import issparse, vstack

from knnkit.dask.tasks import task
from knnkit.records.tables import Table


def is_lazy(X: Any) -> bool:
    return bool(is_dask_collection(X))


def split(X: Any, name: str, most_rows: int | None = None) -> tuple[list[Delayed], list[float]]:
    """Each partition, with all its columns, and its length: NaN where that is not yet known."""
    is_collection = is_lazy(X) and not isinstance(X, Delayed) and hasattr(X, "npartitions")
    if not is_collection or getattr(X, "ndim", None) == 0:
        raise TypeError(
            f"{name} is of the type {type(X).__name__}. Pass a Dask array, bag or data frame; "
            "knnkit.Neighbors fits on rows that are in memory."
        )
    if not hasattr(X, "chunks"):
        parts = X.to_delayed()
        return [task(_listed, part) for part in parts], [np.nan] * len(parts)
    chunks: dict[int, Any] = {axis: -1 for axis in range(1, X.ndim) if X.numblocks[axis] > 1}
    if most_rows and not isnan(X.shape[0]) and max(X.chunks[0]) > most_rows:
        chunks[0] = tuple(
            min(most_rows, size - start)
            for size in X.chunks[0]
            for start in range(0, size, most_rows)
        )
    X = X.rechunk(chunks) if chunks else X
    return X.to_delayed().ravel().tolist(), list(X.chunks[0])


def count(X: Any) -> int:
    return int(X.shape[0] if issparse(X) else len(X))


def sliceable(X: Any) -> Any:
    """A batch of records in a container that `take` knows."""
    if issparse(X):
        return X.tocsr()
    if isinstance(X, Table | list | np.ndarray) or nw.dependencies.is_into_series(X):
        return X
    return np.asarray(X) if hasattr(X, "__array__") else list(X)


def take(X: Any, rows: slice | np.ndarray) -> Any:
    if isinstance(X, Table):
        source = take(X.source, rows)
        return Table(source, X.names)
    if isinstance(X, list) and not isinstance(rows, slice):
        return [X[row] for row in rows.tolist()]
    if issparse(X):
        return X.tocsr()[rows]
    return X.iloc[rows] if hasattr(X, "iloc") else X[rows]


def concatenate(parts: Sequence[Any]) -> Any:
    if isinstance(parts[0], list):
        return [record for part in parts for record in part]
    if hasattr(parts[0], "iloc"):
        from dask.dataframe.dispatch import concat  # Unlike pandas', it keeps categories as such.

        return concat(list(parts), ignore_index=True)
    if issparse(parts[0]):
        return vstack(parts, "csr")
    return (np.ma if np.ma.isMaskedArray(parts[0]) else np).concatenate(parts)


def are_dicts(X: Any) -> bool:
    return isinstance(X, list) and bool(X) and all(isinstance(row, Mapping) for row in X)


@contextmanager
def renumbering(number: Callable[[int], int]) -> Iterator[None]:
    """While some rows are read, makes errors name each by its number among all the rows."""
    try:
        yield
    except (TypeError, ValueError) as error:
        if error.args and isinstance(message := error.args[0], str):
            row = r"(?:(?<=^Row )|(?<=at row )|(?<=but row ))\d+"
            error.args = (re.sub(row, lambda found: str(number(int(found[0]))), message),)
        raise


def _listed(part: Any) -> Any:
    """A bag's partition may be any iterable."""
    return part if isinstance(part, list) or hasattr(part, "iloc") else list(part)
