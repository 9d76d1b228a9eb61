"""See data frames, 2-D arrays, and lists of rows or dicts as columns."""

from collections.abc import (
    Callable,
    Hashable,
    Iterable,
    Iterator,
    KeysView,
    Mapping,
    Sequence,
    Set,
    ValuesView,
)
from contextlib import suppress
from difflib import get_close_matches
from typing import Any

import numpy as np
from narwhals.stable.v2 import dependencies
from scipy.sparse import issparse

from knnkit import limits
from knnkit.caching import cached_property
from knnkit.records._cells import cells_at, cells_of_rows, key_orders, narrowed, types_of
from knnkit.records.cells import are_all, find_missing, is_missing, object_array, show
from knnkit.records.distinct import Distinct, in_array
from knnkit.records.frames import frame_of

ROW_TYPES = (list, tuple, np.ndarray)


class Table:
    """A view of a data frame, a 2-D array, a list of dicts, or a dict of column arrays."""

    def __init__(self, source: Any, names: list[Hashable] | None) -> None:
        self.source, self.names = source, names
        self._columns: dict[Hashable, np.ndarray] = source if isinstance(source, dict) else {}
        self._distinct: dict[Hashable, Distinct] = {}
        self._is_text: dict[Hashable, bool] = {}
        self._frame = None if isinstance(source, dict | list | np.ndarray) else frame_of(source)

    def __len__(self) -> int:
        source = self.source
        return len(next(iter(source.values())) if isinstance(source, dict) else source)

    @property
    def labels(self) -> list[Hashable]:
        """The columns' names, or their numbers if they have none."""
        return list(range(self.width)) if self.names is None else self.names

    @property
    def width(self) -> int:
        return int(self.source.shape[1]) if self.names is None else len(self.names)

    @cached_property
    def _present(self) -> set[Hashable]:
        return set(self.labels)

    def select(self, labels: list[Hashable]) -> "Table":
        if labels == self.labels:
            return self
        if not (isinstance(self.source, list) and self._only_omits(set(labels))):
            self.require(labels)
        return Table(self.source, labels)

    def _only_omits(self, labels: set[Hashable]) -> bool:
        """A key that every dict leaves out is a missing value, unless it seems to be misspelt."""
        others = [str(label).casefold() for label in set(self.labels) - labels]
        absent = [str(label).casefold() for label in labels - set(self.labels)]
        return len(absent) < len(labels) and not any(
            get_close_matches(label, others, cutoff=0.8) for label in absent
        )

    def require(self, labels: Sequence[Hashable]) -> None:
        if not labels:
            raise ValueError("A field names no column. Give one, or a tuple of several.")
        absent = [label for label in labels if label not in self._present]
        if absent:
            raise ValueError(
                f"X has no column {', '.join(map(repr, absent[:10]))}; its columns are "
                f"{show(self.labels)}. Add or rename the column."
            )

    def column(self, label: Any) -> np.ndarray:
        """An array of numbers, booleans or dates where that is exact, and else of objects."""
        if label not in self._columns:
            self._columns[label] = self._read_column(label)
        return self._columns[label]

    def _read_column(self, label: Any) -> np.ndarray:
        if self._frame is not None:
            return self._frame.column(label)
        if isinstance(self.source, list):
            return np.asarray(cells_at(self.source, label))
        values = self.source[:, int(label)]
        return values if values.dtype.kind in "biufMmO" else values.astype(object)

    def distinct(self, label: Hashable) -> Distinct:
        """TypeError if the column's values are not hashable."""
        if label not in self._distinct:
            self._distinct[label] = self._packed_text(label) or in_array(self.column(label))
        return self._distinct[label]

    def _packed_text(self, label: Any) -> Distinct | None:
        if isinstance(self.source, np.ndarray) and self.source.dtype.kind == "U":
            return in_array(self.source[:, int(label)])
        return None if self._frame is None else self._frame.packed_text(label)

    def texts(self, label: Hashable) -> Distinct | None:
        """The distinct values of a column, if it holds only strings and missing values."""
        if label not in self._is_text:
            if (packed := self._packed_text(label)) is not None:
                self._distinct[label] = packed
            self._is_text[label] = packed is not None or self._are_strings(label)
        return self.distinct(label) if self._is_text[label] else None

    def _are_strings(self, label: Hashable) -> bool:
        column = self.column(label)
        if column.dtype == object and all(type(c) is str or is_missing(c) for c in column[:1]):
            with suppress(TypeError):  # Not hashable, and so not text.
                values = self.distinct(label).values
                return types_of(values[~find_missing(values)]) <= {str}
        return False

    def is_categorical(self, label: Any) -> bool:
        """Whether the frame itself declares the column to be categories."""
        frame = self._frame
        return bool(frame and self.column(label).dtype == object and frame.is_categorical(label))

    @cached_property
    def numbers(self) -> np.ndarray | None:
        """A frame of only plain numbers, or only flags, as one array."""
        return self._frame.numbers(self.names) if self._frame and self.names else None

    def to_array(self) -> np.ndarray:
        """Rows by columns: numbers if the columns are all arrays of numbers, and else objects."""
        return self._side_by_side(np.asarray)

    def to_numbers(self) -> np.ndarray:
        """As `to_array`, but Python's numbers become NumPy's too."""
        return self._side_by_side(narrowed)

    def _side_by_side(self, convert: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        if self.names is None:
            return convert(self.source)
        if self.numbers is not None:
            return self.numbers
        columns = [convert(self.column(label)) for label in self.labels]
        if not columns:
            return np.empty((len(self), 0))
        if all(column.dtype.kind in "biuf" for column in columns):
            return np.array(columns).T
        return np.array([_objects(self.column(label)) for label in self.labels]).T


def _objects(column: np.ndarray) -> np.ndarray:
    return column if column.dtype == object else object_array(list(column))


def named_table(X: Any) -> Table | None:
    """X as a table, if it is a data frame or a list of dicts."""
    if isinstance(X, np.ndarray):
        return None
    if isinstance(X, Table):
        return X
    if isinstance(X, list | tuple):
        if not (X and isinstance(X[0], Mapping) and are_all(X, Mapping)):
            return None
        orders = key_orders(X)
        # If the dicts' keys differ, no one row may settle the order of the columns.
        names = list(X[0]) if len(orders) == 1 else sorted(set().union(*orders), key=repr)
        return Table(list(X), names)
    frame = frame_of(X)
    return None if frame is None else Table(frame.native, frame.names)


def as_table(X: Any) -> Table | None:
    """X as a table, if it is one: named, a 2-D array, or a list of equally long rows."""
    if (table := named_table(X)) is not None:
        return table
    if isinstance(X, list | tuple):
        cells = _cells(X) if X and isinstance(X[0], ROW_TYPES) and are_all(X, ROW_TYPES) else None
        return None if cells is None else Table(cells, None)
    if getattr(X, "ndim", 2) == 2 and hasattr(X, "__array__") and not _is_flat(X):
        array = unmasked(X)
        return Table(array, None) if array.ndim == 2 else None
    return None


def _cells(rows: Any) -> np.ndarray | None:
    """None if the rows differ in length."""
    first = rows[0]
    if type(first) is np.ndarray and first.ndim == 1 and first.dtype.kind in "biuf":
        form = first.dtype, first.shape
        if types_of(rows) == {np.ndarray} and all((r.dtype, r.shape) == form for r in rows):
            return np.concatenate(rows).reshape(len(rows), len(first))
    if len(set(map(len, rows))) > 1:
        return None
    limits.require_room_for_copy(len(rows) * len(first), "values", 8)
    cells: np.ndarray | None = cells_of_rows(rows, len(first))
    return cells


def _is_flat(X: Any) -> bool:
    """Whether X is an array or a Series that is known to have one dimension."""
    if dependencies.is_polars_series(X):
        return not X.dtype.is_nested()
    return dependencies.is_pandas_series(X) or (isinstance(X, np.ndarray) and X.ndim == 1)


def unmasked(X: Any) -> np.ndarray:
    """X as a plain array, with None for what a masked array hides."""
    if np.ma.is_masked(X):
        return np.where(np.ma.getmaskarray(X), np.array(None), np.asarray(X, object))
    return np.asarray(X)


def materialized(X: Any) -> Any:
    """X in a form that is cheap to read more than once."""
    if type(X) is np.ndarray and X.ndim == 2:
        limits.check_input(X)
        return X
    X = limits.listed(X) if isinstance(X, (Iterator, KeysView, ValuesView)) else X
    limits.check_input(X)
    if _is_flat(X) and len(X) and isinstance(getattr(X, "iloc", X)[0], str):
        return as_list(X, "strings")
    if dependencies.is_polars_series(X) and isinstance(X.dtype, dependencies.get_polars().List):
        return X if X.dtype.inner.is_float() else object_array(X.to_list())
    table = named_table(X)
    return X if table is None else table


def check_batch(X: Any) -> None:
    """Refuse what is one record, or no records, rather than a batch of them."""
    if isinstance(X, list | tuple | Table) or issparse(X):
        return
    if isinstance(X, str | bytes | Set | Mapping):
        raise TypeError(
            f"X is a single {type(X).__name__}, {show(X)}, and not a batch of records. "
            f"Pass a list, such as [{show(X)}]"
            + (", or a data frame if these are columns." if isinstance(X, Mapping) else ".")
        )
    if getattr(X, "ndim", None) == 0 or not (
        isinstance(X, Iterable) or hasattr(X, "__array__") or hasattr(X, "columns")
    ):
        raise TypeError(f"X is {show(X)}. Pass a list, an array or a data frame of records.")


def as_list(X: Any, kind: str) -> list[Any]:
    """The items of a list, an array, a Series or a table of one column."""
    check_batch(X)
    if isinstance(X, list):
        return X
    if issparse(X):
        raise TypeError(f"X is a sparse matrix, but the metric compares {kind}. Pass a list.")
    if isinstance(X, Table) or getattr(X, "ndim", 1) == 2:
        table = as_table(X)
        assert table is not None
        if table.width != 1:
            raise ValueError(
                f"X has {table.width} columns, but the metric compares {kind}. Pass one "
                "column, or give each its own metric with metric={column: metric, ...}."
            )
        X = table.column(table.labels[0])
    to_list = next((m for m in ("tolist", "to_list", "to_pylist") if hasattr(X, m)), None)
    items = X if to_list is None else getattr(X, to_list)()
    if isinstance(items, list):
        return items
    return list(items) if isinstance(items, tuple) else limits.listed(items)


def check_width(found: int, expected: int) -> None:
    if found != expected:
        raise ValueError(
            f"X has {found} features, but Neighbors is expecting {expected} features as input. "
            "Pass the same columns as the stored rows have."
        )
