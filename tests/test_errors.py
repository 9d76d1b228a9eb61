"""Bad input says what is wrong, where, and what to do; and nothing is lost."""

import numpy as np
import pandas as pd
import pytest

from knnkit import Neighbors, Strategy

X, Y = [[0, 0], [1, 1], [2, 2]], [0, 1, 1]
PEOPLE = pd.DataFrame({"name": ["Ann", None, b"Cy"], "age": [30, 40, np.inf]})


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"metric": "levenstein"}, "Did you mean 'levenshtein'"),
        ({"metric": "minkowski(q=3)"}, "no option 'q'. Its options are: p, scale"),
        ({"metric": "minkowski(p=0)"}, "p=0 .* above 0"),
        ({"metric": "minkowski(p=__import__('os'))"}, "Cannot read metric"),
        ({"metric": "minkowski(3)"}, r"as in 'minkowski\(p=3\)'"),
        ({"metric": "minkowski(p=3)", "p": 1}, "disagree"),
        ({"metric": "euclidean", "p": 1}, "euclidean has no option 'p'"),
        ({"metric": "hamming", "scale": "range"}, "hamming has no option 'scale'"),
        ({"metric": "hamming(normalize='no')"}, "True or False"),
        ({"metric": "levenshtein(weights=(1, 0.5, 1))"}, "three whole numbers"),
        ({"metric": 3}, "not a metric"),
        ({"metric": lambda a: 0}, "two records"),
        ({"scale": "minmax"}, '"standard" or "range"'),
        ({"n_neighbors": 0}, "n_neighbors=0"),
        ({"n_neighbors": 2.5}, "whole number"),
        ({"n_neighbors": None}, "Give a radius"),
        ({"strategy": "mode"}, '"vote", "mean", "median"'),
        ({"weights": "inverse"}, '"uniform", "distance"'),
        ({"ties": "all"}, '"share" or "first"'),
        ({"radius": -1}, "zero or more"),
        ({"radius": np.nan}, "zero or more"),
        ({"algorithm": "kd_tree"}, '"brute" or "tree"'),
        ({"n_jobs": 0}, "number of threads"),
        ({"class_weight": {0: -1}}, "zero or more"),
        ({"class_weight": {"0": 2}}, "which y does not have"),
        ({"class_weight": "balanced", "strategy": "mean"}, "multiplies votes"),
    ],
)
def test_bad_parameters(parameters, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Neighbors(**parameters).fit(X, Y)


@pytest.mark.parametrize(
    ("metric", "records", "message"),
    [
        *[(name, [], "no rows") for name in ("auto", "euclidean", "levenshtein", "hamming")],
        ("auto", np.empty((0, 3)), "no rows"),
        ("auto", None, "Pass a list"),
        ("auto", {1, 2}, "single set"),
        ("auto", [1, 2, 3], r"reshape\(-1, 1\)"),
        ("auto", [["a"], ["b", "c"]], '"jaccard" for lists of items'),
        ("auto", [[1, 2], [3]], "equal length|same length"),
        ("auto", ["a", 7], "7 at row 1"),
        ("auto", ["a", None], r"missing value \(None\) at row 1"),
        ("auto", pd.Series(["a", "b", np.nan]), "missing value .* at row 2"),
        ("auto", [[1, 2], [3, np.nan]], "row 1, column 1"),
        ("auto", [[1, None], [3, 4]], "row 0, column 1"),
        ("auto", pd.DataFrame({"a": [1, 2], "b": [1, np.inf]}), "infinity.* row 1, column 'b'"),
        ("auto", pd.DataFrame({"a": pd.array([1, None])}), "missing value .* row 1, column 'a'"),
        ("auto", np.ma.masked_equal([[1, 2], [3, 4]], 3), "row 1, column 0"),
        ("euclidean", [[2**60], [2**60 + 100]], "Column 0 .* cannot tell apart"),
        ("euclidean", [[1, 10**400]], "too large for float64, at row 0, column 1"),
        ("euclidean", [[1, 2], [3]], "Row 1 of X has 1 values, but row 0 has 2"),
        ("euclidean", np.zeros((2, 2, 2)), r"shape \(2, 2, 2\)"),
        ("euclidean", ["Rome"], "compares vectors, but row 0 of X is 'Rome'"),
        ("euclidean", [[1, "007"]], "'007' at row 0, column 1"),
        ("levenshtein", np.zeros((2, 2)), "2 columns"),
        ("levenshtein", [b"Rome"], "row 0. Decode it"),
        ("hamming", [("a", "b"), ("c",)], "row 1"),
        ("hamming", [("a", "b"), ("c", ["d"])], "row 1, column 1.* not hashable"),
        ({"nome": "jaro"}, PEOPLE, "no column 'nome'; its columns are .'name', 'age'"),
        ({"name": "jaro"}, PEOPLE, "row 2, column 'name'"),
        ({"age": "manhattan"}, PEOPLE, "infinity.* row 2, column 'age'"),
        ("mixed", ["Rome"], "needs a table"),
        (lambda a, b: 0, np.array([[1, np.nan]]), "row 0, column 1"),
        (lambda a, b: 0, ["a", None], "row 1"),
    ],
)
def test_bad_records(metric, records, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Neighbors(metric).fit(records)


@pytest.mark.parametrize(
    ("strategy", "y", "message"),
    [
        (None, [0, 1], "X has 3 rows and y has 2"),
        (None, "abc", "Pass a list"),
        (None, ["a", None, "b"], "None at row 1"),
        (None, [[1, 2], [3], [4]], "unequal length"),
        (None, [0.5, 1, 2], 'strategy="mean"'),
        ("vote", [0.5, 1, 2], "fractions such as 0.5"),
        ("mean", [1, 2, np.inf], "inf at row 2"),
        ("mean", ["1", "2", "3"], "'1' at row 0"),
    ],
)
def test_bad_targets(strategy, y, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Neighbors(strategy=strategy).fit(X, y)


def test_an_explicit_vote_accepts_many_whole_numbers():
    rows = np.arange(60)[:, None]
    assert Neighbors(n_neighbors=1, strategy="vote").fit(rows, rows.ravel()).predict([[7]]) == [7]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.predict([[1, 2, 3]]), "3 features.* expecting 2"),
        (lambda model: model.predict([1, 2]), r"pass \[X\]"),
        (lambda model: model.kneighbors(None, 3), "leaves 2 besides each row"),
        (lambda model: model.kneighbors(X, -1), "n_neighbors=-1"),
        (lambda model: model.radius_neighbors(X), "no radius"),
        (lambda model: model.kneighbors_graph(X, mode="dense"), '"connectivity" or "distance"'),
        (lambda model: model.fit(X).predict(X), "without y"),
        (lambda model: model.set_params(weights=lambda d: -1 - d).predict(X), "zero or more"),
        (lambda model: model.set_params(weights=np.sum).predict(X), r"shape \(\)"),
        (lambda model: model.set_params(strategy=Strategy()).fit(X, Y).predict(X), "must define"),
    ],
)
def test_bad_queries(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(Neighbors(n_neighbors=2).fit(X, Y))


@pytest.mark.parametrize(
    ("records", "y"), [([["a", "b"]], [1, 2]), (["a", None], [1, 2]), ([], [])]
)
def test_a_failed_fit_leaves_the_model_as_it_was(records, y):
    model = Neighbors(n_neighbors=1).fit(X, Y)
    before = dict(vars(model))
    with pytest.raises(ValueError):
        model.fit(records, y)
    assert vars(model) == before
    assert model.predict(X).tolist() == Y


def test_a_column_that_was_empty_at_the_first_fit_is_named_as_the_cause():
    model = Neighbors().fit(pd.DataFrame({"tag": ["a"], "note": [np.nan]}))
    with pytest.raises(TypeError, match=r"column 'note'.* empty at the first fit"):
        model.partial_fit(pd.DataFrame({"tag": ["b"], "note": ["text"]}))
