"""Run tasks on Python threads. Unlike OpenMP's, they survive a fork and need no runtime."""

import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import pairwise
from multiprocessing import parent_process
from multiprocessing.dummy import DummyProcess
from queue import Empty, SimpleQueue
from threading import Lock, Thread, current_thread, main_thread
from threading import enumerate as all_threads
from typing import Any, TypeVar

from joblib import cpu_count
from joblib.parallel import get_active_backend

Task = TypeVar("Task")
Result = TypeVar("Result")

SIGNAL_WAIT = 0.1  # Seconds.
IDLE_WAIT = 30.0  # Seconds without work, after which a thread ends.

_idle: list["SimpleQueue[_Errand]"] = []  # The inboxes of the threads that have nothing to do.
_stops = ContextVar[Sequence[bool]]("stops", default=())  # Gains an entry at Ctrl-C.

# A forked child inherits the inboxes, but none of their threads.
os.register_at_fork(after_in_child=_idle.clear)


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
    elif parent_process() and _is_in_joblib():  # But its "multiprocessing" backend does not,
        usable = max(1, usable // _count_sibling_processes(os.getpid()))
    if isinstance(current_thread(), DummyProcess) and _is_in_joblib():  # and "threading" cannot.
        usable = max(1, usable // sum(isinstance(each, DummyProcess) for each in all_threads()))
    return usable if n_jobs is None else max(1, usable + 1 + n_jobs)


def shares(count: int, n_shares: int) -> list[tuple[int, int]]:
    """Where each of so many nearly equal runs starts and stops."""
    return list(pairwise(count * share // n_shares for share in range(n_shares + 1)))


def run(work: Callable[[Task], Result], tasks: Sequence[Task], n_threads: int) -> list[Result]:
    """Results in the order of the tasks. The caller works too, and an error stops the rest."""
    if len(tasks) == 1:
        return [work(tasks[0])]
    n_helpers, stops = min(n_threads, len(tasks)) - 1, _stops.get()
    waiting = list(enumerate(tasks))[::-1]
    results: dict[int, Result] = {}

    def drain() -> None:
        try:
            while not stops:
                try:
                    number, task = waiting.pop()
                except IndexError:
                    return
                results[number] = work(task)
            raise InterruptedError
        finally:
            waiting.clear()

    helpers: list[_Errand] = []
    try:
        while len(helpers) < n_helpers and waiting and (helper := _Errand(drain)).send():
            helpers.append(helper)
        drain()
    except Exception:  # Ctrl-C does not wait.
        _finish(helpers)
        raise
    finally:
        waiting.clear()
    for helper in _finish(helpers):
        helper.result()
    return [results[number] for number in range(len(tasks))]


def interruptibly(work: Callable[[], Result], abandon: Callable[[], None] | None = None) -> Result:
    """Do compiled work, which is deaf to Ctrl-C, while the main thread only waits for it.

    After Ctrl-C, any `run` within the work starts no more tasks, and `abandon` may end it sooner.
    """
    if current_thread() is not main_thread():
        return work()
    stops: list[bool] = []

    def watched() -> Result:
        _stops.set(stops)
        return work()

    errand = _Errand(watched)
    try:
        if is_sent := errand.send():
            errand.wait()
    except BaseException:
        stops.append(True)
        if abandon:
            abandon()
        raise
    return errand.result() if is_sent else work()


class _Errand:
    """A call for another thread to make, unless it is withdrawn first.

    The threads are daemons, unlike those of `concurrent.futures`, so that work which has been
    abandoned in the middle of one long distance does not keep the process from ending.
    """

    def __init__(self, work: Callable[[], Any]) -> None:
        self._work: Any = work
        self._context, self._claim, self._unfinished = copy_context(), Lock(), Lock()
        self._unfinished.acquire()
        self._value: Any = None
        self._error: BaseException | None = None

    def send(self) -> bool:
        """False if the system has no thread to give, or the interpreter is shutting down."""
        if sys.is_finalizing():
            return False
        try:
            self._inbox = _idle.pop()
        except IndexError:
            self._inbox = SimpleQueue()
            try:
                Thread(target=_serve, args=[self._inbox], name="knnkit", daemon=True).start()
            except RuntimeError:
                return False
        self._inbox.put(self)
        return True

    def withdraw(self) -> bool:
        if is_withdrawn := self._claim.acquire(blocking=False):
            self._work = None
            _idle.append(self._inbox)
        return is_withdrawn

    def perform(self) -> None:
        if self._claim.acquire(blocking=False):
            try:
                self._value = self._context.run(self._work)
            except BaseException as error:
                self._error = error
            self._work = None
            _idle.append(self._inbox)  # First, so that the caller's next errand finds this thread.
            self._unfinished.release()

    def wait(self) -> None:
        # A signal may go to any thread, and then does not end a wait that has no time limit.
        while not self._unfinished.acquire(timeout=SIGNAL_WAIT):
            pass

    def result(self) -> Any:
        try:
            if self._error is not None:
                raise self._error
            return self._value
        finally:
            self._error = None  # Its traceback refers to this errand.


def _finish(helpers: list[_Errand]) -> list[_Errand]:
    """Wait for those that have started, and return them."""
    started = [helper for helper in helpers if not helper.withdraw()]
    for helper in started:
        helper.wait()
    return started


def _serve(inbox: "SimpleQueue[_Errand]") -> None:
    while True:
        try:
            inbox.get(timeout=IDLE_WAIT).perform()
        except Empty:
            with suppress(ValueError):  # It has just been taken, and an errand is on its way.
                _idle.remove(inbox)
                return


def _is_in_joblib() -> bool:
    return bool(get_active_backend()[0].nesting_level)


@cache
def _count_sibling_processes(pid: int) -> int:
    """The workers of a pool are the children of one parent that run the same program."""
    import psutil

    count, own = 0, psutil.Process(pid)
    for process in psutil.Process(own.ppid()).children():
        with suppress(psutil.Error):
            count += process.cmdline()[:3] == own.cmdline()[:3]
    return max(1, count)


@cache
def _cores_in_quota() -> int:
    return int(cpu_count())
