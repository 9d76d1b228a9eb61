"""RapidFuzz scorers and C functions as metrics."""

import ctypes
import pickle
from ctypes import CFUNCTYPE, POINTER, c_bool, c_double, c_int64, c_ssize_t, c_uint32, c_void_p
from functools import partial, wraps

import numpy as np
import pandas as pd
import pytest
import rapidfuzz
from numpy.testing import assert_allclose, assert_array_equal
from rapidfuzz import fuzz, fuzz_py
from rapidfuzz.distance import Levenshtein, Postfix, SmithWaterman
from samples import words
from scipy import LowLevelCallable
from sklearn.base import clone

from knnkit import Metric, Neighbors, distance, pairwise, register_metric
from knnkit.kernel import Kernel
from knnkit.metrics import Levenshtein as BuiltIn

FAMILIES = "DamerauLevenshtein Hamming Indel Jaro JaroWinkler LCSseq Levenshtein OSA Postfix Prefix"
RULES = {
    "distance": lambda score: score,
    "normalized_distance": lambda score: score,
    "normalized_similarity": lambda score: 1 - score,
    "similarity": lambda score: 1 / (1 + score),
}
SCORERS = [
    *(
        (
            getattr(getattr(rapidfuzz.distance, family), form),
            RULES["normalized_similarity"] if "Jaro" in family and form == "similarity" else rule,
        )
        for family in [*FAMILIES.split(), "SmithWaterman"]
        for form, rule in RULES.items()
    ),
    *(
        (scorer, lambda score: 1 - score / 100)
        for scorer in [
            *(each for each in vars(fuzz).values() if hasattr(each, "_RF_Scorer")),
            fuzz_py.ratio,
            partial(fuzz.ratio, score_cutoff=50),
            partial(fuzz.WRatio, processor=str.upper),
        ]
    ),
    (partial(SmithWaterman.similarity, weights=(3, -1, -2)), RULES["similarity"]),
]


@pytest.mark.parametrize(("scorer", "rule"), SCORERS)
def test_a_rapidfuzz_scorer_follows_its_rule(scorer, rule, eager_threads):
    rows = words(np.random.default_rng(0), 300, "aAbж ", 12)
    queries = ["", *rows[:3], "ab Aж bab"]
    matrix = pairwise(queries, rows, scorer)
    assert_allclose(matrix, [[rule(scorer(a, b)) for b in rows] for a in queries], atol=1e-15)
    model = Neighbors(scorer, n_jobs=2).fit(rows)
    assert_array_equal(model.kneighbors(queries)[1], np.argsort(matrix, kind="stable")[:, :5])
    for radius in np.unique(matrix)[:8]:
        found = model.radius_neighbors(queries, radius)[1]
        assert list(map(len, found)) == (matrix <= radius).sum(axis=1).tolist()


def test_a_scorer_that_equals_a_built_in_becomes_it():
    metric = (
        Neighbors(partial(Levenshtein.normalized_distance, weights=(1, 1, 2))).fit(["a"]).metric_
    )
    assert (type(metric), metric.normalize, metric.weights) == (BuiltIn, True, (1, 1, 2))


def test_a_wrapper_is_not_taken_for_the_scorer_it_wraps():
    assert distance("a", "b", wraps(Levenshtein.distance)(lambda a, b: 7)) == 7


def test_a_registered_scorer_takes_options_and_pickles():
    register_metric("postfix")(Postfix.distance)
    model = pickle.loads(pickle.dumps(Neighbors("postfix(ignore_case=True)", 1).fit(["xAB"])))
    assert model.metric_.releases_gil
    assert model.kneighbors(["yab"])[0] == 1
    with pytest.raises(ValueError, match="no option 'score_cutoff'"):
        distance("a", "b", "postfix(score_cutoff=1)")


class Text(ctypes.Structure):
    _fields_ = (("release", c_void_p), ("kind", c_uint32), ("data", c_void_p), ("length", c_int64))


def bare_scorer(number, best, worst, score):
    """A third party's scorer of two lengths, with none of the optional parts of the C API."""
    text = POINTER(Text)

    @CFUNCTYPE(c_bool, text, text, c_void_p, number, number, POINTER(number), c_void_p)
    def call(a, b, options, cutoff, hint, result, error):
        result[0] = score(a[0].length, b[0].length)
        return True

    class Api(ctypes.Structure):
        _fields_ = (
            *[("version", c_uint32), ("optional", c_void_p * 3), ("call", type(call))],
            *[("flags", c_uint32), ("best", number), ("worst", number), ("batches", c_int64 * 4)],
        )

    def scorer(a, b, **options):
        raise AssertionError("The C function should be called.")

    scorer.api = Api(4, call=call, flags=32 if number is c_double else 64, best=best, worst=worst)
    new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, c_void_p, c_void_p)
    new_capsule = new_capsule(("PyCapsule_New", ctypes.pythonapi))
    scorer._RF_Scorer = new_capsule(ctypes.addressof(scorer.api), None, None)
    return scorer


