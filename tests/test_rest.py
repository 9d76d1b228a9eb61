"""Queries that share something with fewer than k rows, so that all the other rows tie."""

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV

from knnkit import Neighbors, compare, hits, pairwise, pools, search, store
from knnkit.growth import chain


def baskets(rng, count, n_items):
    return [set(rng.integers(n_items, size=rng.integers(3)).tolist()) for _ in range(count)]


@pytest.mark.parametrize("copies", [1, 3], ids=["distinct rows", "repeated rows"])
@pytest.mark.parametrize("source", ["queries", "leave one out", "segments"])
@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize(("k", "radius"), [(1, None), (7, None), (7, 1), (7, 0.9), (None, 1)])
def test_predictions_equal_a_plain_loop(copies, source, weights, k, radius, monkeypatch):
    for module in (hits, search, pools, chain):  # Small enough that batches have to split.
        monkeypatch.setattr(module, "HIT_BUDGET", 60)
    monkeypatch.setattr("knnkit.growth.segments.FEWEST_ROWS", 1)
    monkeypatch.setattr("knnkit.growth.segments.QUERY_ROWS", 0)
    monkeypatch.setattr("knnkit.growth.segments.CALL_ROWS", 0)
    rng = np.random.default_rng(copies)
    X = [basket | {-row} for row, basket in enumerate(baskets(rng, 60 // copies, 30))] * copies
    y = rng.integers(5, size=60)
    queries = None if source == "leave one out" else baskets(rng, 40, 50)
    lines = pairwise(queries or X, X, "jaccard").tolist()
    orders = [reference.ranked(line, None if queries else i) for i, line in enumerate(lines)]
    counted = [reference.weigh(order, k, radius or np.inf, "share", weights) for order in orders]

    def fitted(strategy):
        options = {"radius": radius, "weights": weights, "fallback": -1, "strategy": strategy}
        split = 45 if source == "segments" else 60
        model = Neighbors("jaccard", k, **options).fit(X[:split], y[:split])
        return model.partial_fit(X[split:], y[split:])

    shares = [reference.shares(rows, y, range(5)) if rows else [0] * 5 for rows in counted]
    assert_allclose(fitted("vote").predict_proba(queries), shares, rtol=1e-12)
    for name, average in [("mean", reference.mean), ("median", reference.median)]:
        expected = [average(rows, y) if rows else -1 for rows in counted]
        assert_allclose(fitted(name).predict(queries), expected, rtol=1e-12)


@pytest.mark.parametrize("metric", ["jaccard", "dice", "tfidf"])
def test_the_rest_is_not_searched_for(metric, monkeypatch):
    searches, plan = [], store.Store.plan
    monkeypatch.setattr(store.Store, "plan", lambda *a: searches.append(plan(*a)) or searches[-1])
    model = Neighbors(metric).fit([{row} for row in range(5000)], np.arange(5000) % 3 == 0)
    found = model.predict_proba([{0}, {-1}] * 50)[:2, 1]
    assert_allclose(found, [(1 + 4 * 1666 / 4999) / 5, 1667 / 5000])
    assert searches[0].n_scored <= 100


@pytest.mark.parametrize("outlier", [1e30, -1.7e308])
def test_a_left_out_outlier_does_not_swamp_the_mean_of_the_rest(outlier):
    model = Neighbors("jaccard", 2, strategy="mean").fit([{0}, {1}, {2}, {3}], [outlier, 1, 2, 6])
    assert_allclose(model.predict(None), [3, *[outlier / 3] * 3])
    assert_allclose(model.predict([{0}, {1}]), [outlier / 2, outlier / 6])


def test_compare_scores_as_a_grid_search_does():
    rng = np.random.default_rng(0)
    X, y = baskets(rng, 90, 80), rng.normal(size=90)
    grid = {"n_neighbors": [1, 4, 9], "weights": ["uniform", lambda d: 2 - d]}
    ours = compare(X, y, ["jaccard"], **grid, cv=3)
    theirs = GridSearchCV(Neighbors("jaccard", strategy="mean"), grid, cv=3).fit(X, y)
    assert_array_equal(*(each.cv_results_["mean_test_score"] for each in (ours, theirs)))
