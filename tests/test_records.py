"""The forms that records come in, and what "auto" makes of them."""

from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from itertools import permutations

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from rapidfuzz.distance import Hamming
from samples import read_example, towns

from knnkit import Neighbors, distance, pairwise
from knnkit.metrics import Levenshtein, Mixed

NUMBERS = np.array([[0, 1], [3, 5], [8, 13]])
NAMES = ["Rome", "Köln", "Αθήνα"]
COLOURS = [("red", "S"), ("red", "L"), ("blue", "M")]
FRAMES = [pd.DataFrame, pl.DataFrame]


def unaligned(array):
    copy = np.zeros(array.size * 8 + 1, np.uint8)[1:].view(np.float64).reshape(array.shape)
    copy[:] = array
    return copy


FORMS = {
    "euclidean": [
        NUMBERS,
        NUMBERS.tolist(),
        tuple(map(tuple, NUMBERS)),
        *(NUMBERS.astype(dtype) for dtype in ("u1", "f2", "f4", ">f8", "g", object)),
        np.asfortranarray(NUMBERS),
        NUMBERS[::-1].copy()[::-1],
        unaligned(NUMBERS),
        [[Decimal(int(cell)) for cell in row] for row in NUMBERS],
        [{"x": x, "y": y} for x, y in NUMBERS],
        pd.DataFrame(NUMBERS, columns=["x", "y"], dtype="Int64"),
        pl.DataFrame(NUMBERS, schema=["x", "y"]),
    ],
    "levenshtein": [
        NAMES,
        tuple(NAMES),
        *(np.array(NAMES, dtype) for dtype in (str, object, "T")),
        np.array(NAMES)[:, None],
        [[name] for name in NAMES],
        pd.Series(NAMES, index=[9, 4, 0]),
        pd.Series(NAMES, dtype="category"),
        pl.Series(NAMES),
        *(frame({"name": NAMES}) for frame in FRAMES),
    ],
    "hamming": [
        COLOURS,
        np.array(COLOURS),
        pd.DataFrame(COLOURS, columns=["colour", "size"]),
        pd.DataFrame({"colour": [1, 1, 2], "size": [1, 2, 3]}, dtype="category"),
        pl.DataFrame(COLOURS, schema=["colour", "size"], orient="row"),
    ],
}


@pytest.mark.parametrize(("name", "form"), [(n, f) for n, forms in FORMS.items() for f in forms])
def test_every_form_gives_the_same_result(name, form):
    model = Neighbors(n_neighbors=3).fit(form)
    assert model.metric_.name == name
    assert_array_equal(model.kneighbors(form)[0], np.sort(pairwise(FORMS[name][0], metric=name)))


@pytest.mark.parametrize(
    ("records", "name"),
    [
        ([{1}, frozenset()], "jaccard"),
        (np.eye(3, dtype=bool), "jaccard"),
        (np.eye(3), "euclidean"),
        (["a sentence of rather more than thirty letters"], "tfidf"),
        ((name for name in NAMES), "levenshtein"),
        (pd.DataFrame({"a": [1, 2], "b": ["x", "y"]}), "mixed"),
        (pd.DataFrame({"a": [True, False], "b": ["x", None]}), "hamming"),
        (pd.DataFrame({"a": towns()[0][:21], "b": "x"}), "mixed"),
        (pd.DataFrame({"a": towns()[0][:20], "b": "x"}), "hamming"),
    ],
)
def test_auto_chooses_by_the_kind_of_record(records, name):
    assert Neighbors().fit(records).metric_.name == name


def test_auto_with_p_is_minkowski():
    assert Neighbors(n_neighbors=1, p=1).fit([[0, 0]]).kneighbors([[3, 4]])[0] == 7


def test_auto_warns_of_a_row_number_or_a_dominant_column():
    rng = np.random.default_rng(0)
    frame, y = pd.DataFrame(rng.normal(size=(100, 2)), columns=["a", "b"]), np.arange(100) % 2
    with pytest.warns(UserWarning, match="'id' looks like a row number"):
        Neighbors().fit(frame.assign(id=rng.permutation(140)[:100]), y)
    with pytest.warns(UserWarning, match="'id' looks like a row number"):
        Neighbors().fit(frame.assign(id=range(100), colour="red"), y)
    with pytest.warns(UserWarning, match="'b' has .* of the variance"):
        Neighbors().fit(frame * [1, 1000], y)
    # Warnings are errors here, so these three are silent.
    Neighbors(scale="standard").fit(frame * [1, 1000], y)
    Neighbors("euclidean").fit(frame * [1, 1000], y)
    Neighbors().fit(frame * [1, 1000])


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize("metric", ["euclidean", "hamming", "mixed", lambda a, b: abs(a - b)[0]])
def test_columns_are_matched_by_name(frame, metric):
    model = Neighbors(metric, 1).fit(frame({"a": [0, 9], "b": [9, 0]}))
    assert model.feature_names_in_.tolist() == ["a", "b"]
    assert model.kneighbors(frame({"extra": ["x"], "b": [0], "a": [9]}))[1] == 1
    assert model.kneighbors([[9, 0]])[1] == 1
    with pytest.raises(ValueError, match="no column 'b'"):
        model.kneighbors(frame({"a": [9], "c": [0]}))


