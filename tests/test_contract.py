"""A plugin whose methods return the wrong thing gets an error, and never reaches compiled code."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from knnkit import Metric, Neighbors, pairwise
from knnkit._core import Index
from knnkit.metrics import Chebyshev, Euclidean, Jaccard, Levenshtein
from knnkit.records import Strings, Vectors
from knnkit.testing import check_metric

POINTS = np.random.default_rng(0).random((300, 3))
WORDS = [f"word {i}" for i in range(300)]


def plugin(base, **methods):
    return type("Plugin", (base,), methods)()


def encoding(change):
    return {"encode": lambda self, records, stored=None: change(records)}


def narrow_queries(self, records, stored=None):
    return records if stored is None else Vectors(records.values[:, :1].copy())


@pytest.mark.parametrize(
    ("base", "methods", "message"),
    [
        (Metric, {"scorer": lambda self, queries, rows: None}, "returned None. Return a Kernel"),
        (Jaccard, {"scorer": lambda self, queries, rows: None}, "returned None. Return a Kernel"),
        (Euclidean, {"index": lambda self, rows, algorithm: None}, "an Index of the 300 rows"),
        (Euclidean, {"index": lambda self, rows, algorithm: Index(10**6, 1)}, "of the 300 rows"),
        (Euclidean, {"index": lambda self, rows, algorithm: Index(300, np.nan)}, "finite cost"),
        (Euclidean, {"read": lambda self, X: X}, "types in knnkit.records"),
        (Euclidean, {"read": lambda self, X: Vectors(X.astype("i1"))}, "the wrong type"),
        (Euclidean, encoding(lambda rows: Vectors(rows.values * np.nan)), "out of range"),
        (Euclidean, encoding(lambda rows: rows.take(slice(0, 2))), "for each of the 300"),
        (Euclidean, {"encode": narrow_queries}, "the 3 columns of the rows"),
        (Levenshtein, encoding(lambda rows: Strings(rows.letters[:5], rows.offsets)), "offsets"),
    ],
)
def test_a_wrong_result_names_the_method(base, methods, message):
    X = WORDS if base in (Jaccard, Levenshtein) else POINTS
    with pytest.raises(TypeError, match=f"method {min(methods)} of the metric Plugin .*{message}"):
        Neighbors(plugin(base, **methods)).fit(X).kneighbors(X)


@pytest.mark.parametrize("span", [None, -1, np.nan, "1"])
def test_a_span_is_a_distance(span):
    field = plugin(Levenshtein, span=lambda self, rows: span)
    with pytest.raises(TypeError, match="method span"):
        Neighbors({"name": field}).fit([{"name": word} for word in WORDS])


def test_a_subclass_with_another_scorer_is_not_pruned_as_its_parent_is():
    metric = plugin(Euclidean, scorer=lambda self, queries, rows: Chebyshev().scorer(queries, rows))
    found = Neighbors(metric, algorithm="tree").fit(POINTS).kneighbors(POINTS)[0]
    assert_array_equal(found, np.sort(pairwise(POINTS, metric="chebyshev"))[:, :5])


def test_a_pairwise_that_would_be_ignored_is_refused():
    with pytest.raises(TypeError, match="defines pairwise, but inherits a compiled scorer"):
        plugin(Euclidean, pairwise=lambda self, queries, rows: 0)


def test_fit_may_sort_the_rows_that_it_is_given():
    metric = plugin(
        Metric,
        fit=lambda self, rows, labels=None: rows.sort(),
        pairwise=lambda self, queries, rows: [[a != b for b in rows] for a in queries],
    )
    assert Neighbors(metric, 1).fit(["b", "a"]).kneighbors(["a"])[1] == 1


def test_a_greatest_distance_is_checked():
    check_metric(plugin(Euclidean, greatest_distance=2.0), POINTS[:20])
    with pytest.raises(AssertionError, match=r"passes its greatest_distance of 0\.5"):
        check_metric(plugin(Euclidean, greatest_distance=0.5), POINTS[:20])


@pytest.mark.parametrize("options", [{"p": 10**400}, {"radius": 10**400}])
def test_a_number_too_large_for_a_float_is_not_valid(options):
    with pytest.raises(ValueError, match="not valid"):
        Neighbors(**options).fit(POINTS)
