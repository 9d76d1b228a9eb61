"""Records of any kind as the cells of a table, with the query in the first line."""

from collections.abc import Hashable, Set
from datetime import date, timedelta
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from knnkit import ragged
from knnkit.display import plain
from knnkit.records import Records, Sets, Strings
from knnkit.records.fields import Fields
from knnkit.records.sparse import SparseVectors
from knnkit.records.tables import as_table

PART_WIDTH = 36


class Cells(NamedTuple):
    """Records that have no columns have no labels, and one cell in each line."""

    labels: list[Hashable] | None
    lines: list[list[Any]]


def read_cells(batch: Any, query: Records, rows: Records) -> Cells:
    """`batch` is the query as it was given, which alone still has values that no row has."""
    if isinstance(rows, Fields):
        return _fields(_given(batch, rows), rows)
    if isinstance(rows, SparseVectors):
        return Cells(None, [[entries] for each in (query, rows) for entries in _non_zeros(each)])
    records = rows.to_python()
    if rows.n_columns is None or isinstance(rows, Sets | Strings) or not _are_rows(records):
        return Cells(
            rows.names if rows.n_columns == 1 else None,
            [[each] for each in [*query.to_python(), *records]],
        )
    given = _given(batch, rows)
    return Cells(list(given), [list(given.values()), *map(list, records)])


def with_shared_items_first(items: Set[Any], query: Set[Any]) -> str:
    shared, others = (list_items(part, PART_WIDTH) for part in (items & query, items - query))
    return f"{shared or 'nothing shared'}{f' + {others}' if others else ''}"


def list_items(items: Set[Any], limit: int) -> str:
    """As many as fit, and how many there are if not all do."""
    text, count = plain(items)[1:-1], f" ({len(items):,})"
    return text if len(text) <= limit else plain(text, limit - len(count)) + count


def _are_rows(records: Any) -> bool:
    return all(isinstance(record, tuple | np.ndarray) for record in records)


def _given(batch: Any, rows: Records) -> dict[Hashable, Any]:
    table = as_table(batch.toarray() if issparse(batch) else batch)
    assert table is not None
    if rows.names is not None and table.names is not None:
        table = table.select(rows.names)
    values = [table.column(label)[0] for label in table.labels]
    return dict(zip(rows.names or range(len(values)), values, strict=True))


def _fields(given: dict[Hashable, Any], rows: Fields) -> Cells:
    def cell(labels: tuple[Hashable, ...], value: Any) -> Any:
        if len(labels) == 1 and isinstance(value, tuple | np.ndarray) and len(value) == 1:
            return _like(given[labels[0]], value[0])
        return value

    keys = [field.labels for field in rows.fields]
    query = [given[key[0]] if len(key) == 1 else tuple(map(given.get, key)) for key in keys]
    lines = [query, *(list(map(cell, keys, record)) for record in rows.to_python())]
    return Cells([key[0] if len(key) == 1 else key for key in keys], lines)


def _like(example: Any, value: Any) -> Any:
    """Dates and durations are stored as microseconds."""
    if isinstance(value, float) and isinstance(example, date | np.datetime64):
        return np.datetime64(round(value), "us")
    if isinstance(value, float) and isinstance(example, timedelta | np.timedelta64):
        return timedelta(microseconds=value)
    return value


def _non_zeros(rows: Any) -> list[dict[int, float]]:
    columns, values = (ragged.split(rows.offsets, flat) for flat in (rows.columns, rows.values))
    return [dict(zip(*row, strict=True)) for row in zip(columns, values, strict=True)]
