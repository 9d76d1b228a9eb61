"""Set records, and the metrics on them."""

import math
import pickle
import re
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from knnkit import Neighbors, distance, pairwise, simd
from knnkit.hits import Hits
from knnkit.search import Wanted

METRICS = ["jaccard", "dice", "tfidf"]


def reference(metric, queries, rows):
    counts = Counter(item for row in rows for item in row)

    def weight(items):
        return math.fsum((math.log((1 + len(rows)) / (1 + counts[i])) + 1) ** 2 for i in items)

    def between(a, b):
        if not a or not b:
            return float(a != b)
        if metric == "jaccard":
            return len(a ^ b) / len(a | b)
        if metric == "dice":
            return len(a ^ b) / (len(a) + len(b))
        return 1 - weight(a & b) / math.sqrt(weight(a) * weight(b))

    return np.array([[between(query, row) for row in rows] for query in queries])


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-15)


def sets_of(flags):
    return [set(np.flatnonzero(row).tolist()) for row in flags]


def test_ids_are_items():
    distances, rows = Neighbors(n_neighbors=2).fit([{7, 8, 9}, {3, 2, 4}]).kneighbors([{1, 2, 3}])
    assert (rows.tolist(), distances.tolist()) == ([[1, 0]], [[0.5, 1]])


@pytest.mark.parametrize("metric", METRICS)
def test_empty_sets_are_equal(metric):
    distances, rows = Neighbors(metric, 2).fit([{1}, set()]).kneighbors([set()])
    assert (rows.tolist(), distances.tolist()) == ([[1, 0]], [[0, 1]])
    assert distance([], [], metric) == distance("", "", metric) == 0


def test_items_compare_as_in_python():
    assert distance({"007", 2**53}, {"7", 2**53 + 1}, "tanimoto") == 1
    assert distance({1, (2, "a")}, [1.0, True, (2, "a")], "jaccard") == 0
    assert distance(["apple"], ["apples"], "jaccard") == 1


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(
    "form",
    [
        lambda sets: sets,
        lambda sets: tuple(map(frozenset, sets)),
        lambda sets: [2 * list(items) for items in sets],
        lambda sets: [np.array(list(items)) for items in sets],
        lambda sets: [[items] for items in sets],
        lambda sets: np.array(sets)[:, None],
        pd.Series,
        lambda sets: pd.DataFrame({"basket": sets}),
        lambda sets: pl.Series(list(map(list, sets))),
        lambda sets: pl.DataFrame({"basket": list(map(list, sets))}),
    ],
)
def test_forms_of_sets(metric, form):
    rows = [{"a", "b"}, {"b", "c", "d"}, set(), {"a", "b"}, {"e"}]
    queries = [{"a", "new", "newer"}, {"b", "a"}, set(), {"new"}]
    assert_close(pairwise(form(queries), form(rows), metric), reference(metric, queries, rows))


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("width", "density"), [(1, 0.5), (70, 0.5), (700, 0.4), (700, 0.002)])
def test_forms_of_flags(metric, width, density):
    flags = np.random.default_rng(0).random((12, width)) < density
    expected = reference(metric, sets_of(flags[:4]), sets_of(flags[3:]))
    forms = [
        np.asarray,
        np.asfortranarray,
        np.float32,
        lambda X: X.astype(int).tolist(),
        list,
        pd.DataFrame,
        sparse.csr_matrix,
        lambda X: sparse.coo_array(X.astype(float)),
    ]
    for form, other in zip(forms, np.roll(forms, 1), strict=True):
        assert_close(pairwise(other(flags[:4]), form(flags[3:]), metric), expected)


def test_very_wide_flags():
    def matrix(columns, offsets):
        return sparse.csr_array(
            (np.ones(len(columns)), columns, offsets), (len(offsets) - 1, 2**40)
        )

    rows, query = matrix([2**39, 5, 5], [0, 2, 3]), matrix([7, 2**39], [0, 2])
    assert pairwise(query, rows, "jaccard").tolist() == [[2 / 3, 1]]


def test_flags_take_the_smaller_form():
    random = np.random.default_rng(0).random((50, 2048))
    for density, most in [(0.5, 256), (0.005, 64)]:
        assert Neighbors().fit(random < density)._store.records.nbytes <= 50 * most


