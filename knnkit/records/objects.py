"""Records as the user passed them, for metrics written in Python."""

from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Hashable, Mapping
from numbers import Integral
from typing import Any, Self
from unicodedata import normalize

import numpy as np
from scipy.sparse import issparse

from knnkit import limits
from knnkit._groups import number_objects, number_rows
from knnkit.records._cells import types_of
from knnkit.records.base import Records
from knnkit.records.cells import are_all, are_exact, is_infinite, is_missing, unusable
from knnkit.records.tables import Table, as_list, as_table, check_batch, check_width
from knnkit.records.vectors import check_apart, check_finite, read_matrix


class Row(tuple[Any, ...]):
    """A row of a data frame: a tuple whose cells can also be had by column name."""

    places: dict[Hashable, int]

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__(self.places[key] if isinstance(key, str) else key)


class Objects(Records):
    """A list of any Python objects, or a read-only matrix of numbers."""

    def __init__(self, items: list[Any] | np.ndarray) -> None:
        if isinstance(items, np.ndarray):
            items.flags.writeable = False
        self.items = items

    @classmethod
    def _read(cls, X: Any) -> Self:
        check_batch(X)
        if issparse(X):
            raise TypeError("X is sparse, and a Python metric takes dense rows. Pass X.toarray().")
        if isinstance(X, Table) and isinstance(X.source, list):
            return cls(_owned(X.source))
        table = None if isinstance(X, list | tuple) else as_table(X)
        if table is None:
            items = list(X) if getattr(X, "ndim", 1) > 2 else as_list(X, "records")
            return cls(_owned(_checked(items)))
        cells = table.to_array()
        if cells.dtype.kind in "biuf":
            limits.require_room_for_copy(cells.size, "values", cells.itemsize + 1)
            check_finite(cells, table.labels)
            if cells.dtype.kind == "f" and not are_exact(cells):
                check_apart(table, cells)
            return cls(np.array(cells, order="C"))
        rows = _checked(cells.tolist(), table.labels)
        if table.width == 1:
            return cls([_owned(cell) for (cell,) in rows])
        places = {label: number for number, label in enumerate(table.labels)}
        return cls([_row(_owned(row), places) for row in rows])

    def read_queries(self, X: Any) -> Records:
        if isinstance(self.items, list) and self.items and isinstance(self.items[0], Mapping):
            return self.read(X)  # Dicts are passed whole, whatever keys they have.
        return super().read_queries(X)

    def _read_queries(self, X: Any) -> "Objects":
        if isinstance(X, list | tuple) and not X:
            return self.take(slice(0, 0))
        if isinstance(self.items, np.ndarray):
            queries = _query_matrix(X)
            check_width(np.shape(queries)[1], self.items.shape[1])
            return Objects(queries)
        if self.items and isinstance(self.items[0], Row) and (table := as_table(X)) is not None:
            check_width(table.width, len(self.items[0]))
            rows = _checked(table.to_array().tolist(), table.labels)
            return Objects([_row(_owned(row), self.items[0].places) for row in rows])
        return self._read(X)

    def _take(self, rows: slice | np.ndarray) -> Self:
        if isinstance(rows, slice) or isinstance(self.items, np.ndarray):
            return type(self)(self.items[rows])
        return type(self)([self.items[row] for row in rows.tolist()])

    def __len__(self) -> int:
        return len(self.items)

    def to_python(self) -> list[Any] | np.ndarray:
        return self.items

    def number(self) -> np.ndarray | None:
        if isinstance(self.items, np.ndarray):
            return number_rows(self.items, None)[0]
        # Other objects can be equal and yet differ to a metric, as 1 and True do.
        return number_objects(self.items)[0] if types_of(self.items) == {str} else None

    @property
    def nbytes(self) -> int:
        return self.items.nbytes if isinstance(self.items, np.ndarray) else 8 * len(self)

    @property
    def n_columns(self) -> int | None:
        return self.items.shape[1] if isinstance(self.items, np.ndarray) else super().n_columns


def _query_matrix(X: Any) -> Any:
    """An array as it is, and anything else as float64, unless that would round whole numbers."""
    if isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "biuf":
        return Objects.read(X).items
    if (table := as_table(X)) is not None:
        cells = table.to_array()
        whole = np.array(cells.tolist()) if are_all(cells, Integral) else cells
        if whole.dtype.kind in "iu" and not are_exact(whole):
            return whole
    return read_matrix(X, copy=False).astype(np.float64)


def _row(cells: list[Any], places: dict[Hashable, int]) -> Row:
    row = Row(cells)
    row.places = places
    return row


def _checked(items: list[Any], labels: list[Hashable] | None = None) -> list[Any]:
    for row, item in enumerate(items):
        if is_missing(item) or is_infinite(item):
            raise unusable(item, row)
        for column, cell in enumerate(item if isinstance(item, list | tuple) else ()):
            if is_missing(cell) or is_infinite(cell):
                raise unusable(cell, row, labels[column] if labels else column)
    return items


def _owned(value: Any) -> Any:
    """A copy of Python's own containers. Other objects may be huge or have an identity."""
    if type(value) is str:
        return normalize("NFC", value)
    if type(value) in (list, tuple):
        return type(value)(map(_owned, value))
    if type(value) is dict:
        return {key: _owned(item) for key, item in value.items()}
    is_container = type(value) in (bytearray, deque, Counter, OrderedDict, defaultdict)
    return value.copy() if is_container or isinstance(value, set | np.ndarray) else value
