"""What a tree takes to build and to search, in the nanoseconds that the scan's costs are in."""

from math import inf, log, log2
from typing import NamedTuple

from knnkit import simd
from knnkit.metrics.vectors.costs import CACHED_VALUES

# For one column of a node or a leaf, at each SIMD level: baseline, avx2, avx512, avx512vnni.
VISITING = (11.0, 4.8, 2.8, 2.8)
BUILDING = (2.0, 1.6, 1.5, 1.5)  # For one value.

SETTING_UP = 60_000
BATCH = 5_000
ROWS_IN_LEAF = 45


class Work(NamedTuple):
    """What one query does in a tree."""

    n_visits: float  # To nodes and leaves.
    n_scored: float


class TreeCosts:
    """For one metric on one matrix."""

    def __init__(self, p: float, n_rows: int, n_columns: int) -> None:
        level = simd.LEVELS.index(simd.level)
        self.n_rows, self.n_columns = n_rows, n_columns
        powers = 1 if p in (1, 2) or p > 8 else 4 if p % 1 else 1.6
        misses = 1 + 0.15 * min(n_rows * n_columns / CACHED_VALUES, 3)
        self._visit = 12 + n_columns * VISITING[level] * powers * misses
        self._score = 5 + n_columns * (0.3 if p in (1, 2, 3, inf) else 15)
        self._build_row = 10 + n_columns * BUILDING[level]

    def building(self, n_rows: int) -> float:
        return SETTING_UP + n_rows * self._build_row

    def query(self, work: Work) -> float:
        scoring = work.n_scored * (self._score + 2 * log2(1 + work.n_scored))
        return 100 + work.n_visits * self._visit + scoring

    def trial(self, n_rows: int, n_queries: int) -> float:
        """At most, building a sample's tree and searching it."""
        return self.building(n_rows) + BATCH + n_queries * n_rows / ROWS_IN_LEAF * self._visit

    def on_noise(self, k: int) -> Work:
        """Roughly the work where no column depends on another, which is the worst usual case."""
        n_leaves = self.n_rows / ROWS_IN_LEAF
        across = 1 + 1.1 * (k / ROWS_IN_LEAF) ** (1 / self.n_columns)
        n_seen = 2 ** min(self.n_columns * log2(across), log2(1 + n_leaves))
        return Work(4 + 1.3 * n_seen, 1.3 * k + 1)

    def scaled_up(self, work: Work, n_sampled: int, n_parts: int, k: int) -> Work:
        """From the nearest row in a sample's tree of so many parts, to k rows in the whole.

        A sample's k nearest would lie too far out to show clusters. The more of the tree that
        visits cover, the faster they grow. Fitted to noise and real data of many widths.
        """
        share = min(log(1 + work.n_visits) / log(1 + n_parts), 1)
        growth = (self.n_rows / n_sampled) ** (0.27 * share / (1.33 - share))
        n_visits = work.n_visits * growth * k**0.34 + k / ROWS_IN_LEAF
        n_scored = max(work.n_scored * k**0.7, 1.3 * k)
        return Work(min(n_visits, 1 + 1.1 * self.n_rows / ROWS_IN_LEAF), n_scored)
