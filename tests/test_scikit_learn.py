"""Neighbors as a scikit-learn estimator."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import MAKERS, towns
from sklearn.base import is_classifier, is_regressor
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from knnkit import Neighbors
from knnkit.metrics import Levenshtein


@parametrize_with_checks([Neighbors("euclidean", strategy=name) for name in ("vote", "mean")])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_the_strategy_decides_the_kind_of_estimator():
    assert is_classifier(Neighbors())
    assert is_regressor(Neighbors(strategy="median"))
    assert not hasattr(Neighbors(strategy="mean").fit([[0]], [1]), "classes_")


@pytest.mark.parametrize("container", [list, np.array, pd.Series])
def test_strings_in_a_pipeline_and_a_grid_search(container):
    names, countries = (values[::8] for values in towns())
    lower = FunctionTransformer(lambda batch: [name.lower() for name in batch])
    pipeline = make_pipeline(lower, Neighbors(Levenshtein()))
    grid = {"neighbors__metric__normalize": [False, True], "neighbors__n_neighbors": [1, 9]}
    search = GridSearchCV(pipeline, grid, cv=3, error_score="raise").fit(
        container(names), countries
    )
    assert len(set(search.cv_results_["mean_test_score"])) == 4
    assert search.best_score_ > 0.45


@pytest.mark.parametrize("container", [list, pd.Series])
def test_sets_in_cross_validation_and_a_grid_search(container):
    baskets = container([{i % 2, 10 + i % 2, 100 + i} for i in range(40)])
    y = [i % 2 for i in range(40)]
    assert cross_val_score(make_pipeline(Neighbors()), baskets, y, scoring="roc_auc").min() == 1
    search = GridSearchCV(Neighbors(), {"metric": ["jaccard", "tfidf"]}, error_score="raise")
    assert search.fit(baskets, y).best_score_ == 1


@pytest.mark.parametrize("kind", MAKERS)
def test_pickling_keeps_the_answers(kind):
    for make in MAKERS[kind].values():
        records = make(np.random.default_rng(0), 120)
        model = Neighbors().fit(records[:100])
        expected = model.kneighbors(records[100:])
        assert_array_equal(pickle.loads(pickle.dumps(model)).kneighbors(records[100:]), expected)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize(
    ("scale", "scaler"), [("standard", StandardScaler), ("range", MinMaxScaler)]
)
def test_scale_is_that_of_the_scalers(metric, scale, scaler):
    X = np.random.default_rng(0).normal(size=(120, 4)) * [1, 1000, 0.01, 0] + 5
    X[100:, 3] = 6  # A constant column is left unscaled.
    scaled = scaler().fit(X[:100]).transform(X)
    found = Neighbors(metric, scale=scale).fit(X[:100]).kneighbors(X[100:])
    assert_allclose(found, Neighbors(metric).fit(scaled[:100]).kneighbors(scaled[100:]), rtol=1e-9)


def test_scaling_keeps_equal_gaps_equal_in_any_row_order():
    rng = np.random.default_rng(0)
    X = rng.integers(16, size=(2000, 2)) + 1e9
    model = Neighbors(scale="standard").fit(X)
    shuffled = Neighbors(scale="standard").fit(rng.permutation(X))
    assert_array_equal(model.metric_.scales_, shuffled.metric_.scales_)
    assert_allclose(model.metric_.scales_, (X - 1e9).std(axis=0), rtol=1e-14)
    halfway = np.c_[np.arange(15) + 0.5, np.zeros(15)] + 1e9
    assert len(np.unique(model.kneighbors(halfway, 1)[0])) == 1


def test_a_grid_reaches_the_options_of_a_metric_given_by_name():
    model = Neighbors("minkowski(p=3)", 1).set_params(metric__p=1).fit([[0, 0]])
    assert model.kneighbors([[3, 4]])[0] == 7


@pytest.mark.parametrize("kind", MAKERS)
@pytest.mark.parametrize("y", [None, [0, 1] * 10])
def test_a_model_shows_itself_in_a_notebook(kind, y):
    model = Neighbors()
    assert "Neighbors" in model._repr_html_()
    make = next(iter(MAKERS[kind].values()))
    assert "Neighbors" in model.fit(make(np.random.default_rng(0), 20), y)._repr_html_()


@pytest.mark.parametrize("metric", ["gower", "hamming"])
def test_a_selector_passes_missing_values_to_a_metric_that_takes_them(metric):
    y = np.arange(30) % 2
    X = np.column_stack([np.where(np.arange(30) % 7, 1, np.nan), y])
    selector = SequentialFeatureSelector(Neighbors(metric), n_features_to_select=1, cv=2)
    assert selector.fit(X, y).get_support().tolist() == [False, True]
