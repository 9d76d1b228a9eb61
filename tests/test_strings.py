"""The screens in front of RapidFuzz, and Hamming's bitmaps: never wrong, and still pruning."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from reference import share_scored
from samples import towns, words

from knnkit import Neighbors, pairwise
from knnkit.registry import make_metric

METRICS = [
    "levenshtein",
    "levenshtein(normalize=True)",
    "levenshtein(normalize=True, weights=(3, 1, 2))",
    "damerau_levenshtein",
    "osa(normalize=True)",
    "indel",
    "token_sort",
    "jaro",
    "jaro_winkler",
    "jaro_winkler(prefix_weight=0.4)",
    "hamming",
    "hamming(normalize=True)",
]
HAN = "".join(map(chr, range(0x4E00, 0x4E00 + 300)))
# The letters, and the longest and shortest string.
SHAPES = {
    "tiny": ("ab", 7, 0),
    "words": ("eeettaaoinshrdlucmfwypvbgkqjxzABCDEFGHIJ", 14, 1),
    "large alphabet": (HAN + "aaaaaaaaaa😀", 6, 1),
    "dna": ("acgt", 66, 60),
    "sentences": ("    eeettaaoinshrdlucmfwyp", 300, 100),
}


def mutated(rng, text, letters):
    text = list(text)
    for _ in range(rng.integers(4)):
        start = rng.integers(len(text) + 1)
        text[start : start + rng.integers(3)] = words(rng, 1, letters + "Ω𝔸", 2)[0]
    return "".join(text)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("metric", METRICS)
def test_no_bound_exceeds_the_distance(metric, shape, simd_level):
    """A row is within a radius of exactly its distance only if its bounds are no greater."""
    letters, longest, shortest = SHAPES[shape]
    rng = np.random.default_rng(0)
    rows = words(rng, 600 if longest < 100 else 60, letters, longest, shortest)
    queries = [mutated(rng, row, letters) for row in rows[:5]] + ["", "Ω", rows[5] * 3]
    model = Neighbors(metric).fit(rows)
    for query, distances in zip(queries, pairwise(queries, rows, metric), strict=True):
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
    assert_array_equal(Neighbors(metric).fit(rows).kneighbors(queries), expected)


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
@pytest.mark.parametrize("name", [name for name in METRICS if "hamming" not in name])
def test_bounds_on_every_pair_are_valid(name, shape, simd_level):
    rng = np.random.default_rng(4)
    rows = words(rng, 150 if SHAPES[shape][1] < 100 else 40, *SHAPES[shape])
    queries = [mutated(rng, row, SHAPES[shape][0]) for row in rows[:6]] + ["", "Ω"]
    metric, bounds = make_metric(name), np.empty((len(queries), len(rows)), np.float32)
    stored, asked = (metric.encode(metric.read(texts)) for texts in (rows, queries))
    assert metric.index(stored, "auto").bound_all(asked, bounds)
    distances = pairwise(queries, rows, name)
    assert (bounds <= distances.astype(np.float32)).all()
    assert bounds.sum() > 0.3 * distances.sum()
