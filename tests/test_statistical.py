"""Correlation, Mahalanobis, Canberra and Bray-Curtis."""

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from samples import read_example
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from knnkit import Neighbors, distance, pairwise

METRICS = ["correlation", "mahalanobis", "canberra", "braycurtis"]


def iris():
    return np.array([list(row.values())[:4] for row in read_example("iris")], float)


def correlated(n_rows, n_columns):
    rng = np.random.default_rng(0)
    return rng.normal(size=(n_rows, n_columns)) @ rng.normal(size=(n_columns, n_columns))


@pytest.mark.parametrize("metric", METRICS)
def test_iris_agrees_with_scipy(metric, simd_level):
    rows = iris()
    options = {"VI": np.linalg.inv(np.cov(rows.T))} if metric == "mahalanobis" else {}
    expected = cdist(rows, rows, metric, **options)
    assert_allclose(pairwise(rows, metric=metric), expected, rtol=1e-12, atol=1e-15)


@pytest.mark.parametrize("metric", METRICS)
def test_scaling_is_that_of_standardised_rows(metric):
    rows = iris()
    standard = (rows - rows.mean(axis=0)) / rows.std(axis=0)
    scaled = pairwise(rows, metric=f"{metric}(scale='standard')")
    assert_allclose(scaled, pairwise(standard, metric=metric), rtol=1e-9, atol=1e-14)


@pytest.mark.parametrize("factor", [2.0**-1000, 2.0**-600, 2.0**600, 2.0**1019])
@pytest.mark.parametrize("metric", METRICS)
def test_the_size_of_the_numbers_does_not_matter(metric, factor):
    rows = correlated(40, 9)
    assert_allclose(pairwise(rows * factor, metric=metric), pairwise(rows, metric=metric), 1e-12)


@pytest.mark.parametrize("metric", METRICS)
def test_two_zero_vectors_are_at_zero(metric):
    assert distance([0, 0, 0], [0, 0, 0], metric) == 0


@pytest.mark.parametrize("metric", METRICS)
def test_sparse_rows_are_refused(metric):
    with pytest.raises(TypeError, match="toarray"):
        Neighbors(metric).fit(csr_array(iris()))


def test_a_constant_vector_is_uncorrelated_with_any_other():
    rows = [[0.1, 0.1, 0.1], [7, 7, 7], [1, 2, 4]]
    assert pairwise(rows[:1], rows, "correlation").tolist() == [[0, 0, 1]]


def test_opposite_vectors_are_infinitely_far_by_bray_curtis():
    assert distance([1, -2], [-1, 2], "braycurtis") == np.inf


@pytest.mark.parametrize(
    "rows",
    [
        np.c_[iris(), np.full(150, 7.1)],
        np.c_[iris(), iris() @ [1, 2, 0, -1]],
        np.eye(5)[np.arange(60) % 5],
        correlated(10, 30),
    ],
    ids=["constant column", "dependent column", "one-hot", "few rows"],
)
def test_a_singular_covariance_acts_as_its_pseudo_inverse(rows):
    measure = reference.mahalanobis(rows)
    expected = [[measure(query, row) for row in rows] for query in rows[:5]]
    assert_allclose(pairwise(rows[:5], rows, "mahalanobis"), expected, rtol=1e-9)


def test_a_departure_from_a_constant_column_counts_unscaled():
    assert pairwise([[0, 9]], [[-1, 5], [0, 5], [1, 5]], "mahalanobis")[0, 1] == 4


def test_the_covariance_is_the_same_for_any_order_of_rows():
    rows = correlated(5000, 12) ** 3 + 1e6
    first, second = (Neighbors("mahalanobis").fit(each).metric_ for each in (rows, rows[::-1]))
    for name in ("centres_", "scales_", "whitening_"):
        assert_array_equal(getattr(first, name), getattr(second, name))


@pytest.mark.parametrize("algorithm", ["brute", "tree"])
@pytest.mark.parametrize("metric", ["correlation", "mahalanobis"])
def test_few_rows_are_scored(metric, algorithm):
    rows = correlated(10_000, 5)
    model = Neighbors(metric, algorithm=algorithm).fit(rows[200:])
    assert reference.share_scored(model, rows[:200]) < 0.02


def test_a_covariance_too_large_for_the_memory_is_refused():
    with pytest.raises(ValueError, match="covariance of 1,000,000 columns"):
        Neighbors("mahalanobis").fit(np.eye(2, 10**6))
