"""Decide when, and with how many pivots, to prune by the triangle inequality."""

from typing import TYPE_CHECKING

import numpy as np

from knnkit import threads
from knnkit._core import Index
from knnkit._pivot_tree import MAX_PIVOTS, PivotTree
from knnkit.records import Records

if TYPE_CHECKING:
    from knnkit.metric import Metric
    from knnkit.search import Job, Wanted

LEAST_ROWS = 128
PIVOTS_AT_ONCE = 4
QUERIES_PER_PIVOT = 8  # A pivot costs one scan, so at worst pivots add an eighth to the work.
SHAKY_PIVOTS = 8  # If this many rule out next to nothing, more will not help.
ROW_COST = 25  # Nanoseconds for the tree to reach a row and fail to rule it out.
TRIAL_ROWS = 20_000


class Pivots(Index):
    """Routes to `scan` until the queries so far, in all calls, would repay a tree of pivots.

    Pivots are stored rows, so the metric sees only real records.
    """

    def __init__(self, metric: "Metric", rows: Records, scan: Index, algorithm: str) -> None:
        super().__init__(len(rows), scan.cost)
        self.metric, self.rows, self.scan, self.forced = metric, rows, scan, algorithm == "tree"
        count = min(MAX_PIVOTS, len(rows))
        self.candidates = np.random.default_rng(0).choice(len(rows), count, replace=False)
        self.chosen = scan
        self.n_queries = 0
        self.next_review = 0 if self.forced else PIVOTS_AT_ONCE * QUERIES_PER_PIVOT
        self.table = np.empty((0, len(rows)))  # The distances of pivots by rows.

    def route(self, job: "Job") -> Index:
        self.n_queries += len(job.queries)
        if self.n_queries >= self.next_review and (self.forced or self.n_rows >= LEAST_ROWS):
            self._review(job)
        return self.chosen.route(job)

    def _review(self, job: "Job") -> None:
        table = self.table
        affordable = max(PIVOTS_AT_ONCE, self.n_queries // QUERIES_PER_PIVOT)
        share = self._share_left(table, job.wanted) if len(table) else 1
        while len(table) < len(self.candidates) and len(table) + PIVOTS_AT_ONCE <= affordable:
            is_hopeless = len(table) >= SHAKY_PIVOTS and share > 0.95
            # At best, more pivots halve the scoring that is left.
            if len(table) and (is_hopeless or share * self.n_queries / 2 < PIVOTS_AT_ONCE):
                break
            pivots = self.candidates[len(table) : len(table) + PIVOTS_AT_ONCE]
            table = np.vstack([table, *self._measure(pivots, job.n_threads)])
            share = self._share_left(table, job.wanted)
        cost = share * (self.scan.cost + ROW_COST * self.n_rows)
        if not self.forced and cost > 0.9 * self.scan.cost:
            self.chosen = self.scan
        elif len(table) > len(self.table) or self.chosen is self.scan:
            cost += len(table) * (100 + self.scan.cost / self.n_rows)
            self.chosen = PivotTree(self.candidates[: len(table)], table, cost)
        self.table, self.next_review = table, 4 * self.n_queries

    def _measure(self, pivots: np.ndarray, n_threads: int) -> list[np.ndarray]:
        def from_pivot(pivot: int) -> np.ndarray:
            line = np.empty((1, self.n_rows))
            self.metric.scorer(self.rows.take(slice(pivot, pivot + 1)), self.rows).fill(line)
            return line

        return threads.run(from_pivot, pivots.tolist(), n_threads)

    def _share_left(self, table: np.ndarray, wanted: "Wanted") -> float:
        """The share of the rows that a query must score. Pivots serve as free trial queries."""
        to_pivots = table[:, self.candidates[: len(table)]]
        sample = table[:, :: 1 + self.n_rows // TRIAL_ROWS]
        k = min(wanted.k or self.n_rows, self.n_rows - 1)
        shares = []
        for trial in range(len(table))[-2 * PIVOTS_AT_ONCE :]:
            reach = min(wanted.radius, np.partition(table[trial], k)[k])
            with np.errstate(invalid="ignore"):
                is_out = abs(sample - to_pivots[:, trial, None]) > reach
            is_out[trial] = False
            shares.append(1 - is_out.any(axis=0).mean())
        return float(np.mean(shares))
