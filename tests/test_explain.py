"""`explain` lists the rows behind a prediction, for every kind of record."""

from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
from samples import MAKERS
from scipy.sparse import csr_matrix

from knnkit import Metric, Neighbors, pairwise
from knnkit.datasets import load_penguins

SAMPLES = {f"{kind}/{name}": make for kind in MAKERS for name, make in MAKERS[kind].items()}


def text_of(explanation):
    return " ".join(str(explanation).split())


@pytest.mark.parametrize("sample", SAMPLES)
@pytest.mark.parametrize(
    "options", [{}, {"weights": "distance", "class_weight": {0: 3}}, {"ties": "first"}], ids=str
)
def test_the_tally_is_that_of_the_prediction(sample, options):
    rng = np.random.default_rng(0)
    X, y, queries = SAMPLES[sample](rng, 150), rng.integers(3, size=150), SAMPLES[sample](rng, 3)
    model = Neighbors(n_neighbors=4, **options).fit(X, y)
    for place, distances in enumerate(pairwise(queries, X)):
        explanation = model.explain(queries[place])
        assert explanation.prediction == model.predict(queries)[place]
        assert explanation.distances.tolist() == distances[explanation.indices].tolist()
        totals = np.bincount(y[explanation.indices], explanation.weights, minlength=3)
        assert explanation.votes == {label: total for label, total in enumerate(totals) if total}
        assert totals / totals.sum() == pytest.approx(model.predict_proba(queries)[place])
        assert f"Prediction: {explanation.prediction}" in str(explanation)
        assert "<table>" in explanation._repr_html_()


def test_shared_seats_are_said():
    explanation = Neighbors(n_neighbors=1).fit([[-2], [2], [2]], list("abb")).explain([0])
    assert explanation.indices.tolist() == [0, 1, 2]
    assert explanation.votes == pytest.approx({"b": 2 / 3, "a": 1 / 3})
    assert "3 rows tie at distance 2 and share the last seat, 0.3333 each" in text_of(explanation)


def test_draws_are_said():
    model = Neighbors(n_neighbors=4).fit([[0], [1], [2], [3]], list("bbaa"))
    assert "draw between a and b. a wins because it comes first" in text_of(model.explain(0))
    model = Neighbors(n_neighbors=2).fit([[0], [1]], list("ba"))
    assert "b wins because no class has more than one seat" in text_of(model.explain(0))


def test_exact_matches_and_means():
    model = Neighbors(n_neighbors=3, strategy="mean", weights="distance")
    explanation = model.fit([[2], [2], [3]], [10, 20, 90]).explain([2])
    assert (explanation.prediction, explanation.votes) == (15, None)
    assert "The mean of 2 rows is 15. Exact matches alone count" in text_of(explanation)


def test_nobody_in_range():
    model = Neighbors(n_neighbors=None, radius=1).fit([[0], [1]], ["a", "b"])
    with pytest.raises(ValueError, match="fallback"):
        model.explain([50])
    explanation = model.set_params(fallback="unknown").explain([50])
    assert (explanation.prediction, explanation.votes) == ("unknown", {})
    assert "No row within the radius of 1 counts, so this is the fallback" in text_of(explanation)


def test_no_target_and_several():
    explanation = Neighbors(n_neighbors=1).fit(["one", "two"]).explain("too")
    assert (explanation.prediction, explanation.indices.tolist()) == (None, [1])
    assert "two" in str(explanation)
    explanation = Neighbors(n_neighbors=1).fit([[0], [5]], [["a", "x"], ["b", "y"]]).explain([4])
    assert explanation.votes == [{"b": 1}, {"y": 1}]
    assert "Prediction: (b, y)" in str(explanation)


def test_a_row_of_a_frame_in_any_form():
    X, y = load_penguins(return_X_y=True, as_frame=True)
    model = Neighbors().fit(X, y)
    row = X.iloc[200]
    forms = [row[::-1], X[200:201], row.to_dict(), tuple(row), row.to_numpy()]
    for record in [*forms, pl.DataFrame([row.to_dict()])]:
        assert str(model.explain(record)) == str(model.explain(row))
    with pytest.raises(ValueError, match="one record, but got 2"):
        model.explain(X[:2])


