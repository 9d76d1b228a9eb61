"""algorithm="auto" takes the tree where it pays, and only there."""

import numpy as np
import pytest

from knnkit import Neighbors, simd
from knnkit.metrics.vectors import Cosine, Euclidean
from knnkit.metrics.vectors.tree import TreeSearch
from knnkit.search import Wanted

K = Wanted(10)


def noise(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def takes_tree(model, queries, wanted=K):
    return isinstance(model._store.plan(model._request(queries, wanted)).index, TreeSearch)


def first_job_takes_tree(X, n_queries, metric="euclidean", wanted=K, **options):
    return takes_tree(Neighbors(metric, **options).fit(X[n_queries:]), X[:n_queries], wanted)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "minkowski(p=3)", "cosine"])
def test_width_decides(metric, simd_level):
    assert first_job_takes_tree(noise(30_000, 3), 3000, metric)
    assert not first_job_takes_tree(noise(20_000, 40), 3000, metric)


def test_few_true_dimensions_among_many_columns(simd_level):
    assert first_job_takes_tree(noise(40_000, 2) @ noise(2, 32), 5000)


def test_one_huge_column_unless_it_is_scaled():
    X = noise(40_000, 32) * [1e4, *[1] * 31]
    assert first_job_takes_tree(X, 5000)
    assert not first_job_takes_tree(X, 5000, scale="range")


def test_radius():
    assert first_job_takes_tree(noise(30_000, 3), 3000, wanted=Wanted(None, 0.1))
    assert not first_job_takes_tree(noise(20_000, 40), 3000, wanted=Wanted(None, 6.0))


def test_small_jobs_build_nothing():
    assert not first_job_takes_tree(noise(30_000, 3), 1)
    assert not first_job_takes_tree(noise(110, 4), 10)


def test_a_stream_of_single_queries_ends_on_the_tree():
    X = noise(30_000, 3)
    model = Neighbors("euclidean").fit(X)
    routes = [takes_tree(model, X[row : row + 1]) for row in range(300)]
    assert routes == sorted(routes)
    assert not routes[0]
    assert routes[-1]


def test_a_tree_gives_way_to_a_screen_that_is_faster(monkeypatch):
    monkeypatch.setattr(simd, "level", simd.supported[-1])
    X = noise(40_000, 32)
    model = Neighbors("euclidean").fit(X)
    assert takes_tree(model, X[:5000], Wanted(None, 0.0))
    assert not takes_tree(model, X[:5000])
    assert model._store._indexes["auto"]._tree is None


def test_a_scan_learns_that_bytes_are_too_coarse():
    def growth(X):
        model = Neighbors("euclidean", algorithm="brute").fit(X[100:])
        search = model._store.plan(model._request(X[:100], K))
        search.run(lambda batch, hits: None)
        return model._store.plan(model._request(X[:100], K)).index.cost / search.index.cost

    X = noise(20_000, 24)
    assert growth(X) < 1.3
    assert growth(X + 1e4 * np.sign(X[:, :1])) > 2


def test_tight_clusters_take_the_tree():
    X = noise(31_000, 50) + 100 * noise(20, 50)[np.arange(31_000) % 20]
    assert first_job_takes_tree(X, 1000)


def test_a_named_algorithm_is_obeyed():
    assert first_job_takes_tree(noise(500, 40), 1, algorithm="tree")
    assert not first_job_takes_tree(noise(30_000, 3), 3000, algorithm="brute")


def test_a_tree_that_would_dwarf_the_rows_is_not_built():
    assert not first_job_takes_tree(noise(12, 70_000), 1, algorithm="tree")


@pytest.mark.parametrize("algorithm", ["brute", "tree"])
@pytest.mark.parametrize("base", [Euclidean, Cosine])
def test_scales_that_a_subclass_sets(base, algorithm):
    def nearest(scales):
        class Weighted(base):
            def fit(self, X, y=None):
                self.scales_ = scales
                return self

        return Neighbors(Weighted(), algorithm=algorithm).fit(X).kneighbors()

    X, scales = noise(2000, 3), np.array([1, 2, 4], np.float32)
    np.testing.assert_array_equal(nearest(scales), Neighbors(base()).fit(X / scales).kneighbors())
    with pytest.raises(ValueError, match="one number for each"):
        nearest(scales[:2])
    with pytest.raises(ValueError, match="above 0"):
        nearest(-scales)
