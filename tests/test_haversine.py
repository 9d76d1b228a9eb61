"""Places on a sphere: the poles, the date line, and mistakes in units."""

from math import pi

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics.pairwise import haversine_distances

from knnkit import Neighbors, distance, pairwise, simd
from knnkit.search import Wanted

DEGREES = "haversine(degrees=True)"


@pytest.mark.parametrize(
    ("a", "b", "degrees_apart"),
    [
        ((90, 0), (90, 123), 0),
        ((10, 180), (10, -180), 0),
        ((10, 20), (10, 20 + 360e6), 0),
        ((0, 179.5), (0, -179.5), 1),
        ((90, 0), (-90, 0), 180),
        ((0, -90), (0, 90), 180),
        ((90 - 2**-30, 0), (90 - 2**-30, 180), 2**-29),
        ((0, 0), (3e-200, 4e-200), 5e-200),
    ],
)
def test_known_angles(a, b, degrees_apart):
    assert_allclose(distance(a, b, DEGREES), degrees_apart * pi / 180, rtol=1e-12)
    assert distance(a, b, DEGREES) == distance(b, a, DEGREES)


def test_equals_scikit_learn_alike_on_every_build(monkeypatch):
    rng = np.random.default_rng(0)
    places = rng.uniform([-pi / 2, -pi], [pi / 2, pi], (300, 2)) * rng.choice([1, 0.1], (300, 1))
    matrix = pairwise(places, metric="haversine")
    assert_allclose(matrix, haversine_distances(places), rtol=1e-12)
    for level in simd.supported:
        monkeypatch.setattr(simd, "level", level)
        assert_array_equal(pairwise(places, metric="haversine"), matrix)


def test_a_pole_in_float32():
    pole = np.array([[pi / 2, 0], [0, 0]], np.float32)
    assert_allclose(pairwise(pole, metric="haversine"), [[0, pi / 2], [pi / 2, 0]], atol=1e-15)


@pytest.mark.parametrize("algorithm", ["tree", "brute"])
def test_search_across_the_date_line_and_the_pole(algorithm):
    rng = np.random.default_rng(1)
    places = rng.uniform([85, 170], [90, 190], (4000, 2))
    places[:, 1] -= 360 * (places[:, 1] > 180)
    rows, queries = places[300:], places[:300]
    model = Neighbors(DEGREES, 10, algorithm=algorithm).fit(rows)
    order = pairwise(queries, rows, DEGREES).argsort(kind="stable")
    assert_array_equal(model.kneighbors(queries)[1], order[:, :10])
    search = model._store.plan(model._request(queries, Wanted(10)))
    search.run(lambda batch, hits: None)
    assert search.n_scored < 300 * len(queries)


def test_as_a_field_over_two_columns():
    frame = pd.DataFrame({"lat": [0, 0, 0, None], "lon": [179, -179, 170, 0], "age": 30})
    model = Neighbors({("lat", "lon"): DEGREES, "age": "manhattan"}, 4).fit(frame)
    distances, indices = model.kneighbors(frame[:1])
    assert_array_equal(indices, [[0, 1, 2, 3]])
    assert_allclose(distances, [[0, 1 / 11, 9 / 22, 1 / 2]], rtol=1e-4)


def test_mistakes():
    with pytest.raises(ValueError, match=r"\[48.0, 2.0\].*degrees=True"):
        Neighbors("haversine").fit([[0, 0], [48, 2]])
    with pytest.raises(ValueError, match="latitude first"):
        Neighbors(DEGREES, 1).fit([[0, 0]]).kneighbors([[140, 35]])
    with pytest.raises(ValueError, match="3 columns"):
        Neighbors("haversine").fit([[0, 0, 0]])
    with pytest.raises(ValueError, match="radius=0"):
        Neighbors("haversine(radius=0)").fit([[0, 0]])
    with pytest.raises((TypeError, ValueError), match="scale"):
        Neighbors("haversine", scale="standard").fit([[0, 0]])
