"""Timing knnkit and its peers in the same way."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import knnkit
from check import Reference
from data import Data, count, take
from job import Job, Peer, Search, Task

RUNS = 3
PAUSE = 0.15  # seconds: thread pools spin after a call, and would slow the next side
HOPELESS = 3  # a peer this many times slower than another cannot turn out to be the fastest
PATIENCE = 1.0  # seconds: a hopeless peer that needs longer is not run in full
TRIAL_SHARE = 16  # a trial searches one query in this many


@dataclass(frozen=True)
class PeerTime:
    seconds: float
    estimated: bool = False  # scaled up from a trial; never so for the fastest peer
    wrong: float = 0.0  # the share of checked queries that got a wrong neighbour


def clock(work: Callable[[], Any], loops: int = 1) -> tuple[float, Any]:
    """The seconds that `work` takes, and what it returns."""
    start = time.perf_counter()
    for _ in range(loops):
        answer = work()
    return (time.perf_counter() - start) / loops, answer


def best_time(work: Callable[[], Any], loops: int = 1) -> tuple[float, Any]:
    time.sleep(PAUSE)
    return min((clock(work, loops) for _ in range(RUNS)), key=lambda run: run[0])


def workload(job: Job, fit: Callable[[], Search], queries: Any) -> Callable[[], list[Any]]:
    """The work to put on the clock. It returns the answer of each call it makes."""
    if job.task is Task.ONE_A_CALL:
        search = fit()
        singles = [queries[i : i + 1] for i in range(count(queries))]
        return lambda: [search(query) for query in singles]
    return lambda: [fit()(queries)]


def time_knnkit(job: Job, data: Data, options: dict[str, Any], reference: Reference) -> float:
    """knnkit's time for the job. Raises `WrongAnswerError` unless its neighbours are right."""
    model = partial(knnkit.Neighbors, metric=job.metric, n_neighbors=job.k, **options)

    def fit() -> Search:
        if job.task is Task.CLASSIFY:
            return model().fit(data.rows, data.labels).predict
        return model().fit(data.rows, data.labels if job.learns else None).kneighbors

    seconds, answers = best_time(workload(job, fit, data.queries), job.loops)
    if job.task is Task.CLASSIFY:
        answers = [model().fit(data.rows).kneighbors(data.queries)]
    distances, indices = map(np.vstack, zip(*answers, strict=True))
    reference.verify(distances, indices)
    return seconds


def predict_cost(job: Job, data: Data, options: dict[str, Any]) -> float | None:
    """The time of `predict` over that of `kneighbors`, on one fitted model."""
    if data.labels is None or job.task is Task.ONE_A_CALL:
        return None
    strategy = "mean" if data.labels.dtype.kind == "f" else "vote"
    model = knnkit.Neighbors(metric=job.metric, n_neighbors=job.k, strategy=strategy, **options)
    model.fit(data.rows, data.labels)
    searching, _ = best_time(lambda: model.kneighbors(data.queries), job.loops)
    predicting, _ = best_time(lambda: model.predict(data.queries), job.loops)
    return predicting / searching


def estimate(job: Job, fit: Callable[[], Search], queries: Any) -> float:
    """A peer's time for the whole job, judged from a part of the queries."""
    fitting, search = clock(fit)
    trial = take(queries, np.arange(0, count(queries), TRIAL_SHARE))
    work = workload(job, lambda: search, trial)
    searching, _ = clock(work)
    # Scaling up magnifies any hiccup, which could rule out the peer that is really the fastest.
    if searching < PATIENCE:
        searching, _ = best_time(work)
    return searching * TRIAL_SHARE + (0 if job.task is Task.ONE_A_CALL else fitting)


def time_peers(
    job: Job, data: Data, peers: Sequence[Peer], threads: int, reference: Reference
) -> dict[str, PeerTime]:
    """Each peer's time. The likely winners go first, so that the hopeless ones can be cut short."""
    fits = {peer.name: partial(peer.fit, job, data, threads) for peer in peers}
    estimates = {name: estimate(job, fit, data.queries) for name, fit in fits.items()}
    times = {}
    fastest = np.inf
    for name, estimated in sorted(estimates.items(), key=lambda item: item[1]):
        if estimated > max(HOPELESS * fastest, PATIENCE):
            times[name] = PeerTime(estimated, estimated=True)
            continue
        work = workload(job, fits[name], data.queries)
        time.sleep(PAUSE)
        seconds, answers = clock(work, job.loops)
        if seconds < HOPELESS * fastest:
            seconds = min(seconds, *(clock(work, job.loops)[0] for _ in range(RUNS - 1)))
        fastest = min(fastest, seconds)
        wrong = 0.0 if job.task is Task.CLASSIFY else reference.share_wrong(np.vstack(answers))
        times[name] = PeerTime(seconds, wrong=wrong)
    return times
