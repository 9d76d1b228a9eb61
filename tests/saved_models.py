"""The models in saved/, which every later release must open. Never change or rewrite one.

To add one, list it here and run this file: it writes only the models that saved/ lacks.
"""

import datetime as dt
import json
import uuid
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from knnkit import Metric, Neighbors, register_metric
from knnkit.metrics import Levenshtein, Mixed
from knnkit.records.series import Series

FOLDER = Path(__file__).parent / "saved"


class Example(NamedTuple):
    options: dict[str, Any]
    rows: Any
    y: Any
    queries: Any


class SumGap(Metric):
    def read(self, X):
        return Series.read(X)

    def pairwise(self, queries, rows):
        return [[abs(query.sum() - row.sum()) for row in rows] for query in queries]


def register_plugin():
    register_metric("sum_gap", replace=True)(SumGap)
    register_metric("length_gap", replace=True)(lambda a, b: abs(len(a) - len(b)))


def dicts(names, *rows):
    return [dict(zip(names, row, strict=True)) for row in rows]


VALUES = [
    *["007", 7, 2**70, -2.0, True, b"\0\xff", "\ud83d\ude00", "$tuple", Decimal("3.00")],
    *[Fraction(8, 2), frozenset({1, "1"}), uuid.UUID(int=5), dt.date(2020, 2, 29), dt.time(1, 2)],
    *[dt.datetime(2021, 10, 31, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Paris")), dt.timedelta(-1)],
    *[dt.datetime(2020, 1, 1, tzinfo=dt.UTC), np.int8(9), np.float32(10), np.str_("x")],
    *[
        np.datetime64("1999-01", "M"),
        pd.Timestamp("2001-01-01 00:00:00.000000001", tz=ZoneInfo("Asia/Tokyo")),
    ],
    *[pd.Timedelta(5), pd.Interval(0, 1.5)],
]
LABELS = ["a", "b", "a", "007", "b"]
MATRIX = np.array([[1, 0, 0, 2.5], [0, 0, 3, 0], [0, 0, 0, 0], [4, 1, 0, 0], [1, 0, 1, 1]])
WORDS = ["Neustadt", "Villeneuve", "Łódź", "", "東京😀"]
TABLE = [("x", 1, None), ("x", 2, "007"), ("y", 2, "7"), ("y", 1, "7"), ("z", (1, 2), None)]
PERSON = ["name", "age", "born", "zip", "pets", "x", "y", "unknown"]
PEOPLE = dicts(
    PERSON,
    ("Ann", 30, dt.date(1990, 5, 1), 10115, {"cat"}, 0, 0, None),
    ("Anne", None, dt.date(1971, 1, 9), 10117, {"cat", "dog"}, 3, 4, None),
    ("Bo", 45, None, 80331, set(), 1, 1, None),
    (None, 52, dt.date(1968, 7, 7), 20095, None, 9, 2, None),
    ("Cy", 30, dt.date(2001, 2, 3), None, {"eel"}, 5, 5, None),
    ("Anna", 33, dt.date(1989, 1, 1), 10116, {"dog"}, 2, 2, "new"),
)
FIELDS = dict.fromkeys(["age", "born", "pets", "unknown"], "auto") | {
    "name": "jaro_winkler",
    "zip": Levenshtein(),
    ("x", "y"): "euclidean(scale='range')",
}

MODELS = {
    "vectors": Example(
        {"p": 3, "scale": "standard", "class_weight": {"a": 2.5}},
        dicts("wxyz", *MATRIX.tolist()),
        LABELS,
        dicts("zyxw", (2, 0, 0, 2), (0, 1, 1, 1)),
    ),
    "repeats": Example(
        {"metric": "manhattan", "strategy": "mean", "weights": "distance"},
        np.uint8([[1, 2], [5, 5], [1, 2], [1, 2], [5, 5], [0, 9]]),
        np.arange(12).reshape(6, 2) / 4,
        [[1, 3], [4, 6]],
    ),
    "sparse": Example(
        {"metric": "cosine", "scale": "range", "strategy": "median"},
        csr_array(MATRIX),
        [1.5, 2, 4, 8, 16],
        csr_array([[1, 1, 0, 3], [0, 0, 2, 1]]),
    ),
    "strings": Example(
        {"metric": Levenshtein(weights=(1, 2, 1), ignore_case=True)},
        WORDS,
        LABELS,
        ["LODZ", "neu"],
    ),
    "sentences": Example(
        {"metric": "tfidf(words=True)"},
        ["the red fox", "the dog", "a red dog", "fox and dog", "the end"],
        [True, False, False, True, False],
        ["The red hen", "dog"],
    ),
    "sets": Example(
        {"radius": 0.9, "fallback": -1},
        [{1, "1"}, {1, (2, 3)}, set(), {2**70, "x", 1}, {"x"}],
        [3, 1, 4, 1, 5],
        [{1, "x", "new"}, {"none"}],
    ),
    "typed_items": Example({}, [set(VALUES[i::5]) for i in range(5)], LABELS, [set(VALUES)]),
    "flags": Example({}, np.tile(MATRIX > 0, 17), LABELS, [[1, 0, 1, 0] * 17, [0, 1] * 34]),
    "categories": Example({"metric": "hamming"}, TABLE, LABELS, [("x", 2, None), ("w", 1, "7")]),
    "small_numbers": Example({"metric": "hamming"}, MATRIX // 1, LABELS, [[1, 0, 3, 2.5]]),
    "mixed": Example({"metric": Mixed(FIELDS, {"name": 2})}, PEOPLE[:5], LABELS, PEOPLE[4:]),
    "learnt_weights": Example({"metric": "gower(weights='learn')"}, PEOPLE[:5], LABELS, PEOPLE[4:]),
    "value_difference": Example({"metric": "value_difference"}, TABLE, LABELS, [("x", 2, "new")]),
    "pairs": Example({"metric": "rerank(then='jaro', candidates=5)"}, WORDS, LABELS, ["Neuville"]),
    "mahalanobis": Example({"metric": "mahalanobis"}, MATRIX[:, :3], LABELS, [[1, 2, 0.5]]),
    "series": Example({"metric": "sum_gap"}, [[1], [], [2, 5], [3, 1], [9]], LABELS, [[1, 2]]),
    "objects": Example(
        {"metric": "length_gap"}, [[1], "ab", {}, (1, 2, 3), {4, 5}], LABELS, ["xyz", []]
    ),
}


def fitted(example):
    return Neighbors(n_neighbors=2, **example.options).fit(example.rows, example.y)


def answers(model, queries):
    distances, indices = model.kneighbors(queries, model.n_samples_fit_)
    found = {"distances": distances, "indices": indices, "predictions": model.predict(queries)}
    return {key: array.tolist() for key, array in found.items()}


if __name__ == "__main__":
    register_plugin()
    for name, example in MODELS.items():
        if not (path := FOLDER / f"{name}.knn").exists():
            model = fitted(example)
            model.notes = {"example": name}
            model.save(path)
            path.with_suffix(".json").write_text(json.dumps(answers(model, example.queries)) + "\n")
