"""Turn partitions into shards. Only surveys, summaries and classes come back to the client."""

from copy import deepcopy
from functools import partial
from itertools import accumulate
from typing import Any

from dask.delayed import Delayed

from knnkit import auto, parameters
from knnkit.dask import frames, labels
from knnkit.dask.cluster import Cluster
from knnkit.dask.partitions import renumbering, split
from knnkit.dask.settling import Reader, settle
from knnkit.dask.shard import Shard
from knnkit.dask.survey import survey
from knnkit.dask.tasks import Runner, constant, fold, task
from knnkit.metric import Metric
from knnkit.neighbors import Neighbors
from knnkit.predictor import Predictor
from knnkit.records import Objects
from knnkit.sharding import Combine, Shards, Summarize, fit_shards
from knnkit.store import Store
from knnkit.strategies import Strategy
from knnkit.targets import Target
from knnkit.task import Task


def fit(runner: Runner, model: Neighbors, X: Any, y: Any) -> Cluster:
    parameters.check_for_fit(model)
    sources, _ = split(X, "X")
    parts = runner.persist(sources)
    surveys = runner.compute(task(survey, part) for part in parts)
    filled = [number for number, each in enumerate(surveys) if each.n_rows]
    if not filled:
        Store.check_size(Objects([]))
    sources, parts, surveys = ([each[i] for i in filled] for each in (sources, parts, surveys))
    starts = [0, *accumulate(each.n_rows for each in surveys)]

    choose = partial(
        auto.metric_for, specification=model.metric, **parameters.metric_options(model)
    )
    reader = settle(runner, parts, surveys, choose)
    if frames.has_index(X):
        frames.check_texts(surveys, reader.stand_in.names)
        if frames.has_index(y):
            frames.check_order(runner, parts, y)
    shared = constant(reader)
    stores = runner.persist(
        task(_read, shared, part, start) for part, start in zip(parts, starts, strict=False)
    )
    del parts  # So that the workers may drop each partition once it is read.
    metric = fit_shards(deepcopy(reader.metric), Shards(partial(_fold, runner, stores)))

    job, targets, own_targets = None, list[Target](), [None] * len(stores)
    if y is not None:
        job, targets, own_targets = _read_y(runner, model, y, starts)
    shared, strategy = constant(metric), job and job.strategy
    shards = runner.persist(
        task(_shard, store, shared, strategy, own)
        for store, own in zip(stores, own_targets, strict=True)
    )
    runner.compute(task(bool, shard) for shard in shards)  # Errors belong to `fit`.
    return Cluster(runner, shards, sources, starts[-1], reader.stand_in, metric, job, targets)


def _read_y(
    runner: Runner, model: Neighbors, y: Any, starts: list[int]
) -> tuple[Task, list[Target], list[Any]]:
    """How y is read, its classes, and each shard's targets."""
    columns, flat = labels.align(runner, y, starts)
    job = Task.of(model.strategy, model.class_weight, flat)
    own = runner.persist(
        task(labels.read_targets, each, job, start)
        for each, start in zip(columns, starts, strict=False)
    )
    outlines = runner.compute(task(labels.outline, each) for each in own)
    united = [
        job.unite([each.target for each in column], [each.counts for each in column])
        for column in zip(*outlines, strict=True)
    ]
    renumbered = [
        task(_renumber, each, [places and places[shard] for _, places in united])
        for shard, each in enumerate(own)
    ]
    return job, [target for target, _ in united], renumbered


def _fold(runner: Runner, stores: list[Delayed], summarize: Summarize, combine: Combine) -> Any:
    shared = constant(summarize)
    return runner.compute([fold([task(_summarize, each, shared) for each in stores], combine)])[0]


def _read(reader: Reader, X: Any, start: int) -> Shard:
    with renumbering(partial(int.__add__, start)):
        records = reader.read(X)
    Store.check_size(records)
    return Shard(Store.unfitted(reader.metric, records), None, start)


def _summarize(shard: Shard, summarize: Summarize) -> Any:
    return summarize(shard.store.every_row(shard.store.encoded))


def _renumber(targets: list[Target], places: list[Any]) -> list[Target]:
    return [
        target if numbers is None else Target(numbers[target.values])
        for target, numbers in zip(targets, places, strict=True)
    ]


def _shard(
    unfitted: Shard, metric: Metric, strategy: Strategy | None, targets: list[Target]
) -> Shard:
    store = Store.of_groups(metric, unfitted.store.records, unfitted.store.groups)
    return Shard(store, strategy and Predictor(store, strategy, targets), unfitted.start)
