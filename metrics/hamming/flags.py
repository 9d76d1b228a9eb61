"""Rows of two categories a column, as bits."""

from typing import Self

import numpy as np

from knnkit.metrics.overlaps.postings import MOST_LINES
from knnkit.records import Sets
from knnkit.records.categories import FEWEST_PACKED, Categories
from knnkit.records.flags import read_flags


class Flags(Sets):
    """The columns whose code is 1. A query's `others` are those whose code is above it."""

    others: np.ndarray | None = None

    @staticmethod
    def suit(rows: Categories) -> bool:
        if not FEWEST_PACKED <= rows.n_columns <= MOST_LINES:
            return False
        return rows.is_packed or (_are_flags(rows.codes[:64]) and _are_flags(rows.codes))

    @classmethod
    def of(cls, records: Categories, are_flags: bool) -> Self:
        if records.is_packed:
            return cls(records.cells, None, range(records.n_columns))
        codes = records.codes
        are_flags = are_flags or _are_flags(codes)
        ones = codes.view(bool) if are_flags else codes == 1
        flags = cls(_pack(ones), None, range(records.n_columns))
        flags.others = None if are_flags else _pack(codes > 1)
        return flags

    def _take(self, rows: slice | np.ndarray) -> Self:
        taken = super()._take(rows)
        taken.others = None if self.others is None else self.others[rows]
        return taken


def _are_flags(codes: np.ndarray) -> bool:
    return codes.dtype == np.uint8 and bool(codes.max(initial=0) <= 1)


def _pack(flags: np.ndarray) -> np.ndarray:
    return read_flags(flags)[0]