def test_queries_are_read_as_the_rows_were():
    assert pairwise([[0, 1]], [[0, 2], [1, 0, 5]], "jaccard").tolist() == [[2 / 3, 1 / 3]]
    frame = pd.DataFrame({"a": [True, False], "b": [False, True]})
    assert pairwise(frame[["b", "a"]], frame).tolist() == [[0, 1], [1, 0]]
    assert Neighbors().fit(frame)._store.records.to_python() == [{"a"}, {"b"}]


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("form", [set, str])
def test_queries_leave_the_model_alone(metric, form):
    model = Neighbors(metric, 1).fit([form("abc"), form("cde")])
    before = pickle.dumps(model)
    found = model.kneighbors([form("cdxyz")])
    assert pickle.dumps(model) == before
    np.testing.assert_array_equal(pickle.loads(before).kneighbors([form("cdxyz")]), found)


@pytest.mark.parametrize(
    ("rows", "queries", "message"),
    [
        (np.array([[1, 0], [2, 3]]), None, "2 at row 1, column 0.*pass sets"),
        (sparse.csr_array([[1, 0], [0, 0.5]]), None, "0.5 at row 1, column 1.*pass sets"),
        (pd.DataFrame({"a": [1, 0], "b": ["x", "y"]}), None, "row 0, column 'b'.*pass sets"),
        (np.array([[1, 0], [0, np.nan]]), None, "missing.*row 1, column 1"),
        (pl.DataFrame({"a": [True, None], "b": [True, True]}), None, "missing.*row 1, column 'a'"),
        ([{1}, None], None, "missing.*row 1"),
        ([None, "text"], None, "missing.*row 0"),
        (pd.DataFrame({"a": [np.nan, {1}]}), None, "missing.*row 0, column 'a'"),
        ([{1}, {2, np.nan}], None, "missing.*row 1"),
        ([{1}, 5], None, "5 at row 1"),
        ([{1}, [2, [3]]], None, "row 1.*not hashable"),
        ([{1}], {1}, "single set"),
        ([{1}], ["text"], "'text' at row 0"),
        ([{1}], np.eye(2), "Pass sets"),
        (np.eye(2), [{1}], "rows of 0 and 1"),
        (np.eye(2), [[1, 2]], "2 at row 0, column 1"),
        (np.eye(2), np.eye(3), "3 features"),
        (np.eye(2)[:0], None, "no rows"),
    ],
)
def test_bad_records(rows, queries, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Neighbors("jaccard", 1).fit(rows).kneighbors(queries)


@pytest.mark.parametrize(
    "options",
    ["ngram=0", "ngram=2.0", "ngram=(3, 2)", "ngram=(1,)", "words=1", "words=True, ngram=2"],
)
def test_bad_options(options):
    with pytest.raises(ValueError, match="not valid"):
        distance("a", "b", f"jaccard({options})")


def grams(text, sizes):
    padded = {n: " " * (n - 1) + text + " " * (n > 1) for n in sizes if text}
    return {each[i : i + n] for n, each in padded.items() for i in range(len(each) - n + 1)}


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(
    ("options", "cut"),
    [
        ("", lambda text: grams(text.casefold(), [3])),
        ("ngram=1", lambda text: grams(text.casefold(), [1])),
        ("ngram=(1, 6)", lambda text: grams(text.casefold(), range(1, 7))),
        ("ngram=2, ignore_case=False", lambda text: grams(text, [2])),
        (
            "words=True",
            lambda text: set(re.findall(r"[^\W_](?:[^\W_]|[\u0300-\u036f])*", text.casefold())),
        ),
    ],
)
def test_strings_as_sets(metric, options, cut):
    rng = np.random.default_rng(0)
    letters = [*"aAbBzZ@[  _7\0ßΐΣςЖж中😀"]
    texts = ["".join(letters[i] for i in rng.integers(21, size=n % 20)) for n in range(60)]
    texts += ["ß" * 300, "plain ASCII words, plain"]
    expected = reference(metric, list(map(cut, texts[::2])), list(map(cut, texts[15:])))
    assert_close(pairwise(texts[::2], texts[15:], f"{metric}({options})"), expected)


def test_items_that_equal_one_row_item_but_not_each_other():
    class Near(float):
        def __eq__(self, other):
            return abs(self - other) <= 1

        def __hash__(self):
            return 0

    with pytest.raises(ValueError, match="not consistent"):
        pairwise([{Near(0), Near(2)}], [{Near(1)}])


def test_sentences_get_tfidf():
    sentences = ["my card has still not arrived in the post", "how can I change my PIN number?"]
    for X in sentences, [[sentence] for sentence in sentences]:
        model = Neighbors(n_neighbors=1).fit(X, ["card", "pin"])
        assert model.metric_.name == "tfidf"
        assert model.predict(["Change PIN"]).tolist() == ["pin"]


def test_tfidf_ignores_the_order_of_rows_and_items():
    rng = np.random.default_rng(0)
    rows = [rng.choice(60, 25).tolist() for _ in range(40)]
    matrix = pairwise(rows, metric="tfidf")
    turned = pairwise([row[::-1] for row in rows[::-1]], metric="tfidf")
    np.testing.assert_array_equal(matrix, turned[::-1, ::-1])
    np.testing.assert_array_equal(matrix, matrix.T)
    assert not matrix.diagonal().any()


def baskets(n_rows, n_items, mean_size, seed=0):
    """Sets with a few common items and many rare ones."""
    rng = np.random.default_rng(seed)
    sizes = rng.poisson(mean_size * rng.random(n_rows) * 2)
    items = (n_items ** rng.random(sizes.sum())).astype(int)
    return [set(row.tolist()) for row in np.split(items, sizes.cumsum()[:-1])]


def fingerprints(n_rows, width, seed=0):
    rng = np.random.default_rng(seed)
    return rng.random((n_rows, width)) < rng.choice([0, 0.2, 0.3, 0.5, 1], (n_rows, 1))


SEARCHES = {
    "few items": (baskets(9000, 40, 6), [*baskets(20, 60, 6, 1), set(), {"new"}]),
    "many items": (baskets(4500, 10**6, 4), [*baskets(20, 10**6, 4, 1), set(range(3000))]),
    "large sets": (baskets(300, 5000, 400), baskets(10, 5000, 400, 1)),
    "little shared": ([{n, n // 2} for n in range(700)], [{n, -1} for n in range(0, 800, 50)]),
    "wide bits": (fingerprints(2100, 2100), fingerprints(20, 2100, 1)),
    "bits": (fingerprints(4200, 130), fingerprints(20, 130, 1)),
}


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("data", SEARCHES)
def test_index_finds_what_the_scan_does(metric, data, monkeypatch):
    rows, queries = SEARCHES[data]
    wanted = [Wanted(1), Wanted(7), Wanted(250), Wanted(5, ties=True), Wanted(3, 0.6, True)]
    wanted += [Wanted(None, radius) for radius in (0, 0.5, 2 / 3, 1)]

    def find(algorithm):
        model = Neighbors(metric, algorithm=algorithm).fit(rows)
        return [model._rows(queries, each) for each in wanted[:3]] + [
            Hits.concatenate(model._store.plan(model._request(queries, each)).run(lambda _, h: h))
            for each in wanted[3:]
        ]

    expected = find("brute")
    for level in simd.supported:
        monkeypatch.setattr(simd, "level", level)
        np.testing.assert_equal(find("auto"), expected)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("data", ["few items", "many items", "little shared", "bits"])
def test_index_scores_few_rows(metric, data):
    rows, queries = SEARCHES[data]
    model = Neighbors(metric).fit(rows)
    search = model._store.plan(model._request(queries, Wanted(5, ties=True)))
    search.run(lambda batch, hits: None)
    assert search.n_scored < 0.1 * len(rows) * len(queries)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("data", ["few items", "many items", "large sets", "bits"])
def test_a_filled_matrix_is_the_scorers(metric, data, simd_level):
    rows, queries = SEARCHES[data]
    store = Neighbors(metric).fit(rows)._store
    expected = np.empty((len(queries), len(store.records)))
    store.scorer(store.records.read_queries(queries)).fill(expected)
    expected = expected if store.groups is None else expected[:, store.groups.of_row]
    np.testing.assert_array_equal(pairwise(queries, rows, metric), expected)
