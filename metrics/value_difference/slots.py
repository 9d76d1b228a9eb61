"""The records that value_difference works on."""

from typing import Any, Self

import numpy as np

from knnkit import ragged
from knnkit._groups import number_rows
from knnkit.records import Records, Strings
from knnkit.records.categories import Categories


class Numbering:
    """A run of `slots` for each column: that of each code, and a last 0 for the codes beyond."""

    def __init__(self, codes: np.ndarray) -> None:
        self._beyond = codes.max(axis=0).astype(np.intp) + 1
        offsets = ragged.offsets_of(self._beyond + 1)
        self._starts = offsets[:-1]
        used = np.zeros(offsets[-1], bool)
        used[(codes + self._starts).ravel()] = True
        self.slots = np.where(used, used.cumsum(), 0).astype(np.int32)

    def of(self, codes: np.ndarray) -> np.ndarray:
        places = np.minimum(codes, self._beyond)
        places += self._starts
        return np.asarray(self.slots.take(places))


class Slots(Categories):
    """Categories numbered across the columns, with slot 0 for any that is not stored."""

    labels: np.ndarray | None = None  # In leave-one-out, each query's own class.

    def __init__(self, slots: np.ndarray, source: Categories, numbering: Numbering) -> None:
        super().__init__(slots, source.vocabularies)
        self.source, self.numbering = source, numbering

    def _take(self, rows: slice | np.ndarray) -> Self:
        return type(self)(self.codes[rows], self.source, self.numbering)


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

    def number(self) -> np.ndarray | None:
        numbers = self.records.number()
        return None if numbers is None else number_rows(np.c_[numbers, self.labels], None)[0]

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
    codes = records.codes
    numbering = Numbering(codes) if stored is None else stored.numbering
    return Slots(numbering.of(codes), records.take(slice(0, 0)), numbering)


def _letters(strings: Strings, length: int | None) -> np.ndarray:
    lengths = strings.lengths
    length = int(lengths[0]) if length is None else length
    if (lengths != length).any():
        raise ValueError(
            f"value_difference compares strings letter by letter, but one of {length} letters "
            f'meets one of {lengths[lengths != length][0]}. Pad them, or use "levenshtein".'
        )
    return strings.letters.reshape(len(strings), length)
