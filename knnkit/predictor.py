"""Turn the hits of one store into entries, for every column of y, and have them judged."""

from collections.abc import Callable, Iterable, Iterator
from math import inf, nextafter
from typing import Any, TypeVar

import numpy as np

from knnkit import pools
from knnkit.caching import cached_property
from knnkit.entries import Entries
from knnkit.hits import Hits
from knnkit.judge import Answers, Judge
from knnkit.search import Wanted
from knnkit.seats import Seating
from knnkit.store import Request, Store
from knnkit.strategies import Strategy
from knnkit.targets import Target

Result = TypeVar("Result")


class Predictor:
    """A strategy and the targets of the stored rows."""

    def __init__(self, store: Store, strategy: Strategy, targets: list[Target]) -> None:
        self.store, self.strategy, self.targets = store, strategy, targets

    def __reduce__(self) -> tuple[Any, ...]:
        return Predictor, (self.store, self.strategy, self.targets)

    def on(self, store: Store) -> "Predictor":
        """The same targets, for another store of the same groups."""
        predictor = Predictor(store, self.strategy, self.targets)
        predictor.__dict__ = vars(self) | vars(predictor)  # The pools still hold.
        return predictor

    @cached_property
    def judge(self) -> Judge:
        return Judge(self.strategy, self.targets)

    def answers(self, request: Request, seating: Seating, in_shares: bool) -> list[Answers]:
        def answer(entries: Entries, column: int) -> Answers:
            return self.judge.answer(entries, column, seating, in_shares)

        columns, places = self.search(request, seating, answer)
        return [Answers.join(column, places) for column in columns]

    def search(
        self, request: Request, seating: Seating, consume: Callable[[Entries, int], Result]
    ) -> tuple[list[list[Result]], np.ndarray | None]:
        """For each column, what `consume` makes of its batches; and places, as `Store.search`."""
        columns = range(len(self.targets))

        def consume_hits(hits: Hits, own_rows: np.ndarray | None) -> list[list[Result]]:
            return [
                [consume(each, column) for each in self.entries(hits, own_rows, seating, column)]
                for column in columns
            ]

        if self.pools_rest(seating):
            request = request._replace(wanted=self.wanted(seating))
        batches, places = self.store.search(request, consume_hits)
        return [[each for batch in batches for each in batch[j]] for j in columns], places

    def wanted(self, seating: Seating) -> Wanted:
        """The search whose hits `entries` takes."""
        if not self.pools_rest(seating):
            return seating.wanted
        return seating.wanted._replace(radius=nextafter(self.store.metric.greatest_distance, 0))

    def pools_rest(self, seating: Seating) -> bool:
        """Whether the rows at the metric's ceiling may count, but need not be searched for."""
        ceiling = self.store.metric.greatest_distance
        return ceiling < inf and ceiling <= seating.radius and self._can_pool(seating)

    def entries(
        self, hits: Hits, own_rows: np.ndarray | None, seating: Seating, column: int
    ) -> Iterable[Entries]:
        """Some queries at a time. Where ties are shared, they also serve any smaller k."""
        groups = self.store.groups
        hits = seating.within_reach(hits, groups, own_rows is not None)
        batches: Iterable[Entries]
        if groups is not None and len(hits.groups) and self._can_pool(seating):
            batches = self._pools[column].of_groups(hits, own_rows)
        else:
            targets = self.targets[column].values
            batches = (
                Entries(rows.offsets, targets[rows.groups], None, rows.distances)
                for rows in hits.rows(groups, seating.most_rows, own_rows)
            )
        if self.pools_rest(seating):
            return self._with_rest(batches, own_rows, seating.k, column)
        return batches

    def _with_rest(
        self, batches: Iterable[Entries], own_rows: np.ndarray | None, k: int | None, column: int
    ) -> Iterator[Entries]:
        for near in batches:
            own = None
            if own_rows is not None:
                own, own_rows = own_rows[: near.n_queries], own_rows[near.n_queries :]
            yield from self._pools[column].with_rest(
                near, own, k, self.store.metric.greatest_distance
            )

    def _can_pool(self, seating: Seating) -> bool:
        return seating.can_pool and self.strategy.pools_by is not None

    @cached_property
    def _pools(self) -> list[pools.Pools]:
        assert self.strategy.pools_by is not None
        kind = pools.BY_NAME[self.strategy.pools_by]
        return [kind(target.values, self.store.groups) for target in self.targets]
