"""`compare` gives the scores of a grid search, from far fewer searches."""

import json
import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from samples import MAKERS, words
from scipy.sparse import coo_matrix
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.metrics import accuracy_score, f1_score, make_scorer
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneOut,
    StratifiedKFold,
    cross_val_score,
    train_test_split,
)

from knnkit import Metric, Neighbors, Strategy, compare, list_metrics, search
from knnkit.comparison import trials
from knnkit.comparison.defaults import CANDIDATES, LEARNT
from knnkit.datasets import load_iris, load_penguins, load_towns
from knnkit.metrics import Rerank

IRIS = load_iris(return_X_y=True)


def tied_words(n=120, longest=4):
    rng = np.random.default_rng(0)
    X = words(rng, n, "abc", longest)
    labels = np.array(["x", "y", "z"])[[(word.count("a") + rng.integers(2)) % 3 for word in X]]
    return X, labels, np.array([len(word) for word in X]) + rng.normal(size=n)


def halving(distances):
    return 0.5**distances


def assert_as_grid_search(X, y, cv=3, scoring=None, **options):
    options = {"n_neighbors": [1, 4, 9], "strategy": "vote"} | options
    result = compare(X, y, cv=cv, scoring=scoring, **options)
    model = Neighbors(strategy=options["strategy"], class_weight=options.get("class_weight"))
    grid = [{name: [value] for name, value in p.items()} for p in result.cv_results_["params"]]
    expected = GridSearchCV(model, grid, cv=cv, scoring=scoring, error_score="raise").fit(X, y)
    for name, values in expected.cv_results_.items():
        if "time" not in name:
            assert list(result.cv_results_[name]) == list(values), name
    assert (result.best_params_, result.best_score_) == (
        expected.best_params_,
        expected.best_score_,
    )
    assert result.best_estimator_.predict(X).tolist() == expected.predict(X).tolist()
    return result


def text_of(result):
    return " ".join(str(result).split())


def test_the_iris_case():
    X, _, y, _ = train_test_split(*IRIS, test_size=0.3, random_state=42, stratify=IRIS[1])
    result = compare(X, y, metrics=["euclidean"], weights=["uniform"], scale=["standard"], cv=5)
    assert result.best_params_ == {
        "metric": "euclidean",
        "scale": "standard",
        "n_neighbors": 14,
        "weights": "uniform",
    }
    assert round(result.best_score_, 4) == 0.9714


@pytest.mark.parametrize("longest", [3, 9], ids=["repeated rows", "distinct rows"])
@pytest.mark.parametrize("scoring", [None, "f1_macro", "neg_log_loss", "balanced_accuracy"])
def test_votes_score_as_in_a_grid_search(scoring, longest):
    X, y, _ = tied_words(longest=longest)
    assert_as_grid_search(X, y, scoring=scoring, metrics=["levenshtein"])


@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error"])
@pytest.mark.parametrize("strategy", ["mean", "median"])
def test_amounts_score_as_in_a_grid_search(strategy, scoring):
    X, _, y = tied_words()
    assert_as_grid_search(X, y, scoring=scoring, strategy=strategy, metrics=["levenshtein"])


def test_scorers_see_the_labels_and_the_candidate():
    X, y, _ = tied_words()

    def by_hand(model, X, y):
        sure = model.predict_proba(X)[:, list(model.classes_).index("y")].mean()
        return model.score(X, y) + sure + model.score(X[:5], y[:5]) / model.n_neighbors

    options = {"metrics": ["jaro"], "n_neighbors": [2, 5]}
    assert_as_grid_search(X, y, scoring=by_hand, **options)
    assert_as_grid_search(X, y == "x", scoring="roc_auc", **options)
    two = np.where(y == "x", "x", "other")
    assert_as_grid_search(X, two, scoring=make_scorer(f1_score, pos_label="x"), **options)


