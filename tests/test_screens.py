"""The screens discard most rows, and never one that scoring every row would have kept."""

import numpy as np
import pytest
from reference import share_scored

from knnkit import Neighbors, distance, pairwise
from knnkit.metrics.vectors.costs import Costs
from knnkit.search import Wanted

BYTE_METRICS = ["euclidean", "cosine", "manhattan", "chebyshev"]
METRICS = [
    *BYTE_METRICS,
    "sqeuclidean",
    "correlation",
    "mahalanobis",
    "braycurtis",
    *(f"minkowski(p={p})" for p in (0.5, 1.5, 3, 20, 100)),
]
N_QUERIES = 20


def noise(n_rows, n_columns, seed=0):
    return np.random.default_rng(seed).normal(size=(n_rows + N_QUERIES, n_columns))


def times(values, where, factor):
    values[where] *= factor
    return values


def plus(values, where, offset):
    values[where] += offset
    return values


STORED, QUERIES = np.s_[:-N_QUERIES], np.s_[-N_QUERIES:]

# Each turns noise into stored rows followed by queries.
SCREENABLE = {
    "noise": lambda X: X,
    "float32": lambda X: X.astype(np.float32),
    "offset": lambda X: X + 1e6,
    "huge": lambda X: X * 1e150,
    "tiny": lambda X: X * 1e-140,
    "outliers": lambda X: times(X, np.s_[:-N_QUERIES:97], 1e30),
    "wide column": lambda X: times(X, np.s_[:, 1], 300),
    "blank columns": lambda X: np.c_[X, times(noise(len(X) - N_QUERIES, 9), STORED, 0)],
    "sorted": lambda X: np.r_[np.sort(X[STORED], axis=0), X[QUERIES] / 9 + X[QUERIES, :1]],
    "far queries": lambda X: plus(X, QUERIES, 50),
}
AWKWARD = {
    "overflow": lambda X: X * 3e307,
    "near 1e200": lambda X: X * 1e200,
    "near 1e-200": lambda X: X * 1e-200,
    "subnormal": lambda X: X * 1e-320,
    "all sizes of row": lambda X: X * 10.0 ** (60 * X[:, :1]),
    "all sizes of column": lambda X: X * 10.0 ** (9 * X[0]),
    "heavy tails": lambda X: X / X[::-1],
    "whole numbers": np.round,
    "signs": np.sign,
    "positive": np.exp,
    "positive, of all sizes": lambda X: np.exp(X + 150 * X[:, :1]),
    "nearly blank": lambda X: np.c_[X, np.tile(X[:, :1] * (X[:, :1] > 2.3), 9)],
    "mostly zero": lambda X: X * (X > 2),
    "tight clusters": lambda X: X + 1e4 * np.sign(X[:, :1]),
    "last bits": lambda X: np.sign(X[:, :1]) + X * 1e-7,
    "farther queries": lambda X: times(X, QUERIES, 10.0 ** np.arange(N_QUERIES)[:, None]),
}


@pytest.fixture
def always_screen(monkeypatch):
    monkeypatch.setattr(Costs, "plain", lambda *_: 1e15)


def split(values):
    return values[STORED], values[QUERIES]


def fitted(rows, metric, **options):
    return Neighbors(metric=metric, algorithm="brute", **options).fit(rows)


def distances_of(model, queries):
    matrix = np.empty((len(queries), model.n_samples_fit_))
    model._store.scorer(model._store.records.read_queries(queries)).fill(matrix)
    return matrix


def assert_nearest(model, queries, matrix, k):
    distances, indices = model.kneighbors(queries, k)
    expected = matrix.argsort(axis=1, kind="stable")[:, :k]
    assert np.array_equal(indices, expected)
    assert np.array_equal(distances, np.take_along_axis(matrix, expected, axis=1))


@pytest.mark.parametrize("metric", METRICS)
def test_results_are_those_of_scoring_every_row(metric, simd_level, always_screen):
    for seed, make in enumerate((SCREENABLE | AWKWARD).values()):
        rows, queries = split(make(noise(333, (3, 7, 21, 70)[seed % 4], seed)))
        assert_nearest(fitted(rows, metric), queries, pairwise(queries, rows, metric), 7)


@pytest.mark.parametrize("metric", METRICS)
def test_a_row_exactly_at_the_radius_is_found(metric, simd_level, always_screen):
    # In few columns, the coding errors can line up with the gap, and the bounds are then tight.
    for n_columns in (1, 2, 5):
        values = noise(300, n_columns) ** 3
        rows, queries = split(np.abs(values) if metric == "braycurtis" else values)
        model = fitted(rows, metric)
        queries = np.r_[queries[:4], queries[:4] * 30]
        for query, distances in zip(queries, pairwise(queries, rows, metric), strict=True):
            for radius in np.sort(distances)[[0, 3, 30, 200]]:
                found = model.radius_neighbors([query], radius, return_distance=False)[0]
                assert np.array_equal(np.sort(found), np.flatnonzero(distances <= radius))


@pytest.mark.parametrize("metric", BYTE_METRICS)
def test_long_rows_of_extreme_codes_overflow_no_total(metric, simd_level, always_screen):
    rows, queries = split(np.sign(noise(150, 1)) + noise(150, 1100) / 100)
    assert_nearest(fitted(rows, metric), queries, pairwise(queries, rows, metric), 3)


