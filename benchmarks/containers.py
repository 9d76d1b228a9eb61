"""What each container costs: `fit` and a search, against converting it by hand first.

    python benchmarks/containers.py [--rows 1 100 1000000] [--only REGEX]

A ratio is the time of the plain conversion plus the same call on its result, over the time of the
call on the container itself, so 1 or more means that converting first gains nothing.
"""

import argparse
import re
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse

from knnkit import Neighbors

STORED = 20  # So few rows that a search is mostly the reading of its queries.
WORDS = np.array([f"word{number}" for number in range(5000)], object)


class Case(NamedTuple):
    """`make` puts a list or matrix in the container, and `convert` is what a user would call."""

    make: Callable[[Any], Any]
    convert: Callable[[Any], Any] = np.asarray


def names(cells: np.ndarray) -> list[str]:
    return [f"c{column}" for column in range(cells.shape[1])]


def frame(dtype: Any = None) -> Callable[[np.ndarray], pd.DataFrame]:
    return lambda cells: pd.DataFrame(cells, columns=names(cells), dtype=dtype)


def polars_frame(cells: np.ndarray) -> pl.DataFrame:
    return pl.DataFrame(dict(zip(names(cells), cells.T.tolist(), strict=True)))


def dicts(cells: np.ndarray) -> list[dict[str, Any]]:
    keys = names(cells)
    return [dict(zip(keys, row, strict=True)) for row in cells.tolist()]


def tuples(cells: np.ndarray) -> list[tuple[Any, ...]]:
    return list(map(tuple, cells.tolist()))


def coded(X: Any) -> np.ndarray:
    return np.column_stack([column.factorize()[0] for _, column in pd.DataFrame(X).items()])


def listed(X: Any) -> list[Any]:
    return X.tolist() if hasattr(X, "tolist") else X.to_list()


floats, bools = partial(np.asarray, dtype=float), partial(np.asarray, dtype=bool)
COLUMNS = {
    "tuple": Case(tuple, list),
    "object": Case(np.asarray, listed),
    "U": Case(lambda words: words.astype(str), listed),
    "StringDType": Case(lambda words: words.astype("T"), listed),
    **{f"pandas-{t}": Case(partial(pd.Series, dtype=t), listed) for t in ("O", "str", "category")},
    "polars": Case(lambda words: pl.Series(list(words)), listed),
}
# For each kind of record: its metric, how to draw it, and its containers.
KINDS: dict[str, tuple[Any, Callable[[Any, int], Any], dict[str, Case]]] = {
    "vectors": (
        "euclidean",
        lambda random, n: random.integers(100, size=(n, 8)).astype(float),
        {
            **{t: Case(partial(np.asarray, dtype=t), floats) for t in ("f2", ">f8", "i8", "O")},
            "fortran": Case(np.asfortranarray, np.ascontiguousarray),
            "lists": Case(np.ndarray.tolist),
            "tuples": Case(tuples),
            "arrays": Case(list),
            "dicts": Case(dicts, pd.DataFrame),
            **{f"pandas-{t}": Case(frame(t), floats) for t in ("f8", "O", "Int64")},
            "pandas-arrow": Case(frame("float64[pyarrow]"), floats),
            "pandas-int-float": Case(lambda x: frame()(x).astype({"c0": int}), floats),
            "polars": Case(polars_frame),
            "polars-int-float": Case(lambda x: polars_frame(x).cast({"c0": pl.Int64})),
            "column-of-arrays": Case(lambda x: pd.Series(list(x)), lambda x: np.stack(x.values)),
            "polars-array": Case(pl.Series),
            "polars-lists": Case(
                lambda x: pl.Series(x).arr.to_list(), lambda x: np.stack(x.to_numpy())
            ),
        },
    ),
    "sparse": (
        "cosine",
        lambda random, n: sparse.random_array((n, 500), density=0.01, rng=random),
        {
            form: Case(lambda x, form=form: x.asformat(form), sparse.csr_array)
            for form in ("csr", "csc", "coo", "bsr", "lil", "dok")
        },
    ),
    "strings": (
        "levenshtein",
        lambda random, n: random.choice(WORDS, n) + random.choice(WORDS, n),
        {**COLUMNS, "frame": Case(lambda x: pd.DataFrame({"a": x}), lambda x: x["a"].tolist())},
    ),
    "sets": (
        "jaccard",
        lambda random, n: random.choice(WORDS, (n, 6)).tolist(),
        {
            "sets": Case(lambda rows: list(map(set, rows)), list),
            "lists": Case(list, lambda rows: list(map(set, rows))),
            "pandas": Case(lambda rows: pd.Series(map(set, rows)), listed),
            "polars": Case(pl.Series, listed),
        },
    ),
    "flags": (
        "jaccard",
        lambda random, n: random.random((n, 24)) < 0.3,
        {
            "lists": Case(np.ndarray.tolist),
            **{f"pandas-{t}": Case(frame(t), bools) for t in ("bool", "boolean", "O")},
            "pandas-one-object": Case(lambda x: frame()(x).astype({"c0": object}), bools),
            "polars": Case(polars_frame),
        },
    ),
    "categories": (
        "hamming",
        lambda random, n: random.choice(WORDS[:9], (n, 8)),
        {
            "object": Case(np.asarray, coded),
            "U": Case(lambda x: x.astype(str), coded),
            "tuples": Case(tuples, coded),
            "dicts": Case(dicts, coded),
            **{f"pandas-{t}": Case(frame(t), coded) for t in ("O", "str", "category")},
            "polars": Case(polars_frame, lambda x: coded(x.to_pandas())),
        },
    ),
    "mixed": (
        "gower",
        lambda random, n: np.c_[random.choice(WORDS[:9], (n, 3)), random.random((n, 3)).round(2)],
        {
            "tuples": Case(tuples, pd.DataFrame),
            "dicts": Case(dicts, pd.DataFrame),
            "pandas": Case(lambda x: frame()(x).infer_objects(), lambda x: x),
            "polars": Case(polars_frame, pl.DataFrame.to_pandas),
        },
    ),
    "labels": (
        "euclidean",
        lambda random, n: random.choice(WORDS[:9], n),
        {
            **{name: Case(each.make) for name, each in COLUMNS.items()},
            "integers": Case(lambda words: [int(word[4:]) for word in words]),
            "Int64": Case(lambda words: pd.Series(pd.factorize(words)[0], dtype="Int64")),
        },
    ),
}


