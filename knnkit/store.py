"""The stored rows under a fitted metric: what a model searches."""

import os
from collections.abc import Callable
from threading import RLock
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from knnkit import limits, ragged, threads
from knnkit._core import Index, Scorer
from knnkit.groups import Groups, find_groups
from knnkit.hits import HIT_BUDGET, Hits
from knnkit.learnt import fitter
from knnkit.metric import Metric
from knnkit.records import Records
from knnkit.search import Job, Search, Wanted

Result = TypeVar("Result")

FEW_QUERIES = 64
LARGE_BYTES = 1 << 26  # Of rows whose index takes long enough that someone may interrupt it.

# Takes a batch's hits and, when stored rows are the queries, each query's own row number.
Consumer = Callable[[Hits, np.ndarray | None], Result]


class Request(NamedTuple):
    """A search to run. Queries of None are the stored rows, each among the others."""

    queries: Records | None
    wanted: Wanted
    algorithm: str
    n_threads: int


class Store:
    """Records and learnt values are state. Encodings and indexes are derived, and never pickled."""

    def __init__(self, metric: Metric, records: Records, y: np.ndarray | None = None) -> None:
        self._hold(metric, *_grouped(metric, records))
        if fit := fitter(metric):
            fit(records if self.encoded is self.records else self.every_row(self.encoded), y)

    @classmethod
    def of_groups(cls, metric: Metric, records: Records, groups: Groups | None) -> Self:
        """A store of one record for each group, under a metric that is not fitted here."""
        store = cls.__new__(cls)
        store._hold(metric, records, groups)
        return store

    @classmethod
    def unfitted(cls, metric: Metric, records: Records) -> Self:
        """A store of some of a model's rows, under a metric that is fitted on all of them."""
        return cls.of_groups(metric, *_grouped(metric, records))

    def under(self, metric: Metric) -> Self:
        """The same rows under a metric that has learnt other values, and encodes them alike.

        An index that is still of use has a method `under(metric)`. The others are dropped.
        """
        with self._lock():
            kept = {name: i for name, i in self._indexes.items() if hasattr(i, "under")}
            indexes = {name: index.under(metric) for name, index in kept.items()}
        store = type(self).__new__(type(self))
        vars(store).update(vars(self), metric=metric, _indexes=indexes, _locks={})
        return store

    @staticmethod
    def check_size(records: Records, n_earlier: int = 0) -> None:
        n_rows = n_earlier + len(records)
        if not n_rows:
            raise ValueError(
                "X has no rows (0 samples), while a minimum of 1 is required. Pass some records."
            )
        limits.check_rows(n_rows, "X, with the stored rows," if n_earlier else "X")

    def _hold(self, metric: Metric, records: Records, groups: Groups | None) -> None:
        self.metric, self.records, self.groups = metric, records, groups
        self.n_rows = len(records if groups is None else groups.of_row)
        self.encoded = metric.encode(records)
        self._indexes: dict[str, Index] = {}
        self._locks: dict[int, RLock] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in ("metric", "records", "groups")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._hold(**state)

    def every_row(self, records: Records) -> Records:
        """The store's records, or their encodings, with each repeated for the rows of its group."""
        return records if self.groups is None else records.take(self.groups.of_row)

    def scorer(self, queries: Records) -> Scorer:
        return self.metric.scorer(self.metric.encode(queries, self.encoded), self.encoded)

    def left_out(self, request: Request) -> tuple[Request, Groups | None]:
        """The request with the stored rows as its queries, and the rows that each stands for."""
        if self.groups is None or not self.metric.needs_labels:
            queries, groups = self.metric.left_out(self.records), self.groups
        else:  # Each row leaves its own label out, so identical rows may be different queries.
            queries = self.metric.left_out(self.every_row(self.records))
            if (groups := find_groups(queries)) is not None:
                queries = queries.take(groups.first_rows)
        # A stored row finds itself too, which takes one more place.
        wanted = request.wanted._replace(k=request.wanted.k and request.wanted.k + 1)
        return request._replace(queries=queries, wanted=wanted), groups

    def plan(self, request: Request) -> Search:
        """A search among the groups, with whatever index it needs built."""
        queries, wanted, algorithm, n_threads = request
        if queries is None:
            return self.plan(self.left_out(request)[0])
        if wanted.k is not None and wanted.k > len(self.records):
            wanted = wanted._replace(k=len(self.records))
        job = Job(queries, wanted, n_threads if self.metric.releases_gil else 1)
        may_build = algorithm not in self._indexes or len(job.queries) > FEW_QUERIES
        if may_build and self.metric.releases_gil and self.encoded.nbytes > LARGE_BYTES:
            return threads.interruptibly(lambda: self._route(algorithm, job))
        return self._route(algorithm, job)

    def _route(self, algorithm: str, job: Job) -> Search:
        with self._lock():
            if algorithm not in self._indexes:
                self._indexes[algorithm] = self.metric.index(self.encoded, algorithm)
            return Search(self.metric, self.encoded, self._indexes[algorithm], job)

    def _lock(self) -> RLock:
        # One for each process: a fork may copy one that another thread holds.
        return self._locks.setdefault(os.getpid(), RLock())

    def search(
        self, request: Request, consume: Consumer[Result]
    ) -> tuple[list[Result], np.ndarray | None]:
        """What `consume` makes of each batch, and where each query lies among those batches.

        The places are None if the batches hold every query once, in order.
        """
        queries = request.queries
        if queries is None:
            return self._search_stored(request, consume)
        if not len(queries):
            no_hits = Hits(np.zeros(1, np.intp), np.empty(0, np.intp), np.empty(0))
            return [consume(no_hits, None)], None
        # Where rows repeat, queries are likely to.
        may_repeat = self.groups is not None and len(queries) > FEW_QUERIES
        repeats = find_groups(queries) if may_repeat else None
        if repeats is not None:
            request = request._replace(queries=queries.take(repeats.first_rows))
        results = self.plan(request).run(lambda _, hits: consume(hits, None))
        return results, None if repeats is None else repeats.of_row

    def _search_stored(
        self, request: Request, consume: Consumer[Result]
    ) -> tuple[list[Result], np.ndarray | None]:
        request, groups = self.left_out(request)
        search = self.plan(request)
        if groups is None:
            return search.run(lambda rows, hits: consume(hits, np.r_[rows])), None

        def consume_rows(batch: slice, hits: Hits) -> list[Result]:
            rows = groups.rows[groups.offsets[batch.start] : groups.offsets[batch.stop]]
            queries = groups.of_row[rows] - batch.start
            offsets = ragged.offsets_of(ragged.lengths_of(hits.offsets)[queries])
            return [
                consume(hits.take(queries[some]), rows[some])
                for some in ragged.batches(offsets, HIT_BUDGET)
            ]

        results = [result for results in search.run(consume_rows) for result in results]
        places = np.empty(self.n_rows, np.intp)
        places[groups.rows] = np.arange(self.n_rows)
        return results, places


def _grouped(metric: Metric, records: Records) -> tuple[Records, Groups | None]:
    groups = None if metric.tells_rows_apart else find_groups(records)
    return records if groups is None else records.take(groups.first_rows), groups
