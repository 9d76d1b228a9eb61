"""A saved model comes back whole: answers, types and options."""

import ctypes
import enum
import json
import mmap
import pickle
import tracemalloc
import zipfile
from collections import Counter
from functools import partial

import numpy as np
import pandas as pd
import pytest
import saved_models
from numpy.testing import assert_allclose, assert_array_equal
from rapidfuzz.distance import Postfix
from samples import MAKERS, words
from saved_models import VALUES
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from test_exactness import CASES

import knnkit
from knnkit import Metric, Neighbors, Strategy, register_metric, registry
from knnkit.metrics import Euclidean, Levenshtein, Mixed, Rerank
from knnkit.saving.models import VERSION


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.knn"


@pytest.fixture(params=[False, True], ids=["read", "mapped"])
def reload(request, path):
    def reload(model):
        model.save(path)
        return knnkit.load(path, mmap=request.param)

    return reload


def assert_same_answers(loaded, model, queries):
    assert type(loaded.metric_) is type(model.metric_)
    assert repr(loaded.metric_).partition("(")[2] == repr(model.metric_).partition("(")[2]
    for X in queries, None:
        assert_array_equal(loaded.kneighbors(X), model.kneighbors(X))
        assert_array_equal(loaded.predict(X), model.predict(X), strict=True)


@pytest.mark.parametrize(("metric", "make"), CASES)
def test_every_metric_answers_as_before(metric, make, reload):
    rng = np.random.default_rng(0)
    records = make(rng, 160)
    model = Neighbors(metric).fit(records[:150], rng.integers(3, size=150))
    assert_same_answers(reload(model), model, records[150:])


def _flags(rng, n, width=70, density=0.3):
    return rng.random((n, width)) < density


def _wide_flags(rng, n):
    columns = rng.integers(9, size=n) << 28
    return csr_array((np.ones(n, bool), columns, np.arange(n + 1)), (n, 1 << 32))


def _frame(rng, n):
    return pd.DataFrame(
        {
            "name": MAKERS["strings"]["scripts"](rng, n),
            "born": pd.to_datetime(rng.integers(20_000, size=n), unit="D"),
            "zip": rng.integers(10_000, 10_100, n),
            ("x", 1): rng.normal(size=n),
            7: rng.normal(size=n),
            "empty": [None] * n,
        }
    )


def _size(record):
    return len(repr(record.tolist() if isinstance(record, np.ndarray) else record))


def gap(a, b):
    return abs(_size(a) - _size(b))


def padded(a, b, pad=0):
    return gap(a, b) + pad


def register_plugins():
    register_metric("gap")(gap)
    register_metric("padded")(padded)
    register_metric("postfix")(Postfix.distance)
    register_metric("slow_postfix")(partial(Postfix.distance, score_cutoff=3))
    register_metric("upper")(Levenshtein(processor=str.upper))
    register_metric("sum_gap")(saved_models.SumGap)
    register_metric("pointer")(POINTER)


_DOUBLES = ctypes.POINTER(ctypes.c_double)
_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_double, _DOUBLES, _DOUBLES, ctypes.c_long, ctypes.c_void_p)
POINTER = _SIGNATURE(lambda a, b, length, data: abs(a[0] - b[0]))
WORDS = MAKERS["strings"]["scripts"]
PLANE = MAKERS["vectors"]["plane"]
FORMS = {
    "scaled": ({"metric": "cosine", "scale": "standard"}, PLANE),
    "p": ({"p": 3, "scale": "range"}, PLANE),
    "instance": ({"metric": Levenshtein(weights=(1, 2, 3))}, MAKERS["strings"]["short"]),
    "class": ({"metric": Euclidean}, PLANE),
    "sparse": ({"scale": "standard"}, lambda r, n: csr_array(_flags(r, n) * r.random((n, 70)))),
    "bits": ({}, _flags),
    "few flags": ({}, lambda rng, n: _flags(rng, n, 900, 0.002)),
    "wide flags": ({"metric": "tfidf"}, _wide_flags),
    "named flags": ({}, lambda rng, n: pd.DataFrame(_flags(rng, n, 3), columns=[*"abc"])),
    "small numbers": ({"metric": "hamming"}, lambda rng, n: rng.integers(4, size=(n, 6))),
    "auto fields": ({}, _frame),
    "given fields": (
        {"metric": {"zip": "jaro", (7, ("x", 1)): "euclidean(scale='standard')", "name": gap}},
        _frame,
    ),
    "weighted fields": ({"metric": Mixed({"name": "tfidf", 7: "auto"}, {7: 3})}, _frame),
    "learnt weights": ({"metric": Mixed(weights="learn")}, _frame),
    "reranked": ({"metric": Rerank({"zip": "auto"}, Mixed({"zip": "value_difference"}))}, _frame),
    "reranked words": ({"metric": Rerank("tfidf", gap, 9)}, MAKERS["strings"]["scripts"]),
    "positions": ({"metric": "value_difference"}, lambda rng, n: words(rng, n, "acgt", 5, 5)),
    "function with options": ({"metric": "padded(pad=2)"}, WORDS),
    "rapidfuzz": ({"metric": Postfix.distance}, WORDS),
    "rapidfuzz field": ({"metric": {"name": "postfix"}}, _frame),
    "registered instance": ({"metric": "upper(normalize=True)"}, WORDS),
    "rapidfuzz in python": ({"metric": "slow_postfix"}, WORDS),
    "pointer": ({"metric": "pointer"}, PLANE),
    "series": ({"metric": "sum_gap"}, lambda rng, n: [rng.random(i % 4) for i in range(n)]),
    "arrays": ({"metric": gap}, lambda rng, n: [rng.random(i % 4) for i in range(n)]),
    "counters": ({"metric": gap}, lambda rng, n: [*map(Counter, words(rng, n, "abc", 5))]),
    "objects": ({"metric": gap}, MAKERS["mixed"]["people"]),
    "object rows": ({"metric": "gap"}, lambda rng, n: _frame(rng, n)[["name", "zip"]]),
    "object matrix": ({"metric": "gap"}, MAKERS["vectors"]["grid"]),
}


