"""Worked examples, and inputs that other libraries get wrong or refuse."""

import multiprocessing

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import read_example
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from knnkit import Neighbors, distance, pairwise

POINTS = [(1, 1), (1, 2), (2, 1), (2, 2), (5, 5), (5, 6), (6, 5), (6, 6)]
CLASSES = list("AAAABBBB")


def column(*values, dtype=None):
    return np.array(values, dtype)[:, None]


@pytest.mark.parametrize(
    ("query", "squares", "nearest", "label"),
    [
        ((3, 3), [8, 5, 5, 2, 8, 13, 13, 18], [3, 1, 2], "A"),
        ((4, 5), [25, 18, 20, 13, 1, 2, 4, 5], [4, 5, 6], "B"),
    ],
)
def test_by_hand(query, squares, nearest, label):
    assert pairwise([query], POINTS).tolist() == [np.sqrt(squares).tolist()]
    for k in (1, 3):
        model = Neighbors(n_neighbors=k).fit(POINTS, CLASSES)
        assert model.kneighbors([query], return_distance=False).tolist() == [nearest[:k]]
        assert model.predict([query]).tolist() == [label]
        assert model.predict_proba([query]).max() == 1


def test_by_hand_on_the_boundary():
    model = Neighbors(n_neighbors=1).fit(POINTS, CLASSES)
    assert model.predict_proba([(3.5, 3.5)]).tolist() == [[0.5, 0.5]]


def test_iris():
    *measures, y = zip(*(row.values() for row in read_example("iris")), strict=True)
    X, y = np.array(measures, float).T, np.array(y)
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.3, random_state=42, stratify=y)
    pipeline = Pipeline([("scaler", StandardScaler()), ("knn", Neighbors())])
    search = GridSearchCV(pipeline, {"knn__n_neighbors": range(1, 26)}, cv=5).fit(X, y)
    assert search.best_params_ == {"knn__n_neighbors": 14}
    assert round(search.best_score_, 4) == 0.9714
    errors = [pair for pair in zip(y_test, search.predict(X_test), strict=True) if len({*pair}) > 1]
    assert len(y_test) == 45
    assert errors == [("virginica", "versicolor")] * 2


def padded(*firsts):
    return np.pad(column(*firsts, dtype=np.float32), [(0, 0), (0, 127)])


SEARCHES = {
    "large offset": (
        "euclidean", 1700000000 + column(0, 3, 10), [[1700000009]], [2, 1, 0], [1, 6, 9]
    ),
    "one float32 query": (
        "euclidean", padded(100000, 100003, 100010), padded(100009), [2, 1, 0], [1, 6, 9]
    ),
    "many float32 queries": (
        "euclidean", padded(100000, 100003, 100010), padded(*[100009] * 1000), [2, 1, 0], [1, 6, 9]
    ),
    "overflow by p": ("minkowski(p=100)", [(4000, 1), (3000, 2)], [(0, 0)], [1, 0], [3000, 4000]),
    "overflow": ("euclidean", [(3e200, 4e200), (6e199, 8e199)], [(0, 0)], [1, 0], [1e200, 5e200]),
    "underflow": (
        "euclidean", [(3e-200, 4e-200), (6e-201, 8e-201)], [(0, 0)], [1, 0], [1e-200, 5e-200]
    ),
    "small integers": (
        "euclidean", column(3, 250, dtype=np.uint8), column(5, dtype=np.uint8), [0, 1], [2, 245]
    ),
    "p below 1": ("minkowski(p=0.5)", [(1, 1), (3, 0)], [(0, 0)], [1, 0], [3, 4]),
    "order of ties": (
        "euclidean", column(1, -1, 1, -1, 0), [[0]], [4, 0, 1, 2, 3], [0, 1, 1, 1, 1]
    ),
    "unicode forms": ("levenshtein", ["cafe\u0301"], ["caf\u00e9"], [0], [0]),
    "codes that look like numbers": ("hamming", [("007", "x")], [("7", "x")], [0], [1]),
    "ids as set items": ("jaccard", [{7, 8, 9}, {3, 2, 4}], [{1, 2, 3}], [1, 0], [0.5, 1]),
    "empty sets": ("jaccard", [{1}, set()], [set()], [1, 0], [0, 1]),
    "mixed columns": (
        "mixed",
        pd.DataFrame([(-20, "blue", 7), (-45, "red", 7), (-5, "red", 7)]),
        pd.DataFrame([(-18, "red", 7)]),
        [2, 1, 0],
        [13 / 120, 9 / 40, 7 / 20],
    ),
}  # fmt: skip


