"""Searches work after a fork, on many threads, in joblib and after Ctrl-C, and leak nothing."""

import faulthandler
import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import pairwise

import numpy as np
import pandas as pd
import psutil
import pytest
from joblib import Parallel, delayed, parallel_config
from numpy.testing import assert_array_equal
from samples import MAKERS, OWN_MAKERS
from scipy.sparse import csr_array
from sklearn.model_selection import GridSearchCV

import knnkit
from knnkit import Neighbors, threads

N_ROWS = 600
RNG = np.random.default_rng(0)
Y = np.arange(N_ROWS) % 3
WORDS = MAKERS["strings"]["scripts"](RNG, N_ROWS)
TABLE = MAKERS["categories"]["broad"](RNG, N_ROWS)
FAMILIES = {
    "euclidean(scale='standard')": pd.DataFrame(MAKERS["vectors"]["plane"](RNG, N_ROWS)),
    "cosine": MAKERS["vectors"]["wide"](RNG, N_ROWS),
    "manhattan": csr_array(MAKERS["vectors"]["grid"](RNG, N_ROWS)),
    "haversine": OWN_MAKERS["haversine"]["globe"](RNG, N_ROWS),
    "levenshtein": WORDS,
    "jaro_winkler": WORDS,
    "tfidf": WORDS,
    "rerank(first='dice', then='osa')": WORDS,
    "jaccard": MAKERS["sets"]["many items"](RNG, N_ROWS),
    "hamming": TABLE,
    "value_difference": TABLE,
    "gower": MAKERS["mixed"]["people"](RNG, N_ROWS),
}
each_family = pytest.mark.parametrize("metric", FAMILIES)
may_fork = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def fitted(metric, n_rows=N_ROWS):
    return Neighbors(metric, n_jobs=2).fit(FAMILIES[metric][:n_rows], Y[:n_rows])


def search(model):
    return np.hstack(model.kneighbors(FAMILIES[model.metric][:40])).tobytes()


@may_fork
@each_family
def test_a_child_searches_whatever_another_thread_was_doing(metric, eager_threads):
    expected, latest, done = search(fitted(metric)), [fitted(metric)], threading.Event()

    def keep_searching():
        while not done.is_set():
            latest[0] = fitted(metric, 400).partial_fit(FAMILIES[metric][400:], Y[400:])
            search(latest[0])

    with ThreadPoolExecutor(1) as pool:
        searching = pool.submit(keep_searching)
        try:
            for _ in range(int(os.environ.get("KNNKIT_TEST_FORKS", 2))):
                if not (child := os.fork()):
                    is_right = False
                    try:
                        faulthandler.register(signal.SIGALRM, sys.__stderr__, chain=True)
                        signal.alarm(100)  # Ends a deadlock.
                        is_right = search(latest[0]) == search(fitted(metric)) == expected
                    finally:
                        os._exit(not is_right)
                assert os.waitpid(child, 0)[1] == 0
        finally:
            done.set()
        searching.result()


@each_family
def test_a_search_during_partial_fit_sees_a_whole_number_of_batches(metric, eager_threads):
    sizes = [400, 450, 460, 600]
    possible = [search(fitted(metric, size)) for size in sizes]
    model = fitted(metric, sizes[0])
    with ThreadPoolExecutor(4) as pool:
        searches = []
        for start, stop in pairwise(sizes):
            searches += [pool.submit(search, model) for _ in range(4)]
            model.partial_fit(FAMILIES[metric][start:stop], Y[start:stop])
        assert all(each.result() in possible for each in searches)
    assert search(model) == possible[-1]


@may_fork
@pytest.mark.parametrize("backend", ["loky", "threading", "multiprocessing"])
def test_joblib_workers_share_the_cores(backend, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    grid = GridSearchCV(Neighbors("levenshtein"), {"n_neighbors": [1, 5]}, cv=2)
    expected, cores = grid.fit(WORDS, Y).cv_results_["mean_test_score"], threads.count_threads(None)
    with parallel_config(backend):
        found = grid.set_params(n_jobs=2).fit(WORDS, Y).cv_results_["mean_test_score"]
        counts = Parallel(2)(delayed(threads.count_threads)(None) for _ in range(2))
    assert_array_equal(found, expected)
    assert max(counts) <= max(1, cores // 2)


@each_family
def test_nothing_is_left_behind(metric, eager_threads, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    X, path, process = FAMILIES[metric], tmp_path / "model", psutil.Process()

    def live():
        model = fitted(metric, 400).partial_fit(X[400:], Y[400:])
        model.predict(X[:40])
        for call in model.kneighbors, model.partial_fit, knnkit.load:
            with suppress(ValueError, TypeError):
                call(__file__)
        model.save(path)
        for copy in knnkit.load(path, mmap=True), pickle.loads(pickle.dumps(model)):
            search(copy)
        return weakref.ref(model._store)

    def holdings():
        stores = [live() for _ in range(2)]
        gc.collect()
        assert not any(store() for store in stores)
        return np.array([process.num_fds(), threading.active_count(), sys.getrefcount(X)])

    gc.freeze()  # So that collecting is quick.
    try:
        before = holdings()
        assert (holdings() - before <= [0, 2, 0]).all()  # Threads start only as they are needed.
    finally:
        gc.unfreeze()


def test_the_caller_does_the_work_if_no_thread_can_be_started(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threads, "_idle", [])
    monkeypatch.setattr(threading.Thread, "start", refuse)
    calls = []
    threads.interruptibly(lambda: threads.run(calls.append, range(5), 3))
    assert calls == [0, 1, 2, 3, 4]


def test_idle_threads_end(monkeypatch):
    monkeypatch.setattr(threads, "_idle", [])
    monkeypatch.setattr(threads, "IDLE_WAIT", 0.01)
    thread = threads.interruptibly(threading.current_thread)
    thread.join(60)
    assert not thread.is_alive()
    assert threads.interruptibly(threading.current_thread) is not thread


def test_ctrl_c_ends_every_call_that_would_take_hours():
    """Had one been deaf, or had the exit waited for a distance, it would not have ended."""
    script = """
import operator, os, signal, threading
import numpy as np
from knnkit import Neighbors, compare, distance, match, pairwise

slow = "damerau_levenshtein"
long, other = "abc" * 10**6, "cab" * 10**6 + "xyz" * 1000
model = Neighbors(slow, 1).fit(["a", "b" + long])
points = np.random.default_rng(0).random((300_000, 30), np.float32)
for call in [
    lambda: Neighbors("minkowski(p=1.7)", algorithm="brute").fit(points).kneighbors(),
    lambda: compare(points, points[:, 0] > 0.5, metrics=["canberra"]),
    lambda: Neighbors(operator.ne).fit([*map(str, range(300_000))]).kneighbors(),
    lambda: model.kneighbors([other]),
    lambda: match([long, other], metric=slow),
    lambda: pairwise([long], [other], slow),
    lambda: distance(long, other, slow),
]:
    try:
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        call()
    except KeyboardInterrupt:
        print(model.kneighbors(["a"])[1].item(), end="")
"""
    assert subprocess.check_output([sys.executable, "-I", "-c", script], timeout=200) == b"0" * 7
