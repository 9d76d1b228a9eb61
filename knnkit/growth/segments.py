"""A model's rows as segments, which merge by doubling so that each row is copied log n times."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from knnkit.growth import hooks
from knnkit.growth.chain import Chain, Readings
from knnkit.growth.segment import Batch, Segment
from knnkit.judge import Judge
from knnkit.metric import Metric
from knnkit.store import Store
from knnkit.targets import MOST_UNASKED_CLASSES, read_columns
from knnkit.task import Task

FEWEST_ROWS = 256  # A smaller segment is quicker to copy than to search apart.
# Searching apart costs as much as joining this many rows, for each query and for each call.
QUERY_ROWS, CALL_ROWS = 8, 500


class Segments:
    """The rows never change: `add` makes a new one. Only their division does, when they are joined.

    A single segment is a fitted model. Among several, what is learnt is brought up to date by the
    first search.
    """

    def __init__(self, parts: list[Segment], task: Task | None) -> None:
        self._parts, self.task = parts, task
        self.n_rows = sum(map(len, parts))
        self._unpaid = self.n_rows  # The cost of joining, less what searching apart has cost.
        self._chain: Chain | None = None
        self._judge: Judge | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Segments, (self._parts, self.task)

    @property
    def first(self) -> Segment:
        """For what every segment has in common, such as its columns."""
        return self._parts[0]

    def add(self, X: Any, y: Any) -> "Segments":
        parts, task = list(self._parts), self.task
        metric = parts[0].store.metric
        if isinstance(X, list | tuple) and not X:
            self._read_y(y, 0)
            return self
        records = hooks.read_more(metric, [part.store.records for part in parts], X)
        batches, size = [Batch(records, self._read_y(y, len(records)))], len(records)
        if not size:
            return self
        Store.check_size(records, self.n_rows)
        while parts and len(parts[-1]) < max(2 * size, FEWEST_ROWS):
            size += len(parts[-1])
            batches.insert(0, parts.pop().batch())
        build = Segment.later if parts else Segment.refitted
        grown = Segments([*parts, build(metric, Batch.join(batches), task)], task)
        if parts and grown._may_refuse_classes():
            grown._judge = Chain(grown._parts, task).judge
        return grown

    def whole(self) -> Segment:
        """All the rows as one segment, which they then stay."""
        parts = self._parts
        if len(parts) > 1:
            batch = Batch.join([part.batch() for part in parts])
            self._parts = parts = [Segment.refitted(parts[0].store.metric, batch, self.task)]
            self._chain = None
        return parts[0]

    @property
    def metric(self) -> Metric:
        chain = self._chained()
        return self.whole().store.metric if chain is None else chain.parts[0].store.metric

    @property
    def judge(self) -> Judge:
        """For a model with y."""
        parts = self._parts
        if len(parts) == 1:
            return parts[0].judge
        # The parts are held here, because another thread may be joining them.
        self._judge = self._judge or (self._chain or Chain(parts, self.task)).judge
        return self._judge

    def read_queries(self, X: Any) -> tuple[Segment | Chain, Any]:
        """What to search, and X as it reads it. Joins the segments, once that would have paid."""
        if X is not None and self._unpaid > 0 and (chain := self._chained()) is not None:
            queries = chain.parts[0].store.records.read_queries(X)
            self._unpaid -= QUERY_ROWS * len(queries)
            if len(queries) and self._unpaid > 0:
                self._unpaid -= CALL_ROWS
                others = [part.store.records.read_queries(X) for part in chain.parts[1:]]
                return chain, Readings([queries, *others])
        whole = self.whole()
        return whole, None if X is None else whole.store.records.read_queries(X)

    def _chained(self) -> Chain | None:
        """The segments under the metric of all their rows, if it can be had from summaries."""
        parts = self._parts
        if len(parts) == 1 or any(part.summary is None for part in reversed(parts)):
            return None
        if (chain := self._chain) is None:
            metric = hooks.merge(parts[0].store.metric, [part.summary for part in parts])
            self._chain = chain = Chain([part.under(metric) for part in parts], self.task)
            parts[:] = chain.parts  # In place, in case another thread has joined them meanwhile.
        return chain

    def _read_y(self, y: Any, n_rows: int) -> list[np.ndarray]:
        predictor = self.first.predictor
        if predictor is None:
            if y is not None:
                raise ValueError("This model was fitted without y. Leave y out, or call fit(X, y).")
            return []
        if y is None:
            raise ValueError("This model was fitted with y. Pass the targets of the new rows too.")
        columns, _ = read_columns(y, n_rows)
        if n_rows and len(columns) != len(predictor.targets):
            raise ValueError(
                f"y has {len(columns)} columns. Pass {len(predictor.targets)}, as at the first fit."
            )
        return columns

    def _may_refuse_classes(self) -> bool:
        """Whether classes that each segment accepts may be refused together."""
        if self.task is None or not self.task.strategy.classifies:
            return False
        return isinstance(self.task.class_weight, Mapping) or any(
            max(map(len, column)) <= MOST_UNASKED_CLASSES
            for column in zip(*(part.class_counts for part in self._parts), strict=True)
        )
