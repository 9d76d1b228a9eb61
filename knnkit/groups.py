"""Identical rows form a group, which is stored and scored once."""

from dataclasses import dataclass
from functools import lru_cache
from math import isqrt

import numpy as np

from knnkit import ragged
from knnkit._groups import list_members
from knnkit.records import Records

# Grouping pays when the average row is in a group at least this large.
PAYING_GROUP_SIZE = 1.5


@dataclass(frozen=True)
class Groups:
    """Groups are numbered in order of their first row, and list their rows in order."""

    of_row: np.ndarray
    offsets: np.ndarray
    rows: np.ndarray

    @classmethod
    def from_numbers(cls, of_row: np.ndarray) -> "Groups":
        offsets = ragged.offsets_of(np.bincount(of_row))
        return cls(of_row, offsets, list_members(of_row, offsets))

    @property
    def first_rows(self) -> np.ndarray:
        return self.rows[self.offsets[:-1]]


def find_groups(records: Records) -> Groups | None:
    """The groups of identical records, or None where there are too few repeats to pay."""
    n_rows = len(records)
    sample = records.take(_sample_rows(n_rows)) if n_rows > 1000 else records
    numbers = sample.number()
    if numbers is None or len(numbers) < 2:
        return None
    counts = np.bincount(numbers)
    # The chance that two rows are identical is the same in the sample as in the whole.
    chance = int(counts @ (counts - 1)) / (len(sample) * (len(sample) - 1))
    if 1 + chance * (n_rows - 1) < PAYING_GROUP_SIZE:
        return None
    numbers = records.number()
    assert numbers is not None
    return Groups.from_numbers(numbers)


@lru_cache(maxsize=8)
def _sample_rows(n_rows: int) -> np.ndarray:
    # Among 8 sqrt(n) rows, groups of the paying size leave about 16 identical pairs.
    return np.sort(np.random.default_rng(0).choice(n_rows, 8 * isqrt(n_rows), replace=False))
