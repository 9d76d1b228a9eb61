"""Both sides of each difference that docs/migrating.md lists, and the calls that it equates."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from rapidfuzz import fuzz, process, utils
from rapidfuzz.distance import Levenshtein
from samples import towns
from sklearn.metrics import pairwise_distances
from sklearn.neighbors import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    NearestNeighbors,
    RadiusNeighborsClassifier,
    RadiusNeighborsRegressor,
)

from knnkit import Neighbors, distance, match, metrics, pairwise

LINE = [[0.0], [1.0], [2.0]]


def test_tied_rows_all_vote():
    X, y = [[1], [-1], [-1]], ["a", "b", "b"]
    assert KNeighborsClassifier(1).fit(X, y).predict_proba([[0]]).max() == 1
    assert_allclose(Neighbors(n_neighbors=1).fit(X, y).predict_proba([[0]]), [[1 / 3, 2 / 3]])


def test_a_draw_of_single_seats_goes_to_the_nearest():
    y = ["z", "b", "a"]
    assert KNeighborsClassifier(3).fit(LINE, y).predict([[0]]) == ["a"]
    assert Neighbors(n_neighbors=3).fit(LINE, y).predict([[0]]) == ["z"]


def test_a_large_offset_changes_no_neighbour():
    X = np.random.default_rng(0).integers(100, size=(200, 20)).astype(float)
    right = NearestNeighbors(algorithm="kd_tree").fit(X).kneighbors(X)[0]
    theirs = NearestNeighbors(algorithm="brute").fit(X + 1e10).kneighbors(X + 1e10)[0]
    assert not np.allclose(theirs, right)
    assert_array_equal(Neighbors().fit(X + 1e10).kneighbors(X + 1e10)[0], right)


@pytest.mark.filterwarnings("ignore:Data was converted to boolean")
def test_metrics_whose_conventions_differ():
    a, b, zero = [0, 2, 1, 1], [0, 2, 1, 0], [0, 0]
    assert pairwise_distances([a], [b], "hamming") == distance(a, b, "hamming(normalize=True)")
    assert distance(a, b, "hamming") == 1
    rows = np.array([a]), np.array([b])
    assert pairwise_distances(*rows, "jaccard") == pytest.approx(1 / 3)
    with pytest.raises(ValueError, match="sets"):
        pairwise(*rows, "jaccard")
    assert pairwise_distances([zero], [zero], "cosine") == 1
    assert distance(zero, zero, "cosine") == 0


def test_mahalanobis_learns_what_scikit_learn_is_given():
    X = np.random.default_rng(0).normal(size=(50, 3)).cumsum(axis=1)
    theirs = NearestNeighbors(metric="mahalanobis", metric_params={"V": np.cov(X.T)}).fit(X)
    assert_allclose(Neighbors("mahalanobis").fit(X).kneighbors()[0], theirs.kneighbors()[0])


def test_an_option_of_another_metric_is_an_error():
    assert NearestNeighbors(metric="manhattan", p=3).fit(LINE).effective_metric_ == "manhattan"
    with pytest.raises((TypeError, ValueError), match=r"\bp\b"):
        Neighbors("manhattan", p=3).fit(LINE)


def test_no_row_within_the_radius():
    with pytest.warns(UserWarning, match="no neighbors"):
        assert np.isnan(RadiusNeighborsRegressor(1).fit(LINE, [1.0, 2, 3]).predict([[9]]))
    with pytest.raises(ValueError, match="fallback"):
        Neighbors(n_neighbors=None, radius=1, strategy="mean").fit(LINE, [1, 2, 3]).predict([[9]])
    theirs = RadiusNeighborsClassifier(1, outlier_label=7).fit(LINE, [4, 4, 7])
    ours = Neighbors(n_neighbors=None, radius=1, fallback=7).fit(LINE, [4, 4, 7])
    assert_array_equal(*(model.predict_proba([[1], [9]]) for model in (ours, theirs)))


def test_rows_within_a_radius_are_sorted():
    assert NearestNeighbors().fit(LINE).radius_neighbors([[2]], 5)[1][0].tolist() == [0, 1, 2]
    assert Neighbors().fit(LINE).radius_neighbors([[2]], 5)[1][0].tolist() == [2, 1, 0]


def test_a_vote_among_many_numbers_must_be_asked_for():
    X, y = np.arange(180)[:, None], np.arange(180) // 3
    with pytest.raises(ValueError, match='strategy="vote"'):
        Neighbors(n_neighbors=1).fit(X, y)
    ours = Neighbors(n_neighbors=1, strategy="vote").fit(X, y)
    assert_array_equal(ours.predict(X), KNeighborsClassifier(1).fit(X, y).predict(X))


def test_columns_are_matched_by_name():
    X = pd.DataFrame({"a": [0.0, 9], "b": [9.0, 0]})
    with pytest.raises(ValueError, match="same order"):
        KNeighborsRegressor(1).fit(X, [1, 2]).predict(X[["b", "a"]])
    assert Neighbors("l2", 1).fit(X, [1, 2]).predict(X[["b", "a"]]).tolist() == [1, 2]


def test_rapidfuzz_calls_and_their_equals():
    choices, query = towns()[0][::10], "villeneuve"
    scorer, processor = Levenshtein.distance, utils.default_process
    theirs = process.extract(query, choices, scorer=scorer, processor=processor)
    model = Neighbors(metrics.Levenshtein(processor=processor)).fit(choices)
    assert_array_equal(np.dstack(model.kneighbors([query]))[0], [each[1:] for each in theirs])
    theirs = process.extract(query, choices, scorer=scorer, score_cutoff=7, limit=None)
    ours = Neighbors("levenshtein").fit(choices).radius_neighbors([query], 7)[1][0]
    assert len(theirs) and ours.tolist() == [row for _, _, row in theirs]
    assert_array_equal(
        pairwise(choices[:9], choices, "levenshtein"),
        process.cdist(choices[:9], choices, scorer=scorer),
    )


def test_differences_from_rapidfuzz():
    assert distance("abcd", "abce", fuzz.ratio) == 1 - fuzz.ratio("abcd", "abce") / 100
    composed, decomposed = "\xe9", "e\u0301"
    assert Levenshtein.distance(composed, decomposed) == 2
    assert distance(composed, decomposed, "levenshtein") == 0
    assert len(process.extract("a", ["a", None, "b"])) == 2
    with pytest.raises(ValueError, match="row 1"):
        Neighbors("levenshtein").fit(["a", None, "b"])
    with pytest.raises(ValueError, match="n_neighbors"):
        Neighbors("levenshtein").fit(["a", "b"]).kneighbors(["a"])
    assert match(["a"], ["a", "b"], n_neighbors=5)["row"].tolist() == [0, 1]
