"""Find the distinct values of a text column, without making a Python string for every row.

Each function gives None for a column that it does not apply to.
"""

from contextlib import suppress
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from knnkit._groups import number_objects
from knnkit.records.cells import is_missing, object_array


class Texts(NamedTuple):
    """The distinct strings and missing values of a column, and each row's place among them."""

    distinct: np.ndarray
    positions: np.ndarray


def object_texts(column: np.ndarray) -> Texts | None:
    if column.dtype == object:
        with suppress(TypeError):  # Not hashable, and so not text.
            positions, values = number_objects(column)
            if all(type(value) is str or is_missing(value) for value in values):
                return Texts(object_array(values), positions)
    return None


def pandas_texts(array: Any) -> Texts | None:
    if array.dtype.type is str and getattr(array.dtype, "storage", None) == "pyarrow":
        coded = array.__arrow_array__().combine_chunks().dictionary_encode(null_encoding="encode")
        return Texts(object_array(coded.dictionary.to_pylist()), coded.indices.to_numpy())
    if hasattr(array, "categories") and array.categories.dtype.type is str:
        positions, distinct = array.factorize(use_na_sentinel=False)
        return Texts(np.asarray(distinct, object), positions)
    return None


def polars_texts(series: Any) -> Texts | None:
    polars = nw.dependencies.get_polars()
    if not isinstance(series.dtype, polars.String | polars.Categorical | polars.Enum):
        return None
    texts = series.cast(polars.String)
    distinct = texts.drop_nulls().unique(maintain_order=True)
    codes = texts.cast(polars.Enum(distinct)).to_physical().cast(polars.Int32)
    values = distinct.to_list() + [None] * texts.has_nulls()
    return Texts(object_array(values), codes.fill_null(len(distinct)).to_numpy())
