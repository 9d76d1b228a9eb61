"""A result that cannot fit is refused with its size, and one that can is made in place."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

from knnkit import Neighbors, hits, match, memory, pairwise, search, store

ROWS = np.random.default_rng(0).random((2000, 2))


@pytest.fixture
def small_machine(monkeypatch):
    """4 MB are free, and batches are in proportion."""
    monkeypatch.setattr(memory, "SMALL", 200_000)
    monkeypatch.setattr(memory, "available", lambda: 4_000_000)
    for module in hits, search, store:
        monkeypatch.setattr(module, "HIT_BUDGET", 5000)


def test_terabytes_are_refused_on_this_machine():
    X = np.arange(3_000_000, dtype=np.float32)[:, None]
    with pytest.raises(MemoryError, match=r"3,000,000 x 3,000,000 distances would take 72\.0 TB"):
        pairwise(X)
    with pytest.raises(ValueError, match=r"would take 48\.0 TB, but only .* is available"):
        Neighbors().fit(X).kneighbors(X, 1_000_000)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda model: pairwise(ROWS, ROWS[:1000]), "2,000 x 1,000 distances would take 16 MB"),
        (lambda model: model.kneighbors(ROWS, 500), "500 neighbours .* 2,000 queries .* 16 MB"),
        (lambda model: model.kneighbors(None, 500), "500 neighbours .* 2,000 queries .* 16 MB"),
        (lambda model: model.kneighbors_graph(ROWS, 500), "would take 16 MB"),
        (lambda model: model.radius_neighbors(ROWS, np.inf), "would take 64 MB"),
        (lambda model: model.radius_neighbors(ROWS, 2), "About 2,000 neighbours .* 64 MB"),
        (lambda model: model.radius_neighbors(None, 2), "About 2,000 neighbours .* 64 MB"),
        (lambda model: match(ROWS, n_neighbors=None, radius=2, n_jobs=1), "would take 64 MB"),
        (lambda model: model.predict_proba(ROWS), "2,000 classes .* 2,000 queries .* 32 MB"),
    ],
)
def test_refused_before_much_is_held(small_machine, call, message):
    model = Neighbors(strategy="vote", n_jobs=1).fit(ROWS, np.arange(2000))
    tracemalloc.start()
    with pytest.raises(memory.TooLarge, match=message):
        call(model)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2_000_000


def test_a_graph_or_a_table_needs_room_beside_the_neighbours(small_machine, monkeypatch):
    with pytest.raises(memory.TooLarge, match="A table of 200,000 matches"):
        match(ROWS, n_neighbors=99)
    free = iter([4_000_000, 800_000])
    monkeypatch.setattr(memory, "available", lambda: next(free))
    with pytest.raises(memory.TooLarge, match="A graph of 200,000 edges"):
        Neighbors().fit(ROWS).kneighbors_graph(ROWS, 100)


def test_repeats_count_in_full(small_machine):
    X = np.zeros((2000, 2))
    for queries in X, None:
        with pytest.raises(memory.TooLarge, match="would take 64 MB"):
            Neighbors().fit(X).radius_neighbors(queries, 1)


def test_a_grown_model_refuses_too(small_machine, monkeypatch):
    rows = np.tile(ROWS, (10, 1)) + np.arange(20_000)[:, None] / 1e6
    for call in lambda m: m.kneighbors(ROWS[:99], 9999), lambda m: m.radius_neighbors(ROWS[:99], 2):
        with pytest.raises(memory.TooLarge):
            call(Neighbors().fit(rows).partial_fit(ROWS[:300]))


def test_dense_first_queries_do_not_condemn_the_rest(small_machine):
    queries = np.vstack([ROWS[:20], ROWS + 10])
    found = Neighbors(n_jobs=1).fit(ROWS).radius_neighbors(queries, 2, return_distance=False)
    assert [len(each) for each in found] == [2000] * 20 + [0] * 2000


def test_what_the_sample_misses_is_refused_as_it_grows(small_machine, monkeypatch):
    monkeypatch.setattr(memory, "available", lambda: 2_000_000)
    queries = np.vstack([ROWS[:100], np.tile(ROWS, (20, 1)) + 10])
    with pytest.raises(memory.TooLarge, match="found so far"):
        Neighbors(n_jobs=1).fit(ROWS).radius_neighbors(queries, 2)


@pytest.mark.parametrize("rows", [ROWS, ROWS.round(1)], ids=["distinct", "repeats"])
@pytest.mark.parametrize("queries", [ROWS[::-1].copy(), None], ids=["queries", "stored"])
def test_a_large_result_is_written_in_place(rows, queries, request, eager_threads):
    model = Neighbors(n_neighbors=100, n_jobs=2).fit(rows)
    expected = model.kneighbors(queries)
    request.getfixturevalue("small_machine")
    tracemalloc.start()
    found = model.kneighbors(queries)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_equal(found, expected)
    assert peak < 1.7 * sum(each.nbytes for each in found)


def test_a_prediction_from_every_row_holds_only_batches(small_machine):
    model = Neighbors(n_neighbors=None, radius=2, strategy="mean", n_jobs=1).fit(ROWS, ROWS[:, 0])
    tracemalloc.start()
    found = model.predict(ROWS)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(found, ROWS[:, 0].mean())
    assert peak < 3_000_000  # All the hits are 64 MB, and a screen's own room is about one.


@pytest.mark.parametrize(
    "files, room",
    [
        (
            {
                "proc/self/cgroup": "0::/pod/box\n",
                "sys/fs/cgroup/pod/box/memory.max": "max\n",
                "sys/fs/cgroup/pod/memory.max": "9000\n",
                "sys/fs/cgroup/pod/memory.current": "8000\n",
                "sys/fs/cgroup/pod/memory.stat": "anon 7500\ninactive_file 300\nactive_file 200\n",
            },
            1500,
        ),
        (
            {
                "proc/self/cgroup": "5:cpu,cpuacct:/docker/1\n4:memory:/docker/1\n0::/\n",
                "sys/fs/cgroup/memory/memory.limit_in_bytes": "9000\n",
                "sys/fs/cgroup/memory/memory.usage_in_bytes": "5000\n",
                "sys/fs/cgroup/memory/memory.stat": "inactive_file 1\ntotal_inactive_file 70\n",
            },
            4070,
        ),
    ],
    ids=["version 2", "version 1"],
)
def test_a_containers_limit_counts(files, room, tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "ROOT", tmp_path)
    assert memory.available() > 10**7
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert memory.available() == room


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces this limit.")
def test_a_limit_on_the_address_space_counts():
    code = (
        "import resource; from knnkit import memory;"
        "resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9)); print(memory.available())"
    )
    assert 0 < int(subprocess.check_output([sys.executable, "-c", code])) < 10**9
