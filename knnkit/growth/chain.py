"""Search several segments, and merge what they find into the answer for all their rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any, TypeVar

import numpy as np

from knnkit import ragged, room
from knnkit.caching import cached_property
from knnkit.entries import Entries
from knnkit.growth.segment import Segment
from knnkit.hits import HIT_BUDGET, Hits
from knnkit.judge import Answers, Judge
from knnkit.predictor import Predictor
from knnkit.records import Records
from knnkit.seats import Seating
from knnkit.store import Request
from knnkit.targets import Target
from knnkit.task import Task

Result = TypeVar("Result")


@dataclass(frozen=True)
class Readings:
    """The same queries, as each segment of a chain reads them."""

    each: list[Records]

    def __len__(self) -> int:
        return len(self.each[0])


class Chain:
    """Segments in the order of their rows. To be searched, they must be under one metric."""

    def __init__(self, parts: Sequence[Segment], task: Task | None) -> None:
        self.parts, self.task = parts, task

    @cached_property
    def judge(self) -> Judge:
        assert self.task is not None
        return Judge(self.task.strategy, [target for target, _ in self._united])

    def find_rows(self, request: Request) -> Hits:
        wanted, starts = request.wanted, ragged.offsets_of(np.array([*map(len, self.parts)]))
        tally = room.tally_for(wanted, len(request.queries or ()))

        def consume(found: list[Hits]) -> Hits:
            rows = [
                next(hits.rows(part.store.groups, wanted.k, None))
                for part, hits in zip(self.parts, found, strict=True)
            ]
            lists = [
                Entries(each.offsets, each.groups + start, None, each.distances)
                for each, start in zip(rows, starts, strict=False)
            ]
            offsets, numbers, _, distances = Entries.merge(lists, wanted)
            return tally.count(Hits(offsets, numbers, distances))

        return Hits.concatenate(self._search(request, consume, has_rest=False))

    def answers(self, request: Request, seating: Seating, in_shares: bool) -> list[Answers]:
        """Each segment lists what may take seats, and the seats are given out among them all."""
        predictors = self._predictors

        def answer(found: list[Hits], column: int) -> Answers:
            lists = [
                next(iter(predictor.entries(hits, None, seating, column)))
                for predictor, hits in zip(predictors, found, strict=True)
            ]
            if (places := self._united[column][1]) is not None:
                pairs = zip(lists, places, strict=True)
                lists = [each._replace(targets=numbers[each.targets]) for each, numbers in pairs]
            entries = Entries.merge(lists, seating.wanted)
            return self.judge.answer(entries, column, seating, in_shares)

        batches = self._search(
            request._replace(wanted=predictors[0].wanted(seating)),
            lambda found: [answer(found, column) for column in range(len(self._united))],
            predictors[0].pools_rest(seating),
        )
        return [Answers.join(column) for column in zip(*batches, strict=True)]

    @cached_property
    def _predictors(self) -> list[Predictor]:
        return [part.predictor for part in self.parts if part.predictor is not None]

    @cached_property
    def _united(self) -> list[tuple[Target, list[np.ndarray] | None]]:
        assert self.task is not None
        targets = zip(*(predictor.targets for predictor in self._predictors), strict=True)
        counts = zip(*(part.class_counts for part in self.parts), strict=True)
        return list(map(self.task.unite, targets, counts))

    def _search(
        self, request: Request, consume: Callable[[list[Hits]], Result], has_rest: bool
    ) -> list[Result]:
        """What `consume` makes of every segment's hits, for each batch of queries in order.

        Each segment searches within the batches of the one before, so that none holds more hits
        than it would alone. The first is the largest, and shares the batches among the threads.
        """
        readings: Any = request.queries
        fewest = (request.wanted.k or inf) if has_rest else 0

        def visit(queries: list[Records], found: list[Hits]) -> list[Result]:
            if not queries:
                return [consume(some) for some in self._within_budget(found, fewest)]

            def visit_rest(batch: slice, hits: Hits) -> list[Result]:
                if hits.n_queries == len(queries[0]):
                    return visit(queries[1:], [*found, hits])
                rest = [each.take(batch) for each in queries[1:]]
                return visit(rest, [*(each.take(batch) for each in found), hits])

            own = request._replace(queries=queries[0], n_threads=1 if found else request.n_threads)
            search = self.parts[len(found)].store.plan(own)
            return [result for results in search.run(visit_rest) for result in results]

        return visit(readings.each, [])

    def _within_budget(self, found: list[Hits], fewest: float) -> list[list[Hits]]:
        """The hits, in batches that stay small when their groups are replaced by rows.

        With fewer than `fewest` rows in a segment, a query is given the rest of it too.
        """
        if found[0].n_queries == 1:
            return [found]
        sizes = np.zeros(found[0].n_queries, np.intp)
        for part, hits in zip(self.parts, found, strict=True):
            n_rows = ragged.lengths_of(hits.row_offsets(part.store.groups))
            sizes += n_rows + len(part) * (n_rows < fewest)
        if sizes.sum() <= HIT_BUDGET:
            return [found]
        batches = ragged.batches(ragged.offsets_of(sizes), HIT_BUDGET)
        return [[hits.take(some) for hits in found] for some in batches]
