"""The k-d tree finds what sorting every distance finds, and scores few rows to do it."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from knnkit import Neighbors, pairwise
from knnkit.metrics import Minkowski
from knnkit.metrics.vectors import tree
from knnkit.registry import make_metric
from knnkit.search import Wanted

NORMS = ["euclidean", "manhattan", "chebyshev", *(f"minkowski(p={p})" for p in (0.5, 1.5, 3, 20))]
METRICS = [*NORMS, "sqeuclidean", "cosine"]
N_QUERIES = 20


def noise(n_rows, n_columns):
    return np.random.default_rng(n_columns).normal(size=(n_rows + N_QUERIES, n_columns))


def chance(X, share):
    """A mask that spares the queries."""
    mask = np.random.default_rng(1).random(X.shape) < share
    mask[-N_QUERIES:] = False
    return mask


# Each turns noise into stored rows followed by queries.
PRUNABLE = {
    "noise": lambda X: X,
    "float32": lambda X: X.astype(np.float32),
    "whole numbers": lambda X: np.round(X * 8),
    "repeats": lambda X: np.where(chance(X[:, :1], 0.3), X[0], X),
    "constant column": lambda X: np.c_[X, np.full(len(X), 1e30)],
    "sorted": lambda X: np.r_[np.sort(X[:-N_QUERIES], axis=0), X[-N_QUERIES:, :1] + X[0] / 99],
    "two offsets": lambda X: X + 1e12 * (np.arange(len(X)) % 2)[:, None],
    "outliers": lambda X: np.where(chance(X, 0.01), 1e200, X),
    "largest float": lambda X: np.where(chance(X, 0.002), np.finfo(float).max, X),
    "huge column": lambda X: X * [1, 1e9, 1],
    "near 1e200": lambda X: X * 1e200,
    "near 1e-200": lambda X: X * 1e-200,
}
AWKWARD = {
    "overflow": lambda X: X * 3e307,
    "subnormal": lambda X: X * 1e-320,
    "all sizes of row": lambda X: X * 10.0 ** (60 * X[:, :1]),
    "all sizes of cell": lambda X: X * 10.0 ** (20 * X[::-1]),
    "mostly zeros": lambda X: X * (X > 1),
    "far queries": lambda X: np.where(chance(X, 1), X, X * 1e25),
    "one direction": lambda X: X[:, :1] * X[0] + X * 1e-9,
}


@pytest.fixture(autouse=True)
def small_cells(monkeypatch):
    """So that a few thousand rows make several cells."""
    monkeypatch.setattr(tree, "CELL_ROWS", 1024)


def check(metric, X, ks=(1, 10, 150), **options):
    rows, queries = X[:-N_QUERIES], X[-N_QUERIES:]
    matrix = pairwise(queries, rows, metric)
    order = matrix.argsort(axis=1, kind="stable")
    ranked = np.take_along_axis(matrix, order, axis=1)
    model = Neighbors(metric, algorithm="tree", **options).fit(rows)
    for k in ks:
        distances, indices = model.kneighbors(queries, k)
        assert_array_equal(indices, order[:, :k])
        assert_array_equal(distances, ranked[:, :k])
    radius = np.sort(ranked[:, ks[-1] // 2])[N_QUERIES // 2]
    for query, found in enumerate(model.radius_neighbors(queries, radius)[1]):
        assert_array_equal(found, order[query, ranked[query] <= radius])
    return model


def scored_per_query(model, queries, wanted):
    search = model._store.plan(model._request(queries, wanted))
    search.run(lambda batch, hits: None)
    return search.n_scored / len(queries)


@pytest.mark.parametrize("spoil", PRUNABLE)
def test_awkward_data_cost_neither_exactness_nor_pruning(spoil):
    X = PRUNABLE[spoil](noise(2500, 3))
    for metric in METRICS:
        model = check(metric, X)
        if metric in NORMS:
            assert scored_per_query(model, X[-N_QUERIES:], Wanted(10)) < 60, metric


@pytest.mark.parametrize("spoil", AWKWARD)
def test_exact_where_bounds_say_little(spoil):
    for metric in METRICS:
        check(metric, AWKWARD[spoil](noise(1100, 3)))


@pytest.mark.parametrize("n_columns", [1, 2, 5, 8, 9, 33])
def test_every_build_at_every_width(n_columns, simd_level):
    for metric in ("euclidean", "manhattan", "chebyshev", "minkowski(p=2.5)", "cosine"):
        check(metric, noise(1100, n_columns).astype(np.float32), ks=(1, 10, 40))


@pytest.mark.parametrize("n_rows", [1, 2, 63, 64, 65, 1023, 1024, 20_000])
def test_every_size(n_rows):
    check("euclidean", noise(n_rows, 2), ks=(1, min(n_rows, 700)), n_jobs=3)


@pytest.mark.parametrize("scale", ["standard", "range"])
@pytest.mark.parametrize("metric", ["euclidean", "minkowski(p=0.5)", "cosine"])
def test_scaled_columns(metric, scale):
    X = noise(2500, 4) * [1e-200, 1, 1e200, 5] + [0, 1e6, 0, 0]
    rows, queries = X[:-N_QUERIES], X[-N_QUERIES:]
    model = Neighbors(make_metric(metric, scale=scale), 10, algorithm="tree").fit(rows)
    matrix = np.empty((N_QUERIES, len(rows)))
    model._store.scorer(model._store.records.read_queries(queries)).fill(matrix)
    assert_array_equal(model.kneighbors(queries)[1], matrix.argsort(kind="stable")[:, :10])
    assert scored_per_query(model, queries, Wanted(10)) < 60


@pytest.mark.parametrize("p", [0.01, 0.1, 0.9, 4, 7.5, 8, 8.5, 1000])
def test_any_order(p):
    check(Minkowski(p), noise(1100, 4))


def test_many_queries_each_get_a_row_once():
    """Enough that some guesses are too low, and a second walk has to complete the first."""
    X = noise(4000, 2)
    matrix = pairwise(X[:1500] + 0.01, X)
    indices = Neighbors("euclidean", 3, algorithm="tree").fit(X).kneighbors(X[:1500] + 0.01)[1]
    assert_array_equal(indices, matrix.argsort(kind="stable")[:, :3])


def test_more_ties_than_a_shortlist_holds():
    corners = (np.arange(2048)[:, None] >> np.arange(11) & 1).astype(float)
    model = Neighbors("chebyshev", 5, algorithm="tree").fit(corners, np.arange(2048) % 4 == 0)
    centre = np.full((1, 11), 0.5)
    assert_array_equal(model.kneighbors(centre)[1], [range(5)])
    assert_array_equal(model.predict_proba(centre), [[0.75, 0.25]])


@pytest.mark.parametrize("n_columns", [2, 8, 64])
def test_memory_of_a_fitted_model(n_columns, monkeypatch):
    monkeypatch.undo()
    X = noise(20_000, n_columns).astype(np.float32)
    Neighbors("euclidean", algorithm="tree").fit(X[:99]).kneighbors(X[:1])  # Load the kernels.
    tracemalloc.start()
    model = Neighbors("euclidean", algorithm="tree").fit(X)
    model.kneighbors(X[:1])
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert X.nbytes < held < 1.5 * X.nbytes + 24 * len(X)


def test_each_stored_row_among_the_others():
    X = np.round(noise(1500, 3) * 30)
    matrix = pairwise(X)
    np.fill_diagonal(matrix, np.inf)
    indices = Neighbors("euclidean", 4, algorithm="tree").fit(X).kneighbors()[1]
    assert_array_equal(indices, matrix.argsort(kind="stable")[:, :4])