def test_weightings_threads_and_several_targets(eager_threads, monkeypatch):
    X, y, amounts = tied_words()
    options = {"metrics": ["levenshtein"], "n_neighbors": [5, 2], "n_jobs": 3}
    assert_as_grid_search(X, y, weights=[halving, "distance"], class_weight="balanced", **options)
    assert_as_grid_search(X, np.column_stack([y, y[::-1]]), **options)
    assert_as_grid_search(X, np.column_stack([amounts, -amounts]), strategy="mean", **options)
    monkeypatch.setattr(trials, "OUTCOME_BUDGET", 500)
    assert_as_grid_search(X, y, scoring="neg_log_loss", **options)


def test_a_users_strategy():
    class Largest(Strategy):
        def predict(self, neighbors):
            return [targets.max() for targets, _ in neighbors]

    X, _, y = tied_words()
    result = assert_as_grid_search(X, y, metrics=["jaro"], strategy=Largest(), weights="uniform")
    assert "predicted by Largest()" in text_of(result)


@pytest.mark.parametrize("kind", MAKERS)
def test_every_kind_of_record_with_its_default_metrics(kind):
    rng = np.random.default_rng(1)
    X = next(iter(MAKERS[kind].values()))(rng, 60)
    assert_as_grid_search(X, rng.integers(3, size=60), n_neighbors=[3], weights=["distance"], cv=2)


def test_every_default_is_a_metric():
    names = {metric.partition("(")[0] for metrics in CANDIDATES.values() for metric in metrics}
    assert names <= set(list_metrics())


def test_defaults_suit_the_targets_and_the_folds():
    def tried(X, y, **options):
        return set(compare(X, y, n_neighbors=3, **options).cv_results_["param_metric"])

    X = MAKERS["categories"]["narrow"](np.random.default_rng(0), 30)
    assert tried(X, [0, 1] * 15, cv=2) == {"hamming", "value_difference", LEARNT}
    assert tried(X, np.arange(30) / 7, cv="loo") == {"hamming"}


def test_learnt_weights_win_among_irrelevant_columns():
    X = np.hstack([IRIS[0], np.random.default_rng(0).normal(0, 3, (150, 12))])
    assert compare(X, IRIS[1], n_neighbors=5).best_params_["metric"] == LEARNT


def test_reranking_scores_as_in_a_grid_search():
    X, y, _ = tied_words(longest=9)
    assert_as_grid_search(X, y, metrics=[Rerank("jaccard", "levenshtein", candidates=12)])


def test_containers_do_not_matter():
    X, y = IRIS
    options = {"n_neighbors": [3, 8], "metrics": ["euclidean"]}
    expected = compare(X, y, **options).cv_results_["mean_test_score"].tolist()
    frame = pd.DataFrame(X, columns=list("abcd"), index=np.arange(150)[::-1])
    for records in [frame, pl.DataFrame(X), X.tolist(), iter(X.tolist()), frame.to_dict("records")]:
        result = compare(records, pd.Series(y, frame.index), **options)
        assert result.cv_results_["mean_test_score"].tolist() == expected
    flags = X.mean(axis=0) < X
    scores = [compare(each, y, ["jaccard"]).best_score_ for each in (flags, coo_matrix(flags))]
    assert scores[0] == scores[1]


def test_one_search_serves_every_k_and_weighting(monkeypatch):
    searches, run = [], search.Search.run
    monkeypatch.setattr(search.Search, "run", lambda *args: searches.append(1) or run(*args))
    compare(*IRIS, metrics=["euclidean", "hamming"], scoring="neg_log_loss", n_neighbors=[1, 2, 7])
    assert len(searches) == (2 + 1) * 5
    compare(*IRIS, metrics=["hamming"], cv="loo")
    assert len(searches) == 16


def test_metrics_learn_only_from_the_stored_rows():
    learnt = []

    class Watching(Metric):
        def fit(self, X, y=None):
            learnt.append(X[:, 0].tolist())
            return self

        def pairwise(self, queries, rows):
            return abs(queries - rows.T)

    X = np.arange(6.0)[:, None]
    compare(X, [0, 1] * 3, metrics=[Watching()], cv=KFold(3), n_neighbors=1)
    assert learnt == [[2, 3, 4, 5], [0, 1, 4, 5], [0, 1, 2, 3], [0, 1, 2, 3, 4, 5]]


