"""Threads, batches and the choice of SIMD build."""

import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from reference import share_scored
from samples import towns
from scipy.sparse import csr_array

from knnkit import Neighbors, search, simd, threads


def level_under(cap):
    command = [sys.executable, "-I", "-c", "import knnkit.simd as s; print(s.level)"]
    return subprocess.run(
        command, env=os.environ | {"KNNKIT_SIMD": cap}, capture_output=True, text=True
    )


def test_the_environment_caps_the_simd_level():
    assert level_under("baseline").stdout.strip() == "baseline"
    assert level_under("").stdout.strip() == simd.supported[-1]
    assert "Set it to one of baseline, avx2" in level_under("sse9").stderr


def test_the_default_thread_count_respects_limits(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(threads, "_cores_in_quota", lambda: 6)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(8)), raising=False)
    assert [threads.count_threads(n) for n in (None, -1, -2, -99, 9)] == [6, 6, 5, 1, 9]
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0, 1, 2})
    assert threads.count_threads(None) == 3
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    assert threads.count_threads(None) == 2


def test_tasks_run_side_by_side_and_errors_reach_the_caller():
    together = threading.Barrier(3, timeout=30)
    assert sorted(threads.run(lambda task: together.wait(), range(3), 3)) == [0, 1, 2]

    def fail_in_a_helper(task):
        together.wait()
        if threading.current_thread() is not threading.main_thread():
            raise KeyError(task)

    with pytest.raises(KeyError):
        threads.run(fail_in_a_helper, range(3), 3)


def test_many_threads_can_search_one_new_model():
    names, _ = towns()
    expected = Neighbors().fit(names).kneighbors(names[:200])
    model = Neighbors(n_jobs=2).fit(names)
    with ThreadPoolExecutor(6) as pool:
        for found in pool.map(model.kneighbors, [names[:200]] * 6):
            assert_array_equal(found, expected)


def test_batches_shrink_when_ties_outgrow_the_budget(monkeypatch):
    monkeypatch.setattr(search, "HIT_BUDGET", 2000)
    model = Neighbors("hamming", 1).fit([(i, i) for i in range(500)])
    request = model._request([(-i, -1) for i in range(1, 41)], search.Wanted(1, ties=True))
    sizes = model._store.plan(request).run(lambda batch, hits: len(hits.groups))
    assert sum(sizes) == 40 * 500
    assert max(sizes) <= 2000


@pytest.mark.parametrize("metric", ["hamming", "euclidean", "jaccard"])
def test_repeated_rows_are_scored_once(metric):
    X = np.random.default_rng(0).integers(2, size=(50_000, 3))
    model = Neighbors(metric).fit(X, X[:, 0])
    assert share_scored(model, X[:50], ties=True) <= 8 / len(X)
    assert_array_equal(model.predict(None), X[:, 0])


def test_ctrl_c_ends_a_search_that_would_take_hours():
    """Had it been ignored, or had the threads worked on, the process would not have exited."""
    script = """
import os, signal, threading
from knnkit import Neighbors

rows = ["abc" * 2000 + str(i) for i in range(3000)]
model = Neighbors("damerau_levenshtein", 1, algorithm="brute").fit(["a", *rows])
threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    model.kneighbors([f"{i}" + "cba" * 30 for i in range(20_000)], 500)
except KeyboardInterrupt:
    print(model.kneighbors(["a"])[1])
"""
    assert subprocess.check_output([sys.executable, "-I", "-c", script], timeout=60) == b"[[0]]\n"


def test_a_model_that_was_unpickled_at_odd_addresses_searches_alike():
    X, buffers = np.random.default_rng(0).normal(size=(300, 3)), []
    model = Neighbors(scale="standard").fit(X, X[:, 0] > 0)
    data = pickle.dumps(model, 5, buffer_callback=buffers.append)
    moved = pickle.loads(data, buffers=[memoryview(b"." + bytes(each))[1:] for each in buffers])
    assert not moved.metric_.scales_.flags.aligned
    assert_array_equal(moved.predict_proba(X), model.predict_proba(X))


def test_wide_sparse_queries_are_made_dense_a_few_at_a_time(monkeypatch):
    monkeypatch.setattr(search, "DENSE_BATCH_VALUES", 300)
    model = Neighbors(n_jobs=1).fit(np.eye(100))
    plan = model._store.plan(model._request(csr_array(np.eye(100)), search.Wanted(1)))
    assert max(plan.run(lambda _, hits: hits.n_queries)) <= 3