@pytest.mark.parametrize(("options", "make"), FORMS.values(), ids=FORMS)
def test_every_form_of_records_and_options(options, make, reload):
    register_plugins()
    rng = np.random.default_rng(1)
    records = make(rng, 50)
    model = Neighbors(**options).fit(records[:40], rng.integers(3, size=40))
    loaded = reload(model)
    assert_same_answers(loaded, model, records[40:])
    assert repr(loaded) == repr(model)
    assert_same_answers(pickle.loads(pickle.dumps(loaded)), model, records[40:])
    assert_same_answers(reload(loaded), model, records[40:])
    assert repr(clone(loaded)) == repr(model)
    for name in "n_features_in_", "feature_names_in_":
        assert_array_equal(getattr(loaded, name, None), getattr(model, name, None))


def test_labels_categories_items_and_names_keep_their_types(reload):
    expected = sorted(map(repr, VALUES))
    labelled = reload(Neighbors(n_neighbors=1).fit([[i] for i in range(len(VALUES))], VALUES))
    assert sorted(map(repr, labelled.classes_)) == expected
    items = reload(Neighbors().fit([{value} for value in VALUES]))._store.records.to_python()
    assert sorted(repr(item) for (item,) in items) == expected
    table = Neighbors("hamming").fit([(value, (1, None)) for value in VALUES])
    assert repr(reload(table)._store.records.to_python()) == repr(table._store.records.to_python())
    named = reload(Neighbors().fit([dict.fromkeys(VALUES, 1.0)]))
    assert sorted(map(repr, named._store.records.names)) == expected


@pytest.mark.parametrize("dtype", ["?", "u1", ">i4", "f2", "U3", "S2", "M8[D]", "m8[s]", "O", "T"])
def test_labels_keep_their_dtype(dtype, reload):
    model = Neighbors(n_neighbors=1).fit([[0], [1], [2]], np.array([1, 0, 1]).astype(dtype))
    found, expected = reload(model).predict([[1], [2]]), model.predict([[1], [2]])
    assert_array_equal(found, expected)
    assert found.dtype.name == expected.dtype.name


def test_parameters_targets_and_notes(reload):
    X, y = [[0], [1], [2], [9]], pd.DataFrame({"a": [*"xyyx"], "b": [1, 1, 2, 2]})
    model = Neighbors(n_neighbors=None, radius=np.float32(2), fallback=("?", -1), n_jobs=1)
    model.set_params(weights="distance", class_weight="balanced").fit(X, y)
    model.notes = {"columns": [{"$name": "x", "limit": float("inf"), "share": 0.1}]}
    loaded = reload(model)
    assert repr(loaded.get_params()) == repr(model.get_params())
    assert loaded.notes == model.notes
    assert loaded.predict([[0.4], [50]]).tolist() == [["x", 1], ["?", -1]]
    assert_array_equal(loaded.predict_proba([[0.7]]), model.predict_proba([[0.7]]))
    amounts = reload(Neighbors(n_neighbors=3, strategy="median").fit(X, [0.5, 1, 7, 9]))
    assert amounts.predict([[0]]) == 1
    assert not hasattr(amounts, "notes")
    with pytest.raises(ValueError, match="without y"):
        reload(Neighbors().fit(X)).predict(X)


def test_parameters_set_after_fit_do_not_change_what_was_fitted(reload):
    model = Neighbors("manhattan", 1).fit([[0, 0]], ["a"]).set_params(metric="cosine")
    loaded = reload(model)
    assert (loaded.metric, loaded.kneighbors([[3, 4]])[0]) == ("cosine", 7)


class Centred(Euclidean):
    """Learns more than the class that it extends."""

    def fit(self, X, y=None):
        self.seen_ = len(X), y.tolist()
        return super().fit(X, y)


class Jittered(Metric):
    def __init__(self, size=1):
        self.size = size

    def fit(self, X, y=None):
        self.offset_ = np.random.default_rng().random() * self.size
        return self

    def learnt(self):
        return {"offset": self.offset_}

    def restore(self, learnt, records):
        self.offset_ = learnt["offset"]

    def pairwise(self, queries, rows):
        return np.abs(queries - rows.T) + self.offset_


