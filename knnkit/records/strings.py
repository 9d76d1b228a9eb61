"""Strings, compared by code point after NFC normalisation."""

from collections.abc import Hashable
from typing import Any, Self

import numpy as np

from knnkit import ragged
from knnkit._groups import number_rows
from knnkit.records._strings import pack, unpack
from knnkit.records.base import Records
from knnkit.records.cells import is_missing, place, show, unusable
from knnkit.records.tables import Table, as_list


class Strings(Records):
    """Every string's code points end to end, as uint8, uint16 or uint32, and where each starts."""

    def __init__(self, letters: np.ndarray, offsets: np.ndarray) -> None:
        self.letters, self.offsets = letters, offsets

    @classmethod
    def _read(cls, X: Any) -> Self:
        items = as_list(X, "strings")
        if items and isinstance(items[0], list | tuple):  # A table of one column, as nested lists.
            items = [row[0] if _is_one_cell(row) else row for row in items]
        try:
            return cls(*pack(items if type(items) is list else list(items)))
        except TypeError:
            raise _not_text(items, X.labels[0] if isinstance(X, Table) else None) from None

    def _take(self, rows: slice | np.ndarray) -> Self:
        offsets, positions = ragged.select(self.offsets, rows)
        return type(self)(self.letters[positions], offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def to_python(self) -> list[str]:
        return unpack(self.letters, self.offsets)

    def number(self) -> np.ndarray:
        return number_rows(self.letters, self.offsets)[0]

    @property
    def nbytes(self) -> int:
        return self.letters.nbytes + self.offsets.nbytes

    @property
    def lengths(self) -> np.ndarray:
        return ragged.lengths_of(self.offsets)


def _is_one_cell(row: Any) -> bool:
    return isinstance(row, list | tuple) and len(row) == 1


def _not_text(items: list[Any], column: Hashable | None) -> Exception:
    row, item = next((row, item) for row, item in enumerate(items) if not isinstance(item, str))
    if is_missing(item):
        return unusable(item, row, column)
    remedy = "Decode it" if isinstance(item, bytes) else "Convert it with str()"
    return TypeError(
        f"The metric compares strings, but X has {show(item)} at {place(row, column)}. "
        f"{remedy}, or choose a metric for these records."
    )
