"""A million stored rows, against the peers of each kind."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from data import Data
from job import Job
from jobs import strings, vectors
from large import SHAPES

ROWS = 1_000_000


def jobs(folder: Path | None) -> Iterator[Job]:
    for name, n_queries, family, peers, target in [
        ("3-columns", 200_000, vectors, vectors.TREES, 3),
        ("32-columns", 2_000, vectors, vectors.SCANS, 2),
        ("strings", 500, strings, [strings.TOPK], 5),
    ]:
        metric = SHAPES[name].metric
        job = family.job(metric, name, partial(load, name, n_queries), peers, target)
        yield replace(job, name=f"million/{metric}/{name}")


def load(name: str, n_queries: int) -> Data:
    return Data(SHAPES[name].make(ROWS, 0), SHAPES[name].make(n_queries, 1))