def test_default_folds_guesses_and_the_scores_beside():
    X, y = load_penguins(return_X_y=True)
    folds = StratifiedKFold(5, shuffle=True, random_state=3)
    result = compare(X, y, ["gower"], n_neighbors=25, weights="uniform", random_state=3)
    for name, scoring in [("score", None), ("balanced_accuracy", "balanced_accuracy")]:
        expected = cross_val_score(result.best_estimator_, X, y, cv=folds, scoring=scoring).mean()
        assert result.cv_results_[f"mean_test_{name}"] == [expected]
    guess = cross_val_score(DummyClassifier(), X, y, cv=folds).mean()
    assert f"always the majority {guess:.4f} 0.3333" in text_of(result)
    X, y = IRIS[0][:, :3], IRIS[0][:, 3]
    guess = cross_val_score(DummyRegressor(), X, y, cv=KFold(5, shuffle=True, random_state=0))
    assert f"always the mean {guess.mean():.4f}" in text_of(compare(X, y, n_neighbors=3))


def test_leave_one_out():
    X, y, _ = tied_words(40, 3)
    options = {"metrics": ["levenshtein"], "n_neighbors": [1, 3, 8]}
    one_search, many = (compare(X, y, cv=cv, **options) for cv in ("loo", LeaveOneOut()))
    scores = [result.cv_results_["mean_test_score"].tolist() for result in (one_search, many)]
    assert scores[0] == scores[1]


def test_groups_stay_together():
    X, y = np.arange(40.0).repeat(3)[:, None], np.array([0, 1] * 20).repeat(3)
    options = {"metrics": ["euclidean"], "n_neighbors": 1}
    leaky = compare(X, y, **options)
    assert leaky.best_score_ > 0.9 and "exact duplicate" in text_of(leaky)
    for cv in (None, 4, GroupKFold(4)):
        result = compare(X, y, groups=X[:, 0], cv=cv, **options)
        assert result.best_score_ < 0.5 and "duplicate" not in text_of(result)


def test_unique_labels_need_test_queries():
    X = ["receive", "believe", "separate", "definite"]
    with pytest.raises(ValueError, match=r"test=\(queries, answers\)"):
        compare(X, X)
    queries, answers = ["receeve", "seperate", "definite", "wierd"], [X[0], *X[2:], "weird"]
    result = compare(X, X, test=(queries, answers))
    assert result.best_score_ == accuracy_score(answers, result.best_estimator_.predict(queries))
    assert result.best_score_ == 0.75
    for said in ["4 test records", "k above 4", "25% of the held-out", "predict them: weird"]:
        assert said in text_of(result)


def test_test_queries_in_a_frame_are_matched_by_name():
    X, y = load_penguins(return_X_y=True, as_frame=True)
    result = compare(X[::2], y[::2], ["gower"], test=(X.iloc[:40, ::-1], y[:40]))
    assert result.best_score_ == result.best_estimator_.score(X[:40], y[:40])
    assert "50% of the held-out" in text_of(result)


@pytest.mark.parametrize("scoring", [None, "f1_macro", "neg_log_loss", "precision_macro"])
def test_rare_classes_and_large_k_are_reported(scoring):
    X, y = IRIS[0][::8], IRIS[1][::8].copy()
    y[0], y[1:3] = "lone", "pair"
    result = compare(X, y, ["euclidean"], [1, 3, 15, 16], scale=[None], scoring=scoring)
    assert np.isfinite(result.cv_results_["mean_test_score"]).all()
    assert set(result.cv_results_["param_n_neighbors"]) == {1, 3, 15}
    for said in ["k above 15", "predict them: lone.", "there are folds: pair"]:
        assert said in text_of(result)


def test_folds_without_a_score_are_left_out():
    X, y = np.arange(30.0)[:, None], np.arange(30) < 3
    result = compare(X, y, ["euclidean"], 3, scoring="roc_auc")
    assert result.best_score_ > 0.5 and "leave out 2 folds" in text_of(result)
    json.dumps(result.to_dict(), allow_nan=False)


def test_candidates_that_cannot_answer_lose():
    result = compare(*IRIS, ["euclidean"], [1, 120], "uniform", class_weight={"setosa": 0})
    assert result.best_params_["n_neighbors"] == 120
    assert "2 candidates could not be scored" in text_of(result)
    assert result.cv_results_["rank_test_score"].tolist() == [3, 1, 3, 1]


