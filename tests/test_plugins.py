"""Users' own metrics."""

import pickle
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import pytest

from knnkit import Metric, Neighbors, distance, list_metrics, pairwise, register_metric


def length_gap(a, b):
    return abs(len(a) - len(b))


class Squared(Metric):
    def __init__(self, factor=1):
        self.factor = factor

    def pairwise(self, queries, rows):
        return self.factor * ((queries[:, None] - rows[None]) ** 2).sum(axis=2)


def test_a_function_is_a_metric_by_itself_or_by_name():
    assert register_metric("gap")(length_gap) is length_gap
    assert "gap" in list_metrics()
    for metric, name in [(length_gap, "length_gap"), ("gap", "gap")]:
        model = Neighbors(metric, 1).fit(["a", [1, 2, 3], {1, 2, 3, 4, 5}], list("xyz"))
        assert model.metric_.name == name
        assert pickle.loads(pickle.dumps(model)).predict(["abc", ""]).tolist() == ["y", "x"]


def test_a_class_scores_blocks_and_takes_options():
    register_metric("squared")(Squared)
    assert pairwise([[0, 0]], [[3, 4], [1, 0]], "squared(factor=2)").tolist() == [[50, 2]]
    given = Squared(3)
    model = Neighbors(given, 1).fit([[3, 4]])
    given.factor = 0
    assert model.kneighbors([[0, 0]])[0] == 75


def test_a_taken_name_needs_replace():
    for name in ("euclidean", "l2"):
        with pytest.raises(ValueError, match="replace=True"):
            register_metric(name)(length_gap)
    register_metric("l2", replace=True)(length_gap)
    assert distance([0], [3, 4], "l2") == 1


def test_a_row_of_a_frame_has_names_and_positions():
    frame = pd.DataFrame({"name": ["Ann", "Bo"], "age": [30, 34]})
    found = pairwise(frame, metric=lambda a, b: abs(a["age"] - b["age"]) + (a[0] != b[0]))
    assert found.tolist() == [[0, 5], [5, 0]]


def test_a_function_runs_in_the_callers_thread_once_for_each_distinct_row(eager_threads):
    callers = []

    def spy(a, b):
        callers.append(threading.get_ident())
        return length_gap(a, b)

    Neighbors(spy, n_jobs=4).fit(["a", "bb"] * 50).kneighbors(["ccc", "dddd", "e"])
    assert callers == [threading.get_ident()] * 6


@pytest.mark.parametrize("result", [-1, np.nan, None, "1", [1, 2]])
def test_a_bad_result_names_the_metric(result):
    def broken(a, b):
        return result if a == "bad" else 0

    model = Neighbors(broken, 1).fit(["row"])
    with pytest.raises((ValueError, TypeError), match="The metric broken returned"):
        model.kneighbors(["bad"])
    assert model.kneighbors(["good"])[1] == 0


def test_a_plugins_own_exception_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        distance("a", "b", lambda a, b: 1 / 0)


def test_importing_knnkit_loads_nothing_heavy():
    code = "import sys, knnkit; print({'numpy', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-I", "-c", code], text=True) == "set()\n"
