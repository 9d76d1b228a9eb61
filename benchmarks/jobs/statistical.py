"""Correlation, Mahalanobis, Canberra and Bray-Curtis. Peers get the reduction that suits them."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from data import Data, seeded
from job import Job, Peer, Search
from jobs import vectors

Transform = Callable[[np.ndarray], np.ndarray]


def jobs(folder: Path | None) -> Iterator[Job]:
    yield job("correlation", "128d-f32", partial(vectors.noise, 100_000, 2_000, 128), 2)
    yield job("mahalanobis", "32d-f64", correlated, 2)
    yield job("canberra", "64d-f32", abundances, 1)
    yield job("braycurtis", "64d-f32", abundances, 2)
    if folder is not None:
        letter = partial(vectors.numbers, folder, "letter", 5_000)
        yield job("correlation", "16d-f64-letter", letter, 2)
        yield job("mahalanobis", "16d-f64-letter", letter, 2)
        yield job("canberra", "16d-f64-letter", letter, 1)
        yield job("braycurtis", "16d-f64-letter", letter, 2)


def job(metric: str, name: str, load: Callable[[], Data], target: float) -> Job:
    peers = [Peer("FAISS flat", "faiss", faiss_ratio), vectors.SKLEARN]
    if metric in REDUCTIONS:
        peers = [replace(peer, fit=partial(reduced, peer)) for peer in vectors.SCANS]
    return Job(f"vectors/{metric}/{name}", metric, load, peers, reference, target, 10)


def correlated() -> Data:
    random = seeded()
    points = random.standard_normal((55_000, 32)) @ random.standard_normal((32, 32))
    return vectors.labelled(points, 5_000)


def abundances() -> Data:
    """Like counts of species at sites: none negative, and a few far larger than the rest."""
    return vectors.labelled(seeded().lognormal(size=(51_000, 64)).astype(np.float32), 1_000)


def centring(rows: np.ndarray) -> Transform:
    return lambda points: points - points.mean(axis=1, keepdims=True)


def whitening(rows: np.ndarray) -> Transform:
    matrix = np.linalg.inv(np.linalg.cholesky(np.cov(rows.T))).T
    return lambda points: points @ matrix


REDUCTIONS = {"correlation": ("cosine", centring), "mahalanobis": ("euclidean", whitening)}


def reduced(peer: Peer, job: Job, data: Data, threads: int) -> Search:
    metric, learn = REDUCTIONS[job.metric]
    transform = learn(data.rows)
    moved = replace(data, rows=transform(data.rows))
    search = peer.fit(replace(job, metric=metric), moved, threads)
    return lambda queries: search(transform(queries))


def faiss_ratio(job: Job, data: Data, threads: int) -> Search:
    import faiss

    metric = faiss.METRIC_Canberra if job.metric == "canberra" else faiss.METRIC_BrayCurtis
    rows = np.ascontiguousarray(data.rows, np.float32)
    return lambda queries: faiss.knn(np.asarray(queries, np.float32), rows, job.k, metric)[1]


def reference(job: Job, rows: Any, queries: Any) -> np.ndarray:
    if job.metric == "mahalanobis":
        return cdist(queries, rows, job.metric, VI=np.linalg.inv(np.cov(rows.T)))
    return cdist(queries, rows, job.metric)