def test_the_strategy_is_chosen_and_said():
    X = np.random.default_rng(0).normal(size=(80, 1))
    prices = np.arange(80) * 100
    assert compare(X, prices % 300 * 1.0, n_neighbors=1).strategy_ == "vote"
    assert "the mean of the neighbours" in text_of(compare(X, prices * 1.0, n_neighbors=1))
    with pytest.raises(ValueError, match='strategy="mean"'):
        compare(X, prices)


@pytest.mark.parametrize("cv", [None, "loo"])
def test_which_metrics_cannot_be_told_from_the_best(cv):
    X, y = load_towns(return_X_y=True)
    metrics = ["hamming", "tfidf", "tfidf(ngram=3)"]
    result = compare(X[::4], y[::4], metrics, n_neighbors=9, cv=cv)
    assert result.best_params_["metric"] == "tfidf"
    assert "Not distinguishable from the best: tfidf(ngram=3)." in text_of(result)
    assert "was chosen on these" in text_of(result)


def test_the_result_as_data():
    result = compare(*IRIS, ["cosine", {0: "manhattan"}], [2, 1], weights=["uniform", halving])
    frame = result.to_frame()
    assert frame["metric"].tolist() == ["cosine"] * 8 + ["{0: 'manhattan'}"] * 4
    assert frame["n_neighbors"].tolist() == [2, 2, 1, 1] * 3
    assert frame["mean_test_score"][result.best_index_] == result.best_score_
    data = json.loads(json.dumps(result.to_dict()))
    assert data["best_score"] == result.best_score_ and data["results"][1]["weights"] == "halving"
    assert str(pickle.loads(pickle.dumps(result))) == str(result)


def test_a_row_number_is_warned_of():
    X = np.column_stack([np.arange(150), IRIS[0]])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        compare(X, IRIS[1], n_neighbors=1)
    assert ["row number" in str(warning.message) for warning in caught] == [True]


def test_a_plugins_error_reaches_the_caller():
    def broken(a, b):
        raise ValueError("broken plugin")

    with pytest.raises(ValueError, match=r"^broken plugin"):
        compare(*IRIS, metrics=[broken], scoring="f1_macro")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": []}, "metrics is empty"),
        ({"metrics": ["euclidian"]}, "Did you mean 'euclidean'"),
        ({"metrics": ["hamming"], "scale": ["standard"]}, "applies to none"),
        ({"scale": ["unit"]}, "scale='unit'"),
        ({"n_neighbors": [0]}, "n_neighbors=0"),
        ({"n_neighbors": None}, "n_neighbors=None"),
        ({"n_neighbors": [500]}, "only 120 rows"),
        ({"weights": ["near"]}, "weights='near'"),
        ({"cv": 1}, "cv=1 is not valid"),
        ({"cv": "all"}, "cv='all' is not valid"),
        ({"cv": 151}, "151 folds"),
        ({"cv": [([0, 1], [200])]}, "row numbers below 150"),
        ({"cv": "loo", "groups": range(150)}, "LeaveOneGroupOut"),
        ({"groups": [1, 2]}, "groups has 2 values"),
        ({"test": IRIS, "cv": 3}, "takes the place of folds"),
        ({"test": IRIS[0]}, "Give a pair"),
        ({"test": (IRIS[0][:, :2], IRIS[1])}, "In test: X has 2 features"),
        ({"scoring": ["accuracy"]}, "Give one name"),
        ({"scoring": "best"}, "scoring"),
        ({"scoring": "f1", "n_neighbors": 1}, "No candidate could be scored by f1"),
        ({"X": [*"ab" * 74, "c", None]}, "row 149"),
        ({"y": IRIS[0][:, 0], "scoring": "roc_auc"}, "needs the probabilities"),
        ({"X": "Paris"}, "Pass a list"),
        ({"X": [], "y": []}, "0 rows"),
        ({"y": IRIS[1][:9]}, "150 rows and y has 9"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        compare(**{"X": IRIS[0], "y": IRIS[1]} | options)
