"""A run of consecutive rows, with its own store and classes."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any, NamedTuple, Self

import numpy as np

from knnkit import gathering
from knnkit.caching import cached_property
from knnkit.growth import hooks
from knnkit.hits import Hits
from knnkit.judge import Answers, Judge
from knnkit.learnt import fitter
from knnkit.metric import Metric
from knnkit.predictor import Predictor
from knnkit.records import Records
from knnkit.records.joining import join
from knnkit.seats import Seating
from knnkit.store import Request, Store
from knnkit.targets import join_columns, read_target, stack_columns
from knnkit.task import Task


class Batch(NamedTuple):
    """Rows as they were read, and the columns of their y, if any."""

    records: Records
    columns: list[np.ndarray]

    @classmethod
    def join(cls, batches: Sequence["Batch"]) -> "Batch":
        columns = zip(*(batch.columns for batch in batches), strict=True)
        return cls(join([batch.records for batch in batches]), [*map(join_columns, columns)])


class Segment:
    def __init__(self, store: Store, predictor: Predictor | None) -> None:
        self.store, self.predictor = store, predictor

    @classmethod
    def fitted(cls, metric: Metric, batch: Batch, task: Task | None) -> Self:
        """The rows as a whole model. This fits the metric."""
        if task is None:
            return cls(Store(metric, batch.records), None)
        targets = [task.read(column) for column in batch.columns]
        store = Store(metric, batch.records, stack_columns(batch.columns, task.flat))
        return cls(store, Predictor(store, task.strategy, targets))

    @classmethod
    def refitted(cls, metric: Metric, batch: Batch, task: Task | None) -> Self:
        """The same, but the metric is in use, and must stay as it is."""
        return cls.fitted(deepcopy(metric) if fitter(metric) else metric, batch, task)

    @classmethod
    def later(cls, metric: Metric, batch: Batch, task: Task | None) -> Self:
        """The rows as a part of a model. What depends on the other rows is left for a search."""
        store = Store.unfitted(metric, batch.records)
        if task is None:
            return cls(store, None)
        targets = [read_target(each, task.strategy, task.asked, None) for each in batch.columns]
        return cls(store, Predictor(store, task.strategy, targets))

    def __reduce__(self) -> tuple[Any, ...]:
        return Segment, (self.store, self.predictor)

    def __len__(self) -> int:
        return self.store.n_rows

    def find_rows(self, request: Request) -> Hits:
        return gathering.find_rows(self.store, request)

    @property
    def judge(self) -> Judge:
        assert self.predictor is not None
        return self.predictor.judge

    def answers(self, request: Request, seating: Seating, in_shares: bool) -> list[Answers]:
        assert self.predictor is not None
        return self.predictor.answers(request, seating, in_shares)

    def batch(self) -> Batch:
        targets = [] if self.predictor is None else self.predictor.targets
        return Batch(self.store.every_row(self.store.records), [each.column() for each in targets])

    def under(self, metric: Metric) -> "Segment":
        if metric is self.store.metric:
            return self
        store = self.store.under(metric)
        segment = Segment(store, self.predictor and self.predictor.on(store))
        segment.__dict__ = vars(self) | vars(segment)  # Summaries and counts still hold.
        return segment

    @cached_property
    def summary(self) -> Any:
        return hooks.summarize(self.store.metric, self.store.every_row(self.store.encoded))

    @cached_property
    def class_counts(self) -> list[np.ndarray]:
        assert self.predictor is not None
        return [target.count_rows() for target in self.predictor.targets]
