"""Seeded records of each kind, rich in ties, repeats and edge cases."""

import csv
from pathlib import Path

import numpy as np

EXAMPLES = Path(__file__).parent.parent / "examples"


def read_example(name):
    with open(EXAMPLES / f"{name}.csv", encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def towns():
    rows = read_example("towns")
    return [row["name"] for row in rows], [row["country"] for row in rows]


def words(rng, n, letters, longest, shortest=0):
    picks = rng.integers(len(letters), size=(n, longest)).tolist()
    lengths = rng.integers(shortest, longest + 1, n)
    return ["".join(letters[i] for i in p[:size]) for p, size in zip(picks, lengths, strict=True)]


def _sets(rng, n, vocabulary, largest):
    return [
        set(rng.integers(vocabulary, size=rng.integers(largest + 1)).tolist()) for _ in range(n)
    ]


def _categories(rng, n, sizes):
    return [tuple(f"v{rng.integers(size)}" for size in sizes) for _ in range(n)]


def _people(rng, n):
    def maybe(value):
        return None if rng.random() < 0.15 else value

    return [
        {
            "age": maybe(int(rng.integers(20, 30))),
            "height": maybe(float(rng.normal(170, 10))),
            "eyes": maybe(["blue", "brown", "green"][rng.integers(3)]),
            "pets": maybe(set(rng.integers(5, size=rng.integers(3)).tolist())),
        }
        for _ in range(n)
    ]


MAKERS = {
    "vectors": {
        "grid": lambda rng, n: rng.integers(-2, 3, (n, 3)),
        "plane": lambda rng, n: rng.normal(size=(n, 2)),
        "wide": lambda rng, n: rng.normal(size=(n, 37)).astype(np.float32),
        "offset": lambda rng, n: rng.integers(0, 9, (n, 11)) + 1.7e9,
    },
    "strings": {
        "short": lambda rng, n: words(rng, n, "abc", 4),
        "scripts": lambda rng, n: words(rng, n, "abcdeÉжλ中😀 \0", 12),
        "long": lambda rng, n: words(rng, n, "acgt", 90),
    },
    "sets": {
        "few items": lambda rng, n: _sets(rng, n, 6, 4),
        "many items": lambda rng, n: _sets(rng, n, 2000, 20),
    },
    "categories": {
        "narrow": lambda rng, n: _categories(rng, n, [2, 3, 4]),
        "broad": lambda rng, n: _categories(rng, n, [2, 5, 1000, *[3] * 20]),
    },
    "mixed": {"people": _people},
}

# For the metrics that take only some records of their kind.
OWN_MAKERS = {
    "haversine": {
        "globe": lambda rng, n: rng.uniform([-1.5, -7], [1.5, 7], (n, 2)),
        "town": lambda rng, n: (rng.integers(30, size=(n, 2)) / 1e4 + 0.8).astype(np.float32),
    },
}
