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
from knnkit.growth.segment import Task
from knnkit.targets import Target, class_weights, join_columns, read_columns, read_target

Columns = tuple[list[np.ndarray], bool]  # As `read_columns` gives them.


class Outline(NamedTuple):
    """One column of y in one shard: its first target, its classes and their numbers of rows."""

    target: Target
    counts: np.ndarray | None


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
            None if target.classes is None else np.bincount(target.values),
        )
        for target in targets
    ]


def unite(outlines: tuple[Outline, ...], job: Task) -> tuple[Target, list[Any]]:
    """A column's target with only its first row, and where each shard's classes are in its."""
    strategy, asked, class_weight, _ = job
    if not strategy.classifies:
        firsts = join_columns([each.target.values for each in outlines])
        return read_target(firsts[:1], strategy, asked, class_weight), [None] * len(outlines)
    labels: list[Any] = [each.target.classes for each in outlines]
    target = read_target(join_columns(labels), strategy, asked, None)
    assert target.classes is not None
    counts = np.concatenate([each.counts for each in outlines if each.counts is not None])
    weights = class_weights(class_weight, target.classes, target.values, counts)
    places = np.split(target.values, np.cumsum([len(each) for each in labels])[:-1])
    return Target(target.values[:1], target.classes, weights), places


def _read(y: Sized, start: int) -> Columns:
    with renumbering(partial(int.__add__, start)):
        return read_columns(y, count(y))


def _shape(read: Columns) -> tuple[int, bool]:
    return len(read[0]), read[1]


def _piece(read: Columns, rows: slice) -> list[np.ndarray]:
    return [column[rows] for column in read[0]]


def _join(*pieces: list[np.ndarray]) -> list[np.ndarray]:
    return [join_columns(column) for column in zip(*pieces, strict=True)]
