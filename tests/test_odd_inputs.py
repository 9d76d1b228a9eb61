"""Awkward records in awkward forms, through every metric, algorithm and public function.

A seed settles a case. KNNKIT_TEST_SEEDS=5000 runs more of them, as is worthwhile under sanitizers.
"""

import os
from functools import partial

import numpy as np
import odd_inputs as odd
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from odd_inputs import pick

import knnkit
from knnkit import Metric, Neighbors, distance, match, pairwise, simd

N_SEEDS = int(os.environ.get("KNNKIT_TEST_SEEDS", 120))
N_QUERIES = 70
INFO = knnkit.list_metrics()
TAKE_SPARSE = ("euclidean", "sqeuclidean", "manhattan", "minkowski", "chebyshev", "cosine")


class LargestGap(Metric):
    triangle_inequality = True

    def pairwise(self, queries, rows):
        return np.abs(queries[:, None] - rows).max(axis=2)


def length_gap(a, b):
    return abs(str.__len__(a) - str.__len__(b))


def formulas(kind):
    names = {metric: metric.partition("(")[0] for metric in reference.FORMULAS}
    return [m for m, name in names.items() if kind in INFO[name].kinds and name != "haversine"]


CASES = [
    *[("numbers", metric) for metric in formulas("vectors")],
    *[("sparse", metric) for metric in formulas("vectors") if metric.startswith(TAKE_SPARSE)],
    *[("texts", metric) for metric in formulas("strings")],
    *[(kind, metric) for metric in formulas("sets") for kind in ("sets", "flags", "sparse flags")],
    *[("numbers", m) for m in ("gower", "euclidean(scale='standard')", "cosine(scale='range')")],
    *[("numbers", LargestGap), ("places", "haversine"), ("texts", length_gap)],
]


def draw(rng, kind):
    """Plain records, and the forms that they may be given in."""
    n, width = pick(rng, odd.ROW_COUNTS) + N_QUERIES, pick(rng, odd.WIDTHS)
    forms = odd.SPARSE if kind.startswith("sparse") else odd.DENSE
    if kind == "texts":
        return odd.texts(rng, n), odd.TEXTS
    if kind == "sets":
        return odd.sets(rng, n), odd.SETS
    if kind == "places":
        return rng.integers(-2, 3, (n, 2)) * np.pi / pick(rng, [4, 1e9]), forms
    return (odd.flags if kind.endswith("flags") else odd.numbers)(rng, n, width), forms


