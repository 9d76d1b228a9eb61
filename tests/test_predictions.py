"""Seats, weights and strategies."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd
import polars as pl
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from knnkit import Neighbors, Strategy, hits, pairwise, search
from knnkit.strategies import Median, Vote

LINE = [[0], [1], [2], [3], [4], [5]]


@pytest.mark.parametrize("spread", [2, 12], ids=["repeated rows", "distinct rows"])
@pytest.mark.parametrize("leave_one_out", [False, True])
@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("ties", ["share", "first"])
@pytest.mark.parametrize(("k", "radius"), [(1, None), (6, None), (30, None), (6, 2), (None, 2)])
def test_predictions_equal_a_plain_loop(
    spread, leave_one_out, weights, ties, k, radius, monkeypatch
):
    for module in (hits, search):  # Small enough that batches have to split.
        monkeypatch.setattr(module, "HIT_BUDGET", 300)
    rng = np.random.default_rng(spread)
    X, y = rng.integers(spread, size=(90, 3)), rng.integers(5, size=90)
    queries = None if leave_one_out else rng.integers(spread + 2, size=(80, 3))
    lines = pairwise(X if leave_one_out else queries, X, "manhattan").tolist()
    orders = [reference.ranked(line, i if leave_one_out else None) for i, line in enumerate(lines)]
    counted = [reference.weigh(order, k, radius or np.inf, ties, weights) for order in orders]
    model = Neighbors("manhattan", k, radius=radius, ties=ties, weights=weights, fallback=-1)

    shares = [reference.shares(rows, y, range(5)) if rows else [0] * 5 for rows in counted]
    assert_allclose(model.fit(X, y).predict_proba(queries), shares, rtol=1e-12)
    for name, average in [("mean", reference.mean), ("median", reference.median)]:
        expected = [average(rows, y) if rows else -1 for rows in counted]
        found = model.set_params(strategy=name).fit(X, y).predict(queries)
        assert_allclose(found, expected, rtol=1e-12)


def test_shared_seats_are_the_average_over_every_row_order():
    X, y = np.array([[0], [1], [-1], [1], [-1]]), np.array(list("abbca"))
    votes = [
        Neighbors(n_neighbors=3, ties="first").fit(X[order], y[order]).predict_proba([[0]])
        for order in map(list, permutations(range(5)))
    ]
    assert_allclose(Neighbors(n_neighbors=3).fit(X, y).predict_proba([[0]]), np.mean(votes, 0))


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: d.max(1, keepdims=True) - d])
def test_without_ties_results_are_scikit_learns(weights):
    rng = np.random.default_rng(0)
    X, queries, y = rng.normal(size=(200, 4)), rng.normal(size=(50, 4)), rng.integers(3, size=200)
    theirs = KNeighborsClassifier(6, weights=weights).fit(X, y)
    ours = Neighbors(n_neighbors=6, weights=weights).fit(X, y)
    assert_array_equal(ours.predict(queries), theirs.predict(queries))
    assert_allclose(ours.predict_proba(queries), theirs.predict_proba(queries), atol=1e-12)
    for mode in ("connectivity", "distance"):
        graphs = [model.kneighbors_graph(mode=mode).toarray() for model in (ours, theirs)]
        assert_allclose(*graphs)
    amounts = rng.normal(size=(200, 2))
    theirs = KNeighborsRegressor(6, weights=weights).fit(X, amounts)
    ours.set_params(strategy="mean").fit(X, amounts)
    assert_allclose(ours.predict(queries), theirs.predict(queries))
    assert ours.score(queries, amounts[:50]) == pytest.approx(theirs.score(queries, amounts[:50]))


def test_a_draw_goes_to_the_first_class_unless_each_has_one_seat():
    assert Neighbors(n_neighbors=4).fit(LINE, list("zzaabc")).predict([[0]])[0] == "a"
    assert Neighbors(n_neighbors=4).fit(LINE, list("zyxabc")).predict([[0]])[0] == "z"
    assert Neighbors(n_neighbors=4).fit(LINE, list("zyxabc")).predict([[0.5]])[0] == "y"


def test_totals_that_differ_by_rounding_are_a_draw():
    model = Neighbors(n_neighbors=3, weights=lambda d: np.array([[0.1, 0.2, 0.3]]))
    model.fit(LINE[:3], list("bba"))
    assert model.predict([[0]])[0] == "a"
    assert model.predict_proba([[0]]).tolist() == [[0.5, 0.5]]


def test_infinite_weights_alone_count():
    model = Neighbors(n_neighbors=3, strategy="mean", weights=lambda d: np.where(d, 1, np.inf))
    assert model.fit(LINE, range(6)).predict([[0], [0.5]]).tolist() == [0, 1]


def test_class_weight_multiplies_votes():
    y = list("aaaabb")
    model = Neighbors(n_neighbors=6, class_weight="balanced").fit(LINE, y)
    assert_allclose(model.predict_proba([[0]]), [[0.5, 0.5]])
    assert_allclose(
        model.set_params(class_weight={"b": 6}).fit(LINE, y).predict_proba([[0]]), [[0.25, 0.75]]
    )


def test_means_survive_huge_targets():
    model = Neighbors(n_neighbors=2, strategy="mean")
    assert model.fit(LINE[:2], [1.5e308, 1.5e308]).predict([[0]])[0] == 1.5e308
    assert model.fit([[0]] * 3, [1e30, 1, 2]).predict(None)[0] == 1.5


@pytest.mark.parametrize(
    "y",
    [
        ["x", "y"],
        [True, False],
        [2**70, 1],
        [1, "1"],
        np.array([3, 200], np.uint8),
        np.array([-3.0, 2.0], np.float32),
        np.array(["x", "yy"]),
        np.array(["2020-01-01", "2021-01-01"], "M8[D]"),
        pd.Series(["x", "y"], dtype="category", index=[5, 0]),
        pd.Series([2**60 + 1, 2], dtype="Int64"),
        pl.Series(["007", "7"]),
    ],
    ids=repr,
)
def test_labels_come_back_as_given(y):
    predicted = Neighbors(n_neighbors=1).fit(LINE[:2], y).predict(LINE[:2])
    assert list(predicted) == list(y)
    if isinstance(y, np.ndarray):
        assert predicted.dtype == y.dtype
    elif isinstance(y, list):
        assert list(map(type, predicted.tolist())) == list(map(type, y))


def test_several_target_columns_keep_their_own_types():
    y = pd.DataFrame({"size": [1, 1, 1, 2, 2, 2], "colour": list("rrgggg")})
    model = Neighbors(n_neighbors=3, radius=9, fallback=[0, "?"]).fit(LINE, y)
    assert model.predict([[0], [5], [99]]).tolist() == [[1, "r"], [2, "g"], [0, "?"]]
    assert [classes.tolist() for classes in model.classes_] == [[1, 2], ["g", "r"]]
    assert_allclose(model.predict_proba([[0]])[1], [[1 / 3, 2 / 3]])
    assert model.score([[0], [5]], [[1, "r"], [2, "r"]]) == 0.5


@pytest.mark.parametrize(
    ("y", "fallback"),
    [(np.array(["a", "b"]), "unknown"), ([1, 2], "none"), (np.array([1, 2], np.uint8), -1)],
)
def test_the_fallback_comes_back_whole(y, fallback):
    model = Neighbors(n_neighbors=1, radius=0.5, fallback=fallback).fit(LINE[:2], y)
    assert model.predict([[9], [1]]).tolist() == [fallback, y[1]]
    assert model.predict([[9]]).tolist() == [fallback]
    assert model.predict_proba([[9]]).tolist() == [[0, 0]]
    assert model.set_params(fallback=y[1]).predict_proba([[9]]).tolist() == [[0, 1]]


class CountRows(Strategy):
    def predict(self, neighbors):
        return [len(targets) for targets, weights in neighbors]


class Nearest(Strategy):
    classifies = True

    def predict(self, neighbors):
        return neighbors.targets[neighbors.offsets[:-1]]


def test_a_users_strategy_sees_every_row_that_counts():
    model = Neighbors(n_neighbors=2, strategy=CountRows()).fit([[0]] * 5 + [[9]], [1.5] * 6)
    assert model.predict([[0], [9]]).tolist() == [5, 6]
    assert not hasattr(model, "predict_proba")
    assert not hasattr(model, "classes_")


def test_a_users_strategy_can_classify():
    model = Neighbors(strategy=Nearest()).fit(LINE, list("zaaaaa"))
    assert model.predict([[0], [4]]).tolist() == ["z", "a"]
    assert model.score([[0], [4]], ["z", "z"]) == 0.5


@pytest.mark.parametrize("strategy", ["vote", "mean", "median"])
def test_no_queries_give_empty_results(strategy):
    model = Neighbors(n_neighbors=2, strategy=strategy).fit([[0]] * 4, [1, 2, 1, 2])
    assert model.predict(np.empty((0, 1))).shape == (0,)
    assert model.kneighbors([])[1].shape == (0, 2)
    assert model.radius_neighbors([], 1)[1].shape == (0,)


def test_a_million_equal_weights_split_exactly_in_half():
    y = np.arange(1_000_000)
    model = Neighbors(n_neighbors=100_000, strategy="median").fit(np.zeros((len(y), 1)), y)
    assert model.predict([[0]]) == np.median(y)


class PassesOn(Strategy):
    def __init__(self, to, **changes):
        self.to, self.changes = to, changes

    def predict(self, neighbors):
        changed = {name: change(getattr(neighbors, name)) for name, change in self.changes.items()}
        return self.to.predict(replace(neighbors, **changed))


def passed_on(to, y, **changes):
    return Neighbors(n_neighbors=3, strategy=PassesOn(to, **changes)).fit(LINE, y).predict([[0]])


@pytest.mark.parametrize("dtype", ["i1", "i8", ">i4"])
def test_a_strategy_may_pass_any_numbers_on_to_a_built_in_one(dtype):
    y = np.array([3, 9, 3, 0, 0, 0], dtype)
    assert passed_on(Vote(), y, weights=np.float32) == 3
    assert passed_on(Median(), y, targets=np.float32) == passed_on(Median(), y) == 3


@pytest.mark.parametrize(
    "changes",
    [{"targets": np.negative}, {"weights": np.diff}, {"offsets": np.flip}, {"offsets": np.square}],
)
def test_a_built_in_strategy_refuses_broken_neighborhoods(changes):
    with pytest.raises(ValueError, match="Give"):
        passed_on(Vote(), [3, 9, 3, 0, 0, 0], **changes)


def test_probabilities_need_a_model_that_was_fitted_for_them():
    model = Neighbors(strategy="mean").fit(LINE, range(6)).set_params(strategy="vote")
    with pytest.raises(ValueError, match="Call fit again"):
        model.predict_proba(LINE)