@pytest.mark.parametrize(
    ("number", "best", "worst", "score", "expected"),
    [
        (c_int64, 0, 2**63 - 1, lambda a, b: abs(a - b), [0, 1, 2]),
        (c_int64, 2**63 - 1, -(2**63), lambda a, b: 1 - abs(a - b), [0.5, 1, 2]),
        (c_double, 0, np.inf, lambda a, b: 2.5 * abs(a - b), [0, 2.5, 5]),
        (c_double, 1, -1, lambda a, b: 1 - abs(a - b), [0, 0.5, 1]),
    ],
)
def test_a_scorer_with_only_the_required_parts(number, best, worst, score, expected):
    model = Neighbors(bare_scorer(number, best, worst, score), 3).fit(["abc", "a", "ab"])
    assert np.vstack(model.kneighbors(["x"])).tolist() == [expected, [1, 2, 0]]


def test_a_scorers_bad_result_or_option_is_an_error():
    scorer = bare_scorer(c_int64, 0, 99, lambda a, b: a - b)
    with pytest.raises(ValueError, match=r"scorer returned -1\.0 for 'a' and 'bc'"):
        distance("a", "bc", scorer)
    with pytest.raises(TypeError, match="takes no options"):
        distance("a", "bc", partial(scorer, size=1))


@CFUNCTYPE(c_double, POINTER(c_double), POINTER(c_double), c_ssize_t, c_void_p)
def taxi(a, b, length, user_data):
    factor = ctypes.cast(user_data, POINTER(c_double))[0] if user_data else 1
    return factor * sum(abs(a[i] - b[i]) for i in range(length)) if a[0] >= 0 else a[0]


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
def test_a_c_function_gets_rows_and_user_data(dtype, eager_threads):
    X = np.random.default_rng(0).integers(50, size=(40, 3)).astype(dtype)
    factor = ctypes.cast(ctypes.pointer(c_double(3)), c_void_p)
    distances, indices = Neighbors("manhattan").fit(X).kneighbors()
    for metric, times in [
        (taxi, 1),
        (LowLevelCallable(taxi), 1),
        (LowLevelCallable(taxi, factor), 3),
    ]:
        assert_array_equal(
            Neighbors(metric, n_jobs=2).fit(X).kneighbors(), (times * distances, indices)
        )


def test_a_c_functions_bad_result_names_the_pair():
    model = clone(Neighbors(LowLevelCallable(taxi), 1)).fit([[1, 2]])
    with pytest.raises(ValueError, match=r"returned -1\.0 for \[-1\.0, 0\.0\] and \[1\.0, 2\.0\]"):
        model.kneighbors([[-1, 0]])
    assert model.kneighbors([[0, 0]])[0] == 3


def test_a_c_functions_signature_is_checked():
    with pytest.raises(TypeError, match=r"is double \(double\)\. It must be"):
        register_metric("wrong")(LowLevelCallable(CFUNCTYPE(c_double, c_double)(abs)))


def test_a_c_function_is_pickled_only_by_name():
    function = LowLevelCallable(taxi)
    with pytest.raises(TypeError, match="register_metric"):
        pickle.dumps(Neighbors(function).fit([[1]]))
    register_metric("taxi")(function)
    model = pickle.loads(pickle.dumps(Neighbors("taxi", 1).fit([[1]])))
    assert model.kneighbors([[4]])[0] == 3


def test_a_numba_cfunc():
    numba = pytest.importorskip("numba")

    @numba.cfunc("float64(CPointer(float64), CPointer(float64), intp, voidptr)")
    def last(a, b, length, user_data):
        return abs(a[length - 1] - b[length - 1])

    for metric in (last, LowLevelCallable(last.ctypes)):
        assert distance([0, 1], [9, 4], metric) == 3


def test_compiled_plugins_are_fields():
    frame = pd.DataFrame({"name": ["abcd", "xycd", None], "x": [0, 1, 2], "y": [0, 0, 2]})
    model = clone(Neighbors({"name": Postfix.distance, ("x", "y"): LowLevelCallable(taxi)}, 3))
    assert model.fit(frame).kneighbors(frame[:1])[0].tolist() == [[0, 0.375, 1]]


def test_an_exception_in_a_kernel_reaches_the_caller_from_any_thread(eager_threads):
    class Unfinished(Metric):
        releases_gil = True

        def scorer(self, queries, rows):
            return Kernel(self, queries, rows)

    with pytest.raises(TypeError, match="must define distance"):
        Neighbors(Unfinished(), 1, n_jobs=3).fit(np.eye(30)).kneighbors()
