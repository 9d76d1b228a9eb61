"""ShardedNeighbors on worker processes gives the answers of one machine."""

import os
from contextlib import suppress

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster, futures_of
from samples import MAKERS, words
from sharded import as_array, as_bag, as_frame, assert_same, fit_both, people

from knnkit import Metric, Neighbors, Strategy, register_metric
from knnkit.dask import ShardedNeighbors


@pytest.fixture(scope="module")
def client():
    """It is not the default client, so only work that is given it can reach it."""
    options = {"n_workers": 2, "threads_per_worker": 1, "processes": True, "host": "127.0.0.1"}
    # Even without a dashboard, the scheduler would claim port 8787 for its status pages.
    ports = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        dask.config.set({"distributed.worker.profile.enabled": False}),
        LocalCluster(**options, **ports, silence_logs=50) as workers,
        Client(workers, set_as_default=False) as client,
    ):
        yield client


def case(kind, rng, n=150):
    """Rows, those rows in uneven partitions, and queries."""
    if kind == "mixed":
        X, queries = people(rng, n), people(rng, 20)
        return X, as_frame(X), queries
    family, name = {
        "vectors": ("vectors", "grid"),
        "strings": ("strings", "short"),
        "sets": ("sets", "few items"),
    }[kind]
    X, queries = MAKERS[family][name](rng, n), MAKERS[family][name](rng, 20)
    return X, (as_array if kind == "vectors" else as_bag)(X), queries


KINDS = ["vectors", "strings", "sets", "mixed"]


@pytest.mark.parametrize("kind", KINDS)
def test_answers_are_those_of_one_machine(client, kind):
    rng = np.random.default_rng(0)
    X, parts, queries = case(kind, rng)
    y = np.array(["a", "b", "c"])[rng.integers(3, size=len(X))]
    template = Neighbors(n_neighbors=7, scale="standard" if kind == "vectors" else None)
    one, sharded = fit_both(template, X, parts, y, da.from_array(y, chunks=37), client)
    assert_same(one, sharded, queries)
    assert_same(one, sharded, None)


def test_rows_stay_on_the_workers(client):
    X = np.random.default_rng(0).random((4000, 4))
    model = ShardedNeighbors(Neighbors(), client).fit(da.from_array(X, chunks=(500, 2)))
    shards = futures_of(model._cluster.shards)
    assert len(shards) == 8
    assert len(model._cluster.stand_in) < 50
    pids = client.run(os.getpid)
    holders = {worker for workers in client.who_has(shards).values() for worker in workers}
    assert holders and os.getpid() not in {pids[worker] for worker in holders}


@pytest.mark.parametrize("kind", KINDS)
def test_dask_queries_give_lazy_arrays(client, kind):
    rng = np.random.default_rng(1)
    X, parts, queries = case(kind, rng, 60)
    y = rng.integers(3, size=len(X))
    one, sharded = fit_both(Neighbors(), X, parts, y, y, client)
    lazy = {"vectors": as_array, "mixed": as_frame}.get(kind, as_bag)(queries, [0, 7, 7, 20])
    results = [*sharded.kneighbors(lazy), sharded.predict(lazy), sharded.predict_proba(lazy)]
    assert all(isinstance(each, da.Array) for each in results)
    expected = [*one.kneighbors(queries), one.predict(queries), one.predict_proba(queries)]
    for found, result, right in zip(
        client.compute(results, sync=True), results, expected, strict=True
    ):
        assert found.dtype == result.dtype == right.dtype
        np.testing.assert_allclose(found, right, rtol=1e-12)


def test_the_current_client_is_used(client):
    with client.as_current():
        model = ShardedNeighbors(Neighbors(n_neighbors=1)).fit(as_bag(["a", "bb"], [0, 1, 2]))
    assert len(futures_of(model._cluster.shards)) == 2
    assert model.kneighbors(["b"])[1].tolist() == [[0]]


def test_plugins_reach_the_workers(client):
    here = os.getpid()

    @register_metric("length_gap")
    def length_gap(a, b):
        return abs(len(a) - len(b)) + (os.getpid() == here) / 2

    @register_metric("squared")
    class Squared(Metric):
        def pairwise(self, queries, rows):
            return ((queries[:, None] - rows[None]) ** 2).sum(axis=2)

    class Largest(Strategy):
        def predict(self, neighbors):
            return [targets.max() for targets, _ in neighbors]

    rng = np.random.default_rng(2)
    X = words(rng, 40, "ab", 9)
    model = ShardedNeighbors(Neighbors("length_gap"), client).fit(as_bag(X))
    distances, indices = Neighbors("length_gap").fit(X).kneighbors(X[:5])
    np.testing.assert_equal(model.kneighbors(X[:5]), (distances - 0.5, indices))

    X, y = rng.integers(4, size=(40, 2)), rng.random(40)
    template = Neighbors("squared", strategy=Largest(), weights=lambda d: 1 / (1 + d))
    assert_same(*fit_both(template, X, as_array(X), y, y, client), X[:9])


def test_a_plugins_exception_reaches_the_caller(client):
    def broken(a, b):
        raise ZeroDivisionError("mine")

    model = ShardedNeighbors(Neighbors(broken, 1), client).fit(as_bag(["a", "b"], [0, 1, 2]))
    with pytest.raises(ZeroDivisionError, match="mine"):
        model.kneighbors(["c"])


def test_answers_survive_a_worker_that_is_killed_in_mid_search(client, tmp_path):
    """One search, over all four kinds of record, in which a worker ends its own process."""
    here, rng, expected, results = os.getpid(), np.random.default_rng(3), [], []
    for kind in KINDS:
        X, parts, queries = case(kind, rng, 80)
        y = rng.integers(3, size=len(X))
        one, sharded = fit_both(Neighbors(), X, parts, y, y, client)
        lazy = {"vectors": as_array, "mixed": as_frame}.get(kind, as_bag)(queries, [0, 9, 20])
        results += [*sharded.kneighbors(lazy), sharded.predict(lazy)]
        expected += [*one.kneighbors(queries), one.predict(queries)]

    def install():
        """The first worker to finish searching its third shard dies before it hands that in."""
        from knnkit.store import Store

        search, calls = Store.search, []

        def search_and_die(*arguments):
            found = search(*arguments)
            calls.append(None)
            if len(calls) == 3 and os.getpid() != here:
                with suppress(FileExistsError):
                    with open(tmp_path / "victim", "x") as file:
                        file.write(str(os.getpid()))
                    os.kill(os.getpid(), 9)
            return found

        Store.search = search_and_die

    client.wait_for_workers(2)
    before = client.run(os.getpid)
    client.run(install)
    np.testing.assert_equal(client.compute(results, sync=True), expected)
    client.wait_for_workers(2)
    victim = int((tmp_path / "victim").read_text())
    assert victim in before.values() and victim not in client.run(os.getpid).values()
