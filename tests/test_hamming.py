"""Hamming on flags and on categories, against a plain comparison of the cells."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from knnkit import Neighbors, load, pairwise, simd
from knnkit.search import Wanted


def cells(n_rows, n_columns, n_values):
    return np.random.default_rng(0).integers(n_values, size=(n_rows, n_columns))


def flags(n_rows, n_columns, densities):
    rng = np.random.default_rng(0)
    return rng.random((n_rows, n_columns)) < rng.choice(densities, (n_rows, 1))


TABLES = {
    "short hashes": flags(2300, 13, [0.5]),
    "long hashes": flags(1300, 1100, [0.5]),
    "uneven flags": flags(2300, 300, [0, 0.01, 0.1, 0.9, 1]),
    "few values": cells(1300, 150, 3),
    "some values": cells(2300, 9, 30),
    "many values": cells(2300, 6, 400),
    "identifiers": cells(2300, 3, 10**6),
}


def differences(queries, rows):
    return np.array([(rows != query).sum(axis=1) for query in queries], float)


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("name", TABLES)
def test_search_equals_a_plain_sort(name, normalize, monkeypatch, eager_threads):
    rows, queries = TABLES[name][20:], TABLES[name][:23]
    matrix = differences(queries, rows) / (rows.shape[1] if normalize else 1)
    order = matrix.argsort(kind="stable")
    radius = np.median(np.sort(matrix)[:, 3])
    for level in simd.supported:
        monkeypatch.setattr(simd, "level", level)
        model = Neighbors(f"hamming(normalize={normalize})", n_jobs=2).fit(rows)
        assert_array_equal(pairwise(queries, rows, model.metric), matrix)
        for n_queries, k in (23, 1), (23, 40), (2, 5):
            distances, found = model.kneighbors(queries[:n_queries], k)
            assert_array_equal(found, order[:n_queries, :k])
            assert_array_equal(distances, np.sort(matrix)[:n_queries, :k])
        for found, line in zip(model.radius_neighbors(queries, radius)[1], matrix, strict=True):
            assert_array_equal(np.sort(found), np.flatnonzero(line <= radius))


@pytest.mark.parametrize("other", [2, 300, 0.5, np.nan])
def test_a_value_that_is_no_flag_differs_from_both(other):
    rows = flags(600, 70, [0.5])
    queries = np.where(flags(9, 70, [0, 0.1, 1]), other, rows[-9:])
    expected = differences(queries, rows)
    assert_array_equal(pairwise(queries, rows, "hamming"), expected)
    found = Neighbors("hamming").fit(rows).kneighbors(queries)[0]
    assert_array_equal(found, np.sort(expected)[:, :5])


@pytest.mark.parametrize("name", TABLES)
def test_index_scores_few_rows(name):
    rows, queries = TABLES[name][20:], TABLES[name][:20]
    model = Neighbors("hamming").fit(rows)
    search = model._store.plan(model._request(queries, Wanted(5)))
    search.run(lambda batch, hits: None)
    assert search.n_scored < 0.1 * len(rows) * len(queries)


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint16, float])
@pytest.mark.parametrize("later", [0, 2, "a"])
def test_flags_are_kept_as_bits(dtype, later, tmp_path):
    rows = np.asfortranarray(flags(300, 64, [0.5]), dtype)
    model = Neighbors("hamming").fit(rows)
    assert model._store.records.nbytes == 8 * len(rows)
    more = np.full((400, 64), later)
    model.partial_fit(more).save(tmp_path / "flags.knn")
    every = np.array(rows.tolist() + more.tolist(), object)
    expected = np.sort(differences(every[298:302], every))[:, :5]
    for each in model, load(tmp_path / "flags.knn"):
        assert_array_equal(each.kneighbors(every[298:302])[0], expected)


@pytest.mark.parametrize("metric", ["hamming", "hamming(normalize=True)"])
def test_rows_that_share_nothing_vote_without_being_listed(metric):
    rows, labels = np.arange(3000).reshape(-1, 3), np.arange(1000) % 4 == 0
    model = Neighbors(metric, 2).fit(rows, labels)
    shares = model.predict_proba([[-1, -1, -1], [0, -1, -1]])[:, 1]
    assert_allclose(shares, [1 / 4, (1 + 249 / 999) / 2])
    assert model.metric_.greatest_distance == model.kneighbors([[-1, -1, -1]])[0].max()
    assert Neighbors(model.metric_, 1).fit(["abcdef", "a"], [0, 1]).predict(["uvwxy"]) == [
        "normalize" not in metric
    ]