@pytest.mark.parametrize("algorithm", ["auto", "brute", "tree"])
@pytest.mark.parametrize("case", SEARCHES)
def test_known_neighbours(case, algorithm, simd_level):
    metric, rows, queries, indices, distances = SEARCHES[case]
    model = Neighbors(metric, algorithm=algorithm).fit(rows)
    for k in range(1, len(rows) + 1):
        found_distances, found = model.kneighbors(queries, k)
        assert found.tolist() == [indices[:k]] * len(queries)
        assert_allclose(found_distances, [distances[:k]] * len(queries), rtol=1e-12)


@pytest.mark.parametrize("order", [[0, 1, 2], [1, 0, 2], [1, 2, 0]])
def test_tie_at_place_k(order):
    model = Neighbors(n_neighbors=1).fit(column(-2, 2, 2)[order], np.array(list("abb"))[order])
    assert model.predict([[0]]).tolist() == ["b"]
    assert_allclose(model.predict_proba([[0]]), [[1 / 3, 2 / 3]], rtol=1e-12)


def test_exact_matches_alone_count():
    model = Neighbors(n_neighbors=3, strategy="mean", weights="distance")
    assert model.fit(column(2, 2, 3), [10, 20, 90]).predict([[2]]).tolist() == [15]


def test_tiny_distances():
    model = Neighbors("manhattan", 2, strategy="mean", weights="distance")
    assert_allclose(model.fit(column(1e-310, 2e-310), [10, 40]).predict([[0]]), [20], rtol=1e-12)


def test_self_among_duplicates():
    distances, indices = Neighbors(n_neighbors=1).fit(column(5, 5, 5, 9)).kneighbors()
    assert indices.ravel().tolist() == [1, 0, 0, 0]
    assert distances.ravel().tolist() == [0, 0, 0, 4]


def test_too_few_rows():
    model = Neighbors(n_neighbors=3).fit(column(0, 1))
    with pytest.raises(ValueError, match=r"= 3.* = 2"):
        model.kneighbors([[0]])


def test_nobody_in_range():
    model = Neighbors(n_neighbors=None, radius=1, strategy="mean").fit(column(0, 1), [10, 20])
    with pytest.raises(ValueError, match=r"query 0\b.*fallback"):
        model.predict(column(50, 0))
    assert model.set_params(fallback=-1).predict(column(50, 0)).tolist() == [-1, 15]


def test_a_row_at_the_radius_is_found():
    model = Neighbors("levenshtein(normalize=True)").fit(["abbbb"])
    assert model.radius_neighbors(["aaaaa"], 0.8)[1][0].tolist() == [0]


def test_one_string_as_a_batch():
    model = Neighbors(n_neighbors=1).fit(["Paris"], ["FR"])
    with pytest.raises(TypeError, match=r"Pass a list, such as \['Paris'\]"):
        model.predict("Paris")


@pytest.mark.parametrize("algorithm", ["auto", "brute", "tree"])
@pytest.mark.parametrize(
    ("metric", "a", "b", "c"),
    [
        ("jaro_winkler", "ab", "cb", "cd"),
        ("levenshtein(normalize=True)", "ab", "aba", "ba"),
        ("minkowski(p=0.5)", (0, 0), (1, 0), (1, 1)),
    ],
)
def test_no_pruning_by_a_triangle_inequality_that_fails(metric, a, b, c, algorithm):
    assert distance(a, c, metric) > distance(a, b, metric) + distance(b, c, metric)
    model = Neighbors(metric, 2, algorithm=algorithm).fit([c, b, a])
    assert model.kneighbors([a, c], return_distance=False).tolist() == [[2, 1], [0, 1]]


def test_unique_labels():
    words = ["deceive", "receive", "relieve"]
    assert Neighbors("levenshtein", 3).fit(words, words).predict(["receive"])[0] == "receive"


def test_prices_as_whole_numbers():
    with pytest.raises(ValueError, match='strategy="mean"'):
        Neighbors().fit(column(*range(500)), 452600.0 + 100 * np.arange(500))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_search_after_a_fork(eager_threads):
    X = np.random.default_rng(0).normal(size=(500, 4))
    model = Neighbors(n_jobs=2).fit(X)
    expected = model.kneighbors(X)[1]
    child = multiprocessing.get_context("fork").Process(
        target=lambda: np.testing.assert_array_equal(model.kneighbors(X)[1], expected), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0
