"""What every kind of record offers."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import Any, Self

import numpy as np

from knnkit.records.tables import named_table


class Records(ABC):
    """An immutable, CPU-neutral sequence of records of one kind."""

    names: list[Hashable] | None = None  # The columns that they were read from, if named.

    @classmethod
    def read(cls, X: Any) -> Self:
        """Read the rows to store. The result shares no memory with X."""
        table = named_table(X)
        records = cls._read(X if table is None else table)
        if table is not None:
            records.names = table.names
        return records

    def read_queries(self, X: Any) -> "Records":
        """Read X the way these rows were read, matching named columns by name."""
        return self._read_queries(self.same_columns(X))

    def same_columns(self, X: Any) -> Any:
        """X, with only these records' columns and in their order, if both have names."""
        table = named_table(X)
        if table is None:
            return X
        return table if self.names is None else table.select(self.names)

    @classmethod
    @abstractmethod
    def _read(cls, X: Any) -> Self:
        """A data frame, or a list of dicts, arrives as a `Table`."""

    def _read_queries(self, X: Any) -> "Records":
        return self._read(X)

    def take(self, rows: slice | np.ndarray) -> Self:
        taken = self._take(rows)
        taken.names = self.names
        return taken

    @abstractmethod
    def _take(self, rows: slice | np.ndarray) -> Self: ...

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def to_python(self) -> Any:
        """A list or array of the records, for Python code."""

    @abstractmethod
    def number(self) -> np.ndarray | None:
        """An int32 for each record, equal for identical records and rising by first appearance.

        None where records cannot be compared.
        """

    @property
    @abstractmethod
    def nbytes(self) -> int:
        """How much a scan of these records reads."""

    @property
    def n_columns(self) -> int | None:
        """The width of the table that they were read from, if they were."""
        return None if self.names is None else len(self.names)
