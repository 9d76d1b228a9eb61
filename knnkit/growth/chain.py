"""Search several segments, and merge what they find into the answer for all their rows."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from knnkit import gathering, ragged
from knnkit.growth.segment import Segment, Task
from knnkit.hits import HIT_BUDGET, Hits
from knnkit.predictor import Answers, Decide, Predictor, answer, joined
from knnkit.records import Records
from knnkit.seats import Entries, Seating
from knnkit.store import Request
from knnkit.strategies import Strategy
from knnkit.targets import Target, class_weights, join_columns, read_target

Result = TypeVar("Result")


class Readings(NamedTuple):
    """Queries as each segment of a chain reads them."""

    chain: "Chain"
    each: list[Records]


class Chain:
    """Segments under one metric, in the order of their rows."""

    def __init__(self, parts: Sequence[Segment]) -> None:
        self.parts = parts

    def find_rows(self, request: Request) -> Hits:
        k, starts = request.wanted.k, ragged.offsets_of(np.array([*map(len, self.parts)]))
        readings: Any = request.queries
        tally = gathering.tally_for(request.wanted, len(readings.each[0]))

        def consume(found: list[Hits]) -> Hits:
            rows = [
                next(hits.rows(part.store.groups, k, None))
                for part, hits in zip(self.parts, found, strict=True)
            ]
            shifted = [h._replace(groups=h.groups + s) for h, s in zip(rows, starts, strict=False)]
            return tally.count(Hits.merge(shifted).first(k))

        return Hits.concatenate(self.search(request, consume))

    def search(self, request: Request, consume: Callable[[list[Hits]], Result]) -> list[Result]:
        """What `consume` makes of every segment's hits, for each batch of queries in order.

        Each segment searches within the batches of the one before, so that none holds more hits
        than it would alone. The first is the largest, and shares the batches among the threads.
        """
        readings: Any = request.queries

        def visit(queries: list[Records], found: list[Hits]) -> list[Result]:
            if not queries:
                return [consume(some) for some in self._within_budget(found)]

            def visit_rest(batch: slice, hits: Hits) -> list[Result]:
                if hits.n_queries == len(queries[0]):
                    return visit(queries[1:], [*found, hits])
                rest = [each.take(batch) for each in queries[1:]]
                return visit(rest, [*(each.take(batch) for each in found), hits])

            own = request._replace(queries=queries[0], n_threads=1 if found else request.n_threads)
            search = self.parts[len(found)].store.plan(own)
            return [result for results in search.run(visit_rest) for result in results]

        return visit(readings.each, [])

    def _within_budget(self, found: list[Hits]) -> list[list[Hits]]:
        """The hits, in batches that stay small when their groups are replaced by rows."""
        offsets: Any = sum(
            hits.offsets
            if (groups := part.store.groups) is None
            else ragged.offsets_of(hits.sizes(groups.offsets))[hits.offsets]
            for part, hits in zip(self.parts, found, strict=True)
        )
        if offsets[-1] <= HIT_BUDGET:
            return [found]
        return [[hits.take(some) for hits in found] for some in ragged.batches(offsets, HIT_BUDGET)]


class Classes(NamedTuple):
    """One column of y: a target without rows, and where each segment's classes are in its."""

    target: Target
    places: list[np.ndarray] | None


def unite_classes(parts: Sequence[Segment], task: Task) -> list[Classes]:
    columns = zip(*(part.predictor.targets for part in parts if part.predictor), strict=True)
    united = []
    for column, targets in enumerate(columns):
        if not task.strategy.classifies:
            united.append(Classes(Target(targets[0].values[:0]), None))
            continue
        labels: Any = [target.classes for target in targets]
        target = read_target(join_columns(labels), task.strategy, task.asked, None)
        assert target.classes is not None
        counts = np.concatenate([part.class_counts[column] for part in parts])
        weights = class_weights(task.class_weight, target.classes, target.values, counts)
        places = ragged.split(ragged.offsets_of(np.array([*map(len, labels)])), target.values)
        united.append(Classes(Target(target.values[:0], target.classes, weights), places))
    return united


class ChainPredictor(Predictor):
    """Each segment lists what may take seats, and the seats are given out among all the lists."""

    def __init__(self, chain: Chain, strategy: Strategy, columns: list[Classes]) -> None:
        self.chain, self.strategy, self.columns = chain, strategy, columns
        self.targets = [column.target for column in columns]

    def answers(self, request: Request, seating: Seating, decide: Decide) -> list[Answers]:
        predictors: Any = [part.predictor for part in self.chain.parts]
        pools = [predictor.pools(seating) for predictor in predictors]

        def answer_column(found: list[Hits], j: int) -> Answers:
            target, places = self.columns[j]
            lists = [
                next(seating.entries(hits, None, each.store.groups, each.targets[j], pool[j]))
                for hits, each, pool in zip(found, predictors, pools, strict=True)
            ]
            entries = _merged(lists, places, None if seating.shares_ties else seating.k)
            return answer(decide, seating.weigh(seating.seat(entries), target), target)

        batches = self.chain.search(
            request, lambda found: [answer_column(found, j) for j in range(len(self.columns))]
        )
        return [joined(list(column), None) for column in zip(*batches, strict=True)]


def _merged(lists: list[Entries], places: list[np.ndarray] | None, k: int | None) -> Entries:
    """Equally distant entries stay in the order of their segments, which is that of their rows."""
    if places is None:
        targets = join_columns([entries.targets for entries in lists])
    else:
        targets = np.concatenate([p[e.targets] for p, e in zip(places, lists, strict=True)])
    counts = [np.ones(len(e.targets), np.intp) if e.counts is None else e.counts for e in lists]
    starts = ragged.offsets_of(np.array([len(entries.targets) for entries in lists]))
    numbered = [
        Hits(entries.offsets, np.arange(starts[i], starts[i + 1]), entries.distances)
        for i, entries in enumerate(lists)
    ]
    offsets, order, distances = Hits.merge(numbered).first(k)
    return Entries(offsets, targets[order], np.concatenate(counts)[order], distances)
