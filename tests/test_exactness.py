"""Every registered metric against plain loops, on every algorithm, thread count and SIMD build."""

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from samples import MAKERS, OWN_MAKERS

from knnkit import Neighbors, list_metrics, pairwise, simd
from knnkit.registry import make_metric

N_ROWS, N_QUERIES, K = 700, 24, 6

# Those that are inexact, or learn from labels, have tests of their own.
PLAIN = {
    name for name in list_metrics() if (m := make_metric(name)).is_exact and not m.needs_labels
}
METRICS = sorted(PLAIN | set(reference.FORMULAS))
CASES = [
    pytest.param(metric, make, id=f"{metric}-{name}")
    for metric in METRICS
    for kind in make_metric(metric).kinds or MAKERS
    for name, make in OWN_MAKERS.get(make_metric(metric).name, MAKERS[kind]).items()
]


def sample(make):
    """Stored rows and queries, of which a few are stored too."""
    records = make(np.random.default_rng(7), N_ROWS + N_QUERIES)
    return records[:N_ROWS], records[N_ROWS - 4 : -4]


def test_every_built_in_metric_has_a_formula():
    assert set(reference.FORMULAS) >= PLAIN


@pytest.mark.parametrize(("metric", "make"), CASES)
def test_distances_follow_the_formula(metric, make):
    rows, queries = sample(make)
    rows, queries = rows[-50:], queries[:8]
    measure = reference.FORMULAS[metric](rows)
    expected = [[measure(query, row) for row in rows] for query in queries]
    assert_allclose(pairwise(queries, rows, metric), expected, rtol=1e-12, atol=1e-15)


@pytest.mark.parametrize(("metric", "make"), CASES)
def test_search_equals_a_plain_sort(metric, make, monkeypatch, eager_threads):
    rows, queries = sample(make)
    y = np.random.default_rng(8).integers(4, size=N_ROWS)
    orders = [reference.ranked(line) for line in pairwise(queries, rows, metric).tolist()]
    nearest = np.array([order[:K] for order in orders])
    radius = float(np.median(nearest[:, -1, 0]))
    within = [[(d, row) for d, row in order if d <= radius] for order in orders]
    shares = [reference.shares(reference.weigh(order, K), y, range(4)) for order in orders]

    results = []
    for level in simd.supported:
        monkeypatch.setattr(simd, "level", level)
        model = Neighbors(metric, K).fit(rows, y)
        for algorithm in ("auto", "brute", "tree"):
            for n_jobs, count in [(1, N_QUERIES), (3, N_QUERIES), (3, 1)]:
                model.set_params(algorithm=algorithm, n_jobs=n_jobs)
                assert_array_equal(np.dstack(model.kneighbors(queries[:count])), nearest[:count])
                found = zip(*model.radius_neighbors(queries[:count], radius), strict=True)
                assert [list(zip(*pair, strict=True)) for pair in found] == within[:count]
                results.append(model.predict_proba(queries[:count]))
                assert_array_equal(results[-1], results[0][:count])
    assert_allclose(results[0], shares, rtol=1e-12)


@pytest.mark.parametrize(("metric", "make"), CASES)
def test_leave_one_out_equals_a_plain_sort(metric, make):
    rows = sample(make)[0][:150]
    matrix = pairwise(rows, metric=metric).tolist()
    expected = [reference.ranked(line, row)[:K] for row, line in enumerate(matrix)]
    assert_array_equal(np.dstack(Neighbors(metric, K).fit(rows).kneighbors()), expected)


@pytest.mark.parametrize(("metric", "make"), CASES)
def test_shuffling_the_rows_changes_no_class(metric, make):
    rows, queries = sample(make)
    rng = np.random.default_rng(9)
    y, order = rng.integers(4, size=N_ROWS), rng.permutation(N_ROWS)
    shuffled = rows[order] if isinstance(rows, np.ndarray) else [rows[i] for i in order]
    before, after = Neighbors(metric, 4).fit(rows, y), Neighbors(metric, 4).fit(shuffled, y[order])
    assert_array_equal(before.kneighbors(queries)[0], after.kneighbors(queries)[0])
    assert_array_equal(before.predict(queries), after.predict(queries))
