"""Sparse rows turned about: for each column in use, the rows that use it."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from knnkit.records import SparseVectors

N_TOTALS = 8  # The scorer's running totals.


class Entries(NamedTuple):
    """Queries' entries among the lists, as `_sparse_sweep.pxi` describes them."""

    offsets: np.ndarray
    firsts: np.ndarray
    lasts: np.ndarray
    totals: np.ndarray
    values: np.ndarray


class Lists:
    """A list for each of `columns`, which are in the order that the scorer sums them."""

    def __init__(self, vectors: SparseVectors, values: np.ndarray) -> None:
        self.n_rows, self._depth = len(vectors), vectors.width // N_TOTALS
        if vectors.width > len(values):
            used, codes = np.unique(vectors.columns, return_inverse=True)
            used_codes = np.arange(len(used))
        else:
            codes = vectors.columns
            used = used_codes = np.flatnonzero(np.bincount(codes))
        totals, turns = self._turns(used)
        order = totals.astype(np.uint8).argsort(kind="stable")
        index_type = np.int32 if len(values) < 2**31 else np.int64
        list_of = np.empty(used_codes.max(initial=0) + 1, index_type)
        list_of[used_codes[order]] = np.arange(len(used))
        by_row = values, list_of.take(codes), vectors.offsets.astype(index_type)
        self.matrix = csr_array(by_row, (len(vectors), len(used))).T.tocsr()
        self.columns, self._listed_turns = used[order], np.append(turns[order], vectors.width)
        self.offsets, self.values = self.matrix.indptr.astype(np.intp), self.matrix.data
        self.rows = self.matrix.indices.astype(np.int32, copy=False)
        self.total_starts = self.offsets[totals[order].searchsorted(np.arange(N_TOTALS + 2))]

    def locate(self, queries: SparseVectors, values: np.ndarray) -> Entries:
        totals, turns = self._turns(queries.columns)
        firsts = self._listed_turns.searchsorted(turns)
        lasts = firsts + (self._listed_turns[firsts] == turns)
        return Entries(queries.offsets, firsts, lasts, totals, values)

    def _turns(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The total that each column joins, and its place in the order of summation."""
        columns = columns.astype(np.intp, copy=False)
        totals, is_left = columns & N_TOTALS - 1, columns >= N_TOTALS * self._depth
        turns = np.where(is_left, columns, totals * self._depth + columns // N_TOTALS)
        totals[is_left] = N_TOTALS
        return totals, turns
