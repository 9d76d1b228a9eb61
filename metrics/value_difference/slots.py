"""The records that value_difference works on."""

from typing import Any, Self

import numpy as np

from knnkit.records import Records, Strings
from knnkit.records.categories import Categories


class Slots(Categories):
    """Categories numbered across the columns, with slot 0 for any that is not stored."""

    labels: np.ndarray | None = None  # In leave-one-out, each query's own class.

    def __init__(
        self, slots: np.ndarray, source: Categories, slot_of_code: list[np.ndarray]
    ) -> None:
        super().__init__(slots, source.vocabularies)
        self.source, self.slot_of_code = source, slot_of_code

    def _take(self, rows: slice | np.ndarray) -> Self:
        return type(self)(self.codes[rows], self.source, self.slot_of_code)


class LeftOut(Records):
    """Stored rows as queries, each with the number of the class that it must not see."""

    def __init__(self, records: Records, labels: np.ndarray) -> None:
        self.records, self.labels = records, labels

    @classmethod
    def _read(cls, X: Any) -> Self:
        raise TypeError("Only stored rows can be left out.")

    def _take(self, rows: slice | np.ndarray) -> Self:
        return type(self)(self.records.take(rows), self.labels[rows])

    def __len__(self) -> int:
        return len(self.records)

    def to_python(self) -> Any:
        return self.records.to_python()

    def number(self) -> None:
        return None

    @property
    def nbytes(self) -> int:
        return self.records.nbytes


def to_slots(records: Any, stored: Slots | None) -> Slots:
    if isinstance(records, LeftOut):
        slots = to_slots(records.records, stored)
        slots.labels = records.labels
        return slots
    if isinstance(records, Strings):
        letters = _letters(records, None if stored is None else stored.n_columns)
        records = (Categories.read if stored is None else stored.source.read_queries)(letters)
    slot_of_code = _number_slots(records) if stored is None else stored.slot_of_code
    columns = zip(slot_of_code, records.codes.T, strict=True)
    matrix = np.column_stack([table.take(codes, mode="clip") for table, codes in columns])
    return Slots(matrix, records.take(slice(0, 0)), slot_of_code)


def _letters(strings: Strings, length: int | None) -> np.ndarray:
    lengths = strings.lengths
    length = int(lengths[0]) if length is None else length
    if (lengths != length).any():
        raise ValueError(
            f"value_difference compares strings letter by letter, but one of {length} letters "
            f'meets one of {lengths[lengths != length][0]}. Pad them, or use "levenshtein".'
        )
    return strings.letters.reshape(len(strings), length)


def _number_slots(rows: Categories) -> list[np.ndarray]:
    """For each column, the slot of each code, and a last 0 for the codes beyond."""
    tables, n_slots = [], 0
    for codes in rows.codes.T:
        used = np.append(np.bincount(codes) > 0, False)
        tables.append(np.where(used, n_slots + used.cumsum(), 0).astype(np.int32))
        n_slots += used.sum()
    return tables
