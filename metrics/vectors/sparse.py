"""The vector metrics on sparse rows: their scaling, scorer and index."""

from collections.abc import Iterator
from copy import copy
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import csr_array

from knnkit import ragged
from knnkit._core import Collector, Index, Scorer
from knnkit.metrics.vectors._sparse_scorer import SparseScorer
from knnkit.metrics.vectors.scaling import learn_scaling
from knnkit.records import SparseVectors, Vectors
from knnkit.simd import kernel

if TYPE_CHECKING:
    from knnkit.metrics.vectors.family import VectorMetric

SEARCH = "knnkit.metrics.vectors._sparse_search"

FEWEST_INDEXED_ROWS = 32
COMMON_SHARE = 1 / 4  # A column that so many rows use is quicker to read in full, in vectors.
LARGEST_P = 64  # A sum is at most 2 ** p times the masses, which must not overflow.
LARGEST_MASS = 1e200
WIDEST_SCALED = 1 << 28


def learn_sparse_scaling(rows: SparseVectors, scale: str) -> tuple[np.ndarray, np.ndarray]:
    """(centres, scales), with the scales of the dense form. Nothing is centred."""
    learnt = [
        (used, learn_scaling(block, scale, len(rows))[1]) for used, block in dense_blocks(rows)
    ]
    scales = np.ones(rows.width)
    for columns, values in learnt:
        scales[columns] = values
    return np.zeros(rows.width), scales


def dense_blocks(rows: SparseVectors) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Columns of a similar count, and their values as a block, with a zero in each that has any."""
    if rows.width > WIDEST_SCALED:
        raise ValueError(
            f"X has {rows.width:,} columns, too many to keep a scale for each. Drop the empty "
            "columns, or leave scale out."
        )
    used, by_column = _invert(rows, rows.values)
    counts = ragged.lengths_of(by_column.indptr)
    magnitudes = np.frexp(counts)[1]
    for magnitude in np.unique(magnitudes).tolist():
        some = np.flatnonzero(magnitudes == magnitude)
        offsets, entries = ragged.select(by_column.indptr, some)
        owners = ragged.owners(offsets)
        block = np.zeros((min(1 << magnitude, len(rows)), len(some)), rows.values.dtype)
        block[np.arange(len(owners)) - offsets[owners], owners] = by_column.data[entries]
        yield used[some], block


def sparse_scorer(metric: "VectorMetric", queries: SparseVectors, rows: SparseVectors) -> Scorer:
    def dense_scorer(query: np.ndarray, row: np.ndarray, scales: np.ndarray | None) -> Scorer:
        dense = metric
        if scales is not None:
            dense = copy(metric)
            dense.centres_, dense.scales_ = np.zeros(len(scales)), scales
        return dense.dense_scorer(Vectors(query), Vectors(row))

    return SparseScorer(queries, rows, metric.scales_, dense_scorer)


def sparse_index(metric: "VectorMetric", rows: SparseVectors, algorithm: str) -> Index:
    has_bound = 1 <= getattr(metric, "p", 2) <= LARGEST_P
    if algorithm == "brute" or not has_bound or len(rows) < FEWEST_INDEXED_ROWS:
        return Index(len(rows), 40 * len(rows) + 8 * len(rows.values))
    return InvertedIndex(metric, rows)


class InvertedIndex(Index):
    """For each column in use, a list of the rows that use it, and their scaled values.

    A common column also has a line of `dense`; the others have the line -1.
    Cosine is half the squared euclidean distance of unit vectors, or more if one is zero.
    """

    def __init__(self, metric: Any, rows: SparseVectors) -> None:
        self.scales, self.is_cosine = metric.scales_, not hasattr(metric, "p")
        self.p = 2 if self.is_cosine else float(metric.p)
        self.factor = 2 if self.is_cosine else 1
        self.power = self.p if not self.is_cosine and metric.takes_root else 1
        values, self.floors = self._project(rows)
        used, by_column = _invert(rows, values)
        self.rows, self.values = by_column.indices.astype(np.int32, copy=False), by_column.data
        # A last list, which is empty, serves every other column.
        self.columns = np.append(used, rows.width)
        self.offsets = np.append(by_column.indptr, len(values)).astype(np.intp)
        counts = ragged.lengths_of(self.offsets).astype(np.float64)
        is_common = counts >= COMMON_SHARE * len(rows)
        self.lines = np.where(is_common, is_common.cumsum() - 1, -1)
        self.dense = by_column[np.flatnonzero(is_common)].toarray()
        entries_read = (counts * np.minimum(counts / len(rows), COMMON_SHARE)).sum()
        super().__init__(len(rows), 3000 + len(rows) / 3 + entries_read)
        self.splits_rows = False

    def search(
        self, queries: SparseVectors, scorer: Scorer, collector: Collector, part: int, n_parts: int
    ) -> None:
        lists = self.columns.searchsorted(queries.columns)
        lists[self.columns[lists] != queries.columns] = len(self.columns) - 1
        probe = kernel(SEARCH).Probe(self, scorer, collector)
        probe.search(queries.offsets, lists, *self._project(queries))

    def _project(self, vectors: SparseVectors) -> tuple[np.ndarray, np.ndarray]:
        """The scaled values, and each vector's floor: minus infinity if its mass is too large."""
        lengths = ragged.lengths_of(vectors.offsets)
        filled = lengths > 0

        def reduce(operation: np.ufunc, values: np.ndarray) -> np.ndarray:
            results = np.zeros(len(vectors))
            results[filled] = operation.reduceat(values, vectors.offsets[:-1][filled])
            return results

        values = vectors.values.astype(np.float64)
        with np.errstate(all="ignore"):
            if self.scales is not None:
                values /= self.scales[vectors.columns]
            if self.is_cosine:
                values /= reduce(np.maximum, np.abs(values)).repeat(lengths)
                values /= np.sqrt(reduce(np.add, values * values)).repeat(lengths)
            masses = reduce(np.add, np.abs(values) ** self.p)
            # Each entry, and each unit of p, adds an error of a few times 2 ** -53 of the masses.
            floors = masses * (1 - (lengths + LARGEST_P) * 2.0**-48)
        if not (in_range := masses < LARGEST_MASS).all():
            floors[~in_range], values[~in_range.repeat(lengths)] = -np.inf, 0
        return values, floors


def _invert(rows: SparseVectors, values: np.ndarray) -> tuple[np.ndarray, csr_array]:
    """The columns in use, and a matrix of the values with a line for each of those columns."""
    if rows.width > len(values):
        used, codes = np.unique(rows.columns, return_inverse=True)
    else:
        is_used = np.bincount(rows.columns, minlength=rows.width) > 0
        used, codes = np.flatnonzero(is_used), (is_used.cumsum() - 1)[rows.columns]
    return used, csr_array((values, codes, rows.offsets), (len(rows), len(used))).T.tocsr()
