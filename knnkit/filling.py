"""Fill a matrix with every distance, on threads and in tasks short enough to interrupt."""

from functools import partial
from itertools import product
from math import ceil

import numpy as np

from knnkit import threads
from knnkit.records import Records
from knnkit.search import BATCHES_PER_THREAD, THREAD_COST, is_instant, threads_repaid
from knnkit.store import Store

LONGEST_TASK = 50_000_000  # Nanoseconds.
MOST_PAIRS = 1 << 21  # Of a task, which may need room of its own for each.
PAYING_REPEATS = 2  # With fewer, a filler measures a row again sooner than it is copied.


class Filling:
    """The distances from some queries, as read, to every row of a store."""

    def __init__(self, store: Store, queries: Records, matrix: np.ndarray) -> None:
        self._metric, self._queries, self._matrix = store.metric, queries, matrix
        self._rows, self._groups = store.encoded, store.groups
        rarely_repeats = store.n_rows < PAYING_REPEATS * len(store.records)
        rows = store.every_row(store.encoded) if rarely_repeats else store.encoded
        self._filler = store.metric.pairwise_index(rows, len(queries))
        if self._filler and rarely_repeats:
            self._rows, self._groups = rows, None

    def run(self, n_threads: int) -> None:
        queries, releases_gil = self._queries, self._metric.releases_gil
        index = self._filler or self._metric.index(self._rows, "brute")
        # An index's cost is for a query of the size of its rows.
        n_usual = queries.nbytes * len(self._rows) / max(self._rows.nbytes, 1)
        cost = max(len(queries), n_usual) * index.cost
        n_threads = threads_repaid(cost, n_threads) if releases_gil else 1
        rounds = 1 if n_threads == 1 else min(BATCHES_PER_THREAD, cost / n_threads // THREAD_COST)
        n_tasks = max(n_threads * rounds, cost / LONGEST_TASK, self._matrix.size / MOST_PAIRS)
        tasks = self._tasks(ceil(n_tasks))
        if is_instant(queries, self._rows, index) or not releases_gil:
            threads.run(self._fill, tasks, n_threads)
        else:
            threads.interruptibly(partial(threads.run, self._fill, tasks, n_threads))
        if self._groups is not None and len(tasks) > len(queries):
            for line in self._matrix:
                line[:] = line[self._groups.of_row]

    def _tasks(self, count: int) -> list[tuple[slice, slice]]:
        """Runs of queries or, if those are too few, runs of one query's rows."""
        n_queries, n_rows = len(self._queries), len(self._rows)
        n_parts = 1 if self._filler else ceil(count / n_queries)
        return list(product(_split(n_queries, count), _split(n_rows, n_parts)))

    def _fill(self, task: tuple[slice, slice]) -> None:
        some, rows = task
        queries = self._metric.encode(self._queries.take(some), self._rows)
        scorer = self._metric.scorer(queries, self._rows)
        if rows.stop - rows.start < len(self._rows):
            scorer.fill(self._matrix[some, rows], rows.start)
            return
        groups, lines = self._groups, self._matrix[some]
        distances = lines if groups is None else np.empty((len(queries), len(self._rows)))
        if self._filler:
            self._filler.fill(queries, scorer, distances)
        else:
            scorer.fill(distances)
        if groups is not None:
            distances.take(groups.of_row, axis=1, out=lines, mode="clip")


def _split(size: int, n_parts: int) -> list[slice]:
    step = ceil(size / n_parts)
    return [slice(start, min(start + step, size)) for start in range(0, size, step)]
