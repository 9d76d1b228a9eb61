"""See data frames, 2-D arrays, and lists of rows or dicts as columns."""

from collections.abc import Hashable, Iterable, Iterator, KeysView, Mapping, Set, ValuesView
from difflib import get_close_matches
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np
from scipy.sparse import issparse

from knnkit.records.cells import object_array, show
from knnkit.records.texts import Texts, object_texts, pandas_texts, polars_texts

ROW_TYPES = (list, tuple, np.ndarray)


class Table:
    """A view of a Narwhals frame, a 2-D array, a list of dicts, or a dict of column arrays."""

    def __init__(self, source: Any, names: list[Hashable] | None) -> None:
        self.source, self.names = source, names
        self._columns: dict[Hashable, np.ndarray] = source if isinstance(source, dict) else {}
        self._texts: dict[Hashable, Texts | None] = {}

    def __len__(self) -> int:
        source = self.source
        return len(next(iter(source.values())) if isinstance(source, dict) else source)

    @property
    def labels(self) -> list[Hashable]:
        """The columns' names, or their numbers if they have none."""
        return list(range(self.source.shape[1])) if self.names is None else self.names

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

    def require(self, labels: Iterable[Hashable]) -> None:
        present = set(self.labels)
        absent = [label for label in labels if label not in present]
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
        if isinstance(self.source, list):
            return object_array([record.get(label) for record in self.source])
        if isinstance(self.source, np.ndarray):
            values = self.source[:, label]
            return values if values.dtype.kind in "biufMmO" else values.astype(object)
        # Narwhals takes longer to find a pandas column than knnkit takes to read a short one.
        if self._pandas is not None:
            series = self._pandas[label]
            if isinstance(series.dtype, np.dtype) or series.dtype.type is str:
                return np.asarray(series.array)
        return series_values(self.source.get_column(label))

    @cached_property
    def _pandas(self) -> dict[Hashable, Any] | None:
        native = self.source.to_native()
        return dict(native.items()) if nw.dependencies.is_pandas_dataframe(native) else None

    def texts(self, label: Hashable) -> Texts | None:
        """If a column holds only strings and missing values: its distinct ones, and each row's."""
        if label not in self._texts:
            self._texts[label] = self._number_texts(label)
        return self._texts[label]

    def _number_texts(self, label: Any) -> Texts | None:
        found = None
        if isinstance(self.source, nw.DataFrame):
            if self._pandas is not None:
                found = pandas_texts(self._pandas[label].array)
            elif self.source.implementation.is_polars():
                found = polars_texts(self.source.get_column(label).to_native())
        return found or object_texts(self.column(label))

    def is_categorical(self, label: Any) -> bool:
        """Whether the frame itself declares the column to be categories."""
        if not isinstance(self.source, nw.DataFrame) or self.column(label).dtype != object:
            return False
        return isinstance(self.source.get_column(label).dtype, nw.Categorical | nw.Enum)

    @cached_property
    def numbers(self) -> np.ndarray | None:
        """A frame of only plain numbers, or only flags, as one array: quick however wide it is."""
        if not isinstance(self.source, nw.DataFrame) or not self.names:
            return None
        native = self.source.to_native()
        if self.names != self.source.columns:
            frame: Any = self.source
            places = {name: place for place, name in enumerate(frame.columns)}
            native = frame[:, [places[name] for name in self.names]].to_native()
        if nw.dependencies.is_pandas_dataframe(native):
            dtypes = set(native.dtypes)
            kinds = {dtype.kind if isinstance(dtype, np.dtype) else "O" for dtype in dtypes}
            is_plain = kinds == {"b"} or kinds <= set("iuf")
        elif nw.dependencies.is_polars_dataframe(native):
            dtype, *others = set(native.dtypes)
            is_plain = not others and (dtype.is_float() or dtype.to_python() in (int, bool))
            is_plain = is_plain and not any(native.null_count().row(0))
        else:
            return None
        return np.asarray(native.to_numpy()) if is_plain else None

    def to_array(self) -> np.ndarray:
        """Rows by columns: numbers if the columns are all numbers, and else objects."""
        if self.names is None:
            return np.asarray(self.source)
        if self.numbers is not None:
            return self.numbers
        columns = [self.column(label) for label in self.labels]
        if not columns:
            return np.empty((len(self), 0))
        if all(column.dtype.kind in "biuf" for column in columns):
            return np.array(columns).T
        return np.array([object_array(list(column)) for column in columns]).T


def series_values(series: Any) -> np.ndarray:
    dtype = series.dtype
    if isinstance(dtype, nw.String):
        return np.asarray(series.to_native(), object)
    # With a null among them, integers would become floats and lose their low digits.
    if dtype.is_float() or (
        (dtype.is_integer() or dtype == nw.Boolean) and not series.null_count()
    ):
        return np.asarray(series.to_numpy())
    if dtype.is_temporal() and (values := series.to_numpy()).dtype.kind in "Mm":
        return np.asarray(values)
    return object_array(series.to_list())


def named_table(X: Any) -> Table | None:
    """X as a table, if it is a data frame or a list of dicts."""
    if isinstance(X, Table):
        return X
    if isinstance(X, list | tuple):
        if not (X and isinstance(X[0], Mapping) and all(isinstance(row, Mapping) for row in X)):
            return None
        orders = set(map(tuple, X))
        # If the dicts' keys differ, no one row may settle the order of the columns.
        names = list(X[0]) if len(orders) == 1 else sorted(set().union(*orders), key=repr)
        return Table(list(X), names)
    if isinstance(X, np.ndarray):
        return None
    if nw.dependencies.is_polars_lazyframe(X):
        raise TypeError("X is a lazy frame. Pass X.collect().")
    try:
        frame = nw.from_native(X, eager_only=True, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise ValueError(f"Two columns have the same name. Rename one. ({error})") from None
    return Table(frame, list(frame.columns)) if isinstance(frame, nw.DataFrame) else None


def as_table(X: Any) -> Table | None:
    """X as a table, if it is one: named, a 2-D array, or a list of equally long rows."""
    if (table := named_table(X)) is not None:
        return table
    if isinstance(X, list | tuple):
        if not X or not all(isinstance(row, ROW_TYPES) for row in X):
            return None
        if len(set(map(len, X))) > 1:
            return None
        cells = object_array([cell for row in X for cell in row])
        return Table(cells.reshape(len(X), len(X[0])), None)
    if getattr(X, "ndim", 2) == 2 and hasattr(X, "__array__"):
        array = unmasked(X)
        return Table(array, None) if array.ndim == 2 else None
    return None


def unmasked(X: Any) -> np.ndarray:
    """X as a plain array, with None for what a masked array hides."""
    if np.ma.is_masked(X):
        return np.where(np.ma.getmaskarray(X), np.array(None), np.asarray(X, object))
    return np.asarray(X)


def materialized(X: Any) -> Any:
    """X in a form that is cheap to read more than once."""
    X = list(X) if isinstance(X, Iterator | KeysView | ValuesView) else X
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
        if len(table.labels) != 1:
            raise ValueError(
                f"X has {len(table.labels)} columns, but the metric compares {kind}. Pass one "
                "column, or give each its own metric with metric={column: metric, ...}."
            )
        X = table.column(table.labels[0])
    to_list = next((m for m in ("tolist", "to_list", "to_pylist") if hasattr(X, m)), None)
    return list(X if to_list is None else getattr(X, to_list)())


def check_width(found: int, expected: int) -> None:
    if found != expected:
        raise ValueError(
            f"X has {found} features, but Neighbors is expecting {expected} features as input. "
            "Pass the same columns as the stored rows have."
        )
