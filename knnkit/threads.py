"""Run tasks on Python threads. Unlike OpenMP's, they survive a fork and need no runtime."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from contextvars import copy_context
from functools import cache
from threading import current_thread, main_thread
from typing import TypeVar

from joblib import cpu_count

Task = TypeVar("Task")
Result = TypeVar("Result")

SIGNAL_WAIT = 0.1  # Seconds.


def count_threads(n_jobs: int | None) -> int:
    """None is every usable core; as in scikit-learn, so is -1, and -2 is all but one."""
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    usable = _cores_in_quota()
    if hasattr(os, "sched_getaffinity"):
        usable = min(usable, len(os.sched_getaffinity(0)))
    # joblib sets this in its workers, so that together they do not oversubscribe the machine.
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if limit.isdecimal() and int(limit) > 0:
        usable = min(usable, int(limit))
    return usable if n_jobs is None else max(1, usable + 1 + n_jobs)


def run(work: Callable[[Task], Result], tasks: Sequence[Task], n_threads: int) -> list[Result]:
    """Results in the order of the tasks. The caller works too, and an error stops the rest."""
    n_helpers = min(n_threads, len(tasks)) - 1
    if n_helpers <= 0:
        return [work(task) for task in tasks]
    waiting = list(enumerate(tasks))[::-1]
    results: dict[int, Result] = {}

    def drain() -> None:
        try:
            while True:
                try:
                    number, task = waiting.pop()
                except IndexError:
                    return
                results[number] = work(task)
        finally:
            waiting.clear()

    helpers = []
    try:
        # The pool refuses work once the main thread has ended; the caller then does it all.
        with suppress(RuntimeError):
            for _ in range(n_helpers):
                helpers.append(_pool().submit(drain))
        drain()
    finally:
        started = [helper for helper in helpers if not helper.cancel()]
        wait(started)
    for helper in started:
        helper.result()
    return [results[number] for number in range(len(tasks))]


def interruptibly(work: Callable[[], Result], abandon: Callable[[], None]) -> Result:
    """Run compiled work, which is deaf to Ctrl-C, while the main thread only waits for it."""
    if current_thread() is not main_thread():
        return work()
    try:
        future = _pool().submit(copy_context().run, work)
    except RuntimeError:  # The interpreter is shutting down.
        return work()
    try:
        # A signal may go to any thread, and then does not end a wait that has no time limit.
        while not wait([future], SIGNAL_WAIT).done:
            pass
    except BaseException:
        abandon()
        raise
    return future.result()


@cache
def _cores_in_quota() -> int:
    return int(cpu_count())


@cache
def _pool() -> ThreadPoolExecutor:
    # Threads start only when none is idle, so the ceiling costs nothing.
    return ThreadPoolExecutor(1024, thread_name_prefix="knnkit")


# A forked child inherits the pool, but none of its threads.
os.register_at_fork(after_in_child=_pool.cache_clear)
