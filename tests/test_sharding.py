"""What is settled and learnt over shards, on Dask's local scheduler."""

import dask
import dask.array as da
import dask.bag as db
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from rapidfuzz.distance import Postfix
from samples import MAKERS, words
from scipy.sparse import csr_matrix
from sharded import as_array, as_bag, as_frame, assert_same, fit_both, people
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.exceptions import NotFittedError

from knnkit import Metric, Neighbors, Strategy, list_metrics, memory
from knnkit.dask import ShardedNeighbors, cluster, lazy
from knnkit.metrics import Mixed, Rerank
from knnkit.registry import make_metric

REFUSED = {"rerank", "value_difference"}


@pytest.fixture(autouse=True)
def one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def partitioned(X, cuts=None):
    return {list: as_bag, pd.DataFrame: as_frame, pd.Series: as_frame}.get(type(X), as_array)(
        X, cuts
    )


def check(template, X, queries, y=None, cuts=None):
    one, sharded = fit_both(template, X, partitioned(X, cuts), y)
    assert_same(one, sharded, queries)
    return one, sharded


@pytest.mark.parametrize("name", sorted(set(list_metrics()) - REFUSED))
def test_every_metric(name, rng):
    for kind in make_metric(name).kinds:
        make = list(MAKERS[kind].values())[kind != "mixed"]
        X = make(rng, 170)
        X = X / 4 if kind == "vectors" else X  # Within the latitudes.
        check(Neighbors(name), X[20:], X[:20])


@pytest.mark.parametrize("name", sorted(set(list_metrics()) - REFUSED - {"mixed", "gower"}))
def test_every_metric_as_a_field(name, rng):
    X = people(rng, 90).assign(x=np.sort(rng.normal(size=90)) / 3, y=rng.normal(size=90))
    columns = ("x", "y") if make_metric(name).kinds == ("vectors",) else "name"
    template = Neighbors({columns: name, "age": "manhattan"})
    one, sharded = check(template, X, X[::9])
    np.testing.assert_array_equal(sharded.metric_.spans_, one.metric_.spans_)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "canberra", "mahalanobis"])
@pytest.mark.parametrize("scale", ["standard", "range"])
def test_scales_are_learnt_from_all_the_shards(metric, scale, rng):
    X = np.sort(rng.normal(size=(200, 3)) * [1, 1e3, 1e-3] + 1e6, axis=0)
    one, sharded = check(Neighbors(metric, scale=scale), X, X[::20] + 0.5)
    np.testing.assert_array_equal(sharded.metric_.scales_, one.metric_.scales_)


@pytest.mark.parametrize("scale", [None, "standard", "range"])
def test_sparse_rows(scale, rng):
    X = csr_matrix(rng.integers(-3, 4, (90, 12)) * (rng.random((90, 12)) < 0.3) + np.eye(12)[0])
    check(Neighbors("cosine", scale=scale), X, X[:9])


def test_a_field_of_places_spans_alike_in_batches(rng):
    X = pd.DataFrame({"x": rng.uniform(-1, 1, 900), "y": np.linspace(-3, 3, 900)})
    one, sharded = check(Neighbors({("x", "y"): "haversine"}), X, X[:5])
    grown = clone(one).fit(X[:600]).partial_fit(X[600:])
    assert grown.metric_.spans_ == sharded.metric_.spans_ == one.metric_.spans_


