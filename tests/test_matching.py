"""Fuzzy joins, and reranking."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from samples import towns

from knnkit import Neighbors, compare, match, pairwise
from knnkit.metrics import Rerank


def lines(table):
    return list(pd.DataFrame(table).itertuples(index=False, name=None))


def test_match_marks_ties_and_leaves_out_what_is_out_of_range():
    rows = ["cat", "car", "dog"]
    assert lines(match(["cap", "zzzzz", "dig"], rows, radius=1)) == [
        (0, 0, 1, True),
        (2, 2, 1, False),
    ]
    assert lines(match(["cat"], rows, n_neighbors=9)) == [
        (0, 0, 0, False),
        (0, 1, 1, False),
        (0, 2, 3, False),
    ]
    assert lines(match(["cap"], rows, n_neighbors=None, radius=2)) == [
        (0, 0, 1, True),
        (0, 1, 1, True),
    ]
    assert lines(match([], rows)) == []


def test_match_without_rows_finds_duplicates():
    found = match(["Ann", "Bob", "Anne", "Bob", "Bob", "Zygmunt"], radius=1)
    assert lines(found) == [
        (0, 2, 1, False),
        (1, 3, 0, True),
        (2, 0, 1, False),
        (3, 1, 0, True),
        (4, 1, 0, True),
    ]
    assert lines(match(["alone"])) == []


def test_match_takes_a_metric_for_each_column():
    rows = pd.DataFrame({"name": ["Jon", "John"], "age": [70, 30]})
    found = match([{"name": "Jon", "age": 31}], rows, {"name": "jaro", "age": "manhattan"})
    assert found["row"].tolist() == [1]


@pytest.mark.parametrize("leave_one_out", [False, True])
def test_rerank_orders_the_first_metrics_nearest_rows(leave_one_out):
    names = towns()[0]
    rows = names[::8] + names[::16]
    queries = None if leave_one_out else names[1::100]
    candidates = Neighbors("levenshtein", 12).fit(rows).kneighbors(queries)[1]
    distances = pairwise(queries or rows, rows, "jaro_winkler")
    expected = [
        sorted((line[row], row) for row in some)[:12]
        for line, some in zip(distances, candidates, strict=True)
    ]
    model = Neighbors(Rerank("levenshtein", "jaro_winkler", 12), 12).fit(rows)
    assert_array_equal(np.dstack(pickle.loads(pickle.dumps(model)).kneighbors(queries)), expected)
    with pytest.raises(ValueError, match=r"13 neighbours .* only 12 candidates"):
        model.kneighbors(queries, 13)


def test_rerank_calls_a_slow_metric_on_the_candidates_alone():
    calls = []
    metric = Rerank("jaccard", lambda a, b: calls.append(b) or abs(len(a) - len(b)), 10)
    Neighbors(metric).fit(towns()[0]).kneighbors(["Villeneuve", "Neustadt"])
    assert len(calls) == 20


def test_compare_skips_values_of_k_beyond_the_candidates():
    names, countries = (values[::40] for values in towns())
    result = compare(names, countries, [Rerank("levenshtein", "jaro", 4)])
    assert {params["n_neighbors"] for params in result.cv_results_["params"]} == {1, 2, 3, 4}


def test_match_lists_every_candidate_of_a_rerank():
    table = match(["cap"], ["cat", "dog", "car"], Rerank("levenshtein", "indel", 2), 2)
    assert lines(table) == [(0, 0, 2, True), (0, 2, 2, True)]