@pytest.mark.parametrize("metric", ["euclidean", "hamming", "mixed", lambda a, b: abs(a[0] - b[0])])
@pytest.mark.parametrize("container", [np.array, list, pd.DataFrame])
def test_a_model_owns_its_data(metric, container):
    X, y = container([[0.0], [9.0]]), np.array([1, 2])
    model = Neighbors(metric, 1, strategy="mean").fit(X, y)
    y[:] = 0
    if container is pd.DataFrame:
        X.iloc[:, 0] = [9.0, 0.0]
    else:
        X[0][0], X[1][0] = 9.0, 0.0
    assert model.predict([[0.0], [9.0]]).tolist() == [1, 2]


@pytest.mark.parametrize("frame", FRAMES)
def test_categories_compare_by_python_equality(frame):
    big = 2**53
    stored = frame({"id": [big, big + 1, None], "tag": ["x", None, "x"]})
    if frame is pd.DataFrame:
        stored["id"] = pd.array([big, big + 1, None])
    queries = [(big + 1, np.nan), (None, "x"), ("new", "new")]
    assert pairwise(queries, stored, "hamming").tolist() == [[2, 0, 2], [1, 2, 0], [2, 2, 2]]
    assert pairwise([[1.0, 255], [True, 0.5]], np.array([[1, 0]]), "hamming").tolist() == [[1], [1]]


@pytest.mark.parametrize(
    ("a", "b", "metric", "expected"),
    [
        ("a\0b\ud800", "a\0c\ud800", "levenshtein", 1),
        ("😀😀", "😀", "levenshtein", 1),
        ("Straße", "STRASSE", "levenshtein(ignore_case=True)", 0),
        ("Besançon", "Besancon", "jaro(strip_accents=True)", 0),
        (" a ", "a", Levenshtein(processor=str.strip), 0),
        ("abcd", "abx", "hamming", 2),
        ([0], [4], "minkowski(p=3)", 4),
        ([0, 0], [3, 4], "minkowski(p=inf)", 4),
        ([1, 2, 3], [3, 6, 9], "cosine", 0),
        ([1e200, 0], [1e-200, 1e-208], "cosine", 5e-17),
        (np.array([0, 0]), np.array([3, 4]), "l1", 7),
    ],
)
def test_known_distances(a, b, metric, expected):
    assert distance(a, b, metric) == pytest.approx(expected, rel=1e-14, abs=0)


@pytest.mark.parametrize("frame", FRAMES)
def test_a_number_column_and_a_string_column_compose(frame):
    people = frame({"name": ["Martha", "Marhta", "Jo"], "age": [20, 60, 30], "id": [1, 2, 3]})
    query = [{"name": "Martha", "age": 50}]
    fields = {"name": "levenshtein", "age": "manhattan"}
    assert_allclose(pairwise(query, people, fields), [[3 / 8, 7 / 24, 3 / 4]])
    weighted = Mixed(fields, weights={"name": 3})
    assert_allclose(pairwise(query, people, weighted), [[3 / 16, 5 / 16, 7 / 8]])
    model = Neighbors(fields, 1).fit(people)
    assert model.kneighbors(query)[1] == 1
    assert repr(model.metric_) == (
        "Mixed(fields={'name': Levenshtein(normalize=True), 'age': Manhattan()})"
    )


@pytest.mark.parametrize(
    ("stored", "query", "metric", "expected"),
    [
        ([19491208.0, np.nan], "19491209", "levenshtein", [1 / 8, 1]),
        (["abc", "abd"], "abc", "hamming", [0, 1]),
        (["abcd", "abcx"], "abcd", Hamming.normalized_distance, [0, 1 / 4]),
        ([7, 7], 8, "manhattan", [1, 1]),
        ([0, 10], 25, "manhattan", [1, 1]),
        ([0, 40, 10], 10, lambda a, b: abs(a - b), [1 / 4, 3 / 4, 0]),
        (["a", "b"], "a", lambda a, b: 0.5 * (a != b), [0, 0.5]),
        (pd.to_datetime(["2020-01-01", "2020-01-05"]), date(2020, 1, 2), "auto", [1 / 4, 3 / 4]),
        (
            [datetime(2020, 1, 1, hour, tzinfo=UTC) for hour in (0, 4)],
            datetime(2020, 1, 1, 3, tzinfo=timezone(timedelta(hours=2))),
            "auto",
            [1 / 4, 3 / 4],
        ),
        ([None, None], 1, "manhattan", [1, 1]),
    ],
)
def test_a_field_lies_between_0_and_1(stored, query, metric, expected):
    assert_allclose(
        pairwise([{"x": query}], pd.DataFrame({"x": stored}), {"x": metric}), [expected]
    )


