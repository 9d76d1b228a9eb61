"""Pruning by a declared triangle inequality."""

import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from rapidfuzz.distance import Levenshtein
from samples import words

from knnkit import Metric, Neighbors, register_metric


def counted(function):
    """Registers the function as "true", and lists the pairs that it is called on."""
    calls = []

    @register_metric("true", triangle_inequality=True)
    def spy(a, b):
        calls.append((a, b))
        return function(a, b)

    return calls


def points(n, width):
    return list(map(tuple, np.random.default_rng(0).random((n, width)).tolist()))


@pytest.mark.parametrize("step", [500, 1])
def test_a_true_metric_is_called_on_under_a_tenth_of_the_pairs(step):
    calls, records = counted(math.dist), points(5500, 2)
    model = Neighbors("true").fit(records[500:])
    found = [model.kneighbors(records[i : i + step])[1] for i in range(0, 500, step)]
    assert_array_equal(
        np.vstack(found), Neighbors().fit(records[500:]).kneighbors(records[:500])[1]
    )
    assert len(calls) < 5000 * 500 / 10
    assert {record for pair in calls for record in pair} <= set(records)


def test_a_class_declares_it_by_an_attribute():
    pairs = []

    class Taxi(Metric):
        triangle_inequality = True

        def pairwise(self, queries, rows):
            pairs.append(len(queries) * len(rows))
            return abs(queries[:, None] - rows).sum(axis=2)

    X = np.array(points(5500, 2))
    found = Neighbors(Taxi()).fit(X[500:]).kneighbors(X[:500])
    assert_array_equal(found, Neighbors("manhattan").fit(X[500:]).kneighbors(X[:500]))
    assert sum(pairs) < 5000 * 500 / 10


@pytest.mark.parametrize(
    ("n_rows", "n_queries", "width", "most"), [(500, 3, 2, 1), (20, 99, 2, 1), (500, 200, 50, 1.05)]
)
def test_it_costs_little_where_it_cannot_pay(n_rows, n_queries, width, most):
    calls, records = counted(math.dist), points(n_rows + n_queries, width)
    Neighbors("true").fit(records[:n_rows]).kneighbors(records[n_rows:])
    assert len(calls) <= most * n_rows * n_queries


RNG = np.random.default_rng(1)
LINE = (RNG.integers(200, size=300) / 10).tolist()
HARD = {
    "collinear": (lambda a, b: abs(a - b), LINE),
    "float32": (lambda a, b: np.float32(abs(a - b)), LINE),
    "outlier": (lambda a, b: abs(a - b), [1e17 * (i % 3 == 0) + x for i, x in enumerate(LINE)]),
    "overflow": (lambda a, b: math.sqrt((a - b) * (a - b)), [x * 1e153 for x in LINE]),
    "islands": (lambda a, b: abs(a - b) if a // 5 == b // 5 else math.inf, LINE),
    "angles": (lambda a, b: math.acos(math.cos(a - b)), [x * 1e-9 + x // 7 for x in LINE]),
    "constant": (lambda a, b: 0, LINE),
    "edits": (lambda a, b: Levenshtein.distance(a, b), words(RNG, 300, "abc", 9)),
    "one row": (lambda a, b: abs(a - b), LINE[:41]),
}


@pytest.mark.parametrize("case", HARD)
def test_pruning_changes_no_result(case):
    function, records = HARD[case]
    register_metric("true", triangle_inequality=True)(function)
    queries, rows = records[:40], records[40:]
    results = []
    for algorithm in ("brute", "tree", "auto"):
        model = Neighbors("true", min(7, len(rows)), algorithm=algorithm)
        model.fit(rows, np.arange(len(rows)) % 3)
        distances, indices = model.kneighbors(queries)
        within = np.concatenate(model.radius_neighbors(queries, distances[:, -1].min())[1])
        results.append([distances, indices, within, model.predict_proba(queries)])
    np.testing.assert_equal(results[1:], [results[0]] * 2)


def test_an_error_while_building_leaves_the_model_usable():
    divisor = [0]
    counted(lambda a, b: abs(a - b) / divisor[0])
    model = Neighbors("true", 1, algorithm="tree").fit(list(range(200)))
    with pytest.raises(ZeroDivisionError):
        model.kneighbors([7])
    divisor[0] = 1
    assert model.kneighbors([7])[1] == 7
