"""Run a search: plan batches and threads, and hand each batch's hits to a consumer."""

from collections.abc import Callable
from math import ceil, inf
from typing import NamedTuple, TypeVar

from knnkit import threads
from knnkit._collectors import Radius, TooManyHits, TopK, TopKWithTies
from knnkit._core import Collector, Index
from knnkit.hits import HIT_BUDGET, Hits
from knnkit.metric import Metric
from knnkit.progress import Progress
from knnkit.records import Records, Sets, SparseVectors, Vectors
from knnkit.records.categories import Categories

Result = TypeVar("Result")

THREAD_COST = 150_000  # Nanoseconds of work that repay waking a thread.
BATCH_COST = 2_000_000  # Nanoseconds of work that hide the setting up of a batch.
BATCHES_PER_THREAD = 4  # So that threads finish together although queries differ in cost.
LONG_BATCH_COST = 500_000_000  # Nanoseconds to wait for a progress bar to move.
INSTANT_COST = 30_000_000  # Nanoseconds of work that nobody would want to interrupt.
INSTANT_BYTE_PAIRS = 200_000_000  # An index's cost does not allow for long strings.
LINEAR_RECORDS = Vectors, SparseVectors, Sets, Categories  # A pair costs the sum of their sizes.
DENSE_BATCH_VALUES = 1 << 24  # Of sparse queries that are made dense, to meet dense rows.
LEAST_SHORTENED_BATCH = 64  # Queries enough to share the reading of the rows.
PYTHON_PAIR_COST = 500  # Nanoseconds, roughly, for a metric that holds the GIL.


class Wanted(NamedTuple):
    """The k nearest groups within the radius (all, without k), and maybe those tied with them."""

    k: int | None
    radius: float = inf
    ties: bool = False

    def collector(self, n_queries: int) -> Collector:
        if self.k is None:
            return Radius(n_queries, self.radius, HIT_BUDGET)
        if self.ties:
            return TopKWithTies(n_queries, self.radius, self.k, HIT_BUDGET)
        return TopK(n_queries, self.radius, self.k)


class Job(NamedTuple):
    """What `Index.route` is told. The queries are as read, not yet encoded."""

    queries: Records
    wanted: Wanted
    n_threads: int


def threads_repaid(cost: float, most: int) -> int:
    """How many threads are worth waking for so many nanoseconds of work."""
    return max(1, int(min(most, cost / THREAD_COST)))


def is_instant(queries: Records, rows: Records, index: Index) -> bool:
    """Whether the work is surely too short for anyone to interrupt."""
    return len(queries) * index.cost < INSTANT_COST and (
        isinstance(queries, LINEAR_RECORDS) or queries.nbytes * rows.nbytes < INSTANT_BYTE_PAIRS
    )


class Search:
    """One job on one index. `n_scored` counts the exact distances that it has computed."""

    def __init__(self, metric: Metric, rows: Records, index: Index, job: Job) -> None:
        self.metric, self.rows, self.job = metric, rows, job
        self.index = index.route(job)
        self._scored: list[int] = []
        self._collectors: set[Collector] = set()
        self._is_abandoned = False
        k = job.wanted.k or 1
        cost = self.index.cost if metric.releases_gil else PYTHON_PAIR_COST * len(rows)
        shortened = max(LEAST_SHORTENED_BATCH, int(LONG_BATCH_COST / (cost + 1)))
        self._batch_limit = max(1, min(self.index.batch_size, HIT_BUDGET // k, shortened))
        if isinstance(job.queries, SparseVectors) and isinstance(rows, Vectors):
            self._batch_limit = max(1, min(self._batch_limit, DENSE_BATCH_VALUES // rows.n_columns))

    @property
    def n_scored(self) -> int:
        return sum(self._scored)

    def run(self, consume: Callable[[slice, Hits], Result]) -> list[Result]:
        """Call `consume(queries, hits)` on each batch, in any thread; list its results in order."""
        n_queries = len(self.job.queries)
        if n_queries <= self._batch_limit:
            return self._watch(consume)
        with Progress(n_queries, "Searching", "queries") as progress:

            def consume_and_count(batch: slice, hits: Hits) -> Result:
                result = consume(batch, hits)
                progress.advance(hits.n_queries)
                return result

            return self._watch(consume_and_count)

    def _watch(self, consume: Callable[[slice, Hits], Result]) -> list[Result]:
        if is_instant(self.job.queries, self.rows, self.index) or not self.metric.releases_gil:
            return self._run(consume)
        return threads.interruptibly(lambda: self._run(consume), self._abandon)

    def _abandon(self) -> None:
        self._is_abandoned = True
        for collector in self._collectors.copy():
            collector.is_abandoned = True

    def _run(self, consume: Callable[[slice, Hits], Result]) -> list[Result]:
        n_queries = len(self.job.queries)
        cost = n_queries * self.index.cost
        n_threads = threads_repaid(cost, self.job.n_threads)
        n_parts = n_threads if self.index.splits_rows and n_queries < 4 * n_threads else 1
        n_threads //= n_parts
        rounds = ceil(n_queries / (n_threads * self._batch_limit))
        if n_threads > 1:
            rounds = max(rounds, int(min(BATCHES_PER_THREAD, cost / (n_threads * BATCH_COST))))
        size = ceil(n_queries / (n_threads * rounds))

        def work(start: int) -> list[Result]:
            results = []
            end = min(start + size, n_queries)
            while start < end:
                batch = slice(start, min(start + self._batch_limit, end))
                try:
                    hits = self._find(batch, n_parts)
                except TooManyHits:
                    self._batch_limit = max(1, (batch.stop - start) // 4)
                    continue
                results.append(consume(batch, hits))
                start = batch.stop
            return results

        done = threads.run(work, range(0, n_queries, size), n_threads)
        return [result for results in done for result in results]

    def _find(self, batch: slice, n_parts: int) -> Hits:
        queries = self.job.queries
        if batch.stop - batch.start < len(queries):
            queries = queries.take(batch)
        queries = self.metric.encode(queries, self.rows)
        wanted = self.job.wanted

        def find_part(part: int) -> Hits:
            collector = wanted.collector(len(queries))
            scorer = self.metric.scorer(queries, self.rows)
            self._collectors.add(collector)
            try:
                collector.is_abandoned = self._is_abandoned
                self.index.search(queries, scorer, collector, part, n_parts)
            finally:
                self._collectors.remove(collector)
            self._scored.append(collector.n_scored)
            return Hits(*collector.finish())

        if n_parts == 1:
            return find_part(0)
        hits = Hits.merge(threads.run(find_part, range(n_parts), n_parts))
        if wanted.k is None:
            return hits
        return hits.through(wanted.k, None) if wanted.ties else hits.first(wanted.k)
