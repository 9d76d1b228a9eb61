"""The fitted shards as the client sees them, and the graph of a search."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from math import ceil
from typing import Any

from dask.delayed import Delayed

from knnkit.caching import cached_property
from knnkit.dask.partitions import count, sliceable, take
from knnkit.dask.shard import Finding, Question, Shard, merge_findings
from knnkit.dask.tasks import Runner, beside, constant, fold, task
from knnkit.hits import HIT_BUDGET
from knnkit.judge import Judge
from knnkit.metric import Metric
from knnkit.records import Records
from knnkit.records.tables import materialized
from knnkit.targets import Target
from knnkit.task import Task

BLOCK_BYTES = 1 << 21  # Of queries as read. Dask warns of graphs several times as large.
FEWEST_TASKS = 16  # So that every thread has work, and they finish together,
FEWEST_QUERIES = 1024  # as long as a task is worth Dask's millisecond.
TRIAL_QUERIES = 32  # They show how many rows tie, or lie within the radius.

Finish = Callable[[Delayed], Delayed]


@dataclass(eq=False)
class Cluster:
    """`sources` are the partitions that the shards were read from. `targets` hold no rows."""

    runner: Runner
    shards: list[Delayed]
    sources: list[Delayed]
    n_rows: int
    stand_in: Records
    metric: Metric
    task: Task | None
    targets: list[Target]

    @cached_property
    def judge(self) -> Judge:
        assert self.task is not None
        return Judge(self.task.strategy, self.targets)

    @cached_property
    def shared_judge(self) -> Delayed:
        """The classes may be as many as the rows, so they are sent only once."""
        return self.runner.persist([constant(self.judge)])[0]

    def finder(self, question: Question) -> Callable[..., Delayed]:
        """Makes the finding of all the shards for a block of queries, or for one shard's rows."""
        # Left to itself, Dask would copy a shard to the queries whenever its worker is busy.
        holders = self.runner.holders(self.shards)

        def find(queries: Delayed, own_shard: int | None = None) -> Delayed:
            findings = []
            for number, shard in enumerate(self.shards):
                with beside(holders[number]):
                    asked = None if number == own_shard else queries
                    findings.append(task(Shard.search, shard, question, asked))
            return fold(findings, partial(merge_findings, question.wanted))

        return find

    def check(self, X: Any) -> "Queries":
        """Read queries here first, so that an error is raised at once and names the right row."""
        if X is None:
            return Queries(None, self.n_rows, 0)
        X = materialized(X)
        records = self.stand_in.read_queries(X)
        return Queries(sliceable(X), len(records), records.nbytes)

    def run(self, question: Question, queries: "Queries", finish: Finish, width: int) -> list[Any]:
        """What `finish` makes of each block's finding, which is `width` values for a query."""
        find = self.finder(question)
        if queries.X is None:
            findings = (find(part, own) for own, part in enumerate(self.sources))
            return self.runner.compute_in_turn(map(finish, findings))
        done, start, wanted = [], 0, question.wanted
        width = max(width, wanted.k or 1)
        if (wanted.ties or wanted.k is None) and queries.count > 8 * TRIAL_QUERIES:
            trial = find(constant(take(queries.X, slice(TRIAL_QUERIES))))
            first, n_entries = self.runner.compute([finish(trial), task(_count_entries, trial)])
            done, start, width = [first], TRIAL_QUERIES, max(width, n_entries // TRIAL_QUERIES)
        blocks = queries.blocks(start, self.block_size(width, queries.count))
        return done + self.runner.compute_in_turn(finish(find(constant(block))) for block in blocks)

    def block_size(self, width: int, n_queries: float) -> int:
        n_blocks = ceil(FEWEST_TASKS / len(self.shards))
        return max(1, min(HIT_BUDGET // width, max(FEWEST_QUERIES, ceil(n_queries / n_blocks))))


@dataclass(frozen=True)
class Queries:
    """Records in memory as the user passed them, or None for the stored rows."""

    X: Any
    count: int
    nbytes: int

    def blocks(self, start: int, size: int) -> Iterator[Any]:
        """At least one, so that no queries get an answer of the right type."""
        size = min(size, max(1, BLOCK_BYTES * self.count // max(self.nbytes, 1)))
        for first in range(start, max(count(self.X), 1), size):
            yield take(self.X, slice(first, first + size))


def _count_entries(finding: Finding) -> int:
    return sum(len(entries.distances) for entries in finding)
