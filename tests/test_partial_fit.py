"""A model that grows by batches equals one fit on all its rows."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from threading import Lock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import MAKERS, words
from scipy.sparse import csr_array
from test_exactness import CASES
from test_saving import FORMS, gap, register_plugins

import knnkit
from knnkit import Metric, Neighbors, Strategy, register_metric, search
from knnkit.growth import chain, segments
from knnkit.metrics.vectors.tree import Tree
from knnkit.store import Store

PLANE, GRID = MAKERS["vectors"]["plane"], MAKERS["vectors"]["grid"]


@pytest.fixture(autouse=True)
def kept_apart(monkeypatch):
    """Small models behave as large ones do: their segments stay apart."""
    for name in "FEWEST_ROWS", "QUERY_ROWS", "CALL_ROWS":
        monkeypatch.setattr(segments, name, 0)


def n_segments(model):
    return len(model._segments._parts)


def grown(model, X, y, cuts):
    for start, stop in pairwise(cuts):
        model.partial_fit(X[start:stop], None if y is None else y[start:stop])
    return model


def assert_equal_models(model, whole, queries):
    assert_array_equal(model.kneighbors(queries), whole.kneighbors(queries))
    radius = np.median(whole.kneighbors(queries)[0])
    found, expected = (each.radius_neighbors(queries, radius)[1] for each in (model, whole))
    assert [*map(list, found)] == [*map(list, expected)]
    assert_array_equal(model.classes_, whole.classes_, strict=True)
    assert_array_equal(model.predict(queries), whole.predict(queries), strict=True)
    assert_allclose(model.predict_proba(queries), whole.predict_proba(queries), rtol=1e-13)
    assert model.n_samples_fit_ == whole.n_samples_fit_


def check_growth(options, X, cuts):
    """Each batch brings a new class that sorts first. The last rows are the queries."""
    y = np.random.default_rng(0).integers(3, size=cuts[-1]) - np.digitize(range(cuts[-1]), cuts)
    model, queries = Neighbors(**options), X[cuts[-1] - 2 :]
    for start, stop in pairwise(cuts):
        model.partial_fit(X[start:stop], y[start:stop])
        if stop in cuts[-3::2]:
            whole = Neighbors(**options).fit(X[:stop], y[:stop])
            assert_equal_models(model, whole, queries)
    assert_equal_models(pickle.loads(pickle.dumps(model)), whole, queries)
    assert_array_equal(model.kneighbors(), whole.kneighbors())
    assert_array_equal(model.predict_proba(None), whole.predict_proba(None))


@pytest.mark.parametrize(("metric", "make"), CASES)
def test_every_metric(metric, make):
    X = make(np.random.default_rng(1), 130)
    check_growth({"metric": metric}, X, [0, 50, 90, 110, 111, 118, 120])


@pytest.mark.parametrize(("options", "make"), FORMS.values(), ids=FORMS)
def test_every_form_of_records_and_options(options, make):
    register_plugins()
    check_growth(options, make(np.random.default_rng(2), 100), [0, 60, 80, 81, 88, 90])


@pytest.mark.parametrize("make", [PLANE, GRID])
@pytest.mark.parametrize(
    "options",
    [
        {"ties": "first"},
        {"weights": "distance", "class_weight": "balanced"},
        {"weights": np.exp, "class_weight": {-1: 3, 0: 0.5}},
        {"n_neighbors": 9, "radius": 0.3, "fallback": -2},
        {"scale": "standard", "algorithm": "tree"},
        {"metric": "cosine", "scale": "range", "algorithm": "tree", "n_jobs": 3},
    ],
)
def test_ways_of_voting(options, make, eager_threads):
    X = make(np.random.default_rng(3), 700) * np.linspace(1, 1 + 4 * (make is PLANE), 700)[:, None]
    check_growth(options, X, [0, 450, 600, 660, 680, 683])


class Largest(Strategy):
    def predict(self, neighbors):
        return [targets.max() for targets, _ in neighbors]


@pytest.mark.parametrize("strategy", ["mean", "median", Largest()])
@pytest.mark.parametrize("n_neighbors", [7, None])
def test_amounts_in_several_columns_and_small_budgets(strategy, n_neighbors, monkeypatch):
    for module in search, chain, knnkit.hits:
        monkeypatch.setattr(module, "HIT_BUDGET", 40)
    rng = np.random.default_rng(4)
    X, y = GRID(rng, 700), rng.random((700, 2))
    options = {"n_neighbors": n_neighbors, "radius": 1.5, "strategy": strategy}
    model = grown(Neighbors(**options), X, y, [0, 450, 650, 699, 700])
    assert_allclose(model.predict(X[:30]), Neighbors(**options).fit(X, y).predict(X[:30]), 1e-13)
    assert n_segments(model) == 4


@pytest.mark.parametrize(
    ("metric", "first", "later"),
    [
        ("levenshtein", ["ab", "abc", "b"], ["жb😀"]),
        ("euclidean", np.float32([[1], [2], [3]]), [[2 + 1e-12]]),
        ("euclidean", [[1, 0], [2, 0], [3, 1]], csr_array([[0, 2.5]])),
        ("cosine", csr_array([[1, 0], [2, 0], [3, 1]]), [[0, 2.5]]),
        ("hamming", np.uint8([[1, 2], [3, 2], [0, 0]]), [[1, "new"]]),
        ("hamming", [(i, 0) for i in range(255)], [(300, 0), (301, 1)]),
        ("jaccard", [{1}, {2, 3}, {4}], [[0, 1]]),
        ("jaccard", np.eye(3, dtype=bool), csr_array([[1, 1, 0]])),
        (
            {"a": "jaro", "b": "auto"},
            [{"a": None, "b": b} for b in (1, 2, 4)],
            [{"a": "x", "b": 9}],
        ),
        ({"a": "manhattan"}, [{"a": None}] * 3, [{"a": 5}]),
        (gap, [[1], [22], [333]], np.array([[4444]])),
    ],
)
def test_a_batch_of_another_form(metric, first, later):
    model = Neighbors(metric, 3).fit(first).partial_fit(later)
    batches = (b.toarray() if hasattr(b, "toarray") else b for b in (first, later))
    rows = [row for b in batches for row in (b.tolist() if hasattr(b, "tolist") else b)]
    whole = Neighbors(metric, 3).fit(rows)
    assert_array_equal(model.kneighbors(rows[-2:]), whole.kneighbors(rows[-2:]))
    assert n_segments(model) == 2
    assert_array_equal(model.kneighbors(), whole.kneighbors())


def test_the_first_fit_settles_auto_and_the_columns():
    model = Neighbors(n_neighbors=1).fit(["word"]).partial_fit(["a long sentence, " * 5] * 9)
    assert model.metric_.name == "levenshtein"
    model = Neighbors(n_neighbors=1).fit(pd.DataFrame({"a": [1, 2], "b": [*"xy"]}))
    model.partial_fit(pd.DataFrame({"c": 0, "b": [f"name {i}" for i in range(50)], "a": 3}))
    assert model.metric_.metrics_["b"].name == "hamming"
    assert model.feature_names_in_.tolist() == ["a", "b"]
    assert model.kneighbors([{"a": 3, "b": "name 7"}]) == ([[0]], [[9]])


@pytest.mark.parametrize(
    "batches",
    [
        ([1, 2], ["a"]),
        ([2**63, 2**63 + 1], [-1]),
        (np.array(["b", "c"]), np.array(["a long label"])),
        (np.array([1, 2], "M8[ns]"), ["a"]),
    ],
)
def test_labels_of_another_type_stay_as_given(batches):
    model = Neighbors(n_neighbors=1).fit([[0], [1]], batches[0]).partial_fit([[2]], batches[1])
    for _ in "apart", "joined":
        assert list(model.predict([[0], [1], [2]])) == [*batches[0], *batches[1]]
        model.kneighbors()


class Picky(Metric):
    def fit(self, X, y=None):
        self.largest_ = X.max()
        if self.largest_ > 1000:
            raise ValueError("too large")
        return self

    def pairwise(self, queries, rows):
        return np.abs(queries - rows.T) / self.largest_


@pytest.mark.parametrize(
    ("options", "X", "y", "message"),
    [
        ({}, [[np.nan]], [1], "missing value"),
        ({}, [[1, 2]], [1], "2 features"),
        ({}, [[1]], [1, 2], "inconsistent numbers"),
        ({}, [], [1], "inconsistent numbers"),
        ({}, [[1]], None, "fitted with y"),
        ({}, [[1]], [[1, 2]], "y has 2 columns"),
        ({}, [[1]], [0.5], "continuous"),
        ({}, [[1]], [50], "51 distinct numbers"),
        ({"strategy": "mean"}, [[1]], ["a"], "averages numbers"),
        ({"strategy": "vote", "class_weight": dict.fromkeys(range(51), 1)}, [[1]], [70], "names"),
        ({"metric": Picky()}, [[2000]] * 50, [1] * 50, "too large"),
    ],
)
def test_a_failed_call_changes_nothing(options, X, y, message):
    model = grown(Neighbors(**options), np.c_[:50], np.r_[:50], [0, 40, 50])
    with pytest.raises(ValueError, match=message):
        model.partial_fit(X, y)
    whole = Neighbors(**options).fit(np.c_[:50], np.r_[:50])
    assert_array_equal(model.kneighbors([[45]], 50), whole.kneighbors([[45]], 50))
    assert model.predict([[45]]) == whole.predict([[45]])


def test_a_callable_object_is_not_copied_when_its_table_is_refitted(tmp_path):
    class Locked:
        def __init__(self):
            self.lock = Lock()

        def __call__(self, a, b):
            return abs(a - b)

    register_metric("locked")(Locked())
    model = Neighbors({"a": "locked"}, 1).fit([{"a": 0}]).partial_fit([{"a": 8}])
    model.save(tmp_path / "model.knn")
    assert knnkit.load(tmp_path / "model.knn").kneighbors([{"a": 6}]) == ([[0.25]], [[1]])


def test_empty_batches_search_only_models_and_ownership():
    X = np.float32([[5]])
    model = Neighbors(n_neighbors=1).fit([[0], [1]]).partial_fit(X).partial_fit([])
    X[:] = 99
    assert model.partial_fit(X[:0]).kneighbors([[5]]) == ([[0]], [[2]])
    assert model.kneighbors([])[0].shape == (0, 1)
    with pytest.raises(ValueError, match="fitted without y"):
        model.partial_fit([[1]], [1])
    assert model.fit([[3]]).n_samples_fit_ == 1


@pytest.mark.parametrize("mapped", [False, True])
@pytest.mark.parametrize("kind", MAKERS)
def test_a_loaded_model_grows_and_saves_over_its_file(kind, mapped, tmp_path):
    rng, path = np.random.default_rng(5), tmp_path / "model.knn"
    X, y = next(iter(MAKERS[kind].values()))(rng, 100), rng.integers(3, size=100)
    Neighbors().fit(X[:70], y[:70]).save(path)
    model, whole = grown(knnkit.load(path, mapped), X, y, [70, 95, 100]), Neighbors().fit(X, y)
    assert_equal_models(model, whole, X[:9])
    assert str(model.explain(X[99])) == str(whole.explain(X[99]))
    model.save(path)
    assert_equal_models(knnkit.load(path), whole, X[:9])


@pytest.mark.parametrize(
    ("options", "make"),
    [
        ({"scale": "standard", "algorithm": "tree"}, PLANE),
        ({}, lambda rng, n: words(rng, n, "abcdef", 9)),
        ({}, MAKERS["sets"]["many items"]),
        ({}, MAKERS["categories"]["narrow"]),
        ({}, MAKERS["mixed"]["people"]),
    ],
)
def test_a_stream_with_searches_handles_each_row_a_few_times(options, make, monkeypatch):
    handled = []

    def count(owner, method):
        original = getattr(owner, method)

        def counted(self, first, rows, last):
            handled.append(len(rows))
            original(self, first, rows, last)

        monkeypatch.setattr(owner, method, counted)

    count(Store, "_hold")
    count(Tree, "__init__")
    X, model = make(np.random.default_rng(6), 640), Neighbors(**options)
    for start in range(0, 640, 10):
        model.partial_fit(X[start : start + 10], np.arange(10) + start // 20).predict(X[:1])
        assert model.n_samples_fit_ == start + 10
        assert model.metric_.name
        assert len(model.classes_) == 10 + start // 20
    assert sum(handled) <= 640 * 8  # Fitting again each time would be 640 * 32.


def test_searching_long_enough_joins_the_segments(monkeypatch):
    monkeypatch.undo()
    X = PLANE(np.random.default_rng(7), 3000)
    model = grown(Neighbors(), X, None, [0, 2000, 2900, 3000])
    model.kneighbors(X[:1])
    assert n_segments(model) == 3
    model.kneighbors(X)
    assert n_segments(model) == 1


def test_threads_may_search_while_one_of_them_joins_the_segments():
    rng = np.random.default_rng(8)
    X, y = GRID(rng, 400), rng.integers(3, size=400)
    batches = [X[:3], X[3:9], None, X[9:12]] * 2
    expected = [*map(Neighbors(scale="standard").fit(X, y).predict, batches)]
    with ThreadPoolExecutor(4) as pool:
        for _ in range(10):
            model = grown(Neighbors(scale="standard"), X, y, [0, 270, 370, 400])
            assert all(map(np.array_equal, pool.map(model.predict, batches), expected))