@pytest.mark.parametrize("scale", ["standard", "range"])
@pytest.mark.parametrize("metric", [*BYTE_METRICS, "minkowski(p=3)"])
def test_scaled_columns(metric, scale, always_screen):
    rows, queries = split((noise(3000, 9) + 5) * 10.0 ** np.arange(-80, 100, 20))
    model = fitted(rows, metric, scale=scale)
    assert_nearest(model, queries, distances_of(model, queries), 5)
    assert share_scored(model, queries) < 0.05


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation", "braycurtis"])
@pytest.mark.parametrize(("n_rows", "n_columns"), [(301, 5), (43, 37), (150, 600)])
def test_a_matrix_in_blocks_has_the_bits_of_single_pairs(metric, n_rows, n_columns, simd_level):
    rows, queries = split(noise(n_rows, n_columns).astype(np.float32))
    rows[7], rows[8] = 0, queries[0]
    matrix = pairwise(queries, rows, metric)
    assert matrix[0].tolist() == [distance(queries[0], row, metric) for row in rows]
    assert matrix[:, -1].tolist() == [distance(query, rows[-1], metric) for query in queries]


@pytest.mark.parametrize("n_queries", [1, 5, N_QUERIES])
@pytest.mark.parametrize("k", [1, 40, 1500])
def test_threads_share_rows_or_queries(k, n_queries, always_screen, eager_threads):
    rows, queries = split(noise(5000, 10))
    queries = queries[:n_queries]
    assert_nearest(fitted(rows, "euclidean", n_jobs=3), queries, pairwise(queries, rows), k)


@pytest.mark.parametrize("metric", ["euclidean", "minkowski(p=3)"])
def test_a_guess_that_is_too_low_is_made_good(metric, always_screen):
    rows, queries = split(noise(4000, 6))
    model = fitted(rows, metric)
    sampled = model._store.plan(model._request(queries, Wanted(1))).index.screen.sample_rows
    rows[sampled[:15]] = queries[0] + rows[:15] / 100
    assert_nearest(fitted(rows, metric), queries, pairwise(queries, rows, metric), 20)


def test_every_row_tied_at_place_k_has_its_share(always_screen):
    rows, queries = split(np.round(noise(3000, 8)))
    labels = np.arange(len(rows)) % 3
    model = Neighbors(n_neighbors=1, algorithm="brute").fit(rows, labels)
    matrix = pairwise(queries, rows)
    tied = matrix == matrix.min(axis=1, keepdims=True)
    shares = tied @ np.eye(3)[labels] / tied.sum(axis=1, keepdims=True)
    assert np.allclose(model.predict_proba(queries), shares)


@pytest.mark.parametrize("kind", SCREENABLE)
@pytest.mark.parametrize("metric", [*BYTE_METRICS, "minkowski(p=3)", "minkowski(p=1.5)"])
def test_few_rows_are_scored(metric, kind, always_screen):
    rows, queries = split(SCREENABLE[kind](noise(30_000, 24)))
    assert share_scored(fitted(rows, metric), queries) < 0.1


@pytest.mark.parametrize("scale", [None, "range"])
def test_braycurtis_is_screened_by_gaps_and_masses(scale, simd_level, always_screen):
    rows, queries = split(np.exp(noise(10_000, 24)))
    model = fitted(rows, "braycurtis", scale=scale)
    assert_nearest(model, queries, distances_of(model, queries), 5)
    assert share_scored(model, queries) < 0.03


@pytest.mark.parametrize("metric", BYTE_METRICS)
def test_floats_take_over_where_bytes_are_too_coarse(
    metric, always_screen, simd_level, monkeypatch
):
    rows, queries = split(AWKWARD["tight clusters"](noise(40_000, 24)))
    share = share_scored(fitted(rows, metric), queries)
    monkeypatch.setattr(Costs, "patience", lambda *_: (1e15, 1e15))
    # Narrow vectors make floats dearer, so bytes are given up later.
    limit = 0.6 if simd_level == "baseline" else 0.1
    assert share < limit * share_scored(fitted(rows, metric), queries)


def test_one_query_packs_nothing_but_a_stream_of_them_does():
    rows, queries = split(noise(20_000, 32))
    model = fitted(rows, "euclidean")
    shares = [share_scored(model, query[None]) for query in queries]
    assert shares[0] == 1
    assert shares[-1] < 0.05


@pytest.mark.parametrize("n_columns", [1, 2, 5, 9, 17, 200])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "minkowski(p=3)"])
def test_tiles_take_half_the_vectors_and_24_bytes_a_row_at_most(metric, n_columns, always_screen):
    rows, queries = split((noise(4096, n_columns) * 1.3 ** np.arange(n_columns)).astype("f"))
    model = fitted(times(rows, np.s_[:, -2:], 100), metric)
    screen = model._store.plan(model._request(queries, Wanted(1))).index.screen
    held = screen.tiles.nbytes + screen.sample.nbytes + screen.sample_rows.nbytes
    assert held <= rows.nbytes / 2 + 24 * len(rows)
