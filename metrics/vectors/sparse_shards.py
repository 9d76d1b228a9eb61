"""Learn the scales of sparse rows that are kept in shards."""

from collections import defaultdict
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from knnkit.metrics.vectors._sums import exact_sums
from knnkit.metrics.vectors.scaling import merge_scaling
from knnkit.metrics.vectors.sparse import dense_blocks
from knnkit.records import SparseVectors
from knnkit.sharding import Shards


class Summary(NamedTuple):
    """For each column in use, its sum and its sum of squares, or else its two extremes."""

    n_rows: int
    width: int
    columns: dict[int, tuple[Any, Any]]


def learn_sparse_scaling_of_shards(shards: Shards, scale: str) -> tuple[np.ndarray, np.ndarray]:
    n_rows, width, columns = shards.fold(partial(_summarize, scale), partial(_combine, scale))
    scales, pairs = np.ones(width), list(columns.values())
    if pairs:
        summary = (n_rows, pairs) if scale == "standard" else np.array(pairs).T
        scales[list(columns)] = merge_scaling([summary], scale)[1]
    return np.zeros(width), scales


def _summarize(scale: str, rows: SparseVectors) -> Summary:
    columns: dict[int, tuple[Any, Any]] = {}
    for used, block in dense_blocks(rows):
        ends = zip(block.min(axis=0).tolist(), block.max(axis=0).tolist(), strict=True)
        pairs = exact_sums(block) if scale == "standard" else ends
        columns.update(zip(used.tolist(), pairs, strict=True))
    return Summary(len(rows), rows.width, columns)


def _combine(scale: str, summaries: list[Summary]) -> Summary:
    found = defaultdict(list)
    for summary in summaries:
        for column, pair in summary.columns.items():
            found[column].append(pair)
    first, second = (sum, sum) if scale == "standard" else (min, max)
    columns = {}
    for column, pairs in found.items():
        zeros = [(0, 0)] * (len(pairs) < len(summaries))  # For the shards that do not use it.
        firsts, seconds = zip(*pairs, *zeros, strict=True)
        columns[column] = first(firsts), second(seconds)
    return Summary(sum(each.n_rows for each in summaries), summaries[0].width, columns)
