"""Bring each row's targets to its shard, however y is partitioned, and agree on the classes."""

from collections.abc import Sized
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from dask.delayed import Delayed

from knnkit import ragged
from knnkit.dask.partitions import count, is_lazy, renumbering, split
from knnkit.dask.tasks import Runner, constant, task
from knnkit.targets import Target, join_columns, read_columns, read_target
from knnkit.task import Task

Columns = tuple[list[np.ndarray], bool]  # As `read_columns` gives them.


class Outline(NamedTuple):
    """One column of y in one shard: its first target, its classes and their numbers of rows."""

    target: Target
    counts: np.ndarray


def align(runner: Runner, y: Any, starts: list[int]) -> tuple[list[Delayed], bool]:
    """y's columns for the rows between each start and the next, and whether y is flat."""
    if not is_lazy(y):
        columns, flat = read_columns(y, starts[-1])
        shares = ([column[start:stop] for column in columns] for start, stop in pairwise(starts))
        return [runner.persist([constant(share)])[0] for share in shares], flat
    parts = runner.persist(split(y, "y")[0])
    offsets = ragged.offsets_of(np.array(runner.compute(task(count, part) for part in parts)))
    if offsets[-1] != starts[-1]:
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {starts[-1]} rows and y has "
            f"{offsets[-1]}. Give one target for each row."
        )
    runs = [
        (start, stop, task(_read, part, start))
        for part, (start, stop) in zip(parts, pairwise(offsets.tolist()), strict=True)
        if start < stop
    ]
    shapes = set(runner.compute(task(_shape, columns) for _, _, columns in runs))
    if len(shapes) > 1:
        raise ValueError("y has rows of unequal length. Give each row the same targets.")
    aligned = []
    for first, last in pairwise(starts):
        pieces = [
            task(_piece, columns, slice(max(first - start, 0), last - start))
            for start, stop, columns in runs
            if start < last and first < stop
        ]
        aligned.append(task(_join, *pieces))
    return aligned, shapes.pop()[1]


def read_targets(columns: list[np.ndarray], job: Task, start: int) -> list[Target]:
    """Whether the classes look like amounts, and what they weigh, is a matter for all shards."""
    with renumbering(partial(int.__add__, start)):
        return [read_target(column, job.strategy, True, None) for column in columns]


def outline(targets: list[Target]) -> list[Outline]:
    return [
        Outline(
            Target(target.values[:1], target.classes),
            target.count_rows(),
        )
        for target in targets
    ]


def _read(y: Sized, start: int) -> Columns:
    with renumbering(partial(int.__add__, start)):
        return read_columns(y, count(y))


def _shape(read: Columns) -> tuple[int, bool]:
    return len(read[0]), read[1]


def _piece(read: Columns, rows: slice) -> list[np.ndarray]:
    return [column[rows] for column in read[0]]


def _join(*pieces: list[np.ndarray]) -> list[np.ndarray]:
    return [join_columns(column) for column in zip(*pieces, strict=True)]
