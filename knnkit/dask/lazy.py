"""Answer Dask's queries with Dask arrays, which have a block for each partition of the queries."""

from math import isnan
from operator import getitem
from typing import Any

import dask.array as da
import numpy as np
from dask.delayed import Delayed

from knnkit.dask.cluster import Cluster
from knnkit.dask.partitions import split
from knnkit.dask.shard import Finding, Question, judge_finding
from knnkit.dask.tasks import task
from knnkit.entries import Entries
from knnkit.hits import HIT_BUDGET
from knnkit.judge import Judge
from knnkit.seats import Seating
from knnkit.targets import stack_columns


def kneighbors(cluster: Cluster, question: Question, X: Any) -> list[da.Array]:
    k = question.wanted.k or 1
    findings, sizes = _find(cluster, question, X, k)
    blocks = [task(as_matrices, finding, k) for finding in findings]
    return _arrays(blocks, sizes, [np.empty((0, k)), np.empty((0, k), np.intp)])


def predict(
    cluster: Cluster, question: Question, X: Any, fallbacks: list[Any], in_shares: bool
) -> list[da.Array]:
    """An array of predictions in the shape of y, or one of shares for each column of y."""
    assert cluster.task is not None and question.seating is not None
    how = question.seating, fallbacks, in_shares, cluster.task.flat
    examples = _examples(cluster.judge, *how[1:])
    width = max(question.wanted.k or 1, *(each.size for each in examples))
    findings, sizes = _find(cluster, question, X, width)
    types = [each.dtype for each in examples]
    blocks = [
        task(_predict_block, cluster.shared_judge, finding, how, types, number)
        for number, finding in enumerate(findings)
    ]
    return _arrays(blocks, sizes, examples)


def as_matrices(finding: Finding, k: int) -> list[np.ndarray]:
    return [finding[0].distances.reshape(-1, k), finding[0].targets.reshape(-1, k)]


def _find(
    cluster: Cluster, question: Question, X: Any, width: int
) -> tuple[list[Delayed], list[float]]:
    parts, sizes = split(X, "X", max(1, HIT_BUDGET // width))
    return list(map(cluster.finder(question), parts)), sizes


def _arrays(blocks: list[Delayed], sizes: list[float], examples: list[np.ndarray]) -> list[Any]:
    """An array like each example, from blocks that each hold a part of every one."""
    return [
        da.concatenate(
            [
                da.from_delayed(
                    task(getitem, block, number),
                    (size if isnan(size) else int(size), *example.shape[1:]),
                    meta=example[:0],
                )
                for block, size in zip(blocks, sizes, strict=True)
            ]
        )
        for number, example in enumerate(examples)
    ]


def _predictions(
    judge: Judge, finding: Finding, seating: Seating, fallbacks: Any, in_shares: bool, flat: bool
) -> list[np.ndarray]:
    answers = judge_finding(judge, finding, seating, in_shares)
    columns = judge.conclude(answers, fallbacks, in_shares)
    return columns if in_shares else [stack_columns(columns, flat)]


def _examples(judge: Judge, fallbacks: list[Any], in_shares: bool, flat: bool) -> list[np.ndarray]:
    """Dask must know the type beforehand, so it is one that holds the fallback too."""
    finding = [
        Entries(
            np.array([0, 1] if fallback is None else [0, 1, 1]), target.values, None, np.ones(1)
        )
        for target, fallback in zip(judge.targets, fallbacks, strict=True)
    ]
    unweighted = Judge(judge.strategy, [type(t)(t.values, t.classes) for t in judge.targets])
    answers = judge_finding(unweighted, finding, Seating(1, True, "uniform"), in_shares)
    columns = [each[:1] for each in judge.conclude(answers, fallbacks, in_shares)]
    if not (in_shares or judge.strategy.classifies):  # One text says nothing of others' lengths.
        columns = [each.astype(object) if each.dtype.kind in "SU" else each for each in columns]
    return columns if in_shares else [stack_columns(columns, flat)]


def _predict_block(
    judge: Judge, finding: Finding, how: Any, types: list[np.dtype], number: int
) -> list[np.ndarray]:
    try:
        results = _predictions(judge, finding, *how)
    except ValueError as error:
        error.add_note(f"Queries are counted from the start of their block, number {number}.")
        raise
    return [
        each.astype(dtype, casting="safe" if len(each) else "unsafe", copy=False)
        for each, dtype in zip(results, types, strict=True)
    ]