def check_formula(kind, metric, rows, queries, matrix):
    if metric not in reference.FORMULAS or metric in ("gower", "mahalanobis"):
        return
    if kind in ("numbers", "sparse"):
        sizes = np.abs([*rows.flat, *queries.flat])
        if not ((sizes == 0) | ((sizes > 1e-30) & (sizes < 1e9))).all():
            return  # The formulas are plain, and overflow or cancel.
    if kind.endswith("flags"):
        rows, queries = ([set(np.flatnonzero(row)) for row in X] for X in (rows, queries))
    formula = reference.FORMULAS[metric](rows)
    expected = [[formula(query, row) for row in rows[-2:]] for query in queries[:2]]
    assert_allclose(matrix[:2, -2:], expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("seed", range(N_SEEDS))
def test_the_form_of_the_records_changes_no_answer(seed, monkeypatch, eager_threads, tmp_path):
    rng = np.random.default_rng(seed)
    kind, metric = CASES[seed % len(CASES)]
    records, forms = draw(rng, kind)
    rows, queries = records[N_QUERIES:], records[: pick(rng, [1, 5, N_QUERIES])]
    if metric == "mahalanobis":
        rows, queries = rows[:, :17], queries[:, :17]
    y, k = np.arange(len(rows)) % 3, min(len(rows), pick(rng, [1, 2, 5, 40]))

    matrix = pairwise(queries, rows, metric)
    assert (matrix >= 0).all()
    check_formula(kind, metric, rows, queries, matrix)
    order = matrix.argsort(axis=1, kind="stable")
    ranked = np.take_along_axis(matrix, order, 1)

    monkeypatch.setattr(simd, "level", pick(rng, simd.supported))
    row_form = pick(rng, forms)
    given_rows, given = partial(row_form, rows), partial(pick(rng, forms), queries)
    assert_array_equal(pairwise(given(), given_rows(), metric), matrix)
    assert_array_equal(match(given(), given_rows(), metric)["row"], order[:, 0])
    for algorithm in "brute", "tree", "auto":
        model = Neighbors(metric, k, algorithm=algorithm, n_jobs=pick(rng, [1, 3]))
        if algorithm == "auto":
            model.fit(row_form(rows[:1]), y[:1]).partial_fit(row_form(rows[1:]), y[1:])
        else:
            model.fit(given_rows(), pick(rng, odd.ARRAYS)(y))
        assert_array_equal(model.kneighbors(given()), (ranked[:, :k], order[:, :k]))
    radius = ranked[0, k - 1]
    assert_array_equal(model.radius_neighbors(given(), radius)[1][0], order[0, ranked[0] <= radius])
    shares = reference.shares(reference.weigh(reference.ranked(matrix[0]), k), y, model.classes_)
    assert_allclose(model.predict_proba(given())[0], shares)
    assert model.explain(queries[0]).prediction == model.predict(given())[0]
    if isinstance(metric, str) and row_form is not odd.widest:  # A file holds no long double.
        monkeypatch.setattr(os, "fsync", lambda descriptor: None)
        model.save(tmp_path / "model")
        loaded = knnkit.load(tmp_path / "model", mmap=True)
        assert_array_equal(loaded.kneighbors(given())[1], order[:, :k])


@pytest.mark.parametrize("form", odd.DENSE + odd.SPARSE)
def test_compare_takes_every_form(form):
    X, y = np.random.default_rng(0).integers(9, size=(20, 3)).astype(float), np.arange(20) % 2
    score = partial(knnkit.compare, metrics=["manhattan"], n_neighbors=3, scale=[None], cv=2)
    assert score(form(X), odd.swapped(y)).best_score_ == score(X, y).best_score_


@pytest.mark.parametrize("metric", [*INFO, "auto"])
def test_empty_and_hidden_values_are_refused(metric):
    empty = [np.empty((0, 2)), np.empty((3, 0)), np.empty((0, 0)), [], np.empty((3, 2, 0))]
    for X in empty:
        for call in Neighbors(metric, 1).fit, partial(pairwise, metric=metric):
            with pytest.raises((ValueError, TypeError)):
                call(X)
    if metric not in ("auto", "hamming", "mixed", "gower", "rerank"):  # These take missing values.
        with pytest.raises((ValueError, TypeError)):
            Neighbors(metric, 1).fit(np.ma.masked_array(np.ones((3, 2)), np.eye(3, 2)))


@pytest.mark.parametrize("metric", [m for m in formulas("strings") if "(" not in m])
def test_a_megabyte_long_string_is_a_row_or_a_query_like_any_other(metric):
    long, short = "ab😀\0" * (1 << 18), [f"word{i}" for i in range(4)]
    model = Neighbors(metric, 1, algorithm="tree").fit([long, *short])
    assert_array_equal(model.kneighbors(short)[1].ravel(), [1, 2, 3, 4])
    found = Neighbors(metric, 1).fit(short[:1]).kneighbors([long])[0]
    assert found == distance(long, short[0], metric) > 0


class Saboteur:
    """An item that empties or stretches the containers around it whenever it is looked at."""

    def __init__(self, change):
        self.change, self.containers = change, []

    def act(self):
        for container in self.containers:
            self.change(container)

    def __hash__(self):
        self.act()
        return 1

    def __eq__(self, other):
        self.act()
        return self is other

    def __float__(self):
        self.act()
        return 1.0


@pytest.mark.parametrize("change", [list.clear, lambda items: items.extend(items[:1] * 3)])
@pytest.mark.parametrize("metric", ["auto", "jaccard", "hamming", "gower", "euclidean"])
def test_containers_that_change_while_they_are_read_do_not_crash(metric, change):
    for inner, outer in (True, False), (False, True), (True, True):
        saboteur = Saboteur(lambda items: len(items) < 200 and change(items))
        X = [[f"a{i}", saboteur, (i,)] for i in range(80)]
        saboteur.containers = (X[:] if inner else []) + [X] * outer
        try:
            model = Neighbors(metric, 1).fit(X)
        except (ValueError, TypeError, IndexError, RuntimeError):
            continue
        assert model.kneighbors()[1].max() < model.n_samples_fit_
