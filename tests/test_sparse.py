"""Sparse vectors give, bit for bit, what their dense forms do."""

import pickle

import numpy as np
import pytest
from reference import share_scored
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from knnkit import Neighbors, pairwise, simd
from knnkit.hits import Hits
from knnkit.search import Wanted

INDEXED = ["euclidean", "sqeuclidean", "manhattan", "cosine", "minkowski(p=2.7)"]
METRICS = [*INDEXED, "chebyshev", "minkowski(p=0.5)"]


def matrix(n_rows, width, density, seed=0):
    """Values of both signs, in rows from empty to twice the density."""
    rng = np.random.default_rng(seed)
    kept = rng.random((n_rows, width)) < 2 * density * rng.random((n_rows, 1))
    return np.where(kept, rng.normal(size=kept.shape), 0)


def awkward(n_rows, seed=0):
    """Rows that overflow, underflow, repeat or are nearly parallel."""
    rng = np.random.default_rng(seed)
    rows = matrix(8, 21, 0.3)[rng.integers(8, size=n_rows)]
    rows *= 1 + rng.choice([0, 1e-15, 1e-9], rows.shape)
    return rows * rng.choice([1, 1, 3, 1e-310, 1e-160, 1e100, 1e154, 1e300], (n_rows, 1))


DATA = {
    "narrow": matrix(150, 5, 0.4),
    "wide": matrix(300, 403, 0.05),
    "full": matrix(90, 64, 0.9).astype(np.float32),
    "little shared": matrix(200, 900, 0.002),
    "counts": np.rint(matrix(200, 30, 0.2)).astype(np.int8),
    "offset": matrix(100, 12, 0.3) + 1.7e9 * (np.arange(12) == 3),
    "awkward": awkward(200),
    "zeros": np.zeros((50, 9)),
}


def find(model, queries, wanted):
    if wanted.k and not wanted.ties:
        return model._rows(queries, wanted)
    return Hits.concatenate(model._store.plan(model._request(queries, wanted)).run(lambda _, h: h))


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("data", DATA)
def test_search_is_that_of_the_dense_form(metric, data, monkeypatch):
    rows, queries = DATA[data][10:], DATA[data][:15]
    expected = pairwise(queries, rows, metric)
    sparse_rows, sparse_queries = sparse.csr_array(rows), sparse.csr_array(queries)
    np.testing.assert_array_equal(pairwise(sparse_queries[:2], sparse_rows, metric), expected[:2])

    radii = [0, 1, *np.sort(expected[0])[[3, 20]]]
    wanted = [Wanted(1), Wanted(30), Wanted(5, ties=True), *(Wanted(None, r) for r in radii)]
    scan = Neighbors(metric, algorithm="brute").fit(sparse_rows)
    found = [find(scan, sparse_queries, each) for each in wanted]
    for level in simd.supported:
        monkeypatch.setattr(simd, "level", level)
        np.testing.assert_array_equal(pairwise(sparse_queries, sparse_rows, metric), expected)
        model = Neighbors(metric).fit(sparse_rows)
        np.testing.assert_equal([find(model, sparse_queries, each) for each in wanted], found)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("scale", ["standard", "range"])
def test_scaling_does_not_centre(metric, scale):
    rows = matrix(120, 43, 0.2) * np.arange(43)
    rows[:, 5], rows[:, 6] = 7, 100 + np.arange(120)
    model = Neighbors(metric, scale=scale).fit(sparse.csr_array(rows))
    dense = Neighbors(metric, scale=scale, algorithm="brute").fit(rows)
    np.testing.assert_array_equal(model.metric_.scales_, dense.metric_.scales_)
    dense.metric_.centres_[:] = 0
    np.testing.assert_array_equal(model.kneighbors(), dense.kneighbors())
    if scale == "standard":
        scaled = StandardScaler(with_mean=False).fit_transform(rows)
        expected, _ = Neighbors(metric).fit(scaled).kneighbors()
        np.testing.assert_allclose(model.kneighbors()[0], expected)


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "bsr"])
def test_formats_mix_with_dense(form):
    rows, queries = DATA["counts"][:60], DATA["counts"][60:70]
    expected = Neighbors().fit(rows).kneighbors(queries)
    for convert in sparse.csr_array, sparse.csr_matrix:
        stored, asked = convert(rows).asformat(form), convert(queries).asformat(form)
        for X, Q in (stored, asked), (stored, queries.tolist()), (rows, asked):
            np.testing.assert_array_equal(Neighbors().fit(X).kneighbors(Q), expected)


