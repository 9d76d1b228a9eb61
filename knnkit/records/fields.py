"""Records of several fields, each of its own kind."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import reduce
from typing import Any, NamedTuple, Self

import numpy as np

from knnkit._groups import number_rows
from knnkit.records._cells import types_of
from knnkit.records.base import Records
from knnkit.records.cells import NUMBER_TYPES, find_missing, is_infinite, located, object_array
from knnkit.records.tables import Table, as_table, check_batch, check_width

MISSING = -1


class Field(NamedTuple):
    """Which columns make a field, and how their cells are presented to its reader."""

    labels: tuple[Hashable, ...]
    convert: Callable[[np.ndarray], np.ndarray] | None = None
    as_cells: bool = False  # A plain list of one column's cells, rather than a table.


class Fields(Records):
    """Each field's distinct values, and a matrix of which one each row has, or MISSING.

    A field for which no row has a value has None for its values.
    """

    def __init__(
        self, fields: list[Field], values: list[Records | None], codes: np.ndarray, width: int
    ) -> None:
        self.fields, self.values, self.codes, self.width = fields, values, codes, width

    @classmethod
    def from_table(
        cls, table: Table, fields: list[Field], readers: list[Callable[[Any], Records]]
    ) -> Self:
        records = cls(fields, *_read_fields(table, fields, readers), table.width)
        if table.names is not None:
            records.names = list(dict.fromkeys(label for field in fields for label in field.labels))
            records.width = len(records.names)
        return records

    @classmethod
    def _read(cls, X: Any) -> Self:
        raise TypeError("Fields are read through their metrics, with Fields.from_table.")

    def _read_queries(self, X: Any) -> "Fields":
        if isinstance(X, list | tuple) and not X:
            return self.take(slice(0, 0))
        return self.read_with(X, [each and each.read_queries for each in self.values])

    def read_with(self, X: Any, readers: list[Any]) -> "Fields":
        """X as these fields, each read by its reader, or taken as missing if it has none."""
        table = require_table(X)
        check_width(table.width, self.width)
        if table.names != self.names:  # One of the two has no names, so positions decide.
            columns = map(table.column, table.labels)
            labels: list[Any] = self.names or list(range(self.width))
            table = Table(dict(zip(labels, columns, strict=True)), labels)
        try:
            return Fields(self.fields, *_read_fields(table, self.fields, readers), self.width)
        except TypeError as error:
            for field, values in zip(self.fields, self.values, strict=True):
                if values is None and str(error).startswith(_in_column(field.labels)):
                    raise TypeError(
                        f"{error} The column was empty at the first fit, which settled its "
                        "metric. Name one for it, or begin with rows that have a value there."
                    ) from error
            raise

    def _take(self, rows: slice | np.ndarray) -> Self:
        codes = self.codes[rows].copy()
        values = [_compact(each, codes[:, j]) for j, each in enumerate(self.values)]
        return type(self)(self.fields, values, codes, self.width)

    def __len__(self) -> int:
        return len(self.codes)

    def to_python(self) -> list[tuple[Any, ...]]:
        columns = [[*([] if each is None else each.to_python()), None] for each in self.values]
        return [tuple(map(list.__getitem__, columns, row)) for row in self.codes.tolist()]

    def number(self) -> np.ndarray:
        return number_rows(self.codes, None)[0]

    @property
    def nbytes(self) -> int:
        return self.codes.nbytes + sum(each.nbytes for each in self.values if each is not None)

    @property
    def n_columns(self) -> int:
        return self.width


def require_table(X: Any) -> Table:
    check_batch(X)
    table = as_table(X)
    if table is None or not table.labels:
        raise ValueError(
            "A metric for each column needs a table with rows and columns. Pass a data frame, "
            "a list of dicts, or a list of rows of one length."
        )
    return table


def distinct(records: Records) -> tuple[np.ndarray, Records]:
    """Each record's place among the distinct records, and those."""
    numbers = records.number() if len(records) > 1 else None
    if numbers is None:
        return np.arange(len(records)), records
    highest = np.maximum.accumulate(numbers)
    if highest[-1] == len(records) - 1:
        return numbers, records
    return numbers, records.take(highest.searchsorted(np.arange(highest[-1] + 1, dtype=np.int32)))


def digits(cells: np.ndarray) -> np.ndarray:
    """Whole numbers as text, for a string metric: 19491208.0 is "19491208"."""
    if cells.dtype.kind in "Mm":  # As a list, these could be counts of nanoseconds.
        raise TypeError("it holds dates, but its metric compares strings. Format them as text.")
    if not any(issubclass(found, NUMBER_TYPES) for found in types_of(cells)):
        return cells
    return object_array([str(int(cell)) if _is_whole(cell) else cell for cell in cells.tolist()])


def _is_whole(cell: Any) -> bool:
    return isinstance(cell, NUMBER_TYPES) and not is_infinite(cell) and cell % 1 == 0


def _read_fields(
    table: Table, fields: list[Field], readers: list[Any]
) -> tuple[list[Records | None], np.ndarray]:
    codes = np.full((len(table), len(fields)), MISSING, np.int32)
    values = []
    for j, (field, read) in enumerate(zip(fields, readers, strict=True)):
        with located(_in_column(field.labels)):
            values.append(None if read is None else _read_field(table, field, read, codes[:, j]))
    return values, codes


def _in_column(labels: tuple[Hashable, ...]) -> str:
    return f"In the column {', '.join(map(repr, labels))}:"


def _read_field(
    table: Table, field: Field, read: Callable[[Any], Records], codes: np.ndarray
) -> Records | None:
    """The field's distinct values. Fills in its codes."""
    may_repeat = len(field.labels) == 1 and len(table) > 1
    if may_repeat and (texts := table.texts(field.labels[0])) is not None:
        distinct, positions = texts
        distinct_codes = np.full(len(distinct), MISSING, np.int32)
        with suppress(TypeError, ValueError):  # Raised again below, with the right row number.
            values = _read_columns([distinct], field, read, distinct_codes)
            codes[:] = distinct_codes[positions]
            return values
    return _read_columns([table.column(label) for label in field.labels], field, read, codes)


def _read_columns(
    columns: list[np.ndarray], field: Field, read: Callable[[Any], Records], codes: np.ndarray
) -> Records | None:
    missing = reduce(np.logical_or, map(find_missing, columns))
    n_missing = np.count_nonzero(missing)
    if n_missing == len(missing):
        return None
    if n_missing:
        # A real value stands in for each missing one, so that errors name the right row.
        rows = np.where(missing, missing.argmin(), np.arange(len(missing)))
        columns = [column[rows] for column in columns]
    if field.convert is not None:
        columns = [field.convert(column) for column in columns]
    cells = Table(dict(zip(field.labels, columns, strict=True)), list(field.labels))
    numbers, values = distinct(read(columns[0].tolist() if field.as_cells else cells))
    codes[:] = np.where(missing, MISSING, numbers) if n_missing else numbers
    return values


def _compact(values: Records | None, codes: np.ndarray) -> Records | None:
    """Only the values that the codes refer to. Renumbers the codes."""
    present = codes != MISSING
    if values is None or not present.any():
        return None
    used, codes[present] = np.unique(codes[present], return_inverse=True)
    return values if len(used) == len(values) else values.take(used)
