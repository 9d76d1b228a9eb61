"""One partition's rows, on the worker that holds them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from knnkit import gathering, ragged
from knnkit.dask.partitions import count
from knnkit.entries import Entries
from knnkit.judge import Answers, Judge
from knnkit.predictor import Predictor
from knnkit.records.tables import materialized
from knnkit.room import Tally
from knnkit.search import Wanted
from knnkit.seats import Seating
from knnkit.store import Request, Store
from knnkit.threads import count_threads

Finding = list[Entries]  # For each column of y, or one whose targets are row numbers.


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
        offsets, rows, distances = gathering.find_rows(self.store, request)
        return [Entries(offsets, rows + self.start, None, distances)]

    def _entries(self, request: Request, seating: Seating) -> Finding:
        assert self.predictor is not None
        tally = Tally("Pass the queries in smaller partitions")
        columns, places = self.predictor.search(request, seating, lambda each, _: tally.count(each))
        finding = [Entries.concatenate(column) for column in columns]
        if places is None:
            return finding
        for each in finding:
            tally.add(int(ragged.lengths_of(each.offsets)[places].sum()))
        return [each.take(places) for each in finding]


def merge_findings(wanted: Wanted, findings: list[Finding]) -> Finding:
    """What neighbouring shards found for the same queries, as one shard would have found it."""
    return [Entries.merge(lists, wanted) for lists in zip(*findings, strict=True)]


def judge_finding(
    judge: Judge, finding: Finding, seating: Seating, in_shares: bool
) -> list[Answers]:
    return [judge.answer(each, column, seating, in_shares) for column, each in enumerate(finding)]
