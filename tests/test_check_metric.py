"""check_metric passes every built-in metric, and finds what is wrong with others."""

import itertools

import numpy as np
import pytest
from samples import MAKERS, OWN_MAKERS

from knnkit import Metric, list_metrics, register_metric
from knnkit.testing import check_metric

NUMBERS = [0, 1, 2, 5]


@pytest.mark.parametrize(
    ("name", "make"),
    [
        pytest.param(name, make, id=f"{name}-{sample}")
        for name, info in list_metrics().items()
        for kind in info.kinds or MAKERS
        for sample, make in OWN_MAKERS.get(name, MAKERS[kind]).items()
    ],
)
def test_every_built_in_metric_passes(name, make):
    check_metric(name, make(np.random.default_rng(0), 60), np.arange(60) % 3)


@pytest.mark.parametrize(
    ("function", "promise", "message"),
    [
        (lambda a, b: (a - b) ** 2, "triangle_inequality", r"d\(0, 2\) = 4.0, but d\(0, 1\) = 1.0"),
        (lambda a, b: max(a - b, 0), "symmetric", r"d\(1, 0\) = 1.0, but d\(0, 1\) = 0.0"),
        (lambda a, b: max(a - b, 0), "triangle_inequality", "not symmetric"),
        (lambda a, b: a + b, "zero_on_identical", r"d\(1, 1\) = 2.0"),
    ],
)
def test_only_a_declared_property_must_hold(function, promise, message):
    check_metric(function, NUMBERS)
    register_metric("liar", **{promise: True})(function)
    with pytest.raises(AssertionError, match=f"The metric liar .*{message}"):
        check_metric("liar", NUMBERS)


def test_every_metric_must_give_repeatable_distances():
    class Relative(Metric):
        def pairwise(self, queries, rows):
            return abs(np.subtract.outer(queries, rows)) / len(rows)

    counter = itertools.count()
    for metric in (Relative(), lambda a, b: next(counter)):
        with pytest.raises(AssertionError, match="does not repeat itself"):
            check_metric(metric, NUMBERS)
    with pytest.raises(AssertionError, match=r"-1\.0 for 0 and 1"):
        check_metric(lambda a, b: a - b, NUMBERS)
