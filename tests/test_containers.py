"""The quick routes through long containers give what plain Python lists give."""

from collections import OrderedDict, namedtuple

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array, lil_array

from knnkit import Neighbors, pairwise
from knnkit._groups import number_rows
from knnkit.groups import find_groups
from knnkit.records import Vectors

BIG = 2**60
WORDS = ["", "a", "n\0b", "é", "seven 7", "eight 88", "a much longer word", "a much longer worm"]


def first_appearances(keys):
    numbers = {}
    return [numbers.setdefault(key, len(numbers)) for key in keys]


@pytest.mark.parametrize("n_rows", [0, 1, 33, 3000, 40_000])
def test_rows_are_numbered_by_first_appearance(n_rows):
    random = np.random.default_rng(n_rows)
    offsets = np.r_[0, random.integers(20, size=n_rows).cumsum()].astype(np.intp)
    data = random.choice(np.array([0, 255], np.uint8), offsets[-1])
    expected = first_appearances(data[offsets[i] : offsets[i + 1]].tobytes() for i in range(n_rows))
    numbers, firsts = number_rows(data, offsets)
    assert numbers.tolist() == expected
    assert_array_equal(firsts, np.unique(expected, return_index=True)[1])
    for width in (1, 7, 8, 9, 16):
        matrix = random.integers(3, size=(n_rows, width), dtype=np.uint8)
        assert number_rows(matrix, None)[0].tolist() == first_appearances(map(bytes, matrix))


def in_chunks(rows):
    frame = pd.DataFrame([rows[0], *rows], dtype="string[pyarrow]")
    return pd.concat([frame[1:100], frame[100:]])


TEXT_TABLES = {
    "U": lambda rows: np.array([["gap" if cell is None else cell for cell in r] for r in rows]),
    "dicts": lambda rows: [dict(enumerate(row)) for row in rows],
    "mappings": lambda rows: [OrderedDict(enumerate(row)) for row in rows],
    "named tuples": lambda rows: list(map(namedtuple("Row", "a b c")._make, rows)),
    "arrow": lambda rows: pd.DataFrame([rows[0], *rows], dtype="string[pyarrow]")[1:],
    "arrow in chunks": in_chunks,
    "categorical": lambda rows: pd.DataFrame(rows, dtype="category"),
    "polars": lambda rows: pl.DataFrame(rows, ["a", "b", "c"], orient="row"),
}


@pytest.mark.parametrize("form", TEXT_TABLES)
def test_long_columns_of_text(form):
    pytest.importorskip("pyarrow")
    random = np.random.default_rng(0)
    columns = [random.choice(np.array(w, object), 300) for w in (WORDS, [*WORDS, None], [""])]
    cells = np.column_stack(columns)
    X = TEXT_TABLES[form](cells.tolist())
    assert_array_equal(pairwise(X, metric="hamming"), (cells[:, None] != cells).sum(axis=2))


@pytest.mark.parametrize("dtype", ["string", "category", object])
def test_long_columns_of_labels(dtype):
    labels, X = [WORDS[row % len(WORDS)] for row in range(300)], np.arange(300.0)[:, None]
    y = pd.Series(labels, dtype=dtype)
    assert Neighbors("euclidean", 1).fit(X, y).predict(X).tolist() == labels
    y[250] = None
    with pytest.raises(ValueError, match=r"missing value.* at row 250"):
        Neighbors("euclidean").fit(X, y)


def test_equal_numbers_are_one_category_or_item():
    column = np.array([0.0, -0.0, np.nan, -np.nan, 1.5])
    expected = np.array([0, 0, 1, 1, 2])
    assert_array_equal(pairwise(column[:, None], metric="hamming"), expected[:, None] != expected)
    rows = [[1.0, 1, True, 5, 5, -3, BIG], [np.int64(5), 5, 1, BIG, -3, -3], [2, 2**70]]
    assert pairwise(rows, metric="jaccard").tolist() == [[0, 0, 1], [0, 0, 1], [1, 1, 0]]


@pytest.mark.parametrize("dtypes", [object, {0: object}, "boolean", pd.SparseDtype(bool)])
def test_flags_in_any_kind_of_column(dtypes):
    flags = np.random.default_rng(0).random((20, 5)) < 0.5
    frame = pd.DataFrame(flags).astype(dtypes)
    assert Neighbors().fit(frame).metric_.name == "jaccard"
    assert_array_equal(pairwise(frame, metric="jaccard"), pairwise(flags, metric="jaccard"))


@pytest.mark.parametrize("dtype", [pl.List(pl.Float32), pl.Array(pl.Float64, 2)])
def test_polars_embeddings(dtype):
    series = pl.Series("e", [[0.0, 0.0], [3.0, 4.0]], dtype)
    for X in (series, series.to_frame()):
        assert Neighbors(n_neighbors=2).fit(X).kneighbors(X)[0].tolist() == [[0, 5], [0, 5]]
    assert pairwise(series.to_frame(), metric=lambda a, b: len(a + b)).tolist() == [[4, 4], [4, 4]]


