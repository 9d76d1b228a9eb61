"""Users' own metrics."""

import pickle
import subprocess
import sys
import threading
from collections import Counter
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from knnkit import Metric, Neighbors, distance, list_metrics, load, pairwise, register_metric
from knnkit.metrics import Indel, Jaro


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


@pytest.mark.parametrize("result", [-1, np.nan, None, "1", [1, 2], np.ones(1), 1j, 10**400])
def test_a_bad_result_names_the_metric(result):
    def broken(a, b):
        return result if a == "bad" else 0

    model = Neighbors(broken, 1).fit(["row"])
    with pytest.raises((ValueError, TypeError), match=r"broken returned .* 'bad' and 'row'"):
        model.kneighbors(["bad"])
    assert model.kneighbors(["good"])[1] == 0


def test_a_plugins_own_exception_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        distance("a", "b", lambda a, b: 1 / 0)


def test_importing_knnkit_loads_nothing_heavy():
    code = "import sys, knnkit; print({'numpy', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-I", "-c", code], text=True) == "set()\n"


def test_options_in_the_name_reach_a_function():
    @register_metric("gap")
    def gap(a, b, power=1, *, unit):
        return unit * abs(a - b) ** power

    assert distance(1, 4, "gap(unit=2, power=2)") == 18
    assert repr(Neighbors("gap(unit=2)").fit([1]).metric_) == "gap(unit=2)"
    with pytest.raises(TypeError, match="needs the option 'unit'"):
        distance(1, 4, "gap")
    with pytest.raises(ValueError, match="Its options are: power, unit"):
        distance(1, 4, "gap(unit=1, size=2)")
    with pytest.raises(TypeError, match="two records"):
        register_metric("one")(lambda a: 0)


def test_records_may_be_any_objects():
    class Town:
        def __init__(self, size):
            self.size = size

    towns = [Town(size) for size in (5, 1, 9)]
    model = Neighbors(lambda a, b: Fraction(abs(a.size - b.size), 2), 2).fit(towns)
    assert np.vstack(model.kneighbors([Town(8)])).tolist() == [[0.5, 1.5], [2, 0]]
    bags = [Counter("aab"), Counter("xy")]
    model = Neighbors(lambda a, b: (a - b).total(), 2).fit(bags)
    bags[0].clear()
    assert model.kneighbors([Counter("aaz")])[0].tolist() == [[1, 3]]


def test_a_function_sees_each_row_of_a_large_matrix():
    rows = np.arange(9000.0)[:, None]
    model = Neighbors(lambda a, b: abs(a[0] - b[0]), 1).fit(rows)
    assert model.kneighbors([[5], [4101], [8197]])[1].ravel().tolist() == [5, 4101, 8197]


@pytest.mark.parametrize("width", [2, 300])
def test_blocks_hold_several_queries_and_are_bounded(width):
    shapes = []

    class Spy(Squared):
        def pairwise(self, queries, rows):
            shapes.append((len(queries), len(rows)))
            return super().pairwise(queries, rows)

    records = np.random.default_rng(0).integers(99, size=(3000, width))
    rows, queries = records[70:], records[:70]
    found = Neighbors(Spy()).fit(rows).kneighbors(queries)
    assert_array_equal(found, Neighbors("sqeuclidean").fit(rows).kneighbors(queries))
    assert_array_equal(pairwise(queries, rows, Spy()), pairwise(queries, rows, "sqeuclidean"))
    assert min(shapes[0]) > 8
    assert max(map(np.prod, shapes)) * width < 400_000


class Learner(Metric):
    def fit(self, X, y):
        self.seen_ = X, y

    def pairwise(self, queries, rows):
        return [[a != b for b in rows] for a in queries]


def test_fit_sees_every_row_as_pairwise_does():
    X, y = Neighbors(Learner()).fit(["a", "b"] * 3, list("xyzxyz")).metric_.seen_
    assert (X, y.tolist()) == (["a", "b"] * 3, list("xyzxyz"))
    X, y = Neighbors(Learner()).fit([[1, 2], [3, 4]]).metric_.seen_
    assert (X.dtype, X.tolist(), y) == (np.float64, [[1, 2], [3, 4]], None)


def test_grid_search_reaches_a_classs_options():
    class OneColumn(Metric):
        def __init__(self, column=0):
            self.column = column

        def pairwise(self, queries, rows):
            return abs(queries[:, self.column, None] - rows[:, self.column])

    X = np.random.default_rng(0).random((60, 3))
    search = GridSearchCV(Neighbors(OneColumn()), {"metric__column": [0, 1, 2]}, cv=2)
    assert search.fit(X, X[:, 1] > 0.5).best_params_ == {"metric__column": 1}


