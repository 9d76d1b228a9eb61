"""The vector metrics on sparse rows: their scaling, scorer and index."""

from collections.abc import Iterator
from copy import copy
from math import inf
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from knnkit import limits, memory, ragged
from knnkit._core import Collector, Index, Scorer
from knnkit.metrics.vectors._sparse_scorer import SparseScorer
from knnkit.metrics.vectors.scaling import learn_scaling
from knnkit.metrics.vectors.sparse_lists import Lists
from knnkit.records import SparseVectors, Vectors
from knnkit.simd import kernel

if TYPE_CHECKING:
    from knnkit.metrics.vectors.family import VectorMetric

SEARCH = "knnkit.metrics.vectors._sparse_search"

FEWEST_INDEXED_ROWS = 32
FEWEST_SWEPT_QUERIES = 8  # Which repay the making of the lists.
COMMON_SHARE = 1 / 4  # A column that so many rows use is quicker to read in full, in vectors.
LARGEST_P = 64  # A sum is at most 2 ** p times the masses, which must not overflow.
LARGEST_MASS = 1e200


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
    advice = "Drop the empty columns, or leave scale out"
    if rows.width > limits.LONGEST_RECORD:
        raise ValueError(
            f"X has {rows.width:,} columns, too many to keep a scale for each. {advice}."
        )
    memory.require_room(f"A scale for each of {rows.width:,} columns", 16 * rows.width, advice)
    lists = Lists(rows, rows.values)
    counts = ragged.lengths_of(lists.offsets)
    magnitudes = np.frexp(counts)[1]
    for magnitude in np.unique(magnitudes).tolist():
        some = np.flatnonzero(magnitudes == magnitude)
        offsets, entries = ragged.select(lists.offsets, some)
        owners = ragged.owners(offsets)
        block = np.zeros((min(1 << magnitude, len(rows)), len(some)), rows.values.dtype)
        block[np.arange(len(owners)) - offsets[owners], owners] = lists.values[entries]
        yield lists.columns[some], block


def sparse_scorer(metric: "VectorMetric", queries: SparseVectors, rows: SparseVectors) -> Scorer:
    def dense_scorer(query: np.ndarray, row: np.ndarray, scales: np.ndarray | None) -> Scorer:
        dense = metric
        if scales is not None:
            dense = copy(metric)
            dense.centres_, dense.scales_ = np.zeros(len(scales)), scales
        return dense.dense_scorer(Vectors(query), Vectors(row))

    return SparseScorer(queries, rows, metric.scales_, dense_scorer)


class Form(NamedTuple):
    """How a distance follows from a sum. Cosine is half that of unit vectors, or more."""

    p: float
    takes_root: bool
    is_cosine: bool

    @classmethod
    def of(cls, metric: Any) -> "Form":
        if hasattr(metric, "p"):
            return cls(metric.p, metric.takes_root, False)
        return cls(2, False, True)


def sparse_index(metric: "VectorMetric", rows: SparseVectors, algorithm: str) -> Index:
    if algorithm != "brute" and len(rows) >= FEWEST_INDEXED_ROWS:
        if 1 <= Form.of(metric).p <= LARGEST_P:
            return InvertedIndex(metric, rows)
        if _can_sweep(metric):
            return Sweeping(metric, rows)
    return Index(len(rows), 40 * len(rows) + 8 * len(rows.values))


def sparse_filler(metric: "VectorMetric", rows: SparseVectors, n_queries: int) -> Index | None:
    pays = len(rows) >= FEWEST_INDEXED_ROWS and n_queries >= FEWEST_SWEPT_QUERIES
    return Sweeping(metric, rows) if pays and _can_sweep(metric) else None


def _can_sweep(metric: "VectorMetric") -> bool:
    return metric.scales_ is None and Form.of(metric).p in (1, 2, inf)


class Sweeping(Index):
    """Measures every row, a column at a time, which is far quicker than a pair at a time."""

    def __init__(self, metric: "VectorMetric", rows: SparseVectors) -> None:
        self._form, self._lists = Form.of(metric), Lists(rows, rows.values.astype(np.float64))
        per_value = 0.05 if self._form.is_cosine else 0.5
        super().__init__(len(rows), 500 + 2 * len(rows) + per_value * len(rows.values))
        self.splits_rows = False

    def search(
        self, queries: SparseVectors, scorer: Scorer, collector: Collector, part: int, n_parts: int
    ) -> None:
        self._sweep(queries, scorer).search(collector)

    def fill(self, queries: SparseVectors, scorer: Scorer, matrix: np.ndarray) -> None:
        self._sweep(queries, scorer).fill(matrix)

    def _sweep(self, queries: SparseVectors, scorer: Scorer) -> Any:
        entries = self._lists.locate(queries, queries.values.astype(np.float64))
        return kernel(SEARCH).Sweep(self._lists, self._form, entries, scorer)


class InvertedIndex(Index):
    """Lists of scaled values. A common column also has a line of `dense`; the others have -1."""

    def __init__(self, metric: "VectorMetric", rows: SparseVectors) -> None:
        self.scales, self.form = metric.scales_, Form.of(metric)
        values, self.floors = self._project(rows)
        self.lists = Lists(rows, values)
        counts = ragged.lengths_of(self.lists.offsets).astype(np.float64)
        is_common = counts >= COMMON_SHARE * len(rows)
        self.lines = np.where(is_common, is_common.cumsum() - 1, -1)
        self.dense = self.lists.matrix[np.flatnonzero(is_common)].toarray()
        is_as_given = not self.form.is_cosine and self.floors.min() > -inf
        self._can_sweep = is_as_given and _can_sweep(metric)
        entries_read = (counts * np.minimum(counts / len(rows), COMMON_SHARE)).sum()
        super().__init__(len(rows), 3000 + len(rows) / 3 + entries_read)
        self.splits_rows = False

    def search(
        self, queries: SparseVectors, scorer: Scorer, collector: Collector, part: int, n_parts: int
    ) -> None:
        values, floors = self._project(queries)
        entries, module, sweep = self.lists.locate(queries, values), kernel(SEARCH), None
        if self._can_sweep and floors.min() > -inf:
            sweep = module.Sweep(self.lists, self.form, entries, scorer)
        module.Probe(self, scorer, collector, sweep).search(entries, floors)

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
            if self.form.is_cosine:
                values /= reduce(np.maximum, np.abs(values)).repeat(lengths)
                values /= np.sqrt(reduce(np.add, values * values)).repeat(lengths)
            masses = reduce(np.add, np.abs(values) ** self.form.p)
            # Each entry, and each unit of p, adds an error of a few times 2 ** -53 of the masses.
            floors = masses * (1 - (lengths + LARGEST_P) * 2.0**-48)
        if not (in_range := masses < LARGEST_MASS).all():
            floors[~in_range], values[~in_range.repeat(lengths)] = -np.inf, 0
        return values, floors
