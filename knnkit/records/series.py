"""Series of numbers, of any lengths, for compiled plugins."""

from typing import Any, Self

import numpy as np

from knnkit import limits, ragged
from knnkit._groups import number_rows
from knnkit.records.base import Records
from knnkit.records.cells import show, unusable
from knnkit.records.tables import Table, as_list, check_batch


class Series(Records):
    """Every series' finite float64 values end to end, and where each starts, as intp."""

    def __init__(self, values: np.ndarray, offsets: np.ndarray) -> None:
        self.values, self.offsets = values, offsets

    @classmethod
    def _read(cls, X: Any) -> Self:
        check_batch(X)
        if isinstance(X, Table) and X.width > 1:
            X = X.to_array()
        is_matrix = isinstance(X, np.ndarray) and X.ndim == 2
        items = X.tolist() if is_matrix and X.dtype == object else X
        series = [
            _numbers(*each) for each in enumerate(items if is_matrix else as_list(X, "series"))
        ]
        lengths = np.array([len(each) for each in series], np.intp)
        limits.check_length(int(lengths.max(initial=0)), "values")
        offsets = ragged.offsets_of(lengths)
        limits.require_room_for_copy(int(offsets[-1]), "values", 8)
        values = np.concatenate([np.empty(0), *series], dtype=np.float64)
        for place in np.flatnonzero(~np.isfinite(values))[:1].tolist():
            row = int(offsets.searchsorted(place, "right")) - 1
            raise unusable(values[place], row, place - int(offsets[row]))
        return cls(values, offsets)

    def _take(self, rows: slice | np.ndarray) -> Self:
        offsets, positions = ragged.select(self.offsets, rows)
        return type(self)(self.values[positions], offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def to_python(self) -> list[np.ndarray]:
        return ragged.split(self.offsets, self.values.copy())

    def number(self) -> np.ndarray:
        return number_rows(self.values, self.offsets)[0]

    @property
    def nbytes(self) -> int:
        return self.values.nbytes + self.offsets.nbytes


def _numbers(row: int, series: Any) -> np.ndarray:
    try:
        values = np.asarray(series)
        if values.ndim == 1 and values.dtype.kind in "biuf":
            return values
    except ValueError:
        pass
    raise TypeError(
        f"The metric compares series, but row {row} of X is {show(series)}. Pass a list of "
        "numbers, or an array of one dimension, for each record."
    )