def test_durations_are_not_read_as_counts_of_their_unit():
    seconds = np.array([[1], [2]], "m8[s]")
    for X in (seconds, pd.DataFrame({"wait": seconds[:, 0], "size": 0.5})):
        with pytest.raises(TypeError, match="real numbers"):
            Neighbors("euclidean", 1).fit(X)


MERGING = [[0.5, BIG], [0.5, BIG + 1]]


@pytest.mark.parametrize(
    ("X", "metric"),
    [
        (MERGING, "euclidean"),
        (np.array(MERGING, object), "euclidean"),
        ([[0.5, np.int64(BIG)], [0.5, float(BIG)], [0.5, np.int64(BIG + 1)]], "euclidean"),
        ([np.array([0, BIG + 1]), np.array([0.5, BIG])], "euclidean"),
        ([[0, 2**53], [0, 2**53 + 1]], "euclidean"),
        ([[0, -(2**80)], [0, 1 - 2**80]], "euclidean"),
        (pd.DataFrame(MERGING), "auto"),
        (pd.DataFrame(MERGING), lambda a, b: abs(a[1] - b[1])),
        (pd.DataFrame(MERGING).convert_dtypes(), "auto"),
        (pl.DataFrame(MERGING, ["0", "1"], orient="row"), "auto"),
        (csr_array(np.array([[0, BIG], [7, BIG + 1]])), "euclidean"),
        ([dict(enumerate(row)) for row in MERGING], "auto"),
        ([{0: "a", 1: BIG}, {0: "b", 1: None}, {0: "a", 1: BIG + 1}], "gower"),
        (pd.DataFrame({1: pd.array([BIG, None, BIG + 1], "Int64")}), {1: "manhattan"}),
    ],
)
def test_whole_numbers_that_would_merge_are_refused(X, metric):
    with pytest.raises(ValueError, match=r"Column '?1'? of X has whole numbers beyond 2\*\*53"):
        Neighbors(metric, 1).fit(X)


def test_large_numbers_that_stay_apart_are_used():
    rows = [[0.5, BIG], [0.5, BIG], [0.5, BIG + 1024]]
    for X in (rows, pd.DataFrame(rows), np.array(rows)):
        assert pairwise(X, metric="manhattan")[0].tolist() == [0, 0, 1024]


def test_a_function_gets_large_whole_numbers_as_they_are():
    model = Neighbors(lambda a, b: abs(a[0] - b[0]), 1).fit(np.array([[BIG], [BIG + 3]]))
    assert [each.item() for each in model.kneighbors([[BIG + 2]])] == [1, 1]


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, np.ndarray.tolist])
def test_zeros_of_either_sign_form_one_group(form):
    X = np.random.default_rng(0).choice([0.0, -0.0], (50, 8))
    assert find_groups(Vectors.read(form(X))).first_rows.tolist() == [0]


def test_sparse_matrices_whose_parts_disagree_are_refused():
    outside, uneven, falling = lil_array(np.eye(2)), lil_array(np.eye(2)), csr_array((9, 9))
    outside.rows[0], uneven.data[0], falling.indptr[3] = [7], [1.0] * 9999, 10**9
    for X in (outside, uneven, falling):
        with pytest.raises(ValueError, match="not a valid sparse matrix"):
            Neighbors("cosine", 1).fit(X)


def test_a_column_number_may_be_any_number_equal_to_it():
    for label in (False, 0.0):
        assert pairwise([[0.5, 1], [0, 1]], metric={label: "auto"}).tolist() == [[0, 1], [1, 0]]
    with pytest.raises(ValueError, match="names no column"):
        Neighbors({(): "auto"}).fit([[0.5, 1]])


@pytest.mark.parametrize(
    "queries",
    [
        MERGING,
        np.array(MERGING, object),
        pd.DataFrame(MERGING),
        [dict(enumerate(row)) for row in MERGING],
        csr_array(np.array([[1, BIG], [0, BIG + 1]])),
    ],
)
@pytest.mark.parametrize("stored", [np.array, csr_array])
def test_queries_that_round_alike_may_share_a_batch(stored, queries):
    model = Neighbors("manhattan", 1).fit(stored([[0.5, 0.0], [0.5, float(BIG)]]))
    assert model.kneighbors(queries)[1].tolist() == [[1], [1]]


@pytest.mark.parametrize("metric", ["gower", lambda a, b: abs(a[1] - b[1])])
def test_other_metrics_round_queries_too(metric):
    model = Neighbors(metric, 1).fit(pd.DataFrame([[0.5, 0], [0.5, BIG]]))
    assert model.kneighbors(MERGING)[1].tolist() == [[1], [1]]


@pytest.mark.parametrize("container", [list, np.array, pd.DataFrame, pl.DataFrame])
def test_a_function_sees_the_sign_of_zero(container):
    def angle(a, b):
        return abs(np.arctan2(*a) - np.arctan2(*b))

    rows = [[0.0, -1.0], [-0.0, -1.0], [1.0, 1.0]]
    queries = container(np.array(rows)) if container is pl.DataFrame else container(rows)
    model = Neighbors(angle, 1).fit(np.array(rows))
    assert model.kneighbors(queries)[1].tolist() == [[0], [1], [2]]