def test_rarity_counts_items_that_a_shard_lacks(rng):
    X = [{row // 10, f"x{rng.integers(4)}", f"y{rng.integers(40)}"} for row in range(200)]
    check(Neighbors("tfidf", 30), X, [{0, 19, "x1", "new"}, {"new", "newer"}, set(), *X[::30]])
    flags = rng.random((200, 70)) < np.linspace(0.05, 0.6, 70)
    one, sharded = check(Neighbors("tfidf"), flags, flags[:9])
    refitted = Neighbors(sharded.metric_).fit(flags[:50]).kneighbors(flags[:9])
    np.testing.assert_equal(refitted, clone(one).fit(flags[:50]).kneighbors(flags[:9]))


def test_each_field_learns_from_all_the_shards(rng):
    X = people(rng, 120).assign(x=np.sort(rng.random(120)), y=rng.random(120), z=np.arange(120))
    X["tags"] = MAKERS["sets"]["few items"](rng, 120)
    X["other"] = X["third"] = X["name"]
    fields = {
        "name": "tfidf",
        "other": lambda a, b: abs(len(a) - len(b)) * 3 + (a < b),
        "third": Postfix.distance,
        "tags": "tfidf",
        "height": "manhattan(scale='standard')",
        ("x", "y"): "mahalanobis",
        ("z", "age"): "euclidean(scale='range')",
        "eyes": "hamming",
        ("born", "z"): "gower",
    }
    for missing in "differ", "skip":
        one, sharded = check(Neighbors(Mixed(fields, missing=missing)), X, X[::9])
        np.testing.assert_array_equal(sharded.metric_.spans_, one.metric_.spans_)


@pytest.mark.parametrize(
    "n_distinct, metric", [(50, "hamming"), (51, "mixed"), (20, "hamming"), (100, "mixed")]
)
@pytest.mark.parametrize("container", [pd.DataFrame, "dicts", "tuples", "array"])
def test_free_text_is_judged_on_all_the_rows(n_distinct, metric, container):
    """Each partition's values are all distinct, so alone it would take them for free text."""
    frame = pd.DataFrame({"a": [f"w{row % n_distinct}" for row in range(100)], "b": "k"})
    X = {
        "dicts": frame.to_dict("records"),
        "tuples": list(frame.itertuples(index=False)),
        "array": frame.to_numpy(str),
    }.get(container, frame)
    _, sharded = check(Neighbors(), X, X[:4], cuts=[0, 25, 50, 75, 100])
    assert sharded.metric_.name == metric


@pytest.mark.parametrize("n_long, metric", [(29, "levenshtein"), (30, "tfidf"), (31, "tfidf")])
def test_sentences_are_judged_by_the_median_of_all_the_rows(n_long, metric, rng):
    texts = words(rng, 60 - n_long, "abc ", 25, 25) + words(rng, n_long, "abc ", 40, 40)
    for X in texts, pd.Series(texts), np.array(texts), pd.DataFrame({"text": texts}):
        assert check(Neighbors(), X, texts[::9])[1].metric_.name == metric
    table = pd.DataFrame({"text": texts, "n": range(60)})
    assert check(Neighbors(), table, table[::9])[1].metric_.metrics_["text"].name == metric


def test_a_late_record_changes_how_all_are_read(rng):
    numbers = [{"a": int(a), "b": int(b)} for a, b in rng.integers(5, size=(40, 2))]
    assert check(Neighbors(), numbers, numbers[:5])[1].metric_.name == "euclidean"
    for last in {"a": "text", "b": 1}, {"b": 1, "c": {1, 2}, "a": 2}:
        X = [*numbers, last]
        assert check(Neighbors(), X, X[-5:])[1].metric_.name == "mixed"
    flags = rng.integers(2, size=(40, 3)).tolist()
    for X in flags, [*flags, [0, 1, 2]], [*flags, [1]]:
        check(Neighbors("jaccard"), X, flags[:5])
    X = [*({"other": 1} for _ in range(30)), *numbers]
    check(Neighbors({"a": "manhattan"}), X, numbers[:5])


def test_declared_categories_stay_categories(rng):
    X = pd.DataFrame({"a": pd.Categorical(rng.integers(9, size=50)), "b": rng.random(50)})
    check(Neighbors(), X, X[:9])


@pytest.mark.parametrize(
    "options",
    [
        {"ties": "first"},
        {"weights": "distance", "class_weight": "balanced"},
        {"class_weight": {0: 2, 1: 0.5, 2: 1, 3: 1}, "n_neighbors": 1},
        {"weights": lambda d: np.arange(d.shape[1], 0, -1) + 0 * d},
        {"strategy": "mean", "n_neighbors": 40},
        {"strategy": "median", "weights": "distance"},
        {"radius": 1, "fallback": -1},
        {"radius": 1, "n_neighbors": None, "fallback": 0.5, "strategy": "mean"},
    ],
)
@pytest.mark.parametrize("spread", [2, 12], ids=["repeats", "ties"])
def test_seats_and_strategies(options, spread, rng):
    X, queries = rng.integers(spread, size=(200, 2)), rng.integers(-2, spread, (90, 2))
    y = np.sort(rng.integers(4, size=200))  # So that most shards lack most classes.
    one, sharded = check(Neighbors("manhattan", **options), X, queries, y)
    assert_same(one, sharded, None)
    found = sharded.predict(as_array(queries)).compute()
    np.testing.assert_allclose(found, one.predict(queries), rtol=1e-12)


def test_many_shards_and_blocks(rng, monkeypatch):
    monkeypatch.setattr(cluster, "HIT_BUDGET", 2000)
    monkeypatch.setattr(lazy, "HIT_BUDGET", 1000)
    X, y = rng.integers(6, size=(210, 2)), rng.integers(3, size=210)
    queries = rng.integers(6, size=(300, 2))
    one, sharded = check(Neighbors(n_neighbors=9), X, queries, y, list(range(0, 211, 3)))
    indices = sharded.kneighbors(da.from_array(queries), return_distance=False)
    assert indices.shape == (300, 9) and max(indices.chunks[0]) == 111
    np.testing.assert_array_equal(indices.compute(), one.kneighbors(queries)[1])


def test_labels_in_any_partitions(rng):
    X, y = rng.random((60, 2)), rng.choice(["no", "maybe"], 60)
    table = pd.DataFrame({"a": y, "b": rng.integers(3, size=60)})
    for labels in y, y.tolist(), pd.Series(y), table, table[["b", "b"]].to_numpy():
        parts = partitioned(labels, [0, 13, 13, 14, 59, 60])
        one, sharded = fit_both(Neighbors(), X, as_array(X), labels, parts)
        np.testing.assert_equal(sharded.predict(X[:9]), one.predict(X[:9]))
        np.testing.assert_equal(sharded.predict_proba(X[:9]), one.predict_proba(X[:9]))
        np.testing.assert_equal(sharded.predict(as_array(X[:9])).compute(), one.predict(X[:9]))
    with pytest.raises(ValueError, match="X has 60 rows and y has 59"):
        ShardedNeighbors(Neighbors()).fit(as_array(X), as_array(y[1:]))
    with pytest.raises(ValueError, match="60 distinct numbers"):
        ShardedNeighbors(Neighbors()).fit(as_array(X), as_array(np.arange(60)))


@pytest.mark.parametrize("index", [np.arange(60), np.arange(60).astype(str)], ids=["ints", "text"])
def test_targets_in_another_order_than_the_rows_are_refused(index, rng):
    X = pd.DataFrame(rng.random((60, 2)), rng.permutation(index), ["a", "b"])
    y, model = X["a"] > 0.5, ShardedNeighbors(Neighbors())
    for targets in y, y.to_frame(), dd.from_pandas(y, 4, sort=False):
        with pytest.raises(ValueError, match="sort=False"):
            model.fit(dd.from_pandas(X, 3), targets)
    expected = Neighbors().fit(X, y).predict(X)
    for rows, targets in [
        (dd.from_pandas(X, 3, sort=False), y),
        (dd.from_pandas(X, 3, sort=False), y.set_axis(range(100, 160))),
        (dd.from_pandas(X, 3), dd.from_pandas(y, 7)),
    ]:
        np.testing.assert_array_equal(model.fit(rows, targets).predict(X), expected)


@pytest.mark.parametrize("kind", [set, frozenset, list])
def test_sets_that_dask_made_into_text_are_refused(kind, rng):
    tags = [kind(rng.integers(5, size=row % 4)) for row in range(40)]
    X = pd.DataFrame({"tags": tags, "n": range(40), "json": '{"a": 1}'})
    converted = dd.from_pandas(X, 3)
    for rows in converted, converted["tags"]:
        with pytest.raises(ValueError, match="convert-string"):
            ShardedNeighbors(Neighbors()).fit(rows)
    ShardedNeighbors(Neighbors({"n": "manhattan", "json": "levenshtein"})).fit(converted)
    with dask.config.set({"dataframe.convert-string": False}):
        assert_same(*fit_both(Neighbors(), X, dd.from_pandas(X, 3)), X[:5])
        ShardedNeighbors(Neighbors()).fit(converted)


def test_arrays_of_unknown_length(rng):
    X = rng.random((80, 4))
    rows = da.from_array(X, chunks=(9, 3))
    one, sharded = fit_both(Neighbors(), X[X[:, 0] > 0.5], rows[rows[:, 0] > 0.5])
    found = sharded.kneighbors(rows[rows[:, 0] < 0.1], return_distance=False).compute()
    np.testing.assert_equal(found, one.kneighbors(X[X[:, 0] < 0.1])[1])


def test_queries_in_any_container(rng):
    X = people(rng, 60).drop(columns="born")
    one, sharded = check(Neighbors(), X, X[:0], rng.integers(2, size=60))
    dicts = X[:9].to_dict("records")
    for queries in (
        [],
        dicts,
        X[:9].iloc[:, ::-1],
        pl.DataFrame(X[50:].to_dict("list"), strict=False),
    ):
        assert_same(one, sharded, queries)
    np.testing.assert_equal(sharded.predict(iter(dicts)), one.predict(dicts))
    texts = X["name"].tolist()
    one, sharded = check(Neighbors(), texts, pl.Series(texts))
    assert_same(one, sharded, tuple(texts))
    mapped = db.from_sequence(texts, npartitions=3).map(str.upper)
    assert ShardedNeighbors(Neighbors()).fit(mapped).n_samples_fit_ == 60


def test_a_lazy_result_has_one_type_for_every_block():
    class First(Strategy):
        def predict(self, neighbors):
            return [targets[0] for targets, _ in neighbors]

    X, y = np.array([[0], [1], [2]]), np.array(["a", "bb", "ccc"])
    for strategy in None, First():
        template = Neighbors(n_neighbors=1, radius=0, fallback="nobody", strategy=strategy)
        model = ShardedNeighbors(template).fit(as_array(X, [0, 1, 3]), y)
        found = model.predict(as_array(np.array([[0], [2], [9]]), [0, 1, 2, 3]))
        assert found.compute().tolist() == ["a", "ccc", "nobody"]


class Learns(Metric):
    def fit(self, X, y=None):
        return self

    def pairwise(self, queries, rows):
        return np.zeros((len(queries), len(rows)))


class Spans(Metric):
    pairwise = Learns.pairwise

    def span(self, rows):
        return len(rows)


@pytest.mark.parametrize(
    "metric, reason",
    [
        ("value_difference", "learns from the labels"),
        ({"a": "value_difference"}, "learns from the labels"),
        (Mixed(weights="learn"), "learns from the labels"),
        (Rerank("hamming", "hamming"), "searched together"),
        (Learns(), "fit needs all"),
        ({"a": Learns()}, "fit needs all"),
        ({"a": Spans()}, "span needs all"),
    ],
)
def test_what_cannot_be_sharded_is_refused(metric, reason, rng):
    X = pd.DataFrame(rng.integers(3, size=(40, 2)), columns=["a", "b"])
    with pytest.raises(ValueError, match=f"cannot be sharded exactly, because .*{reason}"):
        ShardedNeighbors(Neighbors(metric)).fit(as_frame(X), X["a"].to_numpy())


def test_errors_name_the_row_among_all_the_rows(rng, monkeypatch):
    X = rng.random((40, 2))
    model = ShardedNeighbors(Neighbors(radius=0.5))
    with pytest.raises(NotFittedError):
        model.predict(X)
    holed = np.where(np.arange(40)[:, None] == 33, np.nan, X)
    with pytest.raises(ValueError, match=r"NaN.* at row 33, column 0"):
        model.fit(as_array(holed))
    with pytest.raises(TypeError, match="7 at row 33"):
        model.fit(as_bag(["a"] * 33 + [7] + ["a"] * 6))
    with pytest.raises(ValueError, match="at row 33"):
        model.fit(as_array(X), as_array(holed[:, 0]))
    model.fit(as_array(X), np.zeros(40, int))
    with pytest.raises(ValueError, match="at row 33"):
        model.predict(holed)
    monkeypatch.setattr(cluster, "BLOCK_BYTES", 100)
    with pytest.raises(ValueError, match="counts for query 33:"):
        model.predict(np.nan_to_num(holed, nan=9))


def test_misuse(rng, monkeypatch):
    X = rng.random((40, 2))
    with pytest.raises(TypeError, match="Pass a Dask array, bag or data frame"):
        ShardedNeighbors(Neighbors()).fit(X)
    with pytest.raises(TypeError, match=r"Give a knnkit\.Neighbors"):
        ShardedNeighbors("euclidean").fit(as_array(X))
    with pytest.raises(TypeError, match=r"Give a distributed\.Client"):
        ShardedNeighbors(Neighbors(), "local").fit(as_array(X))
    with pytest.raises(ValueError, match="X has no rows"):
        ShardedNeighbors(Neighbors()).fit(as_bag([], [0, 0, 0]))
    model = clone(ShardedNeighbors(Neighbors(strategy="mean"))).fit(as_array(X))
    assert not hasattr(model, "predict_proba") and not hasattr(model.estimator, "metric_")
    with pytest.raises(ValueError, match="fitted without y"):
        model.predict(X)
    with pytest.raises(ValueError, match=r"n_neighbors = 41, .* 40 rows"):
        model.kneighbors(as_array(X), 41)
    with pytest.raises(ValueError, match="X has 3 features"):
        model.kneighbors(np.ones((1, 3)))
    monkeypatch.setattr(memory, "available", lambda: 10**8)
    with pytest.raises(MemoryError, match=r"40 neighbours for each of 500,000 queries .* 320 MB"):
        model.kneighbors(np.zeros((500_000, 2)), 40)


def test_scikit_learn_sees_the_kind_of_the_template():
    assert is_classifier(ShardedNeighbors(Neighbors()))
    assert is_regressor(ShardedNeighbors(Neighbors(strategy="mean")))
