"""The screens in front of RapidFuzz, and Hamming's bitmaps: never wrong, and still pruning."""

import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from rapidfuzz import fuzz
from rapidfuzz.distance import LCSseq, Postfix, Prefix
from reference import share_scored
from samples import towns, words

from knnkit import Neighbors, distance, pairwise
from knnkit.metrics.strings.bounds import EXACT_SCREENS, SCREENS
from knnkit.metrics.strings.tokens import TokenSet, sorted_words, word_sets
from knnkit.records import Strings
from knnkit.registry import make_metric

EXACTLY_SCREENED = [
    "levenshtein",
    "levenshtein(normalize=True, weights=(3, 3, 3))",
    "levenshtein(normalize=True, weights=(2, 2, 5))",
    "damerau_levenshtein",
    "osa(normalize=True)",
    "indel",
    "token_sort",
    "token_set",
    "jaro",
    "jaro_winkler",
    "jaro_winkler(prefix_weight=0.4)",
    LCSseq.distance,
    Prefix.normalized_distance,
    Postfix.distance,
    fuzz.QRatio,
]
BOUNDED = [
    "levenshtein(normalize=True, weights=(3, 1, 2))",
    "levenshtein(normalize=True, weights=(3, 1, 4))",
]
METRICS = [*EXACTLY_SCREENED, *BOUNDED, fuzz.WRatio, "hamming", "hamming(normalize=True)"]
HAN = "".join(map(chr, range(0x4E00, 0x4E00 + 300)))
# The letters, and the longest and shortest string.
SHAPES = {
    "tiny": ("ab", 7, 0),
    "phrases": ("abc  ", 24, 0),
    "words": ("eeettaaoinshrdlucmfwypvbgkqjxzABCDEFGHIJ", 14, 1),
    "large alphabet": (HAN + "aaaaaaaaaa😀", 6, 1),
    "dna": ("acgt", 66, 60),
    "sentences": ("    eeettaaoinshrdlucmfwyp", 140, 90),
}


def mutated(rng, text, letters):
    text = list(text)
    for _ in range(rng.integers(4)):
        start = rng.integers(len(text) + 1)
        text[start : start + rng.integers(3)] = words(rng, 1, letters + "Ω𝔸", 2)[0]
        start = rng.integers(len(text) + 1)
        text[start : start + 3] = text[start : start + 3][::-2]  # A swap across a deleted letter.
    return "".join(text)


def scored(queries, rows, metric):
    """Every distance, from the scorer alone."""
    store, matrix = Neighbors(metric).fit(rows)._store, np.empty((len(queries), len(rows)))
    asked = store.metric.encode(store.records.read_queries(queries), store.encoded)
    store.metric.scorer(asked, store.every_row(store.encoded)).fill(matrix)
    return matrix


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("metric", METRICS)
def test_no_bound_exceeds_the_distance(metric, shape, simd_level):
    """A row is within a radius of exactly its distance only if its bounds are no greater."""
    letters, longest, shortest = SHAPES[shape]
    rng = np.random.default_rng(0)
    rows = words(rng, 600 if longest < 20 else 40, letters, longest, shortest)
    queries = [mutated(rng, row, letters) for row in rows[:5]] + ["", "Ω", rows[5] * 3]
    model = Neighbors(metric, algorithm="tree").fit(rows)
    for query, distances in zip(queries, scored(queries, rows, metric), strict=True):
        levels = np.unique(distances)
        for radius in levels[np.unique(np.geomspace(1, len(levels), 6).astype(int) - 1)]:
            found = model.radius_neighbors([query], radius, return_distance=False)[0]
            assert_array_equal(np.sort(found), np.flatnonzero(distances <= radius))


@pytest.mark.parametrize("metric", ["levenshtein", "jaro_winkler", "hamming"])
def test_very_long_strings_among_short_ones(metric):
    rng = np.random.default_rng(1)
    rows = [*words(rng, 200, "abc", 9), *words(rng, 14, "abc", 8200, 8185), "ab" * 20_000]
    queries = ["abc", rows[205][3:], rows[-1][:9000]]
    expected = Neighbors(metric, algorithm="brute").fit(rows).kneighbors(queries)
    assert_array_equal(Neighbors(metric, algorithm="tree").fit(rows).kneighbors(queries), expected)


@pytest.mark.parametrize("density", [0.01, 0.5])
def test_wide_rows_of_bits(density, simd_level):
    bits = np.random.default_rng(2).random((640, 1100)) < density
    distances, _ = Neighbors("hamming").fit(bits[20:]).kneighbors(bits[:20])
    assert_array_equal(distances, np.sort((bits[:20, None] != bits[20:]).sum(axis=2))[:, :5])


@pytest.mark.parametrize("metric", ["levenshtein", "indel", "jaro", "jaro_winkler", "hamming"])
@pytest.mark.parametrize("shape", ["towns", "large alphabet", "dna", "sentences"])
def test_few_rows_are_scored(metric, shape, simd_level):
    if shape == "towns":
        records = np.random.default_rng(3).permutation(towns()[0]).tolist()
    else:
        records = words(np.random.default_rng(3), 3000, *SHAPES[shape])
    assert share_scored(Neighbors(metric).fit(records[20:]), records[:20]) < 0.06


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    "name", [*BOUNDED, "osa", *(each for each in SCREENS if each not in EXACT_SCREENS)]
)
def test_bounds_on_every_pair_are_valid(name, shape, simd_level):
    rng = np.random.default_rng(4)
    rows = words(rng, 150 if SHAPES[shape][1] < 100 else 40, *SHAPES[shape])
    queries = [mutated(rng, row, SHAPES[shape][0]) for row in rows[:6]] + ["", "Ω"]
    metric, bounds = make_metric(name), np.empty((len(queries), len(rows)), np.float32)
    stored, asked = (metric.encode(metric.read(texts)) for texts in (rows, queries))
    assert metric.index(stored, "auto").bound_all(asked, bounds)
    distances = scored(queries, rows, name)
    assert (bounds <= distances.astype(np.float32)).all()
    assert bounds.sum() > 0.2 * distances.sum()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("name", EXACTLY_SCREENED)
