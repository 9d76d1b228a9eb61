from collections import Counter

import numpy as np
import pandas as pd
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from samples import MAKERS

from knnkit import Neighbors
from knnkit.search import Wanted


def plain(query, rows, labels):
    def profile(column, value):
        own = [y for row, y in zip(rows, labels, strict=True) if row[column] == value] or labels
        return np.array([Counter(own)[label] / len(own) for label in range(3)])

    return [
        sum(
            abs(profile(j, a) - profile(j, b)).sum()
            for j, (a, b) in enumerate(zip(query, row, strict=True))
        )
        for row in rows
    ]


def sample(n):
    rng = np.random.default_rng(0)
    rows = [(f"a{rng.integers(3)}", int(rng.integers(25)), rng.integers(2) == 1) for _ in range(n)]
    return rows, rng.integers(3, size=n).tolist()


def test_distances_follow_the_formula():
    rows, labels = sample(40)
    queries = [*rows[:3], ("new", 99, True)]
    found = Neighbors("value_difference", 40).fit(rows, labels).kneighbors(queries)[0]
    assert_allclose(found, [sorted(plain(query, rows, labels)) for query in queries], atol=1e-14)


@pytest.mark.parametrize("as_fields", [False, True])
def test_leave_one_out_does_not_see_the_left_out_label(as_fields):
    rows, labels = sample(25)
    metric = dict.fromkeys(range(3), "value_difference") if as_fields else "value_difference"
    found = Neighbors(metric, 24).fit(rows, labels).kneighbors()[0] * (6 if as_fields else 1)
    for i, row in enumerate(rows):
        expected = plain(row, rows[:i] + rows[i + 1 :], labels[:i] + labels[i + 1 :])
        assert_allclose(found[i], sorted(expected), atol=1e-14)


def test_every_route_equals_a_plain_sort(simd_level, eager_threads):
    rng = np.random.default_rng(1)
    records = pd.DataFrame(MAKERS["categories"]["broad"](rng, 2300))
    model = Neighbors("value_difference", 6).fit(records[:2000], rng.integers(3, size=2000))
    matrix = np.empty((300, 2000))
    model._store.scorer(model._store.records.read_queries(records[2000:])).fill(matrix)
    expected = [reference.ranked(line)[:6] for line in matrix.tolist()]
    for algorithm in ("auto", "brute", "tree"):
        found = model.set_params(algorithm=algorithm).kneighbors(records[2000:])
        assert_array_equal(np.dstack(found), expected)


def test_strings_are_rows_of_letters():
    model = Neighbors("value_difference", 1).fit(["ax", "bx", "cy", "dy"], [0, 0, 1, 1])
    assert model.kneighbors(["by", "aЖ"], 4)[0].tolist() == [[2, 2, 2, 2], [1, 1, 3, 3]]
    with pytest.raises(ValueError, match="one of 2 letters meets one of 3"):
        model.predict(["abc"])
    with pytest.raises(ValueError, match="learns from labels"):
        model.fit(["ax"])


@pytest.mark.parametrize("n_values", [2, 6, 400])
def test_leave_one_out_equals_a_scan(n_values):
    rng = np.random.default_rng(2)
    rows, labels = rng.integers(n_values, size=(900, 6)), rng.integers(3, size=900)
    models = [
        Neighbors("value_difference", algorithm=a).fit(rows, labels) for a in ("auto", "brute")
    ]
    radius = np.median(models[1].kneighbors()[0])
    found, expected = (
        (
            model.kneighbors(),
            model.predict_proba(None),
            list(model.radius_neighbors(None, radius)[1]),
        )
        for model in models
    )
    np.testing.assert_equal(found, expected)


def test_leave_one_out_scores_few_rows():
    rng = np.random.default_rng(3)
    rows = rng.integers(6, size=(2000, 6))
    model = Neighbors("value_difference").fit(rows, (rows[:, :3].sum(axis=1) > 7) + rows[:, 0] // 4)
    search = model._store.plan(model._request(None, Wanted(5)))
    search.run(lambda batch, hits: None)
    assert search.n_scored < 0.05 * len(rows) ** 2


@pytest.mark.parametrize("n_rows", [30, 1500])
def test_repeated_rows_each_leave_their_own_label_out(n_rows):
    rng = np.random.default_rng(4)
    rows, labels = rng.integers(3, size=(n_rows, 2)).tolist(), rng.integers(3, size=n_rows).tolist()
    model = Neighbors("value_difference", n_rows // 2).fit(rows, labels)
    distances, found = model.kneighbors()
    for i in range(6):
        expected = plain(rows[i], rows[:i] + rows[i + 1 :], labels[:i] + labels[i + 1 :])
        assert_allclose(distances[i], sorted(expected)[: n_rows // 2], atol=1e-14)
        assert i not in found[i]
    search = model._store.plan(model._request(None, Wanted(5)))
    search.run(lambda batch, hits: None)
    assert search.n_scored <= 9 * 30
