"""Find the distinct values of a column, without making a Python object for every row."""

from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from knnkit._groups import number_objects, number_rows
from knnkit.records.cells import object_array


class Distinct(NamedTuple):
    """A column's values as objects, and each row's place among them. A value may recur."""

    values: np.ndarray
    positions: np.ndarray


def in_array(column: np.ndarray) -> Distinct:
    """TypeError if the values are not hashable."""
    if column.dtype.kind in "OT":
        positions, values = number_objects(column)
        return Distinct(object_array(values), positions)
    column = np.ascontiguousarray(column)
    positions, firsts = number_rows(column[:, None].view(np.uint8), None)
    # As Python's objects, times with nanoseconds would be integers.
    values = list(column[firsts]) if column.dtype.kind in "Mm" else column[firsts].tolist()
    return Distinct(object_array(values), positions)


def in_pandas_text(array: Any) -> Distinct | None:
    """None unless the text is held by Arrow, or as categories."""
    if array.dtype.type is str and getattr(array.dtype, "storage", None) == "pyarrow":
        return _in_arrow_text(array.__arrow_array__())
    if hasattr(array, "categories") and array.categories.dtype.type is str:
        positions, firsts = number_rows(np.ascontiguousarray(array.codes), None)
        return Distinct(np.asarray(array[firsts], object), positions)
    return None


def _in_arrow_text(chunks: Any) -> Distinct:
    texts = chunks if chunks.type == "large_string" else chunks.cast("large_string")
    if texts.null_count:
        texts = texts.cast("large_binary").fill_null(b"\xff")  # No UTF-8 has this byte.
    texts = texts.chunk(0) if texts.num_chunks == 1 else texts.combine_chunks()
    _, starts, letters = texts.buffers()
    offsets = np.frombuffer(starts, np.int64, len(texts) + 1, 8 * texts.offset)
    positions, firsts = number_rows(np.frombuffer(letters or b"", np.uint8), offsets)
    return Distinct(object_array(chunks.take(firsts).to_pylist()), positions)


def in_polars_text(series: Any) -> Distinct | None:
    polars = nw.dependencies.get_polars()
    if not isinstance(series.dtype, polars.String | polars.Categorical | polars.Enum):
        return None
    texts = series.cast(polars.String)
    distinct = texts.drop_nulls().unique(maintain_order=True)
    codes = texts.cast(polars.Enum(distinct)).to_physical().cast(polars.Int32)
    values = distinct.to_list() + [None] * texts.has_nulls()
    return Distinct(object_array(values), codes.fill_null(len(distinct)).to_numpy())
