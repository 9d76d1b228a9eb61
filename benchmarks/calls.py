"""Time the public calls that run.py leaves out, beside what a user would otherwise call."""

import argparse
import re
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import Levenshtein
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

import knnkit
import table
from data import seeded
from knnkit import Neighbors
from knnkit.datasets import load_towns
from timing import best_time

SIZES = {"small": (300, 60), "large": (200_000, 20_000)}  # Rows and queries.
K = 5
STREAMED = 20  # Rows that are added, and queries that are asked, one at a time.


class Call(NamedTuple):
    """Both sides return numbers that must agree."""

    name: str
    ours: Callable[[], Any]
    peer: str
    theirs: Callable[[], Any]


def on_vectors(n_rows: int, n_queries: int, folder: Path, threads: int) -> Iterator[Call]:
    random = seeded()
    X, queries = random.normal(size=(n_rows, 5)), random.normal(size=(n_queries, 5))
    y, amounts = random.integers(7, size=n_rows), random.normal(size=n_rows)
    radius = 4 * n_rows**-0.2  # About twenty rows.
    classifier = KNeighborsClassifier(K, n_jobs=threads)
    model, tree = Neighbors().fit(X, y), KDTree(X)

    yield Call(
        "radius_neighbors",
        lambda: [*map(len, Neighbors().fit(X).radius_neighbors(queries, radius)[1])],
        "SciPy KDTree",
        lambda: [*map(len, KDTree(X).query_ball_point(queries, radius, workers=threads))],
    )
    yield Call(
        "kneighbors(None)",
        lambda: Neighbors().fit(X).kneighbors()[1],
        "SciPy KDTree",
        lambda: KDTree(X).query(X, K + 1, workers=threads)[1][:, 1:],
    )
    yield Call(
        "kneighbors_graph",
        lambda: Neighbors().fit(X).kneighbors_graph(queries).indices,
        "scikit-learn",
        lambda: NearestNeighbors(n_jobs=threads).fit(X).kneighbors_graph(queries).indices,
    )
    yield Call(
        "predict_proba",
        lambda: Neighbors().fit(X, y).predict_proba(queries),
        "scikit-learn",
        lambda: classifier.fit(X, y).predict_proba(queries),
    )
    yield Call(
        "predict, median",
        lambda: Neighbors(strategy="median").fit(X, amounts).predict(queries),
        "SciPy KDTree + NumPy",
        lambda: np.median(amounts[KDTree(X).query(queries, K, workers=threads)[1]], axis=1),
    )
    yield Call(
        "pairwise, euclidean",
        lambda: knnkit.pairwise(queries[:2000], X[:5000]),
        "SciPy cdist",
        lambda: cdist(queries[:2000], X[:5000]),
    )
    singles = queries[:STREAMED, None]
    yield Call(
        "kneighbors, one a call",
        lambda: [model.kneighbors(query)[1] for query in singles],
        "SciPy KDTree",
        lambda: [tree.query(query, K)[1] for query in singles],
    )
    fitted = KNeighborsClassifier(K).fit(X, y)
    yield Call(
        "predict_proba, one a call",
        lambda: [model.predict_proba(query) for query in singles],
        "scikit-learn",
        lambda: [fitted.predict_proba(query) for query in singles],
    )
    yield Call(
        "explain, one a call",
        lambda: [model.explain(query[0]).indices for query in singles],
        "scikit-learn kneighbors",
        lambda: [fitted.kneighbors(query)[1][0] for query in singles],
    )

    def grow() -> list[Any]:
        growing = Neighbors().fit(X)
        return [growing.partial_fit(query).kneighbors(query + 0.1)[1] for query in singles]

    def refit() -> list[Any]:
        index = NearestNeighbors(algorithm="brute")
        return [
            index.fit(np.vstack([X, queries[: count + 1]])).kneighbors(query + 0.1)[1]
            for count, query in enumerate(singles)
        ]

    yield Call("partial_fit and search, a row a call", grow, "scikit-learn, fitted anew", refit)
    ours, theirs = folder / "model.knn", folder / "model.joblib"
    yield Call(
        "save, load and predict_proba",
        lambda: model.save(ours) or knnkit.load(ours).predict_proba(singles[0]),
        "joblib",
        lambda: joblib.dump(fitted, theirs) and joblib.load(theirs).predict_proba(singles[0]),
    )


def on_strings(n_rows: int, n_queries: int, folder: Path, threads: int) -> Iterator[Call]:
    towns = load_towns(return_X_y=True)[0]
    halves = seeded().integers(len(towns), size=(n_rows + n_queries // 10, 2)).tolist()
    names = [towns[a][:5] + towns[b][-5:] for a, b in halves]
    rows, queries = names[:n_rows], names[n_rows:]

    def nearest() -> Any:
        matcher = process.Matcher(rows, scorer=Levenshtein.distance)
        return np.ravel(matcher.topk(queries, 1, workers=threads).scores)

    yield Call("match", lambda: knnkit.match(queries, rows)["distance"], "RapidFuzz topk", nearest)
    some = rows[:5000]
    yield Call(
        "pairwise, levenshtein",
        lambda: knnkit.pairwise(queries, some, "levenshtein"),
        "RapidFuzz cdist",
        lambda: process.cdist(queries, some, scorer=Levenshtein.distance, workers=threads),
    )
    pairs = list(zip(queries[:STREAMED], rows, strict=False))
    yield Call(
        "distance, one a call",
        lambda: [knnkit.distance(a, b, "levenshtein") for a, b in pairs],
        "RapidFuzz",
        lambda: [Levenshtein.distance(a, b) for a, b in pairs],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", type=re.compile, default="", metavar="REGEX")
    wanted = parser.parse_args().only.search
    print(table.heading("call", "size", "knnkit", "otherwise", "its time", "ratio"))
    with tempfile.TemporaryDirectory() as folder:
        for size, shape in SIZES.items():
            # A peer's threads cost more than they save on small input.
            threads, loops = (1, 20) if size == "small" else (joblib.cpu_count(), 1)
            for family in on_vectors, on_strings:
                for call in family(*shape, Path(folder), threads):
                    if wanted(f"{call.name}/{size}"):
                        print(race(call, size, loops), flush=True)


def race(call: Call, size: str, loops: int) -> str:
    (ours, found), (theirs, expected) = best_time(call.ours, loops), best_time(call.theirs, loops)
    np.testing.assert_allclose(found, expected, err_msg=call.name)
    times = table.duration(ours), call.peer, table.duration(theirs), f"{theirs / ours:.2f}x"
    return table.line(call.name, size, *times)


if __name__ == "__main__":
    main()