def test_values_never_stored_and_dates_are_shown():
    model = Neighbors(n_neighbors=1).fit([("red", "s"), ("blue", "m")], [0, 1])
    assert "query green m 1 1 1 1 blue m" in text_of(model.explain(("green", "m")))
    frame = pd.DataFrame({"day": pd.to_datetime(["2020-01-01", "2021-03-04"]), "kind": list("ab")})
    model = Neighbors(n_neighbors=1).fit(frame, [0, 1])
    assert "2021-03-04 " in text_of(model.explain({"day": date(2021, 3, 1), "kind": "b"}))


def test_strings_show_their_edits():
    model = Neighbors("levenshtein(ignore_case=True)", 3).fit(["sitting", "KITTEN", "kite"])
    for edits in ["the same", "kit[-t]e[-n]", "[k→s]itt[e→i]n[+g]"]:
        assert edits in str(model.explain("Kitten"))


def test_mixed_records_show_each_columns_share():
    X = [{"age": 10, "eyes": "blue"}, {"age": 50, "eyes": None}, {"age": 30, "eyes": "grey"}]
    query = {"age": 20, "eyes": "grey"}
    text = text_of(Neighbors("mixed(weights={'age': 2})", 3).fit(X).explain(query))
    assert "10 (33%) blue (67%)" in text and "50 (60%) (missing) (40%)" in text
    assert "50 (100%) (missing)" in text_of(Neighbors("gower", 3).fit(X).explain(query))


def test_a_plugin_explains_itself():
    class Gap(Metric):
        def pairwise(self, queries, rows):
            return abs(queries - rows.T)

        def explain(self, query, rows):
            return [f"{gap:+g} apart" for gap in (rows.to_python() - query.to_python())[:2, 0]]

    model = Neighbors(Gap(), 2).fit([[1], [5], [9]])
    assert "-1 apart" in str(model.explain(2)) and "+3 apart" in str(model.explain(2))
    with pytest.raises(ValueError, match="Gap explained 2 of 3 rows"):
        str(model.set_params(n_neighbors=3).explain(2))


def test_sets_show_what_is_shared():
    model = Neighbors(n_neighbors=1).fit([{"egg", "ham", "rye"}, {"tea"}], [0, 1])
    assert "egg, ham + rye" in text_of(model.explain({"ham", "egg", "jam"}))
    flags = csr_matrix([[1, 1, 0], [0, 0, 1]])
    model = Neighbors("jaccard", n_neighbors=1).fit(flags, [0, 1])
    assert "0 + 1" in text_of(model.explain(csr_matrix([[1, 0, 0]])))


def test_flags_are_called_by_their_columns():
    X = pd.DataFrame({"egg": [True, False], "ham": [True, True]})
    assert "query ham 1 ham 0 1 0 ham + egg" in text_of(Neighbors("auto", 2).fit(X).explain(X[1:]))


def test_sparse_rows_show_what_is_not_zero():
    X = csr_matrix(([2.5, 7], ([0, 1], [3, 10**8])))
    model = Neighbors("cosine", n_neighbors=1).fit(X, ["a", "b"])
    assert "query 100000000: 7 1 100000000: 7 0 1 b" in text_of(model.explain(X[1]))
    model.fit(X[:, :4], ["a", "b"])
    assert "query 2: 1, 3: 1 0 3: 2.5" in text_of(model.explain([0, 0, 1, 1]))


def test_wide_rows_and_many_ties_are_cut_short():
    X = np.zeros((3000, 50))
    X[:, 37] = 4
    text = text_of(Neighbors().fit(X, np.arange(3000) % 2).explain(np.zeros(50)))
    assert "x[37]" in text and "Not shown: 2,975 more" in text and len(text) < 2000


def test_a_function_of_any_objects():
    model = Neighbors(lambda a, b: abs(len(a) - len(b)), 1).fit([[1], [1, 2, 3]], ["short", "long"])
    assert "(1, 2, 3) 1 1 long" in text_of(model.explain([7, 8, 9, 10]))
