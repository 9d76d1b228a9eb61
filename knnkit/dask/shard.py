"""One partition's rows, on the worker that holds them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from knnkit import ragged
from knnkit.dask.merging import Finding, concatenate, select
from knnkit.dask.partitions import count
from knnkit.gathering import Tally
from knnkit.hits import Hits
from knnkit.predictor import Predictor
from knnkit.records.tables import materialized
from knnkit.search import Wanted
from knnkit.seats import Entries, Seating
from knnkit.store import Request, Store
from knnkit.threads import count_threads


class Question(NamedTuple):
    """What every shard is asked: for what may take seats, or without a seating, for rows."""

    wanted: Wanted
    seating: Seating | None
    algorithm: str
    n_jobs: int | None


@dataclass(frozen=True, eq=False)
class Shard:
    """Its classes are numbered among those of all the shards. `start` is its first row's number."""

    store: Store
    predictor: Predictor | None
    start: int

    def __sizeof__(self) -> int:
        """Dask moves whichever of a task's inputs are smaller, and spills by this figure."""
        targets = self.predictor.targets if self.predictor else []
        return self.store.records.nbytes + sum(target.values.nbytes for target in targets)

    def search(self, question: Question, X: Any) -> Finding:
        """X=None searches for each of this shard's rows among its others."""
        records = self.store.records
        if X is not None:
            X = records.read_queries(materialized(X)) if count(X) else records.take(slice(0, 0))
        # Dask already runs a task on each of a worker's threads.
        request = Request(
            X, question.wanted, question.algorithm, count_threads(question.n_jobs or 1)
        )
        if question.seating is not None:
            return self._entries(request, question.seating)
        offsets, rows, distances = self.store.find_rows(request)
        return [Entries(offsets, rows + self.start, None, distances)]

    def _entries(self, request: Request, seating: Seating) -> Finding:
        assert self.predictor is not None
        columns = list(zip(self.predictor.targets, self.predictor.pools(seating), strict=True))
        tally = Tally("Pass the queries in smaller partitions")

        def consume(hits: Hits, own_rows: np.ndarray | None) -> list[list[Entries]]:
            return [
                [*map(tally.count, seating.entries(hits, own_rows, self.store.groups, *column))]
                for column in columns
            ]

        batches, places = self.store.search(request, consume)
        finding = [
            concatenate([part for batch in column for part in batch])
            for column in zip(*batches, strict=True)
        ]
        if places is None:
            return finding
        for each in finding:
            tally.add(int(ragged.lengths_of(each.offsets)[places].sum()))
        return [select(each, *ragged.select(each.offsets, places)) for each in finding]
