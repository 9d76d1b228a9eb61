"""What a row of the benchmark is made of."""

import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Self

import numpy as np

from data import Data

Search = Callable[[Any], Any]


class Task(Enum):
    """What the clock covers, on both sides."""

    BATCH = auto()  # fit, then one search for all the queries
    ONE_A_CALL = auto()  # a search for each query, on a model that is already fitted
    CLASSIFY = auto()  # fit, then predict


@dataclass(frozen=True)
class Peer:
    """Another library's way to do a job.

    `fit(job, data, threads)` starts from the objects that knnkit gets. It returns a function from
    queries to their neighbours' row numbers (-1 for none), or to labels under `Task.CLASSIFY`.
    """

    name: str
    module: str
    fit: Callable[["Job", Data, int], Search]

    def installed(self) -> bool:
        try:
            importlib.import_module(self.module)
        except ImportError:
            return False
        return True


@dataclass(frozen=True)
class Job:
    """One metric on one data set.

    `reference(job, rows, queries)` gives every distance, queries by rows, in float64 and without
    knnkit. `target` is how many times faster than the fastest peer knnkit should be.
    """

    name: str
    metric: Any
    load: Callable[[], Data]
    peers: Sequence[Peer]
    reference: Callable[[Self, Any, Any], np.ndarray]
    target: float
    k: int = 5
    task: Task = Task.BATCH
    learns: bool = False  # the metric is fitted to the labels
    loops: int = 1  # a job that takes microseconds is timed as the mean of this many