def test_a_tuple_of_columns_is_one_vector():
    places = pd.DataFrame({"x": [0, 6, 3], "y": [0, 8, None]})
    assert_allclose(pairwise([(3, 4)], places, {("x", "y"): "euclidean"}), [[0.5, 0.5, 1]])


def test_penguins_with_missing_values():
    frame = pd.DataFrame(read_example("penguins")).replace("", None)
    y, measures = frame.pop("species"), frame.columns[1:5]
    frame[measures] = frame[measures].astype(float)
    assert Neighbors().fit(frame, y).score(None, y) > 0.95


@pytest.mark.parametrize("frame", FRAMES)
def test_frames_of_numbers_keep_their_values(frame):
    big = frame({"a": [2**53, 2**53 + 1], "b": [0.5, 0.5]})
    assert pairwise(big, metric="hamming").tolist() == [[0, 1], [1, 0]]
    flags = frame({"a": [True, False], "b": [True, True]})
    assert Neighbors().fit(flags).metric_.name == "jaccard"
    assert pairwise(frame({"a": [True], "b": [4]}), frame({"b": [0], "a": [4]})) == 5


def test_the_order_of_dicts_or_of_columns_changes_nothing():
    rows = [{"a": 1, "b": 2, "c": 3}, {"a": 3, "b": 2, "c": 1}, {"c": 10}, dict.fromkeys("abc", 0)]
    rows.append(dict.fromkeys("abc", 10))
    for order in permutations(range(5)):
        found = pairwise([dict.fromkeys("cba", 0)], [rows[i] for i in order], "mixed")
        assert found[0, np.argsort(order)].tolist() == [0.6 / 3, 0.6 / 3, 1, 0, 1]


def test_a_key_that_is_left_out_is_missing_unless_misspelt():
    model = Neighbors("mixed", 1).fit([{"age": 1, "city": "x"}])
    assert model.kneighbors([{"age": 1, "id": 7}])[0] == 0.5
    with pytest.raises(ValueError, match="no column 'city'"):
        model.kneighbors([{"age": 1, "City": "x"}])


@pytest.mark.parametrize("frame", FRAMES)
def test_a_column_of_embeddings_holds_vectors(frame):
    stored = frame({"e": [[0.0, 0.0], [6.0, 8.0]], "tag": ["x", "x"]})
    assert pairwise(stored[["e"]]).tolist() == pairwise(stored["e"]).tolist() == [[0, 10], [10, 0]]
    assert pairwise([{"e": [3.0, 4.0], "tag": "x"}], stored).tolist() == [[0.25, 0.25]]


@pytest.mark.parametrize("metric", ["hamming", "manhattan"])
def test_equal_dates_are_equal_in_any_container(metric):
    days = [date(2020, 1, 1), date(2021, 1, 1)]
    stamps = pd.to_datetime(days)
    forms = [pl.DataFrame({"d": days}), pd.DataFrame({"d": stamps}), [{"d": day} for day in days]]
    forms.append([{"d": stamp} for stamp in stamps.tz_localize("UTC").tz_convert("Asia/Tokyo")])
    for queries, rows in permutations(forms, 2):
        assert pairwise(queries, rows, {"d": metric}).tolist() == [[0, 1], [1, 0]]


def test_dates_and_numbers_are_not_confused():
    day, number = [{"d": date(2020, 1, 4)}], [{"d": 20200104}]
    for queries, rows in [(day, number), (number, day)]:
        with pytest.raises(TypeError, match=r"column 'd'.*row 0"):
            pairwise(queries, rows, "mixed")


def test_vowel_marks_belong_to_their_word():
    assert distance("काम", "कीमा", "jaccard(words=True)") == 1


@pytest.mark.parametrize("metric", ["hamming", "mixed"])
@pytest.mark.parametrize("dtype", [object, "string[python]", "string[pyarrow]", "category", None])
def test_text_columns_read_alike_however_they_are_held(dtype, metric):
    if dtype == "string[pyarrow]":
        pytest.importorskip("pyarrow")
    columns = {"a": ["x", None, "y", "x"], "b": ["", "NA", "", None]}
    frame = pl.DataFrame(columns) if dtype is None else pd.DataFrame(columns, dtype=dtype)
    rows = list(zip(*columns.values(), strict=True))
    for queries, stored in [(frame, rows), (rows, frame), (frame[1:2], frame)]:
        expected = pairwise(rows, metric=metric)
        assert_array_equal(
            pairwise(queries, stored, metric), expected if len(queries) > 1 else expected[1:2]
        )
