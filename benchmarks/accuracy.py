"""Print how well some metrics predict on real data: python benchmarks/accuracy.py DATA_FOLDER."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sklearn.model_selection import train_test_split

from data import read
from jobs.mixed import PERSON, as_text
from knnkit import Neighbors
from knnkit.metrics import Mixed, Rerank


def held_out(model: Neighbors, X: Any, y: Any) -> float:
    stored, queries, labels, answers = train_test_split(X, y, test_size=0.2, random_state=0)
    return model.fit(stored, labels).score(queries, answers)


def scores(folder: Path) -> Iterator[tuple[str, str, float]]:
    banking, splice = read(folder, "banking77"), read(folder, "splice")
    for metric in ("levenshtein", "tfidf"):
        yield "banking77", metric, held_out(Neighbors(metric), banking["text"], banking["intent"])
    for metric in ("hamming", "value_difference"):
        model = Neighbors(metric, 15)
        yield "splice, k = 15", metric, held_out(model, splice["sequence"], splice["junction"])

    words, mistakes = read(folder, "words_en")["word"], read(folder, "misspellings")
    mistakes = mistakes[mistakes["correction"].isin(words)].sample(5_000, random_state=0)
    for name, spelling in [
        ("levenshtein", "levenshtein"),
        ("levenshtein, reranked by jaro_winkler", Rerank("levenshtein", "jaro_winkler")),
    ]:
        model = Neighbors(spelling, 1).fit(words, words)
        yield "misspellings, k = 1", name, model.score(mistakes.iloc[:, 0], mistakes["correction"])

    originals, copies = as_text(folder, "febrl4a"), as_text(folder, "febrl4b")
    model = Neighbors(PERSON, 1).fit(originals, originals["entity"])
    yield "febrl4b to febrl4a, k = 1", "one for each column", model.score(copies, copies["entity"])

    housing = read(folder, "california_housing")
    for name, weights in [("mixed", None), ('mixed(weights="learn")', "learn")]:
        model = Neighbors(Mixed(weights=weights), 10, strategy="mean")
        score = held_out(model, housing.iloc[:, :-1], housing.iloc[:, -1])
        yield "california_housing, k = 10 (R²)", name, score


if __name__ == "__main__":
    print("| data | metric | score |\n| --- | --- | --- |")
    for data, metric, score in scores(Path(sys.argv[1])):
        print(f"| {data} | {metric} | {score:.3f} |", flush=True)