def test_an_init_need_not_follow_the_convention():
    @register_metric("odd")
    class Odd(Squared):
        def __init__(self, half, *rest, **more):
            super().__init__(2 * half)

    for metric in (Odd(2), "odd(half=2)"):
        model = clone(Neighbors(metric, 1)).fit([[1]])
        assert model.kneighbors([[0]])[0] == 4
        assert repr(model) and repr(model.metric_) == "Odd()"


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ([[0, np.nan]], "nan for 'bad' and 'b'"),
        ([[-2, 0]], "-2.0 for 'bad' and 'a'"),
        ([[0, None]], "None for 'bad' and 'b'"),
        ([[0, "1"]], "'1' for 'bad' and 'b'"),
        ([[1j, 0]], "1j for 'bad' and 'a'"),
        ([0, 0], r"the shape \(2,\) .* 'bad' and 'a'"),
        ([[0], [0, 1]], ".* 'bad' and 'a'"),
        (None, "None .* 'bad' and 'a'"),
    ],
)
def test_a_bad_block_names_the_metric_and_the_pair(result, message):
    class Broken(Metric):
        def pairwise(self, queries, rows):
            return result if queries == ["bad"] else [[1, -0.0]]

    model = Neighbors(Broken(), 1).fit(["a", "b"])
    with pytest.raises((ValueError, TypeError), match=f"The metric Broken returned {message}"):
        model.kneighbors(["bad"])
    assert repr(model.kneighbors(["good"])[0].item()) == "0.0"


def test_python_plugins_are_fields():
    frame = pd.DataFrame({"name": ["a", "abc", None], "size": [0, 1, 2], "tag": list("xxy")})
    found = pairwise(frame[:1], frame, {"name": length_gap, "size": Squared(), "tag": Learner()})
    assert found.tolist() == [[0, 1.25 / 3, 1]]


def test_the_list_describes_each_metric():
    @register_metric("gap", aliases=["space"])
    def gap(a, b, unit=1):
        """How far apart
        they are.

        More."""

    assert list_metrics()["gap"] == ("gap", (), {"unit": 1}, "How far apart they are.", ("space",))
    assert list_metrics()["euclidean"].kinds == ("vectors",)
    assert all(info.description for info in list_metrics().values())
    assert "gap, space [any records]\n    How far apart they are.\n" in str(list_metrics())


SCRIPT = """
import pickle, threading
import numpy as np
from sklearn.model_selection import GridSearchCV
from knnkit import Metric, Neighbors, register_metric

lock = threading.Lock()
register_metric("unpicklable")(lambda a, b: lock.locked())

@register_metric("first")
class First(Metric):
    def pairwise(self, queries, rows):
        return abs(queries[:, :1] - rows[:, 0])

X = np.random.default_rng(0).random((60, 2))
grid = {"metric": ["first", "second(unit=2)", {0: "first"}]}
for column in (1, 0):
    @register_metric("second", replace=True)
    def second(a, b, unit):
        return unit * abs(a[column] - b[column])

    search = GridSearchCV(Neighbors(), grid, cv=2, n_jobs=2, error_score="raise")
    search.fit(X, X[:, 1] > 0.5)
    print(pickle.loads(pickle.dumps(search.best_estimator_)).metric_.name)
"""


def test_names_from_main_reach_worker_processes():
    output = subprocess.check_output([sys.executable, "-I", "-c", SCRIPT], text=True)
    assert output.split() == ["second", "first"]


def test_a_saved_model_keeps_a_functions_options(tmp_path):
    register_metric("gap")(lambda a, b, power=1: abs(len(a) - len(b)) ** power)
    Neighbors("gap(power=2)", 1).fit(["a"]).save(tmp_path / "model")
    assert load(tmp_path / "model").kneighbors(["abcd"])[0] == 9


class ScoresAsIndel:
    def scorer(self, queries, rows):
        return Indel().scorer(queries, rows)


class MixedIn(ScoresAsIndel, Jaro):
    pass


class WithItsIndex(MixedIn):
    def index(self, rows, algorithm):
        return Indel().index(rows, algorithm)


@pytest.mark.parametrize("metric", [MixedIn, WithItsIndex])
def test_another_scorer_inherits_no_promise_about_its_distances(metric):
    words, y = [f"{number:o}" for number in range(600)], np.arange(600)
    ours, indel = (Neighbors(each, strategy="mean").fit(words, y) for each in (metric(), "indel"))
    np.testing.assert_array_equal(ours.predict(None), indel.predict(None))
