"""Find candidates by a quick metric, and order them by a slow one."""

from collections.abc import Sequence
from math import inf
from numbers import Integral
from typing import Any, Self

import numpy as np

from knnkit._core import Collector, Index, Scorer
from knnkit.auto import metric_for
from knnkit.growth.hooks import read_more
from knnkit.learnt import describe, finisher, revive
from knnkit.metric import Metric
from knnkit.records import Records
from knnkit.records.both import Both
from knnkit.registry import register_metric
from knnkit.search import HIT_BUDGET, Job, Wanted


@register_metric("rerank")
class Rerank(Metric):
    """The nearest `candidates` rows under `first`, ordered by `then`. This search is not exact."""

    tells_rows_apart = True  # Candidates are counted in rows.
    is_exact = False

    def __init__(self, first: Any = "auto", then: Any = "auto", candidates: int = 50) -> None:
        self.first, self.then, self.candidates = first, then, candidates

    @property
    def releases_gil(self) -> bool:  # type: ignore[override]
        return self.first_.releases_gil and self.then_.releases_gil

    @property
    def most_neighbors(self) -> int:  # type: ignore[override]
        return self.candidates

    def check_options(self) -> None:
        is_whole = isinstance(self.candidates, Integral) and not isinstance(self.candidates, bool)
        self.require("candidates", is_whole and self.candidates > 0, "a whole number of 1 or more")

    def read(self, X: Any) -> Both:
        self.first_, self.then_ = metric_for(X, self.first), metric_for(X, self.then)
        return Both(self.first_.read(X), self.then_.read(X))

    def read_more(self, stored: Sequence[Both], X: Any) -> Both:
        first = read_more(self.first_, [rows.first for rows in stored], X)
        return Both(first, read_more(self.then_, [rows.then for rows in stored], X))

    def encode(self, records: Any, stored: Any = None) -> Both:
        return Both(
            self.first_.encode(records.first, stored and stored.first),
            self.then_.encode(records.then, stored and stored.then),
        )

    def fit(self, X: Both, y: np.ndarray | None = None) -> Self:
        self.first_.fit(X.first, y)
        self.then_.fit(X.then, y)
        return self

    def learnt(self) -> dict[str, Any]:
        return {"first": describe(self.first_), "then": describe(self.then_)}

    def restore(self, learnt: dict[str, Any], records: Both) -> None:
        self.first_ = revive(learnt["first"], records.first)
        self.then_ = revive(learnt["then"], records.then)

    def refit(self, X: Both, y: np.ndarray | None) -> None:
        for metric, rows in (self.first_, X.first), (self.then_, X.then):
            if finish := finisher(metric):
                finish(rows, y)

    def scorer(self, queries: Both, rows: Both) -> Scorer:
        return self.then_.scorer(queries.then, rows.then)

    def index(self, rows: Both, algorithm: str) -> Index:
        return Candidates(self, rows.first, self.first_.index(rows.first, algorithm), 0)

    def left_out(self, records: Any) -> Both:
        return _StoredRows(self.first_.left_out(records.first), self.then_.left_out(records.then))

    def explain(self, query: Both, rows: Both) -> list[Any] | None:
        return self.then_.explain(query.then, rows.then)

    def as_field(self) -> Metric:
        raise ValueError("Rerank chooses whole rows. Put Mixed inside it, not it inside Mixed.")


class _StoredRows(Both):
    """Queries that will each find themselves among their candidates."""


class Candidates(Index):
    """Offers each query's `count` nearest rows under the first metric's own index."""

    def __init__(self, metric: Rerank, rows: Records, index: Index, count: int) -> None:
        super().__init__(len(rows), index.cost + 200 * count)
        self._metric, self._rows, self._index, self._count = metric, rows, index, count
        self.batch_size = max(1, min(index.batch_size, HIT_BUDGET // (count + 1)))
        self.splits_rows = False

    def route(self, job: Job) -> Index:
        assert isinstance(job.queries, Both)
        own = isinstance(job.queries, _StoredRows)
        if (job.wanted.k or 0) - own > self._metric.candidates:
            raise ValueError(
                f"{(job.wanted.k or 0) - own} neighbours were asked for, but Rerank has only "
                f"{self._metric.candidates} candidates. Raise candidates."
            )
        count = min(self._metric.candidates + own, self.n_rows)
        index = self._index.route(Job(job.queries.first, Wanted(count, inf), job.n_threads))
        return Candidates(self._metric, self._rows, index, count)

    def search(
        self, queries: Both, scorer: Scorer, collector: Collector, part: int, n_parts: int
    ) -> None:
        nearest = Wanted(self._count).collector(len(queries))
        first_scorer = self._metric.first_.scorer(queries.first, self._rows)
        self._index.search(queries.first, first_scorer, nearest, 0, 1)
        offsets, rows, _ = nearest.finish()
        collector.offer_listed(scorer, offsets, rows)