def test_untidy_input_is_neither_trusted_nor_changed():
    values, columns = [4.0, 1, 2, 0, 5, -5], [2, 0, 0, 1, 2, 2]
    X = sparse.csr_array((values, columns, [0, 3, 6]), (2, 3))
    model = Neighbors(n_neighbors=2).fit(X)
    assert (X.data.tolist(), X.indices.tolist()) == (values, columns)
    X.data[:] = 9
    assert pickle.loads(pickle.dumps(model)).kneighbors([[0, 0, 0]])[0].tolist() == [[0, 5]]


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_very_wide_matrix(metric):
    narrow = sparse.csr_array(DATA["wide"][:, :400])
    columns = narrow.indices.astype(np.int64) * (2**40 + 1)
    wide = sparse.csr_array((narrow.data, columns, narrow.indptr), (300, 2**50))
    found, expected = (Neighbors(metric).fit(X).kneighbors() for X in (wide, narrow))
    np.testing.assert_array_equal(found, expected)
    with pytest.raises(ValueError, match="leave scale out"):
        Neighbors(metric, scale="range").fit(wide)


@pytest.mark.parametrize("metric", INDEXED)
def test_index_scores_few_rows(metric):
    X = sparse.csr_array(matrix(2000, 300, 0.02))
    model = Neighbors(metric).fit(X[50:])
    search = model._store.plan(model._request(X[:50], Wanted(5, ties=True)))
    search.run(lambda batch, hits: None)
    assert search.n_scored <= 50 * 10


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "manhattan", "chebyshev"])
def test_rows_that_share_no_column_are_not_scored_one_by_one(metric, simd_level):
    rng = np.random.default_rng(0)
    X = np.zeros((310, 310 * 6 + 3))
    X[np.arange(310).repeat(6), rng.permutation(X.shape[1])[3:]] = rng.random(310 * 6)
    X /= np.linalg.norm(X, 1 if metric == "manhattan" else 2, axis=1, keepdims=True)
    model, queries = Neighbors(metric).fit(sparse.csr_array(X[10:])), sparse.csr_array(X[:10])
    expected = Neighbors(metric).fit(X[10:]).kneighbors(X[:10])
    np.testing.assert_array_equal(model.kneighbors(queries), expected)
    assert share_scored(model, X[:10]) < 0.05


def test_tfidf_vectorizer_in_a_pipeline():
    texts = ["my card is lost", "lost card", "change my pin", "new pin please"]
    model = make_pipeline(TfidfVectorizer(), Neighbors("cosine", 1)).fit(texts, [0, 0, 1, 1])
    assert model.predict(["pin", "a card"]).tolist() == [1, 0]


def damaged():
    X = sparse.csc_array(np.eye(2))
    X.indices[1] = 99
    return X


@pytest.mark.parametrize(
    ("rows", "queries", "message"),
    [
        (sparse.csr_array([[1, 0], [0, np.nan]]), None, "missing.*row 1, column 1"),
        (sparse.csc_array([[0, 0], [np.inf, 1]]), None, "infinity.*row 1, column 0"),
        (sparse.csr_array([[1j]]), None, "Complex"),
        (sparse.coo_array([1, 2]), None, "2D"),
        (sparse.csr_array((2, 0)), None, "0 feature"),
        (sparse.csr_array((0, 2)), None, "no rows"),
        (damaged(), None, "not a valid sparse matrix"),
        (sparse.eye_array(2), np.eye(3), "3 features"),
        (np.eye(2), sparse.eye_array(3), "3 features"),
    ],
)
def test_bad_input(rows, queries, message):
    with pytest.raises(ValueError, match=message):
        Neighbors("euclidean", 1).fit(rows).kneighbors(queries)