def test_pairwise_from_tiles_equals_the_scorer(name, shape, simd_level):
    letters, longest, _ = SHAPES[shape]
    rng = np.random.default_rng(5)
    rows = [*words(rng, 300 if longest < 60 else 40, *SHAPES[shape]), letters[0] * 3 * longest]
    queries = [mutated(rng, row, letters) for row in rows[:24]] + ["", " ", "Ω", rows[0]]
    metric = make_metric(name)
    assert metric.pairwise_index(metric.encode(metric.read(rows)), len(queries))
    assert_array_equal(pairwise(queries, rows, name), scored(queries, rows, name))
    assert_array_equal(pairwise(rows, queries[-9:], name), scored(rows, queries[-9:], name))


@pytest.mark.parametrize("letters", ["ab ", "ab \t\x1c\x85\xa0\0", "aΩ \u2003\u200b", "a😀\uffff "])
def test_words_are_split_and_sorted_as_python_does(letters):
    rng = np.random.default_rng(6)
    texts = [*words(rng, 200, letters, 12, 0), *words(rng, 5, letters, 400, 300)]
    strings = Strings.read(texts)
    assert sorted_words(strings).to_python() == [" ".join(sorted(each.split())) for each in texts]
    sets = ["".join(f"{word} " for word in sorted(set(each.split()))) for each in texts]
    assert word_sets(strings).to_python() == sets


def test_a_subclass_of_token_set_may_encode_in_its_own_way():
    class Lowered(TokenSet):
        def encode(self, records, stored=None):
            return Strings.read([text.lower() for text in records.to_python()])

    texts = words(np.random.default_rng(7), 200, "abAB ", 12, 0)
    lowered = [text.lower() for text in texts]
    expected = [[1 - fuzz.token_set_ratio(a, b) / 100 for b in lowered] for a in lowered]
    assert_array_equal(pairwise(texts, texts, Lowered()), expected)
    found, _ = Neighbors(Lowered(), algorithm="tree").fit(texts).kneighbors(texts)
    assert_array_equal(found, np.sort(expected)[:, :5])


@pytest.mark.parametrize(
    "metric",
    ["damerau_levenshtein", "token_set", fuzz.partial_ratio, fuzz.WRatio, Postfix.distance],
)
def test_few_names_of_several_words_are_scored(metric):
    rng, parts = np.random.default_rng(8), np.array(towns()[0][:900])
    names = [" ".join(rng.choice(parts, rng.integers(1, 4))) for _ in range(1500)]
    model = Neighbors(metric).fit(names[20:])
    assert share_scored(model, names[:20]) < 0.1
    found = model.kneighbors(names[:20])
    assert_array_equal(found, model.set_params(algorithm="brute").kneighbors(names[:20]))


def test_the_screen_is_built_once_scans_would_have_paid_for_it():
    names = towns()[0]
    model = Neighbors("levenshtein", n_jobs=1).fit(names)
    shares = [share_scored(model, [name]) for name in names[:4]]
    assert shares[0] == 1
    assert shares[-1] < 0.1


def spelt(metric, query, row):
    metric = make_metric(metric)
    return metric.explain(*(metric.encode(metric.read([text])) for text in (query, row)))[0]


@pytest.mark.parametrize(
    ("metric", "query", "row", "expected"),
    [
        ("osa", "recieve", "receive", "rec[ie↔ei]ve"),
        ("osa", "ca", "abc", "[ca→abc]"),
        ("damerau_levenshtein", "ca", "abc", "[ca↔abc]"),
        ("indel", "kitten", "sitten", "[-k][+s]itten"),
        ("levenshtein(weights=(1, 1, 2))", "kitten", "sitten", "[-k][+s]itten"),
        ("levenshtein(weights=(5, 5, 1))", "abcd", "bcda", "[abcd→bcda]"),
        ("token_sort", "york new", "new yolk", "new yo[-r][+l]k"),
        ("token_set", "york new city", "new york state", "new york [city→state]"),
        ("osa", "ab" * 300, "cd" * 300, "too long to compare here"),
    ],
)
def test_edits_are_the_metrics_own(metric, query, row, expected):
    assert spelt(metric, query, row) == expected


@pytest.mark.parametrize("metric", ["osa", "damerau_levenshtein"])
def test_the_edits_shown_cost_the_distance(metric):
    texts = words(np.random.default_rng(7), 300, "abc", 7, 0)
    for query, row in zip(texts[::2], texts[1::2], strict=True):
        edits = re.findall(r"\[([a-c]*)([-+→↔])([a-c]*)\]", spelt(metric, query, row))
        costs = [len(a + b) - 3 if sign == "↔" else max(len(a), len(b)) for a, sign, b in edits]
        assert sum(costs) == distance(query, row, metric)
