"""`pairwise` gives the scorer's distances however the matrix is shared out or filled."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from samples import words

from knnkit import Metric, distance, filling, pairwise
from knnkit._core import Index
from knnkit.metrics import Levenshtein, Manhattan
from knnkit.search import Wanted


class Filled(Manhattan):
    """Its filler marks its work by adding a half."""

    def pairwise_index(self, rows, n_queries):
        return Marking(len(rows), 1e6) if n_queries > 1 else None


class Marking(Index):
    def fill(self, queries, scorer, matrix):
        super().fill(queries, scorer, matrix)
        matrix += 0.5


@pytest.mark.parametrize("n_values", [3, 20, 1000])
@pytest.mark.parametrize("n_queries", [1, 2, 30])
@pytest.mark.parametrize("most_pairs", [7, 500, 10**6])
@pytest.mark.parametrize("metric", ["manhattan", Filled(), lambda a, b: abs(a - b).sum()])
def test_every_split_of_the_matrix(metric, most_pairs, n_queries, n_values, monkeypatch):
    monkeypatch.setattr(filling, "MOST_PAIRS", most_pairs)
    X = np.random.default_rng(0).integers(n_values, size=(230, 2))
    queries, rows = X[:n_queries], X[30:]
    mark = 0.5 * (isinstance(metric, Filled) and n_queries > 1)
    expected = abs(queries[:, None] - rows).sum(axis=2) + mark
    assert_array_equal(pairwise(queries, rows, metric, n_jobs=3), expected)


def test_no_queries():
    assert pairwise([], words(np.random.default_rng(0), 5, "ab", 4), "indel").shape == (0, 5)


def test_ctrl_c_ends_one_row_that_would_take_an_hour():
    """Had it been ignored, or had the threads worked on, the process would not have exited."""
    script = """
import os, signal, threading
from knnkit import pairwise

rows = ["abc" * 3000 + str(i) for i in range(20_000)]
threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    pairwise(["cba" * 3000], rows, "levenshtein(weights=(2, 3, 4))")
except KeyboardInterrupt:
    print("stopped")
"""
    assert subprocess.check_output([sys.executable, "-I", "-c", script], timeout=60) == b"stopped\n"


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="n_jobs=0"):
        pairwise(["a"], n_jobs=0)
    huge = np.broadcast_to(1.0, 10**10)
    with pytest.raises(ValueError, match="10,000,000,000 values"):
        distance(huge, huge)


def test_what_a_mask_hides_is_no_distance():
    class Masked(Metric):
        def pairwise(self, queries, rows):
            return np.ma.masked_equal(abs(queries - rows.T), 1)

    assert pairwise([[0]], [[0], [2]], Masked()).tolist() == [[0, 2]]
    with pytest.raises(ValueError, match="returned nan"):
        pairwise([[0]], [[0], [1]], Masked())


def test_python_indexes_cannot_pass_arrays_of_the_wrong_shape():
    metric = Levenshtein()
    rows = metric.read(["a", "bb"])
    scorer, collector = metric.scorer(rows, rows), Wanted(1).collector(2)
    with pytest.raises(ValueError, match="float64 matrix"):
        scorer.fill(np.empty((2, 2), np.float32))
    for offsets in [0, 1], [0, 1, 3], [1, 0, 2]:
        with pytest.raises(ValueError, match="rising offsets"):
            collector.offer_listed(scorer, offsets, [0, 1])
    collector.offer_listed(scorer, [0, 1, 2], [1, 1])
    assert collector.finish()[2].tolist() == [2, 0]


def test_a_subclass_with_its_own_scorer_inherits_no_filler():
    class Doubled(Levenshtein):
        def scorer(self, queries, rows):
            return Levenshtein(weights=(2, 2, 2)).scorer(queries, rows)

    words = [f"{number:b}" for number in range(600)]
    assert_array_equal(pairwise(words, None, Doubled()), 2 * pairwise(words, None, "levenshtein"))