def seconds(work: Callable[[], Any]) -> float:
    times = []
    while len(times) < 2 or (sum(times) < 0.02 and len(times) < 50):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def calls(kind: str, stored: Any, n_rows: int) -> Iterator[tuple[str, Callable[[Any], Any]]]:
    metric = KINDS[kind][0]
    if kind == "labels":
        yield "fit", partial(Neighbors(metric).fit, np.arange(float(n_rows))[:, None])
        return
    yield "fit", Neighbors(metric).fit
    if not (kind == "sets" and not isinstance(next(iter(stored)), set)):
        yield "auto", Neighbors().fit
    yield "search", Neighbors(metric, 1).fit(stored).kneighbors


def report(kind: str, name: str, cells: Any, few: Any, n_rows: int) -> str:
    make, convert = KINDS[kind][2][name]
    X, stored = make(cells), make(few)
    plain, converting = convert(X), seconds(partial(convert, X))
    line = f"{kind + '/' + name:28}{n_rows:>9,}"
    by_hand = dict(calls(kind, convert(stored), n_rows))
    for call, direct in calls(kind, stored, n_rows):
        ours = seconds(partial(direct, X))
        theirs = converting + seconds(partial(by_hand[call], plain))
        line += f"  {call} {ours * 1e3:8.2f} ms {theirs / ours:5.2f}x"
    return line


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1, 100, 1_000_000])
    parser.add_argument("--only", default="", help="A regular expression for kind/container.")
    given = parser.parse_args()
    for n_rows in given.rows:
        for kind, (_, draw, cases) in KINDS.items():
            if chosen := [name for name in cases if re.search(given.only, f"{kind}/{name}")]:
                cells, few = (draw(np.random.default_rng(n), n) for n in (n_rows, STORED))
                for name in chosen:
                    print(report(kind, name, cells, few, n_rows), flush=True)


if __name__ == "__main__":
    main()
