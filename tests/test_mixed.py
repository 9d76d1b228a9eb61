"""The search of mixed records, and learnt column weights."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from reference import share_scored
from samples import towns

from knnkit import Metric, Neighbors, pairwise
from knnkit.metrics import Mixed
from knnkit.testing import check_metric


class Gap(Metric):
    triangle_inequality = True

    def pairwise(self, queries, rows):
        return abs(np.log(queries) - np.log(rows).T)


def people(n, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "town": rng.choice(towns()[0], n),
            "street": rng.choice(towns()[0], n),
            "income": rng.lognormal(10, 2, n),
            "born": 1.7e15 + rng.integers(80, size=n),
            "job": rng.choice(list("abcdefg"), n),
            "same": 7,
            "x": rng.integers(9, size=n),
            "y": rng.integers(9, size=n),
            "lat": rng.uniform(-90, 90, n),
            "lon": rng.uniform(-180, 180, n),
            "tags": [set(tags) for tags in rng.zipf(1.3, (n, 5)).tolist()],
            "note": [" ".join(some) for some in rng.choice(towns()[0][:40], (n, 5))],
        }
    )
    return frame.mask(rng.random(frame.shape) < 0.05)


FIELDS = {
    "town": "jaro_winkler",
    "street": "osa",
    "income": "euclidean(scale='standard')",
    "born": "manhattan",
    "job": "hamming",
    "same": "manhattan",
    ("x", "y"): "chebyshev",
    ("lat", "lon"): "haversine(degrees=True)",
    "tags": "dice",
    "note": "tfidf",
}


@pytest.mark.parametrize("missing", ["differ", "skip"])
@pytest.mark.parametrize("weights", [None, {"town": 0, "income": 1e6, "job": 1e-3}])
@pytest.mark.parametrize(
    "fields",
    [
        None,
        FIELDS,
        {"job": lambda a, b: abs(ord(a) - ord(b)), "town": "jaro", "income": "sqeuclidean"},
    ],
)
def test_the_tree_finds_what_a_scan_finds(fields, weights, missing):
    rows, queries = people(900), pd.concat([people(20, 1), people(900)[:5]])
    queries.iloc[0] = None
    queries.iloc[1:3, 2] = [-1e9, 1e12]
    model = Neighbors(Mixed(fields, weights, missing), 7).fit(rows)
    found = model.kneighbors(queries)
    assert_array_equal(found, model.set_params(algorithm="brute").kneighbors(queries))
    distances, order = model.kneighbors(queries, len(rows))
    matrix = pairwise(queries, rows, Mixed(fields, weights, missing))
    assert_array_equal(np.take_along_axis(matrix, order, 1), distances)


@pytest.mark.parametrize(
    "fields",
    [
        FIELDS,
        ["town", "street"],
        ["income", "born", "job", "x", "y"],
        ["tags", "note"],
        {("lat", "lon"): "haversine(degrees=True)"},
        {"income": Gap()},
    ],
    ids=len,
)
def test_few_rows_are_scored(fields):
    fields = fields if isinstance(fields, dict) else dict.fromkeys(fields, "auto")
    assert share_scored(Neighbors(fields).fit(people(4000)), people(50, 1).dropna()) < 0.03


def test_a_field_may_miss_the_triangle_inequality_by_the_tolerance():
    class Rough(Metric):
        triangle_inequality = True

        def pairwise(self, queries, rows):
            return abs(queries - rows.T) * (1 + 9e-6 * ((queries + rows.T) % 2))

    X = pd.DataFrame({"x": np.r_[:150, 10**9 : 10**9 + 150]})
    check_metric(Rough(), X[::5])
    metric = Mixed({"x": Rough()})
    found, _ = Neighbors(metric).fit(X).kneighbors(X)
    assert_array_equal(found, np.sort(pairwise(X, X, metric))[:, :5])


@pytest.mark.parametrize("field", ["mahalanobis", "euclidean(scale='standard')"])
def test_a_field_may_have_gaps_that_overflow(field):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.uniform(0, 1.7, (500, 3)) * [1e308, 1, 1])
    queries = pd.DataFrame(rng.uniform(-0.5, 1.7, (200, 3)) * [1e308, 1, 1])
    metric = Mixed({(0, 1, 2): field})
    found, _ = Neighbors(metric).fit(rows).kneighbors(queries)
    assert_array_equal(found, np.sort(pairwise(queries, rows, metric))[:, :5])


@pytest.mark.parametrize("strategy", ["vote", "mean"])
def test_learnt_weights_ignore_irrelevant_columns(strategy):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((500, 8))).assign(tag=rng.choice(list("abc"), 500))
    y = X[0] + X[1] if strategy == "mean" else X[0] + X[1] > 1
    scores = []
    for weights in (None, "learn"):
        model = Neighbors(Mixed(weights=weights), strategy=strategy).fit(X[:300], y[:300])
        scores.append(model.score(X[300:], y[300:]))
    assert scores[1] > max(0.93, scores[0] + 0.05)
    learnt = model.metric_.weights_
    assert learnt[:2].min() > 3 * learnt[2:].max()
    order = rng.permutation(300)
    assert_array_equal(model.fit(X.iloc[order], y.iloc[order]).metric_.weights_, learnt)
    with pytest.raises(ValueError, match="Pass y"):
        model.fit(X)


@pytest.mark.parametrize("unit", [2.0**1022, 5e-324])
def test_only_the_ratios_of_weights_matter(unit):
    X = np.random.default_rng(0).random((50, 3))
    plain, extreme = (Mixed(weights={0: 3 * w, 1: 2 * w, 2: w}) for w in (1, unit))
    assert_array_equal(Neighbors(extreme).fit(X).kneighbors(), Neighbors(plain).fit(X).kneighbors())
    assert_array_equal(pairwise(X, None, extreme), pairwise(X, None, plain))
