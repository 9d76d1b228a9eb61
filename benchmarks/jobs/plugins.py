"""A user's own metric, beside scikit-learn's route for a Python callable."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.neighbors import NearestNeighbors

import knnkit
from data import Data, hold_out, seeded
from job import Job, Peer, Search


def jobs(folder: Path | None) -> Iterator[Job]:
    yield job("function", "city_blocks", city_blocks, 2, target=2)
    yield job("true-metric-function", "true_city_blocks", city_blocks, 2, target=2)
    yield job("numpy-function", "summed_gaps", summed_gaps, 20, target=2)
    yield job("block-class", "block_gaps", summed_gaps, 20, target=2)
    if find_spec("numba"):
        compiled = job("compiled", "compiled_gaps", summed_gaps, 20, target=50)
        yield replace(compiled, load=compile_and_load)


def job(kind: str, metric: str, function: Callable[..., float], width: int, target: float) -> Job:
    # A ball tree is right only for a true metric, which both sides must be told about.
    algorithms = ["brute", "ball_tree"] if metric == "true_city_blocks" else ["brute"]
    peers = [
        Peer(f"scikit-learn {algorithm}", "sklearn", partial(sklearn, function, algorithm))
        for algorithm in algorithms
    ]
    name = f"plugins/{kind}/uniform-{width}"
    return Job(name, metric, partial(points, width), peers, reference, target, k=10)


def points(width: int) -> Data:
    return hold_out(seeded().random((2_200, width)), 200)


# The same distance, as each kind of plugin


@knnkit.register_metric("true_city_blocks", triangle_inequality=True)
@knnkit.register_metric("city_blocks")
def city_blocks(a: np.ndarray, b: np.ndarray) -> float:
    return abs(a[0] - b[0]) + abs(a[1] - b[1])


@knnkit.register_metric("summed_gaps")
def summed_gaps(a: np.ndarray, b: np.ndarray) -> float:
    return np.abs(a - b).sum()


@knnkit.register_metric("block_gaps")
class BlockGaps(knnkit.Metric):
    def pairwise(self, queries: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return np.abs(queries[:, None] - rows).sum(axis=2)


def compile_and_load() -> Data:
    import numba

    @knnkit.register_metric("compiled_gaps")
    @numba.cfunc("float64(CPointer(float64), CPointer(float64), intp, voidptr)")
    def compiled_gaps(a: Any, b: Any, length: int, user_data: Any) -> float:
        total = 0.0
        for i in range(length):
            total += abs(a[i] - b[i])
        return total

    return points(20)


# Peers


def sklearn(
    function: Callable[..., float], algorithm: str, job: Job, data: Data, threads: int
) -> Search:
    # Its threads would only contend for the GIL.
    model = NearestNeighbors(n_neighbors=job.k, metric=function, algorithm=algorithm, n_jobs=1)
    model.fit(data.rows)
    return lambda queries: model.kneighbors(queries)[1]


def reference(job: Job, rows: np.ndarray, queries: np.ndarray) -> np.ndarray:
    return cdist(queries, rows, "cityblock")
