"""Tell what kind of records, or of column, the user has passed."""

from collections.abc import Hashable, Set
from typing import Any, Literal

import numpy as np
from scipy.sparse import issparse

from knnkit.records._cells import types_of
from knnkit.records.cells import NUMBER_TYPES, find_missing, object_array
from knnkit.records.frames import polars_vectors
from knnkit.records.tables import Table, as_list, as_table, check_batch
from knnkit.records.times import TIME_TYPES

Kind = Literal["vectors", "strings", "sets", "categories", "mixed", "objects"]
ColumnKind = Literal["number", "flag", "date", "text", "set", "vector", "list", "category"]

FREE_TEXT_VALUES = 20  # A text column with no more distinct values than this is categories.

_DTYPE_KINDS: dict[str, ColumnKind] = {"b": "flag", "M": "date", "m": "date"}
_CELL_KINDS: list[tuple[Any, ColumnKind]] = [
    (bool | np.bool_, "flag"),
    (TIME_TYPES, "date"),
    (NUMBER_TYPES, "number"),
    (str, "text"),
    (Set, "set"),
    (list | np.ndarray, "list"),
]
_ONE_COLUMN: dict[ColumnKind, Kind] = {
    "number": "vectors",
    "vector": "vectors",
    "text": "strings",
    "set": "sets",
}


def kind_of(X: Any) -> Kind:
    """The kind of a batch of records; "objects" if it is none of the others."""
    check_batch(X)
    if issparse(X) or (isinstance(X, np.ndarray) and X.dtype.kind in "biufc"):
        return "sets" if X.dtype == bool else "vectors"
    if polars_vectors(X.source if isinstance(X, Table) else X) is not None:
        return "vectors"
    table = as_table(X)
    if table is None:
        items = as_list(X, "records")
        return _ONE_COLUMN.get(_kind_of_values(object_array(items)), "objects")
    if table.numbers is not None:
        return kind_of(table.numbers)
    if table.names is None and (cells := table.to_numbers()).dtype.kind in "biuf":
        return kind_of(cells)
    kinds = [column_kind(table, label) for label in table.labels]
    if set(kinds) == {"flag"}:
        return "sets"
    if set(kinds) <= {"number", "flag"}:
        return "vectors"
    if len(kinds) == 1 and kinds[0] in _ONE_COLUMN:
        return _ONE_COLUMN[kinds[0]]
    if set(kinds) <= {"text", "flag", "category"} and not any(
        is_free_text(table, label)
        for label, kind in zip(table.labels, kinds, strict=True)
        if kind == "text"
    ):
        return "categories"
    return "mixed"


def column_kind(table: Table, label: Hashable) -> ColumnKind:
    # Text beside other columns has to be numbered anyway, and then few values are left to look at.
    texts = table.texts(label) if table.width > 1 else None
    kind = _kind_of_values(table.column(label) if texts is None else texts.values)
    return "category" if kind == "number" and table.is_categorical(label) else kind


def is_free_text(table: Table, label: Hashable) -> bool:
    """Whether a text column has many distinct values, which are over half of its rows."""
    texts = table.texts(label)
    distinct = object_array(list(set(table.column(label)))) if texts is None else texts.values
    n_distinct = len(distinct) - int(find_missing(distinct).sum())
    return n_distinct > max(FREE_TEXT_VALUES, len(table) / 2)


def _kind_of_values(values: np.ndarray) -> ColumnKind:
    if values.dtype != object:
        return _DTYPE_KINDS.get(values.dtype.kind, "number")
    types = types_of(values)
    if len(types) > 1:
        values = values[~find_missing(values)]
        types = types_of(values)
    for accepted, kind in _CELL_KINDS:
        if types and all(issubclass(found, accepted) for found in types):
            return "vector" if kind == "list" and _are_vectors(values) else kind
    return "category"


def _are_vectors(lists: np.ndarray) -> bool:
    """Equally long lists of floats. Those of whole numbers may be lists of items."""
    has_floats = any(isinstance(item, float | np.floating) for item in lists[0])
    return has_floats and len(set(map(len, lists))) == 1