def test_a_plugin_learns_again_or_saves_what_it_learnt(reload):
    register_metric("centred")(Centred)
    register_metric("jittered")(Jittered)
    X, y = [[0], [0], [0], [1], [1]], [*"abcde"]
    assert reload(Neighbors("centred").fit(X, y)).metric_.seen_ == (5, y)
    model = Neighbors(Jittered(size=3), 2).fit(X, y)
    assert_same_answers(reload(model), model, X)


def test_a_missing_plugin_is_named(path):
    register_metric("gap")(gap)
    Neighbors({"a": "gap"}).fit([{"a": "x"}]).save(path)
    del registry._plugins["gap"]
    with pytest.raises(ValueError, match=r"needs the metric 'gap'\. Install or import"):
        knnkit.load(path)


class Largest(Strategy):
    pass


class Unregistered(Levenshtein):
    name = "levenshtein"


@pytest.mark.parametrize(
    ("options", "y", "advice"),
    [
        ({"metric": lambda a, b: 0}, 1, "not registered.*register_metric"),
        ({"metric": Unregistered()}, 1, "not registered"),
        ({"metric": Levenshtein(processor=str.lower)}, 1, "function lower.*register_metric"),
        ({"weights": np.exp}, 1, "weights is a function.*set_params"),
        ({"strategy": Largest()}, 1, "strategy Largest.*pickle"),
        ({}, enum.Enum("Colour", "RED").RED, "targets.*type Colour.*Convert it"),
    ],
)
def test_what_a_file_cannot_hold_is_refused(options, y, advice, path):
    path.write_text("earlier")
    with pytest.raises(ValueError, match=advice):
        Neighbors(**options).fit(["a"], [y]).save(path)
    assert path.read_text() == "earlier"


class Secretive(Metric):
    def __init__(self, size=1):
        self._size = size


def test_an_option_that_cannot_be_seen_is_not_lost(reload):
    register_metric("secretive")(Secretive)
    assert reload(Neighbors("secretive").fit(["a"])).metric_._size == 1
    with pytest.raises(ValueError, match=r"Set self\.size"):
        reload(Neighbors("secretive(size=2)").fit(["a"]))


def test_an_unfitted_model_and_a_missing_file(path):
    with pytest.raises(NotFittedError):
        Neighbors().save(path)
    with pytest.raises(FileNotFoundError):
        knnkit.load(path)


def test_the_file_is_a_plain_zip_of_aligned_arrays(path):
    X = np.arange(12.0).reshape(4, 3)
    Neighbors(scale="range").fit(X, [*"abab"]).save(path)
    data = path.read_bytes()
    with zipfile.ZipFile(path) as archive, np.load(path, allow_pickle=False) as arrays:
        assert archive.testzip() is None
        manifest = json.loads(archive.read("manifest.json"))
        assert_array_equal(arrays[manifest["records"]["values"]["$array"]], X)
    assert manifest["version"] == VERSION
    assert data.index(X.tobytes()) % 64 == 0
    knnkit.load(path).save(path)
    assert path.read_bytes() == data


def test_a_mapped_model_copies_no_records_and_outlives_its_file(path):
    X = np.random.default_rng(0).normal(size=(40_000, 16))
    model = Neighbors(scale="standard").fit(X, np.arange(len(X)) % 3)
    model.save(path)
    tracemalloc.start()
    loaded = knnkit.load(path, mmap=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 8
    owner = loaded._store.records.values
    while isinstance(owner, np.ndarray):
        owner = owner.base
    assert isinstance(owner.obj, mmap.mmap)
    Neighbors().fit(["another"]).save(path)
    path.unlink()
    assert_array_equal(loaded.kneighbors(X[:3]), model.kneighbors(X[:3]))


@pytest.mark.parametrize("mapped", [False, True])
@pytest.mark.parametrize("name", saved_models.MODELS)
def test_files_of_earlier_releases_open_whole(name, mapped):
    saved_models.register_plugin()
    example, path = saved_models.MODELS[name], saved_models.FOLDER / f"{name}.knn"
    model = knnkit.load(path, mmap=mapped)
    found = saved_models.answers(model, example.queries)
    expected = json.loads(path.with_suffix(".json").read_text())
    assert_allclose(found.pop("distances"), expected.pop("distances"), rtol=1e-12)
    if model.strategy == "mean":
        assert_allclose(found.pop("predictions"), expected.pop("predictions"), rtol=1e-12)
    assert found == expected
    assert repr(model) == repr(saved_models.fitted(example))
    assert model.notes == {"example": name}


@pytest.mark.parametrize("shape", [(0, 1 << 21), (1 << 21, 0)])
def test_notes_may_hold_any_empty_array(reload, shape):
    model = Neighbors().fit([[0.0], [1.0]])
    model.notes = {1: np.empty(shape), "objects": np.empty(shape, object)}
    assert [each.shape for each in reload(model).notes.values()] == [shape] * 2
