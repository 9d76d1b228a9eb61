"""The columns of a data frame as arrays.

Narwhals reads any frame, but takes longer to find a column than knnkit takes to read a short one,
so the usual columns of pandas and Polars are read directly.
"""

from collections.abc import Hashable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from knnkit.caching import cached_property
from knnkit.records.cells import object_array
from knnkit.records.distinct import Distinct, in_pandas_text, in_polars_text

FEWEST_PACKED_ROWS = 200  # Less text than this is quicker to number as Python's strings.


class Frame:
    def __init__(self, native: Any) -> None:
        self.native = native

    @cached_property
    def _any(self) -> nw.DataFrame[Any]:
        return nw.from_native(self.native, eager_only=True)

    @cached_property
    def names(self) -> list[Any]:
        return list(self._any.columns)

    def column(self, label: Any) -> np.ndarray:
        """An array of numbers, booleans or dates where that is exact, and else of objects."""
        series = self._any.get_column(label)
        dtype = series.dtype
        # With a null among them, integers would become floats and lose their low digits.
        if dtype.is_float() or (
            (dtype.is_integer() or dtype == nw.Boolean) and not series.null_count()
        ):
            return np.asarray(series.to_numpy())
        if dtype.is_temporal() and (values := series.to_numpy()).dtype.kind in "Mm":
            return np.asarray(values)
        return object_array(series.to_list())

    def packed_text(self, label: Any) -> Distinct | None:
        """The distinct values of a long column of text that the frame does not hold as objects."""
        return self._packed_text(label) if len(self.native) >= FEWEST_PACKED_ROWS else None

    def _packed_text(self, label: Any) -> Distinct | None:
        return None

    def numbers(self, names: list[Any]) -> np.ndarray | None:
        """Columns of only plain numbers, or only flags, as one array: quick however many."""
        return None

    def is_categorical(self, label: Any) -> bool:
        return isinstance(self._any.get_column(label).dtype, nw.Categorical | nw.Enum)


class PandasFrame(Frame):
    @cached_property
    def names(self) -> list[Any]:
        return list(self.native.columns.tolist())

    @cached_property
    def _arrays(self) -> dict[Hashable, Any]:
        return {label: series.array for label, series in self.native.items()}

    def column(self, label: Any) -> np.ndarray:
        array = self._arrays[label]
        dtype = array.dtype
        if _wraps_numpy(array) or dtype.type is str or isinstance(dtype, np.dtype):
            return np.asarray(array)
        if hasattr(dtype, "numpy_dtype") and dtype.kind in "biuf" and not array.isna().any():
            return np.asarray(array.to_numpy(dtype.numpy_dtype))
        if hasattr(array, "categories") and array.categories.dtype.type is str:
            return np.asarray(array, object)
        return super().column(label)

    def _packed_text(self, label: Any) -> Distinct | None:
        return in_pandas_text(self._arrays[label])

    def numbers(self, names: list[Any]) -> np.ndarray | None:
        native = self.native
        if names != self.names:
            places = {name: place for place, name in enumerate(self.names)}
            native = native.take([places[name] for name in names], axis=1)
        dtypes = set(native.dtypes.tolist())
        kinds = {dtype.kind if isinstance(dtype, np.dtype) else "O" for dtype in dtypes}
        return np.asarray(native.to_numpy()) if kinds == {"b"} or kinds <= set("iuf") else None

    def is_categorical(self, label: Any) -> bool:
        return not _wraps_numpy(self._arrays[label]) and super().is_categorical(label)


class PolarsFrame(Frame):
    @cached_property
    def names(self) -> list[Any]:
        return list(self.native.columns)

    def column(self, label: Any) -> np.ndarray:
        series = self.native.get_column(label)
        dtype = series.dtype
        if dtype.is_float() or (_is_whole(dtype) and not series.has_nulls()):
            return np.asarray(series.to_numpy())
        return super().column(label) if dtype.is_temporal() else object_array(series.to_list())

    def _packed_text(self, label: Any) -> Distinct | None:
        return in_polars_text(self.native.get_column(label))

    def numbers(self, names: list[Any]) -> np.ndarray | None:
        native = self.native if names == self.names else self.native[names]
        dtype, *others = set(native.dtypes)
        if others or not (dtype.is_float() or _is_whole(dtype)) or any(native.null_count().row(0)):
            return None
        return np.asarray(native.to_numpy())


def frame_of(X: Any) -> Frame | None:
    """None unless X is a data frame whose rows are in memory."""
    X = nw.to_native(X, pass_through=True)
    if nw.dependencies.is_pandas_dataframe(X):
        if not X.columns.is_unique:
            raise _repeated_name(X.columns[X.columns.duplicated()][0])
        return PandasFrame(X)
    if nw.dependencies.is_polars_dataframe(X):
        return PolarsFrame(X)
    if nw.dependencies.is_polars_lazyframe(X):
        raise TypeError("X is a lazy frame. Pass X.collect().")
    if not hasattr(type(X), "columns") and not hasattr(X, "__narwhals_dataframe__"):
        return None
    try:
        frame = nw.from_native(X, eager_only=True, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise _repeated_name(error) from None
    return Frame(X) if isinstance(frame, nw.DataFrame) else None


def _repeated_name(which: Any) -> ValueError:
    return ValueError(f"Two columns have the same name ({which}). Rename one.")


def polars_vectors(X: Any) -> np.ndarray | None:
    """A Series, or a frame of one column, of equally long lists of floats, as a matrix."""
    if nw.dependencies.is_polars_dataframe(X) and X.width == 1:
        X = X.to_series()
    if not nw.dependencies.is_polars_series(X) or not len(X) or X.has_nulls():
        return None
    if not hasattr(X.dtype, "inner") or not X.dtype.inner.is_float():
        return None
    if not hasattr(X.dtype, "size"):
        lengths = X.list.len()
        if lengths.n_unique() > 1 or not lengths[0]:
            return None
        X = X.list.to_array(lengths[0])
    return np.asarray(X.to_numpy())


def shared_texts(series: Any) -> np.ndarray | None:
    """A long pandas Series of packed text as an array, with an object for each distinct string."""
    if not nw.dependencies.is_pandas_series(series) or len(series) < FEWEST_PACKED_ROWS:
        return None
    found = in_pandas_text(series.array)
    return None if found is None else found.values[found.positions]


def _wraps_numpy(pandas_array: Any) -> bool:
    return type(pandas_array).__name__ == "NumpyExtensionArray"


def _is_whole(polars_dtype: Any) -> bool:
    """Flags, and the integers that NumPy has too."""
    return polars_dtype.to_python() in (int, bool) and "128" not in str(polars_dtype)
