"""The same rows, as two metrics read them."""

from typing import Any, Self

import numpy as np

from knnkit.records.base import Records


class Both(Records):
    def __init__(self, first: Records, then: Records) -> None:
        self.first, self.then = first, then
        if first.names is not None:
            self.names = list(dict.fromkeys([*first.names, *(then.names or ())]))

    @classmethod
    def _read(cls, X: Any) -> Self:
        raise TypeError("Each half is read through its own metric.")

    def read_queries(self, X: Any) -> "Both":
        return Both(self.first.read_queries(X), self.then.read_queries(X))

    def _take(self, rows: slice | np.ndarray) -> Self:
        return type(self)(self.first.take(rows), self.then.take(rows))

    def __len__(self) -> int:
        return len(self.first)

    def to_python(self) -> Any:
        return self.then.to_python()

    def number(self) -> None:
        return None

    @property
    def nbytes(self) -> int:
        return self.first.nbytes + self.then.nbytes

    @property
    def n_columns(self) -> int | None:
        return super().n_columns or self.first.n_columns
